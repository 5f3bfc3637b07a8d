//! Each of raylib's definitions as a Flan form. The formatter indents them afterwards.

use flan_syntax::literal::quote;

use crate::api::{Define, Enum, Function, Struct, Typed};
use crate::spelling::{function_name, kebab, member_names, result_type, type_in, type_name};

/// raylib's vectors are the library's, so that `core:vector` works on them.
const SHARED_STRUCTS: [(&str, &str); 2] = [("Vector2", "vector/Vec2"), ("Vector3", "vector/Vec3")];

/// raylib's own words as a sentence, with the name to look up in its manuals.
fn docstring(description: &str, c_name: &str) -> String {
    match description.trim().trim_end_matches('.') {
        "" => quote(&format!("In C, `{c_name}`.")),
        words => quote(&format!("{words}. In C, `{c_name}`.")),
    }
}

/// A vector of one item a line, each with its comment.
fn commented(items: impl Iterator<Item = (String, String)>) -> String {
    let items: Vec<(String, String)> = items.collect();
    let line = |(index, (item, comment)): (usize, &(String, String))| {
        let close = if index + 1 == items.len() { "])" } else { "" };
        if comment.is_empty() {
            format!("{item}{close}")
        } else {
            format!("{item}{close} ; {comment}")
        }
    };
    format!(
        "[{}",
        items
            .iter()
            .enumerate()
            .map(line)
            .collect::<Vec<_>>()
            .join("\n")
    )
}

pub fn structure(declared: &Struct) -> String {
    let (name, doc) = (
        &declared.name,
        docstring(&declared.description, &declared.name),
    );
    if let Some((_, shared)) = SHARED_STRUCTS.iter().find(|shared| shared.0 == name) {
        return format!("(defalias {name} {doc} {shared})");
    }
    let field = |field: &Typed| {
        (
            format!("{} {}", kebab(&field.name), type_in(name, field)),
            field.description.clone(),
        )
    };
    format!(
        "(defstruct {name} {doc}\n{}",
        commented(declared.fields.iter().map(field))
    )
}

pub fn alias(alias: &Typed) -> String {
    // The description keeps a pointer's star with the name.
    let (name, stars) = alias
        .name
        .strip_prefix('*')
        .map_or((&*alias.name, ""), |name| (name, " *"));
    format!(
        "(defalias {name} {} {})",
        docstring(&alias.description, name),
        type_name(&format!("{}{stars}", alias.ty))
    )
}

pub fn callback(callback: &Function) -> String {
    let parameters: Vec<String> = callback
        .parameters
        .iter()
        .map(|one| type_in(&callback.name, one))
        .collect();
    let (name, doc) = (
        &callback.name,
        docstring(&callback.description, &callback.name),
    );
    format!(
        "(defalias {name} {doc}\n(CFn [{}] {}))",
        parameters.join(" "),
        result_type(callback)
    )
}

pub fn enumeration(declared: &Enum) -> String {
    let members = member_names(declared).into_iter().zip(&declared.values);
    let members = members.map(|(name, member)| {
        (
            format!("[{name} {}]", member.value),
            member.description.clone(),
        )
    });
    format!(
        "(defenum {} {}\n{}",
        declared.name,
        docstring(&declared.description, &declared.name),
        commented(members)
    )
}

/// The colours are the only `#define`s that Flan has a use for. One is written `CLITERAL(Color){ 0, 0, 0, 255 }`.
pub fn colour(define: &Define) -> Option<String> {
    let channels = define
        .value
        .as_str()
        .filter(|_| define.kind == "COLOR")?
        .split(['{', '}'])
        .nth(1)?;
    let (name, doc) = (
        define.name.to_lowercase(),
        docstring(&define.description, &define.name),
    );
    Some(format!(
        "(defconst {name} {doc} Color (Color {}))",
        channels.trim().replace(',', "")
    ))
}

pub fn function(function: &Function, borrows: bool) -> String {
    let parameter = |parameter: &Typed| match &*parameter.ty {
        "..." => "&".into(),
        _ => format!(
            "{} {}",
            kebab(&parameter.name),
            type_in(&function.name, parameter)
        ),
    };
    format!(
        "(extern {} {}\n\"{}\" [{}] {}{})",
        function_name(function),
        docstring(&function.description, &function.name),
        function.name,
        function
            .parameters
            .iter()
            .map(parameter)
            .collect::<Vec<_>>()
            .join(" "),
        result_type(function),
        if borrows { " :borrows" } else { "" }
    )
}
