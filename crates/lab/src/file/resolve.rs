//! Puts each variable's value where it belongs: at its references, or else at its path.

use std::collections::HashMap;

use longhaul_cc::words::choices;

use super::FileError;
use super::document::{Node, Value, plain_key};
use super::scenario::SETTINGS;
use super::variables::{Variable, label};

/// More keys than lead to any parameter. It bounds the depth of the document.
const LONGEST_PATH: usize = 16;
/// The most that values may add to the document at one point.
const MOST_ADDED_BYTES: usize = 64 << 20;

type Result<T> = std::result::Result<T, String>;

/// A variable at one of its values.
pub(super) struct Choice<'a> {
    /// What [`Node::sources`] calls it.
    pub(super) index: usize,
    pub(super) variable: &'a Variable,
    pub(super) value: &'a Node,
}

/// `document` with each variable at one of its values.
pub(super) fn resolve(document: &Node, choices: &[Choice<'_>]) -> super::field::Result<Node> {
    let mut document = document.clone();
    let mut scope = Scope {
        choices,
        // Of two variables with one name, a reference means the first.
        by_name: choices
            .iter()
            .enumerate()
            .rev()
            .map(|(at, it)| (&*it.variable.name, at))
            .collect(),
        used: vec![false; choices.len()],
        room: MOST_ADDED_BYTES,
        item_names: HashMap::new(),
    };
    scope.substitute(&mut document)?;
    for (position, choice) in choices.iter().enumerate() {
        if !scope.used[position] {
            scope.assign_path(&mut document, choice).map_err(|why| choice.variable.error(why))?;
        }
    }
    Ok(document)
}

struct Scope<'a> {
    choices: &'a [Choice<'a>],
    by_name: HashMap<&'a str, usize>,
    used: Vec<bool>,
    /// The bytes that may still be added.
    room: usize,
    /// For each list, by the address of its items, which of them have each `name`.
    item_names: HashMap<*const Node, HashMap<String, Vec<usize>>>,
}

impl<'a> Scope<'a> {
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.room = self.room.checked_sub(bytes).ok_or(
            "takes the scenario past the limit of 64 MiB with its variables filled in; shorten \
             the values",
        )?;
        Ok(())
    }

    /// A copy of `value` that remembers its variable.
    fn copy(&mut self, value: &Node, variable: usize) -> Result<Node> {
        let mut copy = value.clone();
        copy.respell_keys().map_err(|error| format!("`{}` {}", error.key, error.message))?;
        self.spend(stamp(&mut copy, variable)).map(|()| copy)
    }

    fn assign_path(&mut self, document: &mut Node, choice: &Choice<'_>) -> Result<()> {
        let name = &choice.variable.name;
        let path: Vec<_> = name.split('.').collect();
        if path.len() == 1 && !SETTINGS.contains(&plain_key(name).as_str()) {
            let mut known: Vec<_> = self.choices.iter().map(|it| &*it.variable.name).collect();
            known.retain(|other| other != name && !other.contains('.'));
            let choices = choices(name, &[&known, SETTINGS].concat());
            return Err(format!(
                "is not used; write \"${name}\" where its values belong, or name the parameter \
                 with its table, as in dumbbell.rtt. If it is misspelt, {choices}"
            ));
        } else if path.len() > LONGEST_PATH {
            return Err("is the path of no parameter; expected one such as dumbbell.rtt".into());
        }
        self.assign(document, &path, choice)?;
        if plain_key(name).ends_with(".name") {
            self.item_names.clear();
        }
        Ok(())
    }

    /// In a list of tables, a path picks those with a `name`, or one by its number, or else all.
    fn assign(&mut self, node: &mut Node, path: &[&str], choice: &Choice<'_>) -> Result<()> {
        let Some((&key, rest)) = path.split_first() else {
            if node.entries().next().is_some() || matches!(node.value, Value::List(_)) {
                self.item_names.clear();
            }
            *node = self.copy(choice.value, choice.index)?;
            return Ok(());
        };
        self.spend(key.len())?;
        match &mut node.value {
            Value::Text(text) => Err(format!("`{text}` is no table, so it has no `{key}`")),
            Value::Table(entries) => {
                let empty = || Node::new(choice.value.line, Value::Table(Box::default()));
                self.assign(entries.entry(plain_key(key)).or_insert_with(empty), rest, choice)
            }
            Value::List(items) => {
                let names = self.item_names.entry(items.as_ptr()).or_insert_with(|| names(items));
                let count = items.len();
                match (names.get(key).filter(|_| !rest.is_empty()).cloned(), key.parse::<usize>()) {
                    (Some(named), _) => {
                        named.iter().try_for_each(|&at| self.assign(&mut items[at], rest, choice))
                    }
                    (None, Ok(number)) if (1..=count).contains(&number) => {
                        self.assign(&mut items[number - 1], rest, choice)
                    }
                    (None, Ok(_)) => {
                        Err(format!("there is no number {key}; expected 1 to {count}"))
                    }
                    _ => items.iter_mut().try_for_each(|item| self.assign(item, path, choice)),
                }
            }
        }
    }

    fn substitute(&mut self, node: &mut Node) -> super::field::Result<()> {
        let under = |key: &dyn std::fmt::Display, error: FileError| {
            let dot = if error.key.is_empty() { "" } else { "." };
            FileError { key: format!("{key}{dot}{}", error.key), ..error }
        };
        match &mut node.value {
            Value::Table(entries) => (entries.iter_mut())
                .try_for_each(|(key, node)| self.substitute(node).map_err(|it| under(key, it))),
            Value::List(items) => (1..).zip(items).try_for_each(|(number, node): (u32, _)| {
                self.substitute(node).map_err(|error| under(&number, error))
            }),
            Value::Text(text) if text.contains('$') => {
                let line = node.line;
                *node = self.expand(text, line).map_err(|why| FileError::new(line, "", why))?;
                Ok(())
            }
            Value::Text(_) => Ok(()),
        }
    }

    /// A text that is only a reference becomes the value, whatever its kind, and takes its line.
    fn expand(&mut self, text: &str, line: usize) -> Result<Node> {
        let (mut expanded, mut rest, mut sources) = (String::new(), text, Vec::new());
        let mut has_brace = true;
        while let Some((before, after)) = rest.split_once('$') {
            expanded.push_str(before);
            // Once there is no closing brace, looking for one again would take quadratic time.
            let is_braced = after.starts_with('{');
            let reference = (has_brace || !is_braced).then(|| split_reference(after)).flatten();
            let Some((name, after)) = reference else {
                has_brace &= !is_braced;
                expanded.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            let (variable, value) = self.look_up(name)?;
            if expanded.is_empty() && after.is_empty() {
                let mut copy = self.copy(value, variable)?;
                copy.sources.extend(sources);
                return Ok(copy);
            }
            let label = label(value);
            self.spend(value.text().map_or(label.len(), str::len))?;
            expanded.push_str(&label);
            sources.push(variable);
            rest = after;
        }
        Ok(Node { line, value: Value::Text(expanded + rest), sources })
    }

    fn look_up(&mut self, reference: &str) -> Result<(usize, &'a Node)> {
        let (name, key) =
            reference.split_once('.').map_or((reference, None), |(n, k)| (n, Some(k)));
        let &position = self.by_name.get(name).ok_or_else(|| {
            let names: Vec<_> = self.choices.iter().map(|it| it.variable.name.as_str()).collect();
            let choices = choices(name, &names);
            format!("`${name}` is no variable of [sweep] (a plain dollar sign is $$); {choices}")
        })?;
        self.used[position] = true;
        let Choice { index, value, .. } = self.choices[position];
        let Some(key) = key else { return Ok((index, value)) };
        let missing = || format!("the value of `{name}` on line {} has no `{key}`", value.line);
        Ok((index, value.get(key).ok_or_else(missing)?))
    }
}

/// Marks all of `node` as coming from `variable`, and returns about how much memory it takes.
fn stamp(node: &mut Node, variable: usize) -> usize {
    node.sources = vec![variable];
    2 * size_of::<Node>()
        + match &mut node.value {
            Value::Text(text) => text.len(),
            Value::List(items) => items.iter_mut().map(|item| stamp(item, variable)).sum(),
            Value::Table(entries) => {
                entries.iter_mut().map(|(key, node)| key.len() + stamp(node, variable)).sum()
            }
        }
}

fn names(items: &[Node]) -> HashMap<String, Vec<usize>> {
    let mut names = HashMap::<_, Vec<_>>::new();
    for (index, item) in items.iter().enumerate() {
        if let Some(name) = item.get("name").and_then(Node::text) {
            names.entry(name.to_owned()).or_default().push(index);
        }
    }
    names
}

/// Splits `name rest` or `{name.key} rest`.
fn split_reference(text: &str) -> Option<(&str, &str)> {
    if let Some(braced) = text.strip_prefix('{') {
        return braced.split_once('}');
    }
    let end = text.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let starts_with_letter = text.starts_with(|letter: char| letter.is_ascii_alphabetic());
    starts_with_letter.then(|| text.split_at(end.unwrap_or(text.len())))
}
