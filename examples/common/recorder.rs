//! Collects what the engine's hooks show: round trips, the trace and the packet capture.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use hdrhistogram::Histogram;
use longhaul::{Engine, Instant, Observer, Span, TraceSample};
use longhaul_trace::{PcapWriter, TraceWriter};

use super::Options;
use super::files::about;
use super::replacement::{self, Replacement};

type Pcap = PcapWriter<File>;

const PRIVATE: u32 = 0o600;

#[derive(Clone)]
pub(super) struct Recorder(Arc<Mutex<Records>>);

struct Records {
    rtt_nanos: Histogram<u64>,
    trace: Option<TraceWriter<File>>,
    pcap: Option<Pcap>,
    /// Recordings that take the place of old files once there is a connection.
    replacements: Vec<Replacement>,
    /// The first write that failed. The transfer goes on without its recording.
    error: Option<io::Error>,
    start: std::time::Instant,
}

impl Default for Recorder {
    fn default() -> Self {
        let rtt_nanos = Histogram::new_with_max(600_000_000_000, 3).expect("valid bounds");
        let start = std::time::Instant::now();
        Self(Arc::new(Mutex::new(Records {
            rtt_nanos,
            trace: None,
            pcap: None,
            replacements: Vec::new(),
            error: None,
            start,
        })))
    }
}

impl Recorder {
    fn records(&self) -> MutexGuard<'_, Records> {
        self.0.lock().expect("recording does not panic")
    }

    pub(super) fn open(&self, engine: &Engine, options: &Options) -> io::Result<()> {
        let mut replacements = Vec::new();
        let mut open = |path: &Path, mode| {
            let (file, replacement) = replacement::open(path, mode)?;
            match replacement {
                // With nothing to lose, even a connection that fails leaves its capture.
                Some(new) if !new.target.exists() => new.temporary.persist(new.target)?,
                replacement => replacements.extend(replacement),
            }
            io::Result::Ok(file)
        };
        let mut records = self.records();
        if let Some(path) = &options.trace {
            let trace = open(path, 0o777).and_then(TraceWriter::new);
            records.trace = Some(trace.map_err(about(path))?);
        }
        if let Some(path) = &options.pcap {
            let running = Duration::from_nanos(engine.now().as_nanos());
            let origin =
                SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(running);
            let length = if options.pcap_payload { Pcap::WHOLE_FRAMES } else { Pcap::HEADERS };
            let pcap = open(path, PRIVATE).and_then(|file| {
                if file.metadata()?.is_file() {
                    file.set_permissions(Permissions::from_mode(PRIVATE))?;
                }
                Pcap::new(file, length, origin)
            });
            records.pcap = Some(pcap.map_err(about(path))?);
        }
        records.replacements = replacements;
        Ok(())
    }

    /// Like a failed write, a failure here costs only the recording.
    pub(super) async fn replace_old_files(&self) {
        let replacements = std::mem::take(&mut self.records().replacements);
        for replacement in replacements {
            let path = replacement.target.clone();
            if let Err(error) = replacement.complete().await {
                self.records().error = Some(about(&path)(error));
            }
        }
    }

    pub(super) fn capture(&self, time: Instant, frame: &[u8]) {
        let mut records = self.records();
        if let Some(Err(error)) = records.pcap.as_mut().map(|pcap| pcap.record(time, frame)) {
            (records.pcap, records.error) = (None, Some(error));
        }
    }

    /// A side that sends no data may have no sample but the handshake's, which is `latest`.
    pub(super) fn rtt_micros<const N: usize>(
        &self,
        quantiles: [f64; N],
        latest: Option<Duration>,
    ) -> [Option<f64>; N] {
        let samples = &self.records().rtt_nanos;
        quantiles.map(|quantile| match samples.is_empty() {
            true => latest.map(|rtt| rtt.as_nanos() as f64 / 1e3),
            false => Some(samples.value_at_quantile(quantile) as f64 / 1e3),
        })
    }

    pub(super) fn finish(&self) -> io::Result<()> {
        let mut records = self.records();
        records.replacements.clear();
        let trace = records.trace.take().and_then(|trace| trace.finish().err());
        let pcap = records.pcap.take().and_then(|pcap| pcap.finish().err());
        match records.error.take().or(trace).or(pcap) {
            Some(error) => {
                Err(io::Error::other(format!("the trace or capture is cut short: {error}")))
            }
            None => Ok(()),
        }
    }
}

impl Observer for Recorder {
    fn on_rtt(&mut self, rtt: Span) {
        self.records().rtt_nanos.saturating_record(rtt.as_nanos());
    }

    fn on_sample(&mut self, sample: &TraceSample) {
        let mut records = self.records();
        if let Some(Err(error)) = records.trace.as_mut().map(|trace| trace.record(0, sample)) {
            (records.trace, records.error) = (None, Some(error));
        }
    }

    fn stopwatch(&mut self) -> Option<Instant> {
        let records = self.records();
        records.trace.is_some().then(|| Instant::ZERO + records.start.elapsed().into())
    }
}
