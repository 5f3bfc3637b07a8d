//! Writes that may turn out to be of a constant, whose memory is read-only.

use flan_abi::offset;
use flan_mir::{Address, Binary, CONSTANTS_BOUNDS, Comparison, Symbol};

use super::Lowering;
use crate::check::{ExprId, ExprKind};

/// The library's packages that write to what the program gives them. Checking the rest would add a third to its code.
const WRITERS: [&str; 7] = [
    "core:random",
    "core:slices",
    "core:internal/containers",
    "core:internal/control",
    "core:internal/map",
    "core:internal/sort",
    "core:internal/vec",
];

impl Lowering<'_, '_> {
    /// All of wasm32's memory can be written.
    fn checks_writes(&self) -> bool {
        if !self.release().wasm || self.release().unchecked {
            return false;
        }
        let package = self.unit.def.file(self.db).name(self.db);
        !self.unit.is_library || WRITERS.iter().any(|writer| *writer == &*package)
    }

    /// Comes just before the store to `place`, which is at `address`.
    pub(super) fn before_write(&mut self, place: ExprId, address: Address) {
        let root = &self.body[self.body.root(place)];
        if !matches!(root.kind, ExprKind::Index { .. } | ExprKind::Deref(_)) {
            return;
        }
        let at = self.body[place].at;
        if let Some(record) = self.record() {
            // A fault is shown at the site that the frame last noted, which is otherwise that of a call.
            let site = self.site(at).and_then(|site| self.site_address(site));
            if let Some(site) = site {
                self.b.store(record.plus(offset!(FrameRecord.site)), site);
            }
        } else if self.checks_writes() {
            let [start, end] = CONSTANTS_BOUNDS.map(|name| self.symbol(Symbol::C(name.into())));
            let is_before = self
                .b
                .compare(Comparison::Below, address.into(), start.into());
            let is_after = self
                .b
                .compare(Comparison::BelowOrEqual, end.into(), address.into());
            let is_outside = self.b.binary(Binary::Or, is_before, is_after);
            self.require(is_outside, self.known.constant_written, &[], at);
        }
    }
}
