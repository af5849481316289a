//! The parameters of a new connection or subflow.

use std::sync::Arc;

use longhaul_cc::Random;

use crate::{Config, SharedCap};

/// Everything that a new connection needs from outside.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// Its settings.
    pub config: Arc<Config>,
    /// The most that an automatic receive buffer may grow to.
    pub budget: u64,
    /// The largest segment that the link carries: the MTU less the IP and bare TCP headers.
    pub mss: u16,
    /// The initial sequence number; on a real network, a keyed hash plus a clock (RFC 6528).
    pub initial_sequence: u32,
    /// Added to the timestamp clock, which would otherwise give away the uptime (RFC 7323, 7.1).
    pub timestamp_offset: u32,
    /// Seeds the controller's randomness.
    pub seed: u64,
    /// MPTCP's key. On a real network, unpredictable.
    pub secret: u64,
    /// Selects the segment size assumed of a peer that announces none (RFC 9293, 3.7.1).
    pub ipv6: bool,
    /// Try smaller segments after repeated timeouts (RFC 4821). Off unless set, since a simulated
    /// path loses nothing for its size.
    pub detect_black_holes: bool,
    /// A cap on its rate together with that of other connections.
    pub shared_cap: Option<SharedCap>,
}

impl Setup {
    /// A setup for tests and simulations: an unlimited budget, and all else drawn from `seed`.
    pub fn new(config: Arc<Config>, mss: u16, seed: u64) -> Self {
        let mut random = Random::new(seed);
        Self {
            config,
            budget: u64::MAX,
            mss,
            initial_sequence: random.next_u64() as u32,
            timestamp_offset: random.next_u64() as u32,
            seed: random.next_u64(),
            secret: random.next_u64(),
            ipv6: false,
            detect_black_holes: false,
            shared_cap: None,
        }
    }

    pub(super) fn first_subflow(&self) -> SubflowSetup {
        let Self { mss, initial_sequence, timestamp_offset, ipv6, detect_black_holes, .. } = *self;
        SubflowSetup { mss, initial_sequence, timestamp_offset, nonce: 0, ipv6, detect_black_holes }
    }
}

/// What a further subflow needs beyond its connection's settings.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SubflowSetup {
    /// As [`Setup::mss`].
    pub mss: u16,
    /// As [`Setup::initial_sequence`].
    pub initial_sequence: u32,
    /// As [`Setup::timestamp_offset`].
    pub timestamp_offset: u32,
    /// The nonce of its join (RFC 8684, 3.2). On a real network, unpredictable.
    pub nonce: u32,
    /// As [`Setup::ipv6`].
    pub ipv6: bool,
    /// As [`Setup::detect_black_holes`].
    pub detect_black_holes: bool,
}

impl SubflowSetup {
    /// A setup for tests and simulations, drawn from `seed`.
    pub fn new(mss: u16, seed: u64) -> Self {
        let mut random = Random::new(seed);
        let [initial_sequence, timestamp_offset, nonce] =
            [(); 3].map(|()| random.next_u64() as u32);
        let (ipv6, detect_black_holes) = (false, false);
        Self { mss, initial_sequence, timestamp_offset, nonce, ipv6, detect_black_holes }
    }
}
