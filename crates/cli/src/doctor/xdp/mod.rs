//! The checks for AF_XDP, and the choice between it and the offload path.

use longhaul::Datapath;
use longhaul_xdp_io::Survey;

use super::check::{Diagnosis, Finding, Status, fail, named, ok, warn};
use super::facts::Facts;

pub(super) struct Xdp<'a> {
    pub facts: &'a Facts,
    pub survey: Survey,
}

impl Xdp<'_> {
    /// Chooses as an engine does: AF_XDP's diagnosis, or the `offload` path's with what AF_XDP adds.
    pub(super) fn choose(&self, asked: Datapath, offload: Diagnosis) -> Diagnosis {
        let survey = &self.survey;
        let best = if survey.offers_zero_copy() { Datapath::Xdp } else { Datapath::Offload };
        let mut diagnosis =
            Diagnosis { best, native_xdp: survey.native, zero_copy: survey.zero_copy, ..offload };
        if asked == Datapath::Xdp || asked == Datapath::Auto && survey.expects_zero_copy() {
            (diagnosis.datapath, diagnosis.outlook) = (Datapath::Xdp, self.outlook());
            diagnosis.checks = named(self.findings());
            return diagnosis;
        }
        let mut amendments = vec![("zero-copy", self.unused_zero_copy())];
        if asked == Datapath::Auto && best == Datapath::Xdp {
            let obstacles = self.obstacles().into_iter().filter(|(_, found)| found.0 != Status::Ok);
            amendments.extend(obstacles.map(|(name, (_, finding, fix))| {
                (name, warn(format!("for zero-copy AF_XDP: {finding}"), fix))
            }));
        }
        for mut amended in named(amendments) {
            if let Some(check) = diagnosis.checks.iter_mut().find(|each| each.name == amended.name)
            {
                // What stops the offload path too is still a failure.
                if check.status == Status::Fail {
                    amended.status = Status::Fail;
                }
                *check = amended;
            }
        }
        if best == Datapath::Xdp {
            // `setcap` replaces a program's capabilities, so a shorter list would undo the other fix.
            let firewall = diagnosis.checks.iter_mut().find(|check| check.name == "firewall");
            if let Some(fix) = firewall.and_then(|check| check.fix.as_mut()) {
                *fix = self.capabilities().2.unwrap_or_else(|| fix.clone());
            }
        }
        diagnosis
    }

    fn findings(&self) -> impl Iterator<Item = (&'static str, Finding)> {
        let findings = [
            ("kernel", self.kernel()),
            ("link", self.facts.link()),
            ("address", self.facts.address()),
            ("driver", self.driver()),
            ("zero-copy", self.zero_copy()),
            ("queues", self.queues()),
            ("rx-ring", self.facts.ring()),
            ("mtu", self.mtu()),
            ("offloads", self.offloads()),
        ];
        findings.into_iter().chain(self.obstacles())
    }

    /// What can keep this process from the zero-copy that a NIC offers.
    fn obstacles(&self) -> [(&'static str, Finding); 3] {
        [
            ("locked-memory", self.locked_memory()),
            ("capabilities", self.capabilities()),
            ("xdp-program", self.other_program()),
        ]
    }

    fn outlook(&self) -> &'static str {
        let survey = &self.survey;
        let at_this_mtu = |declared: Option<bool>, with_chains: bool| {
            declared.map(|declared| declared && (with_chains || !survey.multi_buffer))
        };
        let native = at_this_mtu(survey.native, survey.native_multi_buffer);
        match (native, at_this_mtu(survey.zero_copy, survey.zero_copy_multi_buffer)) {
            (Some(true), _) if survey.doubtful_mtu => {
                "on AF_XDP, in a mode that only starting it will tell"
            }
            (Some(true), Some(true)) => "with native XDP and zero-copy, the fastest mode",
            (Some(true), _) => "with native XDP in copy mode, where the kernel copies each frame",
            (Some(false), _) => "with generic XDP in copy mode, the slowest",
            (None, _) => "on AF_XDP, in a mode that only starting it will tell",
        }
    }

    fn unused_zero_copy(&self) -> Finding {
        if self.survey.offers_zero_copy() {
            ok("in this driver, but only for AF_XDP")
        } else if self.survey.has_af_xdp == Some(false) {
            ok("this kernel lacks AF_XDP; the offload path does without")
        } else if self.survey.zero_copy == Some(true) {
            ok(format!("in this driver, but not sure to work at MTU {}", self.facts.interface.mtu))
        } else {
            ok("not declared by this driver; the offload path does without")
        }
    }

    fn kernel(&self) -> Finding {
        match self.facts.kernel() {
            (Status::Ok, linux, _) if self.survey.has_af_xdp == Some(false) => {
                fail(format!("{linux} lacks AF_XDP; install one with CONFIG_XDP_SOCKETS"), None)
            }
            finding => finding,
        }
    }

    fn driver(&self) -> Finding {
        let driver = self.facts.driver();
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
            self.facts.interface.receive_queues
        ))
    }

    fn mtu(&self) -> Finding {
        let (mtu, survey) = (self.facts.interface.mtu, &self.survey);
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
        warn(
            format!("{mtu}, {drawback}"),
            format!("ip link set dev {} mtu 1500", self.facts.name()),
        )
    }

    fn offloads(&self) -> Finding {
        let name = self.facts.name();
        if self.facts.is_veth() {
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
        let cure = match self.facts.in_user_namespace {
            true => "AF_XDP needs them outside any user namespace",
            false => "run as root, or grant them",
        };
        fail(
            format!("{missing} missing; {cure}"),
            self.facts.setcap("cap_net_raw,cap_net_admin,cap_bpf,cap_perfmon,cap_ipc_lock"),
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
                self.facts.name()
            ),
        )
    }
}

#[cfg(test)]
mod tests;
