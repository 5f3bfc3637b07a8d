//! Prints a constant's bytes as `println` would print its value.

use flan_abi::{Data, Symbol};
use flan_analysis::Db;
use flan_analysis::types::{Shape, Ty, TyKind, extent, layout};

const MAX_ELEMENTS: usize = 16;
const MAX_CHARACTERS: usize = 200;
const MAX_DEPTH: u32 = 4;

/// A value at an offset in some data.
#[derive(Clone, Copy)]
struct Place<'a> {
    data: &'a Data,
    offset: usize,
    depth: u32,
}

pub fn show(db: &dyn Db, ty: Ty, data: &Data) -> String {
    Place {
        data,
        offset: 0,
        depth: 0,
    }
    .show(db, ty)
}

impl<'a> Place<'a> {
    fn part(self, offset: usize) -> Place<'a> {
        Place {
            data: self.data,
            offset: self.offset + offset,
            depth: self.depth + 1,
        }
    }

    fn bits(self, size: u32) -> Option<u64> {
        let bytes = self
            .data
            .bytes
            .get(self.offset..self.offset + size as usize)?;
        Some(
            bytes
                .iter()
                .rev()
                .fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        )
    }

    /// Where a string or slice starts, and its length.
    fn view(self) -> Option<(Place<'a>, usize)> {
        let length = self.part(8).bits(8)? as usize;
        match self
            .data
            .pointers
            .iter()
            .find(|&&(at, _)| at as usize == self.offset)
        {
            Some((_, Symbol::Data(data))) => Some((
                Place {
                    data,
                    offset: self.bits(8)? as usize,
                    ..self
                },
                length,
            )),
            _ => (length == 0).then_some((self, 0)),
        }
    }

    fn show(self, db: &dyn Db, ty: Ty) -> String {
        (self.depth <= MAX_DEPTH)
            .then(|| self.try_show(db, ty))
            .flatten()
            .unwrap_or_else(|| "…".into())
    }

    fn try_show(self, db: &dyn Db, ty: Ty) -> Option<String> {
        let size = extent(db, ty).ok()?.0;
        Some(match *ty.kind() {
            TyKind::Int { signed: true, .. } => {
                ((self.bits(size)? << (64 - 8 * size)) as i64 >> (64 - 8 * size)).to_string()
            }
            TyKind::Int { signed: false, .. } => self.bits(size)?.to_string(),
            TyKind::Float(_) if size == 4 => format!("{:?}", f32::from_bits(self.bits(4)? as u32)),
            TyKind::Float(_) => format!("{:?}", f64::from_bits(self.bits(8)?)),
            TyKind::Bool => (self.bits(1)? != 0).to_string(),
            TyKind::Unit => "()".into(),
            TyKind::String => {
                let (start, length) = self.view()?;
                let text =
                    String::from_utf8_lossy(start.data.bytes.get(start.offset..)?.get(..length)?);
                let more = text.chars().nth(MAX_CHARACTERS).map(|_| '…');
                flan_syntax::literal::quote(
                    &text
                        .chars()
                        .take(MAX_CHARACTERS)
                        .chain(more)
                        .collect::<String>(),
                )
            }
            TyKind::Array(length, element) => self.elements(db, element, length.count as usize)?,
            TyKind::Slice(element) => self
                .view()
                .and_then(|(start, length)| start.elements(db, element, length))?,
            TyKind::Named(..) => self.declared(db, ty)?,
            _ => return None,
        })
    }

    fn elements(self, db: &dyn Db, ty: Ty, length: usize) -> Option<String> {
        let size = extent(db, ty).ok()?.0 as usize;
        let shown = length.min(MAX_ELEMENTS >> self.depth);
        let parts = (0..shown).map(|index| self.part(index * size).show(db, ty));
        Some(format!(
            "[{}]",
            parts
                .chain((length > shown).then(|| "…".into()))
                .collect::<Vec<_>>()
                .join(" ")
        ))
    }

    fn declared(self, db: &dyn Db, ty: Ty) -> Option<String> {
        let (def, shape, _) = ty.declared(db)?;
        let cases = &layout(db, ty).ok()?.cases;
        let show = |&(ty, offset): &(Ty, u32)| self.part(offset as usize).show(db, ty);
        Some(match shape {
            Shape::Struct(fields) => {
                let parts = fields
                    .iter()
                    .zip(&cases[0])
                    .map(|(field, part)| format!(":{} {}", field.name, show(part)));
                format!(
                    "({} {{{}}})",
                    def.name(db),
                    parts.collect::<Vec<_>>().join(" ")
                )
            }
            Shape::Enum(members) => {
                let value = self.bits(4)? as i32;
                let (name, _, _) = members.iter().find(|&&(_, number, _)| number == value)?;
                format!("{}.{name}", def.name(db))
            }
            _ => {
                let case = self.bits(4)? as u32;
                let parts: String = cases
                    .get(case as usize)?
                    .iter()
                    .map(|part| format!(" {}", show(part)))
                    .collect();
                if parts.is_empty() {
                    ty.case_label(db, case)
                } else {
                    format!("({}{parts})", ty.case_label(db, case))
                }
            }
        })
    }
}
