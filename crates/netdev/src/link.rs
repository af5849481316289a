use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use netlink_packet_route::link::LinkFlags;
use rustix::io::Errno;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{AddressFamily, RecvFlags, SocketFlags, SocketType, bind, recv, socket_with};

use crate::{Error, Interface, Netlink};

/// Follows an interface's link. It is readable when [`is_up`](Self::is_up) may have changed.
#[derive(Debug)]
pub struct LinkWatch {
    events: OwnedFd,
    netlink: Netlink,
    interface: Interface,
}

impl LinkWatch {
    /// Watches an interface of the calling thread's network namespace.
    pub fn open(interface: &Interface) -> Result<Self, Error> {
        let failed = Error::during("subscribe to link events");
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let events =
            socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, None).map_err(&failed)?;
        bind(&events, &SocketAddrNetlink::new(0, libc::RTMGRP_LINK as u32)).map_err(&failed)?;
        Ok(Self { events, netlink: Netlink::open()?, interface: interface.clone() })
    }

    /// Whether the interface is up and has a carrier now.
    ///
    /// # Errors
    /// [`Error::InterfaceGone`] once it has been removed, or moved to another namespace.
    pub fn is_up(&mut self) -> Result<bool, Error> {
        // Events only prompt the question, so it does no harm that the kernel drops some.
        while let Ok(_) | Err(Errno::NOBUFS | Errno::INTR) =
            recv(&self.events, &mut [0_u8; 1], RecvFlags::empty())
        {}
        let gone = || Error::InterfaceGone { interface: self.interface.name.clone() };
        let link = self.netlink.link_by_index(self.interface.index)?.ok_or_else(gone)?;
        Ok(link.header.flags.contains(LinkFlags::Up | LinkFlags::LowerUp))
    }
}

impl AsFd for LinkWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}
