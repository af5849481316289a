//! What the kernel's connection tracking knows of a connection.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use netlink_packet_core::NLM_F_ACK;
use netlink_packet_netfilter::conntrack::{
    ConntrackAttribute, ConntrackMessage, IPTuple, ProtoTuple, Protocol, Status, Tuple,
};
use netlink_packet_netfilter::{
    NetfilterHeader, NetfilterMessage, NetfilterMessageInner, NetfilterProtoFamily,
};
use rustix::net::netlink::NETFILTER;

use super::socket::Socket;

#[derive(Debug)]
pub(crate) struct Conntrack(Socket);

impl Conntrack {
    /// `None` if the kernel has no connection tracking to ask. That is found out once, because
    /// each question would have it look for a module.
    pub(crate) fn open() -> Option<Self> {
        let mut conntrack = Self(Socket::open(Some(NETFILTER)).ok()?);
        let nowhere = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0));
        let answer = conntrack.status(nowhere, nowhere);
        answer.is_err_and(|error| error.kind() == io::ErrorKind::NotFound).then_some(conntrack)
    }

    /// Whether a NAT rule has changed an address or port of the connection between these ends.
    pub(crate) fn is_translated(&mut self, local: SocketAddr, remote: SocketAddr) -> bool {
        let status = self.status(local, remote);
        status.is_ok_and(|status| status.intersects(Status::SrcNat | Status::DstNat))
    }

    /// The kernel finds an entry by the tuple of either direction.
    fn status(&mut self, from: SocketAddr, to: SocketAddr) -> io::Result<Status> {
        let tuple = ConntrackAttribute::CtaTupleOrig(vec![
            Tuple::Ip(vec![
                IPTuple::SourceAddress(from.ip()),
                IPTuple::DestinationAddress(to.ip()),
            ]),
            Tuple::Proto(vec![
                ProtoTuple::Protocol(Protocol::Tcp),
                ProtoTuple::SourcePort(from.port()),
                ProtoTuple::DestinationPort(to.port()),
            ]),
        ]);
        let family =
            if from.is_ipv4() { NetfilterProtoFamily::IPv4 } else { NetfilterProtoFamily::IPv6 };
        let (header, get) =
            (NetfilterHeader::new(family, 0, 0), ConntrackMessage::Get(vec![tuple]));
        let reply = self.0.request(NetfilterMessage::new(header, get), NLM_F_ACK)?.pop();
        let Some(NetfilterMessageInner::Conntrack(ConntrackMessage::New(attributes))) =
            reply.map(|reply| reply.inner)
        else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let status = attributes.into_iter().find_map(|attribute| match attribute {
            ConntrackAttribute::CtaStatus(status) => Some(status),
            _ => None,
        });
        Ok(status.unwrap_or(Status::empty()))
    }
}
