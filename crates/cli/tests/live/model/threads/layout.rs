//! A struct that is edited at random, and the functions that make and check its values.
//!
//! A value records its `key` and when it was `born`. From those, a check knows what each field must hold: the default
//! if the field is younger than the value, and otherwise a number that no other field has.

use fastrand::Rng;

use crate::model::spaced;

const WIDTHS: [&str; 3] = ["i16", "i32", "i64"];

enum Field {
    /// A name and a type that the program's fixed text relies on, so it only moves.
    Fixed(&'static str),
    Numbered {
        number: usize,
        width: usize,
    },
}

pub struct Layout {
    name: &'static str,
    fields: Vec<Field>,
    /// How many numbered fields it has ever had.
    age: usize,
}

impl Layout {
    pub fn new(name: &'static str, fixed: &[&'static str], rng: &mut Rng) -> Layout {
        let mut layout = Layout {
            name,
            fields: vec![Field::Fixed("key i64"), Field::Fixed("born i64")],
            age: 0,
        };
        layout
            .fields
            .extend(fixed.iter().copied().map(Field::Fixed));
        layout.add(rng);
        layout.add(rng);
        layout
    }

    fn add(&mut self, rng: &mut Rng) {
        self.age += 1;
        let field = Field::Numbered {
            number: self.age,
            width: rng.usize(..WIDTHS.len()),
        };
        self.fields.insert(rng.usize(..=self.fields.len()), field);
    }

    /// Always changes the layout, and says how.
    pub fn edit(&mut self, rng: &mut Rng) -> String {
        let index = rng.usize(..self.fields.len());
        let what = match (&mut self.fields[index], rng.u8(..3)) {
            (Field::Numbered { width, .. }, 0 | 1) if *width + 1 < WIDTHS.len() => {
                *width += 1;
                "widen"
            }
            (Field::Numbered { .. }, _) => {
                self.fields.remove(index);
                "remove"
            }
            (Field::Fixed(_), 0) => {
                let other = (index + rng.usize(1..self.fields.len())) % self.fields.len();
                self.fields.swap(index, other);
                "reorder"
            }
            (Field::Fixed(_), _) => {
                self.add(rng);
                "add"
            }
        };
        format!("{what} a field of {}", self.name)
    }

    pub fn text(&self) -> String {
        let Layout { name, age, .. } = self;
        let lower = name.to_lowercase();
        let fields = spaced(&self.fields, |field| match field {
            Field::Fixed(text) => text.to_string(),
            Field::Numbered { number, width } => format!("f{number} {}", WIDTHS[*width]),
        });
        let mut defaults = String::new();
        let mut sets = String::new();
        let mut checks = String::new();
        for field in &self.fields {
            let Field::Numbered { number, width } = field else {
                continue;
            };
            let value = format!("(+ {number}00 (% key 100))");
            defaults += &format!(" :f{number} -{number}");
            sets += &format!("\n    (set (.f{number} it) ({} {value}))", WIDTHS[*width]);
            checks += &format!(
                "\n  (expect (= (i64 (.f{number} it)) (if (< (.born it) {number}) -{number} {value})) \"{name}.f{number}\" who)"
            );
        }
        format!(
            "
(defstruct {name} [{fields}] {{{defaults}}})
(defn make-{lower} [key i64] {name}
  (let [it (zeroed {name})]
    (set (.key it) key)
    (set (.born it) {age}){sets}
    it))
(defn check-{lower} [it (Ptr {name}) key i64 who i64] Unit
  (expect (= (.key it) key) \"{name}.key\" who){checks})
"
        )
    }
}
