//! What the program's source is, and what its state must be. Nothing here asks the compiler.

use fastrand::Rng;

pub const INTEGERS: [(&str, i64); 4] = [
    ("i8", 127),
    ("i16", 32767),
    ("i32", i32::MAX as i64),
    ("i64", i64::MAX),
];

/// How many `Thing`s there are. The last is in the frame loop's local.
pub const PLACES: usize = 12;

#[derive(Clone)]
pub struct Field {
    pub name: String,
    /// An index into `INTEGERS`, or none for a `Mood`.
    pub ty: Option<usize>,
    pub default: i64,
    /// In each place. A `Mood`'s is the number in its member's name.
    pub values: [i64; PLACES],
}

impl Field {
    fn literal(&self, value: i64) -> String {
        if self.ty.is_some() {
            value.to_string()
        } else {
            format!("Mood.m{value}")
        }
    }
}

/// A global of an integer type.
#[derive(Clone)]
pub struct Counter {
    pub name: String,
    pub ty: usize,
    pub initial: i64,
    pub value: i64,
}

#[derive(Clone, Default)]
pub struct Model {
    /// The name of the struct that these comments call `Thing`.
    pub thing: String,
    pub fields: Vec<Field>,
    pub members: Vec<i64>,
    pub cases: Vec<&'static str>,
    /// Those of the struct that is a map's key.
    pub key_fields: Vec<String>,
    pub counters: Vec<Counter>,
    pub row_length: usize,
    /// Whether the types and some globals are in `other.flan`.
    pub is_moved: bool,
    /// The C files, each with a function that gives its number.
    pub links: Vec<i64>,
    /// Functions that nothing calls.
    pub spares: Vec<i64>,
    pub comment_lines: usize,
    pub constant: i64,
    pub factor: i64,
    pub parameters: usize,
    pub picks_first: bool,
    /// In the function that a global holds, in the frame loop, and before that loop.
    pub stored_tag: i64,
    pub loop_tag: i64,
    pub opening_tag: i64,
}

fn spaced<T>(items: impl IntoIterator<Item = T>, show: impl Fn(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(" ")
}

impl Model {
    pub fn new() -> Model {
        Model {
            thing: "Thing".into(),
            fields: vec![Field {
                name: "f0".into(),
                ty: Some(2),
                default: 9,
                values: [9; PLACES],
            }],
            members: (0..5).collect(),
            cases: vec!["Empty", "Full"],
            key_fields: vec!["id".into()],
            counters: vec![Counter {
                name: "score".into(),
                ty: 2,
                initial: 3,
                value: 3,
            }],
            row_length: 3,
            factor: 2,
            ..Model::default()
        }
    }

    fn value(&self, place: usize) -> String {
        let fields = spaced(&self.fields, |field| {
            format!(":{} {}", field.name, field.literal(field.values[place]))
        });
        format!("({} {{{fields}}})", self.thing)
    }

    /// The definitions that move between the files.
    pub fn movable(&self) -> String {
        let type_of = |field: &Field| field.ty.map_or("Mood", |ty| INTEGERS[ty].0);
        let fields = spaced(&self.fields, |field| {
            format!("{} {}", field.name, type_of(field))
        });
        let defaults = spaced(&self.fields, |field| {
            format!(":{} {}", field.name, field.literal(field.default))
        });
        let (thing, members) = (
            &self.thing,
            spaced(&self.members, |member| format!("m{member}")),
        );
        format!(
            "(defenum Mood [{members}]) (defstruct {thing} [{fields}] {{{defaults}}})
             (defvar lone {thing}) (defvar crowd (Vec {thing}))\n"
        )
    }

    pub fn other_file(&self) -> String {
        format!(
            "(defn zero [] i64 0)\n{}",
            if self.is_moved {
                self.movable()
            } else {
                String::new()
            }
        )
    }

    pub fn main_file(&self) -> String {
        let Model {
            thing,
            row_length,
            constant,
            factor,
            stored_tag,
            loop_tag,
            opening_tag,
            ..
        } = self;
        let comments = ";; A comment.\n".repeat(self.comment_lines);
        let movable = if self.is_moved {
            String::new()
        } else {
            self.movable()
        };
        let cases = spaced(&self.cases, |&case| {
            if case == "Full" {
                format!("(Full [thing {thing}])")
            } else {
                case.into()
            }
        });
        let key_fields = spaced(&self.key_fields, |name| format!("{name} i32"));
        let counters = spaced(&self.counters, |c| {
            format!("(defvar {} {} {})", c.name, INTEGERS[c.ty].0, c.initial)
        });
        let links = spaced(&self.links, |n| {
            format!("(link \"c{n}.c\") (extern c{n} \"c{n}\" [] i64)")
        });
        let spares = spaced(&self.spares, |n| {
            format!("(defn spare-{n} [] i64 (size-of {thing}))")
        });
        let parameters = spaced(0..self.parameters, |n| format!("_p{n} i64"));
        let picked = if self.picks_first {
            "[x $T _y $T]"
        } else {
            "[_y $T x $T]"
        };
        let (arguments, calls) = (
            " 0".repeat(self.parameters),
            spaced(&self.links, |n| format!("(c{n})")),
        );
        let counts = spaced(&self.counters, |counter| counter.name.clone());
        format!(
            r#"{comments}(import agent "core:agent") (import mem "core:mem") (use "other.flan")
            {movable} {counters} {links} {spares}
            (defstruct Link [next (Ptr Link) thing {thing}])
            (defstruct Key [{key_fields}])
            (defunion Box [{cases}])
            (defvar row [{row_length} {thing}]) (defvar chosen (Ptr {thing})) (defvar named (Map Key {thing}))
            (defvar ring (Ptr Link)) (defvar inner (Ptr {thing})) (defvar boxed Box) (defvar cell (Ptr {thing}))
            (defvar arena mem/Arena) (defvar pooled [{thing}]) (defvar asked i64)
            (defconst constant {constant})
            (defmacro scaled [x] `(* ~x {factor}))
            (defn figure [{parameters}] i64 (scaled constant))
            (defn pick {picked} $T x)
            (defn stored [] i64 {stored_tag})
            (defvar held (Fn [] i64) stored)
            (defn main [] Unit
              (let [carried ({thing} {{}}) answered (* (zero) {opening_tag})]
                (while true
                  (when (> asked answered)
                    (set answered asked)
                    (println {loop_tag} (figure{arguments}) (held) (pick 1 2) (+ 0 0 {calls}) [0 {}] {counts}
                             (= (.next (.next ring)) ring) (= chosen (addr (at crowd 1))) (= inner (addr (.thing ring)))
                             lone (at row 0) (at row 1) (at crowd 0) (deref chosen) (unwrap (get named (Key {{:id 7}})))
                             (deref inner) (.thing (.next ring)) (match boxed (Full thing) thing _ (zeroed {thing}))
                             (deref cell) (at pooled 1) carried))
                  (agent/wait 1000))))"#,
            self.row_length
        )
    }

    /// The line that the frame loop prints when asked.
    pub fn expected(&self) -> String {
        let Model {
            loop_tag,
            stored_tag,
            row_length,
            ..
        } = self;
        let (figure, picked) = (
            self.constant * self.factor,
            if self.picks_first { 1 } else { 2 },
        );
        let (linked, counts) = (
            self.links.iter().sum::<i64>(),
            spaced(&self.counters, |c| c.value.to_string()),
        );
        let things = spaced(0..PLACES, |place| self.value(place));
        format!(
            "{loop_tag} {figure} {stored_tag} {picked} {linked} [0 {row_length}] {counts} true true true {things}"
        )
    }

    /// Gives every place but the local new values, in new memory, and gives the code that does the same.
    pub fn scramble(&mut self, rng: &mut Rng) -> String {
        let up_to = |ty: usize, rng: &mut Rng| {
            let most = INTEGERS[rng.usize(..=ty)].1;
            rng.i64(-most..=most)
        };
        for field in &mut self.fields {
            for value in &mut field.values[..PLACES - 1] {
                *value = field
                    .ty
                    .map_or(self.members[rng.usize(..2)], |ty| up_to(ty, rng));
            }
        }
        self.counters
            .iter_mut()
            .for_each(|counter| counter.value = up_to(counter.ty, rng));
        let counters = spaced(&self.counters, |counter| {
            format!("(set {} {})", counter.name, counter.value)
        });
        let [a, b, c, d, e, f, g, h, i, j, k] = std::array::from_fn(|place| self.value(place));
        format!(
            "(do {counters} (set lone {a}) (set (at row 0) {b}) (set (at row 1) {c})
                 (free crowd) (push crowd {d}) (push crowd {e}) (set chosen (addr (at crowd 1)))
                 (put named (Key {{:id 7}}) {f})
                 (set ring (mem/new (Link nil {g}))) (set (.next ring) (mem/new (Link ring {h})))
                 (set inner (addr (.thing ring))) (set boxed (Box.Full {i})) (mem/delete cell) (set cell (mem/new {j}))
                 (mem/reset-arena arena) (set pooled (mem/new-slice-in arena 2 {k})))"
        )
    }
}
