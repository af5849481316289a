//! Tells an engine when its link goes down, comes up or is removed. That is a task of its own,
//! so the engine's polls pay nothing for it.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use longhaul_netdev::{Interface, LinkWatch};

use super::sleep::watch;
use crate::handover::{Inbox, Request};

/// Long enough for copper to negotiate 10 Gb/s.
const CARRIER_TIMEOUT: Duration = Duration::from_secs(10);

/// Looks an interface up, and if it is up, gives its carrier some time to come. Many drivers reset
/// the link when an XDP program is attached or detached, or a zero-copy socket is bound.
pub(super) fn settled(name: &str) -> io::Result<Interface> {
    let start = Instant::now();
    loop {
        let interface = Interface::by_name(name)?;
        if interface.carrier || !interface.up || start.elapsed() >= CARRIER_TIMEOUT {
            return Ok(interface);
        }
        thread::sleep(Duration::from_millis(20));
    }
}

/// Fails only when the interface is gone.
pub(super) async fn follow(link: LinkWatch, inbox: Arc<Inbox>) -> io::Result<()> {
    match report_changes(link, &inbox).await {
        Err(error) if error.kind() != io::ErrorKind::NetworkDown => {
            tracing::warn!(%error, "no longer following the link");
            Ok(())
        }
        outcome => outcome,
    }
}

async fn report_changes(mut link: LinkWatch, inbox: &Inbox) -> io::Result<()> {
    let events = watch(link.as_fd().try_clone_to_owned()?)?;
    loop {
        let up = link.is_up()?;
        if inbox.post(Request::Link { up }).is_err() {
            return Ok(());
        }
        events.readable().await?.clear_ready();
    }
}
