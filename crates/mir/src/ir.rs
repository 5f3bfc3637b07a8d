//! The data of MIR.

use flan_protocol::{Key, Symbol};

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
    pub key: Key,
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
    /// In a dev function, until [`crate::frames`] has spelled it out.
    pub record: Option<Record>,
}

/// How a dev function's locals appear in its frame record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Record {
    pub slot: Slot,
    /// The function's site table.
    pub sites: SymbolId,
    pub locals: Vec<RecordedLocal>,
    /// For each site, 1 plus the innermost of `locals` that is in scope there, or 0.
    pub scopes: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RecordedLocal {
    /// Its slot and its offset in the record, unless it is boxed.
    pub place: Option<(Slot, u32)>,
    /// 1 plus the local that was innermost before it, or 0.
    pub outer: u32,
    pub escapes: bool,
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
        Address { base: self.base, offset: self.offset + offset }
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
            Address { base: Base::Var(var), offset: 0 } => Operand::Var(var),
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
    /// A load of something that another thread or a signal handler writes.
    LoadVolatile(Var, Address),
    Store(Address, Operand),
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
    /// The code from here on comes from this line and column. Only with `--debug`.
    Line(u32, u32),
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

impl Function {
    pub fn scalar(&self, operand: Operand) -> Scalar {
        match operand {
            Operand::Var(var) => self.vars[var.index()],
            Operand::Const(scalar, _) => scalar,
            Operand::Address(_) => Scalar::Ptr,
        }
    }

    pub fn new_var(&mut self, scalar: Scalar) -> Var {
        self.vars.push(scalar);
        Var(self.vars.len() as u32 - 1)
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.blocks.iter().flat_map(|block| &block.instructions).filter_map(|instruction| match instruction {
            Instruction::Call(call) => Some(&**call),
            _ => None,
        })
    }

    /// For each variable that is assigned once and used only later in that same block, the index there of its last
    /// use. A backend needs no memory for these.
    pub fn block_locals(&self) -> Vec<Option<u32>> {
        const UNSEEN: usize = usize::MAX;
        const SHARED: usize = usize::MAX - 1;
        let mut homes = vec![(UNSEEN, 0); self.vars.len()];
        for (id, block) in self.blocks.iter().enumerate() {
            let read = |homes: &mut [(usize, u32)], operand: Operand, index: usize| {
                if let Some(Base::Var(var)) = operand.base() {
                    homes[var.index()] = (if homes[var.index()].0 == id { id } else { SHARED }, index as u32);
                }
            };
            for (index, instruction) in block.instructions.iter().enumerate() {
                instruction.inputs(|operand| read(&mut homes, operand, index));
                if let Instruction::Call(call) = instruction
                    && call.landing.is_some()
                {
                    // The context is read again afterwards.
                    read(&mut homes, call.arguments[0].0, index + 1);
                }
                for var in instruction.results() {
                    homes[var.index()] = (if homes[var.index()].0 == UNSEEN { id } else { SHARED }, index as u32);
                }
            }
            block.end.operands().iter().for_each(|&operand| read(&mut homes, operand, block.instructions.len()));
        }
        self.parameters.iter().for_each(|parameter| homes[parameter.0.index()].0 = SHARED);
        homes.into_iter().map(|(block, last)| (block != SHARED).then_some(last)).collect()
    }

    /// Which blocks can be reached from the entry.
    pub fn reachable(&self) -> Vec<bool> {
        let mut reached = vec![false; self.blocks.len()];
        let mut waiting = vec![BlockId(0)];
        while let Some(id) = waiting.pop() {
            if !std::mem::replace(&mut reached[id.index()], true) {
                self.blocks[id.index()].successors(|next| waiting.push(next));
            }
        }
        reached
    }
}

impl Block {
    /// Visits every block that can follow this one, landings included.
    pub fn successors(&self, mut visit: impl FnMut(BlockId)) {
        for instruction in &self.instructions {
            if let Instruction::Call(call) = instruction {
                call.landing.into_iter().for_each(&mut visit);
            }
        }
        self.end.targets(visit);
    }
}

impl Terminator {
    pub fn targets(&self, mut visit: impl FnMut(BlockId)) {
        match self {
            Terminator::Jump(to) => visit(*to),
            Terminator::Branch(_, yes, no) => [*yes, *no].into_iter().for_each(visit),
            Terminator::Switch(_, cases, other) => cases.iter().map(|case| case.1).chain([*other]).for_each(visit),
            Terminator::Return(_) | Terminator::Transfer | Terminator::Unreachable => {}
        }
    }

    pub fn operands(&self) -> &[Operand] {
        match self {
            Terminator::Branch(value, ..) | Terminator::Switch(value, ..) => std::slice::from_ref(value),
            Terminator::Return(values) => values,
            Terminator::Jump(_) | Terminator::Transfer | Terminator::Unreachable => &[],
        }
    }

    pub fn operands_mut(&mut self) -> &mut [Operand] {
        match self {
            Terminator::Branch(value, ..) | Terminator::Switch(value, ..) => std::slice::from_mut(value),
            Terminator::Return(values) => values,
            Terminator::Jump(_) | Terminator::Transfer | Terminator::Unreachable => &mut [],
        }
    }
}

impl Instruction {
    /// The variables that this assigns.
    pub fn results(&self) -> &[Var] {
        use Instruction::*;
        match self {
            Move(to, _) | Unary(to, ..) | Binary(to, ..) | Compare(to, ..) => std::slice::from_ref(to),
            Load(to, _) | LoadVolatile(to, _) | Index { to, .. } => std::slice::from_ref(to),
            Call(call) => &call.results,
            Store(..) | Copy { .. } | Zero { .. } | Line(..) => &[],
        }
    }

    /// Visits everything that this reads.
    pub fn inputs(&self, mut visit: impl FnMut(Operand)) {
        use Instruction::*;
        match *self {
            Move(_, a) | Unary(_, _, a) => visit(a),
            Binary(_, _, a, b) | Compare(_, _, a, b) => [a, b].into_iter().for_each(visit),
            Load(_, at) | LoadVolatile(_, at) | Zero { to: at, .. } => visit(at.into()),
            Store(at, value) | Index { base: at, index: value, .. } => [at.into(), value].into_iter().for_each(visit),
            Copy { to, from, .. } => [to.into(), from.into()].into_iter().for_each(visit),
            Call(ref call) => {
                visit(match call.callee {
                    Callee::Direct(code) => code,
                    Callee::Cell(cell) => Address::from(Base::Symbol(cell)).into(),
                });
                call.arguments.iter().for_each(|argument| visit(argument.0));
            }
            Line(..) => {}
        }
    }

    /// Replaces every address that this reads. A variable counts as the address that it holds.
    pub fn rewrite_inputs(&mut self, rewrite: &impl Fn(Address) -> Address) {
        use Instruction::*;
        match self {
            Move(_, a) | Unary(_, _, a) => a.rewrite(rewrite),
            Binary(_, _, a, b) | Compare(_, _, a, b) => [a, b].into_iter().for_each(|x| x.rewrite(rewrite)),
            Load(_, at) | LoadVolatile(_, at) | Zero { to: at, .. } => *at = rewrite(*at),
            Store(at, value) | Index { base: at, index: value, .. } => {
                *at = rewrite(*at);
                value.rewrite(rewrite);
            }
            Copy { to, from, .. } => (*to, *from) = (rewrite(*to), rewrite(*from)),
            Call(call) => {
                if let Callee::Direct(code) = &mut call.callee {
                    code.rewrite(rewrite);
                }
                call.arguments.iter_mut().for_each(|argument| argument.0.rewrite(rewrite));
            }
            Line(..) => {}
        }
    }
}

impl Operand {
    /// Where this is based, if it is a variable or an address.
    pub fn base(self) -> Option<Base> {
        match self {
            Operand::Var(var) => Some(Base::Var(var)),
            Operand::Address(address) => Some(address.base),
            Operand::Const(..) => None,
        }
    }

    pub fn rewrite(&mut self, rewrite: &impl Fn(Address) -> Address) {
        *self = match *self {
            Operand::Var(var) => rewrite(Base::Var(var).into()).into(),
            Operand::Address(address) => rewrite(address).into(),
            constant => constant,
        };
    }
}
