//! Checkpoints for the calls of `receive` in a frame loop, so that an idle worker takes new code and new layouts.
//!
//! If a statement does nothing before its `receive`, the agent can make it leave the wait. It then asks for newer code as
//! a frame loop does, and that code, or the same, starts the statement again.

use flan_abi::LEAVE_WAIT;
use flan_mir::{BlockId, Operand, Scalar};

use super::Lowering;
use super::regions::RegionKind;
use crate::check::{ExprId, ExprKind};
use crate::form::Pos;

/// Where a statement starts.
#[derive(Clone, Copy)]
pub(super) struct Start {
    block: BlockId,
    scope: u32,
    regions: usize,
}

impl Lowering<'_, '_> {
    pub(super) fn has_waits(&self) -> bool {
        let is_wait = |kind: &ExprKind| matches!(kind, ExprKind::Call(callee, _) if callee.def == self.known.receive);
        self.body.exprs.iter().any(|expr| is_wait(&expr.kind))
    }

    /// A statement starts here.
    pub(super) fn note_start(&mut self) {
        let has_waits = self
            .resumable()
            .is_some_and(|resumable| resumable.has_waits);
        let is_nested = self
            .recorder
            .as_ref()
            .is_some_and(|recorder| recorder.nested > 0);
        if !has_waits || is_nested {
            return;
        }
        let is_in_defer = self
            .regions
            .iter()
            .any(|region| matches!(region.kind, RegionKind::Cleanup));
        if is_in_defer || self.innermost_frame_loop().is_none() {
            return self.forget_start();
        }
        let block = self.b.block();
        self.b.jump(block);
        self.b.enter(block);
        let start = Start {
            block,
            scope: self.scope,
            regions: self.regions.len(),
        };
        if let Some(resumable) = self.resumable() {
            resumable.start = Some(start);
        }
    }

    pub(super) fn forget_start(&mut self) {
        if let Some(resumable) = self.resumable() {
            resumable.start = None;
        }
    }

    /// Called after each expression's code.
    pub(super) fn note_effect(&mut self, id: ExprId) {
        use ExprKind::*;
        if matches!(
            self.body[id].kind,
            Call(..) | CallValue(..) | Set { .. } | Update { .. } | Signal { .. }
        ) {
            self.forget_start();
        }
    }

    /// Writes a call of `receive`.
    pub(super) fn wait(&mut self, at: Pos, call: impl FnOnce(&mut Self)) {
        let start = self.resumable().and_then(|resumable| resumable.start);
        let start =
            start.filter(|start| start.scope == self.scope && start.regions == self.regions.len());
        let (Some(start), Some(record)) = (start, self.record()) else {
            return call(self);
        };
        let Some(index) = self.describe_checkpoint(None) else {
            return call(self);
        };
        self.regions.push(RegionKind::Wait.into());
        call(self);
        let landing = self.regions.pop().and_then(|region| region.landing);
        let after = self.b.current();
        let left = self.b.block_with(true);
        self.at_landing(landing, |this| {
            this.catch(record.plus(LEAVE_WAIT as u32), left)
        });
        self.b.enter(left);
        // What the statement had evaluated so far has been dropped.
        self.afresh(|this| this.ask_to_resume(index, Operand::Const(Scalar::I64, 0), at));
        self.b.jump(start.block);
        self.enter_resumed(index);
        self.b.jump(start.block);
        self.b.return_to(after);
    }
}
