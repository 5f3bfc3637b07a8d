//! The world as source files, with a definition on each line.

use std::collections::BTreeSet;

use super::world::{Anchor, Definition, HOOKS, Id, Kind, Lambda, MAIN, Value, World};
use crate::model::editor::{Cursor, Files};
use crate::model::spaced;

/// How many functions are stored at a time.
pub const SLOTS: usize = 16;

/// The loop is not in `main`, so `main` keeps the handlers that it started with.
const FRAME_LOOP: &str = r#"(import agent "core:agent")
(defvar caught i64)
(defvar is-asked bool)
(defn run [] Unit
  (while true
    (when is-asked
      (set is-asked false)
      (for [f held] (print (f) ""))
      (println)
      (raise))
    (agent/wait 1000)))
"#;

fn hooks_file() -> String {
    let hooks = spaced(HOOKS, |hook| format!("(defvar {hook} (Fn [] i64))"));
    let resets = spaced(HOOKS, |hook| format!("(set {hook} (zeroed (Fn [] i64)))"));
    format!(
        "{hooks}\n(defvar listed (Vec (Fn [] i64)))\n(defn unhook [] Unit {resets} (free listed))\n"
    )
}

fn lambda_text(lambda: &Lambda) -> String {
    format!("(fn [] i64 {})", lambda.mark)
}

/// `ty` is how a global's type is written.
fn definition_text(definition: &Definition, ty: Option<&str>) -> String {
    let Definition {
        name, mark, parts, ..
    } = definition;
    let parameters = spaced(0..definition.parameters, |n| format!("_p{n} i64"));
    match definition.kind {
        Kind::Global => match ty {
            Some(ty) => format!("(defvar {name} {ty})"),
            None => format!("(defvar {name} i64 {mark})"),
        },
        Kind::Struct => {
            let fields = spaced(parts, |part| format!("{} i64", part.name));
            format!("(defstruct {name} [m{mark} u8 {fields}])")
        }
        Kind::Enum => {
            let members = spaced(parts, |part| part.name.into());
            format!("(defenum {name} [m{mark} {members}])")
        }
        Kind::Union => {
            let cases = spaced(parts, |part| {
                format!("({} [n i64])", part_name(Kind::Union, part.name))
            });
            format!("(defunion {name} [M{mark} {cases}])")
        }
        Kind::Condition => format!("(defstruct {name} [code i64] {{:code {mark}}})"),
        Kind::Function => format!("(defn {name} [{parameters}] i64 {mark})"),
        Kind::Maker => {
            let body = spaced(&definition.lambdas, |lambda| match lambda.anchor {
                Anchor::Hook(hook) => format!("(set {hook} {})", lambda_text(lambda)),
                Anchor::Listed => format!("(push listed {})", lambda_text(lambda)),
            });
            format!("(defn {name} [{parameters}] Unit {body})")
        }
        Kind::Table => {
            let count = definition.lambdas.len();
            let lambdas = spaced(&definition.lambdas, lambda_text);
            format!("(defconst {name} [{count} (Fn [] i64)] [{lambdas}])")
        }
    }
}

/// A case starts with a capital.
pub fn part_name(owner: Kind, name: &str) -> String {
    match owner {
        Kind::Union => name[..1].to_uppercase() + &name[1..],
        _ => name.into(),
    }
}

impl World {
    pub fn files(&self) -> Files {
        let mut files = Files::from([("hooks.flan".into(), hooks_file())]);
        for (index, module) in self.modules.iter().enumerate() {
            files.insert(module.path.clone(), self.file(index));
        }
        files
    }

    fn file(&self, module: usize) -> String {
        let all = self.definitions.iter();
        let own: Vec<&Definition> = all.filter(|found| found.module == module).collect();
        let mut imports = BTreeSet::new();
        for definition in &own {
            if let Some(ty) = definition.ty {
                imports.insert(self.get(ty).module);
            }
        }
        if module == MAIN {
            imports.extend(self.imported());
        }
        imports.remove(&module);

        let up = "../".repeat(self.modules[module].path.matches('/').count());
        let mut text = format!("(use \"{up}hooks.flan\")\n");
        for import in imports {
            let import = &self.modules[import];
            text += &format!("(import {} \"{up}{}\")\n", import.alias, import.path);
        }
        // No two files are ever wholly alike, so there is always a best way to pair those that move.
        text += &format!("(defconst module-number {module})\n");
        for definition in own {
            text += &self.text(definition);
            text += "\n";
        }
        let names = spaced(self.shown(module), |global| format!("{{{}}}", global.name));
        text += &format!("(defn show [] Unit (printf \"{names}\\n\"))\n");
        if module == MAIN {
            text += &self.main_functions();
        }
        text
    }

    fn main_functions(&self) -> String {
        let signals = spaced(self.all(Kind::Condition), |condition| {
            let name = self.qualified(condition, MAIN);
            format!("(set caught 0) (signal ({name} 0)) (print caught \"\")")
        });
        let handlers = spaced(self.all(Kind::Condition), |condition| {
            let name = self.qualified(condition, MAIN);
            format!("({name} [_c] (set caught {}))", condition.id)
        });
        let pulse = self.pulse;
        format!(
            "(defvar held [{SLOTS} (Fn [] i64)])\n\
             (defn pulse [] i64 {pulse})\n\
             (defn raise [] Unit {signals} (println))\n\
             (defn main [] Unit (handler-bind [{handlers}] (run)))\n\
             {FRAME_LOOP}"
        )
    }

    pub fn imported(&self) -> impl Iterator<Item = usize> {
        (0..self.modules.len()).filter(|&module| self.modules[module].is_imported)
    }

    /// The globals that a module's `show` prints.
    pub fn shown(&self, module: usize) -> impl Iterator<Item = &Definition> {
        let all = self.definitions.iter();
        all.filter(move |found| {
            found.kind == Kind::Global && found.module == module && found.is_used
        })
    }

    pub fn prefix(&self, module: usize, from: usize) -> String {
        if module == from {
            String::new()
        } else {
            format!("{}/", self.modules[module].alias)
        }
    }

    pub fn qualified(&self, definition: &Definition, from: usize) -> String {
        self.prefix(definition.module, from) + definition.name
    }

    fn text(&self, definition: &Definition) -> String {
        let ty = definition.ty.map(|ty| self.get(ty));
        let ty = ty.map(|ty| self.qualified(ty, definition.module));
        definition_text(definition, ty.as_deref())
    }

    /// Without qualifiers, as a move is judged.
    pub fn bare_text(&self, definition: &Definition) -> String {
        definition_text(definition, definition.ty.map(|ty| self.get(ty).name))
    }

    /// The first place where `word` starts a name in a definition.
    pub fn cursor(&self, id: Id, word: &str) -> Cursor {
        let definition = self.get(id);
        let text = self.text(definition);
        let file = self.file(definition.module);
        let mut places = text.match_indices(word).map(|(column, _)| column);
        Cursor {
            path: self.modules[definition.module].path.clone(),
            line: file.lines().position(|line| line == text).unwrap(),
            column: places
                .find(|&column| text[..column].ends_with([' ', '(']))
                .unwrap(),
        }
    }

    /// A global's value as it is printed, which is also how it is written after its type's prefix.
    pub fn printed(&self, global: &Definition) -> String {
        let Some(ty) = global.ty.map(|ty| self.get(ty)) else {
            return match global.value {
                Value::Integer(number) => number.to_string(),
                _ => global.mark.to_string(),
            };
        };
        let Definition { name, mark, .. } = ty;
        match (&global.value, ty.kind) {
            (Value::Part { id, number }, kind) => {
                let part = ty.parts.iter().find(|part| part.id == *id).unwrap();
                let part = part_name(kind, part.name);
                match kind {
                    Kind::Enum => format!("{name}.{part}"),
                    _ => format!("({name}.{part} {number})"),
                }
            }
            (_, Kind::Enum) => format!("{name}.m{mark}"),
            (_, Kind::Union) => format!("{name}.M{mark}"),
            (value, _) => {
                let fields = spaced(&ty.parts, |part| {
                    let number = match value {
                        Value::Fields(fields) => fields.get(&part.id),
                        _ => None,
                    };
                    format!(":{} {}", part.name, number.unwrap_or(&0))
                });
                format!("({name} {{:m{mark} 0 {fields}}})")
            }
        }
    }

    pub fn assignment(&self, global: &Definition) -> String {
        let mut value = self.printed(global);
        if let Some(ty) = global.ty {
            let start = usize::from(value.starts_with('('));
            value.insert_str(start, &self.prefix(self.get(ty).module, MAIN));
        }
        format!("(set {} {value}) ", self.qualified(global, MAIN))
    }
}
