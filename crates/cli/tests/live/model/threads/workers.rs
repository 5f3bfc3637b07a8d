//! The kinds of thread that the program starts.

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Receive,
    /// Sleeps after each message, so that others queue up.
    ReceiveSlowly,
    Sleep,
    Lock,
    Allocate,
    Sweep,
    /// Has no frame boundary, and uses no type that is edited.
    Spin,
}

/// The work that a program may have more than once.
pub const FRAME_LOOPS: [Work; 7] = [
    Work::Receive,
    Work::ReceiveSlowly,
    Work::Sleep,
    Work::Lock,
    Work::Lock,
    Work::Allocate,
    Work::Sweep,
];

pub struct Worker {
    /// Its index in the program's arrays.
    pub who: usize,
    pub work: Work,
    /// A number in the loop's own text.
    pub loop_version: usize,
    /// A global's initialiser starts it, so it lasts until a reset.
    pub is_lasting: bool,
    /// Its loop is directly in the spawned `fn`.
    is_in_fn: bool,
    sleep_millis: u8,
}

impl Worker {
    pub fn new(who: usize, work: Work, rng: &mut Rng) -> Worker {
        Worker {
            who,
            work,
            loop_version: 0,
            is_lasting: rng.u8(..5) == 0,
            is_in_fn: rng.bool(),
            sleep_millis: [1, 1, 3, 15][rng.usize(..4)],
        }
    }

    pub fn receives(&self) -> bool {
        matches!(self.work, Work::Receive | Work::ReceiveSlowly)
    }

    pub fn text(&self) -> String {
        let who = self.who;
        let body = self.body();
        let mut text = format!("\n;; Worker {who}\n");
        if self.receives() {
            text += &format!("(defvar mailbox-{who} Mailbox (make-mailbox {who}))\n");
        }
        let start = format!("(defn start-{who} [] (thread/Thread i64)");
        if self.is_in_fn {
            text += &format!("{start}\n  (thread/spawn (fn [] i64\n{body})))\n");
        } else {
            text += &format!("(defn work-{who} [] i64\n{body})\n");
            text += &format!("{start} (thread/spawn work-{who}))\n");
        }
        if self.is_lasting {
            text += &format!("(defvar lasting-{who} (thread/Thread i64) (start-{who}))\n");
        }
        text
    }

    fn body(&self) -> String {
        let who = self.who;
        let version = self.loop_version;
        let sleep = format!("(time/sleep {})", self.sleep_millis);
        let read = format!(
            "(read-message (addr reader) message {who} {version}) (check-mailbox (addr mailbox-{who}) {who} {who})"
        );
        let arrive = format!("  (arrive {who})\n  (defer (depart {who}))");
        let work = match self.work {
            Work::Receive => read,
            Work::ReceiveSlowly => format!("{read} {sleep}"),
            Work::Sleep => sleep,
            Work::Lock => format!("(use-lock {who}) {sleep}"),
            Work::Allocate => format!("(allocate {who}) {sleep}"),
            Work::Sweep => format!("(sweep {who}) {sleep}"),
            Work::Spin => {
                return format!(
                    "{arrive}\n  (while (not is-over) (risk {who}) (show-progress {who} 0))\n  1"
                );
            }
        };
        let mut head = "while (not is-over)".to_string();
        let mut reader = "";
        if self.receives() {
            head = format!("while-let [(Some message) (thread/receive (.channel mailbox-{who}))]");
            reader = " reader (Reader (atomic/load runs) 0)";
        }
        format!(
            "{arrive}
  (let [round 0 own (make-thing {who}) cell (mem/new (make-thing 9)){reader}]
    (defer (mem/delete cell))
    ({head}
      {work}
      (risk {who})
      (check-thing (addr own) {who} {who})
      (check-thing cell 9 {who})
      (finish-round {who} round {version})
      (inc round))
    1)"
        )
    }
}
