//! Each of raylib's definitions as a Flan form. The formatter indents them afterwards.

use flan_syntax::literal::quote;

use crate::api::{Define, Enum, Function, Struct, Typed};
use crate::spelling::{function_name, kebab, member_names, result_type, type_in, type_name};

/// These of raylib's types are the library's, so that `core:vector` works on them.
const SHARED_TYPES: [(&str, &str); 5] = [
    ("Vector2", "vector/Vec2"),
    ("Vector3", "vector/Vec3"),
    ("Vector4", "vector/Vec4"),
    ("Quaternion", "vector/Quat"),
    ("Matrix", "vector/Mat4"),
];

fn shared_type(name: &str) -> Option<&'static str> {
    let (_, shared) = SHARED_TYPES.iter().find(|(own, _)| *own == name)?;
    Some(shared)
}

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
    if let Some(shared) = shared_type(name) {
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
    let (description, target) = match shared_type(name) {
        // In C it is another name for `Vector4`, and its description says so. Here its `*` differs.
        Some(shared) => (
            alias.description.replace(" (Vector4 alias)", ""),
            shared.into(),
        ),
        None => (
            alias.description.clone(),
            type_name(&format!("{}{stars}", alias.ty)),
        ),
    };
    let doc = docstring(&description, name);
    format!("(defalias {name} {doc} {target})")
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
