//! How every example starts, speaks and stops.

use std::fmt::Display;
use std::future::poll_fn;
use std::io::{self, ErrorKind, Write};
use std::pin::pin;
use std::process::ExitCode;
use std::task::Poll;

use longhaul::Engine;
use tokio::signal::unix::{SignalKind, signal};

/// Runs a program, and reports its error.
pub(crate) fn main<E: From<io::Error> + Display>(
    program: impl Future<Output = Result<(), E>>,
) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(E::from).and_then(|runtime| {
        let outcome = runtime.block_on(program);
        // Dropping it would wait for a file call that is stuck on a pipe.
        runtime.shutdown_background();
        outcome
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    note(format_args!("error: {error}"));
    ExitCode::FAILURE
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if nobody reads.
pub(crate) fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Runs `work`, unless a signal comes first: then it resets every connection, and fails with
/// [`ErrorKind::Interrupted`]. No kernel would tell the peers that this process has gone.
pub(crate) async fn until_signalled<T>(
    engine: &Engine,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
    kinds.extend(is_hangup_fatal().then(SignalKind::hangup));
    let mut signals = kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>()?;
    let signalled = poll_fn(|context| {
        let has_come = signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
        if has_come { Poll::Ready(()) } else { Poll::Pending }
    });
    // It outlives the reset, because a stream that is dropped first ends as if it were whole.
    let mut work = pin!(work);
    tokio::select! {
        biased;
        () = signalled => {
            engine.abort().await;
            Err(io::Error::new(ErrorKind::Interrupted, "interrupted; any connection was reset"))
        }
        outcome = &mut work => outcome,
    }
}

/// Not under `nohup`, which a handler would defeat. SIGHUP is the mask's lowest bit.
fn is_hangup_fatal() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:\t"));
    mask.and_then(|mask| u128::from_str_radix(mask, 16).ok()).is_some_and(|mask| mask & 1 == 0)
}
