//! A connection's caps on its rate and on its segment size.

use crate::harness::*;

/// Two segments, in packets of 1,040 bytes, take 10 ms.
const CAP: u64 = 2 * 1040 * 8 * 100;

fn capped() -> Script {
    let mut tcp = Script::established(config(|c| c.max_rate = Some(CAP)));
    tcp.write(PLENTY);
    tcp.expect("0..2000");
    tcp
}

fn set_max_rate(tcp: &mut Script, max_rate: Option<u64>) {
    let now = tcp.now;
    tcp.act(|connection| connection.set_max_rate(now, max_rate));
}

#[test]
fn the_cap_counts_headers_and_holds_for_the_initial_window_and_without_pacing() {
    let mut tcp = capped();
    tcp.expect_after(10, "2000..4000");
    tcp.expect_after(10, "4000..6000");
    assert_eq!(tcp.connection.info().pacing_rate_bps, Some(1_600_000.0));
}

#[test]
fn acknowledgments_pass_and_a_fast_retransmit_is_paid_for_afterwards() {
    let mut tcp = capped();
    tcp.expect_after(10, "2000..4000");
    tcp.exchange("FIN", "ack=1");
    tcp.exchange("sack=1000..4000", "0..1000");
    tcp.expect_after(15, "4000..5000");
}

#[test]
fn a_new_cap_applies_to_the_gap_that_has_begun() {
    let mut tcp = capped();
    tcp.wait(2);
    set_max_rate(&mut tcp, Some(2 * CAP));
    tcp.expect_after(4, "2000..4000");
    set_max_rate(&mut tcp, Some(CAP / 2));
    tcp.expect_after(20, "4000..6000");
    set_max_rate(&mut tcp, None);
    tcp.expect("6000..10000");
}

#[test]
fn a_running_connection_can_be_given_a_cap() {
    let mut tcp = Script::established(plain());
    tcp.fill_window();
    set_max_rate(&mut tcp, Some(CAP));
    tcp.exchange("ack=10000", "10000..12000");
    tcp.expect_after(10, "12000..14000");
}

#[test]
fn a_fin_does_not_wait_for_the_cap() {
    let mut tcp = Script::established(config(|c| c.max_rate = Some(CAP)));
    tcp.write(2000);
    tcp.expect("0..2000");
    tcp.shutdown();
    tcp.expect("seq=2000 FIN");
}

#[test]
fn the_segment_size_is_capped_in_the_syn_and_in_what_is_sent() {
    let capped = |size| setup(config(|c| c.max_segment_size = Some(size)));
    let mut tcp = Script::connect(capped(600));
    tcp.expect("SYN mss=600");
    tcp.exchange("SYN ack=0 mss=1460", "ack=0");
    tcp.write(1200);
    tcp.expect("0..600; 600..1200");

    Script::accept(capped(600), "SYN mss=1460").expect("SYN mss=600");
    Script::connect(capped(9000)).expect("SYN mss=1460");
}
