//! Means over seeds, with confidence intervals.

use serde::Serialize;

/// A mean over seeds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The mean.
    pub mean: f64,
    /// The half-width of the 95% confidence interval, by Student's t. It takes two samples.
    pub ci95: Option<f64>,
    /// How many runs gave a value.
    pub samples: usize,
}

impl Estimate {
    /// The estimate from `samples`, unless there are none.
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Option<Self> {
        let samples: Vec<f64> = samples.into_iter().collect();
        let count = samples.len() as f64;
        // Summing differences keeps the mean of equal samples exact.
        let first = *samples.first()?;
        let mean = first + samples.iter().map(|sample| sample - first).sum::<f64>() / count;
        let squares: f64 = samples.iter().map(|sample| (sample - mean) * (sample - mean)).sum();
        Some(Self::from_sums(mean, squares, samples.len()))
    }

    /// `squares` is the sum of the squared deviations from `mean`.
    pub(super) fn from_sums(mean: f64, squares: f64, samples: usize) -> Self {
        let (count, freedom) = (samples as f64, samples - 1);
        let ci95 =
            (freedom > 0).then(|| student(freedom) * (squares / (count - 1.0) / count).sqrt());
        Self { mean, ci95, samples }
    }
}

/// The 97.5th percentile of Student's t: a table, then a series around the normal distribution's.
fn student(freedom: usize) -> f64 {
    const TABLE: [f64; 9] =
        [12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469, 2.3646, 2.3060, 2.2622];
    let inverse = 1.0 / freedom as f64;
    let series = 1.959_964 + inverse * (2.372_272 + inverse * (2.822_5 + inverse * 2.556));
    TABLE.get(freedom - 1).copied().unwrap_or(series)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students() {
        let estimate = Estimate::of([1.0, 2.0, 3.0]).unwrap();
        assert_eq!(estimate.mean, 2.0);
        assert!((estimate.ci95.unwrap() - 2.484).abs() < 1e-3);
        assert_eq!(Estimate::of([1.0]).unwrap().ci95, None);
        assert_eq!(Estimate::of([]), None);
        for (freedom, percentile) in [(10, 2.228), (30, 2.042), (120, 1.980)] {
            assert!((student(freedom) - percentile).abs() < 1e-3);
        }
    }
}
