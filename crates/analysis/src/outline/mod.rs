//! A program as the planner sees it: enough of each definition to recognise it after an edit.

mod fns;
mod words;

use std::collections::VecDeque;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use flan_abi::outline::{
    CaseOutline, Content, Definition, Definitions, FieldOutline, FileOutline, Outline,
};
use flan_abi::types::Member;
use flan_mir::fingerprint;
pub use fns::{fns_of_evaluation, fns_of_source};

use crate::db::{Db, File};
use crate::form::{Form, FormKind};
use crate::items::{Def, ItemKind, View, scope};
use crate::keys::{file_key, type_key};
use crate::types::{Field, Shape, declaration, signature};

/// The user's files that `root` reaches.
pub fn outline(db: &dyn Db, root: File) -> Outline {
    let mut all = Outline::new();
    let describe = |file: File, spelling: &Path| FileOutline {
        spelling: spelling.to_string_lossy().into(),
        aliases: Vec::new(),
        definitions: definitions(db, file).clone(),
    };
    let root_name = PathBuf::from(root.path(db).file_name().unwrap_or_default());
    all.insert(file_key(db, root).clone(), describe(root, &root_name));
    // Breadth first, so that a file is spelled as the import nearest to the root spells it.
    let mut waiting = VecDeque::from([(root, root_name)]);
    while let Some((importer, spelling)) = waiting.pop_front() {
        for import in &scope(db, View::whole(db, importer)).imports {
            let written = import.item.def.form(db).children().last();
            let (Some(file), Some(written)) = (import.file, written.and_then(Form::string)) else {
                continue;
            };
            if file.is_library(db) {
                continue;
            }
            let own = all.entry(file_key(db, file).clone()).or_insert_with(|| {
                let spelling = beside(&spelling, written);
                let outline = describe(file, &spelling);
                waiting.push_back((file, spelling));
                outline
            });
            let alias = import.alias.map(|alias| alias.as_str().into());
            own.aliases
                .extend(alias.filter(|alias| file != root && !own.aliases.contains(alias)));
        }
    }
    all
}

/// The path that `written` is from the folder of `file`, going by their text alone.
fn beside(file: &Path, written: &str) -> PathBuf {
    let mut path = file.parent().unwrap_or(file).to_path_buf();
    for part in Path::new(written).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() => _ = path.pop(),
            _ => path.push(part),
        }
    }
    path
}

#[salsa::tracked(no_eq)]
pub fn definitions(db: &dyn Db, file: File) -> Arc<Definitions> {
    let mut all = Definitions::default();
    let scope = scope(db, View::whole(db, file));
    let named = scope.names.values().map(|item| &item.def);
    for &def in named.chain(&scope.operators) {
        if let Some(definition) = definition(db, def) {
            all.insert(def.name(db).as_str().into(), definition.clone());
        }
    }
    Arc::new(all)
}

/// `None` for what a running program has nothing of, such as a macro.
#[salsa::tracked(returns(as_ref))]
fn definition(db: &dyn Db, def: Def) -> Option<Definition> {
    let content = match def.kind(db) {
        ItemKind::Function | ItemKind::PrivateFunction => Content::Function,
        ItemKind::Const => Content::Constant,
        ItemKind::Global => Content::Global {
            ty: type_key(db, signature(db, def).result()),
            literals: literals(def.contents(db).get(1)),
        },
        ItemKind::Struct | ItemKind::Union | ItemKind::Enum => parts(db, def)?,
        _ => return None,
    };
    Some(Definition {
        text: text_hash(db, def),
        content,
    })
}

/// Of all that follows a definition's name and docstring.
pub fn text_hash(db: &dyn Db, def: Def) -> u64 {
    let mut text = Vec::new();
    for form in def.contents(db) {
        words::add(form, &mut text);
    }
    fingerprint(&text)
}

fn literals(value: Option<&Form>) -> u64 {
    let mut text = Vec::new();
    if let Some(value) = value {
        value.walk(&mut |form| {
            if let FormKind::Number(_) | FormKind::Bool(_) | FormKind::String(_) = form.kind {
                words::add(form, &mut text);
            }
        });
    }
    fingerprint(&text)
}

fn parts(db: &dyn Db, def: Def) -> Option<Content> {
    let fields = |fields: &[Field]| {
        let outline = |field: &Field| FieldOutline {
            name: field.name.as_str().into(),
            ty: type_key(db, field.ty),
        };
        fields.iter().map(outline).collect()
    };
    Some(match &declaration(db, def).shape {
        Shape::Struct(all) => Content::Struct(fields(all)),
        Shape::Union(cases) => {
            let cases = cases.iter().map(|case| CaseOutline {
                name: case.name.as_str().into(),
                fields: fields(&case.fields),
            });
            Content::Union(cases.collect())
        }
        Shape::Enum(members) => {
            let members = members.iter().map(|&(name, value, _)| Member {
                name: name.as_str().into(),
                value,
            });
            Content::Enum(members.collect())
        }
        Shape::Alias(_) | Shape::Broken => return None,
    })
}
