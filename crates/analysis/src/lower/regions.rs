//! Leaving a region, normally or by a transfer. A transfer is ordinary control flow: each region has a landing block
//! that undoes the region and goes on to the landing outside it.

use flan_abi::Barrier;
use flan_abi::offset;
use flan_abi::units::LocalOrigin;
use flan_mir::{Address, BlockId, Comparison, Operand, Scalar, Terminator, Var};

use super::conditions::Frames;
use super::places::Home;
use super::{Dest, Lowering, Mode};
use crate::check::ExprId;
use crate::types::{Ty, extent, holds_addresses};

pub(super) struct Region<'a> {
    pub kind: RegionKind<'a>,
    /// Made when the first call inside needs it.
    pub landing: Option<BlockId>,
}

pub(super) enum RegionKind<'a> {
    Function,
    /// `frame` is its index among the function's frame loops.
    Loop {
        next: BlockId,
        done: BlockId,
        frame: Option<u32>,
    },
    /// The rest of a body after a `defer`.
    Defer(Deferred),
    /// A call of `receive` that has a checkpoint.
    Wait,
    /// A defer's own code, which has pushed a barrier.
    Cleanup,
    /// The body of a `handler-bind`, `handler-case` or `restart-case`.
    Frames(Frames<'a>),
}

/// A defer's code is written once. Each way out says in `selector` where to go on afterwards.
pub(super) struct Deferred {
    body: ExprId,
    only_on_failure: bool,
    cleanup: BlockId,
    selector: Var,
    exits: Vec<BlockId>,
    scope: u32,
    /// Only in a frame that has a record.
    in_flight: Option<InFlight>,
}

/// What is on its way out while a defer runs. A migration during the defer must find it.
#[derive(Clone)]
struct InFlight {
    /// A slot for each type of value that can leave and may hold an address. All but the one in use are zero.
    slots: Vec<(Ty, Address)>,
    /// The target of the transfer that is waiting, or null.
    target: Var,
}

impl<'a> From<RegionKind<'a>> for Region<'a> {
    fn from(kind: RegionKind<'a>) -> Region<'a> {
        Region {
            kind,
            landing: None,
        }
    }
}

impl Lowering<'_, '_> {
    /// Where a transfer from here goes first.
    pub(super) fn landing(&mut self) -> Option<BlockId> {
        let region = self
            .regions
            .iter_mut()
            .rfind(|region| !matches!(region.kind, RegionKind::Loop { frame: None, .. }))?;
        Some(
            *region
                .landing
                .get_or_insert_with(|| self.b.block_with(true)),
        )
    }

    pub(super) fn go_on_transferring(&mut self) {
        if self.b.current().is_some()
            && let Some(landing) = self.landing()
        {
            self.b.jump(landing);
        }
    }

    /// Writes the code of a region's landing, if anything lands there, and comes back.
    pub(super) fn at_landing(&mut self, landing: Option<BlockId>, write: impl FnOnce(&mut Self)) {
        let resume = self.b.current();
        if landing.is_some_and(|landing| self.b.enter(landing)) {
            write(self);
            self.go_on_transferring();
        }
        self.b.return_to(resume);
    }

    pub(super) fn target(&self) -> Address {
        self.context.plus(offset!(Context.target))
    }

    /// If the transfer in progress is to `target`, ends it and goes to `arrived`.
    pub(super) fn catch(&mut self, target: Address, arrived: BlockId) {
        let current = self.b.load(Scalar::Ptr, self.target());
        let is_here = self.b.compare(Comparison::Equal, current, target.into());
        self.when_cold(is_here, |this| {
            this.b.store(this.target(), Operand::NULL);
            this.b.jump(arrived);
        });
    }

    /// `value` is the type of the body that the defer stands in.
    pub(super) fn push_defer(&mut self, body: ExprId, only_on_failure: bool, value: Ty) {
        let cleanup = if only_on_failure {
            self.b.block_with(true)
        } else {
            self.b.block()
        };
        let deferred = Deferred {
            body,
            only_on_failure,
            cleanup,
            selector: self.b.var(Scalar::I32),
            exits: Vec::new(),
            scope: self.scope,
            in_flight: self.recorder.is_some().then(|| self.in_flight(value)),
        };
        self.regions.push(RegionKind::Defer(deferred).into());
    }

    fn in_flight(&mut self, value: Ty) -> InFlight {
        let mut slots: Vec<(Ty, Address)> = Vec::new();
        for ty in [value, self.result.1] {
            if holds_addresses(self.db, ty) && slots.iter().all(|&(own, _)| own != ty) {
                let size = self.size(ty);
                slots.push((ty, self.b.slot(size)));
            }
        }
        InFlight {
            slots,
            target: self.b.var(Scalar::Ptr),
        }
    }

    /// Runs a defer while `value` leaves, or while a transfer to `target` waits.
    fn run_defer_holding(&mut self, depth: usize, (dest, ty): (Dest, Ty), target: Operand) {
        let in_flight = match &self.regions[depth].kind {
            RegionKind::Defer(deferred) => deferred.in_flight.clone(),
            _ => None,
        };
        let Some(in_flight) = in_flight.filter(|_| self.b.current().is_some()) else {
            return self.run_defer(depth);
        };
        self.b.assign(in_flight.target, target);
        for &(own, slot) in &in_flight.slots {
            match dest {
                Dest::Var(var) if own == ty => self.b.store(slot, var),
                Dest::Memory(address) if own == ty => self.copy(ty, slot, address),
                _ => {
                    let size = extent(self.db, own).map_or(0, |(size, _)| size);
                    self.b.zero(slot, size);
                }
            }
        }
        self.run_defer(depth);
        let held = in_flight.slots.iter().find(|&&(own, _)| own == ty);
        match (held, dest) {
            (Some(&(_, slot)), Dest::Var(var)) => {
                let value = self.b.load(Scalar::Ptr, slot);
                self.b.assign(var, value);
            }
            (Some(&(_, slot)), Dest::Memory(address)) => self.copy(ty, address, slot),
            _ => {}
        }
    }

    /// Runs the defer of the region at `depth`, and goes on.
    fn run_defer(&mut self, depth: usize) {
        let RegionKind::Defer(deferred) = &mut self.regions[depth].kind else {
            return;
        };
        if self.b.current().is_some() {
            let exit = self.b.block();
            self.b.assign(
                deferred.selector,
                Operand::Const(Scalar::I32, deferred.exits.len() as u64),
            );
            deferred.exits.push(exit);
            self.b.jump(deferred.cleanup);
            self.b.will_reach(exit);
            self.b.enter(exit);
        }
    }

    /// The same on a normal exit, with `value` as the value that leaves.
    fn pass_defer(&mut self, depth: usize, value: (Dest, Ty)) {
        match (&self.regions[depth].kind, value) {
            (
                RegionKind::Defer(Deferred {
                    only_on_failure: false,
                    ..
                }),
                _,
            ) => self.run_defer_holding(depth, value, Operand::NULL),
            (RegionKind::Defer(_), (Dest::Memory(result), ty))
                if ty.arguments_of(self.known.result).is_some() =>
            {
                let tag = self.b.load(Scalar::I32, result);
                let failed =
                    self.b
                        .compare(Comparison::NotEqual, tag, Operand::Const(Scalar::I32, 0));
                self.when_cold(failed, |this| {
                    this.run_defer_holding(depth, value, Operand::NULL)
                });
            }
            _ => {}
        }
    }

    /// Ends the innermost region, which is a defer's, and writes the defer's code.
    pub(super) fn pop_defer(&mut self, value: (Dest, Ty)) {
        let depth = self.regions.len() - 1;
        self.pass_defer(depth, value);
        let resume = self.b.current();
        // The channel is clear while the defer runs, or its first call would look like a transfer.
        let landed = self.regions[depth]
            .landing
            .is_some_and(|landing| self.b.enter(landing));
        let transferring = landed.then(|| {
            let target = self.b.load(Scalar::Ptr, self.target());
            self.b.store(self.target(), Operand::NULL);
            self.run_defer_holding(depth, (Dest::Discard, Ty::UNIT), target);
            self.b.store(self.target(), target);
            self.b.current()
        });
        let Some(RegionKind::Defer(deferred)) = self.regions.pop().map(|region| region.kind) else {
            return;
        };
        self.b.return_to(transferring.flatten());
        self.go_on_transferring();
        self.scope = deferred.scope;
        if self.b.enter(deferred.cleanup) {
            let mut target = Operand::NULL;
            if let Some(in_flight) = deferred.in_flight {
                target = in_flight.target.into();
                for (ty, slot) in in_flight.slots {
                    self.add_to_record("result", LocalOrigin::Hidden, ty, Home::Memory(slot), None);
                }
            }
            self.cleanup(deferred.body, target);
            self.scope = deferred.scope;
            let mut cases: Vec<(u64, BlockId)> = (0..).zip(deferred.exits).collect();
            match cases.pop() {
                Some((_, only)) if cases.is_empty() => self.b.jump(only),
                Some((_, last)) => {
                    self.b
                        .end(Terminator::Switch(deferred.selector.into(), cases, last))
                }
                None => {}
            }
        }
        self.b.return_to(resume);
        if !deferred.only_on_failure {
            self.poll(self.known.poll_signals, self.body[deferred.body].at);
        }
    }

    /// Runs a defer's code behind a barrier, which a transfer will not cross.
    fn cleanup(&mut self, body: ExprId, target: Operand) {
        let restarts = self.context.plus(offset!(Context.restarts));
        let barrier = self.b.slot(size_of::<Barrier>() as u32);
        let outer = self.b.load(Scalar::Ptr, restarts);
        self.b
            .store(barrier.plus(offset!(RestartFrame.next)), outer);
        self.b
            .store(barrier.plus(offset!(RestartFrame.info)), Operand::NULL);
        self.b
            .store(barrier.plus(offset!(RestartFrame.arguments)), Operand::NULL);
        if self.unit.mode == Mode::Dev {
            self.b.store(barrier.plus(offset!(Barrier.waiting)), target);
        }
        self.b.store(restarts, barrier);
        self.regions.push(RegionKind::Cleanup.into());
        // It is written last but runs in between, while temporaries that are free by now may be in use.
        let free = std::mem::take(&mut self.free_temporaries);
        self.put(body, Dest::Discard);
        self.free_temporaries = free;
        // `parallel-for` gives back the restarts that it has put aside by linking the barrier to them.
        let mut next = outer;
        if self.unit.mode == Mode::Dev && self.unit.is_library {
            next = self
                .b
                .load(Scalar::Ptr, barrier.plus(offset!(RestartFrame.next)));
        }
        self.b.store(restarts, next);
        // Only the agent transfers from here, when it abandons an evaluation.
        let landing = self.regions.pop().and_then(|region| region.landing);
        self.at_landing(landing, |this| this.b.store(restarts, outer));
    }

    /// Leaves every region inside the one at `depth`. The checker has seen to it that only defers need anything done.
    fn leave_to(&mut self, depth: usize, value: (Dest, Ty)) {
        for inner in (depth + 1..self.regions.len()).rev() {
            self.pass_defer(inner, value);
        }
    }

    pub(super) fn leave_loop(&mut self, is_break: bool) {
        let Some(depth) = self
            .regions
            .iter()
            .rposition(|region| matches!(region.kind, RegionKind::Loop { .. }))
        else {
            return;
        };
        self.leave_to(depth, (Dest::Discard, Ty::UNIT));
        if let RegionKind::Loop { next, done, .. } = self.regions[depth].kind {
            self.b.jump(if is_break { done } else { next });
        }
    }

    pub(super) fn return_value(&mut self, value: ExprId) {
        self.put(value, self.result.0);
        self.leave_to(0, self.result);
        self.return_result();
    }

    /// Ends the innermost region, which is a loop's. A frame loop is where `skip-frame` lands.
    pub(super) fn pop_loop(&mut self) {
        if let Some(Region {
            kind: RegionKind::Loop { next, .. },
            landing,
        }) = self.regions.pop()
            && let Some(record) = self.record()
        {
            self.at_landing(landing, |this| {
                this.catch(record.plus(flan_abi::SKIP_FRAME as u32), next)
            });
        }
    }
}
