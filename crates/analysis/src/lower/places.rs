//! Where locals live, and the addresses of places.

use flan_abi::Values;
use flan_abi::units::Use;
use flan_mir::{Address, Comparison, Data, Operand, Scalar, Symbol, Unary, Var};

use super::liveness::Check;
use super::order::Value;
use super::{Dest, Lowering, Repr};
use crate::check::{Callee, Expr, ExprId, ExprKind, LocalId};
use crate::evaluate::constant;
use crate::form::Pos;
use crate::keys::{def_path, type_key};
use crate::types::{Ty, TyKind, holds_addresses, layout, signature};

#[derive(Clone, Copy)]
pub(super) enum Home {
    Nowhere,
    Var(Var),
    Memory(Address),
    /// Behind the pointer at this address, which a migration may change during any call.
    Indirect(Address),
}

/// A place whose operands have been evaluated.
///
/// Steps from a `Vec` on wait until the address is needed, since the code in between may move its elements.
pub(super) struct Place {
    start: Address,
    steps: Vec<Step>,
    /// If it is behind a pointer or in a slice.
    check: Option<Check>,
}

#[derive(Clone, Copy)]
enum Step {
    Field(u32),
    /// Into an array of this length, or with `None` into a `Vec`. `at` is where a failure is reported.
    Index {
        length: Option<u64>,
        index: Operand,
        stride: u32,
        is_checked: bool,
        at: Pos,
    },
}

impl Lowering<'_, '_> {
    pub(super) fn lives_in_memory(&self, local: LocalId) -> bool {
        self.body[local].escapes || self.recorder.is_some() || self.is_debugged()
    }

    /// Gives a local its home, not yet initialised.
    pub(super) fn declare(&mut self, local: LocalId) {
        self.reserve(local);
        self.enter_scope(local);
    }

    /// Gives a local its home, but not yet its place in the scope.
    pub(super) fn reserve(&mut self, local: LocalId) {
        self.homes[local.0 as usize] = match self.repr(self.body[local].ty) {
            _ if self.is_boxed(local) => self.box_home(),
            _ if self.unit.outliving.contains(&local) => self.heap_home(local),
            Repr::Scalar(scalar) if !self.lives_in_memory(local) => Home::Var(self.b.var(scalar)),
            repr => Home::Memory(self.b.slot(repr.size())),
        };
    }

    /// Declares a local whose value is already in another frame's memory.
    pub(super) fn declare_at(&mut self, local: LocalId, address: Address) {
        if self.recorder.is_some() || self.is_debugged() {
            // Only the agent and the debugger go by way of this pointer.
            let pointer = self.b.slot(8);
            self.b.store(pointer, address);
            self.homes[local.0 as usize] = Home::Indirect(pointer);
            self.enter_scope(local);
        }
        self.homes[local.0 as usize] = Home::Memory(address);
    }

    pub(super) fn local_address(&mut self, local: LocalId) -> Address {
        match self.homes[local.0 as usize] {
            Home::Memory(address) => address,
            Home::Indirect(pointer) => self.b.load_address(pointer),
            Home::Var(var) => self.spill(var.into()),
            // Its `let` was never reached.
            Home::Nowhere => self.b.slot(0),
        }
    }

    pub(super) fn spill(&mut self, value: Operand) -> Address {
        let slot = self.b.slot(8);
        self.b.store(slot, value);
        slot
    }

    pub(super) fn read_local(&mut self, local: LocalId, scalar: Scalar) -> Operand {
        match self.homes[local.0 as usize] {
            // A later operand may set it.
            Home::Var(var) if self.body[local].assigned => self.b.snapshot(var.into()).into(),
            Home::Var(var) => var.into(),
            _ => {
                let address = self.local_address(local);
                self.b.load(scalar, address)
            }
        }
    }

    pub(super) fn write_local(&mut self, local: LocalId, value: Operand) {
        match self.homes[local.0 as usize] {
            Home::Var(var) => self.b.assign(var, value),
            _ => {
                let address = self.local_address(local);
                self.b.store(address, value);
            }
        }
    }

    /// Evaluates `value` into a new local.
    pub(super) fn initialise(&mut self, local: LocalId, value: ExprId) {
        self.reserve(local);
        let repr = self.repr(self.body[local].ty);
        match self.homes[local.0 as usize] {
            Home::Var(var) => self.put(value, Dest::Var(var)),
            // Optimised dev code keeps a small local in registers, and a half-built one would be in no record.
            Home::Memory(address)
                if self.recorder.is_none()
                    || !matches!(repr, Repr::Memory(..=flan_mir::frames::MAX_PROMOTED_BYTES))
                    || self.body.is_place(value) =>
            {
                self.put(value, Dest::Memory(address));
            }
            _ if self.body[value].kind == ExprKind::Zero => {
                let address = self.local_address(local);
                self.put(value, Dest::Memory(address));
            }
            _ => {
                let from = self.temporary(repr.size());
                self.put(value, Dest::Memory(from));
                let to = self.local_address(local);
                self.copy(self.body[local].ty, to, from);
            }
        }
        self.note_element_address(local, value);
        self.enter_scope(local);
    }

    /// The address of a place, or of a temporary that holds any other expression's value.
    pub(super) fn address(&mut self, id: ExprId) -> Address {
        let place = self.place(id, false);
        self.resolve(&place)
    }

    pub(super) fn resolve(&mut self, place: &Place) -> Address {
        if let Some(check) = place.check {
            self.check_again(place.start, check);
        }
        place
            .steps
            .iter()
            .fold(place.start, |address, &step| self.step(address, step))
    }

    fn step(&mut self, address: Address, step: Step) -> Address {
        match step {
            Step::Field(offset) => address.plus(offset),
            Step::Index {
                length,
                index,
                stride,
                is_checked,
                at,
            } => {
                let Some(length) = length else {
                    let (data, length) = self.load_view(address);
                    self.check_element(data, index, length, is_checked, at);
                    return self.b.index(data, index, stride);
                };
                if is_checked {
                    let length = Operand::Const(Scalar::I64, length);
                    self.check_bound(Comparison::Below, index, length, at);
                }
                self.b.index(address, index, stride)
            }
        }
    }

    /// The elements and length of the slice, string or `Vec` at `header`.
    pub(super) fn load_view(&mut self, header: Address) -> (Address, Operand) {
        (
            self.b.load_address(header),
            self.b.load(Scalar::I64, header.plus(8)),
        )
    }

    /// Evaluates a place's operands. If it is `viewed`, a constant is read from a copy that lasts and migrates.
    pub(super) fn place(&mut self, id: ExprId, viewed: bool) -> Place {
        match self.evaluated(id) {
            Some(Value::At(start)) => Place {
                start,
                steps: Vec::new(),
                check: self.check_of(id, None),
            },
            _ if self.body.is_place(id) => {
                self.after_operands(id, |this| this.place_in_order(id, viewed))
            }
            _ => self.place_in_order(id, viewed),
        }
    }

    fn place_in_order(&mut self, id: ExprId, viewed: bool) -> Place {
        let expr = &self.body[id];
        let (mut place, step) = match expr.kind {
            ExprKind::Field { base, case, index } => {
                let place = self.place(base, viewed);
                (
                    place,
                    Step::Field(self.field_offset(self.body[base].ty, case, index)),
                )
            }
            ExprKind::Index {
                base,
                index,
                checked,
            } => {
                let (place, length) = match *self.body[base].ty.kind() {
                    TyKind::Array(length, _) => (self.place(base, viewed), Some(length.count)),
                    TyKind::Named(..) => (self.place(base, false), None),
                    _ => {
                        let (data, length) = self.view(base);
                        let index = self.holding(true, |this| this.index_operand(index));
                        self.check_element(data, index, length, checked, expr.at);
                        let stride = self.size(expr.ty);
                        return Place {
                            start: self.b.index(data, index, stride),
                            steps: Vec::new(),
                            check: self.check_of(id, Some(self.b.calls)),
                        };
                    }
                };
                let index = self.holding(true, |this| this.index_operand(index));
                (
                    place,
                    Step::Index {
                        length,
                        index,
                        stride: self.size(expr.ty),
                        is_checked: checked,
                        at: expr.at,
                    },
                )
            }
            _ => {
                return Place {
                    start: self.root_address(id, viewed),
                    steps: Vec::new(),
                    check: self.check_of(id, Some(self.b.calls)),
                };
            }
        };
        if place.steps.is_empty() && !matches!(step, Step::Index { length: None, .. }) {
            place.start = self.step(place.start, step);
        } else {
            place.steps.push(step);
        }
        place
    }

    fn root_address(&mut self, id: ExprId, viewed: bool) -> Address {
        let expr = &self.body[id];
        match expr.kind {
            ExprKind::Local(local) => self.local_address(local),
            ExprKind::Global(def) => {
                let key = def_path(self.db, def).clone();
                self.note_use(Use::Global(key.clone()));
                self.symbol(Symbol::Global(key))
            }
            ExprKind::Const(def) => match &constant(self.db, def).value {
                Some(value) if viewed => self.symbol(Data {
                    transient: false,
                    values: Some(Values {
                        ty: type_key(self.db, expr.ty),
                        count: 1,
                    }),
                    ..Data::clone(&value.data)
                }),
                Some(value) => self.symbol(Symbol::Data(value.data.clone())),
                None => self.fail(),
            },
            ExprKind::Deref(source) => {
                let pointer = self.scalar(source);
                self.check_pointer(source, pointer, expr.at);
                self.b.pointee(pointer)
            }
            // What a constant or a global's initial value views must outlast the code that computed it.
            ExprKind::Temporary(_, value) if self.outlasts_call() || self.may_be_stored(id) => {
                let allocate = Callee {
                    def: self.known.allocate_one,
                    types: [expr.ty].into(),
                };
                let block = self.call_for_scalar(&allocate, Vec::new(), expr.at);
                let block = self.b.pointee(block);
                self.holding(true, |this| this.put(value, Dest::Memory(block)));
                block
            }
            ExprKind::Temporary(local, value) => {
                self.nested(|this| this.initialise(local, value));
                self.local_address(local)
            }
            _ => {
                let size = self.size(expr.ty);
                let temporary = self.temporary(size);
                self.nested(|this| this.put(id, Dest::Memory(temporary)));
                temporary
            }
        }
    }

    /// Whether this is the code of a constant, an initial value or an evaluation whose result may view a temporary.
    fn outlasts_call(&self) -> bool {
        let part = &self.body.parts[0];
        let is_kept = part.kind == crate::check::PartKind::Evaluation
            || self.unit.def.kind(self.db).is_value();
        is_kept
            && self.part == 0
            && part.result != Ty::UNIT
            && part
                .result
                .scalar(self.db)
                .is_none_or(|scalar| scalar == Scalar::Ptr)
    }

    /// Whether a temporary of an expression from the prompt may be viewed once that has returned.
    fn may_be_stored(&self, temporary: ExprId) -> bool {
        let body = self.body;
        let is_view = |id: ExprId| match body[id].kind {
            ExprKind::Slice { base: place, .. }
            | ExprKind::Address(place)
            | ExprKind::LateAddress(place) => body.root(place) == temporary,
            _ => false,
        };
        // The library keeps only what it is given as a value of any type, as `push` does.
        let only_reads = |expr: &Expr| match &expr.kind {
            ExprKind::Call(callee, arguments) if callee.def.is_library(self.db) => {
                let parameters = &signature(self.db, callee.def).parameters;
                !holds_addresses(self.db, expr.ty)
                    && arguments.iter().zip(parameters).any(|(&id, parameter)| {
                        is_view(id) && !matches!(parameter.ty.kind(), TyKind::Parameter(..))
                    })
            }
            _ => false,
        };
        self.unit.may_store_temporaries && self.part == 0 && !body.exprs.iter().any(only_reads)
    }

    /// Gives up on this unit, whose fault is reported elsewhere.
    pub(super) fn fail(&mut self) -> Address {
        self.unit.failed = true;
        self.b.slot(0)
    }

    pub(super) fn field_offset(&mut self, ty: Ty, case: Option<u32>, index: u32) -> u32 {
        self.repr(ty);
        let fields = layout(self.db, ty)
            .ok()
            .and_then(|layout| layout.cases.get(case.unwrap_or(0) as usize));
        fields
            .and_then(|fields| fields.get(index as usize))
            .map_or(0, |&(_, offset)| offset)
    }

    /// The elements and length of an array, slice, string or `Vec`.
    pub(super) fn view(&mut self, id: ExprId) -> (Address, Operand) {
        if let ExprKind::String(text) = &self.body[id].kind {
            return (
                self.symbol(Data::of(text.as_bytes())),
                Operand::Const(Scalar::I64, text.len() as u64),
            );
        }
        let place = self.place(id, matches!(self.body[id].ty.kind(), TyKind::Array(..)));
        let address = self.resolve(&place);
        match *self.body[id].ty.kind() {
            TyKind::Array(length, _) => (address, Operand::Const(Scalar::I64, length.count)),
            _ => self.load_view(address),
        }
    }

    /// An integer of any type, as an `I64`.
    pub(super) fn index_operand(&mut self, id: ExprId) -> Operand {
        let value = self.scalar(id);
        self.b.unary(
            if self.body[id].ty.is_signed() {
                Unary::SignExtend
            } else {
                Unary::ZeroExtend
            },
            Scalar::I64,
            value,
        )
    }

    /// An unsigned comparison also catches a negative index.
    pub(super) fn check_bound(
        &mut self,
        comparison: Comparison,
        index: Operand,
        length: Operand,
        at: Pos,
    ) {
        if let Some(gone) = self.if_gone {
            let inside = self.b.compare(comparison, index, length);
            self.b.require(inside, gone);
        } else if !self.release().unchecked {
            let inside = self.b.compare(comparison, index, length);
            self.require(inside, self.known.index_failed, &[index, length], at);
        }
    }

    pub(super) fn check_not_null(&mut self, pointer: Operand, at: Pos) {
        if !self.release().unchecked
            && !self.unit.is_library
            && !matches!(pointer, Operand::Address(_))
        {
            let valid = self.b.compare(Comparison::NotEqual, pointer, Operand::NULL);
            self.require(valid, self.known.null_failed, &[], at);
        }
    }

    pub(super) fn set(&mut self, place: ExprId, value: ExprId) {
        let ty = self.body[place].ty;
        match (self.repr(ty), &self.body[place].kind) {
            (Repr::Scalar(_), &ExprKind::Local(local)) => {
                let value = self.scalar(value);
                self.write_local(local, value);
            }
            (Repr::Scalar(_), _) => {
                let value = self.scalar(value);
                let address = self.holding(ty.is_nullable(), |this| this.address(place));
                self.before_write(place, address);
                self.b.store(address, value);
            }
            (repr, _) if self.body[value].kind == ExprKind::Zero => {
                let address = self.address(place);
                self.before_write(place, address);
                self.b.zero(address, repr.size());
            }
            _ => {
                let is_simple = self.is_simple(place);
                let from = if is_simple {
                    self.address(value)
                } else {
                    self.fresh(value)
                };
                let to = self.holding(true, |this| this.address(place));
                self.before_write(place, to);
                self.copy(ty, to, from);
            }
        }
    }

    /// Whether finding a place's address runs no code that could change anything.
    pub(super) fn is_simple(&self, id: ExprId) -> bool {
        match self.body[id].kind {
            ExprKind::Local(_) | ExprKind::Global(_) | ExprKind::Const(_) | ExprKind::Number(_) => {
                true
            }
            ExprKind::Field { base, .. } | ExprKind::Deref(base) => self.is_simple(base),
            ExprKind::Index { base, index, .. } => self.is_simple(base) && self.is_simple(index),
            ExprKind::Arithmetic(_, left, right) => self.is_simple(left) && self.is_simple(right),
            ExprKind::Convert(inner) | ExprKind::Address(inner) => self.is_simple(inner),
            _ => false,
        }
    }

    pub(super) fn update(&mut self, place: ExprId, current: LocalId, value: ExprId) {
        let ty = self.body[place].ty;
        let scope = self.scope;
        if let ExprKind::Local(_) = self.body[place].kind {
            self.initialise(current, place);
            self.set(place, value);
            self.scope = scope;
            return;
        }
        let evaluated = self.evaluated.len();
        let is_found_again = self.prepare_update(place, current, value);
        let first = self.holding(self.evaluated.len() > evaluated, |this| {
            this.place(place, false)
        });
        let address = self.resolve(&first);
        let find_again = |this: &mut Self| {
            if is_found_again {
                this.holding(true, |this| this.address(place))
            } else {
                this.resolve(&first)
            }
        };
        match self.repr(ty) {
            // It is no use to a debugger, and writing it to a frame record would keep a loop from being vectorised.
            Repr::Scalar(scalar) if ty.is_number() && !self.body[current].escapes => {
                self.homes[current.0 as usize] = Home::Var(self.b.var(scalar))
            }
            _ => self.declare(current),
        }
        self.load_local(current, address);
        match self.repr(ty) {
            Repr::Scalar(_) => {
                let value = self.holding(true, |this| this.scalar(value));
                let address = find_again(self);
                self.before_write(place, address);
                self.b.store(address, value);
            }
            _ => {
                let value = self.holding(true, |this| this.address(value));
                let address = find_again(self);
                self.before_write(place, address);
                self.copy(ty, address, value);
            }
        }
        self.evaluated.truncate(evaluated);
        self.scope = scope;
    }

    /// Gives a declared local the value at `from`.
    pub(super) fn load_local(&mut self, local: LocalId, from: Address) {
        let ty = self.body[local].ty;
        if let Repr::Scalar(scalar) = self.repr(ty) {
            let value = self.b.load(scalar, from);
            self.write_local(local, value);
        } else {
            let to = self.local_address(local);
            self.copy(ty, to, from);
        }
    }
}
