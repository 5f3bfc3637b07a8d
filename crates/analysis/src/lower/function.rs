//! A part's prologue and epilogue: Flan's calling convention, from the callee's side.

use flan_abi::offset;
use flan_abi::units::{Role, Use};
use flan_mir::{Address, Base, Operand, Passing, Scalar, Symbol, Terminator};

use super::places::Home;
use super::regions::RegionKind;
use super::{Dest, Lowering, Mode, Repr, UnitBuilder};
use crate::check::{LocalId, Part, PartKind};
use crate::items::ItemKind;
use crate::keys::def_path;
use crate::types::Ty;

impl UnitBuilder<'_> {
    /// `is_definition` is false for an expression that only stands in the definition.
    pub(super) fn lower_parts(&mut self, is_definition: bool) {
        let parts = &self.body.parts;
        let kind = self.def.kind(self.db);
        let is_main = kind.is_function() && self.def.name(self.db) == "main";
        let can_resume = self.mode == Mode::Dev && !self.is_library;
        let is_function = is_definition && kind.is_function();
        let is_resumable = |index: usize| match index {
            0 => can_resume && is_function && (is_main || parts[0].has_frame_loop),
            _ => can_resume && parts[index].has_frame_loop,
        };
        // The bodies of those with frame loops are parts of their own, after the rest.
        let mut next_body = parts.len();
        self.reserve_parts(
            parts.len()
                + (0..parts.len())
                    .filter(|&index| is_resumable(index))
                    .count(),
        );
        // Inner parts first: a frame that has pushed a handler depends on all that the handler does.
        for (index, part) in parts.iter().enumerate().rev() {
            if !is_resumable(index) {
                let initialises_global = index == 0 && is_definition && kind == ItemKind::Global;
                Lowering::new(self, index as u32).function(part, initialises_global);
                continue;
            }
            let mut body = Lowering::new(self, next_body as u32);
            body.source = index as u32;
            body.resumable_body(part, is_main && index == 0);
            self.part_uses[index] = self.part_uses[next_body];
            Lowering::new(self, index as u32).resumable_entry(part, next_body as u32);
            next_body += 1;
        }
    }
}

impl Lowering<'_, '_> {
    /// Declares the context, the result and the parameters, and gives the value or address of each parameter.
    pub(super) fn declare_parameters(
        &mut self,
        types: impl IntoIterator<Item = Ty>,
        result: Ty,
    ) -> Vec<Option<Operand>> {
        self.context = Base::Var(self.b.parameter(Scalar::Ptr, Passing::Plain)).into();
        let dest = match self.repr(result) {
            Repr::Nothing => Dest::Discard,
            Repr::Scalar(scalar) => {
                self.b.function.results.push(scalar);
                Dest::Var(self.b.var(scalar))
            }
            Repr::Memory(size) => {
                Dest::Memory(Base::Var(self.b.parameter(Scalar::Ptr, Passing::Result(size))).into())
            }
        };
        self.result = (dest, result);
        self.regions.push(RegionKind::Function.into());
        let declare = |ty| match self.repr(ty) {
            Repr::Nothing => None,
            Repr::Scalar(scalar) => Some(self.b.parameter(scalar, Passing::Plain).into()),
            Repr::Memory(size) => Some(
                self.b
                    .parameter(Scalar::Ptr, Passing::Borrowed(size))
                    .into(),
            ),
        };
        types.into_iter().map(declare).collect()
    }

    fn function(mut self, part: &Part, initialises_global: bool) {
        let body = self.body;
        // The locals of a stopped frame are reached as a closure reaches its captures.
        let (parameters, captures) = match part.kind {
            PartKind::Evaluation => (&[][..], &part.parameters),
            _ => (&part.parameters[..], &part.captures),
        };
        let values = self.declare_parameters(
            parameters.iter().map(|&local| body[local].ty),
            if initialises_global {
                Ty::UNIT
            } else {
                part.result
            },
        );
        if part.kind == PartKind::Evaluation
            && let Dest::Var(_) = self.result.0
        {
            self.b.function.results.clear();
            self.result.0 =
                Dest::Memory(Base::Var(self.b.parameter(Scalar::Ptr, Passing::Plain)).into());
        }
        self.start_record(part);
        self.start_origin(part);
        for (&local, &value) in parameters.iter().zip(&values) {
            self.bind_parameter(local, value);
            if let Some(Operand::Var(site)) = value
                && body[local].ty == Ty::SITE
                && body[local].name == "caller"
            {
                self.caller = Some(site);
            }
        }
        if !captures.is_empty() {
            let environment = self
                .b
                .load_address(self.context.plus(offset!(Context.environment)));
            if part.kind == PartKind::Anonymous {
                self.load_copies(environment);
            } else {
                for (index, &local) in (0..).zip(captures) {
                    let address = self.b.load_address(environment.plus(8 * index));
                    self.declare_at(local, address);
                }
            }
        }
        self.check_stack(parameters.len());
        if initialises_global {
            self.initialise_global(part);
        } else {
            self.put(part.body, self.result.0);
        }
        self.note_line(self.start_of(part));
        self.return_result();
        let role = match part.kind {
            PartKind::Entry | PartKind::Evaluation => Role::Entry,
            PartKind::Closure | PartKind::Handler => Role::Lifted,
            PartKind::Anonymous => Role::Anonymous(0),
        };
        self.finish(role, Some(part));
    }

    /// The value is complete before the global changes: it may read the global, or be abandoned.
    fn initialise_global(&mut self, part: &Part) {
        let key = def_path(self.db, self.unit.def).clone();
        self.note_use(Use::Global(key.clone()));
        let global = self.symbol(Symbol::Global(key));
        let size = self.size(part.result);
        // A huge value would not fit on the stack.
        if size > 1 << 16 {
            return self.put(part.body, Dest::Memory(global));
        }
        let value = self.temporary(size);
        self.put(part.body, Dest::Memory(value));
        self.copy(part.result, global, value);
    }

    pub(super) fn bind_parameter(&mut self, local: LocalId, value: Option<Operand>) {
        let ty = self.body[local].ty;
        match (self.repr(ty), value) {
            // Nothing can change it, so it is read where the caller has it.
            (Repr::Memory(_), Some(pointer))
                if !self.body[local].escapes && !self.is_boxed(local) =>
            {
                let address = self.b.pointee(pointer);
                self.declare_at(local, address);
            }
            (Repr::Memory(_), Some(pointer)) => {
                self.declare(local);
                let to = self.local_address(local);
                let from = self.b.pointee(pointer);
                self.copy(ty, to, from);
            }
            (_, Some(Operand::Var(var))) if !self.lives_in_memory(local) => {
                self.homes[local.0 as usize] = Home::Var(var)
            }
            _ => {
                self.declare(local);
                if let Some(value) = value {
                    self.write_local(local, value);
                }
            }
        }
    }

    pub(super) fn return_result(&mut self) {
        let values = match self.result {
            (_, ty) if ty == Ty::NEVER => return self.b.end(Terminator::Unreachable),
            (Dest::Var(var), _) => vec![var.into()],
            _ => Vec::new(),
        };
        self.b.end(Terminator::Return(values));
    }

    /// Writes the function's own landing, and hands the part to its unit.
    pub(super) fn finish(mut self, role: Role, part: Option<&Part>) {
        if let Some(landing) = self.regions.first().and_then(|region| region.landing)
            && self.b.enter(landing)
        {
            if let Some(part) = part {
                self.offer_retry(part);
            }
            self.b.end(Terminator::Transfer);
        }
        self.end_heap_locals();
        self.finish_record(role);
        self.unit.lowered.unit.parts[self.part as usize] = self.b.function;
    }

    /// A new array of the addresses of the locals that a lifted part uses.
    pub(super) fn environment(&mut self, part: u32) -> Address {
        let captures = &self.body.parts[part as usize].captures;
        let environment = self.b.slot(8 * captures.len() as u32);
        for (index, &local) in (0..).zip(captures) {
            let address = self.local_address(local);
            self.b.store(environment.plus(8 * index), address);
        }
        environment
    }
}
