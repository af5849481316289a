//! ICMP errors: which are accepted, and how they are reported.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use longhaul_stack::{
    Config, Failure, Identity, Instant, Keepalive, PathError, Resolution, Siblings, Span, State,
    StreamId, wire,
};
use longhaul_testkit::forge::{Complaint, icmp_error};

use crate::framing::tag;
use crate::network::{
    Fate, KIB, Network, TestHost, address, exchange, host, host_config, mac, tcp_frame,
};
use crate::transfer::{Transfer, pattern};

const START: Instant = Instant::ZERO;
const SECOND: Span = Span::from_secs(1);

/// What a router sends about `frame`, quoting as little as it may.
fn error(frame: &[u8], (kind, code): (u8, u8), rest: u32) -> Vec<u8> {
    let router = address(9, frame[12] == 0x86, 0).ip();
    icmp_error(frame, router, Complaint::Raw(kind, code, rest.to_be_bytes()), 8)
}

pub(crate) fn too_big(frame: &[u8], mtu: u32) -> Vec<u8> {
    error(frame, if frame[12] == 0x86 { (2, 0) } else { (3, 4) }, mtu)
}

/// A host that has sent this SYN.
fn connecting(ipv6: bool, resolution: Resolution) -> (TestHost, StreamId, Vec<u8>) {
    let mut config = host_config(1);
    config.resolution = resolution;
    let (mut host, remote) = (host(config), address(2, ipv6, 80));
    host.set_neighbour(START, remote.ip(), mac(2));
    let stream = host.connect(START, None, remote, Arc::default()).unwrap();
    let syn = exchange(&mut host, START, &[]).remove(0);
    (host, stream, syn)
}

fn answer_with(network: &mut Network, kind: (u8, u8)) {
    network.middlebox = Box::new(move |side, frame| match wire::parse_tcp(frame) {
        Ok(_) if side == 0 => Fate::Answer(error(frame, kind, 0)),
        _ => Fate::Pass,
    });
}

#[test]
fn a_hard_error_ends_a_handshake_at_once() {
    for resolution in [Resolution::Own, Resolution::External] {
        for (ipv6, message, cause, kind) in [
            (false, (3, 2), PathError::PortUnreachable, ErrorKind::ConnectionRefused),
            (false, (3, 3), PathError::PortUnreachable, ErrorKind::ConnectionRefused),
            (false, (3, 13), PathError::Prohibited, ErrorKind::HostUnreachable),
            (true, (1, 4), PathError::PortUnreachable, ErrorKind::ConnectionRefused),
            (true, (1, 1), PathError::Prohibited, ErrorKind::HostUnreachable),
        ] {
            let (mut host, stream, syn) = connecting(ipv6, resolution);
            assert!(exchange(&mut host, START, &[&error(&syn, message, 0)]).is_empty());
            let error = host.status(stream).error.unwrap();
            assert_eq!((error, error.kind()), (Failure::Unreachable(cause).into(), kind));
            assert!(host.poll_event().is_some());
        }
    }
}

/// RFC 5461, 4.1.
#[test]
fn a_soft_error_is_reported_by_a_connect_at_once() {
    for (ipv6, message, cause, kind) in [
        (false, (3, 0), PathError::NetworkUnreachable, ErrorKind::NetworkUnreachable),
        (false, (3, 1), PathError::HostUnreachable, ErrorKind::HostUnreachable),
        (false, (11, 0), PathError::TimeExceeded, ErrorKind::HostUnreachable),
        (false, (12, 0), PathError::ParameterProblem, ErrorKind::HostUnreachable),
        (true, (1, 0), PathError::NetworkUnreachable, ErrorKind::NetworkUnreachable),
        (true, (1, 3), PathError::HostUnreachable, ErrorKind::HostUnreachable),
        (true, (3, 0), PathError::TimeExceeded, ErrorKind::HostUnreachable),
    ] {
        let (mut host, stream, syn) = connecting(ipv6, Resolution::Own);
        exchange(&mut host, START, &[&error(&syn, message, 0)]);
        let error = host.status(stream).error.unwrap();
        assert_eq!((error, error.kind()), (Failure::Unreachable(cause).into(), kind));
    }
}

#[test]
fn an_error_must_quote_a_segment_that_is_on_its_way() {
    for ipv6 in [false, true] {
        let (mut host, stream, syn) = connecting(ipv6, Resolution::Own);
        let hard = if ipv6 { (1, 4) } else { (3, 3) };
        let sent = wire::parse_tcp(&syn).unwrap();
        let [mut earlier, mut later, mut other_port] = [(); 3].map(|()| sent.clone());
        earlier.header.seq = sent.header.seq.wrapping_sub(1);
        later.header.seq = sent.header.seq.wrapping_add(1);
        other_port.endpoints.destination.set_port(81);
        for quoted in [earlier, later, other_port] {
            let frame = tcp_frame(&quoted.endpoints, &quoted.header, &[]);
            assert!(exchange(&mut host, START, &[&error(&frame, hard, 0)]).is_empty());
        }
        let mut damaged = error(&syn, hard, 0);
        *damaged.last_mut().unwrap() ^= 1;
        exchange(&mut host, START, &[&damaged]);
        let stats = host.stats();
        assert_eq!((stats.icmp_errors, stats.icmp_errors_rejected, stats.malformed), (0, 3, 1));
        assert_eq!(host.status(stream).state, State::SynSent);
    }
}

#[test]
fn source_quench_is_ignored() {
    let (mut host, stream, syn) = connecting(false, Resolution::Own);
    exchange(&mut host, START, &[&error(&syn, (4, 0), 0)]);
    assert_eq!((host.stats().ignored, host.info(stream).path_error), (1, None));
}

#[test]
fn an_error_about_acknowledged_data_is_stale() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    network.hosts[0].write(streams[0], pattern(0, 1448));
    let sent = exchange(&mut network.hosts[0], network.now, &[]).remove(0);
    network.run_for(SECOND);
    network.hosts[0].write(streams[0], pattern(0, 1448));
    exchange(&mut network.hosts[0], network.now, &[]);
    exchange(&mut network.hosts[0], network.now, &[&too_big(&sent, 1300)]);
    assert_eq!(network.hosts[0].stats().icmp_errors_rejected, 1);
    assert_eq!(network.hosts[0].info(streams[0]).path_mtu, 1500);
}

#[test]
fn even_a_hard_error_only_explains_the_timeout_of_an_established_connection() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    answer_with(&mut network, (3, 3));
    network.hosts[0].write(streams[0], b"hello");
    network.run_for(SECOND * 299);
    assert_eq!(network.hosts[0].status(streams[0]).error, None);
    network.run_for(SECOND * 2);
    let expected = Failure::Unreachable(PathError::PortUnreachable).into();
    assert_eq!(network.hosts[0].status(streams[0]).error, Some(expected));
}

#[test]
fn an_error_is_forgotten_once_the_peer_answers_again() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    answer_with(&mut network, (3, 1));
    let mut transfer = Transfer::new(0, streams, 10 * KIB);
    transfer.write_all_that_fits(&mut network.hosts);
    network.run_for(SECOND * 5);
    assert_eq!(network.hosts[0].info(streams[0]).path_error, Some(PathError::HostUnreachable));
    network.middlebox = Box::new(|_, _| Fate::Pass);
    transfer.run(&mut network, |_| {});
    network.run_for(SECOND);
    network.faults.loss = 1.0;
    network.hosts[0].write(streams[0], b"more");
    network.run_for(SECOND * 301);
    assert_eq!(network.hosts[0].status(streams[0]).error, Some(Failure::TimedOut.into()));
}

/// RFC 6069, 4.2.
#[test]
fn an_outage_that_a_router_reports_ends_without_a_backed_off_wait() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    answer_with(&mut network, (3, 0));
    network.hosts[0].write(streams[0], b"hello");
    network.run_for(SECOND * 30);
    network.middlebox = Box::new(|_, _| Fate::Pass);
    network.run_for(SECOND / 2);
    assert_eq!(network.hosts[0].status(streams[0]).acknowledged, 5);
}

#[test]
fn an_error_is_forgotten_however_soon_the_peer_answers() {
    let mut network = Network::new();
    let streams = network.connect_plainly();
    network.hosts[0].write(streams[0], b"hello");
    let sent = exchange(&mut network.hosts[0], network.now, &[]).remove(0);
    exchange(&mut network.hosts[0], network.now, &[&error(&sent, (3, 1), 0)]);
    assert_eq!(network.hosts[0].info(streams[0]).path_error, Some(PathError::HostUnreachable));
    network.run_for(SECOND / 2);
    let info = network.hosts[0].info(streams[0]);
    assert_eq!((info.bytes_acknowledged, info.path_error), (5, None));
}

#[test]
fn an_error_about_a_keepalive_explains_its_failure() {
    let (mut network, mut keepalive) = (Network::new(), Keepalive::default());
    keepalive.idle = Duration::from_secs(10);
    let mut config = Config::default();
    config.keepalive = Some(keepalive);
    let streams = network.connect(false, [config, Config::default()]);
    answer_with(&mut network, (3, 0));
    network.run_for(SECOND * 1000);
    let error = network.hosts[0].status(streams[0]).error.unwrap();
    assert_eq!(error.kind(), ErrorKind::NetworkUnreachable);
}

#[test]
fn an_error_about_a_siblings_connection_and_an_arp_reply_are_passed_on() {
    #[derive(Clone, Default)]
    struct Inbox(Arc<Mutex<Vec<Parcel>>>);
    type Parcel = (Option<Identity>, wire::Received);

    impl Siblings for Inbox {
        fn announce(&mut self, _: Identity) {}
        fn withdraw(&mut self, _: Identity) {}
        fn is_elsewhere(&self, _: Identity) -> bool {
            true
        }
        fn forward(&mut self, to: Identity, received: wire::Received) {
            self.0.lock().unwrap().push((Some(to), received));
        }
        fn broadcast(&mut self, copy: &dyn Fn() -> wire::Received) {
            self.0.lock().unwrap().push((None, copy()));
        }
        fn may_open(&self, _: std::net::SocketAddr, _: std::net::SocketAddr) -> bool {
            false
        }
    }

    let mut arp_reply = vec![0; 60];
    (arp_reply[12], arp_reply[13], arp_reply[21]) = (8, 6, 2);
    for vlan in [Some(7), None] {
        let (mut owner, stream, syn) = connecting(false, Resolution::Own);
        let (local, remote) = owner.addresses(stream);
        let mut config = host_config(1);
        config.vlan = vlan;
        let (mut sibling, inbox) = (host(config), Inbox::default());
        sibling.set_siblings(Box::new(inbox.clone()));
        for frame in [error(&syn, (3, 3), 0), arp_reply.clone()] {
            exchange(&mut sibling, START, &[&vlan.map_or(frame.clone(), |id| tag(&frame, id))]);
        }
        let (addressees, parcels): (Vec<_>, Vec<_>) = inbox.0.lock().unwrap().drain(..).unzip();
        assert_eq!(addressees, [Some(Identity::Ends(local, remote)), None]);
        assert_eq!(sibling.stats().icmp_errors_rejected, 0);
        parcels.into_iter().for_each(|received| owner.handle_received(START, received));
        assert_eq!(owner.status(stream).error.unwrap().kind(), ErrorKind::ConnectionRefused);
    }
}
