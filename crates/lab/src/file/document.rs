//! A TOML file as a tree whose values remember their lines.

use std::fmt;

use encoding_rs::{UTF_16BE, UTF_16LE};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::FileError;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) line: usize,
    pub(super) value: Value,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    /// A string, a number or a boolean. Its key says how it is read, so `2` and `"2"` are alike.
    Text(String),
    List(Vec<Node>),
    /// In the file's order.
    Table(Vec<(String, Node)>),
}

/// The text of a file as any editor saves it, with plain line feeds.
pub(super) fn decode(bytes: &[u8]) -> String {
    let text = match bytes {
        // Format 1 allows UTF-16 with no byte-order mark, which the shared decoder cannot tell.
        [1..=255, 0, ..] => UTF_16LE.decode(bytes).0,
        [0, 1..=255, ..] => UTF_16BE.decode(bytes).0,
        _ => longhaul_trace::text::decode(bytes).into(),
    };
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ")
}

pub(super) fn parse(text: &str) -> Result<Node, FileError> {
    let lines = Lines(text.match_indices('\n').map(|(offset, _)| offset).collect());
    match DeTable::parse(text) {
        Ok(table) => Ok(Node { line: 1, value: lines.table(table.get_ref()) }),
        Err(error) => {
            let line = lines.line_of(error.span().map_or(0, |span| span.start));
            Err(syntax_error(line, text.lines().nth(line - 1).unwrap_or(""), error.message()))
        }
    }
}

fn syntax_error(line: usize, text: &str, message: &str) -> FileError {
    let (key, value) = text.split_once('=').unwrap_or_default();
    let value = value.split('#').next().unwrap_or("").trim();
    let cure = if text.contains(['“', '”', '‘', '’', '„']) {
        "write straight quotes (\") in place of curly ones".to_owned()
    } else if text.starts_with("```") {
        "delete the Markdown fence".to_owned()
    } else if message.contains("duplicate") {
        "give each key once, and write a table that repeats with double brackets".to_owned()
    } else if !value.is_empty() && !value.contains(['"', '\'', '[', '{']) {
        format!("a name or a value with a unit needs quotes: \"{value}\"")
    } else {
        "a scenario is TOML, with lines such as [dumbbell] and rate = \"1Gbit\"".to_owned()
    };
    let key: String = key.trim().chars().take(40).filter(|letter| !letter.is_control()).collect();
    FileError::new(line, &key, format!("{message}; {cure}"))
}

/// The offsets of a text's line feeds.
struct Lines(Vec<usize>);

impl Lines {
    fn line_of(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|&line_feed| line_feed < offset)
    }

    fn table(&self, table: &DeTable<'_>) -> Value {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let entries = entries.into_iter().map(|(key, value)| {
            let line = self.line_of(key.span().start);
            (key.get_ref().to_string(), Node { line, ..self.node(value) })
        });
        Value::Table(entries.collect())
    }

    fn node(&self, spanned: &Spanned<DeValue<'_>>) -> Node {
        let value = match spanned.get_ref() {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Integer(number) => Value::Text(
                i128::from_str_radix(number.as_str(), number.radix())
                    .map_or_else(|_| number.to_string(), |number| number.to_string()),
            ),
            DeValue::Float(number) => Value::Text(number.as_str().to_owned()),
            DeValue::Boolean(flag) => Value::Text(flag.to_string()),
            DeValue::Datetime(date) => Value::Text(date.to_string()),
            DeValue::Array(items) => {
                Value::List(items.iter().map(|item| self.node(item)).collect())
            }
            DeValue::Table(table) => self.table(table),
        };
        Node { line: self.line_of(spanned.span().start), value }
    }
}

impl Node {
    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        let Value::Table(entries) = &self.value else { return None };
        entries.iter().find(|(known, _)| known == key).map(|(_, node)| node)
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Node> {
        let Value::Table(entries) = &mut self.value else { return None };
        let index = entries.iter().position(|(known, _)| known == key)?;
        Some(entries.remove(index).1)
    }

    pub(super) fn text(&self) -> Option<&str> {
        let Value::Text(text) = &self.value else { return None };
        Some(text)
    }
}

/// One line that is the same for two trees exactly when they hold the same keys and values.
impl fmt::Display for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Text(text) => write!(formatter, "{text:?}"),
            Value::List(items) => {
                let items: Vec<_> = items.iter().map(Node::to_string).collect();
                write!(formatter, "[{}]", items.join(", "))
            }
            Value::Table(entries) => {
                let mut entries: Vec<_> =
                    entries.iter().map(|(key, node)| format!("{key:?} = {node}")).collect();
                entries.sort();
                write!(formatter, "{{{}}}", entries.join(", "))
            }
        }
    }
}
