//! Types, and what definitions declare about them.

mod declarations;
mod describe;
mod layout;
mod resolve;
mod signatures;
mod tables;

use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex};

pub use declarations::{Case, Declaration, Field, Shape, declaration};
pub use describe::describe;
pub use flan_abi::Convention;
use flan_mir::Scalar;
pub use layout::{
    Layout, LayoutError, MAX_TYPE_BYTES, blank_is_zero, blank_member, extent, holds_addresses,
    layout,
};
use rustc_hash::FxHashSet;
pub(crate) use signatures::depends_on_itself;
pub use signatures::{Parameter, ParameterMode, Signature, signature};
pub use tables::{WrittenTable, tables_in};

use crate::db::{Db, lock};
use crate::form::{Literal, Name};
use crate::items::Def;
use crate::library::known;

/// A type made of more types than this is refused. It bounds generics that instantiate ever larger types.
pub const MAX_TYPE_WEIGHT: u32 = 2000;

/// An interned type: equal types are the same pointer.
#[derive(Clone, Copy, Debug)]
pub struct Ty(&'static TyData);

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct TyData {
    kind: TyKind,
    flags: u8,
    weight: u32,
}

const HAS_VARIABLE: u8 = 1;
const HAS_PARAMETER: u8 = 2;
const HAS_ERROR: u8 = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TyKind {
    Int {
        signed: bool,
        scalar: Scalar,
    },
    Float(Scalar),
    Bool,
    Unit,
    Never,
    String,
    CString,
    Form,
    /// Where a library function was called from.
    Site,
    Array(Length, Ty),
    Slice(Ty),
    Ptr(Ty),
    Function(Convention, Vec<Ty>, Ty),
    /// A struct, union or enum, with its type arguments.
    Named(Def, Vec<Ty>),
    /// `$T` in a signature or declaration.
    Parameter(u32, Name),
    /// Not yet inferred. Only the checker sees one.
    Variable(u32),
    /// Something is wrong and has been reported. It agrees with every type.
    Error,
}

/// How many elements an array has, and the enum that indexes it if that is how it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Length {
    pub count: u64,
    pub index: Option<Ty>,
}

impl Length {
    pub fn of(count: u64) -> Length {
        Length { count, index: None }
    }
}

impl PartialEq for Ty {
    fn eq(&self, other: &Ty) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Ty {}

impl Hash for Ty {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

macro_rules! primitives {
    ($($constant:ident $name:literal = $kind:expr,)*) => {
        impl Ty {
            $(pub const $constant: Ty = {
                static DATA: TyData = TyData { kind: $kind, flags: 0, weight: 1 };
                Ty(&DATA)
            };)*
            /// The numeric types come first, in the order of `RestartParameter::number`.
            pub const PRIMITIVES: &[(&str, Ty)] = &[$(($name, Ty::$constant),)*];
        }
    };
}

primitives! {
    I8 "i8" = TyKind::Int { signed: true, scalar: Scalar::I8 },
    I16 "i16" = TyKind::Int { signed: true, scalar: Scalar::I16 },
    I32 "i32" = TyKind::Int { signed: true, scalar: Scalar::I32 },
    I64 "i64" = TyKind::Int { signed: true, scalar: Scalar::I64 },
    U8 "u8" = TyKind::Int { signed: false, scalar: Scalar::I8 },
    U16 "u16" = TyKind::Int { signed: false, scalar: Scalar::I16 },
    U32 "u32" = TyKind::Int { signed: false, scalar: Scalar::I32 },
    U64 "u64" = TyKind::Int { signed: false, scalar: Scalar::I64 },
    F32 "f32" = TyKind::Float(Scalar::F32),
    F64 "f64" = TyKind::Float(Scalar::F64),
    BOOL "bool" = TyKind::Bool,
    UNIT "Unit" = TyKind::Unit,
    NEVER "Never" = TyKind::Never,
    STRING "string" = TyKind::String,
    CSTRING "cstring" = TyKind::CString,
    FORM "Form" = TyKind::Form,
    SITE "Site" = TyKind::Site,
}

impl TyKind {
    /// Whether two compound types are the same but for their parts.
    pub fn has_head_of(&self, other: &TyKind) -> bool {
        match (self, other) {
            (TyKind::Array(a, _), TyKind::Array(b, _)) => a == b,
            (TyKind::Slice(_), TyKind::Slice(_)) | (TyKind::Ptr(_), TyKind::Ptr(_)) => true,
            (TyKind::Function(a, first, _), TyKind::Function(b, second, _)) => {
                a == b && first.len() == second.len()
            }
            (TyKind::Named(a, _), TyKind::Named(b, _)) => a == b,
            _ => false,
        }
    }

    /// The types directly inside this one.
    pub fn parts(&self) -> impl Iterator<Item = Ty> + '_ {
        let (list, last): (&[Ty], _) = match self {
            TyKind::Array(_, inner) | TyKind::Slice(inner) | TyKind::Ptr(inner) => {
                (&[], Some(*inner))
            }
            TyKind::Function(_, parameters, result) => (parameters, Some(*result)),
            TyKind::Named(_, arguments) => (arguments, None),
            _ => (&[], None),
        };
        list.iter().copied().chain(last)
    }
}

impl Ty {
    pub const ERROR: Ty = {
        static DATA: TyData = TyData {
            kind: TyKind::Error,
            flags: HAS_ERROR,
            weight: 1,
        };
        Ty(&DATA)
    };

    /// Interns a type that is not a primitive. Types are never freed: a day's editing makes few.
    pub fn new(kind: TyKind) -> Ty {
        static ALL: LazyLock<Mutex<FxHashSet<&'static TyData>>> = LazyLock::new(Mutex::default);
        let own = match kind {
            TyKind::Variable(_) => HAS_VARIABLE,
            TyKind::Parameter(..) => HAS_PARAMETER,
            _ => 0,
        };
        let flags = kind.parts().fold(own, |flags, part| flags | part.0.flags);
        let weight = kind
            .parts()
            .fold(1, |weight: u32, part| weight.saturating_add(part.0.weight));
        let data = TyData {
            kind,
            flags,
            weight,
        };
        let mut all = lock(&ALL);
        Ty(all.get(&data).copied().unwrap_or_else(|| {
            let data = &*Box::leak(Box::new(data));
            all.insert(data);
            data
        }))
    }

    pub fn pointer(self) -> Ty {
        Ty::new(TyKind::Ptr(self))
    }

    pub fn slice(self) -> Ty {
        Ty::new(TyKind::Slice(self))
    }

    pub fn array(count: u64, element: Ty) -> Ty {
        Ty::new(TyKind::Array(Length::of(count), element))
    }

    pub fn is_closure(self) -> bool {
        matches!(self.kind(), TyKind::Function(Convention::Closure, ..))
    }

    /// Whether it is an `Fn`: the address of its code, and then its copies.
    pub fn is_fn(self) -> bool {
        matches!(self.kind(), TyKind::Function(Convention::Flan, ..))
    }

    pub fn named(def: Def, arguments: impl Into<Vec<Ty>>) -> Ty {
        Ty::new(TyKind::Named(def, arguments.into()))
    }

    pub fn kind(self) -> &'static TyKind {
        &self.0.kind
    }

    pub fn has_variables(self) -> bool {
        self.0.flags & HAS_VARIABLE != 0
    }

    pub fn has_parameters(self) -> bool {
        self.0.flags & HAS_PARAMETER != 0
    }

    pub fn has_error(self) -> bool {
        self.0.flags & HAS_ERROR != 0
    }

    pub fn is_too_complex(self) -> bool {
        self.0.weight > MAX_TYPE_WEIGHT
    }

    pub fn is_too_long_to_write(self) -> bool {
        self.0.weight > 4 * MAX_TYPE_WEIGHT
    }

    /// Whether there is nothing to say about a value of this type: it is wrong already, or never exists.
    pub fn is_silent(self) -> bool {
        self == Ty::ERROR || self == Ty::NEVER
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind(), TyKind::Int { .. })
    }

    pub fn is_signed(self) -> bool {
        matches!(self.kind(), TyKind::Int { signed: true, .. })
    }

    pub fn is_float(self) -> bool {
        matches!(self.kind(), TyKind::Float(_))
    }

    pub fn is_number(self) -> bool {
        self.is_integer() || self.is_float()
    }

    /// Whether `nil` is one of its values.
    pub fn is_nullable(self) -> bool {
        matches!(
            self.kind(),
            TyKind::Ptr(_)
                | TyKind::CString
                | TyKind::Function(Convention::Flan | Convention::C | Convention::Code, ..)
        )
    }

    /// The smallest and largest values of an integer type.
    pub fn range(self) -> Option<(i128, i128)> {
        match *self.kind() {
            TyKind::Int {
                signed: true,
                scalar,
            } => Some((-(1 << (scalar.bits() - 1)), (1 << (scalar.bits() - 1)) - 1)),
            TyKind::Int {
                signed: false,
                scalar,
            } => Some((0, (1 << scalar.bits()) - 1)),
            _ => None,
        }
    }

    /// The bits of `literal` as a value of this type, if it fits.
    pub fn bits_of(self, literal: Literal) -> Option<u64> {
        let (double, single) = literal.as_floats();
        match *self.kind() {
            TyKind::Int { scalar, .. } => {
                let value = literal.as_integer()?;
                let (low, high) = self.range()?;
                (low..=high)
                    .contains(&value)
                    .then(|| scalar.truncate(value as u64))
            }
            TyKind::Float(Scalar::F32) => {
                (single.is_finite() || !double.is_finite()).then(|| single.to_bits().into())
            }
            TyKind::Float(_) => Some(double.to_bits()),
            _ => None,
        }
    }

    /// The type arguments, if this is the generic type `def`.
    pub fn arguments_of(self, def: Def) -> Option<&'static [Ty]> {
        match self.kind() {
            TyKind::Named(own, arguments) if *own == def => Some(arguments),
            _ => None,
        }
    }

    /// The type of the elements of an array, slice, string or `Vec`.
    pub fn element(self, db: &dyn Db) -> Option<Ty> {
        match *self.kind() {
            TyKind::Array(_, element) | TyKind::Slice(element) => Some(element),
            TyKind::String => Some(Ty::U8),
            _ => self.arguments_of(known(db).vec)?.first().copied(),
        }
    }

    /// The declaration of a struct, union or enum, and this type's arguments for it.
    pub fn declared(self, db: &dyn Db) -> Option<(Def, &Shape, &'static [Ty])> {
        match self.kind() {
            TyKind::Named(def, arguments) => Some((*def, &declaration(db, *def).shape, arguments)),
            _ => None,
        }
    }

    pub fn members(self, db: &dyn Db) -> Option<&[(Name, i32, crate::form::Pos)]> {
        if let (_, Shape::Enum(members), _) = self.declared(db)? {
            Some(members)
        } else {
            None
        }
    }

    /// The scalar that holds a value of this type, unless it lives in memory or is nothing at all.
    pub fn scalar(self, db: &dyn Db) -> Option<Scalar> {
        match *self.kind() {
            TyKind::Int { scalar, .. } | TyKind::Float(scalar) => Some(scalar),
            TyKind::Bool => Some(Scalar::I8),
            TyKind::Form => Some(Scalar::I64),
            TyKind::Named(..) => self.members(db).map(|_| Scalar::I32),
            _ => (self.is_nullable() && !self.is_fn() || self == Ty::SITE).then_some(Scalar::Ptr),
        }
    }

    /// The same type with each of its parts changed.
    pub fn map(self, mut change: impl FnMut(Ty) -> Ty) -> Ty {
        Ty::new(match self.kind() {
            TyKind::Array(length, element) => TyKind::Array(*length, change(*element)),
            TyKind::Slice(element) => TyKind::Slice(change(*element)),
            TyKind::Ptr(target) => TyKind::Ptr(change(*target)),
            TyKind::Function(convention, parameters, result) => TyKind::Function(
                *convention,
                parameters.iter().map(|&ty| change(ty)).collect(),
                change(*result),
            ),
            TyKind::Named(def, arguments) => {
                TyKind::Named(*def, arguments.iter().map(|&ty| change(ty)).collect())
            }
            _ => return self,
        })
    }

    /// Replaces each type parameter by its argument.
    pub fn substitute(self, arguments: &[Ty]) -> Ty {
        match *self.kind() {
            _ if !self.has_parameters() => self,
            TyKind::Parameter(index, _) => {
                arguments.get(index as usize).copied().unwrap_or(Ty::ERROR)
            }
            _ => self.map(|part| part.substitute(arguments)),
        }
    }

    /// The type as a user writes it.
    pub fn show(self, db: &dyn Db) -> String {
        let list = |types: &[Ty]| {
            types
                .iter()
                .map(|ty| ty.show(db))
                .collect::<Vec<_>>()
                .join(" ")
        };
        match self.kind() {
            _ if self.is_too_long_to_write() => "…".into(),
            TyKind::Array(length, element) => {
                let length = length
                    .index
                    .map_or_else(|| length.count.to_string(), |index| index.show(db));
                format!("[{length} {}]", element.show(db))
            }
            TyKind::Slice(element) => format!("[{}]", element.show(db)),
            TyKind::Ptr(target) => format!("(Ptr {})", target.show(db)),
            TyKind::Function(convention, parameters, result) => {
                let word = ["Fn", "CFn", "Closure", "Code"][*convention as usize];
                format!("({word} [{}] {})", list(parameters), result.show(db))
            }
            TyKind::Named(def, arguments) if arguments.is_empty() => def.name(db).to_string(),
            TyKind::Named(def, arguments) => format!("({} {})", def.name(db), list(arguments)),
            TyKind::Parameter(_, parameter) => parameter.to_string(),
            _ => Ty::PRIMITIVES
                .iter()
                .find(|&&(_, ty)| ty == self)
                .map_or("_", |&(name, _)| name)
                .into(),
        }
    }
}

/// A type as the key of a query.
#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub(crate) struct InternedTy {
    #[returns(copy)]
    pub ty: Ty,
}

/// A definition with a type for each of its type parameters.
#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub struct Instance {
    #[returns(copy)]
    pub def: Def,
    #[returns(deref)]
    pub arguments: Vec<Ty>,
}

impl Instance {
    pub fn plain(db: &dyn Db, def: Def) -> Instance {
        Instance::new(db, def, Vec::new())
    }

    /// For compile-time code to name the definition that it is, to the database that lowered it.
    pub(crate) fn to_word(self) -> u64 {
        salsa::plumbing::AsId::as_id(&self).as_bits()
    }

    pub(crate) fn from_word(word: u64) -> Instance {
        salsa::plumbing::FromId::from_id(salsa::Id::from_bits(word))
    }

    /// A definition as it is checked on its own: any type parameter agrees with everything.
    pub fn template(db: &dyn Db, def: Def) -> Instance {
        Instance::new(db, def, vec![Ty::ERROR; signature(db, def).generics.len()])
    }
}
