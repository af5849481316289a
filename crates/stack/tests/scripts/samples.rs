//! What a controller is told. Rates follow Cheng et al., "Delivery Rate Estimation".

use longhaul_cc::Signal;
use longhaul_stack::Span;

use crate::harness::*;

fn recorded(options: &str) -> (Script, Recorder) {
    let recorder = Recorder::default();
    let config = config(|c| (c.algorithm, c.ecn) = (recorder.algorithm(), true));
    (Script::established_with(config, options), recorder)
}

/// The last sample's bytes and milliseconds, and whether the application was the limit.
fn rate(recorder: &Recorder) -> (u64, u64, bool) {
    let sample = recorder.last_ack().rate.unwrap();
    (sample.delivered, sample.interval.as_nanos() / 1_000_000, sample.application_limited)
}

#[test]
fn a_steady_flow_measures_a_window_in_each_round_trip() {
    let (mut tcp, recorder) = recorded("sackok");
    tcp.fill_window();
    for segments in 1..=30 {
        tcp.answers([format!("ack={}", segments * MSS)]);
        if segments > 20 {
            assert_eq!(rate(&recorder), (10_000, RTT, false));
            assert_eq!(recorder.last_ack().rtt, Some(Span::from_millis(RTT)));
        }
        assert_eq!(recorder.last_ack().round_start, segments % 10 == 1);
        tcp.wait(RTT / 10);
    }
}

#[test]
fn compressed_acks_cannot_show_more_than_the_sending_rate() {
    let (mut tcp, recorder) = recorded("sackok");
    tcp.fill_window();
    tcp.wait(80);
    tcp.answers(["ack=10000"]);
    tcp.wait(RTT);
    tcp.answers(["ack=20000"]);
    tcp.wait(RTT);
    tcp.wait(60);
    tcp.answers(["ack=25000"]);
    tcp.wait(RTT);
    tcp.answers(["ack=35000"]);
    assert_eq!(rate(&recorder), (10_000, 160, false));
}

#[test]
fn samples_are_flagged_until_data_sent_after_the_shortage_is_delivered() {
    let (mut tcp, recorder) = recorded("sackok");
    tcp.send_flight(2000);
    tcp.receive("ack=2000");
    assert_eq!(rate(&recorder), (2000, RTT, true));
    assert!(!recorder.last_ack().window_limited);

    tcp.fill_window();
    tcp.answers(["ack=12000"]);
    assert_eq!(rate(&recorder), (10_000, RTT, true));
    tcp.wait(RTT);
    tcp.answers(["ack=22000"]);
    assert_eq!(rate(&recorder), (10_000, RTT, false));
    assert!(recorder.last_ack().window_limited);
}

#[test]
fn samples_are_not_flagged_while_the_writer_waits_for_its_quota() {
    for waiting in [true, false] {
        let (mut tcp, recorder) = recorded("sackok");
        tcp.connection.set_writer_waiting(waiting);
        for acknowledged in [2000, 4000] {
            tcp.send_flight(2000);
            tcp.receive(&format!("ack={acknowledged}"));
        }
        assert_eq!(rate(&recorder).2, !waiting);
    }
}

/// RFC 9937, 6.2: DeliveredData.
#[test]
fn each_byte_is_delivered_once_with_or_without_sack() {
    for options in ["sackok", ""] {
        let (mut tcp, recorder) = recorded(options);
        tcp.send_flight(5000);
        tcp.answers(sacks(0, 1..5));
        tcp.wait(RTT);
        tcp.receive("ack=5000");
        let field = |pick: fn(&longhaul_cc::Ack) -> u64| -> Vec<_> {
            recorder.acks().iter().map(pick).collect()
        };
        assert_eq!(field(|ack| ack.delivered), [1000; 5]);
        assert_eq!(field(|ack| ack.acknowledged), [0, 0, 0, 0, 5000]);
        assert_eq!(field(|ack| ack.lost), [0, 0, 1000, 0, 0]);
        assert_eq!(recorder.last_ack().rtt, None, "Karn's rule");
    }
}

/// RFC 8257, 3.3.
#[test]
fn bytes_acknowledged_with_an_echo_count_as_marked() {
    let (mut tcp, recorder) = recorded("ECE sackok");
    tcp.send_flight(5000);
    tcp.answers(["ack=2000", "ack=4000 ECE", "ack=5000 ECE"]);
    assert_eq!(recorder.acks().iter().map(|ack| ack.marked).collect::<Vec<_>>(), [0, 2000, 1000]);
    assert_eq!(recorder.congestion().len(), 1);
}

#[test]
fn a_timeout_after_an_ignored_loss_is_offered_as_a_reduction() {
    let (mut tcp, recorder) = recorded("sackok");
    tcp.send_flight(5000);
    tcp.exchange("sack=1000..5000", "0..1000");
    tcp.expect_after(RTO, "0..1000");
    tcp.expect_after(2 * RTO, "0..1000");
    let events: Vec<_> =
        recorder.congestion().iter().map(|event| (event.signal, event.already_reduced)).collect();
    assert_eq!(events, [(Signal::Loss, false), (Signal::Timeout, false), (Signal::Timeout, true)]);
}
