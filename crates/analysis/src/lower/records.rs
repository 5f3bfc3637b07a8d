//! A dev function's frame record: its locals, its sites, and what it still depends on at each of them.

use flan_abi::offset;
use flan_abi::types::Table;
use flan_abi::units::{
    self, LocalDescription, LocalOrigin, PartDescription, Role, SiteDescription, Use, UseSet,
    use_bit,
};
use flan_abi::{FrameRecord, hooks};
use flan_mir::frames::{Place, Record, RecordedLocal};
use flan_mir::{Address, Base, BlockId, Callee, Comparison, Scalar, Symbol};

use super::places::Home;
use super::positions::breakpoints;
use super::regions::RegionKind;
use super::resume::Resumable;
use super::{Lowering, Mode, Repr};
use crate::check::{ExprId, LocalId, LocalKind, Part, PartKind};
use crate::form::Pos;
use crate::keys::type_key;
use crate::types::{Ty, TyKind, extent};

/// A point in the code: before this instruction of this block.
type Point = (BlockId, usize);

pub(super) struct Recorder {
    pub record: Record,
    pub description: PartDescription,
    size: u32,
    /// The form and the point of each site.
    sites: Vec<(u32, Option<Point>)>,
    uses: Vec<(Point, UseSet)>,
    /// How many expressions are half evaluated, and how many of those hold an address.
    pub nested: u32,
    holding: u32,
    /// The forms that still need their breakpoint.
    breakpoints: Vec<u32>,
    pub resumable: Option<Resumable>,
}

impl Lowering<'_, '_> {
    pub(super) fn start_record(&mut self, part: &Part) {
        if self.unit.mode != Mode::Dev || self.unit.is_library {
            return;
        }
        let Base::Slot(slot) = self.b.slot(0).base else {
            return;
        };
        let sites = self.symbol_id(Symbol::Sites(self.unit.lowered.unit.key.clone(), self.part));
        let record = Record {
            slot,
            sites,
            locals: Vec::new(),
            scopes: Vec::new(),
            stack_check: None,
            boxes: None,
            has_restarts: self.body.has_restarts(),
        };
        let breakpoints = if self.body.parts[0].kind == PartKind::Entry {
            breakpoints(self.db, self.unit.def).clone()
        } else {
            Vec::new()
        };
        self.recorder = Some(Recorder {
            record,
            description: PartDescription::default(),
            size: size_of::<FrameRecord>() as u32,
            sites: Vec::new(),
            uses: Vec::new(),
            nested: 0,
            holding: 0,
            breakpoints,
            resumable: None,
        });
        self.site(self.start_of(part));
    }

    pub(super) fn start_of(&self, part: &Part) -> Pos {
        if part.kind == PartKind::Entry {
            self.unit.def.name_pos(self.db)
        } else {
            self.body[part.body].at
        }
    }

    pub(super) fn record(&self) -> Option<Address> {
        self.recorder
            .as_ref()
            .map(|recorder| Base::Slot(recorder.record.slot).into())
    }

    pub(super) fn site_table(&self) -> Option<Address> {
        self.recorder
            .as_ref()
            .map(|recorder| Base::Symbol(recorder.record.sites).into())
    }

    pub(super) fn site_address(&self, site: u32) -> Option<Address> {
        self.recorder
            .as_ref()
            .map(|recorder| flan_mir::frames::site_address(recorder.record.sites, site))
    }

    /// Ends the prologue. Lowering the limit to nothing is also how the agent pauses a recursion that has no loop.
    pub(super) fn check_stack(&mut self, parameters: usize) {
        let (Some(record), Some(recorder)) = (self.record(), &mut self.recorder) else {
            return;
        };
        recorder.description.parameters = parameters as u32;
        recorder.record.stack_check = self.b.current();
        let at = Pos {
            index: recorder.sites[0].0,
            ..Pos::default()
        };
        let limit = self
            .b
            .load(Scalar::Ptr, self.context.plus(offset!(Context.stack_limit)));
        let is_below = self.b.compare(Comparison::Below, record.into(), limit);
        self.when_cold(is_below, |this| {
            let site = this.site(at);
            this.call_hook(hooks::STACK_LIMIT, &[], Vec::new(), site);
        });
    }

    /// At the function's landing: if `retry-call` chose this frame, calls the newest code with the same arguments.
    pub(super) fn offer_retry(&mut self, part: &Part) {
        let key = self.unit.lowered.unit.key.clone();
        let (Some(record), Some(recorder)) = (self.record(), &mut self.recorder) else {
            return;
        };
        self.scope = recorder.description.parameters;
        if part.kind == PartKind::Anonymous {
            self.scope += part.captures.len() as u32;
        }
        let callee = match part.kind {
            PartKind::Entry => Callee::Cell(self.symbol_id(Symbol::Cell(key))),
            PartKind::Anonymous => {
                Callee::Direct(self.symbol(Symbol::Anonymous(key, self.source)).into())
            }
            _ => return,
        };
        let retry = self.b.block_with(true);
        self.catch(record, retry);
        let resume = self.b.current();
        self.b.enter(retry);
        // None of this is a use of a layout: the agent offers the restart only while they are all current.
        let uses = self
            .recorder
            .as_ref()
            .map_or(0, |recorder| recorder.uses.len());
        let argument = |&local: &LocalId| match self.repr(self.body[local].ty) {
            Repr::Nothing => None,
            Repr::Scalar(scalar) => {
                Some((self.read_local(local, scalar), flan_mir::Passing::Plain))
            }
            Repr::Memory(size) => Some((
                self.local_address(local).into(),
                flan_mir::Passing::Borrowed(size),
            )),
        };
        let arguments = part.parameters.iter().map(argument).collect();
        if part.kind == PartKind::Anonymous && !part.captures.is_empty() {
            let function = self.b.slot(flan_abi::FN_BYTES);
            self.store_copies(self.source, function);
            self.set_environment(function);
        }
        self.regions[0].landing = None;
        let site = self.site(self.start_of(part));
        if let (Some(site), Some(recorder)) = (site, &mut self.recorder) {
            recorder.description.sites[site as usize].is_retried = true;
        }
        self.emit_call(callee, arguments, self.result.1, self.result.0, site);
        self.return_result();
        if self.regions[0]
            .landing
            .is_some_and(|landing| self.b.enter(landing))
        {
            self.b.end(flan_mir::Terminator::Transfer);
        }
        if let Some(recorder) = &mut self.recorder {
            recorder.uses.truncate(uses);
        }
        self.b.return_to(resume);
    }

    /// Gives a local that has a home and a value its place in the record.
    pub(super) fn enter_scope(&mut self, id: LocalId) {
        if self.recorder.is_none() {
            return self.note_local(id);
        }
        let local = &self.body[id];
        let origin = if local.kind == LocalKind::Temporary {
            LocalOrigin::Temporary
        } else if local.written && local.name != "_" {
            LocalOrigin::Written
        } else {
            LocalOrigin::Hidden
        };
        let home = self.homes[id.0 as usize];
        let tables = self.is_boxed(id).then(|| self.tables_of(id));
        self.add_to_record(&local.name, origin, local.ty, home, tables);
    }

    /// Only a boxed local has `tables`, since no other is migrated.
    pub(super) fn add_to_record(
        &mut self,
        name: &str,
        origin: LocalOrigin,
        ty: Ty,
        home: Home,
        tables: Option<Vec<Table>>,
    ) {
        let Some(recorder) = &mut self.recorder else {
            return;
        };
        let offset = recorder.size;
        let (home, place) = match home {
            Home::Indirect(pointer) if tables.is_some() => (
                units::Home::Boxed(pointer.offset / 8),
                Place::Boxed(pointer.offset),
            ),
            Home::Memory(Address {
                base: Base::Slot(slot),
                ..
            }) => (units::Home::Record(offset), Place::Own(slot, offset)),
            Home::Indirect(Address {
                base: Base::Slot(slot),
                ..
            }) => (units::Home::Indirect(offset), Place::Borrowed(slot, offset)),
            Home::Memory(address)
                if let Some(own) = self.heap_locals.iter().find(|own| own.address() == address) =>
            {
                (
                    units::Home::OnHeap(offset),
                    Place::OnHeap(own.recorded, offset),
                )
            }
            _ => return,
        };
        if let Some((slot, _)) = place.slot() {
            recorder.size += self.b.function.slots[slot.index()];
        }
        self.unit.types.insert(ty);
        recorder.description.locals.push(LocalDescription {
            name: name.into(),
            origin,
            ty: type_key(self.db, ty),
            home,
            outer: self.scope,
            tables: tables.unwrap_or_default(),
        });
        recorder.record.locals.push(RecordedLocal {
            place,
            size: extent(self.db, ty).map_or(0, |(size, _)| size),
            outer: self.scope,
        });
        if origin != LocalOrigin::Temporary {
            self.scope = recorder.record.locals.len() as u32;
        }
    }

    pub(super) fn nested<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        self.holding(false, lower)
    }

    /// Lowers an operand while earlier ones wait. `holds_address` says whether those may point at anything.
    pub(super) fn holding<T>(
        &mut self,
        holds_address: bool,
        lower: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let Some(recorder) = &mut self.recorder else {
            return lower(self);
        };
        recorder.nested += 1;
        recorder.holding += u32::from(holds_address);
        let result = lower(self);
        if let Some(recorder) = &mut self.recorder {
            recorder.nested -= 1;
            recorder.holding -= u32::from(holds_address);
        }
        result
    }

    /// Lowers code that no half-evaluated expression is waiting for.
    pub(super) fn afresh(&mut self, lower: impl FnOnce(&mut Self)) {
        let holding = self
            .recorder
            .as_mut()
            .map(|recorder| std::mem::take(&mut recorder.holding));
        lower(self);
        if let (Some(recorder), Some(holding)) = (&mut self.recorder, holding) {
            recorder.holding = holding;
        }
    }

    fn point(&self) -> Option<Point> {
        self.b.current().map(|block| {
            (
                block,
                self.b.function.blocks[block.index()].instructions.len(),
            )
        })
    }

    /// A new site, for the call that is about to be written.
    pub(super) fn site(&mut self, at: Pos) -> Option<u32> {
        self.note_line(at);
        let point = self.point();
        let recorder = self.recorder.as_mut()?;
        let mut site = SiteDescription {
            scope: self.scope,
            holds_address: recorder.holding > 0,
            ..SiteDescription::default()
        };
        for region in &self.regions {
            match &region.kind {
                RegionKind::Cleanup => site.is_in_defer = true,
                RegionKind::Loop { frame, .. } => site.frame_loop = frame.or(site.frame_loop),
                RegionKind::Frames(frames) => site.uses |= frames.uses,
                RegionKind::Wait => site.is_wait = true,
                RegionKind::Function | RegionKind::Defer(_) => {}
            }
        }
        recorder.description.sites.push(site);
        recorder.record.scopes.push(self.scope);
        recorder.sites.push((at.index, point));
        Some(recorder.sites.len() as u32 - 1)
    }

    /// Called before each expression's code, for a breakpoint or a debugger's line table.
    pub(super) fn mark(&mut self, id: ExprId) {
        let at = self.body[id].at;
        self.note_line(at);
        if let Some(recorder) = &mut self.recorder
            && recorder.breakpoints.contains(&at.index)
        {
            recorder.breakpoints.retain(|&form| form != at.index);
            let site = self.site(at);
            self.call_hook(hooks::BREAKPOINT, &[], Vec::new(), site);
        }
    }

    fn use_bit(&mut self, used: Use) -> UseSet {
        use_bit(self.unit.uses.insert_full(used).0)
    }

    /// The use of a type's layout. The agent knows which types hold which others.
    pub(super) fn layout_uses(&mut self, ty: Ty) -> UseSet {
        match *ty.kind() {
            TyKind::Array(length, element) => {
                let index = length.index.map_or(0, |index| self.layout_uses(index));
                index | self.layout_uses(element)
            }
            TyKind::Named(..) if self.unit.mode == Mode::Dev => {
                self.unit.types.insert(ty);
                self.use_bit(Use::Type(type_key(self.db, ty)))
            }
            _ => 0,
        }
    }

    /// Notes that the code from here on uses a global or calls a function.
    pub(super) fn note_use(&mut self, used: Use) {
        if self.unit.mode == Mode::Dev {
            let bit = self.use_bit(used);
            self.note_uses(bit);
        }
    }

    pub(super) fn note_deep_uses(&mut self, ty: Ty) {
        let uses = self.layout_uses(ty);
        self.note_uses(uses);
        for part in ty.kind().parts() {
            self.note_deep_uses(part);
        }
    }

    pub(super) fn note_uses(&mut self, uses: UseSet) {
        if uses != 0
            && let (Some(point), Some(recorder)) = (self.point(), &mut self.recorder)
        {
            recorder.uses.push((point, uses));
        }
    }

    pub(super) fn finish_record(&mut self, role: Role) {
        let part = self.part as usize;
        if let Some(mut recorder) = self.recorder.take() {
            recorder.add_future_uses(&self.b.function);
            self.unit.part_uses[part] = recorder.uses.iter().fold(0, |all, entry| all | entry.1);
            self.unit.lowered.site_forms[part] = recorder.sites.iter().map(|site| site.0).collect();
            self.unit.lowered.description.parts[part] = recorder.description;
            self.b.function.slots[recorder.record.slot.index()] = recorder.size;
            self.b.function.record = Some(recorder.record);
        }
        self.unit.lowered.description.parts[part].role = match role {
            // The library's parts have no records, and so no account of what each uses.
            Role::Anonymous(_) if self.unit.is_library => Role::Anonymous(UseSet::MAX),
            Role::Anonymous(_) => Role::Anonymous(self.unit.part_uses[part]),
            other => other,
        };
    }
}

/// What an instruction of some block uses.
#[derive(Clone, Copy)]
struct UseAt {
    index: usize,
    uses: UseSet,
}

impl Recorder {
    /// Gives each site what can be used after it, before the function returns or reaches a frame loop's test.
    fn add_future_uses(&mut self, function: &flan_mir::Function) {
        let mut by_block = vec![Vec::new(); function.blocks.len()];
        for &((block, index), uses) in &self.uses {
            by_block[block.index()].push(UseAt { index, uses });
        }
        let mut from_start: Vec<UseSet> = by_block
            .iter()
            .map(|uses| uses.iter().fold(0, |all, entry| all | entry.uses))
            .collect();
        let mut predecessors = vec![Vec::new(); function.blocks.len()];
        let is_checkpoint = |block: usize| {
            self.resumable
                .as_ref()
                .is_some_and(|resumable| resumable.checkpoints.contains(&BlockId(block as u32)))
        };
        for (index, block) in function.blocks.iter().enumerate() {
            block.successors(|next| {
                if !is_checkpoint(next.index()) {
                    predecessors[next.index()].push(index);
                }
            });
        }
        let mut from_end = vec![0; function.blocks.len()];
        let mut waiting: Vec<usize> = (0..function.blocks.len())
            .filter(|&block| from_start[block] != 0)
            .collect();
        while let Some(block) = waiting.pop() {
            for &before in &predecessors[block] {
                from_end[before] |= from_start[block];
                if from_end[before] & !from_start[before] != 0 {
                    from_start[before] |= from_end[before];
                    waiting.push(before);
                }
            }
        }
        // Within a block, each entry comes to stand for itself and all after it.
        for uses in &mut by_block {
            for index in (1..uses.len()).rev() {
                uses[index - 1].uses |= uses[index].uses;
            }
        }
        for (site, &(_, point)) in self.description.sites.iter_mut().zip(&self.sites) {
            let Some((block, index)) = point else {
                continue;
            };
            let uses = &by_block[block.index()];
            let later = uses.get(uses.partition_point(|entry| entry.index <= index));
            site.uses |= from_end[block.index()] | later.map_or(0, |entry| entry.uses);
        }
    }
}
