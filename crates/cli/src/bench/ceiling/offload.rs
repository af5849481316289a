//! The longest packets through a packet socket.

use std::iter;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Result;
use longhaul_netdev::{Claim, Interface, Share};
use longhaul_packet_io::{Device, Fanout, VnetHeader};

use super::{Headers, PAYLOAD, Port, TCP_AT};

pub(super) struct OffloadPort {
    device: Device,
    payload: Vec<u8>,
    _claim: Claim,
}

impl Port for OffloadPort {
    const SEGMENTS: usize = (Device::LONGEST_PACKET - size_of::<Headers>()) / PAYLOAD;

    fn open(interface: Interface, address: IpAddr) -> Result<Self> {
        let fanout = Fanout::for_addresses(interface, &[address], 1)?;
        let (device, payload) =
            (Device::open(&fanout, Share::default()), vec![1; Self::SEGMENTS * PAYLOAD]);
        Ok(Self { device, payload, _claim: Claim::address(Arc::new(fanout), address, 0)? })
    }

    fn send(&mut self, headers: &Headers) -> Result<()> {
        if self.device.has_room() {
            let header = VnetHeader::tcp(headers, TCP_AT, false, Some(PAYLOAD as u16));
            self.device.transmit(header, headers, iter::once(&self.payload[..]));
        }
        Ok(self.device.flush()?)
    }

    fn receive(&mut self) -> usize {
        let mut segments = 0;
        self.device.receive(|packet| {
            segments += packet.segments as usize;
            false
        });
        segments
    }
}
