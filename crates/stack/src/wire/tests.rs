use etherparse::{NetSlice, PacketBuilder, SlicedPacket, TransportSlice};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{AccEcnOption, Codepoint, Flags, Header, Timestamps};

fn endpoints(ipv6: bool) -> Endpoints {
    let ends = if ipv6 { ["[fd00::1]:1", "[fd00::2]:2"] } else { ["10.0.0.1:1", "10.0.0.2:2"] };
    let [source, destination] = ends.map(|end| end.parse().unwrap());
    Endpoints::new(Mac([2; 6]), Mac([4; 6]), source, destination)
}

fn emit(ipv6: bool, header: &Header, payload: &[u8]) -> Vec<u8> {
    let mut frame = vec![0xee; MAX_HEADERS_LEN + payload.len()];
    let len = emit_tcp(&mut frame, &endpoints(ipv6), header, payload);
    frame.truncate(len);
    frame
}

fn with_options(options: &[u8]) -> Result<Header, Rejection> {
    let mut frame = Vec::new();
    let builder = PacketBuilder::ethernet2([2; 6], [4; 6]).ipv4([1; 4], [2; 4], 64).tcp(1, 2, 3, 4);
    builder.options_raw(options).unwrap().write(&mut frame, &[]).unwrap();
    parse_tcp(&frame).map(|parsed| parsed.header)
}

prop_compose! {
    fn headers()(
        (seq, ack, flags, window) in any::<(u32, u32, u16, u16)>(),
        ecn in prop::sample::select(&[Codepoint::NotEct, Codepoint::Ect0, Codepoint::Ect1, Codepoint::Ce][..]),
        (mss, window_scale, sack_permitted) in any::<(Option<u16>, Option<u8>, bool)>(),
        timestamps in option::of(any::<(u32, u32)>()),
        blocks in vec(any::<(u32, u32)>(), 0..=4),
        counters in option::of(vec(any::<u32>(), 0..=3)),
    ) -> Header {
        let mut header = Header {
            seq, ack, window, ecn, mss, window_scale, sack_permitted,
            flags: Flags::from_bits_truncate(flags),
            timestamps: timestamps.map(|(value, echo)| Timestamps { value, echo }),
            accecn: counters.map(|counters| AccEcnOption::new(ecn, &counters)),
            ..Header::default()
        };
        for (left, right) in blocks {
            let mut longer = header;
            longer.sack.push(left, right);
            if longer.options_len() <= Header::MAX_OPTIONS_LEN {
                header = longer;
            }
        }
        header
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_is_emitted_parses_back(ipv6: bool, header in headers(), payload in vec(any::<u8>(), 0..200)) {
        let frame = emit(ipv6, &header, &payload);
        let parsed = parse_tcp(&frame).unwrap();
        prop_assert_eq!((parsed.endpoints, parsed.header), (endpoints(ipv6), header));
        prop_assert_eq!(parsed.payload.start, headers_len(ipv6) + 20 + header.options_len() as usize);
        prop_assert_eq!(&frame[parsed.payload], &payload);
    }

    #[test]
    fn checksums_agree_with_etherparse(ipv6: bool, header in headers(), payload in vec(any::<u8>(), 0..200)) {
        let frame = emit(ipv6, &header, &payload);
        let packet = SlicedPacket::from_ethernet(&frame).unwrap();
        let Some(TransportSlice::Tcp(tcp)) = packet.transport else { panic!("not TCP") };
        let expected = match packet.net.unwrap() {
            NetSlice::Ipv4(ip) => {
                let ip = ip.header().to_header();
                prop_assert_eq!(ip.header_checksum, ip.calc_header_checksum());
                tcp.calc_checksum_ipv4(ip.source, ip.destination)
            }
            NetSlice::Ipv6(ip) => tcp.calc_checksum_ipv6(ip.header().source(), ip.header().destination()),
            NetSlice::Arp(_) => panic!("not IP"),
        };
        prop_assert_eq!(tcp.checksum(), expected.unwrap());
    }
}

#[test]
fn timestamps_two_sack_blocks_and_a_wide_data_ack_fit_without_padding() {
    let timestamps = Some(Timestamps { value: 1, echo: 2 });
    let mut header = Header { flags: Flags::ACK, timestamps, ..Header::default() };
    header.mptcp.push(&[0x20, 0x03, 1, 2, 3, 4, 5, 6, 7, 8]);
    header.sack.push(10, 20);
    header.sack.push(30, 40);
    let parsed = parse_tcp(&emit(false, &header, &[])).unwrap();
    assert_eq!((parsed.header, header.options_len()), (header, 40));
    assert_eq!(parsed.payload.start, headers_len(false) + 60);
}

/// Changes the IPv4 identification, and the checksum to match.
fn set_identification(frame: &mut [u8], id: u16) {
    let (mut ip, _) = etherparse::Ipv4Header::from_slice(&frame[ETHERNET_LEN..]).unwrap();
    ip.identification = id;
    ip.write(&mut &mut frame[ETHERNET_LEN..]).unwrap();
}

#[test]
fn only_an_intact_next_segment_is_as_predicted() {
    let timestamps = Some(Timestamps { value: 1, echo: 2 });
    let first = Header { seq: u32::MAX - 50, flags: Flags::ACK, timestamps, ..Header::default() };
    let second = Header { seq: 50, ..first };
    for ipv6 in [false, true] {
        let (previous, mut next) = (emit(ipv6, &first, &[1; 101]), emit(ipv6, &second, &[2; 101]));
        if !ipv6 {
            set_identification(&mut next, 0xbeef);
        }
        let payload = parse_tcp(&previous).unwrap().payload;
        let prediction = prediction::Prediction::from_accepted(&previous, payload).unwrap();
        let follows = |frame: &[u8]| {
            let mut target = [0; 101];
            let follows = prediction.copy_payload(frame, 50, &mut target);
            assert!(!follows || target == [2; 101]);
            follows
        };
        assert!(follows(&next));
        for position in 0..next.len() {
            assert!(!follows(&next[..position]));
            for bit in 0..8 {
                let mut damaged = next.clone();
                damaged[position] ^= 1 << bit;
                assert!(!follows(&damaged), "byte {position}, bit {bit}");
            }
        }
        let others = [
            Header { seq: 51, ..second },
            Header { ack: 1, ..second },
            Header { window: 1, ..second },
            Header { ecn: Codepoint::Ce, ..second },
            Header { flags: Flags::ACK | Flags::CWR, ..second },
            Header { timestamps: Some(Timestamps { value: 1, echo: 3 }), ..second },
        ];
        assert!(!others.iter().any(|header| follows(&emit(ipv6, header, &[2; 101]))));
        assert!(!follows(&emit(ipv6, &second, &[2; 102])));
    }
}

#[test]
fn short_frames_are_padded_with_zeros_that_are_not_payload() {
    let frame = emit(false, &Header::default(), b"a");
    assert_eq!(frame[54..], *b"a\0\0\0\0\0");
    assert_eq!(parse_tcp(&frame).unwrap().payload, 54..55);
}

#[test]
fn any_flipped_bit_or_missing_byte_of_an_ipv4_packet_is_noticed() {
    let frame = emit(false, &Header::default(), &[7; 101]);
    for position in ETHERNET_LEN..frame.len() {
        assert!(parse_tcp(&frame[..position]).is_err());
        for bit in 0..8 {
            let mut damaged = frame.clone();
            damaged[position] ^= 1 << bit;
            assert!(parse_tcp(&damaged).is_err(), "byte {position}, bit {bit}");
        }
    }
}

#[test]
fn unknown_and_missized_options_are_skipped() {
    let header = with_options(&[254, 3, 0, 3, 4, 7, 7, 2, 4, 5, 180, 0]).unwrap();
    assert_eq!((header.mss, header.window_scale), (Some(1460), None));
}

#[test]
fn an_impossible_option_length_ends_the_list() {
    for impossible in [[3, 0, 4, 2], [3, 1, 4, 2], [3, 5, 4, 2], [1, 1, 1, 3]] {
        let header = with_options(&[[2, 4, 5, 180], impossible].concat()).unwrap();
        assert_eq!(
            (header.mss, header.window_scale, header.sack_permitted),
            (Some(1460), None, false)
        );
    }
}

#[test]
fn nothing_follows_our_last_option_or_the_end_of_a_list() {
    let header = Header { window_scale: Some(7), sack_permitted: true, ..Header::default() };
    assert_eq!(emit(false, &header, b"data")[54..], *b"\x01\x01\x04\x02\x01\x03\x03\x07data");
    assert_eq!(with_options(&[1, 0, 2, 4, 5, 180, 9, 9]).unwrap().mss, None);
}

/// RFC 9768, 3.2.3.
#[test]
fn an_accecn_option_of_any_length_gives_its_whole_fields() {
    let counters = |bytes: &[u8]| -> Vec<_> {
        with_options(bytes).unwrap().accecn.unwrap().counters().collect()
    };
    let (ect0, ce, ect1) = (Codepoint::Ect0, Codepoint::Ce, Codepoint::Ect1);
    assert_eq!(counters(&[172, 2]), []);
    assert_eq!(counters(&[172, 7, 1, 2, 3, 9, 9]), [(ect0, 0x01_0203)]);
    assert_eq!(counters(&[174, 8, 0, 0, 1, 0, 0, 2]), [(ect1, 1), (ce, 2)]);
    let longer = [172, 14, 0, 0, 1, 0, 0, 2, 0, 0, 3, 0, 0, 4];
    assert_eq!(counters(&longer), [(ect0, 1), (ce, 2), (ect1, 3)]);
}
