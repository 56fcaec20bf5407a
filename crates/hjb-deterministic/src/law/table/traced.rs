//! A tabulated value as part of a traced function.

use core_linalg::trace::{self, Expr, Table};

use super::{ControlTable, ValueGrid};
use crate::Error;

impl ValueGrid {
    /// How many numbers its exported C holds.
    pub(crate) fn numbers(&self) -> usize {
        let own = self.outer.as_ref().is_none_or(|outer| outer.turn.is_empty());
        usize::from(own) * self.slopes.len()
            + self.outer.as_ref().map_or(0, |outer| outer.grid.numbers())
    }

    /// [`Self::value`] on symbols.
    pub(crate) fn call(&self, x: &[Expr]) -> Result<Expr, Error> {
        let (d, count) = (x.len(), self.values.len());
        if let Some(outer) = self.outer.as_ref().filter(|outer| !outer.turn.is_empty()) {
            return outer
                .grid
                .call(&outer.turn.chunks(d).map(|row| trace::dot(row, x)).collect::<Vec<_>>());
        }
        // Along each axis: the cell, the offsets from its two ends, and how far the state is outside.
        let mut places = Vec::new();
        for (axis, &x) in self.axes.iter().zip(x) {
            let (nodes, low, high) =
                (Table::new(&[axis.nodes().len()], axis.nodes())?, axis.low(), axis.high());
            let at = if axis.is_periodic() {
                low + (x - low).rem_euclid(high - low)
            } else {
                x.clamp(low, high)
            };
            let cell = (0..=axis.cells().ilog2()).rev().fold(Expr::default(), |cell, bit| {
                let further = (cell + f64::from(1 << bit)).min((axis.cells() - 1) as f64);
                at.ge(nodes.take(&[further])).select(further, cell)
            });
            let beyond = if axis.is_periodic() { Expr::default() } else { x - at };
            places.push((cell, [cell, cell + 1.0].map(|node| at - nodes.take(&[node])), beyond));
        }
        let (values, slopes) =
            (Table::new(&[count], &self.values)?, Table::new(&[count, d], &self.slopes)?);
        let corner = |corner: usize| {
            let (mut node, mut weight) = (Expr::default(), Expr::from(1.0));
            for (k, (cell, [near, far], _)) in places.iter().enumerate() {
                node = node * self.axes[k].nodes().len() as f64 + *cell + (corner >> k & 1) as f64;
                weight *= [-*far, *near][corner >> k & 1] / (*near - *far);
            }
            let rise = |k: usize| {
                slopes.take(&[node, (k as f64).into()])
                    * (0.5 * places[k].1[corner >> k & 1] + places[k].2)
            };
            weight * (values.take(&[node]) + (0..d).map(rise).sum::<Expr>())
        };
        let bend =
            |k: usize| 0.5 * self.growth * self.curvature[k] * places[k / d].2 * places[k % d].2;
        let inner: Expr = (0..1 << d).map(corner).chain((0..d * d).map(bend)).sum();
        let Some(outer) = &self.outer else { return Ok(inner) };
        let is_beyond: Expr =
            x.iter().zip(&outer.beyond).map(|(x, &[low, high])| x.lt(low) + x.gt(high)).sum();
        Ok(is_beyond.select(outer.grid.call(x)?, inner))
    }
}

impl ControlTable {
    /// The value on symbols, if it has neither a horizon nor regimes.
    pub fn call_value(&self, x: &[Expr]) -> Result<Expr, Error> {
        match &self.layers[..] {
            [layer] => layer.value.call(x),
            _ => Err(Error::Unsupported("a grid with a horizon cannot be traced".into())),
        }
    }
}
