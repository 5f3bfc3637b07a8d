//! Checks a generic function for the types of one use, and all the instances that it needs in turn.

use rustc_hash::FxHashSet;

use super::body;
use crate::db::Db;
use crate::diagnostics::{Code, Problem, Severity};
use crate::form::Pos;
use crate::types::{Instance, signature};

/// Only a generic that calls itself with ever new types comes near this.
const MAX_INSTANCES: usize = 20_000;

/// The first instance that fails among those that `root` needs, and how.
#[salsa::tracked(returns(as_ref))]
fn failure(db: &dyn Db, root: Instance) -> Option<(Instance, Problem)> {
    // Each with the innermost field for whose sake it is needed.
    let mut waiting: Vec<(Instance, Option<&String>)> = vec![(root, None)];
    let mut seen = FxHashSet::from_iter([root]);
    while let Some((instance, field)) = waiting.pop() {
        let checked = body(db, instance);
        if let Some(problem) = checked.report.errors().next() {
            let def = instance.def(db);
            // A mistake that does not depend on the types is reported in the body, once.
            let is_reported =
                !def.is_library(db) && body(db, Instance::template(db, def)).report.has_errors();
            let severity = if is_reported {
                Severity::Consequence
            } else {
                problem.severity
            };
            return Some((
                instance,
                Problem {
                    severity,
                    message: match field {
                        Some(field) => format!("{}, for the field `{field}`", problem.message),
                        None => problem.message.clone(),
                    },
                    ..problem.clone()
                },
            ));
        } else if seen.len() > MAX_INSTANCES {
            return Some((
                instance,
                Problem::new(
                    Code::Limit,
                    Pos::default(),
                    format!("this needs over {MAX_INSTANCES} copies of generic functions"),
                ),
            ));
        }
        for &(needed, _) in checked.instances.iter().rev() {
            if seen.insert(needed) {
                let own = checked
                    .field_instances
                    .iter()
                    .find(|(own, _)| *own == needed);
                waiting.push((needed, own.map(|(_, field)| field).or(field)));
            }
        }
    }
    None
}

/// What to report at `at`, the call that needs `instance`.
pub fn instance_problem(db: &dyn Db, instance: Instance, at: Pos) -> Option<Problem> {
    let (failed, cause) = failure(db, instance)?;
    let mut problem = Problem {
        at,
        notes: Vec::new(),
        fix: None,
        ..cause.clone()
    };
    let def = instance.def(db);
    // The library words its own refusals for the caller, and its helpers' names would mean nothing.
    if !def.is_library(db) {
        let bindings = signature(db, def)
            .generics
            .iter()
            .zip(instance.arguments(db));
        let shown = |ty: &crate::types::Ty| {
            if ty.is_too_complex() {
                "…".into()
            } else {
                ty.show(db)
            }
        };
        let bindings: Vec<String> = bindings
            .map(|(name, ty)| format!("`{name}` as `{}`", shown(ty)))
            .collect();
        problem.message = format!(
            "`{}` does not work with {}: {}",
            def.name(db),
            bindings.join(" and "),
            cause.message
        );
    }
    if !failed.def(db).is_library(db) {
        problem.note(failed.def(db), cause.at, "here");
    }
    Some(problem)
}
