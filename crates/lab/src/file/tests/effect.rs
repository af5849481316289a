//! Settings that do not do what they seem to.

use super::*;

const NETWORK: &str = "format = 1\ndumbbell = { rate = '10Mbit', rtt = '20ms' }\n";

#[test]
fn a_path_changes_every_flow_of_that_name() {
    let flows = "flow = [{ name = 'bulk' }, { name = 'other' }, { name = 'bulk' }]";
    let Scenario { workloads, .. } =
        scenario(&format!("{NETWORK}{flows}\nsweep.flow.bulk.cc = ['reno']"));
    assert!(workloads.iter().map(Workload::protocol).eq(["reno", "cubic", "reno"]));
}

#[test]
fn a_path_finds_a_flow_by_the_name_that_an_earlier_one_gave() {
    let sweep = "[sweep]\n'flow.1.name' = 'new'\n'flow.new.cc' = 'reno'";
    let Scenario { workloads, .. } = scenario(&format!("{NETWORK}flow = [{{}}, {{}}]\n{sweep}"));
    assert!(workloads.iter().map(Workload::protocol).eq(["reno", "cubic"]));
}

#[test]
fn a_key_that_changes_nothing_is_refused_as_a_setting_and_marked_in_a_file() {
    let flows = |flows: &str| format!("{NETWORK}flow = [{flows}]\n");
    let hops = |hops: &str| {
        format!("format = 1\nflow = [{{}}]\nmulti_hop = {{ rtt = '20ms', hops = [{hops}] }}\n")
    };
    let sized = |flow| flows(flow).replace("rtt = '20ms'", "rtt = '20ms', buffer = '9pkt'");
    let spur = |flow| flows(flow) + "link = [{ from = 'right', to = 'far', rate = '1Gbit' }]\n";
    let host = |name| hops("{ rate = '1Mbit' }, { rate = '1Mbit' }") + "host.name = " + name + "\n";
    for (setting, without_effect, with_effect) in [
        ("tcp.cc=reno", flows("{ cc = 'cubic' }"), flows("{ cc = 'cubic' }, {}")),
        ("tcp.sack=off", flows("{ udp.rate = '1Mbit' }"), flows("{ sender.sack = true }")),
        ("flow.cc=reno", flows("{ tcp.cc = 'bbr' }"), flows("{ cc = 'reno' }")),
        (
            "flow.tcp.ecn=on",
            flows("{ sender.ecn = false, receiver.ecn = false }"),
            flows("{ receiver.ecn = false }"),
        ),
        ("tcp.cc=bbr", flows("{ sender.cc = 'reno' }"), flows("{ receiver.cc = 'reno' }")),
        ("flow.cc=bbr", flows("{ sender = { cc = 'dctcp' } }"), flows("{}")),
        ("flow.cc=dctcp", flows("{ sender.cc = 'reno' }"), flows("{ sender.cc = 'dctcp' }")),
        ("flow.receiver.cc=reno", flows("{}"), flows("{ cc = 'dctcp' }")),
        ("tcp.initial_window=4", flows("{ sender.initial_window = 2 }"), flows("{}")),
        ("tcp.ack_delay=0", flows("{ receiver.ack_delay = '1ms' }"), flows("{}")),
        ("tcp.ecn=on", flows("{ cc = 'dctcp' }"), flows("{ sender.cc = 'dctcp' }")),
        ("tcp.ecn=on", flows("{ tcp.accurate_ecn = true }"), flows("{}")),
        ("tcp.mptcp=on", flows("{ cc = 'dmctcp(channels=3)' }"), flows("{}")),
        ("tcp.mptcp_checksums=on", flows("{}"), flows("{ cc = 'lia' }")),
        ("tcp.pacing=on", flows("{ cc = 'bbr' }, { cc = 'fast' }"), flows("{ cc = 'bbr1' }")),
        ("flow.2.cc=reno", flows("{}, { count = 0 }"), flows("{}, {}")),
        ("flow.stagger=1s", flows("{}"), flows("{ count = 2 }")),
        ("dumbbell.rtt=9ms", sized("{ rtt = '5ms' }"), flows("{ rtt = '5ms' }")),
        ("dumbbell.bdp_rtt=9ms", sized("{}"), flows("{}")),
        ("multi_hop.rate=9Mbit", hops("{ rate = '1Mbit' }"), hops("{ rate = '1Mbit' }, {}")),
        ("link.loss=1%", spur("{}"), spur("{ to = 'far' }")),
        ("host.jitter=1ms", host("'r1'"), host("'left'")),
    ] {
        let error = parse_with(&without_effect, setting).map(drop).expect_err(setting);
        assert!(error.message.contains("changes nothing"), "{error}");
        assert_eq!(parse_with(&with_effect, setting).unwrap().warnings, []);

        let (key, value) = setting.split_once('=').unwrap();
        let stored = parse(&format!("{without_effect}sweep.{key} = ['{value}']")).unwrap();
        assert_eq!(stored.points[0].values, [format!("{value} (no effect)")]);
        assert_eq!(stored.warnings[0].key, format!("sweep.{key}"));
    }
}

#[test]
fn a_variable_counts_if_it_matters_at_any_point() {
    let text = format!(
        "{NETWORK}flow = [{{}}, {{ cc = '$cc', enabled = '$on' }}]\n\
         sweep = {{ cc = ['reno', 'bbr'], on = [false, true] }}"
    );
    assert_eq!(parse(&text).unwrap().warnings, []);
    for setting in ["on=false", "flow.cc=htcp"] {
        let experiment = parse_with(&text, setting).unwrap();
        assert_eq!(experiment.points[0].values[0], "reno (no effect)");
    }
}

#[test]
fn a_bare_loss_of_one_is_refused_as_a_setting_and_named_in_a_file() {
    let file =
        |loss: &str| format!("{NETWORK}flow = [{{}}]").replace("' }", &format!("', {loss} }}"));
    for (loss, key) in
        [("loss = 1", "dumbbell.loss"), ("reverse.loss = 1.0", "dumbbell.reverse.loss")]
    {
        let warnings = parse(&file(loss)).unwrap().warnings;
        assert!(warnings[0].key == key && warnings[0].message.contains("taken as 100%"));
    }
    assert_eq!(scenario(&file("loss = 1")).links[0].forward.loss, Loss::Random(1.0));
    assert_eq!(parse(&file("loss = '100%'")).unwrap().warnings, []);
    let error = parse_with(&file("loss = 0"), "dumbbell.loss=1").unwrap_err();
    assert!(error.message.contains("write 1%"), "{error}");
}

#[test]
fn a_buffer_that_no_delay_leaves_at_one_packet_is_named() {
    let warnings = |link: &str, flow: &str| {
        let link = format!("{{ from = 'left', to = 'right', rate = '1Gbit', {link} }}");
        parse(&format!("format = 1\nlink = [{link}]\nflow = [{{ {flow} }}]")).unwrap().warnings
    };
    let named = warnings("", "")[0].to_string();
    assert!(named.starts_with("test.toml:2: `link.1`") && named.contains("no `delay`"), "{named}");
    for (link, flow) in [("delay = '1ms'", ""), ("buffer = '1pkt'", ""), ("", "rtt = '2ms'")] {
        assert_eq!(warnings(link, flow), []);
    }
}

#[test]
fn a_receiver_has_no_use_for_what_governs_sending() {
    let text = format!("{NETWORK}flow = [{{}}]\nsweep.flow.receiver.initial_window = [2, 4]");
    assert_eq!(parse(&text).unwrap().points[1].values, ["4 (no effect)"]);
}

#[test]
fn a_value_that_the_stack_overrides_is_named() {
    for (key, values, flow, cause) in [
        ("ecn", "false, true", "cc = 'dctcp'", "dctcp always asks for ECN"),
        ("mptcp", "false, true", "cc = 'dmctcp(channels=3)'", "always asks for MPTCP"),
        ("mptcp", "false, true", "sender.mptcp = true", "receiver always agrees"),
        ("pacing", "false, true", "cc = 'bbr'", "bbr paces itself"),
        ("loss_detection", "'rack-tlp', 'sack'", "receiver.sack = false", "without `sack`"),
        ("loss_detection", "'rack-tlp', 'sack'", "cc = 'tahoe'", "tahoe chooses its own"),
    ] {
        let file = format!("{NETWORK}flow = [{{ {flow} }}]\n");
        let swept = parse(&format!("{file}sweep.tcp.{key} = [{values}]")).unwrap();
        assert!(swept.points.iter().all(|it| it.values[0].ends_with("(no effect)")), "{flow}");

        let setting = format!("tcp.{key} = {}", values.split(',').next().unwrap());
        let warnings = parse(&format!("{file}{setting}")).unwrap().warnings;
        assert_eq!(warnings[0].key, format!("tcp.{key}"));
        assert!(warnings[0].message.contains(cause), "{}", warnings[0]);
        assert_eq!(parse(&format!("{NETWORK}flow = [{{}}]\n{setting}")).unwrap().warnings, []);
    }
    let unpaced = parse(&format!("{NETWORK}flow = [{{ cc = 'bbr1', tcp.pacing = false }}]"));
    assert_eq!(unpaced.unwrap().warnings[0].key, "flow.1.tcp.pacing");
    let without_sack = format!("{NETWORK}flow = [{{ tcp.sack = false }}]");
    assert_eq!(parse_with(&without_sack, "tcp.loss_detection=reno").unwrap().warnings, []);
}
