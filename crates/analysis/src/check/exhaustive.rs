//! Finds the values that no arm of a `match` covers, by splitting the arms one column at a time.

use rustc_hash::FxHashMap;

use super::Pattern;
use crate::db::Db;
use crate::types::{Shape, Ty, TyKind};

/// Some matches need exponential time, so the search gives up after this many rows.
const MAX_WORK: usize = 2_000_000;
const MAX_REPORTED: usize = 64;

/// What is left of an arm. The next column is last.
type Row<'p> = Vec<&'p Pattern>;

/// Patterns, as source, for what `arms` leave out. `None` if that is too costly to tell.
pub(super) fn missing_patterns<'p>(
    db: &dyn Db,
    ty: Ty,
    arms: impl Iterator<Item = &'p Pattern>,
) -> Option<Vec<String>> {
    let missing = Search { db, work: 0 }.missing(arms.map(|arm| vec![arm]).collect(), &[ty])?;
    Some(missing.into_iter().flatten().collect())
}

struct Search<'db> {
    db: &'db dyn Db,
    work: usize,
}

impl Search<'_> {
    /// Each way to make a value of `ty`: the number that patterns know it by, its source, and its fields.
    fn constructors(&self, ty: Ty) -> Option<Vec<(u64, String, Vec<Ty>)>> {
        match ty.declared(self.db) {
            Some((_, Shape::Union(cases), arguments)) => Some(
                (0..)
                    .zip(cases)
                    .map(|(index, case)| {
                        (
                            index,
                            case.name.to_string(),
                            case.fields
                                .iter()
                                .map(|field| field.ty.substitute(arguments))
                                .collect(),
                        )
                    })
                    .collect(),
            ),
            Some((_, Shape::Enum(members), _)) => Some(
                members
                    .iter()
                    .map(|&(name, value, _)| {
                        (u64::from(value as u32), format!(":{}", name), Vec::new())
                    })
                    .collect(),
            ),
            Some((def, Shape::Struct(_), _)) => {
                Some(vec![(0, def.name(self.db).to_string(), self.parts_of(ty))])
            }
            _ if matches!(ty.kind(), TyKind::Array(..)) => {
                Some(vec![(0, String::new(), self.parts_of(ty))])
            }
            _ => (ty == Ty::BOOL).then(|| {
                vec![
                    (1, "true".into(), Vec::new()),
                    (0, "false".into(), Vec::new()),
                ]
            }),
        }
    }

    /// The types of a struct's fields or of an array's elements.
    fn parts_of(&self, ty: Ty) -> Vec<Ty> {
        match (ty.kind(), ty.declared(self.db)) {
            (TyKind::Array(length, element), _) => vec![*element; length.count as usize],
            (_, Some((_, shape, arguments))) => shape
                .fields(None)
                .iter()
                .map(|field| field.ty.substitute(arguments))
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Rows of source patterns, in the order of `types`, that match what `rows` do not.
    fn missing<'p>(&mut self, mut rows: Vec<Row<'p>>, types: &[Ty]) -> Option<Vec<Vec<String>>> {
        self.work = Some(self.work + rows.len() + 1).filter(|&work| work < MAX_WORK)?;
        if rows
            .iter()
            .any(|row| row.iter().all(|pattern| pattern.is_wildcard()))
        {
            return Some(Vec::new());
        }
        let Some((&ty, rest)) = types.split_last() else {
            return Some(vec![Vec::new()]);
        };
        let mut by_constructor: FxHashMap<u64, Vec<(Row, Row)>> = FxHashMap::default();
        let mut wildcards: Vec<Row> = Vec::new();
        while let Some(mut row) = rows.pop() {
            match row.pop()? {
                Pattern::Any | Pattern::Bind(_) | Pattern::BindAddress(_) => wildcards.push(row),
                Pattern::Or(alternatives) => {
                    rows.extend(alternatives.iter().map(|one| [&row[..], &[one]].concat()))
                }
                Pattern::Scalar(bits) => by_constructor
                    .entry(*bits)
                    .or_default()
                    .push((row, Vec::new())),
                Pattern::Case(index, fields) => by_constructor
                    .entry((*index).into())
                    .or_default()
                    .push((row, fields.iter().collect())),
                Pattern::Parts(parts) => {
                    let mut all = vec![&Pattern::Any; self.parts_of(ty).len()];
                    for (index, part) in parts {
                        all[*index as usize] = part;
                    }
                    by_constructor.entry(0).or_default().push((row, all));
                }
                Pattern::String(_) => {}
            }
        }
        let is_top = rest.is_empty() && wildcards.is_empty();
        let is_split = !by_constructor.is_empty()
            || is_top && self.work == 1 && !matches!(ty.kind(), TyKind::Array(..));
        let Some(constructors) = is_split.then(|| self.constructors(ty)).flatten() else {
            return Some(
                self.missing(wildcards, rest)?
                    .into_iter()
                    .map(|row| [row, vec!["_".into()]].concat())
                    .collect(),
            );
        };
        let mut found = Vec::new();
        for (number, name, fields) in constructors {
            let own = by_constructor
                .remove(&number)
                .unwrap_or_default()
                .into_iter();
            let own =
                own.map(|(row, parts)| row.into_iter().chain(parts.into_iter().rev()).collect());
            let others = wildcards.iter().map(|row| {
                row.iter()
                    .copied()
                    .chain(fields.iter().map(|_| &Pattern::Any))
                    .collect()
            });
            let types: Vec<Ty> = rest.iter().chain(fields.iter().rev()).copied().collect();
            for mut row in self.missing(own.chain(others).collect(), &types)? {
                let parts: String = row
                    .drain(rest.len()..)
                    .rev()
                    .map(|part| format!(" {part}"))
                    .collect();
                row.push(if name.is_empty() {
                    format!("[{}]", parts.trim_start())
                } else if parts.is_empty() {
                    name.clone()
                } else {
                    format!("({name}{parts})")
                });
                found.push(row);
            }
            if found.len() >= MAX_REPORTED {
                break;
            }
        }
        Some(found)
    }
}
