//! The lock between an engine and its tasks. Tests put one in its place that loom can schedule.

use std::sync::PoisonError;
#[cfg(not(test))]
pub(crate) use std::sync::{Mutex, MutexGuard};

#[cfg(test)]
pub(crate) use super::model::{Mutex, MutexGuard};

/// A panic is reported by stopping the engine, so a poisoned lock has nothing more to say.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
