//! Writes an image as a shared object.

use anyhow::{Context, Result};
use flan_abi::module;
use object::write::elf::{FileHeader, ProgramHeader, Rel, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

use crate::Image;

const PAGE: u64 = 4096;

/// The file is two segments: everything read-only with the code, and then, a page further on in memory, the dynamic
/// section, the exports and the import table.
pub(crate) fn shared_object(image: &Image, marker: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(image.code.len() + 2048);
    let mut out = Writer::new(Endianness::Little, true, &mut bytes);
    let exported = [module::IMPORTS, module::EXPORTS];
    let relocation_count = 1 + image.functions.len();
    let dynamic_count = 9;

    out.reserve_file_header();
    out.reserve_program_headers(4);
    out.reserve_null_section_index();
    let text_name = out.add_section_name(b".text");
    let text = out.reserve_section_index();
    let data_name = out.add_section_name(b".data");
    let data = out.reserve_section_index();
    out.reserve_dynsym_section_index();
    out.reserve_dynstr_section_index();
    out.reserve_dynamic_section_index();
    out.reserve_symtab_section_index();
    out.reserve_strtab_section_index();
    out.reserve_shstrtab_section_index();
    out.reserve_null_dynamic_symbol_index();
    let [marker_name, imports_name, exports_name] =
        [marker, exported[0], exported[1]].map(|name| {
            out.reserve_dynamic_symbol_index();
            out.add_dynamic_string(name.as_bytes())
        });
    out.reserve_null_symbol_index();
    let names: Vec<_> = image
        .functions
        .iter()
        .map(|function| {
            (
                out.reserve_symbol_index(Some(text)),
                out.add_string(function.name.as_bytes()),
            )
                .1
        })
        .collect();

    let hash_at = out.reserve_hash(1, 4) as u64;
    let symbols_at = out.reserve_dynsym() as u64;
    let strings_at = out.reserve_dynstr() as u64;
    let relocations_at = out.reserve_relocations(relocation_count, true) as u64;
    let code_at = out.reserve(image.code.len(), 64) as u64;
    let dynamic_at = out.reserve_dynamic(dynamic_count) as u64;
    let data_size = 8 * (relocation_count + image.imports.len());
    let exports_at = out.reserve(data_size, 8) as u64;
    let imports_at = exports_at + 8 * relocation_count as u64;
    let end = exports_at + data_size as u64;
    out.reserve_symtab();
    out.reserve_strtab();
    out.reserve_shstrtab();
    out.reserve_section_headers();

    out.write_file_header(&FileHeader {
        os_abi: 0,
        abi_version: 0,
        e_type: elf::ET_DYN,
        e_machine: elf::EM_X86_64,
        e_entry: 0,
        e_flags: 0,
    })?;
    out.write_align_program_headers();
    let read_write = elf::PF_R | elf::PF_W;
    let code_end = code_at + image.code.len() as u64;
    for (p_type, p_flags, start, end, shift) in [
        (elf::PT_LOAD, elf::PF_R | elf::PF_X, 0, code_end, 0),
        (elf::PT_LOAD, read_write, dynamic_at, end, PAGE),
        (elf::PT_DYNAMIC, read_write, dynamic_at, exports_at, PAGE),
        // Without this the loader makes the stack executable.
        (elf::PT_GNU_STACK, read_write, 0, 0, 0),
    ] {
        let address = start + shift;
        let size = end - start;
        let p_align = if p_type == elf::PT_LOAD { PAGE } else { 8 };
        out.write_program_header(&ProgramHeader {
            p_type,
            p_flags,
            p_offset: start,
            p_vaddr: address,
            p_paddr: address,
            p_filesz: size,
            p_memsz: size,
            p_align,
        });
    }
    out.write_hash(1, 4, |index| (index > 0).then_some(0));
    let symbol = |name, section, kind, st_value, st_size| Sym {
        name: Some(name),
        section,
        st_info: kind,
        st_other: 0,
        st_shndx: 0,
        st_value,
        st_size,
    };
    let global = elf::STB_GLOBAL << 4 | elf::STT_OBJECT;
    out.write_null_dynamic_symbol();
    out.write_dynamic_symbol(&symbol(marker_name, None, global, 0, 0));
    out.write_dynamic_symbol(&symbol(
        imports_name,
        Some(data),
        global,
        imports_at + PAGE,
        end - imports_at,
    ));
    out.write_dynamic_symbol(&symbol(
        exports_name,
        Some(data),
        global,
        exports_at + PAGE,
        imports_at - exports_at,
    ));
    out.write_dynstr();
    out.write_align_relocation();
    out.write_relocation(
        true,
        &Rel {
            r_offset: exports_at + PAGE,
            r_sym: 1,
            r_type: elf::R_X86_64_64,
            r_addend: 0,
        },
    );
    for (index, function) in (1..).zip(&image.functions) {
        let r_addend = (code_at + u64::from(function.start)) as i64;
        out.write_relocation(
            true,
            &Rel {
                r_offset: exports_at + PAGE + 8 * index,
                r_sym: 0,
                r_type: elf::R_X86_64_RELATIVE,
                r_addend,
            },
        );
    }
    let mut code = image.code.clone();
    for &(at, addend) in &image.table_references {
        let distance = (imports_at + PAGE - code_at) as i64 - i64::from(at) + addend;
        code[at as usize..][..4].copy_from_slice(
            &i32::try_from(distance)
                .context("a patch has over 2 GB of code")?
                .to_le_bytes(),
        );
    }
    out.write_align(64);
    out.write(&code);
    out.write_align_dynamic();
    for (tag, value) in [
        (elf::DT_HASH, hash_at),
        (elf::DT_SYMTAB, symbols_at),
        (elf::DT_SYMENT, 24),
        (elf::DT_STRTAB, strings_at),
        (elf::DT_STRSZ, out.dynstr_len() as u64),
        (elf::DT_RELA, relocations_at),
        (elf::DT_RELASZ, 24 * relocation_count as u64),
        (elf::DT_RELAENT, 24),
        (elf::DT_NULL, 0),
    ] {
        out.write_dynamic(tag, value);
    }
    out.pad_until(end as usize);
    out.write_null_symbol();
    for (name, function) in names.into_iter().zip(&image.functions) {
        out.write_symbol(&symbol(
            name,
            Some(text),
            elf::STT_FUNC,
            code_at + u64::from(function.start),
            function.size.into(),
        ));
    }
    out.write_strtab();
    out.write_shstrtab();
    out.write_null_section_header();
    for (name, flags, start, end, shift) in [
        (text_name, elf::SHF_EXECINSTR, code_at, code_end, 0),
        (data_name, elf::SHF_WRITE, exports_at, end, PAGE),
    ] {
        out.write_section_header(&SectionHeader {
            name: Some(name),
            sh_type: elf::SHT_PROGBITS,
            sh_flags: (elf::SHF_ALLOC | flags).into(),
            sh_addr: start + shift,
            sh_offset: start,
            sh_size: end - start,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: 8,
            sh_entsize: 0,
        });
    }
    out.write_dynsym_section_header(symbols_at, 1);
    out.write_dynstr_section_header(strings_at);
    out.write_dynamic_section_header(dynamic_at + PAGE);
    out.write_symtab_section_header(relocation_count as u32);
    out.write_strtab_section_header();
    out.write_shstrtab_section_header();
    Ok(bytes)
}
