//! A quadratic with constant Gaussian gradient noise, by matrix products.

use std::ops::Range;

use core_linalg::dense;
use core_linalg::simd;
use faer::{Accum, Mat, MatMut, MatRef};

use super::loss::{Batch, Evaluation, Loss, MeanCovariance, Sampler, Structure};
use super::source::Source;
use crate::Error;

/// (x − x*)ᵀ H (x − x*)/2 + (x − x*)ᵀ R Z.
pub(super) struct Quadratic {
    pub hessian: Mat<f64>,
    pub minimizer: Vec<f64>,
    pub covariance: Mat<f64>,
    /// R, for which RRᵀ is the covariance.
    pub root: Mat<f64>,
}

impl Quadratic {
    fn rows<'a>(&self, block: &'a [f64]) -> MatRef<'a, f64> {
        MatRef::from_column_major_slice(block, block.len() / self.dimension(), self.dimension())
    }

    fn offsets(&self, x: &[f64]) -> Mat<f64> {
        let x = self.rows(x);
        Mat::from_fn(x.nrows(), x.ncols(), |s, i| x[(s, i)] - self.minimizer[i])
    }

    /// Writes `scale` times the Hessian times each of `rows` to the start of `out`, and half of each
    /// row's product with that to the rest.
    fn apply_hessian(&self, rows: MatRef<f64>, scale: f64, out: &mut [f64]) {
        let (count, d) = rows.shape();
        let (product, halves) = out.split_at_mut(count * d);
        let mut product = MatMut::from_column_major_slice_mut(product, count, d);
        dense::multiply(product.as_mut(), Accum::Replace, rows, self.hessian.as_ref(), scale);
        for (s, half) in halves.iter_mut().enumerate() {
            *half = 0.5 * (0..d).map(|i| rows[(s, i)] * product[(s, i)]).sum::<f64>();
        }
    }
}

impl Loss for Quadratic {
    fn dimension(&self) -> usize {
        self.minimizer.len()
    }

    fn cost(&self) -> f64 {
        self.mean_cost() * 2.0 + 0.7 * self.dimension() as f64
    }

    fn mean_cost(&self) -> f64 {
        0.02 * (self.dimension() as f64).powi(2)
    }

    fn structure(&self) -> Structure {
        Structure::QuadraticWithConstantNoise
    }

    fn source(&self) -> Option<Source> {
        let (hessian, covariance) = (self.hessian.clone(), self.covariance.clone());
        Some(Source::Quadratic { hessian, minimizer: self.minimizer.clone(), covariance })
    }

    fn gradients(&self, x: &[f64], batch: Batch, from: Sampler, out: &mut [f64]) {
        self.apply_hessian(self.offsets(x).as_ref(), batch.total(), out);
        let draws = &mut from.scratch.buffers[0];
        draws.resize(x.len());
        from.stream.fill_normal(draws);
        // A weighted sum of Gaussians is one Gaussian.
        let spread =
            Batch { weights: batch.weights.map(|weight| weight * weight), ..batch }.total();
        let (draws, root) = (self.rows(draws), self.root.transpose());
        let out = MatMut::from_column_major_slice_mut(out, draws.nrows(), draws.ncols());
        dense::multiply(out, Accum::Add, draws, root, spread.sqrt());
    }

    fn curvatures(&self, x: &[f64], p: &[f64], batch: Batch, from: Sampler, out: &mut [f64]) {
        let (product, along) = out.split_at_mut(x.len());
        self.gradients(x, batch, from, product);
        let (p, slopes) = (self.rows(p), self.rows(product));
        for (s, along) in along.iter_mut().enumerate() {
            *along = (0..p.ncols()).map(|i| p[(s, i)] * slopes[(s, i)]).sum();
        }
        self.apply_hessian(p, batch.total(), product);
    }

    fn means(&self, x: &[f64], _: Range<usize>, _: Sampler, out: &mut [f64]) {
        self.apply_hessian(self.offsets(x).as_ref(), 1.0, out);
    }

    /// Two points on each axis of Z have its mean and its covariance.
    fn samples(
        &self,
        x: &[f64],
        _: bool,
        visit: &mut dyn FnMut(&mut [f64], &[f64]),
    ) -> Result<bool, Error> {
        let (Evaluation { mut gradient, value, .. }, offsets) =
            (self.evaluate(x)?, self.offsets(x));
        let (slopes, length) =
            (dense::product(offsets.as_ref(), self.root.as_ref()), (x.len() as f64).sqrt());
        gradient.push(value);
        for (j, sign) in (0..x.len()).flat_map(|j| [(j, length), (j, -length)]) {
            let mut sample = gradient.clone();
            simd::axpy(&mut sample[..x.len()], sign, self.root.col_as_slice(j));
            sample[x.len()] += sign * slopes[(0, j)];
            visit(&mut sample, &[]);
        }
        Ok(true)
    }

    fn evaluate(&self, x: &[f64]) -> Result<Evaluation, Error> {
        let mut gradient = vec![0.0; x.len() + 1];
        self.apply_hessian(self.offsets(x).as_ref(), 1.0, &mut gradient);
        let value = gradient.remove(x.len());
        Ok(Evaluation { value, gradient, standard_error: 0.0 })
    }

    fn covariance(&self, _: &[f64]) -> Result<Mat<f64>, Error> {
        Ok(self.covariance.clone())
    }

    fn mean_covariance(&self, _: &[f64], _: f64) -> Result<MeanCovariance<'_>, Error> {
        Ok(Box::new(|mean, _| self.covariance(mean)))
    }
}
