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
struct Block {
    region: Region,
    bytes: Vec<u8>,
}

impl Block {
    fn empty(region: Region) -> Block {
        Block {
            region,
            bytes: Vec::new(),
        }
    }
}

#[derive(Debug)]
pub struct Memory {
    blocks: Vec<Block>,
    room: usize,
}

const STACK: u64 = 1 << 32;

fn split(pointer: u64) -> (usize, usize) {
    ((pointer >> 32) as usize, pointer as u32 as usize)
}

impl Memory {
    pub(super) fn new(limit: usize) -> Memory {
        Memory {
            blocks: vec![Block::empty(Region::Freed), Block::empty(Region::Stack)],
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
        self.blocks.push(Block {
            region,
            bytes: vec![0; size],
        });
        Ok((self.blocks.len() as u64 - 1) << 32)
    }

    /// A new block that holds `bytes`.
    pub fn place(&mut self, region: Region, bytes: &[u8]) -> Result<u64, Fault> {
        self.reserve(bytes.len() + OVERHEAD)?;
        self.blocks.push(Block {
            region,
            bytes: bytes.to_vec(),
        });
        Ok((self.blocks.len() as u64 - 1) << 32)
    }

    /// Frees a heap block, and gives what it held.
    pub(super) fn free(&mut self, pointer: u64) -> Result<Vec<u8>, Fault> {
        if pointer == 0 {
            return Ok(Vec::new());
        }
        let (block, offset) = split(pointer);
        match self.blocks.get_mut(block) {
            Some(block) if offset == 0 && block.region == Region::Heap => {
                self.room += block.bytes.len();
                Ok(std::mem::replace(block, Block::empty(Region::Freed)).bytes)
            }
            _ => Err(Fault::BadMemory),
        }
    }

    pub(super) fn push_frame(&mut self, size: usize) -> Result<u64, Fault> {
        self.reserve(size)?;
        let stack = &mut self.blocks[1].bytes;
        let start = stack.len();
        stack.resize(start + size, 0);
        Ok(STACK + start as u64)
    }

    pub(super) fn pop_frame(&mut self, start: u64) {
        let stack = &mut self.blocks[1].bytes;
        let (_, offset) = split(start);
        self.room += stack.len() - offset;
        stack.truncate(offset);
    }

    /// The kind of block that `pointer` points into, and how many bytes it has from there on.
    pub fn extent(&self, pointer: u64) -> (Region, usize) {
        let (block, offset) = split(pointer);
        self.blocks.get(block).map_or((Region::Freed, 0), |block| {
            (block.region, block.bytes.len().saturating_sub(offset))
        })
    }

    pub fn bytes(&self, pointer: u64, size: usize) -> Result<&[u8], Fault> {
        let (block, offset) = split(pointer);
        let found = self
            .blocks
            .get(block)
            .and_then(|block| block.bytes.get(offset..offset.checked_add(size)?));
        found.or((size == 0).then_some(&[])).ok_or(Fault::BadMemory)
    }

    pub fn bytes_mut(&mut self, pointer: u64, size: usize) -> Result<&mut [u8], Fault> {
        let (block, offset) = split(pointer);
        let block = self.blocks.get_mut(block);
        if size > 0
            && block
                .as_ref()
                .is_some_and(|block| block.region == Region::ReadOnly)
        {
            return Err(Fault::ReadOnly);
        }
        let found = block.and_then(|block| block.bytes.get_mut(offset..offset.checked_add(size)?));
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
            narrow => {
                for (to, from) in narrow.iter_mut().zip(bytes) {
                    *to = from;
                }
            }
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
        let (to_block, to) = split(to);
        let (from_block, from) = split(from);
        if size > 0 {
            match self.blocks.get_disjoint_mut([to_block, from_block]) {
                Ok([target, source]) => {
                    target.bytes[to..to + size].copy_from_slice(&source.bytes[from..from + size])
                }
                Err(_) => self.blocks[to_block]
                    .bytes
                    .copy_within(from..from + size, to),
            }
        }
        Ok(())
    }
}
