//! The values that C has been given the addresses of. C cannot be told that one has moved.

use flan_wire::outcome::{Question, Refusal};

use super::obstacle::{Obstacle, type_subject};
use super::references::Target;
use super::run::Run;
use crate::heap::loans::loans;

impl Run<'_, '_, '_> {
    /// Walks on from what C may hold, since it may hand that back. Gives the question if any of it changes.
    pub fn reach_loans(&mut self) -> Result<Option<Box<Refusal>>, Obstacle> {
        self.root = None;
        let all = loans().clone();
        for (address, loan) in all {
            let Some((target, values)) = self.target(address, None) else {
                self.built.ended_loans.push(address);
                continue;
            };
            let block = self.conversion(values.pair);
            let argument = self.conversion(self.conversions.own(loan.ty));
            let is_reached = match target {
                Target::Slot(_) => false,
                Target::Span(index) => self.spans.all[index].to != 0,
            };
            if block.is_identity && !argument.leads_to_change {
                if block.has_pointers && !is_reached {
                    self.reach_target(target, values, address)?;
                    self.drain()?;
                }
            } else if self.conversions.stage.patch.has_c_let_go {
                self.built.ended_loans.push(address);
            } else {
                let changed = if block.is_identity { argument } else { block };
                let held = match target {
                    Target::Slot(_) => format!("a `{}` on the heap", block.old.name),
                    Target::Span(index) => self.describe(index),
                };
                let call = self.program.calls_of_c.get(loan.call);
                let place = call
                    .anchor
                    .as_ref()
                    .map(|anchor| self.conversions.stage.locate(anchor));
                let place = place
                    .map(|place| format!(" at {place}"))
                    .unwrap_or_default();
                return Ok(Some(Box::new(Refusal {
                    reason: format!(
                        "`{}` cannot change while C holds it: the `extern` of `{}` does not say \
                         `:borrows`, and the call{place} was given a pointer into {held}. Has C let go of it?",
                        changed.old.name, call.function
                    ),
                    subject: type_subject(&changed.new.key),
                    question: Some(Question::LetGo),
                    ways: Vec::new(),
                })));
            }
        }
        Ok(None)
    }
}
