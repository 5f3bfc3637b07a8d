//! The typed body: what checking gives and lowering reads.

use std::ops::{Index, Range};
use std::sync::Arc;

use crate::diagnostics::Report;
use crate::form::{Form, Literal, Name, Pos};
use crate::items::{Def, FormOperation, Intrinsic, Operator};
use crate::types::{Instance, Ty};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExprId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocalId(pub u32);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Body {
    /// Each comes after those inside it and those written before it.
    pub exprs: Vec<Expr>,
    pub locals: Vec<Local>,
    /// The function itself, then each `fn` and handler clause in it. Empty if there is no body.
    pub parts: Vec<Part>,
    pub templates: Vec<Form>,
    /// The instances of generic functions that it needs.
    pub instances: Vec<(Instance, Pos)>,
    /// Those of them that are needed for a field that `each-field` visits, with its name.
    pub field_instances: Vec<(Instance, String)>,
    /// Where it first does something that only compile-time code can.
    pub uses_forms: Option<Pos>,
    pub report: Report,
}

impl Index<ExprId> for Body {
    type Output = Expr;

    fn index(&self, id: ExprId) -> &Expr {
        &self.exprs[id.0 as usize]
    }
}

impl Index<LocalId> for Body {
    type Output = Local;

    fn index(&self, id: LocalId) -> &Local {
        &self.locals[id.0 as usize]
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Part {
    pub kind: PartKind,
    pub parameters: Vec<LocalId>,
    /// The locals of the parts around it that it uses.
    pub captures: Vec<LocalId>,
    pub result: Ty,
    pub body: ExprId,
    pub has_frame_loop: bool,
    /// A hash of its forms, by which a `fn` is recognised after an edit has moved it.
    pub source: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartKind {
    Entry,
    /// A `fn` that is an `Fn`, and holds copies of what it captures.
    Anonymous,
    /// A `fn` that borrows what it captures.
    Closure,
    Handler,
    /// An expression evaluated in a stopped frame, whose locals it captures.
    Evaluation,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Local {
    pub name: Name,
    pub ty: Ty,
    pub at: Pos,
    pub kind: LocalKind,
    /// Whether the user wrote its name, rather than a macro or the compiler.
    pub written: bool,
    /// The forms, by index, that can see it.
    pub visible: Range<u32>,
    pub part: u32,
    pub used: bool,
    pub assigned: bool,
    /// Whether a pointer, a slice or a lifted part can reach it.
    pub escapes: bool,
    /// Whether it is alive across a frame loop's test.
    pub carried: bool,
    /// The place that it is another name for.
    pub alias: Option<ExprId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LocalKind {
    Variable,
    Parameter,
    /// Bound by a pattern.
    Matched,
    /// Bound by `for` or `dotimes`.
    Looped,
    /// A value that has no name but is viewed or pointed to. It lives as long as the function's call.
    Temporary,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Ty,
    pub at: Pos,
    /// How many assignments there are up to and including this expression. Equal counts mean none in between.
    pub assignments: u32,
}

/// A function and its type arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Callee {
    pub def: Def,
    pub types: Box<[Ty]>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ExprKind {
    Error,
    /// The type's zero value, which includes `()` and `nil`.
    Zero,
    /// What a place holds that is given no value: zero, but for an enum with no member of that number.
    Blank,
    /// A number, or an enum's member by its value.
    Number(Literal),
    Bool(bool),
    /// Of type `string` or `cstring`.
    String(Arc<str>),
    /// Becomes a `Number` once its enum is known.
    Keyword(Name),
    SizeOf(Ty),
    AlignOf(Ty),
    TypeInfo(Ty),

    Local(LocalId),
    Global(Def),
    Const(Def),
    /// Gives a value a place.
    Temporary(LocalId, ExprId),
    /// Of a struct, or of a union whose case is known.
    Field {
        base: ExprId,
        case: Option<u32>,
        index: u32,
    },
    Index {
        base: ExprId,
        index: ExprId,
        checked: bool,
    },
    Deref(ExprId),

    Address(ExprId),
    /// An argument that is the address of a place, taken after the other arguments have been evaluated.
    LateAddress(ExprId),
    Len(ExprId),
    Slice {
        base: ExprId,
        from: Option<ExprId>,
        to: Option<ExprId>,
    },
    Construct {
        case: Option<u32>,
        fields: Box<[(u32, ExprId)]>,
    },
    Array(Box<[ExprId]>),

    Arithmetic(Operator, ExprId, ExprId),
    /// `-` or `bit-not`.
    Unary(Operator, ExprId),
    Not(ExprId),
    Compare(Operator, Box<[ExprId]>),
    /// Runs `failure` if a `Compare` does not hold, with `operands` as a slice of pointers to what it compared.
    Insist {
        comparison: ExprId,
        operands: LocalId,
        failure: ExprId,
    },
    Logic {
        all: bool,
        operands: Box<[ExprId]>,
    },
    /// From the operand's type to this expression's.
    Convert(ExprId),

    Block(Box<[ExprId]>),
    /// Only as a statement of a block, like `Defer`.
    Let(LocalId, ExprId),
    Defer {
        body: ExprId,
        only_on_failure: bool,
    },
    Set {
        place: ExprId,
        value: ExprId,
    },
    /// `value` reads the place's old value from `current`.
    Update {
        place: ExprId,
        current: LocalId,
        value: ExprId,
    },
    If {
        arms: Box<[(ExprId, ExprId)]>,
        otherwise: Option<ExprId>,
    },
    Match {
        value: ExprId,
        arms: Box<[(Pattern, ExprId)]>,
    },
    Loop(Box<Loop>),
    Break,
    Continue,
    Return(ExprId),

    Function(Callee),
    Callback(Callee),
    CFunction(Def),
    /// A `fn`, by its part.
    Part(u32),
    Call(Callee, Box<[ExprId]>),
    /// Of an `Fn`, `CFn` or `Closure`.
    CallValue(ExprId, Box<[ExprId]>),

    Signal {
        condition: ExprId,
        is_error: bool,
    },
    /// Each handler's condition type and part.
    HandlerBind {
        handlers: Box<[(Ty, u32)]>,
        body: ExprId,
    },
    /// A `restart-case` or a `handler-case`.
    RestartCase {
        body: ExprId,
        clauses: Box<[Clause]>,
    },
    InvokeRestart {
        name: Name,
        arguments: Box<[ExprId]>,
    },

    Intrinsic(Intrinsic, Box<[ExprId]>),
    Form(FormOperation, Box<[ExprId]>),
    /// One of [`Body::templates`], and a `Form` for each of its holes.
    Template(u32, Box<[ExprId]>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Loop {
    pub test: ExprId,
    pub body: ExprId,
    /// What `dotimes` and `for` add 1 to after each round. A `while` has none.
    pub counter: Option<LocalId>,
    /// What that starts at.
    pub start: Option<ExprId>,
    pub frame: Option<FrameLoop>,
}

/// What identifies a frame loop from one version of its function to the next.
#[derive(Debug, PartialEq, Eq)]
pub struct FrameLoop {
    pub has_boundary: bool,
    pub test: u64,
    pub before: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Clause {
    pub name: Name,
    pub report: Option<Arc<str>>,
    /// Whether it belongs to a `handler-case`, and so catches its one parameter's type.
    pub catches: bool,
    pub parameters: Box<[LocalId]>,
    pub body: ExprId,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pattern {
    Any,
    Bind(LocalId),
    BindAddress(LocalId),
    /// Some of the fields of a struct or the elements of an array, each by its index.
    Parts(Box<[(u32, Pattern)]>),
    /// The bits of a number, a bool or an enum's member.
    Scalar(u64),
    String(Arc<str>),
    /// With no patterns, its fields are not looked at.
    Case(u32, Box<[Pattern]>),
    Or(Box<[Pattern]>),
}

impl Pattern {
    pub fn is_wildcard(&self) -> bool {
        matches!(
            self,
            Pattern::Any | Pattern::Bind(_) | Pattern::BindAddress(_)
        )
    }
}

impl Body {
    /// Whether it has anywhere that a transfer could go.
    pub fn has_restarts(&self) -> bool {
        self.exprs
            .iter()
            .any(|expr| matches!(expr.kind, ExprKind::RestartCase { .. }))
    }

    /// Whether an expression names memory rather than computing a value.
    pub fn is_place(&self, id: ExprId) -> bool {
        use ExprKind::*;
        matches!(
            self[id].kind,
            Local(_)
                | Global(_)
                | Const(_)
                | Temporary(..)
                | Field { .. }
                | Index { .. }
                | Deref(_)
        )
    }

    /// The outermost expression whose own bytes hold the place `id`: not behind a pointer, slice or `Vec`.
    pub fn root(&self, mut id: ExprId) -> ExprId {
        loop {
            id = match self[id].kind {
                ExprKind::Field { base, .. } => base,
                ExprKind::Index { base, .. }
                    if matches!(self[base].ty.kind(), crate::types::TyKind::Array(..)) =>
                {
                    base
                }
                _ => return id,
            };
        }
    }

    /// The local whose own bytes hold the place `id`.
    pub fn root_local(&self, id: ExprId) -> Option<LocalId> {
        match self[self.root(id)].kind {
            ExprKind::Local(local) | ExprKind::Temporary(local, _) => Some(local),
            _ => None,
        }
    }
}
