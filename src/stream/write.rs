use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use longhaul_stack::{Spares, Status, Writer};
use tokio::io::AsyncWrite;
use tokio::task::coop;

use super::Socket;
use super::mailbox::{Exchange, this_thread};
use crate::engine::Frame;

/// A write waits for this much room, if it can use it. Slivers cost a wake-up each, and go by way
/// of the heap.
const LEAST_ROOM: usize = 16 * 1024;

/// The lists that a write works with. Every write is handed over before it returns, so they are
/// empty between calls, and all the streams that a thread writes to share them.
#[derive(Default)]
struct Writing {
    writer: Writer<Frame>,
    spares: Spares<Frame>,
}

impl Writing {
    /// A write made from within another, or while the thread ends, gets lists of its own.
    fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static KEPT: Cell<Option<Box<Writing>>> = const { Cell::new(None) });
        let mut writing = KEPT.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let outcome = work(&mut writing);
        debug_assert!(writing.writer.is_empty() && writing.spares.is_empty());
        let _ = KEPT.try_with(|kept| kept.set(Some(writing)));
        outcome
    }
}

/// The writing half of a [`TcpStream`](super::TcpStream). Dropping it sends a FIN after the data.
pub struct WriteHalf {
    pub(super) socket: Arc<Socket>,
}

impl WriteHalf {
    pub(super) fn new(socket: Arc<Socket>) -> Self {
        Self { socket }
    }

    /// Writes up to `limit` bytes with no copy, by lending `fill` the frames that will be sent.
    ///
    /// Waits for room, then calls `fill` with one buffer after another, usually a segment long
    /// and full of zeros. `fill` returns how much it wrote, and is not called again once it
    /// leaves a buffer short. Returns the total. Cancel-safe.
    ///
    /// # Panics
    /// If `fill` claims more than it was lent.
    pub async fn write_with(
        &mut self,
        limit: usize,
        mut fill: impl FnMut(&mut [u8]) -> usize,
    ) -> io::Result<usize> {
        let mut lend = |writer: &mut Writer<Frame>, spares: &mut Spares<Frame>, room: usize| {
            let (mut total, mut filled_up) = (0, true);
            while filled_up && total < room {
                filled_up = false;
                total += writer.write_with(room - total, spares, |buffer| {
                    let length = fill(buffer);
                    filled_up = length == buffer.len();
                    length
                });
            }
            total
        };
        poll_fn(|context| self.poll_append(context, limit, &mut lend)).await
    }

    /// Sends a FIN after the data, and waits until the peer has acknowledged it all. Cancel-safe.
    pub async fn finish(&mut self) -> io::Result<()> {
        self.shut_down();
        poll_fn(|context| self.poll_status(context, |status| status.send_finished)).await
    }

    pub(super) fn written(&self) -> u64 {
        self.socket.attachment.mailbox.lock().outgoing.written()
    }

    pub(super) fn poll_status(
        &self,
        context: &mut Context<'_>,
        reached: fn(&Status) -> bool,
    ) -> Poll<io::Result<()>> {
        let mut exchange = self.socket.attachment.mailbox.lock();
        if reached(&exchange.status) {
            return Poll::Ready(Ok(()));
        }
        exchange.check()?;
        exchange.writer = Some(context.waker().clone());
        Poll::Pending
    }

    /// Waits for room and buffers, lets `append` write up to that much, and hands it over.
    fn poll_append(
        &mut self,
        context: &mut Context<'_>,
        wanted: usize,
        append: impl FnOnce(&mut Writer<Frame>, &mut Spares<Frame>, usize) -> usize,
    ) -> Poll<io::Result<usize>> {
        let budget = ready!(coop::poll_proceed(context));
        Writing::with(|writing| {
            let room = ready!(self.poll_room(context, writing, wanted))?;
            let room = ready!(self.poll_spares(context, writing, room));
            budget.made_progress();
            let written = append(&mut writing.writer, &mut writing.spares, room);
            Poll::Ready(self.hand_over(writing).map(|()| written))
        })
    }

    /// Also brings the writer to where this stream stands.
    fn poll_room(
        &self,
        context: &mut Context<'_>,
        Writing { writer, spares }: &mut Writing,
        wanted: usize,
    ) -> Poll<io::Result<usize>> {
        let mut exchange = self.socket.attachment.mailbox.lock();
        check_writable(&exchange)?;
        exchange.writer_thread = Some(this_thread());
        writer.hand_over(&mut exchange.outgoing, spares);
        let more_is_coming = exchange.status.acknowledged < writer.written();
        let least = if more_is_coming { LEAST_ROOM } else { 1 };
        if writer.room() < wanted.min(least) as u64 {
            exchange.writer = Some(context.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(Ok(writer.room().min(wanted as u64) as usize))
    }

    /// Takes buffers for up to `wanted` bytes, and says for how many.
    fn poll_spares(
        &self,
        context: &mut Context<'_>,
        Writing { writer, spares }: &mut Writing,
        wanted: usize,
    ) -> Poll<usize> {
        self.socket.attachment.inbox.update(|inbox| {
            match writer.take_spares(spares, &mut inbox.depot, wanted) {
                // Waiting one turn for more frames is cheaper than going by way of the heap.
                0 if wanted > 0 && inbox.has_more_frames => {
                    inbox.depot.append(spares);
                    inbox.starved.push(context.waker().clone());
                    Poll::Pending
                }
                0 => Poll::Ready(wanted),
                covered => Poll::Ready(covered),
            }
        })
    }

    /// Gives the engine what was written, and the buffers that were not needed.
    fn hand_over(&self, Writing { writer, spares }: &mut Writing) -> io::Result<()> {
        let attachment = &self.socket.attachment;
        let mut exchange = attachment.mailbox.lock();
        let (open, enqueue) = (exchange.check(), !writer.is_empty() && exchange.enqueue());
        match open {
            Ok(()) => writer.hand_over(&mut exchange.outgoing, spares),
            Err(_) => writer.discard(spares),
        }
        drop(exchange);
        attachment.report(enqueue, spares);
        open
    }

    fn shut_down(&mut self) {
        let attachment = &self.socket.attachment;
        let mut exchange = attachment.mailbox.lock();
        let enqueue = !exchange.shut_down && exchange.enqueue();
        exchange.shut_down = true;
        drop(exchange);
        attachment.notify(enqueue);
    }
}

fn check_writable(exchange: &Exchange) -> io::Result<()> {
    exchange.check()?;
    if exchange.shut_down {
        let message = "the stream has been shut down for writing";
        return Err(io::Error::new(io::ErrorKind::BrokenPipe, message));
    }
    Ok(())
}

impl AsyncWrite for WriteHalf {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let wanted = slices.iter().fold(0, |total: usize, slice| total.saturating_add(slice.len()));
        self.get_mut().poll_append(context, wanted, |writer, spares, room| {
            slices.iter().fold(0, |written, slice| {
                written + writer.write(&slice[..slice.len().min(room - written)], spares)
            })
        })
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// Does nothing: every write has already reached the engine.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Sends a FIN after the data. Like the kernel's, it does not wait; [`Self::finish`] does.
    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.shut_down();
        let exchange = self.socket.attachment.mailbox.lock();
        Poll::Ready(if exchange.status.send_finished { Ok(()) } else { exchange.check() })
    }
}

impl Drop for WriteHalf {
    fn drop(&mut self) {
        // The last half closes the stream, which may end it with a reset in place of the FIN.
        if Arc::strong_count(&self.socket) > 1 {
            self.shut_down();
        }
    }
}

impl fmt::Debug for WriteHalf {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "WriteHalf({:?})", self.socket)
    }
}
