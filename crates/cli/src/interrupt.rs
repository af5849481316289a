//! Signals, for commands that have something to finish before they exit.

use std::future::poll_fn;
use std::task::Poll;
use std::{fs, io};

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Keeps signals from ending the process. One that comes while nobody waits is remembered.
pub(crate) struct Interrupt {
    signals: Vec<Signal>,
    pub happened: bool,
}

impl Interrupt {
    /// Catches Ctrl-C, SIGTERM, SIGQUIT and SIGHUP. Needs a runtime.
    pub(crate) fn catch() -> io::Result<Self> {
        let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate(), SignalKind::quit()];
        // A handler would defeat `nohup`.
        kinds.extend(Some(SignalKind::hangup()).filter(|kind| !is_ignored(*kind)));
        let signals = kinds.into_iter().map(signal).collect::<Result<_, _>>()?;
        Ok(Self { signals, happened: false })
    }

    pub(crate) async fn wait(&mut self) {
        poll_fn(|context| {
            self.happened |=
                self.signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
            if self.happened { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

fn is_ignored(kind: SignalKind) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    (status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:\t")?, 16).ok()))
        .is_some_and(|ignored| ignored >> (kind.as_raw_value() - 1) & 1 == 1)
}
