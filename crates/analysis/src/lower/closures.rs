//! Function values. A call leaves an address in the context's `environment`, from which the callee's prologue takes
//! what it has captured: that of the `Fn` itself, or of a `Closure`'s list of addresses.

use flan_abi::units::Use;
use flan_abi::{COPIES_OFFSET, FN_BYTES, offset};
use flan_mir::{Address, Base, Callee, Operand, Scalar, Symbol};

use super::{Dest, Lowering};
use crate::check::{ExprId, ExprKind, PartKind};
use crate::form::Pos;
use crate::keys::Source;
use crate::types::{Convention, TyKind};

impl Lowering<'_, '_> {
    /// The code of a function that is named or written here.
    fn known_code(&mut self, id: ExprId) -> Option<Address> {
        match &self.body[id].kind {
            ExprKind::Function(callee) => {
                Some(self.function_value(Source::Body(self.instance(callee))))
            }
            ExprKind::Part(part) => {
                Some(self.symbol(Symbol::Anonymous(self.unit.lowered.unit.key.clone(), *part)))
            }
            _ => None,
        }
    }

    pub(super) fn build_function(&mut self, id: ExprId, to: Address) {
        match self.body[id].kind {
            ExprKind::Part(part) if self.body.parts[part as usize].kind == PartKind::Closure => {
                let environment = self.environment(part);
                self.note_uses(self.unit.part_uses[part as usize]);
                self.store_view(to, Base::Part(part).into(), environment.into());
            }
            ExprKind::Convert(function) => match self.known_code(function) {
                Some(code) => self.store_view(to, code, Operand::NULL),
                None => {
                    let value = self.address(function);
                    let code = self.b.load(Scalar::Ptr, value);
                    self.check_not_null(code, self.body[id].at);
                    self.b.store(to, code);
                    self.b.store(to.plus(8), value);
                }
            },
            ref kind => {
                let code = self.known_code(id).unwrap_or_else(|| self.fail());
                self.b.store(to, code);
                // So that equal values have equal bytes.
                self.b
                    .zero(to.plus(COPIES_OFFSET), FN_BYTES - COPIES_OFFSET);
                if let ExprKind::Part(part) = *kind {
                    self.store_copies(part, to);
                }
            }
        }
    }

    pub(super) fn store_copies(&mut self, part: u32, function: Address) {
        for (local, offset) in self.body.copies(self.db, part).offsets {
            self.note_use(Use::Copies(part));
            let from = self.local_address(local);
            self.copy(
                self.body[local].ty,
                function.plus(COPIES_OFFSET + offset),
                from,
            );
        }
    }

    /// In a `fn`'s prologue. They become its own locals, since the value may move or change while it runs.
    pub(super) fn load_copies(&mut self, function: Address) {
        for (local, offset) in self.body.copies(self.db, self.source).offsets {
            self.note_use(Use::Copies(self.source));
            self.unit.types.insert(self.body[local].ty);
            self.declare(local);
            self.load_local(local, function.plus(COPIES_OFFSET + offset));
        }
    }

    pub(super) fn set_environment(&mut self, environment: impl Into<Operand>) {
        let place = self.context.plus(offset!(Context.environment));
        self.b.store(place, environment.into());
    }

    pub(super) fn call_value(&mut self, function: ExprId, ids: &[ExprId], dest: Dest, at: Pos) {
        let TyKind::Function(convention, parameters, result) = self.body[function].ty.kind() else {
            return;
        };
        let (code, environment) = match convention {
            Convention::C => return self.call_c(function, parameters, *result, ids, dest, at),
            Convention::Code => (self.scalar(function), None),
            Convention::Flan => {
                let assignments = ids.iter().map(|&id| self.body[id].assignments).max();
                let value = if ids.iter().all(|&id| self.is_simple(id))
                    || self.is_stable(function, assignments.unwrap_or(0))
                {
                    self.address(function)
                } else {
                    self.fresh(function)
                };
                (self.b.load(Scalar::Ptr, value), Some(value.into()))
            }
            Convention::Closure => {
                let closure = self.address(function);
                let code = self.b.load(Scalar::Ptr, closure);
                (code, Some(self.b.load(Scalar::Ptr, closure.plus(8))))
            }
        };
        let arguments = self.holding(*convention == Convention::Flan, |this| this.arguments(ids));
        if *convention != Convention::Closure {
            self.check_not_null(code, at);
        }
        if let Some(environment) = environment {
            self.set_environment(environment);
        }
        let site = self.site(at);
        self.emit_call(Callee::Direct(code), arguments, *result, dest, site);
        self.note_borrowers(ids);
    }

    /// A frame answers for all that the `fn`s use which borrow its locals, until the call that has them returns.
    pub(super) fn note_borrowers(&mut self, arguments: &[ExprId]) {
        for &id in arguments {
            if let ExprKind::Part(part) = self.body[id].kind
                && self.body.parts[part as usize].kind == PartKind::Closure
            {
                self.note_uses(self.unit.part_uses[part as usize]);
            }
        }
    }
}
