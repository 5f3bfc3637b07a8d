//! `while`, `dotimes` and `for`, which all become one kind of loop.

use super::destructure::Binder;
use super::{
    Checker, Constraint, ExprId, ExprKind, FrameLoop, LocalId, LocalKind, Loop, PartKind, Region,
    Want,
};
use crate::form::{Form, FormKind, Literal, Pos};
use crate::items::{Operator, Special};
use crate::library::known;
use crate::types::{Ty, TyKind};

impl Checker<'_> {
    /// Adds a form, but not those inside it, to the history.
    pub(super) fn remember(&mut self, form: &Form) {
        let text = |text: &str| {
            text.bytes().fold(0, |hash: u64, byte| {
                hash.wrapping_mul(131).wrapping_add(byte.into())
            })
        };
        let value = match &form.kind {
            FormKind::Number(literal) => {
                literal.as_floats().0.to_bits() ^ literal.as_integer().unwrap_or(0) as u64
            }
            FormKind::Bool(value) => 1 + u64::from(*value),
            FormKind::String(value) => text(value),
            FormKind::Keyword(name) | FormKind::Symbol(crate::form::Symbol { name, .. }) => {
                text(name)
            }
            FormKind::Nil | FormKind::Error | FormKind::Group { .. } => 3,
        };
        self.history = (self.history.rotate_left(5) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    pub(super) fn is_in_loop(&self) -> bool {
        let is_loop = |region: &Region| matches!(region, Region::Loop { .. });
        self.regions.iter().any(is_loop)
    }

    pub(super) fn while_form(&mut self, form: &Form) -> Result<ExprId, ExprId> {
        let [_, test, forms @ ..] = form.children() else {
            return Err(self.wrong_count(form, "a condition and a body", "(while c …)"));
        };
        let before = std::mem::take(&mut self.history);
        let boundaries = self.boundaries;
        let first_local = self.body.locals.len();
        let ((test, test_hash, body), region) =
            self.within(Region::Loop { broken: false }, |this| {
                (
                    this.expr(test, Want::Type(Ty::BOOL)),
                    this.history,
                    this.block(forms, Want::Nothing, form.at),
                )
            });
        let has_boundary = self.boundaries != boundaries;
        let part = self.part;
        let mut own_regions =
            (self.regions.iter().rev()).take_while(|region| !matches!(region, Region::Part(_)));
        let in_defer = own_regions
            .any(|region| matches!(region, Region::Form(Special::Defer | Special::Errdefer)));
        let has_cell = matches!(
            self.body.parts[part as usize].kind,
            PartKind::Entry | PartKind::Anonymous
        );
        let can_resume = has_cell && !in_defer && !self.names.def.is_library(self.db);
        let is_in_main = self.is_main && part == 0;
        let frame = (can_resume && (is_in_main || has_boundary)).then_some(FrameLoop {
            has_boundary,
            test: test_hash,
            before,
        });
        // The body of an earlier loop ran before a later one.
        self.history ^= before;
        if frame.is_some() {
            self.body.parts[part as usize].has_frame_loop = true;
            self.carry_locals(first_local);
        }
        let is_endless = self.body[test].kind == ExprKind::Bool(true)
            && region == Region::Loop { broken: false };
        let ty = if is_endless { Ty::NEVER } else { Ty::UNIT };
        Ok(self.add(
            ExprKind::Loop(Box::new(Loop {
                test,
                body,
                counter: None,
                start: None,
                frame,
            })),
            ty,
            form.at,
        ))
    }

    /// Newer code may come in here, with the locals in scope and the temporaries among the first `count` locals.
    pub(super) fn carry_locals(&mut self, count: usize) {
        for local in &mut self.body.locals[..count] {
            local.carried |= local.part == self.part && local.kind == LocalKind::Temporary;
        }
        for entry in &self.scope {
            let local = &mut self.body.locals[entry.id.0 as usize];
            local.carried |= local.part == self.part;
        }
    }

    pub(super) fn dotimes(&mut self, form: &Form) -> Result<ExprId, ExprId> {
        let (name, from, to) = match form.children().get(1).and_then(Form::vector) {
            Some([name, to]) => (name, None, to),
            Some([name, from, to]) => (name, Some(from), to),
            _ => {
                return Err(self.malformed(
                    form,
                    "a name and one or two bounds in brackets",
                    "(dotimes [i 10] …)",
                ));
            }
        };
        let ty = self.variable(Constraint::INTEGER);
        let from = match from {
            Some(from) => self.expr(from, Want::Type(ty)),
            None => self.add(ExprKind::Zero, ty, form.at),
        };
        let to = self.expr(to, Want::Type(ty));
        let ty = self.settle_unless_local(ty);
        let scope = self.scope.len();
        let counter = self.bind_name(name, ty, LocalKind::Looped);
        let mut statements = vec![self.add(ExprKind::Let(counter, from), Ty::UNIT, form.at)];
        let limit = match self.body[to].kind {
            ExprKind::Number(_) => to,
            _ => {
                let limit = self.hidden_let("limit", to, &mut statements);
                self.local_mut(limit).ty = ty;
                self.read_local(limit, form.at)
            }
        };
        Ok(self.counted_loop(form, scope, statements, counter, limit, Vec::new()))
    }

    /// Ends `statements` with a loop whose rounds start with `bindings`, and leaves the scope.
    fn counted_loop(
        &mut self,
        form: &Form,
        scope: usize,
        mut statements: Vec<ExprId>,
        counter: LocalId,
        limit: ExprId,
        bindings: Vec<ExprId>,
    ) -> ExprId {
        self.local_mut(counter).assigned = true;
        let operands = [self.read_local(counter, form.at), limit];
        let test = self.add(
            ExprKind::Compare(Operator::Less, operands.into()),
            Ty::BOOL,
            form.at,
        );
        let start = statements.iter().find_map(|&id| match self.body[id].kind {
            ExprKind::Let(local, value) if local == counter => Some(value),
            _ => None,
        });
        let forms = &form.children()[2..];
        let body = self
            .within(Region::Loop { broken: false }, |this| {
                this.block_after(bindings, forms, Want::Nothing, form.at)
            })
            .0;
        statements.push(self.add(
            ExprKind::Loop(Box::new(Loop {
                test,
                body,
                counter: Some(counter),
                start,
                frame: None,
            })),
            Ty::UNIT,
            form.at,
        ));
        self.leave_scope(scope);
        self.add(ExprKind::Block(statements.into()), Ty::UNIT, form.at)
    }

    pub(super) fn for_form(&mut self, form: &Form, by_pointer: bool) -> Result<ExprId, ExprId> {
        let word = if by_pointer { "for-ptr" } else { "for" };
        let Some([names @ .., source]) = form
            .children()
            .get(1)
            .and_then(Form::vector)
            .filter(|all| (2..=3).contains(&all.len()))
        else {
            return Err(self.malformed(
                form,
                "one or two names and a collection in brackets",
                &format!("({word} [x xs] …)"),
            ));
        };
        let at = form.at;
        let scope = self.scope.len();
        let mut statements = Vec::new();
        let members = if by_pointer {
            None
        } else {
            self.members_of(source)
        };
        let mut items = members.unwrap_or_else(|| self.through_pointer(source));
        let map = self.type_of(items).arguments_of(known(self.db).map);
        if map.is_some() {
            items = self.field_by_index(items, None, 0, at);
        }
        let element = self.type_of(items).element(self.db);
        let mut movable = None;
        if element.is_none() {
            items = self.needs(items, word, "an array, slice, string, `Vec` or `Map`");
        } else {
            if by_pointer {
                self.lend_elements(items, word);
            }
            movable = self.pin_collection(items, &mut statements).then_some(items);
            items = self.evaluate_once(items, &mut statements, at);
        }
        let keys = self
            .index_type(items)
            .filter(|_| names.len() == 2)
            .map(|ty| {
                let members = self.members_by_position(ty, at);
                (self.evaluate_once(members, &mut statements, at), ty)
            });
        let zero = self.add(ExprKind::Number(Literal::integer(0)), Ty::I64, at);
        let counter = self.hidden_let("index", zero, &mut statements);
        let limit = self.add(ExprKind::Len(items), Ty::I64, at);
        let index = self.read_local(counter, at);
        let item = self.add(
            ExprKind::Index {
                base: items,
                index,
                checked: false,
            },
            element.unwrap_or(Ty::ERROR),
            at,
        );
        let (first, mut last) = match map {
            Some(_) => (
                self.field_by_index(item, None, 0, at),
                self.field_by_index(item, None, 1, at),
            ),
            None if element.is_none() => (item, item),
            None if let Some((base, ty)) = keys => (
                self.add(
                    ExprKind::Index {
                        base,
                        index,
                        checked: false,
                    },
                    ty,
                    at,
                ),
                item,
            ),
            None => (index, item),
        };
        if !by_pointer && map.is_some() && names.len() == 1 {
            last = first;
        }
        let mut bindings = Vec::new();
        let mut binder = Binder {
            kind: LocalKind::Looped,
            by_pointer: false,
            statements: &mut bindings,
            bound: Vec::new(),
        };
        if let [key, _] = names {
            self.destructure(key, first, &mut binder);
        }
        binder.by_pointer = by_pointer;
        binder.bound.clear();
        self.destructure(&names[names.len() - 1], last, &mut binder);
        let whole = self.counted_loop(form, scope, statements, counter, limit, bindings);
        if let Some(place) = movable
            && let Some(&rounds) = self.body.children(whole).last()
        {
            self.follow_moves(items, place, rounds);
        }
        Ok(whole)
    }

    /// An expression that reads the same collection each round. A `Vec`'s header is read afresh.
    pub(super) fn evaluate_once(
        &mut self,
        items: ExprId,
        statements: &mut Vec<ExprId>,
        at: Pos,
    ) -> ExprId {
        let ty = self.type_of(items);
        let mut root = items;
        while let ExprKind::Field { base, .. } = self.body[root].kind {
            root = base;
        }
        let is_view = matches!(ty.kind(), TyKind::Slice(_) | TyKind::String);
        let is_fixed = match self.body[root].kind {
            ExprKind::Local(local) => !is_view || self.body[local].kind == LocalKind::Parameter,
            ExprKind::Global(_) | ExprKind::Const(_) => !is_view,
            _ => false,
        };
        if is_fixed {
            items
        } else if is_view || !self.body.is_place(items) {
            let copy = self.hidden_let("items", items, statements);
            // `for-ptr` may point into it.
            self.local_mut(copy).escapes = !is_view;
            self.read_local(copy, at)
        } else {
            let address = self.add(ExprKind::Address(items), ty.pointer(), at);
            let pointer = self.hidden_let("items", address, statements);
            let pointer = self.read_local(pointer, at);
            self.add(ExprKind::Deref(pointer), ty, at)
        }
    }
}
