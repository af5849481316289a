//! Connections a second on the host's address, whose SYNs pass the kernel's firewall hooks. The
//! kernel's TCP is the peer, and one connection is open at a time.

use std::io::{self, Read, Write};
use std::net;
use std::time::{Duration, Instant};

use longhaul::{Engine, TcpListener, TcpStream};
use longhaul_bench::cores;
use longhaul_testbed::{INTERFACE, Network, pin_to_core};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// How many Longhaul accepts, and how many it opens. The server sends a byte, and closes.
pub(crate) fn measure(network: &Network, duration: Duration) -> io::Result<[f64; 2]> {
    let (Network { left, right, .. }, [our_core, their_core]) = (network, cores()?);
    let engine = left.run(|| Engine::builder(INTERFACE).spawn_thread(Some(our_core)))?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let ours = runtime.block_on(TcpListener::bind(&engine, (left.v4(), 80)))?;
    let address = ours.local_addr()?;
    engine.spawn(async move {
        while let Ok((mut stream, _)) = ours.accept().await {
            let _ = stream.write_u8(0).await;
        }
    });
    let accepted = right.run(|| {
        pin_to_core(their_core);
        let (start, mut count) = (Instant::now(), 0);
        while start.elapsed() < duration {
            count += net::TcpStream::connect(address)?.read_to_end(&mut Vec::new())?;
        }
        io::Result::Ok(count)
    })?;

    let theirs = right.run(|| net::TcpListener::bind((right.v4(), 80)))?;
    let (address, stop, client) = (theirs.local_addr()?, theirs.try_clone()?, engine.clone());
    let server = right.spawn(move || {
        pin_to_core(their_core);
        while theirs.accept().and_then(|(mut stream, _)| stream.write_all(&[0])).is_ok() {}
    });
    let opened = runtime.block_on(engine.spawn(async move {
        let (start, mut count) = (Instant::now(), 0);
        while start.elapsed() < duration {
            count +=
                TcpStream::connect(&client, address).await?.read_to_end(&mut Vec::new()).await?;
        }
        io::Result::Ok(count)
    }))??;
    rustix::net::shutdown(stop, rustix::net::Shutdown::Both)?;
    server.join().expect("the server does not panic");
    runtime.block_on(engine.shutdown())?;
    Ok([accepted, opened].map(|count| count as f64 / duration.as_secs_f64()))
}
