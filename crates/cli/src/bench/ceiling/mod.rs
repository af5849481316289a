//! The most that a data path carries with no TCP. Nobody writes or reads the payload, and both
//! ends spin.

#[cfg(feature = "xdp")]
mod af_xdp;
mod offload;

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;
use longhaul::Datapath;
use longhaul_netdev::Interface;
use longhaul_netns::INTERFACE;
use tokio::time::sleep;

use super::ends::{Rig, Site, Task};
use super::figure::{Run, rates};
use super::progress::Progress;
use crate::cpu::CpuMeter;

/// What TCP over IPv4 with timestamps puts in a full frame at MTU 1500.
const PAYLOAD: usize = 1448;
const IP_AT: usize = 14;
const TCP_AT: usize = 34;
type Headers = [u8; 66];

/// A data path's device, which has claimed an address.
trait Port: Sized {
    /// The segments in each packet.
    const SEGMENTS: usize;

    fn open(interface: Interface, address: IpAddr) -> Result<Self>;

    /// Sends a burst, if there is room.
    fn send(&mut self, headers: &Headers) -> Result<()>;

    /// Takes a batch, and returns its segments.
    fn receive(&mut self) -> usize;
}

pub(super) async fn measure(rig: &Rig, datapath: Datapath) -> Result<Run> {
    match datapath {
        #[cfg(feature = "xdp")]
        Datapath::Xdp => between::<af_xdp::XdpPort>(rig).await,
        #[cfg(not(feature = "xdp"))]
        Datapath::Xdp => anyhow::bail!("this build has no AF_XDP; give --datapath offload"),
        _ => between::<offload::OffloadPort>(rig).await,
    }
}

async fn between<P: Port>(rig: &Rig) -> Result<Run> {
    let mac = rig.right.end.run(|| Interface::by_name(INTERFACE))??.mac;
    let addresses = [&rig.left, &rig.right].map(|site| site.end.spare_v4());
    let headers = headers(mac, addresses, P::SEGMENTS);
    let (progress, stop) = (Arc::new(Progress::default()), Arc::new(AtomicBool::new(false)));
    let counted = progress.clone();
    let mut tasks = [
        spin(&rig.left, &stop, move |port: &mut P| port.send(&headers)),
        spin(&rig.right, &stop, move |port: &mut P| {
            counted.add(port.receive() * PAYLOAD);
            Ok(())
        }),
    ];
    let watch = async {
        let before = progress.beyond(0, &mut tasks).await?;
        let (meter, start) = (CpuMeter::start()?, Instant::now());
        sleep(rig.time).await;
        let bytes = progress.beyond(before, &mut tasks).await? - before;
        Ok(rates(bytes, start.elapsed().as_secs_f64(), meter.seconds()?))
    };
    let run = rig.in_time(watch).await;
    stop.store(true, Relaxed);
    let run = run?;
    for task in tasks {
        task.await??;
    }
    Ok(run)
}

fn spin<P: Port>(
    site: &Site,
    stop: &Arc<AtomicBool>,
    step: impl Fn(&mut P) -> Result<()> + Send + 'static,
) -> Task {
    let (address, stop) = (site.end.spare_v4(), stop.clone());
    site.spawn(move || {
        let mut port = P::open(Interface::by_name(INTERFACE)?, address)?;
        while !stop.load(Relaxed) {
            step(&mut port)?;
        }
        Ok(())
    })
}

/// Just enough of Ethernet, IPv4 and TCP for the kernel to treat the packet as it does real ones.
fn headers(mac: [u8; 6], addresses: [IpAddr; 2], segments: usize) -> Headers {
    let mut headers: Headers = [0; _];
    let [high, low] = ((headers.len() - IP_AT + segments * PAYLOAD) as u16).to_be_bytes();
    headers[..6].copy_from_slice(&mac);
    headers[12] = 0x08;
    headers[TCP_AT + 12] = 8 << 4;
    let ip = &mut headers[IP_AT..TCP_AT];
    ip[..10].copy_from_slice(&[0x45, 0, high, low, 0, 0, 0x40, 0, 64, 6]);
    for (field, address) in ip[12..].chunks_mut(4).zip(addresses) {
        if let IpAddr::V4(address) = address {
            field.copy_from_slice(&address.octets());
        }
    }
    let sum: u32 = ip.as_chunks().0.iter().map(|word| u32::from(u16::from_be_bytes(*word))).sum();
    ip[10..12].copy_from_slice(&(!((sum % 0xffff) as u16)).to_be_bytes());
    headers
}
