//! The kinds of edit, and the saves that each is made of.
//!
//! An edit gives `None` if the world has nothing for it to work on, or if its text could as well mean another edit.

use fastrand::Rng;

use super::world::{Id, World};
use super::{bodies, files, lives, moves, renames};
use crate::model::editor::{Cursor, Files, Move};

/// Whether a save asks if something is a rename.
#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    Never,
    /// The rules leave it open.
    Maybe {
        is_rename: bool,
    },
    Always {
        is_rename: bool,
    },
}

/// Something that is done in the buffers before a save, with the texts that it leaves there.
pub enum Typing {
    Rename {
        cursor: Cursor,
        name: String,
        files: Files,
    },
    ByHand(Files),
}

pub struct Save {
    pub world: World,
    pub typing: Vec<Typing>,
    pub moves: Vec<Move>,
    /// A file that is saved first and alone, which leaves the program with errors.
    pub early_file: Option<String>,
    pub question: Question,
    /// Definitions that the program may take for new ones, so that what holds the old ones stops following.
    pub doubtful: Vec<Id>,
}

impl Save {
    pub fn of(world: &World) -> Save {
        Save {
            world: world.clone(),
            typing: Vec::new(),
            moves: Vec::new(),
            early_file: None,
            question: Question::Never,
            doubtful: Vec::new(),
        }
    }

    pub fn asking(world: &World, question: Question) -> Save {
        Save {
            question,
            ..Save::of(world)
        }
    }

    /// One that only lets time pass.
    pub fn idle(world: &mut World) -> Save {
        world.pulse = world.number();
        Save::of(world)
    }
}

pub struct Edit {
    pub name: &'static str,
    pub weight: usize,
    pub make: fn(World, &mut Rng) -> Option<Vec<Save>>,
}

const fn edit(
    name: &'static str,
    weight: usize,
    make: fn(World, &mut Rng) -> Option<Vec<Save>>,
) -> Edit {
    Edit { name, weight, make }
}

const EDITS: &[Edit] = &[
    edit("move files", 2, files::move_files),
    edit("move a folder", 1, files::move_folder),
    edit("switch an import", 1, files::switch_import),
    edit("move in one save", 3, moves::in_one_save),
    edit("move, cutting first", 3, moves::cut_first),
    edit("move, pasting first", 3, moves::paste_first),
    edit("paste, and cut much later", 1, moves::cut_later),
    edit("move and edit a global", 1, moves::with_other_text),
    edit("add a definition", 2, lives::add),
    edit("delete a definition", 3, lives::delete),
    edit("bring back in its file", 2, lives::bring_back),
    edit("bring back elsewhere", 3, lives::bring_back_elsewhere),
    edit("reorder definitions and parts", 1, lives::reorder),
    edit("rename in the editor", 3, renames::several),
    edit("swap names in the editor", 2, renames::swap),
    edit("rename and reuse the name", 2, renames::reuse),
    edit("rename and undo", 1, renames::undo),
    edit("rename by hand", 3, renames::by_hand),
    edit("rename a function by hand", 1, renames::function_by_hand),
    edit("edit every function", 3, bodies::edit_all),
    edit("change a signature", 1, bodies::change_signature),
    edit("edit fns", 2, bodies::edit_lambdas),
    edit("add a fn", 3, bodies::add_lambda),
    edit("remove a fn", 1, bodies::remove_lambda),
    edit("reorder fns", 2, bodies::reorder_lambdas),
    edit("put a fn in another place", 2, bodies::move_lambda),
];

/// The name of an edit that can be made, and its saves.
pub fn choose(world: &World, rng: &mut Rng) -> (&'static str, Vec<Save>) {
    let mut lots = Vec::new();
    for edit in EDITS {
        lots.extend(std::iter::repeat_n(edit, edit.weight));
    }
    loop {
        let edit = rng.choice(&lots).unwrap();
        for _ in 0..5 {
            if let Some(saves) = (edit.make)(world.clone(), rng) {
                return (edit.name, saves);
            }
        }
    }
}
