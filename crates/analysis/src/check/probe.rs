//! Checks a half-typed copy of a definition, to tell an editor what is known at its cursor.

use super::{Checker, Constraint, ExprId, ExprKind, Want};
use crate::db::Db;
use crate::form::{Form, Name};
use crate::items::Def;
use crate::types::{Instance, Ty};

/// The symbol that stands for the cursor. Its first character is for private use, so no source has it.
pub const CURSOR: &str = "\u{e000}cursor";

#[derive(Debug, Default)]
pub struct Probe {
    /// The locals that can be named there, innermost first.
    pub locals: Vec<(Name, Ty)>,
    /// The type that an expression or a pattern there should have.
    pub wanted: Option<Ty>,
    pub is_pattern: bool,
    /// The type of the first argument, if the cursor is the head of a call.
    pub operand: Option<Ty>,
}

/// Checks `form` in place of `def`'s own, which it must match up to the body. `None` if the cursor is in no body.
pub fn probe(db: &dyn Db, def: Def, form: &Form) -> Option<Probe> {
    let skipped = def.form(db).children().len() - def.contents(db).len();
    let rest = form.children().get(skipped..)?;
    let mut checker = super::check(db, Instance::template(db, def), rest, |checker| {
        checker.seeks_cursor = true
    })?;
    let mut probe = checker.probe.take()?;
    let types = probe
        .locals
        .iter_mut()
        .map(|(_, ty)| ty)
        .chain(&mut probe.wanted)
        .chain(&mut probe.operand);
    for ty in types {
        *ty = checker.settle(*ty);
    }
    Some(probe)
}

fn holds_cursor(form: &Form) -> bool {
    form.is_named(CURSOR) || form.children().iter().any(holds_cursor)
}

impl Checker<'_> {
    /// Checks an expression while the cursor has not been met.
    pub(super) fn seek(&mut self, form: &Form, want: Want) -> Result<ExprId, ExprId> {
        match form.list().unwrap_or(std::slice::from_ref(form)) {
            [head, arguments @ ..] if head.is_named(CURSOR) => {
                let ty = self.variable(Constraint::Anything);
                self.meet_cursor(Some(ty), false);
                let operand = arguments.first().map(|operand| self.settled(operand).1);
                if let Some(probe) = &mut self.probe {
                    probe.operand = operand;
                }
                Ok(self.add(ExprKind::Zero, ty, form.at))
            }
            _ => {
                let id = self.infer(form, want);
                // A form of the wrong shape is given up before its parts are looked at.
                if let Some(part) = form
                    .children()
                    .iter()
                    .find(|part| self.seeks_cursor && holds_cursor(part))
                {
                    self.expr(part, Want::Any);
                }
                id
            }
        }
    }

    /// Notes a pattern of type `ty`, if it is the cursor or starts with it.
    pub(super) fn seek_in_pattern(&mut self, form: &Form, ty: Ty) {
        if self.seeks_cursor && form.children().first().unwrap_or(form).is_named(CURSOR) {
            self.meet_cursor(Some(ty), true);
        }
    }

    fn meet_cursor(&mut self, wanted: Option<Ty>, is_pattern: bool) {
        let visible = self.scope.iter().rev().map(|entry| entry.id);
        let visible = visible.filter(|&id| self.visible.get(&(self.body[id].name, 0)) == Some(&id));
        let locals = visible
            .map(|id| (self.body[id].name, self.body[id].ty))
            .collect();
        self.seeks_cursor = false;
        self.probe = Some(Probe {
            locals,
            wanted,
            is_pattern,
            operand: None,
        });
    }
}
