//! The program's memory, by address.

use std::alloc::Layout;
use std::ops::Range;
use std::ptr;

use flan_abi::View;

use super::read_only::{self, Writer};

pub const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;

/// Leave to read and write the program's memory and to call its code.
#[derive(Clone, Copy)]
pub struct Memory(std::marker::PhantomData<*const ()>);

impl Memory {
    /// # Safety
    ///
    /// The thread whose state is reached through this must be this one, and in a call to the agent. Every address
    /// given to its methods must come from that thread's context and records, from the agent's own tables, or from
    /// a block that the heap's registry vouches for, and be used at the type that those give.
    pub unsafe fn assume() -> Memory {
        Memory(std::marker::PhantomData)
    }

    pub fn read<T: Copy>(self, address: usize) -> T {
        // SAFETY: see `assume`.
        unsafe { ptr::read_unaligned(address as *const T) }
    }

    pub fn write<T: Copy>(self, address: usize, value: T) {
        // SAFETY: see `assume`.
        unsafe { ptr::write_unaligned(address as *mut T, value) }
    }

    pub fn copy(self, to: usize, from: usize, size: usize) {
        // SAFETY: see `assume`.
        unsafe { ptr::copy(from as *const u8, to as *mut u8, size) }
    }

    /// The same for a few bytes that do not overlap, without a call.
    #[inline(always)]
    pub fn copy_small(self, to: usize, from: usize, size: usize) {
        match size {
            4..8 => self.copy_ends::<u32>(to, from, size),
            8..16 => self.copy_ends::<u64>(to, from, size),
            16..=32 => self.copy_ends::<u128>(to, from, size),
            _ => self.copy(to, from, size),
        }
    }

    /// Copies the first `T` of a range and the last, which together cover it.
    #[inline(always)]
    fn copy_ends<T: Copy>(self, to: usize, from: usize, size: usize) {
        let last = size - size_of::<T>();
        self.write(to, self.read::<T>(from));
        self.write(to + last, self.read::<T>(from + last));
    }

    #[inline]
    pub fn zero(self, address: usize, size: usize) {
        static ZEROS: [u8; 32] = [0; 32];
        if size <= ZEROS.len() {
            return self.copy_small(address, ZEROS.as_ptr() as usize, size);
        }
        // SAFETY: see `assume`.
        unsafe { ptr::write_bytes(address as *mut u8, 0, size) }
    }

    /// The caller keeps the result no longer than the program leaves the memory alone.
    pub fn slice<'a, T>(self, address: usize, length: usize) -> &'a [T] {
        if length == 0 {
            return &[];
        }
        // SAFETY: see `assume`.
        unsafe { std::slice::from_raw_parts(address as *const T, length) }
    }

    /// The same, for a Flan string or slice.
    pub fn view<'a, T>(self, view: &View<T>) -> &'a [T] {
        self.slice(view.data as usize, view.length as usize)
    }

    /// The same, for one value.
    pub fn get<'a, T>(self, address: usize) -> &'a T {
        &self.slice(address, 1)[0]
    }

    /// The low `size` bytes of an unsigned number.
    pub fn read_bits(self, address: usize, size: usize) -> u64 {
        self.slice::<u8>(address, size)
            .iter()
            .rev()
            .fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    pub fn write_bits(self, address: usize, size: usize, bits: u64) {
        self.copy(address, bits.to_le_bytes().as_ptr() as usize, size);
    }

    /// Calls Flan code that takes a context and at most three more words.
    pub fn call(self, code: usize, context: usize, arguments: [usize; 3]) -> usize {
        // SAFETY: see `assume`. In the C convention, arguments that a function does not take do no harm.
        let function: extern "C" fn(usize, usize, usize, usize) -> usize =
            unsafe { std::mem::transmute(code) };
        function(context, arguments[0], arguments[1], arguments[2])
    }
}

/// Zeroed memory that the program may use, but that is no part of its state. The agent reaches it only by its address.
#[derive(Debug)]
pub struct Storage {
    address: usize,
    pub size: usize,
    is_read_only: bool,
}

impl Storage {
    fn layout(size: usize) -> Layout {
        Layout::from_size_align(size.max(1), 16).unwrap_or(Layout::new::<u128>())
    }

    pub fn new(size: usize) -> Option<Storage> {
        // SAFETY: the size is not zero.
        let address = unsafe { std::alloc::alloc_zeroed(Storage::layout(size)) } as usize;
        (address != 0).then(|| Storage {
            address,
            size,
            is_read_only: false,
        })
    }

    /// It can be written for as long as `writer` lives.
    pub fn read_only(size: usize, writer: &Writer) -> Option<Storage> {
        let address = writer.allocate(size)?;
        // SAFETY: it has room, and is open for writing.
        unsafe { ptr::write_bytes(address as *mut u8, 0, size) };
        Some(Storage {
            address,
            size,
            is_read_only: true,
        })
    }

    /// For what is so small that a program without room for it cannot go on anyway.
    pub fn small(size: usize) -> Storage {
        Storage::new(size).unwrap_or_else(|| std::alloc::handle_alloc_error(Storage::layout(size)))
    }

    pub fn holding(bytes: &[u8]) -> Storage {
        let storage = Storage::small(bytes.len());
        // SAFETY: it is fresh, and has room.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), storage.address as *mut u8, bytes.len())
        };
        storage
    }

    pub fn range(&self) -> Range<usize> {
        self.address..self.address + self.size
    }

    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if self.is_read_only {
            return read_only::release(self.address, self.size);
        }
        // SAFETY: `new` allocated it with this layout.
        unsafe { std::alloc::dealloc(self.address as *mut u8, Storage::layout(self.size)) }
    }
}

/// Reserves zeroed, page-aligned memory that is never given back.
pub fn map(size: usize) -> Option<usize> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping affects no other.
    let address = unsafe {
        libc::mmap(
            ptr::null_mut(),
            size,
            libc::PROT_READ | libc::PROT_WRITE,
            flags,
            -1,
            0,
        )
    };
    (address != libc::MAP_FAILED).then_some(address as usize)
}

#[derive(Clone, Copy)]
pub enum Access {
    /// Such memory does not count towards `ulimit -d`.
    Read,
    Write,
}

fn map_at(range: &Range<usize>, access: Access, placement: libc::c_int) -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | placement;
    let access = match access {
        Access::Read => libc::PROT_READ,
        Access::Write => libc::PROT_READ | libc::PROT_WRITE,
    };
    // SAFETY: each caller either replaces nothing, or only what is the heap's to give up.
    let address = unsafe { libc::mmap(range.start as *mut _, range.len(), access, flags, -1, 0) };
    address as usize == range.start
}

/// Reserves zeroed memory at all of these addresses, or at none.
pub fn map_all(ranges: &[(Range<usize>, Access)]) -> bool {
    let is_mapped = |(range, access): &&(Range<usize>, Access)| {
        map_at(range, *access, libc::MAP_FIXED_NOREPLACE)
    };
    let count = ranges.iter().take_while(is_mapped).count();
    for (range, _) in &ranges[..count] {
        let (start, size) = (range.start as *mut libc::c_void, range.len());
        // SAFETY: it has just been mapped, and nothing uses it yet. Huge pages would make one value cost two megabytes.
        unsafe {
            if count == ranges.len() {
                libc::madvise(start, size, libc::MADV_NOHUGEPAGE);
            } else {
                libc::munmap(start, size);
            }
        }
    }
    count == ranges.len()
}

/// Gives back pages from [`map_all`] that hold nothing. They read as zeros from then on.
pub fn discard(range: Range<usize>) {
    // SAFETY: they stay mapped, and Rust holds no reference that zeros would break.
    unsafe { libc::madvise(range.start as *mut _, range.len(), libc::MADV_DONTNEED) };
}

/// The same, with their page tables and any advice that they have been given.
pub fn map_afresh(range: Range<usize>) {
    map_at(&range, Access::Write, libc::MAP_FIXED);
    // SAFETY: it changes no contents. With the same advice as its neighbours, it is one mapping with them again.
    unsafe { libc::madvise(range.start as *mut _, range.len(), libc::MADV_NOHUGEPAGE) };
}

/// Whether the system would promise this much more memory.
pub fn could_commit(size: usize) -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new anonymous mapping affects no other, and nothing uses it.
    unsafe {
        let address = libc::mmap(ptr::null_mut(), size, libc::PROT_WRITE, flags, -1, 0);
        address != libc::MAP_FAILED && libc::munmap(address, size) == 0
    }
}

/// Asks for the pages of fresh memory all at once, which is several times quicker than a fault for each.
#[inline]
pub fn populate(address: usize, size: usize) {
    if size >= 8 * PAGE {
        populate_many(address, size);
    }
}

#[cold]
fn populate_many(address: usize, size: usize) {
    let start = address.next_multiple_of(PAGE);
    let whole = start.next_multiple_of(HUGE_PAGE)..(address + size) / HUGE_PAGE * HUGE_PAGE;
    if !whole.is_empty() {
        // SAFETY: it changes no contents.
        unsafe { libc::madvise(whole.start as *mut _, whole.len(), libc::MADV_HUGEPAGE) };
    }
    let size = (address + size - start) / PAGE * PAGE;
    // SAFETY: it changes no contents, and an old kernel only refuses.
    unsafe { libc::madvise(start as *mut _, size, libc::MADV_POPULATE_WRITE) };
}

/// Asks for one huge page of [`map_all`]'s, if the system has any. Its parts can still be given back for good.
pub fn populate_as_huge_page(range: Range<usize>) {
    let start = range.start as *mut libc::c_void;
    // SAFETY: none of these changes any contents.
    unsafe {
        libc::madvise(start, range.len(), libc::MADV_HUGEPAGE);
        libc::madvise(start, PAGE, libc::MADV_POPULATE_WRITE);
        libc::madvise(start, range.len(), libc::MADV_NOHUGEPAGE);
    }
}

/// The word at an address that may not be mapped.
pub fn try_read_word(address: usize) -> Option<usize> {
    let mut word = 0usize;
    let piece = |address: *mut usize| libc::iovec {
        iov_base: address.cast(),
        iov_len: size_of::<usize>(),
    };
    let (to, from) = (piece(&raw mut word), piece(address as *mut usize));
    // SAFETY: it writes only to `word`, and the kernel checks the other address.
    let count = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) };
    (count > 0).then_some(word)
}
