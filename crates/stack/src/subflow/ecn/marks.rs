//! An AccECN sender's reading of the feedback: how many bytes were marked (RFC 9768, appendix A),
//! and whether the path lets it be believed.

use super::Feedback;
use super::counters::{INITIAL_PACKETS, initial_bytes};
use crate::{AccEcnOption, Codepoint, Header, Segment};

/// The ACE field cycles after so many marks, and a field of the option after so many bytes.
const ACE_CYCLE: u64 = 8;
const FIELD_CYCLE: u32 = 1 << 24;
/// A peer whose ACKs cover more segments than this on average stretches them by habit.
const USUAL_ACK: f32 = 4.0;
/// So many ACKs, from the first, with every byte marked: several round trips at a falling cwnd.
const CONTINUOUS_ACKS: u8 = 16;
/// So many short ACKs in a row with new marked bytes and no new marked packets. One alone may
/// stand for eight small segments.
const STUCK_ACKS: u8 = 3;

#[derive(Debug)]
pub(super) struct Marks {
    heeded: bool,
    /// s.cep.
    ace: u8,
    /// s.ceb, with the estimates for ACKs that had no option.
    ce_bytes: u32,
    /// The last ACK had the option, so there is no estimate in `ce_bytes`.
    exact: bool,
    /// Marked bytes that were reported before their delivery was.
    carried: u64,
    /// Whether the option's fields survive the path, once one has shown that.
    option_is_sound: Option<bool>,
    /// A moving average.
    segments_per_ack: Option<f32>,
    /// How many ACKs there have been, as long as all that they delivered was marked.
    wholly_marked_acks: Option<u8>,
    stuck_acks: u8,
    /// A byte counter has moved.
    ect_arrived: bool,
}

impl Marks {
    pub(super) fn new() -> Self {
        Self {
            heeded: true,
            ace: INITIAL_PACKETS,
            ce_bytes: initial_bytes(Codepoint::Ce),
            exact: false,
            carried: 0,
            option_is_sound: None,
            segments_per_ack: None,
            wholly_marked_acks: Some(0),
            stuck_acks: 0,
            ect_arrived: false,
        }
    }

    pub(super) fn is_heeded(&self) -> bool {
        self.heeded
    }

    /// From now on the feedback means nothing.
    pub(super) fn ignore(&mut self) {
        self.heeded = false;
    }

    /// Takes the header's ACE field as the new base, without counting marks.
    pub(super) fn skip_to(&mut self, header: &Header) {
        self.ace = header.flags.ace();
    }

    /// The header's option, unless the first one's fields were zeroed (3.2.3.2.4).
    pub(super) fn test_option(&mut self, header: &Header) -> Option<AccEcnOption> {
        let option = header.accecn?;
        let (_, first) = option.counters().next()?;
        self.option_is_sound.get_or_insert(first != 0).then_some(option)
    }

    /// How many of the bytes that the latest ACK `delivered` were marked.
    pub(super) fn read(&mut self, ack: &Feedback<'_>, delivered: u64) -> u64 {
        let option = self.test_option(ack.header);
        let field = option.and_then(|it| it.counters().find(|(of, _)| *of == Codepoint::Ce));
        let increase = field.map(|(_, value)| value.wrapping_sub(self.ce_bytes) % FIELD_CYCLE);
        // A fall corrects an estimate, or else this is an old ACK that has an unseen SACK block.
        let fell = increase.is_some_and(|it| it >= FIELD_CYCLE / 2 && u64::from(it) > delivered);
        if !self.heeded || (fell && self.exact && !ack.advances) {
            return 0;
        }
        let segments = delivered.div_ceil(ack.mss);
        let packets = u64::from(ack.header.flags.ace().wrapping_sub(self.ace)) % ACE_CYCLE;
        self.skip_to(ack.header);

        let marked = match increase {
            Some(increase) => {
                let bytes = if fell { 0 } else { u64::from(increase) };
                if packets > 0 {
                    self.stuck_acks = 0;
                } else if bytes > 0 && self.exact && segments < ACE_CYCLE {
                    self.stuck_acks = self.stuck_acks.saturating_add(1);
                }
                self.ce_bytes = self.ce_bytes.wrapping_add(increase);
                bytes
            }
            None => {
                // A peer that sends the option will soon tell of any cycle.
                let will_tell = self.exact || option.is_some();
                let packets = if will_tell { packets } else { self.safer(packets, segments) };
                let estimate = (packets * ack.mss).min(delivered);
                self.ce_bytes = self.ce_bytes.wrapping_add(estimate as u32);
                estimate
            }
        };
        self.exact = increase.is_some();
        let average = self.segments_per_ack.get_or_insert(segments as f32);
        *average += (segments as f32 - *average) / 4.0;

        let owed = self.carried + marked;
        self.carried = owed.saturating_sub(delivered).min(Segment::MAX_LEN.into());
        let acks = self.wholly_marked_acks.filter(|_| owed >= delivered);
        self.wholly_marked_acks = acks.map(|acks| acks.saturating_add(1));
        owed.min(delivered)
    }

    /// The likely number of marks among `segments`, when the ACE field rose by `packets` and may
    /// have cycled (3.2.2.5.2, A.2.1).
    fn safer(&self, packets: u64, segments: u64) -> u64 {
        let most = packets + segments.saturating_sub(packets) / ACE_CYCLE * ACE_CYCLE;
        // Lost ACKs may hide anything. But a receiver that merges segments sends long ACKs all
        // the time, each for segments that were either all marked or not at all.
        let acks_were_lost = self.segments_per_ack.is_some_and(|average| average <= USUAL_ACK);
        if acks_were_lost || (packets > 0 && most == segments) { most } else { packets }
    }

    /// Whether the path marks everything, congested or not (3.2.2.3).
    pub(super) fn is_continuous(&self) -> bool {
        self.wholly_marked_acks >= Some(CONTINUOUS_ACKS)
    }

    /// Whether the option tells of marks that the ACE field does not (3.2.3.2.5).
    pub(super) fn is_ace_stuck(&self) -> bool {
        self.stuck_acks >= STUCK_ACKS
    }

    /// Whether the header's option says that no ECN-capable byte has ever arrived (A.4). Whatever
    /// erases ECT would erase a mark too.
    pub(super) fn shows_no_ect(&mut self, header: &Header) -> bool {
        if self.ect_arrived {
            return false;
        }
        let Some(option) = self.test_option(header) else { return false };
        self.ect_arrived = option.counters().any(|(of, value)| value != initial_bytes(of));
        !self.ect_arrived && option.counters().count() >= 2
    }
}
