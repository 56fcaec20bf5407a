//! Walls that block: how far a move crosses one, and the best control that does not.

use super::search::Search;
use super::{Kind, Move, Scheme};
use crate::batch;
use crate::law::table::mesh::{SIGNS, Site};
use crate::methods::grid::settings::SETTINGS;

/// Enough trials to find a price of any size, and then to within [`BRACKET`].
const TRIALS: usize = 24;
/// Once two prices are within this ratio their controls are blended, with an error of second order.
const BRACKET: f64 = 1.02;

/// An axis and a side.
type Face = (usize, usize);

impl<const D: usize> Scheme<'_, D> {
    /// How fast, or in discrete time how far, a move passes a wall.
    #[inline(always)]
    fn excess(&self, site: Site<D>, step: &Move<D>, (k, side): Face) -> f64 {
        let axis = self.field.mesh.axes[k];
        let spread = if self.plant.steered[k][1] { step.spread[k][k] } else { 0.0 };
        if self.kind == Kind::Discrete {
            let end = axis.nodes()[site.index[k]] + step.shift[k];
            let farthest = self.quadrature.last().map_or(0.0, |point| point.0);
            SIGNS[side] * (end - self.walls[k][side].at) + farthest * (2.0 * spread).sqrt()
        } else if site.index[k] == side * axis.cells() {
            SIGNS[side] * step.shift[k] + spread / axis.width(site.index[k])
        } else {
            f64::NEG_INFINITY
        }
    }

    /// The excess that counts as none.
    #[inline(always)]
    fn creep(&self, (k, side): Face) -> f64 {
        let axis = self.field.mesh.axes[k];
        SETTINGS.creep * axis.width(side * axis.cells()) * self.plant.forgetting_rate()
    }

    /// The walls that a move crosses, and its excess at each. A NaN excess counts as a crossing.
    #[inline(always)]
    fn breaches(&self, site: Site<D>, step: &Move<D>) -> impl Iterator<Item = (Face, f64)> {
        self.barriers
            .iter()
            .map(move |&face| (face, self.excess(site, step, face)))
            .filter(|&(face, excess)| excess.is_nan() || excess > self.creep(face))
    }

    /// What a move pays for the walls that it passes.
    #[inline(always)]
    pub(super) fn penalty(&self, site: Site<D>, step: &Move<D>) -> f64 {
        if self.barriers.is_empty() {
            return 0.0;
        }
        self.breaches(site, step).map(|((k, _), excess)| self.prices[k] * excess).sum()
    }
}

/// The best control at some price on the excess.
#[derive(Clone)]
struct Response {
    price: f64,
    /// NaN if no control is best.
    excess: f64,
    control: Vec<f64>,
}

/// The search for the price that just keeps one node within one wall.
struct PriceSearch<const D: usize> {
    sample: usize,
    site: Site<D>,
    face: Face,
    /// The highest price known to be too low, and the lowest known to be enough.
    under: Response,
    over: Option<Response>,
    /// The next price to try, and the factor by which it moves until the right one is bracketed.
    price: f64,
    factor: f64,
}

impl<const D: usize> PriceSearch<D> {
    /// Narrows the bracket with one more price's result, and returns whether to go on.
    fn record(&mut self, response: Response, creep: f64) -> bool {
        let has_overshot = response.excess.is_nan() && !self.under.excess.is_nan();
        if response.excess <= creep || has_overshot {
            self.over = Some(response);
        } else {
            self.under = response;
        }
        let (low, high) = (self.under.price, self.over.as_ref().map(|over| over.price));
        self.price = match high {
            None => low * self.factor,
            Some(high) if low == 0.0 => high / self.factor,
            Some(high) => low.sqrt() * high.sqrt(),
        };
        self.factor *= self.factor;
        self.price.is_normal()
            && high.is_none_or(|high| {
                high > BRACKET * low || self.over.iter().any(|over| over.excess.is_nan())
            })
    }

    /// The control with no excess, or the nearest to it.
    fn control(self) -> Vec<f64> {
        let Self { under, over, .. } = self;
        match over.filter(|over| !over.excess.is_nan()) {
            Some(over) if over.excess < 0.0 && under.excess > 0.0 => {
                let share = over.excess / (over.excess - under.excess);
                let pairs = over.control.iter().zip(&under.control);
                pairs.map(|(over, under)| over + share * (under - over)).collect()
            }
            Some(over) => over.control,
            None => under.control,
        }
    }
}

impl<const D: usize> Search<'_, D> {
    /// Replaces each proposal that crosses a wall by the best control that does not, and returns
    /// whether there were any. That control minimises the Hamiltonian plus a price on the excess, a
    /// Lagrange multiplier, which is found by bisection.
    pub(super) fn keep_within(&mut self, first: usize, situations: &[f64]) -> bool {
        let (scheme, count) = (self.scheme, self.moves.len());
        let mut open = Vec::new();
        for (sample, (site, step)) in scheme.field.mesh.sites(first).zip(&self.moves).enumerate() {
            let is_steered =
                |breach: &(Face, f64)| scheme.plant.steered[breach.0.0].contains(&true);
            if let Some((face, excess)) = scheme.breaches(site, step).find(is_steered) {
                let control = batch::sample(&self.controls, count, sample).collect();
                let under = Response { price: 0.0, excess, control };
                let slope = 0.5 * self.costates[face.0 * count + sample].abs();
                let price = if slope.is_normal() {
                    slope
                } else {
                    scheme.prices[face.0] / SETTINGS.breach_price
                };
                open.push(PriceSearch {
                    sample,
                    site,
                    face,
                    under,
                    over: None,
                    price,
                    factor: 2.0,
                });
            }
        }
        let is_needed = !open.is_empty();
        for trial in 1..=TRIALS {
            if open.is_empty() {
                break;
            }
            let (samples, size): (Vec<usize>, _) =
                (open.iter().map(|each| each.sample).collect(), open.len());
            let [at, mut costates, mut controls] = [situations, &self.costates, &self.controls]
                .map(|all| batch::gather(all, count, &samples));
            for (s, &PriceSearch { site, face: (k, side), price, .. }) in open.iter().enumerate() {
                costates[k * size + s] += SIGNS[side] * price;
                if scheme.plant.steered[k][1] {
                    // The noise's part of the excess is priced through the value's second
                    // derivative.
                    let (step, width) =
                        (&self.moves[samples[s]], scheme.field.mesh.axes[k].width(site.index[k]));
                    let reach = if scheme.kind == Kind::Local {
                        width
                    } else {
                        step.spread[k][k].sqrt().max(width)
                    };
                    costates[(D + k * D + k) * size + s] += price / reach;
                }
            }
            self.minimize(&at, &costates, &mut controls);
            scheme.plant.evaluate(&mut self.scratch, &at, &controls, &mut self.outputs);
            batch::scatter(&mut self.controls, count, &samples, &controls);
            for (s, mut search) in std::mem::take(&mut open).into_iter().enumerate() {
                let step = scheme.read(&at, &self.outputs, size, s);
                let excess = if step.is_sound() {
                    scheme.excess(search.site, &step, search.face)
                } else {
                    f64::NAN
                };
                let control = batch::sample(&controls, size, s).collect();
                let response = Response { price: search.price, excess, control };
                if search.record(response, scheme.creep(search.face)) && trial < TRIALS {
                    open.push(search);
                } else {
                    batch::set_sample(&mut self.controls, count, samples[s], &search.control());
                }
            }
        }
        is_needed
    }
}
