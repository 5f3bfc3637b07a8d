//! The two ways into an expression: for a scalar, and into a destination.

use flan_mir::{Address, Binary, Comparison, Data, Operand, Scalar, Symbol};

use super::order::Value;
use super::{Dest, Lowering, Mode, Repr};
use crate::check::{ExprId, ExprKind};
use crate::evaluate::{constant, defaults};
use crate::keys::{Source, type_key};
use crate::types::{Instance, Shape, Ty, TyKind, blank_member, extent, layout};

/// A release build copies a value with at most this many scalars one by one, which LLVM keeps in registers.
const MAX_SCALARS_TO_SPLIT: usize = 12;

impl Lowering<'_, '_> {
    /// Evaluates an expression of a scalar type, or of type `Never`.
    pub(super) fn scalar(&mut self, id: ExprId) -> Operand {
        let Repr::Scalar(scalar) = self.repr(self.body[id].ty) else {
            self.put(id, Dest::Discard);
            return Operand::Const(Scalar::I64, 0);
        };
        if self.b.current().is_none() {
            return Operand::Const(scalar, 0);
        } else if let Some(Value::Scalar(value)) = self.evaluated(id) {
            return value;
        }
        let outer = self.b.line;
        self.mark(id);
        let value = self.nested(|this| {
            this.direct_scalar(id, scalar).unwrap_or_else(|| {
                let var = this.b.var(scalar);
                this.put_compound(id, Dest::Var(var));
                this.note_effect(id);
                var.into()
            })
        });
        // What uses the value, such as a load that faults, belongs to the form around it.
        self.b.line = outer;
        value
    }

    /// The value of an expression that needs no destination.
    fn direct_scalar(&mut self, id: ExprId, scalar: Scalar) -> Option<Operand> {
        let expr = &self.body[id];
        Some(match &expr.kind {
            ExprKind::Zero => Operand::Const(scalar, 0),
            ExprKind::Blank => {
                let number = blank_member(self.db, expr.ty).unwrap_or(0);
                Operand::int(scalar, number.into())
            }
            ExprKind::Number(literal) => Operand::Const(
                scalar,
                expr.ty
                    .bits_of(*literal)
                    .unwrap_or_else(|| scalar.truncate(literal.as_integer().unwrap_or(0) as u64)),
            ),
            ExprKind::Bool(value) => Operand::Const(scalar, (*value).into()),
            ExprKind::String(text) => self.c_literal(text).into(),
            ExprKind::SizeOf(ty) => Operand::Const(scalar, self.size(*ty).into()),
            ExprKind::AlignOf(ty) => Operand::Const(
                scalar,
                extent(self.db, *ty).map_or(1, |(_, alignment)| alignment.into()),
            ),
            ExprKind::TypeInfo(ty) => {
                let symbol = self.type_symbol(*ty);
                self.symbol(symbol).into()
            }
            ExprKind::Local(local) => self.read_local(*local, scalar),
            ExprKind::Const(def) => match &constant(self.db, *def).value {
                Some(value) if let [(_, symbol)] = &value.data.pointers[..] => {
                    self.symbol(symbol.clone()).into()
                }
                Some(value) => Operand::Const(scalar, value.bits()),
                None => self.fail().into(),
            },
            _ if self.body.is_place(id) => {
                let address = self.address(id);
                self.b.load(scalar, address)
            }
            ExprKind::Address(place) | ExprKind::LateAddress(place) => self.address(*place).into(),
            ExprKind::Len(items) => match *self.body[*items].ty.kind() {
                TyKind::Array(length, _) => {
                    self.address(*items);
                    Operand::Const(scalar, length.count)
                }
                _ => self.view(*items).1,
            },
            ExprKind::Arithmetic(operator, left, right) => {
                self.arithmetic(*operator, *left, *right, id)
            }
            ExprKind::Unary(operator, operand) => self.negate(*operator, *operand, scalar),
            ExprKind::Not(operand) => {
                let value = self.scalar(*operand);
                self.b
                    .binary(Binary::Xor, value, Operand::Const(Scalar::I8, 1))
            }
            ExprKind::Compare(operator, operands) => self.comparison(*operator, operands, expr.at),
            ExprKind::Convert(operand) => self.convert(*operand, id, scalar),
            ExprKind::Callback(callee) => self
                .function_value(Source::Callback(self.instance(callee)))
                .into(),
            ExprKind::CFunction(def) => self.c_function(*def).into(),
            ExprKind::Intrinsic(intrinsic, arguments) => {
                self.intrinsic(*intrinsic, arguments, scalar)
            }
            _ => return None,
        })
    }

    /// Evaluates an expression into `dest`.
    pub(super) fn put(&mut self, id: ExprId, dest: Dest) {
        if self.b.current().is_none() {
            return;
        } else if let Some(value) = self.evaluated(id) {
            return self.put_evaluated(id, value, dest);
        }
        self.mark(id);
        let ty = self.body[id].ty;
        match self.repr(ty) {
            Repr::Nothing => self.put_compound(id, Dest::Discard),
            Repr::Scalar(scalar) => match self.nested(|this| this.direct_scalar(id, scalar)) {
                Some(value) => self.give(dest, value),
                None => self.put_compound(id, dest),
            },
            Repr::Memory(_) => self.put_compound(id, dest),
        }
        self.note_effect(id);
        // What comes next still holds the value.
        self.repr(ty);
    }

    pub(super) fn give(&mut self, dest: Dest, value: Operand) {
        match dest {
            Dest::Discard => {}
            Dest::Var(var) => self.b.assign(var, value),
            Dest::Memory(address) => self.b.store(address, value),
        }
    }

    /// The memory that `dest` names, or some for a value that is to be dropped.
    pub(super) fn memory_for(&mut self, dest: Dest, ty: Ty) -> Address {
        match dest {
            Dest::Memory(address) => address,
            Dest::Discard | Dest::Var(_) => {
                let size = self.size(ty);
                self.temporary(size)
            }
        }
    }

    /// The value in memory that nothing else can change.
    pub(super) fn fresh(&mut self, id: ExprId) -> Address {
        let address = self.memory_for(Dest::Discard, self.body[id].ty);
        self.nested(|this| this.put(id, Dest::Memory(address)));
        address
    }

    fn put_compound(&mut self, id: ExprId, dest: Dest) {
        let expr = &self.body[id];
        match &expr.kind {
            ExprKind::Block(statements) => self.block(statements, dest, expr.ty),
            ExprKind::Set { place, value } => self.set(*place, *value),
            ExprKind::Update {
                place,
                current,
                value,
            } => self.update(*place, *current, *value),
            ExprKind::If { arms, otherwise } => self.conditional(arms, *otherwise, dest),
            ExprKind::Insist {
                comparison,
                operands,
                failure,
            } => self.insist(*comparison, *operands, *failure),
            ExprKind::Logic { .. } => self.logic(id, dest),
            ExprKind::Match { value, arms } => self.match_arms(*value, arms, dest),
            ExprKind::Loop(inner) => self.repeat(inner, expr.at),
            ExprKind::Break | ExprKind::Continue => self.leave_loop(expr.kind == ExprKind::Break),
            ExprKind::Return(value) => self.return_value(*value),
            ExprKind::Call(callee, arguments) => self.call(callee, arguments, dest, expr.at),
            ExprKind::CallValue(function, arguments) => {
                self.call_value(*function, arguments, dest, expr.at)
            }
            ExprKind::Signal {
                condition,
                is_error,
            } => self.signal(*condition, *is_error, expr.at),
            ExprKind::HandlerBind { handlers, body } => self.handler_bind(handlers, *body, dest),
            ExprKind::RestartCase { body, clauses } => {
                self.restart_case(*body, clauses, dest, expr.at)
            }
            ExprKind::InvokeRestart { name, arguments } => {
                self.invoke_restart(name, arguments, expr.at)
            }
            ExprKind::Intrinsic(crate::items::Intrinsic::Transfer, target) => {
                let target = self.scalar(target[0]);
                self.b.store(self.target(), target);
                self.go_on_transferring();
            }
            ExprKind::Intrinsic(crate::items::Intrinsic::OutOfLine, _) => {
                self.b.function.out_of_line = true;
                self.b.function.is_compact = true;
            }
            ExprKind::Intrinsic(crate::items::Intrinsic::Unlikely, _) => {
                if let Some(block) = self.b.current() {
                    self.b.function.blocks[block.index()].cold = true;
                }
            }
            ExprKind::Intrinsic(crate::items::Intrinsic::Pause, _) => {
                self.b.push(flan_mir::Instruction::Pause)
            }
            ExprKind::Form(..) | ExprKind::Template(..) => self.form_operation(id, dest),
            ExprKind::Error | ExprKind::Keyword(_) | ExprKind::Let(..) | ExprKind::Defer { .. } => {
                self.fail();
            }
            // Each of these can be `Never` when its operands are.
            ExprKind::Arithmetic(_, first, _) | ExprKind::Unary(_, first) => {
                self.put(*first, Dest::Discard)
            }
            _ if self.body.is_place(id) => {
                let from = self.address(id);
                if let Dest::Memory(to) = dest {
                    self.copy(expr.ty, to, from);
                }
            }
            ExprKind::Zero | ExprKind::Blank | ExprKind::String(_) if dest == Dest::Discard => {}
            _ => {
                let to = self.memory_for(dest, expr.ty);
                self.nested(|this| this.build(id, to));
            }
        }
    }

    /// Makes an aggregate.
    fn build(&mut self, id: ExprId, to: Address) {
        let expr = &self.body[id];
        let size = self.size(self.body[id].ty);
        match &expr.kind {
            ExprKind::Zero => self.b.zero(to, size),
            ExprKind::Blank => self.write_blank(expr.ty, to),
            ExprKind::Array(items) => {
                let stride = size / items.len().max(1) as u32;
                match self.constant_array(items, stride) {
                    Some(data) => {
                        let from = self.symbol(data);
                        self.b.copy(to, from, size);
                    }
                    None => {
                        for (index, &item) in (0..).zip(items) {
                            self.holding(index > 0, |this| {
                                this.put(item, Dest::Memory(to.plus(index * stride)))
                            });
                        }
                    }
                }
            }
            ExprKind::Construct { case, fields } => self.construct(expr.ty, *case, fields, to),
            ExprKind::Slice {
                base,
                from,
                to: end,
            } => self.after_operands(id, |this| this.slice(*base, *from, *end, id, to)),
            ExprKind::Part(_) | ExprKind::Function(_) => self.build_function(id, to),
            ExprKind::Convert(_) if expr.ty.is_closure() => self.build_function(id, to),
            &ExprKind::Convert(text) if self.body[text].ty == Ty::CSTRING => {
                let text = self.scalar(text);
                self.call_known(self.known.view_c_string, &[text], Dest::Memory(to), expr.at);
            }
            ExprKind::Convert(view) => self.put(*view, Dest::Memory(to)),
            ExprKind::Intrinsic(_, parts) => {
                for (index, &part) in (0..).zip(parts) {
                    self.put(part, Dest::Memory(to.plus(8 * index)));
                }
            }
            ExprKind::String(_) => {
                let (data, length) = self.view(id);
                self.store_view(to, data, length);
            }
            _ => drop(self.fail()),
        }
    }

    pub(super) fn store_view(&mut self, header: Address, data: Address, length: Operand) {
        self.b.store(header, data);
        self.b.store(header.plus(8), length);
    }

    /// A long table of numbers is data, not a store for each.
    fn constant_array(&self, items: &[ExprId], stride: u32) -> Option<Data> {
        let mut bytes = Vec::new();
        for &item in items.get(16..).and(Some(items))? {
            let ExprKind::Number(literal) = self.body[item].kind else {
                return None;
            };
            bytes.extend(&self.body[item].ty.bits_of(literal)?.to_le_bytes()[..stride as usize]);
        }
        Some(Data {
            transient: true,
            ..Data::of(bytes)
        })
    }

    fn construct(&mut self, ty: Ty, case: Option<u32>, fields: &[(u32, ExprId)], to: Address) {
        let Some((def, shape, arguments)) = ty.declared(self.db) else {
            return;
        };
        let mut given = vec![false; shape.fields(case).len()];
        for (done, &(index, value)) in fields.iter().enumerate() {
            let at = to.plus(self.field_offset(ty, case, index));
            self.holding(done > 0, |this| this.put(value, Dest::Memory(at)));
            given[index as usize] = true;
        }
        for (index, field) in (0..)
            .zip(shape.fields(case))
            .filter(|&(index, _)| !given[index as usize])
        {
            let at = to.plus(self.field_offset(ty, case, index));
            let field_type = field.ty.substitute(arguments);
            let size = self.size(field_type);
            match field.default.as_ref().map(|_| {
                &defaults(self.db, Instance::new(self.db, def, arguments)).values[index as usize]
            }) {
                Some(Some(data)) => {
                    let from = self.symbol(Symbol::Data(data.clone()));
                    self.b.copy(at, from, size);
                }
                Some(None) => drop(self.fail()),
                None => self.write_blank(field_type, at),
            }
        }
        if let Some(case) = case {
            self.b.store(to, Operand::Const(Scalar::I32, case.into()));
        }
    }

    fn slice(
        &mut self,
        base: ExprId,
        from: Option<ExprId>,
        end: Option<ExprId>,
        id: ExprId,
        to: Address,
    ) {
        let at = self.body[id].at;
        // A bound may push to a `Vec`, so its header is read last.
        let header =
            matches!(self.body[base].ty.kind(), TyKind::Named(..)).then(|| self.place(base, false));
        let early = header.is_none().then(|| self.view(base));
        let [from, end] = [from, end]
            .map(|bound| bound.map(|bound| self.holding(true, |this| this.index_operand(bound))));
        let late = header
            .map(|header| self.resolve(&header))
            .map(|header| self.load_view(header));
        let Some((mut data, mut length)) = early.or(late) else {
            return;
        };
        if let Some(end) = end {
            self.check_bound(Comparison::BelowOrEqual, end, length, at);
            length = end;
        }
        if let Some(from) = from {
            self.check_bound(Comparison::BelowOrEqual, from, length, at);
            let stride = self.size(self.body[id].ty.element(self.db).unwrap_or(Ty::U8));
            data = self.b.index(data, from, stride);
            length = self.b.binary(Binary::Subtract, length, from);
        }
        self.store_view(to, data, length);
    }

    pub(super) fn copy(&mut self, ty: Ty, to: Address, from: Address) {
        let mut scalars = Vec::new();
        let size = self.size(ty);
        let may_split =
            matches!(self.unit.mode, Mode::Release(_)) || matches!(self.repr(ty), Repr::Scalar(_));
        if !may_split || !self.scalars(ty, 0, false, &mut scalars) {
            return self.b.copy(to, from, size);
        }
        let values: Vec<Operand> = scalars
            .iter()
            .map(|&(scalar, offset)| self.b.load(scalar, from.plus(offset)))
            .collect();
        for (&(_, offset), value) in scalars.iter().zip(values) {
            self.b.store(to.plus(offset), value);
        }
    }

    /// Lists a small type's scalars and their offsets. Fails on a union unless the list may `overlap`.
    pub(super) fn scalars(
        &mut self,
        ty: Ty,
        offset: u32,
        overlap: bool,
        out: &mut Vec<(Scalar, u32)>,
    ) -> bool {
        match (self.repr(ty), ty.kind()) {
            (Repr::Nothing | Repr::Memory(0), _) => {}
            (Repr::Scalar(scalar), _) => out.push((scalar, offset)),
            (_, TyKind::String | TyKind::Slice(_)) => {
                out.extend([(Scalar::Ptr, offset), (Scalar::I64, offset + 8)])
            }
            (Repr::Memory(size), TyKind::Function(..)) if overlap => out.extend(
                (0..size)
                    .step_by(8)
                    .map(|word| (Scalar::I64, offset + word)),
            ),
            (Repr::Memory(size), &TyKind::Array(length, element)) => {
                return (0..length.count as u32).all(|index| {
                    self.scalars(
                        element,
                        offset + index * (size / length.count as u32),
                        overlap,
                        out,
                    )
                });
            }
            _ => {
                let is_union = matches!(ty.declared(self.db), Some((_, Shape::Union(_), _)));
                let Some(layout) = layout(self.db, ty).ok().filter(|_| overlap || !is_union) else {
                    return false;
                };
                if is_union {
                    out.push((Scalar::I32, offset));
                }
                return layout
                    .cases
                    .iter()
                    .flatten()
                    .all(|&(field, at)| self.scalars(field, offset + at, overlap, out));
            }
        }
        overlap || out.len() <= MAX_SCALARS_TO_SPLIT
    }

    pub(super) fn type_symbol(&mut self, ty: Ty) -> Symbol {
        self.unit.types.insert(ty);
        Symbol::Type(type_key(self.db, ty))
    }

    /// Text that ends in a NUL.
    pub(super) fn c_literal(&mut self, text: &str) -> Address {
        self.symbol(Data::of([text.as_bytes(), &[0]].concat()))
    }
}
