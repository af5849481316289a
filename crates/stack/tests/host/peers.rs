//! Peers that lack options, or use them meanly.

use std::cell::Cell;
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Duration;

use longhaul_stack::{Config, Flags, Header, Instant, Span, wire};

use crate::network::{self, Fate, KIB, MIB, Middlebox, Network, tcp_frame};
use crate::transfer::Transfer;

const SECOND: Span = Span::from_secs(1);

/// Lets `change` rewrite the header of each segment from host 1.
fn rewrite(mut change: impl FnMut(&mut Header) + 'static) -> Middlebox {
    Box::new(move |side, frame| match wire::parse_tcp(frame) {
        Ok(mut tcp) if side == 1 => {
            change(&mut tcp.header);
            Fate::Replace(tcp_frame(&tcp.endpoints, &tcp.header, &frame[tcp.payload]))
        }
        _ => Fate::Pass,
    })
}

#[test]
fn data_crosses_a_lossy_path_with_any_option_missing() {
    for (bits, poor_side) in (0..8).flat_map(|bits| [(bits, 0), (bits, 1)]) {
        let [sack, timestamps, scaling] = [1, 2, 4].map(|bit| bits & bit != 0);
        let mut configs = <[Config; 2]>::default();
        let poor = &mut configs[poor_side];
        (poor.sack, poor.timestamps, poor.window_scaling) = (sack, timestamps, scaling);
        let mut network = Network::with(256, 64, bits, |_| {});
        let streams = network.connect(false, configs);
        Transfer::new(0, streams, MIB).run(&mut network, |_| {});
        let info = network.hosts[0].info(streams[0]);
        assert_eq!((info.sack, info.timestamps), (sack, timestamps));
        assert_eq!(
            (info.peer_window > 65_535, info.mss),
            (scaling, 1460 - 12 * u32::from(timestamps))
        );
        (network.faults.loss, network.faults.reordering) = (0.02, 0.02);
        Transfer::new(1, streams, 300 * KIB).run(&mut network, |_| {});
        network.finish(streams);
    }
}

#[test]
fn a_tiny_segment_size_is_honoured_down_to_64_bytes() {
    for (announced, mptcp, payload) in
        [(1, false, 52), (1, true, 24), (64, false, 52), (100, true, 60)]
    {
        let mut config = Config::default();
        config.mptcp = mptcp;
        let mut network = Network::new();
        let mut inner = rewrite(move |header| header.mss = header.mss.and(Some(announced)));
        network.middlebox = Box::new(move |side, frame| {
            assert!(frame.len() <= 54 + usize::from(announced.max(64)));
            inner(side, frame)
        });
        let streams = network.connect(false, [config.clone(), config]);
        network.faults.loss = 0.01;
        Transfer::new(0, streams, 100 * KIB).run(&mut network, |_| {});
        assert_eq!(network.hosts[0].info(streams[0]).mss, payload);
        network.finish(streams);
    }
}

#[test]
fn a_window_that_keeps_shrinking_loses_nothing() {
    let (mut network, mut count) = (Network::new(), 0_usize);
    let mut config = Config::default();
    config.window_scaling = false;
    network.middlebox = rewrite(move |header| {
        count += 1;
        if !header.flags.contains(Flags::SYN) {
            header.window = header.window.min([u16::MAX, 30_000, 100, 0, 5000][count % 5]);
        }
    });
    let streams = network.connect(false, [config.clone(), config]);
    network.faults.loss = 0.01;
    Transfer::new(0, streams, MIB).run(&mut network, |_| {});
    network.finish(streams);
}

#[test]
fn a_window_that_shrinks_to_nothing_over_data_in_flight_is_waited_out() {
    let (mut network, shut) = (Network::new(), Rc::new(Cell::new(None)));
    let streams = network.connect_plainly();
    let frozen_at = shut.clone();
    // The peer drops all data, and answers each segment with a closed window.
    network.middlebox = Box::new(move |side, frame| match wire::parse_tcp(frame) {
        Ok(tcp) if side == 0 => {
            let ack = frozen_at.get().unwrap_or(tcp.header.seq);
            frozen_at.set(Some(ack));
            let mut answer = crate::network::header(Flags::ACK, tcp.header.ack, ack);
            answer.window = 0;
            Fate::Answer(tcp_frame(&tcp.endpoints.reversed(), &answer, &[]))
        }
        _ => Fate::Pass,
    });
    let mut transfer = Transfer::new(0, streams, 100 * KIB);
    transfer.write_all_that_fits(&mut network.hosts);
    network.run_for(SECOND * 1000);
    let info = network.hosts[0].info(streams[0]);
    assert!(shut.get().is_some());
    assert_eq!((info.peer_window, info.path_mtu), (0, 1500));
    network.middlebox = Box::new(|_, _| Fate::Pass);
    transfer.run(&mut network, |_| {});
}

#[test]
fn the_user_timeout_bounds_the_wait_for_a_silent_peer() {
    for (closed_window, mptcp) in [(false, false), (true, false), (false, true)] {
        let mut config = Config::default();
        (config.user_timeout, config.mptcp) = (Duration::from_secs(10), mptcp);
        let mut network = Network::new();
        let streams = network.connect(false, [config.clone(), config]);
        network.run_for(SECOND * 100);
        if closed_window {
            let mut transfer = Transfer::new(0, streams, 100 * KIB);
            for _ in 0..20 {
                transfer.write_all_that_fits(&mut network.hosts);
                network.run_for(SECOND);
            }
            assert_eq!(network.hosts[0].info(streams[0]).peer_window, 0);
        }
        network.faults.loss = 1.0;
        network.hosts[0].write(streams[0], b"hello");
        let (start, sent) = (network.now, network.hosts[0].stats().frames_sent);
        let mut unanswered_since = None;
        while network.hosts[0].status(streams[0]).error.is_none() {
            let before = network.now;
            assert!(network.step(start + SECOND * 100) && network.now < start + SECOND * 100);
            if network.hosts[0].stats().frames_sent > sent {
                unanswered_since.get_or_insert(before);
            }
            network.hosts[0].transmit(network.now);
        }
        let waited = network.now - unanswered_since.unwrap();
        assert!(waited.as_nanos().abs_diff((SECOND * 10).as_nanos()) < 1_000_000, "{waited:?}");
        assert_eq!(network.hosts[0].status(streams[0]).error.unwrap().kind(), ErrorKind::TimedOut);
    }
}

/// RFC 8684, 3.2.
#[test]
fn a_join_with_an_unknown_token_is_reset_with_the_reason() {
    let mut host = network::host(network::host_config(2));
    let mut syn = network::header(Flags::SYN, 1, 0);
    syn.mptcp.push(&[0x10, 0, 1, 2, 3, 4, 5, 6, 7, 8]);
    let frame = tcp_frame(&network::endpoints(5000), &syn, &[]);
    let answers = network::exchange(&mut host, Instant::ZERO, &[&frame]);
    let reset = network::only_segment(&answers).header;
    assert!(reset.flags.contains(Flags::RST));
    assert_eq!(reset.mptcp.as_bytes(), [30, 4, 0x80, 1]);
}
