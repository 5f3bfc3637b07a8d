//! What a dev build tells the agent of the pointers that it cannot follow: those that C is given, and those that are
//! cast to another type.

use flan_abi::hooks;
use flan_abi::units::Cast;
use flan_mir::{Address, Operand, Scalar};

use super::{Lowering, Mode};
use crate::form::Pos;
use crate::keys::type_key;
use crate::types::{Ty, TyKind, extent, holds_addresses, layout};

/// C would have to be very odd to keep one out of the middle of a longer array that it was given by value.
const MAX_LENT_ELEMENTS: u64 = 64;

fn pointee(ty: Ty) -> Option<Ty> {
    match *ty.kind() {
        TyKind::Ptr(target) => Some(target),
        TyKind::CString => Some(Ty::U8),
        _ => None,
    }
}

impl Lowering<'_, '_> {
    /// The core library's own casts end with their calls, but for `bytes-of`'s.
    fn notes_casts(&self) -> bool {
        let def = self.unit.def;
        let is_core = def.file(self.db).name(self.db).starts_with("core:");
        self.unit.mode == Mode::Dev && (!is_core || def == self.known.bytes_of)
    }

    fn add_cast(&mut self, from: Ty, to: Ty) {
        let cast = Cast {
            from: type_key(self.db, from),
            to: type_key(self.db, to),
        };
        let casts = &mut self.unit.lowered.description.casts;
        if !casts.contains(&cast) {
            casts.push(cast);
            self.unit.types.extend([from, to]);
        }
    }

    pub(super) fn note_cast(&mut self, from: Ty, to: Ty) {
        if let (Some(from), Some(to), true) = (pointee(from), pointee(to), self.notes_casts()) {
            self.add_cast(from, to);
        }
    }

    /// C gives a value of this type, so any pointer in it may lead to C's own memory.
    pub(super) fn note_from_c(&mut self, ty: Ty) {
        if let Some(target) = pointee(ty).filter(|_| self.notes_casts()) {
            if type_key(self.db, target).mentions(&|path| !path.is_library()) {
                self.add_cast(Ty::UNIT, target);
            }
            self.note_from_c(target);
        }
    }

    /// C may write through a pointer that it is given.
    pub(super) fn note_to_c(&mut self, ty: Ty) {
        if let Some(target) = pointee(ty) {
            self.note_from_c(target);
        }
    }

    /// Tells the agent of each address in a value that `function` is about to get. An aggregate is given by its address.
    pub(super) fn lend(&mut self, ty: Ty, value: Operand, function: &str, at: Pos) {
        if self.unit.mode != Mode::Dev || !holds_addresses(self.db, ty) {
            return;
        }
        let mut addresses = Vec::new();
        if pointee(ty).is_some() {
            addresses.push(value);
        } else {
            let start = self.b.pointee(value);
            self.load_addresses(ty, start, &mut addresses);
        }
        let symbol = self.type_symbol(ty);
        let (identity, name) = (self.symbol(symbol), self.c_literal(function));
        for address in addresses {
            let site = self.site(at);
            let operands = [address, identity.into(), name.into()];
            self.call_hook(hooks::LEND, &operands, Vec::new(), site);
        }
    }

    /// Of a union it loads whatever any case would have there. The agent ignores what is no address of Flan's.
    fn load_addresses(&mut self, ty: Ty, at: Address, out: &mut Vec<Operand>) {
        match *ty.kind() {
            _ if !holds_addresses(self.db, ty) => {}
            TyKind::Array(length, element) => {
                let stride = extent(self.db, element).map_or(0, |(size, _)| size);
                for index in 0..length.count.min(MAX_LENT_ELEMENTS) as u32 {
                    self.load_addresses(element, at.plus(index * stride), out);
                }
            }
            TyKind::Function(..) => {}
            TyKind::Named(..) => {
                let cases = layout(self.db, ty).into_iter().flat_map(|own| &own.cases);
                for &(field, offset) in cases.flatten() {
                    self.load_addresses(field, at.plus(offset), out);
                }
            }
            _ => out.push(self.b.load(Scalar::Ptr, at)),
        }
    }
}
