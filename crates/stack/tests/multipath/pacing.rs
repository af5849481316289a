//! The pacer that a connection's subflows share.

use longhaul_stack::Span;

use crate::network::*;

/// Two idle subflows, of which the second takes `detour` longer each way.
fn idle_pair(max_rate: Option<u64>, detour: Span) -> Network<'static> {
    let mut client = config("reno(subflows=2)");
    (client.max_rate, client.initial_window) = (max_rate, 2);
    let mut network = Network::new([client, config("reno")], [1, 0], 1);
    network.middlebox =
        Box::new(move |packet| vec![if packet.port == 1 { detour } else { Span::ZERO }]);
    network.run_open_for(Span::from_secs(5));
    network
}

/// Writes two segments, and returns the subflow that has sent them within `span`, if any.
fn write(network: &mut Network, span: Span) -> Option<usize> {
    let offset = network.ends[CLIENT].to_write;
    network.ends[CLIENT].to_write += 2 * u64::from(network.info(CLIENT).mss);
    network.run_open_for(span);
    let mut data = network.sent(CLIENT).filter(|packet| packet.segment.len > 0);
    data.find(|packet| packet.offset == offset).map(|packet| packet.port)
}

#[test]
fn a_slow_subflow_does_not_hold_back_an_idle_fast_one() {
    let mut network = idle_pair(None, Span::from_millis(240));
    assert_eq!(write(&mut network, Span::from_secs(1)), Some(0));
    assert_eq!(write(&mut network, Span::ZERO), Some(1));
    assert_eq!(write(&mut network, DELAY * 2), Some(0));
}

/// Two full packets take 24 ms at the new cap.
#[test]
fn a_lower_cap_does_not_stretch_a_gap_that_the_subflows_rates_made() {
    let mut network = idle_pair(Some(10_000_000_000), Span::ZERO);
    assert!(write(&mut network, Span::ZERO).is_some());
    let now = network.now;
    network.connection(CLIENT).set_max_rate(now, Some(1_000_000));
    assert!(write(&mut network, Span::from_millis(25)).is_some());
    let waited =
        network.sent(CLIENT).filter(|packet| packet.segment.len > 0).last().unwrap().sent_at - now;
    assert!(waited >= Span::from_millis(23), "{waited:?}");
}
