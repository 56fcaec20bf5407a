//! The coefficients of each method, and the traced step that they define.

use crate::trace::Expr;

/// A Butcher tableau, with Rosenbrock's extra coefficients if the method is linearly implicit.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Tableau {
    /// The power of the step in the error at a fixed horizon.
    pub order: usize,
    /// How each stage after the first combines the slopes before it. The last row is the step.
    pub rows: &'static [&'static [f64]],
    /// The weights of the step less those of a companion of one order less, if there is one. An
    /// entry beyond the stages weighs the slope at the step's end.
    pub error: &'static [f64],
    /// The multiple of the step and the Jacobian that each stage inverts. It is zero if explicit.
    pub gamma: f64,
    /// Rosenbrock's `γᵢⱼ`, for each stage after the first.
    pub couplings: &'static [&'static [f64]],
}

const fn explicit(order: usize, rows: &'static [&'static [f64]], error: &'static [f64]) -> Tableau {
    Tableau { order, rows, error, gamma: 0.0, couplings: &[] }
}

impl Tableau {
    /// Euler's method.
    pub const EULER: Self = explicit(1, &[&[1.0]], &[]);

    /// Heun's method, the explicit trapezoidal rule.
    pub const HEUN: Self = explicit(2, &[&[1.0], &[0.5, 0.5]], &[]);

    /// The explicit midpoint rule.
    pub const MIDPOINT: Self = explicit(2, &[&[0.5], &[0.0, 1.0]], &[]);

    /// The classical method of order four.
    pub const RK4: Self = explicit(
        4,
        &[&[0.5], &[0.0, 0.5], &[0.0, 0.0, 1.0], &[1.0 / 6.0, 1.0 / 3.0, 1.0 / 3.0, 1.0 / 6.0]],
        &[],
    );

    /// Bogacki and Shampine's pair of order three, the cheapest at three or four digits.
    pub const BOGACKI_SHAMPINE: Self = explicit(
        3,
        &[&[0.5], &[0.0, 0.75], &[2.0 / 9.0, 1.0 / 3.0, 4.0 / 9.0]],
        &[-5.0 / 72.0, 1.0 / 12.0, 1.0 / 9.0, -1.0 / 8.0],
    );

    /// Dormand and Prince's pair of order five.
    pub const DORMAND_PRINCE: Self = explicit(
        5,
        &[
            &[0.2],
            &[3.0 / 40.0, 9.0 / 40.0],
            &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0],
            &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0],
            &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0],
            &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0],
        ],
        &[
            71.0 / 57600.0,
            0.0,
            -71.0 / 16695.0,
            71.0 / 1920.0,
            -17253.0 / 339200.0,
            22.0 / 525.0,
            -1.0 / 40.0,
        ],
    );

    /// Rang and Angermann's ROS34PW2. It is L-stable, and as a W-method it keeps its order of three
    /// with any matrix in place of the Jacobian.
    pub const ROS34PW2: Self = Self {
        order: 3,
        rows: &[
            &[0.871733043016918],
            &[0.844570600153694, -0.112990642364842],
            &[0.0, 0.0, 1.0],
            &[0.242123807060953, -1.223250583904515, 1.545260255335103, 0.435866521508459],
        ],
        error: &[-0.135985224392741, -1.127208291692091, 1.045260255335102, 0.217933260754230],
        gamma: 0.435866521508459,
        couplings: &[
            &[-0.871733043016918],
            &[-0.903380570130441, 0.054180672388095],
            &[0.242123807060953, -1.223250583904515, 0.545260255335102],
        ],
    };

    /// The symbols of `state` after a step of `length` from `time` along `field(t, x)`.
    ///
    /// The field may give more rates than there are states, such as a running cost. Their integrals
    /// over the step then follow the state in the result. The step is explicit, whatever the tableau.
    pub fn step(
        &self,
        time: Expr,
        length: Expr,
        state: &[Expr],
        mut field: impl FnMut(Expr, &[Expr]) -> Vec<Expr>,
    ) -> Vec<Expr> {
        let (mut slopes, mut point, mut offset) = (Vec::new(), state.to_vec(), 0.0);
        for row in self.rows {
            slopes.push(field(time + offset * length, &point[..state.len()]));
            let entry = |i: usize| {
                let terms = row.iter().zip(&slopes).map(|(&weight, slope)| weight * slope[i]);
                state.get(i).copied().unwrap_or_default() + length * terms.sum::<Expr>()
            };
            (point, offset) = ((0..slopes[0].len()).map(entry).collect(), row.iter().sum());
        }
        point
    }
}
