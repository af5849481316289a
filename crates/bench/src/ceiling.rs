//! The most that the packet engine carries with no TCP at all.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use longhaul_netdev::{Claim, Error, Interface, Traffic};
use longhaul_testbed::{End, INTERFACE, Network, pin_to_core};
use longhaul_xdp_io::{Device, DeviceConfig, Program};

use crate::cores;
use crate::ends::join;

/// A full frame at MTU 1500.
const FRAME: usize = 1514;
/// What TCP over IPv4 with timestamps puts in a full frame.
pub const PAYLOAD: usize = 1448;
const BURST: usize = 64;

/// Bits of payload per second that arrive. Nobody writes or reads the payload, and both ends spin.
pub fn measure(network: &Network, duration: Duration) -> io::Result<f64> {
    let (ready, [left_core, right_core]) = (Barrier::new(2), cores()?);
    let open_together = |end, core| {
        let opened = open(end, core);
        ready.wait();
        opened
    };
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let (_claim, mut device) = open_together(&network.left, left_core)?;
            send(&mut device, network.right.spare_v4(), duration)
        });
        let receiver = scope.spawn(|| {
            let (_claim, mut device) = open_together(&network.right, right_core)?;
            Ok(receive(&mut device, duration))
        });
        let frames = join(sender).and(join(receiver))?;
        Ok((frames * PAYLOAD * 8) as f64 / duration.as_secs_f64())
    })
}

fn open(end: &End, core: usize) -> Result<(Claim, Device), Error> {
    end.enter();
    pin_to_core(core);
    let program = Program::attach(Interface::by_name(INTERFACE)?, Traffic::Claimed)?;
    let device = Device::open(&program, &DeviceConfig::default())?;
    Ok((Claim::address(Arc::new(program.clone()), end.spare_v4(), 0)?, device))
}

fn send(device: &mut Device, destination: IpAddr, duration: Duration) -> Result<(), Error> {
    let IpAddr::V4(destination) = destination else { unreachable!() };
    // Just enough of Ethernet and IPv4 for the XDP program to take the frame.
    let mut header = [0; 34];
    header[12..15].copy_from_slice(&[0x08, 0x00, 0x45]);
    header[30..].copy_from_slice(&destination.octets());
    let start = Instant::now();
    while start.elapsed() < duration {
        device.transmit(device.transmit_room().min(BURST), |frame| {
            frame[..header.len()].copy_from_slice(&header);
            FRAME
        });
        device.flush()?;
    }
    Ok(())
}

fn receive(device: &mut Device, duration: Duration) -> usize {
    let (start, mut received) = (Instant::now(), 0_usize);
    while start.elapsed() < duration {
        device.receive(|_| {
            received += 1;
            !received.is_multiple_of(BURST)
        });
    }
    received
}
