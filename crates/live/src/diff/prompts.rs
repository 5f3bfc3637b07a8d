//! The expressions from the prompt whose functions a value may still hold. Each save compiles them again.
//!
//! No file holds their text, so no editor renames anything in it. That is done here, by what each name first meant.

use std::collections::BTreeMap;

use flan_abi::plan::{Plan, Succession};
use flan_abi::{DefPath, TypeKey};
use flan_analysis::interactive::{self, Compiled, Typed};
use flan_analysis::items::{Def, Meaning, View, resolve, scope};
use flan_analysis::keys::{def_path, existing_type};
use flan_analysis::types::Ty;
use flan_analysis::{File, program};
use flan_plan::Planned;
use flan_syntax::{Kind, Tree};
use flan_wire::manifest::Prompt;

use super::Differ;

/// A token of a form.
struct Token {
    kind: Kind,
    text: String,
}

fn tokens(form: &str) -> Vec<Token> {
    let root = Tree::read(form.into()).syntax();
    let all = root
        .descendants_with_tokens()
        .filter_map(|element| element.into_token());
    all.map(|token| Token {
        kind: token.kind(),
        text: token.text().into(),
    })
    .collect()
}

/// The definition's name in a symbol, and the `.member` after it if there is one.
fn split_member(symbol: &str) -> (&str, &str) {
    symbol.split_at(symbol.find('.').unwrap_or(symbol.len()))
}

/// The definitions that a token may name.
fn names_in(token: &Token) -> Vec<&str> {
    match token.kind {
        Kind::Symbol => vec![split_member(&token.text).0],
        // The `{name}`s of a format string.
        Kind::String => (token.text.split('{').skip(1))
            .filter_map(|rest| rest.split(['}', ':']).next())
            .collect(),
        _ => Vec::new(),
    }
}

/// Whether a token may name a field, a case or a member that a save renames. Only checking the old program could tell.
fn may_name_renamed_part(token: &Token, plan: &Plan) -> bool {
    let name = match token.kind {
        Kind::Symbol => token.text.rsplit_once('.').map(|(_, name)| name),
        Kind::Keyword => token.text.get(1..),
        _ => None,
    };
    let mut parts = plan.parts.iter();
    name.is_some_and(|name| {
        parts.any(|own| *own.from.name == *name || own.to.as_deref() == Some(name))
    })
}

impl<'a> Differ<'a> {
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

    /// The user's definition that a name in a prompt means.
    fn meaning(self, prompt: &Prompt, name: &str) -> Option<&'a DefPath> {
        let view = View::whole(self.db, File::named(self.db, &prompt.file));
        match resolve(self.db, Def::named(self.db, view, name.into()))
            .ok()?
            .meaning
        {
            Meaning::Item(item) if !item.def.is_library(self.db) => {
                Some(def_path(self.db, item.def))
            }
            _ => None,
        }
    }

    pub(super) fn mentions(self, prompt: &Prompt) -> BTreeMap<String, DefPath> {
        let mut mentions = BTreeMap::new();
        for token in prompt.forms.iter().flat_map(|form| tokens(form)) {
            for name in names_in(&token) {
                if let Some(path) = self.meaning(prompt, name) {
                    mentions.insert(name.into(), path.clone());
                }
            }
        }
        mentions
    }

    /// How a prompt can name a definition, if it can.
    fn spelling(self, prompt: &Prompt, written: &str, path: &DefPath) -> Option<String> {
        let view = View::whole(self.db, File::named(self.db, &prompt.file));
        let aliases = scope(self.db, view)
            .imports
            .iter()
            .filter_map(|import| import.alias);
        let qualified = aliases.map(|alias| format!("{alias}/{}", path.name()));
        let mut spellings = [written.into(), path.name().to_string()]
            .into_iter()
            .chain(qualified);
        spellings.find(|name| self.meaning(prompt, name) == Some(path))
    }

    /// A form of a prompt in the names of the saved program, if it can still say what it said.
    fn respell(self, prompt: &Prompt, form: &str) -> Option<String> {
        let tokens = tokens(form);
        let new_name = |written: &str| match prompt.mentions.get(written) {
            Some(path) => self.spelling(prompt, written, path),
            None => Some(written.into()),
        };
        let mut text = String::new();
        for token in &tokens {
            if token.kind != Kind::Symbol {
                for written in names_in(token) {
                    new_name(written).filter(|name| name == written)?;
                }
                text += &token.text;
                continue;
            }
            let (written, member) = split_member(&token.text);
            let name = new_name(written)?;
            // It would be taken for a local of that name.
            let is_taken = name != written
                && !prompt.mentions.contains_key(&name)
                && tokens.iter().any(|other| other.text == name);
            if is_taken {
                return None;
            }
            text += &(name + member);
        }
        Some(text)
    }

    /// Gives nothing while the saved program lacks something that it uses. Its functions then keep the code that they
    /// have.
    pub(super) fn recompile(self, prompt: &Prompt) -> Option<Compiled> {
        let own = File::named(self.db, &prompt.file);
        program::user_files(self.db, self.root).find(|&file| file == own)?;
        let forms = prompt.forms.iter().map(|form| self.respell(prompt, form));
        let respelled = Prompt {
            forms: forms.collect::<Option<_>>()?,
            ..prompt.clone()
        };
        self.compile_prompt(&respelled, false).ok()
    }

    /// The prompts as of a save, without those that can never again mean what they meant.
    pub(super) fn follow_prompts(self, planned: &Planned) -> Vec<Prompt> {
        let succession = Succession::new(&planned.plan);
        let heir = |path: &DefPath| succession.heir(path);
        let follow = |prompt: &Prompt| {
            let mut all = prompt.forms.iter().flat_map(|form| tokens(form));
            if all.any(|token| may_name_renamed_part(&token, &planned.plan)) {
                return None;
            }
            let mut prompt = prompt.clone();
            if let Some(moved) = planned.files.get(&prompt.file) {
                prompt.file = moved.clone();
            }
            for path in prompt.mentions.values_mut() {
                *path = heir(path)?;
            }
            let locals = prompt.locals.iter_mut().map(|local| &mut local.ty);
            for key in locals.chain(&mut prompt.wanted) {
                *key = key.map(&heir).unwrap_or(TypeKey::Unknown);
            }
            Some(prompt)
        };
        self.manifest.prompts.iter().filter_map(follow).collect()
    }
}
