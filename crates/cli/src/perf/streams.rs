//! Moves a test's data, and counts it.

use std::future::{pending, poll_fn};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncWriteExt, ReadBuf};
use tokio::time::sleep;

use super::control::fill_at_random;
use super::record::{Record, Role};
use super::socket::Socket;

/// The data connections, which one task serves in turn.
pub(super) struct Streams<S> {
    pub sockets: Vec<S>,
    pub totals: Vec<u64>,
    block: Vec<u8>,
    sending: bool,
    /// Bytes still to move, over all sockets.
    left: u64,
    /// If each socket must carry whole blocks, how many are not begun.
    blocks_left: Option<u64>,
    turn: usize,
    /// The bytes moved and the bytes acknowledged, as of the last check.
    checked: (u64, u64),
}

impl<S: Socket> Streams<S> {
    pub(super) fn new() -> Self {
        Self {
            sockets: Vec::new(),
            totals: Vec::new(),
            block: Vec::new(),
            sending: false,
            left: 0,
            blocks_left: None,
            turn: 0,
            checked: (0, 0),
        }
    }

    pub(super) fn prepare(&mut self, record: &Record) -> Result<()> {
        self.sending = record.is_sender();
        // iperf3 sends whole blocks, and so more than it was asked to: a server takes it all.
        let is_limited = self.sending || record.role != Role::Server;
        self.left = record.parameters.bytes.filter(|_| is_limited).unwrap_or(u64::MAX);
        if self.sending && record.parameters.whole_blocks {
            let block = record.parameters.block as u64;
            let blocks = self.left.div_ceil(block);
            (self.blocks_left, self.left) = (Some(blocks), blocks.saturating_mul(block));
        }
        self.block = vec![0; record.parameters.block];
        // Random, so that nothing on the path can compress it.
        fill_at_random(&mut self.block)
    }

    /// Moves the data. If `ends`, it returns once all of it has arrived. Cancel-safe.
    pub(super) async fn pump(&mut self, ends: bool) -> io::Result<()> {
        poll_fn(|context| self.poll_pump(context)).await?;
        if !ends {
            pending::<()>().await;
        }
        // Otherwise a short test would time only how fast a buffer fills.
        for (socket, total) in self.sockets.iter().zip(&self.totals).filter(|_| self.sending) {
            while socket.inspect().await.is_some_and(|info| info.bytes_acknowledged < *total) {
                sleep(Duration::from_millis(1)).await;
            }
        }
        Ok(())
    }

    /// Ends what we send. iperf3 waits for the rest of a block, and meanwhile hears nothing else.
    pub(super) async fn finish(&mut self) {
        for socket in self.sockets.iter_mut().filter(|_| self.sending) {
            // The peer may have closed it already.
            let _ = socket.shutdown().await;
        }
    }

    /// Keeps reading after the count has closed, or the sender could block and never answer.
    pub(super) async fn drain<T>(&mut self) -> T {
        if !self.sending {
            self.left = u64::MAX;
            let _ = poll_fn(|context| self.poll_pump(context)).await;
        }
        pending().await
    }

    fn poll_pump(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let (count, mut waiting) = (self.sockets.len(), 0);
        let mut index = self.turn;
        while self.left > 0 {
            if waiting == count {
                return Poll::Pending;
            }
            index = (index + 1) % count;
            match self.poll_block(context, index)? {
                Poll::Ready(0) => return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into())),
                Poll::Ready(length) => {
                    self.totals[index] += length as u64;
                    self.left -= length as u64;
                    (self.turn, waiting) = (index, 0);
                }
                Poll::Pending => waiting += 1,
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_block(&mut self, context: &mut Context<'_>, index: usize) -> Poll<io::Result<usize>> {
        if let Some(blocks_left) = &mut self.blocks_left {
            let offset = (self.totals[index] % self.block.len() as u64) as usize;
            if offset == 0 && *blocks_left == 0 {
                // What is left belongs to other sockets, which will wake the task.
                return Poll::Pending;
            }
            let socket = Pin::new(&mut self.sockets[index]);
            let written = ready!(socket.poll_write(context, &self.block[offset..]));
            *blocks_left -= u64::from(offset == 0);
            return Poll::Ready(written);
        }
        let length = self.left.min(self.block.len() as u64) as usize;
        let (socket, block) = (Pin::new(&mut self.sockets[index]), &mut self.block[..length]);
        if self.sending {
            return socket.poll_write(context, block);
        }
        let mut buffer = ReadBuf::new(block);
        ready!(socket.poll_read(context, &mut buffer))?;
        Poll::Ready(Ok(buffer.filled().len()))
    }

    /// Whether data has moved since the last call, even if it had all been written by then.
    pub(super) async fn has_moved(&mut self) -> bool {
        let mut counts = (self.totals.iter().sum(), self.checked.1);
        if counts == self.checked {
            counts.1 = 0;
            for socket in &self.sockets {
                counts.1 += socket.inspect().await.map_or(0, |info| info.bytes_acknowledged);
            }
        }
        std::mem::replace(&mut self.checked, counts) != counts
    }
}
