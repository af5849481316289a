//! Bulk transfer from left to right.

use std::io::{Read, Write};
use std::net::{self, Shutdown};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use longhaul::ReadHalf;
use rustix::net::sockopt::set_socket_linger;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep_until;

use super::ends::{Host, Rig, Socket, Task, config};
use super::figure::{ACKS, FILE_TIME, RETRANSMITS, Run, rates};
use super::progress::Progress;
use super::row::{Load, Method};
use crate::cpu::CpuMeter;

/// How much each call offers.
const CALL_BYTES: usize = 128 * 1024;

/// Connects and sends until the time is up. Also times the first `file_size` bytes.
pub(super) async fn measure(rig: &Rig, load: Load, file_size: Option<u64>) -> Result<Run> {
    let config = config(&rig.algorithm, load.method);
    let transfer = async |left: &Host, right: &Host| {
        let (listener, address) = right.listen(&config).await?;
        // So that the ends know each other's hardware address before the clock starts.
        drop((left.connect(address, &config).await?, listener.accept().await?));

        let mut flows = Flows::new(load.method, file_size);
        let before = flows.segments(left).await?;
        let (meter, start) = (CpuMeter::start()?, Instant::now());
        let mut senders = Vec::new();
        for _ in 0..load.connections {
            senders.push(left.connect(address, &config).await?);
        }
        senders.into_iter().try_for_each(|socket| flows.send(left, socket))?;
        for _ in 0..load.connections {
            flows.receive(right, listener.accept().await?)?;
        }
        sleep_until((start + rig.time).into()).await;

        let bytes = flows.progress.beyond(0, &mut flows.tasks).await?;
        let mut run = rates(bytes, start.elapsed().as_secs_f64(), meter.seconds()?);
        run.extend(flows.progress.file_arrival().map(|at| (FILE_TIME, (at - start).as_secs_f64())));
        let after = flows.segments(left).await?;
        let [sent, received, retransmitted] = [0, 1, 2].map(|at| after[at] - before[at]);
        run.extend([(ACKS, received / sent), (RETRANSMITS, retransmitted)]);
        flows.stop([left, right]).await;
        Ok(run)
    };
    rig.run([load.sender, load.receiver], false, transfer).await
}

/// A task for each socket: on its engine's thread, or for the kernel's on a thread of its own.
struct Flows {
    method: Method,
    progress: Arc<Progress>,
    tasks: Vec<Task>,
    longhaul_senders: Vec<ReadHalf>,
    kernel_sockets: Vec<net::TcpStream>,
}

impl Flows {
    fn new(method: Method, file_size: Option<u64>) -> Self {
        let progress = Arc::new(Progress::new(file_size));
        Self {
            method,
            progress,
            tasks: Vec::new(),
            longhaul_senders: Vec::new(),
            kernel_sockets: Vec::new(),
        }
    }

    fn send(&mut self, host: &Host, socket: Socket) -> Result<()> {
        let (method, data) = (self.method, vec![1; CALL_BYTES]);
        self.tasks.push(match socket {
            Socket::Longhaul(stream) => {
                let engine = stream.engine().clone();
                let (reader, mut writer) = stream.into_split();
                self.longhaul_senders.push(reader);
                engine.spawn(async move {
                    loop {
                        match method {
                            Method::ZeroCopy => {
                                _ = writer.write_with(CALL_BYTES, |room| room.len()).await?
                            }
                            _ => writer.write_all(&data).await?,
                        }
                    }
                })
            }
            Socket::Kernel(mut stream) => {
                self.kernel_sockets.push(stream.try_clone()?);
                host.site.spawn(move || {
                    loop {
                        stream.write_all(&data)?;
                    }
                })
            }
        });
        Ok(())
    }

    fn receive(&mut self, host: &Host, socket: Socket) -> Result<()> {
        let (method, progress, mut buffer) =
            (self.method, self.progress.clone(), vec![0; CALL_BYTES]);
        self.tasks.push(match socket {
            Socket::Longhaul(mut stream) => stream.engine().clone().spawn(async move {
                if method == Method::ZeroCopy {
                    while let count @ 1.. = stream.fill_buf().await?.len() {
                        stream.consume(count);
                        progress.add(count);
                    }
                } else {
                    while let count @ 1.. = stream.read(&mut buffer).await? {
                        progress.add(count);
                    }
                }
                Ok(())
            }),
            Socket::Kernel(mut stream) => {
                self.kernel_sockets.push(stream.try_clone()?);
                host.site.spawn(move || {
                    while let count @ 1.. = stream.read(&mut buffer)? {
                        progress.add(count);
                    }
                    Ok(())
                })
            }
        });
        Ok(())
    }

    /// How many the sender has sent, received and retransmitted.
    async fn segments(&self, sender: &Host) -> Result<[f64; 3]> {
        if sender.engine.is_none() {
            let table =
                sender.site.end.run(|| std::fs::read_to_string("/proc/thread-self/net/snmp"))??;
            return kernel_segments(&table).context("/proc/net/snmp has no TCP counters");
        }
        let mut sums = [0.0; 3];
        for stream in &self.longhaul_senders {
            let counters = stream.info().await?.counters;
            sums[0] += counters.data_segments_sent as f64;
            sums[1] += counters.segments_received as f64;
            sums[2] += counters.retransmits as f64;
        }
        Ok(sums)
    }

    /// Resets every connection, so that nothing is left to disturb the next run. The errors that
    /// follow are of that making.
    async fn stop(self, hosts: [&Host; 2]) {
        for socket in &self.kernel_sockets {
            let _ = set_socket_linger(socket, Some(Duration::ZERO));
            let _ = socket.shutdown(Shutdown::Both);
        }
        for host in hosts {
            host.stop().await;
        }
        for task in self.tasks {
            let _ = task.await;
        }
    }
}

fn kernel_segments(table: &str) -> Option<[f64; 3]> {
    let mut lines =
        table.lines().filter(|line| line.starts_with("Tcp:")).map(str::split_whitespace);
    let columns = lines.next()?.zip(lines.next()?);
    let count = |name| columns.clone().find(|column| column.0 == name)?.1.parse().ok();
    Some([count("OutSegs")?, count("InSegs")?, count("RetransSegs")?])
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_kernels_counters_are_found_by_name() {
        let table = "Ip: InSegs\nIp: 9\nTcp: MaxConn InSegs OutSegs RetransSegs\nTcp: -1 2 30 4\n";
        assert_eq!(super::kernel_segments(table), Some([30.0, 2.0, 4.0]));
    }
}
