//! What the facts about an interface mean for Longhaul.

use std::net::IpAddr;
use std::path::PathBuf;

use longhaul_lab::units::Quantity;
use longhaul_netdev::Interface;
use longhaul_xdp_io::Survey;
use serde::Serialize;

const OLDEST_KERNEL: [u32; 2] = [5, 10];
/// A shorter RX ring holds about a millisecond of full frames at 10 Gb/s, or less.
const AMPLE_RING: u32 = 2048;

pub(super) struct Facts {
    pub interface: Interface,
    pub survey: Survey,
    pub addresses: Vec<(IpAddr, u8)>,
    /// This executable.
    pub program: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Ok,
    /// It works, but more slowly or only in some uses.
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
pub(super) struct Check {
    pub name: &'static str,
    pub status: Status,
    pub finding: String,
    /// A shell command.
    pub fix: Option<String>,
}

type Finding = (Status, String, Option<String>);

fn ok(finding: impl Into<String>) -> Finding {
    (Status::Ok, finding.into(), None)
}

fn warn(finding: impl Into<String>, fix: impl Into<Option<String>>) -> Finding {
    (Status::Warn, finding.into(), fix.into())
}

fn fail(finding: impl Into<String>, fix: impl Into<Option<String>>) -> Finding {
    (Status::Fail, finding.into(), fix.into())
}

impl Facts {
    pub(super) fn checks(&self) -> Vec<Check> {
        let findings = [
            ("kernel", self.kernel()),
            ("link", self.link()),
            ("address", self.address()),
            ("driver", self.driver()),
            ("zero-copy", self.zero_copy()),
            ("queues", self.queues()),
            ("rx-ring", self.ring()),
            ("mtu", self.mtu()),
            ("offloads", self.offloads()),
            ("locked-memory", self.locked_memory()),
            ("capabilities", self.capabilities()),
            ("xdp-program", self.other_program()),
        ];
        findings.map(|(name, (status, finding, fix))| Check { name, status, finding, fix }).into()
    }

    /// What to expect of an interface that works.
    pub(super) fn outlook(&self) -> String {
        let survey = &self.survey;
        let at_this_mtu = |declared: Option<bool>, with_chains: bool| {
            declared.map(|declared| declared && (with_chains || !survey.multi_buffer))
        };
        let native = at_this_mtu(survey.native, survey.native_multi_buffer);
        let mode = match (native, at_this_mtu(survey.zero_copy, survey.zero_copy_multi_buffer)) {
            (Some(true), _) if survey.doubtful_mtu => "in a mode that only starting it will tell",
            (Some(true), Some(true)) => "with native XDP and zero-copy, the fastest mode",
            (Some(true), _) => "with native XDP in copy mode, where the kernel copies each frame",
            (Some(false), _) => "with generic XDP in copy mode, the slowest",
            (None, _) => "in a mode that only starting it will tell",
        };
        let limit = self.speed().map_or_else(String::new, |speed| format!(", at up to {speed}"));
        format!("it should work {mode}{limit}; `longhaul bench` measures the speed")
    }

    /// A veth declares a speed that limits nothing.
    fn speed(&self) -> Option<String> {
        let speed = self.survey.speed_bps.filter(|_| !self.is_veth())?;
        Some(Quantity::Rate.print(speed as f64))
    }

    fn is_veth(&self) -> bool {
        self.survey.driver.as_deref() == Some("veth")
    }

    fn name(&self) -> String {
        quoted(&self.interface.name)
    }

    fn kernel(&self) -> Finding {
        let (release, [major, minor]) = (&self.survey.kernel, OLDEST_KERNEL);
        if self.survey.kernel_version() < OLDEST_KERNEL {
            fail(format!("Linux {release} is too old; install {major}.{minor} or later"), None)
        } else if self.survey.has_af_xdp == Some(false) {
            fail(format!("Linux {release} lacks AF_XDP; install one with CONFIG_XDP_SOCKETS"), None)
        } else {
            ok(format!("Linux {release}"))
        }
    }

    fn link(&self) -> Finding {
        if !self.interface.up {
            fail("down", format!("ip link set dev {} up", self.name()))
        } else if !self.interface.carrier {
            fail("no carrier; check the cable, or bring up the veth peer", None)
        } else {
            ok(self.speed().map_or("up".into(), |speed| format!("up, {speed}")))
        }
    }

    fn address(&self) -> Finding {
        let is_link_local =
            |ip: &IpAddr| matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
        let routable = self.addresses.iter().filter(|(ip, _)| !is_link_local(ip));
        let listed: Vec<_> = routable.map(|(ip, prefix)| format!("{ip}/{prefix}")).collect();
        if listed.is_empty() {
            let fix = format!("ip address add CIDR dev {}", self.name());
            return warn("none to share, so the stack needs one of its own (--addr)", fix);
        }
        ok(listed.join(", "))
    }

    fn driver(&self) -> Finding {
        let driver = self.survey.driver.as_deref().unwrap_or("an unknown driver");
        match self.survey.native {
            Some(true) => ok(format!("{driver}, with native XDP")),
            Some(false) => {
                warn(format!("{driver} declares no native XDP, and generic XDP is slow"), None)
            }
            None => {
                warn(format!("{driver}; before Linux 6.3 drivers declare no XDP features"), None)
            }
        }
    }

    fn zero_copy(&self) -> Finding {
        match self.survey.zero_copy {
            Some(true) => ok("declared by the driver"),
            Some(false) => warn("not in this driver; i40e, ice, igb, ixgbe and mlx5 have it", None),
            None => warn("unknown until an engine starts", None),
        }
    }

    fn queues(&self) -> Finding {
        let memory = self.survey.umem_bytes >> 20;
        ok(format!(
            "{} RX, all of which are bound; {memory} MiB of frames",
            self.interface.receive_queues
        ))
    }

    fn ring(&self) -> Finding {
        match self.survey.receive_ring {
            Some([size, most]) if size < most.min(AMPLE_RING) => warn(
                format!("{size} of {most} entries, so a short pause drops frames"),
                format!("ethtool -G {} rx {}", self.name(), most.min(AMPLE_RING)),
            ),
            Some([size, _]) => ok(format!("{size} entries")),
            None => ok("not adjustable"),
        }
    }

    fn mtu(&self) -> Finding {
        let (mtu, survey) = (self.interface.mtu, &self.survey);
        let usable = survey.usable_mtu;
        let drawback = if usable < mtu && !survey.multi_buffer {
            format!("of which {usable} is used, because multi-buffer frames need Linux 6.6")
        } else if usable < mtu {
            format!("of which {usable} is used")
        } else if survey.doubtful_mtu && survey.native != Some(false) {
            "at which some drivers have only generic XDP".into()
        } else if !survey.multi_buffer {
            return ok(mtu.to_string());
        } else if survey.native == Some(true) && !survey.native_multi_buffer {
            "in multi-buffer frames, which this driver has only with generic XDP".into()
        } else if survey.zero_copy == Some(true) && !survey.zero_copy_multi_buffer {
            "in multi-buffer frames, which this driver has only in copy mode".into()
        } else {
            return ok(format!("{mtu}, in multi-buffer frames"));
        };
        warn(format!("{mtu}, {drawback}"), format!("ip link set dev {} mtu 1500", self.name()))
    }

    fn offloads(&self) -> Finding {
        let name = self.name();
        if self.is_veth() {
            let finding = "a kernel at the other end must finish its checksums; if not done yet:";
            warn(finding, "ethtool -K PEER tx off".to_owned())
        } else if self.survey.large_receive == Some(true) {
            let finding = "LRO merges packets into ones too long for a frame";
            warn(finding, format!("ethtool -K {name} lro off"))
        } else if self.survey.strips_vlan_tags == Some(true) {
            ok(format!("LRO is off; if the link carries VLANs, run `ethtool -K {name} rxvlan off`"))
        } else {
            ok("LRO and VLAN stripping are off")
        }
    }

    fn locked_memory(&self) -> Finding {
        let needed = self.survey.umem_bytes / 1024;
        match self.survey.locked_memory_limit.map(|bytes| bytes / 1024) {
            None => ok("no limit applies"),
            Some(limit) if limit >= needed => ok(format!("{needed} KiB of {limit} KiB")),
            Some(limit) => {
                let shortage =
                    format!("the frames need {needed} KiB, and the limit is {limit} KiB");
                let fix = format!("sudo prlimit --pid $$ --memlock={}", needed * 1024);
                if limit * 1024 >= self.survey.copy_mode_umem_bytes {
                    warn(format!("{shortage}, which is enough only for copy mode"), fix)
                } else {
                    fail(shortage, fix)
                }
            }
        }
    }

    fn capabilities(&self) -> Finding {
        let Some(missing) = &self.survey.missing_capabilities else { return ok("all held") };
        let program = quoted(&self.program.to_string_lossy());
        fail(
            format!("{missing} missing; run as root, or grant them"),
            format!(
                "sudo setcap cap_net_raw,cap_net_admin,cap_bpf,cap_perfmon,cap_ipc_lock+ep {program}"
            ),
        )
    }

    fn other_program(&self) -> Finding {
        let Some(id) = self.survey.program else { return ok("no other") };
        fail(
            format!(
                "program {id} is attached; stop its owner (`bpftool link` lists links), or remove it"
            ),
            format!(
                "ip link set dev {0} xdpgeneric off; ip link set dev {0} xdpdrv off",
                self.name()
            ),
        )
    }
}

/// One word for a shell.
fn quoted(word: &str) -> String {
    if word.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-".contains(letter)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use longhaul_testbed::{INTERFACE, Network, require_root};

    use super::*;

    /// No such NIC is at hand, so a veth's facts are edited into one's.
    #[test]
    fn a_physical_nic_gets_its_speed_and_its_fixes() {
        require_root!();
        let mut facts = Network::pair().left.run(|| {
            let interface = Interface::by_name(INTERFACE).unwrap();
            let survey = Survey::of(&interface).unwrap();
            Facts { interface, survey, addresses: Vec::new(), program: "/my tools/longhaul".into() }
        });
        let survey = &mut facts.survey;
        (survey.driver, survey.native, survey.zero_copy) =
            (Some("ice".into()), Some(true), Some(true));
        (survey.speed_bps, survey.receive_ring) = (Some(25_000_000_000), Some([512, 8160]));
        (survey.large_receive, survey.missing_capabilities) = (Some(true), Some("CAP_BPF".into()));
        (facts.interface.mtu, survey.usable_mtu, survey.kernel) = (9000, 3826, "5.4.0-9".into());

        assert!(facts.outlook().contains("zero-copy, the fastest mode, at up to 25"));
        let checks = facts.checks();
        let check = |name| checks.iter().find(|check| check.name == name).unwrap();
        let fix = |name| check(name).fix.as_deref().unwrap();
        assert_eq!(fix("rx-ring"), "ethtool -G eth0 rx 2048");
        assert_eq!(fix("offloads"), "ethtool -K eth0 lro off");
        assert_eq!(fix("mtu"), "ip link set dev eth0 mtu 1500");
        assert!(fix("capabilities").ends_with("+ep '/my tools/longhaul'"));
        assert_eq!([check("kernel").status, check("zero-copy").status], [Status::Fail, Status::Ok]);
        assert!(check("mtu").finding.contains("3826 is used, because multi-buffer frames need"));

        (facts.survey.umem_bytes, facts.survey.copy_mode_umem_bytes) = (64 << 20, 32 << 20);
        for (mebibytes, status) in [(31, Status::Fail), (40, Status::Warn), (64, Status::Ok)] {
            facts.survey.locked_memory_limit = Some(mebibytes << 20);
            assert_eq!(facts.locked_memory().0, status);
        }

        (facts.interface.mtu, facts.survey.doubtful_mtu) = (3100, true);
        assert!(facts.mtu().1.contains("some drivers have only generic XDP"));
        assert!(facts.outlook().contains("only starting it will tell"));

        (facts.interface.mtu, facts.survey.doubtful_mtu) = (9000, false);
        (facts.survey.usable_mtu, facts.survey.multi_buffer) = (9000, true);
        for (native, zero_copy, status, words) in [
            (false, false, Status::Warn, "generic XDP"),
            (true, false, Status::Warn, "copy mode"),
            (true, true, Status::Ok, "zero-copy"),
        ] {
            (facts.survey.native_multi_buffer, facts.survey.zero_copy_multi_buffer) =
                (native, zero_copy);
            let (found, finding, _) = facts.mtu();
            assert!(found == status && finding.contains(words) == (status == Status::Warn));
            assert!(facts.outlook().contains(words));
        }
    }
}
