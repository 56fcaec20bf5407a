//! A chain's communicating classes, and where it settles.

use core_linalg::check;
use faer::Mat;

use super::{Chain, checked_distribution};
use crate::sparse::Csr;
use crate::{Error, stationary};

/// A largest set of states that all lead to each other.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Class {
    /// Its states, in ascending order.
    pub states: Vec<usize>,
    /// Whether the chain never leaves it.
    pub recurrent: bool,
    /// The greatest common divisor of the times of return. It is 0 for a state that never returns.
    pub period: usize,
    /// Each state's cyclic class, below the period. A step within the class leads to the next one.
    pub phases: Vec<usize>,
}

impl Chain {
    /// The communicating classes, in the order of their first states. A terminal state is a recurrent one.
    pub fn classes(&self) -> Vec<Class> {
        const OUTSIDE: usize = usize::MAX;
        const UNSEEN: usize = usize::MAX - 1;
        let (graph, mut depths) = (self.matrix.graph(), vec![OUTSIDE; self.states()]);
        let describe = |(members, recurrent): (Vec<u32>, bool)| {
            let states: Vec<usize> = members.into_iter().map(|state| state as usize).collect();
            states.iter().for_each(|&state| depths[state] = UNSEEN);
            let (mut queue, mut done, mut period) = (vec![states[0]], 0, 0);
            depths[states[0]] = 0;
            // A step that does not lead one deeper closes two paths, whose lengths differ by a period.
            while let Some(&state) = queue.get(done) {
                for next in graph.targets(state).iter().map(|&next| next as usize) {
                    match depths[next] {
                        OUTSIDE => {}
                        UNSEEN => {
                            depths[next] = depths[state] + 1;
                            queue.push(next);
                        }
                        depth => period = common_divisor(period, depths[state] + 1 - depth),
                    }
                }
                done += 1;
            }
            let phase =
                |&state: &usize| std::mem::replace(&mut depths[state], OUTSIDE) % period.max(1);
            let phases = states.iter().map(phase).collect();
            Class { states, recurrent, period: period.max(recurrent.into()), phases }
        };
        graph.classes().into_iter().map(describe).collect()
    }

    /// The one distribution that a step leaves unchanged. A chain with several is refused.
    pub fn stationary(&self) -> Result<Vec<f64>, Error> {
        stationary::distribution(&self.matrix)
    }

    /// The stationary distribution of each recurrent class, in a row for each. All others are their mixtures.
    pub fn stationary_distributions(&self) -> Result<Mat<f64>, Error> {
        let classes = self.matrix.graph().closed_classes();
        check::memory("the distributions", 16.0 * classes.len() as f64 * self.states() as f64)?;
        let mut all = Mat::zeros(classes.len(), self.states());
        for (row, class) in classes.iter().enumerate() {
            for (&state, weight) in class.iter().zip(stationary::of_closed(&self.matrix, class)?) {
                all[(row, state as usize)] = weight;
            }
        }
        Ok(all)
    }

    /// The long-run share of time in each state, for a chain that starts from the distribution `start`.
    pub fn stationary_from(&self, start: &[f64]) -> Result<Vec<f64>, Error> {
        let start = checked_distribution("start", start, self.states())?;
        let (classes, mut is_end) =
            (self.matrix.graph().closed_classes(), vec![false; start.len()]);
        classes.iter().flatten().for_each(|&state| is_end[state as usize] = true);
        let arrivals = match classes.len() {
            1 => vec![(classes[0].len() as f64).recip(); start.len()],
            _ => self.visits_until(&start, 1.0, |state| is_end[state])?,
        };
        let mut shares = vec![0.0; start.len()];
        for class in &classes {
            let chance: f64 = class.iter().map(|&state| arrivals[state as usize]).sum();
            if chance > 0.0 {
                for (&state, weight) in
                    class.iter().zip(stationary::of_closed(&self.matrix, class)?)
                {
                    shares[state as usize] = chance * weight;
                }
            }
        }
        Ok(stationary::normalized(shares))
    }

    /// The expected discounted number of visits to each state, from the distribution `start`. A terminal
    /// state is visited at most once. With a discount of 1 the chain must be sure to end.
    pub fn visits(&self, start: &[f64], discount: f64) -> Result<Vec<f64>, Error> {
        check::range("discount", discount, (0.0..=1.0).contains(&discount), "from 0 to 1")?;
        let start = checked_distribution("start", start, self.states())?;
        self.visits_until(&start, discount, |state| self.matrix.row(state).len() == 0)
    }

    /// If the chain starts afresh whenever it ends, the visits are its stationary distribution, over the
    /// share of fresh starts.
    fn visits_until(
        &self,
        start: &[f64],
        discount: f64,
        is_end: impl Fn(usize) -> bool,
    ) -> Result<Vec<f64>, Error> {
        let (fresh, mut renewed) = (self.states(), Csr::default());
        for state in 0..fresh {
            let kept = if is_end(state) { 0.0 } else { discount };
            let steps = self.matrix.row(state).map(|(next, p)| (next, kept * p));
            let steps = steps.chain([(fresh, 1.0 - kept)]).filter(|step| step.1 > 0.0);
            steps.for_each(|(next, p)| renewed.push(next, p));
            renewed.end_row();
        }
        start
            .iter()
            .enumerate()
            .filter(|at| *at.1 > 0.0)
            .for_each(|(next, &p)| renewed.push(next, p));
        renewed.end_row();

        let graph = renewed.graph();
        let (mut class, mut returns) = (graph.reach([fresh]).0, vec![false; fresh + 1]);
        graph.reversed().explore([fresh], &mut returns, &mut vec![]);
        if let Some(&state) = class.iter().find(|&&state| !returns[state as usize]) {
            return Err(Error::CannotTerminate { state: state as usize });
        }
        class.sort_unstable();
        let (shares, mut visits) = (stationary::of_closed(&renewed, &class)?, vec![0.0; fresh]);
        let starts = shares[class.len() - 1];
        for (&state, share) in class[..class.len() - 1].iter().zip(shares) {
            visits[state as usize] = share / starts;
        }
        if visits.iter().all(|visits| visits.is_finite()) {
            Ok(visits)
        } else {
            Err(Error::Overflow)
        }
    }
}

fn common_divisor(a: usize, b: usize) -> usize {
    if a == 1 || b == 0 { a } else { common_divisor(b, a % b) }
}
