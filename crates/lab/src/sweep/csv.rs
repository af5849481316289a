//! The results as CSV tables. Every row starts with the format's version and the swept values.

use super::metrics::{self, Metric};
use super::{FORMAT, Results};
use crate::{Outcome, Point};

type Row = Vec<String>;

pub(super) const NAMES: [&str; 6] =
    ["summary.csv", "runs.csv", "flows.csv", "workloads.csv", "flow-series.csv", "link-series.csv"];

/// File names and their contents.
pub(super) fn tables(results: &Results<'_>) -> [(&'static str, Vec<u8>); 6] {
    let columns =
        |first: &[&str], rest: Row| first.iter().map(|key| key.to_string()).chain(rest).collect();
    let flow_series = ["flow", "name", "time_s", "goodput_bps", "window_bytes", "rtt_s"];
    let link_series =
        ["from", "to", "time_s", "utilization", "queue_delay_s", "peak_queue_delay_s", "losses"];
    [
        ("summary.csv", summary(results)),
        ("runs.csv", by_run(results, keys(&metrics::RUN), |run| vec![values(&metrics::RUN, run)])),
        (
            "flows.csv",
            by_run(results, columns(&["flow", "name", "cc"], keys(&metrics::FLOW)), flows),
        ),
        (
            "workloads.csv",
            by_run(results, columns(&["name", "cc"], keys(&metrics::WORKLOAD)), workloads),
        ),
        ("flow-series.csv", by_run(results, columns(&flow_series, Row::new()), flows_over_time)),
        ("link-series.csv", by_run(results, columns(&link_series, Row::new()), links_over_time)),
    ]
}

fn summary(results: &Results<'_>) -> Vec<u8> {
    let columns =
        metrics::RUN.iter().flat_map(|metric| [metric.key.into(), format!("{}_ci95", metric.key)]);
    let rows = results.experiment.points.iter().enumerate().map(|(index, point)| {
        let cells = metrics::RUN.iter().flat_map(|metric| {
            let estimate = results.estimate(index, metric.value);
            [estimate.map(|estimate| estimate.mean), estimate.and_then(|estimate| estimate.ci95)]
                .map(number)
        });
        (point, [results.outcomes[index].len().to_string()].into_iter().chain(cells).collect())
    });
    table(results, ["seeds".to_owned()].into_iter().chain(columns).collect(), rows)
}

fn by_run(results: &Results<'_>, columns: Row, rows: impl Fn(&Outcome) -> Vec<Row>) -> Vec<u8> {
    let points = results.experiment.points.iter().zip(&results.outcomes);
    let runs = points.flat_map(|(point, runs)| runs.iter().map(move |run| (point, run)));
    let rows = runs.flat_map(|(point, run)| {
        rows(run).into_iter().map(move |row| (point, [vec![run.seed.to_string()], row].concat()))
    });
    table(results, [vec!["seed".to_owned()], columns].concat(), rows)
}

fn table<'a>(
    results: &Results<'_>,
    columns: Row,
    rows: impl Iterator<Item = (&'a Point, Row)>,
) -> Vec<u8> {
    let parameters = results.experiment.parameters.iter().map(|name| format!("sweep.{name}"));
    let header = [vec!["format".to_owned()], parameters.collect(), columns].concat();
    let rows = rows.map(|(point, row)| {
        [vec![FORMAT.to_string()], point.values.iter().map(|value| text(value)).collect(), row]
            .concat()
    });
    let mut writer = ::csv::Writer::from_writer(Vec::new());
    for row in [header].into_iter().chain(rows) {
        writer.write_record(row).expect("every row has the header's length");
    }
    writer.into_inner().expect("writing to memory cannot fail")
}

fn flows(run: &Outcome) -> Vec<Row> {
    let rows = (1..).zip(&run.flows).map(|(number, flow): (u64, _)| {
        let labels =
            vec![number.to_string(), text(&run.workloads[flow.workload].name), text(&flow.cc)];
        [labels, values(&metrics::FLOW, flow)].concat()
    });
    rows.collect()
}

fn workloads(run: &Outcome) -> Vec<Row> {
    let rows = run.workloads.iter().map(|group| {
        [vec![text(&group.name), text(&group.cc)], values(&metrics::WORKLOAD, group)].concat()
    });
    rows.collect()
}

fn flows_over_time(run: &Outcome) -> Vec<Row> {
    let rows = (1..).zip(&run.flows).filter_map(|(number, flow): (u64, _)| {
        let series = flow.series.as_ref()?;
        let labels = [number.to_string(), text(&run.workloads[flow.workload].name)];
        Some(over_time(run, labels, &[&series.goodput_bps, &series.window_bytes, &series.rtt_s]))
    });
    rows.flatten().collect()
}

fn links_over_time(run: &Outcome) -> Vec<Row> {
    let rows = run.channels.iter().filter_map(|channel| {
        let series = channel.series.as_ref()?;
        let losses: Vec<_> = series.losses.iter().map(|&count| count as f64).collect();
        let columns =
            [&series.utilization[..], &series.queue_delay_s, &series.peak_queue_delay_s, &losses];
        Some(over_time(run, [text(&channel.from), text(&channel.to)], &columns))
    });
    rows.flatten().collect()
}

fn over_time(run: &Outcome, labels: [String; 2], columns: &[&[f64]]) -> Vec<Row> {
    let row = |index: usize| {
        let time = ((index + 1) as f64 * run.series_interval_s * 1e9).round() / 1e9;
        let cells = columns.iter().map(|column| number(column.get(index).copied()));
        labels.iter().cloned().chain([time.to_string()]).chain(cells).collect()
    };
    (0..columns[0].len()).map(row).collect()
}

fn keys<T>(metrics: &[Metric<T>]) -> Row {
    metrics.iter().map(|metric| metric.key.to_owned()).collect()
}

fn values<T>(metrics: &[Metric<T>], subject: &T) -> Row {
    metrics.iter().map(|metric| number((metric.value)(subject))).collect()
}

fn number(value: Option<f64>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}

/// A spreadsheet would run a cell that starts like a formula; an apostrophe keeps it text.
fn text(name: &str) -> String {
    let is_formula = name.starts_with(['=', '+', '-', '@', '\t', '\r']);
    format!("{}{name}", if is_formula { "'" } else { "" })
}
