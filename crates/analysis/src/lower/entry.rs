//! The code that starts a program.

use flan_abi::units::Role;
use flan_mir::{Call, Callee, Data, Operand, Passing, Scalar, Symbol, Terminator, UnitKey};

use super::{Dest, Lowered, Lowering, Mode, UnitBuilder};
use crate::check::{self, Body};
use crate::db::{Db, File};
use crate::form::Pos;
use crate::items::{Def, ItemKind};
use crate::keys::{Source, def_path};
use crate::library::known;
use crate::program;
use crate::types::{Instance, Ty, blank_is_zero, signature};

/// What a program does once its globals are set.
#[derive(Clone, Debug)]
pub enum Start {
    Main(Def),
    Tests(Vec<Def>),
}

fn glue(
    db: &dyn Db,
    key: UnitKey,
    mode: Mode,
    write: impl FnOnce(&mut Lowering),
) -> Option<Lowered> {
    let body = Body::default();
    let name = if key == UnitKey::Main {
        "main"
    } else {
        "entry"
    };
    let mut unit = UnitBuilder::new(db, known(db).arguments, &body, key, mode);
    unit.lowered.unit.name = name.into();
    unit.reserve_parts(1);
    let mut lowering = Lowering::new(&mut unit, 0);
    write(&mut lowering);
    lowering.finish(Role::Entry, None);
    unit.finish()
}

/// The Flan function `(argc, argv) -> status` that runs `main` or the tests.
pub fn entry_unit(db: &dyn Db, start: &Start, mode: Mode) -> Option<Lowered> {
    glue(db, UnitKey::Entry, mode, |this| {
        let operands: Vec<Operand> = this
            .declare_parameters([Ty::I32, Ty::U8.pointer()], Ty::I32)
            .into_iter()
            .flatten()
            .collect();
        let status = this.result.0;
        let at = Pos::default();
        this.give(status, Operand::Const(Scalar::I32, 0));
        match start {
            Start::Main(main) => {
                let signature = signature(db, *main);
                let arguments = this.b.slot(16);
                let takes_arguments = !signature.parameters.is_empty();
                if takes_arguments {
                    this.call_known(this.known.arguments, &operands, Dest::Memory(arguments), at);
                }
                let arguments = takes_arguments
                    .then_some(Some((arguments.into(), Passing::Plain)))
                    .into_iter()
                    .collect();
                this.call_instance(
                    &check::Callee {
                        def: *main,
                        types: [].into(),
                    },
                    arguments,
                    status,
                    at,
                );
            }
            Start::Tests(tests) => {
                this.call_known(this.known.start_tests, &operands, Dest::Discard, at);
                for &test in tests {
                    let mut name = Data::default();
                    name.push_text(test.test_name(db));
                    let operands = [
                        this.symbol(name).into(),
                        this.function_value(Source::Body(Instance::plain(db, test)))
                            .into(),
                    ];
                    this.call_known(this.known.run_test, &operands, Dest::Discard, at);
                }
            }
        }
        this.return_result();
    })
}

/// A release build's C `main`, which gives the globals their values and then runs the entry.
pub fn main_unit(db: &dyn Db, root: File, mode: Mode) -> Option<Lowered> {
    glue(db, UnitKey::Main, mode, |this| {
        let count = this.b.parameter(Scalar::I32, Passing::Plain);
        let arguments = this.b.parameter(Scalar::Ptr, Passing::Plain);
        this.b.function.results.push(Scalar::I32);
        this.new_context();
        let stack = Operand::Const(Scalar::I64, flan_abi::STACK_BYTES);
        this.call_known(
            this.known.widen_stack,
            &[stack],
            Dest::Discard,
            Pos::default(),
        );
        this.call_known(this.known.watch_faults, &[], Dest::Discard, Pos::default());
        // An initial value may read a global that has yet to get its own.
        for item in program::user_items(db, root) {
            if item.kind != ItemKind::Global {
                continue;
            }
            let ty = signature(db, item.def).result();
            if !blank_is_zero(db, ty) {
                let global = this.symbol(Symbol::Global(def_path(db, item.def).clone()));
                this.write_members(ty, global);
            }
        }
        for def in program::initialised_globals(db, root) {
            let code = this.code(Instance::plain(db, def));
            this.emit_call(code, Vec::new(), Ty::UNIT, Dest::Discard, None);
        }
        let entry = this.symbol(Symbol::Function(UnitKey::Entry));
        let status = this.b.var(Scalar::I32);
        this.b.push(
            Call::new(
                Callee::Direct(entry.into()),
                [this.context.into(), count.into(), arguments.into()],
                vec![status],
            )
            .into(),
        );
        this.b.end(Terminator::Return(vec![status.into()]));
    })
}
