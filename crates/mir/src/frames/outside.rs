//! Spells out how a dev thread says that it is in C, so that the others need not wait for it, and how it is held when
//! it comes back. This must come last: the records are written before the mark, and nothing is trusted until after it.
//!
//! It is the thread's half of the protocol in the agent's `world/gate.rs`, and needs no fence.

use flan_abi::{END_OF_GIVEN, MAX_GIVEN, RUNNING, hooks, offset};

use crate::*;

pub(super) fn mark_calls(unit: &mut Unit) {
    let has_any = |part: &Function| part.calls().any(|call| call.goes_outside);
    if !unit.parts.iter().any(has_any) {
        return;
    }
    let hook = Base::Symbol(SymbolId(unit.symbols.len() as u32)).into();
    unit.symbols.push(Symbol::C(hooks::RETURN_FROM_C.into()));
    for function in &mut unit.parts {
        // What follows a call becomes a new block, which is looked at in its turn.
        let mut block = 0;
        while block < function.blocks.len() {
            mark_first(function, block, hook);
            block += 1;
        }
    }
}

fn mark_first(function: &mut Function, block: usize, hook: Address) {
    let instructions = &mut function.blocks[block].instructions;
    let is_wanted = |own: &Instruction| matches!(own, Instruction::Call(call) if call.goes_outside);
    let Some(index) = instructions.iter().position(is_wanted) else {
        return;
    };
    let rest = instructions.split_off(index + 1);
    let Some(Instruction::Call(mut call)) = instructions.pop() else {
        return;
    };
    call.goes_outside = false;
    let context = Address::from(Base::Var(function.parameters[0].0));
    let mut attend = Call::new(Callee::Direct(hook.into()), [context.into()], Vec::new());
    attend.landing = call.landing.take();

    let mut written = go_outside(function, context, &call);
    written.push(Instruction::Call(call));
    let is_wanted = come_back(function, context, &mut written);
    let next = BlockId(function.blocks.len() as u32);
    let slow = BlockId(next.0 + 1);
    let own = &mut function.blocks[block];
    own.instructions.extend(written);
    let following = Block {
        instructions: rest,
        end: std::mem::replace(
            &mut own.end,
            Terminator::Branch(is_wanted.into(), slow, next),
        ),
        cold: own.cold,
    };
    function.blocks.push(following);
    function.blocks.push(Block {
        instructions: vec![attend.into()],
        end: Terminator::Jump(next),
        cold: true,
    });
}

fn load_seat(function: &mut Function, context: Address, out: &mut Vec<Instruction>) -> Address {
    let seat = function.new_var(Scalar::Ptr);
    out.push(Instruction::Load(seat, context.plus(offset!(Context.seat))));
    Base::Var(seat).into()
}

fn go_outside(function: &mut Function, context: Address, call: &Call) -> Vec<Instruction> {
    let mut out = Vec::new();
    let mut place = context.plus(offset!(Context.given));
    let mut room = MAX_GIVEN;
    for &(value, passing) in &call.arguments {
        // What is in a slot never moves.
        let may_move = matches!(value.base(), Some(Base::Var(_) | Base::Symbol(_)));
        if may_move
            && passing == Passing::Plain
            && function.scalar(value) == Scalar::Ptr
            && room > 0
        {
            out.push(Instruction::Store(place, value));
            place = place.plus(8);
            room -= 1;
        }
    }
    if room > 0 {
        out.push(Instruction::Store(
            place,
            Operand::Const(Scalar::I64, END_OF_GIVEN as u64),
        ));
    }
    let stack = function.new_var(Scalar::Ptr);
    out.push(Instruction::StackPointer(stack));
    out.push(Instruction::Store(
        context.plus(offset!(Context.stack)),
        stack.into(),
    ));
    let seat = load_seat(function, context, &mut out);
    out.push(Instruction::Publish(
        seat.plus(offset!(Seat.place)),
        context.into(),
    ));
    out
}

/// Gives whether the agent wants to be called.
fn come_back(function: &mut Function, context: Address, out: &mut Vec<Instruction>) -> Var {
    let seat = load_seat(function, context, out);
    let running = context.plus(RUNNING as u32);
    let attention = function.new_var(Scalar::I64);
    let is_wanted = function.new_var(Scalar::I8);
    let none = Operand::Const(Scalar::I64, 0);
    out.extend([
        Instruction::Publish(seat.plus(offset!(Seat.place)), running.into()),
        Instruction::Atomic(Box::new(Atomic {
            to: attention,
            op: AtomicOp::Load,
            at: seat.plus(offset!(Seat.attention)),
            operands: Vec::new(),
        })),
        Instruction::Compare(is_wanted, Comparison::NotEqual, attention.into(), none),
    ]);
    is_wanted
}
