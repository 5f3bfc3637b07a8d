//! Quoting, and the functions on forms.

use super::{Checker, ExprId, ExprKind, Want};
use crate::diagnostics::{Code, count};
use crate::evaluate::is_hole;
use crate::form::{Form, Group};
use crate::items::FormOperation;
use crate::types::Ty;

impl Checker<'_> {
    pub(super) fn template(&mut self, form: &Form) -> ExprId {
        let mut holes = Vec::new();
        if let Some([inner]) = form.items_of(Group::Template) {
            if inner.items_of(Group::Splice).is_some() {
                return self.refuse(
                    Code::MisplacedForm,
                    inner.at,
                    "`~@` needs a list or vector to splice into",
                    "write `(do ~@forms)`",
                );
            }
            self.find_holes(inner, 1, &mut holes);
        }
        self.body.uses_forms.get_or_insert(form.at);
        self.body.templates.push(form.clone());
        self.add(
            ExprKind::Template(self.body.templates.len() as u32 - 1, holes.into()),
            Ty::FORM,
            form.at,
        )
    }

    /// `level` counts the templates around `form` that no `~` has undone.
    fn find_holes(&mut self, form: &Form, level: u32, holes: &mut Vec<ExprId>) {
        match is_hole(form, level) {
            Ok(inner) if form.items_of(Group::Splice).is_some() => {
                let forms = self.expr(inner, Want::Type(Ty::FORM.slice()));
                holes.push(self.add(
                    ExprKind::Form(FormOperation::FromForms, [forms].into()),
                    Ty::FORM,
                    form.at,
                ));
            }
            Ok(inner) => holes.push(self.as_form(inner)),
            Err(level) => {
                // What a name here means is settled on expansion, but an editor wants it now.
                if let Some(symbol) = form.symbol().filter(|_| self.warns) {
                    self.names.find(symbol, form.at).ok();
                }
                for child in form.children() {
                    self.find_holes(child, level, holes);
                }
            }
        }
    }

    fn as_form(&mut self, form: &Form) -> ExprId {
        let (id, ty) = self.settled(form);
        let (operation, wide) = match ty {
            _ if ty == Ty::FORM => return id,
            _ if ty.is_signed() => (FormOperation::FromSigned, Ty::I64),
            _ if ty.is_integer() => (FormOperation::FromUnsigned, Ty::U64),
            _ if ty.is_float() => (FormOperation::FromFloat, Ty::F64),
            _ if ty == Ty::BOOL => (FormOperation::FromBool, ty),
            _ if ty == Ty::STRING => (FormOperation::FromString, ty),
            _ => {
                return self.needs(
                    id,
                    "~",
                    "a `Form`, number, string or `bool` (`~@` splices several forms)",
                );
            }
        };
        let id = self.add(ExprKind::Convert(id), wide, form.at);
        self.add(ExprKind::Form(operation, [id].into()), Ty::FORM, form.at)
    }

    pub(super) fn form_operation(&mut self, operation: FormOperation, form: &Form) -> ExprId {
        let (parameters, result): (&[(&str, Ty)], Ty) = match operation {
            FormOperation::Items => (&[("form", Ty::FORM)], Ty::FORM.slice()),
            FormOperation::Name | FormOperation::String | FormOperation::Text => {
                (&[("form", Ty::FORM)], Ty::STRING)
            }
            FormOperation::Int => (&[("form", Ty::FORM)], Ty::I64),
            FormOperation::Symbol => (&[("name", Ty::STRING)], Ty::FORM),
            FormOperation::SymbolIn => (&[("literal", Ty::FORM), ("name", Ty::STRING)], Ty::FORM),
            FormOperation::Gensym => (&[], Ty::FORM),
            FormOperation::Error => (&[("form", Ty::FORM), ("why", Ty::STRING)], Ty::NEVER),
            _ => (&[("form", Ty::FORM)], Ty::BOOL),
        };
        let forms = &form.children()[1..];
        if forms.len() != parameters.len() {
            let names: String = parameters
                .iter()
                .map(|&(name, _)| format!(" {}", name))
                .collect();
            return self.wrong_count(
                form,
                &count(parameters.len(), "argument"),
                &format!("({}{names})", operation.name()),
            );
        }
        self.body.uses_forms.get_or_insert(form.at);
        let arguments = forms
            .iter()
            .zip(parameters)
            .map(|(form, parameter)| self.expr(form, Want::Type(parameter.1)))
            .collect();
        self.add(ExprKind::Form(operation, arguments), result, form.at)
    }
}
