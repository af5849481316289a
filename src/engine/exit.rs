//! Ends the engines that still run when the process exits, as the kernel would go on delivering
//! for its sockets. No destructor runs for a `static`, a detached task or `process::exit`.

use std::sync::{Arc, Mutex, Once, PoisonError, Weak, mpsc};
use std::{mem, process, thread};

use super::closing::{CLOSE_GRACE, print_loss};
use super::driver::Driver;

/// Each with the process that started it: a forked child must leave its parent's rings alone.
static ENGINES: Mutex<Vec<(u32, Weak<Driver>)>> = Mutex::new(Vec::new());

pub(super) fn register(driver: &Arc<Driver>) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| longhaul_netdev::sys::at_exit(end_engines));
    let mut engines = ENGINES.lock().unwrap_or_else(PoisonError::into_inner);
    engines.retain(|(_, driver)| driver.strong_count() > 0);
    engines.push((process::id(), Arc::downgrade(driver)));
}

extern "C" fn end_engines() {
    let engines = mem::take(&mut *ENGINES.lock().unwrap_or_else(PoisonError::into_inner));
    let ours = engines.into_iter().filter(|(owner, _)| *owner == process::id());
    let (stuck, drivers): (Vec<_>, Vec<_>) =
        ours.filter_map(|(_, driver)| driver.upgrade()).partition(|driver| driver.is_calling());
    for driver in &stuck {
        print_loss(
            &"the process exited from inside the engine, which can neither deliver nor reset",
        );
        driver.member.leave();
    }
    let Some(linger) = drivers.iter().map(|driver| driver.pace.linger).max() else { return };
    // This thread's thread-locals are gone by now, and loggers and users' hooks may need theirs.
    // They may also wait for a lock that it holds, so its own wait is limited.
    let (report, reported) = mpsc::channel();
    let _ = thread::Builder::new()
        .spawn(move || report.send(Driver::end_here(drivers.iter().map(|driver| &**driver))));
    match reported.recv_timeout((linger + CLOSE_GRACE * 3).into()) {
        Ok(None) => {}
        Ok(Some(loss)) => print_loss(&loss),
        Err(_) => print_loss(&"the engine could not run at exit, so unsent data is lost"),
    }
}
