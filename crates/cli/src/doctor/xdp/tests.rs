//! No NIC with zero-copy is at hand, so a veth's facts are edited into one's.

use longhaul_testbed::{INTERFACE, Network, require_root};

use super::super::check::Check;
use super::super::offload::Offload;
use super::*;

fn nic() -> (Facts, Survey) {
    let (mut facts, mut survey) = Network::pair().left.run(|| {
        let facts = Facts::of(INTERFACE).unwrap();
        let survey = Survey::of(&facts.interface).unwrap();
        (facts, survey)
    });
    (facts.driver, facts.program) = (Some("ice".into()), "/my tools/longhaul".into());
    (survey.driver, survey.native, survey.zero_copy) = (Some("ice".into()), Some(true), Some(true));
    (facts, survey)
}

fn diagnose(facts: &Facts, survey: &Survey, asked: Datapath) -> Diagnosis {
    Xdp { facts, survey: survey.clone() }.choose(asked, Offload::survey(facts).unwrap().diagnose())
}

fn check<'a>(diagnosis: &'a Diagnosis, name: &str) -> &'a Check {
    diagnosis.checks.iter().find(|check| check.name == name).unwrap()
}

#[test]
fn what_keeps_a_nic_from_zero_copy_is_a_warning_with_its_fix() {
    require_root!();
    let (facts, clear) = nic();
    let diagnosis = diagnose(&facts, &clear, Datapath::Auto);
    assert_eq!([diagnosis.datapath, diagnosis.best], [Datapath::Xdp; 2]);

    let with = |edit: fn(&mut Survey)| {
        let mut survey = clear.clone();
        edit(&mut survey);
        survey
    };
    for (name, fix, mut survey) in [
        ("xdp-program", "xdpdrv off", with(|survey| survey.program = Some(7))),
        ("locked-memory", "prlimit", with(|survey| survey.locked_memory_limit = Some(65_536))),
        ("capabilities", "cap_bpf", with(|it| it.missing_capabilities = Some("CAP_BPF".into()))),
    ] {
        let auto = diagnose(&facts, &survey, Datapath::Auto);
        assert_eq!([auto.datapath, auto.best], [Datapath::Offload, Datapath::Xdp]);
        assert!(auto.works() && check(&auto, name).fix.as_ref().unwrap().contains(fix));
        assert_eq!(check(&auto, name).status, Status::Warn);
        let status = |survey: &Survey, asked| check(&diagnose(&facts, survey, asked), name).status;
        assert_eq!(status(&survey, Datapath::Xdp), Status::Fail);
        assert_eq!(status(&survey, Datapath::Offload), Status::Ok);

        // Then the fix would gain nothing.
        survey.doubtful_mtu = true;
        assert_eq!(status(&survey, Datapath::Auto), Status::Ok);
        assert_eq!(diagnose(&facts, &survey, Datapath::Auto).best, Datapath::Offload);
    }
}

#[test]
fn a_physical_nic_gets_its_speed_and_its_fixes() {
    require_root!();
    let (mut facts, mut survey) = nic();
    (facts.speed_bps, facts.receive_ring) = (Some(25_000_000_000), Some([512, 8160]));
    (survey.large_receive, survey.missing_capabilities) = (Some(true), Some("CAP_BPF".into()));
    (facts.interface.mtu, survey.usable_mtu, facts.kernel) = (9000, 3826, "5.4.0-9".into());

    let diagnosis = diagnose(&facts, &survey, Datapath::Xdp);
    let outlook = super::super::outlook(&facts, &diagnosis);
    assert!(outlook.contains("zero-copy, the fastest mode, at up to 25"), "{outlook}");
    let found = |name| check(&diagnosis, name);
    let fix = |name| found(name).fix.as_deref().unwrap();
    assert_eq!(fix("rx-ring"), "ethtool -G eth0 rx 2048");
    assert_eq!(fix("offloads"), "ethtool -K eth0 lro off");
    assert_eq!(fix("mtu"), "ip link set dev eth0 mtu 1500");
    assert!(fix("capabilities").ends_with("+ep '/my tools/longhaul'"));
    assert_eq!([found("kernel").status, found("zero-copy").status], [Status::Fail, Status::Ok]);
    assert!(found("mtu").finding.contains("3826 is used, because multi-buffer frames need"));

    let mut xdp = Xdp { facts: &facts, survey };
    (xdp.survey.umem_bytes, xdp.survey.copy_mode_umem_bytes) = (64 << 20, 32 << 20);
    for (mebibytes, status) in [(31, Status::Fail), (40, Status::Warn), (64, Status::Ok)] {
        xdp.survey.locked_memory_limit = Some(mebibytes << 20);
        assert_eq!(xdp.locked_memory().0, status);
    }

    (xdp.survey.usable_mtu, xdp.survey.doubtful_mtu) = (9000, true);
    assert!(xdp.mtu().1.contains("some drivers have only generic XDP"));
    assert!(xdp.outlook().contains("only starting it will tell"));

    (xdp.survey.doubtful_mtu, xdp.survey.multi_buffer) = (false, true);
    for (native, zero_copy, status, words) in [
        (false, false, Status::Warn, "generic XDP"),
        (true, false, Status::Warn, "copy mode"),
        (true, true, Status::Ok, "zero-copy"),
    ] {
        (xdp.survey.native_multi_buffer, xdp.survey.zero_copy_multi_buffer) = (native, zero_copy);
        let (found, finding, _) = xdp.mtu();
        assert!(found == status && finding.contains(words) == (status == Status::Warn));
        assert!(xdp.outlook().contains(words));
    }
}
