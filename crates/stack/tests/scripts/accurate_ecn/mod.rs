//! Accurate ECN (RFC 9768). Section numbers are that RFC's.

mod handshake;
mod receiver;
mod sender;

use longhaul_stack::Config;

use crate::harness::*;

fn accurate(algorithm: &str) -> Config {
    config(|c| (c.accurate_ecn, c.algorithm) = (true, algorithm.parse().unwrap()))
}

/// A client whose SYN arrived Not-ECT, with these further words on the SYN-ACK.
fn client(config: Config, words: &str) -> Script {
    Script::established_with(config, &format!("ace=2 sackok {words}"))
}

/// Whether our data is ECN-capable, and whether the feedback is accurate.
fn status(tcp: &Script) -> (bool, bool) {
    let info = tcp.connection.info();
    (info.ecn, info.accurate_ecn)
}
