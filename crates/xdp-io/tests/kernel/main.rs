//! The packet engine against a real kernel, over veth.

mod bad_input;
mod redirect;
mod rings;
mod routes;

use std::time::{Duration, Instant};

use longhaul_netdev::{Error, Interface, Traffic};
use longhaul_testbed::{INTERFACE, Namespace};
use longhaul_xdp_io::{Device, DeviceConfig, Program};

fn attach(traffic: Traffic) -> Result<Program, Error> {
    Program::attach(Interface::by_name(INTERFACE)?, traffic)
}

fn sized(frames: usize) -> DeviceConfig {
    let mut config = DeviceConfig::default();
    config.umem_bytes = Some(frames * 2048);
    config
}

fn open(namespace: &Namespace, traffic: Traffic, frames: usize) -> (Program, Device) {
    let program = namespace.run(|| attach(traffic)).unwrap();
    let device = namespace.run(|| Device::open(&program, &sized(frames))).unwrap();
    (program, device)
}

fn send(device: &mut Device, packet: &[u8]) {
    device.transmit(1, |frame| {
        frame[..packet.len()].copy_from_slice(packet);
        packet.len()
    });
}

/// The next `count` packets that `wanted` accepts.
fn collect(device: &mut Device, count: usize, wanted: impl Fn(&[u8]) -> bool) -> Vec<Vec<u8>> {
    let deadline = Instant::now() + Duration::from_secs(10);
    let mut packets = Vec::new();
    while packets.len() < count {
        assert!(Instant::now() < deadline, "only {} of {count} packets came", packets.len());
        device.receive(|packet| {
            packets.push(packet.to_vec());
            false
        });
        packets.pop_if(|packet| !wanted(packet));
    }
    packets
}
