//! Ends a check: decides the last types, and does what had to wait for them.

use rustc_hash::FxHashSet;

use super::{Body, Callee, Checker, Constraint, ExprKind, LocalKind, Variable};
use crate::db::Db;
use crate::diagnostics::{Code, Problem};
use crate::form::{Literal, Pos};
use crate::items::Operator;
use crate::library::known;
use crate::types::{Instance, LayoutError, MAX_TYPE_BYTES, MAX_TYPE_WEIGHT, Ty, TyKind, extent};

/// More than any thread's stack, and small enough that offsets in a frame fit 31 bits.
const MAX_LOCAL_BYTES: u64 = 1 << 28;

impl Checker<'_> {
    pub(super) fn finish(mut self) -> Body {
        self.decide_open_variables();
        let mut instances = FxHashSet::default();
        for index in 0..self.body.exprs.len() {
            self.body.exprs[index].ty = self.settle(self.body.exprs[index].ty);
            let mut kind = std::mem::replace(&mut self.body.exprs[index].kind, ExprKind::Error);
            let ty = self.body.exprs[index].ty;
            let at = self.body.exprs[index].at;
            let needed = self
                .finish_expr(&mut kind, ty, at)
                .filter(|callee| !callee.types.iter().any(|ty| ty.has_error()));
            if let Some(callee) = needed {
                let instance = Instance::new(self.db, callee.def, &callee.types[..]);
                if instances.insert(instance) {
                    self.body.instances.push((instance, at));
                    let mut rounds = self.field_rounds.iter();
                    if let Some((_, field)) = rounds.find(|(exprs, _)| exprs.contains(&index)) {
                        self.body.field_instances.push((instance, field.clone()));
                    }
                }
            }
            self.body.exprs[index].kind = kind;
        }
        for index in 0..self.body.locals.len() {
            self.body.locals[index].ty = self.settle(self.body.locals[index].ty);
        }
        for index in 0..self.body.parts.len() {
            self.body.parts[index].result = self.settle(self.body.parts[index].result);
        }
        self.check_sizes();
        self.check_closures();
        if !self.names.report.has_errors() && !self.names.def.is_library(self.db) {
            self.check_views();
        }
        if self.warns && !self.names.report.has_errors() {
            self.warn_of_unused_locals();
        }
        self.body.exprs.shrink_to_fit();
        self.body.locals.shrink_to_fit();
        self.body.parts.shrink_to_fit();
        self.names.report.references.shrink_to_fit();
        Body {
            report: self.names.report,
            ..self.body
        }
    }

    fn decide_open_variables(&mut self) {
        for index in 0..self.variables.len() {
            let Variable::Open(constraint) = self.variables[index] else {
                continue;
            };
            self.variables[index] = Variable::Bound(match constraint {
                Constraint::Number { .. } => continue,
                Constraint::Anything => Ty::UNIT,
                Constraint::Nullable => Ty::UNIT.pointer(),
                // Its keywords report themselves.
                Constraint::Enum => Ty::NEVER,
                Constraint::Required(at) => {
                    if !self.names.report.has_errors()
                        && !self
                            .names
                            .type_variables
                            .iter()
                            .any(|(_, ty)| ty.has_error())
                    {
                        self.error(
                            Code::CannotInfer,
                            at,
                            "nothing here says which type this is for",
                        )
                        .help("give it a context with `(the T …)`");
                    }
                    Ty::ERROR
                }
            });
        }
    }

    /// Gives the generic function that the expression needs, if any.
    fn finish_expr(&mut self, kind: &mut ExprKind, ty: Ty, at: Pos) -> Option<Callee> {
        match kind {
            ExprKind::Number(literal) if ty.is_number() && ty.bits_of(*literal).is_none() => {
                let range = ty
                    .range()
                    .map(|(low, high)| format!(", which holds {low} to {high}"))
                    .unwrap_or_default();
                let problem = self.names.report.error(
                    Code::LiteralOutOfRange,
                    at,
                    format!("{literal} does not fit `{}`{range}", ty.show(self.db)),
                );
                problem.help(
                    "use a type that holds it, as in `(the u64 …)`, or convert it, which wraps",
                );
            }
            ExprKind::Keyword(name) => match ty.members(self.db) {
                Some(members) => {
                    let index = self.member_index(ty, *name, ":", at)?;
                    let (_, value, _) = members[index as usize];
                    *kind = ExprKind::Number(Literal::integer(value.into()));
                }
                None if ty == Ty::NEVER => {
                    let problem = self.error(
                        Code::TypeMismatch,
                        at,
                        format!("nothing here says which enum `:{name}` belongs to"),
                    );
                    problem.help(format!("name the enum, as in `Key.{name}`"));
                }
                None => {}
            },
            ExprKind::Array(_) | ExprKind::Construct { .. } => {
                self.names.report.sized.push((at, ty))
            }
            ExprKind::Call(callee, _) | ExprKind::Function(callee) | ExprKind::Callback(callee)
                if !callee.types.is_empty() =>
            {
                for ty in &mut callee.types {
                    *ty = self.settle(*ty);
                }
                if !callee.types.iter().any(|ty| ty.is_too_complex()) {
                    return Some(callee.clone());
                }
                let problem = self.error(
                    Code::Limit,
                    at,
                    format!("this needs a type made of over {MAX_TYPE_WEIGHT} types"),
                );
                problem.help("a generic function cannot call itself with an ever larger type");
            }
            ExprKind::Compare(Operator::Equal | Operator::NotEqual, operands) => {
                let ty = self.body[operands[0]].ty;
                let is_plain = ty.is_silent() || ty.scalar(self.db).is_some();
                return (!is_plain).then(|| Callee {
                    def: known(self.db).equal,
                    types: [ty].into(),
                });
            }
            &mut ExprKind::Signal {
                condition,
                is_error: true,
            } if !self.body[condition].ty.is_silent() => {
                return Some(Callee {
                    def: known(self.db).write_value,
                    types: [self.body[condition].ty].into(),
                });
            }
            _ => {}
        }
        None
    }

    fn check_sizes(&mut self) {
        let mut sized = std::mem::take(&mut self.names.report.sized);
        for (_, ty) in &mut sized {
            *ty = self.settle(*ty);
        }
        self.names
            .report
            .problems
            .extend(size_problems(self.db, &sized));
        let mut total = 0;
        for local in self
            .body
            .locals
            .iter()
            .filter(|local| local.kind != LocalKind::Parameter && local.alias.is_none())
        {
            if matches!(local.ty.kind(), TyKind::Array(..) | TyKind::Named(..)) {
                total += extent(self.db, local.ty).map_or(0, |(size, _)| u64::from(size));
            }
            if total > MAX_LOCAL_BYTES {
                let problem = self.names.report.error(
                    Code::Limit,
                    local.at,
                    format!(
                        "this function's locals take over {} MB",
                        MAX_LOCAL_BYTES >> 20
                    ),
                );
                problem.help("keep a large value in a global or a `Vec`");
                break;
            }
        }
    }

    fn warn_of_unused_locals(&mut self) {
        for local in &self.body.locals {
            let is_declared = matches!(local.kind, LocalKind::Variable | LocalKind::Matched)
                && local.written
                && local.at.via.is_none();
            if is_declared && !local.used && !local.name.starts_with('_') {
                let problem = self.names.report.warn(
                    Code::UnusedLocal,
                    local.at,
                    format!("`{}` is never used", local.name),
                );
                problem.help("remove it, or start its name with `_`").fix =
                    Some(crate::diagnostics::Fix::Replace(format!("_{}", local.name)));
            }
        }
    }
}

/// A problem for each of `types` that is too large, though its parts are not.
pub fn size_problems(db: &dyn Db, types: &[(Pos, Ty)]) -> Vec<Problem> {
    let mut seen = FxHashSet::default();
    let is_own_fault =
        |ty: Ty| !matches!(ty.kind(), TyKind::Named(_, arguments) if arguments.is_empty());
    let too_large = types.iter().filter(|&&(_, ty)| {
        is_own_fault(ty) && seen.insert(ty) && extent(db, ty) == Err(LayoutError::TooLarge)
    });
    too_large
        .map(|&(at, ty)| too_large_problem(&ty.show(db), at))
        .collect()
}

pub fn too_large_problem(name: &str, at: Pos) -> Problem {
    Problem::new(
        Code::Limit,
        at,
        format!("`{name}` is over {} GB", MAX_TYPE_BYTES >> 30),
    )
    .with_help("keep that much in a `Vec`")
}
