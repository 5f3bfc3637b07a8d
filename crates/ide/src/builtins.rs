//! How each form that the compiler itself defines is written, and what it does.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

/// Each line is a usage, two spaces, and a description. A usage that ends in `…` takes any number of that argument.
const TABLE: &str = include_str!("builtins.txt");

/// The usage and the description.
pub fn find(name: &str) -> Option<(&'static str, &'static str)> {
    static BY_NAME: LazyLock<FxHashMap<&str, (&str, &str)>> = LazyLock::new(|| {
        let entries = TABLE.lines().filter_map(|line| line.split_once("  "));
        entries
            .filter_map(|entry| {
                Some((
                    entry.0.trim_start_matches('(').split([' ', ')']).next()?,
                    entry,
                ))
            })
            .collect()
    });
    BY_NAME.get(name).copied()
}

#[cfg(test)]
mod tests {
    use flan_analysis::items::Builtin;

    #[test]
    fn every_builtin_is_described() {
        let own = Builtin::public()
            .filter(|entry| !matches!(entry.1, Builtin::OptionCase(_) | Builtin::ResultCase(_)));
        let missing: Vec<&str> = own
            .map(|entry| entry.0.as_str())
            .filter(|name| super::find(name).is_none())
            .collect();
        assert_eq!(missing, [""; 0]);
    }
}
