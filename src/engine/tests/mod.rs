//! Engines on simulated rings, which need no kernel.

mod hand_over;
mod idle;
mod jumbo;
pub(super) mod model;

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use longhaul_stack::wire::Mac;
use longhaul_stack::{Cidr, Host, HostConfig, Instant};
use longhaul_xdp_io::memory::{Driver, Lane};
use tokio::runtime::{self, Runtime};

use super::addressing::Addressing;
use super::clock::Clock;
use super::group::Group;
use super::{Core, Engine, Handle, Handles, Nic, driver};

fn address(side: u8) -> SocketAddr {
    ([10, 0, 0, side + 1], 80).into()
}

/// The cores of two engines on one link, with `bytes` of frames each.
fn cores(driver: Driver, bytes: usize) -> [Core; 2] {
    let (lanes, mac) = ([Lane::default(), Lane::default()], |side| Mac([2, 0, 0, 0, 0, side]));
    [0, 1].map(|side: u8| {
        let [incoming, outgoing] = [side, 1 - side].map(|side| &lanes[usize::from(side)]);
        let device = driver.open(bytes, incoming, outgoing).unwrap();
        let mut config = HostConfig::new(mac(side), [side; 16]);
        config.mtu = device.mtu() as u16;
        config.addresses.push(Cidr::new(address(side).ip(), 24).unwrap());
        let mut host = Host::new(config, Nic::new(device)).unwrap();
        host.set_neighbour(Instant::ZERO, address(1 - side).ip(), mac(1 - side));
        let member = Group::members(1, None).next().unwrap();
        Core::new(host, Addressing::Own { _claims: Arc::new([]) }, member)
    })
}

/// A handle for a core whose turns the test takes itself.
fn handle(core: &Core) -> Engine {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| runtime::Builder::new_current_thread().build().unwrap());
    let driver = Arc::new(driver::Driver::ended(core.member.clone(), Clock::start()));
    let (mode, mtu) = (core.device().mode(), core.device().mtu());
    Engine::first_of(Handles(vec![Handle { driver, runtime: RUNTIME.handle().clone(), mode, mtu }]))
}
