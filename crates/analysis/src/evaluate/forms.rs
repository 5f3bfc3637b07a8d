//! Forms as compile-time code sees them: handles into a table that the compiler keeps.

use flan_mir::Scalar;
use flan_mir::interpreter::{Fault, Memory, Region};
use flan_syntax::MAX_DEPTH;

use super::sandbox::{Sandbox, Stop};
use crate::check::body;
use crate::db::File;
use crate::form::{Form, FormKind, Group, Literal, Pos, Symbol};
use crate::items::FormOperation;
use crate::types::Instance;

/// How many forms one run may make or copy.
const MAX_FORMS: usize = 4_000_000;

/// The forms of one run. Handle 0, the zero value, is `()`.
#[derive(Default)]
pub(super) struct Forms {
    table: Vec<Form>,
    made: usize,
    /// Where new forms are said to be: at the call, by way of the macro.
    pub at: Pos,
    /// The context of a name that the caller wrote.
    pub caller: (Option<File>, u32),
    /// The mark of this expansion.
    pub mark: u32,
    /// The latest mark given out.
    pub last_mark: u32,
    /// Makes a `gensym` unique among definitions, whose names have no marks.
    pub salt: Option<u64>,
}

impl Forms {
    pub fn add(&mut self, form: Form) -> u64 {
        self.made += 1 + form.string().map_or(0, |text| text.len() / 32);
        self.table.push(form);
        self.table.len() as u64
    }

    pub fn get(&self, handle: u64) -> Form {
        let found = self.table.get((handle as usize).wrapping_sub(1));
        found
            .cloned()
            .unwrap_or_else(|| Form::group(Group::List, [], self.at))
    }

    /// Writes a `[Form]` of `forms` at `result`.
    pub fn store_slice(
        &mut self,
        memory: &mut Memory,
        result: u64,
        forms: &[Form],
    ) -> Result<(), Fault> {
        let handles: Vec<u8> = forms
            .iter()
            .flat_map(|form| self.add(form.clone()).to_le_bytes())
            .collect();
        let data = memory.place(Region::Static, &handles)?;
        memory.store_view(result, data, forms.len())
    }

    fn load_all(&self, memory: &Memory, data: u64, count: u64) -> Result<Vec<Form>, Fault> {
        let bytes = memory.bytes(data, (count as usize).saturating_mul(8))?;
        Ok(bytes
            .as_chunks()
            .0
            .iter()
            .map(|&handle| self.get(u64::from_le_bytes(handle)))
            .collect())
    }

    /// Copies a template, taking each hole's form from `holes`. With `level` 0 it is a quotation, which has none.
    fn fill(
        &mut self,
        form: &Form,
        level: u32,
        file: File,
        holes: &mut impl Iterator<Item = Form>,
        out: &mut Vec<Form>,
    ) {
        self.made += 1;
        match (
            &form.kind,
            if level == 0 {
                Err(0)
            } else {
                is_hole(form, level)
            },
        ) {
            (_, Ok(_)) if form.items_of(Group::Splice).is_some() => {
                let spliced = holes.next();
                let items = spliced.as_ref().map_or(&[][..], Form::children);
                self.made += items.len();
                out.extend_from_slice(items);
            }
            (_, Ok(_)) => out.extend(holes.next()),
            (FormKind::Symbol(symbol), _) => {
                let (home, mark) = if level == 0 {
                    self.caller
                } else {
                    (symbol.home.or(Some(file)), self.mark)
                };
                out.push(Form {
                    kind: FormKind::Symbol(Symbol {
                        name: symbol.name,
                        home,
                        mark,
                    }),
                    at: self.at,
                });
            }
            (FormKind::Group { kind, items, .. }, Err(level)) => {
                let first = out.len();
                for item in items.iter() {
                    self.fill(item, level, file, holes, out);
                }
                let items: std::sync::Arc<[Form]> = out.drain(first..).collect();
                let (_, closer) = kind.delimiters();
                let is_prefix = closer.is_empty();
                out.push(Form::group(
                    if is_prefix && items.len() != 1 {
                        Group::List
                    } else {
                        *kind
                    },
                    items,
                    self.at,
                ));
            }
            (other, _) => out.push(Form {
                kind: other.clone(),
                at: self.at,
            }),
        }
    }
}

/// What is unquoted, if `form` is a hole at `level`. Otherwise the level of the forms inside it.
pub(crate) fn is_hole(form: &Form, level: u32) -> Result<&Form, u32> {
    match &form.kind {
        FormKind::Group {
            kind: Group::Unquote | Group::Splice,
            items,
            ..
        } if level == 1 => Ok(&items[0]),
        FormKind::Group {
            kind: Group::Unquote | Group::Splice,
            ..
        } => Err(level - 1),
        FormKind::Group {
            kind: Group::Template,
            ..
        } => Err(level + 1),
        _ => Err(level),
    }
}

fn text(memory: &Memory, pointer: u64) -> Result<String, Fault> {
    Ok(String::from_utf8_lossy(memory.view(pointer)?).into_owned())
}

impl Sandbox<'_> {
    /// An aggregate result's address comes first in `arguments`, and a string or slice is the address of its header.
    pub(super) fn form_operation(
        &mut self,
        operation: FormOperation,
        arguments: &[u64],
        memory: &mut Memory,
    ) -> Result<u64, Fault> {
        use FormOperation as Op;
        let first = arguments.first().copied().unwrap_or(0);
        let last = arguments.last().copied().unwrap_or(0);
        let subject = || self.forms.get(last);
        let kind = match operation {
            Op::IsList => return Ok(subject().list().is_some().into()),
            Op::IsVector => return Ok(subject().vector().is_some().into()),
            Op::IsSymbol => return Ok(subject().symbol().is_some().into()),
            Op::IsKeyword => return Ok(subject().keyword().is_some().into()),
            Op::IsString => return Ok(subject().string().is_some().into()),
            Op::IsInt => {
                let is_int = match subject().kind {
                    FormKind::Number(literal) => literal.as_integer().is_some(),
                    _ => false,
                };
                return Ok(is_int.into());
            }
            Op::Items | Op::Name | Op::Int | Op::String | Op::Text => {
                return self.take_apart(operation, &subject(), first, memory);
            }
            Op::Error => {
                return Err(self.halt(Stop::Refused(self.forms.get(first).at, text(memory, last)?)));
            }
            Op::Symbol | Op::SymbolIn => {
                let name = text(memory, last)?;
                let (home, mark) = self.forms.caller;
                // Names are never freed.
                self.forms.made += 64 + name.len();
                FormKind::Symbol(Symbol {
                    name: name.into(),
                    home,
                    mark,
                })
            }
            Op::Gensym => {
                self.forms.last_mark += 1;
                let mark = self.forms.last_mark;
                let name = self
                    .forms
                    .salt
                    .map_or_else(|| "g#".into(), |salt| format!("g#{salt:x}-{mark}").into());
                self.forms.made += 64;
                FormKind::Symbol(Symbol {
                    name,
                    home: None,
                    mark,
                })
            }
            Op::FromSigned => FormKind::Number(Literal::integer((last as i64).into())),
            Op::FromUnsigned => FormKind::Number(Literal::integer(last.into())),
            Op::FromFloat => FormKind::Number(Literal::float(
                f64::from_bits(last),
                f64::from_bits(last) as f32,
            )),
            Op::FromBool => FormKind::Bool(last != 0),
            Op::FromString => FormKind::String(text(memory, last)?.into()),
            Op::FromForms => {
                let items = self.forms.load_all(
                    memory,
                    memory.load(Scalar::Ptr, last)?,
                    memory.load(Scalar::I64, last + 8)?,
                )?;
                self.forms.made += items.len();
                Form::group(Group::List, items, self.forms.at).kind
            }
            Op::Instantiate => {
                let form = self.instantiate(arguments, memory)?;
                return self.keep(form);
            }
        };
        let mut at = self.forms.at;
        if operation == Op::SymbolIn {
            let literal = self.forms.get(first).at;
            if literal.via.is_none() {
                at.index = literal.index;
                at.is_in_string = true;
            }
        }
        self.keep(Form { kind, at })
    }

    fn keep(&mut self, form: Form) -> Result<u64, Fault> {
        if usize::from(form.depth()) > MAX_DEPTH {
            Err(self.halt(Stop::Limit(format!(
                "made forms nested over {MAX_DEPTH} deep"
            ))))
        } else if self.forms.made.max(form.size() as usize) > MAX_FORMS {
            Err(self.halt(Stop::Limit(format!("made over {MAX_FORMS} forms"))))
        } else {
            Ok(self.forms.add(form))
        }
    }

    fn instantiate(&mut self, arguments: &[u64], memory: &Memory) -> Result<Form, Fault> {
        let &[owner, index, holes, count] = arguments else {
            return Err(Fault::BadMemory);
        };
        let owner = Instance::from_word(owner);
        let template = body(self.db, owner)
            .templates
            .get(index as usize)
            .ok_or(Fault::BadMemory)?;
        let mut holes = self.forms.load_all(memory, holes, count)?.into_iter();
        let mut out = Vec::new();
        let level = template.items_of(Group::Template).is_some().into();
        self.forms.fill(
            &template.children()[0],
            level,
            owner.def(self.db).file(self.db),
            &mut holes,
            &mut out,
        );
        out.pop().ok_or(Fault::BadMemory)
    }

    fn take_apart(
        &mut self,
        operation: FormOperation,
        form: &Form,
        result: u64,
        memory: &mut Memory,
    ) -> Result<u64, Fault> {
        let text = match (operation, &form.kind) {
            (FormOperation::Items, FormKind::Group { items, .. })
                if self.forms.made < MAX_FORMS =>
            {
                return self.forms.store_slice(memory, result, items).map(|()| 0);
            }
            (FormOperation::Items, FormKind::Group { .. }) => return Err(Fault::OutOfMemory),
            (FormOperation::Int, FormKind::Number(literal))
                if let Some(value) = literal.as_integer() =>
            {
                return Ok(value as u64);
            }
            (
                FormOperation::Name,
                FormKind::Symbol(Symbol { name, .. }) | FormKind::Keyword(name),
            ) => name.to_string(),
            (FormOperation::String, FormKind::String(text)) => text.to_string(),
            (FormOperation::Text, _) => form.to_string(),
            (_, FormKind::Error) => return Err(self.halt(Stop::Broken)),
            _ => {
                let needed = match operation {
                    FormOperation::Items => "a list or vector",
                    FormOperation::Int => "an integer literal",
                    FormOperation::Name => "a name or keyword",
                    _ => "a string literal",
                };
                let subject = self
                    .forms
                    .at
                    .via
                    .map_or("this code".into(), |name| format!("`{name}`"));
                return Err(self.halt(Stop::Refused(
                    form.at,
                    format!("{subject} needs {needed} here"),
                )));
            }
        };
        let data = memory.place(Region::ReadOnly, text.as_bytes())?;
        memory.store_view(result, data, text.len()).map(|()| 0)
    }
}
