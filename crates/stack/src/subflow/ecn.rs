//! ECN negotiation and signalling (RFC 3168). What to echo and how to react is up to the
//! controller.

use longhaul_cc::{Arrival, Echo, EcnPolicy};

use super::Control;
use crate::{Codepoint, Flags, Header};

const SETUP_SYN: Flags = Flags::ECE.union(Flags::CWR);

#[derive(Debug)]
pub(super) struct Ecn {
    /// Our packets may be ECN-capable. During the handshake: we still ask for that.
    pub(super) sends: bool,
    /// The peer's may be. The two differ after a fallback that the peer may not have noticed.
    pub(super) receives: bool,
    /// We stopped asking because a SYN was repeated.
    pub(super) fell_back: bool,
    echoing: bool,
    pub(super) cwr_pending: bool,
}

impl Ecn {
    pub(super) fn new(wanted: bool) -> Self {
        Self {
            sends: wanted,
            receives: wanted,
            fell_back: false,
            echoing: false,
            cwr_pending: false,
        }
    }

    /// The flags for our SYN or SYN-ACK (RFC 3168, 6.1.1).
    pub(super) fn setup_flags(&self, answering: bool) -> Flags {
        match (self.sends, answering) {
            (false, _) => Flags::empty(),
            (true, false) => SETUP_SYN,
            (true, true) => Flags::ECE,
        }
    }

    pub(super) fn negotiate(&mut self, syn: &Header) {
        let agreed = Self::is_setup(syn);
        self.sends &= agreed;
        self.receives &= agreed;
    }

    pub(super) fn is_setup(syn: &Header) -> bool {
        let expected = if syn.flags.contains(Flags::ACK) { Flags::ECE } else { SETUP_SYN };
        syn.flags & SETUP_SYN == expected
    }

    /// Something on the path may drop ECN-setup SYNs (RFC 3168, 6.1.1.1).
    pub(super) fn fall_back(&mut self) {
        self.fell_back |= std::mem::take(&mut self.sends);
    }

    /// Asks the controller what to echo for this data; returns that and the echo until now.
    #[inline]
    pub(super) fn on_data(&mut self, control: &mut Control<'_>, header: &Header) -> (Echo, bool) {
        let mut arrival = Arrival::default();
        arrival.ce = header.ecn == Codepoint::Ce;
        arrival.cwr = header.flags.contains(Flags::CWR);
        arrival.echoing = self.echoing;
        let echo = control.echo(&arrival);
        self.echoing = echo.ece;
        (echo, arrival.echoing)
    }

    /// Sets the ECN field and flags of an outgoing header (RFC 3168, 6.1.2 to 6.1.6).
    #[inline]
    pub(super) fn stamp(&mut self, header: &mut Header, policy: EcnPolicy, new_data: bool) {
        header.flags.set(Flags::ECE, self.echoing);
        if self.sends && (new_data || policy.mark_all_packets) {
            header.ecn = Codepoint::Ect0;
            if new_data && std::mem::take(&mut self.cwr_pending) && policy.send_cwr {
                header.flags |= Flags::CWR;
            }
        }
    }
}
