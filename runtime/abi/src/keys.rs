//! What a definition, a type and a unit of code are known by.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub type Name = Arc<str>;

/// Whether a file's name is a package of the library's, such as `core:math`, rather than a path.
pub fn is_library_name(file: &str) -> bool {
    file.starts_with("core:") || file.starts_with("vendor:")
}

/// A definition: its file and its name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DefPath(Arc<(Name, Name, Option<u8>)>);

impl DefPath {
    pub fn new(file: impl Into<Name>, name: impl Into<Name>) -> DefPath {
        DefPath::in_round(file, name, None)
    }

    /// A definition as it stands after some rounds of expanding its file's macro calls. Only compile-time code has one.
    pub fn in_round(file: impl Into<Name>, name: impl Into<Name>, round: Option<u8>) -> DefPath {
        DefPath(Arc::new((file.into(), name.into(), round)))
    }

    pub fn file(&self) -> &Name {
        let (file, _, _) = &*self.0;
        file
    }

    pub fn name(&self) -> &Name {
        let (_, name, _) = &*self.0;
        name
    }

    pub fn round(&self) -> Option<u8> {
        let (_, _, round) = &*self.0;
        *round
    }

    pub fn is_library(&self) -> bool {
        is_library_name(self.file())
    }
}

impl fmt::Debug for DefPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}", self.name(), self.file())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Primitive {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    Bool,
    Unit,
    Never,
    String,
    CString,
    Form,
    Site,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Convention {
    Flan,
    C,
    /// Code, and the address of what it has captured.
    Closure,
    /// Only the address of Flan code. Only the library can name it.
    Code,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TypeKey {
    Array(u64, Arc<TypeKey>),
    /// An array of this length, with the enum that indexes it and its element.
    Indexed(u64, Arc<[TypeKey; 2]>),
    Slice(Arc<TypeKey>),
    Pointer(Arc<TypeKey>),
    Function(Arc<FunctionType>),
    Named(Arc<NamedType>),
    Primitive(Primitive),
    /// A type parameter, in the outline of a generic type.
    Parameter(u32),
    /// A type that is wrong, or too complex to spell out.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FunctionType {
    pub convention: Convention,
    pub parameters: Vec<TypeKey>,
    pub result: TypeKey,
}

/// A struct, union or enum.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NamedType {
    pub path: DefPath,
    pub arguments: Vec<TypeKey>,
}

impl TypeKey {
    pub const UNIT: TypeKey = TypeKey::Primitive(Primitive::Unit);
    pub const BYTE: TypeKey = TypeKey::Primitive(Primitive::U8);

    pub fn named(path: DefPath, arguments: Vec<TypeKey>) -> TypeKey {
        TypeKey::Named(Arc::new(NamedType { path, arguments }))
    }

    /// The definition of a struct, union or enum.
    pub fn path(&self) -> Option<&DefPath> {
        match self {
            TypeKey::Named(named) => Some(&named.path),
            _ => None,
        }
    }

    /// The types directly inside this one.
    pub fn parts(&self) -> impl Iterator<Item = &TypeKey> {
        let (list, last): (&[TypeKey], Option<&TypeKey>) = match self {
            TypeKey::Array(_, inner) | TypeKey::Slice(inner) | TypeKey::Pointer(inner) => {
                (&[], Some(inner))
            }
            TypeKey::Indexed(_, types) => (&types[..], None),
            TypeKey::Function(function) => (&function.parameters, Some(&function.result)),
            TypeKey::Named(named) => (&named.arguments, None),
            TypeKey::Primitive(_) | TypeKey::Parameter(_) | TypeKey::Unknown => (&[], None),
        };
        list.iter().chain(last)
    }

    /// Whether `other` is this type, or is written inside it.
    pub fn contains(&self, other: &TypeKey) -> bool {
        self == other || self.parts().any(|part| part.contains(other))
    }

    /// Whether a definition that it names passes `test`.
    pub fn mentions(&self, test: &impl Fn(&DefPath) -> bool) -> bool {
        self.path().is_some_and(test) || self.parts().any(|part| part.mentions(test))
    }

    /// The same type with each definition changed, unless one has none to change to.
    pub fn map(&self, change: &impl Fn(&DefPath) -> Option<DefPath>) -> Option<TypeKey> {
        Some(match self {
            TypeKey::Array(length, inner) => TypeKey::Array(*length, inner.map(change)?.into()),
            TypeKey::Indexed(length, types) => {
                let [index, element] = &**types;
                TypeKey::Indexed(
                    *length,
                    Arc::new([index.map(change)?, element.map(change)?]),
                )
            }
            TypeKey::Slice(inner) => TypeKey::Slice(inner.map(change)?.into()),
            TypeKey::Pointer(inner) => TypeKey::Pointer(inner.map(change)?.into()),
            TypeKey::Function(function) => TypeKey::Function(Arc::new(FunctionType {
                convention: function.convention,
                parameters: map_all(&function.parameters, change)?,
                result: function.result.map(change)?,
            })),
            TypeKey::Named(named) => {
                TypeKey::named(change(&named.path)?, map_all(&named.arguments, change)?)
            }
            TypeKey::Primitive(_) | TypeKey::Parameter(_) | TypeKey::Unknown => self.clone(),
        })
    }
}

fn map_all(
    types: &[TypeKey],
    change: &impl Fn(&DefPath) -> Option<DefPath>,
) -> Option<Vec<TypeKey>> {
    types.iter().map(|ty| ty.map(change)).collect()
}

/// One compiled function, with the parts that are lifted out of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum UnitKey {
    /// A function, a macro or a test.
    Function(Arc<FunctionKey>),
    /// What C calls to reach a function.
    Callback(Arc<FunctionKey>),
    /// The initial value of a global, or the value of a constant.
    Value(DefPath),
    /// An expression that was typed at a running program, by a hash of it.
    Evaluation(u64),
    /// `(context, argc, argv) -> status`, which calls the program's `main`.
    Entry,
    /// A release build's C `main`.
    Main,
    /// A constant expression inside a type or a declaration.
    #[default]
    Expression,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FunctionKey {
    pub path: DefPath,
    pub arguments: Vec<TypeKey>,
    /// So that a call never meets code with other parameters. The library's cannot change, and are left out.
    pub signature: Option<TypeKey>,
}

impl UnitKey {
    pub fn library_function(path: DefPath, arguments: Vec<TypeKey>) -> UnitKey {
        UnitKey::Function(Arc::new(FunctionKey {
            path,
            arguments,
            signature: None,
        }))
    }

    pub fn function(&self) -> Option<&Arc<FunctionKey>> {
        match self {
            UnitKey::Function(function) | UnitKey::Callback(function) => Some(function),
            _ => None,
        }
    }

    /// The definition that it is made from.
    pub fn path(&self) -> Option<&DefPath> {
        match self {
            UnitKey::Value(path) => Some(path),
            _ => self.function().map(|function| &function.path),
        }
    }

    pub fn arguments(&self) -> &[TypeKey] {
        self.function().map_or(&[], |function| &function.arguments)
    }

    /// Whether the library defines it. Its type arguments may still be the user's.
    pub fn is_library(&self) -> bool {
        self.path().is_some_and(DefPath::is_library)
    }

    /// Whether a definition that it names passes `test`.
    pub fn mentions(&self, test: &impl Fn(&DefPath) -> bool) -> bool {
        let signature = self
            .function()
            .and_then(|function| function.signature.as_ref());
        let mut types = self.arguments().iter().chain(signature);
        self.path().is_some_and(test) || types.any(|ty| ty.mentions(test))
    }

    /// The same unit with each definition changed, unless one has none to change to.
    pub fn map(&self, change: &impl Fn(&DefPath) -> Option<DefPath>) -> Option<UnitKey> {
        let map_function = |function: &FunctionKey| {
            let signature = match &function.signature {
                Some(signature) => Some(signature.map(change)?),
                None => None,
            };
            Some(Arc::new(FunctionKey {
                path: change(&function.path)?,
                arguments: map_all(&function.arguments, change)?,
                signature,
            }))
        };
        Some(match self {
            UnitKey::Function(function) => UnitKey::Function(map_function(function)?),
            UnitKey::Callback(function) => UnitKey::Callback(map_function(function)?),
            UnitKey::Value(path) => UnitKey::Value(change(path)?),
            _ => self.clone(),
        })
    }
}
