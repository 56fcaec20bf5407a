//! Sections 7.5 and 8: the linear-quadratic case.

mod contraction;
mod equation;
mod families;
mod figure_1;
mod figure_2;
mod figure_3;
mod figure_4;
mod wrong_root;

use crate::reproduce::Claim;

pub const CLAIMS: &[Claim] = &[
    equation::CLAIM,
    contraction::CLAIM,
    wrong_root::CLAIM,
    figure_1::CLAIM,
    figure_2::CLAIM,
    figure_3::CLAIM,
    figure_4::CLAIM,
];
