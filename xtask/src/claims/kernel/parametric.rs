use supervised_kernel::{
    Data, Family, FeatureMap, FeatureRidge, KernelRidge, LengthScale, Penalty,
};

use super::{curve, distance, observations};
use crate::reproduce::{Claim, Finding, Plot};

pub const CLAIM: Claim = Claim {
    section: "3.1",
    claim: "The parametric fit (3.1) on random Fourier features tends to the kernel fit (3.4)",
    paper: "Penalised least squares over parameters, or over a space of functions, are two ways \
            to the same end.",
    correction: None,
    experiment,
};

fn experiment() -> anyhow::Result<Finding> {
    let (x, y) = observations(100, 1);
    let data = Data::new(x.as_ref(), y.as_ref());
    let (length_scale, ridge) = (LengthScale::Fixed(vec![0.5]), Penalty::Fixed(0.1));
    let kernel = Family::Matern32;
    let exact = KernelRidge { kernel, length_scale, ridge, ..KernelRidge::default() };
    let target = curve(&exact.fit(&data)?)?;
    let smoother = curve(&KernelRidge { kernel: Family::Matern52, ..exact.clone() }.fit(&data)?)?;
    let gap = |count, target: &[(f64, f64)]| {
        let (kernel, length_scale) = (exact.kernel.clone(), exact.length_scale.clone());
        let features = FeatureMap::Fourier { kernel, length_scale, count };
        let settings = FeatureRidge { features, ridge: exact.ridge.clone(), ..Default::default() };
        let gap = |seed| {
            distance(&FeatureRidge { seed, ..settings.clone() }.fit(&data)?, |i, _| target[i].1)
        };
        anyhow::Ok((0..8).map(gap).sum::<anyhow::Result<f64>>()? / 8.0)
    };
    let gaps = [16, 64, 256, 1024].map(|count| Ok((count as f64, gap(count, &target)?)));
    let gaps = gaps.into_iter().collect::<anyhow::Result<Vec<_>>>()?;
    let slope = (gaps[3].1 / gaps[0].1).ln() / (gaps[3].0 / gaps[0].0).ln();
    let plot = Plot::new("Features against their kernel", "features", "distance between the fits");
    Ok(Finding::new(
        "Both fits to 100 noisy points, with a Matérn 3/2 kernel and one ridge. The distance is a \
         mean over eight draws of the features; sampling theory predicts a power of −1/2.",
    )
    .between("power of the distance in the number of features", slope, -0.9, -0.35)
    .at_most("distance with 1,024 features", gaps[3].1, 0.02)
    .at_most(
        "that over their distance from a Matérn 5/2 fit",
        gaps[3].1 / gap(1024, &smoother)?,
        1.0,
    )
    .plot(plot.log_x().log_y().line("measured", gaps)))
}
