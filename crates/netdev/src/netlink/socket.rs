//! Requests and their replies, in any netlink family.

use std::os::fd::OwnedFd;
use std::{fmt, io};

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_REQUEST, NetlinkDeserializable, NetlinkHeader, NetlinkMessage, NetlinkPayload,
    NetlinkSerializable,
};
use rustix::io::retry_on_intr;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{
    AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, bind, getsockname,
    recv, send, socket_with,
};

/// The kernel fills at most this much of a reply at a time.
const REPLY_BYTES: usize = 32 * 1024;

pub(super) struct Socket {
    socket: OwnedFd,
    sequence: u32,
    buffer: Vec<u8>,
}

impl Socket {
    /// `None` is the routing family.
    pub(super) fn open(family: Option<Protocol>) -> io::Result<Self> {
        let socket =
            socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, family)?;
        Ok(Self { socket, sequence: 0, buffer: vec![0; REPLY_BYTES] })
    }

    /// Sends a request, and gathers the replies up to its acknowledgement or its dump's end.
    pub(super) fn request<M>(&mut self, message: M, flags: u16) -> io::Result<Vec<M>>
    where
        M: NetlinkSerializable + NetlinkDeserializable + Into<NetlinkPayload<M>>,
    {
        let len = self.append(0, message, flags);
        send(&self.socket, &self.buffer[..len], SendFlags::empty())?;
        self.replies(self.sequence, self.sequence)
    }

    /// Sends requests in one datagram. One of them must ask for an acknowledgement, and the last
    /// that does so is waited for.
    pub(super) fn batch<M>(&mut self, messages: Vec<(M, u16)>) -> io::Result<()>
    where
        M: NetlinkSerializable + NetlinkDeserializable + Into<NetlinkPayload<M>>,
    {
        let (first, mut last, mut len) = (self.sequence.wrapping_add(1), 0, 0);
        for (message, flags) in messages {
            len = self.append(len, message, flags);
            if flags & NLM_F_ACK != 0 {
                last = self.sequence;
            }
        }
        send(&self.socket, &self.buffer[..len], SendFlags::empty())?;
        self.replies::<M>(first, last).map(drop)
    }

    /// The number by which the kernel knows this socket, unique in the network namespace.
    pub(super) fn port(&self) -> io::Result<u32> {
        bind(&self.socket, &SocketAddrNetlink::new(0, 0))?;
        Ok(SocketAddrNetlink::try_from(getsockname(&self.socket)?)?.pid())
    }

    /// Writes a request into the buffer at `start`, and returns where it ends.
    fn append<M>(&mut self, start: usize, message: M, flags: u16) -> usize
    where
        M: NetlinkSerializable + Into<NetlinkPayload<M>>,
    {
        self.sequence = self.sequence.wrapping_add(1);
        let mut request = NetlinkMessage::new(NetlinkHeader::default(), message.into());
        request.header.flags = NLM_F_REQUEST | flags;
        request.header.sequence_number = self.sequence;
        request.finalize();
        let bytes = &mut self.buffer[start..][..request.buffer_len()];
        bytes.fill(0);
        request.serialize(bytes);
        start + bytes.len()
    }

    /// The replies to requests `first` to `last`, or the first error among them.
    fn replies<M: NetlinkDeserializable>(&mut self, first: u32, last: u32) -> io::Result<Vec<M>> {
        let buffer = &mut self.buffer[..];
        let mut replies = Vec::new();
        loop {
            let (length, _) =
                retry_on_intr(|| recv(&self.socket, &mut *buffer, RecvFlags::empty()))?;
            let mut rest = &buffer[..length];
            while !rest.is_empty() {
                let reply = NetlinkMessage::<M>::deserialize(rest).map_err(io::Error::other)?;
                rest = rest.get(reply.header.length.next_multiple_of(4) as usize..).unwrap_or(&[]);
                let sequence = reply.header.sequence_number;
                match reply.payload {
                    _ if sequence.wrapping_sub(first) > last.wrapping_sub(first) => {}
                    NetlinkPayload::InnerMessage(message) => replies.push(message),
                    NetlinkPayload::Error(error) if error.code.is_some() => {
                        return Err(error.into());
                    }
                    NetlinkPayload::Error(_) | NetlinkPayload::Done(_) if sequence == last => {
                        return Ok(replies);
                    }
                    _ => {}
                }
            }
        }
    }
}

impl fmt::Debug for Socket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.socket.fmt(formatter)
    }
}
