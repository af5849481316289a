//! `longhaul plot`

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;

use anyhow::{Context, Result};
use longhaul_lab::report::{Author, Directory, trace_page};

#[derive(clap::Args)]
pub(crate) struct Plot {
    /// A file that --trace wrote. It may be cut short, or still growing.
    trace: PathBuf,
    /// Where to write report.html and its figures [default: TRACE's name with -report].
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Plot {
    pub(crate) fn run(self) -> Result<()> {
        let cannot_read = || format!("cannot read {}", self.trace.display());
        let input =
            BufReader::with_capacity(1 << 16, File::open(&self.trace).with_context(cannot_read)?);
        let title = self.trace.file_name().unwrap_or_default().to_string_lossy();
        let page = trace_page(&title, input).with_context(cannot_read)?;

        let mut name = self.trace.file_stem().unwrap_or_default().to_owned();
        name.push("-report");
        let out = self.out.unwrap_or_else(|| self.trace.with_file_name(name));
        page.save(&Directory::new(&out, Author::Plot), Vec::new())?;
        crate::print(&format!("{}\n", out.join("report.html").display()))
    }
}
