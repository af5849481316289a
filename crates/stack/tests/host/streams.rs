//! Random streams, both ways, through a faulty link.

use longhaul_stack::{Config, Instant, LossDetection, Span};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::{option, prop_oneof};

use crate::network::{Faults, Network, cases, random};
use crate::transfer::{Style, Transfer};

const DETECTIONS: &[LossDetection] =
    &[LossDetection::RackTlp, LossDetection::Sack, LossDetection::NewReno, LossDetection::Reno];

prop_compose! {
    fn configs()(
        loss_detection in select(DETECTIONS),
        [sack, timestamps, window_scaling, pacing] in [prop::bool::weighted(0.8); 4],
        (nodelay, ecn, mptcp) in any::<(bool, bool, bool)>(),
        max_burst in select(&[1, 3, 64][..]),
        [receive_buffer, send_buffer] in [0.2; 2].map(|chance| option::weighted(chance, 500..100_000_u64)),
    ) -> Config {
        let mut config = Config::default();
        (config.loss_detection, config.sack, config.timestamps) = (loss_detection, sack, timestamps);
        (config.window_scaling, config.pacing, config.max_burst) = (window_scaling, pacing, max_burst);
        (config.nodelay, config.ecn, config.mptcp) = (nodelay, ecn, mptcp);
        (config.receive_buffer, config.send_buffer) = (receive_buffer, send_buffer);
        config.user_timeout = std::time::Duration::from_secs(86_400);
        config
    }
}

fn faults() -> impl Strategy<Value = Faults> {
    let chance = |most: f64| prop_oneof![Just(0.0), 0.0..most];
    (chance(0.08), chance(0.1), chance(0.3), chance(0.02)).prop_map(
        |(loss, duplication, reordering, corruption)| Faults {
            loss,
            duplication,
            reordering,
            corruption,
        },
    )
}

/// A style, a length, and the largest call.
fn applications() -> impl Strategy<Value = (Style, u64, usize)> {
    let sizes = prop_oneof![
        (0..3000_u64, Just(10)),
        (0..100_000_u64, Just(3000)),
        (0..600_000_u64, Just(70_000))
    ];
    (select(&[Style::Copying, Style::ZeroCopy, Style::Halves][..]), sizes)
        .prop_map(|(style, (len, largest))| (style, len, largest))
}

proptest! {
    #![proptest_config(cases(400))]

    #[test]
    fn every_byte_arrives_and_every_frame_returns(
        (seed, ipv6) in any::<(u64, bool)>(),
        (frames, ring) in (select(&[4, 16, 512][..]), select(&[1, 8, 256][..])),
        mtu in select(&[1280, 1499, 1500, 9000][..]),
        configs in [configs(), configs()],
        faults in faults(),
        applications in [applications(), applications()],
    ) {
        let mut network = Network::with(frames, ring, seed, |config| config.mtu = mtu);
        // Three tries at finding a neighbour are too few for a link this bad.
        network.faults = Faults { loss: 0.0, ..faults };
        let streams = network.connect(ipv6, configs);
        network.faults = faults;
        let mut transfers = [0, 1].map(|from| Transfer::new(from, streams, applications[from].1));
        let (mut random, deadline) = (random(seed), network.now + Span::from_secs(86_400));
        loop {
            let mut ready = false;
            for (from, transfer) in transfers.iter_mut().enumerate() {
                let (style, len, largest) = applications[from];
                transfer.style = style;
                for _ in 0..random.random_range(1..4) {
                    ready |= transfer.write(&mut network.hosts, random.random_range(1..=largest)) > 0;
                    ready |= transfer.read(network.now, &mut network.hosts, random.random_range(1..=largest)) > 0;
                }
                if transfer.written == len {
                    network.hosts[from].shutdown(streams[from]);
                }
            }
            let ended = |side: usize| {
                let status = network.hosts[side].status(streams[side]);
                status.receive_finished && status.send_finished && transfers[side].read == transfers[side].len
            };
            if ended(0) && ended(1) {
                break;
            }
            let limit = if ready { network.now + Span::from_micros(300) } else { Instant::NEVER };
            prop_assert!(network.step(limit) && network.now < deadline, "stalled");
        }
        network.finish(streams);
    }
}
