//! For each pair of an old type and a new one, the steps that turn a value of the first into one of the second.

use std::sync::Arc;

use flan_protocol::patch::{Patch, split_key};
use flan_protocol::tables::{Case, Field, Shape, TypeDescription};
use flan_protocol::{Key, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::is_same_type;
use super::names::{Names, Relation};
use crate::code::Program;
use crate::heap::heap;

/// An index into [`Planner::plans`].
pub(super) type Pair = usize;

pub(super) struct Plan {
    pub old: Arc<TypeDescription>,
    pub new: Arc<TypeDescription>,
    pub kinds: (u32, u32),
    pub steps: Vec<Step>,
    /// The same steps with neighbouring copies joined, if that is all that they are.
    pub fast: Option<Vec<Step>>,
    /// Whether the bytes stay as they are, but for pointers to what moves.
    pub is_identity: bool,
    /// Whether a value may hold a pointer that matters.
    pub has_pointers: bool,
    /// Whether a value may be, or be inside, something that moves.
    pub may_move: bool,
}

pub(super) struct Step {
    pub from: u32,
    pub to: u32,
    pub op: Op,
}

pub(super) enum Op {
    Copy(u32),
    Fill(Vec<u8>),
    /// A field, by its name, or so many elements of an array.
    Inner(Pair, u32, Option<String>),
    Number,
    /// For each old tag of a union or number of an enum: the new one and the steps for its fields, or if it is gone its name.
    Cases(FxHashMap<u32, Result<(u32, Vec<Step>), String>>),
    Pointer(Pair),
    Slice(Pair),
    Vec(Pair),
    /// The pair of the keys, and the unit that hashes them again.
    Map(Pair, Key),
    Function,
    /// These only speak up if a value exists.
    Drop(String),
    Ask(String, String),
    Fail(String),
}

pub(super) struct Planner<'a> {
    pub program: &'a mut Program,
    pub patch: &'a Patch,
    pub plans: Vec<Plan>,
    described: FxHashMap<&'a Key, Arc<TypeDescription>>,
    pairs: FxHashMap<(Key, Key), Pair>,
    /// Pairs that have only been pointed at so far.
    unplanned: Vec<Pair>,
    names: Names,
}

fn whole(op: Op) -> Step {
    Step { from: 0, to: 0, op }
}

fn short_name(ty: &TypeDescription) -> &str {
    split_key(&ty.key).map_or(&ty.name, |parts| parts.0)
}

/// Visits steps, and those inside a union's.
fn walk<'s>(steps: &'s [Step], visit: &mut impl FnMut(&'s Step)) {
    for step in steps {
        visit(step);
        if let Op::Cases(cases) = &step.op {
            cases
                .values()
                .flatten()
                .for_each(|case| walk(&case.1, visit));
        }
    }
}

impl<'a> Planner<'a> {
    pub fn new(program: &'a mut Program, patch: &'a Patch) -> Planner<'a> {
        let described = patch
            .types
            .iter()
            .map(|ty| (&ty.key, Arc::new(ty.clone())))
            .collect();
        let (names, (plans, pairs, unplanned)) = (Names::new(program, patch), Default::default());
        Planner {
            program,
            patch,
            plans,
            described,
            pairs,
            unplanned,
            names,
        }
    }

    pub fn old_type(&self, key: &Key) -> Arc<TypeDescription> {
        let unknown = || {
            Arc::new(TypeDescription {
                key: key.clone(),
                name: key.to_string(),
                size: 0,
                shape: Shape::Opaque,
            })
        };
        self.program
            .types
            .get(key)
            .or(self.described.get(key))
            .cloned()
            .unwrap_or_else(unknown)
    }

    pub fn new_type(&self, key: &Key) -> Arc<TypeDescription> {
        self.described
            .get(key)
            .cloned()
            .unwrap_or_else(|| self.old_type(key))
    }

    pub fn find(&self, old: &Key, new: &Key) -> Option<Pair> {
        self.pairs.get(&(old.clone(), new.clone())).copied()
    }

    /// What a value of an old type becomes if nothing that points to it says otherwise.
    pub fn successor(&self, old: &Key) -> Option<Pair> {
        let renamed = || {
            self.plans
                .iter()
                .position(|plan| plan.old.key == *old && plan.new.key != *old)
        };
        self.patch
            .removed
            .contains(old)
            .then(renamed)
            .flatten()
            .or_else(|| self.find(old, old))
    }

    /// A pair whose steps may be planned later, as a pointer's target must be: it may be the type in hand.
    fn reserve(&mut self, old: &Key, new: &Key) -> Pair {
        self.find(old, new).unwrap_or_else(|| {
            let kinds = Some(heap())
                .map(|mut heap| (heap.identity(old).0, heap.identity(new).0))
                .unwrap_or_default();
            self.plans.push(Plan {
                old: self.old_type(old),
                new: self.new_type(new),
                kinds,
                steps: Vec::new(),
                fast: None,
                is_identity: true,
                has_pointers: false,
                may_move: false,
            });
            self.pairs
                .insert((old.clone(), new.clone()), self.plans.len() - 1);
            *self.unplanned.push_mut(self.plans.len() - 1)
        })
    }

    pub fn pair(&mut self, old: &Key, new: &Key) -> Pair {
        let pair = self.reserve(old, new);
        if let Some(index) = self.unplanned.iter().rposition(|&other| other == pair) {
            self.unplanned.swap_remove(index);
            self.plan(pair);
        }
        pair
    }

    fn plan(&mut self, pair: Pair) {
        let (old, new) = (self.plans[pair].old.clone(), self.plans[pair].new.clone());
        let steps = self.steps(&old, &new);
        let mut is_identity =
            old.size == new.size && self.plans[pair].kinds.0 == self.plans[pair].kinds.1;
        walk(&steps, &mut |step| {
            is_identity &= step.from == step.to
                && match &step.op {
                    Op::Inner(inner, ..) => self.plans[*inner].is_identity,
                    Op::Pointer(target) | Op::Slice(target) | Op::Vec(target) => {
                        self.plans[*target].kinds.0 == self.plans[*target].kinds.1
                    }
                    Op::Cases(cases) => cases
                        .iter()
                        .all(|(old, new)| new.as_ref().is_ok_and(|new| new.0 == *old)),
                    Op::Copy(_) | Op::Map(..) => true,
                    Op::Fill(_)
                    | Op::Number
                    | Op::Function
                    | Op::Drop(_)
                    | Op::Ask(..)
                    | Op::Fail(_) => false,
                };
        });
        (self.plans[pair].steps, self.plans[pair].is_identity) = (steps, is_identity);
    }

    /// Plans what is left, and works out which pointers are worth a look.
    pub fn finish(&mut self) {
        while let Some(pair) = self.unplanned.pop() {
            self.plan(pair);
        }
        let mut waiting: Vec<Key> = self
            .plans
            .iter()
            .filter(|plan| !plan.is_identity)
            .map(|plan| plan.old.key.clone())
            .collect();
        let mut movable = FxHashSet::default();
        while let Some(ty) = waiting.pop().map(|key| self.old_type(&key)) {
            if movable.insert(ty.key.clone())
                && !matches!(ty.shape, Shape::Pointer(_) | Shape::Slice(_))
            {
                waiting.extend(ty.shape.mentions().cloned());
            }
        }
        self.plans
            .iter_mut()
            .for_each(|plan| plan.may_move = movable.contains(&plan.old.key));
        let mut is_growing = true;
        while std::mem::take(&mut is_growing) {
            for pair in (0..self.plans.len()).rev() {
                let mut has_pointers = false;
                walk(&self.plans[pair].steps, &mut |step| match step.op {
                    Op::Inner(inner, ..) => has_pointers |= self.plans[inner].has_pointers,
                    Op::Pointer(target) | Op::Slice(target) | Op::Vec(target) => {
                        has_pointers |=
                            self.plans[target].has_pointers || self.plans[target].may_move
                    }
                    _ => {}
                });
                is_growing |= has_pointers
                    != std::mem::replace(&mut self.plans[pair].has_pointers, has_pointers);
            }
        }
        for pair in 0..self.plans.len() {
            let mut steps = Vec::new();
            self.plans[pair].fast = self
                .flatten(&self.plans[pair].steps, 0, 0, &mut steps)
                .map(|()| steps);
        }
    }

    /// Adds steps that are copies, fills and pointers, however deep in fields, to `out`. Fails on any other.
    fn flatten(&self, steps: &[Step], from: u32, to: u32, out: &mut Vec<Step>) -> Option<()> {
        for step in steps {
            let (from, to) = (from + step.from, to + step.to);
            let op = match step.op {
                Op::Inner(inner, count, _)
                    if self.plans[inner].is_identity && !self.plans[inner].has_pointers =>
                {
                    Op::Copy(count * self.plans[inner].old.size)
                }
                Op::Inner(inner, 1, _) => {
                    self.flatten(&self.plans[inner].steps, from, to, out)?;
                    continue;
                }
                Op::Copy(size) => Op::Copy(size),
                Op::Fill(ref bytes) => Op::Fill(bytes.clone()),
                Op::Drop(ref label) => Op::Drop(label.clone()),
                Op::Pointer(pair) => Op::Pointer(pair),
                Op::Slice(pair) => Op::Slice(pair),
                _ => return None,
            };
            match (out.last_mut(), op) {
                (
                    Some(Step {
                        from: last_from,
                        to: last_to,
                        op: Op::Copy(size),
                    }),
                    Op::Copy(more),
                ) if (*last_from + *size, *last_to + *size) == (from, to) => *size += more,
                (_, op) => out.push(Step { from, to, op }),
            }
        }
        Some(())
    }

    /// Whether anything that a value of this type holds or points to has changed.
    pub fn leads_to_change(&mut self, key: &Key) -> bool {
        let (mut waiting, mut seen) = (vec![key.clone()], FxHashSet::default());
        while let Some(key) = waiting.pop() {
            let pair = self.pair(&key, &key);
            if !self.plans[pair].is_identity {
                return true;
            } else if seen.insert(key) {
                waiting.extend(self.plans[pair].old.shape.mentions().cloned());
            }
        }
        false
    }

    pub fn is_convertible(&mut self, old: &Key, new: &Key) -> bool {
        let pair = self.pair(old, new);
        !self.is_replaced(old, new)
            && !matches!(
                self.plans[pair].steps[..],
                [Step {
                    op: Op::Fail(_),
                    ..
                }]
            )
    }

    pub fn is_replaced(&self, old: &Key, new: &Key) -> bool {
        self.patch.rename == Some(false)
            && matches!(
                self.names.relate(self.program, old, new),
                Relation::Guess(..)
            )
    }

    fn steps(&mut self, old: &TypeDescription, new: &TypeDescription) -> Vec<Step> {
        use Shape as S;
        let cannot = || {
            vec![whole(Op::Fail(format!(
                "`{}` cannot hold the values of `{}`",
                new.name, old.name
            )))]
        };
        let mut steps = match self.names.relate(self.program, &old.key, &new.key) {
            Relation::Guess(from, to) if self.patch.rename.is_none() => {
                vec![whole(Op::Ask(from, to))]
            }
            Relation::Different if !matches!(old.shape, S::Function) => return cannot(),
            _ => Vec::new(),
        };
        let (owners, bytes) = (
            [short_name(old).to_string(), short_name(new).to_string()],
            Key::from("u8"),
        );
        match (&old.shape, &new.shape) {
            (S::String, S::String) => steps.push(whole(Op::Slice(self.reserve(&bytes, &bytes)))),
            (S::CString, S::CString) => {
                steps.push(whole(Op::Pointer(self.reserve(&bytes, &bytes))))
            }
            (
                S::Unit | S::Bool | S::Signed | S::Unsigned | S::Float | S::Function | S::Opaque,
                _,
            ) if is_same_type(&old.key, &new.key) => steps.push(whole(Op::Copy(old.size))),
            (S::Signed | S::Unsigned | S::Float, S::Signed | S::Unsigned | S::Float) => {
                steps.push(whole(Op::Number))
            }
            (S::Function, S::Function) => steps.push(whole(Op::Function)),
            (S::Pointer(from), S::Pointer(to)) => {
                steps.push(whole(Op::Pointer(self.reserve(from, to))))
            }
            (S::Slice(from), S::Slice(to)) => steps.push(whole(Op::Slice(self.reserve(from, to)))),
            (S::Array(from, before), S::Array(to, after)) => steps.push(whole(Op::Inner(
                self.pair(from, to),
                *before.min(after),
                None,
            ))),
            (S::Vec(from, before), S::Vec(to, after)) => {
                steps.push(whole(Op::Vec(self.reserve(from, to))));
                steps.extend(self.fields(&owners, &before[1..], &after[1..]));
            }
            (S::Map(before, _), S::Map(after, rehash)) => {
                steps.extend(self.fields(&owners, before, after));
                let key = |entries: Arc<TypeDescription>,
                           entry: &dyn Fn(&Key) -> Arc<TypeDescription>| {
                    if let S::Vec(element, _) = &entries.shape {
                        entry(element)
                            .shape
                            .fields()
                            .next()
                            .map(|field| field.ty.clone())
                    } else {
                        None
                    }
                };
                let keys = key(self.old_type(&before[0].ty), &|key| self.old_type(key))
                    .zip(key(self.new_type(&after[0].ty), &|key| self.new_type(key)));
                steps.extend(
                    keys.map(|(from, to)| whole(Op::Map(self.reserve(&from, &to), rehash.clone()))),
                );
            }
            (S::Struct(before), S::Struct(after)) => {
                steps.extend(self.fields(&owners, before, after))
            }
            (S::Union(before), S::Union(after)) => {
                steps.push(whole(self.cases(&owners, before, after)))
            }
            (S::Enum(before), S::Enum(after)) => {
                steps.push(whole(self.members(&owners, before, after)))
            }
            _ => return cannot(),
        }
        steps
    }

    /// For each old name, the new one that it is, and whether that is only a guess from `is_alike`.
    fn match_names(
        &self,
        owners: &[String; 2],
        old: &[String],
        new: &[String],
        is_alike: impl Fn(usize, usize) -> bool,
    ) -> Vec<Option<(usize, bool)>> {
        let positions: FxHashMap<&String, usize> = new.iter().zip(0..).collect();
        let mut found: Vec<_> = old
            .iter()
            .map(|name| positions.get(name).map(|&index| (index, false)))
            .collect();
        for is_guess in [false, true] {
            for index in 0..old.len() {
                let fits = |other: usize| match is_guess {
                    true => self.patch.rename != Some(false) && is_alike(index, other),
                    false => owners.iter().any(|owner| {
                        self.program
                            .is_hinted(Some(owner), &old[index], &new[other])
                    }),
                };
                if found[index].is_none() {
                    found[index] = (0..new.len())
                        .find(|&other| {
                            !found.iter().flatten().any(|taken| taken.0 == other) && fits(other)
                        })
                        .map(|other| (other, is_guess));
                }
            }
        }
        found
    }

    fn fields(&mut self, owners: &[String; 2], old: &[Field], new: &[Field]) -> Vec<Step> {
        let names = |fields: &[Field]| {
            fields
                .iter()
                .map(|field| field.name.clone())
                .collect::<Vec<_>>()
        };
        let found = self.match_names(owners, &names(old), &names(new), |from, to| {
            is_same_type(&old[from].ty, &new[to].ty)
        });
        let (mut steps, mut is_given) = (Vec::new(), vec![false; new.len()]);
        for (field, found) in old.iter().zip(found) {
            let label = format!("{}.{}", owners[0], field.name);
            let Some((index, is_guess)) =
                found.filter(|found| !self.is_replaced(&field.ty, &new[found.0].ty))
            else {
                steps.push(whole(Op::Drop(label)));
                continue;
            };
            steps.extend((is_guess && self.patch.rename.is_none()).then(|| {
                whole(Op::Ask(
                    label.clone(),
                    format!("{}.{}", owners[1], new[index].name),
                ))
            }));
            is_given[index] = true;
            steps.push(Step {
                from: field.offset,
                to: new[index].offset,
                op: Op::Inner(self.pair(&field.ty, &new[index].ty), 1, Some(label)),
            });
        }
        for (field, _) in new.iter().zip(is_given).filter(|field| !field.1) {
            let zeros = vec![0; self.new_type(&field.ty).size as usize];
            steps.push(Step {
                from: field.offset,
                to: field.offset,
                op: Op::Fill(
                    field
                        .default
                        .as_ref()
                        .and_then(|default| self.resolve(default))
                        .unwrap_or(zeros),
                ),
            });
        }
        steps
    }

    /// The bytes of a default, with its pointers filled in.
    fn resolve(&mut self, symbol: &Symbol) -> Option<Vec<u8>> {
        let Symbol::Data(data) = symbol else {
            return None;
        };
        let mut bytes = data.bytes.clone();
        for (at, pointee) in &data.pointers {
            let address = match pointee {
                Symbol::Data(inner) => self
                    .resolve(pointee)
                    .map(|bytes| self.program.literal(bytes, inner.writable))?,
                Symbol::Function(key) => self.program.cells.named(key)?.give_out(),
                Symbol::Anonymous(key, part) => self
                    .program
                    .cell_of(key, *part as usize)
                    .and_then(|cell| self.program.cells.at(cell))?
                    .give_out(),
                _ => return None,
            };
            bytes
                .get_mut(*at as usize..*at as usize + 8)?
                .copy_from_slice(&address.to_le_bytes());
        }
        Some(bytes)
    }

    fn members(&self, owners: &[String; 2], old: &[(String, i32)], new: &[(String, i32)]) -> Op {
        let names = |members: &[(String, i32)]| {
            members
                .iter()
                .map(|member| member.0.clone())
                .collect::<Vec<_>>()
        };
        let found = self.match_names(owners, &names(old), &names(new), |from, to| {
            old[from].1 == new[to].1
        });
        let member = |((name, number), found): (&(String, i32), Option<(usize, bool)>)| {
            let ask = |index: usize| {
                whole(Op::Ask(
                    format!("{}.{name}", owners[0]),
                    format!("{}.{}", owners[1], new[index].0),
                ))
            };
            let outcome = found.map(|(index, is_guess)| {
                (
                    new[index].1 as u32,
                    (is_guess && self.patch.rename.is_none())
                        .then(|| ask(index))
                        .into_iter()
                        .collect(),
                )
            });
            (*number as u32, outcome.ok_or_else(|| name.clone()))
        };
        Op::Cases(old.iter().zip(found).map(member).collect())
    }

    fn cases(&mut self, owners: &[String; 2], old: &[Case], new: &[Case]) -> Op {
        let names = |cases: &[Case]| {
            cases
                .iter()
                .map(|case| case.name.clone())
                .collect::<Vec<_>>()
        };
        let is_alike = |from: usize, to: usize| {
            old[from]
                .fields
                .iter()
                .map(|field| &field.ty)
                .eq(new[to].fields.iter().map(|field| &field.ty))
        };
        let found = self.match_names(owners, &names(old), &names(new), |from, to| {
            from == to && is_alike(from, to)
        });
        let case = |(case, found): (&Case, Option<(usize, bool)>)| {
            let (index, is_guess) = found.ok_or_else(|| case.name.clone())?;
            let labels = [
                format!("{}.{}", owners[0], case.name),
                format!("{}.{}", owners[1], new[index].name),
            ];
            let mut steps = self.fields(&labels, &case.fields, &new[index].fields);
            steps.extend(
                (is_guess && self.patch.rename.is_none())
                    .then(|| whole(Op::Ask(labels[0].clone(), labels[1].clone()))),
            );
            Ok((index as u32, steps))
        };
        Op::Cases((0..).zip(old.iter().zip(found).map(case)).collect())
    }
}
