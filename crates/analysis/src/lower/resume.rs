//! Frame loops, at whose test newer code can take over a call in progress.
//!
//! The function's entry only hands its arguments to the agent, which keeps the carried locals in boxes and calls the
//! body. At a checkpoint the old body pops its handlers and restarts, skips its defers and returns. The agent then
//! enters the new body at the same checkpoint, where it pushes its own.

use flan_abi::units::{LoopDescription, Role, Wait};
use flan_abi::{TEST_AGAIN, hooks, offset};
use flan_mir::{
    Address, Base, BlockId, Comparison, Operand, Passing, Scalar, Symbol, Terminator, Unary, Var,
};

use super::places::Home;
use super::regions::RegionKind;
use super::{Dest, Lowering, Repr};
use crate::check::{ExprId, ExprKind, FrameLoop, LocalId, Part};
use crate::form::Pos;

pub(super) struct Resumable {
    activation: Address,
    boxes: Address,
    box_count: u32,
    /// `main` calls the rest of the program, so what it lends out must be able to move too.
    boxes_lent_locals: bool,
    /// Where each loop is entered when it is resumed.
    entries: Vec<(u64, BlockId)>,
    /// The blocks that only a frame which has not been replaced reaches.
    pub checkpoints: Vec<BlockId>,
    /// Where the code being lowered is in its frame loop, for as long as the iteration has had no effect.
    untouched: Option<Wait>,
    /// The waits that can be left, of the frame loops being lowered, innermost last.
    waits: Vec<Vec<Wait>>,
}

/// Where a frame loop asks for newer code.
pub(super) struct Checkpoint {
    start: BlockId,
    /// The value of the loop's test.
    passed: Var,
}

/// The blocks of a loop.
#[derive(Clone, Copy)]
pub(super) struct LoopBlocks {
    pub head: BlockId,
    pub body: BlockId,
    pub done: BlockId,
}

impl Lowering<'_, '_> {
    fn resumable(&mut self) -> Option<&mut Resumable> {
        self.recorder.as_mut()?.resumable.as_mut()
    }

    pub(super) fn is_boxed(&self, local: LocalId) -> bool {
        let resumable = self
            .recorder
            .as_ref()
            .and_then(|recorder| recorder.resumable.as_ref());
        resumable.is_some_and(|resumable| {
            let local = &self.body[local];
            let is_copy = local.part != self.source;
            is_copy || local.carried || resumable.boxes_lent_locals && local.escapes
        })
    }

    pub(super) fn box_home(&mut self) -> Home {
        self.resumable().map_or(Home::Nowhere, |resumable| {
            resumable.box_count += 1;
            Home::Indirect(resumable.boxes.plus(8 * (resumable.box_count - 1)))
        })
    }

    pub(super) fn resumable_entry(mut self, part: &Part, body_part: u32) {
        let values = self.declare_parameters(
            part.parameters
                .iter()
                .map(|&local| self.body[local].ty)
                .collect::<Vec<_>>(),
            part.result,
        );
        let arguments = self.b.slot(8 * values.len() as u32);
        for (index, (&local, value)) in (0..).zip(part.parameters.iter().zip(values)) {
            let Some(value) = value else { continue };
            let address = if let Repr::Scalar(_) = self.repr(self.body[local].ty) {
                self.spill(value).into()
            } else {
                value
            };
            self.b.store(arguments.plus(8 * index), address);
        }
        let result = self.memory_for(self.result.0, part.result);
        let sites = self.symbol(Symbol::Sites(self.unit.lowered.unit.key.clone(), body_part));
        self.call_hook(
            hooks::RUN_RESUMABLE,
            &[sites.into(), arguments.into(), result.into()],
            Vec::new(),
            None,
        );
        if let Dest::Var(var) = self.result.0 {
            let value = self.b.load(self.b.scalar(var.into()), result);
            self.b.assign(var, value);
        }
        self.return_result();
        let role = if self.part == 0 {
            Role::Entry
        } else {
            Role::Anonymous(0)
        };
        self.finish(role, None);
    }

    pub(super) fn resumable_body(mut self, part: &Part, is_main: bool) {
        self.declare_parameters([], crate::types::Ty::UNIT);
        let activation = Address::from(Base::Var(self.b.parameter(Scalar::Ptr, Passing::Plain)));
        self.start_record(part);
        let boxes = self
            .b
            .load_address(activation.plus(offset!(Activation.boxes)));
        let result = self
            .b
            .load_address(activation.plus(offset!(Activation.result)));
        self.result = (
            if self.repr(part.result) == Repr::Nothing {
                Dest::Discard
            } else {
                Dest::Memory(result)
            },
            part.result,
        );
        let resumable = Resumable {
            activation,
            boxes,
            box_count: 0,
            boxes_lent_locals: is_main,
            entries: Vec::new(),
            checkpoints: Vec::new(),
            untouched: None,
            waits: Vec::new(),
        };
        for (recorder, resumable) in self.recorder.iter_mut().zip([resumable]) {
            recorder.resumable = Some(resumable);
            recorder.record.boxes = Some(boxes.base);
        }
        let dispatch = self.b.current();
        let top = self.b.block();
        self.b.will_reach(top);
        self.b.enter(top);
        let arguments = self
            .b
            .load_address(activation.plus(offset!(Activation.arguments)));
        for (index, &local) in (0..).zip(&part.parameters) {
            let address = self.b.load_address(arguments.plus(8 * index));
            let value = match self.repr(self.body[local].ty) {
                Repr::Nothing => None,
                Repr::Scalar(scalar) => Some(self.b.load(scalar, address)),
                Repr::Memory(_) => Some(address.into()),
            };
            self.bind_parameter(local, value);
        }
        if !part.captures.is_empty() {
            let function = self
                .b
                .load_address(self.context.plus(offset!(Context.environment)));
            self.load_copies(function);
        }
        self.check_stack(part.parameters.len());
        self.put(part.body, self.result.0);
        self.return_result();
        self.b.return_to(dispatch);
        let entry = self
            .b
            .load(Scalar::I64, activation.plus(offset!(Activation.entry)));
        let entries = self
            .resumable()
            .map(|resumable| std::mem::take(&mut resumable.entries));
        self.b
            .end(Terminator::Switch(entry, entries.unwrap_or_default(), top));
        let role = Role::Resumable(self.source);
        self.finish(role, Some(part));
    }

    /// Describes a frame loop and gives its index, unless an expression around it is half evaluated.
    pub(super) fn start_frame_loop(&mut self, frame: &FrameLoop) -> Option<u32> {
        let scope = self.scope;
        let recorder = self
            .recorder
            .as_mut()
            .filter(|recorder| recorder.resumable.is_some() && recorder.nested == 0)?;
        let outer = self.regions.iter().rev().find_map(|region| {
            if let RegionKind::Loop { frame, .. } = region.kind {
                frame
            } else {
                None
            }
        });
        let defers = self
            .regions
            .iter()
            .filter(|region| matches!(region.kind, RegionKind::Defer(_)))
            .count() as u32;
        let loops = &mut recorder.description.loops;
        loops.push(LoopDescription {
            scope,
            outer,
            has_boundary: frame.has_boundary,
            defers,
            test: frame.test,
            before: frame.before,
        });
        let index = loops.len() as u32 - 1;
        self.resumable()?.waits.push(Vec::new());
        Some(index)
    }

    /// Says that a frame loop's test or body starts here, or with `None` that something has happened since.
    pub(super) fn set_untouched(&mut self, untouched: Option<Wait>) {
        if let Some(resumable) = self.resumable() {
            resumable.untouched = untouched;
        }
    }

    /// Called after each expression's code.
    pub(super) fn note_effect(&mut self, id: ExprId) {
        use ExprKind::*;
        if matches!(
            self.body[id].kind,
            Call(..) | CallValue(..) | Set { .. } | Update { .. } | Signal { .. }
        ) {
            self.set_untouched(None);
        }
    }

    pub(super) fn site_count(&self) -> usize {
        self.recorder
            .as_ref()
            .map_or(0, |recorder| recorder.description.sites.len())
    }

    /// The call at this site is a `receive`.
    pub(super) fn note_wait(&mut self, site: usize) {
        if let Some(recorder) = &mut self.recorder
            && let Some(resumable) = &mut recorder.resumable
            && let (Some(wait), Some(waits)) = (resumable.untouched, resumable.waits.last_mut())
            && let Some(site) = recorder.description.sites.get_mut(site)
        {
            site.wait = Some(wait);
            waits.push(wait);
        }
    }

    /// At a frame loop's landing: a wait that the agent has left goes to the checkpoint, and from there is made again.
    pub(super) fn catch_waits(
        &mut self,
        record: Address,
        checkpoint: &Checkpoint,
        waits: Vec<Wait>,
    ) {
        for wait in waits {
            let left = self.b.block_with(true);
            self.catch(record.plus(wait as u32), left);
            let resume = self.b.current();
            self.b.enter(left);
            let passed = if wait == Wait::InTest { TEST_AGAIN } else { 1 };
            self.b
                .assign(checkpoint.passed, Operand::Const(Scalar::I8, passed));
            self.b.jump(checkpoint.start);
            self.b.return_to(resume);
        }
    }

    /// Ends a frame loop, and gives its waits that can be left.
    pub(super) fn end_frame_loop(&mut self) -> Vec<Wait> {
        let waits = self.resumable().and_then(|resumable| resumable.waits.pop());
        waits.unwrap_or_default()
    }

    /// After a frame loop's test: leaves if the agent has newer code, and is where newer code comes in.
    pub(super) fn checkpoint(
        &mut self,
        index: u32,
        passed: Operand,
        LoopBlocks { head, body, done }: LoopBlocks,
        at: Pos,
    ) -> Option<Checkpoint> {
        let table = self.site_table()?;
        let activation = self.resumable()?.activation;
        let frames: Vec<_> = self
            .regions
            .iter()
            .filter_map(|region| {
                if let RegionKind::Frames(frames) = region.kind {
                    Some(frames)
                } else {
                    None
                }
            })
            .collect();
        let decide = self.b.block();
        let entry = self.b.block();
        let is_endless = passed == Operand::Const(Scalar::I8, 1);
        // A test that never ends has no value, but older code may still enter here with its own.
        let passed = if self.b.current().is_some() {
            passed
        } else {
            Operand::Const(Scalar::I8, 0)
        };
        let passed = self.b.snapshot(passed);
        let start = self.b.block();
        self.b.jump(start);
        self.b.enter(start);
        let flag = self.b.load_volatile(Scalar::I32, table);
        let is_set = self
            .b
            .compare(Comparison::NotEqual, flag, Operand::Const(Scalar::I32, 0));
        self.when_cold(is_set, |this| {
            let site = this.site(at);
            let replaced = this.b.var(Scalar::I8);
            let test = this.b.unary(Unary::ZeroExtend, Scalar::I64, passed.into());
            this.call_hook(
                hooks::RESUME,
                &[Operand::Const(Scalar::I64, index.into()), test],
                vec![replaced],
                site,
            );
            this.when_cold(replaced.into(), |this| {
                for &frames in frames.iter().rev() {
                    this.pop_frames(frames);
                }
                this.b.end(Terminator::Return(Vec::new()));
            });
        });
        self.b.jump(decide);
        self.b.will_reach(entry);
        self.b.enter(entry);
        for &frames in &frames {
            self.push_frames(frames);
        }
        let test = self
            .b
            .load(Scalar::I8, activation.plus(offset!(Activation.test)));
        self.b.assign(passed, test);
        self.b.jump(decide);
        self.b.enter(decide);
        // No code follows a `(while true …)`, so it goes on whatever the old test said.
        if is_endless {
            self.b.jump(body);
        } else {
            let cases = vec![(0, done), (TEST_AGAIN, head)];
            self.b.end(Terminator::Switch(passed.into(), cases, body));
        }
        let resumable = self.resumable()?;
        resumable.entries.push((u64::from(index) + 1, entry));
        resumable.checkpoints.push(decide);
        Some(Checkpoint { start, passed })
    }
}
