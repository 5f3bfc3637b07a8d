//! Calls to C, under the System V x86-64 or the wasm32 C ABI.

use flan_mir::{Address, Call, Callee, Operand, Passing, Scalar, Symbol, Terminator, Unary};

use super::{Dest, Lowering, Mode, Repr, USER_EXTERN};
use crate::check::{self, ExprId, ExprKind};
use crate::form::Pos;
use crate::items::Def;
use crate::types::{ParameterMode, Ty, signature};

/// A string this short is terminated for C on the stack. `core:internal/start` knows the size too.
const C_STRING_BUFFER: u32 = 256;

/// The core library's C functions that may wait for something. Its others return at once, so no thread is held in them.
const MAY_WAIT: [&str; 9] = [
    "ppoll", "read", "fread", "fwrite", "fflush", "open", "fopen", "fclose", "exit",
];

/// How one value crosses to or from C.
pub(super) enum Class {
    Ignored,
    Scalar(Scalar, Passing),
    /// An aggregate as one scalar for each 8 bytes.
    Registers(Vec<Scalar>),
    Memory(u32),
}

/// The argument registers that are still free.
pub(super) struct Free {
    integers: usize,
    floats: usize,
}

impl Lowering<'_, '_> {
    fn classify(&mut self, ty: Ty) -> Class {
        let size = match self.repr(ty) {
            Repr::Nothing | Repr::Memory(0) => return Class::Ignored,
            Repr::Scalar(scalar) if scalar.size() >= 4 => {
                return Class::Scalar(scalar, Passing::Plain);
            }
            Repr::Scalar(scalar) => {
                return Class::Scalar(
                    scalar,
                    if ty.is_signed() {
                        Passing::SignExtended
                    } else {
                        Passing::ZeroExtended
                    },
                );
            }
            Repr::Memory(size) if size > 16 => return Class::Memory(size),
            Repr::Memory(size) => size,
        };
        let mut scalars = Vec::new();
        self.scalars(ty, 0, true, &mut scalars);
        match scalars[..] {
            [(only, _)] if self.release().wasm => Class::Registers(vec![only]),
            _ if self.release().wasm => Class::Memory(size),
            _ => {
                let is_float = |word: u32| {
                    scalars
                        .iter()
                        .filter(|&&(_, offset)| offset / 8 == word)
                        .all(|(scalar, _)| scalar.is_float())
                };
                Class::Registers(
                    (0..size.div_ceil(8))
                        .map(|word| {
                            if is_float(word) {
                                Scalar::F64
                            } else {
                                Scalar::I64
                            }
                        })
                        .collect(),
                )
            }
        }
    }

    /// The result's class, and the registers left once its address, if it needs one, has taken the first.
    pub(super) fn classify_result(&mut self, ty: Ty) -> (Class, Free) {
        let class = self.classify(ty);
        let integers = if self.release().wasm {
            usize::MAX
        } else {
            6 - usize::from(matches!(class, Class::Memory(_)))
        };
        (
            class,
            Free {
                integers,
                floats: if self.release().wasm { usize::MAX } else { 8 },
            },
        )
    }

    /// An aggregate goes in registers only if all of it fits those that are free.
    pub(super) fn classify_argument(&mut self, ty: Ty, free: &mut Free) -> Class {
        let class = self.classify(ty);
        let scalars = match &class {
            Class::Scalar(scalar, _) => std::slice::from_ref(scalar),
            Class::Registers(scalars) => scalars,
            Class::Ignored | Class::Memory(_) => &[],
        };
        let floats = scalars.iter().filter(|scalar| scalar.is_float()).count();
        match (
            free.integers.checked_sub(scalars.len() - floats),
            free.floats.checked_sub(floats),
            &class,
        ) {
            (Some(integers), Some(floats), _) => *free = Free { integers, floats },
            (_, _, Class::Registers(_)) => return Class::Memory(self.size(ty)),
            _ => {}
        }
        class
    }

    /// Reads an aggregate as registers, by way of a slot whose size is a whole number of them.
    pub(super) fn split(&mut self, ty: Ty, from: Address, scalars: &[Scalar]) -> Vec<Operand> {
        let padded = self.b.slot(16);
        let size = self.size(ty);
        self.b.zero(padded, 16);
        self.b.copy(padded, from, size);
        (0..)
            .zip(scalars)
            .map(|(word, &scalar)| self.b.load(scalar, padded.plus(8 * word)))
            .collect()
    }

    pub(super) fn gather(&mut self, values: impl IntoIterator<Item = flan_mir::Var>) -> Address {
        let padded = self.b.slot(16);
        for (word, value) in (0..).zip(values) {
            self.b.store(padded.plus(8 * word), value);
        }
        padded
    }

    pub(super) fn c_function(&mut self, def: Def) -> Address {
        let name = signature(self.db, def).c_name.clone().unwrap_or_default();
        let is_forbidden = self.unit.mode == Mode::CompileTime && !def.is_library(self.db);
        self.symbol(Symbol::C(if is_forbidden {
            format!("{USER_EXTERN}{name}").into()
        } else {
            name
        }))
    }

    pub(super) fn call_c(
        &mut self,
        function: ExprId,
        parameters: &[Ty],
        result: Ty,
        ids: &[ExprId],
        dest: Dest,
        at: Pos,
    ) {
        let def = if let ExprKind::CFunction(def) = self.body[function].kind {
            Some(def)
        } else {
            None
        };
        let declared = def.map(|def| signature(self.db, def));
        let instruction = match declared
            .and_then(|declared| declared.c_name.as_deref())
            .filter(|_| def.is_some_and(|def| def.is_library(self.db)))
        {
            Some("sqrt" | "sqrtf") => Some(Unary::Sqrt),
            Some("fabs" | "fabsf") => Some(Unary::Abs),
            _ => None,
        };
        if let (Some(op), [operand]) = (instruction, ids) {
            let value = self.scalar(*operand);
            let value = self.b.unary(op, self.b.scalar(value), value);
            return self.give(dest, value);
        }
        let code = self.scalar(function);
        let values = self.arguments(ids);
        self.check_not_null(code, at);
        self.note_from_c(result);
        let name = declared.and_then(|declared| declared.c_name.as_deref());
        let borrows = declared.is_some_and(|declared| declared.borrows);
        // The agent's functions look at what they are given for themselves.
        let is_hook =
            def.is_some_and(|def| def.file(self.db) == self.known.agent_poll.file(self.db));
        for (&id, value) in ids.iter().zip(&values) {
            let ty = self.body[id].ty;
            self.note_to_c(ty);
            if let Some((value, _)) = value.filter(|_| !is_hook) {
                self.check_given_to_c(ty, value, at);
            }
            // Of a string, C only gets a copy.
            if let Some((value, _)) = value.filter(|_| !borrows && ty != Ty::STRING) {
                self.lend(ty, value, name.unwrap_or("a C function"), at);
            }
        }
        let (result_class, mut free) = self.classify_result(result);
        let mut arguments = Vec::new();
        let mut fixed = None;
        let mut strings = Vec::new();
        if let Class::Memory(_) = result_class {
            arguments.push((self.memory_for(dest, result).into(), Passing::Plain));
        }
        let narrows = self.release().wasm;
        for (index, (&id, value)) in ids.iter().zip(values).enumerate() {
            if index == parameters.len() {
                fixed = Some(arguments.len() as u32);
            }
            let mut ty = self.body[id].ty;
            let Some((mut value, _)) = value else {
                continue;
            };
            if ty == Ty::STRING {
                ty = Ty::CSTRING;
                value = self.terminate(id, value, &mut strings);
            } else if narrows
                && declared
                    .and_then(|declared| declared.parameters.get(index))
                    .is_some_and(|parameter| parameter.mode == ParameterMode::CWord)
            {
                ty = Ty::I32;
                value = self.b.unary(Unary::SignExtend, Scalar::I32, value);
            }
            match self.classify_argument(ty, &mut free) {
                Class::Ignored => {}
                Class::Scalar(_, passing) => arguments.push((value, passing)),
                Class::Memory(size) => arguments.push((value, Passing::OnStack(size))),
                Class::Registers(scalars) => {
                    let from = self.b.pointee(value);
                    arguments.extend(
                        self.split(ty, from, &scalars)
                            .into_iter()
                            .map(|word| (word, Passing::Plain)),
                    );
                }
            }
        }
        let fixed = declared
            .filter(|declared| declared.variadic)
            .map(|_| fixed.unwrap_or(arguments.len() as u32));
        let is_narrow = narrows && declared.is_some_and(|declared| declared.result_is_c_word);
        let results: Vec<_> = match &result_class {
            Class::Scalar(scalar, _) => {
                vec![self.b.var(if is_narrow { Scalar::I32 } else { *scalar })]
            }
            Class::Registers(scalars) => scalars.iter().map(|&scalar| self.b.var(scalar)).collect(),
            Class::Ignored | Class::Memory(_) => Vec::new(),
        };
        let site = self.site(at);
        // The agent's functions, which take the context first, can start a transfer.
        let takes_context = parameters
            .first()
            .is_some_and(|&first| first == Ty::named(self.known.context, []).pointer());
        let is_core = def.is_some_and(|def| def.file(self.db).name(self.db).starts_with("core:"));
        let goes_outside = self.unit.mode == Mode::Dev
            && (!is_core || name.is_some_and(|name| MAY_WAIT.contains(&name)));
        let landing = if goes_outside || takes_context && self.unit.mode == Mode::Dev {
            self.landing()
        } else {
            None
        };
        self.b.push(
            Call {
                callee: Callee::Direct(code),
                arguments,
                results: results.clone(),
                fixed,
                landing,
                site,
                goes_outside,
            }
            .into(),
        );
        match (result_class, dest) {
            (Class::Scalar(scalar, _), _) => {
                let value = if is_narrow {
                    self.b.unary(Unary::SignExtend, scalar, results[0].into())
                } else {
                    results[0].into()
                };
                self.give(dest, value);
            }
            (Class::Registers(_), Dest::Memory(to)) => {
                let from = self.gather(results);
                let size = self.size(result);
                self.b.copy(to, from, size);
            }
            _ => {}
        }
        for pair in strings {
            self.call_known(self.known.free_c_string, &pair, Dest::Discard, at);
        }
        if result == Ty::NEVER {
            self.b.end(Terminator::Unreachable);
        }
    }

    /// A `cstring` for the string at `header`. One that must be freed after the call is added to `strings`.
    fn terminate(
        &mut self,
        id: ExprId,
        header: Operand,
        strings: &mut Vec<[Operand; 2]>,
    ) -> Operand {
        if let ExprKind::String(text) = &self.body[id].kind {
            return self.c_literal(text).into();
        }
        let buffer = self.b.slot(C_STRING_BUFFER).into();
        let text = self.call_for_scalar(
            &check::Callee {
                def: self.known.c_string,
                types: [].into(),
            },
            vec![header, buffer],
            self.body[id].at,
        );
        strings.push([text, buffer]);
        text
    }

    /// Calls one of the agent's functions, with the context first.
    pub(super) fn call_hook(
        &mut self,
        name: &str,
        operands: &[Operand],
        results: Vec<flan_mir::Var>,
        site: Option<u32>,
    ) {
        let code = self.symbol(Symbol::C(name.into()));
        let call = Call::new(
            Callee::Direct(code.into()),
            std::iter::once(self.context.into()).chain(operands.iter().copied()),
            results,
        );
        let landing = self.landing();
        self.b.push(
            Call {
                landing,
                site,
                ..call
            }
            .into(),
        );
    }
}
