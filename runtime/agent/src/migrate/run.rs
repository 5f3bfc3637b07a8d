//! Walks all the values that the program can reach, and builds the new ones. It works from a list, never by recursion
//! through pointers, so a long chain costs no stack.

use flan_abi::DefPath;
use flan_abi::plan::Guess;
use flan_abi::types::Shape;
use rustc_hash::{FxHashMap, FxHashSet};

use super::built::{Built, Move};
use super::census::Marks;
use super::conversions::{CaseFate, Conversion, Conversions, Op, Pair, Step};
use super::maps::NotedMap;
use super::numbers::Number;
use super::obstacle::{Obstacle, question, unclaimed};
use super::references::Reference;
use super::spans::{Moved, Owner, Span, Spans};
use super::{Moment, Obstruction, threads};
use crate::code::{CellId, Program};
use crate::heap::{self, Class, Owned};
use crate::sys::memory::{self, Memory, Storage};

pub(super) const NO_MEMORY: &str = "there is no memory for the new values";

/// Values to convert. If they go where they are, only their pointers are looked at.
pub(super) struct Work {
    pub pair: Pair,
    pub from: usize,
    pub to: usize,
    pub count: usize,
    pub root: Option<usize>,
}

pub(super) struct Run<'r, 's, 'a> {
    pub memory: Memory,
    pub moment: Moment<'r>,
    pub program: &'a Program,
    pub conversions: &'r Conversions<'s, 'a>,
    pub spans: Spans,
    pub built: Built,
    pub work: Vec<Work>,
    /// Pointers that wait until all that their targets are part of has been seen.
    pub references: Vec<Reference>,
    /// The span from which the walk has come to the values in hand.
    pub root: Option<usize>,
    /// The values from `mem/new` that become another type.
    pub retyped: FxHashMap<usize, Pair>,
    /// By the address of their entries.
    pub maps: FxHashMap<usize, NotedMap<'r>>,
    doubts: Vec<(&'r Guess, &'r DefPath)>,
    /// The steps that have spoken up.
    noted: FxHashSet<*const Step>,
    /// In a search, the cells that have not been found yet.
    pub sought: Vec<CellId>,
    /// In a census, the blocks that have been reached.
    pub marks: Option<Marks>,
}

impl Conversion {
    /// The class of the block that replaces an old one. It still comes from where that did.
    #[inline(always)]
    pub(super) fn reclassify(&self, old: Class) -> Class {
        Class {
            ty: self.to,
            size: self.new.size,
            ..old
        }
    }
}

impl<'r, 's, 'a> Run<'r, 's, 'a> {
    pub fn new(conversions: &'r Conversions<'s, 'a>, moment: Moment<'r>) -> Self {
        Run {
            memory: conversions.stage.memory,
            moment,
            program: conversions.stage.program,
            conversions,
            spans: Spans::default(),
            built: Built::default(),
            work: Vec::new(),
            references: Vec::new(),
            root: None,
            retyped: FxHashMap::default(),
            maps: FxHashMap::default(),
            doubts: conversions.stage.doubts.clone(),
            noted: FxHashSet::default(),
            sought: Vec::new(),
            marks: None,
        }
    }

    #[inline(always)]
    pub fn conversion(&self, pair: Pair) -> &'r Conversion {
        &self.conversions.all[pair]
    }

    pub fn convert(mut self, roots: Vec<Span>) -> Result<Built, Obstruction> {
        self.add_roots(roots);
        threads::check_pins(&mut self)?;
        let outcome = self.reach_all().and_then(|()| {
            let held_by_c = self.reach_loans()?;
            self.check_maps()?;
            Ok(held_by_c)
        });
        let refusal = question(&self.doubts).or_else(|| match outcome {
            Ok(held_by_c) => held_by_c,
            Err(obstacle) => Some(self.refusal(*obstacle)),
        });
        if let Some(refusal) = refusal {
            return Err(Obstruction::Refused(refusal));
        }
        for span in &mut self.spans.all {
            let changes = |pair: Pair| !self.conversions.all[pair].is_identity;
            span.is_left_behind = span.to == 0 && span.pair.is_some_and(changes);
        }
        self.built.spans = self.spans.all;
        Ok(self.built)
    }

    /// Which of these cells a value holds. If the walk cannot be finished, any of them may be.
    pub fn search(mut self, roots: Vec<Span>, cells: &[CellId]) -> FxHashSet<CellId> {
        self.sought = cells.to_vec();
        self.add_roots(roots);
        if self.reach_all().is_err() {
            self.sought.clear();
        }
        let found = cells.iter().filter(|cell| !self.sought.contains(cell));
        found.copied().collect()
    }

    pub fn add_roots(&mut self, roots: Vec<Span>) {
        let is_borrowed =
            |span: &Span| matches!(span.owner, Owner::Stack { is_borrowed, .. } if is_borrowed);
        let (mut borrowed, own): (Vec<Span>, Vec<Span>) = roots.into_iter().partition(is_borrowed);
        for span in own {
            self.spans.add_root(span);
        }
        // A parameter or a captured local is either part of something else, or a temporary of its caller's.
        for span in &mut borrowed {
            if self.span_at(span.start).is_some() {
                span.bytes = 0;
                span.is_live = false;
            }
        }
        for span in borrowed {
            self.spans.add_root(span);
        }
    }

    pub fn span_at(&mut self, address: usize) -> Option<usize> {
        if self.built.is_new(address) {
            return None;
        }
        self.spans.containing(self.program, address)
    }

    pub fn reach_all(&mut self) -> Result<(), Obstacle> {
        for index in 0..self.spans.all.len() {
            let span = &self.spans.all[index];
            let Some(pair) = span.pair.filter(|_| span.is_live) else {
                continue;
            };
            // A frame that would use such a local again has been refused already.
            let is_on_stack = matches!(span.owner, Owner::Stack { .. });
            if !is_on_stack || self.conversion(pair).is_identity {
                self.root = Some(index);
                self.reach(index, pair, 1)?;
            }
        }
        self.drain()
    }

    /// Does all the work that is waiting, and all that comes of it.
    pub fn drain(&mut self) -> Result<(), Obstacle> {
        loop {
            while let Some(work) = self.work.pop() {
                self.root = work.root;
                self.many(self.conversion(work.pair), work.from, work.to, work.count)?;
            }
            let Some(reference) = self.references.pop() else {
                return Ok(());
            };
            self.root = reference.root;
            self.redirect(&reference)?;
        }
    }

    /// Finds new memory for a span whose values change.
    fn place(&mut self, index: usize, conversion: &Conversion) -> Result<usize, Obstacle> {
        let span = &mut self.spans.all[index];
        let bytes = span.count * conversion.new.size as usize;
        let no_memory = || conversion.cannot_change(NO_MEMORY);
        match span.owner {
            Owner::Stack { .. } | Owner::Argument => {
                let why = format!("a pointer or slice leads to {}", self.describe(index));
                Err(conversion.cannot_change(&why))
            }
            Owner::Heap(class) => {
                let to = self
                    .built
                    .allocate(conversion.reclassify(class), span.count);
                let to = to.ok_or_else(no_memory)?;
                self.built.moves.push(Move {
                    from: span.start,
                    to,
                    kind: class.kind,
                });
                Ok(to)
            }
            Owner::Global(_) | Owner::Boxed { .. } => {
                let old = heap::find(span.start).ok_or_else(no_memory)?;
                let storage = Owned::new(conversion.reclassify(old.class)).ok_or_else(no_memory)?;
                let address = storage.address();
                span.moved = Some(Moved::State(storage));
                Ok(address)
            }
            Owner::Literal => {
                let storage = Storage::read_only(bytes, &self.conversions.stage.writer);
                let storage = storage.ok_or_else(no_memory)?;
                let address = storage.address();
                span.moved = Some(Moved::Literal(storage, conversion.to));
                Ok(address)
            }
        }
    }

    /// Settles where a span goes, if that is still open, and sees to its first `count` values. Gives its new address.
    pub fn reach(&mut self, index: usize, mut pair: Pair, count: usize) -> Result<usize, Obstacle> {
        let span = &self.spans.all[index];
        let to = match span.pair {
            Some(settled) if span.to != 0 => {
                if self.conversion(settled).to != self.conversion(pair).to {
                    let why =
                        "two places share its values, and would now have different types for them";
                    return Err(self.conversion(pair).cannot_change(why));
                }
                pair = settled;
                span.to
            }
            _ if self.conversion(pair).is_identity => span.start,
            _ => self.place(index, self.conversion(pair))?,
        };
        let conversion = self.conversion(pair);
        let span = &mut self.spans.all[index];
        span.to = to;
        span.pair = Some(pair);
        let count = count.min(span.count).saturating_sub(span.done);
        if count > 0 {
            let from = span.start + span.done * conversion.old.size as usize;
            let to = to + span.done * conversion.new.size as usize;
            if from != to {
                memory::populate(to, count * conversion.new.size as usize);
            }
            span.done += count;
            self.work.push(Work {
                pair,
                from,
                to,
                count,
                root: self.root,
            });
        }
        Ok(to)
    }

    #[inline]
    pub fn many(
        &mut self,
        conversion: &'r Conversion,
        from: usize,
        to: usize,
        count: usize,
    ) -> Result<(), Obstacle> {
        let old_size = conversion.old.size as usize;
        let new_size = conversion.new.size as usize;
        if conversion.is_identity && !conversion.has_pointers {
            if from != to {
                self.memory.copy(to, from, count * old_size);
            }
            return Ok(());
        }
        let places = (0..count).map(|index| (from + index * old_size, to + index * new_size));
        match conversion.fast.as_deref() {
            Some(
                &[
                    Step {
                        from: 0,
                        to: 0,
                        op: Op::Pointer(pair),
                    },
                ],
            ) => {
                if from == to {
                    self.built.writes.reserve(count);
                }
                for (from, to) in places {
                    self.pointer(pair, from, to)?;
                }
            }
            Some(steps) if from != to => {
                for (from, to) in places {
                    self.copies(conversion, steps, from, to)?;
                }
            }
            steps => {
                for (from, to) in places {
                    self.steps(conversion, steps.unwrap_or(&conversion.steps), from, to)?;
                }
            }
        }
        Ok(())
    }

    /// `steps` for a value that moves, without a call for the kinds of step that most of them are.
    #[inline(always)]
    pub fn copies(
        &mut self,
        conversion: &'r Conversion,
        steps: &'r [Step],
        start: usize,
        end: usize,
    ) -> Result<(), Obstacle> {
        for step in steps {
            let (from, size) = match &step.op {
                Op::Copy(size) => (start + step.from as usize, *size as usize),
                Op::Fill(bytes) if bytes.is_empty() => continue,
                Op::Fill(bytes) => (bytes.as_ptr() as usize, bytes.len()),
                _ => {
                    self.steps(conversion, std::slice::from_ref(step), start, end)?;
                    continue;
                }
            };
            self.memory.copy_small(end + step.to as usize, from, size);
        }
        Ok(())
    }

    fn steps(
        &mut self,
        conversion: &'r Conversion,
        steps: &'r [Step],
        start: usize,
        end: usize,
    ) -> Result<(), Obstacle> {
        let memory = self.memory;
        for step in steps {
            let from = start + step.from as usize;
            let to = end + step.to as usize;
            match &step.op {
                Op::Copy(_) | Op::Fill(_) if start == end => {}
                Op::Copy(size) => memory.copy_small(to, from, *size as usize),
                Op::Fill(bytes) => memory.copy_small(to, bytes.as_ptr() as usize, bytes.len()),
                Op::Inner { pair, count, field } => {
                    let outcome = self.many(self.conversion(*pair), from, to, *count as usize);
                    outcome.map_err(|cause| match field {
                        Some(field) if cause.subject.is_none() => {
                            conversion.obstacle(format!("`{field}` cannot change: {}", cause.why))
                        }
                        _ => cause,
                    })?
                }
                Op::Number => self.number(conversion, from, to)?,
                Op::Cases(cases) => {
                    self.case(conversion, cases.get(&memory.read(from)), start, end)?
                }
                &Op::Pointer(pair) => self.pointer(pair, from, to)?,
                &Op::Slice(pair) => self.slice(pair, from, to)?,
                &Op::Vec(pair) => self.vec(pair, from, to)?,
                Op::Map { keys, rehash } => self.note_map(*keys, rehash, from, to),
                Op::Resign => self.resign(conversion, from, to)?,
                Op::Function => self.function(conversion, from, to)?,
                Op::Fail(why) => return Err(unclaimed(why.clone())),
                Op::Drop(_) | Op::Ask(_) if !self.noted.insert(step) => {}
                Op::Drop(label) if self.built.dropped.contains(label) => {}
                Op::Drop(label) => self.built.dropped.push(label.clone()),
                Op::Ask(guess) => self.ask(conversion, guess),
            }
        }
        Ok(())
    }

    fn ask(&mut self, conversion: &'r Conversion, guess: &'r Guess) {
        let stage = &self.conversions.stage;
        let table = conversion.tables.first().map(|table| table.index);
        let index = stage
            .index_of(conversion.to)
            .or(table)
            .map(|index| stage.new_type(index));
        let subject = (conversion.new.key.path()).or_else(|| index?.key.path());
        self.doubts.extend(subject.map(|subject| (guess, subject)));
    }

    fn case(
        &mut self,
        conversion: &'r Conversion,
        fate: Option<&'r CaseFate>,
        from: usize,
        to: usize,
    ) -> Result<(), Obstacle> {
        match fate {
            Some(CaseFate::Kept { tag, steps }) => {
                if from != to {
                    self.memory.write(to, *tag);
                }
                self.steps(conversion, steps, from, to)
            }
            Some(CaseFate::Gone { name }) => Err(conversion.obstacle(format!(
                "`{}` cannot lose `{name}`: a live value is still that",
                conversion.old.name
            ))),
            None => {
                // An enum's zero value may be no member.
                if from != to && matches!(conversion.old.shape, Shape::Enum(_)) {
                    self.memory.copy(to, from, 4);
                }
                Ok(())
            }
        }
    }

    fn number(&self, conversion: &Conversion, from: usize, to: usize) -> Result<(), Obstacle> {
        let Conversion { old, new, .. } = conversion;
        let number = Number::of_bits(old, self.memory.read_bits(from, old.size as usize));
        let misfit = || {
            unclaimed(format!(
                "the live value {number} does not fit `{}`",
                new.name
            ))
        };
        let bits = number.bits_as(new).ok_or_else(misfit)?;
        self.memory.write_bits(to, new.size as usize, bits);
        Ok(())
    }
}
