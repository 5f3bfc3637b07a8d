//! How reports, stops and values read in `flan dev`.

use annotate_snippets::Renderer;
use flan_analysis::File;
use flan_live::session::Watched;
use flan_live::{Report, Session};
use flan_wire::memory::HeapRow;
use flan_wire::messages::{Frame, Reason, Stop, Variable};
use flan_wire::outcome::{Question, Way};

/// More would push the first, which is usually the cause, off the screen.
const ERRORS_SHOWN: usize = 5;
const FRAMES_SHOWN: usize = 5;
const HEAP_ROWS_SHOWN: usize = 20;

/// What a save did, how long it took, and what can be done about it if there is a REPL to do it in.
pub fn report(session: &Session, report: &Report, has_repl: bool) -> String {
    let is_coloured = has_repl
        && anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
    let renderer = if is_coloured {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    let errors = report.errors.iter().take(ERRORS_SHOWN);
    let mut lines: Vec<String> = errors
        .map(|error| crate::report::render(&session.db, error, &renderer))
        .collect();
    if report.errors.len() > ERRORS_SHOWN {
        lines.push(format!(
            "and {} more; `flan check` shows them all",
            report.errors.len() - ERRORS_SHOWN
        ));
    }
    lines.push(if report.status.is_failure() {
        format!("{report} ({:.1} ms)", report.took.as_secs_f64() * 1e3)
    } else {
        report.to_string()
    });
    lines.extend(advice(session, report, has_repl));
    lines.join("\n")
}

/// What can be done about a report.
pub fn advice(session: &Session, report: &Report, has_repl: bool) -> Option<String> {
    let pid = session.pid;
    let has_way = |way| report.ways.contains(&way);
    let is_stale =
        !report.status.is_failure() && !report.stale.is_empty() && session.stop.is_none();
    Some(match &report.question {
        Some(Question::Rename(_)) if has_repl => {
            "press y for a rename, or n for a replacement".into()
        }
        Some(Question::Rename(_)) => {
            format!("answer with `flan reload {pid} --rename` or `--replace`")
        }
        Some(Question::LetGo) if has_repl => "press y if it has, or n if not".into(),
        Some(Question::LetGo) => format!("if it has, say so with `flan reload {pid} --let-go`"),
        None if has_way(Way::Restart) => "only starting the program again gets this save in".into(),
        None if !has_repl => return None,
        None if is_stale || has_way(Way::Rerun) => {
            ":rerun starts `main` again, and :reset does so with fresh globals".into()
        }
        None if has_way(Way::Reset) => ":reset starts `main` again with fresh globals".into(),
        None => format!(":reset {} gives it the new one", report.kept.first()?),
    })
}

fn place(session: &Session, frame: &Frame) -> String {
    let file = File::named(&session.db, &frame.file).display(&session.db);
    format!("{} at {file}:{}:{}", frame.name, frame.line, frame.column)
}

/// A line for each thread, with a mark on the marked one.
pub fn threads(session: &Session, stop: &Stop) -> String {
    let mut rows = Vec::new();
    for thread in &stop.threads {
        let mark = if thread.id == stop.thread { '*' } else { ' ' };
        let mut row = format!("{mark} {} {}: {}", thread.id, thread.name, thread.state);
        if let Some(index) = innermost_own(session, &thread.frames) {
            row += &format!(", in {}", place(session, &thread.frames[index]));
        }
        rows.push(row.replace('\n', " "));
    }
    rows.join("\n")
}

/// The innermost frame in the user's own code, or else the innermost of all.
pub fn innermost_own(session: &Session, frames: &[Frame]) -> Option<usize> {
    let db = &session.db;
    let is_own = |frame: &Frame| !File::named(db, &frame.file).is_library(db);
    match frames.iter().position(is_own) {
        None if !frames.is_empty() => Some(0),
        own => own,
    }
}

/// The marked thread, with its frames and restarts.
pub fn thread(session: &Session, stop: &Stop, selected: usize) -> String {
    let mut parts = Vec::new();
    if let Some(thread) = stop.find_thread(stop.thread) {
        parts.push(format!(
            "in thread {} ({}): {}",
            thread.id, thread.name, thread.state
        ));
    }
    if !stop.frames().is_empty() {
        parts.push(frames(session, stop, selected, FRAMES_SHOWN));
    }
    parts.push(restarts(stop));
    parts.join("\n")
}

/// Which thread has stopped the program, or nothing if it is the only one.
fn which_thread(stop: &Stop, has_repl: bool) -> String {
    let count = stop.threads.len();
    match stop.find_thread(stop.thread) {
        Some(thread) if count > 1 => {
            let advice = if has_repl {
                "; :threads lists them"
            } else {
                ""
            };
            format!(
                "in thread {} ({}), one of {count}{advice}",
                thread.id, thread.name
            )
        }
        _ => String::new(),
    }
}

/// The first `limit` frames, with a mark on the one that is `selected`.
pub fn frames(session: &Session, stop: &Stop, selected: usize, limit: usize) -> String {
    let shown = stop
        .frames()
        .iter()
        .enumerate()
        .take(limit)
        .map(|(index, frame)| {
            let mark = if index == selected { '*' } else { ' ' };
            format!("{mark} #{index} {}", place(session, frame))
        });
    let more = stop.frames().len().saturating_sub(limit);
    shown
        .chain((more > 0).then(|| format!("  and {more} more")))
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn restarts(stop: &Stop) -> String {
    let rows = stop.restarts().iter().enumerate().map(|(index, restart)| {
        let parameters: Vec<String> = restart
            .parameters
            .iter()
            .map(|own| format!("{} {}", own.name, own.type_name))
            .collect();
        let parameters = if parameters.is_empty() {
            String::new()
        } else {
            format!(" [{}]", parameters.join(" "))
        };
        let row = format!(
            "  {index}: {:<20} {}",
            restart.name.clone() + &parameters,
            restart.report.as_deref().unwrap_or_default()
        );
        row.trim_end().to_string()
    });
    std::iter::once("restarts:".into())
        .chain(rows)
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn stop(session: &Session, stop: &Stop, selected: usize, has_repl: bool) -> String {
    let heading = if stop.reason == Reason::Pause {
        "paused".into()
    } else {
        format!("stopped: {}", stop.condition)
    };
    let advice = if has_repl {
        "enter a restart's number, or an expression to evaluate in the marked frame; :help has more"
            .into()
    } else {
        format!(
            "process {} waits for an editor to choose one, and still takes saves",
            session.pid
        )
    };
    let notes: Vec<String> = stop.notes.iter().map(|note| format!("  {note}")).collect();
    let mut parts = vec![
        heading,
        notes.join("\n"),
        which_thread(stop, has_repl),
        frames(session, stop, selected, FRAMES_SHOWN),
        restarts(stop),
        advice,
    ];
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

pub fn locals(locals: &[Variable]) -> String {
    let rows: Vec<String> = locals
        .iter()
        .map(|local| format!("  {} {} = {}", local.name, local.ty, local.value))
        .collect();
    if rows.is_empty() {
        "this frame has no locals".into()
    } else {
        rows.join("\n")
    }
}

/// The largest rows, all that have leaked, and the totals.
pub fn heap(rows: &[HeapRow]) -> String {
    let line = |bytes: u64, leaked: u64, blocks: u64, what: String| {
        format!("{bytes:>12} {leaked:>12} {blocks:>9}  {what}")
    };
    let mut lines = vec![format!(
        "{:>12} {:>12} {:>9}  allocated at",
        "bytes", "leaked", "blocks"
    )];
    for (index, row) in rows.iter().enumerate() {
        if index < HEAP_ROWS_SHOWN || row.leaked_bytes > 0 {
            let what = format!("{}, as {}", row.site, row.ty);
            lines.push(line(row.bytes, row.leaked_bytes, row.blocks, what));
        }
    }
    let total = |part: fn(&HeapRow) -> u64| rows.iter().map(part).sum();
    let what = match rows.len() + 1 - lines.len() {
        0 => "in all".into(),
        hidden => format!("in all, with {hidden} more"),
    };
    lines.push(line(
        total(|row| row.bytes),
        total(|row| row.leaked_bytes),
        total(|row| row.blocks),
        what,
    ));
    lines.join("\n")
}

/// Always one line.
pub fn watched(watched: &Watched) -> String {
    match &watched.value {
        Ok(variable) => format!("watch {} = {}", watched.expression, variable.value),
        Err(why) => format!("watch {}: {why}", watched.expression),
    }
    .replace('\n', " ")
}
