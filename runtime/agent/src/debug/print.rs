//! Prints any value from its type's description, as Flan does, but cut short and without trusting its pointers.

use std::fmt::Write;
use std::fs::File;
use std::os::unix::fs::FileExt;

use flan_abi::types::{Field, Shape};
use flan_wire::messages::Variable;

use super::Mistake;
use crate::code::{Program, Type};
use crate::heap::{self, TypeId};

const MAX_TEXT: usize = 2000;
const MAX_CHILD_TEXT: usize = 200;
const MAX_ITEMS: usize = 100;
const MAX_DEPTH: usize = 12;
const MAX_CHILDREN: usize = 1000;
const MAX_CHILD_DEPTH: usize = 6;

pub struct Printer<'a> {
    program: &'a Program,
    /// Reading through this gives an error where a load would fault.
    memory: Option<File>,
}

/// A value in memory, and what it is called.
struct Value {
    label: String,
    ty: TypeId,
    address: usize,
}

/// The first values inside another.
#[derive(Default)]
struct Inside {
    values: Vec<Value>,
    has_more: bool,
}

impl<'a> Printer<'a> {
    pub fn new(program: &'a Program) -> Printer<'a> {
        Printer {
            program,
            memory: File::open("/proc/self/mem").ok(),
        }
    }

    /// A value with the values inside it, level by level until there are enough.
    pub fn variable(&self, name: &str, ty: TypeId, address: usize) -> Variable {
        let label = name.into();
        let value = Value { label, ty, address };
        let mut root = self.leaf(&value, MAX_TEXT);
        let mut level = vec![(&mut root, value)];
        let mut count = 0;
        for _ in 0..MAX_CHILD_DEPTH {
            for (variable, value) in std::mem::take(&mut level) {
                if count >= MAX_CHILDREN {
                    break;
                }
                let inside = self.inside(value.ty, value.address).unwrap_or_default();
                count += inside.values.len();
                let children = inside.values.iter();
                variable.children = children.map(|own| self.leaf(own, MAX_CHILD_TEXT)).collect();
                level.extend(variable.children.iter_mut().zip(inside.values));
            }
        }
        root
    }

    fn leaf(&self, value: &Value, limit: usize) -> Variable {
        let mut text = String::new();
        self.write(&mut text, value, limit, 0);
        Variable {
            name: value.label.clone(),
            ty: self.program.types[value.ty].name.clone(),
            value: text,
            children: Vec::new(),
        }
    }

    fn bytes(&self, address: usize, size: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.memory
            .as_ref()?
            .read_exact_at(&mut bytes, address as u64)
            .ok()
            .map(|()| bytes)
    }

    fn bits(&self, address: usize, size: u32) -> Option<u64> {
        Some(
            self.bytes(address, size as usize)?
                .iter()
                .rev()
                .fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        )
    }

    fn view(&self, header: usize) -> Option<(usize, usize)> {
        Some((
            self.bits(header, 8)? as usize,
            self.bits(header.wrapping_add(8), 8)? as usize,
        ))
    }

    /// The dead memory that a pointer, a view or a container leads to, if it does.
    fn dead_target(&self, ty: TypeId, address: usize) -> Option<usize> {
        let target = match self.program.types[ty].shape {
            Shape::Pointer(_) | Shape::CString => self.bits(address, 8)? as usize,
            Shape::String | Shape::Slice(_) | Shape::Vec(..) | Shape::Map(..) => {
                self.view(address).filter(|&(_, length)| length > 0)?.0
            }
            _ => return None,
        };
        heap::is_dead(target).then_some(target)
    }

    fn inside(&self, ty: TypeId, address: usize) -> Option<Inside> {
        if self.dead_target(ty, address).is_some() {
            return None;
        }
        let all = |values: Vec<Value>| {
            let has_more = false;
            Some(Inside { values, has_more })
        };
        let field = |field: &Field<TypeId>| Value {
            label: field.name.to_string(),
            ty: field.ty,
            address: address.wrapping_add(field.offset as usize),
        };
        let (element, (data, length)) = match &self.program.types[ty].shape {
            Shape::Struct(fields) => return all(fields.iter().map(field).collect()),
            Shape::Union(cases) => {
                let case = cases.get(self.bits(address, 4)? as usize)?;
                return all(case.fields.iter().map(field).collect());
            }
            &Shape::Pointer(ty) => {
                let address = Some(self.bits(address, 8)? as usize).filter(|&to| to != 0)?;
                let label = "deref".into();
                return all(vec![Value { label, ty, address }]);
            }
            Shape::Map(fields, _) => return self.inside(fields.first()?.ty, address),
            &Shape::Array(element, length) => (element, (address, length as usize)),
            &Shape::Slice(element) | &Shape::Vec(element, _) => (element, self.view(address)?),
            _ => return None,
        };
        let size = self.program.types[element].size as usize;
        let item = |index: usize| Value {
            label: index.to_string(),
            ty: element,
            address: data.wrapping_add(index * size),
        };
        Some(Inside {
            values: (0..length.min(MAX_ITEMS)).map(item).collect(),
            has_more: length > MAX_ITEMS,
        })
    }

    fn write(&self, out: &mut String, value: &Value, limit: usize, depth: usize) {
        if depth > MAX_DEPTH {
            out.push('…');
        } else if let Some(target) = self.dead_target(value.ty, value.address) {
            let place = Mistake::of_use(target).freed(self.program);
            let at = if place.is_empty() { "" } else { " at " };
            write!(out, "<freed{at}{place}>").ok();
        } else if self.try_write(out, value, limit, depth).is_none() {
            out.push_str("<unreadable>");
        }
    }

    /// The text of a value that has none inside it.
    fn atom(&self, ty: &Type, address: usize) -> Option<String> {
        let bits = self.bits(address, ty.size.min(8))?;
        let name = short_name(ty);
        Some(match &ty.shape {
            Shape::Unit => "()".into(),
            Shape::Bool => (bits != 0).to_string(),
            Shape::Unsigned => bits.to_string(),
            Shape::Signed => {
                let unused = 64 - 8 * ty.size;
                ((bits << unused) as i64 >> unused).to_string()
            }
            Shape::Float if ty.size == 4 => format!("{:?}", f32::from_bits(bits as u32)),
            Shape::Float => format!("{:?}", f64::from_bits(bits)),
            Shape::Pointer(_) | Shape::Function if bits == 0 => "nil".into(),
            Shape::Pointer(_) | Shape::Function => format!("{bits:#x}"),
            Shape::Enum(members) => match members.iter().find(|own| own.value == bits as i32) {
                Some(member) => format!("{name}.{}", member.name),
                None => format!("({name} {})", bits as i32),
            },
            _ => format!("<{name}>"),
        })
    }

    fn c_string(&self, out: &mut String, address: usize, limit: usize) -> Option<()> {
        let start = self.bits(address, 8)? as usize;
        if start == 0 {
            return write!(out, "nil").ok();
        }
        let goes_on = |&at: &usize| {
            self.bits(start.wrapping_add(at), 1)
                .is_some_and(|byte| byte != 0)
        };
        self.quote(out, start, (0..=limit).take_while(goes_on).count(), limit)
    }

    fn try_write(&self, out: &mut String, value: &Value, limit: usize, depth: usize) -> Option<()> {
        let ty = &self.program.types[value.ty];
        let (open, separator, close) = match &ty.shape {
            Shape::String => {
                let (data, length) = self.view(value.address)?;
                return self.quote(out, data, length, limit);
            }
            Shape::CString => return self.c_string(out, value.address, limit),
            Shape::Union(cases) => match cases.get(self.bits(value.address, 4)? as usize)? {
                case if case.fields.is_empty() => return write!(out, "{}", case.label).ok(),
                case => (format!("({} ", case.label), " ", ")"),
            },
            Shape::Struct(_) => (format!("({} {{", short_name(ty)), " ", "})"),
            Shape::Map(..) => ("{".into(), ", ", "}"),
            Shape::Array(..) | Shape::Slice(_) | Shape::Vec(..) => ("[".into(), " ", "]"),
            _ => return write!(out, "{}", self.atom(ty, value.address)?).ok(),
        };
        let Inside {
            values,
            mut has_more,
        } = self.inside(value.ty, value.address)?;
        out.push_str(&open);
        for (index, inner) in values.iter().enumerate() {
            if out.len() > limit {
                has_more = true;
                break;
            } else if index > 0 {
                out.push_str(separator);
            }
            match ty.shape {
                Shape::Map(..) => {
                    let entry = self.inside(inner.ty, inner.address)?.values;
                    self.write(out, entry.first()?, limit, depth + 1);
                    out.push(' ');
                    self.write(out, entry.get(1)?, limit, depth + 1);
                }
                Shape::Struct(_) => {
                    write!(out, ":{} ", inner.label).ok()?;
                    self.write(out, inner, limit, depth + 1);
                }
                _ => self.write(out, inner, limit, depth + 1),
            }
        }
        write!(out, "{}{close}", if has_more { " …" } else { "" }).ok()
    }

    fn quote(&self, out: &mut String, data: usize, length: usize, limit: usize) -> Option<()> {
        let bytes = self.bytes(data, length.min(limit))?;
        out.push('"');
        for c in String::from_utf8_lossy(&bytes).chars() {
            if c.is_control() || c == '"' || c == '\\' {
                out.extend(c.escape_debug())
            } else {
                out.push(c)
            }
        }
        write!(out, "{}\"", if length > limit { "…" } else { "" }).ok()
    }
}

/// Without its type arguments.
fn short_name(ty: &Type) -> &str {
    ty.key.path().map_or(&ty.name, |path| path.name())
}
