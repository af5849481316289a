//! One end of a flow. It acts only on an event or on a timer of its own, so a lost wake-up stalls it.

use std::fmt;

use longhaul_stack::{Info, Instant, MptcpStatus, SocketError, Span, Status, StreamId};
use longhaul_testkit::Dice;

use crate::machine::TestHost;
use crate::plan::{Behaviour, Ending, Pace, Prompt};
use crate::stream::{Stream, content};

/// How an application came to release its stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    /// It wrote everything, and read everything.
    Complete,
    /// It wrote everything.
    Dropped,
    Aborted,
    Failed(SocketError),
    /// Nothing happened any more.
    Stalled,
}

pub(crate) struct Application {
    pub(crate) behaviour: Behaviour,
    outgoing: &'static [u8],
    incoming: &'static [u8],
    stream: Option<Stream>,
    pub(crate) written: u64,
    pub(crate) read: u64,
    /// It has ended its stream, by a shutdown or by letting go.
    pub(crate) has_ended: bool,
    pub(crate) saw_end: bool,
    pub(crate) was_established: bool,
    /// Bytes that had arrived and were unread when it released the stream.
    pub(crate) left_unread: u64,
    /// When it last did anything, or will by itself.
    pub(crate) active_at: Instant,
    writes_at: Instant,
    reads_at: Instant,
    aborts_at: Instant,
    /// How and when it released the stream, and the connection then.
    pub(crate) outcome: Option<(Outcome, Instant, Box<Info>)>,
}

impl Application {
    pub(crate) fn new(flow: usize, side: usize, behaviours: &[Behaviour; 2]) -> Self {
        let stream_of = |side: usize| &content(flow, side)[..behaviours[side].len as usize];
        Self {
            behaviour: behaviours[side],
            outgoing: stream_of(side),
            incoming: stream_of(1 - side),
            stream: None,
            written: 0,
            read: 0,
            has_ended: false,
            saw_end: false,
            was_established: false,
            left_unread: 0,
            active_at: Instant::ZERO,
            writes_at: Instant::ZERO,
            reads_at: Instant::ZERO,
            aborts_at: Instant::NEVER,
            outcome: None,
        }
    }

    pub(crate) fn start(&mut self, now: Instant, id: StreamId) {
        (self.stream, self.active_at) = (Some(Stream::new(id)), now);
        if let Ending::Abort(after) = self.behaviour.ending {
            self.aborts_at = now + after;
        }
    }

    pub(crate) fn has_started(&self) -> bool {
        self.is_running() || self.outcome.is_some()
    }

    pub(crate) fn is_running(&self) -> bool {
        self.stream.is_some()
    }

    pub(crate) fn outcome(&self) -> Option<Outcome> {
        self.outcome.as_ref().map(|(outcome, ..)| *outcome)
    }

    pub(crate) fn let_go_at(&self) -> Instant {
        self.outcome.as_ref().map_or(Instant::NEVER, |(_, at, _)| *at)
    }

    pub(crate) fn fell_back(&self) -> bool {
        self.outcome
            .as_ref()
            .is_some_and(|(.., info)| matches!(info.mptcp, MptcpStatus::FellBack(_)))
    }

    pub(crate) fn dropped_unread_data(&self) -> bool {
        self.outcome() == Some(Outcome::Dropped) && self.left_unread > 0
    }

    /// Does what it can, and returns when it wants to run again without an event.
    pub(crate) fn run(&mut self, now: Instant, host: &mut TestHost, dice: &mut Dice) -> Instant {
        let Some(id) = self.stream.as_ref().map(|stream| stream.id) else { return Instant::NEVER };
        if now >= self.aborts_at {
            host.abort(id);
            self.finish(now, host, Outcome::Aborted);
            return Instant::NEVER;
        }
        let status = host.status(id);
        self.was_established |= !status.state.is_opening() && status.error.is_none();
        self.read(now, host, dice);
        if status.error.is_none() && !status.state.is_opening() {
            self.write(now, host, dice);
        }
        if let Some(outcome) = self.conclude(host.status(id)) {
            self.finish(now, host, outcome);
            return Instant::NEVER;
        }
        let timers = [self.reads_at, self.writes_at, self.aborts_at];
        timers.into_iter().filter(|at| *at > now).min().unwrap_or(Instant::NEVER)
    }

    pub(crate) fn check_that_it_was_woken(&self, now: Instant, host: &TestHost) {
        if let Some(stream) = self.stream.as_ref().filter(|_| now >= self.reads_at) {
            let status = host.status(stream.id);
            let has_news = status.readable > 0 || status.receive_finished != self.saw_end;
            assert!(!has_news && status.error.is_none(), "no event told of {status:?}");
        }
    }

    pub(crate) fn finish(&mut self, now: Instant, host: &mut TestHost, outcome: Outcome) {
        if let Some(stream) = self.stream.take() {
            self.outcome = Some((outcome, now, Box::new(host.info(stream.id))));
            self.left_unread = host.status(stream.id).readable + stream.held() as u64;
            self.has_ended |= matches!(outcome, Outcome::Complete | Outcome::Dropped);
            self.active_at = now;
            if outcome == Outcome::Stalled {
                host.abort(stream.id);
            }
            stream.release(now, host);
        }
    }

    fn read(&mut self, now: Instant, host: &mut TestHost, dice: &mut Dice) {
        let (Some(stream), pace) = (&mut self.stream, self.behaviour.reads) else { return };
        while now >= self.reads_at && !self.saw_end {
            if let Some((_, span)) = self.behaviour.stall.take_if(|(at, _)| self.read >= *at) {
                (self.reads_at, self.active_at) = (now + span, now + span);
                continue;
            }
            let expected = &self.incoming[self.read as usize..];
            let len = stream.read(now, host, pace.style, pace.call(dice), expected);
            if len == 0 {
                self.saw_end = host.status(stream.id).receive_finished;
                return;
            }
            self.read += len as u64;
            (self.reads_at, self.active_at) = (now + pace.rest(dice), now);
        }
    }

    fn write(&mut self, now: Instant, host: &mut TestHost, dice: &mut Dice) {
        let (Some(stream), pace) = (&mut self.stream, self.behaviour.writes) else { return };
        let len = self.behaviour.len;
        let allowed = match self.behaviour.prompt {
            Prompt::EachByte if !self.saw_end => self.read.min(len),
            Prompt::EndOfStream if !self.saw_end => 0,
            _ => len,
        };
        while now >= self.writes_at && self.written < allowed {
            let data = &self.outgoing[self.written as usize..allowed as usize];
            match stream.write(host, pace.style, &data[..data.len().min(pace.call(dice))]) {
                0 => return,
                len => self.written += len as u64,
            }
            (self.writes_at, self.active_at) = (now + pace.rest(dice), self.active_at.max(now));
        }
        // Letting go ends the stream too.
        let lets_go = self.behaviour.ending == Ending::Drop
            || (self.behaviour.ending == Ending::Close && self.saw_end);
        if self.written == len && !self.has_ended && !lets_go {
            host.shutdown(stream.id);
            self.has_ended = true;
        }
    }

    fn conclude(&mut self, status: Status) -> Option<Outcome> {
        let has_unread = status.readable > 0 || self.stream.as_ref()?.held() > 0;
        if let Some(error) = status.error {
            self.saw_end |= status.receive_finished && !has_unread;
            return (!has_unread).then_some(Outcome::Failed(error));
        }
        assert_eq!(status.written, self.written);
        match self.behaviour.ending {
            _ if self.written < self.behaviour.len || status.state.is_opening() => None,
            Ending::Drop => Some(Outcome::Dropped),
            Ending::Close => self.saw_end.then_some(Outcome::Complete),
            _ => (self.saw_end && status.send_finished).then_some(Outcome::Complete),
        }
    }
}

impl Pace {
    fn call(&self, dice: &mut Dice) -> usize {
        1 + dice.below(self.largest_call) as usize
    }

    fn rest(&self, dice: &mut Dice) -> Span {
        Span::from_nanos(dice.below(self.pause.as_nanos() + 1))
    }
}

impl fmt::Display for Application {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { written, read, has_ended, saw_end, .. } = self;
        write!(formatter, "wrote {written} of {} (ended: {has_ended}), ", self.outgoing.len())?;
        write!(formatter, "read {read} of {} (ended: {saw_end}), ", self.incoming.len())?;
        match &self.outcome {
            Some((outcome, at, info)) => {
                let (at, ending) = (at.as_secs_f64(), self.behaviour.ending);
                write!(formatter, "{ending:?}: {outcome:?} at {at:.6} s, {:?}", info.mptcp)
            }
            None => formatter.write_str("never had the connection"),
        }
    }
}
