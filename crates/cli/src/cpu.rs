//! How busy the machine has been.

use std::time::Instant;
use std::{fs, io};

/// Counts the CPU time of the whole machine, because much of either stack's work is done in
/// interrupts, which no process is charged for. Other programs count too.
#[derive(Debug)]
pub(crate) struct CpuMeter {
    start: Instant,
    unused_ticks: u64,
}

impl CpuMeter {
    pub(crate) fn start() -> io::Result<Self> {
        let (_, unused_ticks) = read()?;
        Ok(Self { start: Instant::now(), unused_ticks })
    }

    /// The seconds that all cores together have been busy since the start.
    pub(crate) fn seconds(&self) -> io::Result<f64> {
        let (cores, unused_ticks) = read()?;
        let unused = unused_ticks.saturating_sub(self.unused_ticks) as f64
            / rustix::param::clock_ticks_per_second() as f64;
        Ok((self.start.elapsed().as_secs_f64() * cores as f64 - unused).max(0.0))
    }
}

fn read() -> io::Result<(usize, u64)> {
    parse(&fs::read_to_string("/proc/stat")?)
        .ok_or_else(|| io::Error::other("/proc/stat has no CPU times"))
}

/// The cores, and their ticks spent idle, waiting or stolen. A tickless kernel times idleness
/// exactly, but only samples the busy states.
fn parse(statistics: &str) -> Option<(usize, u64)> {
    let mut lines = statistics.lines().filter(|line| line.starts_with("cpu"));
    let total: Vec<_> = lines.next()?.split_whitespace().collect();
    let ticks = |column: usize| total.get(column)?.parse::<u64>().ok();
    Some((lines.count(), ticks(4)? + ticks(5)? + ticks(8)?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn idle_waiting_and_stolen_ticks_are_unused() {
        let statistics = "cpu  1 2 4 8 16 32 64 128 0 0\ncpu0 0\ncpu1 0\nintr 5\n";
        assert_eq!(super::parse(statistics), Some((2, 8 + 16 + 128)));
        assert_eq!(super::parse("cpu 1 2"), None);
    }
}
