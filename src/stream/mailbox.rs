//! Where a stream and its engine meet. Only lists of extents change hands under the lock; bytes
//! are copied outside it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::Waker;
use std::thread::{self, ThreadId};
use std::{io, mem};

use longhaul_stack::{Host, Instant, Reader, Spares, Status, StreamId, Writer};

use crate::engine::{Core, Frame, Inbox, Mutex, MutexGuard, Nic, Stopped, lock};

/// A queue is trimmed if it could hold more than this many extents, and one more for every
/// [`BYTES_PER_EXTENT`] that the stream has moved lately.
const SHORT_QUEUES: usize = 16;
const BYTES_PER_EXTENT: u64 = 256;

/// What the read half has while it has something to read.
#[derive(Default)]
pub(crate) struct Reading {
    pub reader: Reader<Frame>,
    pub spent: Spares<Frame>,
}

/// How a connection began.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    /// We opened it.
    pub dialled: bool,
    pub nodelay: bool,
}

pub(crate) struct Mailbox {
    pub id: StreamId,
    pub local: SocketAddr,
    pub peer: SocketAddr,
    pub dialled: bool,
    /// The setting as the application last made it.
    pub nodelay: AtomicBool,
    exchange: Mutex<Exchange>,
}

pub(crate) struct Exchange {
    pub outgoing: Writer<Frame>,
    pub incoming: Reader<Frame>,
    /// Left here by a read half that has read everything, where the engine can reach it.
    pub rested: Option<Box<Reading>>,
    /// Bytes in both directions since the queues were last trimmed.
    moved: u64,
    pub status: Status,
    /// The application has written its last byte.
    pub shut_down: bool,
    /// It ends with a reset and never a FIN, which would pass the stream off as whole. That holds
    /// for one that the application has aborted, or has yet to accept.
    pub resets: bool,
    pub stopped: Option<Stopped>,
    pub reader: Option<Waker>,
    pub writer: Option<Waker>,
    /// Where the last write came from.
    pub writer_thread: Option<ThreadId>,
    /// The mailbox is on the engine's ready list.
    queued: bool,
}

impl Exchange {
    /// Why the stream can make no more progress, if so.
    pub(crate) fn check(&self) -> io::Result<()> {
        match (self.status.error, &self.stopped) {
            (Some(error), _) => Err(error.into()),
            (None, Some(stopped)) => Err(stopped.clone().into()),
            (None, None) => Ok(()),
        }
    }

    /// How many extents its queues have memory for.
    pub(crate) fn capacity(&self) -> usize {
        let rested = self.rested.as_ref().map_or(0, |reading| reading.reader.capacity());
        self.outgoing.capacity() + self.incoming.capacity() + rested
    }

    /// Says whether the caller must put the mailbox on the ready list.
    pub(crate) fn enqueue(&mut self) -> bool {
        !mem::replace(&mut self.queued, true) && self.stopped.is_none()
    }
}

/// As `thread::current().id()`, without its reference counting.
pub(crate) fn this_thread() -> ThreadId {
    thread_local!(static ID: ThreadId = thread::current().id());
    ID.with(|id| *id)
}

impl Mailbox {
    pub(crate) fn new(id: StreamId, Origin { dialled, nodelay }: Origin, host: &Host<Nic>) -> Self {
        let (local, peer) = host.addresses(id);
        let exchange = Exchange {
            outgoing: Writer::default(),
            incoming: Reader::default(),
            rested: None,
            moved: 0,
            status: host.status(id),
            shut_down: false,
            resets: !dialled,
            stopped: None,
            reader: None,
            writer: None,
            queued: false,
            writer_thread: None,
        };
        Self { id, local, peer, dialled, nodelay: nodelay.into(), exchange: Mutex::new(exchange) }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Exchange> {
        lock(&self.exchange)
    }

    /// Trades extents and news with the stack, and wakes the halves that can now go on.
    pub(crate) fn serve(&self, now: Instant, host: &mut Host<Nic>) {
        let mut exchange = self.lock();
        exchange.queued = false;
        let limit = exchange.outgoing.written() + exchange.outgoing.room();
        let in_loop = exchange.writer_thread == Some(this_thread());
        host.submit(self.id, &mut exchange.outgoing, in_loop);
        if exchange.shut_down && !exchange.resets {
            host.shutdown(self.id);
        }
        if let Some(reading) = exchange.rested.as_mut().filter(|reading| !reading.spent.is_empty())
        {
            host.restock(&mut reading.spent, 0);
        }
        let unread = exchange.incoming.len();
        host.collect(now, self.id, &mut exchange.incoming);
        let status = host.status(self.id);
        let before = mem::replace(&mut exchange.status, status);
        exchange.moved +=
            exchange.incoming.len() - unread + status.written.saturating_sub(before.written);

        let failed = status.error.is_some();
        let readable = failed || status.receive_finished || !exchange.incoming.is_empty();
        let more_room = exchange.outgoing.written() + exchange.outgoing.room() > limit;
        let drained =
            status.acknowledged > before.acknowledged && status.acknowledged == status.written;
        let writable = failed || more_room || drained || status.state != before.state;
        let wakers = [exchange.reader.take_if(|_| readable), exchange.writer.take_if(|_| writable)];
        drop(exchange);
        wakers.into_iter().flatten().for_each(Waker::wake);
    }

    /// Hands the last bytes to the stack, and lets go of the stream there.
    pub(crate) fn close(&self, now: Instant, host: &mut Host<Nic>) {
        self.serve(now, host);
        if self.lock().resets {
            host.abort(self.id);
        }
        host.release(now, self.id);
    }

    /// Frees the queues' memory unless the stream has had use for it since the last time. Returns
    /// whether it has moved any bytes.
    pub(crate) fn trim(&self) -> bool {
        let mut exchange = self.lock();
        let moved = mem::take(&mut exchange.moved);
        if moved == 0 || exchange.capacity() > SHORT_QUEUES + (moved / BYTES_PER_EXTENT) as usize {
            exchange.outgoing.shrink();
            exchange.incoming.shrink();
            exchange.rested = None;
        }
        moved > 0
    }

    pub(crate) fn stop(&self, reason: &Stopped) {
        let mut exchange = self.lock();
        exchange.stopped = Some(reason.clone());
        let wakers = [exchange.reader.take(), exchange.writer.take()];
        drop(exchange);
        wakers.into_iter().flatten().for_each(Waker::wake);
    }

    pub(crate) fn discard(&self, spares: &mut Spares<Frame>) {
        let mut exchange = self.lock();
        exchange.outgoing.discard(spares);
        exchange.incoming.discard(spares);
    }
}

/// The application's hold on a connection. Dropping it closes the connection.
pub(crate) struct Attachment {
    pub mailbox: Arc<Mailbox>,
    pub inbox: Arc<Inbox>,
}

impl Attachment {
    pub(crate) fn new(mailbox: Arc<Mailbox>, inbox: Arc<Inbox>) -> Self {
        Self { mailbox, inbox }
    }

    /// Puts the mailbox on the ready list if `enqueue` said to.
    pub(crate) fn notify(&self, enqueue: bool) {
        self.report(enqueue, &mut Spares::default());
    }

    /// Gives buffers back, and puts the mailbox on the ready list if `enqueue` said to.
    pub(crate) fn report(&self, enqueue: bool, spares: &mut Spares<Frame>) {
        if enqueue || !spares.is_empty() {
            self.inbox.update(|inbox| {
                inbox.depot.append(spares);
                inbox.ready.extend(enqueue.then(|| self.mailbox.clone()));
            });
        }
    }

    pub(crate) fn is_served_by(&self, inbox: &Arc<Inbox>) -> bool {
        Arc::ptr_eq(&self.inbox, inbox)
    }

    /// Has the engine do something to the connection.
    pub(crate) fn post(
        &self,
        action: impl FnOnce(&mut Host<Nic>, StreamId) + Send + 'static,
    ) -> io::Result<()> {
        let mailbox = self.mailbox.clone();
        self.inbox.post(move |core, now| {
            if core.is_attached(&mailbox) {
                action(&mut core.host, mailbox.id);
                mailbox.serve(now, &mut core.host);
            }
        })
    }

    /// Has the engine answer a question about the connection.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        question: fn(&Host<Nic>, StreamId) -> T,
    ) -> io::Result<T> {
        let (mailbox, inbox) = (self.mailbox.clone(), self.inbox.clone());
        let answer = move |core: &mut Core, _| match core.is_attached(&mailbox) {
            true => Ok(question(&core.host, mailbox.id)),
            false => Err(inbox.why_stopped()),
        };
        self.inbox.ask(answer).await
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let mailbox = self.mailbox.clone();
        // A stopped engine has let go of its connections already.
        let _ = self.inbox.post(move |core, now| core.release(now, &mailbox));
    }
}
