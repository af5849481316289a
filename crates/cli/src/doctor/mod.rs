//! `longhaul doctor`

mod checks;

use anyhow::{Result, ensure};
use longhaul_netdev::{Interface, Netlink};
use longhaul_xdp_io::Survey;
use serde_json::json;

use checks::{Check, Facts, Status};

#[derive(clap::Args)]
pub(crate) struct Doctor {
    /// The network interface. Nothing is changed and nothing is sent.
    #[arg(value_name = "IF")]
    interface: String,
    /// Print the findings as one JSON object.
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub(crate) fn run(self) -> Result<()> {
        let interface = Interface::by_name(&self.interface)?;
        let addresses = Netlink::open()?.addresses(&interface)?;
        let program = std::env::current_exe().unwrap_or_else(|_| "PROGRAM".into());
        let facts = Facts { survey: Survey::of(&interface)?, interface, addresses, program };
        let checks = facts.checks();
        let works = checks.iter().all(|check| check.status != Status::Fail);
        let verdict = if works { facts.outlook() } else { "it will not work as it is".into() };
        if self.json {
            let report = json!({
                "version": 1,
                "interface": self.interface,
                "works": works,
                "verdict": verdict,
                "kernel": facts.survey.kernel,
                "driver": facts.survey.driver,
                "native_xdp": facts.survey.native,
                "zero_copy": facts.survey.zero_copy,
                "speed_bps": facts.survey.speed_bps,
                "queues": facts.interface.receive_queues,
                "mtu": facts.interface.mtu,
                "checks": checks,
            });
            crate::print(&format!("{report:#}\n"))?;
        } else {
            let lines: String = checks.iter().map(lines).collect();
            crate::print(&format!("{lines}\n{}: {verdict}.\n", self.interface))?;
        }
        ensure!(works, "{} is not ready; apply the fix of each check that fails", self.interface);
        Ok(())
    }
}

fn lines(Check { name, status, finding, fix }: &Check) -> String {
    let status = match status {
        Status::Ok => "ok",
        Status::Warn => "warn",
        Status::Fail => "FAIL",
    };
    let fix = fix.as_ref().map_or_else(String::new, |fix| format!("{:20}fix: {fix}\n", ""));
    format!("{status:<6}{name:<14}{finding}\n{fix}")
}
