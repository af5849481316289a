//! The minimum RTT follows a route change (RFC 8985, 6.2, step 1).

use std::time::Duration;

use crate::harness::*;

/// Sends two segments at a time for five minutes, on a path whose RTT has doubled.
fn after_a_route_change() -> Script {
    let mut tcp = Script::established(sender(longhaul_stack::LossDetection::RackTlp, 10));
    for round in 0..1500 {
        tcp.send_flight(2000);
        tcp.wait(if round == 0 { RTT - 1 } else { RTT });
        tcp.receive(&format!("ack={}", tcp.connection.sent()));
        if round == 500 {
            assert_eq!(tcp.connection.info().min_rtt, Some(Duration::from_millis(RTT)));
        }
    }
    tcp
}

#[test]
fn the_minimum_expires_and_the_reordering_window_follows_it() {
    let mut tcp = after_a_route_change();
    assert_eq!(tcp.connection.info().min_rtt, Some(Duration::from_millis(2 * RTT)));
    let start = tcp.connection.sent();
    tcp.send_flight(2000);
    tcp.wait(RTT);
    tcp.receive(&format!("sack={}..{}", start + 1000, start + 2000));
    tcp.expect_after(2 * RTT / 4, &format!("{start}..{}", start + 1000));
}

/// Vegas's cwnd in segments after 15 minutes, on a path that carries a segment in a millisecond
/// and whose RTT changes to `later_rtt` after the first of them.
fn vegas_cwnd(later_rtt: u64) -> u64 {
    let vegas = config(|c| c.algorithm = "vegas".parse().unwrap());
    let mut tcp = Script::established_with(vegas, "sackok wscale=10");
    tcp.write(PLENTY);
    tcp.skip();
    while tcp.now.as_secs_f64() < 900.0 {
        let (start, end) = (tcp.connection.acknowledged(), tcp.connection.sent());
        let base = if tcp.now.as_secs_f64() < 60.0 { RTT } else { later_rtt };
        tcp.now += longhaul_stack::Span::from_millis(base.max((end - start) / MSS));
        // Only the cwnd matters here, so the bursts are not cut into segments.
        for part in 1..=4 {
            let ack = segment(&format!("ack={}", start + (end - start) * part / 4));
            tcp.connection.handle_segment(tcp.now, 0, &ack);
            while tcp.connection.poll_transmit(tcp.now, u32::MAX).is_some() {}
        }
    }
    tcp.cwnd() / MSS
}

#[test]
fn vegas_fills_a_longer_path_and_does_not_take_its_own_queue_for_one() {
    for rtt in [RTT, RTT + 15, 2 * RTT] {
        let cwnd = vegas_cwnd(rtt);
        assert!((rtt..=rtt + 5).contains(&cwnd), "{cwnd} segments at {rtt} ms");
    }
}
