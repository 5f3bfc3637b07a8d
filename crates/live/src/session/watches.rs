//! Expressions that are evaluated again and again.

use std::time::{Duration, Instant};

use flan_wire::messages::Variable;

use super::{Expression, Notice, Session, Ticket};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq)]
pub struct Watched {
    pub expression: String,
    pub value: Result<Variable, String>,
}

#[derive(Default)]
pub(super) struct Watches {
    expressions: Vec<Expression>,
    /// When the next round starts.
    pub due: Option<Instant>,
    tickets: Vec<Ticket>,
    /// The values of this round so far, and of the last.
    gathered: Vec<Option<Watched>>,
    shown: Option<Vec<Watched>>,
}

impl Session {
    /// Replaces the expressions that are evaluated ten times a second, and reported when their values change.
    pub fn watch(&mut self, expressions: Vec<Expression>) {
        for ticket in std::mem::take(&mut self.watches.tickets) {
            self.withdraw(ticket);
        }
        self.watches.expressions = expressions;
        self.watches.shown = None;
        self.watches.due.get_or_insert_with(Instant::now);
    }

    pub(super) fn refresh_watches(&mut self, now: Instant) {
        if self.watches.due.take_if(|due| *due <= now).is_none() {
            return;
        }
        self.watches.gathered = vec![None; self.watches.expressions.len()];
        self.watches.tickets.clear();
        for (index, watch) in self.watches.expressions.clone().into_iter().enumerate() {
            let expression = watch.code.clone();
            let ticket = self.evaluate(
                Expression {
                    is_quiet: true,
                    ..watch
                },
                move |session, value| {
                    session.watches.gathered[index] = Some(Watched { expression, value });
                    session.finish_round();
                },
            );
            self.watches.tickets.push(ticket);
        }
        self.finish_round();
    }

    fn finish_round(&mut self) {
        let gathered: Option<Vec<Watched>> = self.watches.gathered.iter().cloned().collect();
        let Some(values) = gathered else {
            return;
        };
        self.watches.due = (!values.is_empty()).then(|| Instant::now() + WATCH_INTERVAL);
        if self.watches.shown.as_ref() != Some(&values) {
            self.watches.shown = Some(values.clone());
            self.notices.push(Notice::Watched(values));
        }
    }
}
