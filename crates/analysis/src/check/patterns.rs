//! `match` and its patterns.

use super::destructure::loose_names;
use super::exhaustive::missing_patterns;
use super::{Checker, ExprId, ExprKind, LocalId, LocalKind, Pattern, Want};
use crate::diagnostics::{Code, Fix, Target};
use crate::form::{Form, FormKind, Symbol};
use crate::items::{Builtin, ItemKind, Meaning, Special};
use crate::types::{Shape, Ty};

/// The names that one arm binds.
#[derive(Default)]
struct Bindings {
    bound: Vec<(Symbol, LocalId)>,
    /// Those that an earlier alternative of an `or` bound, which this one must bind again.
    reusable: Vec<(Symbol, LocalId)>,
    by_pointer: bool,
}

impl Checker<'_> {
    pub(super) fn match_form(
        &mut self,
        special: Special,
        form: &Form,
        want: Want,
    ) -> Result<ExprId, ExprId> {
        let Some((value, (pairs, []))) = form.children()[1..]
            .split_first()
            .map(|(value, rest)| (value, rest.as_chunks()))
        else {
            return Err(self.malformed(
                form,
                "a value, and one result after each pattern",
                "(match x (Some n) n None 0)",
            ));
        };
        let by_pointer = special == Special::MatchPtr;
        let value = if by_pointer {
            self.matched_place(value)
        } else {
            self.settled(value).0
        };
        let ty = self.type_of(value);
        let ty = if ty == Ty::NEVER { Ty::ERROR } else { ty };
        let mut join = self.join(want);
        let mut arms: Vec<(Pattern, ExprId)> = Vec::new();
        let mut sound = !ty.has_error();
        for [pattern, result] in pairs {
            if arms.last().is_some_and(|(last, _)| last.is_wildcard())
                && sound
                && self.warns
                && pattern.at.via.is_none()
            {
                let problem = self.names.report.warn(
                    Code::UnreachableCode,
                    pattern.at,
                    "this is never reached: the pattern before it matches everything",
                );
                problem
                    .help("a lower-case name binds any value; an enum's member is written `:name`");
            }
            let scope = self.scope.len();
            let problems = self.names.report.problems.len();
            let pattern = self.pattern(
                pattern,
                ty,
                &mut Bindings {
                    by_pointer,
                    ..Bindings::default()
                },
            );
            sound &= self.names.report.problems.len() == problems;
            let result = self.expr(result, join.want);
            self.leave_scope(scope);
            arms.push((pattern, self.add_branch(&mut join, result)));
        }
        let ty = self.settle(ty);
        if sound && !ty.has_error() && !self.is_broken(ty) {
            match missing_patterns(self.db, ty, arms.iter().map(|(pattern, _)| pattern)) {
                Some(missing) if missing.is_empty() => {}
                Some(missing) => {
                    let shown: Vec<String> = missing
                        .iter()
                        .take(8)
                        .map(|pattern| format!("`{pattern}`"))
                        .collect();
                    let more = if missing.len() > shown.len() {
                        " and more"
                    } else {
                        ""
                    };
                    let problem = self.error(
                        Code::NonExhaustiveMatch,
                        form.at,
                        format!("this `match` does not cover {}{more}", shown.join(", ")),
                    );
                    problem.help("add an arm for each, or end with `_`").fix =
                        Some(Fix::AddArms(missing));
                }
                None => drop(
                    self.error(
                        Code::Limit,
                        form.at,
                        "this `match` has too many combinations to check",
                    )
                    .help("end it with `_`, or split it"),
                ),
            }
        }
        if arms.is_empty() {
            return Err(if self.type_of(value) == Ty::NEVER {
                value
            } else {
                self.wrong(form.at)
            });
        }
        Ok(self.joined(
            join,
            ExprKind::Match {
                value,
                arms: arms.into(),
            },
            form.at,
        ))
    }

    fn matched_place(&mut self, form: &Form) -> ExprId {
        let place = self.through_pointer(form);
        if self.require_writable(place, "match-ptr") {
            self.addressable(place)
        } else {
            self.wrong(form.at)
        }
    }

    fn aggregate_pattern(&mut self, form: &Form, ty: Ty, bindings: &mut Bindings) -> Pattern {
        let Some(pieces) = self.pieces(form, ty) else {
            self.bind_loosely(form, bindings);
            return Pattern::Any;
        };
        let mut parts = Vec::new();
        for piece in pieces {
            parts.push((piece.index, self.pattern(piece.pattern, piece.ty, bindings)));
        }
        Pattern::Parts(parts.into())
    }

    fn pattern(&mut self, form: &Form, ty: Ty, bindings: &mut Bindings) -> Pattern {
        self.remember(form);
        let ty = self.shallow(ty);
        self.seek_in_pattern(form, ty);
        match (&form.kind, form.call()) {
            (FormKind::Symbol(symbol), _) if symbol.name == "_" => Pattern::Any,
            (FormKind::Symbol(symbol), _) => self.name_pattern(form, *symbol, ty, bindings),
            (FormKind::Keyword(name), _) if ty.members(self.db).is_some() || self.is_broken(ty) => {
                self.member_index(ty, *name, ":", form.at)
                    .map_or(Pattern::Any, |index| {
                        self.member_pattern(form, ty, index, bindings)
                    })
            }
            (_, Some((head, alternatives))) if head.name == "or" && !alternatives.is_empty() => {
                self.or_pattern(alternatives, ty, bindings)
            }
            _ if self.is_aggregate_pattern(form, ty) => self.aggregate_pattern(form, ty, bindings),
            (_, Some(_)) => self.case_pattern(form, &form.children()[0], ty, bindings),
            (FormKind::Group { .. }, _) if form.list().is_none_or(|items| !items.is_empty()) => {
                self.names.expected(form, "a pattern").help(
                    "patterns look like `_`, `n`, `3`, `:left`, `None`, `(Some n)`, `(Vec2 x y)`, `[a b]` and `(or 1 2)`",
                );
                self.bind_loosely(form, bindings);
                Pattern::Any
            }
            _ => self.literal_pattern(form, ty),
        }
    }

    /// Binds the names in a pattern that is wrong, so that its arm's uses of them are not reported too.
    fn bind_loosely(&mut self, form: &Form, bindings: &mut Bindings) {
        for name in loose_names(form) {
            self.pattern(name, Ty::ERROR, bindings);
        }
    }

    fn literal_pattern(&mut self, form: &Form, ty: Ty) -> Pattern {
        let id = self.expr(form, Want::Type(ty));
        let ty = self.settle(ty);
        match &self.body[id].kind {
            ExprKind::Number(literal) => ty.bits_of(*literal).map_or(Pattern::Any, Pattern::Scalar),
            ExprKind::Bool(value) => Pattern::Scalar((*value).into()),
            ExprKind::String(text) if ty == Ty::STRING => Pattern::String(text.clone()),
            ExprKind::String(_) if ty == Ty::CSTRING => {
                self.error(
                    Code::TypeMismatch,
                    form.at,
                    "a `cstring` cannot be matched against text",
                )
                .help("match on `(string c)`");
                Pattern::Any
            }
            ExprKind::Zero if form.kind == FormKind::Nil => Pattern::Scalar(0),
            _ => Pattern::Any,
        }
    }

    fn name_pattern(
        &mut self,
        form: &Form,
        symbol: Symbol,
        ty: Ty,
        bindings: &mut Bindings,
    ) -> Pattern {
        let meaning = self
            .names
            .peek(symbol)
            .ok()
            .map(|resolution| resolution.meaning);
        let is_case = match ty.declared(self.db) {
            Some((_, shape @ Shape::Union(_), _)) => shape.member(symbol.name).is_some(),
            _ => false,
        };
        if !is_case
            && matches!(meaning, Some(Meaning::Item(item)) if item.kind == ItemKind::Const)
            && symbol.mark == 0
        {
            let problem = self.error(
                Code::ConstantPattern,
                form.at,
                format!(
                    "`{}` is a constant, but a name in a pattern binds any value",
                    symbol.name
                ),
            );
            problem.help("compare with `=` in a `cond`, or write the literal; to bind a name, choose another");
            return Pattern::Any;
        } else if is_case
            || symbol.name.starts_with(char::is_uppercase)
            || symbol.name.contains(['.', '/'])
        {
            return self.case_pattern(form, form, ty, bindings);
        } else if bindings.bound.iter().any(|&(bound, _)| bound == symbol) {
            self.error(
                Code::DuplicateDefinition,
                form.at,
                format!("this pattern binds `{}` twice", symbol.name),
            );
        }
        let ty = if bindings.by_pointer {
            ty.pointer()
        } else {
            ty
        };
        let local = match bindings
            .reusable
            .iter()
            .find(|&&(earlier, _)| earlier == symbol)
        {
            Some(&(_, local)) => {
                self.names.report.refer(form.at, Target::Local(local));
                if !self.unify(self.body[local].ty, ty) {
                    self.error(
                        Code::TypeMismatch,
                        form.at,
                        format!(
                            "`{}` has another type in an earlier alternative",
                            symbol.name
                        ),
                    );
                }
                local
            }
            None => self.bind_name(form, ty, LocalKind::Matched),
        };
        bindings.bound.push((symbol, local));
        if bindings.by_pointer {
            Pattern::BindAddress(local)
        } else {
            Pattern::Bind(local)
        }
    }

    fn or_pattern(&mut self, alternatives: &[Form], ty: Ty, bindings: &mut Bindings) -> Pattern {
        let before = bindings.bound.len();
        let reusable = bindings.reusable.len();
        let mut patterns = vec![self.pattern(&alternatives[0], ty, bindings)];
        let first = bindings.bound.split_off(before);
        bindings.reusable.extend(&first);
        for alternative in &alternatives[1..] {
            patterns.push(self.pattern(alternative, ty, bindings));
            let these = bindings.bound.split_off(before);
            if these.len() != first.len() || !these.iter().all(|binding| first.contains(binding)) {
                self.error(
                    Code::Syntax,
                    alternative.at,
                    "each alternative of an `or` must bind the same names",
                )
                .help("use `_`, or separate arms");
            }
        }
        bindings.reusable.truncate(reusable);
        bindings.bound.extend(first);
        Pattern::Or(patterns.into())
    }

    fn case_pattern(
        &mut self,
        form: &Form,
        head: &Form,
        ty: Ty,
        bindings: &mut Bindings,
    ) -> Pattern {
        match self.case_index(head, ty) {
            Some(index) => self.member_pattern(form, self.shallow(ty), index, bindings),
            None => {
                self.bind_loosely(form, bindings);
                Pattern::Any
            }
        }
    }

    fn case_index(&mut self, head: &Form, ty: Ty) -> Option<u32> {
        let symbol = head.symbol()?;
        let is_union = matches!(ty.declared(self.db), Some((_, Shape::Union(_), _)));
        let meaning = match self.names.peek(symbol).map(|resolution| resolution.meaning) {
            _ if symbol.name.contains(['.', '/']) => self.resolve(symbol, head.at)?,
            _ if is_union || self.is_broken(ty) => {
                return self.member_index(ty, symbol.name, "", head.at);
            }
            Ok(meaning) => meaning,
            Err(_) => Meaning::Builtin(Builtin::Definition),
        };
        let found = match meaning {
            Meaning::Member(..)
            | Meaning::Builtin(Builtin::OptionCase(_) | Builtin::ResultCase(_)) => {
                Some(self.find_member(head, meaning)?)
            }
            _ => None,
        };
        if let Some((_, index)) = found.filter(|&(owner, _)| self.unify(owner, ty)) {
            return Some(index).filter(|_| !self.is_broken(ty));
        }
        let help = match ty.kind() {
            crate::types::TyKind::Ptr(_) => "match on `(deref …)`",
            _ if ty.members(self.db).is_some() => "an enum's member is written `:name`",
            _ => "a name that binds a value starts in lower case",
        };
        let message = format!("`{}` is not a case of {}", symbol.name, self.describe(ty));
        self.error(Code::TypeMismatch, head.at, message).help(help);
        None
    }

    fn member_pattern(
        &mut self,
        form: &Form,
        ty: Ty,
        index: u32,
        bindings: &mut Bindings,
    ) -> Pattern {
        let Some(pieces) = self.field_pieces(form, ty, Some(index)) else {
            self.bind_loosely(form, bindings);
            return Pattern::Any;
        };
        let fields = match ty.declared(self.db) {
            Some((_, Shape::Enum(members), _)) => {
                let (_, value, _) = members[index as usize];
                return Pattern::Scalar(u64::from(value as u32));
            }
            declared => declared.map_or(0, |(_, shape, _)| shape.fields(Some(index)).len()),
        };
        let mut parts = vec![Pattern::Any; fields];
        for piece in pieces {
            parts[piece.index as usize] = self.pattern(piece.pattern, piece.ty, bindings);
        }
        Pattern::Case(index, parts.into())
    }
}
