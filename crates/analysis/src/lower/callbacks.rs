//! The functions that C calls. In a dev build they hand their arguments to the agent, which gives the call its context,
//! holds it while the world is stopped, and can give it up.

use flan_abi::units::Role;
use flan_abi::{Context, hooks, offset};
use flan_mir::{
    Address, Base, Call, Callee, Comparison, Operand, Passing, Scalar, Symbol, Terminator, Unary,
};

use super::c_abi::Class;
use super::calls::Argument;
use super::{Dest, Lowering, Mode, Repr, UnitBuilder};
use crate::check;
use crate::form::Pos;
use crate::types::{Instance, Ty, signature};

impl UnitBuilder<'_> {
    /// The C function that calls `instance`. No transfer can leave it, since its context starts empty.
    pub(super) fn lower_callback(&mut self, instance: Instance) {
        // The library's are a signal's handler, which may take no lock, and the starts and ends of threads.
        let is_through_agent = self.mode == Mode::Dev && !self.is_library;
        self.reserve_parts(1 + usize::from(is_through_agent));
        let mut this = Lowering::new(self, 0);
        let def = instance.def(this.db);
        let types = instance.arguments(this.db);
        let signature = signature(this.db, def);
        let result = signature.result().substitute(types);
        let (result_class, mut free) = this.classify_result(result);
        let dest = match result_class {
            Class::Scalar(scalar, _) => Dest::Var(this.b.var(scalar)),
            Class::Memory(_) => {
                Dest::Memory(Base::Var(this.b.parameter(Scalar::Ptr, Passing::Plain)).into())
            }
            Class::Ignored | Class::Registers(_) => Dest::Memory(this.b.slot(16)),
        };
        let mut arguments = Vec::new();
        for ty in signature
            .parameters
            .iter()
            .map(|parameter| parameter.ty.substitute(types))
        {
            this.note_from_c(ty);
            let value = match this.classify_argument(ty, &mut free) {
                Class::Ignored => (this.repr(ty) != Repr::Nothing).then(|| this.b.slot(0).into()),
                Class::Scalar(scalar, passing) => Some(this.b.parameter(scalar, passing).into()),
                Class::Memory(size) => {
                    Some(this.b.parameter(Scalar::Ptr, Passing::OnStack(size)).into())
                }
                Class::Registers(scalars) => {
                    let words: Vec<_> = scalars
                        .iter()
                        .map(|&scalar| this.b.parameter(scalar, Passing::Plain))
                        .collect();
                    Some(this.gather(words).into())
                }
            };
            arguments.push(value.map(|value| (value, Passing::Plain)));
        }
        let callee = check::Callee {
            def,
            types: types.into(),
        };
        if is_through_agent {
            this.call_through_agent(&arguments, dest, result);
        } else {
            this.new_context();
            this.call_instance(&callee, arguments.clone(), dest, Pos::default());
        }
        let values = match (result_class, dest) {
            // C may expect a narrow result to have been widened.
            (Class::Scalar(_, Passing::SignExtended), Dest::Var(var)) => {
                vec![this.b.unary(Unary::SignExtend, Scalar::I32, var.into())]
            }
            (Class::Scalar(_, Passing::ZeroExtended), Dest::Var(var)) => {
                vec![this.b.unary(Unary::ZeroExtend, Scalar::I32, var.into())]
            }
            (_, Dest::Var(var)) => vec![var.into()],
            (Class::Registers(scalars), Dest::Memory(from)) => this.split(result, from, &scalars),
            (Class::Memory(_), Dest::Memory(address)) if !this.release().wasm => {
                vec![address.into()]
            }
            _ => Vec::new(),
        };
        this.b.function.results = values.iter().map(|&value| this.b.scalar(value)).collect();
        this.b.end(Terminator::Return(values));
        let scalars: Vec<Option<Scalar>> = (arguments.iter())
            .map(|argument| argument.map(|(value, _)| this.b.scalar(value)))
            .collect();
        this.finish(Role::Entry, None);
        if is_through_agent {
            Lowering::new(self, 1).callback_body(&callee, &scalars, result);
        }
    }
}

impl Lowering<'_, '_> {
    /// Starts a context with no handlers and no restarts.
    pub(super) fn new_context(&mut self) {
        let size = match self.unit.mode {
            Mode::Dev => size_of::<Context>() as u32,
            Mode::CompileTime | Mode::Release(_) => offset!(Context.top),
        };
        self.context = self.b.slot(size);
        self.b.zero(self.context, size);
    }

    /// Has the agent run part 1 on a list of words: the address for the result, and then each argument.
    fn call_through_agent(&mut self, arguments: &[Argument], dest: Dest, result: Ty) {
        let list = self.b.slot(8 * (1 + arguments.len() as u32));
        let place = match dest {
            Dest::Memory(address) => address,
            Dest::Var(_) | Dest::Discard => self.b.slot(8),
        };
        self.b.store(list, place);
        for (index, argument) in (1..).zip(arguments) {
            if let Some((value, _)) = *argument {
                self.b.store(list.plus(8 * index), value);
            }
        }
        let hook = self.symbol(Symbol::C(hooks::RUN_CALLBACK.into()));
        let returned = self.b.var(Scalar::I8);
        let operands = [Address::from(Base::Part(1)).into(), list.into()];
        self.b
            .push(Call::new(Callee::Direct(hook.into()), operands, vec![returned]).into());
        let was_left = self.b.compare(
            Comparison::Equal,
            returned.into(),
            Operand::Const(Scalar::I8, 0),
        );
        let size = self.size(result);
        self.when_cold(was_left, |this| this.b.zero(place, size));
        if let Dest::Var(var) = dest {
            let value = self.b.load(self.b.scalar(var.into()), place);
            self.b.assign(var, value);
        }
    }

    fn callback_body(mut self, callee: &check::Callee, scalars: &[Option<Scalar>], result: Ty) {
        self.declare_parameters([], Ty::UNIT);
        let list = Address::from(Base::Var(self.b.parameter(Scalar::Ptr, Passing::Plain)));
        let place = self.b.load_address(list);
        let mut arguments = Vec::new();
        for (index, scalar) in (1..).zip(scalars) {
            let value = scalar.map(|scalar| self.b.load(scalar, list.plus(8 * index)));
            arguments.push(value.map(|value| (value, Passing::Plain)));
        }
        self.call_instance(callee, arguments, Dest::Memory(place), Pos::default());
        let value = match self.repr(result) {
            Repr::Scalar(scalar) => self.b.load(scalar, place),
            Repr::Nothing | Repr::Memory(_) => place.into(),
        };
        self.lend(result, value, &callee.def.name(self.db), Pos::default());
        self.return_result();
        self.finish(Role::Lifted, None);
    }
}
