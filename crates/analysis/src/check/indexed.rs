//! Arrays that are indexed by an enum's members, and the members as a collection.

use flan_abi::types::positions;

use super::{Checker, ExprId, ExprKind, Pattern, Want};
use crate::diagnostics::Code;
use crate::form::{Form, Literal, Pos};
use crate::items::Meaning;
use crate::types::{Ty, TyKind};

impl Checker<'_> {
    /// The enum that indexes a value, if one does.
    pub(super) fn index_type(&self, id: ExprId) -> Option<Ty> {
        match self.type_of(id).kind() {
            TyKind::Array(length, _) => length.index,
            _ => None,
        }
    }

    fn numbers(&self, ty: Ty) -> Vec<i32> {
        let members = ty.members(self.db).unwrap_or_default();
        members.iter().map(|&(_, number, _)| number).collect()
    }

    fn literal(&mut self, value: impl Into<i128>, ty: Ty, at: Pos) -> ExprId {
        self.add(ExprKind::Number(Literal::integer(value.into())), ty, at)
    }

    /// Checks a member of `ty`, and gives its position in an array that `ty` indexes.
    pub(super) fn position_of(&mut self, form: &Form, ty: Ty) -> ExprId {
        let value = self.expr(form, Want::Type(ty));
        let numbers = self.numbers(ty);
        let positions = positions(&numbers);
        if positions
            .iter()
            .zip(&numbers)
            .all(|(&position, &number)| position == number as u32)
        {
            return self.add(ExprKind::Convert(value), Ty::I64, form.at);
        }
        let mut arms = Vec::new();
        for (number, position) in numbers.into_iter().zip(positions) {
            let pattern = Pattern::Scalar(u64::from(number as u32));
            arms.push((pattern, self.literal(position, Ty::I64, form.at)));
        }
        let arms = arms.into();
        self.add(ExprKind::Match { value, arms }, Ty::I64, form.at)
    }

    /// `{:member value …}`, if a `[Kind T]` is wanted. The members that it leaves out are blank.
    pub(super) fn table_by_members(&mut self, form: &Form, want: Want) -> Option<ExprId> {
        let ty = self.wanted(want)?;
        let TyKind::Array(length, element) = ty.kind() else {
            return None;
        };
        let index = length.index?;
        let members = index.members(self.db)?;
        let (pairs, []) = form.children().as_chunks() else {
            return Some(self.malformed(form, "a value for each member", "{:bat 1 :ogre 2}"));
        };
        let positions = positions(&self.numbers(index));
        let mut given: Vec<Option<&Form>> = vec![None; members.len()];
        for [key, value] in pairs {
            if key.keyword().is_none() {
                return Some(self.malformed(key, "a member's keyword", "{:bat 1 :ogre 2}"));
            }
            self.expr(key, Want::Type(index));
            let member = members.iter().position(|own| Some(own.0) == key.keyword());
            let Some(member) = member else {
                self.check_loosely(std::slice::from_ref(value));
                continue;
            };
            if given[positions[member] as usize].replace(value).is_some() {
                let message = format!("`{key}` is given twice");
                self.error(Code::DuplicateDefinition, key.at, message);
            }
        }
        let items = given.into_iter().map(|value| match value {
            Some(value) => self.expr(value, Want::Type(*element)),
            None => self.add(ExprKind::Blank, *element, form.at),
        });
        let items = items.collect();
        Some(self.add(ExprKind::Array(items), ty, form.at))
    }

    fn array_of_members(&mut self, numbers: Vec<i32>, ty: Ty, at: Pos) -> ExprId {
        let array = Ty::array(numbers.len() as u64, ty);
        let items = numbers
            .into_iter()
            .map(|number| self.literal(number, ty, at))
            .collect();
        self.add(ExprKind::Array(items), array, at)
    }

    /// The member of `ty` for each position of an array that it indexes.
    pub(super) fn members_by_position(&mut self, ty: Ty, at: Pos) -> ExprId {
        let numbers = self.numbers(ty);
        let mut ordered = numbers.clone();
        for (position, number) in positions(&numbers).into_iter().zip(numbers) {
            ordered[position as usize] = number;
        }
        self.array_of_members(ordered, ty, at)
    }

    /// An array of an enum's members in the order of its declaration, if `form` names a type.
    pub(super) fn members_of(&mut self, form: &Form) -> Option<ExprId> {
        let symbol = form
            .symbol()
            .filter(|&symbol| self.find_local(symbol).is_none())?;
        let meaning = self.names.peek(symbol).map(|found| found.meaning);
        if !symbol.name.starts_with('$')
            && !matches!(meaning, Ok(Meaning::Item(item)) if item.kind.is_type())
        {
            return None;
        }
        let ty = self.names.ty(form);
        if ty.members(self.db).is_some() {
            return Some(self.array_of_members(self.numbers(ty), ty, form.at));
        } else if !self.is_broken(ty) {
            let message = format!("`for` can visit an enum's members, but `{form}` is no enum");
            self.error(Code::TypeMismatch, form.at, message);
        }
        Some(self.wrong(form.at))
    }
}
