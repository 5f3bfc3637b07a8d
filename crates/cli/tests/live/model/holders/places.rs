//! The ways in which a program can hold a `Thing`, and have one in flight.
//!
//! In the code here, `@` stands for the value.

pub struct Holder {
    pub name: &'static str,
    pub definitions: &'static str,
    /// Run at the prompt. With none, the value is a `Thing` of defaults from the start.
    pub store: Option<&'static str>,
    /// Gives the value.
    pub read: &'static str,
    /// Must be true as well.
    pub invariant: &'static str,
}

/// Every program has this one, which flights start from.
pub const GLOBAL: Holder = Holder {
    name: "a global",
    definitions: "(defvar lone Thing)",
    store: Some("(set lone @)"),
    read: "lone",
    invariant: "true",
};

/// The definitions that are deleted partway through a run.
pub const DOOMED: &str = "(defvar ghost Thing) (defn haunt [] (Ptr Thing) (addr ghost))";

pub const OTHERS: &[Holder] = &[
    Holder {
        name: "a Vec",
        definitions: "(defvar crowd (Vec Thing)) (defvar tail [Thing])",
        store: Some("(free crowd) (dotimes [_ 3] (push crowd @)) (set tail (slice crowd 1))"),
        read: "(at crowd 2)",
        invariant: "(= (addr (at tail 1)) (addr (at crowd 2)))",
    },
    Holder {
        name: "a Map's value",
        definitions: "(defvar named (Map string Thing))",
        store: Some("(put named \"it\" @)"),
        read: "(unwrap (get named \"it\"))",
        invariant: "true",
    },
    Holder {
        name: "a Map's key",
        definitions: "(defvar keyed (Map Thing i64))",
        store: Some("(free keyed) (put keyed @ 7)"),
        read: "(let [found lone] (for [key _ keyed] (set found key)) found)",
        invariant: "(has? keyed @)",
    },
    Holder {
        name: "a Map's key that is a slice",
        definitions: "(defvar routes (Map [Thing] i64))",
        store: Some("(free routes) (put routes (mem/new-slice 2 @) 7)"),
        read: "(let [found lone] (for [key _ routes] (set found (at key 1))) found)",
        invariant: "(let [key [@ @]] (has? routes (slice key)))",
    },
    Holder {
        name: "a cell",
        definitions: "(defvar cell (Ptr (Option Thing)))",
        store: Some("(mem/delete cell) (set cell (mem/new (Some @)))"),
        read: "(unwrap (deref cell))",
        invariant: "true",
    },
    Holder {
        name: "a fn's copy of a pointer",
        definitions: "(defvar fetch (Fn [] Thing)) \
            (defn fetcher [first u8 p (Ptr Thing)] (Fn [] Thing) \
              (fn [] Thing (assert (= first 9)) (deref p)))",
        store: Some("(set fetch (fetcher 9 (mem/new @)))"),
        read: "(fetch)",
        invariant: "true",
    },
    Holder {
        name: "a fn's copy of a member",
        definitions: "(defvar kinds (Vec (Fn [] Kind))) \
            (defn always [value $T] (Fn [] $T) (fn [] $T value))",
        store: Some("(free kinds) (push kinds (always Kind.m0))"),
        read: "@",
        invariant: "(= ((at kinds 0)) Kind.m0)",
    },
    Holder {
        name: "an array by enum",
        definitions: "(defvar by-kind [Kind (Ptr Thing)])",
        store: Some("(set (at by-kind :m0) (mem/new @))"),
        read: "(deref (at by-kind :m0))",
        invariant: "true",
    },
    Holder {
        name: "an arena",
        definitions: "(defvar arena mem/Arena) (defvar pooled [Thing])",
        store: Some("(mem/reset-arena arena) (set pooled (mem/new-slice-in arena 2 @))"),
        read: "(at pooled 1)",
        invariant: "true",
    },
    Holder {
        name: "a deleted global",
        definitions: "(defvar target (Ptr Thing))",
        store: Some("(set (deref target) @)"),
        read: "(deref target)",
        invariant: "true",
    },
    Holder {
        name: "data that began as a constant",
        definitions: "(defconst presets [Thing] [(Thing {}) (Thing {})]) \
            (defvar preset [Thing] presets)",
        store: None,
        read: "(at preset 1)",
        invariant: "(= (at presets 1) @)",
    },
    Holder {
        name: "a global's literal",
        definitions: "(defvar opening [Thing] [(Thing {}) (Thing {})])",
        store: Some("(set (at opening 1) @)"),
        read: "(at opening 1)",
        invariant: "(= (at opening 0) (Thing {}))",
    },
    Holder {
        name: "a literal from the prompt",
        definitions: "(defvar waves [Thing])",
        store: Some("(set waves [@ @])"),
        read: "(at waves 1)",
        invariant: "true",
    },
    Holder {
        name: "a pointer to a field",
        definitions: "(defvar row [2 Thing]) (defvar id (Ptr i64))",
        store: Some("(set row [@ @]) (set id (addr (.id (at row 1))))"),
        read: "(at row 1)",
        invariant: "(= id (addr (.id (at row 1))))",
    },
    Holder {
        name: "only a pointer to a field",
        definitions: "(defvar inner (Ptr i64))",
        store: Some("(set inner (addr (.id (mem/new (Thing {:id (.id @)})))))"),
        read: "@",
        invariant: "(= (deref inner) (.id @))",
    },
    Holder {
        name: "a pointer to an empty struct",
        definitions: "(defvar brain Thing) (defvar ai (Ptr Ai))",
        store: Some("(set brain @) (set ai (addr (.ai brain)))"),
        read: "brain",
        invariant: "(= ai (addr (.ai brain)))",
    },
    Holder {
        name: "a slice of empty structs",
        definitions: "(defvar minds (Vec Ai)) (defvar some-minds [Ai])",
        store: Some(
            "(free minds) (dotimes [_ 3] (push minds (Ai {}))) (set some-minds (slice minds))",
        ),
        read: "@",
        invariant: "(and (= (len some-minds) 3) (= (at some-minds 2) (at minds 2) (Ai {})))",
    },
    Holder {
        name: "a value whose bytes were once viewed",
        definitions: "(defvar saved [1 Thing]) (defn byte-count [] i64 (len (mem/bytes-of saved)))",
        store: Some("(set saved [@]) (byte-count)"),
        read: "(at saved 0)",
        invariant: "(= (byte-count) (size-of Thing))",
    },
    Holder {
        name: "a value that was once cast",
        definitions: "(defvar raw Thing) (defn peek [] u8 (deref (cast (Ptr u8) (addr raw))))",
        store: Some("(set raw @) (peek)"),
        read: "raw",
        invariant: "true",
    },
    Holder {
        name: "a Map's key that views a global",
        definitions: "(defvar path [2 Thing]) (defvar paths (Map [Thing] i64))",
        store: Some("(free paths) (set path [@ @]) (put paths (slice path) 7)"),
        read: "(at path 1)",
        invariant: "(has? paths (slice path))",
    },
    Holder {
        name: "a Map's key that views a Vec",
        definitions: "(defvar trails (Map [Thing] i64)) (defvar trail (Vec Thing))",
        store: Some("(free trails) (free trail) (push trail @) (put trails (slice trail) 7)"),
        read: "(at trail 0)",
        invariant: "(has? trails (slice trail))",
    },
    Holder {
        name: "a constant's cell",
        definitions: "(defconst first-cell (Ptr Thing) (mem/new (Thing {}))) \
            (defvar begun (Ptr Thing) first-cell)",
        store: None,
        read: "(deref begun)",
        invariant: "true",
    },
    Holder {
        name: "a constant's Vec",
        definitions: "(defconst stock (Vec Thing) \
            (let [v (zeroed (Vec Thing))] (push v (Thing {})) v)) \
            (defvar stocked (Vec Thing) stock)",
        store: None,
        read: "(at stocked 0)",
        invariant: "true",
    },
    Holder {
        name: "a slice of a slice in a constant",
        definitions: "(defconst rows [[Thing]] [(mem/new-slice 2 (Thing {}))]) \
            (defvar one-row [Thing] (slice (at rows 0) 1))",
        store: None,
        read: "(at one-row 0)",
        invariant: "true",
    },
    Holder {
        name: "a flat view of a grid",
        definitions: "(defvar grid [2 [2 Thing]]) (defvar flat [Thing])",
        store: Some("(set grid [[@ @] [@ @]]) (set flat (mem/view (addr (at grid 0 0)) 4))"),
        read: "(at flat 3)",
        invariant: "(= (addr (at flat 3)) (addr (at grid 1 1)))",
    },
    Holder {
        name: "a pointer to a field of a constant's data",
        definitions: "(defconst stones [Thing] (mem/new-slice 2 (Thing {}))) \
            (defvar stone [Thing] stones) (defvar stone-id (Ptr i64) (addr (.id (at stone 1))))",
        store: None,
        read: "(at stone 1)",
        invariant: "(= stone-id (addr (.id (at stone 1))))",
    },
    Holder {
        name: "two views of a constant's data",
        definitions: "(defconst gems [Thing] (mem/new-slice 3 (Thing {}))) \
            (defvar last-gems [Thing] (slice gems 1)) (defvar all-gems [Thing] gems)",
        store: None,
        read: "(at all-gems 2)",
        invariant: "(= (addr (at last-gems 1)) (addr (at all-gems 2)))",
    },
];

/// Something of `lone` that is on its way to a caller while a defer waits in `linger`.
pub struct Flight {
    pub name: &'static str,
    /// The type of what is carried.
    pub ty: &'static str,
    pub cargo: &'static str,
    pub is_restart: bool,
    /// Must be true of `it` once it has landed.
    pub invariant: &'static str,
}

pub const FLIGHTS: &[Flight] = &[
    Flight {
        name: "a result that points to a field",
        ty: "(Ptr i64)",
        cargo: "(addr (.id lone))",
        is_restart: false,
        invariant: "(= it (addr (.id lone)))",
    },
    Flight {
        name: "a result that is a value",
        ty: "Thing",
        cargo: "lone",
        is_restart: false,
        invariant: "(= it lone)",
    },
    Flight {
        name: "a result that alone holds a cell",
        ty: "(Ptr Thing)",
        cargo: "(mem/new lone)",
        is_restart: false,
        invariant: "(= (deref it) lone)",
    },
    Flight {
        name: "a restart's argument that points to a field",
        ty: "(Ptr i64)",
        cargo: "(addr (.id lone))",
        is_restart: true,
        invariant: "(= it (addr (.id lone)))",
    },
    Flight {
        name: "a restart's argument that is a value",
        ty: "Thing",
        cargo: "lone",
        is_restart: true,
        invariant: "(= it lone)",
    },
];

impl Flight {
    /// Defines `fly-N`, and `land-N`, which prints whether the invariant holds.
    pub fn definitions(&self, n: usize) -> String {
        let Flight {
            ty,
            cargo,
            invariant,
            ..
        } = self;
        let land = format!("(defn land-{n} [it {ty}] Unit (println {invariant}))");
        if self.is_restart {
            format!(
                "{land}\n\
                 (defn carry-{n} [] Unit (defer (linger)) (invoke-restart 'take {cargo}))\n\
                 (defn fly-{n} [] Unit (restart-case (carry-{n}) (take [it {ty}] (land-{n} it))))\n"
            )
        } else {
            format!(
                "{land}\n\
                 (defn carry-{n} [] {ty} (defer (linger)) {cargo})\n\
                 (defn fly-{n} [] Unit (land-{n} (carry-{n})))\n"
            )
        }
    }
}
