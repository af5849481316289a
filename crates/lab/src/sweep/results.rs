//! The outcomes of every run of an experiment.

use std::path::Path;

use super::{Error, Estimate, csv, json, store};
use crate::report::{Author, Directory, Output};
use crate::{Experiment, Outcome, WorkloadOutcome, report};

/// How many points keep time series in memory and in the report. The saved runs have them all.
pub(crate) const DETAILED_POINTS: usize = 24;

const JSON: &str = "results.json";

/// What an experiment gave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results<'a> {
    /// What was run.
    pub experiment: &'a Experiment,
    /// For each point, the outcome with each seed. Only the first seed of the first 24 points
    /// keeps its time series, unless [`Options::all_series`](super::Options::all_series) is set.
    pub outcomes: Vec<Vec<Outcome>>,
}

impl Results<'_> {
    /// The mean of `metric` over the seeds of a point, leaving out the runs where it has no value.
    pub fn estimate(
        &self,
        point: usize,
        metric: impl Fn(&Outcome) -> Option<f64>,
    ) -> Option<Estimate> {
        Estimate::of(self.outcomes[point].iter().filter_map(metric))
    }

    /// What went wrong with some flows, which would otherwise pass for slow or unfair ones.
    pub fn warning(&self) -> Option<String> {
        let total = |count: fn(&WorkloadOutcome) -> u64| {
            self.outcomes.iter().flatten().flat_map(|run| &run.workloads).map(count).sum::<u64>()
        };
        let troubles = [
            (total(|group| group.failed), "flows that lost a connection (`failed`)"),
            (total(|group| group.refused), "web transfers refused at max_active (`refused`)"),
            (
                total(|group| group.without_ecn),
                "connections left without ECN by a lost SYN (`without_ecn`)",
            ),
        ];
        let found = troubles.iter().filter(|(count, _)| *count > 0);
        let found: Vec<_> = found.map(|(count, what)| format!("{what}: {count}")).collect();
        (!found.is_empty()).then(|| format!("Over all runs, {}.", found.join("; ")))
    }

    /// The results as one JSON object, without time series.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", json::document(self))
    }

    /// The main figures as tables for a terminal.
    pub fn to_text(&self) -> String {
        report::results_text(self)
    }

    /// Writes `results.json`, the CSV tables, `report.html` and its figures into `directory`.
    ///
    /// It replaces only earlier results as they were written, and never a full run's with those of
    /// one that was scaled down. If another file is in the way, it fails and writes nothing.
    pub fn save(&self, directory: &Path) -> Result<(), Error> {
        let mut outputs: Vec<Output<'_>> =
            vec![(JSON, Box::new(|file| file.write_all(self.to_json().as_bytes())))];
        for (name, bytes) in csv::tables(self) {
            outputs.push((name, Box::new(move |file| file.write_all(&bytes))));
        }
        report::results_page(self).save(&output_directory(self.experiment, directory), outputs)
    }

    /// Fails if [`save`](Self::save) would find a file in its way, so that no run is done in vain.
    pub fn check_directory(experiment: &Experiment, directory: &Path) -> Result<(), Error> {
        output_directory(experiment, directory).check(csv::NAMES.into_iter().chain([JSON]))
    }
}

fn output_directory(experiment: &Experiment, path: &Path) -> Directory {
    let is_quick = experiment.scaled_down.is_some();
    let mut directory = Directory::new(path, Author::Lab).quick(is_quick);
    directory.was_quick = is_quick && store::holds_only(path, experiment);
    directory
}

pub(super) fn without_series(mut outcome: Outcome) -> Outcome {
    outcome.flows.iter_mut().for_each(|flow| flow.series = None);
    outcome.channels.iter_mut().for_each(|channel| channel.series = None);
    outcome.workloads.iter_mut().for_each(|workload| workload.goodput_series_bps = Vec::new());
    outcome
}
