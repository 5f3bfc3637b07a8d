//! The package against `raylib.h`, with the C compiler as the judge.

use std::fmt::Write;

use flan_harness::Folder;
use flan_syntax::{Kind, SyntaxNode, Tree};

use super::{folder, in_project, stderr_of_failure, stdout};

/// A folder with raylib's source in `src`, and the text of its header.
fn with_header() -> (Folder, String) {
    let folder = folder("");
    flan_raylib::unpack(&folder.path("")).unwrap();
    let header = folder.read("src/raylib.h");
    (folder, header)
}

/// The forms of the generated files that start with `head`, each as its parts.
fn generated(head: &str) -> Vec<Vec<flan_syntax::SyntaxElement>> {
    let files = std::fs::read_dir(in_project("runtime/vendor/raylib/generated")).unwrap();
    let paths = files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some());
    let trees = paths.map(|path| Tree::read(std::fs::read_to_string(path).unwrap()));
    let forms = trees.flat_map(|tree| {
        tree.syntax()
            .children()
            .map(|form| parts(&form))
            .collect::<Vec<_>>()
    });
    forms.filter(|parts| parts[0].to_string() == head).collect()
}

fn parts(form: &SyntaxNode) -> Vec<flan_syntax::SyntaxElement> {
    let is_form = |kind| {
        !matches!(
            kind,
            Kind::Open | Kind::Close | Kind::Whitespace | Kind::Comment
        )
    };
    form.children_with_tokens()
        .filter(|part| is_form(part.kind()))
        .collect()
}

/// `vao-id` as `vaoId`.
fn camel(name: &str) -> String {
    let mut words = name.split('-');
    let first = words.next().unwrap().to_string();
    words.fold(first, |name, word| {
        name + &word[..1].to_uppercase() + &word[1..]
    })
}

#[test]
fn every_struct_is_laid_out_as_in_the_header() {
    let (folder, header) = with_header();
    let fields = |list: &SyntaxNode| {
        parts(list)
            .iter()
            .step_by(2)
            .map(ToString::to_string)
            .collect()
    };
    let mut structs: Vec<(String, Vec<String>)> = generated("defstruct")
        .iter()
        .map(|form| (form[1].to_string(), fields(form[3].as_node().unwrap())))
        .collect();
    for (name, fields) in [
        ("Vector2", "x y"),
        ("Vector3", "x y z"),
        ("Vector4", "x y z w"),
        (
            "Matrix",
            "m0 m1 m2 m3 m4 m5 m6 m7 m8 m9 m10 m11 m12 m13 m14 m15",
        ),
    ] {
        structs.push((name.into(), fields.split(' ').map(String::from).collect()));
    }
    let is_struct = |line: &&str| line.starts_with("typedef struct ") && line.ends_with('{');
    assert_eq!(structs.len(), header.lines().filter(is_struct).count());

    let mut c = String::new();
    let mut flan = String::new();
    for (name, fields) in &structs {
        writeln!(c, r#"printf("{name} %zu\n", sizeof({name}));"#).unwrap();
        writeln!(flan, r#"(println "{name}" (size-of rl/{name}))"#).unwrap();
        for field in fields {
            let label = format!("\"{name}.{field}\"");
            let member = camel(field);
            let sizes = format!("offsetof({name}, {member}), sizeof((({name} *)0)->{member})");
            writeln!(c, r#"printf("%s %zu %zu\n", {label}, {sizes});"#).unwrap();
            writeln!(
                flan,
                "(let [it (zeroed rl/{name})] (show {label} (addr it) (addr (.{field} it))))"
            )
            .unwrap();
        }
    }
    folder.write(
        "c.c",
        &format!(
            "#include <stddef.h>\n#include <stdio.h>\n#include \"src/raylib.h\"\nint main() {{{c}}}"
        ),
    );
    folder.write(
        "main.flan",
        &format!(
            r#"(import mem "core:mem")
               (import rl "vendor:raylib")
               (defn show [label string whole (Ptr $S) field (Ptr $F)] Unit
                 (println label (- (mem/address-of field) (mem/address-of whole)) (size-of $F)))
               (defn main [] Unit {flan})"#
        ),
    );
    stdout(
        std::process::Command::new("cc")
            .args(["c.c", "-o", "c"])
            .current_dir(folder.path(""))
            .output()
            .unwrap(),
    );
    let in_c = stdout(folder.command(folder.path("c")).output().unwrap());
    assert_eq!(stdout(folder.flan(&["run", "main.flan", "--x86"])), in_c);
}

#[test]
fn every_function_of_the_header_can_be_called_and_linked() {
    let (folder, header) = with_header();
    let declarations = header
        .lines()
        .filter_map(|line| line.strip_prefix("RLAPI ")?.split('(').next());
    let mut unbound: Vec<&str> = declarations
        .map(|start| start.rsplit([' ', '*']).next().unwrap())
        .collect();
    let mut calls = String::new();
    for form in generated("extern") {
        unbound.retain(|name| format!("\"{name}\"") != form[3].to_string());
        let parameters = parts(form[4].as_node().unwrap());
        let arguments: String = parameters
            .iter()
            .skip(1)
            .step_by(2)
            .map(|ty| format!(" (zeroed {ty})"))
            .collect();
        writeln!(calls, "({}{arguments})", form[1]).unwrap();
    }
    assert_eq!(
        unbound,
        ["InitWindow", "GetFileExtension", "GetFileName"],
        "only these are written by hand"
    );
    for form in &generated("defconst") {
        writeln!(calls, "(println {})", form[1]).unwrap();
    }
    let main = format!(
        "(use \"vendor:raylib\")\n(defn main [args [string]] Unit (when (> (len args) 0) {calls}))"
    );
    folder.write("main.flan", &main);
    assert_eq!(stdout(folder.flan(&["run", "main.flan", "--x86"])), "");
}

#[test]
fn structs_enums_and_strings_cross_in_every_mode() {
    let folder = folder(
        r#"(import rl "vendor:raylib")
           (import v "core:vector")
           (defn main [] Unit
             (let [image (rl/gen-image-color 3 2 rl/gold)]
               (rl/image-draw-pixel-v (addr image) (v/Vec2 2 1) rl/red)
               (println (.format image) (rl/get-image-color image 2 1) (rl/color-equal? rl/gold rl/red)))
             (println (rl/get-collision-rec (rl/Rectangle 0 0 4 4) (rl/Rectangle 1 2 9 9)))
             (println (string (rl/text-format "%s %d" "lives" (i32 3))) (rl/game-directory))
             (println [(rl/get-file-name "a/b.png") (rl/get-file-extension "b.png") (rl/get-file-extension ".b")]))"#,
    );
    for mode in ["-O2", "--x86", "--dev"] {
        assert_eq!(
            stdout(folder.flan(&["run", "main.flan", mode])),
            "PixelFormat.uncompressed-r8g8b8a8 (Color {:r 230 :g 41 :b 55 :a 255}) false\n\
             (Rectangle {:x 1.0 :y 2.0 :width 3.0 :height 2.0})\n\
             lives 3 ./\n\
             [\"b.png\" \".png\" \"\"]\n"
        );
    }
}

#[test]
fn matrices_and_quaternions_are_the_library_s() {
    let folder = folder(
        r#"(import rl "vendor:raylib")
           (import v "core:vector")
           (defn main [] Unit
             (let [eye (v/Vec3 1 2 5)
                   target (v/Vec3 0 1 0)
                   up (v/Vec3 0 1 0)
                   view (rl/get-camera-matrix (rl/Camera3D eye target up 45 :perspective))
                   bone (rl/Transform eye v/quat-identity up)]
               (println (v/near? view (v/mat4-look-at eye target up) 1e-5) (* (.rotation bone) eye))
               (println (rl/color-from-normalized (* (rl/color-normalize rl/white) (v/Vec4 1 0 0 1))))))"#,
    );
    assert_eq!(
        stdout(folder.flan(&["run", "main.flan", "--x86"])),
        "true (Vec3 {:x 1.0 :y 2.0 :z 5.0})\n(Color {:r 255 :g 0 :b 0 :a 255})\n"
    );
}

#[test]
fn the_pairs_nest_and_draw() {
    let display = flan_harness::Display::start(64, 64);
    let folder = super::folder_on(
        &display,
        r#"(import rl "vendor:raylib")
           (defn main [] Unit
             (rl/set-trace-log-level :none)
             (rl/with-window 64 64 "pairs"
               (rl/with-drawing
                 (rl/clear-background (rl/Color 1 2 3 255))
                 (rl/with-vr-stereo-mode (zeroed rl/VrStereoConfig))
                 (rl/with-shader-mode (rl/load-shader nil nil)
                   (rl/with-blend-mode :additive
                     (rl/with-mode-3d (rl/Camera3D (rl/Vector3 0 0 5) (rl/Vector3 0 0 0) (rl/Vector3 0 1 0) 45 :perspective)
                       (rl/draw-cube (rl/Vector3 0 0 0) 1 1 1 (rl/Color 10 20 30 255)))))
                 (println (rl/get-image-color (rl/load-image-from-screen) 32 32)))))"#,
    );
    assert_eq!(
        stdout(folder.flan(&["run", "main.flan", "--x86"])),
        "(Color {:r 11 :g 22 :b 33 :a 255})\n"
    );
}

#[test]
fn a_window_that_cannot_open_is_an_error_with_the_reason() {
    let folder = folder(
        "(import rl \"vendor:raylib\")\n(defn main [] Unit (rl/with-window 64 64 \"none\"))",
    );
    let said = stderr_of_failure(folder.flan(&["run", "main.flan", "--x86"]));
    assert!(
        said.starts_with(
            "main.flan:2:20: unhandled error: (NoWindow {:reason \"DISPLAY is not set"
        ),
        "{said}"
    );
}

#[test]
fn the_package_is_formatted_and_its_usual_name_is_suggested() {
    let folder = folder("(defn main [] Unit (rl/close-window))");
    stdout(folder.flan(&[
        "fmt",
        "--check",
        in_project("runtime/vendor").to_str().unwrap(),
    ]));
    assert!(
        stderr_of_failure(folder.flan(&["check", "main.flan"]))
            .contains("(import rl \"vendor:raylib\")")
    );
}
