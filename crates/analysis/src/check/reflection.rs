//! The forms with which generic code looks at its types. Each is settled while the code is checked.

use super::{Checker, Constraint, ExprId, ExprKind, LocalKind, Pattern, Want};
use crate::diagnostics::{Code, Severity, Target};
use crate::form::{Form, Pos};
use crate::items::Intrinsic;
use crate::types::{Convention, Shape, Ty, TyKind};

const SORTS: [&str; 10] = [
    "signed", "unsigned", "float", "struct", "union", "enum", "array", "by-enum", "fn", "else",
];

/// What an `each-field` goes through.
struct Visit<'f> {
    label: &'f Form,
    /// Each name, with the place whose fields it stands for.
    values: Vec<(&'f Form, ExprId)>,
    by_pointer: bool,
    body: &'f [Form],
    at: Pos,
}

impl Checker<'_> {
    pub(super) fn case_count(&self, ty: Ty) -> u32 {
        match ty.declared(self.db) {
            Some((_, Shape::Union(cases), _)) => cases.len() as u32,
            _ => 0,
        }
    }

    /// Whether this is a generic function as it is checked on its own, for no types in particular.
    fn is_template(&self) -> bool {
        let mut variables = self.names.type_variables.iter();
        variables.any(|(_, ty)| ty.has_error())
    }

    pub(super) fn type_error(&mut self, form: &Form) -> ExprId {
        const EXAMPLE: &str = "(type-error \"cannot sort {}\" $T)";
        let Some((text, types)) = form.children()[1..].split_first() else {
            return self.malformed(form, "a message", EXAMPLE);
        };
        let Some(text) = text
            .string()
            .filter(|text| text.matches("{}").count() == types.len())
        else {
            return self.malformed(
                text,
                "a literal string with a `{}` for each type after it",
                EXAMPLE,
            );
        };
        let mut pieces = text.split("{}");
        let mut message = pieces.next().unwrap_or_default().to_string();
        for (ty, piece) in types.iter().zip(pieces) {
            message += &format!("`{}`{piece}", self.names.ty(ty).show(self.db));
        }
        if !self.is_template() {
            self.error(Code::TypeMismatch, form.at, message);
        }
        self.wrong(form.at)
    }

    pub(super) fn type_case(&mut self, form: &Form, want: Want) -> ExprId {
        let Some((ty, (arms, []))) =
            (form.children()[1..].split_first()).map(|(ty, rest)| (ty, rest.as_chunks()))
        else {
            return self.malformed(
                form,
                "a type, and one result after each pattern",
                "(type-case $T :float 1 :else 0)",
            );
        };
        let ty = self.names.ty(ty);
        let outer = self.names.type_variables.len();
        if self.is_broken(ty) {
            for [pattern, result] in arms {
                self.check_for_any_type(pattern, result);
                self.names.type_variables.truncate(outer);
            }
            return self.wrong(form.at);
        }
        let mut chosen = None;
        for [pattern, result] in arms {
            if chosen.is_none() && self.type_fits(pattern, ty) {
                chosen = Some(self.expr(result, want));
            } else if self.warns {
                self.note_names(result);
            }
            self.names.type_variables.truncate(outer);
        }
        chosen.unwrap_or_else(|| {
            let message = format!("this does not work on `{}`", ty.show(self.db));
            self.refuse(Code::TypeMismatch, form.at, message, "use another type")
        })
    }

    /// Finds the mistakes that an arm has whichever type chooses it.
    fn check_for_any_type(&mut self, pattern: &Form, result: &Form) {
        if self.names.def.is_library(self.db) {
            return;
        }
        self.type_fits(pattern, Ty::ERROR);
        let reported = self.names.report.problems.len();
        self.expr(result, Want::Type(Ty::ERROR));
        let mut found = self.names.report.problems.split_off(reported);
        found.retain(|problem| problem.code != Code::TypeMismatch);
        self.names.report.problems.extend(found);
    }

    /// Code that is not checked still uses its names, for an editor and for the warnings of unused ones.
    fn note_names(&mut self, form: &Form) {
        form.walk(&mut |part| {
            let Some(symbol) = part.symbol() else { return };
            match self.find_local(symbol) {
                Some(local) => {
                    self.local_mut(local).used = true;
                    self.names.report.refer(part.at, Target::Local(local));
                }
                None => _ = self.names.find(symbol, part.at),
            }
        });
    }

    fn is_of_sort(&mut self, pattern: &Form, sort: &str, ty: Ty) -> bool {
        let declared = ty.declared(self.db);
        match (sort, ty.kind()) {
            ("signed", _) => ty.is_signed(),
            ("unsigned", _) => ty.is_integer() && !ty.is_signed(),
            ("float", _) => ty.is_float(),
            ("struct", _) => {
                matches!(declared, Some((def, Shape::Struct(_), _)) if self.sees_fields(def, pattern))
            }
            ("union", _) => self.case_count(ty) > 0,
            ("enum", _) => ty.members(self.db).is_some(),
            ("array", TyKind::Array(..)) | ("else", _) => true,
            ("by-enum", TyKind::Array(length, _)) => length.index.is_some(),
            ("fn", TyKind::Function(convention, ..)) => *convention != Convention::Closure,
            _ if SORTS.contains(&sort) => false,
            _ => {
                let all: Vec<String> = SORTS.iter().map(|sort| format!("`:{sort}`")).collect();
                self.error(
                    Code::UnknownName,
                    pattern.at,
                    format!("`:{sort}` is no sort of type"),
                )
                .help(format!("they are {}", all.join(", ")));
                false
            }
        }
    }

    /// Whether `ty` fits a pattern, whose new type variables this binds.
    fn type_fits(&mut self, pattern: &Form, ty: Ty) -> bool {
        if let Some(keyword) = pattern.keyword() {
            return self.is_of_sort(pattern, &keyword, ty);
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
        let fits = self.unify(wanted, ty) && ty != Ty::ERROR;
        for index in first..self.names.type_variables.len() {
            self.names.type_variables[index].1 = self.settle(self.names.type_variables[index].1);
        }
        fits
    }

    /// `(each-field [name a x b y] body…)`
    pub(super) fn each_field(&mut self, intrinsic: Intrinsic, form: &Form) -> ExprId {
        let word = intrinsic.name();
        let names = form.children().get(1).and_then(Form::vector);
        let Some((label, (pairs @ [_, ..], []))) = names
            .and_then(<[Form]>::split_first)
            .map(|(label, rest)| (label, rest.as_chunks()))
        else {
            return self.malformed(
                form,
                "two names and a value in brackets",
                &format!("({word} [name field x] …)"),
            );
        };
        let scope = self.scope.len();
        let mut statements = Vec::new();
        let mut visit = Visit {
            label,
            values: Vec::new(),
            by_pointer: intrinsic == Intrinsic::EachFieldPtr,
            body: &form.children()[2..],
            at: form.at,
        };
        for [name, value] in pairs {
            let mut place = self.through_pointer(value);
            if let Some(&(_, first)) = visit.values.first() {
                place = self.coerce(place, self.type_of(first));
            }
            if visit.by_pointer && self.require_writable(place, word) {
                place = self.addressable(place);
            }
            visit
                .values
                .push((name, self.evaluate_once(place, &mut statements, form.at)));
        }
        let rounds = self.all_rounds(&visit, &form.children()[0]);
        statements.push(rounds);
        self.leave_scope(scope);
        self.add(ExprKind::Block(statements.into()), Ty::UNIT, form.at)
    }

    fn all_rounds(&mut self, visit: &Visit, head: &Form) -> ExprId {
        let (_, first) = visit.values[0];
        let ty = self.type_of(first);
        let is_sound = visit
            .values
            .iter()
            .all(|&(_, value)| self.type_of(value) == ty);
        match ty.declared(self.db) {
            Some((def, Shape::Struct(_), _)) if is_sound && self.sees_fields(def, head) => {
                self.rounds(visit, ty, None)
            }
            Some((_, Shape::Union(cases), _)) if is_sound => {
                let mut arms = Vec::new();
                for case in 0..cases.len() as u32 {
                    let mut rounds = self.rounds(visit, ty, Some(case));
                    // The other values may be of other cases, which have no such fields.
                    for &(_, value) in &visit.values[1..] {
                        let nothing = self.add(ExprKind::Zero, Ty::UNIT, visit.at);
                        let arms = [
                            (Pattern::Case(case, [].into()), rounds),
                            (Pattern::Any, nothing),
                        ]
                        .into();
                        rounds = self.add(ExprKind::Match { value, arms }, Ty::UNIT, visit.at);
                    }
                    arms.push((Pattern::Case(case, [].into()), rounds));
                }
                let arms = arms.into();
                self.add(ExprKind::Match { value: first, arms }, Ty::UNIT, visit.at)
            }
            _ => {
                if is_sound {
                    self.needs(
                        first,
                        &head.to_string(),
                        "a struct or a union whose fields are public",
                    );
                }
                let wrong = self.wrong(visit.at);
                let names = visit.values.iter().map(|&(name, _)| (name, wrong));
                self.round(visit.label, "", names.collect(), visit.body, visit.at)
            }
        }
    }

    fn rounds(&mut self, visit: &Visit, ty: Ty, case: Option<u32>) -> ExprId {
        let at = visit.at;
        let fields = ty
            .declared(self.db)
            .map_or(&[][..], |(_, shape, _)| shape.fields(case));
        if fields.is_empty() && self.warns {
            for form in visit.body {
                self.note_names(form);
            }
        }
        let mut rounds = Vec::new();
        for (index, field) in (0..).zip(fields) {
            let mut values = Vec::new();
            for &(name, value) in &visit.values {
                let mut field = self.field_by_index(value, case, index, at);
                if visit.by_pointer {
                    field = self.add(ExprKind::Address(field), self.type_of(field).pointer(), at);
                }
                values.push((name, field));
            }
            let first_expr = self.body.exprs.len();
            let reported = self.names.report.problems.len();
            rounds.push(self.round(visit.label, &field.name, values, visit.body, at));
            let owner = case.map_or_else(|| ty.show(self.db), |case| ty.case_label(self.db, case));
            if ty
                .declared(self.db)
                .is_some_and(|(def, ..)| !def.is_library(self.db))
            {
                self.blame_field(format!("{owner}.{}", field.name), first_expr, reported);
            }
        }
        self.add(ExprKind::Block(rounds.into()), Ty::UNIT, at)
    }

    /// Says of the problems and the calls of one round which field they are for.
    fn blame_field(&mut self, field: String, first_expr: usize, first_problem: usize) {
        for problem in &mut self.names.report.problems[first_problem..] {
            if problem.code == Code::TypeMismatch && problem.severity == Severity::Error {
                problem.message += &format!(", for the field `{field}`");
            }
        }
        self.field_rounds
            .push((first_expr..self.body.exprs.len(), field));
    }

    /// A body, with `label` bound to a text and each of the other names to its value.
    fn round<'f>(
        &mut self,
        label: &'f Form,
        text: &str,
        mut values: Vec<(&'f Form, ExprId)>,
        body: &[Form],
        at: Pos,
    ) -> ExprId {
        let scope = self.scope.len();
        let mut statements = Vec::new();
        let text = self.add(ExprKind::String(text.into()), Ty::STRING, at);
        values.insert(0, (label, text));
        for (name, value) in values {
            let local = self.bind_name(name, self.type_of(value), LocalKind::Looped);
            // The library neither captures nor changes what it visits, so it needs no copies of large fields.
            if self
                .names
                .def
                .file(self.db)
                .name(self.db)
                .starts_with("core:internal/")
            {
                self.local_mut(local).alias = Some(value);
            } else {
                statements.push(self.add(ExprKind::Let(local, value), Ty::UNIT, at));
            }
        }
        let round = self.block_after(statements, body, Want::Nothing, at);
        self.leave_scope(scope);
        round
    }

    /// `(each-case [name value T] body…)`
    pub(super) fn each_case(&mut self, form: &Form) -> ExprId {
        let at = form.at;
        let Some([label, name, written]) = form.children().get(1).and_then(Form::vector) else {
            return self.malformed(
                form,
                "two names and a union in brackets",
                "(each-case [name value $T] …)",
            );
        };
        let body = &form.children()[2..];
        let ty = self.names.ty(written);
        let Some((_, Shape::Union(cases), _)) = ty.declared(self.db) else {
            let value = self.add(ExprKind::Zero, ty, written.at);
            let wrong = self.needs(value, "each-case", "a union");
            return self.round(label, "", vec![(name, wrong)], body, at);
        };
        let mut rounds = Vec::new();
        for (index, case) in (0..).zip(cases) {
            let blank = ExprKind::Construct {
                case: Some(index),
                fields: [].into(),
            };
            let value = self.add(blank, ty, at);
            rounds.push(self.round(label, &case.name, vec![(name, value)], body, at));
        }
        self.add(ExprKind::Block(rounds.into()), Ty::UNIT, at)
    }
}
