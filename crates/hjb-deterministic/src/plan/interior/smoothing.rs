//! Smoothed kinks, and Newton's method across them.
//!
//! Away from its kink, `√(a² + ε²)` is nearly straight, so Newton's steps jump from side to side.
//! As in Chan, Golub and Mulet's *A nonlinear primal-dual method for total variation-based image
//! restoration*, its slope is kept as a separate variable. The difference between that and the
//! exact slope adds the missing curvature. Here `a` is called the gap, and the square root the
//! root.

use std::cell::RefCell;

use core_linalg::trace::Expr;

/// The numbers that a kink carries between iterations: its slope, its gap and its root.
pub const MEMORY: usize = 3;

/// One step leaves a slope at least this share of its distance from ±1.
const KEPT: f64 = 0.01;

/// Smooths the kinks of a stage while it is traced.
pub struct Smoothing<'a> {
    /// `ε`, relative to a kink's size. It falls with the barrier parameter.
    pub width: Expr,
    /// Variables of value zero that are added to the roots, so that the Lagrangian can be
    /// differentiated by each root.
    offsets: &'a [Expr],
    kinks: RefCell<Vec<Expr>>,
}

impl<'a> Smoothing<'a> {
    pub fn new(width: Expr, offsets: &'a [Expr]) -> Self {
        Self { width, offsets, kinks: RefCell::default() }
    }

    /// The smoothed absolute value of a gap whose typical size is `size`.
    pub fn abs(&self, gap: Expr, size: f64) -> Expr {
        let (root, mut kinks) =
            ((gap * gap + (size * self.width).powi(2)).sqrt(), self.kinks.borrow_mut());
        let offset = self.offsets.get(kinks.len() / 2).copied().unwrap_or_default();
        kinks.extend([gap, root]);
        root + offset
    }

    /// The gap and the root of each kink.
    pub fn into_kinks(self) -> Vec<Expr> {
        self.kinks.into_inner()
    }
}

/// The curvature to add along a kink's gap, and its new memory. `weight` is the Lagrangian's
/// derivative by the root.
pub fn added_curvature(
    gap: Expr,
    root: Expr,
    weight: Expr,
    memory: &[Expr],
) -> (Expr, [Expr; MEMORY]) {
    let (before, last_gap, last_root) = (memory[0], memory[1], memory[2]);
    let exact = last_gap / last_root;
    let newton = exact + (1.0 - before * exact) * (gap - last_gap) / last_root;
    let slope = newton.clamp(KEPT * (1.0 + before) - 1.0, 1.0 - KEPT * (1.0 - before));
    let (slope, exact) = (last_root.select(slope, 0.0), gap / root);
    // A negative weight gives negative curvature, which is cancelled so that it needs no damping.
    let (lagging, own) = ((exact - slope) * exact / root, (1.0 - exact * exact) / root);
    (weight.max(0.0) * lagging - weight.min(0.0) * own, [slope, gap, root])
}
