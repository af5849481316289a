//! Two smoltcp interfaces with the default settings: checksums on, and neither congestion control
//! nor timestamps to slow them.

use std::cell::RefCell;
use std::time::Duration;

use longhaul_stack::{Device as _, MemoryDevice};
use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet};
use smoltcp::phy::{self, DeviceCapabilities};
use smoltcp::socket::tcp::{Socket, SocketBuffer};
use smoltcp::time::Instant;
use smoltcp::wire::{ETHERNET_HEADER_LEN, EthernetAddress, IpAddress, IpCidr};

use crate::harness::{self, Application, Calls, MTU, Pair};

pub(crate) struct SmoltcpPair {
    sender: End,
    receiver: End,
    calls: Calls,
}

impl SmoltcpPair {
    pub(crate) fn new(buffer: usize, calls: Calls) -> Self {
        let (mut sender, mut receiver) = (End::new(1, buffer), End::new(2, buffer));
        receiver.socket().listen(80).unwrap();
        let socket = sender.sockets.get_mut::<Socket>(sender.handle);
        socket.connect(sender.interface.context(), (ip(2), 80), 50_000).unwrap();
        Self { sender, receiver, calls }
    }
}

impl Pair for SmoltcpPair {
    fn round(&mut self, now: Duration, application: &mut Application) {
        let now = Instant::from_micros(now.as_micros() as i64);
        let socket = self.sender.socket();
        match self.calls {
            Calls::Copying => application.write(0, |data| socket.send_slice(data).unwrap_or(0)),
            Calls::ZeroCopy => {
                while socket.can_send() {
                    socket.send(|buffer| (application.fill(0, buffer), ())).unwrap();
                }
            }
        }
        self.sender.carry(now, &mut self.receiver);
        let socket = self.receiver.socket();
        match self.calls {
            Calls::Copying => application.read(0, |target| socket.recv_slice(target).unwrap_or(0)),
            Calls::ZeroCopy => {
                while socket.can_recv() {
                    socket.recv(|data| (application.inspect(0, data), ())).unwrap();
                }
            }
        }
        self.receiver.carry(now, &mut self.sender);
    }
}

struct End {
    interface: Interface,
    sockets: SocketSet<'static>,
    handle: SocketHandle,
    port: Port,
}

impl End {
    fn new(number: u8, buffer: usize) -> Self {
        let mut port = Port(RefCell::new(harness::device()));
        let config = Config::new(EthernetAddress([2, 0, 0, 0, 0, number]).into());
        let mut interface = Interface::new(config, &mut port, Instant::ZERO);
        interface.update_ip_addrs(|addresses| addresses.push(IpCidr::new(ip(number), 24)).unwrap());
        let buffer = || SocketBuffer::new(vec![0; buffer]);
        let mut sockets = SocketSet::new(Vec::new());
        let handle = sockets.add(Socket::new(buffer(), buffer()));
        Self { interface, sockets, handle, port }
    }

    fn socket(&mut self) -> &mut Socket<'static> {
        self.sockets.get_mut(self.handle)
    }

    fn poll(&mut self, now: Instant) {
        self.interface.poll(now, &mut self.port, &mut self.sockets);
    }

    fn carry(&mut self, now: Instant, to: &mut Self) {
        self.poll(now);
        self.port.0.get_mut().deliver_to(to.port.0.get_mut());
        to.poll(now);
    }
}

fn ip(number: u8) -> IpAddress {
    IpAddress::v4(10, 0, 0, number)
}

/// smoltcp builds and reads packets directly in the device's frames.
struct Port(RefCell<MemoryDevice>);

struct Received<'a>(&'a Port, Box<[u8]>, usize);

struct Slot<'a>(&'a Port);

impl Port {
    fn slot(&self) -> Option<Slot<'_>> {
        (self.0.borrow().room() > 0).then_some(Slot(self))
    }
}

impl phy::Device for Port {
    type RxToken<'a> = Received<'a>;
    type TxToken<'a> = Slot<'a>;

    fn receive(&mut self, _: Instant) -> Option<(Received<'_>, Slot<'_>)> {
        let slot = self.slot()?;
        let (frame, len) = self.0.borrow_mut().take_received()?;
        Some((Received(self, frame, len), slot))
    }

    fn transmit(&mut self, _: Instant) -> Option<Slot<'_>> {
        self.slot()
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.max_transmission_unit = usize::from(MTU) + ETHERNET_HEADER_LEN;
        capabilities
    }
}

impl phy::RxToken for Received<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        let Self(port, frame, len) = self;
        let result = read(&frame[..len]);
        port.0.borrow_mut().refill(frame);
        result
    }
}

impl phy::TxToken for Slot<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, write: F) -> R {
        let (mut write, mut result) = (Some(write), None);
        self.0.0.borrow_mut().transmit_with(1, |frame| {
            result = write.take().map(|write| write(&mut frame[..len]));
            len
        });
        result.expect("one frame was written")
    }
}
