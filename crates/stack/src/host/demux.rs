//! Finding the connection that a segment belongs to, and all else that is keyed by its 4-tuple.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use siphasher::sip::{SipHasher13, SipHasher24};

use super::{Identity, Siblings};
use crate::Instant;
use crate::wire::Endpoints;

/// RFC 6335, 6.
const EPHEMERAL_PORTS: RangeInclusive<u16> = 49_152..=65_535;

/// A subflow's 4-tuple.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tuple {
    pub(super) local: SocketAddr,
    pub(super) remote: SocketAddr,
}

impl Tuple {
    #[inline]
    pub(super) fn of_incoming(endpoints: &Endpoints) -> Self {
        Self { local: endpoints.destination, remote: endpoints.source }
    }

    #[inline]
    fn key(&self) -> Key {
        let ends = [self.local, self.remote];
        Key { addresses: ends.map(|end| end.ip()), ports: ends.map(|end| end.port()) }
    }

    #[inline]
    pub(super) fn of_outgoing(endpoints: &Endpoints) -> Self {
        Self { local: endpoints.source, remote: endpoints.destination }
    }
}

/// A tuple as the table keeps it, in little more than half the bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    addresses: [IpAddr; 2],
    ports: [u16; 2],
}

impl Hash for Key {
    /// The local address is nearly always the same, and one write costs half as much as two.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let ports = u32::from(self.ports[0]) << 16 | u32::from(self.ports[1]);
        match self.addresses[1] {
            IpAddr::V4(ip) => state.write_u64(u64::from(ip.to_bits()) << 32 | u64::from(ports)),
            IpAddr::V6(ip) => (ip.to_bits(), ports).hash(state),
        }
    }
}

impl Hash for Tuple {
    /// Bytes only, so that the result is the same on every platform.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        for end in [self.local, self.remote] {
            match end.ip() {
                IpAddr::V4(ip) => state.write(&ip.octets()),
                IpAddr::V6(ip) => state.write(&ip.octets()),
            }
            state.write(&end.port().to_be_bytes());
        }
    }
}

/// What a keyed hash is for. Each purpose gets values that say nothing of the others'.
#[derive(Clone, Copy)]
enum Purpose {
    Table,
    Sequence,
    Timestamp,
    Seed,
    Port,
    Key,
    Bucket,
    Cookie,
}

#[derive(Clone, Copy)]
pub(super) struct Secret(pub(super) [u8; 16]);

impl Secret {
    /// A clock that ticks every 4 µs, plus a secret offset (RFC 6528, 3).
    pub(super) fn initial_sequence(&self, now: Instant, tuple: &Tuple) -> u32 {
        self.hash(Purpose::Sequence, tuple).wrapping_add(now.as_nanos() / 4000) as u32
    }

    /// The same for each use of a tuple, so that its timestamps go on rising (RFC 6191, 2).
    pub(super) fn timestamp_offset(&self, tuple: &Tuple) -> u32 {
        self.hash(Purpose::Timestamp, tuple) as u32
    }

    pub(super) fn seed(&self, now: Instant, tuple: &Tuple) -> u64 {
        self.hash(Purpose::Seed, tuple) ^ now.as_nanos()
    }

    /// An MPTCP key or nonce. `count` must never repeat.
    pub(super) fn key(&self, now: Instant, tuple: &Tuple, count: u64) -> u64 {
        self.hash(Purpose::Key, &(tuple, now.as_nanos().to_be_bytes(), count.to_be_bytes()))
    }

    /// A MAC over `tuple` and `words`.
    pub(super) fn cookie(&self, tuple: &Tuple, words: [u32; 4]) -> u32 {
        self.hash(Purpose::Cookie, &(tuple, words.map(u32::to_be_bytes))) as u32
    }

    /// Sorts addresses into groups that others cannot predict.
    pub(super) fn bucket(&self, ip: IpAddr) -> usize {
        let end = SocketAddr::new(ip, 0);
        self.hash(Purpose::Bucket, &Tuple { local: end, remote: end }) as usize
    }

    /// Every ephemeral port, from a start that others cannot guess (RFC 6056, 3.3.3).
    pub(super) fn ports(&self, tuple: &Tuple, counter: u32) -> impl Iterator<Item = u16> + use<> {
        let count = EPHEMERAL_PORTS.len();
        let start = (self.hash(Purpose::Port, tuple) as u32).wrapping_add(counter) as usize % count;
        EPHEMERAL_PORTS.cycle().skip(start).take(count)
    }

    fn hash(&self, purpose: Purpose, subject: &impl Hash) -> u64 {
        let mut hasher = SipHasher24::new_with_key(&self.0);
        hasher.write(&[purpose as u8]);
        subject.hash(&mut hasher);
        hasher.finish()
    }
}

impl BuildHasher for Secret {
    type Hasher = SipHasher13;

    #[inline]
    fn build_hasher(&self) -> SipHasher13 {
        let mut hasher = SipHasher13::new_with_key(&self.0);
        hasher.write_u64(Purpose::Table as u64);
        hasher
    }
}

/// One subflow of one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SubflowId {
    stream: u32,
    subflow: u8,
}

impl SubflowId {
    #[inline]
    pub(super) fn new(stream: usize, subflow: usize) -> Self {
        Self { stream: stream as u32, subflow: subflow as u8 }
    }

    #[inline]
    pub(super) fn stream(self) -> usize {
        self.stream as usize
    }

    #[inline]
    pub(super) fn subflow(self) -> usize {
        self.subflow.into()
    }
}

/// From tuples to their subflows, and from MPTCP tokens to their streams.
pub(super) struct Demux {
    table: HashMap<Key, SubflowId, Secret>,
    last: Option<(Tuple, SubflowId)>,
    tokens: HashMap<u32, usize, Secret>,
    pub(super) siblings: Option<Box<dyn Siblings>>,
}

impl Demux {
    pub(super) fn new(secret: Secret) -> Self {
        Self {
            table: HashMap::with_hasher(secret),
            last: None,
            tokens: HashMap::with_hasher(secret),
            siblings: None,
        }
    }

    #[inline]
    pub(super) fn find(&mut self, tuple: &Tuple) -> Option<SubflowId> {
        if self.last.as_ref().is_none_or(|(last, _)| last != tuple) {
            self.last = Some((*tuple, *self.table.get(&tuple.key())?));
        }
        self.last.as_ref().map(|&(_, subflow_id)| subflow_id)
    }

    pub(super) fn contains(&self, tuple: &Tuple) -> bool {
        self.table.contains_key(&tuple.key()) || self.is_elsewhere((*tuple).into())
    }

    /// Whether `tuple` is free, and this host's to choose.
    pub(super) fn may_open(&self, tuple: &Tuple) -> bool {
        self.siblings.as_ref().is_none_or(|siblings| siblings.may_open(tuple.local, tuple.remote))
            && !self.contains(tuple)
    }

    pub(super) fn insert(&mut self, tuple: Tuple, subflow_id: SubflowId) {
        self.table.insert(tuple.key(), subflow_id);
        self.siblings.iter_mut().for_each(|siblings| siblings.announce(tuple.into()));
    }

    /// Forgets `tuple`, unless another subflow than `subflow_id` has taken it over.
    pub(super) fn remove(&mut self, tuple: &Tuple, subflow_id: SubflowId) {
        if self.find(tuple) == Some(subflow_id) {
            self.table.remove(&tuple.key());
            self.siblings.iter_mut().for_each(|siblings| siblings.withdraw((*tuple).into()));
        }
        self.last = None;
    }

    pub(super) fn find_token(&self, token: u32) -> Option<usize> {
        self.tokens.get(&token).copied()
    }

    /// Whether the token is in use, here or elsewhere.
    pub(super) fn contains_token(&self, token: u32) -> bool {
        self.tokens.contains_key(&token) || self.is_elsewhere(Identity::Token(token))
    }

    pub(super) fn insert_token(&mut self, token: u32, stream: usize) {
        self.tokens.insert(token, stream);
        self.siblings.iter_mut().for_each(|siblings| siblings.announce(Identity::Token(token)));
    }

    pub(super) fn remove_token(&mut self, token: u32) {
        self.tokens.remove(&token);
        self.siblings.iter_mut().for_each(|siblings| siblings.withdraw(Identity::Token(token)));
    }

    pub(super) fn shrink(&mut self) {
        self.table.shrink_to(2 * self.table.len());
        self.tokens.shrink_to(2 * self.tokens.len());
    }

    pub(super) fn is_elsewhere(&self, identity: Identity) -> bool {
        self.siblings.as_ref().is_some_and(|siblings| siblings.is_elsewhere(identity))
    }
}
