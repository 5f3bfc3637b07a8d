//! A dev build's checks that memory is live, and the locals that it keeps on the heap for them.

use flan_abi::hooks;
use flan_mir::{
    Address, Base, Binary, BlockId, Call, Callee, Comparison, Instruction, Operand, Scalar, Slot,
    Symbol, Terminator, Unary, Var,
};

use super::places::Home;
use super::{Lowering, Mode};
use crate::check::{ExprId, ExprKind, LocalId};
use crate::form::Pos;
use crate::types::{ParameterMode, Shape, Ty, TyKind, holds_addresses, layout, signature};

const ZERO: Operand = Operand::Const(Scalar::I64, 0);

/// A local whose address may outlive its call. It is given its memory when it is first reached.
pub(super) struct HeapLocal {
    pointer: Var,
    /// Where the record has a copy of the pointer.
    pub recorded: Slot,
}

impl HeapLocal {
    pub fn address(&self) -> Address {
        Base::Var(self.pointer).into()
    }
}

/// The pointers that have passed their check, with no call or join since.
#[derive(Default)]
pub(super) struct Checked {
    locals: Vec<LocalId>,
    /// That holds up to this instruction of this block.
    block: Option<BlockId>,
    instructions: usize,
}

/// When a place was last known to be live.
#[derive(Clone, Copy)]
pub(super) struct Check {
    /// How many calls had been written by then, if that is known.
    calls: Option<u32>,
    at: Pos,
}

/// What is in a slot or at a symbol is as live as the code that names it.
fn may_be_dead(pointer: Operand) -> bool {
    matches!(pointer.base(), Some(Base::Var(_)))
}

impl Lowering<'_, '_> {
    fn catch_up_checks(&mut self) {
        let checked = &mut self.checked;
        let Some(block) = self.b.current().filter(|&own| Some(own) == checked.block) else {
            return checked.locals.clear();
        };
        let all = &self.b.function.blocks[block.index()].instructions;
        let is_call = |instruction: &Instruction| matches!(instruction, Instruction::Call(_));
        if all[checked.instructions..].iter().any(is_call) {
            checked.locals.clear();
        }
        checked.instructions = all.len();
    }

    /// The code is about to go on in a block that nothing else leads to.
    pub(super) fn carry_checks_to(&mut self, next: BlockId) {
        self.catch_up_checks();
        self.checked.block = Some(next);
        self.checked.instructions = 0;
    }

    /// In the library, whether a pointer has been checked already, as one is that the user's code followed to make the call.
    fn is_vouched_for(&self, source: ExprId) -> bool {
        let known = self.known;
        let checks_for_itself = [known.map, known.map_index].map(|def| def.file(self.db));
        if checks_for_itself.contains(&self.unit.def.file(self.db)) {
            return true;
        }
        let is_header = |target: Ty| {
            let mut all = [known.vec, known.map, known.context].into_iter();
            all.any(|def| target.arguments_of(def).is_some())
        };
        if matches!(*self.body[source].ty.kind(), TyKind::Ptr(target) if is_header(target)) {
            return true;
        }
        let ExprKind::Local(local) = self.body[source].kind else {
            return false;
        };
        let declared = &signature(self.db, self.unit.def).parameters;
        let mut parameters = self.body.parts[0].parameters.iter().zip(declared);
        parameters.any(|(&own, parameter)| {
            own == local
                && matches!(
                    parameter.mode,
                    ParameterMode::Place | ParameterMode::AnyPlace
                )
        })
    }

    fn is_fixed(&self, local: LocalId) -> bool {
        !self.body[local].assigned && !self.body[local].escapes
    }

    /// A local has just been given the address of an element, which has had its check.
    pub(super) fn note_element_address(&mut self, local: LocalId, value: ExprId) {
        if let ExprKind::Address(place) = self.body[value].kind
            && let ExprKind::Index { base, .. } = self.body[place].kind
            && !matches!(self.body[base].ty.kind(), TyKind::Array(..))
            && self.is_fixed(local)
        {
            self.catch_up_checks();
            self.checked.locals.push(local);
        }
    }

    /// Before following `pointer`, which is the value of `source`.
    pub(super) fn check_pointer(&mut self, source: ExprId, pointer: Operand, at: Pos) {
        if self.unit.mode != Mode::Dev || !may_be_dead(pointer) {
            return self.check_not_null(pointer, at);
        } else if self.unit.is_library && self.is_vouched_for(source) {
            return;
        }
        let local = match self.body[source].kind {
            ExprKind::Local(local) if self.is_fixed(local) => Some(local),
            _ => None,
        };
        self.catch_up_checks();
        if local.is_some_and(|local| self.checked.locals.contains(&local)) {
            return;
        }
        self.check_live(pointer, !self.unit.is_library, at);
        self.checked.locals.extend(local);
    }

    /// For a place whose address has been found, unless nothing could end its memory.
    pub(super) fn check_of(&self, place: ExprId, calls: Option<u32>) -> Option<Check> {
        let root = &self.body[self.body.root(place)];
        let is_indirect = matches!(root.kind, ExprKind::Deref(_) | ExprKind::Index { .. });
        (is_indirect && self.recorder.is_some()).then_some(Check { calls, at: root.at })
    }

    /// A later operand may have freed it.
    pub(super) fn check_again(&mut self, address: Address, check: Check) {
        if check.calls != Some(self.b.calls)
            && may_be_dead(address.into())
            && self.if_gone.is_none()
        {
            self.check_live(address.into(), false, check.at);
        }
    }

    fn check_live(&mut self, pointer: Operand, refuses_null: bool, at: Pos) {
        if self.b.current().is_none() {
            return;
        }
        let failed = self.b.block_with(true);
        let go_on_if = |this: &mut Self, condition: Operand| {
            let next = this.b.block();
            this.carry_checks_to(next);
            this.b.branch(condition, next, failed);
            this.b.enter(next);
        };
        if refuses_null {
            let is_set = self.b.compare(Comparison::NotEqual, pointer, Operand::NULL);
            go_on_if(self, is_set);
        }
        let mask = self.b.unary(Unary::LiveMask, Scalar::I64, pointer);
        let is_live = self.b.compare(Comparison::NotEqual, mask, ZERO);
        go_on_if(self, is_live);
        let resume = self.b.current();
        self.b.enter(failed);
        self.call_known(
            self.known.pointer_failed,
            &[pointer],
            super::Dest::Discard,
            at,
        );
        self.b.return_to(resume);
    }

    /// Before reaching an element of a slice, a string or a `Vec`. Dead memory counts as having none, so that a loop has
    /// no more tests than in a release build. A `for` knows its index to be in bounds, and so is not `is_checked`.
    pub(super) fn check_element(
        &mut self,
        data: Address,
        index: Operand,
        length: Operand,
        is_checked: bool,
        at: Pos,
    ) {
        if self.unit.mode == Mode::Dev && may_be_dead(data.into()) && self.if_gone.is_none() {
            let mask = self.b.unary(Unary::LiveMask, Scalar::I64, data.into());
            let limit = self.b.binary(Binary::And, length, mask);
            let inside = self.b.compare(Comparison::Below, index, limit);
            let operands = [data.into(), index, length];
            self.require(inside, self.known.element_failed, &operands, at);
        } else if is_checked {
            self.check_bound(Comparison::Below, index, length, at);
        }
    }

    /// Checks the pointers in an argument of a C function. An aggregate is given by its address.
    pub(super) fn check_given_to_c(&mut self, ty: Ty, value: Operand, at: Pos) {
        if self.unit.mode != Mode::Dev || !holds_addresses(self.db, ty) {
            return;
        }
        if let TyKind::Ptr(_) | TyKind::CString = ty.kind() {
            if may_be_dead(value) {
                self.check_live(value, false, at);
            }
        } else if let (Some((_, Shape::Struct(_), _)), Ok(layout)) =
            (ty.declared(self.db), layout(self.db, ty))
        {
            let start = self.b.pointee(value);
            for &(field, offset) in layout.cases.iter().flatten() {
                let field_value = match field.kind() {
                    TyKind::Ptr(_) | TyKind::CString => {
                        self.b.load(Scalar::Ptr, start.plus(offset))
                    }
                    _ => start.plus(offset).into(),
                };
                self.check_given_to_c(field, field_value, at);
            }
        }
    }

    fn hook_call(&mut self, name: &str, operands: &[Operand], results: Vec<Var>) -> Instruction {
        let code = Callee::Direct(self.symbol(Symbol::C(name.into())).into());
        let arguments = std::iter::once(self.context.into()).chain(operands.iter().copied());
        Call::new(code, arguments, results).into()
    }

    pub(super) fn heap_home(&mut self, local: LocalId) -> Home {
        let ty = self.body[local].ty;
        // It takes its room on the stack all the same, so that a runaway recursion overflows as soon as in a release build.
        let size = self.size(ty);
        let spare = self.b.slot(size);
        let site = self.site(self.body[local].at);
        let (Some(site), Base::Slot(recorded)) = (
            site.and_then(|site| self.site_address(site)),
            self.b.slot(8).base,
        ) else {
            return Home::Memory(spare);
        };
        let own = HeapLocal {
            pointer: self.b.var(Scalar::Ptr),
            recorded,
        };
        let identity = self.type_symbol(ty);
        let operands = [self.symbol(identity).into(), site.into(), spare.into()];
        let (allocate, next) = (self.b.block(), self.b.block());
        let is_new = self
            .b
            .compare(Comparison::Equal, own.pointer.into(), Operand::NULL);
        self.b.branch(is_new, allocate, next);
        self.b.enter(allocate);
        let call = self.hook_call(hooks::NEW_LOCAL, &operands, vec![own.pointer]);
        self.b.push(call);
        self.b.store(Base::Slot(recorded).into(), own.pointer);
        self.b.jump(next);
        self.b.enter(next);
        let address = own.address();
        self.heap_locals.push(own);
        Home::Memory(address)
    }

    /// Once the function is complete: starts it with none of its heap locals, and frees them at each way out.
    pub(super) fn end_heap_locals(&mut self) {
        let Some(site) = self
            .site_address(0)
            .filter(|_| !self.heap_locals.is_empty())
        else {
            return;
        };
        let mut prologue = Vec::new();
        let mut epilogue = Vec::new();
        for own in std::mem::take(&mut self.heap_locals) {
            prologue.push(Instruction::Move(own.pointer, Operand::NULL));
            prologue.push(Instruction::Store(
                Base::Slot(own.recorded).into(),
                Operand::NULL,
            ));
            epilogue.push(self.hook_call(
                hooks::END_LOCAL,
                &[own.pointer.into(), site.into()],
                Vec::new(),
            ));
        }
        let blocks = &mut self.b.function.blocks;
        blocks[0].instructions.splice(0..0, prologue);
        for block in blocks {
            if matches!(block.end, Terminator::Return(_) | Terminator::Transfer) {
                block.instructions.extend_from_slice(&epilogue);
            }
        }
    }
}
