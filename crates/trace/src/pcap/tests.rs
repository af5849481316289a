use etherparse::{
    Icmpv4Type, Icmpv6Type, IpHeaders, PacketBuilder, PacketBuilderStep, TcpOptionElement, VlanId,
    icmpv4,
};

use super::*;

const SECRET: &[u8] = &[b'S'; 51];
const HEADERS: u32 = PcapWriter::<File>::HEADERS;

fn kept(frame: &[u8], snap_length: u32) -> Vec<u8> {
    let mut writer = PcapWriter::new(Vec::new(), snap_length, Duration::ZERO).unwrap();
    writer.record(Instant::ZERO, frame).unwrap();
    writer.finish().unwrap().split_off(24 + 16)
}

fn ipv4() -> PacketBuilderStep<IpHeaders> {
    PacketBuilder::ethernet2([2; 6], [4; 6]).ipv4([10, 0, 0, 1], [10, 0, 0, 2], 64)
}

fn ipv6() -> PacketBuilderStep<IpHeaders> {
    let vlan = VlanId::try_new(7).unwrap();
    PacketBuilder::ethernet2([2; 6], [4; 6]).single_vlan(vlan).ipv6([1; 16], [2; 16], 64)
}

macro_rules! frame {
    ($headers:expr, $payload:expr) => {{
        let mut frame = Vec::new();
        $headers.write(&mut frame, $payload).unwrap();
        frame
    }};
}

#[test]
fn a_frame_is_cut_where_its_headers_end() {
    let tcp4 = frame!(ipv4().tcp(1, 2, 3, 4), SECRET);
    let tcp6 = frame!(ipv6().tcp(1, 2, 3, 4), SECRET);
    let timestamps = [TcpOptionElement::Timestamp(1, 2)];
    let unreachable = Icmpv4Type::DestinationUnreachable(icmpv4::DestUnreachableHeader::Host);
    let error4 = |quote: &[u8]| frame!(ipv4().icmpv4(unreachable.clone()), quote);
    let error6 = frame!(ipv6().icmpv6(Icmpv6Type::PacketTooBig { mtu: 1280 }), &tcp6[18..]);
    let changed = |at: usize, byte| {
        let mut frame = tcp4.clone();
        frame[at] = byte;
        frame
    };
    let arp = [&tcp4[..12], &[8, 6, 0, 1, 8, 0, 6, 4, 0, 1], &[1; 20], SECRET].concat();
    for (what, frame, length) in [
        ("IPv4", tcp4.clone(), 54),
        ("a bare ACK", frame!(ipv4().tcp(1, 2, 3, 4), &[]), 54),
        ("options", frame!(ipv4().tcp(1, 2, 3, 4).options(&timestamps).unwrap(), SECRET), 66),
        ("IPv6 in a VLAN", tcp6.clone(), 78),
        ("UDP", frame!(ipv4().udp(1, 2), SECRET), 42),
        ("a ping", frame!(ipv4().icmpv4_echo_request(1, 2), SECRET), 42),
        ("an ICMP error", error4(&tcp4[14..]), 82),
        ("a short quote", error4(&tcp4[14..42]), 70),
        ("a quote that does not parse", error4(SECRET), 42),
        ("an ICMPv6 error", error6, 126),
        ("a neighbour solicitation", frame!(ipv6().icmpv6_raw(135, 0, [0; 4]), &[1; 24]), 90),
        ("a redirect", frame!(ipv6().icmpv6_raw(137, 0, [0; 4]), SECRET), 66),
        ("ARP with a trailer", arp, 42),
        ("another EtherType", changed(12, 0x99), 14),
        ("a bad IP header", changed(14, 0x41), 14),
        ("a fragment", changed(21, 1), 34),
        ("another protocol", changed(23, 47), 34),
        ("a bad TCP header", changed(46, 0x10), 34),
        ("a runt", SECRET[..13].to_vec(), 0),
    ] {
        assert_eq!(kept(&frame, HEADERS), frame[..length], "{what}");
        assert_eq!(kept(&frame, 96), frame[..length.min(96)], "{what}");
        assert_eq!(kept(&frame, PcapWriter::<File>::WHOLE_FRAMES), frame, "{what}");
        for end in 0..frame.len() {
            let part = kept(&frame[..end], HEADERS);
            assert!(part.len() <= length, "{what}, cut at {end}");
        }
    }
}

#[test]
#[cfg(unix)]
fn a_capture_file_is_private_even_if_it_existed() {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    let directory = tempfile::tempdir().unwrap();
    let [old, new] = ["old", "new"].map(|name| directory.path().join(name));
    fs::write(&old, [0; 1000]).unwrap();
    fs::set_permissions(&old, PermissionsExt::from_mode(0o666)).unwrap();
    for path in [old, new] {
        PcapWriter::create(&path, HEADERS, Duration::ZERO).unwrap();
        let metadata = fs::metadata(path).unwrap();
        assert_eq!((metadata.permissions().mode() & 0o777, metadata.len()), (0o600, 24));
    }
}

#[test]
fn a_capture_has_the_layout_of_nanosecond_pcap() {
    let mut writer = PcapWriter::new(Vec::new(), 4, Duration::from_secs(100)).unwrap();
    writer.record(Instant::from_nanos(2_000_000_007), &[1, 0, 0, 0].repeat(5)).unwrap();
    let file = writer.finish().unwrap();
    let words: Vec<u32> = file.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    assert_eq!(words, [0xa1b2_3c4d, 0x0004_0002, 0, 0, 4, 1, 102, 7, 4, 20, 1]);
}
