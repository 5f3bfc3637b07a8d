//! Memory that can be written only while a patch is going in.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::{lock, memory};

const CHUNK_BYTES: usize = 256 << 10;
const ALIGNMENT: usize = 16;

struct Chunk {
    range: Range<usize>,
    is_open: bool,
}

struct Pool {
    chunks: Vec<Chunk>,
    /// What is left of the newest chunk.
    room: Range<usize>,
    /// By size, the pieces that refused patches have given back.
    spare: BTreeMap<usize, Vec<usize>>,
    writers: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool {
    chunks: Vec::new(),
    room: 0..0,
    spare: BTreeMap::new(),
    writers: 0,
});

impl Chunk {
    fn set_open(&mut self, is_open: bool) {
        if std::mem::replace(&mut self.is_open, is_open) == is_open {
            return;
        }
        let access = if is_open {
            libc::PROT_READ | libc::PROT_WRITE
        } else {
            libc::PROT_READ
        };
        // SAFETY: the range is a whole mapping of the pool's, into which there is no Rust reference.
        unsafe { libc::mprotect(self.range.start as *mut _, self.range.len(), access) };
    }
}

fn rounded(size: usize) -> usize {
    size.max(1).next_multiple_of(ALIGNMENT)
}

impl Pool {
    fn take(&mut self, size: usize) -> Option<usize> {
        if let Some(address) = self.spare.get_mut(&size).and_then(Vec::pop) {
            return Some(address);
        }
        if self.room.len() < size {
            let length = size.next_multiple_of(CHUNK_BYTES);
            let start = memory::map(length)?;
            self.room = start..start + length;
            self.chunks.push(Chunk {
                range: self.room.clone(),
                is_open: true,
            });
        }
        self.room.start += size;
        Some(self.room.start - size)
    }
}

/// What has been opened for writing stays so until the last of these is dropped.
pub struct Writer(());

pub fn writer() -> Writer {
    lock(&POOL).writers += 1;
    Writer(())
}

impl Writer {
    /// Room that is open for writing, and not initialised.
    pub(super) fn allocate(&self, size: usize) -> Option<usize> {
        let mut pool = lock(&POOL);
        let address = pool.take(rounded(size))?;
        let mut chunks = pool.chunks.iter_mut();
        chunks
            .rfind(|chunk| chunk.range.contains(&address))?
            .set_open(true);
        Some(address)
    }

    pub fn open_all(&self) {
        for chunk in &mut lock(&POOL).chunks {
            chunk.set_open(true);
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let mut pool = lock(&POOL);
        pool.writers -= 1;
        if pool.writers == 0 {
            for chunk in &mut pool.chunks {
                chunk.set_open(false);
            }
        }
    }
}

pub(super) fn release(address: usize, size: usize) {
    lock(&POOL)
        .spare
        .entry(rounded(size))
        .or_default()
        .push(address);
}

pub fn contains(address: usize) -> bool {
    let pool = lock(&POOL);
    pool.chunks
        .iter()
        .any(|chunk| chunk.range.contains(&address))
}
