//! Finds the user's loops by their polls, and makes the tight ones poll less often.

use rustc_hash::FxHashSet;

use crate::*;

/// A loop that calls nothing runs this many times in microseconds.
const ITERATIONS_PER_POLL: u64 = 1024;

pub(super) struct Loop {
    /// It ends by branching on the poll.
    head: BlockId,
    pub blocks: FxHashSet<BlockId>,
}

/// The blocks that `next` leads to from `starts`, without going through `barrier`.
fn spread(starts: Vec<BlockId>, barrier: BlockId, next: &[Vec<BlockId>]) -> FxHashSet<BlockId> {
    let mut found = FxHashSet::default();
    let mut waiting = starts;
    while let Some(block) = waiting.pop() {
        if block != barrier && found.insert(block) {
            waiting.extend(&next[block.index()]);
        }
    }
    found
}

/// The loops outside cold code. `attention` is the symbol that polls read.
pub(super) fn loops(function: &Function, attention: Option<usize>) -> Vec<Loop> {
    let mut after = vec![Vec::new(); function.blocks.len()];
    let mut before = vec![Vec::new(); function.blocks.len()];
    let reachable = function.reachable();
    for (id, block) in (0..).map(BlockId).zip(&function.blocks) {
        if !reachable[id.index()] {
            continue;
        }
        block.successors(|next| {
            after[id.index()].push(next);
            before[next.index()].push(id);
        });
    }
    let is_poll = |instruction: &Instruction| match instruction {
        Instruction::LoadVolatile(
            _,
            Address {
                base: Base::Symbol(id),
                ..
            },
        ) => Some(id.index()) == attention,
        _ => false,
    };
    let heads = (0..).map(BlockId).zip(&function.blocks);
    let around = |(head, _): (BlockId, _)| {
        let outside = spread(vec![BlockId(0)], head, &after);
        let latches = before[head.index()]
            .iter()
            .copied()
            .filter(|block| !outside.contains(block))
            .collect();
        Loop {
            head,
            blocks: spread(latches, head, &before),
        }
    };
    heads
        .filter(|(_, block)| !block.cold && block.instructions.iter().any(is_poll))
        .map(around)
        .collect()
}

impl Loop {
    /// Whether an iteration is sure to be short: it makes no call, and has no loop of its own.
    fn is_tight(&self, function: &Function) -> bool {
        let mut left: Vec<BlockId> = self
            .blocks
            .iter()
            .copied()
            .filter(|id| !function.blocks[id.index()].cold)
            .collect();
        let calls = |id: &BlockId| {
            matches!(
                function.blocks[id.index()].instructions.last(),
                Some(Instruction::Call(_))
            )
        };
        if left.iter().any(calls) {
            return false;
        }
        // Taking away the blocks that nothing left leads to leaves only cycles.
        loop {
            let mut targets = FxHashSet::default();
            let count = left.len();
            for id in &left {
                function.blocks[id.index()].successors(|next| _ = targets.insert(next));
            }
            left.retain(|id| targets.contains(id));
            if left.len() == count {
                return left.is_empty();
            }
        }
    }
}

/// Splits each tight loop in two: an outer that polls, and an inner that LLVM can unroll and vectorise.
pub(super) fn thin_polls(function: &mut Function, attention: Option<usize>) {
    let mut tight = loops(function, attention);
    tight.retain(|found| found.is_tight(function));
    for Loop { head, blocks } in tight {
        let Terminator::Branch(_, _, start) = function.blocks[head.index()].end else {
            continue;
        };
        let fuel = function.new_var(Scalar::I64);
        let has_fuel = function.new_var(Scalar::I8);
        let number = |value| Operand::Const(Scalar::I64, value);
        function.blocks[head.index()]
            .instructions
            .insert(0, Instruction::Move(fuel, number(ITERATIONS_PER_POLL)));
        let latch = BlockId(function.blocks.len() as u32);
        function.blocks.push(Block {
            instructions: vec![
                Instruction::Binary(fuel, Binary::Subtract, fuel.into(), number(1)),
                Instruction::Compare(has_fuel, Comparison::NotEqual, fuel.into(), number(0)),
            ],
            end: Terminator::Branch(has_fuel.into(), start, head),
            cold: false,
        });
        for id in &blocks {
            function.blocks[id.index()]
                .end
                .retarget(|to| if to == head { latch } else { to });
        }
    }
}
