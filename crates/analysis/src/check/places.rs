//! Places, views of them, and assignment.

use super::{Checker, Constraint, ExprId, ExprKind, LocalKind, PartKind, Want};
use crate::diagnostics::{Code, Target};
use crate::form::{Form, FormKind, Group, Literal, Pos};
use crate::items::{ItemKind, Operator, Special};
use crate::library::{self, known};
use crate::types::{Shape, Ty, TyKind};

impl Checker<'_> {
    /// Checks a form, and follows it if it is a pointer.
    pub(super) fn through_pointer(&mut self, form: &Form) -> ExprId {
        let id = self.settled(form).0;
        self.follow(id)
    }

    fn follow(&mut self, id: ExprId) -> ExprId {
        match *self.type_of(id).kind() {
            TyKind::Ptr(target) => {
                self.add(ExprKind::Deref(id), self.shallow(target), self.body[id].at)
            }
            _ => id,
        }
    }

    pub(super) fn field_by_index(
        &mut self,
        base: ExprId,
        case: Option<u32>,
        index: u32,
        at: Pos,
    ) -> ExprId {
        let declared = self.type_of(base).declared(self.db);
        let ty = declared.and_then(|(_, shape, arguments)| {
            Some(
                shape
                    .fields(case)
                    .get(index as usize)?
                    .ty
                    .substitute(arguments),
            )
        });
        self.add(
            ExprKind::Field { base, case, index },
            ty.unwrap_or(Ty::ERROR),
            at,
        )
    }

    /// Whether the code that wrote `head` may see the fields of the struct `def`.
    pub(super) fn sees_fields(&self, def: crate::items::Def, head: &Form) -> bool {
        let file = def.file(self.db).name(self.db);
        let home = head
            .symbol()
            .map_or(self.names.view, |symbol| self.names.home(symbol));
        !library::hides_fields(&file) || home.file(self.db).is_library(self.db)
    }

    pub(super) fn field(&mut self, form: &Form) -> Result<ExprId, ExprId> {
        let head = &form.children()[0];
        let [operand] = self.exactly(form, "(.x point)")?;
        let base = self.through_pointer(operand);
        let (def, fields) = match self.type_of(base).declared(self.db) {
            Some((def, Shape::Struct(fields), _)) => (
                def,
                if self.sees_fields(def, head) {
                    &fields[..]
                } else {
                    &[]
                },
            ),
            Some((def, Shape::Union(_), _)) => {
                let message = format!(
                    "`{}` is a union, whose fields depend on its case",
                    def.name(self.db)
                );
                return Err(self.refuse(
                    Code::UnknownField,
                    head.at,
                    message,
                    "take it apart with `match`",
                ));
            }
            _ => return Err(self.needs(base, &head.to_string(), "a struct or a pointer to one")),
        };
        let index = self
            .names
            .field_index(def, fields, head)
            .ok_or_else(|| self.wrong(form.at))? as u32;
        self.names
            .report
            .refer(head.at, Target::Field(def, None, index));
        Ok(self.field_by_index(base, None, index, form.at))
    }

    pub(super) fn integer(&mut self, form: &Form, word: &str) -> ExprId {
        let id = self.expr(form, Want::Any);
        let ty = self.settle_unless_local(self.body[id].ty);
        if self.constrain(ty, Constraint::INTEGER) {
            id
        } else {
            self.needs(id, word, "an integer here")
        }
    }

    /// The type of the elements of `base`, or else the expression to give instead of one that needs them.
    fn element_of(&mut self, base: ExprId, word: &str, rest: &[Form]) -> Result<Ty, ExprId> {
        self.type_of(base).element(self.db).ok_or_else(|| {
            let is_map = self
                .type_of(base)
                .arguments_of(known(self.db).map)
                .is_some();
            let wrong = self.needs(base, word, "an array, slice, string or `Vec`");
            if let Some(problem) = self.names.report.problems.last_mut().filter(|_| is_map) {
                problem.help("look a key up with `get`, or with `entry` to change its value");
            }
            self.check_loosely(rest);
            wrong
        })
    }

    pub(super) fn at(&mut self, form: &Form) -> Result<ExprId, ExprId> {
        let [_, base, indices @ ..] = form.children() else {
            return Err(self.wrong_count(form, "at least 2 arguments", "(at xs i)"));
        };
        if indices.is_empty() {
            return Err(self.wrong_count(form, "at least 2 arguments", "(at xs i)"));
        }
        let mut base = self.settled(base).0;
        for (done, index) in indices.iter().enumerate() {
            base = self.follow(base);
            let element = self.element_of(base, "at", &indices[done..])?;
            let index = match self.index_type(base) {
                Some(ty) => self.position_of(index, ty),
                None => self.integer(index, "at"),
            };
            base = self.add(
                ExprKind::Index {
                    base,
                    index,
                    checked: true,
                },
                self.shallow(element),
                form.at,
            );
        }
        Ok(base)
    }

    pub(super) fn len(&mut self, form: &Form) -> Result<ExprId, ExprId> {
        let [operand] = self.exactly(form, "(len xs)")?;
        let mut base = self.through_pointer(operand);
        if self
            .type_of(base)
            .arguments_of(known(self.db).map)
            .is_some()
        {
            base = self.field_by_index(base, None, 0, form.at);
        } else if self.type_of(base).element(self.db).is_none() {
            return Err(self.needs(base, "len", "an array, slice, string, `Vec` or `Map`"));
        }
        Ok(self.add(ExprKind::Len(base), Ty::I64, form.at))
    }

    pub(super) fn slice(&mut self, form: &Form) -> Result<ExprId, ExprId> {
        let [_, base, bounds @ ..] = form.children() else {
            return Err(self.wrong_count(form, "1 to 3 arguments", "(slice xs from to)"));
        };
        if bounds.len() > 2 {
            return Err(self.wrong_count(form, "1 to 3 arguments", "(slice xs from to)"));
        }
        let base = self.through_pointer(base);
        let element = self.element_of(base, "slice", bounds)?;
        let ty = if self.type_of(base) == Ty::STRING {
            Ty::STRING
        } else {
            element.slice()
        };
        let base = self.viewable(base);
        let mut bounds = bounds.iter().map(|bound| self.integer(bound, "slice"));
        let from = bounds.next();
        let to = bounds.next();
        Ok(self.add(ExprKind::Slice { base, from, to }, ty, form.at))
    }

    /// A slice of all of an array or `Vec`, or of one that `id` points to.
    pub(super) fn view(&mut self, id: ExprId) -> Option<ExprId> {
        let ty = self.type_of(id);
        let target = if let TyKind::Ptr(target) = ty.kind() {
            self.shallow(*target)
        } else {
            ty
        };
        let element = target
            .element(self.db)
            .filter(|_| !matches!(target.kind(), TyKind::Slice(_) | TyKind::String))?;
        self.body.exprs[id.0 as usize].ty = ty;
        let base = self.follow(id);
        let base = self.viewable(base);
        Some(self.add(
            ExprKind::Slice {
                base,
                from: None,
                to: None,
            },
            element.slice(),
            self.body[id].at,
        ))
    }

    fn viewable(&mut self, base: ExprId) -> ExprId {
        let ty = self.type_of(base);
        if !matches!(ty.kind(), TyKind::Array(..)) {
            return base;
        }
        // A global that starts as a view of a constant array is the program's to change, so it gets a copy.
        let is_initial_value = self.part == 0 && self.names.def.kind(self.db) == ItemKind::Global;
        if is_initial_value && matches!(self.body[self.body.root(base)].kind, ExprKind::Const(_)) {
            let copy = self.add(ExprKind::Block([base].into()), ty, self.body[base].at);
            return self.addressable(copy);
        }
        self.addressable(base)
    }

    /// The same value in memory that lasts, marked as reachable from elsewhere.
    pub(super) fn addressable(&mut self, id: ExprId) -> ExprId {
        let ty = self.body[id].ty;
        let at = self.body[id].at;
        let id = if self.body.is_place(self.body.root(id)) {
            id
        } else {
            let symbol = self.hidden_symbol("temporary");
            let local = self.new_local(symbol, at, ty, LocalKind::Temporary);
            self.add(ExprKind::Temporary(local, id), ty, at)
        };
        if let Some(local) = self.body.root_local(id) {
            self.local_mut(local).escapes = true;
        }
        id
    }

    /// Checks that the elements of `items` may be written through a pointer or slice.
    pub(super) fn lend_elements(&mut self, items: ExprId, word: &str) {
        match self.type_of(items).kind() {
            TyKind::String => self.read_only_string(self.body[items].at, word),
            TyKind::Array(..)
                if self.body.is_place(self.body.root(items))
                    && self.require_writable(items, word) =>
            {
                self.addressable(items);
            }
            _ => {}
        }
    }

    fn read_only_string(&mut self, at: Pos, word: &str) {
        let problem = self.error(
            Code::ReadOnly,
            at,
            format!("`{word}` cannot change a string: its bytes are read-only"),
        );
        problem.help("build the text in a `(Vec u8)` or an array, and view it with `string`");
    }

    /// Why a place cannot be written, and what to do instead.
    pub(super) fn read_only_reason(&self, place: ExprId) -> Option<(String, String)> {
        let root = self.body.root(place);
        // The elements of a constant slice are part of the constant.
        let mut owner = root;
        while let ExprKind::Index { base, .. } = self.body[owner].kind {
            owner = self.body.root(base);
        }
        let root = if matches!(self.body[owner].kind, ExprKind::Const(_)) {
            owner
        } else {
            root
        };
        let local = match self.body[root].kind {
            _ if self.type_of(root).is_silent() => return None,
            ExprKind::Local(local) if self.is_copy(local) => {
                return Some((
                    format!("this `fn` has only a copy of `{}`", self.body[local].name),
                    "keep what changes in a global or behind a pointer, or give the `fn` to a `Closure` parameter, which borrows".into(),
                ));
            }
            ExprKind::Local(local) => &self.body[local],
            ExprKind::Const(def) => {
                return Some((
                    format!("`{}` is a constant", def.name(self.db)),
                    "make it a `defvar`, or copy it with `let`".into(),
                ));
            }
            ExprKind::Number(_) => {
                return Some((
                    "this is a constant".into(),
                    "make it a `defvar`, or copy it with `let`".into(),
                ));
            }
            ExprKind::Global(_)
            | ExprKind::Deref(_)
            | ExprKind::Index { .. }
            | ExprKind::Temporary(..) => return None,
            _ => {
                return Some((
                    "this value is not stored anywhere".into(),
                    "give it a name with `let` first".into(),
                ));
            }
        };
        let name = local.name;
        let (what, help) = match local.kind {
            LocalKind::Variable | LocalKind::Temporary => return None,
            LocalKind::Parameter
                if self.body.parts[local.part as usize].kind == PartKind::Evaluation =>
            {
                return None;
            }
            LocalKind::Parameter => (
                "a parameter",
                "take a `(Ptr …)` to change the caller's value",
            ),
            LocalKind::Looped => (
                "bound by its loop",
                "loop with `for-ptr` to change the elements",
            ),
            LocalKind::Matched => (
                "bound by a pattern",
                "use `match-ptr` to change the matched place",
            ),
        };
        let help = match self.shallow(local.ty).kind() {
            TyKind::Ptr(_) => format!("to change what it points to, write `(deref {name})`"),
            _ => format!("{help}, or make a copy to change with `(let [{name} {name}] …)`"),
        };
        Some((format!("`{name}` is {what}, and so a read-only copy"), help))
    }

    pub(super) fn require_writable(&mut self, place: ExprId, word: &str) -> bool {
        let at = self.body[place].at;
        if let ExprKind::Index { base, .. } = self.body[self.body.root(place)].kind
            && self.type_of(base) == Ty::STRING
        {
            self.read_only_string(at, word);
            return false;
        } else if let Some((reason, help)) = self.read_only_reason(place) {
            self.error(
                Code::ReadOnly,
                at,
                format!("`{word}` needs a place that can be changed, but {reason}"),
            )
            .help(help);
            return false;
        }
        if let Some(local) = self.body.root_local(place) {
            self.local_mut(local).assigned = true;
        }
        true
    }

    /// Checks a place that `word` will write. One that cannot be written is wrong, and has type `Error`.
    fn target(&mut self, form: &Form, word: &str) -> ExprId {
        let place = self.expr(form, Want::Any);
        if self.require_writable(place, word) {
            place
        } else {
            self.wrong(form.at)
        }
    }

    pub(super) fn addr(&mut self, form: &Form) -> Result<ExprId, ExprId> {
        let [operand] = self.exactly(form, "(addr place)")?;
        let place = self.target(operand, "addr");
        if self.type_of(place).is_silent() {
            return Err(place);
        }
        let place = self.addressable(place);
        Ok(self.add(
            ExprKind::Address(place),
            self.type_of(place).pointer(),
            form.at,
        ))
    }

    pub(super) fn deref(&mut self, form: &Form) -> Result<ExprId, ExprId> {
        let [operand] = self.exactly(form, "(deref pointer)")?;
        match self.settled(operand) {
            (pointer, ty) if let TyKind::Ptr(target) = ty.kind() => {
                Ok(self.add(ExprKind::Deref(pointer), *target, form.at))
            }
            (other, _) => Err(self.needs(other, "deref", "a pointer")),
        }
    }

    pub(super) fn set(&mut self, form: &Form) -> Result<ExprId, ExprId> {
        let [place, value] = self.exactly(form, "(set place value)")?;
        let place = self.target(place, "set");
        let ty = if self.type_of(place).is_silent() {
            Ty::ERROR
        } else {
            self.type_of(place)
        };
        let value = self.expr(value, Want::Type(ty));
        Ok(self.add(ExprKind::Set { place, value }, Ty::UNIT, form.at))
    }

    pub(super) fn update(&mut self, special: Special, form: &Form) -> Result<ExprId, ExprId> {
        let word = special.name();
        let at = form.at;
        let (place, rest) = match (special, &form.children()[1..]) {
            (Special::Update, [place, rest @ ..]) if !rest.is_empty() => (place, rest),
            (Special::Update, _) => {
                return Err(self.wrong_count(
                    form,
                    "a place, a function and its other arguments",
                    "(update x + 2)",
                ));
            }
            (_, [place]) => (place, &[][..]),
            _ => {
                return Err(self.wrong_count(
                    form,
                    "1 argument",
                    &format!("({word} place)` or `(update place + 2)"),
                ));
            }
        };
        let place = self.target(place, word);
        let ty = self.type_of(place);
        let scope = self.scope.len();
        let symbol = self.hidden_symbol("current");
        let current = self.declare(symbol, at, ty, LocalKind::Matched);
        let value = if let [function, arguments @ ..] = rest {
            let current = Form {
                kind: FormKind::Symbol(symbol),
                at: self.body[place].at,
            };
            let call: Vec<Form> = [function.clone(), current]
                .into_iter()
                .chain(arguments.iter().cloned())
                .collect();
            self.expr(
                &Form::group(Group::List, call, at),
                Want::Type(if ty.is_silent() { Ty::ERROR } else { ty }),
            )
        } else if self.constrain(ty, Constraint::NUMBER) {
            let old = self.read_local(current, at);
            let one = self.add(ExprKind::Number(Literal::integer(1)), ty, at);
            self.add(
                ExprKind::Arithmetic(
                    if special == Special::Inc {
                        Operator::Add
                    } else {
                        Operator::Subtract
                    },
                    old,
                    one,
                ),
                ty,
                at,
            )
        } else {
            self.needs(place, word, "a number")
        };
        self.leave_scope(scope);
        Ok(self.add(
            ExprKind::Update {
                place,
                current,
                value,
            },
            Ty::UNIT,
            at,
        ))
    }
}
