//! The patch that gives a program some expressions to run.

use flan_abi::outline::{FnId, StoredFn};
use flan_abi::{Name, Symbol, TypeKey, UnitKey};
use flan_analysis::keys::type_key;
use flan_mir::fingerprint;
use flan_wire::manifest::{Local, Prompt};
use flan_wire::messages::Expression;
use flan_wire::patch::Patch;

use super::needs::{Needed, Needs};
use super::{Differ, is_fixed, is_users};
use crate::build::Failure;

/// The functions of older ones keep their code, and are stale once a save changes what they use.
const MAX_PROMPTS: usize = 256;

/// An expression, and what it can see.
#[derive(Hash)]
pub(crate) struct Typing<'a> {
    pub file: &'a Name,
    pub forms: &'a [String],
    pub locals: &'a [Local],
    pub wanted: Option<&'a TypeKey>,
}

impl Differ<'_> {
    /// The database must have the texts that the program is running.
    pub fn evaluation(
        self,
        typings: &[Typing],
        is_watch: bool,
    ) -> Result<(Patch, Vec<Expression>), Failure> {
        let prompts: Vec<Prompt> = typings
            .iter()
            .map(|own| self.prompt(own, is_watch))
            .collect();
        let mut compiled = Vec::new();
        for prompt in &prompts {
            compiled.push(
                self.compile_prompt(prompt, is_watch)
                    .map_err(Failure::Other)?,
            );
        }
        let mut needs = Needs::new(self, true);
        let mut expressions = Vec::new();
        let mut makers = Vec::new();
        for (prompt, compiled) in prompts.into_iter().zip(&compiled) {
            let first_unit = needs.units.len();
            if !needs.has_unit(&prompt.key) {
                needs.add_unit(Needed::expression(compiled));
            }
            needs.add_type(compiled.ty);
            expressions.push(Expression {
                unit: prompt.key.clone(),
                ty: type_key(self.db, compiled.ty),
            });
            needs.close()?;
            let mut added = needs.units[first_unit..].iter();
            if added.any(|&unit| self.makes_function(unit)) {
                makers.push(prompt);
            }
        }
        if let Some(name) = self.first_mismatch(&needs) {
            return Err(Failure::Other(format!(
                "the program does not have `{name}` as it is in the source"
            )));
        }
        let mut patch = self.blank_patch();
        self.add_changes(&mut patch, &needs)?;
        if !is_watch && !makers.is_empty() {
            patch.prompts = Some(self.with_prompts(makers));
        } else {
            for stored in &mut patch.fns {
                stored.id = passing_id(stored);
            }
        }
        self.add_copies(&mut patch);
        Ok((patch, expressions))
    }

    fn prompt(self, typing: &Typing, is_watch: bool) -> Prompt {
        let prompt = Prompt {
            key: UnitKey::Evaluation(fingerprint(&(typing, is_watch, self.manifest.generation))),
            file: typing.file.clone(),
            forms: typing.forms.to_vec(),
            mentions: Default::default(),
            locals: typing.locals.to_vec(),
            wanted: typing.wanted.cloned(),
        };
        let is_same = |known: &&Prompt| {
            known.file == prompt.file
                && known.forms == prompt.forms
                && known.locals == prompt.locals
                && known.wanted == prompt.wanted
                && known.mentions == self.mentions(&prompt)
        };
        let known = self.manifest.prompts.iter().find(is_same);
        known.filter(|_| !is_watch).cloned().unwrap_or(prompt)
    }

    fn with_prompts(self, new: Vec<Prompt>) -> Vec<Prompt> {
        let mut all = self.manifest.prompts.clone();
        for mut prompt in new {
            if all.iter().all(|known| known.key != prompt.key) {
                prompt.mentions = self.mentions(&prompt);
                all.push(prompt);
            }
        }
        all.drain(..all.len().saturating_sub(MAX_PROMPTS));
        all
    }

    /// Whether a unit makes a function value that the program does not have, and that a save could change.
    fn makes_function(self, unit: Needed) -> bool {
        unit.refers_to(|symbol| match symbol {
            Symbol::Function(key) | Symbol::Anonymous(key, _) => {
                !is_fixed(key) && !self.manifest.units.contains_key(key)
            }
            _ => false,
        })
    }

    /// An evaluation must change no type or global of the user's, which only a save can migrate.
    fn first_mismatch(self, needs: &Needs) -> Option<String> {
        let manifest = self.manifest;
        for ty in &needs.types {
            if manifest.types.get(&ty.key).is_some_and(|own| own != *ty) {
                return Some(ty.name.clone());
            }
        }
        let mut globals = needs.globals.iter().filter(|own| is_users(&own.path));
        let other = globals.find(|own| manifest.globals.get(&own.path) != Some(own))?;
        Some(other.name.clone())
    }
}

/// An id for a `fn` that does not join the manifest, which no save will give to another.
fn passing_id(stored: &StoredFn) -> FnId {
    FnId(fingerprint(&(&stored.unit, stored.outline.part)) | 1 << 63)
}
