//! The C libraries that a save adds and removes.
//!
//! Loaded C is never replaced. So a save gets in only if every name would lead to the same code in the program as in a
//! fresh build. Only a change to C or to the `link` forms starts a process.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flan_abi::{Symbol, UnitKey};
use flan_analysis::items::Def;
use flan_analysis::program;
use flan_codegen::link::{self, Library, LinkError};
use flan_wire::links::{Link, Links, Relink, Symbols};
use flan_wire::patch::Patch;
use rustc_hash::FxHashSet;

use super::Differ;
use super::needs::Needs;
use crate::build::{self, Failure};
use crate::linked::{Examined, Linked};

const IS_LOADED: &str = "C code that is loaded cannot be replaced";

/// A library that the source names.
struct Named {
    def: Def,
    library: Library,
    examined: Arc<Examined>,
    /// Its index among those that are loaded, or are to be.
    index: usize,
}

/// The libraries as they would be after a save.
struct Linking<'a> {
    differ: Differ<'a>,
    named: Vec<Named>,
    all: Vec<Link>,
    /// Those of each of `all`.
    symbols: Vec<Arc<Symbols>>,
    /// What the C and maths libraries define.
    standard: Arc<BTreeSet<String>>,
}

/// Of two definitions that are linked together, the lesser is used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Strong,
    Weak,
    Shared,
}

/// The C functions that the saved program's Flan code refers to.
#[derive(Default)]
struct Calls {
    all: BTreeSet<String>,
    /// Those in code that the patch leaves as it is.
    bound: BTreeSet<String>,
}

/// The first patch's record of the libraries that the executable is linked with.
pub(super) fn first_links(examined: &[Examined]) -> Relink {
    Relink {
        links: Links {
            loaded: examined.iter().map(|own| own.link.clone()).collect(),
            named: (0..examined.len()).collect(),
        },
        ..Relink::default()
    }
}

impl Differ<'_> {
    /// Completes a patch of the whole program.
    pub fn add_links(self, patch: &mut Patch, linked: &mut Linked) -> Result<(), Failure> {
        let running = &self.manifest.links;
        let named = self.named_libraries(linked)?;
        let order: Vec<usize> = named.iter().map(|own| own.index).collect();
        if order == running.named {
            return Ok(());
        }
        let mut all = running.loaded.clone();
        let is_news = patch.news.is_news();
        for own in named.iter().filter(|own| self.is_new(own.index)) {
            all.push(Link {
                generation: self.manifest.generation,
                ..own.examined.link.clone()
            });
            if !is_news {
                patch.news.names.push(own.library.to_string());
            }
        }
        let linking = Linking {
            differ: self,
            symbols: all.iter().map(|link| linked.symbols(link)).collect(),
            standard: linked.standard(),
            named,
            all,
        };
        let mut relink = linking.resolve(&self.calls(patch)?)?;
        relink.object = linking.object()?;
        relink.links = Links {
            loaded: linking.all,
            named: order,
        };
        patch.links = Some(relink);
        Ok(())
    }

    fn is_new(self, index: usize) -> bool {
        index >= self.manifest.links.loaded.len()
    }

    fn named_libraries(self, linked: &mut Linked) -> Result<Vec<Named>, Failure> {
        let loaded = &self.manifest.links.loaded;
        let libraries = build::libraries(self.db, self.root);
        // All are examined before any is refused, so that all their headers are watched.
        let mut all = Vec::new();
        for (_, library) in &libraries {
            all.push(linked.examine(library, loaded));
        }
        let is_named = |link: &Link| all.iter().any(|own| own.link.name == link.name);
        let mut named: Vec<Named> = Vec::new();
        let mut unused = loaded.len()..;
        for (entry, examined) in libraries.into_iter().zip(&all) {
            if let Err(error) = &examined.input {
                let error = error.clone();
                return Err(build::link_failure(self.db, self.root, &[entry], error));
            }
            let (def, library) = entry;
            let link = &examined.link;
            let has_moved = |&index: &usize| {
                loaded[index].has_code_of(link)
                    && !is_named(&loaded[index])
                    && named.iter().all(|other| other.index != index)
            };
            let index = match loaded.iter().position(|own| own.name == link.name) {
                Some(index) if loaded[index].has_code_of(link) => Some(index),
                Some(_) => {
                    let why = format!("`{library}` or what it includes has changed");
                    return Err(Failure::NeedsRestart(
                        def,
                        format!("{why}, but {IS_LOADED}"),
                    ));
                }
                None => (0..loaded.len()).find(has_moved),
            };
            named.push(Named {
                def,
                library,
                examined: examined.clone(),
                index: index.or_else(|| unused.next()).unwrap_or_default(),
            });
        }
        Ok(named)
    }

    fn calls(self, patch: &Patch) -> Result<Calls, Failure> {
        let mut needs = Needs::new(self, false);
        needs.add_bodies(program::initialised_globals(self.db, self.root));
        self.add_definitions(&mut needs);
        needs.close()?;
        let units = patch.code.units.iter();
        let sent: FxHashSet<&UnitKey> = units.map(|unit| &unit.description.key).collect();
        let mut calls = Calls::default();
        for unit in &needs.units {
            let mut note = |symbol: &Symbol| {
                let Symbol::C(name) = symbol else { return };
                calls.all.insert(name.to_string());
                if !sent.contains(unit.key()) {
                    calls.bound.insert(name.to_string());
                }
            };
            for symbol in &unit.lowered.unit.symbols {
                symbol.walk(&mut note);
            }
        }
        Ok(calls)
    }
}

impl Linking<'_> {
    /// For each name, the libraries that define it.
    fn definitions(&self) -> BTreeMap<&String, Vec<(Rank, usize)>> {
        let mut definitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, symbols) in self.symbols.iter().enumerate() {
            let rank = if symbols.is_shared {
                Rank::Shared
            } else {
                Rank::Strong
            };
            for (names, rank) in [(&symbols.strong, rank), (&symbols.weak, Rank::Weak)] {
                for name in names {
                    definitions.entry(name).or_default().push((rank, index));
                }
            }
        }
        definitions
    }

    /// Compares where each name leads in the program with where it would in a fresh build.
    fn resolve(&self, calls: &Calls) -> Result<Relink, Failure> {
        let mut relink = Relink::default();
        for (name, definitions) in self.definitions() {
            let running = definitions
                .iter()
                .map(|&(rank, index)| (self.all[index].generation, rank, index))
                .min();
            let Some((generation, _, running)) = running else {
                continue;
            };
            let Some(fresh) = self.fresh_definition(name, &definitions)? else {
                self.check_withdrawal(name, running, calls)?;
                relink.withdrawn.push(name.clone());
                continue;
            };
            if fresh.index != running {
                let why = format!(
                    "`{name}` would now come from `{}`, but the program has it from `{}`, and {IS_LOADED}",
                    fresh.library, self.all[running].name
                );
                return Err(Failure::NeedsRestart(fresh.def, why));
            }
            if generation > 0 && self.standard.contains(name) {
                self.check_override(name, fresh, calls)?;
                if self.differ.is_new(running) {
                    relink.overrides.push(name.clone());
                }
            }
        }
        Ok(relink)
    }

    fn fresh_definition(
        &self,
        name: &str,
        definitions: &[(Rank, usize)],
    ) -> Result<Option<&Named>, Failure> {
        let mut candidates = Vec::new();
        for named in &self.named {
            if let Some(&(rank, _)) = definitions.iter().find(|(_, index)| *index == named.index) {
                candidates.push((rank, named));
            }
        }
        candidates.sort_by_key(|&(rank, _)| rank);
        if let [(Rank::Strong, first), (Rank::Strong, second), ..] = candidates[..] {
            let why = format!("`{}` defines `{name}` too", first.library);
            return Err(self.failure(&[second], LinkError::Library(0, why)));
        }
        Ok(candidates.first().map(|&(_, named)| named))
    }

    /// Those that the source names whose C code refers to `name`.
    fn users(&self, name: &String) -> impl Iterator<Item = &Named> {
        let needs = |named: &&Named| self.symbols[named.index].needs.binary_search(name).is_ok();
        self.named.iter().filter(needs)
    }

    /// Only a library that is no longer named defines `name`.
    fn check_withdrawal(&self, name: &String, owner: usize, calls: &Calls) -> Result<(), Failure> {
        if self.standard.contains(name) {
            let why = format!(
                "`{name}` would now come from the C library, but the program has it from `{}`, and {IS_LOADED}",
                self.all[owner].name
            );
            let main = program::main(self.differ.db, self.differ.root)?;
            return Err(Failure::NeedsRestart(main, why));
        }
        // A shared library brings along those that it needs.
        let is_object = |user: &Named| !self.symbols[user.index].is_shared;
        if calls.all.contains(name) || self.users(name).any(is_object) {
            return Err(self.failure(&[], LinkError::Undefined(vec![name.clone()])));
        }
        Ok(())
    }

    /// A library that a save brings defines a name of the C library's. The loader gives other C code the original.
    fn check_override(&self, name: &String, owner: &Named, calls: &Calls) -> Result<(), Failure> {
        let generation = self.all[owner.index].generation;
        let is_apart = |user: &Named| self.all[user.index].generation != generation;
        let is_bound = self.differ.is_new(owner.index) && calls.bound.contains(name);
        if is_bound || self.users(name).any(is_apart) {
            let why = format!(
                "`{name}` would come from `{}`, but the program has it from the C library, and {IS_LOADED}",
                owner.library
            );
            return Err(Failure::NeedsRestart(owner.def, why));
        }
        Ok(())
    }

    /// The new libraries are linked together, so that they can call each other in any order.
    fn object(&self) -> Result<Vec<u8>, Failure> {
        let mut new: Vec<&Named> = self.named.iter().collect();
        new.retain(|named| self.differ.is_new(named.index));
        if new.is_empty() {
            return Ok(Vec::new());
        }
        let mut inputs = Vec::new();
        for named in &new {
            let input = named.examined.input.as_ref().unwrap_or(&named.library);
            inputs.push(crate::vendor::provide(input)?);
        }
        link::loadable(&inputs).map_err(|error| match error {
            LinkError::Library(index, why) if why.contains("recompile with -fPIC") => {
                let why = "was compiled without `-fPIC`, so it cannot join a running program";
                Failure::NeedsRestart(new[index].def, format!("`{}` {why}", new[index].library))
            }
            error => self.failure(&new, error),
        })
    }

    fn failure(&self, about: &[&Named], error: LinkError) -> Failure {
        let libraries: Vec<(Def, Library)> = about
            .iter()
            .map(|named| (named.def, named.library.clone()))
            .collect();
        build::link_failure(self.differ.db, self.differ.root, &libraries, error)
    }
}
