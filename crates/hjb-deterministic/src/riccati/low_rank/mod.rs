//! Large sparse plants with few inputs and outputs, whose `X` is close to `ZZᵀ` for a thin `Z`.

mod iteration;
mod pencil;
mod shifts;

use core_linalg::check::{self, InputError};
use core_linalg::dense::{self, Cholesky, product};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::sparse::SparseColMatRef;
use faer::{Accum, Mat, MatRef, Par};

use super::matrix::{arbitrary, norm, rescale};
use super::{Error, Time};
use iteration::{Remainder, side_by_side};
use pencil::{Factors, Pencil};

/// The iteration ends once each output's part of the residual has fallen to this share.
const TOLERANCE: f64 = 1e-12;

/// Where the caller's units magnify the residual, it falls by up to this further share.
const MOST_FOR_UNITS: f64 = 1e-3;

/// A fast state can dwarf the rest of the residual, so that of the slowest response must fall too.
const SLOW_TOLERANCE: f64 = 1e-9;

/// The largest residual that is left to rounding, as for dense plants.
const ROUNDED: f64 = 1e-7;

/// A solution that needs more steps is not of low rank.
const MOST_STEPS: usize = 1000;

/// A loop is stable once an arbitrary start has shrunk so far, in squares and over the number of
/// states. A mode that does not decay would have to be a thousand times smaller in it than is usual.
const DECAYED: f64 = 1e-6;

/// The left side `E ẋ = A x`, or `E x⁺ = A x`, of a plant whose matrices are sparse.
///
/// ```
/// use hjb_deterministic::faer::sparse::{SparseColMat, Triplet};
/// use hjb_deterministic::faer::Mat;
/// use hjb_deterministic::riccati::Sparse;
///
/// // A rod that is heated at one end, and whose mean temperature is to vanish.
/// let n = 1000;
/// let near = |i: usize| (i.max(1) - 1..n.min(i + 2)).map(move |j| (i, j));
/// let entry = |(i, j)| Triplet::new(i, j, if i == j { -2e6 } else { 1e6 });
/// let entries: Vec<_> = (0..n).flat_map(near).map(entry).collect();
/// let a = SparseColMat::try_new_from_triplets(n, n, &entries)?;
/// let b = Mat::from_fn(n, 1, |i, _| if i == 0 { 1e6 } else { 0.0 });
/// let (c, r) = (Mat::full(1, n, 1e-3), Mat::full(1, 1, 0.01));
/// let design = Sparse::new(a.as_ref())?.regulator(b.as_ref(), c.as_ref(), r.as_ref())?;
/// assert!(design.stable && design.residual < 1e-9 && design.factor.ncols() < 100);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Sparse<'a> {
    a: SparseColMatRef<'a, usize, f64>,
    e: Option<SparseColMatRef<'a, usize, f64>>,
    discount_rate: f64,
}

/// A solution `X = ZZᵀ`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LowRank {
    /// `Z`, with a row for each state.
    pub factor: Mat<f64>,
    /// `K`, in the optimal law `u = −K x`. A Lyapunov equation's has no rows.
    pub gain: Mat<f64>,
    /// The Frobenius norm of the equation's residual, computed anew from `Z`, over that of its
    /// constant term. If the caller's units make it large, it is taken in balanced ones.
    pub residual: f64,
    /// Whether every mode under the law was seen to decay. Those that the outputs see always do.
    pub stable: bool,
}

fn check_sparse(name: &str, a: SparseColMatRef<usize, f64>, n: usize) -> Result<(), InputError> {
    check::not_empty(name, a.nrows())?;
    check::length(&format!("a column of {name}"), a.nrows(), n)?;
    check::length(&format!("a row of {name}"), a.ncols(), n)?;
    a.triplet_iter().find(|entry| !entry.val.is_finite()).map_or(Ok(()), |bad| {
        check::range(&format!("{name}[{}, {}]", bad.row, bad.col), *bad.val, false, "finite")
    })
}

impl<'a> Sparse<'a> {
    /// Checks and borrows `A`.
    pub fn new(a: SparseColMatRef<'a, usize, f64>) -> Result<Self, InputError> {
        check_sparse("A", a, a.nrows()).map(|()| Self { a, e: None, discount_rate: 0.0 })
    }

    /// Puts a nonsingular `E`, such as a mass matrix, on the left.
    pub fn with_descriptor(self, e: SparseColMatRef<'a, usize, f64>) -> Result<Self, InputError> {
        check_sparse("E", e, self.a.nrows()).map(|()| Self { e: Some(e), ..self })
    }

    /// Weights the cost at time `t` by `exp(−rate · t)`, in continuous time.
    pub fn with_discount_rate(self, rate: f64) -> Result<Self, InputError> {
        check::non_negative("discount_rate", rate).map(|()| Self { discount_rate: rate, ..self })
    }

    /// The law of least cost `∫ |Cx|² + uᵀRu dt` for `E ẋ = Ax + Bu`, where `R` is positive definite.
    /// The cost from `x` is `|ZᵀEx|²`.
    pub fn regulator(
        &self,
        b: MatRef<f64>,
        c: MatRef<f64>,
        r: MatRef<f64>,
    ) -> Result<LowRank, Error> {
        check::not_empty("B", b.ncols())?;
        check::matrix("B", b, self.a.nrows(), b.ncols())?;
        check::symmetric("R", r, b.ncols())?;
        let Ok(root) = Cholesky::new(r.to_owned()) else {
            let least = dense::SymmetricEigen::new(r)?.values[0];
            check::range("the least eigenvalue of R", least, false, "positive")?;
            return Err(Error::Overflow);
        };
        let mut priced = b.transpose().to_owned();
        dense::solve_lower(root.lower(), priced.as_mut());
        let mut solution =
            solve(&self.pencil(Time::Continuous, true)?, priced.transpose(), self.outputs(c)?)?;
        dense::solve_upper(root.lower().transpose(), solution.gain.as_mut());
        Ok(solution)
    }

    /// The observability Gramian: `AᵀXE + EᵀXA + CᵀC = 0`, or `AᵀXA − EᵀXE + CᵀC = 0`.
    pub fn cost(&self, time: Time, c: MatRef<f64>) -> Result<LowRank, Error> {
        solve(&self.pencil(time, true)?, Mat::zeros(self.a.nrows(), 0).as_ref(), self.outputs(c)?)
    }

    /// The controllability Gramian: `AXEᵀ + EXAᵀ + BBᵀ = 0`, or `AXAᵀ − EXEᵀ + BBᵀ = 0`.
    pub fn covariance(&self, time: Time, b: MatRef<f64>) -> Result<LowRank, Error> {
        check::not_empty("B", b.ncols())?;
        check::matrix("B", b, self.a.nrows(), b.ncols())?;
        solve(&self.pencil(time, false)?, Mat::zeros(b.nrows(), 0).as_ref(), b)
    }

    fn outputs<'c>(&self, c: MatRef<'c, f64>) -> Result<MatRef<'c, f64>, InputError> {
        check::not_empty("C", c.nrows())?;
        check::matrix("C", c, c.nrows(), self.a.nrows()).map(|()| c.transpose())
    }

    /// The pair of a continuous equation without a discount that has the same solution.
    fn pencil(&self, time: Time, transposed: bool) -> Result<Pencil, InputError> {
        let rate = self.discount_rate;
        let applies = time == Time::Continuous || rate == 0.0;
        check::range("discount_rate", rate, applies, "zero in discrete time")?;
        let shares = match time {
            Time::Continuous => [[1.0, 0.0], [-0.5 * rate, 1.0]],
            Time::Discrete => [[1.0, 0.5], [-1.0, 0.5]],
        };
        Pencil::new(self.a, self.e, shares, transposed)
    }
}

/// Solves `A X Eᵀ + E X Aᵀ − E X B Bᵀ X Eᵀ + W Wᵀ = 0` for the pencil's `A` and `E`.
fn solve(pencil: &Pencil, b: MatRef<f64>, w: MatRef<f64>) -> Result<LowRank, Error> {
    let (n, mut factors) = (b.nrows(), Factors::new(pencil));
    let [rows, columns] = pencil.units.each_ref().map(|units| Some(units.as_slice()));
    let back: Vec<f64> = pencil.units[0].iter().map(|unit| unit.recip()).collect();
    let given = Remainder::new(w, b.subcols(0, 0), Mat::new(), false);
    let (b, w) = (rescale(b.to_owned(), columns, None), rescale(w.to_owned(), rows, None));
    let (b, w) = (b.as_ref(), w.as_ref());
    let mut remainder = Remainder::new(w, b, Mat::zeros(n, b.ncols()), true);
    let (mut blocks, mut goal, mut stable) = (Vec::new(), TOLERANCE, None);
    let reached = loop {
        let steps = MOST_STEPS - blocks.len();
        if !shifts::reduce(&mut factors, &mut remainder, goal, steps, |block| blocks.push(block))? {
            break false;
        }
        let w_given = rescale(remainder.w.clone(), Some(&back), None);
        let left = Remainder { w: w_given, ..given.clone() }.size();
        if goal == TOLERANCE && left > TOLERANCE {
            goal = remainder.size() * (TOLERANCE / left).max(MOST_FOR_UNITS);
            continue;
        }
        // Without inputs the loop is the same in every round.
        if stable.is_none() || b.ncols() > 0 {
            let (start, patience) = (arbitrary(n, 1), 2 * blocks.len() + 100);
            let mut probe = Remainder::new(start.as_ref(), b, remainder.gain.clone(), false);
            stable =
                Some(shifts::reduce(&mut factors, &mut probe, DECAYED / n as f64, patience, drop)?);
        }
        // The probe has met the slowest modes, whether or not the outputs led to them.
        let Some(slowest) = factors.slowest else { break true };
        match remainder.response(&mut factors, slowest, w)? {
            left if left > SLOW_TOLERANCE => goal = remainder.size() * (TOLERANCE / left).sqrt(),
            _ => break true,
        }
    };
    drop(factors);

    let factor = side_by_side(n, blocks.iter().map(Mat::as_ref));
    drop(blocks);
    let (gain, mut residual) = evidence(pencil, factor.as_ref(), b, w, Some(&back))?;
    if reached && residual > ROUNDED {
        residual = residual.min(evidence(pencil, factor.as_ref(), b, w, None)?.1);
    }
    let factor = rescale(factor, columns, None);
    match reached && residual <= ROUNDED {
        true => Ok(LowRank { factor, gain, residual, stable: stable == Some(true) }),
        false => Err(Error::NotLowRank { residual, columns: factor.ncols() }),
    }
}

/// The gain `BᵀX Eᵀ` and the relative residual, with the equations multiplied by `rows`. The residual
/// is a small form in the columns of `[AZ, EZ, W]`, so its norm is that of the same form in their
/// triangular factor.
fn evidence(
    pencil: &Pencil,
    z: MatRef<f64>,
    b: MatRef<f64>,
    w: MatRef<f64>,
    rows: Option<&[f64]>,
) -> Result<(Mat<f64>, f64), Error> {
    let ((n, rank), columns) = (z.shape(), 2 * z.ncols() + w.ncols());
    check::memory("the residual", 16.0 * n as f64 * columns as f64)?;
    let ([az, ez], reach) = (pencil.times(z), product(z.transpose(), b));
    let mut all = rescale(side_by_side(n, [az.as_ref(), ez.as_ref(), w]), rows, None);
    let gain = product(reach.transpose(), all.subcols(rank, rank).transpose());
    let (size, block) = (n.min(columns), qr::recommended_block_size::<f64>(n, columns));
    let scratch = qr::qr_in_place_scratch::<f64>(n, columns, block, Par::Seq, Default::default());
    let (mut reflections, mut buffer) = (Mat::zeros(block, size), MemBuffer::new(scratch));
    let stack = MemStack::new(&mut buffer);
    qr::qr_in_place(all.as_mut(), reflections.as_mut(), Par::Seq, stack, Default::default());
    let upper = Mat::from_fn(size, columns, |i, j| if i <= j { all[(i, j)] } else { 0.0 });
    let [az, ez, w] =
        [(0, rank), (rank, rank), (2 * rank, w.ncols())].map(|c| upper.subcols(c.0, c.1));
    let (mut defect, pull) = (product(w, w.transpose()), product(ez, reach.as_ref()));
    let constant = norm(&defect).max(f64::MIN_POSITIVE);
    for (left, right, sign) in [(az, ez, 1.0), (ez, az, 1.0), (pull.as_ref(), pull.as_ref(), -1.0)]
    {
        dense::multiply(defect.as_mut(), Accum::Add, left, right.transpose(), sign);
    }
    Ok((gain, norm(&defect) / constant))
}
