//! Why a trace cannot be read.

use std::io;

use crate::format::{SIGNATURE, VERSION};

/// Why a trace cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is something else.
    #[error(
        "not a trace: it is empty, or does not start with `{SIGNATURE}{VERSION}`. Give a file that \
         --trace wrote, or save it again as CSV in UTF-8 (a --pcap file is for Wireshark)"
    )]
    NotATrace,
    /// The file has a format version that this release does not know.
    #[error("the trace has format {0}, and this release reads format {VERSION}: update Longhaul")]
    Version(String),
    /// A whole line makes no sense.
    #[error("line {line}: expected {expected}, but found {found}; {cure}")]
    #[non_exhaustive]
    Damaged {
        /// The line's number, from 1.
        line: u64,
        /// What should be there.
        expected: String,
        /// What is there: short, and safe to print.
        found: String,
        /// What to do about it.
        cure: &'static str,
    },
    /// A line is longer than any that a trace has.
    #[error(
        "line {line}: longer than 64 KiB, the limit for a row (64 MiB for a `#` line); delete it"
    )]
    #[non_exhaustive]
    LongLine {
        /// The line's number, from 1.
        line: u64,
    },
    /// A connection's time runs backwards, so it cannot be plotted.
    #[error(
        "line {line}: `time_ns` of connection {connection} goes backwards, as in a trace that was \
         sorted by another column, or joined to another; sort it by `time_ns`, or plot each apart"
    )]
    Unsorted {
        /// The line's number, from 1.
        line: u64,
        /// The connection's number.
        connection: u64,
    },
}

/// What is wrong with a line.
pub(super) struct Problem {
    pub(super) expected: String,
    pub(super) found: String,
    pub(super) cure: &'static str,
}

impl Problem {
    pub(super) fn new(expected: impl Into<String>, found: &str, cure: &'static str) -> Self {
        Self { expected: expected.into(), found: found.into(), cure }
    }

    /// The start of `text` is quoted, with its control characters spelled out.
    pub(super) fn quoting(expected: impl Into<String>, text: &str, cure: &'static str) -> Self {
        let shown = &text[..text.floor_char_boundary(32)];
        let more = if shown.len() < text.len() { "…" } else { "" };
        let found = format!("`{}{more}`", shown.escape_debug());
        Self::new(expected, if text.is_empty() { "an empty cell" } else { &found }, cure)
    }

    pub(super) fn at(self, line: u64) -> ReadError {
        let Self { expected, found, cure } = self;
        ReadError::Damaged { line, expected, found, cure }
    }
}
