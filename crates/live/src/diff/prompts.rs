//! The expressions from the prompt whose functions a value may still hold. Each save compiles them again.

use flan_abi::plan::Plan;
use flan_abi::{DefPath, TypeKey};
use flan_analysis::File;
use flan_analysis::interactive::{self, Compiled, Typed};
use flan_analysis::keys::existing_type;
use flan_analysis::types::Ty;
use flan_plan::Planned;
use flan_wire::manifest::Prompt;
use rustc_hash::FxHashSet;

use super::Differ;

pub(super) struct CompiledPrompt {
    pub prompt: Prompt,
    pub compiled: Compiled,
}

/// The names that a save takes from one thing or gives to another.
fn changed_names(plan: &Plan) -> FxHashSet<&str> {
    let mut names = FxHashSet::default();
    for passing in &plan.passings {
        if passing.from.name() != passing.to.name() {
            names.extend([&**passing.from.name(), &**passing.to.name()]);
        }
    }
    for passing in &plan.parts {
        names.insert(&passing.from.name);
        names.extend(passing.to.as_deref());
    }
    names
}

fn has_any_name(prompt: &Prompt, names: &FxHashSet<&str>) -> bool {
    let is_separator = |c: char| c.is_whitespace() || "()[]{}\"'`~@,./:".contains(c);
    let mut words = prompt
        .forms
        .iter()
        .flat_map(|form| form.split(is_separator));
    words.any(|word| names.contains(word))
}

impl Differ<'_> {
    pub(super) fn compile_prompt(
        self,
        prompt: &Prompt,
        is_watch: bool,
    ) -> Result<Compiled, String> {
        let db = self.db;
        let mut locals = Vec::new();
        for local in &prompt.locals {
            // One whose type is no longer in the source keeps its place, under a name that cannot be written.
            locals.push(match existing_type(db, &local.ty) {
                Some(ty) => (local.name.as_str().into(), ty),
                None => (" ".into(), Ty::UNIT),
            });
        }
        let typed = Typed {
            key: &prompt.key,
            file: File::named(db, &prompt.file),
            forms: &prompt.forms,
            locals: &locals,
            wanted: prompt
                .wanted
                .as_ref()
                .and_then(|key| existing_type(db, key)),
            is_watch,
        };
        interactive::compile(db, typed)
    }

    /// Leaves out those that no longer mean what they meant. Their functions keep the code that they have.
    pub(super) fn recompile_prompts(self, planned: &Planned) -> Vec<CompiledPrompt> {
        let succession = flan_abi::plan::Succession::new(&planned.plan);
        let heir = |path: &DefPath| succession.rename(path);
        let follow = |key: &mut TypeKey| *key = key.map(&heir).unwrap_or(TypeKey::Unknown);
        let changed_names = changed_names(&planned.plan);
        let mut all = Vec::new();
        for prompt in &self.manifest.prompts {
            let mut prompt = prompt.clone();
            if let Some(moved) = planned.files.get(&prompt.file) {
                prompt.file = moved.clone();
            }
            for local in &mut prompt.locals {
                follow(&mut local.ty);
            }
            if let Some(wanted) = &mut prompt.wanted {
                follow(wanted);
            }
            let mut files = flan_analysis::program::user_files(self.db, self.root);
            if files.any(|file| file.name(self.db).as_str() == &*prompt.file)
                && !has_any_name(&prompt, &changed_names)
                && let Ok(compiled) = self.compile_prompt(&prompt, false)
            {
                all.push(CompiledPrompt { prompt, compiled });
            }
        }
        all
    }
}
