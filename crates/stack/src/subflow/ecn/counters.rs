//! An AccECN receiver's counters, and the option that reports them (RFC 9768, 3.2.1 and 3.2.3.3).

use crate::{AccEcnOption, Codepoint, Header, Segment};

/// The first value of the packet counter. It is not zero, so that zeroing shows.
pub(super) const INITIAL_PACKETS: u8 = 5;
/// The option must repeat often enough that its 24-bit fields cannot wrap unseen.
const MOST_UNREPORTED: u32 = 1 << 22;
/// So many SACK blocks go before the option.
const LEAST_SACK_BLOCKS: usize = 2;

/// The first value of a byte counter.
pub(super) fn initial_bytes(codepoint: Codepoint) -> u32 {
    u32::from(codepoint != Codepoint::Ce)
}

/// The counters at one time. All of them wrap.
#[derive(Clone, Copy, Debug)]
pub(super) struct Snapshot {
    /// r.cep.
    ce_packets: u8,
    /// r.e1b, r.e0b and r.ceb.
    bytes: [u32; 3],
}

impl Snapshot {
    fn initial() -> Self {
        let bytes = [Codepoint::Ect1, Codepoint::Ect0, Codepoint::Ce].map(initial_bytes);
        Self { ce_packets: INITIAL_PACKETS, bytes }
    }

    pub(super) fn ace(&self) -> u8 {
        self.ce_packets & 7
    }

    fn bytes(&self, codepoint: Codepoint) -> u32 {
        self.bytes[codepoint as usize - 1]
    }

    fn since(&self, earlier: &Self, codepoint: Codepoint) -> u32 {
        self.bytes(codepoint).wrapping_sub(earlier.bytes(codepoint))
    }

    fn add(&mut self, codepoint: Codepoint, packets: u32, bytes: u32) {
        if codepoint == Codepoint::Ce {
            self.ce_packets = self.ce_packets.wrapping_add(packets as u8);
        }
        if codepoint != Codepoint::NotEct {
            self.bytes[codepoint as usize - 1] = self.bytes(codepoint).wrapping_add(bytes);
        }
    }

    /// As it was before the last so many marked packets and bytes.
    pub(super) fn before(mut self, packets: u32, bytes: u32) -> Self {
        self.add(Codepoint::Ce, packets.wrapping_neg(), bytes.wrapping_neg());
        self
    }
}

#[derive(Debug)]
pub(super) struct Counters {
    now: Snapshot,
    /// What the last option said.
    reported: Snapshot,
    /// Marks and data segments since our last ACK.
    new_marks: u32,
    new_segments: u32,
    last_was_ce: bool,
    /// The next pure ACK carries the option.
    option_due: bool,
    /// The next option tells the peer that options get through, so even an empty one will do.
    announcing: bool,
    /// The path seems to drop packets with the option.
    option_blocked: bool,
    /// The sequence number of the latest segment that came again.
    duplicate: Option<u32>,
}

impl Counters {
    pub(super) fn new() -> Self {
        Self {
            now: Snapshot::initial(),
            reported: Snapshot::initial(),
            new_marks: 0,
            new_segments: 0,
            last_was_ce: false,
            option_due: false,
            announcing: false,
            option_blocked: false,
            duplicate: None,
        }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        self.now
    }

    /// However many SYN-ACKs are marked, one counts (3.2.2.2).
    pub(super) fn on_syn_ack(&mut self, codepoint: Codepoint) {
        if self.now.ce_packets == INITIAL_PACKETS {
            self.now.add(codepoint, 1, 0);
        }
    }

    /// Counts an acceptable segment. Returns whether it calls for an ACK at once (3.2.2.5.1).
    pub(super) fn count(&mut self, segment: &Segment, has_unacknowledged_data: bool) -> bool {
        let ce = segment.header.ecn == Codepoint::Ce;
        self.now.add(segment.header.ecn, segment.count, segment.len);
        self.new_marks = self.new_marks.saturating_add(u32::from(ce) * segment.count);
        if segment.len > 0 {
            self.new_segments = self.new_segments.saturating_add(segment.count);
            // Even if no counter moved: that is how the sender learns that its ECT is erased.
            self.option_due = true;
        }
        let marking_begins = !std::mem::replace(&mut self.last_was_ce, ce) && ce && segment.len > 0;
        marking_begins || self.new_marks >= if has_unacknowledged_data { 2 } else { 3 }
    }

    /// A segment that comes a third time suggests that ACKs with the option are dropped (3.2.3.2.2).
    pub(super) fn on_duplicate(&mut self, seq: u32) {
        self.option_blocked |= self.duplicate.replace(seq) == Some(seq);
        self.option_due = true;
    }

    pub(super) fn announce(&mut self) {
        self.announcing = true;
    }

    /// Whether the sender would have to guess, were the next ACK to lack the option.
    pub(super) fn needs_option(&self) -> bool {
        let unreported = |codepoint| self.now.since(&self.reported, codepoint);
        !self.option_blocked
            && (unreported(Codepoint::Ce) > 0
                || self.new_segments > 7
                || unreported(Codepoint::Ect0).max(unreported(Codepoint::Ect1)) >= MOST_UNREPORTED)
    }

    /// Adds the option for `values` if one is due, and fits in the header and in `most` bytes.
    pub(super) fn add_option(&mut self, header: &mut Header, values: Snapshot, most: u32) {
        let announcing = std::mem::take(&mut self.announcing);
        if self.option_blocked || !(self.option_due || announcing) {
            return;
        }
        let changed = |codepoint| values.since(&self.reported, codepoint) > 0;
        let ever_changed = |codepoint| values.bytes(codepoint) != initial_bytes(codepoint);
        let rank = |codepoint| (changed(codepoint), ever_changed(codepoint));
        let mut order = [Codepoint::Ect0, Codepoint::Ce, Codepoint::Ect1];
        if rank(Codepoint::Ect1) > rank(Codepoint::Ect0) {
            order.reverse();
        }
        // Two fields take no more room than one, once padded. No changed field may be left out.
        let least = if changed(order[2]) { 3 } else { 2 };
        let wanted = if ever_changed(order[2]) { 3 } else { least };

        let room = |header: &Header| Header::MAX_OPTIONS_LEN.saturating_sub(header.options_len());
        let missing = AccEcnOption::padded_len_of(least).saturating_sub(room(header));
        let blocks = header.sack.as_slice().len().saturating_sub(missing.div_ceil(8) as usize);
        if changed(Codepoint::Ce) && blocks >= LEAST_SACK_BLOCKS {
            header.sack.truncate(blocks);
        }
        let fits = |fields: &usize| AccEcnOption::padded_len_of(*fields) <= room(header).min(most);
        let may_be_empty = announcing && !order.into_iter().any(changed);
        let Some(fields) = [wanted, least].into_iter().chain(may_be_empty.then_some(0)).find(fits)
        else {
            return;
        };
        let counters = order.map(|codepoint| values.bytes(codepoint));
        header.accecn = Some(AccEcnOption::new(order[0], &counters[..fields]));
        (self.reported, self.option_due) = (values, values.bytes != self.now.bytes);
    }

    pub(super) fn on_ack_sent(&mut self) {
        (self.new_marks, self.new_segments) = (0, 0);
    }
}
