//! Builds the new values. It works from a list, never by recursion through pointers, so a long chain costs no stack.

use flan_protocol::Key;
use flan_protocol::messages::Refusal;
use flan_protocol::patch::split_key;
use flan_protocol::tables::Shape;
use rustc_hash::{FxHashMap, FxHashSet};

use super::globals::Guess;
use super::plan::{Op, Pair, Plan, Planner, Step};
use super::pointers::Reference;
use super::spans::{Owner, Span, Spans};
use super::{question, refusal};
use crate::heap::pools::Pools;
use crate::heap::{Block, Forgotten, Heap, heap};
use crate::memory::{self, Memory, Storage};

/// The new state, beside the old. Dropping it undoes the allocations that a commit has not taken.
#[derive(Default)]
pub(super) struct Built {
    pub spans: Vec<Span>,
    /// Pointers to change in values that stay where they are.
    pub writes: Vec<(usize, usize)>,
    /// For each chunk of the pools, what becomes of its cells.
    pub chunks: Vec<Forwarding>,
    pub old_blocks: Vec<usize>,
    pub new_blocks: Vec<(usize, Block)>,
    pub rehashes: Vec<(Key, usize)>,
    pub dropped: Vec<String>,
    /// The cells whose stubs have been stored.
    pub values: Vec<usize>,
}

#[derive(Default)]
pub(super) enum Forwarding {
    #[default]
    Unseen,
    /// It holds new values, and no others.
    New,
    /// Where each cell goes, or 0 if it has not been reached.
    Old(Vec<usize>),
}

impl Built {
    /// Frees the cells whose values have moved, and keeps the new ones.
    pub fn release_old_cells(&mut self, pools: &mut Pools) {
        for (chunk, forwarding) in self.chunks.drain(..).enumerate() {
            let Forwarding::Old(places) = forwarding else {
                continue;
            };
            pools.release_where(chunk, |cell, address| {
                places[cell] != 0 && places[cell] != address
            });
        }
    }

    fn undo(&mut self, heap: &mut Heap) {
        for (chunk, _) in self
            .chunks
            .drain(..)
            .enumerate()
            .filter(|chunk| matches!(chunk.1, Forwarding::New))
        {
            heap.pools.release_where(chunk, |_, _| true);
        }
        drop(Forgotten(
            self.new_blocks.drain(..).map(|block| block.0).collect(),
        ));
    }
}

impl Drop for Built {
    fn drop(&mut self) {
        if !self.chunks.is_empty() || !self.new_blocks.is_empty() {
            self.undo(&mut heap());
        }
    }
}

/// What is wrong, and the type that it is wrong with.
pub(super) type Obstacle = Box<(Key, String)>;

/// Values to convert: their pair, where they are, where they go, and how many. If the two places are the same, only
/// their pointers are looked at.
pub(super) type Work = (Pair, usize, usize, usize);

pub(super) struct Run<'a, 'p> {
    pub memory: Memory,
    pub planner: &'a Planner<'p>,
    pub heap: &'a mut Heap,
    pub spans: Spans,
    pub built: Built,
    pub work: Vec<Work>,
    /// Pointers that wait until all that their targets are part of has been seen.
    pub references: Vec<Reference>,
    pub cell_pairs: FxHashMap<usize, Pair>,
    /// By their entries: the pair of the keys, the unit that rehashes, and the map's old and new addresses.
    pub maps: FxHashMap<usize, (Pair, &'a Key, usize, usize)>,
    guesses: Vec<Guess>,
    noted: FxHashSet<*const Step>,
}

impl<'a, 'p> Run<'a, 'p> {
    pub fn new(
        memory: Memory,
        planner: &'a Planner<'p>,
        heap: &'a mut Heap,
        guesses: Vec<Guess>,
    ) -> Self {
        planner
            .plans
            .iter()
            .filter(|plan| !plan.is_identity)
            .for_each(|plan| heap.pools.seal(plan.kinds.1));
        let (spans, built, work, references, cell_pairs, maps, noted) = Default::default();
        Run {
            memory,
            planner,
            heap,
            spans,
            built,
            work,
            references,
            cell_pairs,
            maps,
            guesses,
            noted,
        }
    }

    pub fn convert(mut self, roots: Vec<Span>) -> Result<Built, Refusal> {
        let outcome = self.reach_all(roots).and_then(|()| self.check_maps());
        let refused = match (self.guesses.first(), outcome) {
            (Some(first), _) => question(&first.0, &self.guesses),
            (None, Err(obstacle)) => refusal(&obstacle.0, obstacle.1),
            (None, Ok(())) => {
                for span in &mut self.spans.all {
                    span.is_outdated |= span.to == 0
                        && span
                            .pair
                            .is_some_and(|pair| !self.planner.plans[pair].is_identity);
                }
                self.built.spans = self.spans.all;
                return Ok(self.built);
            }
        };
        self.built.undo(self.heap);
        Err(refused)
    }

    fn reach_all(&mut self, roots: Vec<Span>) -> Result<(), Obstacle> {
        let (borrowed, own): (Vec<Span>, Vec<Span>) = roots.into_iter().partition(|span| {
            matches!(
                span.owner,
                Owner::Stack {
                    is_borrowed: true,
                    ..
                }
            )
        });
        own.into_iter().for_each(|span| _ = self.spans.add(span));
        // A parameter or a captured local is either part of something else, or a temporary of its caller's.
        let is_part: Vec<bool> = borrowed
            .iter()
            .map(|span| self.spans.containing(self.heap, span.start).is_some())
            .collect();
        for (span, is_part) in borrowed.into_iter().zip(is_part) {
            self.spans.add(if is_part {
                Span {
                    bytes: 0,
                    is_live: false,
                    ..span
                }
            } else {
                span
            });
        }
        for index in 0..self.spans.all.len() {
            let span = &self.spans.all[index];
            let is_left_behind = matches!(span.owner, Owner::Stack { .. })
                && span
                    .pair
                    .is_some_and(|pair| !self.planner.plans[pair].is_identity);
            if let Some(pair) = span.pair.filter(|_| span.is_live && !is_left_behind) {
                self.reach(index, pair, 1)?;
            }
        }
        loop {
            while let Some((pair, from, to, count)) = self.work.pop() {
                self.many(&self.planner.plans[pair], from, to, count)?;
            }
            let Some(reference) = self.references.pop() else {
                return Ok(());
            };
            self.redirect(reference)?;
        }
    }

    /// Settles where a span goes, if that is still open, and sees to its first `count` values. Gives its new address.
    pub fn reach(&mut self, index: usize, pair: Pair, count: usize) -> Result<usize, Obstacle> {
        let (plan, span) = (&self.planner.plans[pair], &mut self.spans.all[index]);
        let obstacle = |why: String| {
            Err(Box::new((
                plan.old.key.clone(),
                format!("`{}` cannot change: {why}", plan.old.name),
            )))
        };
        let bytes = span.count * plan.new.size as usize;
        match &span.owner {
            _ if span.to != 0
                && span
                    .pair
                    .is_some_and(|own| self.planner.plans[own].kinds.1 != plan.kinds.1) =>
            {
                return obstacle(
                    "two places share its values, and would now have different types for them"
                        .into(),
                );
            }
            _ if span.to != 0 => {}
            _ if plan.is_identity => span.to = span.start,
            Owner::Stack { function, .. } => {
                return obstacle(format!(
                    "`{function}` is running, and something points at a local of its that holds one"
                ));
            }
            Owner::Heap => {
                let Some(address) = Heap::zeroed(bytes) else {
                    return obstacle("there is no memory for the new values".into());
                };
                self.built.old_blocks.push(span.start);
                self.built.new_blocks.push((
                    address,
                    Block {
                        kind: plan.kinds.1,
                        count: span.count,
                        bytes,
                    },
                ));
                span.to = address;
            }
            _ => {
                let Some(storage) = Storage::new(bytes) else {
                    return obstacle("there is no memory for the new values".into());
                };
                span.to = storage.address();
                span.moved = Some((storage, plan.new.key.clone()));
            }
        }
        span.pair = Some(pair);
        if let Some(more) = count
            .min(span.count)
            .checked_sub(span.done)
            .filter(|&more| more > 0)
        {
            let (from, to) = (
                span.start + span.done * plan.old.size as usize,
                span.to + span.done * plan.new.size as usize,
            );
            (from != to).then(|| memory::populate(to, more * plan.new.size as usize));
            span.done += more;
            // A global's name is the best thing to say about a value that does not convert.
            if let Owner::Global(key) = &span.owner {
                let (key, name) = (key.clone(), self.planner.program.globals[key].name.clone());
                let is_retyped = plan.old.key != plan.new.key;
                self.many(plan, from, to, more).map_err(|obstacle| {
                    Box::new((
                        if is_retyped { key } else { obstacle.0 },
                        format!("{} (in `{name}`)", obstacle.1),
                    ))
                })?;
            } else {
                self.work.push((pair, from, to, more));
            }
        }
        Ok(self.spans.all[index].to)
    }

    #[inline]
    fn many(
        &mut self,
        plan: &'a Plan,
        from: usize,
        to: usize,
        count: usize,
    ) -> Result<(), Obstacle> {
        let (old_size, new_size) = (plan.old.size as usize, plan.new.size as usize);
        if plan.is_identity && !plan.has_pointers {
            (from != to).then(|| self.memory.copy(to, from, count * old_size));
            return Ok(());
        }
        let mut places = (0..count).map(|index| (from + index * old_size, to + index * new_size));
        match plan.fast.as_deref() {
            Some(
                &[
                    Step {
                        from: 0,
                        to: 0,
                        op: Op::Pointer(pair),
                    },
                ],
            ) => {
                self.built
                    .writes
                    .reserve(if from == to { count } else { 0 });
                places.try_for_each(|(from, to)| self.pointer(pair, from, to))
            }
            Some(steps) if from != to => {
                places.try_for_each(|(from, to)| self.copies(plan, steps, from, to))
            }
            steps => places.try_for_each(|(from, to)| {
                self.steps(plan, steps.unwrap_or(&plan.steps), from, to)
            }),
        }
    }

    /// `steps` for a value that moves, without a call for the kinds of step that most of them are.
    #[inline(always)]
    pub fn copies(
        &mut self,
        plan: &'a Plan,
        steps: &'a [Step],
        start: usize,
        end: usize,
    ) -> Result<(), Obstacle> {
        for step in steps {
            let (from, size) = match &step.op {
                Op::Copy(size) => (start + step.from as usize, *size as usize),
                Op::Fill(bytes) => (bytes.as_ptr() as usize, bytes.len()),
                _ => {
                    self.steps(plan, std::slice::from_ref(step), start, end)?;
                    continue;
                }
            };
            self.memory.copy_small(end + step.to as usize, from, size);
        }
        Ok(())
    }

    fn steps(
        &mut self,
        plan: &'a Plan,
        steps: &'a [Step],
        start: usize,
        end: usize,
    ) -> Result<(), Obstacle> {
        let (memory, plans) = (self.memory, &self.planner.plans);
        let obstacle = |why: String| Box::new((plan.old.key.clone(), why));
        for step in steps {
            let (from, to) = (start + step.from as usize, end + step.to as usize);
            match &step.op {
                Op::Copy(_) | Op::Fill(_) if start == end => {}
                Op::Copy(size) => memory.copy_small(to, from, *size as usize),
                Op::Fill(bytes) => memory.copy_small(to, bytes.as_ptr() as usize, bytes.len()),
                Op::Inner(inner, count, label) => self
                    .many(&plans[*inner], from, to, *count as usize)
                    .map_err(|cause| match label {
                        Some(label)
                            if split_key(&cause.0).is_none()
                                || plans[*inner].old.key != plans[*inner].new.key =>
                        {
                            obstacle(format!("`{label}` cannot change: {}", cause.1))
                        }
                        _ => cause,
                    })?,
                Op::Number => self.number(plan, from, to).map_err(|value| {
                    obstacle(format!(
                        "the live value {value} does not fit `{}`",
                        plan.new.name
                    ))
                })?,
                Op::Cases(cases) => match cases.get(&memory.read(from)) {
                    Some(Ok((tag, steps))) => {
                        (start != end).then(|| memory.write(to, *tag));
                        self.steps(plan, steps, start, end)?;
                    }
                    Some(Err(name)) => {
                        return Err(obstacle(format!(
                            "`{}` cannot lose `{name}`: a live value is still that",
                            plan.old.name
                        )));
                    }
                    // An enum's zero value may be no member.
                    None => {
                        _ = (start != end && matches!(plan.old.shape, Shape::Enum(_)))
                            .then(|| memory.copy(to, from, 4))
                    }
                },
                &Op::Pointer(pair) => self.pointer(pair, from, to)?,
                &Op::Slice(pair) => self.slice(pair, from, to),
                &Op::Vec(pair) => self.vec(pair, from, to)?,
                Op::Map(keys, rehash) => self.note_map(*keys, rehash, from, to),
                Op::Function => self.function(plan, from, to).map_err(obstacle)?,
                Op::Fail(why) => return Err(obstacle(why.clone())),
                Op::Drop(_) | Op::Ask(..) if !self.noted.insert(step) => {}
                Op::Drop(label) => self
                    .built
                    .dropped
                    .extend((!self.built.dropped.contains(label)).then(|| label.clone())),
                Op::Ask(old, new)
                    if self
                        .guesses
                        .iter()
                        .any(|guess| guess.1 == *old && guess.2 == *new) => {}
                Op::Ask(old, new) => {
                    self.guesses
                        .push((plan.new.key.clone(), old.clone(), new.clone()))
                }
            }
        }
        Ok(())
    }

    /// An integer must be kept exactly. A float may be rounded to a narrower float, as a literal would be.
    fn number(&self, plan: &Plan, from: usize, to: usize) -> Result<(), String> {
        let (old, new) = (&plan.old, &plan.new);
        let bits = self.memory.read_bits(from, old.size as usize);
        let (integer, float) = match old.shape {
            Shape::Float => {
                let float = if old.size == 4 {
                    f32::from_bits(bits as u32).into()
                } else {
                    f64::from_bits(bits)
                };
                ((float.fract() == 0.0).then_some(float as i128), Some(float))
            }
            Shape::Signed => (
                Some(((bits << (64 - 8 * old.size)) as i64 >> (64 - 8 * old.size)).into()),
                None,
            ),
            _ => (Some(bits.into()), None),
        };
        let wide = float.unwrap_or(integer.unwrap_or(0) as f64);
        let width = 8 * new.size;
        let converted = match new.shape {
            Shape::Float => {
                let (narrow, bits) = if new.size == 4 {
                    (f64::from(wide as f32), (wide as f32).to_bits().into())
                } else {
                    (wide, wide.to_bits())
                };
                Some(bits).filter(|_| {
                    if float.is_some() {
                        narrow.is_finite() == wide.is_finite()
                    } else {
                        Some(narrow as i128) == integer
                    }
                })
            }
            Shape::Signed => integer
                .filter(|value| (-(1 << (width - 1))..1 << (width - 1)).contains(value))
                .map(|value| value as u64),
            _ => integer
                .filter(|value| (0..1 << width).contains(value))
                .map(|value| value as u64),
        };
        let shown = || {
            float.map_or_else(
                || integer.unwrap_or(0).to_string(),
                |float| format!("{float:?}"),
            )
        };
        converted
            .map(|bits| self.memory.write_bits(to, new.size as usize, bits))
            .ok_or_else(shown)
    }

    /// A stored function whose type has changed becomes the function of that name with the new type.
    fn function(&mut self, plan: &Plan, from: usize, to: usize) -> Result<(), String> {
        let (stub, cells) = (self.memory.read::<usize>(from), &self.planner.program.cells);
        let old = cells
            .of_stub(stub)
            .filter(|cell| cell.code.as_ref().is_none_or(|code| code.1 == 0));
        let signature = |key: &str| key.replacen("(CFn ", "(Fn ", 1);
        let successor = old.and_then(|old| {
            cells.get(&format!(
                "{}{}",
                old.key.strip_suffix(&signature(&plan.old.key))?,
                signature(&plan.new.key)
            ))
        });
        let is_current = |cell: &&crate::code::Cell| {
            !cell.is_retired
                || self
                    .planner
                    .patch
                    .code
                    .units
                    .iter()
                    .any(|unit| unit.description.key == cell.key)
        };
        match successor.filter(is_current) {
            _ if stub == 0 => self.memory.write(to, 0usize),
            Some(cell) => {
                self.memory.write(to, cell.stub());
                self.built.values.push(cell.address());
            }
            None => {
                return Err(format!(
                    "a stored function is a `{}`, and nothing of its name is a `{}`",
                    plan.old.name, plan.new.name
                ));
            }
        }
        Ok(())
    }
}
