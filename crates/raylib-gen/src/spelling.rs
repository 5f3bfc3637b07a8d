//! How raylib's names and types are written in Flan.

use crate::api::{Enum, Function, Typed};

/// The `int`s that hold an enum, which the description does not say: the enum, a piece of the name of the function
/// or struct, and the parameter or field. `result` stands for a function's result.
///
/// `GetKeyPressed` stays a number, since it may give a key that `KeyboardKey` lacks.
const ENUM_USES: &[(&str, &str, &str)] = &[
    ("BlendMode", "BeginBlendMode", "mode"),
    ("CameraMode", "UpdateCamera", "mode"),
    ("CameraProjection", "Camera3D", "projection"),
    ("ConfigFlags", "SetConfigFlags", "flags"),
    ("ConfigFlags", "WindowState", "flag"),
    ("ConfigFlags", "WindowState", "flags"),
    ("CubemapLayout", "LoadTextureCubemap", "layout"),
    ("FontType", "LoadFontData", "type"),
    ("GamepadAxis", "Gamepad", "axis"),
    ("GamepadButton", "Gamepad", "button"),
    ("GamepadButton", "GetGamepadButtonPressed", "result"),
    ("Gesture", "GetGestureDetected", "result"),
    ("Gesture", "IsGestureDetected", "gesture"),
    ("KeyboardKey", "Key", "key"),
    ("MaterialMapIndex", "SetMaterialTexture", "mapType"),
    ("MouseButton", "Mouse", "button"),
    ("MouseCursor", "SetMouseCursor", "cursor"),
    ("NPatchLayout", "NPatchInfo", "layout"),
    ("PixelFormat", "", "format"),
    ("PixelFormat", "ImageFormat", "newFormat"),
    ("ShaderUniformDataType", "SetShaderValue", "uniformType"),
    ("TextureFilter", "SetTextureFilter", "filter"),
    ("TextureWrap", "SetTextureWrap", "wrap"),
    ("TraceLogLevel", "TraceLog", "logLevel"),
];

/// The text that C writes to. As a `cstring` it would accept a `string`, and C would write to a copy.
const WRITTEN_TEXT: [(&str, &str); 2] = [("TextCopy", "dst"), ("TextAppend", "text")];

/// A function that starts with one of these does something, and its `bool` only says whether it could.
const ACTIONS: [&str; 3] = ["save", "export", "change"];

/// `GetWorldToScreen2D` as `get-world-to-screen-2d`, `LoadUTF8` as `load-utf8` and `posX` as `pos-x`.
pub fn kebab(name: &str) -> String {
    let letters: Vec<char> = name
        .replace("2D", "-2d")
        .replace("3D", "-3d")
        .replace('_', "-")
        .chars()
        .collect();
    let mut words = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let before = index.checked_sub(1).map(|before| letters[before]);
        let ends_acronym = before.is_some_and(char::is_alphanumeric)
            && letters
                .get(index + 1)
                .is_some_and(|after| after.is_lowercase());
        if letter.is_uppercase() && (before.is_some_and(char::is_lowercase) || ends_acronym) {
            words.push('-');
        }
        words.push(letter.to_ascii_lowercase());
    }
    words
}

/// A question loses its `Is` and ends in `?`.
pub fn function_name(function: &Function) -> String {
    let name = kebab(&function.name);
    if function.result != "bool" || ACTIONS.iter().any(|action| name.starts_with(action)) {
        return name;
    }
    name.split('-')
        .filter(|&word| word != "is")
        .collect::<Vec<_>>()
        .join("-")
        + "?"
}

/// The members' names, without the words that most of them start with.
pub fn member_names(declared: &Enum) -> Vec<String> {
    let names: Vec<String> = declared
        .values
        .iter()
        .map(|member| member.name.to_lowercase().replace('_', "-"))
        .collect();
    let prefixes = names[0]
        .rmatch_indices('-')
        .map(|(index, _)| &names[0][..=index]);
    let shared = prefixes
        .into_iter()
        .find(|prefix| names.iter().all(|name| name.starts_with(prefix)));
    names
        .iter()
        .map(|name| name[shared.map_or(0, str::len)..].to_string())
        .collect()
}

/// The type of a parameter or a field of `owner`.
pub fn type_in(owner: &str, typed: &Typed) -> String {
    let is_use =
        |(_, piece, name): &&(&str, &str, &str)| owner.contains(piece) && typed.name == *name;
    match ENUM_USES.iter().find(is_use) {
        Some((name, ..)) if typed.ty.ends_with("int") => name.to_string(),
        _ if WRITTEN_TEXT.contains(&(owner, &typed.name)) => "(Ptr u8)".into(),
        _ => type_name(&typed.ty),
    }
}

pub fn result_type(function: &Function) -> String {
    type_in(
        &function.name,
        &Typed {
            name: "result".into(),
            ty: function.result.clone(),
            description: String::new(),
        },
    )
}

pub fn type_name(c: &str) -> String {
    let c = c.trim_start_matches("const ").trim();
    if let Some((element, length)) = c.strip_suffix(']').and_then(|array| array.split_once('[')) {
        return format!("[{length} {}]", type_name(element));
    }
    let name = match c {
        "void" => "Unit",
        "char" | "unsigned char" => "u8",
        "unsigned short" => "u16",
        "int" => "i32",
        "unsigned int" => "u32",
        "long" => "CLong",
        "float" => "f32",
        "double" => "f64",
        "char *" => "cstring",
        "void *" | "va_list" | "rAudioBuffer *" | "rAudioProcessor *" => "(Ptr u8)",
        _ => {
            return c
                .strip_suffix('*')
                .map_or(c.into(), |target| format!("(Ptr {})", type_name(target)));
        }
    };
    name.into()
}
