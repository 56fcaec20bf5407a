//! Units for the columns, in which one length scale can serve them all.

use core_linalg::check::InputError;
use core_linalg::kernel::{Columns, Data, Family};

use crate::table::robust_spreads;

/// The statistics of the inputs. The spread of a constant column is infinite, which takes it out of
/// the model, unless gradients say how the function depends on it.
pub fn columns(data: &Data) -> Result<Columns, InputError> {
    let mut columns = Columns::of(data.x, data.weights)?;
    if data.gradients.is_some() {
        columns.spreads.iter_mut().filter(|spread| spread.is_infinite()).for_each(|s| *s = 1.0);
    }
    Ok(columns)
}

/// For each input, the distance over which its derivatives change the outputs by their spread.
pub fn gradient_lengths(data: &Data) -> Result<Vec<f64>, InputError> {
    let (mut lengths, inputs) = (columns(data)?.spreads, data.x.ncols());
    let Some(gradients) = data.gradients else { return Ok(lengths) };
    let sizes = Columns::of(data.y, data.weights)?.spreads;
    let Columns { means, spreads, .. } = Columns::of(gradients, data.weights)?;
    for (a, length) in lengths.iter_mut().enumerate() {
        let square = |(o, size): (usize, &f64)| {
            let spread = Some(spreads[o * inputs + a]).filter(|spread| spread.is_finite());
            (means[o * inputs + a].hypot(spread.unwrap_or(0.0)) / size).powi(2)
        };
        let rate = (sizes.iter().enumerate().map(square).sum::<f64>() / sizes.len() as f64).sqrt();
        // An input that hardly matters must not make its derivatives count for everything.
        *length = rate.recip().min(3.0 * (inputs as f64).sqrt() * *length);
    }
    Ok(lengths)
}

/// Where a kernel is centred, and the sets of units that are worth trying.
pub struct Scalings {
    pub origin: Vec<f64>,
    pub units: Vec<Vec<f64>>,
}

impl Scalings {
    pub fn new(family: &Family, data: &Data, intercept: bool) -> Result<Self, InputError> {
        let Columns { means, spreads, reaches } = columns(data)?;
        let through_zero = match family {
            Family::Linear => !intercept,
            Family::Polynomial { offset, .. } => *offset == 0.0,
            _ => false,
        };
        if through_zero {
            // Centring would change the functions that the kernel spans.
            let size = |(mean, spread): (&f64, &f64)| {
                let size = if spread.is_finite() { mean.hypot(*spread) } else { mean.abs() };
                if size > 0.0 { size } else { f64::INFINITY }
            };
            let units = vec![means.iter().zip(&spreads).map(size).collect()];
            return Ok(Self { origin: vec![0.0; means.len()], units });
        }
        // The ranges suit columns that are rarely far from their mean, such as a picture's edge.
        let ratios = || spreads.iter().zip(&reaches).map(|(s, r)| s / r).filter(|r| *r > 0.0);
        let ratio = (ratios().map(|r| r * r).sum::<f64>() / ratios().count() as f64).sqrt();
        let ranges = reaches.iter().zip(&spreads).map(|(r, s)| (r * ratio).min(1e3 * s)).collect();
        let mut candidates = vec![spreads.clone(), ranges, robust_spreads(data.x, &spreads)];
        candidates.extend(data.gradients.map(|_| gradient_lengths(data)).transpose()?);
        let active = spreads.iter().filter(|spread| spread.is_finite()).count().max(1) as f64;
        let mut units: Vec<Vec<f64>> = Vec::new();
        for mut candidate in candidates {
            for (a, unit) in candidate.iter_mut().enumerate() {
                *unit = active.sqrt() * if family.period(a).is_some() { 1.0 } else { *unit };
            }
            if !units.iter().any(|earlier| alike(earlier, &candidate)) {
                units.push(candidate);
            }
        }
        // A kernel of the user's own may not be stationary, so it sees the inputs uncentred.
        let own = matches!(family, Family::Custom(_));
        Ok(Self { origin: if own { vec![0.0; means.len()] } else { means }, units })
    }
}

/// Whether two sets of units are proportional to within a factor of two.
pub fn alike(a: &[f64], b: &[f64]) -> bool {
    let ratios = || a.iter().zip(b).map(|(a, b)| a / b).filter(|ratio| ratio.is_finite());
    ratios().fold(0.0, f64::max) <= 2.0 * ratios().fold(f64::INFINITY, f64::min)
}
