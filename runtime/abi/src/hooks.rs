//! The agent's functions that generated code calls by name. `core:internal/agent` declares those that the library calls.

/// `(context, sites, arguments, result)`: runs a function that has frame loops.
pub const RUN_RESUMABLE: &str = "flan_run_resumable";
/// `(context, loop, test) -> bool`: whether the frame should return so that new code can take over.
pub const RESUME: &str = "flan_resume";
/// `(context)`: the record was below the stack limit.
pub const STACK_LIMIT: &str = "flan_stack_limit";
/// `(code, environment) -> bool`: calls `code(context, environment)` for C, and says whether it returned.
pub const RUN_CALLBACK: &str = "flan_run_callback";
/// `(context)`: a call of C has returned, and the thread's seat asks for attention.
pub const RETURN_FROM_C: &str = "flan_return_from_c";
/// `(context, type, site, spare) -> address`: memory for a local whose address may outlive its call, or else `spare`.
pub const NEW_LOCAL: &str = "flan_new_local";
/// `(context, address, site)`: the call of the function with that site returns. The address may be null.
pub const END_LOCAL: &str = "flan_end_local";
/// `(context)`
pub const BREAKPOINT: &str = "flan_breakpoint";
/// `(context, address, type, name)`: the C function with this name is about to be given an address that it may keep,
/// in a value of this type.
pub const LEND: &str = "flan_lend";
