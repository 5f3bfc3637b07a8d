//! Edits that mend a diagnostic.

use std::path::Path;

use flan_analysis::diagnostics::{Code, Diagnostic, Fix};
use flan_analysis::items::{ItemKind, View, scope, written};
use flan_analysis::{Db, File};
use flan_syntax::literal::quote;
use flan_syntax::{TextRange, TextSize};

use crate::top::Top;
use crate::{Edit, search};

const MAX_IMPORTS_OFFERED: usize = 8;

#[derive(Debug)]
pub struct QuickFix {
    pub title: String,
    /// In the diagnostic's file.
    pub edits: Vec<Edit>,
}

/// The likeliest first. `files` gives the user's files, if they are needed.
pub fn quick_fixes(
    db: &dyn Db,
    files: impl FnOnce() -> Vec<File>,
    diagnostic: &Diagnostic,
) -> Vec<QuickFix> {
    let file = diagnostic.span.file;
    let range = diagnostic.span.range;
    let Some(text) = file.tree(db).map(|tree| tree.text()) else {
        return Vec::new();
    };
    let mut fixes = match diagnostic.code {
        Code::UnknownName => imports(db, &files(), file, range, text),
        _ => Vec::new(),
    };
    let mut offer = |title: String, edits| fixes.push(QuickFix { title, edits });
    match &diagnostic.fix {
        Some(Fix::Replace(new)) if new.is_empty() => {
            let before = &text[..range.start().into()];
            let after = &text[range.end().into()..];
            let ending = ["\n", "\r\n"]
                .into_iter()
                .find(|ending| after.starts_with(ending));
            let ending = ending
                .filter(|_| before.is_empty() || before.ends_with('\n'))
                .unwrap_or_default();
            let range = TextRange::at(range.start(), range.len() + TextSize::of(ending));
            offer(
                format!("Remove `{}`", text[range].trim_end()),
                vec![Edit {
                    range,
                    text: String::new(),
                }],
            );
        }
        Some(Fix::Replace(new)) => offer(
            format!("Change to `{new}`"),
            vec![Edit {
                range,
                text: new.clone(),
            }],
        ),
        Some(Fix::Convert(ty)) => {
            offer(
                format!("Convert to `{ty}`"),
                vec![Edit {
                    range,
                    text: format!("({ty} {})", &text[range]),
                }],
            );
        }
        Some(Fix::AddArms(patterns)) => {
            if let Some(edit) = arms(db, file, range, text, patterns) {
                offer(
                    format!(
                        "Add the missing case{}",
                        if patterns.len() == 1 { "" } else { "s" }
                    ),
                    vec![edit],
                );
            }
        }
        None => {}
    }
    fixes
}

fn line_ending(text: &str) -> &'static str {
    if text.find('\n').is_some_and(|at| text[..at].ends_with('\r')) {
        "\r\n"
    } else {
        "\n"
    }
}

/// The new arms fit any type, and say what is missing if they are reached.
fn arms(
    db: &dyn Db,
    file: File,
    range: TextRange,
    text: &str,
    patterns: &[String],
) -> Option<Edit> {
    let top = Top::at(db, file, range.start().into())?;
    let form = top
        .forms
        .iter()
        .find(|form| top.range(form.at.index) == range)?;
    let before = text[..range.start().into()].rsplit('\n').next()?;
    let start = format!(
        "{}{}",
        line_ending(text),
        " ".repeat(before.chars().count() + 2)
    );
    let arm = |pattern| {
        format!(
            "{start}{pattern} (error (AssertionFailed {}))",
            quote(&format!("not handled: {pattern}"))
        )
    };
    Some(Edit::insert(
        top.range(form.children().last()?.at.index).end().into(),
        patterns.iter().map(arm).collect(),
    ))
}

/// How `from` would name `to` in an import.
pub(crate) fn import_path(db: &dyn Db, from: File, to: File) -> Option<String> {
    if to.is_library(db) {
        return Some(to.name(db).to_string());
    }
    if !from.path(db).is_absolute() {
        return None;
    }
    let mut folders = from.path(db).ancestors().skip(1).enumerate();
    folders.find_map(|(up, folder)| {
        Some("../".repeat(up) + to.path(db).strip_prefix(folder).ok()?.to_str()?)
    })
}

/// Ways to bring in the unknown name at `range` from a package that has it.
fn imports(db: &dyn Db, files: &[File], file: File, range: TextRange, text: &str) -> Vec<QuickFix> {
    let written_name = &text[range];
    let (alias, rest) = written_name
        .split_once('/')
        .map_or((None, written_name), |(alias, rest)| (Some(alias), rest));
    let imports = &scope(db, View::whole(db, file)).imports;
    let is_taken = |alias: &str| {
        imports
            .iter()
            .any(|import| import.alias.is_some_and(|own| own == alias))
    };
    let wanted = rest.split('.').next().unwrap_or(rest);
    let has_name = |package: &File| {
        View::whole(db, *package)
            .public_items(db)
            .iter()
            .any(|&(name, _)| name == wanted)
    };
    let stem = |package: &File| {
        let name = package.name(db).as_str();
        Path::new(name.rsplit(':').next().unwrap_or(name))
            .file_stem()
            .unwrap_or_default()
            .display()
            .to_string()
    };
    let others = files
        .iter()
        .copied()
        .filter(|&other| other != file)
        .chain(search::public_packages(db));
    let mut packages: Vec<File> = others.filter(has_name).collect();
    packages.sort_by_key(|package| alias != Some(&stem(package)));
    let mut fixes = Vec::new();
    for package in packages.into_iter().take(MAX_IMPORTS_OFFERED) {
        let Some(path) = import_path(db, file, package).map(|path| quote(&path)) else {
            continue;
        };
        let add = |form: String| QuickFix {
            title: format!("Add `{form}`"),
            edits: vec![new_import(db, file, text, &form)],
        };
        let qualify = |alias: &str| Edit {
            range,
            text: format!("{alias}/{rest}"),
        };
        let present = imports
            .iter()
            .filter(|import| import.file == Some(package))
            .find_map(|import| import.alias);
        match (present, alias, stem(&package)) {
            (Some(own), ..) => fixes.push(QuickFix {
                title: format!("Change to `{own}/{rest}`"),
                edits: vec![qualify(&own)],
            }),
            (None, Some(alias), _) => {
                if !is_taken(alias) {
                    fixes.push(add(format!("(import {alias} {path})")));
                }
            }
            (None, None, stem) => {
                if !is_taken(&stem)
                    && flan_analysis::items::read_form(&stem)
                        .is_some_and(|form| form.is_named(&stem))
                {
                    let mut fix = add(format!("(import {stem} {path})"));
                    fix.title += &format!(" and write `{stem}/{rest}`");
                    fix.edits.push(qualify(&stem));
                    fixes.push(fix);
                }
                fixes.push(add(format!("(use {path})")));
            }
        }
    }
    fixes
}

/// After the last import, or else before the first form and the comments that touch it.
fn new_import(db: &dyn Db, file: File, text: &str, form: &str) -> Edit {
    let items = &written(db, file).items;
    let ending = line_ending(text);
    if let Some((_, start, item)) = items
        .iter()
        .rfind(|(header, _, _)| matches!(header.kind, ItemKind::Import | ItemKind::Use))
    {
        let end = start + u32::from(item.element().text_len());
        let rest = text[end as usize..]
            .lines()
            .next()
            .filter(|rest| rest.trim_start().starts_with(';'));
        return Edit::insert(
            end + rest.map_or(0, |comment| comment.len() as u32),
            format!("{ending}{form}"),
        );
    }
    let before = &text[..items.first().map_or(0, |&(_, start, _)| start as usize)];
    let comments = before
        .split_inclusive('\n')
        .rev()
        .take_while(|line| line.starts_with(';'));
    Edit::insert(
        (before.len() - comments.map(str::len).sum::<usize>()) as u32,
        format!("{form}{ending}{ending}"),
    )
}
