//! The formatter: its rules by example, and its properties on seeded random programs.

use std::path::Path;

use flan_syntax::{Kind, MAX_DEPTH, Tree};

fn format(source: &str) -> Option<String> {
    flan_syntax::format(&Tree::read(source.to_owned()))
}

#[track_caller]
fn check(source: &str, expected: &str) {
    assert_eq!(format(source).as_deref(), Some(expected));
}

fn unindented(source: &str) -> String {
    source
        .lines()
        .map(|line| format!("{}\n", line.trim_start()))
        .collect()
}

/// The Emacs mode is tested on the same file.
#[test]
fn indents_by_the_rules() {
    let expected = include_str!("indentation.flan");
    check(&unindented(expected), expected);
}

#[test]
fn indents_one_line_as_it_would_the_file() {
    let tree = Tree::read(include_str!("indentation.flan").to_owned());
    for (&start, line) in tree
        .line_starts()
        .iter()
        .zip(tree.text().lines())
        .filter(|(_, line)| !line.is_empty())
    {
        assert_eq!(
            flan_syntax::indentation(&tree, start),
            Some(line.len() - line.trim_start().len()),
            "{line}"
        );
    }
}

#[test]
fn indents_a_line_of_unfinished_code() {
    let at_bar = |source: &str| {
        flan_syntax::indentation(
            &Tree::read(source.replace('|', "")),
            source.find('|').unwrap() as u32,
        )
    };
    assert_eq!(at_bar("(defn f [\n(defn g []\n     (foo   1\n|"), Some(12));
    assert_eq!(at_bar("(a))\n|"), Some(0));
    assert_eq!(at_bar("(a \"b\n|c\")"), None);
}

#[test]
fn normalises_spaces() {
    check("( f  a\t(b)[c ]  ' d ~ @e)  ", "(f a (b) [c] 'd ~ @e)\n");
    check("{:a 1 ,:b 2,}", "{:a 1, :b 2}\n");
    check("(a);x  \n(b)    ; lined up", "(a) ;x\n(b)    ; lined up\n");
}

#[test]
fn collapses_blank_lines() {
    check("\n\n(a)\n \n\n\n(b)\n\n\n", "(a)\n\n(b)\n");
    check(" \n", "");
}

#[test]
fn gathers_closing_brackets_unless_a_comment_is_in_the_way() {
    check("(when a\n(b\n)\n\n)", "(when a\n  (b))\n");
    check("(when a\n(b) ; why\n\n)", "(when a\n  (b) ; why\n  )\n");
}

#[test]
fn keeps_the_byte_order_mark_and_line_ends() {
    check(
        "\u{feff}(when a \r\nb) ; c \r\n",
        "\u{feff}(when a\r\n  b) ; c\r\n",
    );
    check("#!/usr/bin/env flan\n (a)", "#!/usr/bin/env flan\n(a)\n");
}

#[test]
fn leaves_literals_alone() {
    check(
        "(f \"a  \n\n\n (b\" (g 1\n2) \\ \n\\,)",
        "(f \"a  \n\n\n (b\" (g 1\n        2) \\ \n   \\,)\n",
    );
    check("a \\", "a \\");
}

#[test]
fn declines_what_does_not_balance() {
    let too_deep = "(".repeat(MAX_DEPTH + 1) + &")".repeat(MAX_DEPTH + 1);
    for source in [
        "(a",
        "a)",
        "(a]",
        "\"a",
        "(a\n(b)",
        "(a \"b)\n(defn c [] \"d\")",
        &too_deep,
    ] {
        assert_eq!(format(source), None, "{source}");
    }
}

/// Quadratic work on any of these would take hours.
#[test]
fn takes_linear_time() {
    for piece in ["abc ", "abc\n", "(a) ", "; c\n", "#_a "] {
        assert!(format(&format!("(f {})", piece.repeat(500_000))).is_some());
    }
    assert!(format(&("(".repeat(MAX_DEPTH) + &")".repeat(MAX_DEPTH))).is_some());
}

#[test]
fn agrees_with_the_layout_of_the_sample_programs() {
    let indents = |text: &str| {
        text.lines()
            .map(|line| line.len() - line.trim_start().len())
            .collect::<Vec<_>>()
    };
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for folder in ["tests/programs/apps", "tests/programs/run", "bench/kernels"] {
        for entry in root.join(folder).read_dir().unwrap() {
            let path = entry.unwrap().path();
            if path
                .extension()
                .is_some_and(|extension| extension == "flan")
            {
                let source = std::fs::read_to_string(&path).unwrap();
                assert_eq!(
                    indents(&format(&source).unwrap()),
                    indents(&source),
                    "{}",
                    path.display()
                );
            }
        }
    }
}

const WORDS: &str =
    "let do f handler-bind restart-case é😀 12 - :k @x #! #_ ' ` ~ ~@ \\a \\( \\\" \\, \\";
const OTHERS: &[&str] = &[
    "\"s\"",
    "\"a \n b\"",
    "\"a\r\n(b\"",
    "; c \n",
    ";\r\n",
    ";d\r",
    "\\ ",
    "\\\n",
    "\\\r",
];
const GAPS: &[&str] = &[
    "", " ", " ", "   ", "\n", "\n", "\n\n\n ", "\r\n", "\r", "\t", ",", " , ", "\u{feff}",
];

fn program(rng: &mut fastrand::Rng, atoms: &[&str], depth: usize, text: &mut String) {
    for _ in 0..rng.usize(..6) {
        text.push_str(GAPS[rng.usize(..GAPS.len())]);
        if depth > 0 && rng.usize(..3) == 0 {
            let (open, close) = [('(', ')'), ('(', ')'), ('[', ']'), ('{', '}')][rng.usize(..4)];
            text.push(open);
            program(rng, atoms, depth - 1, text);
            text.push(close);
        } else {
            text.push_str(atoms[rng.usize(..atoms.len())]);
        }
    }
    text.push_str(GAPS[rng.usize(..GAPS.len())]);
}

fn tokens(source: &str) -> Vec<(Kind, String)> {
    let root = Tree::read(source.to_owned()).syntax();
    let tokens = root
        .descendants_with_tokens()
        .filter_map(|element| element.into_token());
    tokens
        .filter_map(|token| match token.kind() {
            Kind::Whitespace => None,
            Kind::Comment => Some((Kind::Comment, token.text().trim_end().to_owned())),
            kind => Some((kind, token.text().to_owned())),
        })
        .collect()
}

#[test]
fn is_idempotent_and_keeps_every_token() {
    let atoms: Vec<&str> = WORDS.split(' ').chain(OTHERS.iter().copied()).collect();
    let mut rng = fastrand::Rng::with_seed(3);
    let mut formatted = 0;
    for _ in 0..50_000 {
        let mut source = String::new();
        program(&mut rng, &atoms, 4, &mut source);
        let Some(once) = format(&source) else {
            continue;
        };
        formatted += 1;
        assert_eq!(tokens(&once), tokens(&source), "{source:?}");
        assert_eq!(format(&once).as_ref(), Some(&once), "{source:?}");
    }
    assert!(formatted > 40_000, "only {formatted} programs balanced");
}
