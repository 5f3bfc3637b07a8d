//! What an object, an archive or a shared library defines and needs.

use object::elf::{SHF_ALLOC, SHT_NOTE, STV_HIDDEN, STV_INTERNAL, Sym64};
use object::read::archive::ArchiveFile;
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationTarget};

use flan_mir::fingerprint;

type Elf<'a> = ElfFile64<'a, LittleEndian>;

#[derive(Default)]
pub struct Contents {
    pub is_shared: bool,
    /// A hash of what would be loaded, which leaves out debug information.
    pub code: u64,
    pub strong: Vec<String>,
    pub weak: Vec<String>,
    pub needs: Vec<String>,
    /// The offset of the visibility of each hidden symbol.
    hidden: Vec<usize>,
}

impl Contents {
    /// `None` for anything else, such as a linker script.
    pub fn of(bytes: &[u8]) -> Option<Contents> {
        let mut contents = Contents::default();
        match ArchiveFile::parse(bytes) {
            Ok(archive) if archive.is_thin() => return None,
            Ok(archive) => {
                for member in archive.members() {
                    let member = member.ok()?;
                    if let Ok(file) = Elf::parse(member.data(bytes).ok()?) {
                        contents.add(&file, bytes);
                    }
                }
            }
            Err(_) => contents.add(&Elf::parse(bytes).ok()?, bytes),
        }
        for names in [
            &mut contents.strong,
            &mut contents.weak,
            &mut contents.needs,
        ] {
            names.sort();
            names.dedup();
        }
        Some(contents)
    }

    /// Makes the hidden symbols of the same bytes visible, since a build can call them and so a patch must.
    /// Says whether there were any.
    pub fn reveal(&self, bytes: &mut [u8]) -> bool {
        for &offset in &self.hidden {
            bytes[offset] &= !3;
        }
        !self.hidden.is_empty()
    }

    /// `file` is a part of `whole`.
    fn add(&mut self, file: &Elf, whole: &[u8]) {
        self.is_shared = file.kind() == ObjectKind::Dynamic;
        self.add_code(file);
        let symbols = if self.is_shared {
            file.dynamic_symbols()
        } else {
            file.symbols()
        };
        for symbol in symbols.filter(|symbol| symbol.is_global()) {
            let name = symbol.name().unwrap_or_default().to_string();
            let entry = symbol.elf_symbol();
            let place = (entry.st_value.get(LittleEndian), symbol.size());
            self.code = fingerprint(&(self.code, &name, place, symbol.is_weak()));
            if !self.is_shared && matches!(entry.st_visibility(), STV_HIDDEN | STV_INTERNAL) {
                let start = std::ptr::from_ref(entry).addr() - whole.as_ptr().addr();
                self.hidden
                    .push(start + std::mem::offset_of!(Sym64<LittleEndian>, st_other));
            }
            if symbol.is_undefined() {
                self.needs.push(name);
            } else if self.is_shared {
                // Many libraries have the same reserved names, such as `_init`.
                if !name.starts_with('_') {
                    self.strong.push(name);
                }
            } else if symbol.is_weak() || symbol.is_common() {
                self.weak.push(name);
            } else {
                self.strong.push(name);
            }
        }
    }

    fn add_code(&mut self, file: &Elf) {
        for section in file.sections() {
            let header = section.elf_section_header();
            let is_loaded = header.sh_flags(LittleEndian) & u64::from(SHF_ALLOC) != 0;
            if !is_loaded || header.sh_type(LittleEndian) == SHT_NOTE {
                continue;
            }
            let data = section.data().unwrap_or_default();
            self.code = fingerprint(&(self.code, section.name().ok(), section.size(), data));
            for (offset, relocation) in section.relocations() {
                let target = target_of(file, relocation.target());
                let how = (relocation.flags(), relocation.addend());
                self.code = fingerprint(&(self.code, offset, target, how));
            }
        }
    }
}

/// A global's name, or else a section's name and an offset in it.
fn target_of<'a>(file: &Elf<'a>, target: RelocationTarget) -> Option<(&'a str, u64)> {
    let RelocationTarget::Symbol(index) = target else {
        return None;
    };
    let symbol = file.symbol_by_index(index).ok()?;
    if symbol.is_global() {
        return Some((symbol.name().ok()?, 0));
    }
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    Some((section.name().ok()?, symbol.address()))
}
