//! The kernel's watches. They are on folders, because many editors save by renaming a new file over the old.

use std::io::ErrorKind;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use rustc_hash::FxHashMap;

/// File systems whose files can change without this kernel's knowledge, by the numbers that `statfs` gives.
const REMOTE_FILE_SYSTEMS: [u32; 13] = [
    0x0000_6969, // NFS
    0x0000_517b, // SMB
    0xfe53_4d42, // SMB2
    0xff53_4d42, // CIFS
    0x6573_5546, // FUSE, which includes sshfs and virtiofs
    0x0102_1997, // 9p, which includes WSL's drives
    0x00c3_6400, // Ceph
    0x5346_414f, // AFS
    0x0bd0_0bd0, // Lustre
    0x0116_1970, // GFS2
    0x7461_636f, // OCFS2
    0x786f_4256, // VirtualBox
    0x7c7c_6673, // Parallels
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Interest {
    /// Entries that come and go.
    Names,
    /// Writes to its files too.
    Contents,
}

/// How much is heard of what happens in a folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sight {
    Full,
    /// It is on another machine, or may not be read.
    Partial,
    /// The kernel gives no more watches.
    None,
}

struct Watch {
    interest: Interest,
    sight: Sight,
}

#[derive(Default)]
pub(super) struct Events {
    pub entries: Vec<(PathBuf, EventMask)>,
    /// The queue has overflowed, or a watch has ended.
    pub is_incomplete: bool,
}

/// Every path here is free of symbolic links.
#[derive(Default)]
pub(super) struct Folders {
    inotify: Option<Inotify>,
    watches: FxHashMap<PathBuf, Watch>,
    /// A folder that is mounted twice has two paths.
    paths: FxHashMap<WatchDescriptor, Vec<PathBuf>>,
}

fn is_remote(folder: &Path) -> bool {
    rustix::fs::statfs(folder)
        .is_ok_and(|found| REMOTE_FILE_SYSTEMS.contains(&(found.f_type as u32)))
}

impl Folders {
    pub fn new() -> Folders {
        Folders {
            inotify: Inotify::init().ok(),
            ..Folders::default()
        }
    }

    /// One that is never readable, if the kernel gave no inotify instance.
    pub fn descriptor(&self) -> RawFd {
        self.inotify.as_ref().map_or(-1, AsRawFd::as_raw_fd)
    }

    pub fn contains(&self, folder: &Path) -> bool {
        self.watches.contains_key(folder)
    }

    pub fn watch(&mut self, folder: &Path, interest: Interest) -> Sight {
        let Some(inotify) = &self.inotify else {
            return Sight::None;
        };
        if let Some(watch) = self.watches.get(folder)
            && watch.interest >= interest
        {
            return watch.sight;
        }
        let mut mask = WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE;
        if interest == Interest::Contents {
            mask |= WatchMask::MODIFY | WatchMask::CLOSE_WRITE | WatchMask::ATTRIB;
        }
        mask |= WatchMask::MASK_ADD | WatchMask::ONLYDIR | WatchMask::EXCL_UNLINK;
        let sight = match inotify.watches().add(folder, mask) {
            Ok(descriptor) => {
                let paths = self.paths.entry(descriptor).or_default();
                if !paths.iter().any(|path| path == folder) {
                    paths.push(folder.into());
                }
                if is_remote(folder) {
                    Sight::Partial
                } else {
                    Sight::Full
                }
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Sight::Partial,
            Err(_) => Sight::None,
        };
        self.watches
            .insert(folder.into(), Watch { interest, sight });
        sight
    }

    /// Forgets where each folder is. The kernel's watches stay, so nothing is missed in those that are watched again.
    pub fn forget(&mut self) {
        self.watches.clear();
        for paths in self.paths.values_mut() {
            paths.clear();
        }
    }

    pub fn release_unused(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        for (descriptor, _) in self.paths.extract_if(|_, paths| paths.is_empty()) {
            inotify.watches().remove(descriptor).ok();
        }
    }

    /// Empties the kernel's queue, without waiting.
    pub fn events(&mut self) -> Events {
        let mut events = Events::default();
        let Some(inotify) = &mut self.inotify else {
            return events;
        };
        let mut buffer = [0; 4096];
        while let Ok(batch) = inotify.read_events(&mut buffer) {
            for event in batch {
                events.is_incomplete |= event.mask.contains(EventMask::Q_OVERFLOW);
                for folder in self.paths.get(&event.wd).into_iter().flatten() {
                    events.is_incomplete |= event.mask.contains(EventMask::IGNORED);
                    if let Some(name) = event.name {
                        events.entries.push((folder.join(name), event.mask));
                    }
                }
            }
        }
        events
    }
}
