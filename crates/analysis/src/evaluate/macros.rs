//! Runs a macro on a call.

use flan_mir::interpreter::{Fault, Host, Machine, Region};

use super::forms::Forms;
use super::sandbox::{MEMORY_LIMIT, Sandbox};
use crate::db::{Db, lock};
use crate::diagnostics::{Code, Problem, count};
use crate::form::{Form, Pos};
use crate::items::Def;
use crate::keys::instance_key;
use crate::types::{Instance, signature};

/// What all the macro calls in one top-level form may use between them.
const MAX_STEPS: u64 = 50_000_000;
const MAX_FORMS: u64 = 2_000_000;

/// A macro that has run away this often since the last edit gets few steps, or its other calls would take minutes.
const RUNAWAYS_BEFORE_SUSPICION: u32 = 2;
const SUSPECT_STEPS: u64 = 100_000;

/// Marks from here up are a body's own. Those below come from the top-level call that gave the body.
const FIRST_BODY_MARK: u32 = 1 << 31;

/// Expands the macro calls in one top-level form.
pub struct Expander<'db> {
    db: &'db dyn Db,
    last_mark: u32,
    salt: Option<u64>,
    steps: u64,
    forms: u64,
    /// A limit has been reported, and nothing more is expanded.
    pub exhausted: bool,
}

impl<'db> Expander<'db> {
    pub fn new(db: &'db dyn Db) -> Expander<'db> {
        Expander {
            db,
            last_mark: FIRST_BODY_MARK,
            salt: None,
            steps: MAX_STEPS,
            forms: 0,
            exhausted: false,
        }
    }

    pub(crate) fn at_top_level(db: &'db dyn Db, call: Def) -> Expander<'db> {
        let salt = flan_mir::fingerprint(&(call.name(db).as_str(), call.duplicate(db))) >> 32;
        Expander {
            last_mark: 0,
            salt: Some(salt),
            ..Expander::new(db)
        }
    }

    pub(crate) fn fresh_mark(&mut self) -> u32 {
        self.last_mark += 1;
        self.last_mark
    }

    /// Whether a mark was made while checking a body.
    pub(crate) fn made(&self, mark: u32) -> bool {
        mark > FIRST_BODY_MARK
    }

    /// Expands `call`, a list that starts with the macro `def`, once. It is nested `depth` deep.
    pub fn expand(&mut self, def: Def, call: &Form, depth: usize) -> Result<Form, Box<Problem>> {
        let db = self.db;
        let name = def.name(self.db);
        let (head, arguments) = call
            .call()
            .ok_or_else(|| Problem::new(Code::Syntax, call.at, "expected a macro call"))?;
        let signature = signature(db, def);
        let fixed = signature.parameters.len() - usize::from(signature.variadic);
        if signature.body_start.is_some()
            && (arguments.len() < fixed || arguments.len() > fixed && !signature.variadic)
        {
            let wanted = format!(
                "{}{}",
                if signature.variadic { "at least " } else { "" },
                count(fixed, "argument")
            );
            let names: String = signature
                .parameters
                .iter()
                .map(|parameter| format!(" {}", parameter.symbol.name))
                .collect();
            let help = format!(
                "write it like `({}{names}{})`",
                head.name,
                if signature.variadic { "…" } else { "" }
            );
            return Err(Problem::new(
                Code::Arity,
                call.at,
                format!("`{name}` takes {wanted}, but is given {}", arguments.len()),
            )
            .with_help(help)
            .into());
        }
        if depth >= flan_syntax::MAX_DEPTH || self.forms > MAX_FORMS {
            self.exhausted = true;
            let limit = if self.forms > MAX_FORMS {
                format!("gives over {MAX_FORMS} forms")
            } else {
                format!("nests over {} deep", flan_syntax::MAX_DEPTH)
            };
            let problem = Problem::new(
                Code::Limit,
                Pos {
                    via: None,
                    ..call.at
                },
                format!("expanding `{name}` {limit}"),
            );
            return Err(problem
                .with_help("a macro that calls itself needs a case in which it does not")
                .into());
        }
        let is_suspect = lock(&db.shared().runaways)
            .get(&def)
            .is_some_and(|&times| times >= RUNAWAYS_BEFORE_SUSPICION);
        let mark = self.fresh_mark();
        let mut forms = Forms::default();
        // An inner macro is no use to name: the user never wrote it.
        forms.at = Pos {
            index: call.at.index,
            via: call.at.via.or(Some(name)),
            is_in_string: false,
        };
        forms.caller = (head.home, head.mark);
        forms.mark = mark;
        forms.last_mark = mark;
        forms.salt = self.salt;
        let mut sandbox = Sandbox::new(db, forms);
        let (fixed, rest) = arguments.split_at(fixed.min(arguments.len()));
        let steps = if is_suspect {
            SUSPECT_STEPS
        } else {
            self.steps
        };
        let outcome = run(
            &mut sandbox,
            def,
            steps,
            fixed,
            signature.variadic.then_some(rest),
        );
        self.last_mark = sandbox.forms.last_mark;
        match outcome {
            Ok((form, steps_left)) => {
                self.steps = self.steps.saturating_sub(steps - steps_left);
                // What was only passed through is not new, but each call counts for something.
                self.forms += u64::from(form.size().saturating_sub(call.size())) + 8;
                Ok(form)
            }
            Err(fault) => {
                if fault == Fault::OutOfSteps {
                    self.exhausted = true;
                    *lock(&db.shared().runaways).entry(def).or_default() += 1;
                    if is_suspect {
                        // It may only have been unlucky, so it is tried again after the next edit.
                        db.report_untracked_read();
                    }
                }
                let mut problem = sandbox.problem(
                    fault,
                    Code::MacroError,
                    call.at,
                    &format!("the macro `{name}`"),
                );
                problem.at.via = problem.at.via.filter(|&via| via != name);
                Err(problem.into())
            }
        }
    }
}

/// Gives the expansion and the steps left.
fn run(
    sandbox: &mut Sandbox,
    def: Def,
    steps: u64,
    fixed: &[Form],
    rest: Option<&[Form]>,
) -> Result<(Form, u64), Fault> {
    let unit = sandbox.unit(instance_key(sandbox.db, Instance::plain(sandbox.db, def)))?;
    let mut machine = Machine::new(steps, MEMORY_LIMIT)?;
    let mut arguments = vec![machine.context];
    arguments.extend(fixed.iter().map(|form| sandbox.forms.add(form.clone())));
    if let Some(rest) = rest {
        let header = machine.memory.allocate(Region::Static, 16)?;
        sandbox
            .forms
            .store_slice(&mut machine.memory, header, rest)?;
        arguments.push(header);
    }
    let handle = machine.run(sandbox, unit, &arguments)?;
    Ok((sandbox.forms.get(handle), machine.fuel))
}
