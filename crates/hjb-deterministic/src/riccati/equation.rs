//! The Riccati equation in standard form, and its expansion about a point.
//!
//! Write the equation as `F(X) = 0`. About any symmetric `X₀`, with the closed loop `A₀` of that
//! point's gain and `G₀ = B R₀⁻¹ Bᵀ`, the correction `Δ = X − X₀` solves
//!
//! ```text
//! F(X₀) + A₀ᵀΔ + ΔA₀ − ΔG₀Δ = 0              R₀ = R
//! F(X₀) + A₀ᵀΔ(I + G₀Δ)⁻¹A₀ − Δ = 0          R₀ = R + BᵀX₀B
//! ```
//!
//! Expanding about zero removes the cross term; about `tI`, a singular `R` or an undetectable
//! mode; and dropping `G₀` is Newton's method. Every solver here starts from an [`Expansion`].

use core_linalg::check::{Fault, InputError};
use core_linalg::dense::{self, Lu, product};
use faer::{Accum, Mat, MatRef};

use super::matrix::{
    self, Units, add, congruence, norm, regular_inverse, scaled, symmetric_product,
};
use super::regulator::Discount;
use super::{Error, Regulator, Solution, Time};

/// A regulator without discount or descriptor, in the coordinates `units`.
#[derive(Clone, Debug)]
pub struct Equation {
    pub time: Time,
    pub a: Mat<f64>,
    pub b: Mat<f64>,
    pub q: Mat<f64>,
    pub r: Mat<f64>,
    /// `Sᵀ`, which has the shape of a gain.
    pub cross: Option<Mat<f64>>,
    pub units: Units,
    pub discount: Discount,
    pub descriptor_inverse: Option<Mat<f64>>,
}

/// The equation about a point `X₀`.
pub struct Expansion {
    pub gain: Mat<f64>,
    /// `A₀`.
    pub closed_loop: Mat<f64>,
    /// `R₀⁻¹`.
    pub weight_inverse: Mat<f64>,
    /// `F(X₀)`.
    pub defect: Mat<f64>,
    /// The size of the defect beside the equation's terms.
    pub residual: f64,
}

impl Equation {
    /// The standard form, in the caller's coordinates.
    pub fn new(regulator: &Regulator) -> Result<Self, InputError> {
        let Regulator { time, a, b, q, r, s, e, discount } = *regulator;
        let invert = |name, m| regular_inverse(m).ok_or_else(|| Fault::Singular.of(name));
        let descriptor_inverse = e.map(|e| invert("E", e)).transpose()?;
        let reduce = |m| match e {
            Some(e) => solve(e, m).map(|m| scaled(m.as_ref(), discount.factor)),
            None => Some(scaled(m, discount.factor)),
        };
        let (mut a, b) = reduce(a).zip(reduce(b)).ok_or_else(|| Fault::Singular.of("E"))?;
        matrix::shift(&mut a, -discount.shift);
        let (q, r) = (matrix::symmetric_part(q), matrix::symmetric_part(r));
        if time == Time::Continuous {
            invert("R", r.as_ref())?;
        }
        let (cross, units) = (s.map(|s| s.transpose().to_owned()), Units::unit(a.nrows()));
        Ok(Self { time, a, b, q, r, cross, units, discount, descriptor_inverse })
    }

    /// The same equation in balanced coordinates.
    pub fn balanced(mut self) -> Self {
        let (b, q) = (self.b.as_ref(), self.q.as_ref());
        let weight: Vec<f64> = q.diagonal().column_vector().iter().map(|q| q.abs()).collect();
        let mut reach = vec![0.0; weight.len()];
        for (j, input) in b.col_iter().enumerate() {
            // In discrete time an input also pays for the state that it makes, and R may be zero.
            let made = || input.iter().zip(&weight).map(|(b, q)| b * q * b).sum();
            let price =
                self.r[(j, j)].abs() + if self.time == Time::Discrete { made() } else { 0.0 };
            if price > 0.0 {
                reach.iter_mut().zip(input.iter()).for_each(|(reach, b)| *reach += b / price * b);
            }
        }
        self.units = Units::balancing(self.a.as_ref(), &reach, &weight);
        self.a = self.units.dynamics(self.a);
        self.b = self.units.input(self.b);
        self.q = self.units.form(self.q);
        self.cross = self.cross.map(|cross| self.units.output(cross));
        self
    }

    /// The equation for `Z = TᵀXT`, given `t` and its inverse on the left.
    pub fn in_basis(&self, t: MatRef<f64>, inverse: MatRef<f64>) -> Self {
        Self {
            a: product(inverse, product(self.a.as_ref(), t).as_ref()),
            b: product(inverse, self.b.as_ref()),
            q: congruence(self.q.as_ref(), t),
            r: self.r.clone(),
            cross: self.cross.as_ref().map(|cross| product(cross.as_ref(), t)),
            units: Units::unit(t.ncols()),
            descriptor_inverse: None,
            ..*self
        }
    }

    /// The same equation for what the input adds to the law `u = −K x`.
    pub fn beyond_gain(self, gain: MatRef<f64>) -> Self {
        let mut cross =
            self.cross.clone().unwrap_or_else(|| Mat::zeros(gain.nrows(), gain.ncols()));
        dense::multiply(cross.as_mut(), Accum::Add, self.r.as_ref(), gain, -1.0);
        Self { a: self.closed_loop(gain), q: self.running_cost(gain), cross: Some(cross), ..self }
    }

    pub fn states(&self) -> usize {
        self.a.nrows()
    }

    /// How fast the plant moves: rounding its entries moves its modes in proportion.
    pub fn rate(&self) -> f64 {
        if self.time == Time::Discrete { self.a.norm_max().max(1.0) } else { self.a.norm_max() }
    }

    /// `level · I`.
    pub fn uniform(&self, level: f64) -> Mat<f64> {
        let mut x = Mat::zeros(self.states(), self.states());
        matrix::shift(&mut x, level);
        x
    }

    /// `R₀` at the point `x`.
    pub fn input_weight(&self, x: Option<MatRef<f64>>) -> Mat<f64> {
        let mut weight = self.r.clone();
        if let (Time::Discrete, Some(x)) = (self.time, x) {
            add(&mut weight, 1.0, congruence(x, self.b.as_ref()).as_ref());
        }
        weight
    }

    /// `A − B K`.
    pub fn closed_loop(&self, gain: MatRef<f64>) -> Mat<f64> {
        let mut closed_loop = self.a.clone();
        dense::multiply(closed_loop.as_mut(), Accum::Add, self.b.as_ref(), gain, -1.0);
        closed_loop
    }

    /// The running cost of the law `u = −K x`, as a form in the state.
    pub fn running_cost(&self, gain: MatRef<f64>) -> Mat<f64> {
        let mut cost = congruence(self.r.as_ref(), gain);
        add(&mut cost, 1.0, self.q.as_ref());
        if let Some(cross) = &self.cross {
            dense::multiply(cost.as_mut(), Accum::Add, cross.transpose(), gain, -2.0);
            dense::symmetrize(cost.as_mut());
        }
        cost
    }

    /// The expansion about `x`, or about zero. There is none if `R₀` is singular or a term overflows.
    pub fn expand(&self, x: Option<&Mat<f64>>) -> Option<Expansion> {
        let (a, b) = (self.a.as_ref(), self.b.as_ref());
        let weight = self.input_weight(x.map(Mat::as_ref));
        let weight_inverse = regular_inverse(weight.as_ref())?;
        let mut pull = self.cross.clone().unwrap_or_else(|| Mat::zeros(b.ncols(), b.nrows()));
        let mut defect = self.q.clone();
        if x.is_none() && self.cross.is_none() {
            let (closed_loop, residual) = (self.a.clone(), f64::from(norm(&defect) > 0.0));
            return Some(Expansion { gain: pull, closed_loop, weight_inverse, defect, residual });
        }

        let mut size = self.norms(&defect);
        let mut include = |factor: f64, term: &Mat<f64>| {
            add(&mut defect, factor, term.as_ref());
            let norms = self.norms(term);
            (0..2).for_each(|metric| size[metric] += factor.abs() * norms[metric]);
        };
        if let Some(x) = x {
            let xa = product(x.as_ref(), a);
            let reached = if self.time == Time::Continuous { x } else { &xa };
            dense::multiply(pull.as_mut(), Accum::Add, b.transpose(), reached.as_ref(), 1.0);
            match self.time {
                Time::Continuous => include(2.0, &xa),
                Time::Discrete => {
                    include(1.0, &symmetric_product(a.transpose(), xa.as_ref()));
                    include(-1.0, x);
                }
            }
        }
        let gain = solve(weight.as_ref(), pull.as_ref())?;
        include(-1.0, &symmetric_product(pull.transpose(), gain.as_ref()));
        dense::symmetrize(defect.as_mut());

        let norms = self.norms(&defect);
        let [own, callers] =
            [0, 1].map(|metric| norms[metric] / size[metric].max(f64::MIN_POSITIVE));
        let (residual, finite) = (own.max(callers), (own + callers + size[1]).is_finite());
        let closed_loop = self.closed_loop(gain.as_ref());
        finite.then_some(Expansion { gain, closed_loop, weight_inverse, defect, residual })
    }

    /// The norm of a form in these coordinates, and in the caller's up to a common factor.
    fn norms(&self, form: &Mat<f64>) -> [f64; 2] {
        let own = norm(form);
        let callers = || self.units.callers_norm(form);
        [own, if self.units.is_uniform() { own } else { callers() }]
    }

    /// `G₀`.
    pub fn reach(&self, expansion: &Expansion) -> Mat<f64> {
        congruence(expansion.weight_inverse.as_ref(), self.b.transpose())
    }

    /// The caller's `X`, from the equation's.
    pub fn restore(&self, x: Mat<f64>) -> Mat<f64> {
        let x = self.units.reversed().form(x);
        match &self.descriptor_inverse {
            Some(inverse) => congruence(x.as_ref(), inverse.as_ref()),
            None => x,
        }
    }

    /// The caller's solution, from a root of the equation.
    pub fn solution(&self, x: Mat<f64>, expansion: Expansion) -> Result<Solution, Error> {
        let Expansion { gain, mut closed_loop, residual, .. } = expansion;
        let back = self.units.reversed();
        matrix::shift(&mut closed_loop, self.discount.shift);
        closed_loop *= self.discount.factor.recip();
        let (gain, closed_loop) = (back.output(gain), back.dynamics(closed_loop));
        let x = self.restore(x);
        let finite = [&x, &gain, &closed_loop].iter().all(|m| !norm(m).is_nan());
        if finite { Ok(Solution { x, gain, closed_loop, residual }) } else { Err(Error::Overflow) }
    }
}

/// `a⁻¹b`. Unlike a product with the explicit inverse, substitution leaves a small residual however
/// ill-conditioned `a` is.
fn solve(a: MatRef<f64>, b: MatRef<f64>) -> Option<Mat<f64>> {
    match a.nrows() {
        1 => Some(scaled(b, a[(0, 0)].recip())),
        _ => Some(Lu::new(a.to_owned()).ok()?.solve(b)),
    }
}
