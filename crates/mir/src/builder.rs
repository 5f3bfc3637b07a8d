//! Writes a function one instruction at a time.

use crate::*;

/// A function being written, and the block that instructions go to.
///
/// After a terminator there is no current block, and instructions are dropped until the next [`Builder::enter`]. So
/// code after a `return` needs no special care.
#[derive(Debug)]
pub struct Builder {
    pub function: Function,
    current: Option<BlockId>,
    /// Which blocks something jumps to.
    reached: Vec<bool>,
    /// How many calls have been written outside cold blocks.
    pub calls: u32,
    /// Where the next instruction comes from, for a debugger.
    pub line: Option<debug::Line>,
    /// The last line that was written, and its block.
    written_line: Option<(BlockId, debug::Line)>,
}

impl Default for Builder {
    fn default() -> Builder {
        let mut builder = Builder {
            function: Function::default(),
            current: None,
            reached: Vec::new(),
            calls: 0,
            line: None,
            written_line: None,
        };
        builder.current = Some(builder.block());
        builder.reached[0] = true;
        builder
    }
}

impl Builder {
    pub fn var(&mut self, scalar: Scalar) -> Var {
        self.function.new_var(scalar)
    }

    pub fn parameter(&mut self, scalar: Scalar, passing: Passing) -> Var {
        let var = self.var(scalar);
        self.function.parameters.push((var, passing));
        var
    }

    pub fn slot(&mut self, size: u32) -> Address {
        self.function.new_slot(size)
    }

    /// A new block, cold if the current one is.
    pub fn block(&mut self) -> BlockId {
        self.block_with(
            self.current
                .is_some_and(|id| self.function.blocks[id.index()].cold),
        )
    }

    pub fn block_with(&mut self, cold: bool) -> BlockId {
        self.function.blocks.push(Block {
            instructions: Vec::new(),
            end: Terminator::Unreachable,
            cold,
        });
        self.reached.push(false);
        BlockId(self.function.blocks.len() as u32 - 1)
    }

    pub fn current(&self) -> Option<BlockId> {
        self.current
    }

    /// Goes on in `block`, or nowhere if nothing jumps to it. Says which.
    pub fn enter(&mut self, block: BlockId) -> bool {
        self.current = self.reached[block.index()].then_some(block);
        self.current.is_some()
    }

    /// Goes back to a block that was left unfinished, as [`Builder::current`] gave it.
    pub fn return_to(&mut self, block: Option<BlockId>) {
        self.current = block;
    }

    /// Says that a jump to `block` will be written later.
    pub fn will_reach(&mut self, block: BlockId) {
        self.reached[block.index()] = true;
    }

    fn write_line(&mut self) {
        if let Some(now @ (block, line)) = self.current.zip(self.line)
            && self.written_line.replace(now) != Some(now)
        {
            self.function.blocks[block.index()]
                .instructions
                .push(Instruction::Line(line));
        }
    }

    pub fn push(&mut self, instruction: Instruction) {
        let Some(block) = self.current else { return };
        self.write_line();
        if let Instruction::Call(call) = &instruction {
            self.calls += u32::from(!self.function.blocks[block.index()].cold);
            if let Some(landing) = call.landing {
                self.will_reach(landing);
            }
        }
        self.function.blocks[block.index()]
            .instructions
            .push(instruction);
    }

    pub fn end(&mut self, end: Terminator) {
        // A jump joins paths, so the line in hand may be from a branch that was not taken.
        if !matches!(end, Terminator::Jump(_)) {
            self.write_line();
        }
        if let Some(block) = self.current.take() {
            end.targets(|target| self.reached[target.index()] = true);
            self.function.blocks[block.index()].end = end;
        }
    }

    pub fn jump(&mut self, to: BlockId) {
        self.end(Terminator::Jump(to));
    }

    pub fn branch(&mut self, condition: Operand, yes: BlockId, no: BlockId) {
        self.end(match condition {
            Operand::Const(_, value) => Terminator::Jump(if value != 0 { yes } else { no }),
            _ => Terminator::Branch(condition, yes, no),
        });
    }

    /// Goes to `otherwise` unless `condition` holds, and on in a new block if it does.
    pub fn require(&mut self, condition: Operand, otherwise: BlockId) {
        let next = self.block();
        self.branch(condition, next, otherwise);
        self.enter(next);
    }

    pub fn scalar(&self, operand: Operand) -> Scalar {
        self.function.scalar(operand)
    }

    fn define(&mut self, scalar: Scalar, instruction: impl FnOnce(Var) -> Instruction) -> Var {
        let to = self.var(scalar);
        self.push(instruction(to));
        to
    }

    pub fn assign(&mut self, to: Var, value: Operand) {
        self.push(Instruction::Move(to, value));
    }

    /// The value in a variable of its own.
    pub fn snapshot(&mut self, value: Operand) -> Var {
        self.define(self.scalar(value), |to| Instruction::Move(to, value))
    }

    pub fn unary(&mut self, op: Unary, scalar: Scalar, value: Operand) -> Operand {
        match (op, value) {
            (Unary::SignExtend | Unary::ZeroExtend | Unary::Reinterpret, _)
                if self.scalar(value) == scalar =>
            {
                value
            }
            (Unary::SignExtend, Operand::Const(from, bits)) => {
                Operand::int(scalar, from.sign_extend(bits))
            }
            (Unary::ZeroExtend, Operand::Const(_, bits)) => Operand::int(scalar, bits as i64),
            _ => self
                .define(scalar, |to| Instruction::Unary(to, op, value))
                .into(),
        }
    }

    pub fn binary(&mut self, op: Binary, a: Operand, b: Operand) -> Operand {
        if let (Operand::Const(scalar, a), Operand::Const(_, b)) = (a, b)
            && !scalar.is_float()
        {
            return Operand::Const(scalar, interpreter::binary(op, scalar, a, b));
        }
        self.define(self.scalar(a), |to| Instruction::Binary(to, op, a, b))
            .into()
    }

    pub fn compare(&mut self, op: Comparison, a: Operand, b: Operand) -> Operand {
        if let (Operand::Const(scalar, a), Operand::Const(_, b)) = (a, b) {
            return Operand::Const(Scalar::I8, interpreter::compare(op, scalar, a, b).into());
        }
        self.define(Scalar::I8, |to| Instruction::Compare(to, op, a, b))
            .into()
    }

    pub fn load(&mut self, scalar: Scalar, from: Address) -> Operand {
        self.define(scalar, |to| Instruction::Load(to, from)).into()
    }

    pub fn load_volatile(&mut self, scalar: Scalar, from: Address) -> Operand {
        self.define(scalar, |to| Instruction::LoadVolatile(to, from))
            .into()
    }

    /// The address that is stored at `from`.
    pub fn load_address(&mut self, from: Address) -> Address {
        let pointer = self.load(Scalar::Ptr, from);
        self.pointee(pointer)
    }

    /// What a pointer points at.
    pub fn pointee(&mut self, pointer: Operand) -> Address {
        match pointer {
            Operand::Var(var) => Base::Var(var).into(),
            Operand::Address(address) => address,
            Operand::Const(..) => Base::Var(self.snapshot(pointer)).into(),
        }
    }

    pub fn store(&mut self, to: Address, value: impl Into<Operand>) {
        self.push(Instruction::Store(to, value.into()));
    }

    pub fn index(&mut self, base: Address, index: Operand, stride: u32) -> Address {
        if let Operand::Const(_, index) = index
            && let Some(offset) = index.checked_mul(stride.into())
            && offset.saturating_add(base.offset.into()) < 1 << 30
        {
            return base.plus(offset as u32);
        }
        Base::Var(self.define(Scalar::Ptr, |to| Instruction::Index {
            to,
            base,
            index,
            stride,
        }))
        .into()
    }

    pub fn copy(&mut self, to: Address, from: Address, size: u32) {
        if size > 0 && to != from {
            self.push(Instruction::Copy { to, from, size });
        }
    }

    pub fn zero(&mut self, to: Address, size: u32) {
        if size > 0 {
            self.push(Instruction::Zero { to, size });
        }
    }
}

impl Call {
    /// A call with plain arguments, which cannot transfer.
    pub fn new(
        callee: Callee,
        arguments: impl IntoIterator<Item = Operand>,
        results: Vec<Var>,
    ) -> Call {
        let arguments = arguments
            .into_iter()
            .map(|argument| (argument, Passing::Plain))
            .collect();
        Call {
            callee,
            arguments,
            results,
            fixed: None,
            landing: None,
            goes_outside: false,
            site: None,
        }
    }

    /// All but the variadic ones.
    pub fn fixed_arguments(&self) -> impl Iterator<Item = Operand> {
        self.arguments
            .iter()
            .take(self.fixed.map_or(usize::MAX, |fixed| fixed as usize))
            .map(|&(operand, _)| operand)
    }
}

impl From<Call> for Instruction {
    fn from(call: Call) -> Instruction {
        Instruction::Call(Box::new(call))
    }
}
