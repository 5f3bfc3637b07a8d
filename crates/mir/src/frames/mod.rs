//! Spells out a dev function's frame record, in one way for each tier. Both give the record the same layout.

mod quick;

use flan_protocol::abi::SITE_BYTES;
pub use quick::link_records;

use crate::*;

/// The entry for `site` in a site table.
pub fn site_address(table: SymbolId, site: u32) -> Address {
    Address::from(Base::Symbol(table)).plus((site + 1) * SITE_BYTES)
}
