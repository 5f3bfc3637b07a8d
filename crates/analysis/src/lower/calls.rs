//! Flan's calling convention, from the caller's side.

use flan_abi::units::Use;
use flan_mir::{Address, Call, Callee, Operand, Passing, Scalar, Symbol, Terminator};

use super::{Dest, Lowering, Mode, Repr};
use crate::check::{self, ExprId, ExprKind};
use crate::diagnostics::locate;
use crate::form::Pos;
use crate::items::Def;
use crate::keys::{Source, source_key};
use crate::types::{Instance, ParameterMode, Ty, holds_addresses, signature};

/// A scalar or the address of an aggregate. A `Unit` is not passed.
pub(super) type Argument = Option<(Operand, Passing)>;

impl Lowering<'_, '_> {
    pub(super) fn instance(&self, callee: &check::Callee) -> Instance {
        Instance::new(self.db, callee.def, &callee.types[..])
    }

    pub(super) fn function_value(&mut self, source: Source) -> Address {
        self.symbol(Symbol::Function(source_key(self.db, source)))
    }

    pub(super) fn code(&mut self, instance: Instance) -> Callee {
        if self.unit.mode != Mode::Dev {
            return Callee::Direct(self.function_value(Source::Body(instance)).into());
        }
        let key = source_key(self.db, Source::Body(instance));
        if !instance.def(self.db).is_library(self.db) {
            self.note_use(Use::Unit(key.clone()));
        }
        Callee::Cell(self.symbol_id(Symbol::Cell(key)))
    }

    pub(super) fn arguments(&mut self, ids: &[ExprId]) -> Vec<Argument> {
        self.arguments_for(&[], ids)
    }

    /// Evaluates operands in order, copying each aggregate that could change before the last has been used.
    fn arguments_for(&mut self, modes: &[ParameterMode], ids: &[ExprId]) -> Vec<Argument> {
        let overtaken = self.overtaken(ids, modes);
        let evaluated = self.evaluated.len();
        let assignments = ids
            .iter()
            .map(|&id| self.body[id].assignments)
            .max()
            .unwrap_or(0);
        let mut arguments = Vec::with_capacity(ids.len());
        let mut late = Vec::new();
        let mut holds = false;
        for &id in ids {
            let ty = self.body[id].ty;
            let early = overtaken.iter().find(|own| own.index == arguments.len());
            let argument = self.holding(holds, |this| match (this.repr(ty), &this.body[id].kind) {
                _ if let Some(early) = early => this.start_argument(early, id),
                (_, &ExprKind::LateAddress(place)) => {
                    late.push((arguments.len(), this.place(place, false)));
                    None
                }
                (Repr::Nothing, _) => {
                    this.put(id, Dest::Discard);
                    None
                }
                (Repr::Scalar(_), _) => Some((this.scalar(id), Passing::Plain)),
                (Repr::Memory(size), _) => {
                    let address = if this.is_stable(id, assignments) {
                        this.address(id)
                    } else {
                        this.fresh(id)
                    };
                    Some((address.into(), Passing::Borrowed(size)))
                }
            });
            arguments.push(argument);
            holds |= !ty.is_number() && ty != Ty::BOOL;
        }
        self.finish_arguments(&overtaken, ids, &mut arguments);
        self.evaluated.truncate(evaluated);
        for (index, place) in late {
            arguments[index] = Some((self.resolve(&place).into(), Passing::Plain));
        }
        for &id in ids {
            self.repr(self.body[id].ty);
        }
        arguments
    }

    /// Whether a value stays as it is until `assignments` have been made and a call has returned.
    pub(super) fn is_stable(&self, id: ExprId, assignments: u32) -> bool {
        match self.body[self.body.root(id)].kind {
            ExprKind::Local(local) => {
                let local = &self.body[local];
                // In a dev build an evaluation could set it, but a copy for that alone would cost every call.
                !local.escapes && (!local.assigned || self.body[id].assignments == assignments)
            }
            ExprKind::Global(_)
            | ExprKind::Deref(_)
            | ExprKind::Index { .. }
            | ExprKind::Temporary(..) => false,
            _ => true,
        }
    }

    pub(super) fn call(&mut self, callee: &check::Callee, ids: &[ExprId], dest: Dest, at: Pos) {
        let parameters = &signature(self.db, callee.def).parameters;
        let modes: Vec<ParameterMode> = parameters.iter().map(|own| own.mode).collect();
        let arguments = self.arguments_for(&modes, ids);
        // The library has no records, so what it is given is not found while it calls the user's code back.
        let has_addresses = |&id: &ExprId| {
            let ty = self.body[id].ty;
            ty != Ty::STRING && !ty.is_fn() && !ty.is_closure() && holds_addresses(self.db, ty)
        };
        let calls_back = |&id: &ExprId| self.body[id].ty.is_fn() || self.body[id].ty.is_closure();
        let holds = callee.def.is_library(self.db)
            && ids.iter().any(calls_back)
            && ids.iter().any(has_addresses);
        let call = |this: &mut Self| this.call_instance(callee, arguments, dest, at);
        if callee.def == self.known.receive {
            self.wait(at, call);
        } else {
            self.holding(holds, call);
        }
        // The callee has been reading part of a local where it lies.
        let body = self.body;
        let db = self.db;
        for root in ids
            .iter()
            .filter(|&&id| body.root(id) != id && body[id].ty.scalar(db).is_none())
            .map(|&id| body.root(id))
        {
            self.repr(self.body[root].ty);
        }
        // The library's frames have no records, so this one answers for the layouts that they use.
        if self.recorder.is_some() && callee.def.is_library(self.db) {
            let types = callee
                .types
                .iter()
                .copied()
                .chain(ids.iter().map(|&id| self.body[id].ty))
                .collect::<Vec<_>>();
            for ty in types {
                self.note_deep_uses(ty);
            }
        }
        self.note_borrowers(ids);
    }

    pub(super) fn call_instance(
        &mut self,
        callee: &check::Callee,
        mut arguments: Vec<Argument>,
        dest: Dest,
        at: Pos,
    ) {
        if self.b.current().is_none() {
            return;
        }
        let signature = signature(self.db, callee.def);
        let code = self.code(self.instance(callee));
        let site = self.site(at);
        if signature
            .parameters
            .last()
            .is_some_and(|last| last.mode == ParameterMode::Caller)
        {
            arguments.push(Some((self.location(site, at), Passing::Plain)));
        }
        self.emit_call(
            code,
            arguments,
            signature.result().substitute(&callee.types),
            dest,
            site,
        );
    }

    /// Calls a library function with scalars and the addresses of aggregates.
    pub(super) fn call_known(&mut self, def: Def, operands: &[Operand], dest: Dest, at: Pos) {
        let arguments = operands
            .iter()
            .map(|&operand| Some((operand, Passing::Plain)))
            .collect();
        self.call_instance(
            &check::Callee {
                def,
                types: [].into(),
            },
            arguments,
            dest,
            at,
        );
    }

    pub(super) fn call_for_scalar(
        &mut self,
        callee: &check::Callee,
        operands: Vec<Operand>,
        at: Pos,
    ) -> Operand {
        let result = signature(self.db, callee.def)
            .result()
            .substitute(&callee.types);
        let result = self.b.var(result.scalar(self.db).unwrap_or(Scalar::I8));
        self.call_instance(
            callee,
            operands
                .into_iter()
                .map(|operand| Some((operand, Passing::Plain)))
                .collect(),
            Dest::Var(result),
            at,
        );
        result.into()
    }

    /// What a `Site` parameter is given.
    fn location(&mut self, site: Option<u32>, at: Pos) -> Operand {
        match (
            self.caller,
            site.and_then(|site| self.site_address(site)),
            self.unit.mode,
        ) {
            (Some(caller), ..) => caller.into(),
            (_, Some(address), _) => address.into(),
            (_, _, Mode::Release(_)) => {
                let span = locate(self.db, self.unit.def, at);
                let place = span
                    .line_column(self.db)
                    .map(|place| format!(":{}:{}", place.line, place.column))
                    .unwrap_or_default();
                self.c_literal(&format!("{}{place}", span.file.display(self.db)))
                    .into()
            }
            // The agent then takes the innermost frame's.
            _ => Operand::NULL,
        }
    }

    pub(super) fn emit_call(
        &mut self,
        callee: Callee,
        given: Vec<Argument>,
        result: Ty,
        dest: Dest,
        site: Option<u32>,
    ) {
        let mut arguments = vec![(self.context.into(), Passing::Plain)];
        let mut results = Vec::new();
        match self.repr(result) {
            Repr::Nothing => {}
            Repr::Scalar(scalar) => results.push(self.b.var(scalar)),
            Repr::Memory(size) => {
                arguments.push((self.memory_for(dest, result).into(), Passing::Result(size)))
            }
        }
        arguments.extend(given.into_iter().flatten());
        let landing = self.landing();
        self.b.push(
            Call {
                callee,
                arguments,
                results: results.clone(),
                fixed: None,
                landing,
                site,
                goes_outside: false,
            }
            .into(),
        );
        for value in results {
            self.give(dest, value.into());
        }
        if result == Ty::NEVER {
            self.b.end(Terminator::Unreachable);
        }
    }
}
