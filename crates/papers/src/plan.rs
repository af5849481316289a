//! The runs that some studies of a paper take.

use std::sync::Mutex;

use longhaul_lab::sweep::{self, Options, Progress, Shard};
use longhaul_lab::{Experiment, Point};

use crate::data::Data;
use crate::study::{Findings, ScenarioFile, Study};
use crate::{Error, Paper, Report};

/// How large the experiments are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scale {
    /// The paper's own rates, delays and durations.
    Full,
    /// Scaled down, as each scenario's `[quick]` table says.
    Quick,
}

/// Studies of one paper, ready to run.
#[derive(Debug)]
pub struct Plan {
    pub(crate) paper: &'static Paper,
    pub(crate) scale: Scale,
    pub(crate) studies: Vec<&'static Study>,
    pub(crate) experiments: Vec<(&'static ScenarioFile, Experiment)>,
}

impl Plan {
    pub(crate) fn new(
        paper: &'static Paper,
        scale: Scale,
        studies: Vec<&'static Study>,
    ) -> Result<Self, Error> {
        let parse = if scale == Scale::Quick { Experiment::parse_quick } else { Experiment::parse };
        let mut experiments: Vec<(&ScenarioFile, _)> = Vec::new();
        for file in studies.iter().flat_map(|study| study.scenarios) {
            if experiments.iter().all(|(known, _)| known.name != file.name) {
                experiments.push((file, parse(file.name, file.text.as_bytes(), &[])?));
            }
        }
        Ok(Self { paper, scale, studies, experiments })
    }

    /// The name and the text of each scenario file.
    pub fn files(&self) -> impl Iterator<Item = (String, &'static str)> {
        self.experiments.iter().map(|(file, _)| (format!("{}.toml", file.name), file.text))
    }

    /// How many runs it takes.
    pub fn runs(&self) -> usize {
        self.experiments.iter().map(|(_, experiment)| experiment.runs()).sum()
    }

    /// How many full packets the runs carry if their bottlenecks are never idle.
    pub fn packets(&self) -> f64 {
        self.experiments.iter().fold(0.0, |sum, (_, experiment)| sum + packets(experiment))
    }

    /// Runs whatever is not saved yet, and judges the claims.
    pub fn run(&self, options: &Options<'_>) -> Result<Report<'_>, Error> {
        let results = self.each(options, sweep::run)?;
        let results: Vec<_> =
            self.experiments.iter().map(|(file, _)| file.name).zip(results).collect();
        let judge = |study: &&Study| {
            let mut findings = Findings::default();
            (study.judge)(&Data { scale: self.scale, results: &results }, &mut findings);
            findings
        };
        let findings = self.studies.iter().map(judge).collect();
        Ok(Report { plan: self, findings, results })
    }

    /// Runs one part of every scenario into the directory of `options`, and counts those runs.
    pub fn run_shard(&self, shard: Shard, options: &Options<'_>) -> Result<usize, Error> {
        let part = |experiment, options: Options<'_>| sweep::run_shard(experiment, shard, options);
        Ok(self.each(options, part)?.iter().map(|progress| progress.runs).sum())
    }

    /// Calls `run` for one experiment after another, and reports their progress as one.
    fn each<'a, Done>(
        &'a self,
        options: &Options<'_>,
        run: impl Fn(&'a Experiment, Options<'_>) -> Result<Done, sweep::Error>,
    ) -> Result<Vec<Done>, sweep::Error> {
        let parts = Mutex::new(vec![Progress::default(); self.experiments.len()]);
        let weights: Vec<_> =
            self.experiments.iter().map(|(_, it)| packets(it) / self.packets()).collect();
        let run_one = |(index, (_, experiment)): (usize, &'a (_, Experiment))| {
            let report = |part| {
                let mut parts = parts.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
                parts[index] = part;
                options.progress.inspect(|report| report(self.total(&parts, &weights)));
            };
            let mut options = options.clone();
            options.all_series = true;
            options.progress = Some(&report);
            run(experiment, options)
        };
        self.experiments.iter().enumerate().map(run_one).collect()
    }

    fn total(&self, parts: &[Progress], weights: &[f64]) -> Progress {
        let mut total = Progress::default();
        total.runs = self.runs();
        for (part, weight) in parts.iter().zip(weights) {
            total.reused += part.reused;
            total.stale += part.stale;
            total.finished += part.finished;
            let is_done = part.runs > 0 && part.finished == part.runs;
            total.share += if is_done { *weight } else { part.share * weight };
        }
        total
    }
}

fn packets(experiment: &Experiment) -> f64 {
    let of_point = |point: &Point| {
        let scenario = point.scenario();
        let channels = scenario.links.iter().map(|link| &link.forward).filter(|it| it.monitored);
        let per_second = channels.map(|channel| channel.rate_bps / 8.0 / f64::from(channel.mtu));
        let runs = point.seeds.clone().count() as f64;
        per_second.fold(1.0, f64::max) * scenario.duration.as_secs_f64() * runs
    };
    experiment.points.iter().map(of_point).sum()
}
