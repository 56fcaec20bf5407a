//! Grids of whole-number coordinates, and the orders in which their points are numbered.

use std::ops::Range;

/// Some of a vector's coordinates, whose combinations are numbered with the last running fastest.
#[derive(Clone, Debug, Default)]
pub(super) struct Lattice {
    /// Each coordinate's place in the vector, and its size.
    pub axes: Vec<(usize, usize)>,
    /// The only points that count, if not all do. They are then numbered from the first of them.
    pub run: Option<Range<usize>>,
}

impl Lattice {
    /// The coordinates at these `places` of a vector with these `sizes`.
    pub fn new(sizes: &[usize], places: impl IntoIterator<Item = usize>) -> Self {
        Self::of(places.into_iter().map(|place| (place, sizes[place])))
    }

    pub fn of(axes: impl IntoIterator<Item = (usize, usize)>) -> Self {
        Self { axes: axes.into_iter().collect(), run: None }
    }

    /// All the coordinates of a vector.
    pub fn whole(sizes: &[usize]) -> Self {
        Self::new(sizes, 0..sizes.len())
    }

    pub fn count(&self) -> usize {
        self.run.as_ref().map_or_else(|| self.axes.iter().map(|axis| axis.1).product(), Range::len)
    }

    fn first(&self) -> usize {
        self.run.as_ref().map_or(0, |run| run.start)
    }

    /// How much a point's number grows with the coordinate at `place`: zero if it is not one of these.
    pub fn stride(&self, place: usize) -> usize {
        let axis = self.axes.iter().position(|axis| axis.0 == place);
        axis.map_or(0, |axis| self.axes[axis + 1..].iter().map(|axis| axis.1).product())
    }

    /// The coordinates of one point.
    pub fn point(&self, number: usize) -> Vec<usize> {
        let number = self.first() + number;
        self.axes.iter().map(|&(place, size)| number / self.stride(place) % size).collect()
    }

    /// Writes the coordinates of consecutive points into `block`, which has a row for each place.
    pub fn write(&self, points: Range<usize>, block: &mut [f64]) {
        let (first, mut stride) = (self.first() + points.start, 1);
        for &(place, size) in self.axes.iter().rev() {
            let mut row = &mut block[place * points.len()..][..points.len()];
            let (mut value, mut run) = (first / stride % size, stride - first % stride);
            while !row.is_empty() {
                if stride == 1 {
                    let rising =
                        row.split_off_mut(..row.len().min(size - value)).unwrap_or_default();
                    let low = value as f64;
                    rising
                        .iter_mut()
                        .zip(0..)
                        .for_each(|(slot, k): (_, i32)| *slot = low + f64::from(k));
                    value = 0;
                } else {
                    row.split_off_mut(..row.len().min(run)).unwrap_or_default().fill(value as f64);
                    (value, run) = (if value + 1 == size { 0 } else { value + 1 }, stride);
                }
            }
            stride *= size;
        }
    }

    /// As [`Lattice::write`], for any points of a lattice that has no run.
    pub fn write_each(&self, points: &[u32], block: &mut [f64]) {
        let mut stride = 1;
        for &(place, size) in self.axes.iter().rev() {
            for (slot, point) in block[place * points.len()..].iter_mut().zip(points) {
                *slot = (point / stride % size as u32).into();
            }
            stride *= size as u32;
        }
    }

    /// How to fill an array over these points from one in which each place has the given stride.
    /// A run is only ever read in its own order.
    pub fn reading(&self, stride: impl Fn(usize) -> usize) -> Layout {
        if let Some(run) = &self.run {
            return Layout::identity(run.len());
        }
        let mut axes: Vec<(usize, usize)> = vec![];
        for &(place, size) in self.axes.iter().filter(|axis| axis.1 > 1) {
            match axes.last_mut() {
                Some(outer) if outer.1 == size * stride(place) => {
                    *outer = (outer.0 * size, stride(place));
                }
                _ => axes.push((size, stride(place))),
            }
        }
        Layout { axes }
    }
}

/// A view of an array, by the size and the stride of each axis.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    axes: Vec<(usize, usize)>,
}

impl Layout {
    pub fn identity(count: usize) -> Self {
        Self { axes: vec![(count, 1)] }
    }

    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.0).product()
    }

    pub fn is_identity(&self) -> bool {
        matches!(self.axes[..], [] | [(_, 1)])
    }

    /// Copies the view of `from` to the start of `to`.
    pub fn copy<T: Copy>(&self, from: &[T], to: &mut [T]) {
        copy(&self.axes, from, &mut to[..self.count()]);
    }

    pub fn copied<T: Copy + Default>(&self, from: &[T]) -> Vec<T> {
        let mut to = vec![T::default(); self.count()];
        self.copy(from, &mut to);
        to
    }
}

fn copy<T: Copy>(axes: &[(usize, usize)], from: &[T], to: &mut [T]) {
    match *axes {
        [] | [(_, 0)] => to.fill(from[0]),
        [(size, 1)] => to.copy_from_slice(&from[..size]),
        [(_, stride)] => to.iter_mut().enumerate().for_each(|(k, to)| *to = from[k * stride]),
        [(size, stride), ref inner @ ..] => {
            for (k, to) in to.chunks_exact_mut(to.len() / size).enumerate() {
                copy(inner, &from[k * stride..], to);
            }
        }
    }
}
