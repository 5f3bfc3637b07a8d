//! The model of the program, its text and its edits.

use fastrand::Rng;

use super::layout::Layout;
use super::workers::{FRAME_LOOPS, Work, Worker};
use crate::model::editor::Files;
use crate::model::{pick, spaced};

const MAIN: usize = 0;
const CALLBACK: usize = 1;
const FIRST_WORKER: usize = 2;

/// Where the program raises an error.
#[derive(Clone, Copy)]
pub struct Mistake {
    pub function: &'static str,
    pub who: usize,
}

pub struct Program {
    pub mistake: Option<Mistake>,
    /// How often `main` has started since the globals were initialised.
    pub runs: usize,
    /// What both `left` and `right` give.
    version: usize,
    main_loop_version: usize,
    new_globals: usize,
    layouts: Vec<Layout>,
    workers: Vec<Worker>,
    main_joins: bool,
    callback_locks: bool,
    callback_micros: u32,
}

impl Program {
    pub fn new(rng: &mut Rng) -> Program {
        let mut works = Vec::new();
        for _ in 0..rng.usize(2..=6) {
            works.push(FRAME_LOOPS[rng.usize(..FRAME_LOOPS.len())]);
        }
        if rng.u8(..3) == 0 {
            works.push(Work::Spin);
        }
        let mut workers = Vec::new();
        for (index, work) in works.into_iter().enumerate() {
            workers.push(Worker::new(FIRST_WORKER + index, work, rng));
        }
        let message = ["run i64", "loop-version i64", "thing Thing"];
        let guarded = [
            "lock thread/Mutex",
            "holder i64",
            "thing Thing",
            "cell (Ptr Thing)",
        ];
        Program {
            mistake: None,
            runs: 1,
            version: 1,
            main_loop_version: 0,
            new_globals: 0,
            layouts: vec![
                Layout::new("Thing", &[], rng),
                Layout::new("Message", &message, rng),
                Layout::new("Guarded", &guarded, rng),
                Layout::new("Mailbox", &["channel (thread/Channel Message)"], rng),
            ],
            workers,
            main_joins: rng.bool(),
            callback_locks: rng.bool(),
            callback_micros: [50, 1000, 5000][rng.usize(..3)],
        }
    }

    /// Makes an edit that changes no layout, and says which.
    pub fn edit_code(&mut self, rng: &mut Rng) -> String {
        match rng.u8(..6) {
            0 | 1 => {
                self.version += 1;
                "edit two bodies".into()
            }
            2 => {
                self.new_globals += 1;
                "add a global".into()
            }
            3 => {
                self.main_loop_version += 1;
                "edit main's loop".into()
            }
            _ => {
                let loops = self
                    .workers
                    .iter_mut()
                    .filter(|worker| worker.work != Work::Spin);
                let worker = pick(rng, loops).unwrap();
                worker.loop_version += 1;
                format!("edit the loop of {}", worker.who)
            }
        }
    }

    pub fn edit_layout(&mut self, rng: &mut Rng) -> String {
        let index = rng.usize(..self.layouts.len());
        self.layouts[index].edit(rng)
    }

    pub fn choose_mistake(&self, rng: &mut Rng) -> Mistake {
        let who = rng.usize(..FIRST_WORKER + self.workers.len());
        let is_sweeper = |worker: &Worker| worker.who == who && worker.work == Work::Sweep;
        let sweeps = who == MAIN || self.workers.iter().any(is_sweeper);
        let function = if sweeps && rng.bool() {
            "risk-in-parallel"
        } else {
            "risk"
        };
        Mistake { function, who }
    }

    /// The value of `seen` once every thread has been round its newest loop with the newest functions.
    pub fn seen(&self) -> String {
        let mut loop_versions = vec![self.main_loop_version, 0];
        loop_versions.extend(self.workers.iter().map(|worker| worker.loop_version));
        let seen = spaced(loop_versions, |own| (1000 * self.version + own).to_string());
        format!("[{seen}]")
    }

    /// The value of `starts`.
    pub fn starts(&self) -> String {
        let workers = spaced(&self.workers, |worker| {
            if worker.is_lasting {
                "1".into()
            } else {
                self.runs.to_string()
            }
        });
        format!("[{} 0 {workers}]", self.runs)
    }

    pub fn files(&self) -> Files {
        let mut text = include_str!("common.flan").to_string();
        let thread_count = FIRST_WORKER + self.workers.len();
        text += &format!("\n(defconst thread-count {thread_count})\n");
        for function in ["left", "right"] {
            text += &format!("(defn {function} [] i64 {})\n", self.version);
        }
        for function in ["risk", "risk-in-parallel"] {
            let who = match self.mistake {
                Some(mistake) if mistake.function == function => mistake.who.to_string(),
                _ => "-1".into(),
            };
            text +=
                &format!("(defn {function} [who i64] Unit (when (= who {who}) (error (Oops))))\n");
        }
        text += &self.globals_text();
        for layout in &self.layouts {
            text += &layout.text();
        }
        for worker in &self.workers {
            text += &worker.text();
        }
        text += &self.callback_text();
        text += &self.main_text();
        Files::from([
            ("main.flan".into(), text),
            ("outside.c".into(), include_str!("outside.c").into()),
        ])
    }

    fn globals_text(&self) -> String {
        let mut globals = String::new();
        let mut checks = String::new();
        for number in 1..=self.new_globals {
            let name = format!("new-{number}");
            let holds = if number % 2 == 0 {
                globals += &format!("(defvar {name} i64 (slowly {number}))\n");
                format!("(= {name} {number})")
            } else {
                globals += &format!("(defvar {name} (Vec i64) (slow-list {number}))\n");
                format!("(and (= (len {name}) 1) (= (at {name} 0) {number}))")
            };
            checks += &format!("\n  (expect {holds} \"{name} is not initialised\" who)");
        }
        format!("{globals}(defn check-globals [who i64] Unit{checks}\n  ())\n")
    }

    fn callback_text(&self) -> String {
        let work = if self.callback_locks {
            "use-lock"
        } else {
            "allocate"
        };
        format!(
            "
(defn callback [] Unit
  ({work} {CALLBACK})
  (risk {CALLBACK})
  (check-thing (addr fixture) 7 {CALLBACK})
  (show-progress {CALLBACK} 0))
"
        )
    }

    fn main_text(&self) -> String {
        let mut starts = String::new();
        let mut posts = String::new();
        for worker in &self.workers {
            let who = worker.who;
            if !worker.is_lasting {
                starts += &format!("\n    (push workers (start-{who}))");
            }
            if worker.receives() {
                posts += &format!(
                    "\n  (post (addr mailbox-{who}) {who} (addr (at sent {who})) {})",
                    worker.loop_version
                );
            }
        }
        let mut joins = "";
        if self.main_joins {
            joins = "\n    (defer (for [worker workers] (expect (= (thread/join worker) 0) \"an ended worker's result\" 0)))";
        }
        let micros = self.callback_micros;
        let version = self.main_loop_version;
        format!(
            "
(defn post-all [sent [i64]] Unit{posts}
  ())

(defn main [] Unit
  (arrive {MAIN})
  (defer (depart {MAIN}))
  (atomic/add runs 1)
  (dotimes [who thread-count]
    (atomic/store (at queued who) 0))
  (start-calling callback {micros})
  (let [workers (zeroed (Vec (thread/Thread i64)))
        sent (zeroed [thread-count i64])
        own (make-thing 8)
        round 0]{joins}{starts}
    (while true
      (time/sleep 2)
      (post-all (slice sent))
      (check-frame)
      (sweep {MAIN})
      (use-lock {MAIN})
      (risk {MAIN})
      (check-thing (addr own) 8 {MAIN})
      (finish-round {MAIN} round {version})
      (inc round))))
"
        )
    }
}
