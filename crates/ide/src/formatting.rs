//! The formatter's work as small edits, which leave the cursor and marks where they are.

use flan_syntax::{TextRange, Tree, is_space};

use crate::Edit;

/// `None` if the brackets do not balance.
pub fn format(tree: &Tree) -> Option<Vec<Edit>> {
    let old = tree.text();
    let new = flan_syntax::format(tree)?;
    let mut at = 0;
    let mut rest = new.as_str();
    let mut edits = Vec::new();
    let run = |text: &str, of_space: bool| {
        text.find(|own| is_space(own) != of_space)
            .unwrap_or(text.len())
    };
    let mut replace = |from: usize, to: usize, text: &str| {
        if old[from..to] != *text {
            edits.push(Edit {
                range: TextRange::new((from as u32).into(), (to as u32).into()),
                text: text.into(),
            });
        }
    };
    while at < old.len() || !rest.is_empty() {
        let before = run(&old[at..], true);
        let after = run(rest, true);
        replace(at, at + before, &rest[..after]);
        at += before;
        rest = &rest[after..];
        let same = old[at..]
            .chars()
            .zip(rest.chars())
            .take_while(|&(a, b)| a == b && !is_space(a));
        let same: usize = same.map(|(character, _)| character.len_utf8()).sum();
        if same == 0 {
            // Both have ended, or more than white space differs.
            replace(at, old.len(), rest);
            break;
        }
        at += same;
        rest = &rest[same..];
    }
    Some(edits)
}

/// Indents the line that starts at `offset`. `None` inside a string, or if it is right already.
pub fn indent_line(tree: &Tree, offset: u32) -> Option<Edit> {
    let text = " ".repeat(flan_syntax::indentation(tree, offset)?);
    let line = &tree.text()[offset as usize..];
    let present = &line[..line.len() - line.trim_start_matches([' ', '\t']).len()];
    (present != text).then(|| Edit {
        range: TextRange::at(offset.into(), (present.len() as u32).into()),
        text,
    })
}
