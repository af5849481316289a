//! Windows whose right edge moves back: the peer's, and ours (RFC 9293, 3.8.6; RFC 7323, 2.4).

use longhaul_stack::{Connection, Flags, Header, Instant, Segment, Setup, Span};

use crate::harness::*;

fn detecting_black_holes(options: &str) -> Script {
    let mut setup = setup(plain());
    setup.detect_black_holes = true;
    let mut tcp = Script::connect(setup);
    tcp.expect("SYN");
    tcp.wait(RTT);
    tcp.exchange(&format!("SYN ack=0 mss=1000 {options}"), "ack=0");
    tcp
}

#[test]
fn only_what_fits_a_shrunken_window_is_resent() {
    for (options, tail_probes) in [("", 0), ("sackok", 1)] {
        let mut tcp = detecting_black_holes(options);
        tcp.send_flight(4000);
        tcp.receive("ack=1000 win=300");
        for _ in 0..tail_probes + 4 {
            let wait = tcp.connection.poll_timeout().unwrap() - tcp.now;
            tcp.expect_after(wait.as_nanos().div_ceil(1_000_000), "1000..1300");
        }
        assert_eq!(tcp.connection.info().path_mtu, 1500);
        tcp.exchange("ack=1300", "1300..1600");
        tcp.exchange("ack=1600", "1600..1900");
    }
}

#[test]
fn what_a_closed_window_turned_away_is_resent_when_it_reopens() {
    let mut tcp = Script::established_with(plain(), "");
    tcp.send_flight(4000);
    tcp.receive("ack=1000 win=0");
    for doublings in 0..3 {
        tcp.expect_after(RTO << doublings, "1000..2000");
        tcp.receive("win=0");
    }
    tcp.wait(1_700);
    tcp.exchange("win=9000", "1000..2000");
    tcp.expect_after(RTO, "1000..2000");
}

#[test]
fn a_closed_window_hides_a_black_hole_only_while_the_peer_answers() {
    let mut tcp = detecting_black_holes("");
    tcp.send_flight(4000);
    tcp.receive("ack=1000 win=0");
    for doublings in 0..3 {
        tcp.expect_after(RTO << doublings, "1000..2000");
        tcp.receive("win=0");
    }
    tcp.expect_after(RTO << 3, "1000..2000");
    tcp.expect_after(RTO << 4, "1000..1984");
}

#[test]
fn a_fin_that_a_closed_window_turned_away_is_resent_when_it_reopens() {
    let mut tcp = Script::established_with(plain(), "win=0");
    tcp.shutdown();
    tcp.expect("FIN");
    tcp.expect_after(RTO, "FIN");
    tcp.exchange("win=1000", "FIN");
}

#[test]
fn a_window_that_reopens_before_any_timer_costs_no_retransmission() {
    let mut tcp = Script::established(plain());
    tcp.send_flight(4000);
    tcp.receive("ack=1000 win=0");
    tcp.exchange("win=9000", "");
}

/// RFC 7323, 2.4, rule 4.
#[test]
fn an_edge_that_the_peer_rounded_down_holds_back_no_retransmission() {
    let mut tcp = Script::established_with(plain(), "sackok wscale=13 win=1");
    tcp.send_flight(8000);
    tcp.exchange("ack=1000 win=0 sack=3000..8000", "1000..3000");
}

/// Fills a stream that nobody reads with segments of `len`, one every `gap`, for as long as they
/// fit. Returns how much it took, and each step back of the window's edge.
fn fill(setup: Setup, len: u32, gap: Span) -> (u64, Vec<u32>) {
    let (mut now, syn) = (Instant::ZERO, segment("SYN mss=1460 wscale=7").header);
    let mut tcp = Connection::accept(now, setup, &syn);
    let answer = tcp.poll_transmit(now, 1).unwrap().header;
    let mut data = Header::default();
    (data.flags, data.seq, data.ack) = (Flags::ACK, answer.ack, answer.seq.wrapping_add(1));
    let (mut edge, mut steps) = (u32::from(answer.window), Vec::new());
    while tcp.received() < 1 << 24 {
        let sent = tcp.received() as u32;
        // Like most senders, it sends a short segment only once all else is acknowledged.
        let (room, timer) = (edge.saturating_sub(sent), tcp.poll_timeout());
        match timer.filter(|due| room < len || *due <= now + gap) {
            Some(due) => now = due,
            None if room == 0 => break,
            None => {
                now += gap;
                data.seq = answer.ack.wrapping_add(sent);
                let placed = tcp.handle_segment(now, 0, &Segment::new(data, len.min(room)));
                assert_eq!(placed.unwrap().len, len.min(room));
            }
        }
        tcp.handle_timeout(now);
        while let Some(ack) = tcp.poll_transmit(now, 1).map(|burst| burst.header) {
            let window = u32::from(ack.window) << answer.window_scale.unwrap();
            let latest = ack.ack.wrapping_sub(answer.ack) + window;
            steps.extend((latest < edge).then(|| edge - latest));
            edge = latest;
        }
    }
    (tcp.received(), steps)
}

#[test]
fn our_edge_stays_while_the_windows_unit_is_below_a_segment() {
    for budget in [100_000, 1 << 20, 6 << 20] {
        let mut setup = setup(plain());
        setup.budget = budget;
        let (taken, steps) = fill(setup, 1448, Span::from_micros(10));
        assert_eq!(steps, []);
        assert!((65_535..68 << 10).contains(&taken), "{taken}");
    }
}

/// RFC 7323, 2.4 leaves a choice between the edge and the buffer.
#[test]
fn a_fixed_buffer_is_never_overdrawn_and_its_edge_moves_back_by_less_than_a_unit() {
    let (buffer, unit) = (1 << 20, 32);
    let setup = setup(config(|c| c.receive_buffer = Some(buffer)));
    let (taken, steps) = fill(setup, 1448, Span::from_micros(10));
    assert!(steps.iter().all(|&step| u64::from(step) < unit), "{steps:?}");
    assert!((buffer - unit..=buffer).contains(&taken), "{taken}");
}

/// The last unit is no whole number of segments, and the window has to close some time.
#[test]
fn at_the_largest_scale_our_edge_moves_back_once_and_by_less_than_a_segment() {
    let (taken, steps) = fill(setup(plain()), 1448, Span::from_micros(10));
    assert_eq!(steps, [16_384 % 1448]);
    assert!((64 << 10..96 << 10).contains(&taken), "{taken}");
}

#[test]
fn no_pattern_of_segments_keeps_an_unread_window_open() {
    for (len, millis) in [(7, 0), (100, 50), (1448, 50), (16_383, 50), (16_385, 50), (32_767, 0)] {
        let (taken, _) = fill(setup(plain()), len, Span::from_millis(millis));
        assert!((48 << 10..=192 << 10).contains(&taken), "{len}: {taken}");
    }
}
