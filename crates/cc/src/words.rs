//! Names as people type them, for algorithms here and for the lab's files.

/// Comparing takes the product of two lengths, and nobody mistypes anything longer.
const LONGEST_COMPARED: usize = 64;
const MOST_LISTED: usize = 40;
const LEAST_LIKENESS: f64 = 0.59;

fn letters(word: &str) -> impl Iterator<Item = char> {
    word.chars().filter(|letter| !matches!(letter, '-' | '_' | ' ')).flat_map(char::to_lowercase)
}

/// Whether the two differ at most in case, `-`, `_` and spaces.
pub fn same(typed: &str, word: &str) -> bool {
    letters(typed).eq(letters(word))
}

/// Which of the `known` words is meant: the one spelt exactly so, or else the first that is the
/// [`same`].
pub fn position(typed: &str, known: &[&str]) -> Option<usize> {
    let exact = known.iter().position(|word| *word == typed);
    exact.or_else(|| known.iter().position(|word| same(typed, word)))
}

/// Lists the `known` words, and first suggests the one that `typed` most likely stands for.
pub fn choices(typed: &str, known: &[&str]) -> String {
    suggest(nearest(typed, known), known)
}

pub(crate) fn suggest(suggestion: Option<&str>, known: &[&str]) -> String {
    let more = if known.len() > MOST_LISTED { ", ..." } else { "" };
    let list = known[..known.len().min(MOST_LISTED)].join(", ") + more;
    match suggestion {
        Some(word) => format!("did you mean `{word}`? Expected one of: {list}"),
        None if known.is_empty() => "none is defined".to_owned(),
        None => format!("expected one of: {list}"),
    }
}

pub(crate) fn nearest<'a>(typed: &str, known: &[&'a str]) -> Option<&'a str> {
    let short = |word| letters(word).take(LONGEST_COMPARED).collect::<String>();
    let typed = short(typed);
    let likely = known.iter().rev().filter_map(|&word| {
        let letters = short(word);
        let likeness = strsim::normalized_damerau_levenshtein(&typed, &letters);
        let is_part = typed.len().min(letters.len()) > 2
            && (letters.contains(&typed) || typed.contains(&letters));
        (is_part || likeness >= LEAST_LIKENESS).then_some((likeness, word))
    });
    likely.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word)
}
