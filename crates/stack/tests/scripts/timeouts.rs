//! The retransmission timer (RFC 6298), and what follows a timeout (RFC 5681, 3.1).

use std::time::Duration;

use longhaul_stack::Failure;
use longhaul_stack::LossDetection::{RackTlp, Sack};

use crate::harness::*;

/// No tail-loss probe comes before the timeout.
fn unprobed() -> Script {
    Script::established(sender(Sack, 10))
}

fn rto(tcp: &Script) -> u128 {
    tcp.connection.info().rto.as_millis()
}

/// RFC 6298, 2.2 and 2.3.
#[test]
fn the_timeout_follows_the_mean_and_the_variation() {
    let mut tcp = Script::established(config(|c| c.min_rto = Duration::from_millis(1)));
    assert_eq!(rto(&tcp), 100 + 4 * 50);
    tcp.send_flight(1000);
    tcp.wait(80);
    tcp.receive("ack=1000");
    assert_eq!(rto(&tcp), 110 + (3 * 50 + 80));
}

#[test]
fn on_a_steady_path_the_timeout_stays_the_minimum_above_the_round_trip() {
    let mut tcp = unprobed();
    for offset in (1..50).map(|round| round * MSS) {
        tcp.send_flight(1000);
        tcp.receive(&format!("ack={offset}"));
    }
    assert_eq!(rto(&tcp), 100 + 200);
}

/// RFC 6298, 5.4 to 5.6 and 2.5; RFC 9293, 3.8.3.
#[test]
fn the_oldest_segment_is_repeated_ever_more_slowly_until_patience_ends() {
    let mut tcp = unprobed();
    tcp.write(3000);
    tcp.expect("0..3000");
    for wait in [300, 600, 1_200, 2_400, 4_800, 9_600, 19_200, 38_400, 60_000, 60_000, 60_000] {
        tcp.expect_after(wait, "0..1000");
    }
    tcp.expect_after(300_000 - 256_500, "RST");
    assert_eq!(tcp.connection.failure(), Some(Failure::TimedOut));
}

/// RFC 6298, 5.1 to 5.3.
#[test]
fn only_an_acknowledgment_of_new_data_restarts_the_timer() {
    let mut tcp = unprobed();
    tcp.send_flight(2000);
    tcp.receive("ack=1000");
    tcp.wait(50);
    tcp.receive("ack=1000");
    tcp.send_flight(1000);
    tcp.expect_after(RTO - 150, "1000..2000");
    tcp.receive("ack=3000");
    assert_eq!(tcp.connection.poll_timeout(), None);
}

/// RFC 6298, 3 and 5.
#[test]
fn a_retransmission_gives_no_sample_and_the_back_off_stays_until_there_is_one() {
    let mut tcp = unprobed();
    tcp.send_flight(1000);
    tcp.expect_after(RTO - RTT, "0..1000");
    tcp.wait(150);
    tcp.receive("ack=1000");
    assert_eq!(rto(&tcp), 600);
    tcp.send_flight(1000);
    tcp.receive("ack=2000");
    assert_eq!(rto(&tcp), 300);
}

/// RFC 6298, 3. The data arrived at its first try, and only its acknowledgments were lost.
#[test]
fn an_ack_of_old_data_does_not_measure_an_outage() {
    let peers = [("", ""), ("sackok", ""), ("sackok ts=0", "echo=100")];
    for (detection, (options, echo)) in
        [RackTlp, Sack].into_iter().flat_map(|detection| peers.map(|peer| (detection, peer)))
    {
        for (window, pause) in [(9000, 0), (9000, RTT), (0, 0), (0, RTT)] {
            let mut tcp = Script::established_with(sender(detection, 10), options);
            tcp.send_flight(3000);
            tcp.receive(&format!("ack=0 win={window}"));
            while tcp.connection.counters().timeouts < 4 {
                tcp.wait(1);
                tcp.skip();
            }
            tcp.wait(pause);
            tcp.receive(&format!("ack=3000 {echo}"));
            let (info, rtt) = (tcp.connection.info(), Some(Duration::from_millis(RTT)));
            assert_eq!(
                (info.bytes_acknowledged, info.rtt, info.latest_rtt),
                (3000, rtt, rtt),
                "{detection:?} {options} {window} {pause}"
            );
        }
    }
}

/// RFC 6298, 3.
#[test]
fn an_echo_makes_a_retransmission_measurable() {
    let mut tcp = Script::established_with(sender(Sack, 10), "sackok ts=0");
    tcp.send_flight(1000);
    tcp.expect_after(RTO - RTT, "0..1000 ts=400");
    tcp.wait(150);
    tcp.receive("ack=1000 echo=400");
    assert_eq!(tcp.connection.info().latest_rtt, Some(Duration::from_millis(150)));
}

/// RFC 5681, 3.1.
#[test]
fn a_timeout_halves_ssthresh_once_and_slow_starts_from_one_segment() {
    let mut tcp = unprobed();
    tcp.fill_window();
    tcp.expect_after(RTO - RTT, "0..1000");
    tcp.expect_after(2 * RTO, "0..1000");
    assert_eq!((tcp.cwnd(), tcp.ssthresh()), (1000, Some(5000)));
    tcp.wait(RTT);
    tcp.exchange("ack=1000", "1000..3000");
    tcp.wait(RTT);
    tcp.exchange("ack=3000", "3000..7000");
}

/// RFC 5681, 3.1 and 4.3. An ssthresh above what the path holds would otherwise stay for ever, with
/// each slow start ending in lost retransmissions and the next timeout.
#[test]
fn a_timeout_of_a_later_segment_lowers_ssthresh_again() {
    let mut tcp = unprobed();
    tcp.fill_window();
    tcp.expect_after(RTO - RTT, "0..1000");
    tcp.wait(RTT);
    tcp.exchange("ack=1000", "1000..3000");
    tcp.wait(RTT);
    tcp.exchange("ack=3000", "3000..7000");
    assert_eq!((tcp.cwnd(), tcp.ssthresh()), (4000, Some(5000)));
    tcp.expect_after(2 * RTO, "3000..4000");
    assert_eq!((tcp.cwnd(), tcp.ssthresh()), (1000, Some(2000)));
}

#[test]
fn the_window_stops_growing_when_data_sent_since_the_timeout_is_lost() {
    let mut tcp = unprobed();
    tcp.send_flight(10_000);
    tcp.expect_after(RTO - RTT, "0..1000");
    tcp.write(20_000);
    tcp.wait(RTT);
    tcp.exchange("ack=1000 sack=2000..10000", "1000..2000; 10000..11000");
    tcp.wait(RTT);
    tcp.exchange("ack=1000 sack=2000..11000", "11000..13000");
    tcp.wait(RTT);
    tcp.exchange("ack=1000 sack=12000..13000", "13000..15000");
    let window = tcp.cwnd();
    tcp.exchange("ack=1000 sack=12000..15000", "11000..12000; 15000..17000");
    assert_eq!(tcp.cwnd(), window);
}

/// RFC 6675, 5.1.
#[test]
fn what_was_sacked_is_not_repeated_after_a_timeout() {
    let mut tcp = unprobed();
    tcp.send_flight(5000);
    tcp.receive("ack=0 sack=2000..4000");
    tcp.expect_after(RTO - RTT, "0..1000");
    tcp.wait(RTT);
    tcp.exchange("ack=1000 sack=2000..4000", "1000..2000; 4000..5000");
}

/// RFC 8985, 6.3, as in the example of 3.5.
#[test]
fn with_rack_a_timeout_spares_what_was_sent_just_before_it() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(1000);
    tcp.receive("ack=1000");
    tcp.send_flight(4000);
    tcp.receive("ack=1000 sack=2000..3000");
    tcp.expect_after(25, "1000..2000");
    tcp.receive("ack=1000 sack=2000..5000");
    tcp.wait(RTO - 1);
    tcp.write(1000);
    tcp.expect("5000..6000");
    tcp.expect_after(1, "1000..2000");
    assert_eq!(tcp.connection.info().in_flight, 2000);
}
