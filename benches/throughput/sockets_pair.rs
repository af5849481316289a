//! Two engines and a `TcpStream` on each, all on one current-thread runtime, as users run them.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use longhaul::backend::memory;
use longhaul::{Engine, TcpListener, TcpStream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::runtime::{Builder, Runtime};

use crate::harness::{self, Application, Pair};
use crate::longhaul_pair::{host_config, ip};

/// Enough for entering the runtime to cost nothing.
const ROUND_BYTES: u64 = 16 << 20;

pub(crate) struct SocketsPair {
    sender: TcpStream,
    receiver: TcpStream,
    runtime: Runtime,
}

impl SocketsPair {
    pub(crate) fn new() -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let (sender, receiver) = runtime.block_on(async {
            let [near, far] = memory::link([harness::device(), harness::device()]);
            let near = Engine::on(near, host_config(1)).unwrap();
            let far = Engine::on(far, host_config(2)).unwrap();
            let listener = TcpListener::bind(&far, (ip(2), 80)).await.unwrap();
            let sender = TcpStream::connect(&near, (ip(2), 80)).await.unwrap();
            (sender, listener.accept().await.unwrap().0)
        });
        Self { sender, receiver, runtime }
    }
}

impl Pair for SocketsPair {
    fn round(&mut self, _: Duration, application: &mut Application) {
        let end = application.received() + ROUND_BYTES;
        self.runtime.block_on(poll_fn(|context| {
            let mut is_waiting = false;
            while !is_waiting {
                application.write(0, |data| {
                    let written = Pin::new(&mut self.sender).poll_write(context, data);
                    is_waiting = written.is_pending();
                    if let Poll::Ready(len) = written { len.unwrap() } else { 0 }
                });
            }
            is_waiting = false;
            while !is_waiting {
                application.read(0, |target| {
                    let mut target = ReadBuf::new(target);
                    let read = Pin::new(&mut self.receiver).poll_read(context, &mut target);
                    is_waiting = read.map(Result::unwrap).is_pending();
                    target.filled().len()
                });
            }
            if application.received() >= end { Poll::Ready(()) } else { Poll::Pending }
        }));
    }
}

impl Drop for SocketsPair {
    fn drop(&mut self) {
        let [near, far] = [&self.sender, &self.receiver].map(|stream| stream.engine().abort());
        self.runtime.block_on(async { tokio::join!(near, far) });
    }
}
