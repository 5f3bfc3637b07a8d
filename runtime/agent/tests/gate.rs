//! Every interleaving of the protocol by which a thread stops the world, under the C++ memory model.
//!
//! The program's state is a cell that the holder writes and the running threads read. Loom fails if two such accesses
//! are not ordered, and if the threads deadlock.

use std::sync::atomic::Ordering::Acquire;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread::{JoinHandle, spawn, yield_now};

mod sys {
    pub mod sync {
        use std::sync::atomic::Ordering::SeqCst;

        pub use loom::sync::atomic::AtomicUsize;
        pub use loom::sync::{Condvar, Mutex};

        /// The kernel makes this a full fence whenever the heavy one could tell.
        pub fn light_fence() {
            loom::sync::atomic::fence(SeqCst);
        }

        pub use light_fence as heavy_fence;
    }
}

#[path = "../src/world/gate.rs"]
mod gate;

use gate::{Gate, Passed, Seated, Unclosed};
use sys::sync::AtomicUsize;

const CONTEXT: usize = 16;

struct Seat {
    place: AtomicUsize,
    attention: AtomicUsize,
}

struct Shared {
    gate: Gate<Thread>,
    state: UnsafeCell<u32>,
}

#[derive(Clone)]
struct Thread(std::sync::Arc<Seat>);

impl PartialEq for Thread {
    fn eq(&self, other: &Thread) -> bool {
        std::sync::Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Seated for Thread {
    fn place(&self) -> &AtomicUsize {
        &self.0.place
    }

    fn attention(&self) -> &AtomicUsize {
        &self.0.attention
    }
}

impl Shared {
    fn new() -> Arc<Shared> {
        Arc::new(Shared {
            gate: Gate::new(),
            state: UnsafeCell::new(0),
        })
    }

    fn add(&self, place: usize, sponsor: Option<&Thread>) -> Thread {
        let seat = Seat {
            place: AtomicUsize::new(place),
            attention: AtomicUsize::new(0),
        };
        let thread = Thread(std::sync::Arc::new(seat));
        self.gate.add(thread.clone(), sponsor);
        thread
    }

    fn add_running(&self, sponsor: Option<&Thread>) -> Thread {
        self.add(CONTEXT | flan_abi::RUNNING, sponsor)
    }

    fn read(&self) -> u32 {
        // SAFETY: loom checks that no write races with it.
        self.state.with(|state| unsafe { *state })
    }

    fn change(&self) {
        // SAFETY: loom checks that nothing races with it.
        self.state.with_mut(|state| unsafe { *state += 1 });
    }

    /// A thread that is handed the world makes one change.
    fn pass(&self, own: &Thread) {
        if self.gate.pass(own, CONTEXT) == Passed::AsHolder {
            self.change();
            self.gate.open(own);
        }
    }

    fn poll(&self, own: &Thread) {
        if own.attention().load(Acquire) != 0 {
            self.pass(own);
        }
    }

    fn come_in(&self, own: &Thread) {
        if own.come_in(CONTEXT) {
            self.pass(own);
        }
    }

    fn close(&self, own: &Thread) {
        let keep_waiting = |_: &Thread| {
            yield_now();
            true
        };
        while self.gate.close(own, keep_waiting).is_err() {
            self.pass(own);
        }
    }

    fn save(&self, own: &Thread) {
        self.close(own);
        self.change();
        self.gate.open(own);
    }
}

/// Runs `work` on a thread that has come in, and which then leaves Flan for good.
fn start(shared: &Arc<Shared>, own: Thread, work: fn(&Arc<Shared>, &Thread)) -> JoinHandle<()> {
    let shared = shared.clone();
    spawn(move || {
        work(&shared, &own);
        own.go_outside(0);
    })
}

#[test]
fn a_thread_is_held_at_a_poll_or_when_it_is_back_from_c() {
    loom::model(|| {
        let shared = Shared::new();
        let main = shared.add_running(None);
        let worker = start(&shared, shared.add_running(Some(&main)), |shared, own| {
            shared.read();
            shared.poll(own);
            own.go_outside(CONTEXT);
            shared.come_in(own);
            shared.read();
        });
        shared.save(&main);
        worker.join().unwrap();
    });
}

#[test]
fn a_thread_of_c_s_may_call_back_for_the_first_time_at_any_moment() {
    loom::model(|| {
        let shared = Shared::new();
        let main = shared.add_running(None);
        let theirs = shared.clone();
        let foreign = spawn(move || {
            let own = theirs.add(0, None);
            theirs.come_in(&own);
            theirs.read();
            own.go_outside(0);
        });
        shared.save(&main);
        shared.save(&main);
        foreign.join().unwrap();
    });
}

#[test]
fn two_threads_that_stop_the_world_take_turns() {
    loom::model(|| {
        let shared = Shared::new();
        let main = shared.add_running(None);
        let worker = start(&shared, shared.add_running(Some(&main)), |shared, own| {
            shared.save(own)
        });
        shared.save(&main);
        main.go_outside(CONTEXT);
        worker.join().unwrap();
        assert_eq!(shared.read(), 2);
    });
}

#[test]
fn a_thread_that_is_started_meanwhile_is_held_too() {
    loom::model(|| {
        let shared = Shared::new();
        let main = shared.add_running(None);
        let worker = start(&shared, shared.add_running(Some(&main)), |shared, own| {
            // One of loom's threads stands for both, since three would take minutes.
            let child = shared.add_running(Some(own));
            own.go_outside(0);
            shared.read();
            shared.poll(&child);
            shared.read();
            child.go_outside(0);
        });
        shared.save(&main);
        worker.join().unwrap();
    });
}

#[test]
fn a_stop_is_handed_to_the_main_thread() {
    loom::model(|| {
        let shared = Shared::new();
        let main = shared.add_running(None);
        let worker = start(&shared, shared.add_running(Some(&main)), |shared, own| {
            shared.close(own);
            shared.change();
            let main = shared.gate.state().threads[0].clone();
            shared.gate.hand_over(own, &main);
            shared.pass(own);
            assert_eq!(shared.read(), 2);
        });
        while shared.read() == 0 {
            main.go_outside(CONTEXT);
            yield_now();
            shared.come_in(&main);
        }
        main.go_outside(CONTEXT);
        worker.join().unwrap();
    });
}

#[test]
fn giving_up_lets_every_thread_go_on() {
    loom::model(|| {
        let shared = Shared::new();
        let main = shared.add_running(None);
        let own = shared.add_running(Some(&main));
        let worker = start(&shared, own.clone(), |shared, own| {
            shared.poll(own);
            shared.read();
        });
        match shared.gate.close(&main, |_| false) {
            Ok(_) => shared.change(),
            Err(Unclosed::WaitingFor(running)) => assert!(running == own),
            Err(Unclosed::Taken) => panic!("there is no other holder"),
        }
        shared.gate.open(&main);
        worker.join().unwrap();
    });
}

#[test]
fn an_excused_thread_goes_on_until_it_is_recalled() {
    loom::model(|| {
        let shared = Shared::new();
        let main = shared.add_running(None);
        let own = shared.add(CONTEXT, Some(&main));
        shared.close(&main);
        shared.change();
        let worker = start(&shared, own.clone(), |shared, own| {
            shared.come_in(own);
            assert_eq!(shared.read(), 1);
            shared.gate.recall(own);
        });
        shared.gate.excuse(&own);
        worker.join().unwrap();
        assert!(own.must_hold());
        shared.save(&main);
    });
}
