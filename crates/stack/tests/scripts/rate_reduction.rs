//! Proportional rate reduction (RFC 9937).

use longhaul_stack::LossDetection::{NewReno, RackTlp, Sack};

use crate::harness::*;

/// RFC 9937, 8, first example. The figure sends on ACK 19; by the pseudo-code of 6.2 the flight
/// equals ssthresh there, and that segment leaves on ACK 20.
#[test]
fn after_one_loss_every_second_ack_sends() {
    const EXPECTED: &str = "N N R . N . N . N . N . N . N . N . . N N";
    for detection in [RackTlp, Sack, NewReno] {
        let mut tcp = Script::established(sender(detection, 20));
        tcp.fill_window();
        assert_eq!(tcp.answers(sacks(0, 1..22)), EXPECTED, "{detection:?}");
        tcp.wait(RTT);
        tcp.exchange("ack=22000", "31000..32000");
        assert_eq!((tcp.cwnd(), tcp.connection.info().in_flight), (10_000, 10_000));
    }
}

/// RFC 9937, 8, second example.
#[test]
fn after_fifteen_losses_each_ack_sends_one_retransmission() {
    for detection in [RackTlp, Sack] {
        let mut tcp = Script::established(sender(detection, 20));
        tcp.fill_window();
        assert_eq!(tcp.answers(sacks(0, 15..20)), "N N R R R", "{detection:?}");
    }
}

/// RFC 9937, 6.2: SafeACK.
#[test]
fn repairs_that_get_through_slow_start_up_to_ssthresh() {
    let mut tcp = Script::established(sender(RackTlp, 20));
    tcp.fill_window();
    tcp.answers(sacks(0, 15..20));
    tcp.wait(RTT);
    assert_eq!(tcp.answers(["sack=15000..21000", "sack=15000..22000"]), "R R");
    let advances = (1..=5).map(|segments| format!("ack={} sack=15000..22000", segments * MSS));
    assert_eq!(tcp.answers(advances), "RR RR RR RR RR");
    tcp.wait(RTT);
    assert_eq!(tcp.answers(["ack=6000 sack=15000..22000"]), "N");
}

/// RFC 9937, 6.2: DeliveredData.
#[test]
fn lost_acks_do_not_change_how_much_is_sent() {
    let mut tcp = Script::established(sender(RackTlp, 20));
    tcp.fill_window();
    assert_eq!(tcp.answers(sacks(0, 1..4)), "N N R");
    assert_eq!(tcp.answers(["sack=1000..10000", "sack=1000..14000"]), "NNN NN");
}
