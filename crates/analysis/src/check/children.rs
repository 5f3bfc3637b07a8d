//! The expressions inside an expression.

use super::{Body, ExprId, ExprKind};

impl Body {
    /// Those directly inside `id`, in the order of evaluation. The body of a `fn` or a handler is not among them.
    pub fn children(&self, id: ExprId) -> Vec<ExprId> {
        use ExprKind::*;
        match &self[id].kind {
            Error | Zero | Blank | Number(_) | Bool(_) | String(_) | Keyword(_) | SizeOf(_)
            | AlignOf(_) | TypeInfo(_) | Local(_) | Global(_) | Const(_) | Break | Continue
            | Function(_) | Callback(_) | CFunction(_) | Part(_) => Vec::new(),
            Temporary(_, only)
            | Field { base: only, .. }
            | Deref(only)
            | Address(only)
            | LateAddress(only)
            | Len(only)
            | Unary(_, only)
            | Not(only)
            | Convert(only)
            | Let(_, only)
            | Defer { body: only, .. }
            | Return(only)
            | Signal {
                condition: only, ..
            }
            | HandlerBind { body: only, .. } => vec![*only],
            Index { base, index, .. } => vec![*base, *index],
            Arithmetic(_, left, right) => vec![*left, *right],
            Insist {
                comparison,
                failure,
                ..
            } => vec![*comparison, *failure],
            Set { place, value } => vec![*value, *place],
            Update { place, value, .. } => vec![*place, *value],
            Loop(inner) => vec![inner.test, inner.body],
            Array(all)
            | Compare(_, all)
            | Logic { operands: all, .. }
            | Block(all)
            | Call(_, all)
            | InvokeRestart { arguments: all, .. }
            | Intrinsic(_, all)
            | Form(_, all)
            | Template(_, all) => all.to_vec(),
            Slice { base, from, to } => [Some(*base), *from, *to].into_iter().flatten().collect(),
            Construct { fields, .. } => fields.iter().map(|&(_, value)| value).collect(),
            CallValue(function, arguments) => [&[*function], &arguments[..]].concat(),
            If { arms, otherwise } => {
                let arms = arms.iter().flat_map(|&(test, body)| [test, body]);
                arms.chain(*otherwise).collect()
            }
            Match { value, arms } => {
                let arms = arms.iter().map(|&(_, body)| body);
                std::iter::once(*value).chain(arms).collect()
            }
            RestartCase { body, clauses } => {
                let clauses = clauses.iter().map(|clause| clause.body);
                std::iter::once(*body).chain(clauses).collect()
            }
        }
    }

    /// `id` and every expression inside it, leaving out those that `is_skipped` and all that is inside them.
    pub fn descendants(
        &self,
        id: ExprId,
        is_skipped: impl Fn(ExprId) -> bool,
    ) -> impl Iterator<Item = ExprId> {
        let mut waiting = Vec::new();
        let mut first = Some(id);
        std::iter::from_fn(move || {
            loop {
                let id = first.take().or_else(|| waiting.pop())?;
                if !is_skipped(id) {
                    waiting.extend(self.children(id));
                    return Some(id);
                }
            }
        })
    }
}
