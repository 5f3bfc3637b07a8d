//! The names that Tab offers.

use flan_analysis::File;
use flan_analysis::items::{Builtin, View, scope, visible_names};
use flan_live::Session;
use flan_wire::manifest::Local;

use super::commands::COMMANDS;

/// What starts with `typed`, of all that an expression can name: in `frame`, if the program is stopped.
pub fn names(session: &Session, frame: usize, typed: &str) -> Vec<String> {
    let db = &session.db;
    let frame = session
        .stop
        .as_ref()
        .and_then(|stop| stop.frames().get(frame));
    let view = View::whole(
        db,
        frame.map_or(session.root, |frame| File::named(db, &frame.file)),
    );
    let mut names: Vec<String> = visible_names(db, view)
        .iter()
        .map(|(name, _)| name.to_string())
        .collect();
    for (alias, file) in scope(db, view)
        .imports
        .iter()
        .filter_map(|import| import.alias.zip(import.file))
    {
        names.extend(
            View::whole(db, file)
                .public_items(db)
                .iter()
                .map(|(name, _)| format!("{alias}/{name}")),
        );
    }
    names.extend(Builtin::public().map(|(name, _)| name.to_string()));
    names.extend(
        frame
            .iter()
            .flat_map(|frame| &frame.locals)
            .map(|Local { name, .. }| name.clone()),
    );
    names.extend(
        session
            .stop
            .iter()
            .flat_map(|stop| stop.restarts())
            .map(|restart| format!(":{}", restart.name)),
    );
    names.extend(COMMANDS.iter().map(|(name, _, _)| name.to_string()));
    names.retain(|name| name.starts_with(typed));
    names.sort_unstable();
    names.dedup();
    names
}
