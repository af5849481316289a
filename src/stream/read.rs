use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, io, mem};

use longhaul_stack::Chunk;
use tokio::io::{AsyncBufRead, AsyncRead, ReadBuf};
use tokio::task::coop;

use super::Socket;

/// The reading half of a [`TcpStream`](super::TcpStream).
///
/// As an [`AsyncBufRead`] it exposes the receive buffer itself, which saves a copy.
pub struct ReadHalf {
    /// What is read next, without a lock. It is never empty.
    chunk: Option<Chunk>,
    /// How much of it has been read.
    read: u64,
    pub(super) socket: Arc<Socket>,
}

impl ReadHalf {
    pub(super) fn new(socket: Arc<Socket>) -> Self {
        Self { chunk: None, read: 0, socket }
    }

    /// Waits for data and copies some of it, leaving it to be read. Cancel-safe.
    pub async fn peek(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        poll_fn(|context| self.poll_data(context)).await?;
        let (exchange, mut rest) = (self.socket.attachment.mailbox.lock(), buffer);
        let slices = [self.buffered()].into_iter().chain(exchange.incoming.slices());
        slices.map(|slice| io::Write::write(&mut rest, slice)).sum()
    }

    /// Ready once there is data, or there never will be.
    pub(super) fn poll_data(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let (budget, mut outcome) = (ready!(coop::poll_proceed(context)), Ok(()));
        if self.chunk.is_none() {
            let mut exchange = self.socket.attachment.mailbox.lock();
            self.chunk = exchange.incoming.pop();
            if self.chunk.is_none() && !exchange.status.receive_finished {
                outcome = exchange.check();
                if outcome.is_ok() {
                    exchange.reader = Some(context.waker().clone());
                    return Poll::Pending;
                }
            }
        }
        // An error counts too, or a task that retries would never yield.
        budget.made_progress();
        Poll::Ready(outcome)
    }

    pub(super) fn buffered(&self) -> &[u8] {
        self.chunk.as_deref().unwrap_or_default()
    }

    /// At the end of a chunk, takes the next and has the engine open the window.
    fn advance(&mut self, length: usize) {
        let Some(chunk) = &mut self.chunk else { return };
        self.read += length.min(chunk.len()) as u64;
        chunk.advance(length);
        if chunk.is_empty() {
            self.chunk = None;
            let attachment = &self.socket.attachment;
            let mut exchange = attachment.mailbox.lock();
            exchange.read += mem::take(&mut self.read);
            self.chunk = exchange.incoming.pop();
            attachment.notify(exchange);
        }
    }
}

impl AsyncRead for ReadHalf {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if buffer.remaining() > 0 {
            ready!(self.poll_data(context))?;
        }
        while let length @ 1.. = self.buffered().len().min(buffer.remaining()) {
            buffer.put_slice(&self.buffered()[..length]);
            self.advance(length);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncBufRead for ReadHalf {
    fn poll_fill_buf(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let half = self.get_mut();
        ready!(half.poll_data(context))?;
        Poll::Ready(Ok(half.buffered()))
    }

    fn consume(self: Pin<&mut Self>, length: usize) {
        self.get_mut().advance(length);
    }
}

impl fmt::Debug for ReadHalf {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "ReadHalf({:?})", self.socket)
    }
}
