//! Requests and their replies, in any netlink family.

use std::os::fd::OwnedFd;
use std::{fmt, io};

use netlink_packet_core::{
    NLM_F_REQUEST, NetlinkDeserializable, NetlinkHeader, NetlinkMessage, NetlinkPayload,
    NetlinkSerializable,
};
use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send, socket_with,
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
        self.sequence = self.sequence.wrapping_add(1);
        let mut request = NetlinkMessage::new(NetlinkHeader::default(), message.into());
        request.header.flags = NLM_F_REQUEST | flags;
        request.header.sequence_number = self.sequence;
        request.finalize();
        let buffer = &mut self.buffer[..];
        let bytes = &mut buffer[..request.buffer_len()];
        bytes.fill(0);
        request.serialize(bytes);
        send(&self.socket, bytes, SendFlags::empty())?;

        let mut replies = Vec::new();
        loop {
            let (length, _) =
                retry_on_intr(|| recv(&self.socket, &mut *buffer, RecvFlags::empty()))?;
            let mut rest = &buffer[..length];
            while !rest.is_empty() {
                let reply = NetlinkMessage::<M>::deserialize(rest).map_err(io::Error::other)?;
                rest = rest.get(reply.header.length.next_multiple_of(4) as usize..).unwrap_or(&[]);
                match reply.payload {
                    _ if reply.header.sequence_number != self.sequence => {}
                    NetlinkPayload::InnerMessage(message) => replies.push(message),
                    NetlinkPayload::Error(error) if error.code.is_some() => {
                        return Err(error.into());
                    }
                    NetlinkPayload::Error(_) | NetlinkPayload::Done(_) => return Ok(replies),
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
