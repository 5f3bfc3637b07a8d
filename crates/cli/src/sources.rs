//! `flan fmt`, `new` and `expand`: the commands that write source.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, bail};
use flan_analysis::diagnostics::{Code, file_diagnostics};
use flan_syntax::Tree;

use crate::compile::Project;
use crate::drafts::Draft;
use crate::{Outcome, report, status};

const NEW_MAIN: &str = include_str!("../templates/main.flan");
const NEW_RAYLIB_MAIN: &str = include_str!("../templates/raylib.flan");

/// The `.flan` files at or under `path`, leaving out hidden folders.
fn collect(path: PathBuf, files: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    let mut entries = fs::read_dir(&path)
        .with_context(|| format!("cannot read {}", path.display()))?
        .collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries
        .into_iter()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        if entry.file_type()?.is_dir()
            || entry
                .path()
                .extension()
                .is_some_and(|extension| extension == "flan")
        {
            collect(entry.path(), files)?;
        }
    }
    Ok(())
}

pub fn format(paths: Vec<PathBuf>, only_check: bool) -> Outcome {
    if paths == [Path::new("-")] {
        let mut text = String::new();
        io::stdin()
            .take(flan_syntax::MAX_FILE_BYTES as u64 + 1)
            .read_to_string(&mut text)?;
        let tree = Tree::read(text);
        let formatted =
            flan_syntax::format(&tree).filter(|_| tree.text().len() <= flan_syntax::MAX_FILE_BYTES);
        let formatted = formatted
            .context("the input is too large, or has a bracket or string that is not closed")?;
        io::stdout().write_all(if only_check {
            &[]
        } else {
            formatted.as_bytes()
        })?;
        return status(!only_check || formatted == tree.text());
    }
    let mut files = Vec::new();
    let mut succeeded = true;
    for path in paths {
        collect(path, &mut files)?;
    }
    let mut drafts = Vec::new();
    for path in files {
        let Project { db, root, .. } = Project::open(&path);
        match root
            .tree(&*db)
            .map(|tree| (tree, flan_syntax::format(tree)))
        {
            Some((tree, Some(formatted))) if formatted == tree.text() => {}
            Some((_, Some(_))) if only_check => {
                writeln!(io::stdout(), "{}", path.display())?;
                succeeded = false;
            }
            Some((_, Some(formatted))) => {
                let draft = Draft::write(&path, formatted);
                drafts.push(draft.with_context(|| format!("cannot write {}", path.display()))?);
            }
            found => {
                let is_cause = |code| found.is_none() || matches!(code, Code::Syntax | Code::Limit);
                report::draw(
                    &*db,
                    file_diagnostics(&*db, root)
                        .iter()
                        .filter(|diagnostic| is_cause(diagnostic.code)),
                );
                succeeded = false;
            }
        }
    }
    // All at once, so that a running program takes them as one save.
    for draft in drafts {
        let failure = format!("cannot write {}", draft.path().display());
        draft.commit().context(failure)?;
    }
    status(succeeded)
}

pub fn new_project(folder: &Path, with_raylib: bool) -> Outcome {
    let main = folder.join("main.flan");
    if main.exists() {
        bail!("{} already exists", main.display());
    }
    fs::create_dir_all(folder)
        .and_then(|()| {
            fs::write(
                &main,
                if with_raylib {
                    NEW_RAYLIB_MAIN
                } else {
                    NEW_MAIN
                },
            )
        })
        .with_context(|| format!("cannot write {}", main.display()))?;
    writeln!(
        io::stdout(),
        "Made {0}. Run `flan dev {0}`, then edit and save it.",
        main.display()
    )?;
    status(true)
}

pub fn expand(path: &Path, name: Option<&str>) -> Outcome {
    let project = Project::open(path);
    let succeeded = project.check(false);
    let texts = flan_analysis::expand::expand_file(&*project.db, project.root, name);
    if let (Some(name), true) = (name, texts.is_empty()) {
        bail!("{} does not define `{name}`", path.display());
    }
    io::stdout().write_all(texts.join("\n").as_bytes())?;
    status(succeeded)
}
