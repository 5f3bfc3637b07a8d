//! Reports what the heap holds, and notices a site that leaks frame after frame.
//!
//! Counting each site's live blocks is cheap, and is done every few frames. Only a census tells a leak from a growing
//! world, and it walks everything. So one is taken when a site's count passes a mark, which doubles while it is innocent.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use flan_wire::memory::{HeapRow, Leak};
use flan_wire::messages::Event;
use rustc_hash::FxHashMap;

use super::clients::clients;
use super::queue::queue;
use super::safe_point;
use crate::code::{self, Program, program};
use crate::heap::{self, SiteId, TypeId};
use crate::migrate::{self, Moment, Usage};
use crate::sys::lock;
use crate::world::{Patience, Thread, World};

const FRAMES_PER_COUNT: u64 = 8;
/// Counts, and censuses, each take at most one part in this many of the program's time.
const SHARE_OF_TIME: u32 = 200;
/// Until this much has been spent on one of them, it is done whenever it is wanted.
const ALLOWANCE: Duration = Duration::from_millis(5);
/// A census that cannot stop the world this soon is put off.
const PATIENCE: Patience = Patience::Polite(Duration::from_millis(2));
/// A site is looked at again once it has this many more blocks.
const LEAST_GROWTH: usize = 4;
/// So many censuses in a row must find that more has leaked.
const STRIKES: u32 = 3;
/// A warning goes when nothing more has leaked for this many frames, or for this many of its own intervals.
const QUIET_FRAMES: u64 = 30;
const QUIET_INTERVALS: u64 = 8;

/// Keeps one sort of work within its share of the time.
#[derive(Default)]
struct Budget {
    /// When all that has been spent will have been earned.
    paid_at: Option<Instant>,
}

impl Budget {
    fn has_room(&self) -> bool {
        let horizon = Instant::now() + ALLOWANCE * SHARE_OF_TIME;
        self.paid_at.is_none_or(|paid_at| paid_at <= horizon)
    }

    fn spend(&mut self, started: Instant) {
        let from = self.paid_at.map_or(started, |paid_at| paid_at.max(started));
        self.paid_at = Some(from + started.elapsed() * SHARE_OF_TIME);
    }
}

/// What had leaked from a site by some frame.
#[derive(Clone, Copy, Default)]
struct Finding {
    frame: u64,
    blocks: usize,
    bytes: usize,
}

#[derive(Default)]
struct Suspect {
    /// The count at which it calls for a census.
    mark: usize,
    strikes: u32,
    /// At its first strike, and at its last census.
    first: Finding,
    last: Finding,
    warning: Option<Warning>,
}

struct Warning {
    ty: TypeId,
    bytes_per_frame: u64,
    quiet_frames: u64,
}

#[derive(Default)]
struct Watch {
    suspects: FxHashMap<SiteId, Suspect>,
    counts: Budget,
    censuses: Budget,
}

fn take_census(world: &World, program: &Program) -> Vec<Usage> {
    let threads: Vec<Thread> = world.threads().collect();
    let moment = Moment {
        threads: &threads,
        frames: &code::all_frames(world),
    };
    migrate::take_census(program, moment)
}

pub fn report(world: &World) -> Vec<HeapRow> {
    let program = program();
    // Versions of a function have sites of their own for one form.
    let mut rows: FxHashMap<(String, TypeId), HeapRow> = FxHashMap::default();
    for usage in take_census(world, &program) {
        let location = program.locate_site(usage.site);
        let site = location
            .as_ref()
            .map_or("library".into(), ToString::to_string);
        let row = rows.entry((site.clone(), usage.ty)).or_insert(HeapRow {
            site,
            place: location.and_then(|location| location.place()),
            ty: program.types[usage.ty].name.clone(),
            blocks: 0,
            bytes: 0,
            leaked_bytes: 0,
        });
        row.blocks += usage.blocks as u64;
        row.bytes += usage.bytes as u64;
        row.leaked_bytes += usage.leaked_bytes as u64;
    }
    let mut rows: Vec<HeapRow> = rows.into_values().collect();
    rows.sort_by(|a, b| {
        (b.bytes.cmp(&a.bytes)).then_with(|| (&a.site, &a.ty).cmp(&(&b.site, &b.ty)))
    });
    rows
}

impl Suspect {
    fn is_due(&self, count: usize, frame: u64) -> bool {
        match &self.warning {
            Some(warning) => frame - self.last.frame >= warning.quiet_frames,
            None => count >= self.mark.max(LEAST_GROWTH),
        }
    }

    fn judge(&mut self, usages: &[&Usage], frame: u64) {
        let blocks: usize = usages.iter().map(|usage| usage.blocks).sum();
        let found = Finding {
            frame,
            blocks: usages.iter().map(|usage| usage.leaked_blocks).sum(),
            bytes: usages.iter().map(|usage| usage.leaked_bytes).sum(),
        };
        let before = std::mem::replace(&mut self.last, found);
        self.mark = blocks + LEAST_GROWTH;
        if found.blocks <= before.blocks {
            self.strikes = 0;
            self.warning = None;
            self.mark += blocks - found.blocks;
            return;
        }
        self.strikes += 1;
        if self.strikes == 1 {
            self.first = found;
        } else if self.strikes == STRIKES
            && let Some(worst) = usages.iter().max_by_key(|usage| usage.leaked_bytes)
        {
            let frames = frame - self.first.frame;
            let interval = frames / (found.blocks - self.first.blocks) as u64;
            self.warning = Some(Warning {
                ty: worst.ty,
                bytes_per_frame: (found.bytes.saturating_sub(self.first.bytes) as u64)
                    .div_ceil(frames),
                quiet_frames: QUIET_FRAMES.max(QUIET_INTERVALS * interval),
            });
        }
    }
}

impl Watch {
    fn investigate(&mut self, thread: Thread, due: &[SiteId], frame: u64) {
        let Ok(world) = safe_point::try_to_stop_world(thread, PATIENCE) else {
            return;
        };
        let started = Instant::now();
        let usages = take_census(&world, &program());
        drop(world);
        let mut by_site: FxHashMap<SiteId, Vec<&Usage>> = FxHashMap::default();
        for usage in &usages {
            by_site.entry(usage.site).or_default().push(usage);
        }
        for site in due {
            let own = by_site.remove(site).unwrap_or_default();
            self.suspects.entry(*site).or_default().judge(&own, frame);
        }
        self.censuses.spend(started);
    }

    fn leaks(&self) -> Vec<Leak> {
        let mut leaks = Vec::new();
        for (&site, suspect) in &self.suspects {
            let Some(warning) = &suspect.warning else {
                continue;
            };
            let program = program();
            if let Some(location) = program.locate_site(site)
                && let Some(place) = location.place()
            {
                leaks.push(Leak {
                    site: location.to_string(),
                    place,
                    ty: program.types[warning.ty].name.clone(),
                    bytes_per_frame: warning.bytes_per_frame,
                });
            }
        }
        leaks.sort_by(|a, b| a.site.cmp(&b.site));
        leaks.dedup_by(|a, b| a.site == b.site);
        leaks
    }

    fn look(&mut self, thread: Thread, frame: u64) {
        let started = Instant::now();
        let counts = heap::live_counts();
        let mut due = Vec::new();
        for (&site, &count) in &counts {
            let suspect = self.suspects.entry(site).or_default();
            if suspect.is_due(count, frame) {
                due.push(site);
            }
        }
        self.counts.spend(started);
        if !due.is_empty() && self.censuses.has_room() {
            self.investigate(thread, &due, frame);
        }
        let leaks = self.leaks();
        let mut clients = clients();
        if clients.leaks != leaks {
            clients.leaks.clone_from(&leaks);
            clients.broadcast(&Event::LeaksChanged { leaks });
        }
    }
}

/// Once in each frame.
#[inline]
pub fn watch(thread: Thread, frame: u64) {
    if frame.is_multiple_of(FRAMES_PER_COUNT) {
        look(thread, frame);
    }
}

#[cold]
fn look(thread: Thread, frame: u64) {
    static WATCH: LazyLock<Mutex<Option<Watch>>> =
        LazyLock::new(|| Mutex::new(Some(Watch::default())));
    if clients().is_empty() || queue().evaluation.is_some() {
        return;
    }
    // It is taken out, since the thread may be held, or attend to a stop, before it has the world.
    let Some(mut watch) = lock(&WATCH).take_if(|watch| watch.counts.has_room()) else {
        return;
    };
    watch.look(thread, frame);
    *lock(&WATCH) = Some(watch);
}
