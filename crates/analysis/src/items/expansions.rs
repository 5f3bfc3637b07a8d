//! The definitions that macro calls give at top level.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Builtin, Def, Header, ItemKind, Meaning, Special, View, defined_name, outline};
use crate::db::Db;
use crate::diagnostics::{Code, Report};
use crate::evaluate::Expander;
use crate::form::{Form, Name, Symbol};
use crate::names::Names;

/// How many times a macro may need what another top-level macro call defined.
const MAX_ROUNDS: u8 = 16;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Expansion {
    pub forms: Vec<(Header, Form)>,
    pub report: Report,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Generated {
    /// Both are by name and duplicate.
    calls: FxHashMap<(Name, u32), ExpandedCall>,
    definitions: FxHashMap<(Name, u32), Definition>,
    pub failed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct ExpandedCall {
    /// The call, in the view that expanded it.
    def: Def,
    given: Vec<Header>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Definition {
    call: (Name, u32),
    /// Its index in that call's forms.
    index: usize,
}

impl Generated {
    pub(super) fn given_by(&self, call: &Header) -> &[Header] {
        self.calls
            .get(&(call.name, call.duplicate))
            .map_or(&[], |call| &call.given)
    }

    pub(super) fn find<'db>(&self, db: &'db dyn Db, def: Def) -> Option<(Header, &'db Form, Def)> {
        let &Definition { call, index } =
            self.definitions.get(&(def.name(db), def.duplicate(db)))?;
        let expanded = &self.calls[&call];
        let (_, form) = &expansion(db, expanded.def).forms[index];
        let (name, duplicate) = call;
        Some((
            expanded.given[index],
            form,
            Def::new(db, def.view(db), name, duplicate),
        ))
    }
}

/// Each round expands the calls that failed in the round before, now that more is defined.
#[salsa::tracked]
pub fn generated(db: &dyn Db, view: View) -> Generated {
    let file = view.file(db);
    let headers = outline(db, file);
    let mut waiting: Vec<&Header> = headers
        .iter()
        .filter(|header| header.kind == ItemKind::Call)
        .collect();
    let mut generated = Generated::default();
    if waiting.is_empty() {
        return generated;
    }
    let mut counts: FxHashMap<Name, u32> = headers
        .iter()
        .map(|header| (header.name, header.duplicate + 1))
        .collect();
    for round in 0..view.round(db).unwrap_or(MAX_ROUNDS) {
        let before = waiting.len();
        waiting.retain(|header| {
            let key = (header.name, header.duplicate);
            let call = Def::new(
                db,
                View::new(db, file, Some(round)),
                header.name,
                header.duplicate,
            );
            let expansion = expansion(db, call);
            let mut given = Vec::new();
            if !expansion.report.has_errors() {
                for &(mut header, _) in &expansion.forms {
                    let count = counts.entry(header.name).or_default();
                    header.duplicate = std::mem::replace(count, *count + 1);
                    generated.definitions.insert(
                        (header.name, header.duplicate),
                        Definition {
                            call: key,
                            index: given.len(),
                        },
                    );
                    given.push(header);
                }
            }
            generated
                .calls
                .insert(key, ExpandedCall { def: call, given });
            expansion.report.has_errors()
        });
        if waiting.is_empty() || waiting.len() == before {
            break;
        }
    }
    generated.failed = view.round(db).is_none() && !waiting.is_empty();
    generated
}

/// What a top-level macro call gave in the end.
pub fn expansion_of(db: &dyn Db, call: Def) -> Option<&Expansion> {
    let expanded = generated(db, call.view(db))
        .calls
        .get(&(call.name(db), call.duplicate(db)))?;
    Some(expansion(db, expanded.def))
}

#[salsa::tracked]
fn expansion(db: &dyn Db, call: Def) -> Expansion {
    let mut names = Names::new(db, call);
    let mut expander = Expander::at_top_level(db, call);
    let mut forms = Vec::new();
    let mut waiting = vec![(call.form(db).clone(), 0)];
    while let Some((form, depth)) = waiting.pop() {
        let subject = form.children().get(1);
        let name = defined_name(&form).and_then(Form::name);
        let subject = name
            .map(|name| name.to_string())
            .or_else(|| subject.map(Form::to_string));
        let header = Header::of_operator(&form).unwrap_or_else(|| {
            Header::new(
                form.call().map(|(head, _)| head.name.as_str()),
                subject.as_deref(),
                name.is_some(),
            )
        });
        if header.kind.is_import() {
            let problem = names.report.error(
                Code::MisplacedForm,
                form.at,
                "an import must be written directly in the file",
            );
            problem.help("a macro's template can use its own file's imports");
        } else if header.kind != ItemKind::Call {
            forms.push((header, form));
        } else if let [head, arguments @ ..] = form.children() {
            match names.resolve_top_level(head) {
                Some(Meaning::Builtin(Builtin::Special(Special::Do))) => {
                    waiting.extend(arguments.iter().rev().map(|form| (form.clone(), depth)));
                }
                Some(Meaning::Item(item)) if item.kind == ItemKind::Macro => {
                    match expander.expand(item.def, &form, depth) {
                        Ok(expanded) => waiting.push((expanded, depth + 1)),
                        Err(problem) => names.report.problems.push(*problem),
                    }
                }
                Some(_) => forms.push((
                    Header {
                        kind: ItemKind::Junk,
                        ..header
                    },
                    form,
                )),
                None => {}
            }
        }
    }
    claim_defined_names(&mut forms);
    // What a library macro such as `println` gives is no definition, and that is the caller's mistake.
    if forms
        .iter()
        .any(|(header, _)| header.kind == ItemKind::Junk)
        && !names.report.has_errors()
    {
        names
            .report
            .problems
            .push(crate::names::not_a_definition(call.form(db)));
    }
    Expansion {
        forms,
        report: names.report,
    }
}

/// Makes a name that a template defines mean that definition throughout the template.
fn claim_defined_names(forms: &mut [(Header, Form)]) {
    let definitions = forms
        .iter()
        .filter(|(header, _)| header.kind.defines_name());
    let defined: FxHashSet<Symbol> = definitions
        .filter_map(|(_, form)| defined_name(form)?.symbol())
        .filter(|name| name.home.is_some())
        .collect();
    if defined.is_empty() {
        return;
    }
    for (_, form) in forms {
        *form = form.map_symbols(&|symbol| {
            let owner = symbol
                .name
                .as_str()
                .rsplit_once('.')
                .map(|(owner, _)| Symbol {
                    name: owner.into(),
                    ..symbol
                });
            let is_defined =
                defined.contains(&symbol) || owner.is_some_and(|owner| defined.contains(&owner));
            Symbol {
                home: symbol.home.filter(|_| !is_defined),
                ..symbol
            }
        });
    }
}
