//! `flan test`. The tests run in one process for as long as it lives, and after a crash the rest run in another.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::ExitStatus;

use anyhow::bail;
use flan_abi::testing::{FAILED, JOURNAL, LAST_WORDS, PASSED, STARTED, VARIABLE};
use flan_analysis::lower::Start;
use flan_live::build;
use rustix::process::{self, Signal};

use crate::compile::{BuildOptions, Project};
use crate::executable::Executable;
use crate::{Outcome, status};

/// What one process got through.
struct Progress {
    started: usize,
    passed: usize,
    failed: usize,
    /// Why it ended, unless it only came to its end.
    crash: Option<String>,
}

fn describe(status: ExitStatus) -> String {
    match status.signal().map(signal_hook::low_level::signal_name) {
        Some(name) => format!("the process was ended by {}", name.unwrap_or("a signal")),
        None => format!(
            "the process ended with status {}",
            status.code().unwrap_or_default()
        ),
    }
}

fn read_progress(journal: &mut File, status: ExitStatus) -> std::io::Result<Progress> {
    let mut bytes = Vec::new();
    journal.rewind()?;
    journal.read_to_end(&mut bytes)?;
    let mut parts = bytes.splitn(2, |&byte| byte == LAST_WORDS);
    let marks = parts.next().unwrap_or_default();
    let count = |mark: u8| marks.iter().filter(|&&own| own == mark).count();
    let last_words = parts
        .next()
        .map(|text| String::from_utf8_lossy(text).into_owned());
    let is_cut_short = count(STARTED) > count(PASSED) + count(FAILED) || !status.success();
    Ok(Progress {
        started: count(STARTED),
        passed: count(PASSED),
        failed: count(FAILED),
        crash: last_words.or_else(|| is_cut_short.then(|| describe(status))),
    })
}

/// Runs the tests from this one on.
fn run_from(executable: &Executable, name: &Path, first: usize) -> anyhow::Result<Progress> {
    let mut journal = tempfile::tempfile()?;
    let descriptor = journal.as_raw_fd();
    let prepare = move || {
        // SAFETY: it only opens a descriptor, which nothing in the child is using.
        if unsafe { libc::dup2(descriptor, JOURNAL) } < 0 {
            return Err(std::io::Error::last_os_error());
        }
        Ok(process::set_parent_process_death_signal(Some(
            Signal::KILL,
        ))?)
    };
    let mut command = executable.command(name);
    command
        .arg(first.to_string())
        .env(VARIABLE, JOURNAL.to_string());
    // SAFETY: `prepare` only makes system calls, which is safe between `fork` and `exec`.
    let status = unsafe { command.pre_exec(prepare) }.status();
    let status = status.map_err(|error| executable.cannot_start(error))?;
    Ok(read_progress(&mut journal, status)?)
}

fn run_all(executable: &Executable, name: &Path, tests: &[String]) -> Outcome {
    let mut passed = 0;
    let mut failed = 0;
    let mut has_crashed_outside = false;
    while passed + failed < tests.len() {
        let progress = run_from(executable, name, passed + failed)?;
        passed += progress.passed;
        failed += progress.failed;
        let is_in_test = progress.started > progress.passed + progress.failed;
        match (progress.crash, tests.get(passed + failed)) {
            (Some(why), Some(test)) if is_in_test => {
                say(&format!("FAIL {test}\n  {why}"))?;
                failed += 1;
            }
            (why, _) if progress.started == 0 => {
                bail!(
                    "no test could start: {}",
                    why.unwrap_or("the process ended".into())
                )
            }
            (Some(why), _) => {
                say(&format!("FAIL after a test had ended\n  {why}"))?;
                has_crashed_outside = true;
            }
            (None, _) => {}
        }
    }
    say(&format!("{passed} passed, {failed} failed"))?;
    status(failed == 0 && !has_crashed_outside)
}

/// Unlike `println!`, it does not panic when the reader has gone.
fn say(line: &str) -> std::io::Result<()> {
    std::io::Write::write_all(&mut std::io::stdout(), format!("{line}\n").as_bytes())
}

pub fn test(path: &Path, filter: Option<&str>, options: &BuildOptions) -> Outcome {
    let project = Project::open(path);
    if !project.check(true) {
        return status(false);
    }
    let tests = build::tests(&*project.db, project.root, filter.unwrap_or_default());
    if let Some(filter) = filter.filter(|_| tests.is_empty()) {
        bail!("no test's name contains `{filter}`");
    }
    let names: Vec<String> = tests
        .iter()
        .map(|test| test.test_name(&*project.db).into())
        .collect();
    // Only a dev build checks memory, and these options need a release build.
    let options = BuildOptions {
        dev: !options.unchecked && !options.debug && options.target.is_none(),
        x86: options.level.is_none() && options.target.is_none() && !options.debug,
        ..options.clone()
    };
    let write = |out: &Path| project.build_from(Ok(Start::Tests(tests)), &options, out);
    match Executable::write(&options, write)? {
        Some(executable) => run_all(&executable, path, &names),
        None => status(false),
    }
}
