//! Calls between Flan and the C compiler's code, with random signatures.
//!
//! Flan calls a C function, which passes its arguments to a Flan callback. Each checks every scalar that it is given.

use std::fmt::Write;

use fastrand::Rng;
use flan_harness::seeds;

use crate::{MODES, folder, run};

const SCALARS: [(&str, &str); 10] = [
    ("i8", "int8_t"),
    ("u8", "uint8_t"),
    ("i16", "int16_t"),
    ("u16", "uint16_t"),
    ("i32", "int32_t"),
    ("i64", "int64_t"),
    ("f32", "float"),
    ("f32", "float"),
    ("f64", "double"),
    ("f64", "double"),
];

/// A type's name in each language, and its fields, each with its length if it is an array.
#[derive(Clone)]
struct Type {
    flan: String,
    c: String,
    fields: Vec<(Type, Option<usize>)>,
}

struct Programs {
    rng: Rng,
    types: Vec<Type>,
    flan: String,
    c: String,
}

impl Programs {
    fn pick(&mut self) -> Type {
        self.types[self.rng.usize(..self.types.len())].clone()
    }

    fn add_struct(&mut self) {
        let name = format!("S{}", self.types.len());
        let mut flan = String::new();
        let mut c = String::new();
        let mut fields = Vec::new();
        for index in 0..self.rng.usize(1..4) {
            let among = if self.rng.u8(..6) == 0 {
                self.types.len()
            } else {
                SCALARS.len()
            };
            let ty = self.types[self.rng.usize(..among)].clone();
            let length = (self.rng.u8(..5) == 0).then(|| self.rng.usize(1..4));
            flan += &length.map_or(format!(" f{index} {}", ty.flan), |n| {
                format!(" f{index} [{n} {}]", ty.flan)
            });
            c += &format!(
                " {} f{index}{};",
                ty.c,
                length.map_or(String::new(), |n| format!("[{n}]"))
            );
            fields.push((ty, length));
        }
        writeln!(self.flan, "(defstruct {name} [{flan}])").unwrap();
        writeln!(self.c, "typedef struct {{{c} }} {name};").unwrap();
        self.types.push(Type {
            flan: name.clone(),
            c: name,
            fields,
        });
    }

    /// A random value as Flan, and a C condition that the value at `place` is the same.
    fn value(&mut self, ty: &Type, place: &str) -> (String, String) {
        if ty.fields.is_empty() {
            let number = self
                .rng
                .i8(if ty.flan.starts_with('u') { 0 } else { i8::MIN }..);
            return (
                format!("({} {number})", ty.flan),
                format!("{place} == {number}"),
            );
        }
        let mut values = Vec::new();
        let mut checks = Vec::new();
        for (index, (field, length)) in ty.fields.iter().enumerate() {
            let element = |at| {
                format!(
                    "{place}.f{index}{}",
                    length.map_or(String::new(), |_| format!("[{at}]"))
                )
            };
            let (own, own_checks): (Vec<_>, Vec<_>) = (0..length.unwrap_or(1))
                .map(|at| self.value(field, &element(at)))
                .unzip();
            values.push(if length.is_some() {
                format!("[{}]", own.join(" "))
            } else {
                own.concat()
            });
            checks.extend(own_checks);
        }
        (
            format!("({} {})", ty.flan, values.join(" ")),
            checks.join(" && "),
        )
    }

    /// Adds a function and its callback, and gives the form that calls it.
    fn add_function(&mut self, id: usize) -> String {
        let result = self.pick();
        let count = self.rng.usize(1..14);
        let types: Vec<Type> = (0..count).map(|_| self.pick()).collect();
        let (values, checks): (Vec<_>, Vec<_>) = (0..count)
            .map(|at| self.value(&types[at], &format!("a{at}")))
            .unzip();
        let (returned, returned_check) = self.value(&result, "result");
        let each = |separator, item: &dyn Fn(usize) -> String| {
            (0..count).map(item).collect::<Vec<_>>().join(separator)
        };
        let parameters = each(" ", &|at| format!("a{at} {}", types[at].flan));
        let flan_result = &result.flan;
        let callback = format!(
            "(CFn [{}] {flan_result})",
            each(" ", &|at| types[at].flan.clone())
        );
        let asserts = each(" ", &|at| format!("(assert (= a{at} {}))", values[at]));
        writeln!(
            self.flan,
            "(extern c{id} \"c{id}\" [{parameters} back {callback}] {flan_result})"
        )
        .unwrap();
        writeln!(
            self.flan,
            "(defn back{id} [{parameters}] {flan_result} {asserts} {returned})"
        )
        .unwrap();
        let parameters = each(", ", &|at| format!("{} a{at}", types[at].c));
        let c_result = &result.c;
        let checks = checks.join(" && ");
        let arguments = each(", ", &|at| format!("a{at}"));
        writeln!(
            self.c,
            "{c_result} c{id}({parameters}, {c_result} (*back)({parameters})) {{ assert({checks});"
        )
        .unwrap();
        writeln!(
            self.c,
            "{c_result} result = back({arguments}); assert({returned_check}); return result; }}"
        )
        .unwrap();
        format!(
            "(assert (= (c{id} {} back{id}) {returned}))\n",
            values.join(" ")
        )
    }
}

#[test]
fn every_value_crosses_both_ways() {
    for seed in seeds(3) {
        let types = SCALARS
            .map(|(flan, c)| Type {
                flan: flan.into(),
                c: c.into(),
                fields: Vec::new(),
            })
            .into();
        let flan = "(link \"twin.c\")\n".into();
        let c = "#include <assert.h>\n#include <stdint.h>\n".into();
        let mut programs = Programs {
            rng: Rng::with_seed(seed),
            types,
            flan,
            c,
        };
        for _ in 0..25 {
            programs.add_struct();
        }
        let calls: String = (0..25).map(|id| programs.add_function(id)).collect();
        let main = format!(
            "{}(defn main [] Unit {calls} (println \"agreed\"))",
            programs.flan
        );
        let folder = folder(&[("main.flan", &main), ("twin.c", &programs.c)]);
        for mode in &MODES {
            assert_eq!(run(&folder, mode), "agreed\n", "seed {seed}");
        }
    }
}
