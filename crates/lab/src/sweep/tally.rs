//! The means of every number in JSON values of one shape, holding one value at a time.

use serde_json::{Number, Value};

use super::Estimate;

/// The first value's shape, with sums in place of its numbers.
pub(super) enum Tally {
    Fields(Vec<(String, Tally)>),
    Items(Vec<Tally>),
    Number(Sums),
    /// The first text or flag. A number that some value lacks is null, as a mean of the rest would
    /// mislead.
    Other(Value),
}

pub(super) struct Sums {
    first: Number,
    count: usize,
    /// Of the differences from `first`, as in [`Estimate::of`].
    differences: f64,
    squares: f64,
}

impl Sums {
    fn origin(&self) -> f64 {
        self.first.as_f64().unwrap_or_default()
    }

    fn mean(&self) -> f64 {
        self.origin() + self.differences / self.count as f64
    }
}

impl Tally {
    /// It goes through `values` twice: for the means, and for the deviations from them.
    pub(super) fn of(values: impl Iterator<Item = Value> + Clone) -> Self {
        let mut tally = Self::shaped(values.clone().next().unwrap_or_default());
        for value in values.clone() {
            tally.add(&value, |sums, sample| {
                sums.count += 1;
                sums.differences += sample - sums.origin();
            });
        }
        for value in values {
            tally.add(&value, |sums, sample| {
                let deviation = sample - sums.mean();
                sums.squares += deviation * deviation;
            });
        }
        tally
    }

    /// The shape, with what `number` makes of each first sample and its estimate.
    pub(super) fn to_json(&self, number: &dyn Fn(&Number, Estimate) -> Value) -> Value {
        match self {
            Self::Fields(fields) => {
                fields.iter().map(|(key, field)| (key, field.to_json(number))).collect()
            }
            Self::Items(items) => items.iter().map(|item| item.to_json(number)).collect(),
            Self::Number(sums) => {
                number(&sums.first, Estimate::from_sums(sums.mean(), sums.squares, sums.count))
            }
            Self::Other(value) => value.clone(),
        }
    }

    fn shaped(value: Value) -> Self {
        match value {
            Value::Object(fields) => Self::Fields(
                fields.into_iter().map(|(key, value)| (key, Self::shaped(value))).collect(),
            ),
            Value::Array(items) => Self::Items(items.into_iter().map(Self::shaped).collect()),
            Value::Number(first) => {
                Self::Number(Sums { first, count: 0, differences: 0.0, squares: 0.0 })
            }
            other => Self::Other(other),
        }
    }

    fn add(&mut self, value: &Value, count: fn(&mut Sums, f64)) {
        match self {
            Self::Fields(fields) => {
                fields.iter_mut().for_each(|(key, field)| field.add(&value[&*key], count));
            }
            Self::Items(items) => {
                items.iter_mut().zip(0..).for_each(|(item, index)| item.add(&value[index], count));
            }
            Self::Number(sums) => match value.as_f64() {
                Some(sample) => count(sums, sample),
                None => *self = Self::Other(Value::Null),
            },
            Self::Other(first) if first.is_null() && value.is_string() => *first = value.clone(),
            Self::Other(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_number_that_any_run_lacks_has_no_mean() {
        let runs = [
            json!({ "all": [1], "late": null, "early": 4, "failure": null }),
            json!({ "all": [3], "late": 5, "early": null, "failure": "reset" }),
        ];
        let means = Tally::of(runs.into_iter()).to_json(&|_, estimate| json!(estimate.mean));
        assert_eq!(means, json!({ "all": [2.0], "late": null, "early": null, "failure": "reset" }));
    }
}
