//! What is known of where the pointers and slices in a value lead.

use crate::check::{ExprId, LocalId};
use crate::items::Def;

/// Knowing less only reports less, so these bound the work on a huge or deep value.
const MAX_FACTS: usize = 32;
const MAX_PATH: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// A field or an element. Only a union has a case other than 0.
    Part { case: u32, index: u64 },
    /// An element whose index is not known, or one of an `Fn`'s copies.
    AnyPart,
    /// Through a pointer, a slice or a container's header.
    Behind,
}

impl Step {
    pub fn part(case: Option<u32>, index: impl Into<u64>) -> Step {
        Step::Part {
            case: case.unwrap_or(0),
            index: index.into(),
        }
    }
}

/// Whether one path may lead into the other.
pub(super) fn overlap(a: &[Step], b: &[Step]) -> bool {
    let may_agree = |(a, b): (&Step, &Step)| a == b || *a == Step::AnyPart || *b == Step::AnyPart;
    a.iter().zip(b).all(may_agree)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Constant {
    Named(Def),
    FieldDefault,
    Text,
}

/// A local's own bytes, which end with the call of `part`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct View {
    pub made_by: ExprId,
    pub local: LocalId,
    pub part: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Frame(View),
    Constant(Constant),
    /// A global, or what a global or a parameter leads to.
    Outside,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    Maybe,
    /// It is so whenever some branch is taken, and no test has been made since that could rule that branch out.
    OnOneBranch,
    Always,
}

/// A `Frame` is about the one pointer or slice at `path`. The other origins are about all that can be reached from there.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Fact {
    pub path: Vec<Step>,
    pub origin: Origin,
    pub certainty: Certainty,
}

impl Fact {
    fn is_deep(&self) -> bool {
        !matches!(self.origin, Origin::Frame(_))
    }

    pub fn is_behind(&self) -> bool {
        self.path.contains(&Step::Behind)
    }

    fn is_like(&self, other: &Fact) -> bool {
        let is_same_sort = match (self.origin, other.origin) {
            (Origin::Frame(a), Origin::Frame(b)) => a.part == b.part,
            (Origin::Constant(_), Origin::Constant(_)) | (Origin::Outside, Origin::Outside) => true,
            _ => false,
        };
        is_same_sort && self.path == other.path
    }
}

#[derive(Clone, Default)]
pub(super) struct Facts(pub Vec<Fact>);

impl Facts {
    pub fn of(origin: Origin) -> Facts {
        Facts(vec![Fact {
            path: Vec::new(),
            origin,
            certainty: Certainty::Always,
        }])
    }

    fn add(&mut self, fact: Fact) {
        if self.0.len() < MAX_FACTS && fact.path.len() <= MAX_PATH && !self.0.contains(&fact) {
            self.0.push(fact);
        }
    }

    /// Adds those of a value that is put at `path`.
    pub fn add_at(&mut self, path: &[Step], inner: Facts) {
        for mut fact in inner.0 {
            fact.path.splice(..0, path.iter().copied());
            self.add(fact);
        }
    }

    /// Those of one part of the value.
    pub fn part(&self, step: Step) -> Facts {
        let mut part = Facts::default();
        for fact in &self.0 {
            let path = match fact.path.split_first() {
                None if fact.is_deep() => Vec::new(),
                Some((&first @ Step::Part { .. }, rest)) if first == step => rest.to_vec(),
                _ => continue,
            };
            part.add(Fact { path, ..*fact });
        }
        part
    }

    /// Where the value leads, if it is itself a pointer, a slice or a container.
    pub fn target(&self) -> Facts {
        let own = self.0.iter().filter(|fact| fact.path.is_empty());
        Facts(own.cloned().collect())
    }

    pub fn likely(&self) -> impl Iterator<Item = Origin> {
        let likely = self
            .0
            .iter()
            .filter(|fact| fact.certainty > Certainty::Maybe);
        likely.map(|fact| fact.origin)
    }

    /// Drops what a write at `path` may make untrue. A write through a pointer leaves the pointer as it is.
    pub fn forget(&mut self, path: &[Step]) {
        self.0.retain(|fact| {
            let rest = path.get(fact.path.len()..).unwrap_or_default();
            !overlap(&fact.path, path) || rest.contains(&Step::Behind)
        });
    }

    pub fn doubt(&mut self, is_doubted: impl Fn(&Fact) -> bool) {
        for fact in &mut self.0 {
            if is_doubted(fact) {
                fact.certainty = Certainty::Maybe;
            }
        }
    }

    /// What is known of a value that is one of two. What holds of only one is no more certain than `one_sided`.
    pub fn either(&self, other: &Facts, one_sided: Certainty) -> Facts {
        let mut joined = Facts::default();
        for (own, others) in [(self, other), (other, self)] {
            for fact in &own.0 {
                let alike = others.0.iter().filter(|other| other.is_like(fact));
                let support = alike.map(|other| other.certainty).max();
                let support = support.unwrap_or(one_sided).max(one_sided);
                joined.add(Fact {
                    certainty: fact.certainty.min(support),
                    ..fact.clone()
                });
            }
        }
        joined
    }
}
