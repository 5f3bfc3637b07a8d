//! Pushing handlers and restarts, and calling the library to search them.

use flan_abi::offset;
use flan_abi::units::UseSet;
use flan_abi::{HandlerFrame, RestartArgument, RestartFrame};
use flan_mir::{Address, Base, Comparison, Data, Operand, Scalar, Symbol};

use super::regions::RegionKind;
use super::{Dest, Lowering};
use crate::check::{Clause, ExprId, ExprKind};
use crate::form::Pos;
use crate::keys::Source;
use crate::types::{Instance, Ty};

const HANDLER_BYTES: u32 = size_of::<HandlerFrame>() as u32;
const RESTART_BYTES: u32 = size_of::<RestartFrame>() as u32;

/// The frames that one form pushes. Everything needed to pop them is in them, so a resumed call can push them anew.
#[derive(Clone, Copy)]
pub(super) struct Frames<'a> {
    handlers: &'a [(Ty, u32)],
    clauses: &'a [Clause],
    handler_frames: Address,
    restart_frames: Address,
    /// Where the chosen clause's arguments are written.
    arguments: Address,
    /// What the handlers and clauses depend on, for as long as they are pushed.
    pub uses: UseSet,
}

impl Frames<'_> {
    fn handler_count(&self) -> u32 {
        (self.handlers.len() + self.clauses.iter().filter(|clause| clause.catches).count()) as u32
    }
}

impl<'a> Lowering<'_, 'a> {
    pub(super) fn signal(&mut self, condition: ExprId, is_error: bool, at: Pos) {
        let ty = self.body[condition].ty;
        let value = self.fresh(condition);
        let Some((def, ..)) = ty.declared(self.db) else {
            return;
        };
        let mut info = Data::default();
        info.push_pointer(self.type_symbol(ty));
        info.push_word(self.size(ty).into());
        info.push_text(&def.name(self.db));
        if is_error {
            let write = Source::Body(Instance::new(self.db, self.known.write_value, &[ty][..]));
            info.push_pointer(Symbol::Function(crate::keys::source_key(self.db, write)));
        } else {
            info.push_word(0);
        }
        let arguments = [self.symbol(info).into(), value.into()];
        if is_error {
            self.call_known(self.known.raise, &arguments, Dest::Discard, at);
        } else {
            let first = self
                .b
                .load(Scalar::Ptr, self.context.plus(offset!(Context.handlers)));
            let any = self.b.compare(Comparison::NotEqual, first, Operand::NULL);
            let done = self.b.block();
            self.b.require(any, done);
            self.call_known(self.known.signal, &arguments, Dest::Discard, at);
            self.b.jump(done);
            self.b.enter(done);
        }
        self.repr(ty);
    }

    /// The offset of each of a clause's parameters among its arguments, and then their end.
    fn argument_offsets(&mut self, clause: &Clause) -> Vec<u32> {
        let mut offsets = vec![0];
        for &parameter in &clause.parameters {
            let end = offsets[offsets.len() - 1] + self.size(self.body[parameter].ty);
            offsets.push(end.next_multiple_of(8));
        }
        offsets
    }

    fn frames(&mut self, handlers: &'a [(Ty, u32)], clauses: &'a [Clause]) -> Frames<'a> {
        let largest = clauses
            .iter()
            .filter_map(|clause| self.argument_offsets(clause).pop())
            .max();
        let mut uses = handlers.iter().fold(0, |uses, &(_, part)| {
            uses | self.unit.part_uses[part as usize]
        });
        for &parameter in clauses.iter().flat_map(|clause| &clause.parameters) {
            uses |= self.layout_uses(self.body[parameter].ty);
        }
        let restart_frames = self.b.slot(RESTART_BYTES * clauses.len() as u32);
        let arguments = self.b.slot(largest.unwrap_or(0));
        let frames = Frames {
            handlers,
            clauses,
            handler_frames: arguments,
            restart_frames,
            arguments,
            uses,
        };
        Frames {
            handler_frames: self.b.slot(HANDLER_BYTES * frames.handler_count()),
            ..frames
        }
    }

    fn restart_info(&mut self, clause: &Clause) -> Data {
        let mut parameters = Data::default();
        for (&local, offset) in clause.parameters.iter().zip(self.argument_offsets(clause)) {
            let ty = self.body[local].ty;
            parameters.push_text(&self.body[local].name);
            parameters.push_text(&ty.show(self.db));
            parameters.push_pointer(self.type_symbol(ty));
            parameters.push_word(offset.into());
            parameters.push_word(self.size(ty).into());
            parameters.push_word(number_bits(|number| number == ty));
        }
        let mut info = Data::default();
        info.push_text(&clause.name);
        info.push_text(clause.report.as_deref().unwrap_or_default());
        info.push_pointer(parameters.into());
        info.push_word(clause.parameters.len() as u64);
        info
    }

    pub(super) fn push_frames(&mut self, frames: Frames) {
        let mut handlers: Vec<(Ty, Operand, Address)> = Vec::new();
        for &(ty, part) in frames.handlers {
            handlers.push((
                ty,
                Address::from(Base::Part(part)).into(),
                self.environment(part),
            ));
        }
        if !frames.clauses.is_empty() {
            let list = self.context.plus(offset!(Context.restarts));
            let outer = self.b.load(Scalar::Ptr, list);
            for (index, clause) in (0..).zip(frames.clauses) {
                let frame = frames.restart_frames.plus(index * RESTART_BYTES);
                let info = self.restart_info(clause);
                let info = self.symbol(info);
                self.b.store(
                    frame.plus(offset!(RestartFrame.next)),
                    if index as usize + 1 == frames.clauses.len() {
                        outer
                    } else {
                        frame.plus(RESTART_BYTES).into()
                    },
                );
                self.b.store(frame.plus(offset!(RestartFrame.info)), info);
                self.b.store(
                    frame.plus(offset!(RestartFrame.arguments)),
                    frames.arguments,
                );
                if clause.catches {
                    handlers.push((self.body[clause.parameters[0]].ty, Operand::NULL, frame));
                }
            }
            self.b.store(list, frames.restart_frames);
        }
        if !handlers.is_empty() {
            let list = self.context.plus(offset!(Context.handlers));
            let outer = self.b.load(Scalar::Ptr, list);
            for (index, &(ty, code, environment)) in (0..).zip(&handlers) {
                let frame = frames.handler_frames.plus(index * HANDLER_BYTES);
                let symbol = ty
                    .arguments_of(self.known.error)
                    .is_none()
                    .then(|| self.type_symbol(ty));
                let condition = symbol.map_or(Operand::NULL, |symbol| self.symbol(symbol).into());
                self.b.store(
                    frame.plus(offset!(HandlerFrame.next)),
                    if index as usize + 1 == handlers.len() {
                        outer
                    } else {
                        frame.plus(HANDLER_BYTES).into()
                    },
                );
                self.b
                    .store(frame.plus(offset!(HandlerFrame.outside)), outer);
                self.b
                    .store(frame.plus(offset!(HandlerFrame.condition)), condition);
                self.b.store(frame.plus(offset!(HandlerFrame.code)), code);
                self.b
                    .store(frame.plus(offset!(HandlerFrame.environment)), environment);
            }
            self.b.store(list, frames.handler_frames);
        }
    }

    pub(super) fn pop_frames(&mut self, frames: Frames) {
        if frames.handler_count() > 0 {
            let outer = self.b.load(
                Scalar::Ptr,
                frames.handler_frames.plus(offset!(HandlerFrame.outside)),
            );
            self.b
                .store(self.context.plus(offset!(Context.handlers)), outer);
        }
        if let Some(last) = (frames.clauses.len() as u32).checked_sub(1) {
            let outer = self.b.load(
                Scalar::Ptr,
                frames
                    .restart_frames
                    .plus(last * RESTART_BYTES + offset!(RestartFrame.next)),
            );
            self.b
                .store(self.context.plus(offset!(Context.restarts)), outer);
        }
    }

    /// Runs `body` with the frames pushed, and gives the region's landing.
    fn protect(
        &mut self,
        frames: Frames<'a>,
        body: ExprId,
        dest: Dest,
    ) -> Option<flan_mir::BlockId> {
        self.push_frames(frames);
        self.regions.push(RegionKind::Frames(frames).into());
        self.note_start();
        self.put(body, dest);
        self.forget_start();
        self.pop_frames(frames);
        self.regions.pop().and_then(|region| region.landing)
    }

    pub(super) fn handler_bind(&mut self, handlers: &'a [(Ty, u32)], body: ExprId, dest: Dest) {
        let frames = self.frames(handlers, &[]);
        let landing = self.protect(frames, body, dest);
        self.at_landing(landing, |this| this.pop_frames(frames));
    }

    pub(super) fn restart_case(
        &mut self,
        body: ExprId,
        clauses: &'a [Clause],
        dest: Dest,
        at: Pos,
    ) {
        let frames = self.frames(&[], clauses);
        let done = self.b.block();
        // A clause is ordinary code, and may well hold a hot loop.
        let entries: Vec<_> = clauses.iter().map(|_| self.b.block()).collect();
        let landing = self.protect(frames, body, dest);
        self.b.jump(done);
        self.at_landing(landing, |this| {
            this.pop_frames(frames);
            for (index, &entry) in (0..).zip(&entries) {
                this.catch(frames.restart_frames.plus(index * RESTART_BYTES), entry);
            }
        });
        for (clause, entry) in clauses.iter().zip(entries) {
            if !self.b.enter(entry) {
                continue;
            }
            let scope = self.scope;
            for (&parameter, offset) in clause.parameters.iter().zip(self.argument_offsets(clause))
            {
                self.declare(parameter);
                self.load_local(parameter, frames.arguments.plus(offset));
            }
            // A signal may have been waiting for a defer or another signal's handler to end.
            self.poll(self.known.poll_signals, at);
            self.put(clause.body, dest);
            self.scope = scope;
            self.b.jump(done);
        }
        self.b.enter(done);
    }

    pub(super) fn invoke_restart(&mut self, name: &str, arguments: &[ExprId], at: Pos) {
        const BYTES: u32 = size_of::<RestartArgument>() as u32;
        let table = self.b.slot(BYTES * arguments.len() as u32);
        for (index, &argument) in (0..).zip(arguments) {
            let entry = table.plus(index * BYTES);
            let ty = self.body[argument].ty;
            let (value, fits) = match self.body[argument].kind {
                ExprKind::Number(literal) if ty.is_number() => {
                    let mut data = Data::default();
                    data.push_word(literal.as_integer().unwrap_or(0) as u64);
                    data.push_word(literal.as_floats().0.to_bits());
                    data.push_word(literal.as_floats().1.to_bits().into());
                    (
                        self.symbol(data),
                        number_bits(|number| number.bits_of(literal).is_some()),
                    )
                }
                _ => (self.holding(index > 0, |this| this.fresh(argument)), 0),
            };
            let type_name = ty.show(self.db);
            let info = self.type_symbol(ty);
            let text = self.symbol(Data::of(&*type_name));
            let info = self.symbol(info);
            self.store_view(
                entry.plus(offset!(RestartArgument.type_name)),
                text,
                Operand::Const(Scalar::I64, type_name.len() as u64),
            );
            self.b
                .store(entry.plus(offset!(RestartArgument.type_info)), info);
            self.b
                .store(entry.plus(offset!(RestartArgument.value)), value);
            self.b.store(
                entry.plus(offset!(RestartArgument.fits)),
                Operand::Const(Scalar::I64, fits),
            );
        }
        let mut text = Data::default();
        text.push_text(name);
        let operands = [
            self.symbol(text).into(),
            table.into(),
            Operand::Const(Scalar::I64, arguments.len() as u64),
        ];
        self.call_known(self.known.invoke_restart, &operands, Dest::Discard, at);
    }
}

/// A bit for each numeric type that passes `test`.
fn number_bits(test: impl Fn(Ty) -> bool) -> u64 {
    (0..)
        .zip(Ty::PRIMITIVES)
        .filter(|(_, (_, ty))| ty.is_number() && test(*ty))
        .map(|(index, _)| 1 << index)
        .sum()
}
