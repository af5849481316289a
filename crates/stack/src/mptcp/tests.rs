use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::checksum::Sum;

const KEY_A: u64 = 0x0102_0304_0506_0708;
const KEY_B: u64 = 0x1112_1314_1516_1718;

#[test]
fn tokens_and_sequence_numbers_come_from_the_ends_of_the_hash() {
    let (a, b) = (Key::new(KEY_A), Key::new(KEY_B));
    assert_eq!((a.token, a.origin - 1), (0x6684_0dda, 0xf5a1_01d3_d29d_6f72));
    assert_eq!((b.token, b.origin - 1), (0xccad_45ac, 0x535b_eea3_8e08_7c8e));
}

#[test]
fn join_hmacs_match_an_independent_implementation() {
    let (a, b) = (Key::new(KEY_A), Key::new(KEY_B));
    assert_eq!(b.truncated_join_hmac(&a, 0xb1b2_b3b4, 0xa1a2_a3a4), 0x864b_4042_8762_fd06);
    let hmac = a.join_hmac(&b, 0xa1a2_a3a4, 0xb1b2_b3b4).map(|byte| format!("{byte:02x}"));
    assert_eq!(hmac.concat(), "53037f2899475529844115fd07e665d23d3554fb");
    assert_eq!(b.add_addr_hmac(&a, 1, [192, 0, 2, 2].into(), 0), 0xc125_9223_c5f7_455a);
}

#[test]
fn the_checksum_covers_mapping_and_data() {
    let sum = pseudo_header(Key::new(KEY_A).origin, 1, 5) + Sum::of(b"hello");
    assert_eq!(sum.field(), [0x82, 0xa1]);
}

#[test]
fn a_syn_offers_version_1_with_sha256() {
    let options = MptcpOptions::from(MptcpOption::Capable(Capable::default()));
    assert_eq!(options.as_bytes(), [0x1e, 0x04, 0x01, 0x01]);
}

#[test]
fn version_0_and_unknown_extensions_are_not_spoken() {
    for value in [[0x00, 0x01], [0x01, 0x41], [0x01, 0x00]] {
        assert_eq!(MptcpOption::decode(&value), None);
    }
}

#[test]
fn narrow_numbers_widen_to_the_nearest_offset() {
    let origin = u64::MAX - 5;
    let narrow = |offset: u64| DataSequence::Narrow(origin.wrapping_add(offset) as u32);
    assert_eq!(narrow(5 << 30).offset(origin, (5 << 30) - 1000), Some(5 << 30));
    assert_eq!(narrow(10).offset(origin, 1 << 30), Some(10));
    assert_eq!(DataSequence::Wide(origin - 1).offset(origin, 0), None);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20_000,
        rng_seed: RngSeed::Fixed(8684),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_is_read_is_written_the_same(
        first in 0..0x90u8,
        rest in prop::collection::vec(any::<u8>(), 0..38),
    ) {
        if let Some(option) = MptcpOption::decode(&[&[first], &rest[..]].concat()) {
            prop_assert_eq!(MptcpOptions::from(option).iter().collect::<Vec<_>>(), [option]);
        }
    }
}
