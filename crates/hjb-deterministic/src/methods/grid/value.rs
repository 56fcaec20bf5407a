//! The value function that the grid solver returns.

use std::array::from_fn;

use core_linalg::{check, parallel, progress};
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::level::Level;
use super::mesh::{Axis, Mesh};
use crate::{Error, c_source};

/// A value function and its gradient, tabulated on a uniform mesh.
///
/// Beyond the mesh it goes on with the regulator's curvature. In the cells that touch the
/// equilibrium, the gradient turns into the regulator's, so that the law settles exactly there.
/// Far outliers among a region's samples have wider meshes around this one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Tables")]
pub struct ValueGrid(Tables);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Tables {
    axes: Vec<Axis>,
    values: Vec<f64>,
    /// For each node, the change of the value per cell along each axis.
    slopes: Vec<f64>,
    /// The regulator's curvature by rows, in cells.
    curvature: Vec<f64>,
    /// The position of the equilibrium, if it is optimal to rest there.
    rest: Option<Vec<f64>>,
    /// The slopes there.
    rest_slopes: Vec<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    outer: Option<Box<Outer>>,
}

/// A wider mesh, for the states beyond a box.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Outer {
    /// The ends of the box along each axis.
    beyond: Vec<[f64; 2]>,
    grid: ValueGrid,
}

impl TryFrom<Tables> for ValueGrid {
    type Error = &'static str;

    fn try_from(tables: Tables) -> Result<Self, Self::Error> {
        let d = tables.axes.len();
        let nodes: f64 = tables.axes.iter().map(|axis| axis.cells as f64 + 1.0).product();
        let sound = (1..=super::MAX_STATES).contains(&d)
            && tables
                .axes
                .iter()
                .all(|axis| axis.cells > 0 && axis.spacing > 0.0 && axis.high().is_finite())
            && tables.values.len() as f64 == nodes
            && tables.slopes.len() == d * tables.values.len()
            && tables.curvature.len() == d * d
            && tables.rest_slopes.len() == d
            && tables.rest.as_ref().is_none_or(|rest| rest.len() == d)
            && tables
                .outer
                .iter()
                .all(|outer| [outer.beyond.len(), outer.grid.axes().len()] == [d; 2]);
        if sound { Ok(Self(tables)) } else { Err("the grid's tables do not fit its axes") }
    }
}

impl ValueGrid {
    /// The level's values, raised by `offset`.
    pub(super) fn new<const D: usize>(level: &Level<D>, offset: f64) -> Self {
        let (mesh, quadratic) = (&level.scheme.mesh, &level.scheme.setting.quadratic);
        let spacing = mesh.axes.map(|axis| axis.spacing);
        let rest_slopes: [f64; D] = from_fn(|k| quadratic.costate[k] * spacing[k]);
        let mut slopes = level.slopes.clone();
        if let Some(node) = level.rest {
            slopes[node] = rest_slopes;
        }
        let bend = |i: usize| quadratic.curvature[i / D][i % D] * spacing[i / D] * spacing[i % D];
        Self(Tables {
            axes: mesh.axes.into(),
            values: level.values.iter().map(|value| value + offset).collect(),
            slopes: slopes.into_flattened(),
            curvature: (0..D * D).map(bend).collect(),
            rest: level
                .rest
                .and(level.scheme.setting.linearization)
                .map(|_| mesh.position(&quadratic.state).into()),
            rest_slopes: rest_slopes.into(),
            outer: None,
        })
    }

    /// Has `grid` answer for the states that are beyond this box, and beyond any earlier one.
    pub(super) fn surround(&mut self, beyond: &[[f64; 2]], grid: Self) {
        if let Some(outer) = &mut self.0.outer {
            return outer.grid.surround(beyond, grid);
        }
        let ends =
            |(axis, &ends): (&Axis, _)| if axis.periodic { [f64::MIN, f64::MAX] } else { ends };
        let beyond = self.0.axes.iter().zip(beyond).map(ends).collect();
        self.0.outer = Some(Box::new(Outer { beyond, grid }));
    }

    /// The nodes along each state.
    pub fn axes(&self) -> &[Axis] {
        &self.0.axes
    }

    /// The value at each node. The last axis varies fastest.
    pub fn values(&self) -> &[f64] {
        &self.0.values
    }

    /// `value.c` is the same in C: change the two together.
    #[inline(always)]
    fn evaluate<const D: usize>(&self, state: &[f64], gradient: Option<&mut [f64]>) -> f64 {
        let tables = &self.0;
        let (mesh, slopes) =
            (Mesh::<D>::new(from_fn(|k| tables.axes[k])), tables.slopes.as_chunks().0);
        let bend = |by: [f64; D], k: usize| {
            (0..D).map(|j| tables.curvature[k * D + j] * by[j]).sum::<f64>()
        };
        let free = mesh.position(state);
        let position = mesh.fold(free);
        let beyond: [f64; D] =
            from_fn(|k| if mesh.axes[k].periodic { 0.0 } else { free[k] - position[k] });
        let cell = mesh.cell(position);
        let mut slope = mesh.interpolate_slopes(slopes, &cell);
        let Some(gradient) = gradient else {
            let rise: f64 = (0..D).map(|k| beyond[k] * (slope[k] + 0.5 * bend(beyond, k))).sum();
            return mesh.interpolate(&tables.values, &cell) + mesh.correction(slopes, &cell) + rise;
        };
        if let Some(rest) = &tables.rest {
            let offset: [f64; D] = from_fn(|k| position[k] - rest[k]);
            let share: f64 = offset.iter().map(|offset| (1.0 - offset.abs()).max(0.0)).product();
            if share > 0.0 {
                slope = from_fn(|k| {
                    slope[k] + share * (tables.rest_slopes[k] + bend(offset, k) - slope[k])
                });
            }
        }
        for (k, axis) in mesh.axes.iter().enumerate() {
            gradient[k] =
                (slope[k] + if axis.periodic { 0.0 } else { bend(beyond, k) }) / axis.spacing;
        }
        0.0
    }

    fn dispatch(&self, state: &[f64], gradient: Option<&mut [f64]>) -> f64 {
        assert_eq!(state.len(), self.0.axes.len(), "the state's length must be the grid's");
        if let Some(outer) = &self.0.outer
            && state.iter().zip(&outer.beyond).any(|(x, [low, high])| x < low || x > high)
        {
            return outer.grid.dispatch(state, gradient);
        }
        match state.len() {
            1 => self.evaluate::<1>(state, gradient),
            2 => self.evaluate::<2>(state, gradient),
            3 => self.evaluate::<3>(state, gradient),
            _ => self.evaluate::<4>(state, gradient),
        }
    }

    /// The value at one state. A wrong length panics.
    pub fn value(&self, state: &[f64]) -> f64 {
        self.dispatch(state, None)
    }

    /// Writes the gradient at one state, without allocating. A wrong length panics.
    pub fn gradient(&self, state: &[f64], gradient: &mut [f64]) {
        self.dispatch(state, Some(gradient));
    }

    /// Has `write` turn each row of `states` into `width` numbers, end to end.
    fn on_rows(
        &self,
        states: MatRef<f64>,
        width: usize,
        write: &(dyn Fn(&[f64], &mut [f64]) + Sync),
    ) -> Result<Vec<f64>, Error> {
        const BLOCK: usize = 4096;
        let (count, d) = (states.nrows(), self.0.axes.len());
        check::memory("the result", 16.0 * count as f64 * width as f64)?;
        check::matrix("x", states, count, d)?;
        let mut out = vec![0.0; width * count];
        let blocks = out.chunks_mut(BLOCK * width).enumerate();
        parallel::try_for_each(blocks, (count << (d + 2)) as f64, |(block, out)| {
            progress::report("reading the grid", block * BLOCK, Some(count))?;
            let state = &mut [0.0; super::MAX_STATES][..d];
            for (s, out) in (block * BLOCK..).zip(out.chunks_mut(width)) {
                state.iter_mut().enumerate().for_each(|(k, x)| *x = states[(s, k)]);
                write(state, out);
                if out.iter().any(|entry| !entry.is_finite()) {
                    return Err(Error::Undefined { state: state.into() });
                }
            }
            Ok(())
        })?;
        Ok(out)
    }

    /// The value at each row of `states`, which are checked.
    pub fn values_at(&self, states: MatRef<f64>) -> Result<Vec<f64>, Error> {
        self.on_rows(states, 1, &|state, out| out[0] = self.value(state))
    }

    /// The gradient at each row of `states`, which are checked.
    pub fn gradients_at(&self, states: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let d = self.0.axes.len();
        let out = self.on_rows(states, d, &|state, out| self.gradient(state, out))?;
        Ok(MatRef::from_row_major_slice(&out, states.nrows(), d).to_owned())
    }

    /// C99 for `static void name(const double *x, double *gradient)`, which needs `<math.h>`.
    pub fn to_c(&self, name: &str) -> Result<String, Error> {
        c_source::check_name(name)?;
        let Some(outer) = &self.0.outer else { return Ok(self.mesh_to_c(name)) };
        let test = |(k, ends): (usize, &[f64; 2])| {
            let [low, high] = ends.map(|end| c_source::list(&[end]));
            format!("x[{k}] < {low} || x[{k}] > {high}")
        };
        let beyond = outer.beyond.iter().enumerate().map(test).collect::<Vec<_>>().join(" || ");
        let choice = format!(
            "static void {name}(const double *x, double *gradient) {{\n    \
             ({beyond} ? {name}_outer : {name}_inner)(x, gradient);\n}}\n"
        );
        let inner = self.mesh_to_c(&format!("{name}_inner"));
        Ok([inner, outer.grid.to_c(&format!("{name}_outer"))?, choice].join("\n"))
    }

    fn mesh_to_c(&self, name: &str) -> String {
        let Tables { axes, slopes, curvature, rest, rest_slopes, .. } = &self.0;
        let of_axes =
            |field: fn(&Axis) -> f64| c_source::list(&axes.iter().map(field).collect::<Vec<_>>());
        // No position is near a rest at infinity.
        let rest = rest.clone().unwrap_or_else(|| vec![f64::INFINITY; axes.len()]);
        let fields = [
            ("STATES", axes.len().to_string()),
            ("LOW", of_axes(|axis| axis.low)),
            ("SPACING", of_axes(|axis| axis.spacing)),
            ("CELLS", of_axes(|axis| axis.cells as f64)),
            ("PERIODIC", of_axes(|axis| axis.periodic.into())),
            ("SLOPES", c_source::list(slopes)),
            ("CURVATURE", c_source::list(curvature)),
            ("REST", c_source::list(&rest)),
            ("REST_SLOPES", c_source::list(rest_slopes)),
            ("NAME", name.into()),
        ];
        c_source::fill(include_str!("value.c"), &fields)
    }
}
