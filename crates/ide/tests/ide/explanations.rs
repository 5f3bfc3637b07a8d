//! `docs/diagnostics.md` explains every code, and its examples do what it says.

use flan_analysis::diagnostics::Code;

use crate::fixture::Fixture;

const PAGE: &str = include_str!("../../../../docs/diagnostics.md");

/// Only building a program finds these.
const FROM_BUILDING: [Code; 3] = [
    Code::MissingCFunction,
    Code::LinkError,
    Code::UnsupportedOnTarget,
];

#[test]
fn each_code_has_a_wrong_example_and_a_mended_one() {
    flan_analysis::on_large_stack(|| {
        assert_eq!(PAGE.matches("\n## ").count(), Code::ALL.len());
        for code in Code::ALL {
            let section = PAGE
                .split("\n## ")
                .find(|section| section.lines().next() == Some(code.name()));
            let blocks = section
                .unwrap_or_else(|| panic!("{} has no section", code.name()))
                .split("```clojure\n")
                .skip(1);
            let found =
                blocks.map(|block| Fixture::new(block.split("```").next().unwrap()).diagnostics());
            let codes: Vec<Vec<Code>> = found
                .map(|all| all.iter().map(|diagnostic| diagnostic.code).collect())
                .collect();
            let wanted = if FROM_BUILDING.contains(code) {
                vec![]
            } else {
                vec![*code]
            };
            assert_eq!(codes, [wanted, vec![]], "{}", code.name());
        }
    });
}
