//! From a typed body to MIR. Everything that backends could disagree about is decided here, once.

mod blanks;
mod c_abi;
mod callbacks;
mod calls;
mod closures;
mod conditions;
mod constants;
mod control;
mod debug;
mod entry;
mod foreign;
mod function;
mod intrinsics;
mod liveness;
mod numbers;
mod order;
mod outliving;
mod places;
mod positions;
mod records;
mod regions;
mod resume;
mod tables;
mod values;
mod waits;

pub use debug::debug_tables;
pub use entry::{Start, entry_unit, main_unit};
use flan_abi::DefPath;
use flan_abi::units::{PartDescription, Role, UnitDescription, Use, UseSet};
use flan_mir::{
    Address, Base, BlockId, Builder, Function, Scalar, Symbol, SymbolId, Unit, UnitKey, Var,
};
use indexmap::IndexSet;
pub use positions::{breakpoint_form, form_name, places};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use self::liveness::{Checked, HeapLocal};
use self::order::Evaluated;
use self::places::Home;
use self::records::Recorder;
use self::regions::Region;
use crate::check::{Body, LocalId, body};
use crate::db::Db;
use crate::items::Def;
use crate::keys::{Source, source_key};
use crate::library::{Known, known};
use crate::types::{Ty, TyKind, extent, signature};

/// Put before the name of a user's C function at compile time, so that the interpreter never takes it for its own.
pub(crate) const USER_EXTERN: &str = "extern ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    CompileTime,
    /// With cells, frame records and polls, and no positions: moving a definition leaves it the same.
    Dev,
    Release(Release),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Release {
    pub unchecked: bool,
    /// The program sets a handler for an operating-system signal.
    pub polls: bool,
    /// The program starts a thread, or gives C a function that it may call on one.
    pub threads: bool,
    pub wasm: bool,
    pub debug: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lowered {
    pub unit: Unit,
    /// Only in [`Mode::Dev`], like the rest.
    pub description: UnitDescription,
    /// For each part, the form that each site stands for.
    pub site_forms: Vec<Vec<u32>>,
    /// The types that the description and the code name.
    pub types: Vec<Ty>,
}

impl Lowered {
    /// The hash that its code would have if the definitions that it names were called otherwise.
    pub fn code_hash_with(&self, change: &impl Fn(&DefPath) -> Option<DefPath>) -> Option<u64> {
        let symbols = self.unit.symbols.iter().map(|symbol| symbol.map(change));
        let symbols: Vec<Symbol> = symbols.collect::<Option<_>>()?;
        let description = self.description.map(change)?;
        Some(code_hash(&self.unit.parts, &symbols, &description))
    }
}

fn code_hash(parts: &[Function], symbols: &[Symbol], description: &UnitDescription) -> u64 {
    let described = (
        &description.key,
        &description.parts,
        &description.uses,
        &description.casts,
    );
    flan_mir::fingerprint(&(parts, symbols, described))
}

fn fn_codes(unit: &Unit, description: &UnitDescription) -> Vec<(u32, u64)> {
    let mut codes = Vec::new();
    for (index, part) in (0..).zip(&description.parts) {
        if let Role::Anonymous(_) = part.role {
            let mut parts = description.parts.iter();
            let body = parts.position(|other| other.role == Role::Resumable(index));
            codes.push((index, unit.part_fingerprint(body.unwrap_or(index as usize))));
        }
    }
    codes
}

#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
struct Request {
    #[returns(copy)]
    source: Source,
    #[returns(copy)]
    mode: Mode,
}

/// The MIR of one unit, or `None` if it or a constant or type that it uses has errors.
pub fn lower(db: &dyn Db, source: Source, mode: Mode) -> Option<&Lowered> {
    mir(db, Request::new(db, source, mode)).as_ref()
}

fn cyclic(_: &dyn Db, _: salsa::Id, _: Request) -> Option<Lowered> {
    None
}

/// Depends on its own body, and on the layouts, constants and signatures that it uses.
#[salsa::tracked(cycle_result = cyclic)]
fn mir(db: &dyn Db, request: Request) -> Option<Lowered> {
    let source = request.source(db);
    let mode = request.mode(db);
    let instance = source.instance();
    let def = source.instance().def(db);
    let empty = Body::default();
    let checked = if let Source::Body(_) = source {
        body(db, instance)
    } else {
        &empty
    };
    if checked.report.has_errors() || signature(db, def).report.has_errors() {
        return None;
    }
    let mut unit = UnitBuilder::new(db, def, checked, source_key(db, source), mode);
    let arguments: String = instance
        .arguments(db)
        .iter()
        .map(|ty| format!(" {}", ty.show(db)))
        .collect();
    unit.lowered.unit.name += &arguments;
    match source {
        Source::Body(_) if checked.parts.is_empty() => return None,
        Source::Body(_) => unit.lower_parts(true),
        Source::Callback(_) => unit.lower_callback(instance),
    }
    unit.finish()
}

/// Lowers a constant expression that stands in `def`. Only a scalar result is returned: any other is written through a
/// pointer.
pub fn lower_expression(db: &dyn Db, def: Def, body: &Body) -> Option<Lowered> {
    let mut unit = UnitBuilder::new(db, def, body, UnitKey::Expression, Mode::CompileTime);
    unit.lower_parts(false);
    unit.finish()
}

/// Lowers an expression from the prompt, whose result is always written through a pointer. If it `may_store` a view of
/// a temporary value, that value is put on the heap.
pub fn lower_evaluation(
    db: &dyn Db,
    def: Def,
    body: &Body,
    key: UnitKey,
    may_store: bool,
) -> Option<Lowered> {
    let mut unit = UnitBuilder::new(db, def, body, key, Mode::Dev);
    unit.may_store_temporaries = may_store;
    unit.lower_parts(false);
    unit.finish()
}

/// What the parts of a unit share.
struct UnitBuilder<'a> {
    db: &'a dyn Db,
    def: Def,
    body: &'a Body,
    mode: Mode,
    is_library: bool,
    lowered: Lowered,
    symbols: IndexSet<Symbol, FxBuildHasher>,
    uses: IndexSet<Use, FxBuildHasher>,
    types: IndexSet<Ty, FxBuildHasher>,
    /// All that each part uses.
    part_uses: Vec<UseSet>,
    reprs: FxHashMap<Ty, (Repr, UseSet)>,
    may_store_temporaries: bool,
    /// In the user's code in a dev build, the locals whose addresses may outlive their calls.
    outliving: FxHashSet<LocalId>,
    failed: bool,
}

impl<'a> UnitBuilder<'a> {
    fn new(db: &'a dyn Db, def: Def, body: &'a Body, key: UnitKey, mode: Mode) -> UnitBuilder<'a> {
        let unit = Unit {
            key,
            name: def.name(db).to_string(),
            ..Unit::default()
        };
        let lowered = Lowered {
            unit,
            ..Lowered::default()
        };
        UnitBuilder {
            db,
            def,
            body,
            mode,
            is_library: def.is_library(db),
            lowered,
            symbols: IndexSet::default(),
            uses: IndexSet::default(),
            types: IndexSet::default(),
            part_uses: Vec::new(),
            reprs: FxHashMap::default(),
            may_store_temporaries: false,
            outliving: if mode == Mode::Dev && !def.is_library(db) {
                outliving::locals(db, body)
            } else {
                FxHashSet::default()
            },
            failed: false,
        }
    }

    /// Makes room for parts, which may be lowered in any order.
    fn reserve_parts(&mut self, count: usize) {
        self.lowered.unit.parts.resize(count, Default::default());
        self.lowered
            .description
            .parts
            .resize(count, PartDescription::default());
        self.lowered.site_forms.resize(count, Vec::new());
        self.part_uses.resize(count, 0);
    }

    fn finish(self) -> Option<Lowered> {
        let mut lowered = self.lowered;
        lowered.unit.symbols = self.symbols.into_iter().collect();
        if self.mode == Mode::Dev {
            lowered.types = self.types.into_iter().collect();
            lowered.description.key = lowered.unit.key.clone();
            lowered.description.uses = self.uses.into_iter().collect();
            lowered.description.fn_codes = fn_codes(&lowered.unit, &lowered.description);
            let description = &mut lowered.description;
            description.code = code_hash(&lowered.unit.parts, &lowered.unit.symbols, description);
            let loops = description.parts.iter().flat_map(|part| &part.loops);
            let written: Vec<[u64; 2]> = loops.map(|own| [own.test, own.before]).collect();
            let locals = description.parts.iter().flat_map(|part| &part.locals);
            let names: Vec<&String> = locals.map(|local| &local.name).collect();
            description.fingerprint = flan_mir::fingerprint(&(description.code, written, names));
        }
        debug_assert!(
            self.failed
                || flan_mir::verify(&lowered.unit)
                    .map_err(|fault| eprintln!("{fault}"))
                    .is_ok()
        );
        (!self.failed).then_some(lowered)
    }
}

/// How a value of some type is held.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Repr {
    Nothing,
    Scalar(Scalar),
    Memory(u32),
}

impl Repr {
    fn size(self) -> u32 {
        match self {
            Repr::Nothing => 0,
            Repr::Scalar(scalar) => scalar.size(),
            Repr::Memory(size) => size,
        }
    }
}

/// Where an expression's value is to go. Memory is always fresh: nothing that the expression reads can be there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dest {
    Discard,
    Var(Var),
    Memory(Address),
}

/// The state of lowering one part.
struct Lowering<'u, 'a> {
    unit: &'u mut UnitBuilder<'a>,
    db: &'a dyn Db,
    body: &'a Body,
    known: &'a Known,
    part: u32,
    /// The typed body's part that this is made from. It differs only for the body of one with frame loops.
    source: u32,
    b: Builder,
    context: Address,
    homes: Vec<Home>,
    regions: Vec<Region<'a>>,
    result: (Dest, Ty),
    /// Where a library function was called from, if it asks.
    caller: Option<Var>,
    /// Only the user's code in a dev build has one.
    recorder: Option<Recorder>,
    /// 1 plus the innermost local in scope, among those of the record or of the debugger, or 0.
    scope: u32,
    /// Operands that have been evaluated ahead of the expressions that they stand in.
    evaluated: Vec<Evaluated>,
    /// While an argument's target is being found again: where to go if it is no longer there.
    if_gone: Option<BlockId>,
    heap_locals: Vec<HeapLocal>,
    checked: Checked,
    /// Large temporaries in use by the statements being lowered.
    used_temporaries: Vec<Temporary>,
    /// Those that are free for the next.
    free_temporaries: Vec<Temporary>,
}

struct Temporary {
    size: u32,
    address: Address,
}

impl<'u, 'a> Lowering<'u, 'a> {
    fn new(unit: &'u mut UnitBuilder<'a>, part: u32) -> Lowering<'u, 'a> {
        Lowering {
            db: unit.db,
            body: unit.body,
            known: known(unit.db),
            part,
            source: part,
            b: Builder::default(),
            context: Base::Var(Var(0)).into(),
            homes: vec![Home::Nowhere; unit.body.locals.len()],
            regions: Vec::new(),
            result: (Dest::Discard, Ty::UNIT),
            caller: None,
            recorder: None,
            scope: 0,
            evaluated: Vec::new(),
            if_gone: None,
            heap_locals: Vec::new(),
            checked: Checked::default(),
            used_temporaries: Vec::new(),
            free_temporaries: Vec::new(),
            unit,
        }
    }

    fn release(&self) -> Release {
        if let Mode::Release(release) = self.unit.mode {
            release
        } else {
            Release::default()
        }
    }

    fn symbol_id(&mut self, symbol: Symbol) -> SymbolId {
        SymbolId(self.unit.symbols.insert_full(symbol).0 as u32)
    }

    fn symbol(&mut self, symbol: impl Into<Symbol>) -> Address {
        Base::Symbol(self.symbol_id(symbol.into())).into()
    }

    /// How a type is held. Asking is what makes the code here depend on its layout.
    fn repr(&mut self, ty: Ty) -> Repr {
        match *ty.kind() {
            TyKind::Unit | TyKind::Never => return Repr::Nothing,
            TyKind::Int { scalar, .. } | TyKind::Float(scalar) => return Repr::Scalar(scalar),
            TyKind::Bool => return Repr::Scalar(Scalar::I8),
            TyKind::Ptr(_) => return Repr::Scalar(Scalar::Ptr),
            TyKind::String | TyKind::Slice(_) => return Repr::Memory(16),
            _ => {}
        }
        let (repr, uses) = self.unit.reprs.get(&ty).copied().unwrap_or_else(|| {
            let size = extent(self.db, ty).map(|(size, _)| size);
            self.unit.failed |= size.is_err();
            let found = (
                ty.scalar(self.db)
                    .map_or(Repr::Memory(size.unwrap_or(0)), Repr::Scalar),
                self.layout_uses(ty),
            );
            self.unit.reprs.insert(ty, found);
            found
        });
        self.note_uses(uses);
        repr
    }

    fn size(&mut self, ty: Ty) -> u32 {
        self.repr(ty).size()
    }

    /// Memory for a value until the end of the present statement.
    fn temporary(&mut self, size: u32) -> Address {
        // Sharing a small slot between types would only keep LLVM from turning it into registers.
        if size <= 256 {
            return self.b.slot(size);
        }
        let free = &mut self.free_temporaries;
        let address = match free.iter().position(|temporary| temporary.size == size) {
            Some(index) => free.swap_remove(index).address,
            None => self.b.slot(size),
        };
        self.used_temporaries.push(Temporary { size, address });
        address
    }
}
