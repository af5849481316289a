//! What is derived from a connection's two keys (RFC 8684, 3.1, 3.2 and 3.4.1).

use std::net::IpAddr;

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

/// One end's key.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Key {
    pub(crate) value: u64,
    /// Names the connection in a join to this end.
    pub(crate) token: u32,
    /// The data sequence number of this end's first byte: its IDSN plus one.
    pub(crate) origin: u64,
}

impl Key {
    pub(crate) fn new(value: u64) -> Self {
        let hash: [u8; 32] = Sha256::digest(value.to_be_bytes()).into();
        let token = (u64::from_be_bytes(hash.as_chunks().0[0]) >> 32) as u32;
        Self { value, token, origin: u64::from_be_bytes(hash.as_chunks().0[3]).wrapping_add(1) }
    }

    /// The truncated HMAC that this end sends in a join's SYN-ACK.
    pub(crate) fn truncated_join_hmac(&self, peer: &Key, own_nonce: u32, peer_nonce: u32) -> u64 {
        u64::from_be_bytes(self.join_hmac(peer, own_nonce, peer_nonce).as_chunks().0[0])
    }

    /// The HMAC that this end sends in a join's third segment.
    pub(crate) fn join_hmac(&self, peer: &Key, own_nonce: u32, peer_nonce: u32) -> [u8; 20] {
        self.sign(peer, &[&own_nonce.to_be_bytes(), &peer_nonce.to_be_bytes()]).as_chunks().0[0]
    }

    /// The truncated HMAC that this end sends in an ADD_ADDR.
    pub(crate) fn add_addr_hmac(&self, peer: &Key, id: u8, address: IpAddr, port: u16) -> u64 {
        let port = port.to_be_bytes();
        let hash = match address {
            IpAddr::V4(address) => self.sign(peer, &[&[id], &address.octets(), &port]),
            IpAddr::V6(address) => self.sign(peer, &[&[id], &address.octets(), &port]),
        };
        u64::from_be_bytes(hash.as_chunks().0[3])
    }

    fn sign(&self, peer: &Key, message: &[&[u8]]) -> [u8; 32] {
        let key = [self.value.to_be_bytes(), peer.value.to_be_bytes()];
        let mut mac =
            Hmac::<Sha256>::new_from_slice(key.as_flattened()).expect("any length is valid");
        message.iter().for_each(|part| mac.update(part));
        mac.finalize().into_bytes().into()
    }
}
