//! A TOML file as a tree whose values remember their lines.

use std::fmt;

use encoding_rs::{UTF_16BE, UTF_16LE};
use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::FileError;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) line: usize,
    pub(super) value: Value,
    /// The variables that it came from, by their index.
    pub(super) sources: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    /// A string, a number or a boolean. Its key says how it is read, so `2` and `"2"` are alike.
    Text(String),
    List(Vec<Node>),
    /// In the file's order.
    Table(Box<IndexMap<String, Node>>),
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
        Ok(table) => Ok(Node::new(1, lines.table(table.into_inner()))),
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
    } else if has_comma_in_number(value) {
        "write decimals with a point, and thousands without a comma".to_owned()
    } else if value.starts_with('"') && value.contains('\\') {
        "write text with a backslash in 'single quotes'".to_owned()
    } else if !value.is_empty() && !value.contains(['"', '\'', '[', '{']) {
        format!("a name or a value with a unit needs quotes: \"{value}\"")
    } else {
        "a scenario is TOML, with lines such as [dumbbell] and rate = \"1Gbit\"".to_owned()
    };
    let key: String = key.trim().chars().take(40).filter(|letter| !letter.is_control()).collect();
    FileError::new(line, &key, format!("{message}; {cure}"))
}

/// As in `0,001`. In a list, only if the digits after the comma could not be an item.
fn has_comma_in_number(value: &str) -> bool {
    let is_list = value.contains('[');
    format!("{value} ").as_bytes().array_windows().any(|&[before, comma, after, next]| {
        comma == b','
            && before.is_ascii_digit()
            && after.is_ascii_digit()
            && (!is_list || (after == b'0' && next.is_ascii_digit()))
    })
}

/// A key as the format spells it: `ECN-threshold` is `ecn_threshold`.
pub(super) fn plain_key(key: &str) -> String {
    key.to_ascii_lowercase().replace('-', "_")
}

/// The offsets of a text's line feeds.
struct Lines(Vec<usize>);

impl Lines {
    fn line_of(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|&line_feed| line_feed < offset)
    }

    /// Takes `table` apart as it goes, so that the two trees are never both whole in memory.
    fn table(&self, table: DeTable<'_>) -> Value {
        let mut entries: Vec<_> = table.into_iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let entries = entries.into_iter().map(|(key, value)| {
            let line = self.line_of(key.span().start);
            (key.get_ref().to_string(), Node { line, ..self.node(value) })
        });
        Value::Table(Box::new(entries.collect()))
    }

    fn node(&self, spanned: Spanned<DeValue<'_>>) -> Node {
        let line = self.line_of(spanned.span().start);
        let value = match spanned.into_inner() {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Integer(number) => Value::Text(
                i128::from_str_radix(number.as_str(), number.radix())
                    .map_or_else(|_| number.to_string(), |number| number.to_string()),
            ),
            DeValue::Float(number) => Value::Text(number.as_str().to_owned()),
            DeValue::Boolean(flag) => Value::Text(flag.to_string()),
            DeValue::Datetime(date) => Value::Text(date.to_string()),
            DeValue::Array(items) => {
                Value::List(items.into_iter().map(|item| self.node(item)).collect())
            }
            DeValue::Table(table) => self.table(table),
        };
        Node::new(line, value)
    }
}

impl Node {
    pub(super) fn new(line: usize, value: Value) -> Self {
        Self { line, value, sources: Vec::new() }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        let Value::Table(entries) = &self.value else { return None };
        entries.get(key)
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Node> {
        let Value::Table(entries) = &mut self.value else { return None };
        entries.shift_remove(key)
    }

    /// A table's keys and values; nothing of anything else.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        let entries = if let Value::Table(entries) = &self.value { Some(entries) } else { None };
        entries.into_iter().flat_map(|entries| entries.iter()).map(|(key, node)| (&**key, node))
    }

    /// The items of a list. Anything else is a list of one.
    pub(super) fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { std::slice::from_ref(self) }
    }

    /// Makes every key [plain](plain_key), but for those in `[sweep]`, which are the user's names,
    /// and in `[quick]`, which is read only when it applies.
    pub(super) fn respell_keys(&mut self) -> Result<(), FileError> {
        match &mut self.value {
            Value::Text(_) => Ok(()),
            Value::List(items) => items.iter_mut().try_for_each(Self::respell_keys),
            Value::Table(entries) => {
                let is_odd = |letter: char| letter.is_ascii_uppercase() || letter == '-';
                if entries.keys().any(|key| key.contains(is_odd)) {
                    for (key, node) in std::mem::take(&mut **entries) {
                        let line = node.line;
                        if entries.insert(plain_key(&key), node).is_some() {
                            let message = "is given twice, in two spellings; keep one";
                            return Err(FileError::new(line, &key, message));
                        }
                    }
                }
                (entries.iter_mut().filter(|(key, _)| !matches!(key.as_str(), "sweep" | "quick")))
                    .try_for_each(|(_, node)| node.respell_keys())
            }
        }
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
