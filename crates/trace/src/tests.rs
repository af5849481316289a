use longhaul_cc::Phase;
use longhaul_stack::{Instant, Span, State, TraceSample};

use crate::{ReadError, Record, TraceReader, TraceWriter};

fn sample(millis: u64, phase: Phase) -> TraceSample {
    let mut sample = TraceSample::default();
    sample.time = Instant::ZERO + Span::from_millis(millis);
    sample.state = State::Established;
    sample.phase = phase;
    sample.window = u64::MAX;
    sample.threshold = Some(2);
    sample.in_flight = 3;
    sample.rtt = Some(Span::from_nanos(4));
    sample.bytes_acknowledged = 5;
    sample.bytes_received = 6;
    sample.retransmits = 7;
    sample.holes = 8;
    sample.entries_visited = 9;
    sample.segments_received = 10;
    sample.processing = millis.is_multiple_of(2).then_some(Span::from_nanos(1100));
    sample
}

fn two_samples() -> Vec<u8> {
    let mut writer = TraceWriter::new(Vec::new()).unwrap();
    writer.name(7, "cubic,\n\"é\"").unwrap();
    writer.record(7, &sample(1, Phase::Recovery)).unwrap();
    writer.record(7, &sample(2, Phase::Open)).unwrap();
    writer.finish().unwrap()
}

fn read(file: &[u8]) -> Result<Vec<Record>, ReadError> {
    TraceReader::new(file)?.collect()
}

#[test]
fn every_field_comes_back_also_from_windows() {
    let expected = [
        Record::Name(7, "cubic, \"é\"".into()),
        Record::Sample(7, sample(1, Phase::Recovery)),
        Record::Sample(7, sample(2, Phase::Open)),
    ];
    let file = String::from_utf8(two_samples()).unwrap();
    for file in [file.clone(), format!("\u{feff}{}", file.replace('\n', "\r\n"))] {
        assert_eq!(format!("{:?}", read(file.as_bytes()).unwrap()), format!("{expected:?}"));
    }
}

#[test]
fn a_trace_cut_anywhere_gives_its_whole_lines() {
    let file = two_samples();
    for end in "# longhaul-trace 1\n".len()..file.len() {
        let part = &file[..end];
        let mut reader = TraceReader::new(part).unwrap();
        let lines = part.iter().filter(|&&byte| byte == b'\n').count();
        assert_eq!(reader.by_ref().map(Result::unwrap).count(), lines.saturating_sub(2));
        assert_eq!(reader.is_truncated(), !part.ends_with(b"\n"));
    }
}

#[test]
fn other_files_later_versions_and_damage_are_named() {
    assert!(matches!(read(b""), Err(ReadError::NotATrace)));
    assert!(matches!(read(&[0xff; 100_000]), Err(ReadError::NotATrace)));
    assert!(matches!(read(b"# longhaul-trace 2\n"), Err(ReadError::Version(v)) if v == "2"));
    let error = read(b"# longhaul-trace 1\n1,0,closed,open,x\n").unwrap_err().to_string();
    assert!(error.starts_with("line 2: expected a whole number for `window`"), "{error}");
}

#[test]
fn thinning_keeps_changes_of_phase() {
    let mut writer = TraceWriter::new(Vec::new()).unwrap().thinned(Span::from_millis(10));
    for millis in 0..25 {
        let phase = if millis == 13 { Phase::Recovery } else { Phase::Open };
        writer.record(0, &sample(millis, phase)).unwrap();
    }
    let times = read(&writer.finish().unwrap()).unwrap().into_iter().map(|record| match record {
        Record::Sample(_, sample) => sample.time.as_nanos() / 1_000_000,
        Record::Name(..) => unreachable!(),
    });
    assert_eq!(times.collect::<Vec<_>>(), [0, 10, 13, 14, 24]);
}
