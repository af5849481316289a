//! Setting up packet sockets.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use libc::{SOL_PACKET, sock_filter};
use longhaul_netdev::{Interface, cbpf, sys};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

const FANOUT_FLAG_IGNORE_OUTGOING: u32 = 0x4000;

/// A socket that receives nothing until it is [bound](bind).
pub(crate) fn open(receive_buffer: u32) -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = socket_with(AddressFamily::PACKET, SocketType::RAW, flags, None)?;
    sys::set_receive_buffer(socket.as_fd(), receive_buffer)?;
    Ok(socket)
}

pub(crate) fn enable(socket: BorrowedFd<'_>, option: i32) -> io::Result<()> {
    sys::set_option(socket, SOL_PACKET, option, 1)
}

/// Binds to every protocol, because the kernel labels what we send with the bound one.
pub(crate) fn bind(
    socket: BorrowedFd<'_>,
    interface: &Interface,
    filter: &[sock_filter],
) -> io::Result<()> {
    cbpf::attach(socket, filter)?;
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (libc::ETH_P_ALL as u16).to_be(),
        sll_ifindex: interface.index as i32,
        ..NO_ADDRESS
    };
    let length = size_of_val(&address) as libc::socklen_t;
    // SAFETY: the kernel reads `length` bytes, which are `address`.
    sys::check(unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), length) })
}

pub(crate) const NO_ADDRESS: libc::sockaddr_ll = libc::sockaddr_ll {
    sll_family: 0,
    sll_protocol: 0,
    sll_ifindex: 0,
    sll_hatype: 0,
    sll_pkttype: 0,
    sll_halen: 0,
    sll_addr: [0; 8],
};

/// Has `program` choose among bound sockets, by their order here.
pub(crate) fn fan_out(
    sockets: &[OwnedFd],
    program: &[sock_filter],
    ignore_outgoing: bool,
) -> io::Result<()> {
    let kind =
        libc::PACKET_FANOUT_CBPF | if ignore_outgoing { FANOUT_FLAG_IGNORE_OUTGOING } else { 0 };
    let join = |socket: &OwnedFd, kind: u32, id: u32| {
        sys::set_option(socket.as_fd(), SOL_PACKET, libc::PACKET_FANOUT, kind << 16 | id)
    };
    let Some((first, others)) = sockets.split_first() else { return Ok(()) };
    join(first, kind | libc::PACKET_FANOUT_FLAG_UNIQUEID, 0)?;
    let [group] = sys::get_option(first.as_fd(), SOL_PACKET, libc::PACKET_FANOUT)?;
    cbpf::set_program(first.as_fd(), SOL_PACKET, libc::PACKET_FANOUT_DATA, program)?;
    others.iter().try_for_each(|socket| join(socket, kind, group & 0xffff))
}

/// Opens the NIC's filter to another hardware address, until the socket is closed.
pub(crate) fn add_mac(
    socket: BorrowedFd<'_>,
    interface: &Interface,
    mac: [u8; 6],
) -> io::Result<()> {
    let mut request = libc::packet_mreq {
        mr_ifindex: interface.index as i32,
        mr_type: libc::PACKET_MR_UNICAST as u16,
        mr_alen: 6,
        mr_address: [0; 8],
    };
    request.mr_address[..6].copy_from_slice(&mac);
    sys::set_option(socket, SOL_PACKET, libc::PACKET_ADD_MEMBERSHIP, request)
}

/// How many packets the socket has had no room for since the last call.
pub(crate) fn take_drops(socket: BorrowedFd<'_>) -> u64 {
    let counts = sys::get_option(socket, SOL_PACKET, libc::PACKET_STATISTICS);
    counts.map_or(0, |[_packets, drops]| drops.into())
}

/// Whether packets that the socket has sent are still in the qdisc or the NIC.
pub(crate) fn has_packets_queued(socket: BorrowedFd<'_>) -> bool {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the kernel writes one `int`, to `bytes`.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    result == 0 && bytes > 0
}
