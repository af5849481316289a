//! Counts what arrives, while the tasks that move it run without a look at the clock.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tokio::time::sleep;

use super::ends::Task;

#[derive(Default)]
pub(super) struct Progress {
    bytes: AtomicU64,
    file_size: Option<u64>,
    file_arrival: OnceLock<Instant>,
}

impl Progress {
    pub(super) fn new(file_size: Option<u64>) -> Self {
        Self { file_size, ..Self::default() }
    }

    pub(super) fn add(&self, bytes: usize) {
        let total = self.bytes.fetch_add(bytes as u64, Relaxed) + bytes as u64;
        if self.file_size.is_some_and(|size| total >= size) {
            self.file_arrival.get_or_init(Instant::now);
        }
    }

    /// When the first `file_size` bytes were there.
    pub(super) fn file_arrival(&self) -> Option<Instant> {
        self.file_arrival.get().copied()
    }

    /// The count, once it exceeds `bytes`. None of the `tasks` may have ended.
    pub(super) async fn beyond(&self, bytes: u64, tasks: &mut [Task]) -> Result<u64> {
        loop {
            if let Some(task) = tasks.iter_mut().find(|task| task.is_finished()) {
                task.await??;
                bail!("a connection ended before its time");
            }
            match self.bytes.load(Relaxed) {
                count if count > bytes => return Ok(count),
                _ => sleep(Duration::from_millis(1)).await,
            }
        }
    }
}
