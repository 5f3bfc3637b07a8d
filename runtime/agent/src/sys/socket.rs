//! What the standard library lacks for a Unix socket.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

/// Sends what the socket takes at once, without raising `SIGPIPE`, and says how much that was.
pub fn send_now(stream: &UnixStream, bytes: &[u8]) -> usize {
    let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
    // SAFETY: the descriptor is open and the bytes are readable.
    let sent = unsafe {
        libc::send(
            stream.as_raw_fd(),
            bytes.as_ptr().cast(),
            bytes.len(),
            flags,
        )
    };
    sent.try_into().unwrap_or(0)
}

/// The user at the other end.
pub fn peer(stream: &UnixStream) -> u32 {
    let mut peer = libc::ucred {
        pid: 0,
        uid: u32::MAX,
        gid: 0,
    };
    let mut size = size_of::<libc::ucred>() as libc::socklen_t;
    // SAFETY: the buffer has the size given.
    unsafe {
        libc::getsockopt(
            stream.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut size,
        )
    };
    peer.uid
}
