//! Making values: arrays, structs, cases, conversions, and the forms that take a type.

use super::{Checker, Constraint, ExprId, ExprKind, Pattern, Want};
use crate::diagnostics::{Code, Target, count};
use crate::form::{Form, Group, Literal, Pos};
use crate::items::{Builtin, Item, Meaning, Special};
use crate::library::known;
use crate::types::{Length, Shape, Ty, TyKind};

impl Checker<'_> {
    pub(super) fn array(&mut self, forms: &[Form], want: Want, at: Pos) -> ExprId {
        let element = match self.wanted(want).map(Ty::kind) {
            Some(TyKind::Array(_, element) | TyKind::Slice(element)) => *element,
            Some(TyKind::Error) => Ty::ERROR,
            _ => self.variable(Constraint::Anything),
        };
        let items = forms
            .iter()
            .map(|form| self.expr(form, Want::Type(element)))
            .collect();
        let mut length = Length::of(forms.len() as u64);
        if let Some(&TyKind::Array(wanted, _)) = self.wanted(want).map(Ty::kind)
            && wanted.count == length.count
        {
            length = wanted;
        }
        let ty = Ty::new(TyKind::Array(length, self.shallow(element)));
        self.add(ExprKind::Array(items), ty, at)
    }

    /// A named type with an open variable for each of its type parameters.
    pub(super) fn fresh_instance(&mut self, item: Item) -> Ty {
        let arguments = (0..self.names.type_parameter_count(item))
            .map(|_| self.variable(Constraint::Anything))
            .collect();
        self.names.instantiate(item, arguments)
    }

    /// A call whose head is a type.
    pub(super) fn construct(&mut self, form: &Form, ty: Ty, want: Want) -> Result<ExprId, ExprId> {
        let head = &form.children()[0];
        let (message, help) = match ty.declared(self.db) {
            Some((def, Shape::Struct(_), _)) if self.sees_fields(def, head) => {
                return Ok(self.fields(form, ty, None, want));
            }
            Some((_, Shape::Union(cases), _)) => (
                "is a union".to_string(),
                format!("name one of its cases, such as `{head}.{}`", cases[0].name),
            ),
            _ if self.is_broken(ty) => {
                self.check_loosely(&form.children()[1..]);
                return Err(self.wrong(form.at));
            }
            _ if ty.is_number() || ty == Ty::STRING || ty.members(self.db).is_some() => {
                return self.convert(form, ty);
            }
            _ if ty == Ty::BOOL => (
                "is not a conversion".into(),
                "compare instead, as in `(!= n 0)`".into(),
            ),
            _ => (
                "has no constructor".into(),
                format!("its zero value is `(zeroed {})`", ty.show(self.db)),
            ),
        };
        Err(self.refuse(
            Code::NotAValue,
            head.at,
            format!("`{head}` {message}"),
            help,
        ))
    }

    fn convert(&mut self, form: &Form, to: Ty) -> Result<ExprId, ExprId> {
        let name = to.show(self.db);
        let [operand] = self.exactly(form, &format!("({name} x)"))?;
        let id = self.expr(operand, Want::Any);
        if let ExprKind::Number(literal) = self.body[id].kind
            && to.bits_of(literal).is_some()
        {
            self.unify(self.body[id].ty, to);
        }
        let from = self.settle_unless_local(self.body[id].ty);
        let (id, fits, needed) = if to == Ty::STRING {
            let id = self.view(id).unwrap_or(id);
            (
                id,
                [Ty::CSTRING, Ty::STRING, Ty::U8.slice()].contains(&self.settle(self.body[id].ty)),
                "bytes or a `cstring`",
            )
        } else if to.is_number() {
            (
                id,
                self.is_numeric(from) || from == Ty::BOOL || from.members(self.db).is_some(),
                "a number, an enum or a `bool`",
            )
        } else {
            (
                id,
                self.constrain(from, Constraint::INTEGER) || self.unify(from, to),
                "an integer",
            )
        };
        match self.type_of(id) {
            from if !fits && from != Ty::ERROR => Err(self.needs(id, &name, needed)),
            _ => Ok(self.add(ExprKind::Convert(id), to, form.at)),
        }
    }

    /// The type and index of the case or member that `head` names, reporting one that does not exist.
    pub(super) fn find_member(&mut self, head: &Form, meaning: Meaning) -> Option<(Ty, u32)> {
        let known = known(self.db);
        let (def, kind, index) = match meaning {
            Meaning::Builtin(Builtin::OptionCase(index)) => {
                (known.option, crate::items::ItemKind::Union, index)
            }
            Meaning::Builtin(Builtin::ResultCase(index)) => {
                (known.result, crate::items::ItemKind::Union, index)
            }
            Meaning::Member(item, name) => {
                let ty = self.fresh_instance(item);
                let prefix = head.name().map_or("", |whole| {
                    whole
                        .as_str()
                        .strip_suffix(name.as_str())
                        .unwrap_or_default()
                });
                return Some((ty, self.member_index(ty, name, prefix, head.at)?));
            }
            _ => return None,
        };
        self.names.report.refer(head.at, Target::Member(def, index));
        Some((self.fresh_instance(Item { def, kind }), index))
    }

    /// Finds a union's case or an enum's member. A correction is shown after `prefix`.
    pub(super) fn member_index(
        &mut self,
        ty: Ty,
        name: crate::form::Name,
        prefix: &str,
        at: Pos,
    ) -> Option<u32> {
        let declared = ty.declared(self.db);
        if let Some((def, index)) =
            declared.and_then(|(def, shape, _)| Some((def, shape.member(name)?)))
        {
            self.names.report.refer(at, Target::Member(def, index));
            return Some(index);
        } else if !self.is_broken(ty) {
            let names = declared
                .map(|(_, shape, _)| shape.member_names())
                .unwrap_or_default();
            let noun = if ty.members(self.db).is_some() {
                "member"
            } else {
                "case"
            };
            let owner =
                declared.map_or(ty.show(self.db), |(def, ..)| def.name(self.db).to_string());
            let problem = self.error(
                Code::UnknownName,
                at,
                format!("`{owner}` has no {noun} `{name}`"),
            );
            match names.len() {
                0 => _ = problem.help("read a struct's field with `(.field value)`"),
                1..=12 => {
                    problem.help(format!(
                        "it has {}",
                        names
                            .iter()
                            .map(|name| name.as_str())
                            .collect::<Vec<_>>()
                            .join(", ")
                    ));
                }
                _ => {}
            }
            problem.suggest(&name, prefix, names.iter().map(|name| name.as_str()));
        }
        None
    }

    /// A case or member, called if `form` is not `head` itself.
    pub(super) fn member(
        &mut self,
        form: &Form,
        head: &Form,
        meaning: Meaning,
        want: Want,
    ) -> ExprId {
        let is_call = form.list().is_some();
        let Some((ty, index)) = self.find_member(head, meaning) else {
            self.check_loosely(form.children().get(1..).unwrap_or_default());
            return self.wrong(form.at);
        };
        match ty.members(self.db) {
            Some(_) if is_call => self.refuse(
                Code::TypeMismatch,
                form.at,
                format!("`{head}` is a value, not a function"),
                "remove the brackets",
            ),
            Some(members) => self.add(
                ExprKind::Number(Literal::integer(members[index as usize].1.into())),
                ty,
                form.at,
            ),
            None if is_call => self.fields(form, ty, Some(index), want),
            None => self.wrap_in_fn(head, want).unwrap_or_else(|| {
                self.fields(
                    &Form::group(Group::List, [head.clone()], form.at),
                    ty,
                    Some(index),
                    want,
                )
            }),
        }
    }

    /// A struct or a case, from every field in order or from some by name.
    fn fields(&mut self, form: &Form, ty: Ty, case: Option<u32>, want: Want) -> ExprId {
        let Some((def, shape, _)) = ty.declared(self.db) else {
            return self.wrong(form.at);
        };
        if let Some(wanted) = self
            .wanted(want)
            .filter(|wanted| wanted.arguments_of(def).is_some())
        {
            self.unify(ty, wanted);
        }
        let declared = shape.fields(case);
        let arguments = ty.arguments_of(def).unwrap_or_default();
        let head = &form.children()[0];
        let forms = &form.children()[1..];
        let mut given: Vec<(Option<usize>, &Form)> = Vec::new();
        match forms {
            [map] if let Some(items) = map.items_of(Group::Map) => {
                let (pairs, []) = items.as_chunks() else {
                    return self.malformed(map, "a value for each field", "{:x 1 :y 2}");
                };
                let mut seen = vec![false; declared.len()];
                for [key, value] in pairs {
                    let index = self.names.field_index(def, declared, key);
                    if let Some(index) = index {
                        self.names
                            .report
                            .refer(key.at, Target::Field(def, case, index as u32));
                        if std::mem::replace(&mut seen[index], true) {
                            self.error(
                                Code::DuplicateDefinition,
                                key.at,
                                format!("`{key}` is given twice"),
                            );
                        }
                    }
                    given.push((index, value));
                }
            }
            _ if forms.len() == declared.len() => given.extend(
                forms
                    .iter()
                    .enumerate()
                    .map(|(index, form)| (Some(index), form)),
            ),
            _ => {
                self.check_loosely(forms);
                let names: String = declared
                    .iter()
                    .map(|field| format!(" {}", field.name))
                    .collect();
                let by_name = declared.first().map(|field| {
                    format!("` or, to leave some out, `({head} {{:{} …}})", field.name)
                });
                return self.wrong_count(
                    form,
                    &count(declared.len(), "field"),
                    &format!("({head}{names}){}", by_name.unwrap_or_default()),
                );
            }
        }
        let fields = given.into_iter().map(|(index, value)| {
            let ty = index.map_or(Ty::ERROR, |index| declared[index].ty.substitute(arguments));
            (index.unwrap_or(0) as u32, self.expr(value, Want::Type(ty)))
        });
        let fields = fields.collect();
        self.add(ExprKind::Construct { case, fields }, ty, form.at)
    }

    pub(super) fn with_type(&mut self, special: Special, form: &Form) -> Result<ExprId, ExprId> {
        let word = special.name();
        let at = form.at;
        if let Special::The | Special::Cast = special {
            let [ty, value] = self.exactly(
                form,
                if special == Special::The {
                    "(the f32 1)"
                } else {
                    "(cast (Ptr u8) p)"
                },
            )?;
            let to = self.names.ty(ty);
            if special == Special::The {
                let value = self.expr(value, Want::Type(to));
                // A wrapper, so that it is neither a place nor a lone literal.
                return Ok(self.add(ExprKind::Block([value].into()), to, at));
            }
            let value = self.expr(value, Want::Any);
            let is_pointer = |ty: Ty| {
                matches!(
                    ty.kind(),
                    TyKind::Ptr(_) | TyKind::CString | TyKind::Error | TyKind::Site
                )
            };
            if !is_pointer(to) {
                return Err(self.refuse(
                    Code::TypeMismatch,
                    ty.at,
                    "`cast` only converts between pointers",
                    "convert a number like `(i32 x)`",
                ));
            } else if !is_pointer(self.type_of(value))
                && (self.constraint(self.body[value].ty).is_none()
                    || !self.unify(self.body[value].ty, to))
            {
                return Err(self.needs(value, word, "a pointer"));
            }
            return Ok(self.add(ExprKind::Convert(value), to, at));
        }
        let [operand] = self.exactly(form, &format!("({word} T)"))?;
        let ty = self.names.ty(operand);
        Ok(
            match (
                special,
                ty.declared(self.db)
                    .map(|(_, shape, _)| shape.member_names().len()),
            ) {
                (Special::Zeroed, _) => self.add(ExprKind::Zero, ty, at),
                (Special::SizeOf, _) => self.add(ExprKind::SizeOf(ty), Ty::I64, at),
                (_, Some(members @ 1..)) => {
                    self.number(Literal::integer(members as i128), Want::Any, at)
                }
                _ if self.is_broken(ty) => self.wrong(at),
                _ => self.refuse(
                    Code::TypeMismatch,
                    operand.at,
                    "`count-of` needs an enum or a union",
                    "the length of a collection is `len`",
                ),
            },
        )
    }

    pub(super) fn name_of(&mut self, form: &Form) -> Result<ExprId, ExprId> {
        let [operand] = self.exactly(form, "(name-of key)")?;
        let (value, ty) = self.settled(operand);
        let mut arms: Vec<(Pattern, String)> = match ty.declared(self.db) {
            Some((_, Shape::Enum(members), _)) => members
                .iter()
                .map(|&(name, value, _)| {
                    (Pattern::Scalar(u64::from(value as u32)), name.to_string())
                })
                .collect(),
            Some((_, Shape::Union(cases), _)) => (0..)
                .zip(cases)
                .map(|(index, case)| (Pattern::Case(index, [].into()), case.name.to_string()))
                .collect(),
            _ => return Err(self.needs(value, "name-of", "an enum or a union")),
        };
        // A value from `zeroed` or from C may be no member.
        arms.push((Pattern::Any, "?".into()));
        Ok(self.choose_text(value, arms, form.at))
    }

    pub(super) fn choose_text(
        &mut self,
        value: ExprId,
        arms: Vec<(Pattern, String)>,
        at: Pos,
    ) -> ExprId {
        let arms = arms
            .into_iter()
            .map(|(pattern, text)| {
                (
                    pattern,
                    self.add(ExprKind::String(text.into()), Ty::STRING, at),
                )
            })
            .collect();
        self.add(ExprKind::Match { value, arms }, Ty::STRING, at)
    }
}
