//! Random edits to a running program, checked against a model of its state.
//!
//! The program keeps `Thing`s in a global, an array, a `Vec`, a `Map`, a ring of cells and a local of its frame loop,
//! with a pointer into the `Vec`. Each save must give the model's values, or be refused with nothing changed.

use fastrand::Rng;
use flan_harness::{Rig, seeds};

use crate::running;

const INTEGERS: [(&str, i64); 4] = [("i8", 127), ("i16", 32767), ("i32", i32::MAX as i64), ("i64", i64::MAX)];
const MEMBERS: usize = 5;
/// Where each `Thing` is, but for the last, which is in the frame loop's local.
const PLACES: [&str; 9] = [
    "lone",
    "(at row 0)",
    "(at row 1)",
    "(at crowd 0)",
    "(deref chosen)",
    "(unwrap (get named 7))",
    "(.thing ring)",
    "(.thing (.next ring))",
    "(match boxed (Full thing) thing _ (zeroed Thing))",
];

#[derive(Clone)]
struct Field {
    name: String,
    /// An index into `INTEGERS`, or none for a `Mood`.
    ty: Option<usize>,
    default: i64,
    /// In each place. A `Mood`'s is the number in its member's name.
    values: Vec<i64>,
}

#[derive(Clone)]
struct Model {
    fields: Vec<Field>,
    members: Vec<i64>,
    row_length: usize,
    constant: i64,
    parameters: usize,
    loop_tag: i64,
    extra_globals: Vec<i64>,
    cases_are_swapped: bool,
}

impl Field {
    fn literal(&self, value: i64) -> String {
        if self.ty.is_some() { value.to_string() } else { format!("Mood.m{value}") }
    }
}

impl Model {
    fn thing(&self, place: usize) -> String {
        let fields = self.fields.iter().map(|field| format!(":{} {}", field.name, field.literal(field.values[place])));
        format!("(Thing {{{}}})", fields.collect::<Vec<_>>().join(" "))
    }

    fn source(&self) -> String {
        let each = |show: &dyn Fn(&Field) -> String| self.fields.iter().map(show).collect::<Vec<_>>().join(" ");
        let fields = each(&|field| format!("{} {}", field.name, field.ty.map_or("Mood", |ty| INTEGERS[ty].0)));
        let defaults = each(&|field| format!(":{} {}", field.name, field.literal(field.default)));
        let members: String = self.members.iter().map(|member| format!(" m{member}")).collect();
        let parameters: String = (0..self.parameters).map(|n| format!(" _p{n} i64")).collect();
        let globals = self.extra_globals.iter().map(|n| format!("(defvar extra-{n} [1 bool] [true])\n"));
        let cases = if self.cases_are_swapped { "(Full [thing Thing]) Empty" } else { "Empty (Full [thing Thing])" };
        let (globals, arguments) = (globals.collect::<String>(), " 0".repeat(self.parameters));
        let (Model { row_length, constant, loop_tag, .. }, places) = (self, PLACES.join(" "));
        format!(
            r#"(import agent "core:agent") (import mem "core:mem")
            (defenum Mood [{members}])
            (defstruct Thing [{fields}] {{{defaults}}})
            (defstruct Link [next (Ptr Link) thing Thing])
            (defunion Box [{cases}])
            (defvar lone Thing) (defvar row [{row_length} Thing]) (defvar crowd (Vec Thing)) (defvar chosen (Ptr Thing))
            (defvar named (Map i64 Thing)) (defvar ring (Ptr Link)) (defvar boxed Box) (defvar asked i64) {globals}
            (defconst constant {constant})
            (defmacro doubled [x] `(* ~x 2))
            (defn figure [{parameters}] i64 (doubled constant))
            (defn main [] Unit
              (let [carried (Thing {{}}) answered 0]
                (while true
                  (when (> asked answered)
                    (set answered asked)
                    (println {loop_tag} (figure{arguments}) (= (.next (.next ring)) ring) (= chosen (addr (at crowd 1)))
                             {places} carried))
                  (agent/wait 1000))))"#
        )
    }

    fn expected(&self) -> String {
        let things: Vec<String> = (0..=PLACES.len()).map(|place| self.thing(place)).collect();
        format!("{} {} true true {}", self.loop_tag, self.constant * 2, things.join(" "))
    }

    /// Gives every place but the local new values, in new memory.
    fn scramble(&mut self, rig: &mut Rig, rng: &mut Rng) {
        for field in &mut self.fields {
            let most = field.ty.map(|ty| INTEGERS[rng.usize(..=ty)].1);
            for value in &mut field.values[..PLACES.len()] {
                *value = most.map_or(self.members[rng.usize(..2)], |most| rng.i64(-most..=most));
            }
        }
        let [a, b, c, d, e, f, g, h, i] = std::array::from_fn(|place| self.thing(place));
        rig.eval(&format!(
            "(do (set lone {a}) (set (at row 0) {b}) (set (at row 1) {c}) (free crowd) (push crowd {d}) (push crowd {e})
                 (set chosen (addr (at crowd 1))) (put named 7 {f}) (set ring (mem/new (Link nil {g})))
                 (set (.next ring) (mem/new (Link ring {h}))) (set boxed (Box.Full {i})))"
        ));
    }

    /// Makes a random edit, and says whether the live values allow it.
    fn edit(&mut self, rng: &mut Rng, fresh: i64) -> bool {
        let index = rng.usize(..self.fields.len());
        match rng.u8(..13) {
            0 | 1 => {
                let ty = rng.bool().then(|| rng.usize(..INTEGERS.len()));
                let default = if ty.is_some() { rng.i64(-100..100) } else { self.members[0] };
                let values = vec![default; PLACES.len() + 1];
                self.fields.insert(index, Field { name: format!("f{fresh}"), ty, default, values });
            }
            2 if self.fields.len() > 1 => drop(self.fields.remove(index)),
            3 => rng.shuffle(&mut self.fields),
            4 | 5 if self.fields[index].ty.is_some() => {
                let (field, ty) = (&mut self.fields[index], rng.usize(..INTEGERS.len()));
                field.ty = Some(ty);
                return field.values.iter().all(|value| (-INTEGERS[ty].1 - 1..=INTEGERS[ty].1).contains(value));
            }
            6 => self.members.insert(rng.usize(1..=self.members.len()), fresh),
            7 if self.members.len() > 2 => {
                // The first member stays, since it is in every zeroed `Thing`.
                let gone = self.members.remove(rng.usize(1..self.members.len()));
                return !self.fields.iter().any(|field| field.ty.is_none() && field.values.contains(&gone));
            }
            8 => self.row_length = rng.usize(2..6),
            9 => (self.constant, self.parameters) = (fresh, rng.usize(..8)),
            10 => self.cases_are_swapped ^= true,
            11 => self.extra_globals.push(fresh),
            _ => self.loop_tag = fresh,
        }
        true
    }
}

#[test]
fn every_save_gives_the_model_s_values_or_changes_nothing() {
    for seed in seeds(6) {
        let first = Field { name: "f0".into(), ty: Some(2), default: 9, values: vec![9; PLACES.len() + 1] };
        let mut model = Model {
            fields: vec![first],
            members: (0..MEMBERS as i64).collect(),
            row_length: 3,
            constant: 1,
            parameters: 0,
            loop_tag: 0,
            extra_globals: Vec::new(),
            cases_are_swapped: false,
        };
        let (mut rig, mut rng) = (running(&model.source()), Rng::with_seed(seed));
        for step in 10..70 {
            if step % 10 == 0 {
                model.scramble(&mut rig, &mut rng);
            }
            let mut edited = model.clone();
            let is_allowed = edited.edit(&mut rng, step);
            let report = rig.save("main.flan", &edited.source());
            assert_eq!(report["status"] != "refused", is_allowed, "seed {seed}, step {step}: {report}");
            if is_allowed {
                model = edited;
            } else {
                assert_eq!(rig.save("main.flan", &model.source())["status"], "unchanged", "seed {seed}, step {step}");
            }
            rig.eval("(inc asked)");
            assert_eq!(rig.program.line(), model.expected(), "seed {seed}, step {step}");
        }
    }
}
