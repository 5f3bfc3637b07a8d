//! The stable code of each diagnostic. `docs/diagnostics.md` explains them, and a test keeps it complete.

macro_rules! codes {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Code { $($variant,)* }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Code::$variant => $name,)* }
            }
        }
    };
}

codes! {
    Syntax = "syntax",
    Limit = "limit",
    UnknownName = "unknown-name",
    UnknownField = "unknown-field",
    TypeMismatch = "type-mismatch",
    Arity = "arity",
    LiteralOutOfRange = "literal-out-of-range",
    DuplicateDefinition = "duplicate-definition",
    PrivateName = "private-name",
    ImportNotFound = "import-not-found",
    RecursiveType = "recursive-type",
    MacroError = "macro-error",
    ReturnInRestartCase = "return-in-restart-case",
    ReturnInHandlerBind = "return-in-handler-bind",
    ReturnInHandler = "return-in-handler",
    ReturnInDefer = "return-in-defer",
    InvokeRestartInDefer = "invoke-restart-in-defer",
    DuplicateRestart = "duplicate-restart",
    ClosureEscapes = "closure-escapes",
    CapturesTooLarge = "captures-too-large",
    ReadOnly = "read-only",
    NonExhaustiveMatch = "non-exhaustive-match",
    ConstantPattern = "constant-pattern",
    MisplacedForm = "misplaced-form",
    NotAValue = "not-a-value",
    CannotInfer = "cannot-infer",
    ReservedName = "reserved-name",
    ConstantError = "constant-error",
    CyclicDefinition = "cyclic-definition",
    CompileTimeOnly = "compile-time-only",
    BadMain = "bad-main",
    CBoundary = "c-boundary",
    MissingCFunction = "missing-c-function",
    LinkError = "link-error",
    UnsupportedOnTarget = "unsupported-on-target",
    EscapingLocal = "escaping-local",
    UnusedLocal = "unused-local",
    UnusedImport = "unused-import",
    UnreachableCode = "unreachable-code",
    IgnoredResult = "ignored-result",
}
