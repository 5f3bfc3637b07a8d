//! The names that the compiler itself defines.

use std::sync::LazyLock;

use ustr::UstrMap;

use crate::form::Name;
use crate::types::Ty;

macro_rules! words {
    ($(#[$doc:meta])* $kind:ident { $($variant:ident = $name:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $kind { $($variant,)* }

        impl $kind {
            pub const ALL: &[$kind] = &[$($kind::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $($kind::$variant => $name,)* }
            }
        }
    };
}

words! {
    /// Forms with rules of their own. Those up to `InvokeRestart` bind or direct control, and cannot be shadowed.
    Special {
        Let = "let",
        Fn = "fn",
        Do = "do",
        If = "if",
        When = "when",
        Cond = "cond",
        And = "and",
        Or = "or",
        Not = "not",
        While = "while",
        Dotimes = "dotimes",
        For = "for",
        ForPtr = "for-ptr",
        Break = "break",
        Continue = "continue",
        Return = "return",
        Defer = "defer",
        Errdefer = "errdefer",
        Match = "match",
        Some = "some",
        Try = "try",
        HandlerBind = "handler-bind",
        HandlerCase = "handler-case",
        RestartCase = "restart-case",
        InvokeRestart = "invoke-restart",
        MatchPtr = "match-ptr",
        FindRestart = "find-restart",
        Signal = "signal",
        Error = "error",
        Set = "set",
        Inc = "inc",
        Dec = "dec",
        Update = "update",
        At = "at",
        Len = "len",
        Slice = "slice",
        Addr = "addr",
        Deref = "deref",
        The = "the",
        Cast = "cast",
        Zeroed = "zeroed",
        SizeOf = "size-of",
        CountOf = "count-of",
        NameOf = "name-of",
    }
}

words! {
    Operator {
        Add = "+",
        Subtract = "-",
        Multiply = "*",
        Divide = "/",
        Remainder = "%",
        BitAnd = "bit-and",
        BitOr = "bit-or",
        BitXor = "bit-xor",
        BitNot = "bit-not",
        ShiftLeft = "<<",
        ShiftRight = ">>",
        Equal = "=",
        NotEqual = "!=",
        Less = "<",
        LessOrEqual = "<=",
        Greater = ">",
        GreaterOrEqual = ">=",
    }
}

words! {
    /// Forms for code that works on any type. Those from `TypeInfo` on are the library's alone, and
    /// `runtime/core/README.md` describes them.
    Intrinsic {
        TypeCase = "type-case",
        TypeError = "type-error",
        TypeName = "type-name",
        EachField = "each-field",
        EachFieldPtr = "each-field-ptr",
        EachCase = "each-case",
        IsDevBuild = "dev-build?",
        TypeInfo = "type-info",
        AlignOf = "align-of",
        CaseName = "case-name",
        CaseIndex = "case-index",
        Offset = "offset",
        Address = "address",
        SliceFrom = "slice-from",
        DataOf = "data-of",
        Reinterpret = "reinterpret",
        Closure = "closure",
        IsWasm = "wasm?",
        IsCompileTime = "compile-time?",
        HandlesSignals = "handles-signals?",
        HasThreads = "has-threads?",
        AtomicLoad = "atomic-load",
        AtomicAdd = "atomic-add",
        AtomicSwap = "atomic-swap",
        AtomicCompareSwap = "atomic-compare-swap",
        Pause = "spin-pause",
        InParallel = "in-parallel",
        Context = "context",
        Attention = "attention",
        Transfer = "transfer",
        OutOfLine = "out-of-line",
        Unlikely = "unlikely",
        Insist = "insist",
        WithPlace = "with-place",
        Blank = "blank",
        IsBlankZero = "blank-is-zero?",
    }
}

words! {
    /// What compile-time code can do with forms. The last few have no name in Flan: templates use them.
    FormOperation {
        IsList = "list?",
        IsVector = "vector?",
        IsSymbol = "symbol?",
        IsKeyword = "keyword?",
        IsInt = "int?",
        IsString = "string?",
        Items = "form-items",
        Name = "form-name",
        Int = "form-int",
        String = "form-string",
        Text = "form-text",
        Symbol = "symbol",
        SymbolIn = "symbol-in",
        Gensym = "gensym",
        Error = "macro-error",
        FromSigned = "form from signed",
        FromUnsigned = "form from unsigned",
        FromFloat = "form from float",
        FromBool = "form from bool",
        FromString = "form from string",
        FromForms = "form from forms",
        Instantiate = "form from template",
    }
}

words! {
    /// Words that mean something only in a type. Those from `Code` on are the library's alone.
    TypeWord {
        Ptr = "Ptr",
        Fn = "Fn",
        CFn = "CFn",
        Closure = "Closure",
        Place = "Place",
        AnyPlace = "Place?",
        Code = "Code",
        CLong = "CLong",
        CSize = "CSize",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    Special(Special),
    Operator(Operator),
    Intrinsic(Intrinsic),
    Form(FormOperation),
    Type(Ty),
    TypeWord(TypeWord),
    /// `None` and `Some`, by index.
    OptionCase(u32),
    ResultCase(u32),
    /// `defn` and its kin.
    Definition,
    /// Unlike those, it is no reserved name.
    Defop,
}

static BUILTINS: LazyLock<UstrMap<Builtin>> = LazyLock::new(|| {
    let definitions = [
        "defn",
        "defn-",
        "defmacro",
        "defconst",
        "defvar",
        "defalias",
        "defstruct",
        "defunion",
        "defenum",
    ];
    let cases = [
        ("defop", Builtin::Defop),
        ("None", Builtin::OptionCase(0)),
        ("Some", Builtin::OptionCase(1)),
    ];
    let all = (cases.into_iter().chain([
        ("Ok", Builtin::ResultCase(0)),
        ("Err", Builtin::ResultCase(1)),
    ]))
    .chain(
        definitions
            .into_iter()
            .chain(["deftest", "extern"])
            .map(|name| (name, Builtin::Definition)),
    )
    .chain(
        Special::ALL
            .iter()
            .map(|&word| (word.name(), Builtin::Special(word))),
    )
    .chain(
        Operator::ALL
            .iter()
            .map(|&word| (word.name(), Builtin::Operator(word))),
    )
    .chain(
        Intrinsic::ALL
            .iter()
            .map(|&word| (word.name(), Builtin::Intrinsic(word))),
    )
    .chain(
        FormOperation::ALL
            .iter()
            .map(|&word| (word.name(), Builtin::Form(word))),
    )
    .chain(
        TypeWord::ALL
            .iter()
            .map(|&word| (word.name(), Builtin::TypeWord(word))),
    )
    .chain(
        Ty::PRIMITIVES
            .iter()
            .map(|&(name, ty)| (name, Builtin::Type(ty))),
    );
    all.filter(|(name, _)| !name.contains(' '))
        .map(|(name, builtin)| (name.into(), builtin))
        .collect()
});

impl Operator {
    /// Whether `defop` can give it to a struct.
    pub fn can_be_defined(self) -> bool {
        self as u8 <= Operator::Divide as u8
    }
}

impl Builtin {
    pub fn named(name: Name) -> Option<Builtin> {
        BUILTINS.get(&name).copied()
    }

    /// Every builtin that users can name, in no particular order.
    pub fn public() -> impl Iterator<Item = (Name, Builtin)> {
        BUILTINS
            .iter()
            .map(|(&name, &builtin)| (name, builtin))
            .filter(|(_, builtin)| !builtin.is_library_only())
    }

    /// Whether nothing may take its name.
    pub fn is_reserved(self) -> bool {
        match self {
            Builtin::Special(special) => special as u8 <= Special::InvokeRestart as u8,
            Builtin::Operator(_) | Builtin::Definition => true,
            _ => false,
        }
    }

    pub fn is_library_only(self) -> bool {
        match self {
            Builtin::TypeWord(word) => word as u8 >= TypeWord::Code as u8,
            Builtin::Intrinsic(word) => word as u8 >= Intrinsic::TypeInfo as u8,
            Builtin::Form(operation) => operation == FormOperation::SymbolIn,
            _ => false,
        }
    }
}

/// Whether a name is one of the library's macros that direct control, and so is reserved like a special form.
pub fn is_control_macro(name: &str) -> bool {
    matches!(name, "unless" | "if-let" | "when-let" | "while-let")
}
