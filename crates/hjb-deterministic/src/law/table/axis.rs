//! The nodes along one state, and the cell that holds a point.

use serde::Serialize;

/// The nodes along one state.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Axis {
    nodes: Vec<f64>,
    periodic: bool,
    /// One over the width of each cell.
    #[serde(skip)]
    per_width: Vec<f64>,
    /// A lookup table for [`Self::locate`]: the first cell in each of some equal buckets. The first
    /// and last buckets extend to the ends of the axis.
    #[serde(skip)]
    guide: Vec<u32>,
    #[serde(skip)]
    first_bucket: f64,
    #[serde(skip)]
    per_bucket: f64,
}

impl Axis {
    /// There must be two or more nodes, which increase.
    pub(crate) fn new(nodes: Vec<f64>, periodic: bool) -> Self {
        let cells = nodes.len() - 1;
        let (first_bucket, buckets) = (nodes[cells / 8], 4 * cells);
        let per_bucket = buckets as f64 / (nodes[cells - cells / 8] - first_bucket);
        let cell = |bucket: usize| match bucket {
            0 => 0,
            _ if bucket == buckets => cells - 1,
            _ => {
                nodes[1..cells].partition_point(|&x| x <= first_bucket + bucket as f64 / per_bucket)
            }
        };
        let guide = (0..=buckets).map(|bucket| cell(bucket) as u32).collect();
        let per_width = nodes.windows(2).map(|pair| 1.0 / (pair[1] - pair[0])).collect();
        Self { nodes, periodic, per_width, guide, first_bucket, per_bucket }
    }

    /// The nodes, in increasing order. They are closest where the paths go.
    pub fn nodes(&self) -> &[f64] {
        &self.nodes
    }

    /// The first node.
    pub fn low(&self) -> f64 {
        self.nodes[0]
    }

    /// The last node.
    pub fn high(&self) -> f64 {
        self.nodes[self.cells()]
    }

    /// The number of cells, which is one less than the number of nodes.
    #[inline(always)]
    pub fn cells(&self) -> usize {
        self.per_width.len()
    }

    /// Whether the last node is the first again.
    pub fn is_periodic(&self) -> bool {
        self.periodic
    }

    /// The width of a cell. An index past the last cell gives the last cell's.
    #[inline(always)]
    pub(crate) fn width(&self, cell: usize) -> f64 {
        let cell = cell.min(self.cells() - 1);
        self.nodes[cell + 1] - self.nodes[cell]
    }

    #[inline(always)]
    pub(crate) fn per_width(&self, cell: usize) -> f64 {
        self.per_width[cell]
    }

    /// The point brought onto the axis: around it if it is periodic, else to its nearer end.
    #[inline(always)]
    pub(crate) fn fold(&self, x: f64) -> f64 {
        let (low, high) = (self.low(), self.high());
        if (low..=high).contains(&x) {
            x
        } else if self.periodic {
            low + (x - low).rem_euclid(high - low)
        } else {
            x.clamp(low, high)
        }
    }

    /// The cell of the folded point, and how far across it that is.
    #[inline(always)]
    pub(crate) fn locate(&self, x: f64) -> (usize, f64) {
        let x = self.fold(x);
        let bucket = ((x - self.first_bucket) * self.per_bucket) as u32 as usize;
        let bucket = bucket.min(self.guide.len() - 2);
        let (first, last) = (self.guide[bucket] as usize, self.guide[bucket + 1] as usize);
        let cell = if last - first <= 1 {
            if x >= self.nodes[last] { last } else { first }
        } else {
            first + self.nodes[first + 1..=last].partition_point(|&node| node <= x)
        };
        (cell, ((x - self.nodes[cell]) * self.per_width[cell]).clamp(0.0, 1.0))
    }

    /// The next node below (side 0) or above (side 1), and the cell on the way. A wall has none.
    #[inline(always)]
    pub(crate) fn neighbor(&self, index: usize, side: usize) -> Option<(usize, usize)> {
        let last = self.cells();
        match side {
            0 if index > 0 => Some((index - 1, index - 1)),
            0 => self.periodic.then_some((last - 1, last - 1)),
            _ if index < last => Some((index + 1, index)),
            _ => self.periodic.then_some((1, 0)),
        }
    }
}
