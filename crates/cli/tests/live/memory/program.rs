//! Random programs that allocate, view, use and free, and the one mistake that each may be told to make.

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
enum View {
    Pointer,
    Slice,
    Text,
    Vec,
    Map,
}

impl View {
    fn ty(self) -> &'static str {
        match self {
            View::Pointer => "(Ptr Thing)",
            View::Slice => "[Thing]",
            View::Text => "string",
            View::Vec => "(Vec Thing)",
            View::Map => "(Map i64 Thing)",
        }
    }

    /// Statements that read or write through `VIEW`, and leave what it leads to as it is.
    fn uses(self) -> &'static [&'static str] {
        match self {
            View::Pointer => &[
                "(update total + (.hp VIEW))",
                "(set (.hp VIEW) 5)",
                "(update (.hp VIEW) + (- (len mode) (len mode)))",
                "(let [copy (deref VIEW)] (update total + (.id copy)))",
                "(match (deref VIEW) (Thing {:hp 0}) (inc total) _ ())",
                "(update total + (len (format \"{}\" (deref VIEW))))",
                "(c-memcmp (cast (Ptr u8) VIEW) (cast (Ptr u8) VIEW) 8)",
                "(update total + (atomic/load (.id VIEW)))",
            ],
            View::Slice => &[
                "(update total + (.hp (at VIEW 0)))",
                "(for [thing VIEW] (update total + (.id thing)))",
                "(for-ptr [thing VIEW] (set (.hp thing) 5))",
                "(when (= VIEW VIEW) (inc total))",
                "(update total + (len (format \"{}\" VIEW)))",
                "(let [copy (zeroed (Vec Thing))] (defer (free copy)) (push-all copy VIEW))",
                "(fill VIEW (Thing 1 5))",
                "(c-memcmp (mem/data (mem/bytes-of VIEW)) (mem/data (mem/bytes-of VIEW)) 8)",
            ],
            View::Text => &[
                "(update total + (i64 (at VIEW 0)))",
                "(for [byte VIEW] (update total + (i64 byte)))",
                "(when (< VIEW \"zz\") (inc total))",
                "(update total + (i64 (hash VIEW)))",
                "(update total + (len (format \"<{}>\" VIEW)))",
                "(strings/free (strings/clone VIEW))",
                "(update total + (c-strlen VIEW))",
            ],
            View::Vec => &[
                "(update total + (.hp (at VIEW 0)))",
                "(for [thing VIEW] (update total + (.id thing)))",
                "(let [copy VIEW] (pop copy))",
                "(let [copy (clone VIEW)] (free copy))",
            ],
            View::Map => &[
                "(when (has? VIEW 1) (inc total))",
                "(let [copy VIEW] (remove copy 77))",
                "(put VIEW 1 (Thing 1 5))",
                "(for [key value VIEW] (update total + key (.id value)))",
            ],
        }
    }
}

/// One way for memory to come and go. `OWNER`, `VIEW` and `ARENA` are globals, and `N` is a count.
struct Life {
    owner: &'static str,
    before: &'static str,
    make: &'static str,
    views: &'static [(View, &'static str)],
    end: &'static str,
    after: &'static str,
    /// Frees that are bad once it has ended, and those that are while it lives.
    second_frees: &'static [&'static str],
    wrong_frees: &'static [&'static str],
}

const PLAIN: Life = Life {
    owner: "i64",
    before: "",
    make: "",
    views: &[],
    end: "",
    after: "",
    second_frees: &[],
    wrong_frees: &[],
};

const VEC_VIEWS: &[(View, &str)] = &[
    (View::Pointer, "(addr (at OWNER (- N 1)))"),
    (View::Slice, "(slice OWNER)"),
    (View::Vec, "OWNER"),
];

const LIVES: &[Life] = &[
    Life {
        owner: "(Ptr Thing)",
        make: "(set OWNER (mem/new (Thing 1 5)))",
        views: &[
            (View::Pointer, "OWNER"),
            (View::Slice, "(mem/view OWNER 1)"),
        ],
        end: "(mem/delete OWNER)",
        second_frees: &["(mem/delete OWNER)"],
        wrong_frees: &[
            "(mem/delete (addr (.hp OWNER)))",
            "(mem/delete-slice (mem/view OWNER 1))",
        ],
        ..PLAIN
    },
    Life {
        owner: "[Thing]",
        make: "(set OWNER (mem/new-slice (+ N 1) (Thing 1 5)))",
        views: &[
            (View::Pointer, "(addr (at OWNER N))"),
            (View::Slice, "(slice OWNER 1)"),
        ],
        end: "(mem/delete-slice OWNER)",
        second_frees: &["(mem/delete-slice OWNER)"],
        wrong_frees: &[
            "(mem/delete-slice (slice OWNER 1))",
            "(mem/delete (mem/data OWNER))",
        ],
        ..PLAIN
    },
    Life {
        owner: "(Vec Thing)",
        make: "(resize OWNER N)",
        views: VEC_VIEWS,
        end: "(let [copy OWNER] (free copy))",
        after: "(set OWNER (zeroed (Vec Thing)))",
        second_frees: &["(let [copy OWNER] (free copy))"],
        wrong_frees: &[
            "(mem/delete-slice (slice OWNER))",
            "(strings/free (string (mem/bytes-of (slice OWNER))))",
        ],
        ..PLAIN
    },
    Life {
        owner: "(Vec Thing)",
        make: "(resize OWNER N)",
        views: VEC_VIEWS,
        end: "(dotimes [_ (+ N 4)] (push OWNER (Thing 1 5)))",
        after: "(free OWNER)",
        ..PLAIN
    },
    Life {
        owner: "(Vec Thing)",
        before: "(mem/use-arena OWNER ARENA)",
        make: "(resize OWNER N)",
        views: VEC_VIEWS,
        end: "(reserve OWNER (+ N N 8))",
        after: "(do (mem/reset-arena ARENA) (free OWNER))",
        ..PLAIN
    },
    Life {
        owner: "(Map i64 Thing)",
        make: "(put OWNER 1 (Thing 1 5))",
        views: &[(View::Pointer, "(entry OWNER 1)"), (View::Map, "OWNER")],
        end: "(dotimes [key 20] (put OWNER key (Thing 1 5)))",
        after: "(free OWNER)",
        ..PLAIN
    },
    // Its index grows, though there is room for the entries.
    Life {
        owner: "(Map i64 Thing)",
        make: "(do (reserve OWNER 9) (dotimes [key 10] (put OWNER key (Thing 1 5))))",
        views: &[(View::Map, "OWNER")],
        end: "(reserve OWNER 17)",
        after: "(free OWNER)",
        ..PLAIN
    },
    Life {
        owner: "string",
        make: "(set OWNER (strings/clone \"a few words\"))",
        views: &[(View::Text, "(slice OWNER 2)")],
        end: "(strings/free OWNER)",
        second_frees: &["(strings/free OWNER)"],
        wrong_frees: &["(strings/free (slice OWNER 2))"],
        ..PLAIN
    },
    Life {
        owner: "(Ptr Thing)",
        make: "(set OWNER (mem/new-in ARENA (Thing 1 5)))",
        views: &[(View::Pointer, "OWNER")],
        end: "(mem/reset-arena ARENA)",
        wrong_frees: &["(mem/delete OWNER)"],
        ..PLAIN
    },
    Life {
        owner: "[Thing]",
        make: "(set OWNER (mem/new-slice-in ARENA N (Thing 1 5)))",
        views: &[(View::Slice, "OWNER")],
        end: "(mem/free-arena ARENA)",
        wrong_frees: &["(mem/delete-slice OWNER)"],
        ..PLAIN
    },
];

/// A program has one of these at most, since any other's `free-temp` would end it too.
const TEMPORARY: Life = Life {
    owner: "string",
    make: "(set OWNER (format \"round {}\" rounds))",
    views: &[(View::Text, "OWNER")],
    end: "(mem/free-temp)",
    wrong_frees: &["(strings/free OWNER)"],
    ..PLAIN
};

/// A local, and a view of it.
const LOCALS: &[(&str, View, &str)] = &[
    ("(Thing 1 5)", View::Pointer, "(addr local)"),
    (
        "[(Thing 1 5) (Thing rounds 5)]",
        View::Slice,
        "(slice local)",
    ),
    ("0", View::Slice, "[(Thing rounds 5)]"),
    (
        "[\\a \\b (u8 (+ 1 (% rounds 9)))]",
        View::Text,
        "(string (slice local))",
    ),
];

const PRELUDE: &str = r#"(import agent "core:agent") (import atomic "core:atomic") (import mem "core:mem")
(import strings "core:strings") (import thread "core:thread")
(extern c-memcmp "memcmp" [a (Ptr u8) b (Ptr u8) size i64] i32 :borrows)
(extern c-strlen "strlen" [text cstring] i64 :borrows)
(defstruct Thing [id i64 hp i64])
(defvar rounds i64) (defvar total i64) (defvar is-wrong bool)
"#;

/// The comments that mark the lines of a mistake.
pub const MISTAKE: &str = "; mistake";
pub const ALLOCATED: &str = "; allocated";
pub const FREED: &str = "; freed";

/// With no argument it plays its rounds and ends. With `wrong` it then makes its mistake, and with `endless` it does so
/// once `is-wrong` has been set.
pub struct Program {
    pub source: String,
    pub condition: &'static str,
}

struct Writer {
    rng: Rng,
    definitions: Vec<String>,
    condition: &'static str,
}

impl Writer {
    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.rng.usize(..all.len())]
    }

    /// A use of the view of this round, or of the first.
    fn stale_use(&mut self, view: View) -> String {
        let which = self.pick(&["VIEW", "FIRST"]);
        let used = self.pick(view.uses()).replace("VIEW", which);
        format!("(when is-wrong {used}) {MISTAKE}")
    }

    fn local_life(&mut self, is_planted: bool) -> (View, Vec<String>) {
        let (value, view, viewed) = self.pick(LOCALS);
        let used = self.pick(view.uses());
        let marks = if is_planted {
            format!("{ALLOCATED} {FREED}")
        } else {
            String::new()
        };
        self.definitions.extend([
            format!("(defn KEEP [given {}] Unit (set VIEW given) (when (= rounds 0) (set FIRST given)))", view.ty()),
            format!("(defn VISIT [] Unit (let [local {value}] (let [_ local]) (KEEP {viewed}) {used})) {marks}"),
        ]);
        let mut steps = vec!["(VISIT)".into()];
        if is_planted {
            steps.push(self.stale_use(view));
        }
        (view, steps)
    }

    fn heap_life(&mut self, life: &Life, is_planted: bool) -> (View, Vec<String>) {
        let (view, viewed) = self.pick(life.views);
        let mark = |mark: &'static str| if is_planted { mark } else { "" };
        self.definitions.push(format!(
            "(defvar OWNER {}) (defvar ARENA mem/Arena)",
            life.owner
        ));
        let mut steps = vec![
            life.before.into(),
            format!("{} {}", life.make, mark(ALLOCATED)),
            format!("(set VIEW {viewed}) (when (= rounds 0) (set FIRST VIEW))"),
            self.pick(view.uses()).into(),
        ];
        let bad_free = |free: &str| format!("(when is-wrong {free}) {MISTAKE}");
        let kind = if is_planted { self.rng.usize(..5) } else { 5 };
        if kind == 0 && !life.wrong_frees.is_empty() {
            self.condition = "BadFree";
            steps.extend([bad_free(self.pick(life.wrong_frees)), life.end.into()]);
        } else {
            steps.push(format!("{} {}", life.end, mark(FREED)));
            if kind == 1 && !life.second_frees.is_empty() {
                self.condition = "BadFree";
                steps.push(bad_free(self.pick(life.second_frees)));
            } else if is_planted {
                steps.push(self.stale_use(view));
            }
        }
        steps.push(life.after.into());
        (view, steps)
    }

    /// The statements of one life, in order.
    fn life(&mut self, number: usize, is_planted: bool) -> Vec<String> {
        let first_definition = self.definitions.len();
        let (view, mut steps) = match self.rng.usize(..LIVES.len() + 5) {
            index if index < LIVES.len() => self.heap_life(&LIVES[index], is_planted),
            index if number == 0 && index < LIVES.len() + 3 => {
                self.heap_life(&TEMPORARY, is_planted)
            }
            _ => self.local_life(is_planted),
        };
        self.definitions
            .push(format!("(defvar VIEW {0}) (defvar FIRST {0})", view.ty()));
        let count = self.pick(&[1, 2, 4, 7, 64, 1500]).to_string();
        for line in steps
            .iter_mut()
            .chain(&mut self.definitions[first_definition..])
        {
            for name in ["OWNER", "VIEW", "FIRST", "ARENA", "KEEP", "VISIT"] {
                *line = line.replace(name, &format!("{}-{number}", name.to_lowercase()));
            }
            *line = line.replace('N', &count);
        }
        steps
    }
}

pub fn generate(seed: u64) -> Program {
    let mut writer = Writer {
        rng: Rng::with_seed(seed),
        definitions: Vec::new(),
        condition: "UseAfterFree",
    };
    let count = writer.rng.usize(2..6);
    let planted = writer.rng.usize(..count);
    let mut lives: Vec<Vec<String>> = (0..count)
        .map(|number| writer.life(number, number == planted))
        .collect();
    let mut round = Vec::new();
    while !lives.is_empty() {
        let next = writer.rng.usize(..lives.len());
        round.push(lives[next].remove(0));
        lives.retain(|steps| !steps.is_empty());
    }
    let start = writer.pick(&[
        "(play)",
        "(play)",
        "(thread/join (thread/spawn (fn [] Unit (play))))",
        "(thread/parallel-for [_ 1] (play))",
    ]);
    let source = format!(
        "{PRELUDE}{}
(defvar mode string)
(defn play-round [] Unit\n{}\n(inc rounds))
(defn play [] Unit
  (while (or (< rounds 2000) (= mode \"endless\"))
    (play-round)
    (agent/poll))
  (set is-wrong (= mode \"wrong\"))
  (play-round))
(defn main [args [string]] Unit
  (set mode (if (> (len args) 0) (at args 0) \"\"))
  {start}
  (println rounds))\n",
        writer.definitions.join("\n"),
        round.join("\n")
    );
    Program {
        source,
        condition: writer.condition,
    }
}
