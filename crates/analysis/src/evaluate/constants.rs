//! Constants, field defaults, and the constant expressions in types.

use std::sync::Arc;

use flan_mir::interpreter::{Fault, Host, Machine, Region};
use flan_mir::{Data, Unit};

use super::forms::Forms;
use super::sandbox::{MEMORY_LIMIT, Sandbox};
use super::values::copy_out;
use crate::check::{Body, Checker, ExprKind, body, instance_problem};
use crate::db::Db;
use crate::diagnostics::{Code, Problem, Report};
use crate::form::{Form, FormKind, Literal, Pos};
use crate::items::Def;
use crate::keys::instance_key;
use crate::lower::lower_expression;
use crate::names::Names;
use crate::types::{self, Instance, Ty, declaration, extent, signature};

const MAX_STEPS: u64 = 200_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value {
    pub ty: Ty,
    pub data: Arc<Data>,
    /// What it stands for if it has no written type and adapts like a literal.
    pub literal: Option<Literal>,
}

/// With neither a value nor a problem, the fault is in its body.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Constant {
    pub value: Option<Value>,
    pub problem: Option<Problem>,
}

fn cyclic(db: &dyn Db, _: salsa::Id, def: Def) -> Constant {
    Constant {
        value: None,
        problem: Some(types::depends_on_itself(db, def)),
    }
}

/// Depends on the body of every function that it runs.
#[salsa::tracked(cycle_result = cyclic)]
pub fn constant(db: &dyn Db, def: Def) -> Constant {
    let instance = Instance::plain(db, def);
    let body = body(db, instance);
    let Some(part) = body.parts.first().filter(|_| !body.report.has_errors()) else {
        return Constant::default();
    };
    let adapts = signature(db, def).result.is_none();
    let at = body[part.body].at;
    let subject = format!("`{}`", def.name(db));
    match evaluate(db, body, at, &subject, |sandbox| {
        sandbox.unit(instance_key(db, instance))
    }) {
        Ok(value) => Constant {
            value: Some(Value {
                literal: value.literal.filter(|_| adapts),
                ..value
            }),
            problem: None,
        },
        Err(problem) => Constant {
            value: None,
            problem: Some(*problem),
        },
    }
}

fn evaluate<'db>(
    db: &'db dyn Db,
    body: &Body,
    at: Pos,
    subject: &str,
    unit: impl FnOnce(&mut Sandbox<'db>) -> Result<&'db Unit, Fault>,
) -> Result<Value, Box<Problem>> {
    let ty = body.parts[0].result;
    let root = &body[body.parts[0].body];
    if let ExprKind::Number(literal) = root.kind
        && let (Some(bits), Some(scalar)) = (ty.bits_of(literal), ty.scalar(db))
    {
        return Ok(Value {
            ty,
            data: Data::of(&bits.to_le_bytes()[..scalar.size() as usize]).into(),
            literal: Some(literal),
        });
    }
    let mut sandbox = Sandbox::new(db, Forms::default());
    let run = |sandbox: &mut Sandbox<'db>| {
        let unit = unit(sandbox)?;
        let mut machine = Machine::new(MAX_STEPS, MEMORY_LIMIT)?;
        let size = extent(db, ty).map_or(0, |(size, _)| size);
        let result = machine.memory.allocate(Region::Static, size as usize)?;
        let bits = machine.run(sandbox, unit, &[machine.context, result])?;
        if let Some(scalar) = ty.scalar(db) {
            machine.memory.store(scalar, result, bits)?;
        }
        let literal = match ty {
            _ if ty == Ty::I64 => Some(Literal::integer((bits as i64).into())),
            _ => (ty == Ty::F64)
                .then(|| Literal::float(f64::from_bits(bits), f64::from_bits(bits) as f32)),
        };
        Ok(Value {
            ty,
            data: copy_out(sandbox, &machine, ty, result)?.into(),
            literal,
        })
    };
    run(&mut sandbox).map_err(|fault| {
        sandbox
            .problem(fault, Code::ConstantError, at, subject)
            .into()
    })
}

/// Runs an expression that stands inside a type or a declaration.
fn expression(names: &mut Names, form: &Form, ty: Option<Ty>) -> Option<Value> {
    let db = names.db;
    let variables: Vec<_> = names
        .type_variables
        .iter()
        .copied()
        .filter(|(_, ty)| !ty.has_parameters())
        .collect();
    let mut body = Checker::new(db, names.def, variables).expression(form, ty, None);
    body.report.problems.extend(
        body.instances
            .iter()
            .filter_map(|&(instance, at)| instance_problem(db, instance, at)),
    );
    let references = body
        .report
        .references
        .iter()
        .filter(|(_, target)| !matches!(target, crate::diagnostics::Target::Local(_)));
    names.report.references.extend(references);
    names.report.problems.extend(body.report.errors().cloned());
    // In a generic that is being checked on its own, the value waits for real types.
    let is_open = body.exprs.iter().any(|expr| {
        expr.ty.has_error() || matches!(expr.kind, ExprKind::SizeOf(ty) if ty.has_error())
    });
    if body.report.has_errors() || is_open {
        return None;
    }
    let lowered = lower_expression(db, names.def, &body);
    let unit = |sandbox: &mut Sandbox| {
        lowered
            .as_ref()
            .map(|lowered| &lowered.unit)
            .ok_or_else(|| sandbox.halt(super::sandbox::Stop::Broken))
    };
    evaluate(db, &body, form.at, "this constant expression", unit)
        .map_err(|problem| names.report.problems.push(*problem))
        .ok()
}

/// The value of a constant expression of any integer type.
pub(crate) fn integer(names: &mut Names, form: &Form) -> Option<i128> {
    if let FormKind::Number(literal) = form.kind
        && let Some(value) = literal.as_integer()
    {
        return Some(value);
    }
    let value = expression(names, form, None)?;
    let Some(scalar) = value.ty.scalar(names.db).filter(|_| value.ty.is_integer()) else {
        names.report.error(
            Code::TypeMismatch,
            form.at,
            format!(
                "expected an integer, but this is `{}`",
                value.ty.show(names.db)
            ),
        );
        return None;
    };
    Some(if value.ty.is_signed() {
        scalar.sign_extend(value.bits()).into()
    } else {
        value.bits().into()
    })
}

pub(crate) fn array_length(names: &mut Names, form: &Form) -> Option<u64> {
    let length = integer(names, form)?;
    if length < 0 {
        names.report.error(
            Code::LiteralOutOfRange,
            form.at,
            format!("an array cannot have {length} elements"),
        );
    }
    length.try_into().ok()
}

impl Value {
    /// The bits of a scalar.
    pub fn bits(&self) -> u64 {
        self.data
            .bytes
            .iter()
            .rev()
            .fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Defaults {
    /// By field.
    pub values: Vec<Option<Arc<Data>>>,
    pub report: Report,
}

fn cyclic_defaults(db: &dyn Db, _: salsa::Id, instance: Instance) -> Defaults {
    let def = instance.def(db);
    Defaults {
        values: vec![None; declaration(db, def).shape.fields(None).len()],
        report: Report::of(types::depends_on_itself(db, def)),
    }
}

/// The default of each field of a struct. Apart from its declaration, since a default may call functions that use it.
#[salsa::tracked(cycle_result = cyclic_defaults)]
pub fn defaults(db: &dyn Db, instance: Instance) -> Defaults {
    let def = instance.def(db);
    let arguments = instance.arguments(db);
    let declaration = declaration(db, def);
    let mut names = Names::new(db, def);
    names.type_variables = declaration
        .generics
        .iter()
        .copied()
        .zip(arguments.iter().copied())
        .collect();
    let value = |field: &types::Field| {
        Some(
            expression(
                &mut names,
                field.default.as_ref()?,
                Some(field.ty.substitute(arguments)),
            )?
            .data,
        )
    };
    Defaults {
        values: declaration.shape.fields(None).iter().map(value).collect(),
        report: names.report,
    }
}
