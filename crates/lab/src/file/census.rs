//! Counts what a file holds from its tokens, since parsing takes a kilobyte for each table.

use toml_parser::Source;
use toml_parser::lexer::TokenKind::{self, *};

use super::FileError;
use super::field::Result;
use super::scenario::{LISTS, too_long};

/// The densest settings, `{tcp.keepalive.idle=1},` again and again, come to 547,000 in 4 MiB.
const MOST_TABLES: usize = 550_000;
/// How many lists take the memory of one table.
const LISTS_PER_TABLE: usize = 4;

/// Refuses `text` if it has too many entries in one of [`LISTS`], or too many tables in all.
pub(super) fn check(text: &str) -> Result<()> {
    let mut census = Census::default();
    let mut previous = Newline;
    for token in Source::new(text).lex().filter(|it| !matches!(it.kind(), Whitespace | Comment)) {
        let (kind, span) = (token.kind(), token.span());
        if kind != Newline || census.open.is_empty() {
            let word = text[span.start()..span.end()].trim_matches(['"', '\'']);
            census.add(previous, kind, word, span.start());
            previous = kind;
        }
    }
    for ((key, most, what), entries) in LISTS.into_iter().zip(census.entries) {
        let count = entries.all.saturating_sub(entries.may_be_off);
        if count > most {
            let line = 1 + text[..entries.offset].matches('\n').count();
            return Err(FileError::new(line, key, too_long(count, most, what)));
        }
    }
    let count = census.tables + census.lists / LISTS_PER_TABLE;
    if count > MOST_TABLES {
        return Err(FileError::whole_file(format!(
            "has {count} tables, counting each dot in a key as one and each list as a quarter; the \
             limit is {MOST_TABLES}. Give like flows one entry with a `count`, and shared settings \
             in [tcp]"
        )));
    }
    Ok(())
}

#[derive(Default)]
struct Census<'a> {
    /// Empty ones cost little, and are left out.
    tables: usize,
    lists: usize,
    /// For each of [`LISTS`].
    entries: [Entries; LISTS.len()],
    /// The keys that lead to the token, of which `header` are from the latest `[header]`.
    path: Vec<&'a str>,
    header: usize,
    /// The brackets around the token, each with the length of its path.
    open: Vec<(TokenKind, usize)>,
    in_value: bool,
}

#[derive(Default)]
struct Entries {
    all: usize,
    may_be_off: usize,
    /// Where the first one is in the text.
    offset: usize,
}

impl<'a> Census<'a> {
    fn add(&mut self, previous: TokenKind, kind: TokenKind, word: &'a str, offset: usize) {
        match (kind, self.in_value) {
            (Equals, _) => self.in_value = true,
            (Dot, false) => self.tables += 1,
            (Atom | BasicString | LiteralString, false) => {
                self.tables +=
                    usize::from(matches!(previous, LeftCurlyBracket | LeftSquareBracket));
                self.path.push(word);
            }
            (Atom | BasicString | LiteralString, true) if previous == Equals => self.value(word),
            (LeftSquareBracket, false) => self.path.clear(),
            (RightSquareBracket, false) if previous == RightSquareBracket => self.entry(offset),
            (RightSquareBracket, false) => self.header = self.path.len(),
            (LeftSquareBracket | LeftCurlyBracket, true) => {
                self.open.push((kind, self.path.len()));
                self.in_value = kind == LeftSquareBracket;
                if self.in_value { self.lists += 1 } else { self.entry(offset) }
            }
            (RightSquareBracket | RightCurlyBracket, _) => {
                self.open.pop();
                self.in_value = true;
            }
            (Comma | Newline, _) => {
                let (bracket, length) = self.open.last().copied().unwrap_or((kind, self.header));
                self.path.truncate(length);
                self.in_value = bracket == LeftSquareBracket;
            }
            _ => {}
        }
    }

    fn entry(&mut self, offset: usize) {
        if let Some(index) = list_at(&self.path) {
            let entries = &mut self.entries[index];
            entries.all += 1;
            if entries.all == 1 {
                entries.offset = offset;
            }
        }
    }

    fn value(&mut self, word: &str) {
        if let [list @ .., key] = &self.path[..]
            && ["enabled", "count"].iter().any(|it| it.eq_ignore_ascii_case(key))
            && !(word == "true" || word.parse::<u32>().is_ok_and(|count| count > 0))
            && let Some(index) = list_at(list)
        {
            self.entries[index].may_be_off += 1;
        }
    }
}

fn list_at(path: &[&str]) -> Option<usize> {
    LISTS.iter().position(|(key, ..)| key.split('.').eq(path.iter().copied()))
}
