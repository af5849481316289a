//! Small files that ask for a great deal.

use super::*;

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    format!("[{}]", (1..=count).map(item).collect::<Vec<_>>().join(", "))
}

#[test]
fn values_cannot_multiply_without_bound() {
    let sweep = |key| format!("sweep.{key} = ['{}']", "x".repeat(150_000));
    let in_text = format!("{BASE}name = '{}'", "$a".repeat(30_000));
    assert_refused(&format!("{}\n{in_text}", sweep("a")), "flow.1.name", "64 MiB");
    let flows = |flow: &str| format!("format = 1\nflow = {}\n", list(30_000, |_| flow.into()));
    assert_refused(&(flows("{}") + &sweep("flow.name")), "sweep.flow.name", "64 MiB");
    let error = parse(&(flows("{ name = '$a' }") + &sweep("a"))).map(drop).unwrap_err();
    assert!(error.message.contains("64 MiB"), "{error}");
}

/// No point is valid, so the limit can only be found before any is read.
#[test]
fn runs_are_counted_before_any_point_is_read() {
    let sweep = format!("sweep.seed = {}", list(1000, |seed| seed.to_string()));
    for seeds in ["seeds = 101", "sweep.seeds = [1, 100]", "seeds = '10$n'\nsweep.n = [1]"] {
        assert_refused(&format!("format = 1\n{seeds}\n{sweep}"), "seeds", "100000 runs");
    }
    let replaced = format!("seeds = '$n'\nsweep.n = [100000, 99999]\n{BASE}");
    assert_eq!(parse_with(&replaced, "seeds=3").unwrap().runs(), 6);
}

/// The third point is not valid, so the limit can only be found before it.
#[test]
fn the_size_of_a_sweep_is_judged_from_its_ends() {
    let seeds = list(50_000, |seed| if seed == 2 { "'bad'".into() } else { seed.to_string() });
    let network = "multi_hop = { rate = '1Gbit', rtt = '1s', hops = 100 }";
    let text = format!("format = 1\n{network}\nflow = [{{}}]\nsweep.seed = {seeds}");
    assert_refused(&text, "sweep.seed", "1 GiB");
}

#[test]
fn subflows_count() {
    for cc in ["reno(subflows=16)", "dmctcp(channels=16,sync=0.5)"] {
        let flows = |count| format!("{}count = {count}", BASE.replace("reno", cc));
        assert_refused(&flows(100_000), "flow.1.count", "subflows to 1600000");
        parse(&flows(25_000)).unwrap();
    }
}

#[test]
fn a_list_is_refused_by_its_length_before_it_is_read() {
    let hops = list(10_001, |_| "{}".into());
    assert_refused(
        &format!("format = 1\nmulti_hop.hops = {hops}"),
        "multi_hop.hops",
        "10000 links",
    );
    let flows = list(200_001, |_| "0".into());
    assert_refused(&format!("format = 1\nflow = {flows}"), "flow", "200000 connections");
}

#[test]
fn web_groups_count_what_they_can_open() {
    let groups = |web: &str| {
        let flows = list(240, |_| format!("{{ web = {{ {web} }} }}"));
        format!("format = 1\ndumbbell = {{ rate = '1Gbit', rtt = '9ms' }}\nflow = {flows}")
    };
    parse(&groups("arrivals_per_second = 10")).unwrap();
    assert_refused(&groups("arrivals_per_second = 1000"), "flow.21.web", "lower `max_active`");
    parse(&groups("arrivals_per_second = 1000, max_active = 800")).unwrap();
}

#[test]
fn routes_cannot_grow_with_the_square_of_the_file() {
    let flows = list(1100, |flow| format!("{{ from = 'r{flow}' }}"));
    let network = "multi_hop = { rate = '1Gbit', rtt = '1s', hops = 10000 }";
    assert_refused(
        &format!("format = 1\n{network}\nflow = {flows}"),
        "flow.1056",
        "10000000 links",
    );
}

#[test]
fn limits_have_units() {
    assert_refused(&format!("{BASE}rtt = '512min'"), "flow.1.rtt", "is 512min; expected 0s to 60s");
    assert_refused(
        &format!("duration = '800h'\n{BASE}"),
        "duration",
        "is 800h; expected 1µs to 720h",
    );
    assert_refused(&format!("{BASE}tcp.max_burst = 0"), "flow.1.tcp.max_burst", "65535 segments");
    assert_refused(&format!("{BASE}tcp.max_rate = \"1bit\""), "flow.1.tcp.max_rate", "1 kbit/s");
    let segment_size = |size| format!("{BASE}tcp.max_segment_size = {size}");
    assert_refused(&segment_size(63), "flow.1.tcp.max_segment_size", "64 to 65535 bytes");
    assert_refused(&segment_size(70_000), "flow.1.tcp.max_segment_size", "at most 65535");
}

/// No text is TOML to its end, so the limits can only be found before it is parsed.
#[test]
fn entries_and_tables_are_counted_before_parsing() {
    let links = list(10_001, |_| "{ a.b = 1.5, c = [{}] }\n".into());
    for (text, key, words) in [
        (format!("link = {links}"), "link", "has 10001 entries"),
        ("[[link]]\n[link.reverse]\n".repeat(10_001), "link", "has 10001 entries"),
        (format!("[multi_hop]\n'hops' = {links}"), "multi_hop.hops", "has 10001 entries"),
        (format!("multi_hop = {{ a = 1, hops = {links} }}"), "multi_hop.hops", "has 10001 entries"),
        (format!("flow = {}", list(200_001, |_| "{count=2}".into())), "flow", "has 200001 entries"),
        (format!("x = {}", list(200_000, |_| "{a.b.c=1.5}".into())), "", "has 600000 tables"),
    ] {
        assert_refused(&format!("{text}\n?"), key, words);
    }
}

#[test]
fn the_densest_settings_and_flows_that_are_off_pass_the_count() {
    for flow in ["{tcp.keepalive.idle=1},", "{count=0},", "{enabled='$on'},", "'{a.b.c.d}',"] {
        let flows = flow.repeat(MOST_BYTES as usize / flow.len());
        assert_eq!(census::check(&format!("flow = [{flows}]")), Ok(()));
    }
}
