//! Peers and middleboxes that Linux or FreeBSD make allowances for.
//!
//! The peer's clock reads zero at `ts=16`, and ours at `echo=151`.

use longhaul_stack::{Failure, State};

use crate::harness::*;

fn connecting() -> Script {
    let mut tcp = Script::connect(setup(plain()));
    tcp.expect("SYN");
    tcp
}

fn stamped() -> Script {
    Script::established_with(plain(), "sackok ts=100")
}

#[test]
fn a_timestamp_of_zero_is_no_reading_of_the_peers_clock() {
    let later = 0x9000_0010_u32 as i32;
    let mut passive = Script::accept(setup(plain()), "SYN ts=16");
    passive.expect("SYN");
    for mut tcp in [passive, Script::established_with(plain(), "ts=16")] {
        tcp.exchange(&format!("0..1000 FIN ack=0 ts={later}"), &format!("ack=1001 echo={later}"));
    }
}

#[test]
fn an_echo_of_zero_is_no_round_trip() {
    let mut tcp = connecting();
    tcp.expect_after(1_000, "SYN");
    tcp.exchange("SYN ack=0 ts=1 echo=151", "ack=0");
    assert_eq!(tcp.connection.latest_rtt(), None);
}

#[test]
fn a_clock_may_step_back_by_one_tick() {
    let mut tcp = stamped();
    tcp.exchange("0..1000 ts=98", "ack=0");
    tcp.exchange("0..1000 FIN ts=99", "ack=1001 echo=100");
}

#[test]
fn an_overtaken_ack_gives_its_sack_blocks_but_not_its_window() {
    let mut tcp = stamped();
    tcp.send_flight(6000);
    tcp.receive("ts=110 win=50000");
    tcp.exchange("ts=105 win=9000 sack=1000..4000", "0..1000");
    assert_eq!(tcp.connection.info().peer_window, 50_000);
    tcp.exchange("ts=-5000 ack=6000", "ack=0");
    assert_eq!(tcp.connection.acknowledged(), 0);
}

#[test]
fn an_ack_that_data_has_overtaken_counts() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(1000);
    tcp.receive("0..1000");
    tcp.exchange("seq=0 ack=1000", "");
    assert_eq!(tcp.connection.acknowledged(), 1000);
}

#[test]
fn a_retransmission_may_bring_a_new_acknowledgment() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(1000);
    tcp.receive("0..1000");
    tcp.exchange("1000..2000", "ack=2000");
    tcp.exchange("0..1000 ack=1000", "ack=2000 sack=0..1000");
    assert_eq!(tcp.connection.acknowledged(), 1000);
}

/// The peer has missed our ACKs, and believes our window closed.
#[test]
fn a_new_acknowledgment_counts_from_as_far_back_as_our_largest_window() {
    let mut tcp = Script::established(config(|c| c.receive_buffer = Some(4000)));
    tcp.send_flight(1000);
    for at in (0..8000).step_by(1000) {
        tcp.receive(&format!("{at}..{}", at + 1000));
        tcp.skip();
        tcp.read(1000);
        tcp.skip();
    }
    tcp.exchange("seq=3990 ack=1000", "ack=8000");
    assert_eq!(tcp.connection.acknowledged(), 0);
    tcp.exchange("seq=4000 ack=1000", "ack=8000");
    assert_eq!(tcp.connection.acknowledged(), 1000);
}

#[test]
fn a_repeated_fin_may_acknowledge_ours() {
    let mut tcp = Script::established(plain());
    tcp.shutdown();
    tcp.expect("FIN");
    tcp.exchange("FIN ack=0", "ack=1");
    tcp.exchange("FIN seq=0 ack=1", "ack=1");
    assert_eq!(tcp.connection.state(), State::TimeWait);
}

/// As macOS sends it.
#[test]
fn a_reset_may_have_the_number_of_the_fin() {
    let mut tcp = Script::established(plain());
    tcp.exchange("FIN", "ack=1");
    tcp.receive("RST seq=-1");
    assert_eq!(tcp.connection.state(), State::CloseWait);
    tcp.receive("RST seq=0");
    assert_eq!(tcp.connection.failure(), Some(Failure::Reset));
}

#[test]
fn a_reset_may_follow_data_beyond_a_gap() {
    let mut tcp = Script::established(plain());
    tcp.exchange("1000..2000", "ack=0");
    tcp.exchange("3000..4000", "ack=0");
    tcp.exchange("RST seq=2000", "ack=0");
    tcp.exchange("RST seq=4000", "");
    assert_eq!(tcp.connection.failure(), Some(Failure::Reset));
}

#[test]
fn a_reset_may_answer_our_last_ack_while_the_next_is_delayed() {
    let mut tcp = Script::established(plain());
    tcp.receive("0..1000");
    tcp.receive("RST seq=500");
    assert_eq!(tcp.connection.state(), State::Established);
    tcp.receive("RST seq=0");
    assert_eq!(tcp.connection.failure(), Some(Failure::Reset));
}

/// A NAT has given the port to another client, whose numbers and clock are lower.
#[test]
fn a_new_client_resets_its_way_out_of_time_wait() {
    let mut tcp = stamped();
    tcp.shutdown();
    tcp.expect("FIN");
    tcp.exchange("FIN ack=1 ts=100", "ack=1");
    tcp.exchange("SYN seq=-5000 ts=50", "seq=1 ack=1");
    tcp.receive("RST seq=2");
    assert_eq!(tcp.connection.state(), State::TimeWait);
    tcp.receive("RST seq=1 -ack");
    assert_eq!((tcp.connection.state(), tcp.connection.failure()), (State::Closed, None));
}

/// RFC 9293, 3.5.1, figure 9.
#[test]
fn a_syn_that_meets_an_old_connection_is_repeated_soon_but_once() {
    let mut tcp = connecting();
    tcp.exchange("ack=5000", "RST seq=5000");
    tcp.expect_after(10, "SYN");
    tcp.exchange("ack=5000", "RST seq=5000");
    tcp.expect_after(1_000, "SYN");
    tcp.write(PLENTY);
    tcp.exchange("SYN ack=0 mss=1000", "0..10000");
}

#[test]
fn an_mss_of_zero_is_as_good_as_none() {
    let mut tcp = connecting();
    tcp.exchange("SYN ack=0 mss=0", "ack=0");
    assert_eq!(tcp.connection.segment_size(), 536);
}

/// Nagle's algorithm holds the second write until the first is acknowledged.
#[test]
fn a_request_in_two_writes_never_waits_for_a_delayed_ack() {
    let mut tcp = Script::established(plain());
    for request in 0..40 {
        let (at, reply) = (200 * request, 50 * request);
        tcp.exchange(&format!("{at}..{} PSH ack={reply}", at + 100), &format!("ack={}", at + 100));
        tcp.receive(&format!("{}..{} PSH", at + 100, at + 200));
        tcp.skip();
        tcp.write(50);
        tcp.expect(&format!("{reply}..{} ack={}", reply + 50, at + 200));
    }
}

#[test]
fn whole_requests_soon_get_their_acks_with_the_replies_until_there_is_a_pause() {
    let (mut tcp, mut acks) = (Script::established(plain()), String::new());
    for at in (0..800).step_by(100) {
        tcp.receive(&format!("{at}..{} PSH", at + 100));
        acks += &tcp.skip();
        tcp.write(100);
        tcp.skip();
        tcp.receive(&format!("ack={}", at + 100));
        tcp.wait(if at == 300 { 2 * RTO } else { 0 });
    }
    assert_eq!(acks, "NN..NN..");
}

/// After a timeout, the peer's cwnd is one segment.
#[test]
fn a_full_segment_after_a_pause_is_acknowledged_at_once() {
    let mut tcp = Script::established(plain());
    tcp.wait(2 * RTO);
    tcp.exchange("0..1000", "ack=1000");
    tcp.exchange("1000..2000", "");
}

/// BSD probes with a byte, and counts it in the sequence number of its ACKs.
#[test]
fn an_ack_may_follow_the_byte_that_probed_our_closed_window() {
    let mut tcp = Script::established(config(|c| c.receive_buffer = Some(2000)));
    tcp.send_flight(1000);
    tcp.receive("0..1000");
    tcp.exchange("1000..2000", "ack=2000 win=0");
    tcp.exchange("2000..2001", "ack=2000 win=0");
    tcp.exchange("seq=2002 ack=1000", "ack=2000");
    assert_eq!(tcp.connection.acknowledged(), 0);
    tcp.exchange("seq=2001 ack=1000 win=500", "");
    assert_eq!(tcp.connection.acknowledged(), 1000);
    tcp.receive("seq=2000 win=9000");
    assert_eq!(tcp.connection.info().peer_window, 9000);
}

/// The client has restarted, or a NAT has given its port to another (RFC 9293, 3.5.1).
#[test]
fn a_new_client_resets_its_way_out_of_a_half_open_handshake() {
    let mut tcp = Script::accept(setup(plain()), "SYN");
    tcp.expect("SYN");
    tcp.exchange("SYN seq=-5000", "ack=0");
    tcp.receive("RST seq=0 -ack");
    assert_eq!(tcp.connection.state(), State::Closed);
}

/// A SYN proxy opens the window only once it has reached the server.
#[test]
fn a_syn_ack_may_have_no_window_and_come_again() {
    let mut tcp = Script::established_with(plain(), "win=0");
    tcp.write(1000);
    tcp.exchange("SYN ack=0", "ack=0");
    tcp.exchange("win=5000", "0..1000");
}

/// As Windows sends it.
#[test]
fn a_keepalive_may_have_a_byte_of_garbage() {
    let mut tcp = Script::established(plain());
    for _ in 0..20 {
        assert_eq!(tcp.receive("-1..0"), None);
        tcp.expect("ack=0 -sack");
    }
}
