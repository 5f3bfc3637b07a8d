//! The C libraries that a save brings.

use flan_codegen::link::{self, Library};
use flan_wire::patch::Link;

use super::Differ;
use crate::build::{self, Failure};

impl Differ<'_> {
    /// The libraries that the program has not loaded. This is the one thing for which a save starts a process.
    pub fn links(self) -> Result<Vec<Link>, Failure> {
        let mut links = Vec::new();
        for entry @ (def, library) in &build::libraries(self.db, self.root) {
            let name = library.to_string();
            let hash = match library {
                Library::File(path) => {
                    flan_mir::fingerprint(&std::fs::read(path).unwrap_or_default())
                }
                Library::System(_) => 0,
            };
            let object = match self.manifest.links.get(&name) {
                Some(&loaded) if loaded == hash => continue,
                Some(_) => {
                    let why = "has changed, but C code that is loaded cannot be replaced";
                    return Err(Failure::NeedsRestart(*def, format!("`{name}` {why}")));
                }
                None if self.manifest.generation == 0 => Vec::new(),
                None => link::loadable(&crate::vendor::provide(library)?).map_err(|error| {
                    build::link_failure(self.db, self.root, std::slice::from_ref(entry), error)
                })?,
            };
            links.push(Link { name, hash, object });
        }
        Ok(links)
    }
}
