//! The C libraries of `vendor:` packages, which are built only when something is about to be linked.

use flan_codegen::link::Library;
pub use flan_raylib::report_to as report_builds_to;

use crate::build::Failure;

/// What to give the linker for `library`. A running program knows a vendored one by its package's name, so that clients
/// with different caches agree on what it has loaded.
pub(crate) fn provide(library: &Library) -> Result<Library, Failure> {
    match library {
        Library::System(name) if name == flan_raylib::LINK_NAME => {
            Ok(Library::File(flan_raylib::library()?))
        }
        other => Ok(other.clone()),
    }
}
