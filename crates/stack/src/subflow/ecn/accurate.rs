//! Accurate ECN on an open subflow: what arriving segments add to the counters, when an ACK must
//! leave, and what each outgoing header says (RFC 9768, 3.2).

use super::counters::{Counters, Snapshot};
use super::marks::Marks;
use super::{Ecn, Feedback, GaveUp};
use crate::subflow::{Control, Subflow};
use crate::{Burst, Codepoint, Flags, Header, Instant, SackBlocks, Segment};

/// The handshake's encoding of the ECN field that a SYN or SYN-ACK came with (tables 2 and 3).
const REFLECTIONS: [(Codepoint, u8); 4] = [
    (Codepoint::NotEct, 0b010),
    (Codepoint::Ect1, 0b011),
    (Codepoint::Ect0, 0b100),
    (Codepoint::Ce, 0b110),
];

/// Merged segments get an ACK for every so many marks. With the two that may be waiting, that is
/// the most that the ACE field can show (3.2.2.5.1).
const MARKS_PER_ACK: u32 = 5;

pub(super) fn reflect(codepoint: Codepoint) -> u8 {
    REFLECTIONS[codepoint as usize].1
}

pub(super) fn reflected(ace: u8) -> Option<Codepoint> {
    REFLECTIONS.iter().find(|(_, value)| *value == ace).map(|(codepoint, _)| *codepoint)
}

#[derive(Debug)]
pub(super) struct Accurate {
    /// As a receiver.
    counters: Counters,
    /// As a sender.
    pub(super) marks: Marks,
    /// The ECN field of the peer's latest SYN or SYN-ACK.
    pub(super) syn_codepoint: Codepoint,
    /// A pure ACK has yet to tell the server of that.
    owes_reflection: bool,
    /// A client's first data repeats the option, as its first ACK may be lost (3.2.3.2.1).
    option_on_data: bool,
    /// The pending ACK answers nothing but marked ACKs.
    answers_acks: bool,
    run: Option<MarkedRun>,
}

/// Merged segments, all marked, that are acknowledged in steps.
#[derive(Clone, Copy, Debug)]
struct MarkedRun {
    end: u64,
    at_end: Snapshot,
    segment_size: u32,
    /// How many segments lie beyond the next step.
    left: u32,
}

impl MarkedRun {
    fn bytes_left(&self) -> u32 {
        self.left * self.segment_size
    }

    fn offset(&self) -> u64 {
        self.end - u64::from(self.bytes_left())
    }

    /// The step after this, unless the ordinary ACK will do.
    fn next(self) -> Option<Self> {
        (self.left > MARKS_PER_ACK).then(|| Self { left: self.left - MARKS_PER_ACK, ..self })
    }
}

impl Accurate {
    pub(super) fn new(syn_codepoint: Codepoint) -> Self {
        Self {
            counters: Counters::new(),
            marks: Marks::new(),
            syn_codepoint,
            owes_reflection: false,
            option_on_data: false,
            answers_acks: false,
            run: None,
        }
    }

    pub(super) fn on_syn_ack(&mut self, codepoint: Codepoint) {
        (self.syn_codepoint, self.owes_reflection, self.option_on_data) = (codepoint, true, true);
        self.counters.on_syn_ack(codepoint);
        self.counters.announce();
    }

    pub(super) fn read_marks(&mut self, ack: &Feedback<'_>, delivered: u64) -> Option<u64> {
        // Only an ACK that delivers something is known to be newer than the last (A.1).
        let is_readable = delivered > 0 && !(ack.at_start && ack.header.sack.is_empty());
        is_readable.then(|| self.marks.read(ack, delivered)).filter(|&marked| marked > 0)
    }
}

impl Ecn {
    /// Whether the pending ACK has more to say than a data segment has room for.
    #[inline]
    pub(in crate::subflow) fn needs_bare_ack(&self) -> bool {
        self.accurate.as_ref().is_some_and(|it| it.owes_reflection || it.counters.needs_option())
    }

    /// Data or a FIN that we have acknowledged has come again.
    pub(in crate::subflow) fn on_duplicate(&mut self, header: &Header) {
        if let Some(accurate) = &mut self.accurate {
            accurate.counters.on_duplicate(header.seq);
        }
    }
}

impl Subflow {
    /// A SYN-ACK has come again, so the ACK that reflected its ECN field was lost (3.2.2.1).
    pub(in crate::subflow) fn reflect_again(&mut self, syn_ack: &Header) {
        // Once the server has left SYN-RECEIVED, it would take that for the counter.
        let is_awaited = self.recovery.snd_una() == 0 && self.receiver.rcv_nxt() == 0;
        if let Some(accurate) = &mut self.ecn.accurate
            && is_awaited
            && syn_ack.flags.contains(Flags::ACK)
            && reflected(syn_ack.flags.ace()).is_some()
        {
            (accurate.syn_codepoint, accurate.owes_reflection) = (syn_ack.ecn, true);
            accurate.counters.on_syn_ack(syn_ack.ecn);
            self.receiver.ack_now = true;
        }
    }

    pub(super) fn count_codepoint(&mut self, segment: &Segment) {
        let Some(accurate) = &mut self.ecn.accurate else { return };
        let has_data = segment.len > 0 || self.receiver.ack_at != Instant::NEVER;
        let is_urgent = accurate.counters.count(segment, has_data);
        accurate.answers_acks |= is_urgent && !self.receiver.ack_now;
        accurate.answers_acks &= !has_data;
        self.receiver.ack_now |= is_urgent;
    }

    /// Follows the counter while we have nothing in flight, and looks for signs of tampering.
    pub(super) fn check_feedback(&mut self, control: &Control<'_>, segment: &Segment) {
        let (header, snd_una) = (&segment.header, self.recovery.snd_una());
        let at_start = self.ecn_feedback(header, snd_una).at_start;
        // Retransmissions need not be ECN-capable, but more than those has arrived.
        let sent_ect = snd_una > (self.counters.retransmits + 1) * self.mss();
        // DCTCP's queues can mark every packet for long, and drop those that they cannot mark.
        let may_mark_all = control.policy().required && self.ecn.sends();
        let is_latest = header.ack == self.space.number(snd_una);
        let Some(accurate) = self.ecn.accurate.as_mut().filter(|_| is_latest) else { return };
        let marks = &mut accurate.marks;
        // These marks were on our ACKs, and must not count against later data.
        if self.recovery.is_idle() && !(at_start && segment.len == 0) {
            marks.skip_to(header);
        }
        if marks.is_continuous() && !may_mark_all {
            marks.ignore();
        }
        if (marks.shows_no_ect(header) && sent_ect) || marks.is_ace_stuck() || !marks.is_heeded() {
            self.ecn.give_up(GaveUp::Mangled);
        }
    }

    /// So many marks may have come merged that one ACK would hide a cycle of the ACE field.
    pub(super) fn split_marked_run(&mut self, seq: i64, segment: &Segment) {
        let (start, Segment { len, count, .. }) = (self.receiver.rcv_nxt(), *segment);
        let end = start + u64::from(len);
        if let Some(accurate) = &mut self.ecn.accurate
            && segment.header.ecn == Codepoint::Ce
            && (MARKS_PER_ACK + 1..=len).contains(&count)
            && seq == start as i64
            && self.receiver.trim(seq, len) == (start..end)
            && !self.receiver.has_sack_blocks()
        {
            let at_end = accurate.counters.snapshot();
            accurate.run = MarkedRun { end, at_end, segment_size: len / count, left: count }.next();
            self.pending.earlier_ack = accurate.run.map(|run| (run.offset(), false));
        }
    }

    /// Completes a burst of ours. This comes last, as the option takes the room that others leave.
    #[inline]
    pub(crate) fn add_ecn_feedback(&mut self, burst: &mut Burst) {
        if self.ecn.accurate.is_some() {
            self.add_accurate_feedback(burst);
        }
    }

    #[inline(never)]
    fn add_accurate_feedback(&mut self, burst: &mut Burst) {
        let header = &mut burst.header;
        let Some(accurate) = &mut self.ecn.accurate else { return };
        let mut snapshot = accurate.counters.snapshot();
        if header.flags.intersects(Flags::SYN | Flags::RST) {
            if header.flags.contains(Flags::SYN) && self.ecn.syns == 1 {
                accurate.counters.announce();
                accurate.counters.add_option(header, snapshot, u32::MAX);
            }
            return;
        }
        let run = accurate.run.take();
        if let Some(run) = run.filter(|run| header.ack == self.receiver.space.number(run.offset()))
        {
            snapshot = run.at_end.before(run.left, run.bytes_left());
            accurate.run = run.next();
            self.pending.earlier_ack = accurate.run.map(|run| (run.offset(), false));
        }

        let is_pure = burst.len == 0 && !header.flags.contains(Flags::FIN);
        if std::mem::take(&mut accurate.answers_acks) {
            header.sack = SackBlocks::default();
        }
        // Without SACK, the peer's ACKs of marked ACKs would pass for duplicates (3.2.2.5.1).
        if is_pure && !self.sack {
            header.ecn = Codepoint::NotEct;
        }
        let reflects =
            std::mem::take(&mut accurate.owes_reflection) && is_pure && header.sack.is_empty();
        let ace = if reflects { reflect(accurate.syn_codepoint) } else { snapshot.ace() };
        header.flags = (header.flags - Flags::from_ace(0b111)) | Flags::from_ace(ace);
        burst.accurate_ecn = true;

        // Data goes without the option, so that the MSS stays whole and a middlebox that drops the
        // option costs at most the first segment.
        if burst.len == 0 {
            accurate.counters.add_option(header, snapshot, u32::MAX);
        } else if std::mem::take(&mut accurate.option_on_data) && !burst.retransmission {
            accurate.counters.announce();
            accurate.counters.add_option(
                header,
                snapshot,
                burst.segment_size.saturating_sub(burst.len),
            );
        }
        accurate.counters.on_ack_sent();
    }
}
