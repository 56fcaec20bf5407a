//! Kinks that are rounded off, and Newton's method across them.
//!
//! Away from its kink, `√(a² + ε²)` looks straight, so Newton's steps jump from side to side. As in
//! Chan, Golub and Mulet's *A nonlinear primal-dual method for total variation-based image
//! restoration*, its slope is kept as a variable of its own, whose lag supplies the curvature.

use std::cell::RefCell;

use core_linalg::trace::Expr;

/// The numbers that a kink carries between iterations: its slope, its gap and its root.
pub const MEMORY: usize = 3;

/// A slope keeps this share of its distance from ±1.
const KEPT: f64 = 0.01;

/// Rounds the kinks of a stage while it is traced.
pub struct Rounding<'a> {
    /// The width of the rounding, relative to a kink's size. It vanishes with the barrier.
    pub blur: Expr,
    /// Zeros that are added to the roots, for the Lagrangian's slope in each.
    nudges: &'a [Expr],
    kinks: RefCell<Vec<Expr>>,
}

impl<'a> Rounding<'a> {
    pub fn new(blur: Expr, nudges: &'a [Expr]) -> Self {
        Self { blur, nudges, kinks: RefCell::default() }
    }

    /// The absolute value of a gap of about this size, rounded.
    pub fn abs(&self, gap: Expr, size: f64) -> Expr {
        let (root, mut kinks) =
            ((gap * gap + (size * self.blur).powi(2)).sqrt(), self.kinks.borrow_mut());
        let nudge = self.nudges.get(kinks.len() / 2).copied().unwrap_or_default();
        kinks.extend([gap, root]);
        root + nudge
    }

    /// The gap and the root of each kink.
    pub fn into_kinks(self) -> Vec<Expr> {
        self.kinks.into_inner()
    }
}

/// The curvature to add along a kink's gap, and its new memory. `pressure` is the Lagrangian's slope
/// in the root.
pub fn lag(gap: Expr, root: Expr, pressure: Expr, memory: &[Expr]) -> (Expr, [Expr; MEMORY]) {
    let (before, last_gap, last_root) = (memory[0], memory[1], memory[2]);
    let exact = last_gap / last_root;
    let newton = exact + (1.0 - before * exact) * (gap - last_gap) / last_root;
    let slope = newton.clamp(KEPT * (1.0 + before) - 1.0, 1.0 - KEPT * (1.0 - before));
    let (slope, exact) = (last_root.select(slope, 0.0), gap / root);
    // Where the Lagrangian would have the root larger, its curvature only pushes off the kink.
    let (lagging, own) = ((exact - slope) * exact / root, (1.0 - exact * exact) / root);
    (pressure.max(0.0) * lagging - pressure.min(0.0) * own, [slope, gap, root])
}
