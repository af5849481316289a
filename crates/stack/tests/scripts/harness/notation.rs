//! Segments as text, in both directions.

use std::ops::Range;

use longhaul_stack::{AccEcnOption, Codepoint, Flags, Header, Segment, Timestamps};

use super::MSS;

/// The sequence numbers of offset 0, and our clock at time 0. All are about to wrap, so that every
/// script crosses the wrap.
pub(super) const OUR_ORIGIN: u32 = u32::MAX - 2_500;
pub(super) const PEER_ORIGIN: u32 = u32::MAX - 1_500;
pub(super) const OUR_CLOCK: u32 = u32::MAX - 150;
const PEER_CLOCK: u32 = u32::MAX - 15;

const CODEPOINTS: [(&str, Codepoint); 4] = [
    ("none", Codepoint::NotEct),
    ("ect0", Codepoint::Ect0),
    ("ect1", Codepoint::Ect1),
    ("ce", Codepoint::Ce),
];

/// What the scripted peer's segments carry unless they say otherwise.
pub(super) struct Peer {
    next: i64,
    ack: i64,
    window: u16,
}

impl Peer {
    pub(super) fn new() -> Self {
        Self { next: 0, ack: 0, window: u16::MAX }
    }

    pub(super) fn parse(&mut self, text: &str) -> Segment {
        let words: Vec<_> = text.split_whitespace().collect();
        let is_syn = words.contains(&"SYN");
        let (mut seq, mut len) = (if is_syn { -1 } else { self.next }, 0);
        let mut header = Header::default();
        header.flags.set(Flags::ACK, !is_syn && !words.contains(&"-ack"));
        for word in words {
            match word.split_once('=') {
                Some(("seq", value)) => seq = number(value),
                Some(("ack", value)) => {
                    self.ack = number(value);
                    header.flags |= Flags::ACK;
                }
                Some(("win", value)) => self.window = value.parse().unwrap(),
                Some((key, value)) => set_option(&mut header, key, value),
                None if word == "sackok" => header.sack_permitted = true,
                None if word == "-ack" => {}
                None => match range(word) {
                    Some(payload) => (seq, len) = (payload.start, payload.end - payload.start),
                    None => header.flags |= Flags::from_name(word).expect(word),
                },
            }
        }
        if seq == self.next || (len > 0 && seq + len > self.next) {
            self.next = seq + len + i64::from(header.flags.contains(Flags::FIN));
        }
        header.seq = PEER_ORIGIN.wrapping_add(seq as u32);
        header.ack = OUR_ORIGIN.wrapping_add(self.ack as u32);
        header.window = self.window;
        Segment::new(header, len as u32)
    }
}

fn set_option(header: &mut Header, key: &str, value: &str) {
    match key {
        "mss" => header.mss = Some(value.parse().unwrap()),
        "wscale" => header.window_scale = Some(value.parse().unwrap()),
        "ecn" => header.ecn = CODEPOINTS.iter().find(|(name, _)| *name == value).unwrap().1,
        "ace" => header.flags |= Flags::from_ace(value.parse().unwrap()),
        "acc0" | "acc1" => {
            let first = if key == "acc0" { Codepoint::Ect0 } else { Codepoint::Ect1 };
            let counters: Vec<_> =
                value.split_terminator(',').map(|it| number(it) as u32).collect();
            header.accecn = Some(AccEcnOption::new(first, &counters));
        }
        "ts" => timestamps(header).value = PEER_CLOCK.wrapping_add(number(value) as u32),
        "echo" => timestamps(header).echo = OUR_CLOCK.wrapping_add(number(value) as u32),
        "sack" => {
            for block in value.split(',').map(|block| range(block).unwrap()) {
                let edge = |offset: i64| OUR_ORIGIN.wrapping_add(offset as u32);
                header.sack.push(edge(block.start), edge(block.end));
            }
        }
        _ => panic!("no such field: {key}"),
    }
}

fn timestamps(header: &mut Header) -> &mut Timestamps {
    header.timestamps.get_or_insert(Timestamps { value: PEER_CLOCK, echo: OUR_CLOCK })
}

fn number(text: &str) -> i64 {
    text.parse().expect(text)
}

fn range(word: &str) -> Option<Range<i64>> {
    let (start, end) = word.split_once("..")?;
    Some(start.parse().ok()?..end.parse().ok()?)
}

/// Every field of a segment that we sent.
pub(super) fn describe(Segment { header, len, .. }: &Segment) -> String {
    let relative = |number: u32, origin: u32| number.wrapping_sub(origin) as i32;
    let seq = relative(header.seq, OUR_ORIGIN);
    let mut words = vec![match len {
        0 => format!("seq={seq}"),
        _ => format!("{seq}..{}", seq + *len as i32),
    }];
    words.extend((header.flags - Flags::ACK).iter_names().map(|(name, _)| name.to_owned()));
    if header.flags.contains(Flags::ACK) {
        words.push(format!("ack={}", relative(header.ack, PEER_ORIGIN)));
    }
    words.push(format!("win={}", header.window));
    words.extend(header.mss.map(|mss| format!("mss={mss}")));
    words.extend(header.window_scale.map(|scale| format!("wscale={scale}")));
    words.extend(header.sack_permitted.then(|| "sackok".to_owned()));
    if let Some(Timestamps { value, echo }) = header.timestamps {
        words.push(format!("ts={}", relative(value, OUR_CLOCK)));
        words.push(format!("echo={}", relative(echo, PEER_CLOCK)));
    }
    if !header.sack.is_empty() {
        let blocks = header.sack.as_slice().iter().map(|&(left, right)| {
            format!("{}..{}", relative(left, PEER_ORIGIN), relative(right, PEER_ORIGIN))
        });
        words.push(format!("sack={}", blocks.collect::<Vec<_>>().join(",")));
    }
    words.push(format!("ace={}", header.flags.ace()));
    if let Some(option) = header.accecn {
        let order = option.counters().take(1).filter(|(of, _)| *of == Codepoint::Ect1).count();
        let counters: Vec<_> = option.counters().map(|(_, value)| value.to_string()).collect();
        words.push(format!("acc{order}={}", counters.join(",")));
    }
    let (codepoint, _) = CODEPOINTS.iter().find(|(_, value)| *value == header.ecn).unwrap();
    words.push(format!("ecn={codepoint}"));
    words.join(" ")
}

/// One pattern for each segment that `text` stands for.
pub(super) fn patterns(text: &str) -> Vec<String> {
    let mut patterns = Vec::new();
    for pattern in text.split(';').map(str::trim).filter(|pattern| !pattern.is_empty()) {
        let (first, rest) = pattern.split_once(' ').unwrap_or((pattern, ""));
        match range(first).filter(|payload| (payload.end - payload.start) % MSS as i64 == 0) {
            Some(payload) => patterns.extend(
                payload.step_by(MSS as usize).map(|at| format!("{at}..{} {rest}", at + MSS as i64)),
            ),
            None => patterns.push(pattern.to_owned()),
        }
    }
    patterns
}

pub(super) fn matches(pattern: &str, description: &str) -> bool {
    let wanted: Vec<_> = pattern.split_whitespace().collect();
    let found: Vec<_> = description.split_whitespace().collect();
    let is_essential = |word: &str| matches!(word, "SYN" | "FIN" | "RST") || range(word).is_some();
    let holds = |word: &&str| match word.strip_prefix('-') {
        Some(absent) => found.iter().all(|field| field.split('=').next() != Some(absent)),
        None => found.contains(word),
    };
    wanted.iter().all(holds)
        && found.iter().all(|word| !is_essential(word) || wanted.contains(word))
}

#[test]
fn a_pattern_ignores_only_what_is_inessential() {
    let segment = "0..1000 FIN ECE ack=5 win=9";
    assert!(matches("0..1000 FIN", segment));
    assert!(matches("0..1000 FIN ack=5 -CWR -sack", segment));
    for wrong in ["0..1000", "FIN", "0..1000 FIN ack=6", "0..1000 FIN -ECE", "0..1000 FIN -win"] {
        assert!(!matches(wrong, segment), "{wrong}");
    }
}
