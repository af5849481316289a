//! A trace of any length, reduced to what a plot can show.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::BufRead;

use longhaul_stack::{Instant, Span, State, TraceSample};
use longhaul_trace::{ReadError, Record, TraceReader};
use rangemap::RangeInclusiveSet;

use super::chart::shortened;
use super::{MOST_LINES, MOST_ROWS};

/// A trace is cut into between half this many slices of time and this many.
const SLICES: u64 = 1200;
/// What the open connections that are not among the leaders share, in case they catch up.
const SPARE_SLICES: u64 = 100_000;
/// The fewest slices that are added between two prunings.
const LEAST_GROWTH: usize = 4096;
/// In characters.
const LONGEST_NAME: usize = 200;

/// The connections of a trace that are open, or among those that moved the most data.
pub(super) struct History {
    pub(super) connections: BTreeMap<u64, Connection>,
    /// How many connections have samples, forgotten ones included.
    pub(super) count: u64,
    pub(super) origin: Instant,
    pub(super) length: Span,
    pub(super) is_truncated: bool,
    slice_length: Span,
    /// Connections are numbered in order, so these are a few ranges.
    sampled: RangeInclusiveSet<u64>,
    /// How many more slices fit before the next pruning.
    room: usize,
}

#[derive(Default)]
pub(super) struct Connection {
    pub(super) name: Option<String>,
    pub(super) first: Option<TraceSample>,
    pub(super) least_rtt: Option<Span>,
    pub(super) slices: Vec<Slice>,
}

#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub(super) last: TraceSample,
    /// Both extremes are kept, with their times, so that a sawtooth keeps its teeth.
    pub(super) least_window: (u64, Instant),
    pub(super) most_window: (u64, Instant),
    pub(super) most_holes: usize,
    pub(super) rtt: Mean,
    pub(super) processing: Mean,
}

/// A mean of times, in seconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Mean {
    sum: f64,
    count: u64,
}

impl History {
    pub(super) fn read(input: impl BufRead) -> Result<Self, ReadError> {
        let mut reader = TraceReader::new(input)?;
        let mut history = Self {
            connections: BTreeMap::new(),
            count: 0,
            origin: Instant::NEVER,
            length: Span::ZERO,
            is_truncated: false,
            slice_length: Span::from_nanos(1),
            sampled: RangeInclusiveSet::new(),
            room: LEAST_GROWTH,
        };
        while let Some(record) = reader.next() {
            match record? {
                Record::Name(id, name) => history.name(id, &name),
                Record::Sample(id, sample) => {
                    let before = history.connections.get(&id).and_then(Connection::last);
                    if before.is_some_and(|before| before.time > sample.time) {
                        return Err(ReadError::Unsorted { line: reader.line(), connection: id });
                    }
                    history.add(id, sample);
                }
                _ => {}
            }
        }
        history.is_truncated = reader.is_truncated();
        Ok(history)
    }

    fn name(&mut self, id: u64, name: &str) {
        let is_forgotten = self.sampled.contains(&id) && !self.connections.contains_key(&id);
        if !is_forgotten {
            self.connections.entry(id).or_default().name = Some(shortened(name, LONGEST_NAME));
        }
    }

    fn add(&mut self, id: u64, sample: TraceSample) {
        let end = if self.count == 0 { sample.time } else { self.origin + self.length };
        self.origin = self.origin.min(sample.time);
        self.length = end.max(sample.time) - self.origin;
        while self.length / SLICES > self.slice_length {
            self.slice_length = self.slice_length * 2;
            self.connections.values_mut().for_each(|known| known.reslice(self.slice_length));
        }
        let connection = self.connections.entry(id).or_default();
        if connection.first.is_none() {
            connection.first = Some(sample);
            connection.slices.reserve_exact(1);
            self.count += u64::from(!self.sampled.contains(&id));
            self.sampled.insert(id..=id);
        }
        connection.least_rtt = connection.least_rtt.into_iter().chain(sample.rtt).min();
        let before = connection.slices.len();
        connection.push(Slice::of(sample), self.slice_length);
        self.room -= connection.slices.len() - before;
        if self.room == 0 {
            self.prune();
        }
    }

    /// A closed connection can only fall in rank, so what the report won't show of it can go.
    fn prune(&mut self) {
        let mut ranking: Vec<_> = (self.connections.iter())
            .filter_map(|(&id, connection)| Some((Reverse(bytes(connection.last()?)), id)))
            .collect();
        ranking.sort_unstable();
        let open = self.connections.values().filter(|connection| connection.is_open()).count();
        let share = (SPARE_SLICES / open.max(1) as u64).max(2);
        for (rank, (_, id)) in ranking.into_iter().enumerate().skip(MOST_LINES) {
            let Some(connection) = self.connections.get_mut(&id) else { continue };
            if connection.is_open() {
                connection.thin(share);
            } else if rank < MOST_ROWS {
                connection.reslice(Span::from_nanos(u64::MAX));
            } else {
                self.connections.remove(&id);
            }
        }
        // In proportion to what is held, so that pruning costs a constant for each sample.
        let held: usize = self.connections.values().map(|known| known.slices.len().max(1)).sum();
        self.room = (held / 2).max(LEAST_GROWTH);
    }
}

/// The data that a connection has moved, in either direction.
pub(super) fn bytes(sample: &TraceSample) -> u64 {
    sample.bytes_acknowledged.saturating_add(sample.bytes_received)
}

impl Connection {
    pub(super) fn last(&self) -> Option<&TraceSample> {
        self.slices.last().map(|slice| &slice.last)
    }

    fn is_open(&self) -> bool {
        self.last().is_some_and(|last| !matches!(last.state, State::TimeWait | State::Closed))
    }

    /// Leaves about `most` slices.
    fn thin(&mut self, most: u64) {
        if let (Some(first), Some(last)) = (&self.first, self.last())
            && self.slices.len() as u64 > most
        {
            let nanos = ((last.time - first.time) / most).as_nanos();
            self.reslice(Span::from_nanos(nanos.checked_next_power_of_two().unwrap_or(nanos)));
        }
    }

    fn reslice(&mut self, slice_length: Span) {
        for slice in std::mem::take(&mut self.slices) {
            self.push(slice, slice_length);
        }
        self.slices.shrink_to_fit();
    }

    fn push(&mut self, slice: Slice, slice_length: Span) {
        let index = |slice: &Slice| slice.last.time.as_nanos() / slice_length.as_nanos();
        match self.slices.last_mut() {
            Some(last) if index(last) >= index(&slice) => last.absorb(slice),
            _ => self.slices.push(slice),
        }
    }
}

impl Slice {
    fn of(sample: TraceSample) -> Self {
        let window = (sample.window, sample.time);
        Self {
            last: sample,
            least_window: window,
            most_window: window,
            most_holes: sample.holes,
            rtt: Mean::of(sample.rtt),
            processing: Mean::of(sample.processing),
        }
    }

    fn absorb(&mut self, later: Self) {
        *self = Self {
            last: later.last,
            least_window: self.least_window.min(later.least_window),
            most_window: self.most_window.max(later.most_window),
            most_holes: self.most_holes.max(later.most_holes),
            rtt: self.rtt.with(later.rtt),
            processing: self.processing.with(later.processing),
        };
    }
}

impl Mean {
    fn of(time: Option<Span>) -> Self {
        time.map_or_else(Self::default, |time| Self { sum: time.as_secs_f64(), count: 1 })
    }

    pub(super) fn with(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, count: self.count + other.count }
    }

    pub(super) fn seconds(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}
