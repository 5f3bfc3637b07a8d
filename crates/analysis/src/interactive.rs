//! Code that is typed at a running program.

use flan_abi::UnitKey;
use flan_abi::outline::FnOutline;
use flan_syntax::{Tree, forms};

use crate::check::ONLY_AT_TOP_LEVEL;
use crate::check::{Checker, instance_problem};
use crate::db::{Db, File};
use crate::diagnostics::Problem;
use crate::form::{Form, Group, Name, Pos};
use crate::items::{Def, ItemKind, View, read_form, syntax_problem};
use crate::lower::{Lowered, lower_evaluation};
use crate::outline::fns_of_evaluation;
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

/// Whether a form runs only after those that follow it.
pub fn is_defer(text: &str) -> bool {
    let form = read_form(text);
    let call = form.as_ref().and_then(Form::call);
    call.is_some_and(|(head, _)| matches!(head.name.as_str(), "defer" | "errdefer"))
}

/// A definition that does not exist, for its view of the file's names.
fn scope_of(db: &dyn Db, file: File) -> Def {
    Def::named(db, View::whole(db, file), "the expression".into())
}

/// An expression to compile.
#[derive(Clone, Copy)]
pub struct Typed<'a> {
    /// What its code is to be known by.
    pub key: &'a UnitKey,
    /// The file whose names it sees.
    pub file: File,
    pub forms: &'a [String],
    /// Those of a stopped frame.
    pub locals: &'a [(Name, Ty)],
    pub wanted: Option<Ty>,
    /// A watch runs again and again, so what it makes must not last.
    pub is_watch: bool,
}

pub struct Compiled {
    pub lowered: Lowered,
    pub ty: Ty,
    pub fns: Vec<FnOutline>,
}

/// Compiles forms as one body.
pub fn compile(db: &dyn Db, typed: Typed) -> Result<Compiled, String> {
    let def = scope_of(db, typed.file);
    let texts = std::iter::once("do").chain(typed.forms.iter().map(String::as_str));
    let items: Vec<Form> = texts.filter_map(read_form).collect();
    let form = Form::group(Group::List, items, Pos::default());
    let checker = Checker::new(db, def, Vec::new());
    let body = checker.expression(&form, typed.wanted, Some(typed.locals));
    let mut instances = body.instances.iter();
    let failed = instances.find_map(|&(instance, at)| instance_problem(db, instance, at));
    let worst = (body.report.errors()).min_by_key(|problem| problem.severity as u8);
    if let Some(Problem { message, help, .. }) = worst.or(failed.as_ref()) {
        return Err(match help {
            Some(help) => format!("{message}; {help}"),
            None => message.clone(),
        });
    }
    let lowered = lower_evaluation(db, def, &body, typed.key.clone(), !typed.is_watch)
        .ok_or("it uses a constant or a type that has errors")?;
    Ok(Compiled {
        lowered,
        ty: body.parts[0].result,
        fns: fns_of_evaluation(db, &body),
    })
}
