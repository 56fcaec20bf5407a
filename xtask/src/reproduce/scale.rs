//! Where values fall on an axis, and its ticks.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

use super::figure;
use super::plot::Axis;

/// An axis over a range of places. On a logarithmic one, a place is a value's logarithm.
pub(super) struct Scale {
    places: RangedCoordf64,
    log: bool,
}

impl Axis {
    pub(super) fn place(&self, value: f64) -> f64 {
        if self.log { value.log10() } else { value }
    }

    pub(super) fn scale(&self, places: Range<f64>) -> Scale {
        Scale { places: places.into(), log: self.log }
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, place: &f64, limit: (i32, i32)) -> i32 {
        self.places.map(place, limit)
    }

    fn range(&self) -> Range<f64> {
        self.places.range()
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let (range, most) = (self.range(), hint.max_num_points());
        if !self.log || most == 0 {
            return self.places.key_points(hint);
        }
        let decades = range.start.floor() as i32..=range.end as i32;
        let ticks = |multiples: &[f64], every: i32| -> Vec<f64> {
            let decades = decades.clone().filter(|decade| decade % every == 0).map(f64::from);
            let places =
                decades.flat_map(|decade| multiples.iter().map(move |m| decade + m.log10()));
            places.filter(|place| range.contains(place)).collect()
        };
        let within_decades = [ticks(&[1.0, 2.0, 5.0], 1), ticks(&[1.0, 3.0], 1)];
        let mut finest_first = within_decades.into_iter().chain((1..).map(|n| ticks(&[1.0], n)));
        finest_first.find(|ticks| ticks.len() <= most).unwrap_or_default()
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, &place: &f64) -> String {
        let value = if self.log { 10f64.powf(place) } else { place };
        let value: f64 = format!("{value:.2e}").parse().unwrap_or(value);
        match value.abs() {
            // Linear ticks are sums of steps, so zero may arrive as rounding noise.
            ..1e-15 if !self.log => "0".into(),
            1e5.. => format!("{value:e}"),
            _ => figure(value),
        }
    }
}
