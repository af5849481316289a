//! Runs the engine's own code under loom, which tries every order in which threads can take the
//! locks, up to a number of preemptions. A lost wake-up then shows as a deadlock.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::{self, LockResult, PoisonError};

/// `LOOM_MAX_PREEMPTIONS` overrides it.
const PREEMPTIONS: usize = 2;
const STACK: usize = 1 << 16;

thread_local! {
    /// Loom runs all of a model's threads on one real thread.
    static MODELLING: Cell<bool> = const { Cell::new(false) };
    static ORDERS: Cell<u64> = const { Cell::new(0) };
}

/// The standard mutex, which inside a model is taken only after one of loom's.
pub(crate) struct Mutex<T> {
    model_lock: Option<loom::sync::Mutex<()>>,
    value: sync::Mutex<T>,
}

pub(crate) struct MutexGuard<'a, T> {
    value: sync::MutexGuard<'a, T>,
    _model_guard: Option<loom::sync::MutexGuard<'a, ()>>,
}

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { model_lock: MODELLING.get().then(Default::default), value: sync::Mutex::new(value) }
    }

    pub(crate) fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        // Loom cannot be called while a failed model unwinds.
        let model_lock = self.model_lock.as_ref().filter(|_| !std::thread::panicking());
        let _model_guard = model_lock.map(|model_lock| model_lock.lock().unwrap());
        Ok(MutexGuard {
            value: self.value.lock().unwrap_or_else(PoisonError::into_inner),
            _model_guard,
        })
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

pub(crate) fn check(scenario: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(PREEMPTIONS);
    model.max_branches = 10_000;
    MODELLING.set(true);
    model.check(move || {
        ORDERS.set(ORDERS.get() + 1);
        spawn(scenario).join().unwrap();
    });
    MODELLING.set(false);
    let orders = ORDERS.take();
    println!("{orders} orders");
    assert!(orders > 1, "loom saw no lock");
}

/// With more stack than loom gives by itself.
pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> loom::thread::JoinHandle<()> {
    loom::thread::Builder::new().stack_size(STACK).spawn(work).unwrap()
}
