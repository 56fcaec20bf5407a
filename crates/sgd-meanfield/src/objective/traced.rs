//! A loss that the user writes as traced arithmetic.

use std::ops::Range;
use std::sync::OnceLock;

use core_linalg::progress;
use core_linalg::random::Stream;
use core_linalg::simd::{self, Aligned};
use core_linalg::trace::{Function, LANES, TraceError, Workspace, dot, gradient};
use faer::MatRef;

use super::gather::gather;
use super::loss::{Batch, CHUNK, Loss, PATH_DRAWS, POINT_DRAWS, Sampler, Scratch, Structure};
use super::source::Source;
use super::tails::Sizes;
use crate::Error;

pub(super) struct Traced {
    /// `[x, z]` to the value, as it was given.
    loss: Function,
    /// `[x, z]` to the gradient.
    gradient: Function,
    /// `[x, z]` to the gradient and the value.
    both: Function,
    /// `[x, z, p]` to the Hessian times p, and p·gradient.
    curvature: Function,
    /// Whether Z is one of `nodes`, and not Gaussian.
    is_data: bool,
    /// The values of Z, row by row, over which the mean is exact.
    nodes: Option<Nodes>,
    /// Z = 0, if the loss is affine in a Gaussian Z. It then gives the mean, though not Σ.
    centre: Option<Nodes>,
    /// For importance sampling. It is traced when a mean first has to be estimated.
    sizes: OnceLock<Result<Sizes, TraceError>>,
}

struct Nodes {
    count: usize,
    entries: Vec<f64>,
}

impl Nodes {
    fn of_data(data: MatRef<f64>) -> Self {
        let entries = data.row_iter().flat_map(|row| row.iter().copied()).collect();
        Self { count: data.nrows(), entries }
    }

    /// Points at which polynomials of the given degree have their Gaussian means.
    fn gaussian(size: usize, degree: u32) -> Option<Self> {
        let axis = |k: usize| {
            let length = [1.0, -1.0][k % 2] * (size as f64).sqrt();
            (0..size).map(move |i| if i == k / 2 { length } else { 0.0 })
        };
        match degree {
            0 => Some(Self { count: 1, entries: vec![0.0; size] }),
            1..=3 if size <= 4096 => {
                Some(Self { count: 2 * size, entries: (0..2 * size).flat_map(axis).collect() })
            }
            _ => None,
        }
    }

    fn rows(&self, first: usize, count: usize) -> &[f64] {
        let size = self.entries.len() / self.count;
        &self.entries[first * size..][..count * size]
    }
}

impl Traced {
    pub fn new(loss: &Function, data: Option<MatRef<f64>>) -> Result<Self, Error> {
        let (d, size) = (loss.arguments()[0], loss.arguments()[1]);
        let both = Function::trace([d, size], |[x, z]| {
            let value = loss.call(&[x, z]);
            [gradient(value[0], x), value].concat()
        })?;
        let slope = Function::trace([d, size], |[x, z]| both.call(&[x, z]).into_iter().take(d))?;
        let curvature = Function::trace([d, size, d], |[x, z, p]| {
            let along = dot(&slope.call(&[x, z]), p);
            [gradient(along, x), vec![along]].concat()
        })?;
        let nodes = match data {
            Some(data) => Some(Nodes::of_data(data)),
            None => loss.degree(1).and_then(|degree| Nodes::gaussian(size, degree)),
        };
        let (is_data, affine) = (data.is_some(), matches!(loss.degree(1), Some(0 | 1)));
        let centre = Nodes::gaussian(size, 0).filter(|_| affine && !is_data);
        let (loss, sizes) = (loss.clone(), OnceLock::new());
        Ok(Self { loss, gradient: slope, both, curvature, is_data, nodes, centre, sizes })
    }

    fn size(&self) -> usize {
        self.gradient.arguments()[1]
    }

    fn exact_nodes(&self, for_covariance: bool) -> Option<&Nodes> {
        match for_covariance {
            true => self.nodes.as_ref().filter(|_| self.is_data || self.gradient_is_affine_in(1)),
            false => self.centre.as_ref().or(self.nodes.as_ref()),
        }
    }

    fn gradient_is_affine_in(&self, argument: usize) -> bool {
        matches!(self.gradient.degree(argument), Some(0 | 1))
    }

    /// Fills a block with `count` fresh values of Z.
    fn draw(&self, count: usize, stream: &mut Stream, starts: &mut Vec<usize>, z: &mut Aligned) {
        z.resize(count * self.size());
        let Some(data) = self.nodes.as_ref().filter(|_| self.is_data) else {
            return stream.fill_normal(z);
        };
        starts.clear();
        starts.extend((0..count).map(|_| stream.below(data.count) * self.size()));
        gather(&data.entries, starts, self.size(), z, count);
    }

    /// The weighted sum of `function` over a fresh batch for each point.
    fn accumulate(
        &self,
        function: &Function,
        [x, p]: [&[f64]; 2],
        batch: Batch,
        from: Sampler,
        out: &mut [f64],
    ) {
        let Scratch { workspace, buffers: [z, term, weights, _], rows } = from.scratch;
        let (count, taken) = (x.len() / self.dimension(), function.arguments().len());
        if batch.draws == 1 && batch.weight(0) == 1.0 {
            self.draw(count, from.stream, rows, z);
            return function.eval_block(workspace, count, &[x, z, p][..taken], out);
        }
        out.fill(0.0);
        if count == 1 && batch.draws >= 4 {
            // With a single path, the SIMD lanes run across its batch instead.
            weights.resize(batch.draws.min(2 * LANES));
            weights.iter_mut().enumerate().for_each(|(draw, weight)| *weight = batch.weight(draw));
            for first in (0..batch.draws).step_by(weights.len()) {
                let n = weights.len().min(batch.draws - first);
                self.draw(n, from.stream, rows, z);
                term.resize(n * out.len());
                function.eval_block(workspace, n, &[x, z, p][..taken], term);
                out.iter_mut()
                    .zip(term.chunks(n))
                    .for_each(|(sum, row)| *sum += simd::dot(row, &weights[..n]));
            }
            return;
        }
        term.resize(out.len());
        for draw in 0..batch.draws {
            self.draw(count, from.stream, rows, z);
            function.eval_block(workspace, count, &[x, z, p][..taken], term);
            simd::axpy(out, batch.weight(draw), term);
        }
    }
}

impl Loss for Traced {
    fn dimension(&self) -> usize {
        self.gradient.outputs()
    }

    fn cost(&self) -> f64 {
        0.04 * self.gradient.operations() as f64 + 0.7 * self.size() as f64
    }

    fn mean_cost(&self) -> f64 {
        let points = self.exact_nodes(false).map_or(PATH_DRAWS, |nodes| nodes.count);
        0.04 * self.both.operations() as f64 * points as f64
    }

    fn structure(&self) -> Structure {
        // Testing for a constant Hessian would wrongly accept a loss with kinks, such as the hinge.
        if !self.gradient_is_affine_in(0) || self.exact_nodes(true).is_none() {
            return Structure::General;
        }
        let d = self.dimension();
        let hessian = Function::trace([d, self.size(), d], |[x, z, p]| {
            self.curvature.call(&[x, z, p]).into_iter().take(d)
        });
        match hessian.is_ok_and(|hessian| hessian.degree(1) == Some(0)) {
            true => Structure::QuadraticWithConstantNoise,
            false => Structure::Quadratic,
        }
    }

    fn source(&self) -> Option<Source> {
        let loss = self.loss.clone();
        Some(match self.nodes.as_ref().filter(|_| self.is_data) {
            Some(Nodes { count, entries }) => {
                let data = MatRef::from_row_major_slice(entries, *count, self.size()).to_owned();
                Source::Rows { loss, data }
            }
            None => Source::Gaussian { loss },
        })
    }

    fn gradients(&self, x: &[f64], batch: Batch, from: Sampler, out: &mut [f64]) {
        self.accumulate(&self.gradient, [x, &[]], batch, from, out);
    }

    fn curvatures(&self, x: &[f64], p: &[f64], batch: Batch, from: Sampler, out: &mut [f64]) {
        self.accumulate(&self.curvature, [x, p], batch, from, out);
    }

    fn terms(&self) -> usize {
        self.exact_nodes(false).map_or(1, |nodes| nodes.count)
    }

    fn means(&self, x: &[f64], terms: Range<usize>, from: Sampler, out: &mut [f64]) {
        let Some(nodes) = self.exact_nodes(false) else {
            return self.accumulate(&self.both, [x, &[]], Batch::mean_of(PATH_DRAWS), from, out);
        };
        let Scratch { workspace, buffers: [term, ..], .. } = from.scratch;
        term.resize(out.len());
        for row in terms {
            let count = x.len() / self.dimension();
            self.both.eval_block(workspace, count, &[x, nodes.rows(row, 1)], term);
            simd::axpy(out, 1.0 / nodes.count as f64, term);
        }
    }

    fn samples(
        &self,
        x: &[f64],
        for_covariance: bool,
        visit: &mut dyn FnMut(&mut [f64], &[f64]),
    ) -> Result<bool, Error> {
        let nodes = self.exact_nodes(for_covariance);
        let total = nodes.map_or(POINT_DRAWS, |nodes| nodes.count);
        let (mut workspace, mut stream) = (Workspace::default(), Stream::new(0, 0));
        let (mut drawn, mut weights, mut out) = (Vec::new(), Vec::new(), Vec::new());
        let sizes =
            nodes.is_none().then(|| self.sizes.get_or_init(|| Sizes::new(&self.both)).as_ref());
        let power = if for_covariance { 2.0 } else { 1.0 };
        let mixture = sizes.transpose().map_err(Clone::clone)?.map(|sizes| sizes.mixture(x, power));
        for first in (0..total).step_by(CHUNK) {
            progress::report("sampling gradients", first, Some(total))?;
            let count = CHUNK.min(total - first);
            if let Some(mixture) = &mixture {
                drawn.resize(count * self.size(), 0.0);
                stream.fill_normal(&mut drawn);
                mixture.shift(first, &mut drawn, &mut weights);
            }
            let z = nodes.map_or(&drawn[..], |nodes| nodes.rows(first, count));
            out.resize(count * (x.len() + 1), 0.0);
            self.both.eval_rows(&mut workspace, count, &[x, z], &mut out);
            visit(&mut out, &weights);
        }
        Ok(nodes.is_some())
    }
}
