//! Merges small callees into a dev function, remembering whose frame each block belongs to.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::loops::loops;
use super::{Place, Record};
use crate::*;

// Sizes are in instructions outside cold blocks, and count all that the callee would bring with it. A callee is inlined
// whole or not at all, since a call costs most when it is to something tiny.
const MAX_CALLEE_SIZE: usize = 1200;
const MAX_TOTAL_SIZE: usize = 4000;
/// One of this size is inlined even where it runs once, and a recursive one once into itself.
const SMALL_SIZE: usize = 150;

/// A frame, and the site that it is at.
pub(super) type Position = (usize, u32);

pub(super) struct Frame {
    pub record: Record,
    /// Where it was inlined.
    pub caller: Option<Position>,
}

/// What the units being optimised together share.
pub(super) struct Sources<'u, F> {
    pub find: F,
    pub symbols: IndexSet<Symbol, FxBuildHasher>,
    /// Each unit whose code has been copied.
    pub used: IndexSet<&'u UnitKey, FxBuildHasher>,
    /// The size of each unit that has been considered for inlining.
    pub costs: FxHashMap<&'u UnitKey, usize>,
}

/// A function in which each call ends its block.
pub(super) struct Merged {
    pub function: Function,
    pub frames: Vec<Frame>,
    /// By block: where its call is made from, unless only the library is running.
    pub positions: FxHashMap<BlockId, Position>,
    /// By block: the start of the inlined copy of what it calls.
    pub inlined: FxHashMap<BlockId, BlockId>,
    size: usize,
}

fn hot_size(function: &Function) -> usize {
    function
        .blocks
        .iter()
        .filter(|block| !block.cold)
        .map(|block| block.instructions.len() + 1)
        .sum()
}

impl<'u, F: Fn(&UnitKey) -> Option<&'u Unit>> Sources<'u, F> {
    /// The unit in a cell and its size, if it can be inlined.
    fn inlinable(&mut self, cell: &Symbol) -> Option<(&'u Unit, usize)> {
        let Symbol::Cell(key) = cell else { return None };
        let unit = (self.find)(key)?;
        let [function] = &unit.parts[..] else {
            return None;
        };
        if function.out_of_line || function.slots.iter().any(|&slot| slot > 1024) {
            return None;
        }
        if !self.costs.contains_key(&unit.key) {
            // A recursive call stays a call.
            self.costs.insert(&unit.key, 0);
            let mut size = hot_size(function);
            for instruction in function
                .blocks
                .iter()
                .filter(|block| !block.cold)
                .flat_map(|block| &block.instructions)
            {
                if let Instruction::Call(call) = instruction
                    && let Callee::Cell(cell) = call.callee
                    && size <= MAX_CALLEE_SIZE
                {
                    size += self
                        .inlinable(&unit.symbols[cell.index()])
                        .map_or(0, |(_, size)| size);
                }
            }
            self.costs.insert(&unit.key, size);
        }
        let size = self.costs[&unit.key];
        (size <= MAX_CALLEE_SIZE).then_some((unit, size))
    }
}

/// Where an inlined function's arguments come from and where it goes when it ends.
struct Caller {
    call: Call,
    next: BlockId,
    position: Option<Position>,
}

impl Merged {
    pub fn new<'u>(
        sources: &mut Sources<'u, impl Fn(&UnitKey) -> Option<&'u Unit>>,
        unit: &'u Unit,
        part: usize,
    ) -> Merged {
        let original = &unit.parts[part];
        let parameters = original.parameters.clone();
        let results = original.results.clone();
        let function = Function {
            parameters,
            results,
            out_of_line: original.out_of_line,
            is_compact: original.is_compact,
            ..Function::default()
        };
        let mut merged = Merged {
            function,
            frames: Vec::new(),
            positions: FxHashMap::default(),
            inlined: FxHashMap::default(),
            size: 0,
        };
        let calls = merged.append(sources, unit, part, None);
        let loops = loops(
            &merged.function,
            sources.symbols.get_index_of(&Symbol::Attention),
        );
        let depth = |block: BlockId| {
            loops
                .iter()
                .filter(|found| found.blocks.contains(&block))
                .count()
        };
        let mut calls: Vec<(usize, BlockId)> = calls
            .into_iter()
            .map(|block| (depth(block), block))
            .collect();
        // The budget goes to the innermost loops first.
        calls.sort_by_key(|&(weight, _)| std::cmp::Reverse(weight));
        let mut room = MAX_TOTAL_SIZE;
        for (depth, block) in calls {
            let Some((callee, size)) = merged.callee(sources, block) else {
                continue;
            };
            let may_be_large = (depth > 0 || loops.is_empty()) && callee.key != unit.key;
            if size <= room && (size <= SMALL_SIZE || may_be_large) {
                room -= size;
                merged.inline(sources, block, callee, &mut Vec::new());
            }
        }
        merged
    }

    /// What `block` ends by calling and its size, if that can be inlined.
    fn callee<'u>(
        &self,
        sources: &mut Sources<'u, impl Fn(&UnitKey) -> Option<&'u Unit>>,
        block: BlockId,
    ) -> Option<(&'u Unit, usize)> {
        let block = Some(&self.function.blocks[block.index()]).filter(|block| !block.cold)?;
        let Instruction::Call(call) = block.instructions.last()? else {
            return None;
        };
        let Callee::Cell(cell) = call.callee else {
            return None;
        };
        sources.inlinable(&sources.symbols[cell.index()].clone())
    }

    /// Inlines the call that ends `block`, and all that can be inlined in that but for the units on `path`.
    fn inline<'u>(
        &mut self,
        sources: &mut Sources<'u, impl Fn(&UnitKey) -> Option<&'u Unit>>,
        block: BlockId,
        callee: &'u Unit,
        path: &mut Vec<&'u UnitKey>,
    ) {
        let Block {
            instructions,
            end: Terminator::Jump(next),
            ..
        } = &self.function.blocks[block.index()]
        else {
            return;
        };
        let Some(Instruction::Call(call)) = instructions.last() else {
            return;
        };
        let caller = Caller {
            call: Call::clone(call),
            next: *next,
            position: self.positions.get(&block).copied(),
        };
        self.inlined
            .insert(block, BlockId(self.function.blocks.len() as u32));
        path.push(&callee.key);
        for block in self.append(sources, callee, 0, Some(&caller)) {
            // Functions that call each other may be larger than they were counted as.
            if let Some((inner, _)) = self
                .callee(sources, block)
                .filter(|(callee, _)| !path.contains(&&callee.key))
                && self.size < 2 * MAX_TOTAL_SIZE
            {
                self.inline(sources, block, inner, path);
            }
        }
        path.pop();
    }

    /// Adds a copy of a part, and gives the blocks that end in calls.
    fn append<'u>(
        &mut self,
        sources: &mut Sources<'u, impl Fn(&UnitKey) -> Option<&'u Unit>>,
        unit: &'u Unit,
        part: usize,
        caller: Option<&Caller>,
    ) -> Vec<BlockId> {
        let source = &unit.parts[part];
        let function = &mut self.function;
        sources.used.insert(&unit.key);
        self.size += hot_size(source);
        let symbols: Vec<SymbolId> = unit
            .symbols
            .iter()
            .map(|symbol| SymbolId(sources.symbols.insert_full(symbol.clone()).0 as u32))
            .collect();
        let first_var = function.vars.len() as u32;
        let first_slot = function.slots.len() as u32;
        let first_block = function.blocks.len() as u32;
        function.vars.extend(&source.vars);
        function.slots.extend(&source.slots);
        // The context and the addresses of aggregates are written into the copy, so that it names the caller's slots.
        let mut bound = FxHashMap::default();
        let mut moves = Vec::new();
        for (index, (&(var, passing), &(argument, _))) in source
            .parameters
            .iter()
            .zip(caller.iter().flat_map(|caller| &caller.call.arguments))
            .enumerate()
        {
            match argument {
                Operand::Var(pointer) if index == 0 || passing != Passing::Plain => {
                    _ = bound.insert(var, Base::Var(pointer).into())
                }
                Operand::Address(address) if index == 0 || passing != Passing::Plain => {
                    _ = bound.insert(var, address)
                }
                _ => moves.push(Instruction::Move(Var(first_var + var.0), argument)),
            }
        }
        let relocate = |address: Address| match address.base {
            Base::Var(var) => bound
                .get(&var)
                .copied()
                .unwrap_or(Base::Var(Var(first_var + var.0)).into())
                .plus(address.offset),
            Base::Slot(slot) => Address {
                base: Base::Slot(Slot(first_slot + slot.0)),
                ..address
            },
            Base::Symbol(symbol) => Address {
                base: Base::Symbol(symbols[symbol.index()]),
                ..address
            },
            Base::Part(_) => address,
        };
        let frame = source.record.clone().map(|mut record| {
            record.slot = Slot(first_slot + record.slot.0);
            record.sites = symbols[record.sites.index()];
            for local in &mut record.locals {
                if let Place::Own(slot, _) | Place::Borrowed(slot, _) | Place::OnHeap(slot, _) =
                    &mut local.place
                {
                    slot.0 += first_slot;
                }
            }
            self.frames.push(Frame {
                record,
                caller: caller.and_then(|caller| caller.position),
            });
            self.frames.len() - 1
        });
        function
            .blocks
            .extend(source.blocks.iter().map(|block| Block {
                instructions: Vec::new(),
                end: Terminator::Unreachable,
                cold: block.cold,
            }));
        function.blocks[first_block as usize].instructions = moves;
        let shift = |block: BlockId| BlockId(first_block + block.0);
        let mut calls = Vec::new();
        let reachable = source.reachable();
        for (index, block) in source.blocks.iter().enumerate() {
            if !reachable[index] {
                continue;
            }
            let mut current = shift(BlockId(index as u32));
            for mut instruction in block.instructions.iter().cloned() {
                instruction.rewrite_inputs(&relocate);
                for var in instruction.results_mut() {
                    var.0 += first_var;
                }
                let Instruction::Call(call) = &mut instruction else {
                    function.blocks[current.index()]
                        .instructions
                        .push(instruction);
                    continue;
                };
                if let Callee::Cell(cell) = &mut call.callee {
                    *cell = symbols[cell.index()];
                }
                call.landing = call.landing.map(shift);
                let position = frame.zip(call.site.take()).or(caller
                    .and_then(|caller| caller.position)
                    .filter(|_| call.landing.is_some()));
                self.positions
                    .extend(position.map(|position| (current, position)));
                let next = BlockId(function.blocks.len() as u32);
                function.blocks.push(Block {
                    instructions: Vec::new(),
                    end: Terminator::Unreachable,
                    cold: block.cold,
                });
                function.blocks[current.index()]
                    .instructions
                    .push(instruction);
                function.blocks[current.index()].end = Terminator::Jump(next);
                calls.push(std::mem::replace(&mut current, next));
            }
            let mut end = block.end.clone();
            let last = &mut function.blocks[current.index()];
            end.retarget(shift);
            for operand in end.operands_mut() {
                operand.rewrite(&relocate);
            }
            last.end = match (end, caller) {
                (Terminator::Return(values), Some(caller)) => {
                    last.instructions.extend(
                        caller
                            .call
                            .results
                            .iter()
                            .zip(values)
                            .map(|(&to, value)| Instruction::Move(to, value)),
                    );
                    Terminator::Jump(caller.next)
                }
                (Terminator::Transfer, Some(caller)) => {
                    Terminator::Jump(caller.call.landing.unwrap_or(caller.next))
                }
                // An inlined call takes no more stack.
                (Terminator::Branch(_, _, fine), Some(_))
                    if source.record.as_ref().is_some_and(|record| {
                        record.stack_check == Some(BlockId(index as u32))
                    }) =>
                {
                    Terminator::Jump(fine)
                }
                (end, _) => end,
            };
        }
        calls
    }
}
