//! The checks for the offload path.

use std::os::fd::AsFd;

use anyhow::{Context, Result};
use longhaul::Datapath;
use longhaul_netdev::sys::{self, Setting};
use longhaul_packet_io::Device;
use longhaul_stack::wire::ETHERNET_LEN;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with, sockopt};
use rustix::thread::{CapabilitySet, capabilities};

use super::check::{Diagnosis, Finding, fail, named, ok, warn};
use super::facts::Facts;

/// By their names for `ethtool -K`.
const OFFLOADS: [(&str, Setting); 6] = [
    ("rx", Setting::RxChecksum),
    ("tx", Setting::TxChecksum),
    ("sg", Setting::ScatterGather),
    ("tso", Setting::Tso),
    ("gso", Setting::Gso),
    ("gro", Setting::Gro),
];
/// The most that an engine asks for, and the setting that caps it.
const BUFFERS: [(&str, u32); 2] = [
    ("net.core.rmem_max", Device::RECEIVE_BUFFER),
    ("net.core.wmem_max", Device::LARGEST_SEND_BUFFER),
];
/// The first kernel in which an nftables table can go with its process.
const SHIELDING_KERNEL: [u32; 2] = [5, 12];

pub(super) struct Offload<'a> {
    facts: &'a Facts,
    /// What became of opening one.
    packet_socket: Result<(), Errno>,
    net_admin: bool,
    /// Those of `OFFLOADS` that are off.
    off: Vec<&'static str>,
    /// How much of each of `BUFFERS` a socket is granted.
    granted: [usize; 2],
}

impl<'a> Offload<'a> {
    pub(super) fn survey(facts: &'a Facts) -> Result<Self> {
        let is_off =
            |setting| sys::ethtool(&facts.interface.name, setting).is_ok_and(|words| words[1] == 0);
        let off = OFFLOADS.into_iter().filter(|(_, setting)| is_off(*setting));
        // With no protocol, it receives nothing.
        let socket =
            socket_with(AddressFamily::PACKET, SocketType::RAW, SocketFlags::CLOEXEC, None);
        Ok(Self {
            facts,
            packet_socket: socket.map(drop),
            net_admin: capabilities(None)?.effective.contains(CapabilitySet::NET_ADMIN),
            off: off.map(|(name, _)| name).collect(),
            granted: granted_buffers().context("cannot try the socket buffers' limits")?,
        })
    }

    pub(super) fn diagnose(&self) -> Diagnosis {
        let facts = self.facts;
        let checks = named([
            ("kernel", self.kernel()),
            ("link", facts.link()),
            ("address", facts.address()),
            ("driver", ok(facts.driver())),
            ("zero-copy", ok("not tried; the offload path does without")),
            ("queues", ok(format!("{} RX", facts.interface.receive_queues))),
            ("rx-ring", facts.ring()),
            ("mtu", self.mtu()),
            ("offloads", self.offloads()),
            ("locked-memory", ok("none is needed")),
            ("capabilities", self.capabilities()),
            ("xdp-program", ok("none is needed, and others may stay")),
            ("buffers", self.buffers()),
            ("firewall", self.firewall()),
        ]);
        Diagnosis {
            datapath: Datapath::Offload,
            best: Datapath::Offload,
            native_xdp: None,
            zero_copy: None,
            checks,
            outlook: "on the offload path",
        }
    }

    fn kernel(&self) -> Finding {
        if self.packet_socket != Err(Errno::AFNOSUPPORT) {
            return self.facts.kernel();
        }
        let release = &self.facts.kernel;
        fail(format!("Linux {release} lacks packet sockets; install one with CONFIG_PACKET"), None)
    }

    fn mtu(&self) -> Finding {
        let (mtu, most) = (self.facts.interface.mtu, Device::LONGEST_PACKET - ETHERNET_LEN);
        if mtu <= most {
            return ok(mtu.to_string());
        }
        let fix = format!("ip link set dev {} mtu {most}", self.facts.name());
        warn(format!("{mtu}, of which {most} is used"), fix)
    }

    fn offloads(&self) -> Finding {
        // Packets cross a veth whole, so there is nothing to merge.
        let matters = |name: &&str| *name != "gro" || !self.facts.is_veth();
        let off: Vec<&str> = self.off.iter().copied().filter(matters).collect();
        if off.is_empty() {
            return ok("bursts stay whole, and checksums are offloaded");
        }
        warn(
            format!("{} off, so the CPU handles each segment; if the NIC can:", off.join(", ")),
            format!("ethtool -K {} {} on", self.facts.name(), off.join(" on ")),
        )
    }

    fn capabilities(&self) -> Finding {
        match self.packet_socket {
            Ok(()) => ok("CAP_NET_RAW is held"),
            Err(Errno::PERM) if self.facts.in_user_namespace => fail(
                "CAP_NET_RAW missing; a user namespace has it only in its own network namespaces",
                None,
            ),
            Err(Errno::PERM) => fail(
                "CAP_NET_RAW missing; run as root, or grant it",
                self.facts.setcap("cap_net_raw,cap_net_admin"),
            ),
            Err(errno) => fail(format!("cannot open a packet socket: {errno}"), None),
        }
    }

    fn buffers(&self) -> Finding {
        let [receive, send] = self.granted.map(|bytes| bytes / 1024);
        let sizes = format!("{receive} KiB to receive and {send} KiB to send");
        let capped = BUFFERS.into_iter().zip(self.granted);
        let settings: Vec<String> = capped
            .filter(|((_, wanted), granted)| *granted < *wanted as usize)
            .map(|((setting, wanted), _)| format!("{setting}={wanted}"))
            .collect();
        if settings.is_empty() {
            return ok(sizes);
        }
        warn(
            format!("only {sizes}, which can slow a fast link; on the host:"),
            format!("sudo sysctl -w {}", settings.join(" ")),
        )
    }

    fn firewall(&self) -> Finding {
        let [major, minor] = SHIELDING_KERNEL;
        let (lack, fix) = if sys::kernel_version(&self.facts.kernel) < SHIELDING_KERNEL {
            (format!("before Linux {major}.{minor}"), None)
        } else if !self.net_admin {
            ("without CAP_NET_ADMIN".into(), self.facts.setcap("cap_net_raw,cap_net_admin"))
        } else {
            return ok("CAP_NET_ADMIN is held, to shield our ports from rules that reject");
        };
        let cure = "put `ct state invalid,new tcp flags ack drop` before it";
        warn(format!("{lack}, a rule that rejects can reset our peers; {cure}"), fix)
    }
}

/// Asks as an engine does, since a network namespace may not show the limits.
fn granted_buffers() -> std::io::Result<[usize; 2]> {
    let socket = socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let [(_, receive), (_, send)] = BUFFERS;
    sys::set_receive_buffer(socket.as_fd(), receive)?;
    sys::set_send_buffer(socket.as_fd(), send)?;
    // The kernel doubles what it grants.
    Ok([sockopt::socket_recv_buffer_size(&socket)?, sockopt::socket_send_buffer_size(&socket)?]
        .map(|bytes| bytes / 2))
}

#[cfg(test)]
mod tests {
    use longhaul_testbed::{INTERFACE, Network, require_root};

    use super::super::check::Status;
    use super::*;

    /// The buffers' limits are the whole machine's, so the facts are edited instead.
    #[test]
    fn small_buffers_an_old_kernel_and_a_nic_without_gro_are_warnings() {
        require_root!();
        let mut facts = Network::pair().left.run(|| Facts::of(INTERFACE).unwrap());
        (facts.driver, facts.kernel) = (Some("ena".into()), "5.10.0-9".into());
        facts.interface.mtu = 65_535;
        let mut offload = Offload {
            facts: &facts,
            packet_socket: Ok(()),
            net_admin: true,
            off: vec!["gro"],
            granted: [212_992; 2],
        };
        let fix = |(status, _, fix): Finding| fix.filter(|_| status == Status::Warn).unwrap();
        assert_eq!(fix(offload.offloads()), "ethtool -K eth0 gro on");
        assert_eq!(fix(offload.mtu()), "ip link set dev eth0 mtu 65521");
        assert_eq!(
            fix(offload.buffers()),
            "sudo sysctl -w net.core.rmem_max=16777216 net.core.wmem_max=4194304"
        );
        offload.granted = [4 << 20; 2];
        assert_eq!(fix(offload.buffers()), "sudo sysctl -w net.core.rmem_max=16777216");
        assert!(offload.firewall().1.starts_with("before Linux 5.12"));
        assert!(offload.diagnose().works());
    }
}
