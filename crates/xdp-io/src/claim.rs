//! Which traffic is ours: whole addresses, or TCP ports on the host's addresses.

use std::net::{IpAddr, Ipv6Addr, SocketAddr, SocketAddrV6, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};

use libbpf_rs::{MapCore, MapFlags};
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, SocketFlags, SocketType, bind, getsockname, socket_with, sockopt,
};

use crate::program::during;
use crate::{Error, Netlink, Program};

/// `struct claim` in the XDP program.
type Key = [u8; 20];
const UNTAGGED: u16 = 0;
/// Its values.
const EVERY_PACKET: u8 = 1;
const ALL_BUT_SYNS: u8 = 2;

/// Traffic that a [`Program`] redirects until this is dropped.
#[derive(Debug)]
pub struct Claim {
    program: Program,
    keys: Vec<Key>,
    port: u16,
    /// The address for which the firewall passes SYNs on.
    listening: Option<SocketAddr>,
    /// Holds the port, or the multicast membership, with the kernel.
    socket: Option<OwnedFd>,
    _promiscuous: Option<OwnedFd>,
}

impl Claim {
    /// Claims an address that the host does not have: all IP packets to it, and the ARP and
    /// neighbour discovery that ask for it or answer it.
    pub fn address(program: &Program, address: IpAddr) -> Result<Self, Error> {
        Self::address_on_vlan(program, address, UNTAGGED)
    }

    /// Like [`address`](Self::address), for the frames whose 802.1Q tag has this VLAN id. They
    /// keep their tag. Id 0 stands for no VLAN, whether or not a tag gives a priority.
    ///
    /// A NIC drops the VLANs that the kernel has no interface for, unless it is promiscuous. So a
    /// claim on a VLAN keeps it so.
    pub fn address_on_vlan(program: &Program, address: IpAddr, vlan: u16) -> Result<Self, Error> {
        if host_addresses(program)?.contains(&address) {
            return Err(Error::AddressInUse { address });
        }
        let membership = match address {
            IpAddr::V4(_) => None,
            // This fails where the kernel has no IPv6; solicitations then arrive unless the NIC
            // filters multicast.
            IpAddr::V6(address) => join_solicited_node(address, program.interface().index).ok(),
        };
        Self::insert(program, &[address], 0, vlan, membership)
    }

    /// Claims a TCP port to listen on at one of the host's addresses, with the ICMP errors that
    /// quote it, and reserves it so that the kernel gives it to nobody else.
    ///
    /// With port 0 the kernel chooses. As with its sockets, `0.0.0.0` stands for all of the
    /// interface's IPv4 addresses, and `::` for all of both kinds.
    pub fn port(program: &Program, local: SocketAddr) -> Result<Self, Error> {
        let mut addresses = host_addresses(program)?;
        addresses.retain(|address| match local.ip() {
            wanted if !wanted.is_unspecified() => *address == wanted,
            wanted => wanted.is_ipv6() || address.is_ipv4(),
        });
        let mut claim = Self::port_on(program, local, &addresses)?;
        if let (Some(firewall), Some(socket)) = (program.firewall(), &claim.socket) {
            let local = SocketAddr::new(local.ip(), claim.port);
            claim.listening = Some(local);
            firewall.listen(socket.as_fd(), local)?;
        }
        Ok(claim)
    }

    /// Claims any free port on the [source](crate::Route::source) of a route. That is quicker
    /// than [`port`](Self::port), which first lists the interface's addresses.
    pub fn source_port(program: &Program, source: IpAddr) -> Result<Self, Error> {
        Self::port_on(program, SocketAddr::new(source, 0), &[source])
    }

    fn port_on(program: &Program, local: SocketAddr, addresses: &[IpAddr]) -> Result<Self, Error> {
        let interface = program.interface();
        let not_local =
            || Error::NotLocal { interface: interface.name.clone(), address: local.ip() };
        if addresses.is_empty() {
            return Err(not_local());
        }
        let (socket, port) = reserve(local, interface.index).map_err(|cause| match cause {
            Errno::ADDRINUSE => Error::PortInUse { address: local },
            Errno::ADDRNOTAVAIL => not_local(),
            Errno::ACCESS => {
                Error::during("reserve a low port without CAP_NET_BIND_SERVICE")(cause)
            }
            _ => Error::during("reserve a port")(cause),
        })?;
        Self::insert(program, addresses, port, UNTAGGED, Some(socket))
    }

    /// The port claimed, or 0 for a whole address.
    pub fn local_port(&self) -> u16 {
        self.port
    }

    fn insert(
        program: &Program,
        addresses: &[IpAddr],
        port: u16,
        vlan: u16,
        socket: Option<OwnedFd>,
    ) -> Result<Self, Error> {
        let _promiscuous =
            (vlan != UNTAGGED).then(|| program.interface().hold_promiscuous()).transpose()?;
        let mut claim = Self {
            program: program.clone(),
            keys: Vec::new(),
            port,
            listening: None,
            socket,
            _promiscuous,
        };
        let taken = if program.firewall().is_some() { ALL_BUT_SYNS } else { EVERY_PACKET };
        for &address in addresses {
            let key = key(address, port, vlan);
            match program.claims().update(&key, &[taken], MapFlags::NO_EXIST) {
                Ok(()) => claim.keys.push(key),
                // An interface may list one address twice, with different prefixes.
                Err(_) if claim.keys.contains(&key) => {}
                Err(error) if error.kind() == libbpf_rs::ErrorKind::AlreadyExists => {
                    return Err(Error::AddressInUse { address });
                }
                Err(error) => return Err(during("claim traffic")(error)),
            }
        }
        Ok(claim)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let (Some(firewall), Some(local)) = (self.program.firewall(), self.listening) {
            firewall.stop_listening(local);
        }
        for key in &self.keys {
            // Deleting fails only for a key that is absent already.
            let _ = self.program.claims().delete(key);
        }
    }
}

fn host_addresses(program: &Program) -> Result<Vec<IpAddr>, Error> {
    let addresses = Netlink::open()?.addresses(program.interface())?;
    Ok(addresses.into_iter().map(|(address, _)| address).collect())
}

/// `struct address` in the XDP program.
pub(crate) fn mapped(address: IpAddr) -> [u8; 16] {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
        IpAddr::V6(address) => address.octets(),
    }
}

fn key(address: IpAddr, port: u16, vlan: u16) -> Key {
    let mut key = [0; 20];
    key[..16].copy_from_slice(&mapped(address));
    key[16..18].copy_from_slice(&port.to_be_bytes());
    key[18..].copy_from_slice(&vlan.to_be_bytes());
    key
}

/// Binds a socket that never connects. `SO_REUSEADDR` stays off, or we could take a port from
/// under the kernel's live connections.
fn reserve(local: SocketAddr, interface: u32) -> Result<(OwnedFd, u16), Errno> {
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

/// Opens the NIC's filter, and snooping switches, to solicitations (RFC 4291, 2.7.1).
fn join_solicited_node(address: Ipv6Addr, interface: u32) -> std::io::Result<OwnedFd> {
    let [.., high, low] = address.segments();
    let group = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 1, 0xff00 | high, low);
    let socket = socket_with(AddressFamily::INET6, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let socket = UdpSocket::from(socket);
    socket.join_multicast_v6(&group, interface)?;
    Ok(socket.into())
}
