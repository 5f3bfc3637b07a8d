//! The locals that a `fn` uses: borrowed by a `Closure`, which must not outlive them, or copied into an `Fn`.

use flan_abi::MAX_COPIES_BYTES;

use super::{Body, Checker, ExprId, ExprKind, LocalId, PartKind, Region};
use crate::db::Db;
use crate::diagnostics::Code;
use crate::form::Pos;
use crate::types::{Convention, Ty, TyKind, extent};

pub(crate) const CLOSURE_HELP: &str =
    "a `Closure` can only be called or passed on; to keep a function, take an `(Fn …)`";

/// Where an `Fn` keeps the copies of one `fn`, from the end of its code's address.
#[derive(Default)]
pub struct Copies {
    pub offsets: Vec<(LocalId, u32)>,
    pub size: u64,
}

impl Body {
    /// The most strictly aligned come first, so that none of the room is padding.
    pub fn copies(&self, db: &dyn Db, part: u32) -> Copies {
        let part = &self.parts[part as usize];
        let mut copies = Copies::default();
        if part.kind != PartKind::Anonymous {
            return copies;
        }
        let extent = |local: LocalId| extent(db, self[local].ty).unwrap_or((0, 1));
        let mut locals = part.captures.clone();
        locals.sort_by_key(|&local| {
            let (_, align) = extent(local);
            (std::cmp::Reverse(align), local.0)
        });
        for local in locals {
            let (size, _) = extent(local);
            copies.offsets.push((local, copies.size as u32));
            copies.size += u64::from(size);
        }
        copies
    }
}

/// Whether a value of this type would have a `Closure` in it. A function may take one.
fn holds_closure(ty: Ty) -> bool {
    match ty.kind() {
        TyKind::Function(convention, _, result) => {
            *convention == Convention::Closure || holds_closure(*result)
        }
        kind => !ty.is_too_complex() && kind.parts().any(holds_closure),
    }
}

impl Checker<'_> {
    /// The parts that stand between here and a local's own, innermost first.
    fn parts_up_to(&self, id: LocalId) -> Vec<u32> {
        let owner = self.body[id].part;
        let mut crossed = Vec::new();
        if owner == self.part {
            return crossed;
        }
        for region in self.regions.iter().rev() {
            match *region {
                Region::Part(part) if part == owner => break,
                Region::Part(part) => crossed.push(part),
                Region::Loop { .. } | Region::Form(_) | Region::Parallel => {}
            }
        }
        crossed
    }

    /// Whether the code here has only a copy of a local.
    pub(super) fn is_copy(&self, id: LocalId) -> bool {
        let is_stored = |&part: &u32| self.body.parts[part as usize].kind == PartKind::Anonymous;
        self.parts_up_to(id).iter().any(is_stored)
    }

    /// Reads a local, which each `fn` and handler between here and its own part then captures.
    pub(super) fn capture(&mut self, id: LocalId, at: Pos) -> ExprId {
        let ty = self.shallow(self.body[id].ty);
        if (ty.is_closure() || ty == Ty::SITE) && self.is_copy(id) {
            let name = self.body[id].name;
            let message =
                format!("`{name}` lasts only for this call, but the `fn` around it may be kept");
            return self.refuse(Code::ClosureEscapes, at, message, CLOSURE_HELP);
        }
        for part in self.parts_up_to(id) {
            let part = &mut self.body.parts[part as usize];
            if !part.captures.contains(&id) {
                part.captures.push(id);
            }
            if part.kind != PartKind::Anonymous {
                self.local_mut(id).escapes = true;
            }
        }
        self.read_local(id, at)
    }

    /// An `Fn` where a `Closure` is wanted. That views a copy, which nothing can change while it is called.
    pub(super) fn lend_function(&mut self, id: ExprId, closure: Ty) -> ExprId {
        let at = self.body[id].at;
        let has_no_copies = match self.body[id].kind {
            ExprKind::Function(_) => true,
            ExprKind::Part(part) => self.body.parts[part as usize].captures.is_empty(),
            _ => false,
        };
        let mut function = id;
        if !has_no_copies {
            let copy = self.add(ExprKind::Block([id].into()), self.body[id].ty, at);
            function = self.addressable(copy);
        }
        self.add(ExprKind::Convert(function), closure, at)
    }

    /// Once all types are known.
    pub(super) fn check_closures(&mut self) {
        // The library passes a `Closure` through generic code, and keeps none.
        if !self.names.report.has_errors()
            && !self.names.def.is_library(self.db)
            && let Some(at) = self.escaping_closure()
        {
            let message = "this would keep a `Closure`, which may borrow locals that will be gone";
            self.error(Code::ClosureEscapes, at, message)
                .help(CLOSURE_HELP);
        }
        for index in 0..self.body.exprs.len() {
            let ExprKind::Part(part) = self.body.exprs[index].kind else {
                continue;
            };
            let Copies { offsets, size } = self.body.copies(self.db, part);
            if size > u64::from(MAX_COPIES_BYTES) {
                let names = offsets
                    .iter()
                    .map(|&(local, _)| format!("`{}`", self.body[local].name));
                let message = format!(
                    "this `fn` would hold {size} bytes of copies, of {}, but an `Fn` has room for {MAX_COPIES_BYTES}",
                    names.collect::<Vec<_>>().join(", ")
                );
                self.error(Code::CapturesTooLarge, self.body.exprs[index].at, message)
                    .help("bind only the fields that it needs with `let`, or use a pointer to something that lasts");
            }
        }
    }

    fn escaping_closure(&self) -> Option<Pos> {
        let body = &self.body;
        if !body.locals.iter().any(|local| local.ty.is_closure()) {
            return None;
        }
        let is_closure = |&id: &ExprId| body[id].ty.is_closure();
        let escape = body.exprs.iter().find(|expr| match &expr.kind {
            ExprKind::Call(callee, _) | ExprKind::Function(callee) => {
                callee.types.iter().any(|&ty| holds_closure(ty))
            }
            ExprKind::Set { place, .. } | ExprKind::Update { place, .. } => is_closure(place),
            ExprKind::InvokeRestart { arguments, .. } => arguments.iter().any(is_closure),
            ExprKind::Compare(_, operands) => operands.iter().any(is_closure),
            _ => !expr.ty.is_closure() && holds_closure(expr.ty),
        });
        let returned = body.parts.iter().find(|part| holds_closure(part.result));
        (escape.map(|expr| expr.at)).or(returned.map(|part| body[part.body].at))
    }
}
