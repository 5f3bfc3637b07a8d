//! Finds the values that no arm of a `match` covers, by splitting the arms one column at a time.

use rustc_hash::FxHashMap;

use super::Pattern;
use crate::db::Db;
use crate::types::{Shape, Ty};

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

fn is_wildcard(pattern: &Pattern) -> bool {
    matches!(pattern, Pattern::Any | Pattern::Bind(_))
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
            _ => (ty == Ty::BOOL).then(|| {
                vec![
                    (1, "true".into(), Vec::new()),
                    (0, "false".into(), Vec::new()),
                ]
            }),
        }
    }

    /// Rows of source patterns, in the order of `types`, that match what `rows` do not.
    fn missing<'p>(&mut self, mut rows: Vec<Row<'p>>, types: &[Ty]) -> Option<Vec<Vec<String>>> {
        self.work = Some(self.work + rows.len() + 1).filter(|&work| work < MAX_WORK)?;
        if rows
            .iter()
            .any(|row| row.iter().all(|pattern| is_wildcard(pattern)))
        {
            return Some(Vec::new());
        }
        let Some((&ty, rest)) = types.split_last() else {
            return Some(vec![Vec::new()]);
        };
        let mut by_constructor: FxHashMap<u64, Vec<(Row, &'p [Pattern])>> = FxHashMap::default();
        let mut wildcards: Vec<Row> = Vec::new();
        while let Some(mut row) = rows.pop() {
            match row.pop()? {
                Pattern::Any | Pattern::Bind(_) => wildcards.push(row),
                Pattern::Or(alternatives) => {
                    rows.extend(alternatives.iter().map(|one| [&row[..], &[one]].concat()))
                }
                Pattern::Scalar(bits) => by_constructor.entry(*bits).or_default().push((row, &[])),
                Pattern::Case(index, fields) => by_constructor
                    .entry((*index).into())
                    .or_default()
                    .push((row, fields)),
                Pattern::String(_) => {}
            }
        }
        let is_top = rest.is_empty() && wildcards.is_empty();
        let Some(constructors) = self
            .constructors(ty)
            .filter(|_| !by_constructor.is_empty() || is_top && self.work == 1)
        else {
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
            let own = own.map(|(row, parts)| row.into_iter().chain(parts.iter().rev()).collect());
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
                row.push(if parts.is_empty() {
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
