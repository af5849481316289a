//! The further subflows of a multipath session. Packets carry the sender's number for a subflow,
//! which stands for its port.

use longhaul_cc::{Instant, Random};
use longhaul_stack::{Connection, Flags, Header, SubflowSetup};

use super::packet::{Packet, Side};

#[derive(Default)]
pub(super) struct Joins {
    /// The ports of the receiver's subflows from 1 up. A lost SYN changes their order.
    accepted: Vec<u8>,
}

impl Joins {
    /// The connection's number for the subflow that `packet` is on. A join's SYN opens one.
    #[inline]
    pub(super) fn subflow(
        &mut self,
        now: Instant,
        packet: Packet,
        header: &Header,
        connection: &mut Connection,
        setup: impl FnOnce() -> SubflowSetup,
    ) -> Option<usize> {
        if packet.subflow == 0 || packet.to() == Side::Sender {
            return Some(packet.subflow.into());
        }
        let known = self.accepted.iter().position(|port| *port == packet.subflow);
        if known.is_none() && header.flags.contains(Flags::SYN) {
            connection.accept_subflow(now, &setup(), header)?;
            self.accepted.push(packet.subflow);
        }
        known.map(|index| index + 1)
    }

    /// The port of a subflow of the connection at `side`.
    #[inline]
    pub(super) fn port(&self, side: Side, subflow: usize) -> u8 {
        match side {
            Side::Receiver if subflow > 0 => self.accepted[subflow - 1],
            _ => subflow as u8,
        }
    }
}

/// The setup of a further subflow.
#[cold]
pub(super) fn setup(mss: u16, random: &mut Random) -> SubflowSetup {
    SubflowSetup::new(mss, random.next_u64())
}
