//! Listening, connecting, closing, and what the owner is told.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::iter;
use std::sync::{Arc, Mutex};

use longhaul_stack::{
    Device, Event, Failure, Flags, Instant, Observer, Queue, SocketError, Span, State, TraceSample,
    wire,
};

use crate::network::{
    KIB, MIB, Network, TestHost, address, endpoints, exchange, header, host, host_config, mac,
    only_segment, segments, tcp_frame,
};
use crate::transfer::{Transfer, pattern};

const START: Instant = Instant::ZERO;
const SECOND: Span = Span::from_secs(1);

fn events(host: &mut TestHost) -> Vec<Event> {
    let is_news = |event: &Event| !matches!(event, Event::Idle(_) | Event::Shrunk);
    iter::from_fn(|| host.poll_event()).filter(is_news).collect()
}

fn syn(port: u16) -> Vec<u8> {
    tcp_frame(&endpoints(port), &header(Flags::SYN, 100, 0), &[])
}

/// An IPv4 frame as a kernel hands it to a card that is to finish the checksum.
fn unfinished(mut frame: Vec<u8>) -> Vec<u8> {
    let word = |at: usize| u32::from(u16::from_be_bytes([frame[at], frame[at + 1]]));
    let sum = (26..34).step_by(2).map(word).sum::<u32>() + 6 + word(16) - 20;
    frame[50..52].copy_from_slice(&(((sum & 0xffff) + (sum >> 16)) as u16).to_be_bytes());
    frame
}

#[test]
fn a_closed_port_refuses() {
    let mut network = Network::new();
    let remote = address(2, true, 80);
    let stream = network.hosts[0].connect(network.now, None, remote, Arc::default()).unwrap();
    network.run_for(SECOND);
    assert_eq!(events(&mut network.hosts[0]), [Event::Stream(stream)]);
    assert_eq!(network.hosts[0].status(stream).error.unwrap().kind(), ErrorKind::ConnectionRefused);
    assert_eq!(network.hosts[0].write(stream, b"late"), 0);
}

#[test]
fn a_stray_segment_is_reset_unless_it_is_a_reset_or_not_ours() {
    let mut host = host(host_config(2));
    let stray = |endpoints, flags| tcp_frame(&endpoints, &header(flags, 5, 77), b"abc");
    let reset = only_segment(&exchange(&mut host, START, &[&stray(endpoints(1), Flags::ACK)]));
    assert_eq!(reset.endpoints, endpoints(1).reversed());
    assert_eq!((reset.header.flags, reset.header.seq), (Flags::RST, 77));

    let [mut other_host, mut other_mac, mut broadcast] = [endpoints(1); 3];
    other_host.destination = address(3, false, 80);
    other_mac.destination_mac = mac(3);
    broadcast.source = address(255, false, 1);
    for endpoints in [other_host, other_mac, broadcast] {
        assert!(exchange(&mut host, START, &[&stray(endpoints, Flags::SYN)]).is_empty());
    }
    assert!(exchange(&mut host, START, &[&stray(endpoints(1), Flags::RST)]).is_empty());
}

#[test]
fn the_backlog_is_bounded_and_frees_up_when_handshakes_time_out() {
    let mut config = host_config(2);
    config.syn_cookies = false;
    let mut host = host(config);
    host.listen("0.0.0.0:80".parse().unwrap(), Arc::default(), 2).unwrap();
    assert_eq!(exchange(&mut host, START, &[&syn(1), &syn(2), &syn(3)]).len(), 2);
    assert_eq!((host.connections(), host.stats().backlog_overflows), (2, 1));
    let mut now = START;
    while let Some(next) = host.poll_timeout() {
        now = next;
        exchange(&mut host, now, &[]);
    }
    assert_eq!((host.connections(), events(&mut host)), (0, vec![]));
    assert_eq!(segments(exchange(&mut host, now, &[&syn(3), &syn(4)])).len(), 2);
}

#[test]
fn closing_a_listener_resets_its_backlog_and_frees_the_port() {
    let mut network = Network::new();
    let any = "[::]:80".parse().unwrap();
    let listener = network.hosts[1].listen(any, Arc::default(), 8).unwrap();
    let v4 = address(2, false, 80);
    assert_eq!(network.hosts[1].listen(v4, Arc::default(), 8), Err(SocketError::AddressInUse(v4)));
    let streams = [false, true].map(|ipv6| {
        network.hosts[0].connect(network.now, None, address(2, ipv6, 80), Arc::default()).unwrap()
    });
    network.run_for(SECOND);
    exchange(&mut network.hosts[1], network.now, &[&syn(1)]);
    assert_eq!(events(&mut network.hosts[1]), [Event::Listener(listener)]);
    network.hosts[1].close_listener(network.now, listener);
    network.run_for(SECOND);
    for stream in streams {
        assert_eq!(network.hosts[0].status(stream).error, Some(Failure::Reset.into()));
    }
    assert_eq!(network.hosts[1].connections(), 0);
    network.hosts[1].listen(v4, Arc::default(), 8).unwrap();
}

#[test]
fn ephemeral_ports_are_distinct_until_they_run_out() {
    let (mut host, remote) = (host(host_config(1)), address(2, false, 80));
    let mut ports = BTreeSet::new();
    let error = loop {
        match host.connect(START, None, remote, Arc::default()) {
            Ok(stream) => assert!(ports.insert(host.addresses(stream).0.port())),
            Err(error) => break error,
        }
    };
    assert_eq!(
        (error, ports.len(), ports.first()),
        (SocketError::NoFreePort, 16_384, Some(&49_152))
    );
    let (taken, foreign) = (address(1, false, 50_000), address(3, false, 0));
    let mut refusal =
        |local, remote| host.connect(START, local, remote, Arc::default()).unwrap_err();
    assert_eq!(refusal(Some(taken), remote), SocketError::AddressInUse(taken));
    assert_eq!(refusal(Some(foreign), remote), SocketError::NotLocal(foreign.ip()));
    assert_eq!(refusal(None, taken), SocketError::InvalidDestination(taken));
}

#[test]
fn initial_sequence_numbers_follow_the_clock_the_tuple_and_the_secret() {
    let initial = |secret, port, now| {
        let mut config = host_config(2);
        config.secret = [secret; 16];
        let mut host = host(config);
        host.listen(address(2, false, 80), Arc::default(), 1).unwrap();
        only_segment(&exchange(&mut host, now, &[&syn(port)])).header.seq
    };
    let base = initial(1, 1, START);
    assert_eq!(initial(1, 1, START + SECOND).wrapping_sub(base), 250_000);
    assert!(initial(1, 2, START).abs_diff(base) > 1 << 16);
    assert!(initial(2, 1, START).abs_diff(base) > 1 << 16);
}

#[test]
fn a_new_syn_replaces_a_connection_in_time_wait() {
    let mut network = Network::new();
    let (local, remote) = (address(1, false, 5000), address(2, false, 80));
    let listener = network.hosts[1].listen(remote, Arc::default(), 1).unwrap();
    for _ in 0..3 {
        let client = network.hosts[0].connect(network.now, Some(local), remote, Arc::default());
        network.run_for(Span::from_millis(100));
        let server = network.hosts[1].accept(listener).unwrap();
        network.hosts[1].release(network.now, server);
        network.run_for(SECOND);
        network.hosts[0].release(network.now, client.unwrap());
        network.run_for(SECOND);
        assert_eq!(network.hosts.each_ref().map(TestHost::connections), [0, 1]);
    }
}

#[test]
fn time_wait_is_bounded_and_keeps_its_guard() {
    let mut network = Network::with(64, 64, 1, |config| config.max_time_wait = 3);
    let guard = Arc::new(());
    for _ in 0..5 {
        let streams = network.connect_plainly();
        network.hosts[0].attach_guard(streams[0], Box::new(guard.clone()));
        for (side, stream) in streams.into_iter().enumerate() {
            network.hosts[side].release(network.now, stream);
            network.run_for(SECOND);
        }
    }
    assert_eq!(
        (Arc::strong_count(&guard) - 1, network.hosts[0].stats().time_wait_overflows),
        (3, 2)
    );
    network.run_for(SECOND * 60);
    assert_eq!((Arc::strong_count(&guard) - 1, network.hosts[0].connections()), (0, 0));
}

#[test]
fn a_released_stream_delivers_what_was_written_to_a_slow_reader() {
    let mut network = Network::new();
    let mut config = longhaul_stack::Config::default();
    config.send_buffer = Some(10 * MIB);
    let streams = network.connect(false, [config, Default::default()]);
    let mut transfer = Transfer::new(0, streams, 10 * MIB);
    transfer.write_all_that_fits(&mut network.hosts);
    network.hosts[0].release(network.now, streams[0]);
    assert_eq!((network.hosts[0].lingering(), network.hosts[0].undelivered()), (1, 10 * MIB));
    network.hosts[1].write(streams[1], pattern(0, 50_000));
    while transfer.read < transfer.len {
        network.run_for(SECOND);
        assert!(transfer.read(network.now, &mut network.hosts, usize::MAX) > 0);
    }
    let status = network.hosts[1].status(streams[1]);
    let reset = Some(longhaul_stack::Failure::Reset.into());
    assert_eq!((status.receive_finished, status.error), (false, reset), "its data went unread");
    assert_eq!(
        (network.hosts[0].lingering(), network.hosts[0].stats().streams_undelivered),
        (0, 0)
    );
    assert_eq!(network.hosts[0].pool().used(), 0);
}

#[test]
fn a_released_stream_that_cannot_deliver_is_counted() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    network.faults.loss = 1.0;
    network.hosts[0].write(streams[0], pattern(0, 50_000));
    network.hosts[0].release(network.now, streams[0]);
    network.run_for(SECOND * 1000);
    let host = &network.hosts[0];
    assert_eq!((host.connections(), host.stats().streams_undelivered), (0, 1));
    assert_eq!(host.pool().used(), 0);
}

#[test]
fn aborting_counts_lost_data_even_if_the_device_takes_no_more() {
    let mut network = Network::with(256, 4, 1, |_| {});
    let [stream, _] = network.connect_plainly();
    let (host, now) = (&mut network.hosts[0], network.now);
    host.write(stream, pattern(0, 50_000));
    (0..10).for_each(|millis| host.transmit(now + Span::from_millis(millis)));
    assert_eq!(host.device().room(), 0);
    host.release(now + Span::from_millis(10), stream);
    host.abort_all();
    assert_eq!((host.lingering(), host.stats().streams_undelivered), (0, 1));
}

#[test]
fn a_write_that_a_reset_overtakes_is_counted_as_lost() {
    for (len, lost) in [(0, 0), (100, 1)] {
        let mut network = Network::new();
        let [ours, theirs] = network.connect_plainly();
        let (mut written, mut chunk) = (Queue::default(), network.hosts[0].pool().take(len));
        chunk.fill_from(pattern(0, len));
        written.push(chunk);
        network.hosts[1].abort(theirs);
        network.run_for(SECOND);
        network.hosts[0].submit(ours, &mut written);
        network.hosts[0].release(network.now, ours);
        assert_eq!(network.hosts[0].stats().streams_undelivered, lost);
    }
}

#[test]
fn every_step_of_a_close_raises_an_event_and_silence_raises_none() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    for (side, states) in
        [(0, [State::FinWait2, State::CloseWait]), (1, [State::TimeWait, State::Closed])]
    {
        network.hosts.iter_mut().for_each(|host| drop(events(host)));
        network.run_for(SECOND);
        assert!(network.hosts.iter_mut().all(|host| events(host).is_empty()));
        network.hosts[side].shutdown(streams[side]);
        network.run_for(SECOND);
        for ((host, stream), state) in network.hosts.iter_mut().zip(streams).zip(states) {
            assert_eq!(
                (events(host), host.status(stream).state),
                (vec![Event::Stream(stream)], state)
            );
        }
    }
}

#[test]
fn segments_of_one_batch_are_acknowledged_together() {
    let mut host = host(host_config(2));
    host.listen(address(2, false, 80), Arc::default(), 1).unwrap();
    let ack = only_segment(&exchange(&mut host, START, &[&syn(1)])).header.seq.wrapping_add(1);
    let data = |index: u32| {
        tcp_frame(&endpoints(1), &header(Flags::ACK, 101 + 536 * index, ack), &[0; 536])
    };
    let mut damaged = data(5);
    damaged[100] ^= 1;
    let mut acks = |frames: &[&[u8]]| -> Vec<u32> {
        let sent = exchange(&mut host, START, frames);
        sent.iter().map(|frame| (wire::parse_tcp(frame).unwrap().header.ack - 101) / 536).collect()
    };
    assert_eq!(acks(&[&data(0), &data(1), &data(2), &data(3)]), [4]);
    assert_eq!(acks(&[&data(4), &damaged, &data(6)]).last(), Some(&5));
}

#[test]
fn unfinished_checksums_are_blamed_on_the_peers_offload() {
    let mut server = host(host_config(2));
    let listener = server.listen(address(2, false, 80), Arc::default(), 1).unwrap();
    assert!(exchange(&mut server, START, &[&unfinished(syn(1))]).is_empty());
    assert_eq!((events(&mut server), server.accept(listener)), (vec![], None));
    assert_eq!(server.stats().unfinished_checksums, 1);

    let (mut client, remote) = (host(host_config(1)), address(2, false, 80));
    client.set_neighbour(START, remote.ip(), mac(2));
    let stream = client.connect(START, None, remote, Arc::default()).unwrap();
    let answer = exchange(&mut server, START, &[&exchange(&mut client, START, &[])[0]]).remove(0);
    let answer = unfinished(answer);
    exchange(&mut client, START, &[&answer]);
    assert_eq!(client.status(stream).error, None);
    exchange(&mut client, START, &[&answer]);
    assert!(client.status(stream).error.unwrap().to_string().contains("ethtool -K"));
}

#[test]
fn an_observer_sees_round_trips_and_samples() {
    type Seen = (Vec<Span>, Vec<TraceSample>, Instant);

    #[derive(Clone, Default)]
    struct Log(Arc<Mutex<Seen>>);

    impl Observer for Log {
        fn on_rtt(&mut self, rtt: Span) {
            self.0.lock().unwrap().0.push(rtt);
        }

        fn on_sample(&mut self, sample: &TraceSample) {
            self.0.lock().unwrap().1.push(*sample);
        }

        fn stopwatch(&mut self) -> Option<Instant> {
            let clock = &mut self.0.lock().unwrap().2;
            *clock += Span::from_nanos(7);
            Some(*clock)
        }
    }

    let (mut network, log) = (Network::new(), Log::default());
    let streams = network.connect_plainly();
    network.hosts[0].set_observer(streams[0], Some(Box::new(log.clone())));
    Transfer::new(0, streams, 100 * KIB).run(&mut network, |_| {});
    network.run_for(SECOND);
    let (rtts, samples, _) = &*log.0.lock().unwrap();
    assert_eq!(rtts.iter().min(), Some(&(network.delay * 2)));
    let last = samples.iter().rfind(|sample| sample.processing.is_some()).unwrap();
    assert_eq!((last.bytes_acknowledged, last.processing), (100 * KIB, Some(Span::from_nanos(7))));
}

#[test]
fn a_multipath_stream_released_with_unread_data_delivers_its_own_and_then_resets() {
    let (mut network, mut config) = (Network::new(), longhaul_stack::Config::default());
    (config.algorithm, config.send_buffer) = ("lia(subflows=3)".parse().unwrap(), Some(MIB));
    let streams = network.connect(false, [config.clone(), config]);
    network.hosts[1].write(streams[1], b"unread");
    network.run_for(SECOND);
    assert_eq!(network.hosts[0].info(streams[0]).subflows.len(), 3);
    let mut transfer = Transfer::new(0, streams, MIB);
    transfer.write_all_that_fits(&mut network.hosts);
    network.hosts[0].release(network.now, streams[0]);
    while transfer.read < transfer.len {
        network.run_for(SECOND);
        assert!(transfer.read(network.now, &mut network.hosts, usize::MAX) > 0);
    }
    let status = network.hosts[1].status(streams[1]);
    assert_eq!(
        (status.receive_finished, status.error),
        (false, Some(longhaul_stack::Failure::Reset.into()))
    );
}
