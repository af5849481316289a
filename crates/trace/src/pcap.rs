//! Packet captures for Wireshark and tcpdump.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use longhaul_stack::Instant;
use pcap_file::pcap::{self, PcapHeader, PcapPacket, PcapTsResolution, PcapWriteError};
use pcap_file::{DataLink, Endianness};

use crate::headers;

/// Writes Ethernet frames to a pcap file with nanosecond times. It buffers its output.
#[derive(Debug)]
pub struct PcapWriter<W: Write> {
    output: pcap::PcapWriter<BufWriter<W>>,
    origin: Duration,
}

impl PcapWriter<File> {
    /// Starts a capture in a file that only its owner can read (mode 0600), even if it existed.
    /// A pipe or a device keeps its mode. See [`new`](Self::new) for the other arguments.
    pub fn create(path: impl AsRef<Path>, snap_length: u32, origin: Duration) -> io::Result<Self> {
        Self::new(create_private(path.as_ref())?, snap_length, origin)
    }
}

impl<W: Write> PcapWriter<W> {
    /// Headers and no payload. There is room for Ethernet with a VLAN tag, IPv6, and TCP with all
    /// its options.
    pub const HEADERS: u32 = 128;
    /// All of any frame, with its payload.
    pub const WHOLE_FRAMES: u32 = 262_144;

    /// Starts a capture that keeps at most `snap_length` bytes of each frame. Up to
    /// [`HEADERS`](Self::HEADERS), a frame is also cut where its headers end: only a greater
    /// length asks for payload.
    ///
    /// `origin` is the time from 1970 to [`Instant::ZERO`]: zero in a simulation, so that its
    /// captures repeat.
    pub fn new(output: W, snap_length: u32, origin: Duration) -> io::Result<Self> {
        let header = PcapHeader {
            snaplen: snap_length.clamp(1, Self::WHOLE_FRAMES),
            datalink: DataLink::ETHERNET,
            ts_resolution: PcapTsResolution::NanoSecond,
            endianness: Endianness::Little,
            ..PcapHeader::default()
        };
        let output = BufWriter::with_capacity(1 << 16, output);
        let mut output = pcap::PcapWriter::with_header(output, header).map_err(io_error)?;
        output.flush().map_err(io_error)?;
        Ok(Self { output, origin })
    }

    /// Adds a frame that was sent or received at `time`.
    pub fn record(&mut self, time: Instant, frame: &[u8]) -> io::Result<()> {
        self.record_start(time, frame, frame.len())
    }

    /// Adds a frame of `length` bytes of which only the `start` is at hand.
    pub fn record_start(&mut self, time: Instant, start: &[u8], length: usize) -> io::Result<()> {
        let snap_length = self.output.snaplen();
        let end = if snap_length > Self::HEADERS { start.len() } else { headers::length(start) };
        let kept = &start[..end.min(snap_length as usize)];
        let length = u32::try_from(length.max(start.len())).map_err(io::Error::other)?;
        let time = self.origin.saturating_add(Duration::from_nanos(time.as_nanos()));
        let packet = PcapPacket::new(time, length, kept).map_err(io::Error::other)?;
        self.output.write_packet(&packet).map(drop).map_err(io_error)
    }

    /// Writes out what is buffered.
    pub fn flush(&mut self) -> io::Result<()> {
        self.output.flush().map_err(io_error)
    }

    /// Writes out what is buffered and gives the output back. Dropping does so too, but hides an
    /// error.
    pub fn finish(mut self) -> io::Result<W> {
        self.flush()?;
        self.output.into_inner().into_inner().map_err(io::IntoInnerError::into_error)
    }
}

#[cfg(unix)]
fn create_private(path: &Path) -> io::Result<File> {
    use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};

    // An old file is emptied last, so that it survives a refusal.
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    if file.metadata()?.is_file() {
        file.set_permissions(PermissionsExt::from_mode(0o600)).map_err(|error| {
            let cure = "capture to a new file, on a file system that has modes";
            io::Error::new(error.kind(), format!("cannot make it private: {error}; {cure}"))
        })?;
        file.set_len(0)?;
    }
    Ok(file)
}

#[cfg(not(unix))]
fn create_private(path: &Path) -> io::Result<File> {
    File::create(path)
}

/// Users need to hear that the disk is full, not which field was being written.
fn io_error(error: PcapWriteError) -> io::Error {
    match error {
        PcapWriteError::Io(error) | PcapWriteError::FieldWriteFailed(_, error) => error,
        other => io::Error::other(other),
    }
}

#[cfg(test)]
mod tests;
