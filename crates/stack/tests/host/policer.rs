//! A token-bucket policer, which drops what exceeds its rate and queues nothing.

use std::cell::Cell;
use std::rc::Rc;

use longhaul_stack::{Config, Span};

use crate::network::{Fate, MIB, Network};
use crate::transfer::Transfer;

/// 20 Mb/s, in bytes of frames per second.
const RATE: f64 = 2.5e6;
const BUCKET: f64 = 250e3;
const DELAY: Span = Span::from_millis(20);

/// Goodput as a share of the rate, and how many frames were dropped in each round trip.
fn policed(algorithm: &str) -> (f64, Vec<u32>) {
    let mut config = Config::default();
    config.algorithm = algorithm.parse().unwrap();
    let mut network = Network::new();
    network.delay = DELAY;
    let streams = network.connect(false, [config.clone(), config]);

    let (tokens, dropped) = (Rc::new(Cell::new(BUCKET)), Rc::new(Cell::new(0)));
    let (bucket, count) = (tokens.clone(), dropped.clone());
    network.middlebox = Box::new(move |side, frame| {
        let left = bucket.get() - if side == 0 { frame.len() as f64 } else { 0.0 };
        if left < 0.0 {
            count.set(count.get() + 1);
            return Fate::Drop;
        }
        bucket.set(left);
        Fate::Pass
    });
    let (start, mut filled_at, mut drops) = (network.now, network.now, Vec::new());
    let mut transfer = Transfer::new(0, streams, 24 * MIB);
    transfer.run(&mut network, |network| {
        let round = ((filled_at - start).as_nanos() / (2 * DELAY.as_nanos())) as usize;
        drops.resize(round + 1, 0);
        drops[round] += dropped.take();
        tokens.set(BUCKET.min(tokens.get() + RATE * (network.now - filled_at).as_secs_f64()));
        filled_at = network.now;
    });
    (transfer.len as f64 / (network.now - start).as_secs_f64() / RATE, drops)
}

/// Version 1 does not slow down for loss, so only its detection of policers can end the drops.
#[test]
fn bbr1_keeps_to_the_policed_rate_for_48_rounds_and_then_probes_again() {
    let (goodput, drops) = policed("bbr1");
    assert!(goodput > 0.9, "{goodput}");
    let first = drops.iter().position(|count| *count > 0).unwrap();
    let pause = drops[first..].windows(48).position(|rounds| rounds == [0; 48]);
    let pause = first + pause.unwrap_or_else(|| panic!("{drops:?}"));
    assert!(drops[pause..].iter().any(|count| *count > 0), "{drops:?}");
}
