//! Walking and rewriting MIR.

use crate::*;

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

    pub fn new_slot(&mut self, size: u32) -> Address {
        self.slots.push(size.next_multiple_of(8));
        Base::Slot(Slot(self.slots.len() as u32 - 1)).into()
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.blocks
            .iter()
            .flat_map(|block| &block.instructions)
            .filter_map(|instruction| match instruction {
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
                    homes[var.index()] = (
                        if homes[var.index()].0 == id {
                            id
                        } else {
                            SHARED
                        },
                        index as u32,
                    );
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
                    homes[var.index()] = (
                        if homes[var.index()].0 == UNSEEN {
                            id
                        } else {
                            SHARED
                        },
                        index as u32,
                    );
                }
            }
            for &operand in block.end.operands() {
                read(&mut homes, operand, block.instructions.len());
            }
        }
        for (var, _) in &self.parameters {
            homes[var.index()].0 = SHARED;
        }
        homes
            .into_iter()
            .map(|(block, last)| (block != SHARED).then_some(last))
            .collect()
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
            if let Instruction::Call(call) = instruction
                && let Some(landing) = call.landing
            {
                visit(landing);
            }
        }
        self.end.targets(visit);
    }
}

impl Terminator {
    pub fn targets(&self, mut visit: impl FnMut(BlockId)) {
        match self {
            Terminator::Jump(to) => visit(*to),
            Terminator::Branch(_, yes, no) => {
                visit(*yes);
                visit(*no);
            }
            Terminator::Switch(_, cases, other) => {
                for &(_, to) in cases {
                    visit(to);
                }
                visit(*other);
            }
            Terminator::Return(_) | Terminator::Transfer | Terminator::Unreachable => {}
        }
    }

    pub fn retarget(&mut self, change: impl Fn(BlockId) -> BlockId) {
        match self {
            Terminator::Jump(to) => *to = change(*to),
            Terminator::Branch(_, yes, no) => {
                *yes = change(*yes);
                *no = change(*no);
            }
            Terminator::Switch(_, cases, other) => {
                for to in cases.iter_mut().map(|(_, to)| to).chain([other]) {
                    *to = change(*to);
                }
            }
            Terminator::Return(_) | Terminator::Transfer | Terminator::Unreachable => {}
        }
    }

    pub fn operands(&self) -> &[Operand] {
        match self {
            Terminator::Branch(value, ..) | Terminator::Switch(value, ..) => {
                std::slice::from_ref(value)
            }
            Terminator::Return(values) => values,
            Terminator::Jump(_) | Terminator::Transfer | Terminator::Unreachable => &[],
        }
    }

    pub fn operands_mut(&mut self) -> &mut [Operand] {
        match self {
            Terminator::Branch(value, ..) | Terminator::Switch(value, ..) => {
                std::slice::from_mut(value)
            }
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
            Move(to, _) | Unary(to, ..) | Binary(to, ..) | Compare(to, ..) => {
                std::slice::from_ref(to)
            }
            Load(to, _) | LoadVolatile(to, _) | Index { to, .. } | StackPointer(to) => {
                std::slice::from_ref(to)
            }
            Atomic(atomic) => std::slice::from_ref(&atomic.to),
            Call(call) => &call.results,
            Store(..) | Copy { .. } | Zero { .. } | Line(..) | Publish(..) | Pause => &[],
        }
    }

    pub fn results_mut(&mut self) -> &mut [Var] {
        use Instruction::*;
        match self {
            Move(to, _) | Unary(to, ..) | Binary(to, ..) | Compare(to, ..) => {
                std::slice::from_mut(to)
            }
            Load(to, _) | LoadVolatile(to, _) | Index { to, .. } | StackPointer(to) => {
                std::slice::from_mut(to)
            }
            Atomic(atomic) => std::slice::from_mut(&mut atomic.to),
            Call(call) => &mut call.results,
            Store(..) | Copy { .. } | Zero { .. } | Line(..) | Publish(..) | Pause => &mut [],
        }
    }

    /// Visits everything that this reads.
    pub fn inputs(&self, mut visit: impl FnMut(Operand)) {
        use Instruction::*;
        match *self {
            Move(_, a) | Unary(_, _, a) => visit(a),
            Binary(_, _, a, b) | Compare(_, _, a, b) => {
                visit(a);
                visit(b);
            }
            Load(_, at) | LoadVolatile(_, at) | Zero { to: at, .. } => visit(at.into()),
            Atomic(ref atomic) => {
                visit(atomic.at.into());
                for &operand in &atomic.operands {
                    visit(operand);
                }
            }
            Store(at, value)
            | Publish(at, value)
            | Index {
                base: at,
                index: value,
                ..
            } => {
                visit(at.into());
                visit(value);
            }
            Copy { to, from, .. } => {
                visit(to.into());
                visit(from.into());
            }
            Call(ref call) => {
                visit(match call.callee {
                    Callee::Direct(code) => code,
                    Callee::Cell(cell) => Address::from(Base::Symbol(cell)).into(),
                });
                for &(operand, _) in &call.arguments {
                    visit(operand);
                }
            }
            Pause | StackPointer(_) | Line(..) => {}
        }
    }

    /// Replaces every address that this reads. A variable counts as the address that it holds.
    pub fn rewrite_inputs(&mut self, rewrite: &impl Fn(Address) -> Address) {
        use Instruction::*;
        match self {
            Move(_, a) | Unary(_, _, a) => a.rewrite(rewrite),
            Binary(_, _, a, b) | Compare(_, _, a, b) => {
                a.rewrite(rewrite);
                b.rewrite(rewrite);
            }
            Load(_, at) | LoadVolatile(_, at) | Zero { to: at, .. } => *at = rewrite(*at),
            Atomic(atomic) => {
                atomic.at = rewrite(atomic.at);
                for operand in &mut atomic.operands {
                    operand.rewrite(rewrite);
                }
            }
            Store(at, value)
            | Publish(at, value)
            | Index {
                base: at,
                index: value,
                ..
            } => {
                *at = rewrite(*at);
                value.rewrite(rewrite);
            }
            Copy { to, from, .. } => {
                *to = rewrite(*to);
                *from = rewrite(*from);
            }
            Call(call) => {
                if let Callee::Direct(code) = &mut call.callee {
                    code.rewrite(rewrite);
                }
                for (operand, _) in &mut call.arguments {
                    operand.rewrite(rewrite);
                }
            }
            Pause | StackPointer(_) | Line(..) => {}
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

impl Call {
    /// The symbol that it names directly, among those of its unit.
    pub fn symbol<'s>(&self, symbols: &'s [Symbol]) -> Option<&'s Symbol> {
        match self.callee {
            Callee::Direct(Operand::Address(Address {
                base: Base::Symbol(id),
                offset: 0,
            })) => Some(&symbols[id.index()]),
            _ => None,
        }
    }
}
