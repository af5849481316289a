//! Writing and reading as the sockets do, through queues outside the host.

use longhaul_stack::{Device, Host, Instant, Queue, StreamId};

/// One end's queues.
#[derive(Default)]
pub struct Detached {
    outgoing: Queue,
    incoming: Queue,
}

impl Detached {
    /// Writes some of `data`; nothing only if there is no room.
    pub fn write(&mut self, host: &mut Host<impl Device>, id: StreamId, data: &[u8]) -> usize {
        let status = host.status(id);
        let len = status.room(status.written, host.pool()).min(data.len() as u64) as usize;
        let mut rest = &data[..len];
        while !rest.is_empty() {
            let mut chunk = host.pool().take(rest.len());
            rest = &rest[chunk.fill_from(rest)..];
            self.outgoing.push(chunk);
        }
        host.submit(id, &mut self.outgoing);
        len
    }

    /// Reads into `target`; nothing only if there is nothing to read.
    pub fn read(
        &mut self,
        now: Instant,
        host: &mut Host<impl Device>,
        id: StreamId,
        mut target: &mut [u8],
    ) -> usize {
        host.collect(id, &mut self.incoming);
        let copy = |slice| std::io::Write::write(&mut target, slice).unwrap();
        let len: usize = self.incoming.slices().map(copy).sum();
        self.incoming.advance(len as u64);
        host.note_read(now, id, len as u64);
        len
    }

    /// Bytes that have left the host and are not read yet.
    pub fn held(&self) -> usize {
        self.incoming.len() as usize
    }
}
