//! The forward pass by itself, which keeps one layer's tape at a time.

use core_linalg::progress::{self, Cancelled};
use core_linalg::{check, dense, parallel};
use faer::reborrow::ReborrowMut;
use faer::{Mat, MatMut, MatRef};

use super::block::Plan;
use super::samples::{Samples, gather};
use super::step::Step;
use crate::finite::all_finite;
use crate::scratch::{Number, take, with_scratch};
use crate::{Error, Network, Precision};

/// The network's outputs for the rows of `x`. They may have overflowed, but `x` is checked.
pub(crate) fn predict(network: &Network, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
    let plan = Plan::new(network);
    let mut outputs = match network.architecture().precision() {
        Precision::Double => plan.states(network.parameters(), x, plan.layers.len()),
        Precision::Single => plan.states(network.weights().single(), x, plan.layers.len()),
    }?
    .swap_remove(0);
    let units = &network.output_scaling;
    for (j, (offset, spread)) in units.offset().iter().zip(units.spread()).enumerate() {
        outputs
            .col_as_slice_mut(j)
            .iter_mut()
            .for_each(|output| *output = offset + spread * *output);
    }
    Ok(outputs)
}

/// The states of the rows of `x` before each layer and after the last, in `f64`.
pub(crate) fn states(network: &Network, x: MatRef<f64>) -> Result<Vec<Mat<f64>>, Error> {
    Plan::new(network).states(network.parameters(), x, 0)
}

impl Plan<'_> {
    /// The states of the rows of `x`, from that before layer `first` on.
    fn states<T: Number>(
        &self,
        parameters: &[T],
        x: MatRef<f64>,
        first: usize,
    ) -> Result<Vec<Mat<f64>>, Error> {
        let architecture = self.network.architecture();
        let count = x.nrows();
        check::shape("x", x, count, architecture.inputs())?;
        let widths = self.layers[first..].iter().map(|layer| layer.inputs);
        let widths = widths.chain([architecture.outputs()]);
        // Python takes a copy, and each column starts on a cache line.
        let numbers = widths.clone().sum::<usize>() as f64 * (count + f64::LINE) as f64;
        check::memory("the result", 16.0 * numbers)?;
        let mut states: Vec<_> = widths.map(|width| Mat::zeros(count, width)).collect();

        let longest = self.layers.iter().map(|layer| layer.tape_rows() + layer.outputs).max();
        let rows = self.scratch_rows + longest.unwrap_or_default();
        let n = self.block_size::<T>(rows).min(count.max(1).next_multiple_of(T::LINE));
        let mut rest: Vec<_> = states.iter_mut().map(Mat::as_mut).collect();
        let blocks = (0..count).step_by(n).map(move |start| {
            let parts = rest.drain(..).map(|state| state.split_at_row_mut(n.min(count - start)));
            let block: Vec<_>;
            (block, rest) = parts.unzip();
            (start, block)
        });
        parallel::try_for_each(blocks, self.cost * count as f64 / 2.0, |(start, mut block)| {
            // Copied and checked block by block, the inputs come from memory only once.
            let part = dense::row_major(x.subrows(start, block[0].nrows()));
            if !all_finite(&part) {
                check::finite("x", x)?;
            }
            with_scratch(rows * n, |space| self.forward(parameters, &part, space, &mut block))?;
            Ok::<_, Error>(progress::report("samples", start, Some(count))?)
        })?;
        Ok(states)
    }

    /// Writes the last states of one block to `results`.
    fn forward<T: Number>(
        &self,
        parameters: &[T],
        x: &[f64],
        mut space: &mut [T],
        results: &mut [MatMut<f64>],
    ) -> Result<(), Cancelled> {
        let (used, first) = (results[0].nrows(), self.layers.len() + 1 - results.len());
        let n = used.next_multiple_of(T::LINE);
        let mut keep = |k: usize, state: &[T]| {
            let Some(result) = k.checked_sub(first).map(|k| results[k].rb_mut()) else { return };
            for (column, row) in result.col_iter_mut().zip(state.chunks_exact(n)) {
                let column = column.try_as_col_major_mut().expect("a `Mat` is stored by columns");
                column
                    .as_slice_mut()
                    .iter_mut()
                    .zip(row)
                    .for_each(|(entry, value)| *entry = value.to_f64());
            }
        };
        let scratch = take(&mut space, self.scratch_rows * n);
        gather(x, &self.network.input_scaling, Samples::Range(0, used), n, space);
        for (k, layer) in self.layers.iter().enumerate() {
            self.report_layer(k, n)?;
            keep(k, space);
            let theta = &parameters[layer.parameters.clone()];
            Step { layer, theta, n, used }.forward(space, scratch);
            space.copy_within(layer.tape_rows() * n..(layer.tape_rows() + layer.outputs) * n, 0);
        }
        keep(self.layers.len(), space);
        Ok(())
    }
}
