//! Properties of the reader, on seeded random text.

use flan_syntax::{Kind, MAX_DEPTH, Tree};

const PIECES: &[&str] = &[
    "(",
    "(",
    ")",
    ")",
    "[",
    "]",
    "{",
    "}",
    " ",
    "\n",
    "\r\n",
    "\n(defn f [] 1)",
    "(a b)",
    "\"",
    "\"s\"",
    "\\",
    "\\a",
    ";",
    "#_",
    "#!",
    "'",
    "`",
    "~",
    "~@",
    "é",
    "😀",
    "\u{feff}",
    "12",
    "-",
    ":k",
    "x",
    ",",
    "\t",
    "\0",
];

fn text(rng: &mut fastrand::Rng, pieces: usize) -> String {
    (0..rng.usize(..=pieces))
        .map(|_| PIECES[rng.usize(..PIECES.len())])
        .collect()
}

#[test]
fn any_text_round_trips() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let source = text(&mut rng, 30);
        assert_eq!(Tree::read(source.clone()).syntax().to_string(), source);
    }
}

#[test]
fn rereading_equals_reading() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let old = format!(
            "(a [1 2])\n; note\n(b \"é\" 'c){}\n#_(d) (e (f))\n",
            text(&mut rng, 2)
        );
        let start = old.floor_char_boundary(rng.usize(..=old.len()));
        let end = old.floor_char_boundary(start + rng.usize(..12));
        let new = format!("{}{}{}", &old[..start], text(&mut rng, 3), &old[end..]);
        assert_eq!(
            Tree::read(old.clone()).reread(new.clone()).green(),
            Tree::read(new.clone()).green(),
            "{old:?} {new:?}"
        );
    }
}

#[test]
fn a_bracket_in_column_zero_ends_an_unclosed_form() {
    let tree = Tree::read("(defn a [] (f 1\n\n(defn b [] \"x)\n(defn c [] \"y\")".into());
    assert_eq!(
        tree.syntax()
            .children()
            .filter(|node| node.kind() == Kind::List)
            .count(),
        3
    );
}

#[test]
fn the_tree_stays_shallow() {
    for opener in ["(", "'", "#_["] {
        let tree = Tree::read(opener.repeat(200_000));
        let deepest = tree
            .syntax()
            .descendants()
            .find(|node| node.kind() == Kind::Error)
            .unwrap();
        assert!(deepest.ancestors().count() <= MAX_DEPTH + 2);
    }
}

#[test]
fn rereading_unbalanced_text_shares_the_forms_that_were_not_touched() {
    let first = Tree::read("(a \"s\")\n(b)\n(c \"t\")\n".into());
    let second = first.reread("(a \"s\")\n(b (\n(c \"t\")\n".into());
    let third = second.reread(first.text().into());
    let address = |tree: &Tree, index| {
        flan_syntax::forms(tree.green())
            .nth(index)
            .and_then(|form| form.1.into_node())
            .map(std::ptr::from_ref)
    };
    for tree in [&second, &third] {
        assert_eq!(tree.green(), Tree::read(tree.text().into()).green());
        assert_eq!(
            [address(tree, 0), address(tree, 2)],
            [address(&first, 0), address(&first, 2)]
        );
    }
}

#[test]
fn rereading_again_and_again_equals_reading() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..4000 {
        let mut tree = Tree::read(
            "(a \"s\")\n(b \"x\n(def y\")\n'(c\n(d))\n(defe \"t\n u\")\n(f \\()\n".into(),
        );
        for _ in 0..10 {
            let old = tree.text();
            let start = old.floor_char_boundary(rng.usize(..=old.len()));
            let end = old.floor_char_boundary(start + rng.usize(..3));
            let new = format!("{}{}{}", &old[..start], text(&mut rng, 2), &old[end..]);
            let next = tree.reread(new.clone());
            assert_eq!(
                next.green(),
                Tree::read(new.clone()).green(),
                "{old:?} {new:?}"
            );
            tree = next;
        }
    }
}
