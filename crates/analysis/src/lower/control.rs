//! Blocks, branches, matches and loops.

use flan_mir::{Address, Binary, BlockId, Comparison, Operand, Scalar, Symbol};

use super::regions::RegionKind;
use super::{Dest, Lowering, Mode, Repr};
use crate::check::{ExprId, ExprKind, LocalId, Loop, Pattern};
use crate::form::Pos;
use crate::items::{Def, Operator};
use crate::types::{Ty, TyKind, layout};

const MAX_UNPOLLED_ROUNDS: u64 = 16;

/// What a pattern is tested against.
#[derive(Clone, Copy)]
enum Subject {
    Scalar(Operand),
    At(Address),
}

/// Whether a pattern for a scalar needs its address.
fn binds_address(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::Or(alternatives) => alternatives.iter().any(binds_address),
        _ => matches!(pattern, Pattern::BindAddress(_)),
    }
}

impl<'a> Lowering<'_, 'a> {
    pub(super) fn block(&mut self, statements: &[ExprId], dest: Dest, ty: Ty) {
        let depth = self.regions.len();
        let scope = self.scope;
        for (index, &statement) in statements.iter().enumerate() {
            if self.b.current().is_none() {
                break;
            }
            let in_use = self.used_temporaries.len();
            self.note_start();
            self.mark(statement);
            match self.body[statement].kind {
                ExprKind::Let(local, value) => self.initialise(local, value),
                ExprKind::Defer {
                    body,
                    only_on_failure,
                } => self.push_defer(body, only_on_failure, ty),
                _ => self.put(
                    statement,
                    if index + 1 == statements.len() {
                        dest
                    } else {
                        Dest::Discard
                    },
                ),
            }
            self.free_temporaries
                .extend(self.used_temporaries.drain(in_use..));
        }
        while self.regions.len() > depth {
            self.pop_defer((dest, ty));
        }
        self.scope = scope;
        self.forget_start();
    }

    /// Goes to `yes` or `no`.
    pub(super) fn condition(&mut self, id: ExprId, yes: BlockId, no: BlockId) {
        self.mark(id);
        match &self.body[id].kind {
            ExprKind::Not(operand) => self.condition(*operand, no, yes),
            ExprKind::Logic { all, operands }
                if let Some((&last, earlier)) = operands.split_last() =>
            {
                for &operand in earlier {
                    let next = self.b.block();
                    if *all {
                        self.condition(operand, next, no)
                    } else {
                        self.condition(operand, yes, next)
                    }
                    self.b.enter(next);
                }
                self.condition(last, yes, no);
            }
            ExprKind::Logic { all, .. } => self.b.jump(if *all { yes } else { no }),
            _ => {
                let value = self.scalar(id);
                self.b.branch(value, yes, no);
            }
        }
    }

    pub(super) fn logic(&mut self, id: ExprId, dest: Dest) {
        let yes = self.b.block();
        let no = self.b.block();
        let done = self.b.block();
        self.condition(id, yes, no);
        for (block, value) in [(yes, 1), (no, 0)] {
            self.b.enter(block);
            self.give(dest, Operand::Const(Scalar::I8, value));
            self.b.jump(done);
        }
        self.b.enter(done);
    }

    pub(super) fn conditional(
        &mut self,
        arms: &[(ExprId, ExprId)],
        otherwise: Option<ExprId>,
        dest: Dest,
    ) {
        let done = self.b.block();
        for &(test, body) in arms {
            let yes = self.b.block();
            let no = self.b.block();
            self.condition(test, yes, no);
            self.b.enter(yes);
            self.note_start();
            self.put(body, dest);
            self.forget_start();
            self.b.jump(done);
            self.b.enter(no);
        }
        if let Some(otherwise) = otherwise {
            self.note_start();
            self.put(otherwise, dest);
            self.forget_start();
        }
        self.b.jump(done);
        self.b.enter(done);
    }

    pub(super) fn match_arms(&mut self, value: ExprId, arms: &[(Pattern, ExprId)], dest: Dest) {
        let ty = self.body[value].ty;
        let at = self.body[value].at;
        // Testing changes nothing and names are bound to copies, so the value can be read where it is.
        let subject = match self.repr(ty) {
            Repr::Scalar(_) if !arms.iter().any(|(pattern, _)| binds_address(pattern)) => {
                Subject::Scalar(self.scalar(value))
            }
            _ => Subject::At(self.address(value)),
        };
        let done = self.b.block();
        for (index, (pattern, body)) in arms.iter().enumerate() {
            // An enum may hold a number that is no member, but a union's last arm needs no test unless it can gain a case.
            let is_last = index + 1 == arms.len()
                && self.recorder.is_none()
                && matches!(pattern, Pattern::Case(_, parts) if parts.iter().all(Pattern::is_wildcard));
            let next = self.b.block();
            let scope = self.scope;
            let mut bound = Vec::new();
            self.test(
                pattern,
                ty,
                subject,
                (!is_last).then_some(next),
                &mut bound,
                at,
            );
            for local in bound {
                self.enter_scope(local);
            }
            self.note_start();
            self.put(*body, dest);
            self.forget_start();
            self.scope = scope;
            self.b.jump(done);
            self.b.enter(next);
        }
        let number = match self.loaded(subject, ty) {
            Subject::Scalar(number) if ty.members(self.db).is_some() => {
                self.b
                    .unary(flan_mir::Unary::SignExtend, Scalar::I64, number)
            }
            _ => Operand::Const(Scalar::I64, 0),
        };
        self.require(
            Operand::Const(Scalar::I8, 0),
            self.known.enum_failed,
            &[number],
            at,
        );
        self.b.enter(done);
    }

    fn loaded(&mut self, subject: Subject, ty: Ty) -> Subject {
        match (subject, self.repr(ty)) {
            (Subject::At(address), Repr::Scalar(scalar)) => {
                Subject::Scalar(self.b.load(scalar, address))
            }
            _ => subject,
        }
    }

    /// The type and the offset of a struct's field or an array's element.
    fn part_of(&mut self, ty: Ty, index: u32) -> Option<(Ty, u32)> {
        match *ty.kind() {
            TyKind::Array(_, element) => Some((element, index * self.size(element))),
            _ => layout(self.db, ty).ok()?.cases[0]
                .get(index as usize)
                .copied(),
        }
    }

    /// Goes on if the subject matches, with the pattern's names bound, and to `otherwise` if not.
    fn test(
        &mut self,
        pattern: &Pattern,
        ty: Ty,
        subject: Subject,
        otherwise: Option<BlockId>,
        bound: &mut Vec<LocalId>,
        at: Pos,
    ) {
        self.repr(ty);
        let subject = match pattern {
            Pattern::Scalar(_) | Pattern::Bind(_) => self.loaded(subject, ty),
            _ => subject,
        };
        let matches = match (pattern, subject) {
            (Pattern::Parts(parts), Subject::At(address)) => {
                for (index, part) in parts {
                    if let Some((ty, offset)) = self.part_of(ty, *index) {
                        let subject = Subject::At(address.plus(offset));
                        self.test(part, ty, subject, otherwise, bound, at);
                    }
                }
                return;
            }
            (&Pattern::BindAddress(local), Subject::At(address)) => {
                if !bound.contains(&local) {
                    bound.push(local);
                    self.reserve(local);
                }
                return self.write_local(local, address.into());
            }
            // The `nil` of an `Fn`.
            (Pattern::Scalar(_), Subject::At(address)) => {
                let code = self.b.load(Scalar::Ptr, address);
                self.b.compare(Comparison::Equal, code, Operand::NULL)
            }
            (&Pattern::Bind(local), _) => {
                if !bound.contains(&local) {
                    bound.push(local);
                    self.reserve(local);
                }
                return match subject {
                    Subject::Scalar(value) => self.write_local(local, value),
                    Subject::At(address) => self.load_local(local, address),
                };
            }
            (Pattern::Or(alternatives), _) => {
                let matched = self.b.block();
                for alternative in alternatives {
                    let next = self.b.block();
                    self.test(alternative, ty, subject, Some(next), bound, at);
                    self.b.jump(matched);
                    self.b.enter(next);
                }
                self.b.jump(otherwise.unwrap_or(matched));
                self.b.enter(matched);
                return;
            }
            (&Pattern::Scalar(bits), Subject::Scalar(value)) => self.b.compare(
                Comparison::Equal,
                value,
                Operand::Const(self.b.scalar(value), bits),
            ),
            (Pattern::String(text), Subject::At(address)) => {
                let mut literal = flan_mir::Data::default();
                literal.push_text(text);
                let literal = self.symbol(literal);
                self.compare_pair(Operator::Equal, ty, address.into(), literal.into(), at)
            }
            (&Pattern::Case(case, _), Subject::At(address)) if otherwise.is_some() => {
                let tag = self.b.load(Scalar::I32, address);
                self.b.compare(
                    Comparison::Equal,
                    tag,
                    Operand::Const(Scalar::I32, case.into()),
                )
            }
            _ => Operand::Const(Scalar::I8, 1),
        };
        if let Some(otherwise) = otherwise.filter(|_| *pattern != Pattern::Any) {
            self.b.require(matches, otherwise);
        }
        if let (Pattern::Case(case, parts), Subject::At(address), Ok(layout)) =
            (pattern, subject, layout(self.db, ty))
        {
            for (part, &(ty, offset)) in parts.iter().zip(&layout.cases[*case as usize]) {
                let subject = Subject::At(address.plus(offset));
                self.test(part, ty, subject, otherwise, bound, at);
            }
        }
    }

    /// The value of a loop's bound, if it is written out or is an array's length.
    fn fixed_bound(&self, id: ExprId) -> Option<u64> {
        match self.body[id].kind {
            ExprKind::Zero => Some(0),
            ExprKind::Number(literal) => u64::try_from(literal.as_integer()?).ok(),
            ExprKind::Len(items) => match self.body[items].ty.kind() {
                TyKind::Array(length, _) => Some(length.count),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether a loop is sure to be over so soon that it needs no poll. Without one it can be unrolled.
    fn is_short(&self, inner: &Loop) -> bool {
        let ExprKind::Compare(_, operands) = &self.body[inner.test].kind else {
            return false;
        };
        let start = inner.start.and_then(|start| self.fixed_bound(start));
        let is_loop = |id: ExprId| matches!(self.body[id].kind, ExprKind::Loop(_));
        start.is_some()
            && self
                .fixed_bound(operands[1])
                .is_some_and(|end| end <= MAX_UNPOLLED_ROUNDS)
            && !self.body.descendants(inner.body, |_| false).any(is_loop)
    }

    pub(super) fn repeat(&mut self, inner: &Loop, at: Pos) {
        let head = self.b.block();
        let body = self.b.block();
        let next = self.b.block();
        let done = self.b.block();
        self.b.jump(head);
        self.b.enter(head);
        let frame = inner
            .frame
            .as_ref()
            .and_then(|frame| self.start_frame_loop(frame));
        self.regions
            .push(RegionKind::Loop { next, done, frame }.into());
        match inner.counter {
            Some(_) if self.is_short(inner) => {}
            Some(_) => self.poll(self.known.poll_counted, at),
            None => self.poll(self.known.poll_while, at),
        }
        self.forget_start();
        match frame {
            Some(frame) => {
                self.note_start();
                let passed = self.scalar(inner.test);
                self.checkpoint(frame, passed, body, done, at);
            }
            None => self.condition(inner.test, body, done),
        }
        self.forget_start();
        self.b.enter(body);
        self.note_start();
        self.put(inner.body, Dest::Discard);
        self.b.jump(next);
        self.forget_start();
        self.pop_loop();
        self.b.enter(next);
        if let Some(counter) = inner.counter
            && let Repr::Scalar(scalar) = self.repr(self.body[counter].ty)
        {
            let old = self.read_local(counter, scalar);
            let new = self.b.binary(Binary::Add, old, Operand::Const(scalar, 1));
            self.write_local(counter, new);
        }
        self.b.jump(head);
        self.b.enter(done);
    }

    /// Calls `slow_path` if the agent or a signal wants attention.
    pub(super) fn poll(&mut self, slow_path: Def, at: Pos) {
        let wanted = self.unit.mode == Mode::Dev
            || self.release().polls && slow_path != self.known.poll_counted;
        if wanted && !self.unit.is_library && self.b.current().is_some() {
            let flag = self.symbol(Symbol::Attention);
            let flag = self.b.load_volatile(Scalar::I32, flag);
            let is_set = self
                .b
                .compare(Comparison::NotEqual, flag, Operand::Const(Scalar::I32, 0));
            self.when_cold(is_set, |this| {
                this.call_known(slow_path, &[], Dest::Discard, at)
            });
        }
    }

    /// Runs `rare` if `condition` holds, and then goes on.
    pub(super) fn when_cold(&mut self, condition: Operand, rare: impl FnOnce(&mut Self)) {
        let cold = self.b.block_with(true);
        let next = self.b.block();
        self.b.branch(condition, cold, next);
        if self.b.enter(cold) {
            rare(self);
        }
        self.b.jump(next);
        self.b.enter(next);
    }

    /// Unless `condition` holds, calls a library function that raises an error.
    pub(super) fn require(
        &mut self,
        condition: Operand,
        failure: Def,
        arguments: &[Operand],
        at: Pos,
    ) {
        if condition == Operand::Const(Scalar::I8, 1) || self.b.current().is_none() {
            return;
        }
        let cold = self.b.block_with(true);
        let next = self.b.block();
        self.carry_checks_to(next);
        self.b.branch(condition, next, cold);
        self.b.enter(cold);
        self.call_known(failure, arguments, Dest::Discard, at);
        self.b.enter(next);
    }
}
