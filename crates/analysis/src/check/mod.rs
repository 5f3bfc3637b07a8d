//! Checks one body: expands its macros, resolves its names and infers its types, in one pass.
//!
//! A mistake gives one problem and an expression of type `Error`, which agrees with everything, so checking goes on.

mod calls;
mod children;
mod closures;
mod conditions;
mod construct;
mod control;
mod destructure;
mod exhaustive;
mod expressions;
mod finish;
mod functions;
mod indexed;
mod infer;
mod instances;
mod intrinsics;
mod locals;
mod loops;
mod operators;
mod overloads;
mod patterns;
mod pinning;
mod places;
mod probe;
mod reflection;
mod routes;
mod templates;
mod typed;
mod views;

pub(crate) use closures::CLOSURE_HELP;
pub(crate) use finish::{size_problems, too_large_problem};
pub use instances::instance_problem;
pub use probe::{CURSOR, Probe, probe};
pub(crate) use routes::{Leg, Route};
use rustc_hash::FxHashMap;
pub use typed::*;

use self::control::Region;
use self::infer::{Constraint, Variable};
use self::locals::InScope;
use crate::db::Db;
use crate::diagnostics::{Code, Problem, Report, count};
use crate::evaluate::Expander;
use crate::form::{Form, Group, Name, Pos};
use crate::items::{Def, ItemKind};
use crate::names::Names;
use crate::types::{self, Instance, Ty, signature};

/// How the error for a definition in an expression ends. An evaluation takes it to mean that it was given definitions.
pub(crate) const ONLY_AT_TOP_LEVEL: &str = "must be at the top level of a file";

fn cyclic(db: &dyn Db, _: salsa::Id, instance: Instance) -> Body {
    Body {
        report: Report::of(types::depends_on_itself(db, instance.def(db))),
        ..Body::default()
    }
}

/// Depends on its own form and on the signatures of what it names; on a body only through a macro or a constant.
#[salsa::tracked(cycle_result = cyclic)]
pub fn body(db: &dyn Db, instance: Instance) -> Body {
    check(db, instance, instance.def(db).contents(db), |_| {})
        .map_or_else(Body::default, Checker::finish)
}

/// Each macro call in a definition, with what it expands to.
pub fn expansions(db: &dyn Db, def: Def) -> Vec<(Form, Form)> {
    let keep = |checker: &mut Checker| checker.expansions = Some(Vec::new());
    let checker = check(db, Instance::template(db, def), def.contents(db), keep);
    checker
        .and_then(|checker| checker.expansions)
        .unwrap_or_default()
}

/// `rest` is the forms after the definition's name and docstring.
fn check<'db>(
    db: &'db dyn Db,
    instance: Instance,
    rest: &[Form],
    prepare: impl FnOnce(&mut Checker),
) -> Option<Checker<'db>> {
    let def = instance.def(db);
    let signature = signature(db, def);
    let forms = signature.body_start.and_then(|start| rest.get(start..));
    let forms = forms.filter(|forms| !forms.is_empty() || def.kind(db) != ItemKind::Global)?;
    let arguments = instance.arguments(db);
    let mut checker = Checker::new(
        db,
        def,
        signature
            .generics
            .iter()
            .copied()
            .zip(arguments.iter().copied())
            .collect(),
    );
    prepare(&mut checker);
    checker.is_main = def.name(db) == "main" && def.kind(db).is_function();
    checker.warns &= arguments.iter().all(|&argument| argument == Ty::ERROR);
    let result = signature.result.map_or_else(
        || checker.variable(Constraint::Anything),
        |ty| ty.substitute(arguments),
    );
    let parameters = signature
        .parameters
        .iter()
        .map(|p| (p.symbol, p.at, p.ty.substitute(arguments)))
        .collect();
    checker.part(PartKind::Entry, parameters, result, def.name_pos(db), forms);
    Some(checker)
}

/// What the place where an expression stands asks of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Want {
    /// Its value is dropped, so its branches need not agree.
    Nothing,
    Any,
    Type(Ty),
}

/// What may stand in a place besides an ordinary expression. It passes through a macro call.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Allowed {
    #[default]
    Nothing,
    Defer,
    Captures,
}

pub(crate) struct Checker<'db> {
    db: &'db dyn Db,
    pub names: Names<'db>,
    body: Body,
    expander: Expander<'db>,
    /// Kept only when they are to be shown.
    expansions: Option<Vec<(Form, Form)>>,
    /// Whether an editor's cursor is still to be met, and what was known there.
    seeks_cursor: bool,
    probe: Option<Probe>,
    variables: Vec<Variable>,
    /// The innermost local of each name and mark.
    visible: FxHashMap<(Name, u32), LocalId>,
    scope: Vec<InScope>,
    /// What an exit from here would leave, innermost last.
    regions: Vec<Region>,
    part: u32,
    allowed: Allowed,
    depth: usize,
    assignments: u32,
    /// The index of the latest written form to be checked.
    latest: u32,
    /// A hash of the forms checked so far, leaving out those that a resumed frame runs anew.
    history: u64,
    boundaries: u32,
    /// The expressions of each round of an `each-field`, innermost first, with its field.
    field_rounds: Vec<(std::ops::Range<usize>, String)>,
    is_main: bool,
    warns: bool,
}

impl<'db> Checker<'db> {
    pub fn new(db: &'db dyn Db, def: Def, type_variables: Vec<(Name, Ty)>) -> Checker<'db> {
        Checker {
            db,
            names: Names {
                type_variables,
                ..Names::new(db, def)
            },
            body: Body::default(),
            expander: Expander::new(db),
            expansions: None,
            seeks_cursor: false,
            probe: None,
            variables: Vec::new(),
            visible: FxHashMap::default(),
            scope: Vec::new(),
            regions: Vec::new(),
            part: 0,
            allowed: Allowed::Nothing,
            depth: 0,
            assignments: 0,
            latest: 0,
            history: 0,
            boundaries: 0,
            field_rounds: Vec::new(),
            is_main: false,
            warns: !def.is_library(db),
        }
    }

    /// Checks a lone expression as a function with no parameters. `outer` are locals that it may capture.
    pub fn expression(mut self, form: &Form, ty: Option<Ty>, outer: Option<&[(Name, Ty)]>) -> Body {
        self.warns = false;
        let result = ty.unwrap_or_else(|| self.variable(Constraint::Anything));
        let symbol = |name| crate::form::Symbol {
            name,
            home: None,
            mark: 0,
        };
        let parameters = outer
            .unwrap_or_default()
            .iter()
            .map(|&(name, ty)| (symbol(name), form.at, ty))
            .collect();
        let kind = if outer.is_some() {
            PartKind::Evaluation
        } else {
            PartKind::Entry
        };
        self.part(
            kind,
            parameters,
            result,
            form.at,
            std::slice::from_ref(form),
        );
        self.finish()
    }

    fn add(&mut self, kind: ExprKind, ty: Ty, at: Pos) -> ExprId {
        self.assignments += u32::from(matches!(
            kind,
            ExprKind::Set { .. } | ExprKind::Update { .. }
        ));
        self.body.exprs.push(Expr {
            kind,
            ty,
            at,
            assignments: self.assignments,
        });
        ExprId(self.body.exprs.len() as u32 - 1)
    }

    fn wrong(&mut self, at: Pos) -> ExprId {
        self.add(ExprKind::Error, Ty::ERROR, at)
    }

    fn error(&mut self, code: Code, at: Pos, message: impl Into<String>) -> &mut Problem {
        self.names.report.error(code, at, message)
    }

    fn refuse(
        &mut self,
        code: Code,
        at: Pos,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> ExprId {
        self.error(code, at, message).help(help);
        self.wrong(at)
    }

    /// Reports a special form of the wrong shape, and shows the right one.
    fn malformed(&mut self, form: &Form, what: &str, example: &str) -> ExprId {
        self.names
            .expected(form, what)
            .help(format!("write it like `{example}`"));
        self.wrong(form.at)
    }

    /// Reports a call with the wrong number of arguments.
    fn wrong_count(&mut self, form: &Form, wanted: &str, example: &str) -> ExprId {
        let [head, arguments @ ..] = form.children() else {
            return self.wrong(form.at);
        };
        let message = format!("`{head}` takes {wanted}, but is given {}", arguments.len());
        self.refuse(
            Code::Arity,
            form.at,
            message,
            format!("write it like `{example}`"),
        )
    }

    /// The arguments of a call, if there are `N`.
    fn exactly<'f, const N: usize>(
        &mut self,
        form: &'f Form,
        example: &str,
    ) -> Result<&'f [Form; N], ExprId> {
        form.children()[1..]
            .try_into()
            .map_err(|_| self.wrong_count(form, &count(N, "argument"), example))
    }

    /// Checks forms whose context is lost, for the mistakes in them and the names that they use.
    fn check_loosely(&mut self, forms: &[Form]) {
        for form in forms {
            match form.items_of(Group::Map) {
                Some(items) => self.check_loosely(items),
                None => drop(self.expr(form, Want::Type(Ty::ERROR))),
            }
        }
    }
}
