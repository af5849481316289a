//! The report on a trace, live or simulated.

use std::cmp::Reverse;
use std::io::BufRead;

use longhaul_stack::{Instant, Span, TraceSample};
use longhaul_trace::ReadError;

use super::history::{Connection, History, Mean, Slice, bytes};
use super::{Axis, Chart, MOST_LINES, MOST_ROWS, Page, Style};
use crate::units::Quantity;

/// The report on the trace that `input` holds. Memory does not grow with the trace's duration.
pub fn trace_page(title: &str, input: impl BufRead) -> Result<Page, ReadError> {
    let history = History::read(input)?;
    let mut views: Vec<_> = (history.connections.iter())
        .filter_map(|(id, connection)| View::new(&history, *id, connection))
        .collect();
    views.sort_by_key(|view| Reverse(view.bytes()));

    let mut page = Page::new(title);
    page.paragraph(&summary(&history));
    let header =
        ["Connection", "Data", "Start", "Time", "Goodput", "Least RTT", "Mean RTT", "Retransmits"];
    let rows: Vec<_> = views.iter().take(MOST_ROWS).map(View::row).collect();
    page.table(1, &header.map(String::from), &rows);
    views.truncate(MOST_LINES);
    views.sort_by_key(|view| view.id);
    page.charts(charts(&views, axis_start(&history)));
    Ok(page)
}

fn summary(history: &History) -> String {
    let connections = history.count;
    let length = Quantity::Time.print(history.length.as_secs_f64());
    let mut text = match connections {
        0 => "The trace holds no samples.".to_owned(),
        1 => format!("One connection, over {length}."),
        _ => format!("{connections} connections, over {length}."),
    };
    if connections > MOST_ROWS as u64 {
        text += &format!(" The table lists the {MOST_ROWS} that moved the most data.");
    }
    if connections > MOST_LINES as u64 {
        text += &format!(" The figures show the {MOST_LINES} that moved the most data.");
    }
    if history.is_truncated {
        text += " The trace was cut short; it is shown up to its last whole line.";
    }
    text
}

fn charts(views: &[View<'_>], start: Instant) -> Vec<Chart> {
    let time = match start {
        Instant::ZERO => "Time".to_owned(),
        _ => format!("Time after {} s", start.as_secs_f64().round()),
    };
    let chart = |title, axis, quantity, points: &dyn Fn(&View<'_>) -> Vec<(f64, f64)>| {
        let mut chart = Chart::new(
            title,
            Style::Lines,
            Axis::linear(&time, Quantity::Time),
            Axis::linear(axis, quantity),
        );
        views.iter().for_each(|view| chart.add(&view.name, points(view)));
        chart
    };
    let queueing = |view: &View<'_>| {
        let least = view.connection.least_rtt.unwrap_or_default().as_secs_f64();
        view.each_slice(|slice| Some((slice.rtt.seconds()? - least).max(0.0)))
    };
    let entries = |before: &TraceSample, after: &TraceSample| {
        let entries = after.entries_visited.saturating_sub(before.entries_visited);
        entries as f64 / after.segments_received.saturating_sub(before.segments_received) as f64
    };
    let mut charts = vec![
        chart("Congestion window", "Window", Quantity::Size, &|view| view.windows()),
        chart("Goodput", "Goodput", Quantity::Rate, &|view| view.each_step(goodput)),
        chart("Round-trip time", "RTT", Quantity::Time, &|view| {
            view.each_slice(|slice| slice.rtt.seconds())
        }),
        chart(
            "Queueing delay: the RTT above its least",
            "Queueing delay",
            Quantity::Time,
            &queueing,
        ),
        chart("Holes in the scoreboard", "Holes", Quantity::Plain, &|view| {
            view.each_slice(|slice| Some(slice.most_holes as f64))
        }),
        chart("Entries visited per ACK", "Entries", Quantity::Plain, &|view| {
            view.each_step(entries)
        }),
        chart("Time per ACK", "Processing time", Quantity::Time, &|view| {
            view.each_slice(|slice| slice.processing.seconds())
        }),
    ];
    if let [view] = views {
        charts[0].add(
            "slow-start threshold",
            view.each_slice(|slice| Some(slice.last.threshold? as f64)),
        );
    }
    charts
}

/// Where the time axis starts: at zero, unless that would squeeze the trace into its last twentieth.
fn axis_start(history: &History) -> Instant {
    let seconds = history.origin.as_nanos() / 1_000_000_000;
    let is_late = history.origin - Instant::ZERO > history.length * 19;
    Instant::ZERO + Span::from_secs(if is_late { seconds } else { 0 })
}

fn goodput(before: &TraceSample, after: &TraceSample) -> f64 {
    8.0 * bytes(after).saturating_sub(bytes(before)) as f64
        / (after.time - before.time).as_secs_f64()
}

/// A connection that has samples.
struct View<'a> {
    history: &'a History,
    connection: &'a Connection,
    id: u64,
    name: String,
    first: TraceSample,
    last: TraceSample,
}

impl<'a> View<'a> {
    fn new(history: &'a History, id: u64, connection: &'a Connection) -> Option<Self> {
        let name = connection.name.clone().unwrap_or_else(|| format!("connection {id}"));
        let (first, last) = (connection.first?, *connection.last()?);
        Some(Self { history, connection, id, name, first, last })
    }

    fn bytes(&self) -> u64 {
        bytes(&self.last)
    }

    fn row(&self) -> Vec<String> {
        let time =
            |time: Option<f64>| time.map_or_else(String::new, |time| Quantity::Time.print(time));
        let rtt =
            self.connection.slices.iter().map(|slice| slice.rtt).fold(Mean::default(), Mean::with);
        let goodput = Some(goodput(&self.first, &self.last)).filter(|rate| rate.is_finite());
        vec![
            self.name.clone(),
            Quantity::Size.print(self.bytes() as f64),
            time(Some(self.first.time.as_secs_f64())),
            time(Some((self.last.time - self.first.time).as_secs_f64())),
            goodput.map_or_else(String::new, |rate| Quantity::Rate.print(rate)),
            time(self.connection.least_rtt.map(Span::as_secs_f64)),
            time(rtt.seconds()),
            self.last.retransmits.to_string(),
        ]
    }

    fn seconds(&self, time: Instant) -> f64 {
        (time - axis_start(self.history)).as_secs_f64()
    }

    fn windows(&self) -> Vec<(f64, f64)> {
        let extremes = self.connection.slices.iter().flat_map(|slice| {
            let mut pair = [slice.least_window, slice.most_window];
            pair.sort_by_key(|&(_, time)| time);
            pair
        });
        extremes.map(|(window, time)| (self.seconds(time), window as f64)).collect()
    }

    fn each_slice(&self, value: impl Fn(&Slice) -> Option<f64>) -> Vec<(f64, f64)> {
        let slices = self.connection.slices.iter();
        slices.filter_map(|slice| Some((self.seconds(slice.last.time), value(slice)?))).collect()
    }

    /// Rates need steps of several round trips, or they show only the bursts within one.
    fn each_step(&self, rate: impl Fn(&TraceSample, &TraceSample) -> f64) -> Vec<(f64, f64)> {
        let round_trips = self.connection.least_rtt.unwrap_or_default() * 4;
        let step = round_trips.clamp(self.history.length / 120, self.history.length / 10);
        let (mut before, mut points) = (self.first, Vec::new());
        for Slice { last: after, .. } in &self.connection.slices {
            if after.time - before.time >= step {
                points.push((self.seconds(after.time), rate(&before, after)));
                before = *after;
            }
        }
        points
    }
}

#[cfg(test)]
mod tests;
