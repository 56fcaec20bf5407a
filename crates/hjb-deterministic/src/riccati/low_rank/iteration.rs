//! One step of the RADI iteration of Benner, Bujanović, Kürschner and Saak, *RADI: a low-rank ADI-type
//! algorithm for large scale algebraic Riccati equations*. With no inputs it is a step of ADI.
//!
//! What remains to be added to `X` solves an equation of the first one's form, with the closed loop
//! `F = A − K Bᵀ` and a constant term `W Wᵀ`. If `F V = W h + E V H`, then adding `V Y⁻¹ Vᵀ` keeps that
//! form, where `Y H + Hᵀ Y = hᵀh + VᵀB BᵀV`. A shift gives such a `V`, whether it is real or complex.

use core_linalg::dense::{self, Cholesky, Lu, product};
use faer::{Accum, Mat, MatRef, c64};

use crate::riccati::matrix::{add, shift};
use crate::riccati::{Error, Lyapunov, Time};

/// A pair `(A, E)`.
pub trait Shifted {
    /// `(A + σE)⁻¹ x`, or `None` if that is singular. For a complex `σ`, the real parts of all the
    /// columns come first, and then the imaginary ones.
    fn solve(&mut self, sigma: c64, x: MatRef<f64>) -> Result<Option<Mat<f64>>, Error>;

    /// `E x`.
    fn mass(&self, x: MatRef<f64>) -> Mat<f64>;
}

/// The equation for what remains.
#[derive(Clone)]
pub struct Remainder {
    pub w: Mat<f64>,
    pub b: Mat<f64>,
    pub gain: Mat<f64>,
    /// Whether the gain follows `X`. If not, this is the Lyapunov equation of a fixed law.
    pub learns: bool,
    /// The first norm of each column of `W`, so that a small output counts as much as a large one.
    pub sizes: Vec<f64>,
}

impl Remainder {
    pub fn new(w: MatRef<f64>, b: MatRef<f64>, gain: Mat<f64>, learns: bool) -> Self {
        let sizes = w.col_iter().map(|column| column.norm_l2().max(f64::MIN_POSITIVE)).collect();
        Self { w: w.to_owned(), b: b.to_owned(), gain, learns, sizes }
    }

    /// The sum over the outputs of the share of their residual that is left.
    pub fn size(&self) -> f64 {
        self.w.col_iter().zip(&self.sizes).map(|(w, size)| (w.norm_l2() / size).powi(2)).sum()
    }

    /// As [`Self::size`], for the response at the rate `sigma`. `first` is the first `W`.
    pub fn response(
        &self,
        pair: &mut dyn Shifted,
        sigma: c64,
        first: MatRef<f64>,
    ) -> Result<f64, Error> {
        let (n, outputs) = first.shape();
        let both = side_by_side(n, [self.w.as_ref(), first]);
        let Some(v) = self.closed_loop_solve(pair, sigma, both.as_ref())? else { return Ok(0.0) };
        let size = |j: usize| {
            let parts = v.col_iter().skip(j).step_by(2 * outputs);
            parts.fold(0.0, |size, part| part.norm_l2().hypot(size))
        };
        Ok((0..outputs).map(|j| (size(j) / size(outputs + j).max(f64::MIN_POSITIVE)).powi(2)).sum())
    }

    /// Takes a step, and returns the new columns of `Z`. If it breaks down, nothing has changed.
    pub fn step(&mut self, pair: &mut dyn Shifted, sigma: c64) -> Result<Option<Mat<f64>>, Error> {
        let Some(mut v) = self.closed_loop_solve(pair, sigma, self.w.as_ref())? else {
            return Ok(None);
        };
        let (outputs, width) = (self.w.ncols(), v.ncols());
        // The rates are −H, in units of |σ|.
        let (unit, mut rates) = (sigma / sigma.norm(), Mat::zeros(width, width));
        shift(&mut rates, unit.re);
        for i in outputs..width {
            (rates[(i - outputs, i)], rates[(i, i - outputs)]) = (unit.im, -unit.im);
        }
        let reach =
            product(v.transpose(), self.b.subcols(0, if self.learns { self.b.ncols() } else { 0 }));
        let mut source = product(reach.as_ref(), reach.transpose());
        (0..outputs).for_each(|i| source[(i, i)] += 1.0);
        source *= sigma.norm().recip();
        let y = Lyapunov::new(Time::Continuous, rates.as_ref(), source.as_ref()).map(|y| y.cost());
        let Ok(Ok(Ok(root))) = y.map(|y| y.map(|y| Cholesky::new(y.x))) else { return Ok(None) };

        let mut weights =
            side_by_side(width, [Mat::identity(width, outputs).as_ref(), reach.as_ref()]);
        dense::solve_lower(root.lower(), weights.as_mut());
        dense::solve_lower(root.lower(), v.as_mut().transpose_mut());
        let change = product(pair.mass(v.as_ref()).as_ref(), weights.as_ref());
        add(&mut self.w, 1.0, change.subcols(0, outputs));
        if self.learns {
            add(&mut self.gain, 1.0, change.subcols(outputs, self.b.ncols()));
        }
        Ok(Some(v))
    }

    /// `(A − K Bᵀ + σE)⁻¹ W`, by Sherman, Morrison and Woodbury's formula.
    fn closed_loop_solve(
        &self,
        pair: &mut dyn Shifted,
        sigma: c64,
        w: MatRef<f64>,
    ) -> Result<Option<Mat<f64>>, Error> {
        let ((n, outputs), inputs) = (w.shape(), self.b.ncols());
        let right = side_by_side(n, [w, self.gain.as_ref()]);
        let Some(solved) = pair.solve(sigma, right.as_ref())? else { return Ok(None) };
        let parts = || (0..solved.ncols()).step_by(right.ncols());
        let mut v = side_by_side(n, parts().map(|first| solved.subcols(first, outputs)));
        if inputs > 0 {
            let pushed =
                side_by_side(n, parts().map(|first| solved.subcols(first + outputs, inputs)));
            let read =
                |x: &Mat<f64>| as_real(product(self.b.transpose(), x.as_ref()).as_ref(), sigma);
            let mut capacitance = -read(&pushed);
            shift(&mut capacitance, 1.0);
            let Ok(factors) = Lu::new(capacitance) else { return Ok(None) };
            let shares = factors.solve(read(&v).as_ref());
            dense::multiply(v.as_mut(), Accum::Add, pushed.as_ref(), shares.as_ref(), 1.0);
        }
        Ok(v.is_all_finite().then_some(v))
    }
}

/// For a complex `σ`, the matrix that acts on rows `[re, im]` as `x`, held in that form, does.
pub fn as_real(x: MatRef<f64>, sigma: c64) -> Mat<f64> {
    if sigma.im == 0.0 {
        return x.to_owned();
    }
    let (re, im) = x.split_at_col(x.ncols() / 2);
    faer::concat![[re, im], [-im, re]]
}

pub fn side_by_side<'a>(rows: usize, parts: impl IntoIterator<Item = MatRef<'a, f64>>) -> Mat<f64> {
    let columns: Vec<_> = parts.into_iter().flat_map(|part| part.col_iter()).collect();
    let mut all = Mat::zeros(rows, columns.len());
    all.col_iter_mut().zip(columns).for_each(|(mut to, from)| to.copy_from(from));
    all
}
