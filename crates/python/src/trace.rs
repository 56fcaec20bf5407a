//! Symbols and traced functions, for `covalue._trace`.

use core_linalg::check::{self, Fault};
use core_linalg::save::Format;
use core_linalg::trace::{self, Expr, Function, TraceError, Workspace};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat};

use crate::bridge::{InputError, OrRaise, Vector};

const FORMAT: Format = Format { kind: "traced-function", version: 1 };

/// A node of the graph that is being recorded.
#[pyclass(name = "Expr", module = "covalue._native", frozen)]
struct PyExpr(Expr);

/// A traced function, as the other bindings take it.
#[pyclass(name = "Function", module = "covalue._native", frozen)]
pub struct PyFunction(pub Function);

#[pymethods]
impl PyFunction {
    #[new]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        FORMAT.from_bytes(bytes).map(Self).map_err(|error| InputError::new_err(error.to_string()))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        let bytes = FORMAT.to_bytes(&self.0).map_err(|e| InputError::new_err(e.to_string()))?;
        Ok((PyBytes::new(py, &bytes),))
    }

    /// The values at `count` samples. Each argument is flat, and holds one row or `count`.
    fn rows<'py>(
        &self,
        py: Python<'py>,
        count: usize,
        arguments: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let arguments: PyResult<Vec<_>> =
            arguments.iter().map(|argument| Vector::new("argument", argument)).collect();
        let arguments = arguments?;
        let views: Vec<_> = arguments.iter().map(Vector::view).collect();
        check::length("arguments", views.len(), self.0.arguments().len()).or_raise(py)?;
        for (view, &size) in views.iter().zip(self.0.arguments()) {
            if view.len() != size {
                check::length("argument", view.len(), size * count).or_raise(py)?;
            }
        }
        let mut out = vec![0.0; count * self.0.outputs()];
        self.0.eval_rows(&mut Workspace::default(), count, &views, &mut out);
        Ok(out.into_pyarray(py))
    }
}

fn operand(value: &Bound<PyAny>) -> PyResult<Expr> {
    match value.cast_exact::<PyExpr>() {
        Ok(symbol) => Ok(symbol.get().0),
        Err(_) => Ok(value.extract::<f64>()?.into()),
    }
}

fn operands(values: &Bound<PyAny>) -> PyResult<Vec<Expr>> {
    values.try_iter()?.map(|value| operand(&value?)).collect()
}

/// A float where the result is known, and a node otherwise.
fn result(py: Python, expr: Expr) -> PyResult<Bound<PyAny>> {
    match expr.as_constant() {
        Some(value) => Ok(PyFloat::new(py, value).into_any()),
        None => Ok(Bound::new(py, PyExpr(expr))?.into_any()),
    }
}

/// Applies a function of one symbol, given by its name in NumPy or SciPy.
#[pyfunction]
fn unary<'py>(name: &str, a: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let function = match name {
        "absolute" => Expr::abs,
        "sign" => Expr::sign,
        "floor" => Expr::floor,
        "sqrt" => Expr::sqrt,
        "cbrt" => Expr::cbrt,
        "exp" => Expr::exp,
        "expm1" => Expr::exp_m1,
        "log" => Expr::ln,
        "log1p" => Expr::ln_1p,
        "sin" => Expr::sin,
        "cos" => Expr::cos,
        "tan" => Expr::tan,
        "arcsin" => Expr::asin,
        "arccos" => Expr::acos,
        "arctan" => Expr::atan,
        "sinh" => Expr::sinh,
        "cosh" => Expr::cosh,
        "tanh" => Expr::tanh,
        "arcsinh" => Expr::asinh,
        "arccosh" => Expr::acosh,
        "arctanh" => Expr::atanh,
        "expit" => Expr::sigmoid,
        "softplus" => Expr::softplus,
        _ => return Err(InputError::new_err(format!("{name} cannot be traced"))),
    };
    result(a.py(), function(operand(a)?))
}

/// Applies a function of two symbols, given by its name in NumPy.
#[pyfunction]
fn binary<'py>(
    name: &str,
    first: &Bound<'py, PyAny>,
    second: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (a, b) = (operand(first)?, operand(second)?);
    let value = match name {
        "add" => a + b,
        "multiply" => a * b,
        "subtract" => a - b,
        "divide" => a / b,
        "power" => a.powf(b),
        "remainder" => a.rem_euclid(b),
        "arctan2" => a.atan2(b),
        "hypot" => a.hypot(b),
        "minimum" => a.min(b),
        "maximum" => a.max(b),
        "less" => a.lt(b),
        "less_equal" => a.le(b),
        "greater" => a.gt(b),
        "greater_equal" => a.ge(b),
        "equal" => a.equals(b),
        _ => return Err(InputError::new_err(format!("{name} cannot be traced"))),
    };
    result(first.py(), value)
}

#[pyfunction]
fn select<'py>(
    condition: &Bound<'py, PyAny>,
    then: &Bound<'py, PyAny>,
    otherwise: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    result(condition.py(), operand(condition)?.select(operand(then)?, operand(otherwise)?))
}

#[pyfunction]
fn dot<'py>(a: &Bound<'py, PyAny>, b: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    result(a.py(), trace::dot(&operands(a)?, &operands(b)?))
}

enum Failure {
    Raised(PyErr),
    Refused(TraceError),
}

impl From<TraceError> for Failure {
    fn from(error: TraceError) -> Self {
        Self::Refused(error)
    }
}

/// Records `body`, which takes a list of nodes for each size and returns nodes and numbers.
#[pyfunction]
fn record(name: &str, sizes: Vec<usize>, body: &Bound<PyAny>) -> PyResult<PyFunction> {
    let traced = Function::try_trace(&sizes, |arguments| {
        let nodes = |symbols: &&[Expr]| symbols.iter().copied().map(PyExpr).collect::<Vec<_>>();
        let outputs = body.call1((arguments.iter().map(nodes).collect::<Vec<_>>(),));
        outputs.and_then(|outputs| operands(&outputs)).map_err(Failure::Raised)
    });
    match traced {
        Ok(function) => Ok(PyFunction(function)),
        Err(Failure::Raised(error)) => Err(error),
        Err(Failure::Refused(cause)) => Err(Fault::Untraceable(cause).of(name)).or_raise(body.py()),
    }
}

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    // Pickle looks for a class in an importable module, which a submodule is not.
    parent.add_class::<PyFunction>()?;
    let module = PyModule::new(parent.py(), "trace")?;
    module.add_function(wrap_pyfunction!(unary, &module)?)?;
    module.add_function(wrap_pyfunction!(binary, &module)?)?;
    module.add_function(wrap_pyfunction!(select, &module)?)?;
    module.add_function(wrap_pyfunction!(dot, &module)?)?;
    module.add_function(wrap_pyfunction!(record, &module)?)?;
    parent.add_submodule(&module)
}
