use crate::{Place, json, number, text};

const PATH: &str = "lab dumbbell --rate 20Mbit --rtt 20ms --duration 6s";

#[test]
fn json_has_the_promised_fields() {
    let flows = "--flows htcp(rtt_scaling=off,adaptive_backoff=off):2,cubic";
    let result = json(&Place::new().run(&format!("{PATH} --buffer 128pkt {flows} --json")));
    assert_eq!((number(&result["format"]), number(&result["warmup_s"])), (1.0, 1.0));
    assert!((0.95..=1.0).contains(&number(&result["utilization"])));
    assert!((0.34..=1.0).contains(&number(&result["jain"])));
    assert!((9000..=10_100).contains(&result["packets"].as_u64().unwrap()));
    let flows = result["flows"].as_array().unwrap();
    assert_eq!(
        flows.iter().map(|flow| &flow["cc"].as_str().unwrap()[..4]).collect::<Vec<_>>(),
        ["htcp", "htcp", "cubi"]
    );
    let goodput: f64 = flows.iter().map(|flow| number(&flow["goodput_bps"])).sum();
    assert!((18e6..20.5e6).contains(&goodput), "{goodput}");
    assert!(flows.iter().map(|flow| flow["retransmits"].as_u64().unwrap()).sum::<u64>() > 0);
}

#[test]
fn loss_mtu_marking_and_seed_take_effect() {
    let place = Place::new();
    let run = |flags: &str| json(&place.run(&format!("{PATH} --json {flags}")));
    assert!((0.01..0.03).contains(&number(&run("--loss 2%")["loss_rate"])));
    assert!(number(&run("--mtu 9000")["packets"]) < 1700.0);
    let marking = run("--ecn-threshold 10pkt --buffer 8MB");
    assert!(number(&marking["channels"][0]["marked"]) > 0.0);
    assert_eq!(marking["flows"][0]["retransmits"], 0);
    assert_eq!(run("--loss 1e-3 --seed 7"), run("--loss 1e-3 --seed 7"));
    assert_ne!(run("--loss 1e-3 --seed 7")["packets"], run("--loss 1e-3 --seed 8")["packets"]);
}

#[test]
fn without_json_there_is_a_table() {
    let table =
        text(&Place::new().run(&format!("{PATH} --flows reno --seeds 2 --loss 1e-3")).stdout);
    assert!(
        ["Utilisation", "reno", "Mb/s", "±"].iter().all(|word| table.contains(word)),
        "{table}"
    );
}

#[test]
fn refusals_name_the_flag_and_the_cure() {
    for (flags, start, cure) in [
        ("--rate 100 --rtt 1ms", "--rate", "has no unit"),
        ("--rate 1G --rtt 1ms", "--rate", "ambiguous"),
        ("--rate 1Gbit --rtt -1ms", "--rtt", "negative"),
        ("--rate 1Gbit --rtt 1ms --buffer 100", "--buffer", "128pkt"),
        ("--rate 1Gbit --rtt 1ms --ecn-threshold 20", "--ecn-threshold", "128pkt"),
        ("--rate 1Gbit --rtt 1ms --flows reno,cubik", "--flows", "cubic"),
        ("--rate 1Gbit --rtt 1ms --flows reno:0", "--flows", "1 or more"),
        ("--rate 1Gbit --rtt 1ms --flows reno:9999999", "--flows", "200000"),
        ("--rate 1Gbit --rtt 1ms --duration 5s --warmup 5s", "--warmup", "shorten"),
        ("--rate 1Gbit --rtt 1ms --loss 1", "--loss", "write 1%"),
        ("--rate 1Gbit --rtt 0", "--buffer", "one packet"),
        ("--rate 10Tbit --rtt 10s", "buffer", "limit"),
    ] {
        let message = Place::new().refusal(&format!("lab dumbbell {flags}"));
        assert!(message.contains(&format!("{start}: ")) && message.contains(cure), "{message}");
    }
}
