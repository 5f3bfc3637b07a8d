//! Pairs the fields, cases and members of a type that goes on.

use flan_abi::Name;
use flan_abi::outline::{CaseOutline, Content, FieldOutline, Part};
use flan_abi::plan::{Ground, Guess, PartPassing};
use rustc_hash::FxHashMap;

use crate::definitions::Matching;
use crate::places::{self, Loose};

/// The type, or the case of it, whose parts are being paired.
#[derive(Clone, Copy)]
struct Owner<'c> {
    old: usize,
    new: usize,
    /// Its old name and its new one.
    case: Option<[&'c Name; 2]>,
}

/// The new part that an old one becomes, with no ground if it has the same name.
#[derive(Clone)]
struct Heir {
    index: usize,
    ground: Option<Ground>,
}

fn part_names(content: &Content) -> Vec<&Name> {
    match content {
        Content::Struct(fields) => fields.iter().map(|field| &field.name).collect(),
        Content::Union(cases) => cases.iter().map(|case| &case.name).collect(),
        Content::Enum(members) => members.iter().map(|member| &member.name).collect(),
        Content::Function | Content::Constant | Content::Global { .. } => Vec::new(),
    }
}

impl Owner<'_> {
    fn part(self, name: &Name) -> Part {
        Part {
            case: self.case.map(|[old, _]| old.clone()),
            name: name.clone(),
        }
    }
}

impl Matching<'_> {
    /// Whether a type that has come looks like one that has gone: it has the same parts, or in its place some of them.
    pub fn has_alike_parts(&self, old: usize, new: usize, is_in_place: bool) -> bool {
        let before = &self.old[old].definition.content;
        let after = &self.new[new].definition.content;
        let (old_names, new_names) = (part_names(before), part_names(after));
        let shares_name = || old_names.iter().any(|name| new_names.contains(name));
        std::mem::discriminant(before) == std::mem::discriminant(after)
            && (old_names == new_names || is_in_place && shares_name())
    }

    pub fn match_parts(&mut self, old: usize, new: usize) {
        let before = &self.old[old].definition.content;
        let after = &self.new[new].definition.content;
        let path = &self.old[old].path;
        if before != after {
            self.planned.plan.reshaped.push(path.clone());
        } else if !self.renames.has_parts(path) {
            return;
        }
        let owner = Owner {
            old,
            new,
            case: None,
        };
        let names = [part_names(before), part_names(after)];
        match (before, after) {
            (Content::Struct(before), Content::Struct(after)) => {
                self.match_fields(owner, before, after)
            }
            (Content::Union(before), Content::Union(after)) => {
                self.match_cases(owner, &names, before, after)
            }
            (Content::Enum(before), Content::Enum(after)) => {
                let is_alike = |from: usize, to: usize, is_in_place: bool| {
                    is_in_place || before[from].value == after[to].value
                };
                let heirs = self.heirs(owner, &names, is_alike);
                self.record(owner, &names, &heirs);
            }
            _ => {}
        }
    }

    fn match_cases(
        &mut self,
        owner: Owner,
        names: &[Vec<&Name>; 2],
        before: &[CaseOutline],
        after: &[CaseOutline],
    ) {
        let is_alike = |from: usize, to: usize, is_in_place: bool| {
            let (old, new) = (&before[from].fields, &after[to].fields);
            let mut fields = old.iter().zip(new);
            (is_in_place || from == to)
                && old.len() == new.len()
                && fields.all(|(old, new)| self.is_alike(&old.ty, &new.ty))
        };
        let heirs = self.heirs(owner, names, is_alike);
        self.record(owner, names, &heirs);
        for (old, heir) in before.iter().zip(heirs) {
            if let Some(new) = heir.map(|heir| &after[heir.index]) {
                let case = Some([&old.name, &new.name]);
                self.match_fields(Owner { case, ..owner }, &old.fields, &new.fields);
            }
        }
    }

    fn match_fields(&mut self, owner: Owner, before: &[FieldOutline], after: &[FieldOutline]) {
        let names = [before, after].map(|fields| fields.iter().map(|field| &field.name).collect());
        let is_alike = |from: usize, to: usize, _| self.is_alike(&before[from].ty, &after[to].ty);
        let mut heirs = self.heirs(owner, &names, is_alike);
        for (field, heir) in before.iter().zip(&mut heirs) {
            let is_replaced =
                |heir: &mut Heir| !self.follow_holder(&field.ty, &after[heir.index].ty);
            if heir.take_if(is_replaced).is_some() {
                self.planned.plan.parts.push(PartPassing {
                    owner: self.old[owner.old].path.clone(),
                    from: owner.part(&field.name),
                    to: None,
                    ground: Ground::Answered,
                });
            }
        }
        self.record(owner, &names, &heirs);
    }

    /// An editor's rename comes first, then the same name, and then a guess by place.
    fn heirs(
        &self,
        owner: Owner,
        [before, after]: &[Vec<&Name>; 2],
        is_alike: impl Fn(usize, usize, bool) -> bool,
    ) -> Vec<Option<Heir>> {
        let mut free: FxHashMap<&Name, usize> = after.iter().copied().zip(0..).collect();
        let mut heirs = vec![None; before.len()];
        for (&name, heir) in before.iter().zip(&mut heirs) {
            if let Some(renamed) = self
                .renames
                .part(&self.old[owner.old].path, &owner.part(name))
                && renamed != name
                && let Some(index) = free.remove(renamed)
            {
                let ground = Some(Ground::Renamed);
                *heir = Some(Heir { index, ground });
            }
        }
        let mut gone = Vec::new();
        let mut last = None;
        for (index, (&name, heir)) in before.iter().zip(&mut heirs).enumerate() {
            if heir.is_none() {
                let ground = None;
                *heir = free.remove(name).map(|index| Heir { index, ground });
            }
            match heir {
                Some(heir) => last = Some(heir.index),
                None => gone.push(Loose {
                    index,
                    name,
                    after: last,
                }),
            }
        }
        let mut added = Vec::new();
        let mut last = None;
        for (index, &name) in after.iter().enumerate() {
            if free.contains_key(name) {
                added.push(Loose {
                    index,
                    name,
                    after: last,
                });
            } else {
                last = Some(index);
            }
        }
        for (from, index) in places::pair(&gone, &added, is_alike) {
            let guess = self.part_labels(owner, before[from], after[index]);
            let ground = self.save.judge(guess);
            heirs[from] = ground.is_some().then_some(Heir { index, ground });
        }
        heirs
    }

    fn part_labels(&self, owner: Owner, from: &Name, to: &Name) -> Guess {
        let [old_case, new_case] = match owner.case {
            Some(names) => names.map(|name| format!(".{name}")),
            None => Default::default(),
        };
        Guess {
            from: format!("{}{old_case}.{from}", self.old[owner.old].path.name()),
            to: format!("{}{new_case}.{to}", self.new[owner.new].path.name()),
        }
    }

    fn record(&mut self, owner: Owner, [before, after]: &[Vec<&Name>; 2], heirs: &[Option<Heir>]) {
        for (&from, heir) in before.iter().zip(heirs) {
            let Some(Heir {
                index,
                ground: Some(ground),
            }) = heir
            else {
                continue;
            };
            if ground.guess().is_none() {
                let labels = self.part_labels(owner, from, after[*index]);
                self.planned.passed.push(labels);
            }
            self.planned.plan.parts.push(PartPassing {
                owner: self.old[owner.old].path.clone(),
                from: owner.part(from),
                to: Some(after[*index].clone()),
                ground: ground.clone(),
            });
        }
    }
}
