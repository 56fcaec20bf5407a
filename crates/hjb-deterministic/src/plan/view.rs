//! The symbols of one stage, by their meaning.

use core_linalg::trace::{Expr, dot};

use super::layout::{ELAPSED, FRESH, Layout, PARAMETERS, START, STEP, WIDTH};
use super::mesh::MARGIN;
use super::model::Model;
use super::radau::{self, PLACES, POINTS};
use crate::Clock;

pub struct View<'a> {
    pub model: &'a Model,
    pub layout: Layout,
    pub z: &'a [Expr],
    pub data: &'a [Expr],
    pub shared: &'a [Expr],
}

impl<'a> View<'a> {
    fn span(&self) -> Expr {
        if self.layout.is_free { self.z[self.layout.carried() - 1].exp() } else { 1.0.into() }
    }

    pub fn step(&self) -> Expr {
        if self.layout.is_flow() { self.span() * self.data[STEP] } else { 1.0.into() }
    }

    fn elapsed(&self, place: Expr) -> Expr {
        self.span() * self.data[ELAPSED] + place * self.step()
    }

    /// The time at the stage's start, and the ramps' width.
    pub fn sample_time(&self) -> [Expr; 2] {
        [self.shared[START] + self.elapsed(0.0.into()), self.shared[WIDTH]]
    }

    /// The same at a place in the stage. In a flow the time is moved just inside the stage, so that
    /// a jump at a node is read from this stage's side.
    pub fn time(&self, place: impl Into<Expr>) -> [Expr; 2] {
        let (place, start) = (place.into(), self.shared[START]);
        let magnitude = start * start.sign() + self.data[ELAPSED] + self.data[STEP];
        let margin = f64::from(self.layout.is_flow()) * MARGIN * magnitude;
        [start + self.elapsed(place) + (1.0 - 2.0 * place) * margin, self.shared[WIDTH]]
    }

    pub fn discount(&self, place: impl Into<Expr>) -> Expr {
        (-self.model.problem.discount_rate() * self.elapsed(place.into())).exp()
    }

    pub fn parameters(&self) -> &'a [Expr] {
        &self.shared[PARAMETERS..][..self.model.problem.parameters()]
    }

    /// The model's arguments `(x, u, t, p)` at a collocation point.
    pub fn arguments(&self, point: usize) -> [Vec<Expr>; 4] {
        let time = self.time(self.point(point).0);
        [self.state(point), self.control(point), time.into(), self.parameters().into()]
    }

    pub fn start(&self) -> &'a [Expr] {
        &self.z[..self.layout.states]
    }

    pub fn state(&self, point: usize) -> Vec<Expr> {
        let place = |i| if self.layout.is_flow() { self.layout.collocated(point, i) } else { i };
        (0..self.layout.states).map(|i| self.z[place(i)]).collect()
    }

    pub fn control(&self, point: usize) -> Vec<Expr> {
        let (layout, (low, high)) = (self.layout, self.model.problem.control_bounds());
        let control =
            |j: usize| match (self.z[layout.control(point % layout.choices(), j)], layout.clock) {
                _ if low[j] == high[j] => low[j].into(),
                (new, Clock::Sampled(_)) => self.data[FRESH].select(new, self.z[layout.states + j]),
                (new, _) => new,
            };
        (0..layout.controls).map(control).collect()
    }

    /// Where a point lies in its stage, and its share of the stage's cost.
    pub fn point(&self, point: usize) -> (f64, Expr) {
        let (place, share) = match self.layout.is_flow() {
            true => (PLACES[point], radau::integrals(1.0)[point]),
            false => (0.0, 1.0),
        };
        (place, share * self.step() * self.discount(place))
    }

    /// A weighted sum of the states at the start and at the collocation points.
    pub fn mix(&self, weights: [impl Into<Expr> + Copy; POINTS + 1]) -> Vec<Expr> {
        let at = |point, i| self.z[self.layout.collocated(point, i)];
        let knots = |i| [self.z[i], at(0, i), at(1, i), at(2, i)];
        (0..self.layout.states).map(|i| dot(&weights, &knots(i))).collect()
    }

    /// A small cost on the controls' curvature within the stage. On a singular arc, a control that
    /// chatters between the points would otherwise gain from the scheme's numerical damping.
    pub fn roughness(&self) -> Expr {
        self.bends().map(|[weight, bend, _]| weight * bend.powi(2)).sum()
    }

    /// An estimate of the bias that the roughness puts in the cost: its slope in each control,
    /// times that control's variation. It is large where a pulse shorter than the stage has been
    /// smeared.
    pub fn smearing(&self) -> Expr {
        let bias =
            |[weight, bend, rise]: [Expr; 3]| 2.0 * weight * bend.abs() * (bend.abs() + rise.abs());
        self.bends().map(bias).sum()
    }

    /// For each control: the weight on its bend's square, its bend (the middle point's offset from
    /// a straight line), and its rise over the stage.
    fn bends(&self) -> impl Iterator<Item = [Expr; 3]> {
        let [first, middle, last] = [0, 1, 2].map(|point| self.control(point));
        let (line, length) =
            (radau::values([PLACES[0], 1.0], PLACES[1]), self.step() * self.discount(0.0));
        let weights = &self.shared[self.shared.len() - self.layout.controls..];
        weights.iter().enumerate().map(move |(j, &weight)| {
            let bend = middle[j] - line[0] * first[j] - line[1] * last[j];
            [length * weight, bend, last[j] - first[j]]
        })
    }
}
