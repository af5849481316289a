//! Full frames through an AF_XDP socket.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Result;
use longhaul_netdev::{Claim, Interface, Traffic};
use longhaul_xdp_io::{Device, DeviceConfig, Program};

use super::{Headers, PAYLOAD, Port};

const BURST: usize = 64;

pub(super) struct XdpPort {
    device: Device,
    _claim: Claim,
}

impl Port for XdpPort {
    const SEGMENTS: usize = 1;

    fn open(interface: Interface, address: IpAddr) -> Result<Self> {
        let program = Program::attach(interface, Traffic::Claimed)?;
        let device = Device::open(&program, &DeviceConfig::default())?;
        Ok(Self { device, _claim: Claim::address(Arc::new(program), address, 0)? })
    }

    fn send(&mut self, headers: &Headers) -> Result<()> {
        self.device.transmit(self.device.transmit_room().min(BURST), |frame| {
            frame[..headers.len()].copy_from_slice(headers);
            headers.len() + PAYLOAD
        });
        Ok(self.device.flush()?)
    }

    fn receive(&mut self) -> usize {
        let mut frames = 0;
        self.device.receive(|_| {
            frames += 1;
            frames < BURST
        });
        frames
    }
}
