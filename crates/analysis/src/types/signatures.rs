//! What a function, macro, extern, constant or global declares, apart from its body.
//!
//! Callers depend on this and not on the body, which is what keeps an edit inside one function.

use super::{Ty, TyKind};
use crate::db::Db;
use crate::diagnostics::{Code, Problem, Report};
use crate::form::{Form, Name, Pos, Symbol};
use crate::items::{Builtin, Def, ItemKind, Meaning, TypeWord};
use crate::names::{DEFOP_HELP, Names};

#[derive(Debug, PartialEq, Eq)]
pub struct Signature {
    pub generics: Vec<Name>,
    pub parameters: Vec<Parameter>,
    /// For a constant or global, its type. `None` for a constant that has none written.
    pub result: Option<Ty>,
    /// A macro's last parameter takes the remaining forms, or a C function takes more arguments.
    pub variadic: bool,
    /// The result of a C function is a `long` or `size_t`.
    pub result_is_c_word: bool,
    pub c_name: Option<std::sync::Arc<str>>,
    /// A C function keeps no pointer past the call.
    pub borrows: bool,
    /// How many of the forms after the docstring come before the body. `None` if the form is too wrong to use.
    pub body_start: Option<usize>,
    pub report: Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub symbol: Symbol,
    pub at: Pos,
    /// As the body sees it.
    pub ty: Ty,
    pub mode: ParameterMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterMode {
    Value,
    /// A writable place, or a pointer.
    Place,
    /// The same, or any value, which is copied first.
    AnyPlace,
    /// Supplied by the compiler.
    Caller,
    /// C's `long` or `size_t`.
    CWord,
}

impl Signature {
    fn broken(report: Report) -> Signature {
        let result = Some(Ty::ERROR);
        Signature {
            generics: Vec::new(),
            parameters: Vec::new(),
            result,
            variadic: false,
            result_is_c_word: false,
            c_name: None,
            borrows: false,
            body_start: None,
            report,
        }
    }

    pub fn result(&self) -> Ty {
        self.result.unwrap_or(Ty::ERROR)
    }

    /// The parameters that a call writes.
    pub fn written_parameters(&self) -> &[Parameter] {
        match self.parameters.split_last() {
            Some((last, rest)) if last.mode == ParameterMode::Caller => rest,
            _ => &self.parameters,
        }
    }
}

pub(crate) fn depends_on_itself(db: &dyn Db, def: Def) -> Problem {
    Problem::new(
        Code::CyclicDefinition,
        def.name_pos(db),
        format!("`{}` is needed to compile itself", def.name(db)),
    )
    .with_help("a constant, a macro or an array's length cannot use anything that uses it in turn")
}

fn cyclic(db: &dyn Db, _: salsa::Id, def: Def) -> Signature {
    Signature::broken(Report::of(depends_on_itself(db, def)))
}

#[salsa::tracked(cycle_result = cyclic)]
pub fn signature(db: &dyn Db, def: Def) -> Signature {
    let mut names = Names::new(db, def);
    let mut signature = Signature::broken(Report::default());
    signature.body_start = read(&mut names, &mut signature);
    if signature.body_start.is_none() {
        return Signature::broken(names.report);
    }
    let generics = names.type_variables.iter().map(|&(name, _)| name).collect();
    Signature {
        generics,
        report: names.report,
        ..signature
    }
}

/// Fills in `signature`, and gives where the body starts.
fn read(names: &mut Names, signature: &mut Signature) -> Option<usize> {
    let db = names.db;
    let def = names.def;
    let kind = def.kind(db);
    match (kind, def.contents(db)) {
        (_, [list, rest @ ..]) if kind.is_function() && list.vector().is_some() => {
            names.declares_type_variables = true;
            signature.parameters =
                names.parameters(list, list.children(), Names::parameter_type)?;
            signature.result = Some(names.result_type(list, rest)?);
            if def.is_operator(db) {
                check_operator(names, list, &signature.parameters);
            } else if let Some((_, earlier)) = signature.parameters.split_last()
                && let Some(caller) = earlier.iter().find(|own| own.mode == ParameterMode::Caller)
            {
                names.report.error(
                    Code::MisplacedForm,
                    caller.at,
                    "`caller Site` must be the last parameter",
                );
            }
            Some(2)
        }
        (ItemKind::Extern, [c_name, list, result, flags @ ..])
            if c_name.string().is_some() && list.vector().is_some() =>
        {
            let fixed = list
                .children()
                .split_last()
                .filter(|(last, _)| last.is_named("&"))
                .map(|(_, fixed)| fixed);
            signature.variadic = fixed.is_some();
            signature.parameters =
                names.parameters(list, fixed.unwrap_or(list.children()), Names::c_type)?;
            signature.result = Some(names.c_type(result));
            signature.result_is_c_word = is_c_word(names, result);
            signature.c_name = c_name.string().cloned();
            let is_identifier = |name: &str| {
                name.bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            };
            if !signature
                .c_name
                .as_ref()
                .is_some_and(|name| !name.is_empty() && is_identifier(name))
            {
                names.expected(c_name, "the name of a C function: letters, digits and `_`");
            }
            for flag in flags {
                if flag.keyword().is_none_or(|word| word != "borrows") || signature.borrows {
                    names
                        .expected(flag, "nothing after the result type but `:borrows`")
                        .help("`:borrows` says that C keeps no pointer past the call");
                }
                signature.borrows = true;
            }
            Some(3 + flags.len())
        }
        (ItemKind::Macro, [list, ..]) if list.vector().is_some() => {
            let forms = list.children();
            signature.variadic = forms.len() >= 2 && forms[forms.len() - 2].is_named("&");
            for (index, form) in forms
                .iter()
                .enumerate()
                .filter(|(index, _)| !signature.variadic || index + 2 != forms.len())
            {
                let ty = if signature.variadic && index + 1 == forms.len() {
                    Ty::FORM.slice()
                } else {
                    Ty::FORM
                };
                signature.parameters.push(Parameter {
                    symbol: names.binder(form)?,
                    at: form.at,
                    ty,
                    mode: ParameterMode::Value,
                });
            }
            signature.result = Some(Ty::FORM);
            Some(1)
        }
        (ItemKind::Const, [_]) => {
            signature.result = None;
            Some(0)
        }
        (ItemKind::Const, [ty, _]) | (ItemKind::Global, [ty] | [ty, _]) => {
            signature.result = Some(names.ty(ty));
            Some(1)
        }
        (ItemKind::Test, _) => {
            signature.result = Some(Ty::UNIT);
            Some(0)
        }
        _ => {
            let (what, example) = match kind {
                ItemKind::Extern => (
                    "a name, the C name, parameters and a result type",
                    "(extern c-cos \"cos\" [x f64] f64)",
                ),
                ItemKind::Macro => (
                    "a name, parameters in brackets and a body",
                    "(defmacro twice [form] `(do ~form ~form))",
                ),
                ItemKind::Const => ("a name, perhaps a type, and a value", "(defconst rows 180)"),
                ItemKind::Global => ("a name, a type and perhaps a value", "(defvar lives i32 3)"),
                _ => (
                    "a name, parameters in brackets, a return type and a body",
                    "(defn twice [n i32] i32 (* n 2))",
                ),
            };
            names
                .expected(def.form(db), what)
                .help(format!("write it like `{example}`"));
            None
        }
    }
}

fn check_operator(names: &mut Names, list: &Form, parameters: &[Parameter]) {
    let db = names.db;
    let file = names.def.file(db);
    let operator = &names.def.form(db).children()[1];
    let is_own_struct = |parameter: &Parameter| match *parameter.ty.kind() {
        TyKind::Named(def, _) => def.file(db) == file && def.kind(db) == ItemKind::Struct,
        _ => parameter.ty.has_error(),
    };
    let (at, message) = match operator.name().and_then(Builtin::named) {
        Some(Builtin::Operator(own)) if !own.can_be_defined() => {
            (operator.at, "`defop` can define only `+`, `-`, `*` and `/`")
        }
        _ if !(1..=2).contains(&parameters.len())
            || parameters
                .iter()
                .any(|own| own.mode != ParameterMode::Value) =>
        {
            (
                list.at,
                "an operator takes one or two operands, by value; more fold from the left",
            )
        }
        _ if !parameters.iter().any(is_own_struct) => (
            list.at,
            "one operand must be a struct of this file, where its users will look for it",
        ),
        _ => return,
    };
    names
        .report
        .error(Code::Syntax, at, message)
        .help(DEFOP_HELP);
}

fn is_c_word(names: &Names, form: &Form) -> bool {
    (form.is_named("CLong") || form.is_named("CSize")) && names.def.is_library(names.db)
}

impl Names<'_> {
    /// Reads `name type name type…`, the contents of `list`.
    pub fn parameters(
        &mut self,
        list: &Form,
        forms: &[Form],
        resolve: fn(&mut Self, &Form) -> Ty,
    ) -> Option<Vec<Parameter>> {
        let mut parameters: Vec<Parameter> = Vec::new();
        let mut seen = rustc_hash::FxHashSet::default();
        for [name, form] in self.typed_pairs(list, forms, "parameter")? {
            let symbol = self.binder(name)?;
            if !seen.insert(symbol) && symbol.name != "_" {
                self.report.error(
                    Code::DuplicateDefinition,
                    name.at,
                    format!("there are two parameters named `{}`", symbol.name),
                );
            }
            let mut ty = resolve(self, form);
            let mode = match self.type_word(form) {
                Some(TypeWord::Place) => ParameterMode::Place,
                Some(TypeWord::AnyPlace) => ParameterMode::AnyPlace,
                _ if ty == Ty::SITE && symbol.name == "caller" => ParameterMode::Caller,
                _ if ty == Ty::SITE && !self.def.is_library(self.db) => {
                    self.expected(
                        name,
                        "the name `caller`, which is what a `Site` parameter has",
                    );
                    ParameterMode::Value
                }
                _ if is_c_word(self, form) && self.def.kind(self.db) == ItemKind::Extern => {
                    ParameterMode::CWord
                }
                _ => ParameterMode::Value,
            };
            if let (ParameterMode::Place, TyKind::Ptr(slice)) = (mode, ty.kind())
                && matches!(slice.kind(), TyKind::Slice(_))
            {
                ty = *slice;
            }
            parameters.push(Parameter {
                symbol,
                at: name.at,
                ty,
                mode,
            });
        }
        Some(parameters)
    }

    /// The return type, which is the first of the forms after a parameter list.
    pub fn result_type(&mut self, list: &Form, rest: &[Form]) -> Option<Ty> {
        // A body where the type should be is one mistake, not a wrong type and then a missing body.
        let is_type = |form: &Form| {
            let head = form.call().map(|(head, _)| head).or(form.symbol());
            form.vector().is_some()
                || head.is_some_and(|head| self.may_name_type(head, form.list().is_some()))
        };
        if !rest.first().is_some_and(is_type) {
            let problem = self.expected(
                rest.first().unwrap_or(list),
                "a return type after the parameters",
            );
            problem.help("the return type is always written; it is `Unit` if there is no result");
            return None;
        }
        Some(self.ty(&rest[0]))
    }

    fn may_name_type(&self, symbol: Symbol, is_head: bool) -> bool {
        match self.peek(symbol).map(|resolution| resolution.meaning) {
            Ok(Meaning::Item(item)) => item.kind.is_type(),
            Ok(Meaning::Builtin(builtin)) => {
                matches!(builtin, Builtin::Type(_) | Builtin::TypeWord(_))
            }
            Ok(Meaning::Member(..)) => false,
            Err(_) => !(is_head && symbol.name.starts_with('.')),
        }
    }
}
