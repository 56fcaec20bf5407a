//! What a plot shows. `draw` turns it into SVG.

pub(super) type Point = (f64, f64);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Line,
    Dashed,
    Dots,
}

pub(super) struct Series {
    pub name: String,
    pub mark: Mark,
    pub points: Vec<Point>,
}

#[derive(Default)]
pub(super) struct Axis {
    pub label: String,
    pub log: bool,
}

/// A function of two variables, sampled at the centres of a square grid's cells.
pub(super) struct Field {
    pub x: Point,
    pub y: Point,
    pub side: usize,
    pub values: Vec<f64>,
}

/// Curves and points, over a coloured field if there is one.
///
/// Series of one name share a colour and an entry in the legend. Points that an axis cannot show
/// (not finite, or not positive on a logarithmic one) leave a gap.
#[derive(Default)]
pub struct Plot {
    pub(super) title: String,
    pub(super) x: Axis,
    pub(super) y: Axis,
    pub(super) series: Vec<Series>,
    pub(super) field: Option<Field>,
}

impl Plot {
    pub fn new(title: impl Into<String>, x_label: &str, y_label: &str) -> Self {
        let axis = |label: &str| Axis { label: label.into(), log: false };
        Self { title: title.into(), x: axis(x_label), y: axis(y_label), ..Self::default() }
    }

    pub fn log_x(mut self) -> Self {
        self.x.log = true;
        self
    }

    pub fn log_y(mut self) -> Self {
        self.y.log = true;
        self
    }

    fn with(mut self, name: String, mark: Mark, points: Vec<Point>) -> Self {
        self.series.push(Series { name, mark, points });
        self
    }

    pub fn line(self, name: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        self.with(name.into(), Mark::Line, points.into_iter().collect())
    }

    /// A broken line, for a bound or a prediction.
    pub fn dashed(self, name: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        self.with(name.into(), Mark::Dashed, points.into_iter().collect())
    }

    pub fn dots(self, name: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        self.with(name.into(), Mark::Dots, points.into_iter().collect())
    }

    /// Colours the rectangle `x` by `y` with `value`, on `side` by `side` cells.
    pub fn field(
        mut self,
        x: Point,
        y: Point,
        side: usize,
        mut value: impl FnMut(f64, f64) -> f64,
    ) -> Self {
        let centre = |(low, high): Point, i| low + (high - low) * (i as f64 + 0.5) / side as f64;
        let values = (0..side * side).map(|k| value(centre(x, k % side), centre(y, k / side)));
        self.field = Some(Field { x, y, side, values: values.collect() });
        self
    }
}
