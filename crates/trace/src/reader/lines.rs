//! Lines with any line end, and the cells of a line.
//!
//! A line is split by itself, because a connection's name may hold a quote that never closes.

use std::io::{self, BufRead, BufReader};

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::ReadError;
use crate::text::{Decoded, decoded};

/// Room for the longest name that a scenario can hold; keeps other files from filling the memory.
const LONGEST_COMMENT: usize = 64 << 20;
pub(super) const LONGEST_ROW: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Lines<R> {
    input: BufReader<Decoded<R>>,
    line: Vec<u8>,
    after_return: bool,
    /// Of the latest line, from 1.
    pub(super) number: u64,
    /// Whether the latest line has its line end.
    pub(super) is_ended: bool,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(input: R) -> io::Result<Self> {
        let input = BufReader::with_capacity(1 << 16, decoded(input)?);
        Ok(Self { input, line: Vec::new(), after_return: false, number: 0, is_ended: true })
    }

    /// Whether there was another line.
    pub(super) fn advance(&mut self) -> Result<bool, ReadError> {
        self.line.clear();
        self.number += 1;
        loop {
            let buffer = self.input.fill_buf()?;
            if std::mem::take(&mut self.after_return) && buffer.starts_with(b"\n") {
                self.input.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            self.line.extend_from_slice(&buffer[..end.unwrap_or(buffer.len())]);
            let longest = if self.line.starts_with(b"#") { LONGEST_COMMENT } else { LONGEST_ROW };
            if self.line.len() > longest {
                return Err(ReadError::LongLine { line: self.number });
            }
            self.is_ended = end.is_some();
            self.after_return = end.is_some_and(|end| buffer[end] == b'\r');
            let taken = end.map_or(buffer.len(), |end| end + 1);
            self.input.consume(taken);
            if self.is_ended || taken == 0 {
                return Ok(self.is_ended || !self.line.is_empty());
            }
        }
    }

    /// Without the end-of-file mark that some Windows tools add.
    pub(super) fn text(&self) -> &str {
        str::from_utf8(&self.line).expect("the decoder writes UTF-8").trim_end_matches('\u{1a}')
    }
}

#[derive(Debug)]
pub(super) struct Cells {
    parser: Box<csv_core::Reader>,
    separator: u8,
    text: String,
    ends: Vec<usize>,
    count: usize,
}

impl Cells {
    /// For lines that are separated as `line` is: by commas, semicolons or tabs.
    pub(super) fn like(line: &str) -> Self {
        let uses = |separator: &u8| line.bytes().filter(|byte| byte == separator).count();
        let separator = b"\t;,".iter().copied().max_by_key(uses).unwrap_or(b',');
        let parser = Box::new(ReaderBuilder::new().delimiter(separator).build());
        Self { parser, separator, text: String::new(), ends: Vec::new(), count: 0 }
    }

    /// Whether the line closes its quotes.
    pub(super) fn split(&mut self, line: &str) -> bool {
        let mut text = std::mem::take(&mut self.text).into_bytes();
        text.resize(line.len() + 2, 0);
        self.ends.resize(self.ends.len().max(line.len() + 2), 0);
        self.parser.reset();
        let (_, _, length, count) =
            self.parser.read_record(line.as_bytes(), &mut text, &mut self.ends);
        // One more separator ends the last cell, unless that is still within quotes.
        let (result, _, _, last) = self.parser.read_record(
            &[self.separator],
            &mut text[length..],
            &mut self.ends[count..],
        );
        self.count = count + last;
        text.truncate(length);
        self.text = String::from_utf8(text).expect("only ASCII was taken out");
        result == ReadRecordResult::InputEmpty && last == 1
    }

    pub(super) fn len(&self) -> usize {
        self.count
    }

    /// A cell past the end is empty: spreadsheets leave those out.
    pub(super) fn get(&self, index: usize) -> &str {
        self.untrimmed(index).trim()
    }

    pub(super) fn untrimmed(&self, index: usize) -> &str {
        let Some(&end) = self.ends[..self.count].get(index) else { return "" };
        &self.text[index.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.count).map(|index| self.get(index))
    }
}
