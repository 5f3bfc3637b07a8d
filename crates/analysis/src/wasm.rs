//! Refuses, by name, what a program cannot do on wasm32.

use rustc_hash::FxHashSet;

use crate::check::{ExprKind, body};
use crate::db::{Db, File};
use crate::diagnostics::{Code, Diagnostic, Problem};
use crate::form::Pos;
use crate::items::{Def, View, scope};
use crate::keys::Source;
use crate::library::known;
use crate::program;
use crate::types::{Ty, TyKind, layout, signature};

fn refusal(db: &dyn Db, def: Def, at: Pos, message: String, help: &str) -> Diagnostic {
    Problem::new(Code::UnsupportedOnTarget, at, message)
        .with_help(help)
        .place(db, def)
}

/// What stands in the way of compiling these units of the program that `root` starts.
pub fn refusals(db: &dyn Db, root: File, units: impl Iterator<Item = Source>) -> Vec<Diagnostic> {
    let mut found = vendored_imports(db, root);
    for (def, name) in program::links(db, root) {
        if !def.is_library(db) && name != "m" && !name.ends_with(".c") {
            let message = format!("`{name}` is native code, which wasm32 cannot link");
            found.push(refusal(
                db,
                def,
                Pos::default(),
                message,
                "link its C files instead, which are compiled for wasm32",
            ));
        }
    }
    let signals = known(db).set_handler.file(db);
    let mut seen = FxHashSet::default();
    for instance in units
        .map(Source::instance)
        .filter(|instance| !instance.def(db).is_library(db))
    {
        for expr in &body(db, instance).exprs {
            match expr.kind {
                ExprKind::Call(ref callee, _) | ExprKind::Function(ref callee)
                    if callee.def.file(db) == signals =>
                {
                    let message = format!(
                        "`os/{}` needs signals, which WASI does not have",
                        callee.def.name(db)
                    );
                    found.push(refusal(
                        db,
                        instance.def(db),
                        expr.at,
                        message,
                        "call it only from a native build's `main`",
                    ));
                }
                ExprKind::Call(ref callee, _) if callee.def == known(db).spawn => {
                    let message = "`thread/spawn` needs threads, which WASI does not have".into();
                    let help = "call the function directly, or use `parallel-for`, which runs in order there";
                    found.push(refusal(db, instance.def(db), expr.at, message, help));
                }
                ExprKind::CFunction(def) if !def.is_library(db) && seen.insert(def) => {
                    found.extend(shared_layout(db, def))
                }
                _ => {}
            }
        }
    }
    // Each instance of a generic function finds the same.
    let mut places = FxHashSet::default();
    found.retain(|diagnostic| places.insert((diagnostic.span.file, diagnostic.span.range)));
    found
}

fn vendored_imports(db: &dyn Db, root: File) -> Vec<Diagnostic> {
    let imports =
        program::user_files(db, root).flat_map(|file| &scope(db, View::whole(db, file)).imports);
    let vendored = imports.filter_map(|import| {
        let name = import.file?.name(db);
        let message = format!("`{name}` is native code, which wasm32 cannot link");
        let help = "build this program for the machine itself";
        name.starts_with("vendor:")
            .then(|| refusal(db, import.item.def, Pos::default(), message, help))
    });
    vendored.collect()
}

/// A pointer takes 8 bytes in Flan's memory and 4 in C's, so the two lay out differently whatever holds one.
fn shared_layout(db: &dyn Db, def: Def) -> Option<Diagnostic> {
    let signature = signature(db, def);
    let mut waiting: Vec<Ty> = signature
        .parameters
        .iter()
        .map(|parameter| parameter.ty)
        .collect();
    waiting.push(signature.result());
    let mut seen = FxHashSet::default();
    while let Some(ty) = waiting.pop() {
        let inside: Vec<Ty> = match *ty.kind() {
            _ if !seen.insert(ty) => continue,
            TyKind::Array(_, element) => vec![element],
            TyKind::Named(..) => layout(db, ty)
                .iter()
                .flat_map(|layout| layout.cases.iter().flatten())
                .map(|&(ty, _)| ty)
                .collect(),
            _ => {
                waiting.extend(ty.kind().parts());
                continue;
            }
        };
        if inside.iter().any(|part| {
            part.is_nullable() || matches!(part.kind(), TyKind::String | TyKind::Slice(_))
        }) {
            let message = format!(
                "`{}` shares `{}` with C, but that holds a pointer, which C lays out differently on wasm32",
                def.name(db),
                ty.show(db)
            );
            return Some(refusal(
                db,
                def,
                def.name_pos(db),
                message,
                "pass the pointer as an argument of its own",
            ));
        }
        waiting.extend(inside);
    }
    None
}

/// Reports that C has other types for a function than the program has.
pub fn wrong_signature(db: &dyn Db, root: File, name: &str) -> Option<Diagnostic> {
    let def = program::externs_of(db, root, name).next()?;
    let message = format!("on wasm32, C's `{name}` has other types than these");
    Some(refusal(
        db,
        def,
        def.name_pos(db),
        message,
        "`long` and `size_t` are 32 bits there",
    ))
}
