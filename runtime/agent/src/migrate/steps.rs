//! The steps of one conversion, from the two types' shapes and the plan's word on their parts.

use std::ops::Range;

use flan_abi::outline::Part;
use flan_abi::plan::PartHeir;
use flan_abi::types::{Case, Field, Member, Shape, Table};
use flan_abi::{DefPath, Name, TypeKey, UnitKey};
use rustc_hash::FxHashMap;

use super::conversions::{CaseFate, Conversions, Op, Pair, Step};
use crate::code::{Type, Types};
use crate::heap::TypeId;

fn whole(op: Op) -> Step {
    Step { from: 0, to: 0, op }
}

/// The type, or the case of it, whose parts are being converted.
#[derive(Clone, Copy)]
struct Owner<'t> {
    path: &'t DefPath,
    case: Option<&'t Name>,
    /// Those that reach into its fields through its type arguments.
    tables: &'t [Table<TypeId>],
}

impl Owner<'_> {
    fn part(self, name: &Name) -> Part {
        Part {
            case: self.case.cloned(),
            name: name.clone(),
        }
    }

    fn label(self, name: &Name) -> String {
        format!("{}.{}", self.path.name(), self.part(name))
    }
}

/// The position in a table of each member or case.
fn positions(ty: &Type) -> Vec<(&Name, u32)> {
    match &ty.shape {
        Shape::Union(cases) => cases.iter().map(|case| &case.name).zip(0..).collect(),
        Shape::Enum(members) => {
            let numbers: Vec<i32> = members.iter().map(|member| member.value).collect();
            let names = members.iter().map(|member| &member.name);
            names.zip(flan_abi::types::positions(&numbers)).collect()
        }
        _ => Vec::new(),
    }
}

impl Conversions<'_, '_> {
    pub(super) fn steps(&mut self, pair: Pair) -> Vec<Step> {
        let own = &self.all[pair];
        let (old, new, tables) = (own.old.clone(), own.new.clone(), own.tables.clone());
        let is_same = own.from == own.to;
        let steps = match (old.key.path(), new.key.path()) {
            (Some(from), Some(to)) => {
                let owner = Owner {
                    path: from,
                    case: None,
                    tables: &tables,
                };
                let is_heir = is_same || self.stage.succession.heir(from).as_ref() == Some(to);
                is_heir
                    .then(|| self.named_steps(owner, &old, &new))
                    .flatten()
            }
            _ => self.plain_steps(pair, &old, &new, &tables),
        };
        steps.unwrap_or_else(|| {
            let why = format!("`{}` cannot hold the values of `{}`", new.name, old.name);
            vec![whole(Op::Fail(why))]
        })
    }

    fn plain_steps(
        &mut self,
        pair: Pair,
        old: &Type,
        new: &Type,
        tables: &[Table<TypeId>],
    ) -> Option<Vec<Step>> {
        use Shape as S;
        let is_same = self.all[pair].from == self.all[pair].to;
        let op = match (&old.shape, &new.shape) {
            (S::String, S::String) => Op::Slice(self.own(Types::BYTE)),
            (S::CString, S::CString) => Op::Pointer(self.own(Types::BYTE)),
            (S::Pointer(from), S::Pointer(to)) => Op::Pointer(self.reserve(*from, *to, tables)),
            (S::Slice(from), S::Slice(to)) => Op::Slice(self.reserve(*from, *to, tables)),
            (&S::Array(from, before), &S::Array(to, after)) => {
                let element = self.pair(from, to, tables);
                let array = self.all[pair].to;
                let table = tables.iter().find(|table| table.array == array);
                let index = self
                    .stage
                    .index_of(array)
                    .or(table.map(|table| table.index));
                let steps = index.and_then(|index| self.table_steps(index, element, before, after));
                self.all[pair].is_table = steps.is_some();
                return steps.or_else(|| Some(self.array_steps(element, before, after)));
            }
            (S::Function, S::Function) => {
                let heir = old.key.map(&|path| self.stage.succession.heir(path));
                if is_same || heir.as_ref() == Some(&new.key) {
                    Op::Function
                } else {
                    Op::Resign
                }
            }
            (S::Closure(from), S::Closure(to)) if is_same => {
                let op = Op::Pointer(self.reserve(*from, *to, &[]));
                return Some(vec![whole(Op::Copy(8)), Step { from: 8, to: 8, op }]);
            }
            _ if is_same => Op::Copy(old.size.min(new.size)),
            (S::Signed | S::Unsigned | S::Float, S::Signed | S::Unsigned | S::Float) => Op::Number,
            _ => return None,
        };
        Some(vec![whole(op)])
    }

    fn array_steps(&self, element: Pair, before: u32, after: u32) -> Vec<Step> {
        let mut steps = vec![whole(Op::Inner {
            pair: element,
            count: before.min(after),
            field: None,
        })];
        if after > before {
            steps.extend(self.fresh_elements(element, before..after));
        }
        steps
    }

    /// New memory is zero already, so most new elements need no step.
    fn fresh_elements(&self, element: Pair, positions: Range<u32>) -> Option<Step> {
        let element = &self.all[element];
        let bytes = self.stage.blank(element.to)?;
        Some(Step {
            from: 0,
            to: positions.start * element.new.size,
            op: Op::Fill(bytes.repeat(positions.len())),
        })
    }

    /// The steps for an array with an element for each member of an enum, if those have changed.
    fn table_steps(
        &mut self,
        index: TypeId,
        element: Pair,
        before: u32,
        after: u32,
    ) -> Option<Vec<Step>> {
        let old = self.stage.old_type(index);
        let from = positions(old);
        let to: FxHashMap<&Name, u32> = positions(self.stage.new_type(index)).into_iter().collect();
        if from.len() != before as usize || to.len() != after as usize {
            return None;
        }
        let owner = Owner {
            path: old.key.path()?,
            case: None,
            tables: &[],
        };
        let mut steps = Vec::new();
        let mut has_changed = before != after;
        let mut is_given = vec![false; after as usize];
        for (name, position) in from {
            let heir = self.heir(owner, name);
            let Some((heir, &new)) =
                heir.and_then(|heir| to.get(&heir.name).map(|new| (heir, new)))
            else {
                let label = format!("the entries for {}", owner.label(name));
                steps.push(whole(Op::Drop(label)));
                has_changed = true;
                continue;
            };
            is_given[new as usize] = true;
            has_changed |= new != position || heir.guess.is_some();
            steps.extend(heir.guess.map(|guess| whole(Op::Ask(guess.clone()))));
            steps.push(Step {
                from: position * self.all[element].old.size,
                to: new * self.all[element].new.size,
                op: Op::Inner {
                    pair: element,
                    count: 1,
                    field: None,
                },
            });
        }
        for position in (0..after).filter(|&position| !is_given[position as usize]) {
            steps.extend(self.fresh_elements(element, position..position + 1));
        }
        has_changed.then_some(steps)
    }

    fn named_steps(&mut self, owner: Owner, old: &Type, new: &Type) -> Option<Vec<Step>> {
        use Shape as S;
        let mut steps = Vec::new();
        let passing = self.stage.succession.passing(owner.path);
        if let Some(guess) = passing.and_then(|passing| passing.ground.guess()) {
            steps.push(whole(Op::Ask(guess.clone())));
        }
        match (&old.shape, &new.shape) {
            (S::Vec(from, before), S::Vec(to, after)) => {
                steps.push(whole(Op::Vec(self.reserve(*from, *to, owner.tables))));
                steps.extend(self.fields(owner, &before[1..], &after[1..]));
            }
            (S::Map(before, _), S::Map(after, rehash)) => {
                steps.extend(self.fields(owner, before, after));
                let TypeKey::Named(named) = &new.key else {
                    return None;
                };
                let from = self.key_of(before, |id| self.stage.old_type(id))?;
                let to = self.key_of(after, |id| self.stage.new_type(id))?;
                steps.push(whole(Op::Map {
                    keys: self.reserve(from, to, owner.tables),
                    rehash: UnitKey::library_function(rehash.clone(), named.arguments.clone()),
                }));
            }
            (S::Struct(before), S::Struct(after)) => {
                steps.extend(self.fields(owner, before, after))
            }
            (S::Union(before), S::Union(after)) => {
                steps.push(whole(self.cases(owner, before, after)))
            }
            (S::Enum(before), S::Enum(after)) => {
                steps.push(whole(self.members(owner, before, after)))
            }
            (S::Opaque, _) if old.size == 0 => {}
            _ => return None,
        }
        Some(steps)
    }

    /// The type of the keys of a map with these fields.
    fn key_of<'t>(
        &self,
        fields: &[Field<TypeId>],
        describe: impl Fn(TypeId) -> &'t std::sync::Arc<Type>,
    ) -> Option<TypeId> {
        let Shape::Vec(entry, _) = describe(fields.first()?.ty).shape else {
            return None;
        };
        Some(describe(entry).shape.fields().next()?.ty)
    }

    fn heir(&self, owner: Owner, name: &Name) -> Option<PartHeir<'_>> {
        self.stage.succession.part(owner.path, &owner.part(name))
    }

    /// For each old name, the index of the new one that it becomes, and the question that that raises.
    fn heirs<'n>(
        &self,
        owner: Owner,
        old: impl Iterator<Item = &'n Name>,
        new: impl Iterator<Item = &'n Name>,
    ) -> Vec<Option<(usize, Option<Step>)>> {
        let indices: FxHashMap<&Name, usize> = new.zip(0..).collect();
        let find = |name: &Name| {
            let heir = self.heir(owner, name)?;
            let question = heir.guess.map(|guess| whole(Op::Ask(guess.clone())));
            Some((*indices.get(&heir.name)?, question))
        };
        old.map(find).collect()
    }

    fn fields(&mut self, owner: Owner, old: &[Field<TypeId>], new: &[Field<TypeId>]) -> Vec<Step> {
        let [before, after] = [old, new].map(|fields| fields.iter().map(|field| &field.name));
        let mut steps = Vec::new();
        let mut is_given = vec![false; new.len()];
        for (field, heir) in old.iter().zip(self.heirs(owner, before, after)) {
            let label = owner.label(&field.name);
            let Some((index, question)) = heir else {
                steps.push(whole(Op::Drop(label)));
                continue;
            };
            is_given[index] = true;
            let tables = [owner.tables, &new[index].tables].concat();
            steps.extend(question);
            steps.push(Step {
                from: field.offset,
                to: new[index].offset,
                op: Op::Inner {
                    pair: self.pair(field.ty, new[index].ty, &tables),
                    count: 1,
                    field: (!owner.path.is_library()).then_some(label),
                },
            });
        }
        for (field, _) in new.iter().zip(is_given).filter(|(_, is_given)| !is_given) {
            steps.push(Step {
                from: field.offset,
                to: field.offset,
                op: self.fresh_field(field),
            });
        }
        steps
    }

    /// New memory is zero already, so most fields with no default have nothing to fill in.
    fn fresh_field(&mut self, field: &Field<TypeId>) -> Op {
        match field.default.as_ref().map(|data| self.stage.bytes_of(data)) {
            Some(Ok(bytes)) => Op::Fill(bytes.into_owned()),
            Some(Err(refusal)) => Op::Fail(refusal.reason),
            None => Op::Fill(self.stage.blank(field.ty).unwrap_or_default()),
        }
    }

    fn members(&self, owner: Owner, old: &[Member], new: &[Member]) -> Op {
        let [before, after] = [old, new].map(|members| members.iter().map(|member| &member.name));
        let mut fates = FxHashMap::default();
        for (member, heir) in old.iter().zip(self.heirs(owner, before, after)) {
            let fate = match heir {
                Some((index, question)) => CaseFate::Kept {
                    tag: new[index].value as u32,
                    steps: question.into_iter().collect(),
                },
                None => CaseFate::Gone {
                    name: member.name.to_string(),
                },
            };
            fates.insert(member.value as u32, fate);
        }
        Op::Cases(fates)
    }

    fn cases(&mut self, owner: Owner, old: &[Case<TypeId>], new: &[Case<TypeId>]) -> Op {
        let [before, after] = [old, new].map(|cases| cases.iter().map(|case| &case.name));
        let heirs = self.heirs(owner, before, after);
        let mut fates = FxHashMap::default();
        for ((case, heir), tag) in old.iter().zip(heirs).zip(0..) {
            let Some((index, question)) = heir else {
                let name = case.name.to_string();
                fates.insert(tag, CaseFate::Gone { name });
                continue;
            };
            let owner = Owner {
                case: Some(&case.name),
                ..owner
            };
            let mut steps: Vec<Step> = question.into_iter().collect();
            steps.extend(self.fields(owner, &case.fields, &new[index].fields));
            let fate = CaseFate::Kept {
                tag: index as u32,
                steps,
            };
            fates.insert(tag, fate);
        }
        Op::Cases(fates)
    }
}
