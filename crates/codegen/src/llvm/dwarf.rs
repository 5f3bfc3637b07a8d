//! Describes functions, variables and types to a debugger, under their Flan names.
//!
//! Without `--debug` there are only functions and lines, which [`crate::lines`] reads back and the linker drops.

use std::sync::LazyLock;

use anyhow::Result;
use flan_abi::types::{Field, Shape, TypeDescription};
use flan_mir::debug::{Definition, Line, Origin, Tables};
use flan_mir::{DefPath, TypeKey};
use inkwell::AddressSpace;
use inkwell::basic_block::BasicBlock;
use inkwell::context::Context;
use inkwell::debug_info::{
    AsDIScope, DIFile, DIFlags, DIFlagsConstants, DILocation, DIScope, DIType, DWARFEmissionKind,
    DWARFSourceLanguage, DebugInfoBuilder,
};
use inkwell::llvm_sys::debuginfo::LLVMDIBuilderInsertDeclareRecordAtEnd;
use inkwell::module::{FlagBehavior, Module};
use inkwell::values::{AsValueRef, FunctionValue, GlobalValue, PointerValue};
use rustc_hash::FxHashMap;

// The `DW_ATE_` encodings and the `DW_OP_` operation that are used.
const BOOLEAN: u32 = 2;
const FLOAT: u32 = 4;
const SIGNED: u32 = 5;
const UNSIGNED: u32 = 7;
const UNSIGNED_CHAR: u32 = 8;
const DEREF: i64 = 6;

pub(super) struct Dwarf<'a, 'ctx> {
    context: &'ctx Context,
    builder: DebugInfoBuilder<'ctx>,
    tables: &'a Tables,
    is_for_debugger: bool,
    /// Types are said to be from the program's first file.
    file: DIFile<'ctx>,
    scope: DIScope<'ctx>,
    /// One that is still being described is `None`.
    types: FxHashMap<&'a TypeKey, Option<DIType<'ctx>>>,
}

struct Member<'n, 'ctx> {
    name: &'n str,
    ty: DIType<'ctx>,
    offset: u32,
    size: u32,
}

fn bits(bytes: u32) -> u64 {
    8 * u64::from(bytes)
}

impl<'a, 'ctx> Dwarf<'a, 'ctx> {
    pub fn new(context: &'ctx Context, module: &Module<'ctx>, tables: Option<&'a Tables>) -> Self {
        static NO_TABLES: LazyLock<Tables> = LazyLock::new(Tables::default);
        for (flag, version) in [("Debug Info Version", 3), ("Dwarf Version", 4)] {
            module.add_basic_value_flag(
                flag,
                FlagBehavior::Warning,
                context.i32_type().const_int(version, false),
            );
        }
        // No debugger knows Flan, and C's rules for expressions suit its data.
        let language = DWARFSourceLanguage::C99;
        let kind = DWARFEmissionKind::Full;
        let (builder, unit) = module.create_debug_info_builder(
            true, language, "flan", "/", "flan", false, "", 0, "", kind, 0, false, false, "", "",
        );
        let file = unit.get_file();
        let scope = unit.as_debug_info_scope();
        Dwarf {
            context,
            builder,
            tables: tables.unwrap_or(&NO_TABLES),
            is_for_debugger: tables.is_some(),
            file,
            scope,
            types: FxHashMap::default(),
        }
    }

    pub fn is_for_debugger(&self) -> bool {
        self.is_for_debugger
    }

    /// Describes a function that has no lines, so that what is inlined into it keeps its own, and gives the location
    /// of all its code. A debugger would step into it, and so is told nothing.
    pub fn library_function(&self, function: FunctionValue<'ctx>) -> Option<DILocation<'ctx>> {
        if self.is_for_debugger {
            return None;
        }
        let name = function.get_name().to_string_lossy();
        let flags = DIFlags::ZERO;
        let signature = self
            .builder
            .create_subroutine_type(self.file, None, &[], flags);
        let subprogram = self.builder.create_function(
            self.scope, &name, None, self.file, 0, signature, true, true, 0, flags, false,
        );
        function.set_subprogram(subprogram);
        let scopes = [subprogram.as_debug_info_scope()];
        Some(self.location(&scopes, Line::default()))
    }

    pub fn finish(&self) {
        self.builder.finalize();
    }

    pub fn location(&self, scopes: &[DIScope<'ctx>], at: Line) -> DILocation<'ctx> {
        self.builder.create_debug_location(
            self.context,
            at.line,
            at.column,
            scopes[at.scope as usize],
            None,
        )
    }

    pub fn global(&mut self, key: &DefPath, global: GlobalValue<'ctx>) -> Result<()> {
        let Some(Definition {
            name,
            file,
            line,
            ty,
        }) = self.tables.globals.get(key)
        else {
            return Ok(());
        };
        let file = self.builder.create_file(file, "");
        let ty = self.ty(ty)?;
        let variable = self.builder.create_global_variable_expression(
            self.scope, name, "", file, *line, ty, true, None, None, 0,
        );
        global.set_metadata(
            variable.as_metadata_value(self.context),
            self.context.get_kind_id("dbg"),
        );
        Ok(())
    }

    /// Describes a function and its locals, and gives the scopes that its lines name.
    pub fn function(
        &mut self,
        origin: &'a Origin,
        function: FunctionValue<'ctx>,
        slots: &[PointerValue<'ctx>],
        entry: BasicBlock<'ctx>,
    ) -> Result<Vec<DIScope<'ctx>>> {
        let Definition {
            name,
            file,
            line,
            ty,
        } = &origin.definition;
        let file = self.builder.create_file(file, "");
        let flags = DIFlags::ZERO;
        // Only a scalar comes back where C would put it.
        let is_scalar = self.tables.types.get(ty).is_some_and(|ty| {
            matches!(
                ty.shape,
                Shape::Bool
                    | Shape::Signed
                    | Shape::Unsigned
                    | Shape::Float
                    | Shape::Pointer(_)
                    | Shape::Enum(_)
            )
        });
        let result = is_scalar.then(|| self.ty(ty)).transpose()?;
        let signature = self
            .builder
            .create_subroutine_type(file, result, &[], flags);
        let subprogram = self.builder.create_function(
            self.scope, name, None, file, *line, signature, true, true, *line, flags, false,
        );
        function.set_subprogram(subprogram);
        let mut scopes = vec![subprogram.as_debug_info_scope()];
        for (number, local) in (1..).zip(&origin.locals) {
            let ty = self.ty(&local.ty)?;
            let Line {
                line,
                column,
                scope,
            } = local.at;
            let name = &local.name;
            let mut scope = scopes[scope as usize];
            let variable = if local.is_parameter {
                self.builder
                    .create_parameter_variable(scope, name, number, file, line, ty, true, flags)
            } else {
                // A block for each local makes it visible from its binding on, in front of any that it shadows.
                scope = self
                    .builder
                    .create_lexical_block(scope, file, line, column)
                    .as_debug_info_scope();
                self.builder
                    .create_auto_variable(scope, name, file, line, ty, true, flags, 0)
            };
            scopes.push(scope);
            let access = self
                .builder
                .create_expression(local.is_indirect.then_some(DEREF).into_iter().collect());
            let location = self.location(
                &scopes,
                Line {
                    scope: number,
                    ..local.at
                },
            );
            // SAFETY: all of these are of this module. inkwell's wrapper mistakes the result for an instruction.
            unsafe {
                LLVMDIBuilderInsertDeclareRecordAtEnd(
                    self.builder.as_mut_ptr(),
                    slots[local.slot.index()].as_value_ref(),
                    variable.as_mut_ptr(),
                    access.as_mut_ptr(),
                    location.as_mut_ptr(),
                    entry.as_mut_ptr(),
                )
            };
        }
        Ok(scopes)
    }

    fn ty(&mut self, key: &'a TypeKey) -> Result<DIType<'ctx>> {
        let Some(description) = self.tables.types.get(key) else {
            return self.basic("u8", 1, UNSIGNED);
        };
        match self.types.get(key) {
            Some(&Some(known)) => return Ok(known),
            // The debugger completes a declaration by its name, which closes the cycle.
            Some(None) => return Ok(self.structure(&description.name, 0, &[], DIFlags::FWD_DECL)),
            None => {}
        }
        if matches!(
            description.shape,
            Shape::Struct(_) | Shape::Vec(..) | Shape::Map(..) | Shape::Union(_)
        ) {
            self.types.insert(key, None);
        }
        let ty = self.describe(description)?;
        self.types.insert(key, Some(ty));
        Ok(ty)
    }

    fn describe(
        &mut self,
        TypeDescription {
            name, size, shape, ..
        }: &'a TypeDescription,
    ) -> Result<DIType<'ctx>> {
        let size = *size;
        let character = self.basic("char", 1, UNSIGNED_CHAR)?;
        Ok(match shape {
            Shape::Bool => self.basic(name, size, BOOLEAN)?,
            Shape::Signed => self.basic(name, size, SIGNED)?,
            Shape::Unsigned => self.basic(name, size, UNSIGNED)?,
            Shape::Float => self.basic(name, size, FLOAT)?,
            Shape::Unit | Shape::Opaque => self.structure(name, size, &[], DIFlags::ZERO),
            Shape::CString => self.pointer(character),
            Shape::Function | Shape::Closure(_) => {
                self.pointer(self.structure(name, 0, &[], DIFlags::FWD_DECL))
            }
            Shape::Pointer(target) => {
                let target = self.ty(target)?;
                self.pointer(target)
            }
            Shape::String => self.view(name, character)?,
            Shape::Slice(element) => {
                let element = self.ty(element)?;
                self.view(name, element)?
            }
            Shape::Array(element, length) => {
                let element = self.ty(element)?;
                let range = 0..i64::from(*length);
                self.builder
                    .create_array_type(element, bits(size), 0, &[range])
                    .as_type()
            }
            Shape::Struct(fields) | Shape::Vec(_, fields) | Shape::Map(fields, _) => {
                self.record(name, size, fields)?
            }
            Shape::Enum(members) => self.enumeration(
                name,
                members.iter().map(|member| (&*member.name, member.value)),
            )?,
            // A struct whose members overlap: which case it is, and the fields as each case would have them.
            Shape::Union(cases) => {
                let tag = self.enumeration("", cases.iter().map(|case| &*case.name).zip(0..))?;
                let mut members = vec![Member {
                    name: "case",
                    ty: tag,
                    offset: 0,
                    size: 4,
                }];
                for case in cases.iter().filter(|case| !case.fields.is_empty()) {
                    members.push(Member {
                        name: &case.name,
                        ty: self.record("", size, &case.fields)?,
                        offset: 0,
                        size,
                    });
                }
                self.structure(name, size, &members, DIFlags::ZERO)
            }
        })
    }

    fn basic(&self, name: &str, size: u32, encoding: u32) -> Result<DIType<'ctx>> {
        Ok(self
            .builder
            .create_basic_type(name, bits(size), encoding, DIFlags::ZERO)?
            .as_type())
    }

    fn pointer(&self, target: DIType<'ctx>) -> DIType<'ctx> {
        self.builder
            .create_pointer_type("", target, 64, 0, AddressSpace::default())
            .as_type()
    }

    fn view(&self, name: &str, element: DIType<'ctx>) -> Result<DIType<'ctx>> {
        let members = [
            Member {
                name: "data",
                ty: self.pointer(element),
                offset: 0,
                size: 8,
            },
            Member {
                name: "length",
                ty: self.basic("i64", 8, SIGNED)?,
                offset: 8,
                size: 8,
            },
        ];
        Ok(self.structure(name, 16, &members, DIFlags::ZERO))
    }

    fn enumeration<'n>(
        &self,
        name: &str,
        members: impl Iterator<Item = (&'n str, i32)>,
    ) -> Result<DIType<'ctx>> {
        let members: Vec<_> = members
            .map(|(name, value)| self.builder.create_enumerator(name, value.into(), false))
            .collect();
        let number = self.basic("i32", 4, SIGNED)?;
        Ok(self
            .builder
            .create_enumeration_type(self.scope, name, self.file, 0, 32, 0, &members, number)
            .as_type())
    }

    fn record(&mut self, name: &str, size: u32, fields: &'a [Field]) -> Result<DIType<'ctx>> {
        let member = |field: &'a Field| {
            let size = self.tables.types.get(&field.ty).map_or(0, |ty| ty.size);
            Ok(Member {
                name: &field.name,
                ty: self.ty(&field.ty)?,
                offset: field.offset,
                size,
            })
        };
        let members = fields.iter().map(member).collect::<Result<Vec<_>>>()?;
        Ok(self.structure(name, size, &members, DIFlags::ZERO))
    }

    fn structure(
        &self,
        name: &str,
        size: u32,
        members: &[Member<'_, 'ctx>],
        flags: DIFlags,
    ) -> DIType<'ctx> {
        let builder = &self.builder;
        let scope = self.scope;
        let file = self.file;
        let member = |&Member {
                          name,
                          ty,
                          offset,
                          size,
                      }: &Member<'_, 'ctx>| {
            builder
                .create_member_type(
                    scope,
                    name,
                    file,
                    0,
                    bits(size),
                    0,
                    bits(offset),
                    DIFlags::ZERO,
                    ty,
                )
                .as_type()
        };
        let members: Vec<_> = members.iter().map(member).collect();
        builder
            .create_struct_type(
                scope,
                name,
                file,
                0,
                bits(size),
                0,
                flags,
                None,
                &members,
                0,
                None,
                "",
            )
            .as_type()
    }
}
