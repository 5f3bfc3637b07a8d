//! The backends agree on random well-typed programs, conditions and traps included.

use fastrand::Rng;
use flan_harness::seeds;

use crate::{MODES, folder, interpreted, redefined, run, stdout, wasm};

const TYPES: [&str; 10] = [
    "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f32", "f64",
];
const FUNCTIONS: usize = 12;

struct Generator {
    rng: Rng,
    locals: Vec<(String, &'static str)>,
    /// The parameter and result types of the functions so far.
    functions: Vec<(&'static str, &'static str)>,
}

impl Generator {
    fn one_of<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    fn local(&mut self, ty: &str) -> Option<String> {
        let fitting: Vec<_> = self.locals.iter().filter(|local| local.1 == ty).collect();
        self.rng.choice(fitting).map(|local| local.0.clone())
    }

    fn leaf(&mut self, ty: &str) -> String {
        let bits = self.rng.i64(..) >> self.rng.u8(..64);
        let small = self.rng.u8(..100);
        let literal = if self.rng.bool() {
            format!("({ty} (opaque {bits}))")
        } else {
            format!("({ty} {small})")
        };
        self.local(ty)
            .filter(|_| self.rng.u8(..4) > 0)
            .unwrap_or(literal)
    }

    fn with_local(
        &mut self,
        ty: &'static str,
        body: impl FnOnce(&mut Self, &str) -> String,
    ) -> String {
        let name = format!("v{}", self.locals.len());
        self.locals.push((name.clone(), ty));
        let text = body(self, &name);
        self.locals.pop();
        text
    }

    fn expression(&mut self, ty: &'static str, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else {
            return self.leaf(ty);
        };
        let other = self.one_of(&TYPES);
        let is_integer = !ty.starts_with('f');
        let own = |this: &mut Self| this.expression(ty, depth);
        let another = |this: &mut Self| this.expression(other, depth);
        match self.rng.u8(..25) {
            0 | 1 => format!(
                "({} {} {})",
                self.one_of(&["+", "-", "*", "/"]),
                own(self),
                own(self)
            ),
            2 if is_integer => {
                format!(
                    "({} {} {})",
                    self.one_of(&["%", "bit-and", "bit-or", "bit-xor", "<<", ">>"]),
                    own(self),
                    own(self)
                )
            }
            3 => format!("({ty} {})", another(self)),
            4 => {
                let comparison = self.one_of(&["<", "<=", "=", "!=", ">", ">="]);
                format!(
                    "(if ({comparison} {} {}) {} {})",
                    another(self),
                    another(self),
                    own(self),
                    own(self)
                )
            }
            5 => {
                let value = another(self);
                self.with_local(other, |this, name| {
                    format!("(let [{name} {value}] {})", own(this))
                })
            }
            6 => {
                let first = own(self);
                self.with_local(ty, |this, name| {
                    format!(
                        "(let [{name} {first}] (dotimes [_ 3] (set {name} {})) {name})",
                        own(this)
                    )
                })
            }
            7 => format!(
                "(at [{} {} {}] (bit-and (i64 {}) 3))",
                own(self),
                own(self),
                own(self),
                another(self)
            ),
            8 => format!("(.b (Pair {} {}))", another(self), own(self)),
            9 => format!("(handler-case {} (Error [_] {}))", own(self), own(self)),
            10 => format!(
                "(restart-case (do (signal (Note (i64 {}))) {}) (give [n i64] ({ty} n)))",
                another(self),
                own(self)
            ),
            11 => format!(
                "(do (defer (update trail * 3)) (update trail + (i64 {})) {})",
                another(self),
                own(self)
            ),
            12 | 13 if !self.functions.is_empty() => {
                let index = self.rng.usize(..self.functions.len());
                format!(
                    "({ty} (f{index} {}))",
                    self.expression(self.functions[index].0, depth)
                )
            }
            14 => {
                let subject = format!(
                    "(if (< {} {}) (Some {}) None)",
                    own(self),
                    own(self),
                    another(self)
                );
                let found =
                    self.with_local(other, |this, name| format!("(Some {name}) {}", own(this)));
                format!(
                    "(match (the (Option {other}) {subject}) {found} None {})",
                    own(self)
                )
            }
            15 => format!(
                "(let [items (zeroed (Vec {ty}))] (defer (free items)) (push items {}) (push items {}) (at items (% (u8 {}) 3)))",
                own(self),
                own(self),
                another(self)
            ),
            16 => {
                let first = own(self);
                let change = self.one_of(&["+", "-", "*"]);
                self.with_local(ty, |this, name| {
                    format!("(let [{name} {first} p (addr {name})] (update (deref p) {change} {}) {name})", own(this))
                })
            }
            17 => {
                let first = own(self);
                self.with_local(ty, |this, name| {
                    let step = own(this);
let limit = own(this);
                    format!(
                        "(let [{name} {first} turns 0] (while (< turns 4) (inc turns) (defer (inc trail))
                           (set {name} {step}) (when (< {name} {limit}) (break))) {name})"
                    )
                })
            }
            18 => format!("(.a (swapped (Pair {} {})))", another(self), own(self)),
            19..23 => self.abstraction(ty, depth),
            23 => format!(
                "(let [table (zeroed (Map i64 {ty}))] (defer (free table))
                   (update (deref (entry table -1)) + {} (do (dotimes [key 40] (entry table key)) {}))
                   (swap (deref (entry table -1)) (deref (entry table 40)))
                   (unwrap (get table 40)))",
                own(self),
                own(self)
            ),
            _ => own(self),
        }
    }

    /// A closure, an operator, a pattern, an array by enum or reflection.
    fn abstraction(&mut self, ty: &'static str, depth: u32) -> String {
        let first = self.expression(ty, depth);
        let choice = self.rng.u8(..8);
        if choice == 0 {
            // A stored `fn` has room for few copies, and cannot set them.
            let second = self.expression(ty, depth);
            return format!(
                "(let [a {first} b {second} f (fn [x {ty}] {ty} (- (* x a) b))] (set a b) (f a))"
            );
        }
        let second = self.expression(ty, depth);
        self.with_local(ty, |this, name| {
            let body = this.expression(ty, depth);
            let pair = format!("(Pair {first} {second})");
            match choice {
                1 => format!(
                    "(let [{name} {first}] (twice (fn [] Unit (set {name} {body}))) {name})"
                ),
                2 => format!("(let [{name} (.b (+ {pair} (- {pair})))] {body})"),
                3 => {
                    format!("(let [(Pair {{:b [_ {name}]}}) (Pair () [{first} {second}])] {body})")
                }
                4 => format!(
                    "(let [held (Some {pair}) {name} {second}]
                       (match-ptr held (Some (Pair _ p)) (set (deref p) {body}) None ())
                       (.b (unwrap held)))"
                ),
                5 => format!(
                    "(let [table (the [Side {ty}] [{first} {second}]) {name} (at table :right)]
                       (for [side Side] (set (at table side) {body})) (at table :left))"
                ),
                6 => format!(
                    "(let [pair {pair} {name} (.a pair)]
                       (each-field-ptr [_ p pair] (update (deref p) + {body})) (.b pair))"
                ),
                _ => format!("(let [k 3 {name} {first}] (* k {body}))"),
            }
        })
    }
}

fn program(seed: u64) -> String {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        locals: Vec::new(),
        functions: Vec::new(),
    };
    let mut text =
        "(defstruct (Pair $A $B) [a $A b $B]) (defstruct Note [n i64]) (defvar trail i64) (defn opaque [n i64] i64 n)
         (defenum Side [[left 7] [right -1]]) (defn twice [f (Closure [] Unit)] Unit (f) (f))
         (defop + [p (Pair $T $T) q (Pair $T $T)] (Pair $T $T) (Pair (+ (.a p) (.b q)) (+ (.b p) (.a q))))
         (defop - [p (Pair $T $T)] (Pair $T $T) (Pair (- (.a p)) (- (.b p))))
         (defn swapped [p (Pair $A $B)] (Pair $B $A) (Pair (.b p) (.a p)))\n"
            .to_string();
    let mut calls = String::new();
    for index in 0..FUNCTIONS {
        let parameter = generator.one_of(&TYPES);
        let result = generator.one_of(&TYPES);
        let body = generator.with_local(parameter, |this, name| {
            format!("(let [{name} p] {})", this.expression(result, 5))
        });
        text += &format!("(defn f{index} [p {parameter}] {result} {body})\n");
        generator.functions.push((parameter, result));
        for _ in 0..4 {
            let argument = generator.leaf(parameter);
            calls += &format!(
                "(handler-case (println (f{index} {argument}) trail) (Error [c] (println c trail)))\n"
            );
        }
    }
    let handler = "(Note [c] (when (= 0 (bit-and (.n c) 1)) (invoke-restart 'give (.n c))))";
    format!("{text}(defn main [] Unit (handler-bind [{handler}]\n{calls}))")
}

#[test]
fn every_mode_prints_the_same() {
    for seed in seeds(8) {
        let folder = folder(&[("main.flan", &program(seed))]);
        let mut outputs: Vec<String> = MODES
            .iter()
            .chain([&wasm::TARGET])
            .map(|mode| run(&folder, mode))
            .collect();
        let relative = |text: String| text.replace(folder.path("").to_str().unwrap(), "");
        outputs.extend(
            [interpreted::run, redefined::run]
                .map(|run| relative(stdout(run(&folder.path("main.flan"))))),
        );
        assert_eq!(outputs[0].lines().count(), FUNCTIONS * 4);
        assert!(
            outputs.iter().all(|output| *output == outputs[0]),
            "seed {seed}: {outputs:#?}\n{}",
            program(seed)
        );
    }
}
