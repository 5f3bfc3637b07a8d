//! Generates a program of any size in Flan, and the same program in C. Both print the same.
//!
//! It is made of modules. Each has a run of like parts, and calls the module before it and `common`, the first.

use std::fs;
use std::path::{Path, PathBuf};

/// In a part's templates `@` is its name, `#` a number that varies, `^` the prefix that reaches `common`, and `?`
/// the update function of an earlier part.
const FLAN_PART: &str = r#"(defstruct Body@ [pos ^Vec2 vel ^Vec2 health i32 age i64])

(defn spawn-@ "Makes a body from a seed." [seed i64] Body@
  (let [x (f64 (% seed 97))
        y (f64 (% (* seed #) 89))]
    (Body@ {:pos (^Vec2 x y)
            :vel (^Vec2 0.5 -0.25)
            :health (i32 (+ 50 (% seed #)))})))

(defn move-@ [body (Ptr Body@) dt f64] Unit
  (set (.pos body) (^add (.pos body) (^scale (.vel body) dt)))
  (when (< (.y (.pos body)) 0.0)
    (set (.y (.vel body)) (- (.y (.vel body))))
    (dec (.health body)))
  (inc (.age body)))

(defn score-@ [bodies [Body@]] i64
  (let [total 0]
    (for [body bodies]
      (if (> (.health body) 55)
        (set total (^mix total (i64 (.x (.pos body)))))
        (set total (+ total (.age body)))))
    total))

(defn update-@ [seed i64 depth i32] i64
  (let [bodies (zeroed [8 Body@])
        result (^mix seed #)]
    (dotimes [i 8]
      (set (at bodies i) (spawn-@ (+ seed i))))
    (dotimes [_ 4]
      (for-ptr [body bodies]
        (move-@ body 0.5)))
    (when (> depth 0)
      (set result (^mix result (? (+ seed 1) (- depth 1)))))
    (^mix result (score-@ bodies))))

"#;

const C_PART: &str = r#"typedef struct { Vec2 pos, vel; int32_t health; int64_t age; } Body@;

static Body@ spawn_@(int64_t seed) {
    double x = (double)(seed % 97);
    double y = (double)(seed * # % 89);
    return (Body@){.pos = {x, y}, .vel = {0.5, -0.25}, .health = (int32_t)(50 + seed % #)};
}

static void move_@(Body@ *body, double dt) {
    body->pos = add(body->pos, scale(body->vel, dt));
    if (body->pos.y < 0.0) {
        body->vel.y = -body->vel.y;
        body->health--;
    }
    body->age++;
}

static int64_t score_@(const Body@ *bodies, int64_t count) {
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        if (bodies[i].health > 55) total = mix(total, (int64_t)bodies[i].pos.x);
        else total = total + bodies[i].age;
    }
    return total;
}

int64_t update_@(int64_t seed, int32_t depth) {
    Body@ bodies[8] = {0};
    int64_t result = mix(seed, #);
    for (int64_t i = 0; i < 8; i++) bodies[i] = spawn_@(seed + i);
    for (int round = 0; round < 4; round++)
        for (int i = 0; i < 8; i++) move_@(&bodies[i], 0.5);
    if (depth > 0) result = mix(result, ?(seed + 1, depth - 1));
    return mix(result, score_@(bodies, 8));
}

"#;

/// Here `@` is the module's number, and `?` a line for each of its parts.
const FLAN_RUN: &str = r#"(defn run-@ [seed i64] i64
  (let [results (zeroed (Vec i64))
        total 0]
    (defer (free results))
?    (for [result results]
      (set total (^mix total result)))
    (println "module" @ total)
    total))
"#;

const C_RUN: &str = r#"int64_t run_@(int64_t seed) {
    List results = {0};
    int64_t total = 0;
?    for (int64_t i = 0; i < results.length; i++) total = mix(total, results.data[i]);
    printf("module %d %lld\n", @, (long long)total);
    free(results.data);
    return total;
}
"#;

const FLAN_COMMON: &str = r#"(defstruct Vec2 [x f64 y f64])

(defn add [a Vec2 b Vec2] Vec2 (Vec2 (+ (.x a) (.x b)) (+ (.y a) (.y b))))

(defn scale [v Vec2 by f64] Vec2 (Vec2 (* (.x v) by) (* (.y v) by)))

(defn mix "Folds a value into a checksum." [sum i64 value i64] i64 (% (+ (* sum 31) value) 1000003))

"#;

const C_HEADER: &str = r#"#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct { double x, y; } Vec2;
typedef struct { int64_t *data, length, capacity; } List;

Vec2 add(Vec2 a, Vec2 b);
Vec2 scale(Vec2 v, double by);
int64_t mix(int64_t sum, int64_t value);
void push(List *list, int64_t item);

"#;

const C_COMMON: &str = r#"Vec2 add(Vec2 a, Vec2 b) { return (Vec2){a.x + b.x, a.y + b.y}; }

Vec2 scale(Vec2 v, double by) { return (Vec2){v.x * by, v.y * by}; }

int64_t mix(int64_t sum, int64_t value) { return (sum * 31 + value) % 1000003; }

void push(List *list, int64_t item) {
    if (list->length == list->capacity) {
        list->capacity = list->capacity ? 2 * list->capacity : 8;
        list->data = realloc(list->data, list->capacity * sizeof item);
    }
    list->data[list->length++] = item;
}

"#;

pub struct Project {
    /// The file with `main`, which is the last module.
    pub root: PathBuf,
    /// Every module. All the others import the first.
    pub files: Vec<PathBuf>,
    /// The whole program as one C file.
    pub c_file: PathBuf,
    /// The program as a C file for each module. They share one header.
    pub c_files: Vec<PathBuf>,
}

/// Writes a program of about `lines` lines in `files` files into `folder`, and its C under `folder/c`.
pub fn generate(folder: &Path, lines: usize, files: usize) -> Project {
    let parts = (lines / files / (FLAN_PART.lines().count() + 1)).max(1);
    let shape = Shape {
        modules: files,
        parts,
    };
    let write = |name: String, text: &str| {
        fs::write(folder.join(&name), text).expect("the folder can be written to");
        folder.join(name)
    };
    fs::create_dir_all(folder.join("c")).expect("the folder can be made");
    let flan: Vec<PathBuf> = (0..files)
        .map(|module| write(format!("{}.flan", shape.name(module)), &shape.flan(module)))
        .collect();
    let c: Vec<String> = (0..files).map(|module| shape.c(module)).collect();
    write("c/common.h".into(), C_HEADER);
    let c_file = |(module, text)| {
        let declarations = shape.c_declarations(module);
        write(
            format!("c/{}.c", shape.name(module)),
            &format!("#include \"common.h\"\n\n{declarations}{text}"),
        )
    };
    Project {
        root: flan[files - 1].clone(),
        files: flan,
        c_file: write("c/whole.c".into(), &format!("{C_HEADER}{}", c.concat())),
        c_files: c.iter().enumerate().map(c_file).collect(),
    }
}

struct Shape {
    modules: usize,
    /// In each module.
    parts: usize,
}

impl Shape {
    fn name(&self, module: usize) -> String {
        match module {
            _ if module + 1 == self.modules => "main".into(),
            0 => "common".into(),
            _ => format!("module{module}"),
        }
    }

    /// The module and part whose update function a part's own calls.
    fn earlier(module: usize, part: usize) -> (usize, usize) {
        if module > 0 {
            (module - 1, part)
        } else {
            (0, part.saturating_sub(1))
        }
    }

    fn part(template: &str, module: usize, part: usize, earlier: &str) -> String {
        let number = (3 + (module * 7 + part * 13) % 61).to_string();
        template
            .replace('@', &format!("{module}x{part}"))
            .replace('#', &number)
            .replace('?', earlier)
    }

    fn flan(&self, module: usize) -> String {
        let prefix = |other: usize| {
            if other == module {
                String::new()
            } else {
                format!("{}/", self.name(other))
            }
        };
        let is_main = module + 1 == self.modules;
        let imported = (0..module).filter(|&other| is_main || other == 0 || other + 1 == module);
        let mut text: String = imported
            .map(|other| format!("(import {0} \"{0}.flan\")\n", self.name(other)))
            .collect();
        text += if module == 0 { FLAN_COMMON } else { "\n" };
        for part in 0..self.parts {
            let (other, its_part) = Shape::earlier(module, part);
            text += &Shape::part(
                FLAN_PART,
                module,
                part,
                &format!("{}update-{other}x{its_part}", prefix(other)),
            );
        }
        let calls: String = (0..self.parts)
            .map(|part| format!("    (push results (update-{module}x{part} seed 2))\n"))
            .collect();
        text += &FLAN_RUN
            .replace('@', &module.to_string())
            .replace('?', &calls);
        if is_main {
            let calls: String = (0..self.modules)
                .map(|other| format!("    (set seed ({}run-{other} seed))\n", prefix(other)))
                .collect();
            text += &format!(
                "\n(defn main [] Unit\n  (let [seed 1]\n{calls}    (println \"checksum\" seed)))\n"
            );
        }
        text.replace('^', &prefix(0))
    }

    /// What a module's own C file needs from the others.
    fn c_declarations(&self, module: usize) -> String {
        let mut text = String::new();
        if module > 0 {
            for part in 0..self.parts {
                text += &format!("int64_t update_{}x{part}(int64_t, int32_t);\n", module - 1);
            }
        }
        if module + 1 == self.modules {
            for other in 0..module {
                text += &format!("int64_t run_{other}(int64_t);\n");
            }
        }
        text
    }

    fn c(&self, module: usize) -> String {
        let mut text = String::from(if module == 0 { C_COMMON } else { "\n" });
        for part in 0..self.parts {
            let (other, its_part) = Shape::earlier(module, part);
            text += &Shape::part(C_PART, module, part, &format!("update_{other}x{its_part}"));
        }
        let calls: String = (0..self.parts)
            .map(|part| format!("    push(&results, update_{module}x{part}(seed, 2));\n"))
            .collect();
        text += &C_RUN.replace('@', &module.to_string()).replace('?', &calls);
        if module + 1 == self.modules {
            let calls: String = (0..self.modules)
                .map(|other| format!("    seed = run_{other}(seed);\n"))
                .collect();
            text += &format!(
                "\nint main(void) {{\n    int64_t seed = 1;\n{calls}    printf(\"checksum %lld\\n\", (long long)seed);\n}}\n"
            );
        }
        text
    }
}
