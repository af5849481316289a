//! Ends the engines that still run when the process exits, as the kernel would go on delivering
//! for its sockets. No destructor runs for a `static`, a detached task or `process::exit`.

use std::sync::{Arc, Mutex, Once, PoisonError, Weak};
use std::{mem, process, thread};

use super::closing;
use super::driver::Driver;

/// Each with the process that started it: a forked child must leave its parent's rings alone.
static ENGINES: Mutex<Vec<(u32, Weak<Driver>)>> = Mutex::new(Vec::new());

pub(super) fn register(driver: &Arc<Driver>) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| longhaul_xdp_io::at_exit(end_engines));
    let mut engines = ENGINES.lock().unwrap_or_else(PoisonError::into_inner);
    engines.retain(|(_, driver)| driver.strong_count() > 0);
    engines.push((process::id(), Arc::downgrade(driver)));
}

extern "C" fn end_engines() {
    let engines = mem::take(&mut *ENGINES.lock().unwrap_or_else(PoisonError::into_inner));
    let ours = engines.into_iter().filter(|(owner, _)| *owner == process::id());
    let (stuck, drivers): (Vec<_>, Vec<_>) =
        ours.filter_map(|(_, driver)| driver.upgrade()).partition(|driver| driver.is_calling());
    // This thread's thread-locals are gone by now, and loggers and users' hooks may need theirs.
    let ending = thread::Builder::new().spawn(move || {
        for driver in &stuck {
            closing::report(&"the process exited from inside the engine; unsent data is lost");
            driver.abandon();
        }
        Driver::end_here(drivers.iter().map(|driver| &**driver));
    });
    match ending {
        Ok(thread) => drop(thread.join()),
        Err(error) => closing::report(&format_args!("cannot deliver unsent data: {error}")),
    }
}
