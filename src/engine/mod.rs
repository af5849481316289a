//! Joins the stack to the packet engine, and runs both.

mod addressing;
mod builder;
mod clock;
mod closing;
mod core;
mod driver;
mod exit;
mod firewall;
mod group;
mod inbox;
mod link;
mod moderation;
mod nic;
mod sleep;
mod start;
mod sweep;
mod sync;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::{fmt, io};

use longhaul_stack::{HostStats, Instant};
use longhaul_xdp_io::Mode;
use tokio::runtime;
use tokio::task::JoinHandle;

pub(crate) use addressing::Hold;
pub use builder::Builder;
pub use closing::Undelivered;
pub(crate) use core::Core;
use driver::Driver;
pub(crate) use inbox::Inbox;
pub use inbox::Stopped;
pub(crate) use nic::{Frame, Nic};
pub(crate) use sync::{Mutex, MutexGuard, lock};

/// A TCP stack on one interface. Clones are handles to the same engine.
///
/// It runs until [`shutdown`](Self::shutdown), or until its last handle and socket are dropped,
/// or its runtime is, or the process exits. No kernel is left to finish the job, so such a drop or
/// exit **blocks** while written data is undelivered, for up to the [linger time](Builder::linger),
/// and logs what is lost.
///
/// The engines of [`Builder::spawn_threads`] start and end together.
///
/// ```no_run
/// # async fn example() -> std::io::Result<()> {
/// let engine = longhaul::Engine::builder("eth1").spawn()?;
/// println!("zero-copy: {}", engine.mode().zero_copy);
/// // Open sockets on it, and at the end:
/// println!("{} frames sent", engine.statistics().await?.stack.frames_sent);
/// engine.shutdown().await
/// # }
/// ```
#[derive(Clone)]
pub struct Engine {
    all: Arc<Handles>,
    index: usize,
}

/// The engines on one interface.
struct Handles(Vec<Handle>);

struct Handle {
    driver: Arc<Driver>,
    runtime: runtime::Handle,
    mode: Mode,
    mtu: usize,
}

/// An engine's counts since it started.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Statistics {
    /// Those of the AF_XDP sockets.
    pub device: longhaul_xdp_io::Statistics,
    /// Those of the stack, among them the frames it dropped and why.
    pub stack: HostStats,
    /// Connections that exist now, closing ones included.
    pub connections: usize,
    /// Frames that came to another engine's queue, and were copied here.
    pub frames_forwarded: u64,
    /// Those that were lost on the way, because this engine was too far behind.
    pub forwarding_drops: u64,
    /// Whether the interface is up and has a carrier.
    pub link_up: bool,
}

impl Engine {
    /// Begins to set up an engine on the named interface.
    pub fn builder(interface: impl Into<String>) -> Builder {
        Builder::new(interface.into())
    }

    fn first_of(handles: Handles) -> Self {
        Self { all: Arc::new(handles), index: 0 }
    }

    /// Every engine on the interface, this one included, in a fixed order.
    pub(crate) fn all(&self) -> impl Iterator<Item = Self> {
        (0..self.all.0.len()).map(|index| Self { all: self.all.clone(), index })
    }

    fn handle(&self) -> &Handle {
        &self.all.0[self.index]
    }

    /// The XDP mode that the driver granted.
    pub fn mode(&self) -> Mode {
        self.handle().mode
    }

    /// The longest IP packet that the engine sends. That is the interface's MTU, unless it needs
    /// [multi-buffer](Mode::multi_buffer) frames and the kernel has none.
    pub fn mtu(&self) -> usize {
        self.handle().mtu
    }

    /// The time on the clock that traces and captures use, which starts with the engine.
    pub fn now(&self) -> Instant {
        self.handle().driver.clock.now()
    }

    /// The counts so far.
    pub async fn statistics(&self) -> io::Result<Statistics> {
        self.inbox().ask(|core, _| Ok(core.statistics())).await
    }

    /// Runs a task on the engine's runtime. On an engine's own thread, its data never changes
    /// cores; but nothing is sent or received while it computes or blocks.
    pub fn spawn<F>(&self, task: F) -> JoinHandle<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.handle().runtime.spawn(task)
    }

    /// Closes every socket, delivers what was written to them, and lets go of the interface.
    ///
    /// # Errors
    /// If the engine had failed, or if a stream that was open or still closing could not deliver
    /// its data within the [linger time](Builder::linger). Streams that were lost earlier are
    /// logged and [counted](HostStats::streams_undelivered).
    pub async fn shutdown(&self) -> io::Result<()> {
        self.all.0.iter().for_each(|handle| handle.driver.request_closing());
        let mut result = Ok(());
        for handle in &self.all.0 {
            let mut outcome = handle.driver.outcome.subscribe();
            let ended =
                outcome.wait_for(Option::is_some).await.ok().and_then(|ended| ended.clone());
            result = result.and(ended.expect("this handle keeps the sender alive").into());
        }
        result
    }

    /// Resets every connection, discards what is undelivered, and lets go of the interface. For a
    /// program that is told to stop, so that no peer waits for it or takes a part for the whole.
    pub async fn abort(&self) {
        for handle in &self.all.0 {
            // An engine that has stopped has no connections.
            let _ = handle.driver.inbox().post(Core::abort);
        }
        // The loss is what was asked for.
        let _ = self.shutdown().await;
    }

    pub(crate) fn inbox(&self) -> &Arc<Inbox> {
        self.handle().driver.inbox()
    }
}

impl Drop for Handles {
    fn drop(&mut self) {
        Driver::end_here(self.0.iter().map(|handle| &*handle.driver));
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Engine").field("mode", &self.mode()).finish_non_exhaustive()
    }
}
