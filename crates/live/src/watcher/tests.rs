use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::burst::{Activity, Burst};
use super::folders::Folders;
use super::{Change, Hold, Watcher};

/// One watched path, `a/b/file.flan`.
struct Fixture {
    top: tempfile::TempDir,
    watcher: Watcher,
}

impl Fixture {
    fn new(watcher: Watcher) -> Fixture {
        let top = tempfile::tempdir().unwrap();
        let fixture = Fixture { top, watcher };
        fixture.write("a/b/file.flan");
        fixture.watcher.add(&fixture.path("a/b/file.flan"));
        fixture
    }

    fn path(&self, name: &str) -> PathBuf {
        self.top.path().canonicalize().unwrap().join(name)
    }

    /// Each write has a new length, so that a poll sees it whatever the clock says.
    fn write(&self, name: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text = fs::read_to_string(&path).unwrap_or_default();
        fs::write(path, text + ";").unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn link(&self, name: &str, target: &str) {
        symlink(target, self.path("link")).unwrap();
        self.rename("link", name);
    }

    fn change(&self) -> Option<Change> {
        self.watcher.take().remove(&self.path("a/b/file.flan"))
    }

    /// The last step was noticed, and so is a write to where the path now leads.
    #[track_caller]
    fn assert_follows(&self, name: &str) {
        assert!(self.change().is_some());
        self.write(name);
        assert_eq!(self.change(), Some(Change::Written));
    }
}

#[test]
fn a_path_is_followed_wherever_it_comes_to_lead() {
    let without_inotify = Watcher::over(Folders::default());
    for watcher in [Watcher::default(), without_inotify] {
        let fixture = Fixture::new(watcher);
        fixture.write("new/b/file.flan");
        fixture.rename("a", "old");
        fixture.rename("new", "a");
        fixture.assert_follows("a/b/file.flan");

        fs::remove_dir_all(fixture.path("a")).unwrap();
        assert!(fixture.change().is_some());
        fs::create_dir(fixture.path("a")).unwrap();
        fixture.change();
        fixture.link("a/b", "../old/b");
        fixture.assert_follows("old/b/file.flan");

        fixture.write("two/file.flan");
        fixture.link("a/b", "../two");
        fixture.assert_follows("two/file.flan");

        fixture.write("three/target.flan");
        fixture.link("two/file.flan", "../three/target.flan");
        fixture.assert_follows("three/target.flan");

        fixture.link("two/file.flan", "file.flan");
        assert!(fixture.change().is_some());
        fixture.write("plain");
        fixture.rename("plain", "two/file.flan");
        fixture.assert_follows("two/file.flan");
    }
}

#[test]
fn other_files_are_no_change() {
    let fixture = Fixture::new(Watcher::default());
    fixture.write("a/b/other.flan");
    fixture.write("a/c/file.flan");
    assert_eq!(fixture.change(), None);
    assert_eq!(fixture.watcher.hold(), None);
}

#[test]
fn a_write_through_another_hard_link_is_seen() {
    let fixture = Fixture::new(Watcher::default());
    fixture.write("twin");
    fs::remove_file(fixture.path("a/b/file.flan")).unwrap();
    fs::hard_link(fixture.path("twin"), fixture.path("a/b/file.flan")).unwrap();
    fixture.assert_follows("twin");
}

#[test]
fn a_listing_changes_with_its_sources_and_folders() {
    let fixture = Fixture::new(Watcher::default());
    fixture.watcher.add_listing(&fixture.path("a"));
    for (name, is_change) in [("a/notes", false), ("a/x.flan", true), ("a/c/y", true)] {
        fixture.write(name);
        let changes = fixture.watcher.take();
        assert_eq!(changes.contains_key(&fixture.path("a")), is_change);
    }
}

#[test]
fn a_truncated_file_holds_until_it_is_closed() {
    let fixture = Fixture::new(Watcher::default());
    let path = fixture.path("a/b/file.flan");
    let mut file = fs::File::create(&path).unwrap();
    assert_eq!(fixture.watcher.hold(), Some(Hold::Open(path)));
    file.write_all(b";").unwrap();
    drop(file);
    assert_eq!(fixture.watcher.hold(), None);
}

#[test]
fn one_write_waits_a_moment_many_wait_longer_and_an_announced_one_not_at_all() {
    let start = Instant::now();
    let after = |millis| start + Duration::from_millis(millis);
    let mut burst = Burst::default();
    burst.note("/none/a".into(), Activity::Written, start);
    assert_eq!(burst.hold(start, true), None);
    assert_eq!(burst.hold(start, false), Some(Hold::Moment(after(5))));
    burst.note("/none/b".into(), Activity::Written, after(1));
    assert_eq!(burst.hold(after(50), false), Some(Hold::Writes));
    assert_eq!(burst.hold(after(101), false), None);

    burst.note("/none/a".into(), Activity::Written, after(200));
    burst.announce("/none/a".as_ref());
    assert_eq!(burst.hold(after(200), false), None);
}

#[test]
fn an_empty_file_is_held_while_a_writer_has_it_though_nothing_has_been_heard() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap().join("main.flan");
    let writer = std::fs::File::create(&path).unwrap();
    let watcher = Watcher::default();
    watcher.add(&path);
    watcher.doubt_empty(&path);
    assert_eq!(watcher.hold(), Some(Hold::Open(path.clone())));
    drop(writer);
    assert_eq!(watcher.hold(), None);
}
