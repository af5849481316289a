//! Driving a bare [`Connection`], and checking what it does.

use std::sync::Arc;

use longhaul_stack::{
    Burst, Codepoint, Config, Connection, Flags, Header, Instant, Setup, Timestamps,
};

use crate::Dice;

/// Any segment size, sequence number and budget.
pub fn any_setup(dice: &mut Dice, config: Config) -> Setup {
    let mss = dice.pick(&[536, 1460, 1460, 8960]);
    let mut setup = Setup::new(Arc::new(config), mss, dice.below(u64::MAX));
    if dice.chance(0.5) {
        setup.initial_sequence = u32::MAX - dice.below(50_000) as u32;
    }
    if dice.chance(0.2) {
        setup.budget = dice.pick(&[0, 200_000]);
    }
    setup
}

/// All that the connection has to send, which must be finite and lie within the stream.
pub fn drain(connection: &mut Connection, now: Instant, room: u32) -> Vec<Burst> {
    let mut bursts = Vec::new();
    while let Some(burst) = connection.poll_transmit(now, room) {
        assert!(burst.count() <= room && bursts.len() < 100_000, "{burst:?} from {connection:?}");
        if burst.len > 0 {
            assert!(connection.acknowledged() <= burst.offset);
            assert!(burst.offset + u64::from(burst.len) <= connection.written());
        }
        assert!(burst.header.options_len() <= 40);
        bursts.push(burst);
    }
    bursts
}

/// Runs the timers, after which none may still be due.
pub fn run_timers(connection: &mut Connection, now: Instant, room: u32) -> Vec<Burst> {
    connection.handle_timeout(now);
    let bursts = drain(connection, now, room);
    assert!(connection.poll_timeout().is_none_or(|due| due > now), "livelock: {connection:?}");
    bursts
}

/// Mostly `number` or close to it, and now and then anything.
pub fn near(dice: &mut Dice, number: u32) -> u32 {
    let distance = match dice.below(12) {
        0..=4 => 0,
        5 => dice.below(5).wrapping_sub(2),
        6..=8 => dice.below(12) * 500,
        9 => dice.below(140_000).wrapping_sub(70_000),
        10 => (1 << 31) + dice.below(3) - 1,
        _ => dice.below(1 << 32),
    };
    number.wrapping_add(distance as u32)
}

/// A header about `seq` and `ack`, with any options and now and then any flags.
pub fn any_header(dice: &mut Dice, seq: u32, ack: u32, clock: Timestamps) -> Header {
    let mut header = Header::default();
    (header.seq, header.ack) = (near(dice, seq), near(dice, ack));
    let allowed = match dice.below(200) {
        0 => Flags::all(),
        1..=20 => Flags::all() - Flags::RST - Flags::FIN,
        _ => Flags::PSH,
    };
    header.flags = (Flags::from_bits_retain(dice.below(512) as u16) & allowed) ^ Flags::ACK;
    header.window = dice.pick(&[0, 1, 999, 20_000, u16::MAX, u16::MAX, u16::MAX, u16::MAX]);
    header.ecn = dice.pick(&[Codepoint::NotEct, Codepoint::Ect0, Codepoint::Ect1, Codepoint::Ce]);
    header.mss = dice.pick(&[None, Some(0), Some(1), Some(500), Some(512), Some(u16::MAX)]);
    header.window_scale = dice.pick(&[None, Some(0), Some(7), Some(14), Some(255)]);
    header.sack_permitted = dice.chance(0.8);
    header.timestamps = dice
        .chance(0.6)
        .then(|| Timestamps { value: near(dice, clock.value), echo: near(dice, clock.echo) });
    for _ in 0..dice.pick(&[0, 0, 1, 2, 4]) {
        let left = near(dice, ack);
        header.sack.push(left, near(dice, left));
    }
    header
}

/// Writes, reads or closes, or does nothing.
pub fn act_as_application(dice: &mut Dice, connection: &mut Connection, now: Instant) {
    match dice.below(1_000) {
        0 => connection.abort(),
        1 => connection.release(now),
        2..=4 => connection.shutdown(),
        5..=200 => connection.write(dice.pick(&[1, 700, 20_000])),
        201..=400 => connection.consume(now, dice.pick(&[1, 5_000, u64::MAX])),
        _ => {}
    }
}

/// How far an application may write: a fixed send buffer's worth, or two bursts beyond what is sent.
pub fn write_limit(connection: &Connection) -> u64 {
    let fixed =
        connection.config().send_buffer.map(|bytes| connection.acknowledged() + bytes.max(1));
    fixed.unwrap_or(connection.sent() + (128 << 10))
}
