//! Functions with kinks, made fit for Newton's method.
//!
//! A maximum or a norm that raises the cost, or a minimum that lowers it, becomes a slack control
//! with two limits, which is exact. Any other kink is smoothed, by a width that falls with the
//! barrier parameter.

use core_linalg::trace::{Expr, Function, Kink, TraceError, Workspace, jacobian};

use super::interior::Smoothing;

/// With more kinks than this, all are smoothed: each slack adds a control to every stage.
const MOST_SLACKS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Treatment {
    /// It depends on no variable.
    None,
    Slack,
    Smoothing,
}

#[derive(Debug)]
pub struct Kinked {
    pub exact: Function,
    /// Each kink's treatment, and the typical gap between its pieces.
    kinks: Vec<(Treatment, f64)>,
}

/// A batch of typical values for each of a function's arguments.
pub struct Samples<'a> {
    pub count: usize,
    pub arguments: &'a [&'a [f64]],
    /// The arguments that are variables come first, and are this many.
    pub variables: usize,
}

impl Samples<'_> {
    fn of(&self, function: &Function) -> Vec<f64> {
        let mut out = vec![0.0; function.outputs() * self.count];
        function.eval_block(&mut Workspace::default(), self.count, self.arguments, &mut out);
        out
    }

    /// The mean size of each output, or one if it has none.
    pub fn sizes(&self, function: &Function) -> Vec<f64> {
        let size = |values: &[f64]| {
            let sum: f64 =
                values.iter().filter(|each| each.is_finite()).map(|each| each.abs()).sum();
            if sum.is_normal() { sum / self.count as f64 } else { 1.0 }
        };
        self.of(function).chunks(self.count).map(size).collect()
    }
}

/// The outputs of `function` that `pick` keeps.
pub fn part(function: &Function, pick: impl Fn(usize) -> bool) -> Result<Function, TraceError> {
    Function::try_trace(function.arguments(), |arguments| {
        let outputs = function.call(arguments).into_iter().enumerate();
        Ok(outputs.filter(|output| pick(output.0)).map(|output| output.1).collect::<Vec<Expr>>())
    })
}

/// The two lower bounds on a slack, and its sign: a minimum is the negative of a maximum.
fn pieces(kink: Kink) -> Option<([Expr; 2], f64)> {
    match kink {
        Kink::Max(a, b) => Some(([a, b], 1.0)),
        Kink::Min(a, b) => Some(([-a, -b], -1.0)),
        Kink::Norm(_) => None,
    }
}

impl Kinked {
    /// Marks for smoothing every kink that depends on a variable.
    pub fn new(exact: Function, samples: &Samples) -> Result<Self, TraceError> {
        let gaps = Function::try_trace(exact.arguments(), |arguments| {
            let mut gaps = Vec::new();
            exact.call_with_kinks(arguments, |kink, value| {
                gaps.push(pieces(kink).map_or(value, |([a, b], _)| a - b));
                value
            });
            Ok::<_, TraceError>(gaps)
        })?;
        let read: Vec<_> = (0..samples.variables).map(|i| gaps.dependencies(i)).collect();
        let kinks = samples.sizes(&gaps).into_iter().enumerate().map(|(k, size)| {
            let moves = read.iter().any(|read| !read[k].is_empty());
            (if moves { Treatment::Smoothing } else { Treatment::None }, size)
        });
        Ok(Self { kinks: kinks.collect(), exact })
    }

    /// Replaces a kink of a cost by a slack if the cost, and every other kink that reads it,
    /// increase with it. Minimising then makes the slack equal to the kink.
    pub fn with_slacks(mut self, samples: &Samples) -> Result<Self, TraceError> {
        let (count, sizes) = (self.kinks.len(), self.exact.arguments());
        if count == 0 || count > MOST_SLACKS {
            return Ok(self);
        }

        // The slopes of the cost, and of each kink's two pieces, in the slacks.
        let slopes = Function::try_trace(&[sizes, &[count]].concat(), |all| {
            let (arguments, slacks, mut readers) =
                (&all[..sizes.len()], all[sizes.len()], Vec::new());
            let cost = self.exact.call_with_kinks(arguments, |kink, value| {
                let (both, sign) = pieces(kink).unwrap_or(([value; 2], 1.0));
                readers.extend(both);
                sign * slacks[readers.len() / 2 - 1]
            });
            Ok::<_, TraceError>(jacobian(&[cost, readers].concat(), slacks))
        })?;
        let on_path = Function::try_trace(sizes, |arguments| {
            let tight = self.tight(arguments, |_| true);
            Ok::<_, TraceError>(slopes.call(&[arguments, &[&tight]].concat()))
        })?;
        let (constants, values) = (slopes.constants(), samples.of(&on_path));
        // Outer kinks come later, and are decided first. Reader 0 is the cost, then come the pieces.
        for k in (0..count).rev() {
            let keeps_tight = |reader: usize| {
                let (entry, is_minimised) = (
                    reader * count + k,
                    reader == 0 || self.kinks[(reader - 1) / 2].0 == Treatment::Slack,
                );
                let slopes = &values[entry * samples.count..][..samples.count];
                constants[entry] == Some(0.0)
                    || is_minimised && !slopes.iter().any(|&slope| slope <= 0.0)
            };
            if self.kinks[k].0 == Treatment::Smoothing && (0..=2 * count).all(keeps_tight) {
                self.kinks[k].0 = Treatment::Slack;
            }
        }
        Ok(self)
    }

    /// The unit of each slack.
    pub fn slacks(&self) -> impl Iterator<Item = f64> {
        self.kinks.iter().filter(|kink| kink.0 == Treatment::Slack).map(|kink| kink.1)
    }

    /// The least value of each slack.
    pub fn least_slacks(&self, arguments: &[&[Expr]]) -> Vec<Expr> {
        self.tight(arguments, |treatment| treatment == Treatment::Slack)
    }

    fn tight(&self, arguments: &[&[Expr]], is_wanted: impl Fn(Treatment) -> bool) -> Vec<Expr> {
        let (mut kinks, mut values) = (self.kinks.iter(), Vec::new());
        self.exact.call_with_kinks(arguments, |kink, value| {
            if kinks.next().is_some_and(|kink| is_wanted(kink.0)) {
                values.push(pieces(kink).map_or(1.0, |pieces| pieces.1) * value);
            }
            value
        });
        values
    }

    /// The smooth function's outputs, and the limits on the slacks, which must not be positive.
    pub fn call(
        &self,
        arguments: &[&[Expr]],
        slacks: &[Expr],
        smoothing: &Smoothing,
    ) -> [Vec<Expr>; 2] {
        let (mut kinks, mut limits) = (self.kinks.iter(), Vec::new());
        let outputs = self.exact.call_with_kinks(arguments, |kink, value| {
            let (treatment, size) = kinks.next().copied().unwrap_or((Treatment::None, 0.0));

            match (treatment, kink, pieces(kink)) {
                (Treatment::Slack, _, Some((both, sign))) => {
                    let slack = slacks[limits.len() / 2];
                    limits.extend(both.map(|piece| piece - slack));
                    sign * slack
                }
                (Treatment::Slack, Kink::Norm(square), _) => {
                    let slack = slacks[limits.len() / 2];
                    limits.extend([square / slack - slack, -slack]);
                    slack
                }
                (Treatment::Smoothing, _, Some(([a, b], sign))) => {
                    0.5 * sign * (a + b + smoothing.abs(a - b, size))
                }
                (Treatment::Smoothing, Kink::Norm(square), _) => {
                    (square + (size * smoothing.width).powi(2)).sqrt()
                }
                _ => value,
            }
        });
        [outputs, limits]
    }
}
