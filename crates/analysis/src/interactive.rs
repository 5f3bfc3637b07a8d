//! Code that is typed at a running program.

use flan_syntax::{Tree, forms};

use crate::check::ONLY_AT_TOP_LEVEL;
use crate::check::{Checker, instance_problem};
use crate::db::{Db, File};
use crate::diagnostics::Problem;
use crate::form::{Form, Group, Name, Pos};
use crate::items::{Def, ItemKind, View, read_form, syntax_problem};
use crate::lower::{Lowered, Mode, lower_expression};
use crate::types::Ty;

/// The text of each top-level form in `code`.
pub fn split(code: &str) -> Result<Vec<String>, String> {
    let tree = Tree::read(code.into());
    if let Some((.., message)) = tree.green().children().find_map(syntax_problem) {
        return Err(message);
    } else if tree
        .green()
        .children()
        .any(|child| flan_syntax::kind_of(child) == flan_syntax::Kind::Close)
    {
        return Err("there is a bracket that closes nothing".into());
    }
    Ok(forms(tree.green())
        .map(|(start, form)| code[start as usize..][..form.text_len().into()].into())
        .collect())
}

/// Whether a form belongs at the top level of a file: it is a definition, or a macro call that gives some.
pub fn is_definition(db: &dyn Db, file: File, text: &str) -> bool {
    let Some(form) = read_form(text) else {
        return false;
    };
    let is_defining = |form: &Form| {
        form.call()
            .is_some_and(|call| ItemKind::from_head(&call.0.name) != ItemKind::Call)
    };
    let gives_definitions = || {
        let body =
            Checker::new(db, scope_of(db, file), Vec::new()).expression(&form, None, Some(&[]));
        body.report
            .errors()
            .any(|problem| problem.message.ends_with(ONLY_AT_TOP_LEVEL))
    };
    is_defining(&form) || form.call().is_some() && gives_definitions()
}

/// A definition that does not exist, for its view of the file's names.
fn scope_of(db: &dyn Db, file: File) -> Def {
    Def::named(db, View::whole(db, file), "the expression".into())
}

/// Compiles forms as one body that sees `file`'s names and the `locals` of a stopped frame.
pub fn compile(
    db: &dyn Db,
    file: File,
    texts: &[String],
    locals: &[(Name, Ty)],
    wanted: Option<Ty>,
) -> Result<(Lowered, Ty), String> {
    let def = scope_of(db, file);
    let form = Form::group(
        Group::List,
        read_form("do")
            .into_iter()
            .chain(texts.iter().filter_map(|text| read_form(text)))
            .collect::<Vec<_>>(),
        Pos::default(),
    );
    let body = Checker::new(db, def, Vec::new()).expression(&form, wanted, Some(locals));
    let failed = body
        .instances
        .iter()
        .find_map(|&(instance, at)| instance_problem(db, instance, at));
    if let Some(Problem { message, help, .. }) = body
        .report
        .errors()
        .min_by_key(|problem| problem.severity as u8)
        .or(failed.as_ref())
    {
        return Err(help
            .as_ref()
            .map_or(message.clone(), |help| format!("{message}; {help}")));
    }
    let types: Vec<String> = locals
        .iter()
        .map(|local| local.1)
        .chain(wanted)
        .map(|ty| ty.show(db))
        .collect();
    // The same expression gets the same key, so the anonymous functions in it take no more cells.
    let key = format!(
        "evaluation {:x}",
        flan_mir::fingerprint(&(file.name(db).as_str(), texts, types))
    );
    let lowered = lower_expression(db, def, &body, key.into(), Mode::Dev)
        .ok_or("it uses a constant or a type that has errors")?;
    Ok((lowered, body.parts[0].result))
}
