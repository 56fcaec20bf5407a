//! The weights and widths of a sum of products, and unknown periods, tuned one at a time.

use core_linalg::kernel::{Data, Family, Kernel, Term};

use super::candidates::improves;
use super::scalings::Scalings;
use super::shape::Shape;
use super::{Candidates, SCAN, Tuner, periods};
use crate::Error;

/// The passes over all the settings. The last only walks downhill, and the others scan.
const SWEEPS: usize = 3;

/// A period moves in steps that shift the last of its cycles by this share of one.
const SHIFT: f64 = 1.0 / 256.0;

/// Whether a family has settings beyond its length scales.
pub fn is_composite(family: &Family) -> bool {
    matches!(family, Family::Sum(_)) || lacks_periods(family)
}

/// Whether a family is periodic, with periods that are yet to be learned.
pub fn lacks_periods(family: &Family) -> bool {
    matches!(family, Family::Periodic { periods } if periods.is_empty())
}

#[derive(Clone)]
struct Factor {
    term: usize,
    shape: Shape,
    width: f64,
}

#[derive(Clone)]
struct Sum {
    weights: Vec<f64>,
    factors: Vec<Factor>,
}

impl Sum {
    /// The kernel at a width of one. A lone factor stands for itself.
    fn shape(&self) -> Result<Shape, Error> {
        if let [Factor { shape, width, .. }] = &self.factors[..] {
            return Ok(shape.widened(*width));
        }
        let term = |(place, &weight): (usize, &f64)| {
            let own = self.factors.iter().filter(|factor| factor.term == place);
            let factors = own.map(|f| f.shape.at(f.width)).collect::<Result<Vec<Kernel>, _>>()?;
            Ok(Term { weight, factors })
        };
        let terms = self.weights.iter().enumerate().map(term).collect::<Result<_, Error>>()?;
        let inputs = self.factors[0].shape.units.len();
        Ok(Shape {
            family: Family::Sum(terms),
            origin: vec![0.0; inputs],
            units: vec![1.0; inputs],
        })
    }
}

struct Search<'a> {
    tuner: &'a Tuner<'a>,
    /// Random rows, which set the units.
    wide: &'a Data<'a>,
    best: Sum,
    ridge: Option<f64>,
    loss: f64,
}

/// The tuned kernel of a family that [`is_composite`], with its ridge and its score.
pub fn tune(tuner: &Tuner, family: &Family, wide: &Data) -> Result<(Shape, f64, f64), Error> {
    let best = Sum { weights: Vec::new(), factors: Vec::new() };
    let mut search = Search { tuner, wide, best, ridge: None, loss: f64::INFINITY };
    let mut unknown = Vec::new();
    for (term, Term { weight, factors }) in family.clone().terms().into_iter().enumerate() {
        search.best.weights.push(weight);
        for mut family in factors.iter().map(|factor| factor.family().clone()) {
            if lacks_periods(&family) {
                unknown.push(search.best.factors.len());
                family = Family::Periodic { periods: vec![f64::INFINITY; wide.x.ncols()] };
            }
            let shape = search.shape(family)?;
            search.best.factors.push(Factor { term, shape, width: 1.0 });
        }
    }
    search.visit(search.best.clone(), None)?;
    let mut learned = Vec::new();
    for &factor in &unknown {
        for input in 0..wide.x.ncols() {
            learned.push((factor, input, search.choose_period(factor, input)?));
        }
    }
    for sweep in 1..=SWEEPS {
        learned.iter().try_for_each(|&(f, input, range)| search.refine_period(f, input, range))?;
        for factor in 0..search.best.factors.len() {
            let Factor { shape, width, .. } = &search.best.factors[factor];
            let (widths, guess) = (shape.widths(tuner, &tuner.rows(SCAN)), Some(*width));
            search.vary(&widths, guess.filter(|_| sweep == SWEEPS), |sum, width| {
                sum.factors[factor].width = width;
            })?;
        }
        for term in 1..search.best.weights.len() {
            let weights = Candidates::geometric(search.best.weights[0], 10f64.sqrt(), -12..=12, 4);
            let guess = Some(search.best.weights[term]).filter(|_| sweep == SWEEPS);
            search.vary(&weights, guess, |sum, weight| sum.weights[term] = weight)?;
        }
    }
    Ok((search.best.shape()?, search.ridge.expect("a sum was visited"), search.loss))
}

fn set_period(sum: &mut Sum, factor: usize, input: usize, period: f64) {
    if let Family::Periodic { periods } = &mut sum.factors[factor].shape.family {
        periods[input] = period;
    }
}

impl Search<'_> {
    fn shape(&self, family: Family) -> Result<Shape, Error> {
        let Scalings { origin, mut units } =
            Scalings::new(&family, self.wide, self.tuner.intercept)?;
        Ok(Shape { family, origin, units: units.swap_remove(0) })
    }

    /// The best ridge of a sum, near `guess` if there is one, and its score.
    fn score(&self, sum: &Sum, guess: Option<f64>) -> Result<(f64, f64), Error> {
        self.tuner.best_ridge(&sum.shape()?.at(1.0)?, guess, 2, &self.tuner.rows(SCAN))
    }

    /// Scores a sum, and keeps it if it is the best so far.
    fn visit(&mut self, sum: Sum, guess: Option<f64>) -> Result<f64, Error> {
        let (ridge, loss) = self.score(&sum, guess)?;
        if self.ridge.is_none() || improves(loss, self.loss) {
            (self.best, self.ridge, self.loss) = (sum, Some(ridge), loss);
        }
        Ok(loss)
    }

    /// Minimises over the one setting that `set` changes.
    fn vary(
        &mut self,
        candidates: &Candidates,
        guess: Option<f64>,
        set: impl Fn(&mut Sum, f64),
    ) -> Result<(), Error> {
        let trial = |value| {
            let mut sum = self.best.clone();
            set(&mut sum, value);
            self.visit(sum, self.ridge)
        };
        candidates.minimize(guess, 1, trial).map(|_| ())
    }

    /// Gives an input the best of its likely periods, if any is clearly better than none. The result
    /// is the input's range.
    fn choose_period(&mut self, factor: usize, input: usize) -> Result<f64, Error> {
        let (range, periods) = periods::candidates(&self.tuner.sample, input)?;
        // A period must gain two units of log-likelihood, and however many the rows, 2% of the loss.
        let margin = (4.0 / self.tuner.readings(&self.tuner.sample).min(200.0)).exp();
        for period in periods {
            let mut sum = self.best.clone();
            set_period(&mut sum, factor, input, period);
            sum.factors[factor].shape = self.shape(sum.factors[factor].shape.family.clone())?;
            for width in [1.0, 0.25] {
                sum.factors[factor].width = width;
                let (ridge, loss) = self.score(&sum, None)?;
                if loss * margin < self.loss {
                    (self.best, self.ridge, self.loss) = (sum.clone(), Some(ridge), loss);
                }
            }
        }
        Ok(range)
    }

    fn refine_period(&mut self, factor: usize, input: usize, range: f64) -> Result<(), Error> {
        let Some(period) = self.best.factors[factor].shape.family.period(input) else {
            return Ok(());
        };
        let candidates = Candidates::geometric(period, 1.0 + SHIFT * period / range, -64..=64, 16);
        self.vary(&candidates, None, |sum, period| set_period(sum, factor, input, period))
    }
}
