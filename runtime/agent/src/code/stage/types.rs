//! The types after a patch.

use std::sync::Arc;

use flan_abi::types::{Field, Shape, Table};
use flan_abi::{DefPath, TypeKey};
use rustc_hash::FxHashSet;

use super::Stage;
use crate::code::{Declared, Type};
use crate::heap::TypeId;

impl Stage<'_> {
    /// A type as it will be.
    pub fn new_type(&self, id: TypeId) -> &Arc<Type> {
        let described = self.changes.types.get(&id);
        described.unwrap_or_else(|| &self.program.types[id])
    }

    /// The bytes of a new place of this type that is given no value, unless they are all zero.
    pub fn blank(&self, id: TypeId) -> Option<Vec<u8>> {
        crate::code::blank::blank(id, |id| self.new_type(id))
    }

    /// A type as it is, or if it is new as it will be.
    pub fn old_type(&self, id: TypeId) -> &Arc<Type> {
        let present = self.program.types.get(id);
        present.unwrap_or_else(|| self.new_type(id))
    }

    /// The types that the program has, and whose layouts or parts may differ after the patch.
    pub fn redescribed(&self) -> impl Iterator<Item = TypeId> {
        let differs = |(&id, new): (&TypeId, &Arc<Type>)| {
            let old = self.program.types.get(id)?;
            (old.size != new.size || old.shape != new.shape).then_some(id)
        };
        self.changes.types.iter().filter_map(differs)
    }

    /// The enum that is to index an array.
    pub fn index_of(&self, array: TypeId) -> Option<TypeId> {
        let TypeKey::Indexed(_, types) = &self.new_type(array).key else {
            return None;
        };
        let [index, _] = &**types;
        self.changes
            .type_names
            .get(&self.program.types.names, index)
    }

    /// What a key will mean. A type that nothing describes gets an id too, and is opaque.
    pub(super) fn type_id(&mut self, key: &TypeKey) -> TypeId {
        let changes = &mut self.changes;
        if let Some(id) = changes.type_names.get(&self.program.types.names, key) {
            return id;
        }
        let id = TypeId(self.program.types.next_id().0 + changes.new_type_count);
        changes.new_type_count += 1;
        changes.type_names.insert(key.clone(), id);
        let opaque = Type {
            key: key.clone(),
            name: String::new(),
            size: 0,
            align: 1,
            shape: Shape::Opaque,
        };
        changes.types.insert(id, Arc::new(opaque));
        id
    }

    pub(super) fn declared(&mut self, ty: &TypeKey, tables: &[Table]) -> Declared {
        let mut find = |key: &TypeKey| self.type_id(key);
        Declared {
            ty: find(ty),
            tables: tables.iter().map(|table| table.map(&mut find)).collect(),
        }
    }

    pub(super) fn stage_types(&mut self) {
        if !self.succession.keeps_names() || !self.patch.plan.reshaped.is_empty() {
            self.rename_types();
        }
        let mut described = FxHashSet::default();
        for ty in &self.patch.types {
            let id = self.type_id(&ty.key);
            let shape = ty.shape.map(&mut |key| self.type_id(key));
            let ty = Type {
                key: ty.key.clone(),
                name: ty.name.clone(),
                size: ty.size,
                align: ty.align,
                shape,
            };
            self.changes.types.insert(id, Arc::new(ty));
            described.insert(id);
        }
        if self.redescribed().next().is_some() {
            for id in self.program.types.ids() {
                self.lay_out(id, &mut described);
            }
        }
    }

    fn rename_types(&mut self) {
        let (program, patch, succession) = (self.program, self.patch, &self.succession);
        let described: FxHashSet<&TypeKey> = patch.types.iter().map(|ty| &ty.key).collect();
        let removed: FxHashSet<&TypeKey> = patch.removed.types.iter().collect();
        let reshaped: FxHashSet<&DefPath> = patch.plan.reshaped.iter().collect();
        let new_key = |key: &TypeKey| {
            let new = key.map(&|path| succession.rename(path))?;
            let is_in_source = described.contains(&new)
                || program.manifest.types.contains_key(key) && !removed.contains(key);
            // Nothing says what fields an instance of a changed generic type has now, unless the source uses it.
            (is_in_source || !has_instance_of(key, &reshaped)).then_some(new)
        };
        let names = &mut self.changes.type_names;
        for renamed in names.rename(&program.types.names, new_key) {
            if let Some(key) = renamed.to {
                let ty = Type {
                    key,
                    ..Type::clone(&program.types[renamed.id])
                };
                self.changes.types.insert(renamed.id, Arc::new(ty));
            }
        }
    }

    /// Gives a type that the source no longer has the layout that follows from what is inside it.
    fn lay_out(&mut self, id: TypeId, settled: &mut FxHashSet<TypeId>) {
        if !settled.insert(id) {
            return;
        }
        let old = self.new_type(id).clone();
        let inside: Vec<TypeId> = match old.shape {
            Shape::Array(element, _) => vec![element],
            Shape::Struct(_) | Shape::Union(_) => old.shape.mentions().copied().collect(),
            _ => return,
        };
        let mut has_changed = false;
        for inner in inside {
            self.lay_out(inner, settled);
            let [before, after] = [self.old_type(inner), self.new_type(inner)];
            has_changed |= before.size != after.size || before.align != after.align;
        }
        if has_changed {
            let ty = self.with_new_layout(&old);
            self.changes.types.insert(id, Arc::new(ty));
        }
    }

    fn with_new_layout(&self, old: &Type) -> Type {
        const TAG_BYTES: u32 = 4;
        let mut ty = old.clone();
        let mut size = 0;
        let mut align = 1;
        let mut place = |fields: &mut [Field<TypeId>], start: u32| {
            let mut end = start;
            align = align.max(start);
            for field in fields {
                let inner = self.new_type(field.ty);
                field.offset = end.checked_next_multiple_of(inner.align).unwrap_or(end);
                end = field.offset.saturating_add(inner.size);
                align = align.max(inner.align);
            }
            size = size.max(end);
        };
        match &mut ty.shape {
            Shape::Struct(fields) => place(fields, 0),
            Shape::Union(cases) => {
                for case in cases {
                    place(&mut case.fields, TAG_BYTES);
                }
            }
            Shape::Array(element, length) => {
                let element = self.new_type(*element);
                size = element.size.saturating_mul(*length);
                align = element.align;
            }
            _ => {}
        }
        ty.size = size.checked_next_multiple_of(align).unwrap_or(size);
        ty.align = align;
        ty
    }
}

fn has_instance_of(key: &TypeKey, generics: &FxHashSet<&DefPath>) -> bool {
    let is_instance = match key {
        TypeKey::Named(named) => !named.arguments.is_empty() && generics.contains(&named.path),
        _ => false,
    };
    is_instance || key.parts().any(|part| has_instance_of(part, generics))
}
