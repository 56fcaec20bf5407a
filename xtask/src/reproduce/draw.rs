//! Draws a [`Plot`] as SVG.

use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::plot::{Field, Mark, Plot, Point, Series};
use super::scale::Scale;
use super::{figure, largest, smallest};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Scale, Scale>>;

const SIZE: (u32, u32) = (480, 320);
const LEGEND_ROW: u32 = 18;
const FONT: (&str, u32) = ("sans-serif", 15);

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

fn extent(places: impl Iterator<Item = f64>) -> Range<f64> {
    let shown: Vec<f64> = places.filter(|place| place.is_finite()).collect();
    let (low, high) = (smallest(shown.iter().copied()), largest(shown));
    match 0.04 * (high - low) {
        margin if margin > 0.0 => low - margin..high + margin,
        0.0 => low - 1.0..high + 1.0,
        _ => 0.0..1.0,
    }
}

/// From dark blue through teal to yellow, as `share` goes from 0 to 1.
fn shade(share: f64) -> RGBColor {
    const STOPS: [[f64; 3]; 3] = [[45.0, 30.0, 110.0], [35.0, 150.0, 140.0], [250.0, 230.0, 60.0]];
    let (low, t) = if share < 0.5 { (0, 2.0 * share) } else { (1, 2.0 * share - 1.0) };
    let channel = |c: usize| (STOPS[low][c] + t * (STOPS[low + 1][c] - STOPS[low][c])) as u8;
    RGBColor(channel(0), channel(1), channel(2))
}

fn draw_field(chart: &mut Chart, key: &Area, field: &Field) -> Result<()> {
    const LEVELS: f64 = 63.0;
    let finite = || field.values.iter().copied().filter(|value| value.is_finite());
    let (low, high) = (smallest(finite()), largest(finite()));
    let level = |value: f64| (LEVELS * (value - low) / (high - low).max(f64::MIN_POSITIVE)).round();
    let edge = |(from, to): Point, i: usize| from + (to - from) * i as f64 / field.side as f64;
    for (j, row) in field.values.chunks(field.side).enumerate() {
        // Neighbours of one colour share a rectangle, which keeps the page small.
        let mut i = 0;
        for run in row.chunk_by(|&a, &b| level(a) == level(b)) {
            let corner = |i, j| (edge(field.x, i), edge(field.y, j));
            let corners = [corner(i, j), corner(i + run.len(), j + 1)];
            if run[0].is_finite() {
                let colour = shade(level(run[0]) / LEVELS).filled();
                chart.plotting_area().draw(&Rectangle::new(corners, colour))?;
            }
            i += run.len();
        }
    }
    for step in 0..40 {
        let corners = [(180 + 4 * step, 2), (184 + 4 * step, 14)];
        key.draw(&Rectangle::new(corners, shade(f64::from(step) / 39.0).filled()))?;
    }
    key.draw(&Text::new(figure(low), (125, 3), FONT))?;
    key.draw(&Text::new(figure(high), (348, 3), FONT))?;
    Ok(())
}

/// Draws marks on any area, so that the chart and its legend look alike.
fn draw_marks<C: CoordTranslate<From: Copy + 'static>>(
    area: &DrawingArea<SVGBackend, C>,
    points: &[C::From],
    mark: Mark,
    colour: RGBColor,
) -> Result<()> {
    let pen = colour.stroke_width(2);
    match mark {
        Mark::Line if points.len() > 1 => area.draw(&PathElement::new(points, pen))?,
        Mark::Dashed => {
            area.draw(&plotters::element::DashedPathElement::new(points.to_vec(), 6, 4, pen))?
        }
        _ => points.iter().try_for_each(|&at| area.draw(&Circle::new(at, 3, colour.filled())))?,
    }
    Ok(())
}

impl Plot {
    /// The first series of each name.
    fn legend(&self) -> Vec<&Series> {
        let mut entries: Vec<&Series> = Vec::new();
        for series in &self.series {
            if entries.iter().all(|entry| entry.name != series.name) {
                entries.push(series);
            }
        }
        entries
    }

    fn places(&self, series: &Series) -> Vec<Point> {
        series.points.iter().map(|&(x, y)| (self.x.place(x), self.y.place(y))).collect()
    }

    pub(super) fn svg(&self) -> Result<String> {
        let legend = self.legend();
        let columns =
            if legend.iter().all(|entry| entry.name.chars().count() <= 28) { 2 } else { 1 };
        let key_rows = u32::from(self.field.is_some());
        let height = SIZE.1 + LEGEND_ROW * (key_rows + (legend.len() as u32).div_ceil(columns)) + 6;
        let all = || self.series.iter().flat_map(|series| self.places(series));
        let shown = || all().filter(|(x, y)| x.is_finite() && y.is_finite());
        let (x, y) = match &self.field {
            Some(field) => (field.x.0..field.x.1, field.y.0..field.y.1),
            None => (extent(shown().map(|at| at.0)), extent(shown().map(|at| at.1))),
        };

        let mut svg = String::new();
        let whole = SVGBackend::with_string(&mut svg, (SIZE.0, height)).into_drawing_area();
        whole.fill(&WHITE)?;
        let (upper, lower) = whole.split_vertically(SIZE.1);
        let mut chart = ChartBuilder::on(&upper)
            .caption(&self.title, ("sans-serif", 17))
            .margin(10)
            .x_label_area_size(38)
            .y_label_area_size(74)
            .build_cartesian_2d(self.x.scale(x.clone()), self.y.scale(y.clone()))?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .x_labels(7)
            .y_labels(7)
            .label_style(FONT)
            .x_desc(&self.x.label)
            .y_desc(&self.y.label)
            .draw()?;
        if let Some(field) = &self.field {
            draw_field(&mut chart, &lower, field)?;
        }
        for (index, entry) in (0u32..).zip(legend) {
            // The first colour is too like a field's.
            let colour = COLOURS[(index + key_rows) as usize % COLOURS.len()];
            for series in self.series.iter().filter(|series| series.name == entry.name) {
                for run in self.places(series).split(|at| !x.contains(&at.0) || !y.contains(&at.1))
                {
                    draw_marks(chart.plotting_area(), run, series.mark, colour)?;
                }
            }
            let left = (40 + index % columns * 220) as i32;
            let top = (LEGEND_ROW * (key_rows + index / columns)) as i32;
            let sample = [(left, top + 8), (left + 18, top + 8)];
            draw_marks(&lower, &sample, entry.mark, colour)?;
            lower.draw(&Text::new(entry.name.as_str(), (left + 26, top + 3), FONT))?;
        }
        whole.present()?;
        drop(chart);
        drop((whole, upper, lower));
        Ok(svg)
    }
}
