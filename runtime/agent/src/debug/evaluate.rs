//! Runs an expression in the program, in a context of its own, so that its failure is only its own.

use std::cell::RefCell;

use flan_protocol::abi::Context;
use flan_protocol::messages::{Evaluation, OUTDATED};
use flan_protocol::offset;

use super::print::Printer;
use super::{Reason, STOPS, faults, shown_frames, visible_locals};
use crate::code::{self, Loaded, program};
use crate::jobs::{self, Command, Loading};
use crate::memory::Storage;
use crate::server::Reply;
use crate::thread::{self, Thread};

pub struct Evaluating {
    evaluation: Evaluation,
    loaded: Loaded,
    pub reply: Reply,
}

thread_local! {
    /// Why the evaluation in progress is being unwound.
    static FAILURE: RefCell<Option<String>> = const { RefCell::new(None) };
}

impl Evaluating {
    pub fn load(mut evaluation: Evaluation, reply: Reply) -> Result<Evaluating, String> {
        if evaluation.generation != program().manifest.generation {
            return Err(OUTDATED.into());
        }
        let loaded = code::load(
            std::mem::take(&mut evaluation.code),
            &[],
            &evaluation.globals.iter().map(|global| &global.0).collect(),
            false,
        )
        .map_err(|refusal| refusal.reason)?;
        Ok(Evaluating {
            evaluation,
            loaded,
            reply,
        })
    }

    pub fn is_quiet(&self) -> bool {
        self.evaluation.is_quiet
    }
}

/// Ends the evaluation in progress, if there is one, instead of stopping. Says whether there was.
pub(super) fn intercept(thread: Thread, reason: Reason, condition: &str) -> bool {
    let Some(context) = jobs::queue()
        .evaluating
        .as_ref()
        .map(|evaluating| evaluating.1)
    else {
        return false;
    };
    if matches!(reason, Reason::Error | Reason::Fault) {
        let is_own = |frame: &thread::Frame| frame.version.unit.file.is_empty();
        let inside = thread.frames().first().is_some_and(|frame| !is_own(frame));
        FAILURE.set(Some(format!(
            "{}{condition}",
            if inside {
                super::where_stopped(thread) + ": "
            } else {
                String::new()
            }
        )));
        // No transfer crosses C, and nothing more of a faulted frame can run.
        if reason == Reason::Fault || thread.context != context {
            faults::escape(false);
        }
        thread.transfer(thread::ABORT);
    }
    true
}

/// The address of each local of a stopped frame.
fn environment(thread: Thread, frame: Option<(u64, usize)>) -> Result<Vec<usize>, String> {
    let Some((_, index)) = frame else {
        return Ok(Vec::new());
    };
    // The expression may set a local that optimised code also has in a register.
    program().invalidate(None);
    let frame = *shown_frames(thread)
        .get(index)
        .ok_or_else(|| format!("there is no frame {index}"))?;
    let listed =
        STOPS.with_borrow(|stops| stops.last().map(|stop| stop.0.frames[index].locals.len()));
    let addresses: Vec<usize> = visible_locals(&frame)
        .into_iter()
        .filter_map(|local| frame.address_of(thread, local))
        .collect();
    if listed == Some(addresses.len()) {
        Ok(addresses)
    } else {
        Err("this frame's locals are for layouts that have since changed".into())
    }
}

pub fn evaluate(
    thread: Thread,
    Evaluating {
        evaluation,
        loaded,
        reply,
    }: Evaluating,
    loading: Loading,
) -> Option<Command> {
    let current = STOPS.with_borrow(|stops| stops.last().map(|stop| stop.0.number));
    let prepared = match [evaluation.frame, evaluation.restart]
        .into_iter()
        .flatten()
        .any(|(stop, _)| Some(stop) != current)
    {
        true => Err("the program is no longer at that stop".into()),
        false if evaluation.generation != program().manifest.generation => Err(OUTDATED.into()),
        false => environment(thread, evaluation.frame),
    };
    let environment = prepared.map_err(|why| reply.fail(&why)).ok()?;
    let entries: Vec<usize> = loaded
        .module
        .versions
        .iter()
        .map(|version| version.code[0])
        .collect();
    program().add_for_evaluation(&evaluation);
    program().adopt(thread.memory, loaded, false);
    drop(loading);
    let context = Storage::small(size_of::<Context>());
    let inner = thread.with_context(&context);
    let run = |(&code, ty): (&usize, &flan_protocol::Key)| {
        let size = program().types.get(ty).map(|ty| ty.size as usize);
        let result = size
            .and_then(Storage::new)
            .ok_or("there is no memory for the result")?;
        inner.set(offset!(Context.environment), environment.as_ptr() as usize);
        let returned = faults::guard(|| _ = inner.call(code, [result.address(), 0, 0]));
        if returned && !inner.is_transferring() {
            Ok(result)
        } else {
            Err(FAILURE.take().unwrap_or("cancelled".into()))
        }
    };
    inner.enter();
    set_evaluating(Some((reply.clone(), inner.context, false)));
    let results: Result<Vec<Storage>, String> =
        entries.iter().zip(&evaluation.results).map(run).collect();
    set_evaluating(None);
    inner.leave();
    super::flush_output();
    match (results, evaluation.restart) {
        (Err(why), _) => reply.fail(&why),
        (Ok(arguments), Some((_, index))) => return Some(Command::Apply(index, arguments, reply)),
        (Ok(results), None) => {
            let variables: Vec<_> = {
                let program = program();
                results
                    .iter()
                    .zip(&evaluation.results)
                    .map(|(result, ty)| Printer::new(&program).variable("", ty, result.address()))
                    .collect()
            };
            reply.send(Ok(variables));
        }
    }
    None
}

fn set_evaluating(evaluating: Option<(Reply, usize, bool)>) {
    let mut queue = jobs::queue();
    queue.evaluating = evaluating;
    queue.publish();
}
