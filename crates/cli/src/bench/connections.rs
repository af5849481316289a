//! Connections a second on the host's address, whose SYNs pass the kernel's firewall hooks. The
//! kernel's TCP is the peer, and one connection is open at a time. The server sends a byte, and closes.

use std::io::{Read, Write};
use std::net;
use std::time::Instant;

use anyhow::Result;
use longhaul::{Datapath, Engine, TcpListener, TcpStream};
use longhaul_netns::INTERFACE;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::ends::Rig;
use super::figure::{ACCEPTED, OPENED, Run};

const PORT: u16 = 80;

/// How many Longhaul accepts, and how many it opens, in half of the time each.
pub(super) async fn measure(rig: &Rig, datapath: Datapath) -> Result<Run> {
    let engine = rig.left.engine(Engine::builder(INTERFACE).datapath(datapath))?;
    let both = async {
        Ok(vec![(ACCEPTED, accepted(rig, &engine).await?), (OPENED, opened(rig, &engine).await?)])
    };
    let run = rig.in_time(both).await;
    engine.abort().await;
    run
}

async fn accepted(rig: &Rig, engine: &Engine) -> Result<f64> {
    let listener = TcpListener::bind(engine, (rig.left.end.v4(), PORT)).await?;
    let (address, time) = (listener.local_addr()?, rig.time / 2);
    engine.spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.write_u8(0).await;
        }
    });
    let client = rig.right.spawn(move || {
        let (start, mut count) = (Instant::now(), 0);
        while count == 0 || start.elapsed() < time {
            count += net::TcpStream::connect(address)?.read_to_end(&mut Vec::new())?;
        }
        Ok(count as f64 / start.elapsed().as_secs_f64())
    });
    client.await?
}

async fn opened(rig: &Rig, engine: &Engine) -> Result<f64> {
    let (address, time, client) = ((rig.right.end.v4(), PORT), rig.time / 2, engine.clone());
    let listener = rig.right.end.run(|| net::TcpListener::bind(address))??;
    let stop = listener.try_clone()?;
    let server = rig.right.spawn(move || {
        while listener.accept().and_then(|(mut stream, _)| stream.write_all(&[0])).is_ok() {}
        Ok(())
    });
    let client = engine.spawn(async move {
        let (start, mut count) = (Instant::now(), 0);
        while count == 0 || start.elapsed() < time {
            count +=
                TcpStream::connect(&client, address).await?.read_to_end(&mut Vec::new()).await?;
        }
        Ok(count as f64 / start.elapsed().as_secs_f64())
    });
    let rate = client.await?;
    rustix::net::shutdown(stop, rustix::net::Shutdown::Both)?;
    server.await?.and(rate)
}
