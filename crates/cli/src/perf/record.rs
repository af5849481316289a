//! What is known of one test, gathered as it runs and printed in iperf3's forms.

use std::net::SocketAddr;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, mem};

use anyhow::Result;
use longhaul::{Info, Mode};

use super::congestion::{Congestion, substitution};
use super::control::{Cookie, Results, StreamResult, stream_id};
use super::parameters::Parameters;
use super::socket::Socket;
use super::{json, text};
use crate::cpu::CpuMeter;

/// A client decides how long a server's test runs, and must not decide its memory too.
const MOST_SERVER_ROWS: usize = 200_000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Role {
    Client { host: String, port: u16 },
    Server,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Text,
    Json,
    Silent,
}

/// Bytes moved between two times, which are seconds into the test.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Amount {
    pub start: f64,
    pub end: f64,
    pub bytes: u64,
    /// Only from a sender that counts them.
    pub retransmits: Option<u64>,
}

impl Amount {
    pub(super) fn bits_per_second(&self) -> f64 {
        let seconds = self.end - self.start;
        if seconds > 0.0 { self.bytes as f64 * 8.0 / seconds } else { 0.0 }
    }

    pub(super) fn sum(amounts: impl IntoIterator<Item = Self>) -> Self {
        let add = |sum: Self, next: Self| Self {
            end: sum.end.max(next.end),
            bytes: sum.bytes.saturating_add(next.bytes),
            retransmits: sum.retransmits.zip(next.retransmits).map(|(a, b)| a.saturating_add(b)),
            ..sum
        };
        amounts.into_iter().reduce(add).unwrap_or_default()
    }
}

/// A sender's state at the end of an interval.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Gauges {
    pub window: u64,
    pub peer_window: u64,
    pub rtt_micros: u64,
    pub path_mtu: u32,
}

/// One stream's part of an interval.
pub(super) type Row = (Amount, Option<Gauges>);

pub(super) struct Stream {
    /// The local address and the peer's.
    pub addresses: [SocketAddr; 2],
    pub total: Amount,
    pub greatest: Gauges,
    pub least_rtt_micros: Option<u64>,
    pub rtt_sum_micros: u64,
}

pub(crate) struct Record {
    pub(super) role: Role,
    format: Format,
    pub(super) interval: Duration,
    pub(super) created: SystemTime,
    pub(super) mode: Option<Mode>,
    pub(super) congestion: Congestion,
    pub(super) cookie: Cookie,
    pub(super) parameters: Parameters,
    /// The far end of the control connection, and the segment size towards it.
    pub(super) peer: Option<(SocketAddr, Option<u32>)>,
    pub(super) streams: Vec<Stream>,
    /// Kept only for JSON.
    pub(super) intervals: Vec<Vec<Row>>,
    pub(super) interval_count: u64,
    running: Option<(Instant, [f64; 2], CpuMeter)>,
    /// This process's user and system time, in percent of a core.
    cpu_percent: [f64; 2],
    /// The whole machine's CPU time while the data moved.
    pub machine_cpu_seconds: f64,
    pub(super) remote: Option<Results>,
}

impl Record {
    pub(crate) fn new(role: Role, format: Format, interval: Duration) -> Self {
        Self {
            role,
            format,
            interval,
            created: SystemTime::now(),
            mode: None,
            congestion: Congestion::default(),
            cookie: [0; 37],
            parameters: Parameters::default(),
            peer: None,
            streams: Vec::new(),
            intervals: Vec::new(),
            interval_count: 0,
            running: None,
            cpu_percent: [0.0; 2],
            machine_cpu_seconds: 0.0,
            remote: None,
        }
    }

    pub(super) fn is_sender(&self) -> bool {
        (self.role == Role::Server) == self.parameters.reverse
    }

    fn say(&self, text: impl FnOnce(&Self) -> String) -> Result<()> {
        if self.format == Format::Text { crate::print(&text(self)) } else { Ok(()) }
    }

    pub(super) async fn introduce(&mut self, control: &impl Socket) -> Result<()> {
        let [_, peer] = control.addresses()?;
        self.peer = Some((peer, control.inspect().await.map(|info| info.mss)));
        self.say(|record| text::introduction(record, peer))
    }

    pub(super) fn add_stream(&mut self, addresses: [SocketAddr; 2]) -> Result<()> {
        self.say(|record| text::connected(record.streams.len(), addresses))?;
        self.streams.push(Stream {
            addresses,
            total: Amount::default(),
            greatest: Gauges::default(),
            least_rtt_micros: None,
            rtt_sum_micros: 0,
        });
        Ok(())
    }

    pub(super) fn begin(&mut self) -> Result<()> {
        self.running = Some((Instant::now(), process_seconds(), CpuMeter::start()?));
        Ok(())
    }

    /// Seconds since the data began to move, unless it has not or has stopped.
    pub(super) fn elapsed(&self) -> Option<f64> {
        self.running.as_ref().map(|(start, ..)| start.elapsed().as_micros() as f64 / 1e6)
    }

    /// `readings` are each stream's total bytes and state at the time `end`.
    pub(super) fn add_interval(
        &mut self,
        end: f64,
        readings: Vec<(u64, Option<Info>)>,
        is_last: bool,
    ) -> Result<()> {
        if let Some((_, before, meter)) = self.running.take_if(|_| is_last) {
            let now = process_seconds();
            self.cpu_percent =
                [0, 1].map(|kind| (now[kind] - before[kind]) * 100.0 / end.max(1e-6));
            self.machine_cpu_seconds = meter.seconds()?;
        }
        let rows: Vec<_> = (self.streams.iter_mut().zip(readings))
            .map(|(stream, (bytes, info))| stream.advance(end, bytes, info))
            .collect();
        self.interval_count += 1;
        let sum = Amount::sum(rows.iter().map(|row| row.0));
        // As in iperf3, a last sliver of time in which nothing moved gets no line.
        if is_last && sum.bytes == 0 && end - sum.start < self.interval.as_secs_f64() / 10.0 {
            return Ok(());
        }
        self.say(|record| text::interval(record, &rows))?;
        if self.format == Format::Json && self.has_room() {
            self.intervals.push(rows);
            if !self.has_room() {
                crate::note("warning: the test is too long to list more intervals; totals go on");
            }
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.role != Role::Server || self.intervals.len() * self.streams.len() < MOST_SERVER_ROWS
    }

    /// Ours, for the peer.
    pub(super) fn results(&self) -> Results {
        let streams =
            self.streams.iter().enumerate().map(|(index, Stream { total, .. })| StreamResult {
                id: stream_id(index),
                bytes: total.bytes as f64,
                retransmits: total.retransmits.map_or(-1.0, |count| count as f64),
                end_time: total.end,
                ..StreamResult::default()
            });
        let counted = self.streams.iter().all(|stream| stream.total.retransmits.is_some());
        let [user, system] = self.cpu_percent;
        Results {
            cpu_util_total: user + system,
            cpu_util_user: user,
            cpu_util_system: system,
            sender_has_retransmits: if self.is_sender() { f64::from(counted) } else { -1.0 },
            congestion_used: self.congestion.name(),
            streams: streams.collect(),
        }
    }

    /// What the sender and the receiver really ran, where that is known.
    pub(super) fn algorithms(&self) -> [Option<String>; 2] {
        let local = self.congestion.name();
        let remote = self.remote.as_ref().and_then(|results| results.congestion_used.clone());
        if self.is_sender() { [local, remote] } else { [remote, local] }
    }

    /// Why the server did not send with the algorithm that this client asked for.
    pub(super) fn substitution(&self) -> Option<String> {
        let asked = self.parameters.congestion.as_ref()?;
        let results = self.remote.as_ref()?;
        let server_sent = self.role != Role::Server && self.parameters.reverse;
        substitution(asked, results.congestion_used.as_deref()).filter(|_| server_sent)
    }

    /// What a stream's sender sent and its receiver received. The peer's is nothing until it says.
    pub(super) fn totals(&self, index: usize) -> [Amount; 2] {
        let local = self.streams[index].total;
        let mut remote = Amount { end: local.end, ..Amount::default() };
        if let Some(results) = &self.remote {
            let stream = results.streams[index];
            let seconds = stream.end_time - stream.start_time;
            // Old versions of iperf3 send no times.
            if seconds.is_finite() && seconds >= 1e-6 {
                remote.end = seconds;
            }
            remote.bytes = stream.bytes as u64;
            let counted = !self.is_sender() && results.sender_has_retransmits == 1.0;
            remote.retransmits = counted.then_some(stream.retransmits as u64);
        }
        if self.is_sender() { [local, remote] } else { [remote, local] }
    }

    /// What was sent and received over all streams.
    pub(crate) fn sums(&self) -> [Amount; 2] {
        [0, 1]
            .map(|side| Amount::sum((0..self.streams.len()).map(|index| self.totals(index)[side])))
    }

    /// Prints the end of the test, and passes its outcome on.
    pub(super) fn conclude(self, outcome: Result<()>) -> Result<()> {
        let printed = match self.format {
            Format::Json => {
                crate::print(&format!("{:#}\n", json::report(&self, outcome.as_ref().err())))
            }
            _ => self.say(|record| text::summary(record, outcome.is_ok())),
        };
        if let Some(warning) = self.substitution() {
            crate::note(&format!("warning: {warning}"));
        }
        outcome.and(printed)
    }
}

impl Stream {
    fn advance(&mut self, end: f64, bytes: u64, info: Option<Info>) -> Row {
        let retransmits = info.as_ref().map(|info| info.counters.retransmits);
        let retransmits = retransmits.or(self.total.retransmits);
        let before = mem::replace(&mut self.total, Amount { start: 0.0, end, bytes, retransmits });
        let amount = Amount {
            start: before.end,
            end,
            bytes: bytes - before.bytes,
            retransmits: retransmits
                .map(|count| count.saturating_sub(before.retransmits.unwrap_or(0))),
        };
        (amount, info.map(|info| self.gauge(&info)))
    }

    fn gauge(&mut self, info: &Info) -> Gauges {
        let rtt_micros = info.rtt.unwrap_or_default().as_micros() as u64;
        let path_mtu = info.path_mtu.into();
        self.greatest = Gauges {
            window: self.greatest.window.max(info.window),
            peer_window: self.greatest.peer_window.max(info.peer_window),
            rtt_micros: self.greatest.rtt_micros.max(rtt_micros),
            path_mtu,
        };
        self.least_rtt_micros = Some(self.least_rtt_micros.unwrap_or(u64::MAX).min(rtt_micros));
        self.rtt_sum_micros += rtt_micros;
        Gauges { window: info.window, peer_window: info.peer_window, rtt_micros, path_mtu }
    }
}

/// This process's user and system time so far: fields 14 and 15 in proc_pid_stat(5).
fn process_seconds() -> [f64; 2] {
    let status = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let mut fields = status.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11);
    let ticks = [(); 2].map(|()| fields.next().and_then(|ticks| ticks.parse().ok()).unwrap_or(0.0));
    ticks.map(|ticks: f64| ticks / rustix::param::clock_ticks_per_second() as f64)
}
