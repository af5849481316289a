//! One connection on which the right end echoes 64 bytes, and the left times each exchange.

use std::io::{self, ErrorKind, Read, Write};
use std::net;
use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::ends::{Host, Rig, Socket, Task, config};
use super::figure::{PERCENTILES, Run};
use super::row::{Method, Stack};

const MESSAGE_BYTES: usize = 64;

/// The kernel's sockets poll busily by being read in a loop without blocking.
pub(super) async fn measure(rig: &Rig, stack: Stack, busy_poll: bool) -> Result<Run> {
    let mut config = config(&rig.algorithm, Method::Copying);
    config.nodelay = true;
    let exchange = async |left: &Host, right: &Host| {
        let (listener, address) = right.listen(&config).await?;
        let (client, server) = (left.connect(address, &config).await?, listener.accept().await?);
        for socket in [&client, &server] {
            if let Socket::Kernel(stream) = socket {
                stream.set_nodelay(true)?;
                stream.set_nonblocking(busy_poll)?;
            }
        }
        let echo = echo(right, server);
        let run = time(left, client, rig.time).await?;
        echo.await?.and(run)
    };
    rig.run([stack; 2], busy_poll, exchange).await
}

fn echo(host: &Host, socket: Socket) -> Task {
    let mut message = [0; MESSAGE_BYTES];
    match socket {
        Socket::Longhaul(mut stream) => stream.engine().clone().spawn(async move {
            while let count @ 1.. = stream.read(&mut message).await? {
                stream.write_all(&message[..count]).await?;
            }
            Ok(())
        }),
        Socket::Kernel(mut stream) => host.site.spawn(move || {
            while let count @ 1.. = Spinning(&mut stream).read(&mut message)? {
                stream.write_all(&message[..count])?;
            }
            Ok(())
        }),
    }
}

fn time(host: &Host, socket: Socket, duration: Duration) -> Task<Run> {
    let mut message = [1; MESSAGE_BYTES];
    match socket {
        Socket::Longhaul(mut stream) => stream.engine().clone().spawn(async move {
            let mut laps = Laps::start(duration)?;
            loop {
                stream.write_all(&message).await?;
                stream.read_exact(&mut message).await?;
                if let Some(run) = laps.record() {
                    return Ok(run);
                }
            }
        }),
        Socket::Kernel(mut stream) => host.site.spawn(move || {
            let mut laps = Laps::start(duration)?;
            loop {
                stream.write_all(&message)?;
                Spinning(&mut stream).read_exact(&mut message)?;
                if let Some(run) = laps.record() {
                    return Ok(run);
                }
            }
        }),
    }
}

struct Spinning<'a>(&'a mut net::TcpStream);

impl Read for Spinning<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
        }
    }
}

struct Laps {
    nanoseconds: Histogram<u64>,
    latest: Instant,
    end: Instant,
}

impl Laps {
    fn start(duration: Duration) -> Result<Self> {
        let nanoseconds = Histogram::new_with_max(60_000_000_000, 3)?;
        let latest = Instant::now();
        Ok(Self { nanoseconds, latest, end: latest + duration })
    }

    /// Ends a lap, and gives the result once the time is up.
    fn record(&mut self) -> Option<Run> {
        let began = std::mem::replace(&mut self.latest, Instant::now());
        self.nanoseconds.saturating_record((self.latest - began).as_nanos() as u64);
        let at = |(figure, share)| (figure, self.nanoseconds.value_at_quantile(share) as f64 / 1e3);
        (self.latest >= self.end).then(|| PERCENTILES.map(at).into())
    }
}
