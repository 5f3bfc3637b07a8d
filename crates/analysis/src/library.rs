//! The embedded library, and the definitions in it that the compiler relies on.

pub use flan_abi::is_library_name;

use crate::db::{Db, File, Unreadable};
use crate::items::{Def, View};

/// Each library package's name and source.
pub const PACKAGES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/library.rs"));

/// Tells one version of the library from another.
pub fn fingerprint() -> u64 {
    static HASH: std::sync::LazyLock<u64> =
        std::sync::LazyLock::new(|| flan_mir::fingerprint(&PACKAGES));
    *HASH
}

/// Whether only the library may import a package.
pub fn is_internal_name(name: &str) -> bool {
    is_library_name(name) && name.contains('/')
}

/// Whether only the library may see the fields of the structs that a package defines.
pub fn hides_fields(name: &str) -> bool {
    name.starts_with("core:internal/") && name != "core:internal/errors"
}

/// The package that is usually imported as `alias`.
pub fn package_for_alias(alias: &str) -> Option<&'static str> {
    let stem = if alias == "rl" { "raylib" } else { alias };
    PACKAGES
        .iter()
        .map(|&(package, _)| package)
        .find(|name| name.split_once(':').is_some_and(|(_, last)| last == stem))
}

pub(crate) fn source(name: &str) -> Result<String, Unreadable> {
    let found = PACKAGES.iter().find(|&&(package, _)| package == name);
    found
        .map(|&(_, text)| text.into())
        .ok_or_else(|| Unreadable::Missing("the library has no such package".into()))
}

macro_rules! known {
    ($($package:literal { $($field:ident = $name:literal),* $(,)? })*) => {
        /// Definitions that the compiler refers to. `runtime/core/README.md` says what it expects of them.
        pub struct Known {
            pub prelude: File,
            $($(pub $field: Def,)*)*
        }

        impl Known {
            fn new(db: &dyn Db) -> Known {
                let def = |package, name: &str| {
                    let view = View::whole(db, File::named(db, package));
                    Def::named(db, view, name.into())
                };
                Known {
                    prelude: File::named(db, "core:prelude"),
                    $($($field: def($package, $name),)*)*
                }
            }
        }
    };
}

known! {
    "core:internal/option" { option = "Option", result = "Result", unwrap = "unwrap" }
    "core:internal/vec" { vec = "Vec", push = "push", insert = "insert" }
    "core:internal/map" {
        map = "Map",
        rebuild_index = "rebuild-index",
        entry = "entry",
        get_ptr = "get-ptr",
        put = "put",
    }
    "core:internal/map-index" { map_index = "Index" }
    "core:internal/memory" { arena = "Arena", allocate_one = "allocate-one" }
    "core:internal/equal" { equal = "equal", compare_strings = "compare-strings" }
    "core:internal/write" { write_value = "write-value" }
    "core:internal/context" { context = "Context", type_info = "TypeInfo" }
    "core:internal/errors" { error = "Error" }
    "core:internal/conditions" {
        signal = "signal-condition",
        raise = "raise-error",
        invoke_restart = "invoke-named",
        find_restart = "offered?",
        start_transfer = "start-transfer",
    }
    "core:internal/agent" { agent_poll = "poll" }
    "core:internal/checks" {
        index_failed = "index-failed",
        divide_failed = "divide-failed",
        pointer_failed = "pointer-failed",
        element_failed = "element-failed",
        null_failed = "null-failed",
        enum_failed = "enum-failed",
        form_failed = "form-failed",
        stale_function = "stale-function",
    }
    "core:internal/start" {
        arguments = "arguments",
        widen_stack = "widen-stack",
        poll_while = "poll-while",
        poll_counted = "poll-counted",
        poll_signals = "poll-signals",
        frame_boundary = "frame-boundary",
        c_string = "c-string",
        free_c_string = "free-c-string",
        view_c_string = "view-c-string",
    }
    "core:internal/last-words" { watch_faults = "watch" }
    "core:internal/spare-stacks" { create_thread = "create-thread" }
    "core:internal/constants" { constant_written = "constant-written" }
    "core:internal/testing" { start_tests = "start-tests", run_test = "run-test" }
    "core:internal/signals" { set_handler = "set-handler" }
    "core:internal/signal-state" { note_signal = "note-arrival" }
    "core:internal/channel" { receive = "receive" }
    "core:internal/spawn" { spawn = "spawn" }
    "core:atomic" { atomic_add = "add" }
    "core:agent" { poll = "poll", wait = "wait" }
    "core:mem" { bytes_of = "bytes-of", data = "data", view = "view", new_cell = "new" }
    "core:time" { sleep = "sleep" }
    "core:os" { read_line = "read-line" }
}

pub fn known(db: &dyn Db) -> &Known {
    db.shared().known.get_or_init(|| Known::new(db))
}

impl Known {
    /// Whether a call of `def` makes the `while` around it a frame loop.
    pub fn is_boundary(&self, def: Def) -> bool {
        [
            self.poll,
            self.wait,
            self.sleep,
            self.read_line,
            self.receive,
            self.frame_boundary,
        ]
        .contains(&def)
    }
}
