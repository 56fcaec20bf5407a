//! Sylvester equations too small for matrix products to pay.

use std::array::from_fn;
use std::ops::Range;

use faer::{MatMut, MatRef};

use crate::riccati::Time;

/// The largest order of a leaf.
pub const LEAF: usize = 8;

/// A matrix by columns, padded with zeros.
type Columns = [[f64; LEAF]; LEAF];

fn columns(a: MatRef<f64>) -> Columns {
    let mut columns = [[0.0; LEAF]; LEAF];
    for (to, from) in columns.iter_mut().zip(a.col_iter()) {
        to.iter_mut().zip(from.iter()).for_each(|(to, from)| *to = *from);
    }
    columns
}

/// The diagonal blocks of a Schur form of this order, from the last to the first.
fn blocks(t: &Columns, order: usize) -> impl Iterator<Item = Range<usize>> {
    let before = move |end: usize| {
        (end > 0).then(|| end - 1 - usize::from(end > 1 && t[end - 2][end - 1] != 0.0)..end)
    };
    std::iter::successors(before(order), move |block| before(block.start))
}

fn subtract(column: &mut [f64; LEAF], factor: f64, other: &[f64; LEAF]) {
    *column = from_fn(|i| column[i] - factor * other[i]);
}

/// Replaces `c` by the `Y` of `AY + YBᵀ = c`, or of `AYBᵀ − Y = c`, for two Schur forms.
pub fn solve_leaf(time: Time, a: MatRef<f64>, b: MatRef<f64>, c: MatMut<f64>) {
    let (height, width) = c.shape();
    let (a, b, mut rest, mut y) = (columns(a), columns(b), columns(c.as_ref()), Columns::default());
    for across in blocks(&b, width) {
        for down in blocks(&a, height) {
            let corner = [down.start, across.start];
            match (down.len(), across.len()) {
                (1, 1) => solve_block::<1, 1>(time, [&a, &b, &rest], corner, &mut y),
                (1, _) => solve_block::<1, 2>(time, [&a, &b, &rest], corner, &mut y),
                (_, 1) => solve_block::<2, 2>(time, [&a, &b, &rest], corner, &mut y),
                _ => solve_block::<2, 4>(time, [&a, &b, &rest], corner, &mut y),
            }
            for (i, j) in down.flat_map(|i| across.clone().map(move |j| (i, j))) {
                let known = match time {
                    Time::Continuous => y[j][i],
                    Time::Discrete => across.clone().map(|k| y[k][i] * b[k][j]).sum(),
                };
                subtract(&mut rest[j], known, &a[i]);
            }
        }
        for j in across.clone() {
            let known = match time {
                Time::Continuous => y[j],
                Time::Discrete => from_fn(|i| (0..LEAF).map(|k| a[k][i] * y[j][k]).sum()),
            };
            (0..across.start).for_each(|k| subtract(&mut rest[k], b[j][k], &known));
        }
    }
    for (to, from) in c.col_iter_mut().zip(y) {
        to.iter_mut().zip(from).for_each(|(to, from)| *to = from);
    }
}

/// The block of `y` at `corner`, which has `ROWS` rows and `COUNT` entries, as one linear system.
fn solve_block<const ROWS: usize, const COUNT: usize>(
    time: Time,
    [a, b, c]: [&Columns; 3],
    corner: [usize; 2],
    y: &mut Columns,
) {
    let places: [_; COUNT] = from_fn(|k| (corner[0] + k % ROWS, corner[1] + k / ROWS));
    let mut sides = places.map(|(i, j)| c[j][i]);
    let mut rows: [[f64; COUNT]; COUNT] = from_fn(|k| {
        from_fn(|l| {
            let ((i, j), (p, q)) = (places[k], places[l]);
            let [same_row, same_column] = [k % ROWS == l % ROWS, k / ROWS == l / ROWS];
            match time {
                Time::Continuous => {
                    a[p][i] * f64::from(same_column) + b[q][j] * f64::from(same_row)
                }
                Time::Discrete => a[p][i] * b[q][j] - f64::from(k == l),
            }
        })
    });
    for k in 0..COUNT {
        let larger = |p: usize, q: usize| if rows[q][k].abs() > rows[p][k].abs() { q } else { p };
        let best = (k + 1..COUNT).fold(k, larger);
        let reciprocal = rows[best][k].recip();
        let (pivot, side) = (rows[best].map(|entry| entry * reciprocal), sides[best] * reciprocal);
        (rows[best], sides[best]) = (rows[k], sides[k]);
        for (row, own) in rows.iter_mut().zip(&mut sides) {
            *own -= row[k] * side;
            *row = from_fn(|l| row[l] - row[k] * pivot[l]);
        }
        (rows[k], sides[k]) = (pivot, side);
    }
    places.into_iter().zip(sides).for_each(|((i, j), entry)| y[j][i] = entry);
}
