//! A kernel socket that holds one of the host's ports for us, and says nothing on it.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV6};
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    AddressFamily, SocketFlags, SocketType, bind, getsockname, listen, socket_with, sockopt,
};

use crate::{cbpf, sys};

/// The kernel resets segments to a port that is merely bound, but not to one that listens and
/// drops everything.
pub(crate) fn silence(reserved: BorrowedFd<'_>, ipv6: bool) -> io::Result<()> {
    match cbpf::attach(reserved, &[cbpf::DROP]) {
        // Linux 7.3 wants `CAP_NET_ADMIN` for a filter on a TCP socket.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            demand_signatures(reserved, ipv6)?
        }
        outcome => outcome?,
    }
    Ok(listen(reserved, 0)?)
}

/// Has a socket drop every segment that is not signed with a key that nobody knows (RFC 2385, 2.0).
fn demand_signatures(socket: BorrowedFd<'_>, ipv6: bool) -> io::Result<()> {
    // `struct tcp_md5sig`: an address, flags, a prefix length, the key's length, and the key.
    const TCP_MD5SIG_EXT: i32 = 32;
    const FLAG_PREFIX: u8 = 1;
    let key = RandomState::new().hash_one(()).to_ne_bytes();
    let family = if ipv6 { libc::AF_INET6 } else { libc::AF_INET } as u16;
    let mut option = [0_u8; 216];
    option[..2].copy_from_slice(&family.to_ne_bytes());
    option[128] = FLAG_PREFIX;
    option[130..132].copy_from_slice(&(key.len() as u16).to_ne_bytes());
    option[136..][..key.len()].copy_from_slice(&key);
    sys::set_option(socket, libc::IPPROTO_TCP, TCP_MD5SIG_EXT, option)?;
    if ipv6 {
        option[8..24].copy_from_slice(&Ipv4Addr::UNSPECIFIED.to_ipv6_mapped().octets());
        sys::set_option(socket, libc::IPPROTO_TCP, TCP_MD5SIG_EXT, option)?;
    }
    Ok(())
}

/// Binds a socket that never connects. `SO_REUSEADDR` stays off, or we could take a port from
/// under the kernel's live connections.
pub(crate) fn reserve(local: SocketAddr, interface: u32) -> Result<(OwnedFd, u16), Errno> {
    let family = if local.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    match local {
        SocketAddr::V4(local) => bind(&socket, &local)?,
        SocketAddr::V6(local) => {
            sockopt::set_ipv6_v6only(&socket, false)?;
            bind(&socket, &SocketAddrV6::new(*local.ip(), local.port(), 0, interface))?;
        }
    }
    let port = SocketAddr::try_from(getsockname(&socket)?)?.port();
    Ok((socket, port))
}
