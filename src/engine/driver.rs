//! The engine's life: turns, the waits between them, and the end.

use std::cell::Cell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{io, ptr};

use longhaul_stack::{Instant, Span};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::clock::Clock;
use super::closing::{self, Closing, Outcome};
use super::core::Core;
use super::group::Member;
use super::inbox::{Inbox, Stopped};
use super::moderation::{Look, Moderation};
use super::sleep::Sleep;
use super::sync::{Mutex, lock};

/// A deadline nearer than this is not worth a timer.
const SHORTEST_SLEEP: Span = Span::from_micros(10);
/// The pause between turns while a drop delivers what was written.
const BLOCKING_PAUSE: Duration = Duration::from_micros(100);

thread_local!(static POLLING: Cell<*const Driver> = const { Cell::new(ptr::null()) });

/// A task that an engine cannot do without, and that ends with it.
pub(crate) type Helper = Pin<Box<dyn Future<Output = io::Result<()>> + Send>>;

/// The engine itself. Its task runs it, but whoever drops the last handle may end it.
pub(crate) struct Driver {
    member: Member,
    pub clock: Clock,
    /// Set once the engine has let go of the interface.
    pub outcome: watch::Sender<Option<Outcome>>,
    running: Mutex<Option<Running>>,
    /// Tells the task to leave `running` to another thread.
    taken_over: AtomicBool,
}

struct Running {
    sleep: Option<Sleep>,
    core: Core,
    clock: Clock,
    busy_poll: bool,
    linger: Span,
    closing: Option<Closing>,
    moderation: Moderation,
}

enum Step {
    Again,
    Wait,
    End(Outcome),
}

impl Driver {
    pub(crate) fn new(core: Core, clock: Clock, busy_poll: bool, linger: Span) -> Self {
        let member = core.member.clone();
        let running = Running {
            sleep: None,
            core,
            clock,
            busy_poll,
            linger,
            closing: None,
            moderation: Moderation::default(),
        };
        Self { running: Mutex::new(Some(running)), ..Self::ended(member, clock) }
    }

    /// One that has nothing to run.
    pub(super) fn ended(member: Member, clock: Clock) -> Self {
        Self {
            member,
            clock,
            outcome: watch::Sender::new(None),
            running: Mutex::new(None),
            taken_over: AtomicBool::new(false),
        }
    }

    pub(crate) fn inbox(&self) -> &Arc<Inbox> {
        self.member.inbox()
    }

    /// The engine's task. Dropping it, as a runtime does when it ends, ends the engine.
    pub(crate) fn run(self: Arc<Self>, helpers: Vec<Helper>) -> impl Future<Output = ()> {
        let driver = EndOnDrop(self);
        async move {
            // Dropping the set ends its tasks.
            let mut tasks = JoinSet::new();
            for helper in helpers {
                let inbox = driver.0.inbox().clone();
                tasks.spawn(async move {
                    if let Err(error) = helper.await {
                        let _ = inbox.post(move |core, _| core.fail(Stopped::because(error)));
                    }
                });
            }
            while poll_fn(|context| driver.0.poll_turn(context)).await {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Ready with whether to go on.
    fn poll_turn(&self, context: &mut Context<'_>) -> Poll<bool> {
        if self.taken_over.load(Ordering::Relaxed) {
            return Poll::Ready(false);
        }
        let mut slot = lock(&self.running);
        let Some(running) = slot.as_mut() else { return Poll::Ready(false) };
        match self.guarded(|| running.step(context, self.inbox())) {
            Step::Again => Poll::Ready(true),
            Step::Wait => Poll::Pending,
            Step::End(outcome) => {
                self.end(&mut slot, outcome);
                Poll::Ready(false)
            }
        }
    }

    /// Lets the other engines on the interface close without this one.
    pub(crate) fn abandon(&self) {
        self.member.leave();
    }

    pub(crate) fn request_closing(&self) {
        // An engine that has stopped needs no closing.
        let _ = self.inbox().post(Core::begin_closing);
    }

    /// Ends engines on this thread, which it blocks while written data is undelivered. They take
    /// turns, because each may need frames that come to another.
    pub(crate) fn end_here<'a>(drivers: impl Iterator<Item = &'a Self> + Clone) {
        for driver in drivers.clone() {
            driver.taken_over.store(true, Ordering::Relaxed);
            // This also wakes the task, if it sleeps, so that it can end.
            driver.request_closing();
        }
        while drivers.clone().filter(|driver| driver.turn_here()).count() > 0 {
            std::thread::sleep(BLOCKING_PAUSE);
        }
    }

    /// Returns whether the engine still runs.
    fn turn_here(&self) -> bool {
        let mut slot = lock(&self.running);
        let Some(running) = slot.as_mut() else { return false };
        let step = self.guarded(|| Ok(running.turn()?.map_or(Step::Again, Step::End)));
        let Step::End(outcome) = step else { return true };
        if let Outcome::Undelivered(loss) = &outcome {
            closing::report(loss);
        }
        self.end(&mut slot, outcome);
        false
    }

    /// Controllers and observers are the user's code, and a panic there must leave no socket hanging.
    fn guarded(&self, step: impl FnOnce() -> Result<Step, Stopped>) -> Step {
        let panicked = |_| Err(Stopped::because("it panicked"));
        let outer = POLLING.replace(self);
        let outcome = catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(panicked);
        POLLING.set(outer);
        outcome.unwrap_or_else(|reason| Step::End(Outcome::Failed(reason)))
    }

    /// Whether the caller is code that the engine itself has called, such as an observer.
    pub(crate) fn is_calling(&self) -> bool {
        ptr::eq(POLLING.get(), self)
    }

    fn end(&self, slot: &mut Option<Running>, outcome: Outcome) {
        let reason = match &outcome {
            Outcome::Failed(reason) => {
                tracing::error!("{reason}");
                reason.clone()
            }
            _ => Stopped::because("it was shut down"),
        };
        if let Some(mut running) = slot.take() {
            if matches!(outcome, Outcome::Failed(_)) {
                // What made it fail may well stop this too.
                self.guarded(|| {
                    closing::reset_peers(&mut running.core, self.clock).map(|()| Step::Wait)
                });
            }
            running.core.stop(reason);
        }
        self.outcome.send_replace(Some(outcome));
    }
}

struct EndOnDrop(Arc<Driver>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        if !self.0.taken_over.load(Ordering::Relaxed) {
            Driver::end_here(std::iter::once(&*self.0));
        }
    }
}

impl Running {
    fn step(&mut self, context: &mut Context<'_>, inbox: &Inbox) -> Result<Step, Stopped> {
        if let Some(outcome) = self.turn()? {
            return Ok(Step::End(outcome));
        }
        if self.busy_poll {
            return Ok(Step::Again);
        }
        self.wait(context, inbox).map_err(|error| Stopped::because(format!("cannot wait: {error}")))
    }

    /// Gives the outcome once closing is complete.
    fn turn(&mut self) -> Result<Option<Outcome>, Stopped> {
        let now = self.clock.now();
        let look = self.moderation.may_receive(now) || self.core.has_forwarded();
        let arrived = look.then(|| self.core.receive(now));
        self.moderation.record(arrived);
        self.core.turn(now)?;
        if !self.core.is_closing() {
            return Ok(None);
        }
        Ok(self.closing.get_or_insert(Closing::until(now + self.linger)).poll(&mut self.core, now))
    }

    fn wait(&mut self, context: &mut Context<'_>, inbox: &Inbox) -> io::Result<Step> {
        let sleep = match &mut self.sleep {
            Some(sleep) => sleep,
            unmade => unmade.insert(Sleep::new(self.core.device())?),
        };
        let now = self.clock.now();
        let nap = match self.moderation.next_look(now) {
            Look::Now => return Ok(Step::Again),
            Look::At(end) => Some(end),
            Look::OnArrival => None,
        };
        if nap.is_some() {
            sleep.ignore_frames()?;
        }
        let closing = self.closing.as_ref().map(Closing::deadline);
        let deadline = [self.core.poll_timeout(now), nap, closing].into_iter().flatten().min();
        let deadline = deadline.unwrap_or(Instant::NEVER);
        let go_on = deadline - now < SHORTEST_SLEEP
            || !inbox.sleep(context.waker())
            || sleep.poll_deadline(context, self.clock, now, deadline)?.is_ready()
            || (nap.is_none() && sleep.poll_frames(context)?.is_ready());
        Ok(if go_on { Step::Again } else { Step::Wait })
    }
}
