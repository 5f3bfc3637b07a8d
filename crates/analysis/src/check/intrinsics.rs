//! The forms with which the library prints, compares and stores values of any type.

use super::{Allowed, Checker, Constraint, ExprId, ExprKind, LocalKind, Pattern, Region, Want};
use crate::diagnostics::count;
use crate::form::{Form, Pos};
use crate::items::Intrinsic;
use crate::library::known;
use crate::types::{Ty, TyKind, blank_is_zero};

impl Checker<'_> {
    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        form: &Form,
        want: Want,
    ) -> Result<ExprId, ExprId> {
        let at = form.at;
        let word = intrinsic.name();
        let known = known(self.db);
        let any = self.variable(Constraint::Anything);
        let (parameters, result) = match (intrinsic, &form.children()[1..]) {
            (Intrinsic::TypeCase, _) => return Ok(self.type_case(form, want)),
            (Intrinsic::EachField | Intrinsic::EachFieldPtr, _) => {
                return Ok(self.each_field(intrinsic, form));
            }
            (Intrinsic::EachCase, _) => return Ok(self.each_case(form)),
            (Intrinsic::WithPlace, _) => return Ok(self.with_place(form, want)),
            (Intrinsic::TypeError, _) => return Ok(self.type_error(form)),
            (Intrinsic::TypeName | Intrinsic::TypeInfo | Intrinsic::AlignOf, [ty]) => {
                let ty = self.names.ty(ty);
                let name = || {
                    ty.declared(self.db).map_or_else(
                        || ty.show(self.db),
                        |(def, ..)| def.name(self.db).to_string(),
                    )
                };
                let (kind, result) = match intrinsic {
                    Intrinsic::TypeName => (ExprKind::String(name().into()), Ty::STRING),
                    Intrinsic::TypeInfo => (
                        ExprKind::TypeInfo(ty),
                        Ty::named(known.type_info, []).pointer(),
                    ),
                    _ => (ExprKind::AlignOf(ty), Ty::I64),
                };
                return Ok(self.add(kind, result, at));
            }
            (Intrinsic::CaseName, [value]) => {
                let (value, ty) = self.settled(value);
                let arms = (0..self.case_count(ty))
                    .map(|case| (Pattern::Case(case, [].into()), ty.case_label(self.db, case)))
                    .collect();
                return Ok(self.choose_text(value, arms, at));
            }
            (Intrinsic::Insist, [name, test, failure]) => {
                return Ok(self.insist(name, test, failure, at));
            }
            (Intrinsic::Blank, [ty]) => {
                let ty = self.names.ty(ty);
                return Ok(self.add(ExprKind::Blank, ty, at));
            }
            (Intrinsic::IsBlankZero, [ty]) => {
                let ty = self.names.ty(ty);
                let is_zero = blank_is_zero(self.db, ty);
                return Ok(self.add(ExprKind::Bool(is_zero), Ty::BOOL, at));
            }
            (Intrinsic::Closure, [function]) => {
                self.allowed = Allowed::Captures;
                return Ok(self.expr(function, want));
            }
            (Intrinsic::InParallel, forms) => {
                let check = |this: &mut Self| this.block(forms, Want::Nothing, at);
                let (body, _) = self.within(Region::Parallel, check);
                return Ok(body);
            }
            (Intrinsic::DataOf, [view]) => {
                let (view, ty) = self.settled(view);
                let element = ty
                    .element(self.db)
                    .filter(|_| !matches!(ty.kind(), TyKind::Array(..)));
                let element = element.ok_or_else(|| self.needs(view, word, "a slice or string"))?;
                return Ok(self.add(
                    ExprKind::Intrinsic(intrinsic, [view].into()),
                    element.pointer(),
                    at,
                ));
            }
            (Intrinsic::Reinterpret, [ty, value]) => {
                let ty = self.names.ty(ty);
                let value = self.settled(value).0;
                return Ok(self.add(ExprKind::Intrinsic(intrinsic, [value].into()), ty, at));
            }
            (Intrinsic::Offset, [pointer, count]) => {
                let arguments = [
                    self.expr(pointer, Want::Type(any.pointer())),
                    self.integer(count, word),
                ];
                return Ok(self.add(
                    ExprKind::Intrinsic(intrinsic, arguments.into()),
                    any.pointer(),
                    at,
                ));
            }
            (Intrinsic::AtomicLoad, _) => (vec![any.pointer()], any),
            (Intrinsic::AtomicAdd | Intrinsic::AtomicSwap, _) => (vec![any.pointer(), any], any),
            (Intrinsic::AtomicCompareSwap, _) => (vec![any.pointer(), any, any], any),
            (Intrinsic::CaseIndex, _) => (vec![any], Ty::I32),
            (Intrinsic::Address, _) => (vec![any], Ty::U64),
            (Intrinsic::SliceFrom, _) => (vec![any.pointer(), Ty::I64], any.slice()),
            (Intrinsic::Context, _) => (vec![], Ty::named(known.context, []).pointer()),
            (Intrinsic::Transfer, _) => (vec![any.pointer()], Ty::NEVER),
            (Intrinsic::OutOfLine | Intrinsic::Unlikely | Intrinsic::Pause, _) => {
                (vec![], Ty::UNIT)
            }
            (Intrinsic::Attention, _) => (vec![], Ty::I32.pointer()),
            (
                Intrinsic::IsDevBuild
                | Intrinsic::IsWasm
                | Intrinsic::IsCompileTime
                | Intrinsic::HandlesSignals
                | Intrinsic::HasThreads,
                _,
            ) => (vec![], Ty::BOOL),
            _ => return Err(self.wrong_count(form, "other arguments", &format!("({word} T)"))),
        };
        if parameters.len() + 1 != form.children().len() {
            return Err(self.wrong_count(
                form,
                &count(parameters.len(), "argument"),
                &format!("({word})"),
            ));
        }
        let arguments = form.children()[1..]
            .iter()
            .zip(parameters)
            .map(|(form, ty)| self.expr(form, Want::Type(ty)))
            .collect();
        Ok(self.add(ExprKind::Intrinsic(intrinsic, arguments), result, at))
    }

    /// The comparison is checked as any other, so that each literal still takes its type from the other side.
    fn insist(&mut self, name: &Form, test: &Form, failure: &Form, at: Pos) -> ExprId {
        let comparison = self.expr(test, Want::Type(Ty::BOOL));
        let ty = match &self.body[comparison].kind {
            ExprKind::Compare(_, operands) => self.type_of(operands[0]),
            _ => Ty::ERROR,
        };
        let scope = self.scope.len();
        let operands = self.bind_name(name, ty.pointer().slice(), LocalKind::Matched);
        let failure = self.expr(failure, Want::Nothing);
        self.leave_scope(scope);
        let kind = ExprKind::Insist {
            comparison,
            operands,
            failure,
        };
        self.add(kind, Ty::UNIT, at)
    }
}
