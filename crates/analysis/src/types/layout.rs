//! Sizes and offsets. Structs have C's layout; a union is a 32-bit tag followed by its case's fields.

use super::{Convention, InternedTy, Shape, Ty, TyKind};
use crate::db::Db;

pub const MAX_TYPE_BYTES: u64 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LayoutError {
    TooLarge,
    /// It contains itself.
    Recursive,
    /// Something in it is wrong, and that is where the fault lies.
    Inherited,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    pub size: u32,
    pub align: u32,
    pub holds_addresses: bool,
    pub blank_is_zero: bool,
    /// The type and offset of each field of each case. A struct has one case, and an enum none.
    pub cases: Vec<Vec<(Ty, u32)>>,
}

/// The size and alignment of any type.
pub fn extent(db: &dyn Db, ty: Ty) -> Result<(u32, u32), LayoutError> {
    Ok(match *ty.kind() {
        TyKind::Unit | TyKind::Never => (0, 1),
        TyKind::String | TyKind::Slice(_) | TyKind::Function(Convention::Closure, ..) => (16, 8),
        TyKind::Function(Convention::Flan, ..) => (flan_abi::FN_BYTES, 8),
        TyKind::Named(..) => layout(db, ty).map(|layout| (layout.size, layout.align))?,
        TyKind::Array(length, element) => {
            let (size, align) = extent(db, element).or(Err(LayoutError::Inherited))?;
            // An empty element counts as a byte, which also bounds the length.
            within_limit(length.count.saturating_mul(size.max(1).into()))?;
            (length.count as u32 * size, align)
        }
        _ => ty
            .scalar(db)
            .map(|scalar| (scalar.size(), scalar.size()))
            .ok_or(LayoutError::Inherited)?,
    })
}

/// Whether a value may point at other values.
pub fn holds_addresses(db: &dyn Db, ty: Ty) -> bool {
    match *ty.kind() {
        TyKind::Ptr(_) | TyKind::Slice(_) | TyKind::String | TyKind::CString => true,
        TyKind::Function(Convention::Flan | Convention::Closure, ..) => true,
        TyKind::Array(length, element) => length.count > 0 && holds_addresses(db, element),
        TyKind::Named(..) => layout(db, ty).is_ok_and(|layout| layout.holds_addresses),
        _ => false,
    }
}

/// Whether zeros will do for a place that is given no value. They will not if an enum in it has no member numbered 0.
pub fn blank_is_zero(db: &dyn Db, ty: Ty) -> bool {
    match *ty.kind() {
        TyKind::Array(length, element) => length.count == 0 || blank_is_zero(db, element),
        TyKind::Named(..) => layout(db, ty).map_or(true, |layout| layout.blank_is_zero),
        _ => true,
    }
}

/// The number in a place of this type that is given no value, if it is an enum.
pub fn blank_member(db: &dyn Db, ty: Ty) -> Option<i32> {
    let numbers = ty.members(db)?.iter().map(|&(_, number, _)| number);
    Some(flan_abi::types::blank_member(numbers))
}

/// The layout of a struct, union or enum.
pub fn layout(db: &dyn Db, ty: Ty) -> Result<&Layout, LayoutError> {
    named_layout(db, InternedTy::new(db, ty))
        .as_ref()
        .map_err(|&error| error)
}

fn within_limit(size: u64) -> Result<u32, LayoutError> {
    if size <= MAX_TYPE_BYTES {
        Ok(size as u32)
    } else {
        Err(LayoutError::TooLarge)
    }
}

fn cyclic(_: &dyn Db, _: salsa::Id, _: InternedTy) -> Result<Layout, LayoutError> {
    Err(LayoutError::Recursive)
}

#[salsa::tracked(cycle_result = cyclic)]
fn named_layout(db: &dyn Db, key: InternedTy) -> Result<Layout, LayoutError> {
    let ty = key.ty(db);
    let (_, shape, arguments) = ty.declared(db).ok_or(LayoutError::Inherited)?;
    let (tag_size, cases): (u32, Vec<_>) = match shape {
        // It holds an ever larger instance of itself.
        _ if ty.is_too_complex() => return Err(LayoutError::Inherited),
        Shape::Struct(fields) => (0, vec![fields]),
        Shape::Union(cases) => (4, cases.iter().map(|case| &case.fields).collect()),
        Shape::Enum(_) => (4, Vec::new()),
        Shape::Alias(_) | Shape::Broken => return Err(LayoutError::Inherited),
    };
    let mut layout = Layout {
        size: tag_size,
        align: tag_size.max(1),
        holds_addresses: false,
        blank_is_zero: blank_member(db, ty).unwrap_or(0) == 0,
        cases: Vec::new(),
    };
    for fields in cases {
        let mut end = u64::from(tag_size);
        let mut placed = Vec::with_capacity(fields.len());
        for field in fields {
            let ty = field.ty.substitute(arguments);
            let (size, align) = extent(db, ty).map_err(|error| match error {
                // Only an instance can tell that `[1000 $T]` is too large.
                LayoutError::TooLarge
                    if field.ty.has_parameters() && matches!(ty.kind(), TyKind::Array(..)) =>
                {
                    error
                }
                _ => LayoutError::Inherited,
            })?;
            let offset = within_limit(end.next_multiple_of(align.into()))?;
            end = u64::from(offset) + u64::from(size);
            layout.align = layout.align.max(align);
            layout.holds_addresses |= holds_addresses(db, ty);
            // A blank union is of its first case.
            layout.blank_is_zero &= !layout.cases.is_empty() || blank_is_zero(db, ty);
            placed.push((ty, offset));
        }
        layout.size = layout.size.max(within_limit(end)?);
        layout.cases.push(placed);
    }
    layout.size = layout.size.next_multiple_of(layout.align);
    Ok(layout)
}
