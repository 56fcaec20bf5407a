//! A smaller table for a law, without the nodes and times that interpolation gives well enough.
//!
//! Each axis, and the time, is halved again and again. The middle of an interval is *needed* by the
//! relative error that interpolation between the interval's ends makes there, or by as much as any
//! node within the interval is. Keeping the nodes that are needed by more than some error gives a
//! table of about that error.

use std::iter::zip;

use super::plant::median;
use super::settings::SETTINGS;
use crate::Region;
use crate::law::Policy;
use crate::law::table::{Axis, ControlTable, Layer, Outer, ValueGrid};

/// What an error counts for outside the region.
const OUTSIDE: f64 = 0.1;
/// What an error in the value counts for, and one in a slope that no control is computed from. Neither
/// changes what the law does.
const VALUE: f64 = 0.1;
const SLOPE: f64 = 0.01;
/// Errors are relative to an entry's size, plus this share of its median size in the region.
const FLOOR: f64 = 0.1;

/// The nodes along the time or along a state.
struct Line<'a> {
    nodes: &'a [f64],
    /// What an error at each node counts for, from zero to one.
    weights: Vec<f64>,
    /// Each node's share in a mean along the line.
    shares: Vec<f64>,
}

impl<'a> Line<'a> {
    /// `density` is that of the means, up to a factor.
    fn new(
        nodes: &'a [f64],
        weight: impl Fn([f64; 2]) -> f64,
        density: impl Fn(f64) -> f64,
    ) -> Self {
        let around = |i: usize| [nodes[i.max(1) - 1], nodes[(i + 1).min(nodes.len() - 1)]];
        let share =
            |i: usize| (around(i)[1] - around(i)[0]) * density(nodes[i]) + f64::MIN_POSITIVE;
        let total: f64 = (0..nodes.len()).map(share).sum();
        let (weights, shares) =
            (0..nodes.len()).map(|i| (weight(around(i)), share(i) / total)).unzip();
        Self { nodes, weights, shares }
    }

    fn of_state(axis: &'a Axis, [low, high]: [f64; 2]) -> Self {
        let width = if high > low { high - low } else { axis.high() - axis.low() };
        let distance =
            |x: f64| if axis.is_periodic() { 0.0 } else { (low - x).max(x - high).max(0.0) };
        let weight = |[a, b]: [f64; 2]| {
            if axis.is_periodic() || (a <= high && low <= b) { 1.0 } else { OUTSIDE }
        };
        Self::new(axis.nodes(), weight, |x| (1.0 + SETTINGS.flare * distance(x) / width).powi(-2))
    }

    /// A value that is singular at the horizon would need every step before it, so the weight fades
    /// over the last part.
    fn of_time(times: &'a [f64]) -> Self {
        let end = times[times.len() - 1];
        let weight = |[from, _]: [f64; 2]| (SETTINGS.periods as f64 * (1.0 - from / end)).min(1.0);
        Self::new(times, weight, |_| 1.0)
    }
}

/// Sets the needs within an interval from the error at each middle, and returns the greatest.
fn halve(needs: &mut [f64], [low, high]: [usize; 2], error: &impl Fn([usize; 3]) -> f64) -> f64 {
    if high - low < 2 {
        return 0.0;
    }
    let middle = low.midpoint(high);
    let within = halve(needs, [low, middle], error).max(halve(needs, [middle, high], error));
    needs[middle] = needs[middle].max(within).max(error([low, middle, high]));
    needs[middle]
}

/// A tabulated law, and how much it needs each time and each node.
pub(super) struct Thinning<'a> {
    whole: &'a Policy,
    /// For the times, and then for each axis.
    needs: Vec<Vec<f64>>,
    /// The bytes that each node takes at each time, and those of the rest of the law.
    bytes: [usize; 2],
}

impl<'a> Thinning<'a> {
    /// There is none unless the law is a grid's, with one regime.
    pub fn of(whole: &'a Policy, region: &Region) -> Option<Self> {
        let mut ranges: Vec<[f64; 2]> =
            zip(region.low(), region.high()).map(|(&a, &b)| [a, b]).collect();
        let (times, blends, layers): (&[f64], _, Vec<(&ValueGrid, &[f64])>) = match whole {
            Policy::Table(table) if table.regimes.len() == 1 => {
                let layers = table.layers.iter().map(|layer| (&layer.value, &layer.controls[..]));
                (&table.times, table.blends, layers.collect())
            }
            Policy::Grid(ValueGrid { outer: Some(outer), .. }, _) => {
                let turned = |row: &[f64]| {
                    let terms = |pick: fn(f64, f64) -> f64| {
                        zip(row, &ranges).map(|(by, [a, b])| pick(by * a, by * b)).sum()
                    };
                    [terms(f64::min), terms(f64::max)]
                };
                ranges = outer.turn.chunks(ranges.len()).map(turned).collect();
                (&[0.0], true, vec![(&outer.grid, &[])])
            }
            Policy::Grid(grid, _) => (&[0.0], true, vec![(grid, &[])]),
            _ => return None,
        };
        let (grid, d) = (layers[0].0, ranges.len());
        let (nodes, m) = (grid.values.len(), layers[0].1.len() / grid.values.len());
        let states = zip(&grid.axes, ranges).map(|(axis, range)| Line::of_state(axis, range));
        let lines: Vec<Line> = std::iter::once(Line::of_time(times)).chain(states).collect();
        // An entry is a node at a time. Its number is the sum of its indices times these strides.
        let strides: Vec<usize> =
            (0..=d).map(|k| lines[k + 1..].iter().map(|line| line.nodes.len()).product()).collect();
        let index = |entry: usize, k: usize| entry / strides[k] % lines[k].nodes.len();
        let inside: Vec<usize> = (0..nodes)
            .filter(|&node| (1..=d).all(|k| lines[k].weights[index(node, k)] == 1.0))
            .collect();
        // The columns of a table are the value, its slopes, and the controls.
        let read = |time: usize, node: usize, column: usize| match column {
            0 => layers[time].0.values[node],
            _ if column <= d => layers[time].0.slopes[node * d + column - 1],
            _ => layers[time].1[node * m + column - 1 - d],
        };
        let columns = 1 + d + m;
        let floor = |at: usize| {
            let sizes = inside.iter().map(|&node| read(at / columns, node, at % columns).abs());
            FLOOR * median(sizes.filter(|size| size.is_normal())).unwrap_or(f64::MIN_POSITIVE)
        };
        let floors: Vec<f64> = (0..times.len() * columns).map(floor).collect();
        let needs_along = |k: usize| {
            let (line, stride) = (&lines[k], strides[k]);
            // The entries at the start of the line, and their shares in a mean across it.
            let mut across = vec![(0, 0, 1.0)];
            for j in (0..=d).filter(|&j| j != k) {
                let (shares, stride) = (&lines[j].shares, strides[j]);
                let spread = |&(time, node, share): &(usize, usize, f64)| {
                    shares.iter().enumerate().map(move |(i, own)| match j {
                        0 => (i, node, share * own),
                        _ => (time, node + i * stride, share * own),
                    })
                };
                across = across.iter().flat_map(spread).collect();
            }
            let error = |indices: [usize; 3]| {
                let [low, middle, high] = indices.map(|i| line.nodes[i]);
                let far = if k > 0 || blends { (middle - low) / (high - low) } else { 0.0 };
                let is_last = k == 0 && indices[2] + 1 == times.len();
                let square = |&(time, node, share): &(usize, usize, f64)| {
                    let [a, at, b] =
                        indices.map(|i| if k == 0 { (i, node) } else { (time, node + i * stride) });
                    let miss = |column: usize| {
                        let [first, own, last] = [a, at, b].map(|at| read(at.0, at.1, column));
                        let far = if is_last && column > d { 0.0 } else { far };
                        let mut miss = first + far * (last - first) - own;
                        if column == 0 && k > 0 {
                            // The value's interpolation uses its slopes, to be exact for quadratics.
                            let bend = read(b.0, b.1, k) - read(a.0, a.1, k);
                            miss -= 0.5 * far * (high - middle) * bend;
                        }
                        let weight = match column {
                            0 => VALUE,
                            _ if column <= d && m > 0 => SLOPE,
                            _ => 1.0,
                        };
                        weight
                            * (miss.abs() / (own.abs() + floors[at.0 * columns + column])).min(1.0)
                    };
                    share * (0..columns).map(miss).fold(0.0, f64::max).powi(2)
                };
                let weight =
                    line.weights[indices[0] + 1..indices[2]].iter().copied().fold(0.0, f64::max);
                weight * across.iter().map(square).sum::<f64>().sqrt()
            };
            // The ends and the equilibrium always stay.
            let rest = grid.resting_node.filter(|_| k > 0).map(|node| index(node, k));
            let fixed: Vec<usize> =
                [Some(0), rest, Some(line.nodes.len() - 1)].into_iter().flatten().collect();
            let mut needs = vec![0.0; line.nodes.len()];
            for ends in fixed.windows(2) {
                halve(&mut needs, [ends[0], ends[1]], &error);
            }
            fixed.iter().for_each(|&i| needs[i] = f64::INFINITY);
            needs
        };
        let each = size_of::<f64>() * if m > 0 { m } else { d };
        let bytes = [each, whole.size() - each * nodes * times.len()];
        Some(Self { whole, needs: (0..=d).map(needs_along).collect(), bytes })
    }

    /// The least error at which the law takes at most `size` bytes, or else that of the smallest law.
    pub fn error_at(&self, size: usize) -> f64 {
        let mut errors: Vec<f64> = self.needs.concat();
        errors.retain(|need| need.is_finite());
        errors.push(-1.0);
        errors.sort_by(f64::total_cmp);
        let is_too_large = |&error: &f64| {
            let entries: usize = self.kept(error).iter().map(Vec::len).product();
            self.bytes[0] * entries + self.bytes[1] > size
        };
        errors[errors.partition_point(is_too_large).min(errors.len() - 1)]
    }

    /// The indices of the times, and of each axis's nodes, that are needed by more than `error`.
    fn kept(&self, error: f64) -> Vec<Vec<usize>> {
        let along = |needs: &Vec<f64>| (0..needs.len()).filter(|&i| needs[i] > error).collect();
        self.needs.iter().map(along).collect()
    }

    /// The law that has only those.
    pub fn within(&self, error: f64) -> Policy {
        let kept = self.kept(error);
        let mut nodes = vec![0];
        for (kept, all) in zip(&kept, &self.needs).skip(1) {
            nodes = nodes
                .iter()
                .flat_map(|node| kept.iter().map(move |i| node * all.len() + i))
                .collect();
        }
        let thinned = |grid: &ValueGrid| {
            let axis = |(axis, kept): (&Axis, &Vec<usize>)| {
                Axis::new(rows(axis.nodes(), 1, kept), axis.is_periodic())
            };
            ValueGrid {
                axes: zip(&grid.axes, &kept[1..]).map(axis).collect(),
                values: rows(&grid.values, 1, &nodes),
                slopes: rows(&grid.slopes, grid.axes.len(), &nodes),
                curvature: grid.curvature.clone(),
                resting_node: grid.resting_node.and_then(|node| nodes.binary_search(&node).ok()),
                growth: grid.growth,
                outer: None,
            }
        };
        match self.whole {
            Policy::Table(table) => {
                // The last controls hold until the horizon. Those just before it can be huge, as when
                // all wealth must be spent, and must not be blended into earlier times.
                let last = kept[0][kept[0].len().saturating_sub(2)];
                let layer = |&time: &usize| {
                    let Layer { value, stops, .. } = &table.layers[time];
                    let controls =
                        rows(&table.layers[time.min(last)].controls, table.controls(), &nodes);
                    Layer {
                        value: thinned(value),
                        controls,
                        stops: rows(stops, usize::from(!stops.is_empty()), &nodes),
                    }
                };
                Policy::Table(ControlTable {
                    times: rows(&table.times, 1, &kept[0]),
                    blends: table.blends,
                    regimes: table.regimes.clone(),
                    layers: kept[0].iter().map(layer).collect(),
                    guard: table.guard.clone(),
                })
            }
            Policy::Grid(grid, minimizer) => {
                let turned = |outer: &Outer| {
                    let outer = Outer {
                        beyond: outer.beyond.clone(),
                        turn: outer.turn.clone(),
                        grid: thinned(&outer.grid),
                    };
                    ValueGrid { outer: Some(Box::new(outer)), ..grid.clone() }
                };
                Policy::Grid(
                    grid.outer.as_deref().map_or_else(|| thinned(grid), turned),
                    minimizer.clone(),
                )
            }
            other => other.clone(),
        }
    }
}

/// Some rows of a table of this width.
fn rows<T: Copy>(table: &[T], width: usize, kept: &[usize]) -> Vec<T> {
    kept.iter().flat_map(|row| &table[row * width..][..width]).copied().collect()
}
