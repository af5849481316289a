//! The slow path: frames that are not plain, intact TCP segments.

use super::demux::{SubflowId, Tuple};
use super::{Host, SocketError, limits};
use crate::wire::extensions::{self, Outcome};
use crate::wire::{self, Endpoints, Merged, Rejection, vlan};
use crate::{Device, Instant, State};

/// A handshake fails once this many answers have come with unfinished checksums.
const UNFINISHED_ANSWERS: u8 = 2;

impl<D: Device> Host<D> {
    /// Handles a frame on its own. One that merely has a priority tag or extension headers is
    /// taken without them.
    #[cold]
    pub(super) fn handle_frame(&mut self, now: Instant, frame: &mut [u8]) {
        let outcome = match wire::parse_tcp(frame) {
            Ok(parsed) => {
                return self.handle_merged(now, Merged::begin(&parsed, frame, 0, &self.pool));
            }
            Err(Rejection::OtherProtocol) => self.handle_other_protocol(now, frame),
            Err(rejection) => Err(rejection),
        };
        let Err(rejection) = outcome else { return };
        match rejection {
            Rejection::OtherProtocol => self.link.stats.ignored += 1,
            Rejection::Fragment => {
                if limits::count(&mut self.link.stats.fragments) {
                    tracing::warn!(total = self.link.stats.fragments, "dropping IP fragments");
                }
            }
            Rejection::Malformed => self.link.stats.malformed += 1,
            Rejection::BadChecksum { endpoints, ack, unfinished } => {
                self.link.stats.bad_checksums += 1;
                self.attribute_bad_checksum(&endpoints, ack, unfinished);
            }
        }
    }

    fn handle_other_protocol(&mut self, now: Instant, frame: &mut [u8]) -> Result<(), Rejection> {
        if vlan::id(frame).is_some() {
            match vlan::strip(frame, 0) {
                Some(untagged) => self.handle_frame(now, untagged),
                None => self.link.stats.other_vlans += 1,
            }
            return Ok(());
        }
        match extensions::strip(frame)? {
            Outcome::Removed(len) => self.handle_frame(now, &mut frame[..len]),
            Outcome::Refused => self.link.stats.extension_headers_refused += 1,
            Outcome::Absent => self.handle_control(now, wire::control::parse(frame)?, frame),
        }
        Ok(())
    }

    /// Remembers whom a damaged segment was for, so that a failure can name its cause.
    fn attribute_bad_checksum(&mut self, endpoints: &Endpoints, ack: u32, unfinished: bool) {
        if unfinished && limits::count(&mut self.link.stats.unfinished_checksums) {
            let cause = SocketError::BadChecksums { peer: endpoints.source.ip() };
            tracing::warn!(total = self.link.stats.unfinished_checksums, "{cause}");
        }
        let Some(index) = self.demux.find(&Tuple::of_incoming(endpoints)).map(SubflowId::stream)
        else {
            return;
        };
        let stream = self.streams.touch(index);
        stream.extras.get_or_insert_default().bad_checksums += 1;
        stream.bad_checksums_in_a_row = stream.bad_checksums_in_a_row.saturating_add(1);
        // Only one who has seen our SYN can end the handshake this way.
        if unfinished
            && stream.connection.state() == State::SynSent
            && ack == stream.initial_sequence.wrapping_add(1)
            && stream.bad_checksums_in_a_row >= UNFINISHED_ANSWERS
        {
            stream.fail(stream.checksum_error());
        }
    }
}
