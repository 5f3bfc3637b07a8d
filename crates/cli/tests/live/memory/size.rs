//! Addresses are never reused in a hurry, but memory is.

use flan_harness::{resident_bytes, stdout};

use crate::{folder, idle};

#[test]
fn memory_stays_flat_while_a_game_allocates_and_frees() {
    let mut rig = idle(
        r#"(import mem "core:mem")
(defstruct Bullet [trail (Vec i64) speed [5 f64]])
(defvar bullets [2000 (Ptr Bullet)]) (defvar seed u64 1)
(defn chosen [] (Ptr (Ptr Bullet))
  (set seed (+ (* seed 6364136223846793005) 1))
  (addr (at bullets (% (>> seed 33) 2000))))
(defn play [frames i64] Unit
  (dotimes [frame frames]
    (dotimes [i 20]
      (let [place (chosen)]
        (when (!= (deref place) nil)
          (free (.trail (deref place)))
          (mem/delete (deref place)))
        (set (deref place) (mem/new (zeroed Bullet)))
        (dotimes [step i] (push (.trail (deref place)) step))
        (let [_ (format "{} {}" frame i)])))
    (mem/delete-slice (mem/new-slice 30000 (u8 0)))
    (mem/free-temp)))"#,
    );
    let mut resident_after = |frames: u32| {
        rig.eval(&format!("(play {frames})"));
        resident_bytes(rig.program.pid())
    };
    let early = resident_after(5000);
    // That allocates a gigabyte.
    let late = resident_after(25000);
    assert!(late < early + (8 << 20), "{early} bytes became {late}");
}

#[test]
fn under_a_limit_the_heap_is_smaller_and_goes_round() {
    let source = r#"(import mem "core:mem")
(defn main [] Unit
  (let [kept (zeroed (Vec (Ptr i64)))
        total 0]
    (dotimes [i 4000]
      (let [row (mem/new-slice 40000 i)]
        (update total + (at row 39999))
        (dotimes [_ 500] (mem/delete (mem/new i)))
        (when (= (% i 100) 0) (push kept (mem/new i)))
        (mem/delete-slice row)))
    (for [cell kept] (update total + (deref cell)))
    (println total (handler-case (len (mem/new-slice 1000000000 (u8 0))) (OutOfMemory [_] -1)))))"#;
    let folder = folder(&[("main.flan", source)]);
    let mut command = folder.command("/bin/sh");
    command
        .args(["-c", "ulimit -d 400000 && exec \"$0\""])
        .arg(folder.build(&["--dev"]));
    assert_eq!(stdout(command.output().unwrap()), "8076000 -1\n");
}
