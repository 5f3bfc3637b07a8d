//! For each pair of an old type and a new one, how a value of the first becomes one of the second.

use std::sync::Arc;

use flan_abi::UnitKey;
use flan_abi::plan::Guess;
use flan_abi::types::{Shape, Table};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::{CellId, Declared, Stage, Type};
use crate::heap::TypeId;

/// An index into [`Conversions::all`].
pub(super) type Pair = usize;

pub(super) struct Conversion {
    pub from: TypeId,
    pub to: TypeId,
    pub old: Arc<Type>,
    pub new: Arc<Type>,
    /// Those that apply to the new type, or to one written inside it.
    pub tables: Vec<Table<TypeId>>,
    pub steps: Vec<Step>,
    /// The same steps with neighbouring copies joined, if that is all that they are.
    pub fast: Option<Vec<Step>>,
    /// Whether the bytes stay as they are, but for pointers to what moves.
    pub is_identity: bool,
    /// Whether it is an array whose elements follow an enum's members.
    pub is_table: bool,
    /// Whether a value may hold a pointer that matters.
    pub has_pointers: bool,
    /// Whether a value may be, or be inside, something that moves.
    pub may_move: bool,
    /// Whether a value, or anything that it points to, changes.
    pub leads_to_change: bool,
}

pub(super) struct Step {
    pub from: u32,
    pub to: u32,
    pub op: Op,
}

pub(super) enum Op {
    Copy(u32),
    Fill(Vec<u8>),
    /// A field, or some elements of an array.
    Inner {
        pair: Pair,
        count: u32,
        field: Option<String>,
    },
    Number,
    /// By the old tag of a union, or the old number of an enum.
    Cases(FxHashMap<u32, CaseFate>),
    Pointer(Pair),
    Slice(Pair),
    Vec(Pair),
    Map {
        keys: Pair,
        rehash: UnitKey,
    },
    /// A stored function whose type changes.
    Resign,
    /// A stored function, with any copies that it holds.
    Function,
    /// These only speak up if a value exists.
    Drop(String),
    Ask(Guess),
    Fail(String),
}

pub(super) enum CaseFate {
    Kept { tag: u32, steps: Vec<Step> },
    Gone { name: String },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Migration,
    /// Nothing changes, and only the ways to stored functions are followed.
    Search,
    /// Nothing changes, and every pointer is followed.
    Census,
}

pub(super) struct Conversions<'s, 'a> {
    pub stage: &'s mut Stage<'a>,
    pub purpose: Purpose,
    pub all: Vec<Conversion>,
    /// The types that pointers are cast from, and those that they are cast to.
    pub cast_sources: FxHashSet<TypeId>,
    pub cast_targets: FxHashSet<TypeId>,
    pub copies: FxHashMap<CellId, TypeId>,
    pairs: FxHashMap<(TypeId, TypeId, Vec<Table<TypeId>>), Pair>,
    /// Pairs that have only been pointed at so far.
    unplanned: FxHashSet<Pair>,
    /// How many there were when they were last finished.
    finished: usize,
}

/// Visits steps, and those inside a union's.
fn walk<'s>(steps: &'s [Step], visit: &mut impl FnMut(&'s Step)) {
    for step in steps {
        visit(step);
        if let Op::Cases(cases) = &step.op {
            for case in cases.values() {
                if let CaseFate::Kept { steps, .. } = case {
                    walk(steps, visit);
                }
            }
        }
    }
}

impl<'s, 'a> Conversions<'s, 'a> {
    /// Each type that the program has is paired with itself first, so that the pair's index is its id.
    pub fn new(stage: &'s mut Stage<'a>, purpose: Purpose) -> Conversions<'s, 'a> {
        let casts = &stage.program.casts;
        let ids = stage.program.types.ids();
        let mut conversions = Conversions {
            cast_sources: casts.iter().map(|cast| cast.from).collect(),
            cast_targets: casts.iter().map(|cast| cast.to).collect(),
            copies: stage.program.copies(),
            stage,
            purpose,
            all: Vec::new(),
            pairs: FxHashMap::default(),
            unplanned: FxHashSet::default(),
            finished: 0,
        };
        for id in ids {
            conversions.add(id, id, Vec::new());
        }
        conversions
    }

    /// What a value of an old type becomes if nothing that holds it says otherwise.
    pub fn own(&self, ty: TypeId) -> Pair {
        ty.index()
    }

    fn add(&mut self, from: TypeId, to: TypeId, tables: Vec<Table<TypeId>>) -> Pair {
        self.unplanned.insert(self.all.len());
        self.all.push(Conversion {
            from,
            to,
            old: self.stage.old_type(from).clone(),
            new: self.stage.new_type(to).clone(),
            tables,
            steps: Vec::new(),
            fast: None,
            is_identity: true,
            is_table: false,
            has_pointers: false,
            may_move: false,
            leads_to_change: false,
        });
        self.all.len() - 1
    }

    /// A pair whose steps may be planned later, as a pointer's target must be: it may be the type in hand.
    pub fn reserve(&mut self, from: TypeId, to: TypeId, tables: &[Table<TypeId>]) -> Pair {
        let key = &self.stage.new_type(to).key;
        let applies = |table: &Table<TypeId>| key.contains(&self.stage.new_type(table.array).key);
        let tables: Vec<Table<TypeId>> = tables.iter().copied().filter(applies).collect();
        if from == to && tables.is_empty() && self.stage.program.types.get(from).is_some() {
            return self.own(from);
        }
        let key = (from, to, tables);
        if let Some(&pair) = self.pairs.get(&key) {
            return pair;
        }
        let pair = self.add(from, to, key.2.clone());
        self.pairs.insert(key, pair);
        pair
    }

    pub fn pair(&mut self, from: TypeId, to: TypeId, tables: &[Table<TypeId>]) -> Pair {
        let pair = self.reserve(from, to, tables);
        self.plan(pair);
        pair
    }

    pub fn pair_to(&mut self, from: TypeId, to: &Declared) -> Pair {
        self.pair(from, to.ty, &to.tables)
    }

    /// Whether some values of a type can become those of another.
    pub fn is_convertible(&mut self, from: TypeId, to: &Declared) -> bool {
        let pair = self.pair_to(from, to);
        let mut steps = self.all[pair].steps.iter();
        !steps.any(|step| matches!(step.op, Op::Fail(_)))
    }

    fn plan(&mut self, pair: Pair) {
        if !self.unplanned.remove(&pair) {
            return;
        }
        let steps = self.steps(pair);
        let own = &self.all[pair];
        let mut is_identity = own.from == own.to && own.old.size == own.new.size;
        walk(&steps, &mut |step| {
            is_identity &= step.from == step.to && self.changes_nothing(&step.op);
        });
        self.all[pair].steps = steps;
        self.all[pair].is_identity = is_identity;
    }

    fn changes_nothing(&self, op: &Op) -> bool {
        match op {
            Op::Inner { pair, .. } => self.all[*pair].is_identity,
            Op::Pointer(target) | Op::Slice(target) | Op::Vec(target) => {
                self.all[*target].from == self.all[*target].to
            }
            Op::Cases(cases) => (cases.iter())
                .all(|(old, fate)| matches!(fate, CaseFate::Kept { tag, .. } if tag == old)),
            Op::Copy(_) | Op::Map { .. } | Op::Function => true,
            Op::Fill(_) | Op::Number | Op::Resign | Op::Drop(_) | Op::Ask(_) | Op::Fail(_) => false,
        }
    }

    pub fn changes_any(&self) -> bool {
        self.all.iter().any(|conversion| !conversion.is_identity)
    }

    /// The types whose own layouts change.
    pub fn changed_types(&self) -> impl Iterator<Item = TypeId> {
        let ids = self.stage.program.types.ids();
        ids.filter(|&id| !self.all[self.own(id)].is_identity)
    }

    /// Plans what is left, and works out which pointers are worth a look.
    pub fn finish(&mut self) {
        if self.finished == self.all.len() {
            return;
        }
        let mut next = 0;
        while next < self.all.len() {
            self.plan(next);
            next += 1;
        }
        self.finished = self.all.len();
        let changing = self.all.iter().filter(|own| !own.is_identity);
        let mut movable = self.with_parts(changing.map(|own| own.from).collect());
        loop {
            for conversion in &mut self.all {
                conversion.may_move =
                    self.purpose == Purpose::Census || movable.contains(&conversion.from);
            }
            self.spread_flags();
            // A pointer that was cast from one that matters may lead to the same values.
            let before = movable.len();
            for cast in &self.stage.program.casts {
                let source = &self.all[self.own(cast.from)];
                if source.may_move || source.has_pointers {
                    movable.insert(cast.to);
                }
            }
            if movable.len() == before {
                break;
            }
        }
        for pair in 0..self.all.len() {
            let mut steps = Vec::new();
            let is_flat = self.flatten(&self.all[pair].steps, 0, 0, &mut steps);
            self.all[pair].fast = is_flat.then_some(steps);
        }
    }

    /// These types, and all that their values are made of.
    fn with_parts(&self, mut waiting: Vec<TypeId>) -> FxHashSet<TypeId> {
        let mut all = FxHashSet::default();
        while let Some(id) = waiting.pop() {
            let shape = &self.stage.old_type(id).shape;
            if all.insert(id)
                && !matches!(
                    shape,
                    Shape::Pointer(_) | Shape::Slice(_) | Shape::Closure(_)
                )
            {
                waiting.extend(shape.mentions());
            }
        }
        all
    }

    /// Passes what is known of each conversion on to those that hold it or point at it.
    fn spread_flags(&mut self) {
        let mut holders: Vec<Vec<(Pair, bool)>> = vec![Vec::new(); self.all.len()];
        let copies: FxHashSet<Pair> = self.copies.values().map(|&ty| self.own(ty)).collect();
        let functions_matter = self.purpose != Purpose::Migration
            || copies.iter().any(|&pair| !self.all[pair].is_identity);
        for (holder, conversion) in self.all.iter_mut().enumerate() {
            let mut holds_function = false;
            walk(&conversion.steps, &mut |step| match step.op {
                Op::Inner { pair, .. } => holders[pair].push((holder, false)),
                Op::Pointer(pair) | Op::Slice(pair) | Op::Vec(pair) => {
                    holders[pair].push((holder, true))
                }
                Op::Function => {
                    holds_function = true;
                    for &pair in &copies {
                        holders[pair].push((holder, false));
                    }
                }
                _ => {}
            });
            conversion.has_pointers |= holds_function && functions_matter;
            conversion.leads_to_change |= !conversion.is_identity;
        }
        let mut waiting: Vec<Pair> = (0..self.all.len()).collect();
        while let Some(pair) = waiting.pop() {
            let Conversion {
                has_pointers,
                may_move,
                leads_to_change,
                ..
            } = self.all[pair];
            for &(holder, is_pointer) in &holders[pair] {
                let matters = has_pointers || is_pointer && may_move;
                let own = &mut self.all[holder];
                if matters && !own.has_pointers || leads_to_change && !own.leads_to_change {
                    own.has_pointers |= matters;
                    own.leads_to_change |= leads_to_change;
                    waiting.push(holder);
                }
            }
        }
    }

    /// Adds steps that are copies, fills and pointers, however deep in fields, to `out`. Says whether that was all.
    fn flatten(&self, steps: &[Step], from: u32, to: u32, out: &mut Vec<Step>) -> bool {
        // Types that double at each level have more parts than any value is worth spelling out.
        const MAX_STEPS: usize = 256;
        for step in steps {
            let from = from + step.from;
            let to = to + step.to;
            let op = match step.op {
                Op::Inner { pair, count, .. } => {
                    let inner = &self.all[pair];
                    if inner.is_identity && !inner.has_pointers {
                        Op::Copy(count * inner.old.size)
                    } else if count == 1 && self.flatten(&inner.steps, from, to, out) {
                        continue;
                    } else {
                        return false;
                    }
                }
                Op::Copy(size) => Op::Copy(size),
                Op::Fill(ref bytes) => Op::Fill(bytes.clone()),
                Op::Drop(ref label) => Op::Drop(label.clone()),
                Op::Pointer(pair) => Op::Pointer(pair),
                Op::Slice(pair) => Op::Slice(pair),
                _ => return false,
            };
            if let (Some(last), Op::Copy(more)) = (out.last_mut(), &op)
                && let Op::Copy(size) = &mut last.op
                && last.from + *size == from
                && last.to + *size == to
            {
                *size += more;
            } else if out.len() < MAX_STEPS {
                out.push(Step { from, to, op });
            } else {
                return false;
            }
        }
        true
    }
}
