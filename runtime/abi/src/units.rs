//! Descriptions of compiled code and its frames, from which the agent lists locals and judges what a save may change.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::types::Table;
use crate::{DefPath, TypeKey, UnitKey};

/// What code depends on: a type's layout, a global, or a function that it calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Use {
    Type(TypeKey),
    Global(DefPath),
    Unit(UnitKey),
    /// The layout of the copies of one of its own `fn`s.
    Copies(u32),
}

impl Use {
    /// Whether a definition that it names passes `test`.
    pub fn mentions(&self, test: &impl Fn(&DefPath) -> bool) -> bool {
        match self {
            Use::Type(key) => key.mentions(test),
            Use::Global(path) => test(path),
            Use::Unit(key) => key.mentions(test),
            Use::Copies(_) => false,
        }
    }
}

/// A set of a unit's [`UnitDescription::uses`]. The last bit stands for all from the 64th on.
pub type UseSet = u64;

/// The set that has only the use at this index.
pub fn use_bit(index: usize) -> UseSet {
    1 << index.min(UseSet::BITS as usize - 1)
}

/// A pointer to `from` is made into a pointer to `to`. For one that comes from C, `from` is `Unit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cast<T = TypeKey> {
    pub from: T,
    pub to: T,
}

/// What the agent needs to know about one compiled function and the parts lifted out of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UnitDescription {
    pub key: UnitKey,
    /// A hash of its code and of the rest of this description.
    pub fingerprint: u64,
    /// The same but for the names of its locals and the text of its frame loops, which a rename changes.
    pub code: u64,
    pub parts: Vec<PartDescription>,
    /// For the part of each `fn`, a hash of its own code and of what is lifted out of it.
    pub fn_codes: Vec<(u32, u64)>,
    pub uses: Vec<Use>,
    pub casts: Vec<Cast>,
}

impl UnitDescription {
    /// The same description with each definition changed, unless one has none to change to.
    pub fn map(&self, change: &impl Fn(&DefPath) -> Option<DefPath>) -> Option<UnitDescription> {
        let mut new = self.clone();
        new.key = self.key.map(change)?;
        for used in &mut new.uses {
            match used {
                Use::Type(key) => *key = key.map(change)?,
                Use::Global(path) => *path = change(path)?,
                Use::Unit(key) => *key = key.map(change)?,
                Use::Copies(_) => {}
            }
        }
        let mut types = Vec::new();
        for cast in &mut new.casts {
            types.extend([&mut cast.from, &mut cast.to]);
        }
        for local in new.parts.iter_mut().flat_map(|part| &mut part.locals) {
            types.push(&mut local.ty);
            for table in &mut local.tables {
                types.extend([&mut table.array, &mut table.index]);
            }
        }
        for key in types {
            *key = key.map(change)?;
        }
        Some(new)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PartDescription {
    pub role: Role,
    /// Empty if the part links no frame record.
    pub sites: Vec<SiteDescription>,
    pub locals: Vec<LocalDescription>,
    /// How many of the locals, from the first, are parameters.
    pub parameters: u32,
    pub loops: Vec<LoopDescription>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    /// Part 0, which the cell holds.
    #[default]
    Entry,
    /// The body of a function or `fn` with frame loops. Its entry, which is this part, only hands it to the agent.
    Resumable(u32),
    /// A handler clause, or a `fn` that captures. It runs only while its parent's frame lives.
    Lifted,
    /// A `fn`, which has a cell of its own, with all that its code uses.
    Anonymous(UseSet),
}

/// A place where a frame can be suspended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SiteDescription {
    /// 1 plus the innermost local in scope, or 0.
    pub scope: u32,
    /// What the frame may still use before it returns or is resumed.
    pub uses: UseSet,
    /// The innermost frame loop around it.
    pub frame_loop: Option<u32>,
    pub is_in_defer: bool,
    /// An expression is half evaluated, and holds an address that no record shows.
    pub holds_address: bool,
    /// The frame has been unwound by `retry-call`, and only waits to pass on the new call's result.
    pub is_retried: bool,
    /// It is a `receive` that has a checkpoint, so it can be left and made again.
    pub is_wait: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalDescription {
    pub name: String,
    pub origin: LocalOrigin,
    pub ty: TypeKey,
    pub home: Home,
    /// 1 plus the local that was innermost before this one, or 0.
    pub outer: u32,
    pub tables: Vec<Table>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LocalOrigin {
    Written,
    /// Made by a macro or by the compiler.
    Hidden,
    /// A value with no name that is viewed or pointed to. It lasts as long as the call, so it is in no scope.
    Temporary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Home {
    /// At this offset in the record.
    Record(u32),
    /// Wherever the pointer at this offset in the record says.
    Indirect(u32),
    /// The same for a local of its own, whose address may outlive the call. The pointer is null until it has a value.
    OnHeap(u32),
    /// In this box of the activation.
    Boxed(u32),
}

/// A frame loop, at which newer code can take over a call in progress.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoopDescription {
    /// 1 plus the innermost local in scope, or 0.
    pub scope: u32,
    /// The frame loop around this one.
    pub outer: Option<u32>,
    pub has_boundary: bool,
    /// It is no loop, but the start of a statement in one that does nothing before a `receive`. A frame comes to its
    /// checkpoint only by leaving that wait.
    pub is_wait: bool,
    /// How many defers are waiting. New code must have as many, or it would undo what was never done.
    pub defers: u32,
    /// Hashes of the loop's test, and of the code that runs before the loop.
    pub test: u64,
    pub before: u64,
}

/// Leaves out the name. See [`UnitDescription::code`].
impl Hash for LocalDescription {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.origin, &self.ty, self.home, self.outer, &self.tables).hash(state);
    }
}

/// Leaves out the hashes of the source. See [`UnitDescription::code`].
impl Hash for LoopDescription {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (
            self.scope,
            self.outer,
            self.has_boundary,
            self.is_wait,
            self.defers,
        )
            .hash(state);
    }
}

impl PartDescription {
    /// The indices of the locals in a scope, innermost first.
    pub fn in_scope(&self, scope: u32) -> impl Iterator<Item = usize> {
        let index = |scope: u32| (scope as usize).checked_sub(1);
        std::iter::successors(index(scope), move |&local| index(self.locals[local].outer))
    }
}

/// Where a unit's sites are in the source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Places {
    /// For each site of each part: lines from the start of its top-level form, and a column.
    pub parts: Vec<Vec<(u32, u32)>>,
    pub hash: u64,
}
