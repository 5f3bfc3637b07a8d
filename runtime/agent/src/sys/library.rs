//! Opening a shared object that is in memory.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use libloading::os::unix::{self, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};

/// Descriptors from here on are left for the program's own use.
const MAX_HELD_DESCRIPTOR: i32 = 256;

/// Dropping it unloads it.
pub struct Library {
    /// Counts those opened, from 1.
    pub id: u64,
    handle: unix::Library,
    /// For a debugger that attaches later, which reads the symbols through it.
    _file: Option<File>,
}

/// Gives an object a path to be loaded from, with the file that must stay open for that path to work.
fn store(bytes: &[u8], id: u64) -> io::Result<(String, Option<File>)> {
    // A profiler reads symbols from real files, after the program has ended.
    static KEPT_IN: LazyLock<Option<String>> =
        LazyLock::new(|| std::env::var("FLAN_KEEP_PATCHES").ok());
    let pid = std::process::id();
    if let Some(folder) = &*KEPT_IN {
        std::fs::create_dir_all(folder)?;
        let path = std::path::absolute(folder)?.join(format!("flan-patch-{pid}-{id}.so"));
        std::fs::write(&path, bytes)?;
        return Ok((path.display().to_string(), None));
    }
    // SAFETY: the name ends in a NUL.
    let descriptor = unsafe { libc::memfd_create(c"flan-patch".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor == -1 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(bytes)?;
    // `dlopen` knows a library by its path, so the id is spelled in the path, a bit to each separator.
    let unique: String = (0..=id.ilog2())
        .map(|bit| if id >> bit & 1 == 1 { "./" } else { "/" })
        .collect();
    Ok((format!("/proc/{pid}/fd/{unique}{descriptor}"), Some(file)))
}

fn find(library: &unix::Library, name: &str) -> Option<usize> {
    // SAFETY: only its address is taken.
    let found = unsafe { library.get::<*const u8>(name.as_bytes()) }.ok()?;
    Some(*found as usize).filter(|&address| address != 0)
}

/// A symbol of the executable, or of a library that has been kept.
pub fn global_symbol(name: &str) -> Option<usize> {
    find(&unix::Library::this(), name)
}

/// A function that the C library puts in each executable, from `libc_nonshared.a`, and so does not export.
pub fn unshared_symbol(name: &str) -> Option<usize> {
    unsafe extern "C" {
        fn at_quick_exit(function: extern "C" fn()) -> libc::c_int;
    }
    let function = match name {
        "atexit" => libc::atexit as *const (),
        "at_quick_exit" => at_quick_exit as *const (),
        "pthread_atfork" => libc::pthread_atfork as *const (),
        _ => return None,
    };
    Some(function as usize)
}

impl Library {
    pub fn open(bytes: &[u8]) -> Result<Library, String> {
        static OPENED: AtomicU64 = AtomicU64::new(1);
        let id = OPENED.fetch_add(1, Ordering::Relaxed);
        let (path, file) = store(bytes, id).map_err(|error| error.to_string())?;
        // SAFETY: it comes from this user's compiler. A patch has no constructors, and a C library's are the user's own.
        let opened = unsafe { unix::Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) };
        let handle = opened.map_err(|error| {
            let source = std::error::Error::source(&error);
            let cause = source.map_or(error.to_string(), ToString::to_string);
            cause.replace(&format!("{path}: "), "")
        })?;
        Ok(Library {
            id,
            handle,
            _file: file.filter(|file| file.as_raw_fd() < MAX_HELD_DESCRIPTOR),
        })
    }

    pub fn symbol(&self, name: &str) -> Option<usize> {
        find(&self.handle, name)
    }

    /// Makes its symbols visible to later libraries, and keeps it for good.
    pub fn keep(self) {
        let handle = self.handle.into_raw();
        let mut map: *const [*const libc::c_char; 2] = std::ptr::null();
        // SAFETY: the handle is open. A link map's second word is the path that the library was opened by.
        unsafe {
            if libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0 {
                libc::dlopen((*map)[1], RTLD_NOW | RTLD_GLOBAL | libc::RTLD_NOLOAD);
            }
        }
    }
}
