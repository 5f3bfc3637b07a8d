//! Runs an expression in the program, in a context of its own, so that its failure is only its own.

use std::sync::atomic::Ordering;

use flan_abi::offset;
use flan_wire::messages::{Evaluated, Expression, InStop, Reason, Variable};

use super::clients::{Reply, clients};
use super::queue::{self, InProgress, queue};
use super::{break_loop, endings, install, stale};
use crate::code::load::LoadedPatch;
use crate::code::{self, program};
use crate::debug::{self, Choice, Printer};
use crate::heap::TypeId;
use crate::sys::flush_output;
use crate::sys::memory::Storage;
use crate::world::{ABORT, Kind, Purpose, Thread, World};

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

/// Ends the evaluation that this thread is running or helping with, if there is one, instead of stopping. Says whether
/// there was.
pub(super) fn intercept(thread: Thread, reason: Reason, condition: &str) -> bool {
    let Some((member, context)) = queue()
        .evaluation
        .as_ref()
        .map(|own| (own.member, own.context))
    else {
        return false;
    };
    // Only one thread leads at a time.
    let is_helping =
        thread.member.kind() == Kind::Pool && member.seat.leads.load(Ordering::Relaxed) != 0;
    if thread.member != member && !is_helping {
        return false;
    } else if !reason.is_failure() {
        return true;
    }
    let frames = code::frames(thread);
    let is_in_file = frames
        .first()
        .is_some_and(|frame| !frame.version.unit.file.is_empty());
    let failure = if is_in_file {
        format!("{}: {condition}", debug::where_stopped(thread))
    } else {
        condition.into()
    };
    queue::update(|queue| {
        if let Some(evaluation) = &mut queue.evaluation {
            evaluation.failure.get_or_insert(failure);
            if is_helping {
                evaluation.cancel();
            }
        }
    });
    let is_own =
        |entry: &crate::world::Entry| entry.context == context || entry.purpose == Purpose::Help;
    // No transfer crosses C, and nothing more of a faulted frame can run.
    if let Some(own) = thread.entries().into_iter().find(is_own)
        && (reason == Reason::Fault || thread.context != own.context)
    {
        endings::escape(thread, own);
    }
    thread.transfer(ABORT);
    true
}

/// The address of each local of a stopped frame.
fn environment(evaluating: &Evaluating, stopped: Option<&World>) -> Result<Vec<usize>, String> {
    let mut wanted = [evaluating.frame, evaluating.restart].into_iter().flatten();
    if wanted.any(|wanted| !break_loop::is_current(wanted)) {
        return Err("the program is no longer at that stop".into());
    }
    let (Some(InStop { thread, index, .. }), Some(world)) = (evaluating.frame, stopped) else {
        return Ok(Vec::new());
    };
    // The expression may set a local that optimised code also has in a register.
    program().withdraw_all();
    let (frame, listed) = break_loop::find_frame(world, thread, index)?;
    let locals = debug::visible_locals(&frame);
    if locals.len() != listed {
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
    program.commit_evaluation(thread.memory, changes, loaded, lasts);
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
        outcome.stale = clients().stale.clone();
        stale::suspect();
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
    let work = |inner: Thread| {
        let in_progress = InProgress {
            reply: reply.clone(),
            member: inner.member,
            context: inner.context,
            is_cancelled: false,
            failure: None,
        };
        queue::update(|queue| queue.evaluation = Some(in_progress));
        for entry in entries.iter().take_while(|_| !inner.is_transferring()) {
            inner.set(offset!(Context.environment), environment.as_ptr() as usize);
            inner.call(entry.code, [entry.result.address(), 0, 0]);
        }
    };
    // SAFETY: this is the thread's own hook.
    let has_finished = unsafe { thread.member.enter(Purpose::Evaluation, work) };
    let ended = queue::update(|queue| queue.evaluation.take());
    flush_output();
    match ended.and_then(|evaluation| evaluation.failure) {
        Some(failure) => Err(failure),
        None if has_finished => Ok(()),
        None => Err("cancelled".into()),
    }
}

fn try_evaluate(
    thread: Thread,
    evaluating: &mut Evaluating,
    stopped: Option<&World>,
) -> Result<Option<Choice>, String> {
    let environment = environment(evaluating, stopped)?;
    let Some(entries) = prepare(thread, evaluating)? else {
        evaluating.reply.send(Ok(Evaluated::Outdated));
        return Ok(None);
    };
    let outcome = run(thread, &entries, &environment, &evaluating.reply);
    if !evaluating.is_quiet {
        stale::update(thread);
    }
    outcome?;
    if let Some(InStop { thread, index, .. }) = evaluating.restart {
        return Ok(Some(Choice {
            thread,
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
pub fn evaluate(
    thread: Thread,
    mut evaluating: Evaluating,
    stopped: Option<&World>,
) -> Option<Choice> {
    try_evaluate(thread, &mut evaluating, stopped).unwrap_or_else(|why| {
        evaluating.reply.fail(&why);
        None
    })
}
