//! Locals, their scopes, and names as expressions.

use super::{Checker, ExprId, ExprKind, Local, LocalId, LocalKind, Want};
use crate::diagnostics::{Code, Fix, Problem, Target};
use crate::evaluate::constant;
use crate::form::{Form, Pos, Symbol};
use crate::items::{Builtin, Def, ItemKind, Meaning};
use crate::types::{Ty, signature};

pub(super) struct InScope {
    pub id: LocalId,
    mark: u32,
    shadowed: Option<LocalId>,
}

impl Checker<'_> {
    /// A local that is not yet in scope.
    pub(super) fn new_local(
        &mut self,
        symbol: Symbol,
        at: Pos,
        ty: Ty,
        kind: LocalKind,
    ) -> LocalId {
        let written = symbol.mark == 0
            || self.names.def.form(self.db).at.via.is_some() && !self.expander.made(symbol.mark);
        self.body.locals.push(Local {
            name: symbol.name,
            ty,
            at,
            kind,
            written,
            visible: 0..0,
            part: self.part,
            used: false,
            assigned: false,
            escapes: false,
            carried: false,
            alias: None,
        });
        LocalId(self.body.locals.len() as u32 - 1)
    }

    pub(super) fn local_mut(&mut self, id: LocalId) -> &mut Local {
        &mut self.body.locals[id.0 as usize]
    }

    /// Brings a new local into scope, until [`Checker::leave_scope`].
    pub(super) fn declare(&mut self, symbol: Symbol, at: Pos, ty: Ty, kind: LocalKind) -> LocalId {
        let id = self.new_local(symbol, at, ty, kind);
        let shadowed = if symbol.name == "_" {
            None
        } else {
            self.visible.insert((symbol.name, symbol.mark), id)
        };
        self.scope.push(InScope {
            id,
            mark: symbol.mark,
            shadowed,
        });
        if at.via.is_none() {
            self.latest = self.latest.max(at.index);
        }
        self.local_mut(id).visible.start = self.latest + 1;
        if self.body[id].written {
            self.names.report.refer(at, Target::Local(id));
        }
        id
    }

    /// Binds the name that `form` must be.
    pub(super) fn bind_name(&mut self, form: &Form, ty: Ty, kind: LocalKind) -> LocalId {
        self.remember(form);
        let symbol = self
            .names
            .binder(form)
            .unwrap_or_else(|| self.hidden_symbol("_"));
        self.declare(symbol, form.at, ty, kind)
    }

    /// A name that no form has.
    pub(super) fn hidden_symbol(&mut self, name: &str) -> Symbol {
        Symbol {
            name: name.into(),
            home: None,
            mark: self.expander.fresh_mark(),
        }
    }

    /// Adds to `statements` a `let` that the user cannot see, and gives its local.
    pub(super) fn hidden_let(
        &mut self,
        name: &str,
        value: ExprId,
        statements: &mut Vec<ExprId>,
    ) -> LocalId {
        let symbol = self.hidden_symbol(name);
        let at = self.body[value].at;
        let local = self.declare(symbol, at, self.body[value].ty, LocalKind::Variable);
        statements.push(self.add(ExprKind::Let(local, value), Ty::UNIT, at));
        local
    }

    /// Ends the locals declared since the scope had this length.
    pub(super) fn leave_scope(&mut self, length: usize) {
        while self.scope.len() > length {
            let Some(InScope { id, mark, shadowed }) = self.scope.pop() else {
                break;
            };
            let name = self.body[id].name;
            match shadowed {
                Some(outer) => self.visible.insert((name, mark), outer),
                None => self.visible.remove(&(name, mark)),
            };
            self.local_mut(id).visible.end = self.latest + 1;
        }
    }

    pub(super) fn find_local(&self, symbol: Symbol) -> Option<LocalId> {
        self.visible.get(&(symbol.name, symbol.mark)).copied()
    }

    pub(super) fn resolve(&mut self, symbol: Symbol, at: Pos) -> Option<Meaning> {
        let scope = &self.scope;
        let body = &self.body;
        let locals = || {
            scope
                .iter()
                .filter(|entry| entry.mark == symbol.mark)
                .map(|entry| body[entry.id].name)
                .collect()
        };
        self.names.resolve(symbol, at, locals)
    }

    pub(super) fn read_local(&mut self, id: LocalId, at: Pos) -> ExprId {
        self.add(ExprKind::Local(id), self.body[id].ty, at)
    }

    fn use_local(&mut self, id: LocalId, at: Pos) -> ExprId {
        self.local_mut(id).used = true;
        if self.body[id].written {
            self.names.report.refer(at, Target::Local(id));
        }
        if let Some(place) = self.body[id].alias {
            return place;
        }
        self.capture(id, at)
    }

    /// A symbol as an expression.
    pub(super) fn name(&mut self, form: &Form, symbol: Symbol, want: Want) -> ExprId {
        let at = form.at;
        if let Some(local) = self.find_local(symbol) {
            return self.use_local(local, at);
        } else if symbol.name.starts_with('$') {
            return self.not_a_value(form, symbol.name, "a type");
        } else if symbol.name.len() > 1 && symbol.name.starts_with('.') {
            return self
                .wrap_in_fn(form, want)
                .unwrap_or_else(|| self.not_a_value(form, symbol.name, "a field"));
        }
        let Some(meaning) = self.resolve(symbol, at) else {
            self.advise_on_dots(symbol);
            return self.wrong(at);
        };
        let what = match meaning {
            Meaning::Item(item) if item.kind == ItemKind::Global => {
                return self.add(
                    ExprKind::Global(item.def),
                    signature(self.db, item.def).result(),
                    at,
                );
            }
            Meaning::Item(item) if item.kind == ItemKind::Const => {
                return self.constant(item.def, want, at);
            }
            Meaning::Item(item) if item.kind.is_function() || item.kind == ItemKind::Extern => {
                return self.function_value(item, form, want);
            }
            Meaning::Member(..)
            | Meaning::Builtin(Builtin::OptionCase(_) | Builtin::ResultCase(_)) => {
                return self.member(form, form, meaning, want);
            }
            Meaning::Item(item) => item.kind.noun(),
            Meaning::Builtin(Builtin::Type(_) | Builtin::TypeWord(_)) => "a type",
            Meaning::Builtin(Builtin::Operator(_)) => "an operator",
            Meaning::Builtin(_) => "a form of the language",
        };
        self.wrap_in_fn(form, want)
            .unwrap_or_else(|| self.not_a_value(form, symbol.name, what))
    }

    /// Adds to the problem of an unknown `e.pos.x` how fields are read.
    fn advise_on_dots(&mut self, symbol: Symbol) {
        let Some((name, fields)) = symbol.name.as_str().split_once('.') else {
            return;
        };
        let owner = Symbol {
            name: name.into(),
            ..symbol
        };
        let meaning = self.names.peek(owner).map(|found| found.meaning);
        if let Some(local) = self.find_local(owner) {
            self.local_mut(local).used = true;
        } else if !matches!(meaning, Ok(Meaning::Item(item)) if item.kind.is_value()) {
            return;
        }
        let read = |inner: String, field: &str| format!("(.{field} {inner})");
        let written = fields.split('.').fold(name.to_string(), read);
        if let Some(problem) = self.names.report.problems.last_mut() {
            problem.help(format!("a field is read with a call; write `{written}`"));
            problem.fix = Some(Fix::Replace(written));
        }
    }

    fn constant(&mut self, def: Def, want: Want, at: Pos) -> ExprId {
        // A typed constant's value is not needed until lowering, so editing it checks nothing again.
        if let Some(ty) = signature(self.db, def).result {
            return self.add(ExprKind::Const(def), ty, at);
        }
        match &constant(self.db, def).value {
            Some(value) => match value.literal {
                Some(literal) => self.number(literal, want, at),
                None => self.add(ExprKind::Const(def), value.ty, at),
            },
            None => {
                self.names.report.add(Problem::consequence(
                    Code::ConstantError,
                    at,
                    format!("`{}` has no value", def.name(self.db)),
                ));
                self.wrong(at)
            }
        }
    }
}
