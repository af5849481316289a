//! The handshake and its options (RFC 9293, 3.5).

use std::time::Duration;

use longhaul_stack::{Failure, Span, State};

use crate::harness::*;

fn connecting() -> Script {
    let mut tcp = Script::connect(setup(plain()));
    tcp.expect("SYN seq=-1 -ack");
    tcp
}

fn accepting() -> Script {
    let mut tcp = Script::accept(setup(plain()), "SYN mss=1000");
    tcp.expect("SYN seq=-1 ack=0");
    tcp
}

/// RFC 9293, 3.5, figure 6.
#[test]
fn an_active_open_offers_every_option_and_holds_data_back() {
    let mut tcp = Script::connect(setup(plain()));
    tcp.expect("SYN seq=-1 -ack win=65535 mss=1460 wscale=14 sackok ts=0");
    tcp.write(1000);
    tcp.exchange("SYN ack=0 mss=1000", "0..1000 ack=0 -ts");
    assert_eq!(tcp.connection.state(), State::Established);
}

/// RFC 7323, 2.2 and 3.2; RFC 2018, 2.
#[test]
fn a_passive_open_answers_only_the_options_offered() {
    Script::accept(setup(plain()), "SYN").expect("SYN ack=0 mss=1460 -wscale -sackok -ts");
    Script::accept(setup(plain()), "SYN wscale=2 sackok ts=7")
        .expect("SYN ack=0 wscale=14 sackok echo=7");
}

#[test]
fn options_that_are_turned_off_are_neither_offered_nor_accepted() {
    let bare = config(|c| (c.sack, c.timestamps, c.window_scaling) = (false, false, false));
    Script::connect(setup(bare.clone())).expect("SYN -wscale -sackok -ts");
    Script::accept(setup(bare), "SYN wscale=2 sackok ts=7").expect("SYN -wscale -sackok -ts");
}

/// RFC 9293, 3.10.7.4.
#[test]
fn data_and_a_fin_may_complete_the_handshake() {
    let mut tcp = accepting();
    assert_eq!(tcp.connection.state(), State::SynReceived);
    tcp.exchange("0..500 FIN ack=0", "ack=501");
    assert_eq!((tcp.connection.state(), tcp.connection.received()), (State::CloseWait, 500));
}

/// RFC 9293, 3.5, figure 7.
#[test]
fn both_sides_open_at_once() {
    let mut tcp = connecting();
    tcp.exchange("SYN", "SYN seq=-1 ack=0");
    assert_eq!(tcp.connection.state(), State::SynReceived);
    tcp.exchange("SYN ack=0", "seq=0 ack=0");
    assert_eq!(tcp.connection.state(), State::Established);
}

/// RFC 9293, 3.10.7.3.
#[test]
fn a_syn_ack_that_does_not_match_the_syn_is_reset() {
    let mut tcp = connecting();
    tcp.exchange("SYN ack=-1", "RST seq=-1 -ack");
    tcp.exchange("SYN ack=1", "RST seq=1 -ack");
    tcp.exchange("ack=0", "");
    assert_eq!(tcp.connection.state(), State::SynSent);
    tcp.exchange("SYN ack=0", "ack=0");
}

/// RFC 9293, 3.10.7.3.
#[test]
fn only_a_reset_that_acknowledges_the_syn_refuses_it() {
    let mut tcp = connecting();
    tcp.receive("RST -ack");
    tcp.receive("RST ack=5");
    assert_eq!(tcp.connection.state(), State::SynSent);
    tcp.receive("RST ack=0");
    assert_eq!(tcp.connection.failure(), Some(Failure::Refused));
}

/// RFC 9293, 3.10.7.4.
#[test]
fn a_wrong_final_ack_is_reset_and_the_handshake_goes_on() {
    let mut tcp = accepting();
    tcp.exchange("ack=7", "RST seq=7");
    tcp.receive("ack=0");
    assert_eq!(tcp.connection.state(), State::Established);
}

/// RFC 9293, 3.5, figure 8.
#[test]
fn an_old_duplicate_syn_is_cleared_by_the_peers_reset() {
    let mut tcp = accepting();
    tcp.receive("RST seq=0 -ack");
    assert_eq!(tcp.connection.state(), State::Closed);
}

#[test]
fn a_lost_syn_ack_is_repeated_by_the_timer_and_on_request() {
    let mut tcp = accepting();
    tcp.expect_after(1_000, "SYN ack=0");
    tcp.wait(10);
    tcp.exchange("SYN mss=1000", "SYN ack=0");
}

#[test]
fn a_lost_final_ack_is_repeated_when_the_syn_ack_comes_again() {
    Script::established(plain()).exchange("SYN ack=0", "seq=0 ack=0");
}

/// RFC 6298, 2.1 and 5.5; RFC 9293, 3.8.3.
#[test]
fn an_unanswered_syn_backs_off_and_gives_up_after_three_minutes() {
    let mut tcp = connecting();
    for seconds in [1, 2, 4, 8, 16, 32, 60] {
        tcp.expect_after(seconds * 1_000, "SYN");
    }
    tcp.wait(56_999);
    assert_eq!(tcp.connection.state(), State::SynSent);
    tcp.wait(1);
    assert_eq!(tcp.connection.failure(), Some(Failure::TimedOut));
}

/// RFC 6298, 5.7; RFC 6928, 2.
#[test]
fn one_lost_syn_means_a_timeout_of_three_seconds_but_a_full_window() {
    let mut tcp = connecting();
    tcp.expect_after(1_000, "SYN");
    tcp.exchange("SYN ack=0 mss=1000", "ack=0");
    tcp.write(PLENTY);
    tcp.expect("0..10000");
    tcp.expect_after(3_000, "0..1000");
}

/// RFC 6928, 2.
#[test]
fn two_lost_syns_mean_a_window_of_one_segment() {
    let mut tcp = connecting();
    tcp.expect_after(1_000, "SYN");
    tcp.expect_after(2_000, "SYN");
    tcp.write(PLENTY);
    tcp.exchange("SYN ack=0 mss=1000", "0..1000");
}

/// RFC 6298, 3.
#[test]
fn an_echo_tells_which_syn_was_answered() {
    let mut tcp = connecting();
    tcp.expect_after(1_000, "SYN ts=1000");
    tcp.wait(30);
    tcp.exchange("SYN ack=0 ts=1 echo=1000", "ack=0");
    assert_eq!(tcp.connection.latest_rtt(), Some(Span::from_millis(30)));
}

#[test]
fn a_syn_ack_between_the_timer_and_the_retransmission_is_timed_from_the_syn() {
    let mut tcp = connecting();
    tcp.now += Span::from_secs(1);
    tcp.connection.handle_timeout(tcp.now);
    tcp.exchange("SYN ack=0", "ack=0");
    assert_eq!(tcp.connection.info().min_rtt, Some(Duration::from_secs(1)));
}

/// RFC 9293, 3.7.1; RFC 6691, 2.
#[test]
fn the_segment_size_is_the_lesser_mss_less_the_options() {
    for (ipv6, options, first) in [
        (false, "mss=1460 ts=1", "0..1448"),
        (false, "mss=9000", "0..1460"),
        (false, "", "0..536"),
        (true, "", "0..1220"),
        (false, "mss=1 ts=1", "0..52"),
    ] {
        let mut setup = setup(config(|c| c.initial_window = 1));
        setup.ipv6 = ipv6;
        let mut tcp = Script::connect(setup);
        tcp.expect("SYN");
        tcp.write(PLENTY);
        tcp.exchange(&format!("SYN ack=0 {options}"), first);
    }
}
