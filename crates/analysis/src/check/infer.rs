//! Type variables and unification.
//!
//! A literal starts as a variable that remembers what it may become. Context decides it if it can, and otherwise it
//! takes its default as soon as its type is needed. A `let` does not need it, so the local's uses may still decide.

use std::cell::RefCell;

use super::{Checker, ExprId, ExprKind, Want};
use crate::diagnostics::{Code, Fix};
use crate::form::{Literal, Pos};
use crate::types::{Convention, Ty, TyKind};

#[derive(Clone, Copy)]
pub(super) enum Variable {
    Bound(Ty),
    Open(Constraint),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Constraint {
    /// If nothing decides, `Unit` will do, as for the `T` of a `None` that is only printed.
    Anything,
    /// A type argument of the call at this place, which something must decide.
    Required(Pos),
    Number {
        default: NumberDefault,
        integer: bool,
        /// It is a local's, whose default a character beside it does not change.
        is_local: bool,
    },
    Enum,
    Nullable,
}

/// When two literals meet, the later of these wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NumberDefault {
    I64,
    U8,
    F64,
}

impl NumberDefault {
    pub fn ty(self) -> Ty {
        match self {
            NumberDefault::I64 => Ty::I64,
            NumberDefault::U8 => Ty::U8,
            NumberDefault::F64 => Ty::F64,
        }
    }
}

impl Constraint {
    pub const INTEGER: Constraint = Constraint::Number {
        default: NumberDefault::I64,
        integer: true,
        is_local: false,
    };
    pub const NUMBER: Constraint = Constraint::Number {
        default: NumberDefault::I64,
        integer: false,
        is_local: false,
    };

    fn merge(self, other: Constraint) -> Option<Constraint> {
        use Constraint::*;
        match (self, other) {
            (Anything, _) | (_, Anything)
                if matches!(self, Required(_)) || matches!(other, Required(_)) =>
            {
                Some(Anything)
            }
            (Anything | Required(_), kept) | (kept, Anything | Required(_)) => Some(kept),
            (
                Number {
                    default: a,
                    integer: a_integer,
                    is_local: a_is_local,
                },
                Number {
                    default: b,
                    integer: b_integer,
                    is_local: b_is_local,
                },
            ) => {
                let default = match (a_is_local, b_is_local) {
                    (true, false) if b != NumberDefault::F64 => a,
                    (false, true) if a != NumberDefault::F64 => b,
                    _ => a.max(b),
                };
                let integer = a_integer || b_integer;
                (!integer || default != NumberDefault::F64).then_some(Number {
                    default,
                    integer,
                    is_local: a_is_local || b_is_local,
                })
            }
            _ => (self == other).then_some(self),
        }
    }
}

impl Checker<'_> {
    pub(super) fn variable(&mut self, constraint: Constraint) -> Ty {
        thread_local! {
            static INTERNED: RefCell<Vec<Ty>> = const { RefCell::new(Vec::new()) };
        }
        let index = self.variables.len();
        self.variables.push(Variable::Open(constraint));
        INTERNED.with_borrow_mut(|interned| {
            interned.extend(
                (interned.len()..=index).map(|index| Ty::new(TyKind::Variable(index as u32))),
            );
            interned[index]
        })
    }

    pub(super) fn number(&mut self, literal: Literal, want: Want, at: Pos) -> ExprId {
        let default = match literal {
            Literal::Float(..) => NumberDefault::F64,
            Literal::Character(c) if c.is_ascii() => NumberDefault::U8,
            _ => NumberDefault::I64,
        };
        let known = self
            .wanted(want)
            .filter(|ty| ty.is_float() || ty.is_integer() && default != NumberDefault::F64);
        let ty = known.unwrap_or_else(|| {
            self.variable(Constraint::Number {
                default,
                integer: false,
                is_local: false,
            })
        });
        self.add(ExprKind::Number(literal), ty, at)
    }

    /// Follows a bound variable.
    pub(super) fn shallow(&self, mut ty: Ty) -> Ty {
        while let TyKind::Variable(index) = *ty.kind()
            && let Variable::Bound(next) = self.variables[index as usize]
        {
            ty = next;
        }
        ty
    }

    pub(super) fn type_of(&self, id: ExprId) -> Ty {
        self.shallow(self.body[id].ty)
    }

    pub(super) fn constraint(&self, ty: Ty) -> Option<(usize, Constraint)> {
        let TyKind::Variable(index) = *self.shallow(ty).kind() else {
            return None;
        };
        match self.variables[index as usize] {
            Variable::Open(constraint) => Some((index as usize, constraint)),
            Variable::Bound(_) => None,
        }
    }

    /// The type for a local, which stays open if it is a literal's.
    pub(super) fn type_for_local(&mut self, ty: Ty) -> Ty {
        if let Some((
            index,
            Constraint::Number {
                default, integer, ..
            },
        )) = self.constraint(ty)
        {
            self.variables[index] = Variable::Open(Constraint::Number {
                default,
                integer,
                is_local: true,
            });
        }
        self.settle_unless_local(ty)
    }

    /// For a use that any number can serve, and that so says nothing of a local's type.
    pub(super) fn settle_unless_local(&mut self, ty: Ty) -> Ty {
        match self.constraint(ty) {
            Some((_, Constraint::Number { is_local: true, .. })) => self.shallow(ty),
            _ => self.settle(ty),
        }
    }

    /// Whether a type is a number's, or is still to become one.
    pub(super) fn is_numeric(&self, ty: Ty) -> bool {
        self.shallow(ty).is_number()
            || matches!(self.constraint(ty), Some((_, Constraint::Number { .. })))
    }

    /// Gives the numeric literals in a type their defaults, and follows every bound variable.
    pub(super) fn settle(&mut self, ty: Ty) -> Ty {
        let ty = self.shallow(ty);
        match self.constraint(ty) {
            _ if !ty.has_variables() => ty,
            Some((index, Constraint::Number { default, .. })) => {
                let ty = default.ty();
                self.variables[index] = Variable::Bound(ty);
                ty
            }
            // Only an absurd type nests this deeply, and its parts may be shared so often that a walk never ends.
            _ if ty.is_too_complex() => Ty::ERROR,
            _ => ty.map(|part| self.settle(part)),
        }
    }

    fn occurs(&self, variable: Ty, ty: Ty) -> bool {
        let ty = self.shallow(ty);
        ty == variable
            || ty.has_variables() && ty.kind().parts().any(|part| self.occurs(variable, part))
    }

    pub(super) fn unify(&mut self, a: Ty, b: Ty) -> bool {
        let a = self.shallow(a);
        let b = self.shallow(b);
        if a == b {
            return true;
        }
        match (self.constraint(a), self.constraint(b)) {
            (Some((a_index, first)), Some((b_index, second))) => {
                let Some(merged) = first.merge(second) else {
                    return false;
                };
                // The newer points to the older, which keeps chains short when many literals join one type.
                let (newer, older, kept) = if a_index > b_index {
                    (a_index, b_index, b)
                } else {
                    (b_index, a_index, a)
                };
                self.variables[older] = Variable::Open(merged);
                self.variables[newer] = Variable::Bound(kept);
                true
            }
            (Some(open), None) => self.bind(a, open, b),
            (None, Some(open)) => self.bind(b, open, a),
            (None, None) => {
                if a == Ty::ERROR || b == Ty::ERROR {
                    let mut parts = a.kind().parts().chain(b.kind().parts());
                    return parts.all(|part| self.unify(part, Ty::ERROR));
                }
                a.kind().has_head_of(b.kind())
                    && a.kind()
                        .parts()
                        .zip(b.kind().parts())
                        .all(|(a, b)| self.unify(a, b))
            }
        }
    }

    fn bind(&mut self, variable: Ty, (index, constraint): (usize, Constraint), ty: Ty) -> bool {
        let fits = ty == Ty::ERROR
            || match constraint {
                Constraint::Anything | Constraint::Required(_) => !self.occurs(variable, ty),
                Constraint::Number {
                    default: NumberDefault::F64,
                    ..
                } => ty.is_float(),
                Constraint::Number { integer, .. } => ty.is_integer() || !integer && ty.is_float(),
                Constraint::Enum => ty.members(self.db).is_some() || self.is_broken(ty),
                Constraint::Nullable => ty.is_nullable() && !self.occurs(variable, ty),
            };
        if fits {
            self.variables[index] = Variable::Bound(ty);
        }
        fits
    }

    /// Whether a type's declaration has been reported as unusable.
    pub(super) fn is_broken(&self, ty: Ty) -> bool {
        ty == Ty::ERROR
            || matches!(
                ty.declared(self.db),
                Some((_, crate::types::Shape::Broken, _))
            )
    }

    /// Whether a type is, or can be made, one that meets `constraint`.
    pub(super) fn constrain(&mut self, ty: Ty, constraint: Constraint) -> bool {
        let ty = self.shallow(ty);
        if ty.is_silent()
            || ty.is_integer() && constraint == Constraint::INTEGER
            || ty.is_number() && constraint == Constraint::NUMBER
        {
            return true;
        }
        let variable = self.variable(constraint);
        self.unify(ty, variable)
    }

    /// Makes an expression fit a type, or reports that it does not.
    pub(super) fn coerce(&mut self, id: ExprId, wanted: Ty) -> ExprId {
        let found = self.type_of(id);
        let wanted = self.shallow(wanted);
        if found == wanted {
            return id;
        } else if found == Ty::NEVER {
            self.unify_if_undecided(wanted);
            return id;
        }
        let id = match (wanted.kind(), found.kind()) {
            (TyKind::Slice(_), TyKind::Array(..) | TyKind::Named(..) | TyKind::Ptr(_)) => {
                self.view(id).unwrap_or(id)
            }
            (
                TyKind::Function(Convention::Closure, ..),
                TyKind::Function(Convention::Flan, parameters, result),
            ) => {
                let closure = Ty::new(TyKind::Function(
                    Convention::Closure,
                    parameters.clone(),
                    *result,
                ));
                self.lend_function(id, closure)
            }
            _ => id,
        };
        if self.unify(self.body[id].ty, wanted) {
            return id;
        }
        self.mismatch(id, found, wanted)
    }

    /// A type argument that only a `Never` speaks for need not be decided.
    fn unify_if_undecided(&mut self, ty: Ty) {
        if let Some((index, Constraint::Required(_))) = self.constraint(ty) {
            self.variables[index] = Variable::Open(Constraint::Anything);
        }
    }

    fn mismatch(&mut self, id: ExprId, found: Ty, wanted: Ty) -> ExprId {
        let at = self.body[id].at;
        if found.is_closure() && matches!(wanted.kind(), TyKind::Function(Convention::Flan, ..)) {
            let message =
                "a `Closure` cannot become an `Fn`, which may outlive the locals that it borrows";
            return self.refuse(Code::ClosureEscapes, at, message, super::CLOSURE_HELP);
        }
        let found_text = self.describe(found);
        let wanted_text = self.describe(wanted);
        let mut message = format!("expected {wanted_text}, but this is {found_text}");
        if let (true, TyKind::Named(a, _), TyKind::Named(b, _)) =
            (found_text == wanted_text, found.kind(), wanted.kind())
        {
            let file = |def: &crate::items::Def| def.file(self.db).name(self.db);
            message = format!(
                "expected {wanted_text} from {}, but this is {found_text} from {}",
                file(b),
                file(a)
            );
        }
        let (help, fix) = self.mismatch_help(id, found, wanted);
        let is_consequence = self.is_broken(found) || self.is_broken(wanted);
        self.unify(found, Ty::ERROR);
        if !is_consequence {
            let problem = self.error(Code::TypeMismatch, at, message);
            problem.help = help;
            problem.fix = fix;
        }
        self.wrong(at)
    }

    fn mismatch_help(&self, id: ExprId, found: Ty, wanted: Ty) -> (Option<String>, Option<Fix>) {
        let known = crate::library::known(self.db);
        let is_number = self.is_numeric(found);
        let inside = |outer: Ty, inner: Ty| {
            outer
                .kind()
                .parts()
                .next()
                .is_some_and(|part| self.shallow(part) == inner)
        };
        let help = match (wanted.kind(), found.kind()) {
            _ if wanted.is_number() && is_number => {
                let name = wanted.show(self.db);
                return (
                    Some(format!(
                        "numbers never convert by themselves; write `({name} …)`"
                    )),
                    Some(Fix::Convert(name)),
                );
            }
            (TyKind::Bool, _) if is_number => {
                "a number is not a condition; compare it, as in `(!= n 0)`"
            }
            (TyKind::Bool, TyKind::Ptr(_)) => "a pointer is not a condition; write `(!= p nil)`",
            (TyKind::Ptr(_), _) if inside(wanted, found) => "take its address with `(addr …)`",
            (_, TyKind::Ptr(_)) if inside(found, wanted) => {
                "read what it points to with `(deref …)`"
            }
            (TyKind::Ptr(target), TyKind::Ptr(_)) if [Ty::U8, Ty::UNIT].contains(target) => {
                let cast = format!("(cast {} …)", wanted.show(self.db));
                return (
                    Some(format!(
                        "no pointer converts by itself, not even to C's `void *`; write `{cast}`"
                    )),
                    None,
                );
            }
            (_, TyKind::Named(def, _)) if *def == known.option => {
                "take the value out with `match`, `if-let`, `some` or `or-else`"
            }
            (TyKind::Named(def, _), _) if *def == known.option => {
                "an `Option` is `(Some …)` or `None`"
            }
            (TyKind::Slice(_), TyKind::String) => {
                "a string's bytes are read-only, so it is not a slice; take a `string`"
            }
            (TyKind::String, TyKind::Slice(_) | TyKind::CString) => {
                "view it as text with `(string …)`"
            }
            (TyKind::Function(Convention::C, ..), TyKind::Function(..)) => {
                "only the name of a `defn` can be given to C"
            }
            (_, TyKind::Unit) if matches!(self.body[id].kind, ExprKind::Loop(_)) => {
                "a loop has no value; put the result after it"
            }
            _ => return (None, None),
        };
        (Some(help.into()), None)
    }

    /// A type in backquotes, or in words if it is still open.
    pub(super) fn describe(&mut self, ty: Ty) -> String {
        match self.constraint(ty).map(|(_, constraint)| constraint) {
            Some(Constraint::Number {
                default: NumberDefault::F64,
                ..
            }) => "a float".into(),
            Some(Constraint::Number { integer: true, .. }) => "an integer".into(),
            Some(Constraint::Number { .. }) => "a number".into(),
            Some(Constraint::Enum) => "a keyword".into(),
            Some(Constraint::Nullable) => "`nil`".into(),
            Some(_) => "a value whose type is not known yet".into(),
            None => format!("`{}`", self.settle(ty).show(self.db)),
        }
    }

    /// Reports an operand that `what` cannot work on, unless there is nothing to say about it.
    pub(super) fn needs(&mut self, id: ExprId, what: &str, needed: &str) -> ExprId {
        let ty = self.type_of(id);
        let at = self.body[id].at;
        if ty == Ty::NEVER {
            return id;
        } else if !self.is_broken(ty) {
            let found = self.describe(ty);
            self.error(
                Code::TypeMismatch,
                at,
                format!("`{what}` needs {needed}, but this is {found}"),
            );
            self.unify(ty, Ty::ERROR);
        }
        self.wrong(at)
    }
}
