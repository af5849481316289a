use std::ops::Range;

use longhaul_sack::Scoreboard;
use proptest::prelude::*;

use crate::scoreboard_model::{Byte, Model};
use crate::{runs, seeded};

const START: u64 = 20;
const EVERYTHING: Range<u64> = 0..u64::MAX;

/// A range placed in thousandths of the window, so that most land in it and some just outside.
#[derive(Clone, Copy, Debug)]
struct Span {
    place: u64,
    length: i64,
}

impl Span {
    fn within(self, model: &Model) -> Range<u64> {
        let width = model.sent() - model.cumulative + 10;
        let start = model.cumulative - 5 + width * self.place / 1000;
        start..start.saturating_add_signed(self.length)
    }
}

#[derive(Clone, Debug)]
enum Step {
    Send(u64),
    /// The blocks are followed by those of the last ACK, as a receiver would repeat them.
    Ack {
        advance: i64,
        blocks: Vec<Span>,
    },
    /// The last ACK again, with its first block longer.
    Grow(u64),
    MarkLostBelow(Span),
    MarkRetransmissionLost(Span, u64),
    Retransmit(Span, u64),
    RetransmitNextLost {
        at_most: u64,
        tag: u64,
    },
    Boundary {
        threshold: u32,
        mss: u64,
    },
    MarkAllLost,
    UnmarkLost,
    Renege,
}

fn span() -> impl Strategy<Value = Span> {
    let length = prop_oneof![12 => 1..5_i64, 2 => 5..60_i64, 1 => -3..1_i64];
    (0..1000_u64, length).prop_map(|(place, length)| Span { place, length })
}

fn step() -> impl Strategy<Value = Step> {
    let advance = prop_oneof![20 => Just(0), 8 => -6..8_i64, 1 => 0..200_i64];
    prop_oneof![
        15 => (0..40_u64).prop_map(Step::Send),
        50 => (advance, prop::collection::vec(span(), 0..5))
            .prop_map(|(advance, blocks)| Step::Ack { advance, blocks }),
        15 => (0..4_u64).prop_map(Step::Grow),
        6 => span().prop_map(Step::MarkLostBelow),
        15 => (span(), 0..3_u64).prop_map(|(span, tag)| Step::MarkRetransmissionLost(span, tag)),
        8 => (span(), 0..3_u64).prop_map(|(span, tag)| Step::Retransmit(span, tag)),
        20 => (1..8_u64, 0..3_u64)
            .prop_map(|(at_most, tag)| Step::RetransmitNextLost { at_most, tag }),
        8 => (1..6_u32, 1..9_u64).prop_map(|(threshold, mss)| Step::Boundary { threshold, mss }),
        1 => Just(Step::MarkAllLost),
        2 => Just(Step::UnmarkLost),
        1 => Just(Step::Renege),
    ]
}

struct Pair {
    board: Scoreboard,
    model: Model,
    hole_limit: usize,
    last_blocks: Vec<Range<u64>>,
}

impl Pair {
    fn run(hole_limit: usize, steps: Vec<Step>) {
        let bytes = vec![Byte::default(); START as usize];
        let model = Model { bytes, cumulative: START, frontier: START };
        let mut pair =
            Self { board: Scoreboard::new(START), model, hole_limit, last_blocks: vec![] };
        pair.board.set_hole_limit(hole_limit);
        for step in steps {
            pair.apply(step);
            pair.compare();
        }
    }

    fn apply(&mut self, step: Step) {
        let Self { board, model, .. } = self;
        match step {
            Step::Send(length) => {
                model.bytes.extend((0..length).map(|_| Byte::default()));
                board.on_send(model.sent());
            }
            Step::Ack { advance, blocks } => {
                let cumulative = model.cumulative.saturating_add_signed(advance);
                let blocks = blocks.iter().map(|span| span.within(model));
                self.last_blocks = blocks.chain(self.last_blocks.clone()).take(4).collect();
                self.acknowledge(cumulative, &self.last_blocks.clone());
            }
            Step::Grow(length) => {
                self.last_blocks.iter_mut().take(1).for_each(|block| block.end += length);
                self.acknowledge(self.model.cumulative, &self.last_blocks.clone());
            }
            Step::MarkLostBelow(span) => {
                let offset = span.within(model).start;
                model.frontier = model.frontier.max(offset.min(model.sent()));
                let expected = model.lose(0..offset, |byte| byte.tag.is_none());
                assert_eq!(board.mark_lost_below(offset), expected);
            }
            Step::MarkRetransmissionLost(span, tag) => {
                let range = span.within(model);
                let expected = model.lose(range.clone(), |byte| byte.tag == Some(tag));
                assert_eq!(board.is_retransmission_outstanding(range.clone(), tag), expected > 0);
                assert_eq!(board.mark_retransmission_lost(range, tag), expected);
            }
            Step::Retransmit(span, tag) => self.retransmit(span.within(&self.model), tag),
            Step::RetransmitNextLost { at_most, tag } => {
                let lost = board.next_lost();
                assert_eq!(lost, model.next_lost());
                if let Some(lost) = lost {
                    self.retransmit(lost.start..lost.end.min(lost.start + at_most), tag);
                }
            }
            Step::Boundary { threshold, mss } => self.compare_boundary(threshold, mss),
            Step::MarkAllLost => {
                model.frontier = model.sent();
                assert_eq!(board.mark_all_lost(), model.lose(EVERYTHING, |_| true));
            }
            Step::UnmarkLost => {
                model.frontier = model.cumulative;
                model.update(EVERYTHING, |byte| byte.lost, |byte| *byte = Byte::default());
                board.unmark_lost();
            }
            Step::Renege => {
                model.frontier = model.sent();
                for byte in &mut model.bytes {
                    *byte =
                        Byte { sacked: false, lost: true, tag: byte.tag.filter(|_| !byte.sacked) };
                }
                board.renege();
            }
        }
    }

    fn retransmit(&mut self, range: Range<u64>, tag: u64) {
        self.board.on_retransmit(range.clone(), tag);
        self.model.update(range, |_| true, |byte| (byte.lost, byte.tag) = (false, Some(tag)));
    }

    fn acknowledge(&mut self, cumulative: u64, blocks: &[Range<u64>]) {
        let Self { board, model, .. } = self;
        let mut reported = Vec::new();
        let summary = board.on_ack(cumulative, blocks, |piece| {
            assert!(!piece.range.is_empty());
            reported.extend(piece.range.map(|offset| (offset, piece.retransmission)));
        });
        if cumulative > model.sent() {
            return assert_eq!((summary, reported), Default::default());
        }
        assert_eq!(summary.duplicate, model.duplicate(cumulative, blocks));
        assert_eq!(summary.acknowledged, cumulative.saturating_sub(model.cumulative));

        let mut expected = model.deliver(0..cumulative);
        model.cumulative += summary.acknowledged;
        let blocks: Vec<_> = blocks.iter().filter(|block| model.is_plausible(block)).collect();
        // Each block opens at most one hole. Short of the limit, nothing may be forgotten.
        let may_forget =
            runs(model.offsets(|byte| byte.sacked)).len() + blocks.len() > self.hole_limit;
        let mut sacked = model.offsets(|byte| !byte.sacked);
        sacked.retain(|offset| blocks.iter().any(|block| block.contains(offset)));
        sacked.retain(|offset| !may_forget || reported.iter().any(|(it, _)| it == offset));
        assert_eq!(summary.newly_sacked, sacked.len() as u64);
        expected.extend(runs(sacked).into_iter().flat_map(|run| model.deliver(run)));

        assert_eq!(summary.delivered, expected.len() as u64);
        let tagged = expected.into_iter().map(|offset| (offset, model.byte(offset).tag));
        assert_eq!(reported, tagged.collect::<Vec<_>>());
    }

    fn compare_boundary(&mut self, threshold: u32, mss: u64) {
        let boundary = self.board.duplicate_threshold_boundary(threshold, mss);
        let sacked = runs(self.model.offsets(|byte| byte.sacked));
        for offset in self.model.offsets(|byte| !byte.sacked) {
            let is_lost = Model::is_lost(&sacked, offset, threshold, mss);
            assert_eq!(offset < boundary, is_lost || offset < self.model.frontier);
        }
    }

    fn compare(&self) {
        let Self { board, model, .. } = self;
        let in_flight = |byte: Byte| !byte.sacked && !byte.lost;
        let count = |test: &dyn Fn(Byte) -> bool| model.offsets(test).len() as u64;
        assert_eq!((board.cumulative(), board.sent()), (model.cumulative, model.sent()));
        assert_eq!(board.in_flight(), count(&in_flight));
        assert_eq!(board.lost(), count(&|byte| byte.lost));
        assert_eq!(board.sacked(), count(&|byte| byte.sacked));
        assert_eq!(board.retransmitted(), count(&|byte| in_flight(byte) && byte.tag.is_some()));
        assert_eq!(board.highest_sacked(), model.highest_sacked());
        assert_eq!(board.loss_frontier(), model.frontier.max(model.cumulative));
        let originals = model.offsets(|byte| in_flight(byte) && byte.tag.is_none());
        assert_eq!(board.first_original(), originals.first().copied());
        let head = model.bytes.get(model.cumulative as usize);
        assert_eq!(board.head_is_sacked(), head.is_some_and(|byte| byte.sacked));
        assert_eq!(board.last_unsacked(), model.last_unsacked());
        let unsacked = model.offsets(|byte| !byte.sacked);
        for offset in 0..model.sent() + 2 {
            let first = unsacked.get(unsacked.partition_point(|it| *it < offset));
            assert_eq!(board.first_unsacked(offset), first.copied().unwrap_or(model.sent()));
        }
        assert_eq!(board.clone().next_lost(), model.next_lost());
        assert_eq!(board.holes(), model.holes());
        assert!(board.holes() <= self.hole_limit);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn equals_the_model(steps in prop::collection::vec(step(), 0..400)) {
        Pair::run(Scoreboard::DEFAULT_HOLE_LIMIT, steps);
    }

    #[test]
    fn at_its_limit_forgets_but_never_invents(
        hole_limit in 0..12_usize,
        steps in prop::collection::vec(step(), 0..200),
    ) {
        Pair::run(hole_limit, steps);
    }
}
