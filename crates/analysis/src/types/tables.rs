//! Arrays whose length is written as `(count-of Kind)`. To the checker they are arrays like any other, but a running
//! program moves their elements with `Kind`'s members.

use flan_abi::types::Table;

use super::{Ty, declaration};
use crate::db::Db;
use crate::form::{Form, Pos};
use crate::items::{Builtin, Item, ItemKind, Meaning, Special};
use crate::keys::type_key;
use crate::names::Names;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrittenTable {
    pub at: Pos,
    pub array: Ty,
    pub index: Ty,
}

/// Those of `tables` that are in `ty`, once a generic's type arguments are put in.
pub fn tables_in<'t>(
    db: &dyn Db,
    ty: Ty,
    tables: impl IntoIterator<Item = &'t WrittenTable>,
    arguments: &[Ty],
) -> Vec<Table> {
    let mut found = Vec::new();
    for table in tables {
        let table = Table {
            array: type_key(db, table.array.substitute(arguments)),
            index: type_key(db, table.index),
        };
        if type_key(db, ty).contains(&table.array) && !found.contains(&table) {
            found.push(table);
        }
    }
    found
}

impl Names<'_> {
    /// Notes an array's type if its length, which is known to be a constant, counts an enum's members.
    pub(super) fn note_table(&mut self, array: Ty, length: &Form) {
        if let Some(index) = self.counted(length) {
            let at = length.at;
            self.report.tables.push(WrittenTable { at, array, index });
        }
    }

    /// Notes the tables that an alias stands for, as if they were written where it is.
    pub(super) fn note_tables_of_alias(&mut self, alias: Item, arguments: &[Ty], at: Pos) {
        for table in &declaration(self.db, alias.def).report.tables {
            self.report.tables.push(WrittenTable {
                at,
                array: table.array.substitute(arguments),
                index: table.index,
            });
        }
    }

    fn counted(&self, form: &Form) -> Option<Ty> {
        let meaning = |form: &Form| Some(self.peek(form.symbol()?).ok()?.meaning);
        if let Some([head, operand]) = form.list() {
            let is_count = meaning(head)? == Meaning::Builtin(Builtin::Special(Special::CountOf));
            return match meaning(operand)? {
                Meaning::Item(item) if is_count && item.kind.is_type() => {
                    Some(self.instantiate(item, Vec::new()))
                }
                _ => None,
            };
        }
        match meaning(form)? {
            Meaning::Item(item) if item.kind == ItemKind::Const => {
                Names::new(self.db, item.def).counted(item.def.contents(self.db).last()?)
            }
            _ => None,
        }
    }
}
