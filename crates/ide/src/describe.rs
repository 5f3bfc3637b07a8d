//! How a symbol is declared, in a line of Flan, and its documentation.

use flan_analysis::Db;
use flan_analysis::form::{Form, Group};
use flan_analysis::items::{Def, ItemKind};
use flan_analysis::types::{ParameterMode, Shape, Ty, TyKind, declaration, signature};

use crate::{Symbol, builtins};

pub fn docs(db: &dyn Db, symbol: Symbol) -> Option<String> {
    let text = match symbol {
        Symbol::Def(def) if def.kind(db) != ItemKind::Test => def.documented(db).0?,
        Symbol::Builtin(name) => builtins::find(&name)?.description,
        _ => return None,
    };
    // Later lines are indented to suit the source.
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let common = text
        .lines()
        .skip(1)
        .filter(|line| !line.trim().is_empty())
        .map(indent)
        .min()
        .unwrap_or(0);
    Some(
        text.lines()
            .map(|line| &line[indent(line).min(common)..])
            .collect::<Vec<_>>()
            .join("\n"),
    )
}

pub struct Callable {
    /// Each as its name and type.
    pub parameters: Vec<String>,
    pub result: Option<Ty>,
}

/// What a call of `symbol` takes and gives.
pub fn parameters(db: &dyn Db, symbol: Symbol) -> Option<Callable> {
    let fields = |def, case| {
        let fields = declaration(db, def).shape.fields(case).iter();
        Some(Callable {
            parameters: fields
                .map(|field| format!("{} {}", field.name, field.ty.show(db)))
                .collect(),
            result: None,
        })
    };
    match symbol {
        Symbol::Def(def) => match def.kind(db) {
            ItemKind::Struct => fields(def, None),
            ItemKind::Function | ItemKind::PrivateFunction | ItemKind::Extern | ItemKind::Macro => {
                of_callable(db, def)
            }
            _ => of_value(db, symbol.ty(db)?),
        },
        Symbol::Member(def, index) if def.kind(db) == ItemKind::Union => fields(def, Some(index)),
        Symbol::Builtin(name) => {
            let usage = flan_analysis::items::read_form(builtins::find(&name)?.usage)?;
            Some(Callable {
                parameters: usage.list()?[1..].iter().map(Form::to_string).collect(),
                result: None,
            })
        }
        _ => of_value(db, symbol.ty(db)?),
    }
}

fn of_value(db: &dyn Db, ty: Ty) -> Option<Callable> {
    let TyKind::Function(_, parameters, result) = ty.kind() else {
        return None;
    };
    Some(Callable {
        parameters: parameters.iter().map(|ty| ty.show(db)).collect(),
        result: Some(*result),
    })
}

fn of_callable(db: &dyn Db, def: Def) -> Option<Callable> {
    let signature = signature(db, def);
    let is_macro = def.kind(db) == ItemKind::Macro;
    signature.body_start?;
    let shown = signature.written_parameters().iter().map(|parameter| {
        match (parameter.mode, parameter.ty.kind()) {
            _ if is_macro => parameter.symbol.name.to_string(),
            (ParameterMode::Place | ParameterMode::AnyPlace, TyKind::Ptr(ty)) => {
                format!("{} {}", parameter.symbol.name, ty.show(db))
            }
            _ => format!("{} {}", parameter.symbol.name, parameter.ty.show(db)),
        }
    });
    let mut shown: Vec<String> = shown.collect();
    match shown.last_mut() {
        Some(rest) if signature.variadic && is_macro => rest.insert_str(0, "& "),
        _ if signature.variadic => shown.push("&".into()),
        _ => {}
    }
    Some(Callable {
        parameters: shown,
        result: if is_macro { None } else { signature.result },
    })
}

/// What stands beside its name in a list: its type, or what it takes and gives.
pub fn detail(db: &dyn Db, symbol: Symbol) -> Option<String> {
    match symbol {
        Symbol::Builtin(name) => builtins::find(&name).map(|found| found.usage.into()),
        Symbol::Def(def)
            if matches!(
                def.kind(db),
                ItemKind::Union | ItemKind::Enum | ItemKind::Test
            ) =>
        {
            None
        }
        // A constant with no written type would have to be run.
        Symbol::Def(def) if def.kind(db).is_value() => {
            signature(db, def).result.map(|ty| ty.show(db))
        }
        Symbol::Def(_) | Symbol::Member(..)
            if let Some(Callable { parameters, result }) = parameters(db, symbol) =>
        {
            Some(format!(
                "[{}]{}",
                parameters.join(" "),
                result
                    .map(|ty| format!(" {}", ty.show(db)))
                    .unwrap_or_default()
            ))
        }
        _ => symbol.ty(db).map(|ty| ty.show(db)),
    }
}

/// Its declaration, without any docstring or body.
pub fn declaration_text(db: &dyn Db, symbol: Symbol) -> String {
    let name = symbol.name(db);
    let named = |detail: Option<String>| {
        detail.map_or(name.to_string(), |detail| format!("{name} {detail}"))
    };
    match symbol {
        Symbol::Def(def) if def.kind(db).is_type() => {
            let form = def.form(db);
            let parts: Vec<Form> = form
                .children()
                .iter()
                .take(2)
                .chain(def.contents(db))
                .cloned()
                .collect();
            flan_analysis::expand::show(&Form::group(Group::List, parts, form.at))
                .trim_end()
                .into()
        }
        Symbol::Def(def) => {
            let head = def
                .form(db)
                .children()
                .first()
                .map(Form::to_string)
                .unwrap_or_default();
            let detail = if def.kind(db).is_value() {
                symbol.ty(db).map(|ty| ty.show(db))
            } else {
                detail(db, symbol)
            };
            format!("({head} {})", named(detail))
        }
        Symbol::Member(def, index) => match (&declaration(db, def).shape, parameters(db, symbol)) {
            (Shape::Enum(members), _) => {
                let (_, value, _) = members[index as usize];
                format!("{}.{name} = {value}", def.name(db))
            }
            (
                _,
                Some(Callable {
                    parameters: fields, ..
                }),
            ) if !fields.is_empty() => {
                format!("({}.{name} [{}])", def.name(db), fields.join(" "))
            }
            _ => format!("{}.{name}", def.name(db)),
        },
        Symbol::Import(def) => def.form(db).to_string(),
        Symbol::Builtin(_) => detail(db, symbol).unwrap_or(name.to_string()),
        _ => named(detail(db, symbol)),
    }
}
