//! The interpreter's memory. A pointer is a block's number in its high half and an offset in its low half, so every
//! access is checked and a freed block is never confused with a later one.

use super::Fault;
use crate::Scalar;

/// What a block costs beyond its bytes, so that many empty ones also reach the limit.
const OVERHEAD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    Stack,
    Heap,
    Static,
    ReadOnly,
    Freed,
}

#[derive(Debug)]
pub struct Memory {
    blocks: Vec<(Region, Vec<u8>)>,
    room: usize,
}

const STACK: u64 = 1 << 32;

fn split(pointer: u64) -> (usize, usize) {
    ((pointer >> 32) as usize, pointer as u32 as usize)
}

impl Memory {
    pub(super) fn new(limit: usize) -> Memory {
        Memory {
            blocks: vec![(Region::Freed, Vec::new()), (Region::Stack, Vec::new())],
            room: limit,
        }
    }

    fn reserve(&mut self, size: usize) -> Result<(), Fault> {
        self.room = self.room.checked_sub(size).ok_or(Fault::OutOfMemory)?;
        Ok(())
    }

    /// A new block of zeros.
    pub fn allocate(&mut self, region: Region, size: usize) -> Result<u64, Fault> {
        self.reserve(size.saturating_add(OVERHEAD))?;
        self.blocks.push((region, vec![0; size]));
        Ok((self.blocks.len() as u64 - 1) << 32)
    }

    /// A new block that holds `bytes`.
    pub fn place(&mut self, region: Region, bytes: &[u8]) -> Result<u64, Fault> {
        self.reserve(bytes.len() + OVERHEAD)?;
        self.blocks.push((region, bytes.to_vec()));
        Ok((self.blocks.len() as u64 - 1) << 32)
    }

    /// Frees a heap block, and gives what it held.
    pub(super) fn free(&mut self, pointer: u64) -> Result<Vec<u8>, Fault> {
        match (split(pointer), self.blocks.get_mut(split(pointer).0)) {
            ((0, 0), _) => Ok(Vec::new()),
            ((_, 0), Some(block)) if block.0 == Region::Heap => {
                self.room += block.1.len();
                Ok(std::mem::replace(block, (Region::Freed, Vec::new())).1)
            }
            _ => Err(Fault::BadMemory),
        }
    }

    pub(super) fn push_frame(&mut self, size: usize) -> Result<u64, Fault> {
        self.reserve(size)?;
        let stack = &mut self.blocks[1].1;
        let start = stack.len();
        stack.resize(start + size, 0);
        Ok(STACK + start as u64)
    }

    pub(super) fn pop_frame(&mut self, start: u64) {
        let stack = &mut self.blocks[1].1;
        self.room += stack.len() - split(start).1;
        stack.truncate(split(start).1);
    }

    /// The kind of block that `pointer` points into, and how many bytes it has from there on.
    pub fn extent(&self, pointer: u64) -> (Region, usize) {
        let (block, offset) = split(pointer);
        self.blocks.get(block).map_or((Region::Freed, 0), |block| {
            (block.0, block.1.len().saturating_sub(offset))
        })
    }

    pub fn bytes(&self, pointer: u64, size: usize) -> Result<&[u8], Fault> {
        let (block, offset) = split(pointer);
        let found = self
            .blocks
            .get(block)
            .and_then(|block| block.1.get(offset..offset.checked_add(size)?));
        found.or((size == 0).then_some(&[])).ok_or(Fault::BadMemory)
    }

    pub fn bytes_mut(&mut self, pointer: u64, size: usize) -> Result<&mut [u8], Fault> {
        let (block, offset) = split(pointer);
        let block = self
            .blocks
            .get_mut(block)
            .filter(|block| block.0 != Region::ReadOnly);
        let found = block.and_then(|block| block.1.get_mut(offset..offset.checked_add(size)?));
        found
            .or((size == 0).then_some(&mut []))
            .ok_or(Fault::BadMemory)
    }

    #[inline]
    pub fn load(&self, scalar: Scalar, pointer: u64) -> Result<u64, Fault> {
        Ok(match *self.bytes(pointer, scalar.size() as usize)? {
            [a] => a.into(),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            ref word => u64::from_le_bytes(word.try_into().map_err(|_| Fault::BadMemory)?),
        })
    }

    #[inline]
    pub fn store(&mut self, scalar: Scalar, pointer: u64, value: u64) -> Result<(), Fault> {
        let bytes = value.to_le_bytes();
        match self.bytes_mut(pointer, scalar.size() as usize)? {
            word @ [_, _, _, _, _, _, _, _] => word.copy_from_slice(&bytes),
            narrow => narrow
                .iter_mut()
                .zip(bytes)
                .for_each(|(to, from)| *to = from),
        }
        Ok(())
    }

    /// The bytes of the string or `[u8]` whose header is at `pointer`.
    pub fn view(&self, pointer: u64) -> Result<&[u8], Fault> {
        self.bytes(
            self.load(Scalar::Ptr, pointer)?,
            self.load(Scalar::I64, pointer + 8)? as usize,
        )
    }

    /// Writes the header of a string or slice at `pointer`.
    pub fn store_view(&mut self, pointer: u64, data: u64, length: usize) -> Result<(), Fault> {
        self.store(Scalar::Ptr, pointer, data)?;
        self.store(Scalar::I64, pointer + 8, length as u64)
    }

    pub(super) fn copy(&mut self, to: u64, from: u64, size: usize) -> Result<(), Fault> {
        self.bytes(from, size)?;
        self.bytes_mut(to, size)?;
        let ((to_block, to), (from_block, from)) = (split(to), split(from));
        if size > 0 {
            match self.blocks.get_disjoint_mut([to_block, from_block]) {
                Ok([target, source]) => {
                    target.1[to..to + size].copy_from_slice(&source.1[from..from + size])
                }
                Err(_) => self.blocks[to_block].1.copy_within(from..from + size, to),
            }
        }
        Ok(())
    }
}
