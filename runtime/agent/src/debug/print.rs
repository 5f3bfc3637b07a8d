//! Prints any value from its type's description, as Flan does, but cut short and without trusting its pointers.

use std::fmt::Write;
use std::fs::File;
use std::os::unix::fs::FileExt;

use flan_protocol::Key;
use flan_protocol::messages::Variable;
use flan_protocol::tables::{Field, Shape, TypeDescription};

use crate::code::Program;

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

/// A value inside another: its label, its type and its address.
type Inner<'a> = (String, &'a Key, usize);

impl<'a> Printer<'a> {
    pub fn new(program: &'a Program) -> Printer<'a> {
        Printer {
            program,
            memory: File::open("/proc/self/mem").ok(),
        }
    }

    /// A value with the values inside it, level by level until there are enough.
    pub fn variable(&self, name: &str, ty: &Key, address: usize) -> Variable {
        let mut root = self.leaf(name.into(), ty, address, MAX_TEXT);
        let (mut level, mut count) = (vec![(&mut root, ty, address)], 0);
        for _ in 0..MAX_CHILD_DEPTH {
            for (variable, ty, address) in std::mem::take(&mut level) {
                let inner = self
                    .program
                    .types
                    .get(ty)
                    .filter(|_| count < MAX_CHILDREN)
                    .and_then(|ty| self.inner(ty, address))
                    .unwrap_or_default()
                    .0;
                count += inner.len();
                variable.children = inner
                    .iter()
                    .map(|(name, ty, address)| {
                        self.leaf(name.clone(), ty, *address, MAX_CHILD_TEXT)
                    })
                    .collect();
                level.extend(
                    variable
                        .children
                        .iter_mut()
                        .zip(inner)
                        .map(|(child, (_, ty, address))| (child, ty, address)),
                );
            }
        }
        root
    }

    fn leaf(&self, name: String, ty: &Key, address: usize, limit: usize) -> Variable {
        let mut value = String::new();
        self.write(&mut value, ty, address, limit, 0);
        Variable {
            name,
            ty: self
                .program
                .types
                .get(ty)
                .map(|ty| ty.name.clone())
                .unwrap_or_default(),
            value,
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

    /// The first values inside one, and whether there are more.
    fn inner(&self, ty: &'a TypeDescription, address: usize) -> Option<(Vec<Inner<'a>>, bool)> {
        let fields = |fields: &'a [Field]| {
            fields
                .iter()
                .map(|field| {
                    (
                        field.name.clone(),
                        &field.ty,
                        address.wrapping_add(field.offset as usize),
                    )
                })
                .collect()
        };
        let (element, (data, length)) = match &ty.shape {
            Shape::Struct(all) => return Some((fields(all), false)),
            Shape::Union(cases) => {
                return Some((
                    fields(&cases.get(self.bits(address, 4)? as usize)?.fields),
                    false,
                ));
            }
            Shape::Pointer(target) => {
                return Some((
                    vec![(
                        "deref".into(),
                        target,
                        Some(self.bits(address, 8)? as usize).filter(|&to| to != 0)?,
                    )],
                    false,
                ));
            }
            Shape::Map(all, _) => {
                return self.inner(self.program.types.get(&all.first()?.ty)?, address);
            }
            Shape::Array(element, length) => (element, (address, *length as usize)),
            Shape::Slice(element) | Shape::Vec(element, _) => (element, self.view(address)?),
            _ => return None,
        };
        let size = self.program.types.get(element)?.size as usize;
        Some((
            (0..length.min(MAX_ITEMS))
                .map(|index| (index.to_string(), element, data.wrapping_add(index * size)))
                .collect(),
            length > MAX_ITEMS,
        ))
    }

    fn write(&self, out: &mut String, ty: &Key, address: usize, limit: usize, depth: usize) {
        if depth > MAX_DEPTH {
            out.push('…');
        } else if self
            .program
            .types
            .get(ty)
            .and_then(|ty| self.try_write(out, ty, address, limit, depth))
            .is_none()
        {
            out.push_str("<unreadable>");
        }
    }

    fn try_write(
        &self,
        out: &mut String,
        ty: &'a TypeDescription,
        address: usize,
        limit: usize,
        depth: usize,
    ) -> Option<()> {
        let bits = || self.bits(address, ty.size);
        let name = ty.name.trim_start_matches('(').split(' ').next()?;
        let (open, separator, close) = match &ty.shape {
            Shape::Unit => return write!(out, "()").ok(),
            Shape::Opaque => return write!(out, "<{name}>").ok(),
            Shape::Bool => return write!(out, "{}", bits()? != 0).ok(),
            Shape::Unsigned => return write!(out, "{}", bits()?).ok(),
            Shape::Signed => {
                return write!(
                    out,
                    "{}",
                    (bits()? << (64 - 8 * ty.size)) as i64 >> (64 - 8 * ty.size)
                )
                .ok();
            }
            Shape::Float if ty.size == 4 => {
                return write!(out, "{:?}", f32::from_bits(bits()? as u32)).ok();
            }
            Shape::Float => return write!(out, "{:?}", f64::from_bits(bits()?)).ok(),
            Shape::Pointer(_) | Shape::Function | Shape::CString if bits()? == 0 => {
                return write!(out, "nil").ok();
            }
            Shape::Pointer(_) | Shape::Function => return write!(out, "{:#x}", bits()?).ok(),
            Shape::String => {
                return self
                    .view(address)
                    .and_then(|(data, length)| self.quote(out, data, length, limit));
            }
            Shape::CString => {
                let start = bits()? as usize;
                return self.quote(
                    out,
                    start,
                    (0..=limit)
                        .take_while(|&at| {
                            self.bits(start.wrapping_add(at), 1)
                                .is_some_and(|byte| byte != 0)
                        })
                        .count(),
                    limit,
                );
            }
            Shape::Enum(members) => {
                let value = bits()? as i32;
                return members
                    .iter()
                    .find(|member| member.1 == value)
                    .map_or_else(
                        || format!("({name} {value})"),
                        |member| format!("{name}.{}", member.0),
                    )
                    .chars()
                    .try_for_each(|c| out.write_char(c).ok());
            }
            Shape::Union(cases) => match cases.get(self.bits(address, 4)? as usize)? {
                case if case.fields.is_empty() => return write!(out, "{}", case.label).ok(),
                case => (format!("({} ", case.label), " ", ")"),
            },
            Shape::Struct(_) => (format!("({name} {{"), " ", "})"),
            Shape::Map(..) => ("{".into(), ", ", "}"),
            Shape::Array(..) | Shape::Slice(_) | Shape::Vec(..) => ("[".into(), " ", "]"),
        };
        let (inner, mut has_more) = self.inner(ty, address)?;
        out.push_str(&open);
        for (index, (label, inner, address)) in inner.into_iter().enumerate() {
            if out.len() > limit {
                has_more = true;
                break;
            }
            out.push_str(if index == 0 { "" } else { separator });
            match ty.shape {
                Shape::Map(..) => {
                    for (index, (_, part, address)) in self
                        .inner(self.program.types.get(inner)?, address)?
                        .0
                        .into_iter()
                        .take(2)
                        .enumerate()
                    {
                        out.push_str(if index == 0 { "" } else { " " });
                        self.write(out, part, address, limit, depth + 1);
                    }
                    continue;
                }
                Shape::Struct(_) => write!(out, ":{label} ").ok()?,
                _ => {}
            }
            self.write(out, inner, address, limit, depth + 1);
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
