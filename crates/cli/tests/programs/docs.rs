//! The manual tells the truth.

use std::fmt::Write;
use std::fs::read_to_string;

use flan_analysis::library::{PACKAGES, is_internal_name};
use flan_syntax::{Element, Kind, SyntaxNode, Tree, forms, kind_of};

use crate::{MODES, folder, in_project, run};

#[test]
fn the_reference_s_examples_print_what_it_says() {
    let pages = ["docs/language.md", "docs/json.md", "docs/threads.md"];
    let page = pages
        .map(|path| read_to_string(in_project(path)).unwrap())
        .concat();
    let examples: Vec<&str> = page.split("```flan\n").skip(1).collect();
    assert!(examples.len() > 10);
    for example in examples {
        let fence = |text: &str| text.split("```").next().unwrap().to_string();
        let source = fence(example);
        let output = fence(example.split_once("```output\n").unwrap().1);
        for mode in &MODES {
            assert_eq!(
                run(&folder(&[("main.flan", &source)]), mode),
                output,
                "{source}"
            );
        }
    }
}

/// A public definition's row: how it is written, without its body, and its docstring.
fn row(parts: &[Element]) -> Option<String> {
    let one_line = |part: &Element| {
        part.to_string()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .replace('|', "\\|")
    };
    let head = parts.first()?.to_string();
    let shown = match head.as_str() {
        "defn" | "defop" => 2,
        "defmacro" | "defstruct" | "defenum" | "defunion" | "defalias" | "defconst" | "defvar" => 1,
        _ => return None,
    };
    let doc = parts.get(2).filter(|&&doc| kind_of(doc) == Kind::String);
    let doc = one_line(doc.unwrap_or_else(|| panic!("{} has no docstring", parts[1])));
    let shape: Vec<String> = parts[..2]
        .iter()
        .chain(parts[3..].iter().take(shown))
        .map(one_line)
        .collect();
    Some(format!(
        "| `{}` | {} |",
        shape.join(" "),
        doc[1..doc.len() - 1].replace("\\\"", "\"")
    ))
}

/// The rows of a package, with those of the packages that it exports.
fn rows(source: &str) -> String {
    let rows_of = |form: SyntaxNode| {
        let green = form.green();
        let parts: Vec<Element> = forms(&green).map(|part| part.1).collect();
        if parts[0].to_string() != "export" {
            return row(&parts).map_or(String::new(), |row| row + "\n");
        }
        rows(
            PACKAGES
                .iter()
                .find(|package| package.0 == parts[1].to_string().trim_matches('"'))
                .unwrap()
                .1,
        )
    };
    Tree::read(source.to_string())
        .syntax()
        .children()
        .map(rows_of)
        .collect()
}

/// `UPDATE=1 cargo test library_page` writes the page.
#[test]
fn the_library_page_is_made_from_the_docstrings() {
    let mut page =
        String::from("# The library\n\nThis page is made from the docstrings in `runtime/core`.\n");
    page += "`vendor:raylib` has [its own](raylib.md).\n";
    for (name, source) in PACKAGES
        .iter()
        .filter(|package| package.0.starts_with("core:") && !is_internal_name(package.0))
    {
        let summary: Vec<&str> = source
            .lines()
            .map_while(|line| line.strip_prefix(";; "))
            .collect();
        writeln!(
            page,
            "\n## {name}\n\n{}\n\n| definition | meaning |\n| --- | --- |",
            summary.join("\n")
        )
        .unwrap();
        page += &rows(source);
    }
    let path = in_project("docs").join("library.md");
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(
        read_to_string(path).unwrap() == page,
        "docs/library.md is out of date; run this test with UPDATE=1"
    );
}
