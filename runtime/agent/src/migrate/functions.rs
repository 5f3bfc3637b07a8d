//! Stored functions, and the copies inside them. Which copies those are depends on the value, not on its type.

use flan_abi::{COPIES_OFFSET, MAX_COPIES_BYTES};

use super::built::Rewrite;
use super::conversions::Conversion;
use super::obstacle::{Obstacle, unclaimed};
use super::run::Run;
use crate::sys::memory::Storage;

impl Run<'_, '_, '_> {
    pub fn function(
        &mut self,
        conversion: &Conversion,
        from: usize,
        to: usize,
    ) -> Result<(), Obstacle> {
        let stub: usize = self.memory.read(from);
        let cell = self.program.cells.of_stub(stub);
        self.sought.retain(|&sought| Some(sought) != cell);
        let copies = cell.and_then(|cell| self.conversions.copies.get(&cell));
        let copies = copies.map(|&ty| self.conversion(self.conversions.own(ty)));
        // Those that no longer fit are a retired `fn`'s, whose code is about to be trapped.
        let fits = |own: &&Conversion| own.old.size.max(own.new.size) <= MAX_COPIES_BYTES;
        let Some(copies) = copies.filter(fits) else {
            if from != to {
                self.memory.copy(to, from, conversion.old.size as usize);
            }
            return Ok(());
        };
        let start = from + COPIES_OFFSET as usize;
        let mut end = to + COPIES_OFFSET as usize;
        if from != to {
            self.memory.write(to, stub);
        } else if !copies.is_identity {
            let bytes = Storage::small(MAX_COPIES_BYTES as usize);
            end = bytes.address();
            self.built.rewrites.push(Rewrite { at: start, bytes });
        }
        self.many(copies, start, end, 1)
    }

    /// For a stored function whose type changes.
    pub fn resign(
        &mut self,
        conversion: &Conversion,
        from: usize,
        to: usize,
    ) -> Result<(), Obstacle> {
        let stub: usize = self.memory.read(from);
        if stub == 0 {
            return Ok(());
        }
        let Some(cell) = self.conversions.stage.resigned(stub, &conversion.new.key) else {
            return Err(unclaimed(format!(
                "a stored function is a `{}`, and nothing in its place is a `{}`",
                conversion.old.name, conversion.new.name
            )));
        };
        self.memory.write(to, cell.stub());
        self.built.stored_cells.push(cell);
        Ok(())
    }
}
