//! Section 2: Markov chains and decision processes.

mod continuous;
mod evaluation;
mod fits;
mod iteration;
mod sampling;

use mdp::{Builder, Chain, Model, Objective};

use crate::reproduce::{Claim, largest};

pub const CLAIMS: &[Claim] = &[
    evaluation::CLAIM,
    fits::CLAIM,
    sampling::MONTE_CARLO,
    sampling::LEARNING,
    iteration::VALUES,
    iteration::POLICIES,
    continuous::CLAIM,
];

const STATES: usize = 40;
const DISCOUNT: f64 = 0.95;

/// A queue whose server runs at one of three speeds, at a price. Waiting costs too.
fn queue() -> anyhow::Result<Model<'static>> {
    let mut builder = Builder::new(STATES, Objective::Minimize);
    for length in 0..STATES {
        for (action, served) in [0.1, 0.35, 0.6].into_iter().enumerate() {
            let (longer, shorter) = ((length + 1).min(STATES - 1), length.saturating_sub(1));
            let cost = 0.1 * length as f64 + 2.0 * served * served;
            builder.pair(
                length,
                action,
                cost,
                [(longer, 0.3), (shorter, served), (length, 0.7 - served)],
            );
        }
    }
    Ok(builder.build()?)
}

/// The queue at its middle speed, and its values by a dense solve.
fn chain() -> anyhow::Result<(Chain, Vec<f64>)> {
    let chain = queue()?.chain(&[1; STATES])?;
    let values = resolvent(&chain)?;
    Ok((chain, values))
}

/// (I − αΦ)⁻¹f, by LU.
fn resolvent(chain: &Chain) -> anyhow::Result<Vec<f64>> {
    let (offsets, next, probabilities) = chain.transitions();
    let mut matrix = faer::Mat::identity(STATES, STATES);
    for state in 0..STATES {
        for entry in offsets[state] as usize..offsets[state + 1] as usize {
            matrix[(state, next[entry] as usize)] -= DISCOUNT * probabilities[entry];
        }
    }
    let payoffs = faer::MatRef::from_column_major_slice(chain.payoffs(), STATES, 1);
    Ok(core_linalg::dense::Lu::new(matrix)?.solve(payoffs).col_as_slice(0).into())
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    largest(a.iter().zip(b).map(|(a, b)| (a - b).abs()))
}
