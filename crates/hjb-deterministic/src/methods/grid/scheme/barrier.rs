//! Walls that block: how far a move crosses one, and the best control that does not.

use super::search::Search;
use super::{Kind, Move, Scheme};
use crate::batch;
use crate::law::table::mesh::{SIGNS, Site};
use crate::methods::grid::settings::SETTINGS;

/// Enough trials to find a price of any size, and then to within [`BRACKET`].
const TRIALS: usize = 24;
/// The controls at two prices this close are blended, which errs by the square of the gap.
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

    /// The walls that a move is not known to keep within, and its excess at each.
    #[inline(always)]
    fn breaches(&self, site: Site<D>, step: &Move<D>) -> impl Iterator<Item = (Face, f64)> {
        self.barriers
            .iter()
            .map(move |&face| (face, self.excess(site, step, face)))
            .filter(|&(face, excess)| excess.is_nan() || excess > self.creep(face))
    }

    /// What a move pays for the walls that it passes.
    #[inline(always)]
    pub(super) fn fine(&self, site: Site<D>, step: &Move<D>) -> f64 {
        if self.barriers.is_empty() {
            return 0.0;
        }
        self.breaches(site, step).map(|((k, _), excess)| self.prices[k] * excess).sum()
    }
}

/// The best control at some price on the excess.
#[derive(Clone)]
struct Offer {
    price: f64,
    /// NaN if no control is best.
    excess: f64,
    control: Vec<f64>,
}

/// The search for the price that just keeps one node within one wall.
struct Auction<const D: usize> {
    sample: usize,
    site: Site<D>,
    face: Face,
    cheap: Offer,
    dear: Option<Offer>,
    /// The next price, and the factor of the next leap while the right one is not yet bracketed.
    price: f64,
    leap: f64,
}

impl<const D: usize> Auction<D> {
    /// Takes in an offer, and returns whether to go on.
    fn record(&mut self, offer: Offer, creep: f64) -> bool {
        let has_overshot = offer.excess.is_nan() && !self.cheap.excess.is_nan();
        if offer.excess <= creep || has_overshot {
            self.dear = Some(offer);
        } else {
            self.cheap = offer;
        }
        let (low, high) = (self.cheap.price, self.dear.as_ref().map(|dear| dear.price));
        self.price = match high {
            None => low * self.leap,
            Some(high) if low == 0.0 => high / self.leap,
            Some(high) => low.sqrt() * high.sqrt(),
        };
        self.leap *= self.leap;
        self.price.is_normal()
            && high.is_none_or(|high| {
                high > BRACKET * low || self.dear.iter().any(|dear| dear.excess.is_nan())
            })
    }

    /// The control with no excess, or the nearest to it.
    fn control(self) -> Vec<f64> {
        let Self { cheap, dear, .. } = self;
        match dear.filter(|dear| !dear.excess.is_nan()) {
            Some(dear) if dear.excess < 0.0 && cheap.excess > 0.0 => {
                let share = dear.excess / (dear.excess - cheap.excess);
                dear.control
                    .iter()
                    .zip(&cheap.control)
                    .map(|(dear, cheap)| dear + share * (cheap - dear))
                    .collect()
            }
            Some(dear) => dear.control,
            None => cheap.control,
        }
    }
}

impl<const D: usize> Search<'_, D> {
    /// Replaces each proposal that passes a wall by the best control that does not. That minimises
    /// the Hamiltonian with a price on the excess, which falls as the price rises.
    pub(super) fn keep_within(&mut self, first: usize, situations: &[f64]) -> bool {
        let (scheme, count) = (self.scheme, self.moves.len());
        let mut open = Vec::new();
        for (sample, (site, step)) in scheme.field.mesh.sites(first).zip(&self.moves).enumerate() {
            let is_steered =
                |breach: &(Face, f64)| scheme.plant.steered[breach.0.0].contains(&true);
            if let Some((face, excess)) = scheme.breaches(site, step).find(is_steered) {
                let cheap = Offer {
                    price: 0.0,
                    excess,
                    control: batch::sample(&self.controls, count, sample).collect(),
                };
                let slope = 0.5 * self.costates[face.0 * count + sample].abs();
                let price = if slope.is_normal() {
                    slope
                } else {
                    scheme.prices[face.0] / SETTINGS.breach_price
                };
                open.push(Auction { sample, site, face, cheap, dear: None, price, leap: 2.0 });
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
            for (s, &Auction { site, face: (k, side), price, .. }) in open.iter().enumerate() {
                costates[k * size + s] += SIGNS[side] * price;
                if scheme.plant.steered[k][1] {
                    // The price of the noise's share of the excess, as a curvature.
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
            for (s, mut auction) in std::mem::take(&mut open).into_iter().enumerate() {
                let step = scheme.read(&at, &self.outputs, size, s);
                let excess = if step.is_sound() {
                    scheme.excess(auction.site, &step, auction.face)
                } else {
                    f64::NAN
                };
                let offer = Offer {
                    price: auction.price,
                    excess,
                    control: batch::sample(&controls, size, s).collect(),
                };
                if auction.record(offer, scheme.creep(auction.face)) && trial < TRIALS {
                    open.push(auction);
                } else {
                    batch::set_sample(
                        &mut self.controls,
                        count,
                        auction.sample,
                        &auction.control(),
                    );
                }
            }
        }
        is_needed
    }
}
