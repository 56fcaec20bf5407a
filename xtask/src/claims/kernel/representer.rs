use faer::Mat;
use supervised_kernel::{Centers, Data, KernelRidge, LengthScale, Model, Penalty};

use super::observations;
use crate::reproduce::{Claim, Finding, figure, smallest};

pub const CLAIM: Claim = Claim {
    section: "3.1",
    claim: "One term per sample, with (K + γI)c = y, minimises 3.4 over the whole space",
    paper: "The kernel method minimises the squared errors plus γ times the squared norm.",
    correction: None,
    experiment,
};

const RIDGE: f64 = 0.05;

/// The value of 3.4.
fn objective(model: &Model, data: &Data) -> anyhow::Result<f64> {
    let (Some(kernel), Some(centers)) = (model.kernel(), model.centers()) else {
        anyhow::bail!("the model has no kernel");
    };
    let (c, gram) = (model.coefficients(), kernel.matrix(centers, centers)?);
    let image = core_linalg::dense::product(gram.as_ref(), c);
    let norm: f64 = (0..c.nrows()).map(|j| c[(j, 0)] * image[(j, 0)]).sum();
    Ok((model.predict(data.x)? - data.y).squared_norm_l2() + RIDGE * norm)
}

fn experiment() -> anyhow::Result<Finding> {
    let ((x, y), (others, _)) = (observations(30, 2), observations(300, 3));
    let data = Data::new(x.as_ref(), y.as_ref());
    let fit = |centers| {
        let (length_scale, ridge) = (LengthScale::Fixed(vec![0.4]), Penalty::Fixed(RIDGE));
        let (kernel, intercept) = (supervised_kernel::Family::Matern12, false);
        let settings =
            KernelRidge { kernel, length_scale, ridge, intercept, centers, ..Default::default() };
        settings.fit(&data)
    };
    let model = fit(Centers::All)?;
    let residual = model.predict(data.x)? + RIDGE * model.coefficients() - data.y;
    let least = |centers| objective(&fit(centers)?, &data);
    let exact = least(Centers::All)?;
    let joined = Mat::from_fn(330, 1, |i, _| if i < 30 { x[(i, 0)] } else { others[(i - 30, 0)] });
    let wider = least(Centers::Given(joined))?;
    let mut rows = vec![("the 30 samples".to_owned(), exact), ("those and 300 more".into(), wider)];
    for count in [10, 30, 100, 300] {
        let value = least(Centers::Given(others.subrows(0, count).to_owned()))?;
        rows.push((format!("{count} other points"), value));
    }
    let nearest = smallest(rows[2..].iter().map(|row| row.1 / exact - 1.0));
    Ok(Finding::new(
        "The least value of 3.4 on 30 noisy points, with a Matérn 1/2 kernel, over the functions \
         that different sets of centres span.",
    )
    .at_most("residual of (K + γI)c = y", residual.norm_max(), 1e-9)
    .at_most("relative change from 300 more centres", (wider / exact - 1.0).abs(), 1e-9)
    .at_least("least relative excess with other centres", nearest, 1e-3)
    .table(&["centres", "objective"], rows.into_iter().map(|(name, v)| vec![name, figure(v)])))
}
