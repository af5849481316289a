//! `longhaul lab paper`

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use longhaul_lab::sweep;
use longhaul_papers::{Paper, Plan, Scale};
use serde_json::json;

use super::progress::Meter;
use super::sweeping::{Sweeping, print_shard};

#[derive(clap::Args)]
pub(crate) struct Command {
    /// A paper, or `list` to see them and what each costs.
    name: String,
    /// Scale down to under a minute. Without it: the paper's own rates, delays and durations.
    #[arg(long)]
    quick: bool,
    /// Run only these studies of the paper; `list` names them.
    #[arg(long, value_name = "STUDY,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Run nothing, but copy the scenario files here, to be changed and given to `lab run`.
    #[arg(long, value_name = "DIR", conflicts_with_all = ["quick", "json", "out", "shard"])]
    export: Option<PathBuf>,
    /// Print the claims as one JSON object.
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Write report.html, the claims and every scenario's results here. Runs that it already holds
    /// are not run again.
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    out: Option<PathBuf>,
    #[command(flatten)]
    sweeping: Sweeping,
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        if self.name == "list" {
            return crate::print(&if self.json { list_as_json()? } else { list()? });
        }
        let scale = if self.quick { Scale::Quick } else { Scale::Full };
        let plan = Paper::named(&self.name)?.plan(scale, &self.only)?;
        match &self.export {
            Some(directory) => export(&plan, directory),
            None => self.reproduce(&plan),
        }
    }

    fn reproduce(&self, plan: &Plan) -> Result<()> {
        if let Some(out) = &self.out {
            plan.check_directory(out)?;
        }
        if !self.quick {
            let advice = if self.out.is_some() { "" } else { " With --out it can be resumed." };
            crate::note(&format!("Full scale: {}.{advice}", cost(plan)));
        }
        let meter = Meter::new();
        let show = |progress| meter.show(progress);
        let mut options = self.sweeping.options(self.out.clone());
        options.progress = Some(&show);

        if let Some(shard) = self.sweeping.shard {
            let runs = plan.run_shard(shard, &options)?;
            drop(meter);
            return print_shard(shard, runs, plan.runs(), self.json);
        }
        let report = plan.run(&options)?;
        drop(meter);
        crate::print(&if self.json { report.to_json() } else { report.to_text() })?;
        if let Some(out) = &self.out {
            report.save(out)?;
            crate::note(&format!("Report: {}", out.join("report.html").display()));
        }
        Ok(())
    }
}

fn cost(plan: &Plan) -> String {
    format!("{} runs, up to {:.0} million packets", plan.runs(), (plan.packets() / 1e6).ceil())
}

fn list() -> Result<String> {
    let mut text = String::new();
    for paper in Paper::all() {
        text += &format!("{}: {}\n", paper.name, paper.citation);
        for study in paper.studies() {
            let plan = paper.plan(Scale::Full, &[study.to_owned()])?;
            text += &format!("    {study:<20}{}\n", cost(&plan));
        }
    }
    Ok(text)
}

fn list_as_json() -> Result<String> {
    let entry = |paper: &'static Paper| {
        let plan = paper.plan(Scale::Full, &[])?;
        Ok(json!({
            "name": paper.name,
            "citation": paper.citation,
            "studies": paper.studies().collect::<Vec<_>>(),
            "runs": plan.runs(),
            "packets": plan.packets().round(),
        }))
    };
    let papers = Paper::all().iter().map(entry).collect::<Result<Vec<_>>>()?;
    Ok(format!("{:#}\n", json!({ "format": sweep::FORMAT, "papers": papers })))
}

/// A file that the user has changed is never overwritten.
fn export(plan: &Plan, directory: &Path) -> Result<()> {
    let files = plan.files().map(|(name, text)| (directory.join(name), text));
    let missing: Vec<_> = files
        .filter(|(path, text)| fs::read(path).ok().as_deref() != Some(text.as_bytes()))
        .collect();
    for (path, _) in &missing {
        ensure!(
            !path.exists(),
            "{} exists and differs; export to another directory",
            path.display()
        );
    }
    for (path, text) in missing {
        fs::create_dir_all(directory)
            .and_then(|()| File::create_new(&path)?.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let paths = plan.files().map(|(name, _)| format!("{}\n", directory.join(name).display()));
    crate::print(&paths.collect::<String>())
}
