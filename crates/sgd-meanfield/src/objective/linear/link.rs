//! The losses of linear models, as functions of the fit a·x and of a row's targets.

use core_linalg::simd::{Lanes, Simd, pulp};
use core_linalg::trace::{Function, TraceError, Workspace, gradient};

pub(in crate::objective) enum Link {
    /// (fit − y)² / 2.
    Squares,
    /// ln(1 + exp(−y fit)), for y = ±1.
    Logistic,
    /// From `[fit, targets]` to what each [`Wanted`] names.
    Traced([Function; 3]),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Slope,
    SlopeAndValue,
    SlopeAndCurvature,
}

impl Link {
    /// `loss` takes `[fit, targets]`.
    pub(super) fn traced(loss: &Function) -> Result<Self, TraceError> {
        let [slope, with_value, with_curvature] = [0, 1, 2].map(|wanted| {
            Function::try_trace(loss.arguments(), |arguments| {
                let value = loss.call(arguments)[0];
                let slope = gradient(value, arguments[0])[0];
                let second = [None, Some(value), Some(gradient(slope, arguments[0])[0])][wanted];
                Ok::<_, TraceError>([slope].into_iter().chain(second).collect())
            })
        });
        Ok(Self::Traced([slope?, with_value?, with_curvature?]))
    }

    pub(super) fn is_quadratic(&self) -> bool {
        match self {
            Self::Squares => true,
            Self::Logistic => false,
            Self::Traced([slope, ..]) => matches!(slope.degree(0), Some(0 | 1)),
        }
    }

    /// Nanoseconds for one slope.
    pub(super) fn cost(&self) -> f64 {
        if let Self::Traced([slope, ..]) = self { 0.04 * slope.operations() as f64 } else { 0.0 }
    }

    /// Writes a row of slopes, and then a row of whatever else is wanted. Rows are as long as `fits`,
    /// which has one number or whole vectors, and `targets` has a row for each target.
    #[inline(always)]
    pub(super) fn evaluate<S: Simd>(
        &self,
        simd: S,
        wanted: Wanted,
        [fits, targets]: [&[f64]; 2],
        workspace: &mut Workspace,
        out: &mut [f64],
    ) {
        match self {
            Self::Traced(functions) => {
                let function = &functions[wanted as usize];
                let out = &mut out[..fits.len() * function.outputs()];
                function.eval_block(workspace, fits.len(), &[fits, targets], out);
            }
            _ if fits.len() == 1 => self.in_lanes(pulp::Scalar::new(), wanted, fits, targets, out),
            _ => self.in_lanes(simd, wanted, fits, targets, out),
        }
    }

    /// The ready-made links are written out, since interpreting a trace is slow for a single run.
    #[inline(always)]
    fn in_lanes<S: Simd>(
        &self,
        simd: S,
        wanted: Wanted,
        fits: &[f64],
        targets: &[f64],
        out: &mut [f64],
    ) {
        let (lanes, is_squares) = (Lanes::<S>::COUNT, matches!(self, Self::Squares));
        let (slopes, seconds) = out.split_at_mut(fits.len());
        let given = fits.chunks_exact(lanes).zip(targets.chunks_exact(lanes));
        let found = slopes.chunks_exact_mut(lanes).zip(seconds.chunks_exact_mut(lanes));
        for ((fit, y), (first, second)) in given.zip(found) {
            let (fit, y) = (Lanes::load(simd, fit), Lanes::load(simd, y));
            let slope = if is_squares { fit - y } else { -y / ((y * fit).exp() + 1.0) };
            slope.store(first);
            match (wanted, is_squares) {
                (Wanted::Slope, _) => continue,
                (Wanted::SlopeAndValue, true) => slope * slope * 0.5,
                (Wanted::SlopeAndValue, false) => {
                    (-y * fit).max(y.constant(0.0)) + (-fit.abs()).exp().ln_1p()
                }
                (Wanted::SlopeAndCurvature, true) => y.constant(1.0),
                (Wanted::SlopeAndCurvature, false) => slope.abs() * (-slope.abs() + 1.0),
            }
            .store(second);
        }
    }
}
