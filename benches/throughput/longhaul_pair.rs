//! Two Longhaul hosts with the default settings, but for the algorithm.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use longhaul_stack::wire::Mac;
use longhaul_stack::{
    Cidr, Config, Device, Event, Host, HostConfig, Instant, MemoryDevice, Span, StreamId,
};

use crate::harness::{self, Application, Calls, MTU, Pair};

/// The application's clock starts after the handshakes.
pub(crate) const SET_UP_TIME: Span = Span::from_secs(1);

pub(crate) struct LonghaulPair {
    pub(crate) sender: Host<MemoryDevice>,
    pub(crate) receiver: Host<MemoryDevice>,
    calls: Calls,
    /// The streams with an index below this carry data.
    busy: usize,
    /// The stream that was last written to.
    pub(crate) latest: Option<StreamId>,
    /// Frames to carry before one is dropped.
    pub(crate) until_loss: Option<usize>,
}

impl LonghaulPair {
    pub(crate) fn new(busy: usize, idle: usize) -> Self {
        Self::with(Config::default(), busy, idle)
    }

    /// One stream over five MPTCP subflows. DMCTCP opens them only after a loss, so there is one.
    pub(crate) fn five_channels(algorithm: &str) -> Self {
        let mut config = Config::default();
        config.algorithm = algorithm.parse().unwrap();
        Self { until_loss: Some(1000), ..Self::with(config, 1, 0) }
    }

    pub(crate) fn zero_copy() -> Self {
        Self { calls: Calls::ZeroCopy, ..Self::new(1, 0) }
    }

    pub(crate) fn with(config: Config, busy: usize, idle: usize) -> Self {
        let mut pair = Self {
            sender: host(1),
            receiver: host(2),
            calls: Calls::Copying,
            busy,
            latest: None,
            until_loss: None,
        };
        let (address, config) = (SocketAddr::from((ip(2), 80)), Arc::new(config));
        let listener = pair.receiver.listen(address, config.clone(), 1).unwrap();
        let mut now = Instant::ZERO;
        for _ in 0..busy + idle {
            let client = pair.sender.connect(now, None, address, config.clone()).unwrap();
            let server = loop {
                now += Span::from_micros(10);
                pair.forward(now);
                pair.backward(now);
                if let Some(server) = pair.receiver.accept(listener) {
                    break server;
                }
            };
            assert_eq!(client.index(), server.index());
        }
        assert!(now < Instant::ZERO + SET_UP_TIME);
        pair
    }

    fn forward(&mut self, now: Instant) {
        self.sender.transmit(now);
        let count = harness::RING - self.sender.device().room();
        match self.until_loss.map(|before| before.checked_sub(count).ok_or(before)) {
            Some(Err(lost)) => {
                let mut number = 0..;
                self.sender.device_mut().take_sent(|frame| {
                    let _ = number.next() != Some(lost) && self.receiver.device_mut().inject(frame);
                });
                self.until_loss = None;
            }
            left => self.until_loss = left.and_then(Result::ok),
        }
        deliver(now, &mut self.sender, &mut self.receiver);
    }

    /// Writes, carries frames to the receiver, and reads.
    pub(crate) fn move_data(&mut self, now: Instant, application: &mut Application) {
        while let Some(event) = self.sender.poll_event() {
            let (Event::Stream(id), sender) = (event, &mut self.sender) else { continue };
            match self.calls {
                _ if id.index() >= self.busy => continue,
                Calls::Copying => application.write(id.index(), |data| sender.write(id, data)),
                Calls::ZeroCopy => {
                    while sender.write_with(id, usize::MAX, |room| application.fill(0, room)) > 0 {}
                }
            }
            self.latest = Some(id);
        }
        self.forward(now);
        while let Some(event) = self.receiver.poll_event() {
            let (Event::Stream(id), receiver) = (event, &mut self.receiver) else { continue };
            match self.calls {
                Calls::Copying => {
                    application.read(id.index(), |target| receiver.read(now, id, target))
                }
                Calls::ZeroCopy => {
                    while let len @ 1.. = application.inspect(0, receiver.peek(id)) {
                        receiver.consume(now, id, len);
                    }
                }
            }
        }
    }

    fn backward(&mut self, now: Instant) {
        self.receiver.transmit(now);
        deliver(now, &mut self.receiver, &mut self.sender);
    }
}

impl Pair for LonghaulPair {
    fn round(&mut self, now: Duration, application: &mut Application) {
        let now = Instant::ZERO + SET_UP_TIME + now.into();
        self.move_data(now, application);
        self.backward(now);
    }

    fn subflows(&self) -> usize {
        let subflows = self.latest.map(|id| self.sender.info(id).subflows).unwrap_or_default();
        subflows.iter().filter(|subflow| subflow.bytes_acknowledged > 0).count().max(1)
    }
}

fn deliver(now: Instant, from: &mut Host<MemoryDevice>, to: &mut Host<MemoryDevice>) {
    from.device_mut().deliver_to(to.device_mut());
    while to.receive(now) > 0 {}
}

pub(crate) fn ip(number: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 0, 0, number)
}

pub(crate) fn host_config(number: u8) -> HostConfig {
    let mut config = HostConfig::new(Mac([2, 0, 0, 0, 0, number]), [number; 16]);
    config.mtu = MTU;
    config.addresses.push(Cidr::new(ip(number).into(), 24).unwrap());
    config
}

fn host(number: u8) -> Host<MemoryDevice> {
    Host::new(host_config(number), harness::device()).unwrap()
}
