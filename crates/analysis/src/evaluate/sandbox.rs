//! What compile-time code can reach: Flan functions, the library's globals, and forms. Nothing else.

use flan_mir::interpreter::{Fault, Host, Memory};
use flan_mir::{DefPath, Unit, UnitKey};

use super::forms::Forms;
use crate::db::{Db, lock};
use crate::diagnostics::{Code, Problem};
use crate::form::Pos;
use crate::items::FormOperation;
use crate::keys::{def_at, source_of};
use crate::lower::{Mode, USER_EXTERN, lower};
use crate::types::{extent, signature};

pub(super) const MEMORY_LIMIT: usize = 256 << 20;

/// Why the host stopped a run.
pub(super) enum Stop {
    /// It needs a definition that has errors of its own.
    Broken,
    Failed(String),
    Limit(String),
    /// By `macro-error`.
    Refused(Pos, String),
}

pub(super) struct Sandbox<'db> {
    pub db: &'db dyn Db,
    pub forms: Forms,
    pub stop: Option<Stop>,
}

impl<'db> Sandbox<'db> {
    pub fn new(db: &'db dyn Db, forms: Forms) -> Sandbox<'db> {
        Sandbox {
            db,
            forms,
            stop: None,
        }
    }

    pub fn halt(&mut self, stop: Stop) -> Fault {
        self.stop = Some(stop);
        Fault::Host
    }

    /// Words a failed run of `subject`, such as "the macro `twice`".
    pub fn problem(&mut self, fault: Fault, code: Code, at: Pos, subject: &str) -> Problem {
        let failed = |why: &str| Problem::new(code, at, format!("{subject} {why}"));
        match (fault, self.stop.take()) {
            (Fault::OutOfSteps, _) => failed("did not finish in time")
                .with_help("look for an endless loop, or do this work at run time"),
            (Fault::OutOfMemory, _) => failed(&format!("needs over {} MB", MEMORY_LIMIT >> 20))
                .with_help("do this work at run time"),
            (Fault::TooDeep, _) => failed("recursed too deeply")
                .with_help("look for a function that always calls itself"),
            (Fault::ReadOnly, _) => failed("wrote to a constant").with_help(
                "copy the constant's elements into an array or a `Vec`, and change those",
            ),
            (Fault::BadMemory, _) | (Fault::Host, None) => {
                failed("used memory that is freed or not its own")
            }
            (Fault::Host, Some(Stop::Broken)) => Problem::consequence(
                code,
                at,
                format!("{subject} needs code that cannot be compiled here"),
            ),
            (Fault::Host, Some(Stop::Failed(why))) => failed(&why),
            (Fault::Host, Some(Stop::Limit(why))) => Problem {
                code: Code::Limit,
                ..failed(&why)
            },
            (Fault::Host, Some(Stop::Refused(at, why))) => Problem::new(code, at, why),
        }
    }
}

impl<'db> Host<'db> for Sandbox<'db> {
    fn unit(&mut self, key: &UnitKey) -> Result<&'db Unit, Fault> {
        let Some(source) = source_of(self.db, key) else {
            return Err(self.halt(Stop::Broken));
        };
        let def = source.instance().def(self.db);
        if !def.is_library(self.db) {
            let whole = crate::items::View::whole(self.db, def.file(self.db));
            lock(&self.db.shared().interpreted).insert(crate::items::Def::named(
                self.db,
                whole,
                def.name(self.db),
            ));
        }
        lower(self.db, source, Mode::CompileTime)
            .map(|lowered| &lowered.unit)
            .ok_or_else(|| self.halt(Stop::Broken))
    }

    fn global(&mut self, path: &DefPath) -> Result<usize, Fault> {
        if !path.is_library() {
            return Err(self.halt(Stop::Failed(format!(
                "uses the global `{}`, which does not exist until the program runs",
                path.name()
            ))));
        }
        let ty = signature(self.db, def_at(self.db, path)).result();
        Ok(extent(self.db, ty).map_or(0, |(size, _)| size as usize))
    }

    fn call(&mut self, name: &str, arguments: &[u64], memory: &mut Memory) -> Result<u64, Fault> {
        if let Some(&operation) = FormOperation::ALL
            .iter()
            .find(|operation| operation.name() == name)
        {
            return self.form_operation(operation, arguments, memory);
        }
        let why = match (name, arguments) {
            ("flan_unhandled_at_compile_time", &[text, length]) => {
                format!(
                    "raised {}",
                    String::from_utf8_lossy(memory.bytes(text, length as usize)?)
                )
            }
            ("fwrite" | "fflush" | "fdopen", _) => "prints, which compile-time code cannot".into(),
            _ => match name.strip_prefix(USER_EXTERN) {
                Some(name) => {
                    format!("calls the C function `{name}`, which compile-time code cannot")
                }
                None => "uses the operating system, which compile-time code cannot".into(),
            },
        };
        Err(self.halt(Stop::Failed(why)))
    }

    fn tick(&mut self) {
        self.db.unwind_if_revision_cancelled();
    }
}
