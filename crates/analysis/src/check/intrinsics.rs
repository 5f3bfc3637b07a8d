//! The forms that only the library has, with which it prints, compares and stores values of any type.

use super::{Allowed, Checker, Constraint, ExprId, ExprKind, LocalKind, Pattern, Want};
use crate::diagnostics::Code;
use crate::form::{Form, Pos};
use crate::items::Intrinsic;
use crate::library::known;
use crate::types::{Convention, Shape, Ty, TyKind};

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
            (Intrinsic::TypeCase, [ty, arms @ ..]) => {
                return Ok(self.type_case(form, ty, arms, want));
            }
            (Intrinsic::EachField, [names, body @ ..]) => {
                return Ok(self.each_field(names.children(), body, at));
            }
            (Intrinsic::TypeError, [text, types @ ..]) => {
                let mut message = text
                    .string()
                    .map(|text| text.to_string())
                    .unwrap_or_default();
                for ty in types {
                    message = message.replacen(
                        "{}",
                        &format!("`{}`", self.names.ty(ty).show(self.db)),
                        1,
                    );
                }
                self.error(Code::TypeMismatch, at, message);
                return Err(self.wrong(at));
            }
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
            (Intrinsic::Closure, [function]) => {
                self.allowed = Allowed::Captures;
                return Ok(self.expr(function, want));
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
            (Intrinsic::CaseIndex, _) => (vec![any], Ty::I32),
            (Intrinsic::Address, _) => (vec![any], Ty::U64),
            (Intrinsic::SliceFrom, _) => (vec![any.pointer(), Ty::I64], any.slice()),
            (Intrinsic::Context, _) => (vec![], Ty::named(known.context, []).pointer()),
            (Intrinsic::Transfer, _) => (vec![any.pointer()], Ty::NEVER),
            (Intrinsic::OutOfLine | Intrinsic::Unlikely, _) => (vec![], Ty::UNIT),
            (Intrinsic::Attention, _) => (vec![], Ty::I32.pointer()),
            (
                Intrinsic::IsDevBuild
                | Intrinsic::IsWasm
                | Intrinsic::IsCompileTime
                | Intrinsic::HandlesSignals,
                _,
            ) => (vec![], Ty::BOOL),
            _ => return Err(self.malformed(form, "other arguments", word)),
        };
        if parameters.len() + 1 != form.children().len() {
            return Err(self.malformed(form, "other arguments", word));
        }
        let arguments = form.children()[1..]
            .iter()
            .zip(parameters)
            .map(|(form, ty)| self.expr(form, Want::Type(ty)))
            .collect();
        Ok(self.add(ExprKind::Intrinsic(intrinsic, arguments), result, at))
    }

    fn case_count(&self, ty: Ty) -> u32 {
        if let Some((_, Shape::Union(cases), _)) = ty.declared(self.db) {
            cases.len() as u32
        } else {
            0
        }
    }

    fn type_case(&mut self, form: &Form, ty: &Form, arms: &[Form], want: Want) -> ExprId {
        let ty = self.names.ty(ty);
        if self.is_broken(ty) {
            return self.wrong(form.at);
        }
        let outer = self.names.type_variables.len();
        let chosen = arms.as_chunks().0.iter().find(|[pattern, _]| {
            self.names.type_variables.truncate(outer);
            self.type_fits(pattern, ty)
        });
        let id = match chosen {
            Some([_, result]) => self.expr(result, want),
            None => self.refuse(
                Code::TypeMismatch,
                form.at,
                format!("this does not work on `{}`", ty.show(self.db)),
                "use another type",
            ),
        };
        self.names.type_variables.truncate(outer);
        id
    }

    /// Whether `ty` fits a pattern, whose new type variables this binds.
    fn type_fits(&mut self, pattern: &Form, ty: Ty) -> bool {
        let shape = ty.declared(self.db).map(|(_, shape, _)| shape);
        if let Some(keyword) = pattern.keyword() {
            return match keyword.as_str() {
                "signed" => ty.is_signed(),
                "unsigned" => ty.is_integer() && !ty.is_signed(),
                "float" => ty.is_float(),
                "struct" => matches!(shape, Some(Shape::Struct(_))),
                "union" => matches!(shape, Some(Shape::Union(_))),
                "enum" => matches!(shape, Some(Shape::Enum(_))),
                "array" => matches!(ty.kind(), TyKind::Array(..)),
                "fn" => matches!(
                    ty.kind(),
                    TyKind::Function(Convention::Flan | Convention::C, ..)
                ),
                other => other == "else",
            };
        } else if let Some((_, alternatives)) = pattern.call().filter(|(head, _)| head.name == "or")
        {
            return alternatives
                .iter()
                .any(|alternative| self.type_fits(alternative, ty));
        }
        let first = self.names.type_variables.len();
        let mut fresh = Vec::new();
        pattern.walk(&mut |part| fresh.extend(part.name().filter(|name| name.starts_with('$'))));
        for name in fresh {
            if self
                .names
                .type_variables
                .iter()
                .all(|&(known, _)| known != name)
            {
                let variable = self.variable(Constraint::Anything);
                self.names.type_variables.push((name, variable));
            }
        }
        let sized = self.names.report.sized.len();
        let wanted = self.names.ty(pattern);
        self.names.report.sized.truncate(sized);
        let fits = self.unify(wanted, ty);
        for index in first..self.names.type_variables.len() {
            self.names.type_variables[index].1 = self.settle(self.names.type_variables[index].1);
        }
        fits
    }

    /// `(each-field [name a x b y] body…)`, where `x` and `y` are places.
    fn each_field(&mut self, names: &[Form], body: &[Form], at: Pos) -> ExprId {
        let Some((label, pairs)) = names
            .split_first()
            .map(|(label, rest)| (label, rest.as_chunks().0))
        else {
            return self.wrong(at);
        };
        let values: Vec<(&Form, ExprId)> = pairs
            .iter()
            .map(|[name, value]| (name, self.settled(value).0))
            .collect();
        let Some((ty, shape)) = values
            .first()
            .map(|&(_, value)| self.type_of(value))
            .and_then(|ty| Some((ty, ty.declared(self.db)?.1)))
        else {
            return self.wrong(at);
        };
        let rounds = |this: &mut Self, case: Option<u32>| {
            let round = |(index, field): (u32, &crate::types::Field)| {
                let scope = this.scope.len();
                let mut aliases = vec![(
                    label,
                    this.add(ExprKind::String(field.name.as_str().into()), Ty::STRING, at),
                )];
                aliases.extend(
                    values
                        .iter()
                        .map(|&(name, value)| (name, this.field_by_index(value, case, index, at))),
                );
                for (name, place) in aliases {
                    let local = this.bind_name(name, this.type_of(place), LocalKind::Matched);
                    this.local_mut(local).alias = Some(place);
                }
                let round = this.block(body, Want::Nothing, at);
                this.leave_scope(scope);
                round
            };
            let rounds = (0..).zip(shape.fields(case)).map(round).collect();
            this.add(ExprKind::Block(rounds), Ty::UNIT, at)
        };
        match self.case_count(ty) {
            0 => rounds(self, None),
            cases => {
                let arms = (0..cases)
                    .map(|case| (Pattern::Case(case, [].into()), rounds(self, Some(case))))
                    .collect();
                self.add(
                    ExprKind::Match {
                        value: values[0].1,
                        arms,
                    },
                    Ty::UNIT,
                    at,
                )
            }
        }
    }
}
