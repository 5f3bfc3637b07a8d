//! How each form that the compiler itself defines is written, and what it does.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

/// Each line is a usage, two spaces, and a description. A usage that ends in `…` takes any number of that argument.
const TABLE: &str = include_str!("builtins.txt");

#[derive(Clone, Copy)]
pub struct Entry {
    pub usage: &'static str,
    pub description: &'static str,
}

pub fn find(name: &str) -> Option<Entry> {
    static BY_NAME: LazyLock<FxHashMap<&str, Entry>> = LazyLock::new(|| {
        let entry = |line: &'static str| {
            let (usage, description) = line.split_once("  ")?;
            let name = usage.trim_start_matches('(').split([' ', ')']).next()?;
            Some((name, Entry { usage, description }))
        };
        TABLE.lines().filter_map(entry).collect()
    });
    BY_NAME.get(name).copied()
}

#[cfg(test)]
mod tests {
    use flan_analysis::items::Builtin;

    #[test]
    fn every_builtin_is_described() {
        let own = Builtin::public().filter(|&(_, builtin)| {
            !matches!(builtin, Builtin::OptionCase(_) | Builtin::ResultCase(_))
        });
        let missing: Vec<&str> = own
            .map(|(name, _)| name.as_str())
            .filter(|name| super::find(name).is_none())
            .collect();
        assert_eq!(missing, [""; 0]);
    }
}
