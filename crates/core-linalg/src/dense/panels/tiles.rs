//! Arithmetic on *panels*: a few rows of a matrix, stored as `[column][row]`.
//!
//! A column of a panel fills three of the widest registers. A general library repacks its operands
//! into such a layout for each product. Matrices that are built in it skip that cost.

use std::sync::LazyLock;

use faer::{Accum, MatMut, MatRef};

use crate::dense;
use crate::simd::{self, Lanes, Real, Simd};

/// The rows of a panel.
pub const fn side<T>() -> usize {
    192 / size_of::<T>()
}

/// The most columns of a tile.
const WIDE: usize = 6;

/// The most columns of two panels that stay in the first-level cache together.
const DEPTH: usize = 120;

/// Sums that stay in registers: three for each column.
type Tile<S, T> = [[Lanes<S, T>; 3]; WIDE];

/// How the rows of two matrices compare in length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lengths {
    /// An error in proportion to the longer of two rows is acceptable in their product.
    Alike,
    Any,
}

/// Whether additions run beside multiplications, with registers to spare: AMD's since Zen 4.
///
/// Winograd's `x₀y₀ + x₁y₁ = (x₀ + y₁)(x₁ + y₀) − x₀x₁ − y₀y₁` then saves a fifth of the time.
static SPARE_ADDERS: LazyLock<bool> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    if let pulp::Arch::V4(_) = simd::instruction_set() {
        return std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth";
    }
    false
});

/// The indices of a tile's first row and first column within their panels.
#[derive(Clone, Copy)]
struct Position<S> {
    simd: S,
    top: usize,
    left: usize,
}

impl<S: Simd> Position<S> {
    /// The columns of a tile. With sixteen registers, a fourth would push a sum out to memory.
    const COLUMNS: usize = if Lanes::<S>::COUNT == 8 { WIDE } else { 3 };

    #[inline(always)]
    fn rows<T: Real>(self, column: &[T]) -> [Lanes<S, T>; 3] {
        let (simd, lanes) = (self.simd, Lanes::<S, T>::COUNT);
        let rows = &column[self.top..][..3 * lanes];
        let (second, third) = (&rows[lanes..], &rows[2 * lanes..]);
        [Lanes::load(simd, rows), Lanes::load(simd, second), Lanes::load(simd, third)]
    }

    #[inline(always)]
    fn store<T: Real>(self, rows: [Lanes<S, T>; 3], column: &mut [T]) {
        let lanes = Lanes::<S, T>::COUNT;
        let to = &mut column[self.top..][..3 * lanes];
        rows[0].store(to);
        rows[1].store(&mut to[lanes..]);
        rows[2].store(&mut to[2 * lanes..]);
    }

    #[inline(always)]
    fn entry<T: Real>(self, column: &[T], j: usize) -> Lanes<S, T> {
        Lanes::splat(self.simd, column[self.left..][..Self::COLUMNS][j])
    }

    /// Adds the products of one column of each panel.
    #[inline(always)]
    fn step<T: Real>(self, sums: &mut Tile<S, T>, a: &[T], b: &[T]) {
        let x = self.rows(a);
        unrolled!(|j| {
            let y = self.entry(b, j);
            sums[j] = registers!(|v| x[v].mul_add(y, sums[j][v]));
        });
    }

    /// The tile of `a bᵀ`.
    #[inline(always)]
    fn product<T: Real>(self, a: &[T], b: &[T]) -> Tile<S, T> {
        let mut sums = [[Lanes::splat(self.simd, T::ZERO); 3]; WIDE];
        for (a, b) in a.chunks_exact(side::<T>()).zip(b.chunks_exact(side::<T>())) {
            self.step(&mut sums, a, b);
        }
        sums
    }

    /// The same, by Winograd's identity in two columns of every three, which keeps the adders and
    /// the multipliers equally busy.
    #[inline(always)]
    fn paired_product<T: Real>(self, a: &mut Strip<T>, b: &mut Strip<T>) -> Tile<S, T> {
        let (side, mut sums) = (side::<T>(), [[Lanes::splat(self.simd, T::ZERO); 3]; WIDE]);
        for (a, b) in a.entries.chunks_exact(2 * side).zip(b.entries.chunks_exact(2 * side)) {
            let (x0, x1) = (self.rows(&a[..side]), self.rows(&a[side..]));
            unrolled!(|j| {
                let (y0, y1) = (self.entry(&b[..side], j), self.entry(&b[side..], j));
                sums[j] = registers!(|v| match j % 3 {
                    2 => x1[v].mul_add(y1, x0[v].mul_add(y0, sums[j][v])),
                    _ => (x0[v] + y1).mul_add(x1[v] + y0, sums[j][v]),
                });
            });
        }
        let (own, theirs) = (self.rows(a.excess(self.simd)), b.excess(self.simd));
        unrolled!(|j| if j % 3 != 2 {
            sums[j] = registers!(|v| sums[j][v] - (own[v] + self.entry(theirs, j)));
        });
        sums
    }
}

/// Runs the body for each column of a tile. A loop would not be unrolled in a test build.
macro_rules! unrolled {
    (|$j:ident| $body:expr) => {
        unrolled!($j, $body, 0 1 2 3 4 5)
    };
    ($j:ident, $body:expr, $($place:literal)*) => {{$(
        let $j: usize = $place;
        if $j < Position::<S>::COLUMNS {
            $body;
        }
    )*}};
}

/// The body's value for each register of a column.
macro_rules! registers {
    (|$v:ident| $body:expr) => {
        registers!($v, $body, 0 1 2)
    };
    ($v:ident, $body:expr, $($place:literal)*) => {[$({
        let $v = $place;
        $body
    }),*]};
}

use {registers, unrolled};

/// Some columns of a panel.
struct Strip<'a, T> {
    entries: &'a [T],
    excess: Option<[T; side::<f32>()]>,
    /// What is yet to be fetched of the columns that come next.
    ahead: &'a [T],
}

impl<T: Real> Strip<'_, T> {
    /// Each row's `Σ x₀x₁` over the pairs of columns. It is summed on first use, by when a tile
    /// has brought the strip into the cache.
    #[inline(always)]
    fn excess<S: Simd>(&mut self, simd: S) -> &[T] {
        if self.excess.is_none() {
            let (side, at) = (side::<T>(), Position { simd, top: 0, left: 0 });
            let mut sums = [Lanes::splat(simd, T::ZERO); 3];
            for columns in self.entries.chunks_exact(2 * side) {
                let (x0, x1) = (at.rows(columns), at.rows(&columns[side..]));
                sums = registers!(|v| x0[v].mul_add(x1[v], sums[v]));
            }
            at.store(sums, self.excess.insert([T::ZERO; _]));
        }
        self.excess.as_ref().expect("it was just summed")
    }

    /// Asks for this many more entries of the next strip to be brought into the cache.
    #[inline(always)]
    fn prefetch(&mut self, count: usize) {
        let (entries, rest) = self.ahead.split_at(count.min(self.ahead.len()));
        self.ahead = rest;
        for line in entries.chunks_exact(64 / size_of::<T>()) {
            simd::prefetch(line, 0);
        }
    }
}

/// Calls `job` on each tile of a square block.
#[inline(always)]
fn for_each_tile<S: Simd, T: Real>(simd: S, mut job: impl FnMut(Position<S>)) {
    let height = 3 * Lanes::<S, T>::COUNT;
    for across in 0..side::<T>() / Position::<S>::COLUMNS {
        for down in 0..side::<T>() / height {
            job(Position { simd, top: down * height, left: across * Position::<S>::COLUMNS });
        }
    }
}

/// For each `(a, c)` of `rows`, subtracts `a bᵀ` from a square block of `c` for each `b` of `others`,
/// while `c` has blocks. Each `b` has at least the columns of `a`, and only those count.
pub fn subtract<'a, T: dense::Real>(
    rows: &mut [(&'a [T], &mut [T])],
    others: &[&'a [T]],
    lengths: Lengths,
) {
    if matches!(simd::instruction_set(), pulp::Arch::Scalar) {
        // Without wide registers, the general library is the quicker.
        let side = side::<T>();
        for (a, c) in rows {
            let depth = a.len() / side;
            let view =
                |panel: &'a [T]| MatRef::from_column_major_slice(&panel[..a.len()], side, depth);
            for (c, b) in c.chunks_exact_mut(side * side).zip(others) {
                let c = MatMut::from_column_major_slice_mut(c, side, side);
                dense::multiply(c, Accum::Add, view(a), view(b).transpose(), -1.0);
            }
        }
        return;
    }
    let pairs = lengths == Lengths::Alike && *SPARE_ADDERS;
    simd::dispatch!(|simd| subtract_with(simd, rows, others, pairs));
}

#[inline(always)]
fn subtract_with<'a, S: Simd, T: Real>(
    simd: S,
    rows: &mut [(&'a [T], &mut [T])],
    others: &[&'a [T]],
    pairs: bool,
) {
    let (side, len) = (side::<T>(), rows[0].0.len());
    // Strips have nearly equal depths, and an even number of columns.
    let size = len.div_ceil(len.div_ceil(DEPTH * side).max(1)).max(1).next_multiple_of(2 * side);
    // The next ones are fetched a little at each tile, or the first tiles would wait for them.
    let tiles = side * side / (3 * Lanes::<S, T>::COUNT * Position::<S>::COLUMNS);
    let share = |blocks: usize| size.div_ceil(tiles * blocks).next_multiple_of(side / 3);
    let (own, theirs) = (share(others.len()), share(rows.len()));
    let cached = rows.len() * others.len() < 9;
    let mut strips = Vec::with_capacity(others.len());
    for start in (0..len).step_by(size) {
        let part = start..len.min(start + size);
        let next = part.end..if cached { part.end } else { len.min(part.end + size) };
        let paired = 3 * Lanes::<S, T>::COUNT == side && pairs && part.len() % (2 * side) == 0;
        let strip = |panel: &&'a [T]| Strip {
            entries: &panel[part.clone()],
            excess: None,
            ahead: &panel[next.clone()],
        };
        strips.clear();
        strips.extend(others.iter().map(strip));
        for (a, c) in rows.iter_mut() {
            let mut a = strip(a);
            for (c, b) in c.chunks_exact_mut(side * side).zip(&mut strips) {
                for_each_tile::<S, T>(
                    simd,
                    #[inline(always)]
                    |at| {
                        a.prefetch(own);
                        b.prefetch(theirs);
                        let sums = match paired {
                            true => at.paired_product(&mut a, b),
                            false => at.product(a.entries, b.entries),
                        };
                        unrolled!(|j| {
                            let column = &mut c[(at.left + j) * side..];
                            let old = at.rows(column);
                            at.store(registers!(|v| old[v] - sums[j][v]), column);
                        });
                    },
                );
            }
        }
    }
}

/// Solves `x lᵀ = b` for the square block of `x` that lies under the last of `l`, which is lower
/// triangular. That block holds `b`, and the columns before it are solved.
pub fn substitute<T: Real>(x: &mut [T], l: &[T]) {
    simd::dispatch!(|simd| substitute_with(simd, x, l));
}

#[inline(always)]
fn substitute_with<S: Simd, T: Real>(simd: S, x: &mut [T], l: &[T]) {
    let side = side::<T>();
    for_each_tile::<S, T>(
        simd,
        #[inline(always)]
        |at| {
            let known = l.len() - (side - at.left) * side;
            let ((solved, open), (before, triangle)) = (x.split_at_mut(known), l.split_at(known));
            let mut sums = at.product(solved, before);
            unrolled!(|j| {
                let (column, factors) = (&mut open[j * side..], &triangle[j * side..]);
                let (old, inverse) = (at.rows(column), T::ONE / factors[at.left + j]);
                at.store(registers!(|v| (old[v] - sums[j][v]) * inverse), column);
                if j + 1 < Position::<S>::COLUMNS {
                    at.step(&mut sums, column, factors);
                }
            });
        },
    );
}

/// Replaces a square block by its Cholesky factor, and says whether it has one.
pub fn factor<T: Real>(block: &mut [T]) -> bool {
    #[inline(always)]
    fn kernel<T: Real>(block: &mut [T]) -> bool {
        let side = side::<T>();
        for j in 0..side {
            let (column, later) = block[j * side..side * side].split_at_mut(side);
            // NaN anywhere in the triangle reaches a pivot.
            let root = column[j].to_f64().sqrt();
            if !root.is_normal() {
                return false;
            }
            for (i, entry) in column.iter_mut().enumerate() {
                *entry = if i < j { T::ZERO } else { *entry * T::of(root.recip()) };
            }
            for (other, &factor) in later.chunks_exact_mut(side).zip(&column[j + 1..]) {
                for (entry, &own) in other.iter_mut().zip(&*column) {
                    *entry -= factor * own;
                }
            }
        }
        true
    }
    simd::dispatch!(|_simd| kernel(block))
}

/// Subtracts `panel · vector` from `sums`.
pub fn subtract_combination<T: Real>(sums: &mut [T], panel: &[T], vector: &[T]) {
    #[inline(always)]
    fn kernel<S: Simd, T: Real>(simd: S, sums: &mut [T], panel: &[T], vector: &[T]) {
        for top in (0..side::<T>()).step_by(3 * Lanes::<S, T>::COUNT) {
            let at = Position { simd, top, left: 0 };
            let mut left = at.rows(sums);
            for (column, &factor) in panel.chunks_exact(side::<T>()).zip(vector) {
                let (x, factor) = (at.rows(column), Lanes::splat(simd, -factor));
                left = registers!(|v| x[v].mul_add(factor, left[v]));
            }
            at.store(left, sums);
        }
    }
    simd::dispatch!(|simd| kernel(simd, sums, panel, vector));
}

/// Subtracts `panelᵀ · vector` from `sums`.
pub fn subtract_projections<T: Real>(sums: &mut [T], panel: &[T], vector: &[T]) {
    #[inline(always)]
    fn kernel<S: Simd, T: Real>(simd: S, sums: &mut [T], panel: &[T], vector: &[T]) {
        for (column, sum) in panel.chunks_exact(side::<T>()).zip(sums) {
            let (mut total, lanes) = (Lanes::splat(simd, T::ZERO), Lanes::<S, T>::COUNT);
            for (x, y) in column.chunks_exact(lanes).zip(vector[..side::<T>()].chunks_exact(lanes))
            {
                total = Lanes::load(simd, x).mul_add(Lanes::load(simd, y), total);
            }
            *sum -= total.sum();
        }
    }
    simd::dispatch!(|simd| kernel(simd, sums, panel, vector));
}
