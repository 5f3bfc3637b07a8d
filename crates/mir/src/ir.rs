//! The data of MIR.

use flan_abi::{Symbol, UnitKey};

use crate::debug::{Line, Origin};
use crate::frames::Record;

macro_rules! index_types {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

index_types! {
    /// A variable that holds one scalar.
    Var,
    /// A piece of the stack frame, aligned to 8 bytes.
    Slot,
    BlockId,
    /// An entry of [`Unit::symbols`].
    SymbolId,
}

/// One function of the source, for one set of type arguments, with the parts lifted out of it. Part 0 is its entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Unit {
    pub key: UnitKey,
    /// What a profiler or debugger calls it.
    pub name: String,
    pub parts: Vec<Function>,
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    pub parameters: Vec<(Var, Passing)>,
    /// Two only for a struct that C returns in registers.
    pub results: Vec<Scalar>,
    pub vars: Vec<Scalar>,
    /// The size of each slot.
    pub slots: Vec<u32>,
    /// Block 0 is the entry, and nothing jumps to it.
    pub blocks: Vec<Block>,
    /// Only its own unit calls it, so it need not be kept.
    pub is_private: bool,
    /// Never to be inlined.
    pub out_of_line: bool,
    /// Optimised for size, which is also quicker to compile.
    pub is_compact: bool,
    /// Not worth optimising. See [`crate::rarity`].
    pub is_rare: bool,
    /// In a dev function, until [`crate::frames`] has spelled it out.
    pub record: Option<Record>,
    /// In the user's code, with `--debug`.
    pub origin: Option<Box<Origin>>,
}

/// A bool is an `I8`. A pointer takes 8 bytes in memory on every target, so that layouts never differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
    Ptr,
}

impl Scalar {
    pub fn size(self) -> u32 {
        match self {
            Scalar::I8 => 1,
            Scalar::I16 => 2,
            Scalar::I32 | Scalar::F32 => 4,
            Scalar::I64 | Scalar::F64 | Scalar::Ptr => 8,
        }
    }

    pub fn bits(self) -> u32 {
        self.size() * 8
    }

    pub fn is_float(self) -> bool {
        matches!(self, Scalar::F32 | Scalar::F64)
    }

    /// Keeps the low bits of `value` that this type has.
    pub fn truncate(self, value: u64) -> u64 {
        value & (u64::MAX >> (64 - self.bits()))
    }

    /// Reads the low bits of `value` as a signed number.
    pub fn sign_extend(self, value: u64) -> i64 {
        let unused = 64 - self.bits();
        ((value << unused) as i64) >> unused
    }
}

/// How an argument or parameter crosses a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Passing {
    Plain,
    /// A narrow integer that C expects to be widened.
    SignExtended,
    ZeroExtended,
    /// A pointer to this many bytes, which C takes as a copy on the stack.
    OnStack(u32),
    /// A pointer to this many bytes, which nothing changes during the call and the callee does not keep.
    Borrowed(u32),
    /// A pointer to this many bytes for the result, which nothing else can reach.
    Result(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    pub instructions: Vec<Instruction>,
    pub end: Terminator,
    /// Reached only on a failure, a transfer or an interruption.
    pub cold: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Var(Var),
    Slot(Slot),
    Symbol(SymbolId),
    /// The code of a part of this unit.
    Part(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Base,
    pub offset: u32,
}

impl Address {
    pub fn plus(self, offset: u32) -> Address {
        Address {
            base: self.base,
            offset: self.offset + offset,
        }
    }
}

impl From<Base> for Address {
    fn from(base: Base) -> Address {
        Address { base, offset: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Var(Var),
    /// The bits of a value, with no others set.
    Const(Scalar, u64),
    Address(Address),
}

impl Operand {
    pub const NULL: Operand = Operand::Const(Scalar::Ptr, 0);

    pub fn int(scalar: Scalar, value: i64) -> Operand {
        Operand::Const(scalar, scalar.truncate(value as u64))
    }
}

impl From<Var> for Operand {
    fn from(var: Var) -> Operand {
        Operand::Var(var)
    }
}

impl From<Address> for Operand {
    fn from(address: Address) -> Operand {
        match address {
            Address {
                base: Base::Var(var),
                offset: 0,
            } => Operand::Var(var),
            _ => Operand::Address(address),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Of a float.
    Negate,
    Sqrt,
    Abs,
    /// Between integers of any widths. A narrowing truncates.
    SignExtend,
    ZeroExtend,
    SignedToFloat,
    UnsignedToFloat,
    /// Truncating and saturating; NaN gives 0.
    FloatToSigned,
    FloatToUnsigned,
    FloatToFloat,
    /// Between scalars of one size.
    Reinterpret,
    /// Of a pointer, in a dev build: an `I64` of all ones, or 0 if it leads to dead memory. Only a call changes that.
    LiveMask,
}

/// The first four work on floats too, where `Divide` is the only division.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    DivideUnsigned,
    RemainderUnsigned,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
}

/// On floats, only `NotEqual` holds for a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Below,
    BelowOrEqual,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Instruction {
    Move(Var, Operand),
    Unary(Var, Unary, Operand),
    Binary(Var, Binary, Operand, Operand),
    Compare(Var, Comparison, Operand, Operand),
    Load(Var, Address),
    /// A load of a flag that another thread or a signal handler writes.
    LoadVolatile(Var, Address),
    Store(Address, Operand),
    /// A store that another thread reads. It is made after all that comes before it, but is no fence.
    Publish(Address, Operand),
    Atomic(Box<Atomic>),
    /// Tells the processor that this is a loop which waits for another thread.
    Pause,
    StackPointer(Var),
    /// `base + index * stride`, where the index is an `I64`.
    Index {
        to: Var,
        base: Address,
        index: Operand,
        stride: u32,
    },
    /// The two ranges are the same or do not overlap.
    Copy {
        to: Address,
        from: Address,
        size: u32,
    },
    Zero {
        to: Address,
        size: u32,
    },
    Call(Box<Call>),
    /// Where the rest of the block comes from. Only in a function that has an origin.
    Line(Line),
}

/// A sequentially consistent operation on an integer, which gives the value that it found.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Atomic {
    pub to: Var,
    pub op: AtomicOp,
    pub at: Address,
    pub operands: Vec<Operand>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Load,
    Add,
    Swap,
    /// Its operands are the value expected and the new one.
    CompareSwap,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub callee: Callee,
    pub arguments: Vec<(Operand, Passing)>,
    pub results: Vec<Var>,
    /// For a variadic C function, how many arguments are fixed.
    pub fixed: Option<u32>,
    /// Where to go if the context, which is the first argument, shows a transfer afterwards.
    pub landing: Option<BlockId>,
    /// In a dev function, the site to record first.
    pub site: Option<u32>,
    /// In a dev function, until [`crate::frames`] has spelled it out: it is to C that may take any time, during which
    /// the thread counts as held. Its landing is for a transfer that the agent starts meanwhile.
    pub goes_outside: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    Direct(Operand),
    /// The code that this cell holds once the arguments have been evaluated.
    Cell(SymbolId),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Terminator {
    Jump(BlockId),
    /// To the first block unless the `I8` is 0.
    Branch(Operand, BlockId, BlockId),
    /// The values are distinct.
    Switch(Operand, Vec<(u64, BlockId)>, BlockId),
    Return(Vec<Operand>),
    /// Returns with a transfer in progress. The results are not looked at.
    Transfer,
    Unreachable,
}
