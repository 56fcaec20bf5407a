//! Finds the linear model in a traced loss, such as Poisson's, Huber's or the hinge.

use core_linalg::trace::{Expr, Function, Workspace, gradient};
use faer::{Mat, MatRef};

use super::{Linear, Link};
use crate::objective::loss::CHUNK;
use crate::objective::source::Source;

/// Shorter rows fill no register, and are better off with the lanes across the paths.
const FEWEST_FEATURES: usize = 8;

impl Linear {
    /// The model of a `loss` that is link(a(row)·x, row) + ridge |x|² / 2, however it is written.
    pub fn recognise(loss: &Function, data: MatRef<f64>) -> Option<Self> {
        let (d, size) = (loss.arguments()[0], data.ncols());
        let [inner, outer] = (d >= FEWEST_FEATURES).then(|| loss.through_affine_form())??;
        let (ridge, origin) = (ridge(&outer)?, vec![Expr::default(); d]);
        let on_rows = Function::trace([1, size], |[fit, row]| {
            outer.call(&[&origin, row, &[fit[0] + inner.call(&[&origin, row])[0]]])
        })
        .ok()?;
        let read = &on_rows.dependencies(1)[0];
        let link = Function::trace([1, read.len()], |[fit, targets]| {
            let mut row = vec![Expr::default(); size];
            read.iter().zip(targets).for_each(|(&column, &target)| row[column] = target);
            on_rows.call(&[fit, &row])
        });
        let targets = Mat::from_fn(data.nrows(), read.len(), |i, j| data[(i, read[j])]);

        let slopes = Function::trace([d, size], |[x, row]| gradient(inner.call(&[x, row])[0], x));
        let mut model = Self::empty(d, targets, ridge, Link::traced(&link.ok()?).ok()?).ok()?;
        model.fill_features(&slopes.ok()?, data);
        model.source = Some(Source::Rows { loss: loss.clone(), data: data.to_owned() });
        model.features.iter().all(|feature| feature.is_finite()).then_some(model)
    }

    /// Sets each row's features to `slopes` at that row of the data.
    fn fill_features(&mut self, slopes: &Function, data: MatRef<f64>) {
        let (mut workspace, x) = (Workspace::default(), vec![0.0; self.dimension]);
        let (mut rows, mut found) = (Vec::new(), Vec::new());
        for (chunk, features) in self.features.chunks_mut(CHUNK * self.stride).enumerate() {
            let count = features.len() / self.stride;
            rows.clear();
            data.subrows(chunk * CHUNK, count).row_iter().for_each(|row| rows.extend(row.iter()));
            found.resize(count * x.len(), 0.0);
            slopes.eval_rows(&mut workspace, count, &[&x, &rows], &mut found);
            for (padded, found) in features.chunks_mut(self.stride).zip(found.chunks(x.len())) {
                padded[..x.len()].copy_from_slice(found);
            }
        }
    }
}

/// The weight of |x|² / 2 in `outer(x, row, fit)`, if it has x in no other way.
fn ridge(outer: &Function) -> Option<f64> {
    outer.degree(0).filter(|&degree| degree <= 2)?;
    let &[d, size, _] = outer.arguments() else { return None };
    let pull =
        Function::trace([d, size, 1], |[x, row, fit]| gradient(outer.call(&[x, row, fit])[0], x));
    let pull = pull.ok().filter(|pull| pull.degree(1) == Some(0) && pull.degree(2) == Some(0))?;
    let [at_zero, at_one] = [0.0, 1.0].map(|x| pull.at(&[&vec![x; d], &vec![0.0; size], &[0.0]]));
    let is_uniform = at_zero.iter().all(|&v| v == 0.0) && at_one.iter().all(|&v| v == at_one[0]);
    (pull.is_entrywise(0) && is_uniform).then_some(at_one[0])
}
