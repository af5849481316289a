//! Sending our SYNs through another stack's firewall.

use super::demux::Tuple;
use super::{Direction, Host, SocketError};
use crate::info::PathReport;
use crate::wire::{self, ETHERNET_LEN, Endpoints, MAX_HEADERS_LEN};
use crate::{Burst, Device, Instant, PathError};

/// Sends the IP packet of a SYN in place of the device. An error ends the attempt.
pub type SynSender = Box<dyn FnMut(&Endpoints, &[u8]) -> Result<(), SocketError> + Send>;

impl<D: Device> Host<D> {
    /// Has `sender` send every SYN that opens a connection or a subflow.
    pub fn set_syn_sender(&mut self, sender: Option<SynSender>) {
        self.syn_sender = sender;
    }

    /// The peer has been reset in our name, so it will say no more.
    #[cold]
    pub(super) fn handle_host_reset(&mut self, sent: &Endpoints) {
        if let Some(subflow_id) = self.demux.find(&Tuple::of_incoming(&sent.reversed())) {
            self.streams
                .touch(subflow_id.stream())
                .fail(SocketError::ResetByFirewall(sent.destination));
            self.update();
        }
    }

    #[cold]
    pub(super) fn send_syn(
        &mut self,
        now: Instant,
        index: usize,
        endpoints: &Endpoints,
        syn: &Burst,
    ) {
        let Some(sender) = &mut self.syn_sender else { return };
        let mut frame = [0; MAX_HEADERS_LEN];
        let packet = wire::emit_ip(&mut frame, endpoints, &syn.header);
        let len = ETHERNET_LEN + packet.len();
        let Err(error) = sender(endpoints, packet) else {
            self.link.stats.frames_sent += 1;
            return self
                .link
                .gro
                .capture
                .iter_mut()
                .for_each(|capture| capture(now, Direction::Sent, &frame[..len]));
        };
        let stream = self.streams.touch(index);
        if syn.subflow == 0 {
            stream.fail(error);
        } else {
            tracing::warn!(%error, "a subflow cannot join");
            let report = PathReport::Error(PathError::Prohibited);
            stream.connection.handle_icmp(now, syn.subflow, syn.header.seq, report);
        }
    }
}
