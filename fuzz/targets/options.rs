//! TCP and MPTCP options: the parser, the emitter, and a connection at each step of its life.
//!
//! The input is a step, and the options that one segment at that step has instead of its own.

#![no_main]

use std::sync::Arc;

use longhaul_fuzz::Pair;
use longhaul_stack::wire::{self, Endpoints, Mac, Rejection};
use longhaul_stack::{Config, Header, Setup, Span};
use longhaul_testkit::forge;

/// Enough for the handshake, a join, data both ways and the close.
const STEPS: u8 = 12;
const TCP_START: usize = 34;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [step, options @ ..] = input else { return };
    let Some(parsed) = parse(&options[..options.len().min(40)]) else { return };
    check_round_trip(&parsed);

    let mut config = Config::default();
    config.algorithm = "reno(subflows=2)".parse().unwrap();
    config.mptcp_checksums = step & 0x80 != 0;
    let config = Arc::new(config);
    let mut pair = Pair::new([1, 2].map(|seed| Setup::new(config.clone(), 1460, seed)));
    for round in 0..STEPS {
        let side = usize::from(round % 2 == 0);
        if round == (step & 0x0f) % STEPS
            && let Some(packet) = pair.waiting[side].get_mut(usize::from(step >> 4 & 3))
        {
            let (old, new) = (packet.segment.header, &mut packet.segment.header);
            *new = parsed;
            (new.seq, new.ack, new.flags, new.window) = (old.seq, old.ack, old.flags, old.window);
        }
        if let Some(connection) = &mut pair.ends[side] {
            if round < STEPS - 4 { connection.write(2_000) } else { connection.shutdown() }
        }
        pair.flush(side);
        pair.wait(Span::from_millis(10));
    }
});

fn endpoints() -> Endpoints {
    let [source, destination] = [1, 2].map(|host| ([10, 0, 0, host], 80).into());
    Endpoints::new(Mac([2; 6]), Mac([4; 6]), source, destination)
}

/// Makes the payload of a bare segment its options.
fn parse(options: &[u8]) -> Option<Header> {
    let mut padded = options.to_vec();
    padded.resize(options.len().next_multiple_of(4), 0);
    let mut frame = forge::tcp(&endpoints(), &Header::default(), &padded);
    frame[TCP_START + 12] = (5 + padded.len() as u8 / 4) << 4;
    forge::repair(&mut frame).unwrap();
    match wire::parse_tcp(&frame) {
        Ok(parsed) => {
            assert!(parsed.payload.is_empty());
            Some(parsed.header)
        }
        Err(rejection) => {
            assert_eq!(rejection, Rejection::Malformed);
            None
        }
    }
}

/// Our own padding may take more room than the peer's did, and then something is left out.
fn check_round_trip(header: &Header) {
    let again = wire::parse_tcp(&forge::tcp(&endpoints(), header, b"data")).unwrap();
    assert_eq!(again.payload.len(), 4);
    assert!(again.header == *header || header.options_len() > Header::MAX_OPTIONS_LEN);
}
