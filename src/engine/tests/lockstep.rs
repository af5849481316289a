//! A clock that hides the machine's load from engines.
//!
//! It stands still, so a thread that the system sets aside causes no timeout and no long round trip.
//! And it keeps an engine waiting while the application has a task to run: a writer whose thread is
//! set aside would otherwise miss its turns through no fault of the engine.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use longhaul_stack::Instant;
use tokio::task::{self, JoinHandle};

use crate::backend::Clock;

/// Held by each task from when it is woken until it has been polled.
type Token = Arc<()>;

pub(super) struct Lockstep {
    token: Token,
    /// Otherwise engines and tasks share one thread, and take turns anyway.
    is_threaded: bool,
}

impl Lockstep {
    pub(super) fn new(is_threaded: bool) -> Arc<Self> {
        Arc::new(Self { token: Token::default(), is_threaded })
    }

    /// Spawns a task of the application.
    pub(super) fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let held = Arc::new(Mutex::new(Some(self.token.clone())));
        let token = Arc::downgrade(&self.token);
        tokio::spawn(async move {
            let mut future = pin!(future);
            poll_fn(|context| {
                let _running = held.lock().unwrap().take();
                let (held, task) = (Arc::downgrade(&held), context.waker().clone());
                let waker = Arc::new(TokenWaker { token: token.clone(), held, task }).into();
                future.as_mut().poll(&mut Context::from_waker(&waker))
            })
            .await
        })
    }
}

impl Clock for Lockstep {
    fn now(&self) -> Instant {
        let has_runnable_task = || Arc::strong_count(&self.token) > 1;
        if self.is_threaded && has_runnable_task() {
            // The task may be queued on this very thread.
            task::block_in_place(|| {
                while has_runnable_task() {
                    std::thread::sleep(Duration::from_micros(20));
                }
            });
        }
        Instant::ZERO
    }
}

struct TokenWaker {
    token: Weak<()>,
    held: Weak<Mutex<Option<Token>>>,
    task: Waker,
}

impl Wake for TokenWaker {
    fn wake(self: Arc<Self>) {
        if let Some(held) = self.held.upgrade() {
            *held.lock().unwrap() = self.token.upgrade();
        }
        self.task.wake_by_ref();
    }
}
