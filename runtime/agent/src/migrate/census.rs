//! A walk that changes nothing, and only marks the blocks that the program can reach. The rest have leaked.

use rustc_hash::{FxHashMap, FxHashSet};

use super::obstacle::Obstacle;
use super::run::{Run, Work};
use super::spans::Span;
use crate::heap::{self, CHUNK_BYTES, Kind, Live, SiteId, TypeId, ledger, loans};
use crate::world::Thread;

const GRANULE: usize = 1 << flan_abi::heap::GRANULE_BITS;

/// The live blocks of one type from one site.
pub struct Usage {
    pub site: SiteId,
    pub ty: TypeId,
    pub blocks: usize,
    pub bytes: usize,
    pub leaked_blocks: usize,
    pub leaked_bytes: usize,
}

#[derive(Default)]
pub(super) struct Marks {
    /// For each chunk, a bit for each granule at which a reached block starts.
    reached: FxHashMap<usize, Vec<u64>>,
    /// How many values have been walked, of each array that holds pointers.
    walked: FxHashMap<usize, usize>,
    ledgers: FxHashSet<usize>,
}

impl Marks {
    /// Says whether it was marked already.
    fn set(&mut self, start: usize) -> bool {
        let granule = start % CHUNK_BYTES / GRANULE;
        let words = self.reached.entry(start / CHUNK_BYTES);
        let word = &mut words.or_insert_with(|| vec![0; CHUNK_BYTES / GRANULE / 64])[granule / 64];
        let bit = 1 << (granule % 64);
        std::mem::replace(word, *word | bit) & bit != 0
    }
}

impl Run<'_, '_, '_> {
    /// Marks whatever an address is in, and walks its first `count` values, as the type that it was allocated with.
    pub fn mark(&mut self, address: usize, count: usize) -> Result<(), Obstacle> {
        match heap::find(address) {
            Some(live) if live.class.kind.is_allocation() => self.mark_block(live, count),
            Some(live) if live.class.kind.is_ledger() => self.mark_ledgers(live.start),
            _ if address == 0 => {}
            _ => {
                if let Some(span) = self.span_at(address) {
                    let own = &self.spans.all[span];
                    let pair = own.pair.unwrap_or(self.conversions.own(own.ty));
                    self.reach(span, pair, usize::MAX)?;
                }
            }
        }
        Ok(())
    }

    fn mark_block(&mut self, live: Live, count: usize) {
        let pair = self.conversions.own(live.class.ty);
        let conversion = self.conversion(pair);
        let Some(marks) = &mut self.marks else { return };
        let was_marked = marks.set(live.start);
        if !conversion.has_pointers || conversion.old.size != live.class.size {
            return;
        }
        let count = count.min(live.block.count);
        let done = if live.class.kind == Kind::Value {
            usize::from(was_marked)
        } else {
            let walked = marks.walked.entry(live.start).or_default();
            std::mem::replace(walked, count.max(*walked))
        };
        if done < count {
            let from = live.start + done * live.class.size as usize;
            self.work.push(Work {
                pair,
                from,
                to: from,
                count: count - done,
                root: None,
            });
        }
    }

    /// Each of an arena's ledgers starts with the address of the one before.
    fn mark_ledgers(&mut self, newest: usize) {
        let Some(marks) = &mut self.marks else { return };
        let mut start = newest;
        while heap::find(start).is_some() && marks.ledgers.insert(start) {
            start = self.memory.read(start);
        }
    }

    /// Whether a thread may hold an address that none of its records shows.
    fn has_hidden_addresses(&self, thread: Thread) -> bool {
        let mut frames = self.moment.frames.iter();
        !thread.member.is_main()
            || frames.any(|frame| frame.thread.member == thread.member && frame.at().holds_address)
    }

    fn mark_all(&mut self) -> Result<(), Obstacle> {
        let mut addresses: Vec<usize> = loans::loans().keys().copied().collect();
        for &thread in self.moment.threads {
            if self.has_hidden_addresses(thread) {
                let words = thread.stack_words().into_iter().flatten().flatten();
                addresses.extend(words.filter(|&&word| heap::contains(word)));
            }
        }
        heap::each_live(
            |kind| kind == Kind::TemporaryLedger,
            |ledger| addresses.push(ledger.start),
        );
        self.reach_all()?;
        for address in addresses {
            self.mark(address, usize::MAX)?;
        }
        self.drain()
    }

    pub fn census(mut self, roots: Vec<Span>) -> Vec<Usage> {
        self.marks = Some(Marks::default());
        self.add_roots(roots);
        // If the walk cannot be finished, anything may be in reach.
        let is_whole = self.mark_all().is_ok();
        let mut marks = self.marks.take().unwrap_or_default();
        // An arena can still free what it lists, though not what only those values point to.
        let ledgers = std::mem::take(&mut marks.ledgers);
        for ledger in ledgers.into_iter().filter_map(heap::find) {
            for entry in ledger::entries(self.memory, ledger) {
                marks.set(self.memory.read(entry));
            }
        }
        let mut all: FxHashMap<(SiteId, TypeId), Usage> = FxHashMap::default();
        heap::each_live(Kind::is_allocation, |live| {
            let (site, ty) = (live.class.site, live.class.ty);
            let usage = all.entry((site, ty)).or_insert(Usage {
                site,
                ty,
                blocks: 0,
                bytes: 0,
                leaked_blocks: 0,
                leaked_bytes: 0,
            });
            usage.blocks += 1;
            usage.bytes += live.block.bytes;
            if is_whole && !marks.set(live.start) {
                usage.leaked_blocks += 1;
                usage.leaked_bytes += live.block.bytes;
            }
        });
        all.into_values().collect()
    }
}
