//! The outcomes of every run of an experiment.

use std::io::{self, Write};
use std::path::Path;

use super::{Error, Estimate, caveats, csv, json, memory, store};
use crate::report::{Author, Directory, Output};
use crate::{Experiment, Outcome, report};

const JSON: &str = "results.json";

/// What an experiment gave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results<'a> {
    /// What was run.
    pub experiment: &'a Experiment,
    /// For each point, the outcome with each seed. Only the first seed of the first 24 points (fewer,
    /// if theirs are very large) keeps its time series, unless
    /// [`Options::all_series`](super::Options::all_series) is set.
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

    /// What the file may not have meant, and what went wrong with some flows, which would otherwise
    /// pass for slow or unfair ones.
    pub fn warning(&self) -> Option<String> {
        let of_file = self.experiment.warnings.iter().map(|warning| format!("{warning}."));
        of_file.chain(caveats::warning(&self.outcomes)).reduce(|text, more| text + " " + &more)
    }

    /// The results as one JSON object, without time series.
    pub fn to_json(&self) -> String {
        let mut json = Vec::new();
        self.write_json(&mut json).expect("writing to memory cannot fail");
        String::from_utf8(json).expect("JSON is UTF-8")
    }

    /// The same as a stream, in many small writes.
    pub fn write_json(&self, output: &mut dyn Write) -> io::Result<()> {
        json::write(self, output)
    }

    pub(super) fn scale(&self) -> &'static str {
        if self.experiment.scaled_down.is_some() { "quick" } else { "full" }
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
        let mut outputs: Vec<Output<'_>> = vec![(JSON, Box::new(|file| self.write_json(file)))];
        for (name, write) in csv::TABLES {
            outputs.push((name, Box::new(move |file| write(self, file))));
        }
        report::results_page(self).save(&output_directory(self.experiment, directory), outputs)
    }

    /// Fails if [`save`](Self::save) would find a file in its way, so that no run is done in vain.
    pub fn check_directory(experiment: &Experiment, directory: &Path) -> Result<(), Error> {
        let names = csv::TABLES.map(|(name, _)| name);
        output_directory(experiment, directory).check(names.into_iter().chain([JSON]))
    }

    /// Fails if the results of `experiment` would take more than 600 MB of memory.
    pub fn check_size(experiment: &Experiment) -> Result<(), Error> {
        let [figures, series] = memory::bytes(experiment);
        let cure = if figures > series {
            "use fewer seeds, or split the sweep with --set"
        } else {
            "raise measurement.series_interval, or monitor fewer links"
        };
        let bytes = figures + series;
        if bytes > memory::MOST_BYTES { Err(Error::TooLarge { bytes, cure }) } else { Ok(()) }
    }
}

fn output_directory(experiment: &Experiment, path: &Path) -> Directory {
    let is_quick = experiment.scaled_down.is_some();
    let mut directory = Directory::new(path, Author::Lab).quick(is_quick);
    directory.was_quick = is_quick && store::holds_only(path, experiment);
    directory
}
