//! Resolves the global names in one top-level form, and says what is wrong with those that it cannot.

use crate::db::Db;
use crate::diagnostics::{Code, Problem, Report, Severity, Target};
use crate::form::{Form, FormKind, Name, Pos, Symbol};
use crate::items::{self, Builtin, Def, Meaning, Resolution, Unresolved, View};
use crate::library;
use crate::types::Ty;

pub(crate) const DEFOP_HELP: &str = "write it like `(defop + [a Complex b Complex] Complex …)`";

/// The state shared by everything that reads a top-level form.
pub(crate) struct Names<'db> {
    pub db: &'db dyn Db,
    pub def: Def,
    pub view: View,
    pub report: Report,
    /// The type variables in scope, and what each stands for.
    pub type_variables: Vec<(Name, Ty)>,
    /// Whether an unknown `$T` introduces a type parameter, as it does in a signature.
    pub declares_type_variables: bool,
}

impl<'db> Names<'db> {
    pub fn new(db: &'db dyn Db, def: Def) -> Names<'db> {
        Names {
            db,
            def,
            view: def.view(db),
            report: Report::default(),
            type_variables: Vec::new(),
            declares_type_variables: false,
        }
    }

    /// The view in which a symbol is looked up.
    pub fn home(&self, symbol: Symbol) -> View {
        symbol
            .home
            .map_or(self.view, |file| self.view.of(self.db, file))
    }

    /// Looks a symbol up without leaving a trace.
    pub fn peek(&self, symbol: Symbol) -> Result<Resolution, Unresolved> {
        match Builtin::named(symbol.name) {
            Some(builtin) if builtin.is_reserved() => Ok(Resolution {
                meaning: Meaning::Builtin(builtin),
                through: None,
            }),
            _ => items::resolve(self.db, Def::named(self.db, self.home(symbol), symbol.name)),
        }
    }

    /// Looks a symbol up and records the reference.
    pub fn find(&mut self, symbol: Symbol, at: Pos) -> Result<Meaning, Unresolved> {
        let resolution = self.peek(symbol)?;
        if let Meaning::Item(item) | Meaning::Member(item, _) = resolution.meaning {
            self.report.refer(at, Target::Def(item.def));
        }
        if let Some(import) = resolution.through.filter(|_| symbol.home.is_none()) {
            // Even where a macro made the name, the import is in use.
            self.report
                .references
                .push((at.index, Target::Import(import)));
        }
        Ok(resolution.meaning)
    }

    /// Looks a symbol up, and reports it if that fails. `locals` are offered as corrections too.
    pub fn resolve(
        &mut self,
        symbol: Symbol,
        at: Pos,
        locals: impl FnOnce() -> Vec<Name>,
    ) -> Option<Meaning> {
        self.find(symbol, at)
            .map_err(|why| self.report_unresolved(symbol, at, why, locals))
            .ok()
    }

    /// Resolves the head of a top-level call.
    pub fn resolve_top_level(&mut self, head: &Form) -> Option<Meaning> {
        let definitions = || {
            Builtin::public()
                .map(|(name, _)| name)
                .chain(["import".into(), "use".into()])
                .collect()
        };
        let meaning = self.resolve(head.symbol()?, head.at, definitions)?;
        if meaning == Meaning::Builtin(Builtin::Defop) {
            self.expected(head, "one of `+`, `-`, `*` and `/` after `defop`")
                .help(DEFOP_HELP);
            return None;
        }
        Some(meaning)
    }

    fn report_unresolved(
        &mut self,
        symbol: Symbol,
        at: Pos,
        why: Unresolved,
        locals: impl FnOnce() -> Vec<Name>,
    ) {
        let db = self.db;
        let name = symbol.name.as_str();
        let home = self.home(symbol);
        if let Unresolved::Private(def) = why {
            let file = def
                .file(db)
                .path(db)
                .file_name()
                .unwrap_or_default()
                .display();
            let problem = self.report.error(
                Code::PrivateName,
                at,
                format!("`{}` is private to {file}", def.name(db)),
            );
            problem.help("to use it here, define it with `defn` instead of `defn-`");
            return;
        }
        // Suggestions cost a pass over every name, which a file full of mistakes must not pay each time.
        let suggests = self.report.problems.len() < 20;
        let problem = self
            .report
            .error(Code::UnknownName, at, format!("`{name}` is not defined"));
        match (why, name.split_once('/')) {
            (Unresolved::Hidden, _) => problem.severity = Severity::Consequence,
            _ if !suggests => {}
            (Unresolved::NotIn(package), Some((alias, rest))) => {
                problem.message = format!("`{alias}` has no `{rest}`");
                problem.suggest(
                    rest,
                    &format!("{alias}/"),
                    package
                        .public_items(db)
                        .iter()
                        .map(|(name, _)| name.as_str()),
                );
            }
            (_, Some((alias, _))) if !alias.is_empty() && alias != "core" => {
                problem.message = format!("`{alias}` is not imported");
                let path =
                    library::package_for_alias(alias).map_or(format!("{alias}.flan"), String::from);
                problem.help(format!("add `(import {alias} \"{path}\")`"));
            }
            _ => match advice(name) {
                Some(advice) => _ = problem.help(advice),
                None => {
                    let globals = items::visible_names(db, home)
                        .into_iter()
                        .map(|(name, _)| name);
                    let all = globals
                        .chain(Builtin::public().map(|(name, _)| name))
                        .chain(locals());
                    problem.suggest(name, "", all.map(|name| name.as_str()));
                }
            },
        }
    }

    /// Checks that a form is a name that may be bound, and reports it if not.
    pub fn binder(&mut self, form: &Form) -> Option<Symbol> {
        let Some(symbol) = form.symbol() else {
            self.expected(form, "a name");
            return None;
        };
        let name = symbol.name.as_str();
        let is_control_macro = items::is_control_macro(name) && !self.def.is_library(self.db);
        if is_control_macro || Builtin::named(symbol.name).is_some_and(Builtin::is_reserved) {
            let problem = self.report.error(
                Code::ReservedName,
                form.at,
                format!("`{name}` is part of the language, and cannot be redefined"),
            );
            problem.help("choose another name");
        } else if name.starts_with(['.', '$']) || name.contains('/') || name == "&" {
            let problem =
                self.report
                    .error(Code::Syntax, form.at, format!("`{name}` cannot be defined"));
            problem.help("a name cannot be `&`, start with `.` or `$`, or contain `/`");
        }
        Some(symbol)
    }

    /// Reports a form of the wrong shape, unless the reader already has.
    pub fn expected(&mut self, form: &Form, what: &str) -> &mut Problem {
        let problem = self
            .report
            .error(Code::Syntax, form.at, format!("expected {what}"));
        if form.kind == FormKind::Error {
            problem.severity = Severity::Consequence;
        }
        problem
    }
}

/// What Flan has instead of a name from another language.
fn advice(name: &str) -> Option<&'static str> {
    Some(match name {
        "_" => "`_` drops a value and cannot be read; give the value a name",
        "def" | "define" => "define a global with `defvar` and a constant with `defconst`",
        "defun" => "define a function with `defn`",
        "lambda" => "write a function value with `fn`",
        "loop" | "recur" => "loop with `while`, `dotimes` or `for`",
        "set!" | "setq" | "setf" => "change a place with `set`",
        "==" => "compare with `=`",
        "not=" => "write `!=`",
        "mod" | "rem" => "the remainder is `%`",
        "nth" | "aref" => "index with `at`",
        "count" | "length" => "the length of a collection is `len`",
        "case" | "switch" => "choose by value with `match`",
        "throw" | "catch" => "raise with `error`, and handle with `handler-case` or `handler-bind`",
        "str" => "build a string with `format`",
        "else" => "the last test of a `cond` is written `:else`",
        "null" | "NULL" => "the null pointer is `nil`",
        "void" => "the type with one value is `Unit`",
        "int" => "the integer types are `i8` to `i64` and `u8` to `u64`",
        "float" | "double" => "the float types are `f32` and `f64`",
        "import" | "use" | "link" => "this form belongs at the top level of a file",
        _ => return None,
    })
}

pub(crate) fn not_a_definition(form: &Form) -> Problem {
    match form.call() {
        Some((head, _)) if Builtin::named(head.name) == Some(Builtin::Definition) => {
            let at = form.children().get(1).map_or(form.at, |name| name.at);
            Problem::new(
                Code::Syntax,
                at,
                format!("`{}` needs a name first", head.name),
            )
        }
        _ => Problem::new(
            Code::MisplacedForm,
            form.at,
            "only definitions and imports can stand at the top level",
        )
        .with_help("put code that should run in a function, such as `(defn main [] Unit …)`"),
    }
}
