//! Receive-side scaling: the queue on which a NIC will put a TCP flow.

use std::net::{IpAddr, SocketAddr};

use crate::{Interface, Share, sys};

/// Enough key for two IPv6 addresses and two ports.
const SHORTEST_KEY: usize = 40;
const TOEPLITZ: u8 = 1;
/// Source and destination address, source and destination port.
const FOUR_TUPLE: u64 = 0xf0;
const TCP_V4_FLOW: u32 = 1;
const TCP_V6_FLOW: u32 = 5;

/// A NIC's Toeplitz key and indirection table, as they were when read.
#[derive(Clone, Debug)]
pub struct Rss {
    key: Vec<u8>,
    table: Vec<u32>,
    /// Whether IPv4 and IPv6 flows are hashed by addresses and ports.
    hashes_ports: [bool; 2],
}

impl Rss {
    /// What `ethtool -x` shows, unless the driver does not tell or uses another hash.
    pub fn read(interface: &Interface) -> Option<Self> {
        let sys::FlowHash { key, table, function, transform } =
            sys::flow_hash(&interface.name).ok()?;
        let hashes_ports = [TCP_V4_FLOW, TCP_V6_FLOW]
            .map(|flow| sys::hashed_fields(&interface.name, flow).is_ok_and(|of| of == FOUR_TUPLE));
        let known = function == TOEPLITZ && transform == 0 && key.len() >= SHORTEST_KEY;
        (known && !table.is_empty()).then_some(Self { key, table, hashes_ports })
    }

    /// The queue for segments from `source` to `destination`, if that can be known. Steering rules
    /// (`ethtool -n`) take precedence in the NIC, and are not considered.
    pub fn queue(&self, source: SocketAddr, destination: SocketAddr) -> Option<u32> {
        self.hashes_ports[usize::from(source.is_ipv6())]
            .then(|| self.table[self.hash(source, destination) as usize % self.table.len()])
    }

    /// Whether any flow at all is put on one of the share's queues. A NIC may hash to fewer queues
    /// than it has.
    pub fn reaches(&self, share: Share) -> bool {
        self.table.iter().any(|queue| share.includes(*queue))
    }

    fn hash(&self, source: SocketAddr, destination: SocketAddr) -> u32 {
        let octets = |end: SocketAddr| match end.ip() {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        let ports = [source, destination].map(|end| end.port().to_be_bytes());
        let input = [octets(source), octets(destination), ports.concat()].concat();
        // Each set bit of the input adds the 32 bits of key that start at its position.
        let mut hash = 0;
        for (byte, key) in input.iter().zip(self.key.windows(5)) {
            let key = key.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
            for bit in (0..8).filter(|bit| byte & (0x80 >> bit) != 0) {
                hash ^= (key >> (8 - bit)) as u32;
            }
        }
        hash
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_beyond_the_table_is_never_reached() {
        let table = (0..128).map(|at| at % 16).collect();
        let rss = Rss { key: vec![1; 40], table, hashes_ports: [true; 2] };
        assert_eq!([15, 16].map(|index| rss.reaches(Share::new(index, 20))), [true, false]);
    }

    /// The key and values of Microsoft's "Verifying the RSS Hash Calculation".
    #[test]
    fn matches_the_published_hashes() {
        let key = [
            0x6d5a_56da_255b_0ec2_u64,
            0x4167_253d_43a3_8fb0,
            0xd0ca_2bcb_ae7b_30b4,
            0x77cb_2da3_8030_f20c,
            0x6a42_b73b_beac_01fa,
        ];
        let key = key.map(u64::to_be_bytes).concat();
        let rss =
            Rss { key, table: (0..128).map(|at| at % 5).collect(), hashes_ports: [true, false] };
        let v4 = ["66.9.149.187:2794", "161.142.100.80:1766"].map(|end| end.parse().unwrap());
        let v6 = ["[3ffe:2501:200:1fff::7]:2794", "[3ffe:2501:200:3::1]:1766"]
            .map(|end| end.parse().unwrap());
        assert_eq!((rss.hash(v4[0], v4[1]), rss.hash(v6[0], v6[1])), (0x51cc_c178, 0x4020_7d3d));
        assert_eq!((rss.queue(v4[0], v4[1]), rss.queue(v6[0], v6[1])), (Some(0x78 % 5), None));
    }
}
