//! The memory that generated code, the library and the agent all read.
//!
//! A Flan function is a C function whose first argument is its thread's [`Context`]. An aggregate result is written
//! through a pointer that comes second, and aggregate arguments are pointers to memory that nothing changes during
//! the call. `core:internal/context` declares the same structs in Flan.

use std::sync::atomic::AtomicUsize;

/// The main thread's stack, however the program is built. Dev frames are several times the size of optimised ones, and
/// Linux leaves at least 128 MB free below the stack.
pub const STACK_BYTES: u64 = 64 << 20;

/// The channel: everything that belongs to one thread, or to one callback from C.
#[repr(C)]
#[derive(Debug)]
pub struct Context {
    /// Where the transfer in progress is going, or 0: a [`RestartFrame`], or in a dev build a [`FrameRecord`].
    pub target: usize,
    pub handlers: *const HandlerFrame,
    pub restarts: *mut RestartFrame,
    /// The captured locals of the handler or closure that is about to be called.
    pub environment: *const *mut u8,
    /// Only a dev build has this field and the rest.
    pub top: *mut FrameRecord,
    /// A function whose record lies below this calls the agent first.
    pub stack_limit: usize,
    pub seat: *const Seat,
    /// The lock or channel that the library is waiting at, which must not move meanwhile.
    pub pinned: usize,
    /// The agent's list of the calls that have frame loops.
    pub calls: usize,
    /// The stack pointer as it was when the thread last went outside from here.
    pub stack: usize,
    /// The addresses that the call of C in progress was given, up to any [`END_OF_GIVEN`].
    pub given: [usize; MAX_GIVEN],
}

pub const MAX_GIVEN: usize = 8;
pub const END_OF_GIVEN: usize = 1;

/// What a dev program's thread shows to the others.
#[repr(C)]
#[derive(Default)]
pub struct Seat {
    /// Its innermost [`Context`], plus [`RUNNING`] unless it is outside: in C, waiting or held. 0 if it has none.
    pub place: AtomicUsize,
    /// Unless this is 0, it calls the agent as soon as it is back from C.
    pub attention: AtomicUsize,
    /// While it leads a `parallel-for`, an address in that call's frame.
    pub leads: AtomicUsize,
    /// How many `Mutex`es it holds.
    pub locks: AtomicUsize,
    /// What those have as their owner: this seat's address, and in the top 16 bits a count of the times that it has given
    /// its locks up.
    pub claim: AtomicUsize,
}

pub const RUNNING: usize = 1;

#[repr(C)]
pub struct HandlerFrame {
    pub next: *const HandlerFrame,
    /// The first handler outside this one's `handler-bind`, which is where a search from inside it starts.
    pub outside: *const HandlerFrame,
    /// The condition's type, or null for `Error`.
    pub condition: *const u8,
    /// Null for a `handler-case`, whose `environment` is then the [`RestartFrame`] to transfer to.
    pub code: *const u8,
    pub environment: *const u8,
}

#[repr(C)]
pub struct RestartFrame {
    pub next: *mut RestartFrame,
    /// Null for the barrier that a running defer pushes.
    pub info: *const RestartInfo,
    /// Where the clause's parameters are to be written. In a barrier it is the library's to use.
    pub arguments: *mut u8,
}

/// What a running defer pushes among the restarts.
#[repr(C)]
pub struct Barrier {
    pub frame: RestartFrame,
    /// The target of the transfer that is waiting for the defer, if there is one. Only a dev build sets it.
    pub waiting: *const RestartFrame,
}

/// An `Fn` is the address of its code, and then the copies of the locals that it uses.
pub const FN_BYTES: u32 = 64;
pub const COPIES_OFFSET: u32 = 8;
pub const MAX_COPIES_BYTES: u32 = FN_BYTES - COPIES_OFFSET;

/// A Flan `string` or slice.
#[repr(C)]
#[derive(Debug)]
pub struct View<T> {
    pub data: *const T,
    pub length: i64,
}

#[repr(C)]
pub struct RestartInfo {
    /// Empty for a `handler-case` clause, which cannot be invoked by name.
    pub name: View<u8>,
    pub report: View<u8>,
    pub parameters: View<RestartParameter>,
}

#[repr(C)]
pub struct RestartParameter {
    pub name: View<u8>,
    pub type_name: View<u8>,
    pub type_info: *const u8,
    pub offset: i64,
    pub size: i64,
    /// One bit for a numeric type, the `n`th for the `n`th of `i8 i16 i32 i64 u8 u16 u32 u64 f32 f64`; otherwise 0.
    pub number: i64,
}

/// One argument of `invoke-restart`.
#[repr(C)]
pub struct RestartArgument {
    pub type_name: View<u8>,
    pub type_info: *const u8,
    /// For a numeric literal, a [`Literal`].
    pub value: *const u8,
    /// For a numeric literal, the [`RestartParameter::number`] bits of the types that it fits; otherwise 0.
    pub fits: i64,
}

#[repr(C)]
pub struct Literal {
    pub integer: u64,
    pub double: f64,
    pub single: f32,
}

/// The start of a dev function's record. Its locals follow.
#[repr(C)]
pub struct FrameRecord {
    pub parent: *mut FrameRecord,
    /// An entry of the function's site table: which function this is, and where it has got to.
    pub site: *const u8,
}

/// The bytes that each site takes in a site table. Entry 0 is the flag that tells a frame loop to ask for new code.
pub const SITE_BYTES: u32 = 8;

/// Added to a record's address, the target that means `skip-frame` rather than `retry-call`.
pub const SKIP_FRAME: usize = 1;

/// Added to a record's address, the target that leaves the wait which the frame is in, for that wait's checkpoint.
pub const LEAVE_WAIT: usize = 2;

/// One call of a function that has frame loops. It outlives each version of the code that runs it.
#[repr(C)]
pub struct Activation {
    /// 0 to start at the top, or 1 plus the loop to resume.
    pub entry: u64,
    /// The value of that loop's test.
    pub test: u64,
    /// Where each boxed local lives.
    pub boxes: *mut *mut u8,
    pub arguments: *const *const u8,
    pub result: *mut u8,
}

/// The symbols of a patch's shared object, and of a dev executable.
pub mod module {
    /// One pointer for each import, which the agent fills in.
    pub const IMPORTS: &str = "flan_imports";
    /// A pointer to the ABI marker, then the address of every part of every unit, in order.
    pub const EXPORTS: &str = "flan_exports";
    /// In the executable only: the patch that is the whole program, as JSON ending in a NUL.
    pub const FIRST_PATCH: &str = "flan_first_patch";
    /// In the executable only: the address of each C function among that patch's imports, in order.
    pub const C_FUNCTIONS: &str = "flan_c_functions";
}

/// The offset of a field, as generated code wants it.
#[macro_export]
macro_rules! offset {
    ($name:ident . $field:ident) => {
        std::mem::offset_of!($crate::$name, $field) as u32
    };
}

/// What a program exits with after an unhandled error.
pub const UNHANDLED_STATUS: i32 = 70;
