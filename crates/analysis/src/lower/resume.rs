//! Frame loops, at whose test newer code can take over a call in progress.
//!
//! The function's entry only hands its arguments to the agent, which keeps the carried locals in boxes and calls the
//! body. At a checkpoint the old body pops its handlers and restarts, skips its defers and returns. The agent then
//! enters the new body at the same checkpoint, where it pushes its own.

use flan_abi::units::{LoopDescription, Role};
use flan_abi::{hooks, offset};
use flan_mir::{
    Address, Base, BlockId, Comparison, Operand, Passing, Scalar, Symbol, Terminator, Unary,
};

use super::conditions::Frames;
use super::places::Home;
use super::regions::{Region, RegionKind};
use super::waits::Start;
use super::{Dest, Lowering, Repr};
use crate::check::{FrameLoop, LocalId, Part};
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
    /// Whether the function calls `receive` at all.
    pub has_waits: bool,
    /// The start of the statement being lowered, for as long as that has had no effect.
    pub start: Option<Start>,
}

impl<'a> Lowering<'_, 'a> {
    pub(super) fn resumable(&mut self) -> Option<&mut Resumable> {
        self.recorder.as_mut()?.resumable.as_mut()
    }

    pub(super) fn is_boxed(&self, local: LocalId) -> bool {
        let resumable = self
            .recorder
            .as_ref()
            .and_then(|recorder| recorder.resumable.as_ref());
        resumable.is_some_and(|resumable| {
            let may_outlive = self.unit.outliving.contains(&local);
            let local = &self.body[local];
            let is_copy = local.part != self.source;
            is_copy || may_outlive || local.carried || resumable.boxes_lent_locals && local.escapes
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
            has_waits: self.has_waits(),
            start: None,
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
        self.recorder
            .as_ref()
            .filter(|recorder| recorder.nested == 0)?;
        self.describe_checkpoint(Some(frame))
    }

    pub(super) fn innermost_frame_loop(&self) -> Option<u32> {
        self.regions
            .iter()
            .rev()
            .find_map(|region| match region.kind {
                RegionKind::Loop { frame, .. } => frame,
                _ => None,
            })
    }

    /// Gives the index of a new checkpoint here: a frame loop's, or else a wait's.
    pub(super) fn describe_checkpoint(&mut self, frame: Option<&FrameLoop>) -> Option<u32> {
        self.resumable()?;
        let is_defer = |region: &&Region| matches!(region.kind, RegionKind::Defer(_));
        let description = LoopDescription {
            scope: self.scope,
            outer: self.innermost_frame_loop(),
            has_boundary: frame.is_none_or(|frame| frame.has_boundary),
            is_wait: frame.is_none(),
            defers: self.regions.iter().filter(is_defer).count() as u32,
            test: frame.map_or(0, |frame| frame.test),
            before: frame.map_or(0, |frame| frame.before),
        };
        let loops = &mut self.recorder.as_mut()?.description.loops;
        loops.push(description);
        Some(loops.len() as u32 - 1)
    }

    fn pushed_frames(&self) -> Vec<Frames<'a>> {
        let pushed = self.regions.iter().filter_map(|region| match region.kind {
            RegionKind::Frames(frames) => Some(frames),
            _ => None,
        });
        pushed.collect()
    }

    /// Asks the agent whether it has newer code for a checkpoint, and returns if so.
    pub(super) fn ask_to_resume(&mut self, index: u32, test: Operand, at: Pos) {
        let site = self.site(at);
        let replaced = self.b.var(Scalar::I8);
        let operands = [Operand::Const(Scalar::I64, index.into()), test];
        self.call_hook(hooks::RESUME, &operands, vec![replaced], site);
        self.when_cold(replaced.into(), |this| {
            for frames in this.pushed_frames().into_iter().rev() {
                this.pop_frames(frames);
            }
            this.b.end(Terminator::Return(Vec::new()));
        });
    }

    /// Starts the block at which newer code comes in for a checkpoint.
    pub(super) fn enter_resumed(&mut self, index: u32) {
        let entry = self.b.block_with(false);
        self.b.will_reach(entry);
        self.b.enter(entry);
        for frames in self.pushed_frames() {
            self.push_frames(frames);
        }
        if let Some(resumable) = self.resumable() {
            resumable.entries.push((u64::from(index) + 1, entry));
        }
    }

    /// After a frame loop's test: leaves if the agent has newer code, and is where newer code comes in.
    pub(super) fn checkpoint(
        &mut self,
        index: u32,
        passed: Operand,
        body: BlockId,
        done: BlockId,
        at: Pos,
    ) {
        let activation = self.resumable().map(|resumable| resumable.activation);
        let (Some(table), Some(activation)) = (self.site_table(), activation) else {
            return;
        };
        let decide = self.b.block();
        let is_endless = passed == Operand::Const(Scalar::I8, 1);
        // A test that never ends has no value, but older code may still enter here with its own.
        let passed = if self.b.current().is_some() {
            passed
        } else {
            Operand::Const(Scalar::I8, 0)
        };
        let passed = self.b.snapshot(passed);
        let flag = self.b.load_volatile(Scalar::I32, table);
        let is_set = self
            .b
            .compare(Comparison::NotEqual, flag, Operand::Const(Scalar::I32, 0));
        self.when_cold(is_set, |this| {
            let test = this.b.unary(Unary::ZeroExtend, Scalar::I64, passed.into());
            this.ask_to_resume(index, test, at);
        });
        self.b.jump(decide);
        self.enter_resumed(index);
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
            self.b.branch(passed.into(), body, done);
        }
        if let Some(resumable) = self.resumable() {
            resumable.checkpoints.push(decide);
        }
    }
}
