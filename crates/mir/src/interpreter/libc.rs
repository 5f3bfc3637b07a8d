//! The few C functions that the library may call at compile time.

use super::{Fault, Memory, Region};

/// Runs the C function `name`, if it is one of them. Gives its result and how many bytes it worked on.
pub(super) fn call(
    memory: &mut Memory,
    name: &str,
    arguments: &[u64],
) -> Result<Option<(u64, usize)>, Fault> {
    Ok(Some(match (name, arguments) {
        ("malloc", &[size]) => (memory.allocate(Region::Heap, size as usize)?, size as usize),
        ("calloc", &[count, each]) => return call(memory, "malloc", &[count.saturating_mul(each)]),
        ("realloc", &[old, size]) => {
            let bytes = memory.free(old)?;
            let fresh = memory.allocate(Region::Heap, size as usize)?;
            let kept = bytes.len().min(size as usize);
            memory
                .bytes_mut(fresh, kept)?
                .copy_from_slice(&bytes[..kept]);
            (fresh, size as usize)
        }
        ("free", &[block]) => memory.free(block).map(|_| (0, 0))?,
        ("memcpy" | "memmove", &[to, from, size]) => memory
            .copy(to, from, size as usize)
            .map(|()| (to, size as usize))?,
        ("memset", &[to, byte, size]) => {
            memory.bytes_mut(to, size as usize)?.fill(byte as u8);
            (to, size as usize)
        }
        ("memcmp", &[a, b, size]) => {
            let order = memory
                .bytes(a, size as usize)?
                .cmp(memory.bytes(b, size as usize)?);
            (u64::from(order as i32 as u32), size as usize)
        }
        _ => return Ok(math(name, arguments).map(|result| (result, 0))),
    }))
}

/// Rust's float methods call the same libm that a program does.
fn math(name: &str, arguments: &[u64]) -> Option<u64> {
    macro_rules! evaluate {
        ($name:expr, $a:expr, $b:expr) => {
            match $name {
                "sin" => $a.sin(),
                "cos" => $a.cos(),
                "tan" => $a.tan(),
                "asin" => $a.asin(),
                "acos" => $a.acos(),
                "atan" => $a.atan(),
                "atan2" => $a.atan2($b),
                "pow" => $a.powf($b),
                "exp" => $a.exp(),
                "log" => $a.ln(),
                "log2" => $a.log2(),
                "log10" => $a.log10(),
                "floor" => $a.floor(),
                "ceil" => $a.ceil(),
                "round" => $a.round(),
                "trunc" => $a.trunc(),
                "fmod" => $a % $b,
                "hypot" => $a.hypot($b),
                _ => return None,
            }
        };
    }
    let a = *arguments.first()?;
    let b = *arguments.last()?;
    Some(match name.strip_suffix('f') {
        Some(name) => evaluate!(name, f32::from_bits(a as u32), f32::from_bits(b as u32))
            .to_bits()
            .into(),
        None => evaluate!(name, f64::from_bits(a), f64::from_bits(b)).to_bits(),
    })
}
