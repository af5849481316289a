//! A connection under arbitrary segments. They start out as those of a real peer, so that they get
//! through handshakes, joins and closes, and are then lost, reordered, repeated and altered.

#![no_main]

use longhaul_fuzz::{Packet, Pair};
use longhaul_stack::{Flags, MptcpOptions, Span};
use longhaul_testkit::connection::{act_as_application, any_header, any_setup, near};
use longhaul_testkit::{Dice, any_config, any_multipath_config};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let dice = &mut Dice::from_input(input);
    let settings = &mut Dice::new(dice.below(1 << 16));
    let mut pair = Pair::new([(); 2].map(|()| {
        let config = if dice.chance(0.6) { any_multipath_config } else { any_config };
        let config = config(settings);
        any_setup(settings, config)
    }));
    while !dice.is_spent() && !pair.is_over() {
        step(dice, &mut pair);
    }
    pair.ends.iter().flatten().for_each(|end| drop(end.info()));
});

fn step(dice: &mut Dice, pair: &mut Pair) {
    let action = dice.below(20);
    let (side, now) = (action as usize % 2, pair.now);
    match (action / 2, &mut pair.ends[side]) {
        (0 | 1, _) => pair.flush(side),
        (2, _) => pair.wait(Span::from_micros(dice.pick(&[1, 300, 20_000, 900_000, 1 << 42]))),
        (3, Some(connection)) => connection.write(dice.pick(&[1, 700, 20_000, 100_000])),
        (4, Some(connection)) => act_as_application(dice, connection, now),
        (5, _) => drop(pair.waiting[side].pop_front()),
        (_, _) => {
            let index = dice.below(pair.waiting[side].len().max(1) as u64) as usize;
            let Some(mut packet) = pair.waiting[side].get(index).copied() else { return };
            if action / 2 == 6 {
                pair.waiting[side].remove(index);
            } else if action / 2 > 7 {
                alter(dice, &mut packet);
            }
            pair.deliver(side, packet);
            // Segments without payload may be handled in batches.
            if packet.segment.len == 0 {
                return;
            }
        }
    }
    pair.transmit(side);
}

fn alter(dice: &mut Dice, Packet { port, segment }: &mut Packet) {
    let header = &mut segment.header;
    loop {
        match dice.below(10) {
            0 => header.seq = near(dice, header.seq),
            1 => header.ack = near(dice, header.ack),
            2 => header.flags ^= Flags::from_bits_retain(dice.below(512) as u16),
            3 => header.window = dice.below(1 << 16) as u16,
            4 => segment.len = dice.below(1 << 16) as u32,
            5 => *port = dice.below(20) as usize,
            6 => {
                let (clock, mptcp) = (header.timestamps.unwrap_or_default(), header.mptcp);
                *header = any_header(dice, header.seq, header.ack, clock);
                header.mptcp = mptcp;
            }
            7 => header.mptcp = MptcpOptions::default(),
            8 => header.mptcp.push(&dice.bytes(30)),
            _ => {
                let mut value = header.mptcp.as_bytes().get(2..).unwrap_or(&[0]).to_vec();
                let index = dice.below(value.len().max(1) as u64) as usize;
                value
                    .iter_mut()
                    .skip(index)
                    .take(1)
                    .for_each(|byte| *byte ^= dice.below(256) as u8);
                header.mptcp = MptcpOptions::default();
                header.mptcp.push(&value);
            }
        }
        if !dice.chance(0.4) {
            return;
        }
    }
}
