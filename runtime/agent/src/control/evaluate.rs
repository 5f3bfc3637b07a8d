//! Runs an expression in the program, in a context of its own, so that its failure is only its own.

use std::cell::RefCell;

use flan_abi::{Context, offset};
use flan_wire::messages::{Evaluated, Expression, InStop, Reason, Variable};

use super::clients::Reply;
use super::queue::{self, InProgress, queue};
use super::{faults, install, stale, stop};
use crate::code::load::LoadedPatch;
use crate::code::{self, program};
use crate::debug::{self, Choice, Printer};
use crate::heap::TypeId;
use crate::sys::flush_output;
use crate::sys::jump::{self, Guard};
use crate::sys::memory::Storage;
use crate::world::{ABORT, Thread};

pub struct Evaluating {
    pub loaded: LoadedPatch,
    pub expressions: Vec<Expression>,
    pub frame: Option<InStop>,
    pub restart: Option<InStop>,
    pub is_quiet: bool,
    pub reply: Reply,
}

/// An expression that is ready to run.
struct Entry {
    code: usize,
    ty: TypeId,
    result: Storage,
}

thread_local! {
    /// Why the evaluation in progress is being unwound.
    static FAILURE: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Ends the evaluation in progress, if there is one, instead of stopping. Says whether there was.
pub(super) fn intercept(thread: Thread, reason: Reason, condition: &str) -> bool {
    let Some(context) = queue().evaluation.as_ref().map(|own| own.context) else {
        return false;
    };
    if reason.is_failure() {
        let frames = code::frames(thread);
        let is_in_file = frames
            .first()
            .is_some_and(|frame| !frame.version.unit.file.is_empty());
        FAILURE.set(Some(if is_in_file {
            format!("{}: {condition}", debug::where_stopped(thread))
        } else {
            condition.into()
        }));
        // No transfer crosses C, and nothing more of a faulted frame can run.
        if reason == Reason::Fault || thread.context != context {
            jump::escape(Guard::Innermost);
        }
        thread.transfer(ABORT);
    }
    true
}

/// The address of each local of a stopped frame.
fn environment(thread: Thread, evaluating: &Evaluating) -> Result<Vec<usize>, String> {
    let current = stop::innermost();
    let mut wanted = [evaluating.frame, evaluating.restart].into_iter().flatten();
    if wanted.any(|wanted| {
        current
            .as_ref()
            .is_none_or(|stop| stop.number != wanted.stop)
    }) {
        return Err("the program is no longer at that stop".into());
    }
    let (Some(InStop { index, .. }), Some(stop)) = (evaluating.frame, current) else {
        return Ok(Vec::new());
    };
    // The expression may set a local that optimised code also has in a register.
    program().withdraw_all();
    let frames = debug::shown_frames(thread);
    let (frame, listed) = (frames.get(index).zip(stop.frames.get(index)))
        .ok_or_else(|| format!("there is no frame {index}"))?;
    let locals = debug::visible_locals(thread, frame);
    if locals.len() != listed.locals.len() {
        return Err("this frame's locals are for layouts that have since changed".into());
    }
    Ok(locals.iter().map(|local| local.address).collect())
}

/// Installs the evaluation's code. Gives nothing if that is outdated.
fn prepare(thread: Thread, evaluating: &mut Evaluating) -> Result<Option<Vec<Entry>>, String> {
    let mut program = program();
    let loaded = &mut evaluating.loaded;
    if install::is_outdated(&program, &loaded.patch) {
        return Ok(None);
    }
    let stage = install::stage(thread, &mut program, loaded).map_err(|refusal| refusal.reason)?;
    let changes = stage.changes;
    let lasts = loaded.patch.prompts.is_some();
    program.commit(thread.memory, changes, loaded, lasts);
    let mut entries = Vec::new();
    for expression in &evaluating.expressions {
        let cell = program.cells.find(&expression.unit);
        let (cell, ty) = (cell.zip(program.types.find(&expression.ty)))
            .ok_or("the expression is not in its patch")?;
        let result = Storage::new(program.types[ty].size as usize);
        entries.push(Entry {
            code: cell.stub(),
            ty,
            result: result.ok_or("there is no memory for the result")?,
        });
    }
    if lasts {
        let mut outcome = install::installed(&program, &mut loaded.patch);
        drop(program);
        outcome.stale = stale::find(thread);
        install::publish(outcome);
    }
    Ok(Some(entries))
}

fn run(
    thread: Thread,
    entries: &[Entry],
    environment: &[usize],
    reply: &Reply,
) -> Result<(), String> {
    let context = Storage::small(size_of::<Context>());
    let inner = thread.with_context(&context);
    inner.enter();
    let in_progress = InProgress {
        reply: reply.clone(),
        context: inner.context,
        is_cancelled: false,
    };
    queue::update(|queue| queue.evaluation = Some(in_progress));
    let has_finished = entries.iter().all(|entry| {
        inner.set(offset!(Context.environment), environment.as_ptr() as usize);
        let returned = faults::guard(|| _ = inner.call(entry.code, [entry.result.address(), 0, 0]));
        returned && !inner.is_transferring()
    });
    queue::update(|queue| queue.evaluation = None);
    inner.leave();
    flush_output();
    if has_finished {
        Ok(())
    } else {
        Err(FAILURE.take().unwrap_or("cancelled".into()))
    }
}

fn try_evaluate(thread: Thread, evaluating: &mut Evaluating) -> Result<Option<Choice>, String> {
    let environment = environment(thread, evaluating)?;
    let Some(entries) = prepare(thread, evaluating)? else {
        evaluating.reply.send(Ok(Evaluated::Outdated));
        return Ok(None);
    };
    let outcome = run(thread, &entries, &environment, &evaluating.reply);
    if !evaluating.is_quiet {
        stale::update(thread);
    }
    outcome?;
    if let Some(InStop { index, .. }) = evaluating.restart {
        return Ok(Some(Choice {
            index,
            frame: None,
            arguments: entries.into_iter().map(|entry| entry.result).collect(),
        }));
    }
    let program = program();
    let printer = Printer::new(&program);
    let print = |entry: &Entry| printer.variable("", entry.ty, entry.result.address());
    let values: Vec<Variable> = entries.iter().map(print).collect();
    evaluating.reply.send(Ok(Evaluated::Values(values)));
    Ok(None)
}

/// Gives the restart that the values are for, if they are for one. Then the reply is still to be sent.
pub fn evaluate(thread: Thread, mut evaluating: Evaluating) -> Option<Choice> {
    try_evaluate(thread, &mut evaluating).unwrap_or_else(|why| {
        evaluating.reply.fail(&why);
        None
    })
}
