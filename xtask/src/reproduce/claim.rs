//! A claim of the papers, and what an experiment finds about it.

use serde::Serialize;

use super::Plot;

/// A claim, and the experiment that tests it. All text is plain, and in our own words.
#[derive(Serialize)]
pub struct Claim {
    /// The survey's subsection, or "8", or "slides".
    pub section: &'static str,
    /// What is checked, in a line. Where the paper is wrong, this is the corrected claim.
    pub claim: &'static str,
    /// What the paper says.
    pub paper: &'static str,
    /// Where the paper is wrong, and the repair. The experiment then shows the printed form failing.
    pub correction: Option<&'static str>,
    #[serde(skip)]
    pub experiment: fn() -> anyhow::Result<Finding>,
}

/// A measured number, and the range that it must lie in.
#[derive(Serialize)]
pub struct Check {
    pub what: String,
    pub measured: f64,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
    pub holds: bool,
}

/// Measurements that are shown and not judged.
#[derive(Serialize)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// What an experiment measured.
#[derive(Default, Serialize)]
pub struct Finding {
    /// How it was measured, and what came out.
    pub measured: String,
    pub checks: Vec<Check>,
    pub tables: Vec<Table>,
    #[serde(skip)]
    pub plots: Vec<Plot>,
}

impl Finding {
    pub fn new(measured: impl Into<String>) -> Self {
        Self { measured: measured.into(), ..Self::default() }
    }

    fn check(mut self, what: String, measured: f64, low: Option<f64>, high: Option<f64>) -> Self {
        let holds =
            low.is_none_or(|low| measured >= low) && high.is_none_or(|high| measured <= high);
        self.checks.push(Check { what, measured, at_least: low, at_most: high, holds });
        self
    }

    /// Checks that `measured` is at most `limit`. NaN fails every check.
    pub fn at_most(self, what: impl Into<String>, measured: f64, limit: f64) -> Self {
        self.check(what.into(), measured, None, Some(limit))
    }

    /// Checks that `measured` is at least `limit`.
    pub fn at_least(self, what: impl Into<String>, measured: f64, limit: f64) -> Self {
        self.check(what.into(), measured, Some(limit), None)
    }

    /// Checks that `measured` lies from `low` to `high`.
    pub fn between(self, what: impl Into<String>, measured: f64, low: f64, high: f64) -> Self {
        self.check(what.into(), measured, Some(low), Some(high))
    }

    pub fn table(mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let header = header.iter().map(|&name| name.into()).collect();
        self.tables.push(Table { header, rows: rows.into_iter().collect() });
        self
    }

    pub fn plot(mut self, plot: Plot) -> Self {
        self.plots.push(plot);
        self
    }

    /// A finding without a check supports nothing.
    pub fn holds(&self) -> bool {
        !self.checks.is_empty() && self.checks.iter().all(|check| check.holds)
    }
}

/// A number to four significant digits, without needless zeros.
pub fn figure(value: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    if value.fract() == 0.0 && value.abs() < 1e7 {
        format!("{}", value + 0.0)
    } else if (1e-3..1e7).contains(&rounded.abs()) {
        format!("{rounded}")
    } else {
        format!("{rounded:e}")
    }
}

/// The largest of `values`, or NaN if any is: `f64::max` would hide it from a check.
pub fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    let larger = |a: f64, b: f64| if a >= b || a.is_nan() { a } else { b };
    values.into_iter().reduce(larger).unwrap_or(f64::NAN)
}

/// The smallest of `values`, or NaN if any is.
pub fn smallest(values: impl IntoIterator<Item = f64>) -> f64 {
    -largest(values.into_iter().map(|value| -value))
}
