//! A host that has not run for a while, on a device that fetches frames ahead.

use longhaul_stack::wire::{Gro, Gso};
use longhaul_stack::{BATCH, Config, Device, Host, Instant, MemoryDevice, Span};

use crate::network::{address, host_config};

struct Prefetching {
    rings: MemoryDevice,
    /// The next batch ends after this many frames, whatever else waits.
    leftovers: Option<usize>,
}

impl Device for Prefetching {
    fn receive(&mut self, gro: &mut Gro) {
        match self.leftovers.take() {
            Some(count) => (0..count).for_each(|_| {
                self.rings.receive_with(|frame| {
                    gro.push(frame);
                    false
                })
            }),
            None => self.rings.receive(gro),
        }
    }

    fn room(&self) -> usize {
        self.rings.room()
    }

    fn transmit(&mut self, burst: &mut Gso<'_>) {
        self.rings.transmit(burst);
    }

    fn transmit_frame(&mut self, frame: &[u8]) {
        self.rings.transmit_frame(frame);
    }
}

#[test]
fn frames_go_before_timers_whatever_the_device_had_fetched_and_however_busy_it_was() {
    for (leftovers, full_batches) in [(Some(0), 0), (Some(1), 0), (None, 300)] {
        let rings = || MemoryDevice::new(2048, 2048, 1500);
        let device = Prefetching { rings: rings(), leftovers: None };
        let mut client = Host::new(host_config(1), device).unwrap();
        let mut server = Host::new(host_config(2), rings()).unwrap();
        let (mut now, remote, mut config) =
            (Instant::ZERO, address(2, false, 80), Config::default());
        config.user_timeout = Span::from_secs(2).into();
        server.listen(remote, config.clone().into(), 1000).unwrap();
        let connect = |_| client.connect(now, None, remote, config.clone().into()).unwrap();
        let streams: Vec<_> = (0..1000).map(connect).collect();
        let mut round_trip = |client: &mut Host<Prefetching>, now| {
            client.transmit(now);
            client.device_mut().rings.deliver_to(server.device_mut());
            while server.receive(now) > 0 {}
            server.transmit(now + Span::from_millis(100));
            server.device_mut().deliver_to(&mut client.device_mut().rings)
        };
        while round_trip(&mut client, now) > 0 {
            while client.receive(now) > 0 {}
        }
        for _ in 0..full_batches {
            (0..BATCH).for_each(|_| assert!(client.device_mut().rings.inject(&[0; 60])));
            client.receive(now);
        }
        streams.iter().for_each(|id| assert_eq!(client.write(*id, b"ping"), 4));
        assert_eq!(round_trip(&mut client, now), 1000);

        (now, client.device_mut().leftovers) = (now + Span::from_secs(3), leftovers);
        for _ in 0..10 {
            client.receive(now);
            client.transmit(now);
        }
        let statuses = streams.iter().map(|id| client.status(*id));
        let served = statuses.filter(|status| (status.error, status.acknowledged) == (None, 4));
        assert_eq!(served.count(), 1000, "{leftovers:?}, {full_batches}");
    }
}
