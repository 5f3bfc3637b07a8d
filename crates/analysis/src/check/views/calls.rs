//! What the library's functions do with the views that they are given.

use super::Walk;
use super::facts::{Facts, Origin, Step};
use super::stores::{Manner, Root};
use crate::check::{Callee, ExprId, ExprKind};
use crate::library::known;
use crate::types::{ParameterMode, TyKind, signature};

/// The packages that run none of the program's code but what they are given, and that wait for no other thread.
const SELF_CONTAINED: [&str; 6] = [
    "core:math",
    "core:mem",
    "core:random",
    "core:slices",
    "core:strings",
    "core:vector",
];
const SELF_CONTAINED_INTERNALS: [&str; 14] = [
    "assertion",
    "containers",
    "control",
    "format",
    "format-string",
    "map",
    "numbers",
    "option",
    "print",
    "printf",
    "sort",
    "storage",
    "text",
    "vec",
];

fn is_self_contained(package: &str) -> bool {
    match package.strip_prefix("core:internal/") {
        Some(name) => SELF_CONTAINED_INTERNALS.contains(&name),
        None => SELF_CONTAINED.iter().any(|own| package.starts_with(own)),
    }
}

impl Walk<'_> {
    pub(super) fn call(&mut self, id: ExprId, callee: &Callee, arguments: &[ExprId]) -> Facts {
        let known = known(self.db);
        let def = callee.def;
        if !def.is_library(self.db) {
            self.walk_children(id);
            self.run_unseen_code();
            return Facts::default();
        } else if [known.push, known.insert, known.put].contains(&def)
            && let ExprKind::LateAddress(container) = self.body[arguments[0]].kind
        {
            self.add_items(id, container, &arguments[1..]);
            return Facts::default();
        }
        let parameters = &signature(self.db, def).parameters;
        let mut values = Vec::new();
        for (&argument, parameter) in arguments.iter().zip(parameters) {
            values.push(self.library_argument(argument, parameter.mode == ParameterMode::Place));
        }
        let is_function = |&id: &ExprId| matches!(self.body[id].ty.kind(), TyKind::Function(..));
        if arguments.iter().any(is_function) || !is_self_contained(&def.file(self.db).name(self.db))
        {
            self.run_unseen_code();
        }
        let first = values.into_iter().next().unwrap_or_default();
        let some = Step::part(Some(1), 0u32);
        let mut result = Facts::default();
        if [known.data, known.bytes_of, known.view, known.entry].contains(&def) {
            result = first.target();
        } else if def == known.get_ptr {
            result.add_at(&[some], first.target());
        } else if def == known.unwrap {
            result = first.part(some);
        } else if def == known.new_cell {
            result.add_at(&[Step::Behind], first);
        }
        result
    }

    /// For a place, gives what is known of its contents.
    fn library_argument(&mut self, id: ExprId, is_written: bool) -> Facts {
        let ExprKind::LateAddress(place) = self.body[id].kind else {
            let value = self.value(id);
            if is_written {
                self.check_write(&value.target(), id);
            }
            return value;
        };
        let spot = self.locate(place);
        self.share(&spot, id);
        self.forget(&spot);
        let mut contents = spot.contents;
        if is_written {
            self.check_write(&spot.memory, place);
            // A copy of a constant container gets elements of its own when it grows.
            contents.0.retain(|fact| fact.origin == Origin::Outside);
        }
        contents
    }

    fn add_items(&mut self, id: ExprId, container: ExprId, items: &[ExprId]) {
        let spot = self.locate(container);
        self.check_write(&spot.memory, container);
        let values: Vec<Facts> = items.iter().map(|&item| self.value(item)).collect();
        if let Root::Local(local) = spot.root
            && let Some(facts) = self.state.locals.get_mut(&local)
        {
            // As above, its elements may no longer be a constant's.
            facts
                .0
                .retain(|fact| !matches!(fact.origin, Origin::Constant(_)));
        }
        let slot = spot.behind().part(Step::AnyPart);
        self.access(&slot, Manner::Add, id);
        for (&item, value) in items.iter().zip(values) {
            self.store(id, &slot, self.body[item].ty, value);
        }
    }
}
