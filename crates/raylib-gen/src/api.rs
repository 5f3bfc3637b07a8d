//! raylib's description of its API, which its `rlparser` makes from `raylib.h`.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Api {
    pub defines: Vec<Define>,
    pub structs: Vec<Struct>,
    pub aliases: Vec<Typed>,
    pub enums: Vec<Enum>,
    pub callbacks: Vec<Function>,
    pub functions: Vec<Function>,
}

#[derive(Deserialize)]
pub struct Define {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub value: Value,
    pub description: String,
}

/// A field, a parameter or an alias.
#[derive(Deserialize)]
pub struct Typed {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
    #[serde(default)]
    pub description: String,
}

#[derive(Deserialize)]
pub struct Struct {
    pub name: String,
    pub description: String,
    pub fields: Vec<Typed>,
}

#[derive(Deserialize)]
pub struct Enum {
    pub name: String,
    pub description: String,
    pub values: Vec<Member>,
}

#[derive(Deserialize)]
pub struct Member {
    pub name: String,
    pub value: i32,
    pub description: String,
}

#[derive(Deserialize)]
pub struct Function {
    pub name: String,
    pub description: String,
    #[serde(rename = "returnType")]
    pub result: String,
    #[serde(default, rename = "params")]
    pub parameters: Vec<Typed>,
}

/// The functions that keep a pointer that they are given.
const KEEPERS: [&str; 4] = [
    "SetWindowTitle",
    "SetAutomationEventList",
    "LoadModelFromMesh",
    "LoadMusicStreamFromMemory",
];

impl Api {
    fn holds_pointer(&self, ty: &str) -> bool {
        let name = ty.split('[').next().unwrap_or(ty);
        let alias = self.aliases.iter().find(|alias| alias.name == name);
        let name = alias.map_or(name, |alias| &alias.ty);
        let declared = self.structs.iter().filter(|own| own.name == name);
        let mut fields = declared.flat_map(|own| &own.fields);
        name.contains(['*', '.']) || fields.any(|field| self.holds_pointer(&field.ty))
    }

    /// Whether a function is given pointers, and keeps none past its call.
    pub fn borrows(&self, function: &Function) -> bool {
        let mut parameters = function.parameters.iter();
        !KEEPERS.contains(&&*function.name) && parameters.any(|own| self.holds_pointer(&own.ty))
    }

    /// Reads it from raylib's tree.
    pub fn read(raylib: &Path) -> std::io::Result<Api> {
        let text = std::fs::read_to_string(raylib.join("tools/rlparser/output/raylib_api.json"))?;
        // As shipped, one description has quotes that are not escaped.
        let text = text.replace(
            r#""*.*", "FILES*", "DIRS*""#,
            r#"\"*.*\", \"FILES*\", \"DIRS*\""#,
        );
        Ok(serde_json::from_str(&text)?)
    }
}
