//! Symbols and traced functions, for `covalue._trace`.

use core_linalg::check::{self, Fault};
use core_linalg::trace::{self, Expr, Function, Table, TraceError, Workspace};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyFloat, PyTuple};

use crate::bridge::{OrRaise, Vector};

/// A node of the graph that is being recorded. `covalue._symbol.Symbol` derives from it.
#[pyclass(name = "Expr", module = "covalue._native", frozen, subclass)]
struct PyExpr(Expr);

#[pymethods]
impl PyExpr {
    #[new]
    fn new(node: &Self) -> Self {
        Self(node.0)
    }
}

/// A traced function, as the other bindings take it.
#[pyclass(name = "Function", module = "covalue._native", frozen)]
pub struct PyFunction(pub Function);

#[pymethods]
impl PyFunction {
    #[new]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        Function::from_bytes(bytes).map(Self).or_raise(py)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(py, &self.0.to_bytes().or_raise(py)?),))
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
    static SCALAR: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if let Ok(float) = value.cast_exact::<PyFloat>()
        && !float.value().is_nan()
    {
        return Ok(float.value().into());
    }
    match value.cast::<PyExpr>() {
        Ok(symbol) => Ok(symbol.get().0),
        Err(_) => {
            operand(&SCALAR.import(value.py(), "covalue._symbol", "scalar")?.call1((value,))?)
        }
    }
}

fn operands(values: &Bound<PyAny>) -> PyResult<Vec<Expr>> {
    values.try_iter()?.map(|value| operand(&value?)).collect()
}

/// A float where the result is known, and a symbol otherwise.
fn result(py: Python, expr: Expr) -> PyResult<Bound<PyAny>> {
    static SYMBOL: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    match expr.as_constant() {
        Some(value) => Ok(PyFloat::new(py, value).into_any()),
        None => SYMBOL.import(py, "covalue._symbol", "Symbol")?.call1((PyExpr(expr),)),
    }
}

fn results(py: Python, exprs: impl Iterator<Item = Expr>) -> PyResult<Vec<Bound<PyAny>>> {
    exprs.map(|expr| result(py, expr)).collect()
}

/// A function of symbols and numbers.
#[pyclass(frozen)]
struct Rule(Operation);

enum Operation {
    Unary(fn(Expr) -> Expr),
    Binary(fn(Expr, Expr) -> Expr),
    Select,
}

#[pymethods]
impl Rule {
    #[pyo3(signature = (*given))]
    fn __call__<'py>(&self, given: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        let at = |place| operand(&given.get_item(place)?);
        let value = match self.0 {
            Operation::Unary(function) => function(at(0)?),
            Operation::Binary(function) => function(at(0)?, at(1)?),
            Operation::Select => at(0)?.select(at(1)?, at(2)?),
        };
        result(given.py(), value)
    }
}

/// The rules, by their names in NumPy and SciPy.
#[pyfunction]
fn rules() -> Vec<(&'static str, Rule)> {
    use Operation::{Binary, Select, Unary};
    let operations = [
        ("absolute", Unary(Expr::abs)),
        ("sign", Unary(Expr::sign)),
        ("floor", Unary(Expr::floor)),
        ("ceil", Unary(Expr::ceil)),
        ("trunc", Unary(Expr::trunc)),
        ("sqrt", Unary(Expr::sqrt)),
        ("cbrt", Unary(Expr::cbrt)),
        ("exp", Unary(Expr::exp)),
        ("exp2", Unary(Expr::exp2)),
        ("expm1", Unary(Expr::exp_m1)),
        ("log", Unary(Expr::ln)),
        ("log1p", Unary(Expr::ln_1p)),
        ("log2", Unary(Expr::log2)),
        ("log10", Unary(Expr::log10)),
        ("sin", Unary(Expr::sin)),
        ("cos", Unary(Expr::cos)),
        ("tan", Unary(Expr::tan)),
        ("arcsin", Unary(Expr::asin)),
        ("arccos", Unary(Expr::acos)),
        ("arctan", Unary(Expr::atan)),
        ("sinh", Unary(Expr::sinh)),
        ("cosh", Unary(Expr::cosh)),
        ("tanh", Unary(Expr::tanh)),
        ("arcsinh", Unary(Expr::asinh)),
        ("arccosh", Unary(Expr::acosh)),
        ("arctanh", Unary(Expr::atanh)),
        ("radians", Unary(Expr::to_radians)),
        ("degrees", Unary(Expr::to_degrees)),
        ("reciprocal", Unary(Expr::recip)),
        ("expit", Unary(Expr::sigmoid)),
        ("softplus", Unary(Expr::softplus)),
        ("erf", Unary(Expr::erf)),
        ("erfc", Unary(Expr::erfc)),
        ("add", Binary(|a, b| a + b)),
        ("subtract", Binary(|a, b| a - b)),
        ("multiply", Binary(|a, b| a * b)),
        ("divide", Binary(|a, b| a / b)),
        ("quotient", Binary(Expr::quotient)),
        ("bitwise_and", Binary(Expr::bit_and)),
        ("fmod", Binary(|a, b| a % b)),
        ("power", Binary(Expr::powf)),
        ("remainder", Binary(Expr::rem_euclid)),
        ("arctan2", Binary(Expr::atan2)),
        ("hypot", Binary(Expr::hypot)),
        ("copysign", Binary(Expr::copysign)),
        ("minimum", Binary(Expr::min)),
        ("maximum", Binary(Expr::max)),
        ("less", Binary(Expr::lt)),
        ("less_equal", Binary(Expr::le)),
        ("greater", Binary(Expr::gt)),
        ("greater_equal", Binary(Expr::ge)),
        ("equal", Binary(Expr::equals)),
        ("where", Select),
    ];
    operations.map(|(name, operation)| (name, Rule(operation))).into()
}

/// The inner product of each of `rows` with each of `columns`.
#[pyfunction]
fn products<'py>(
    py: Python<'py>,
    rows: Vec<Bound<PyAny>>,
    columns: Vec<Bound<PyAny>>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let columns: Vec<_> = columns.iter().map(operands).collect::<PyResult<_>>()?;
    let mut all = Vec::new();
    for row in &rows {
        py.check_signals()?;
        let row = operands(row)?;
        all.extend(results(py, columns.iter().map(|column| trace::dot(&row, column)))?);
    }
    Ok(all)
}

/// The entry of a table at each of `places`, which hold an index for each axis.
#[pyfunction]
fn take<'py>(
    py: Python<'py>,
    shape: Vec<usize>,
    entries: &Bound<'py, PyAny>,
    places: Vec<Bound<PyAny>>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let table = Table::new(&shape, Vector::new("table", entries)?.view()).or_raise(py)?;
    places.iter().map(|place| result(py, table.take(&operands(place)?))).collect()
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

/// Records `body`, which takes a list of symbols for each size and returns symbols and numbers.
#[pyfunction]
fn record(name: &str, sizes: Vec<usize>, body: &Bound<PyAny>) -> PyResult<PyFunction> {
    let traced = Function::try_trace(&sizes, |arguments| {
        let outputs = || {
            let symbols = arguments.iter().map(|each| results(body.py(), each.iter().copied()));
            operands(&body.call1((symbols.collect::<PyResult<Vec<_>>>()?,))?)
        };
        outputs().map_err(Failure::Raised)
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
    module.add_class::<PyExpr>()?;
    module.add_function(wrap_pyfunction!(rules, &module)?)?;
    module.add_function(wrap_pyfunction!(products, &module)?)?;
    module.add_function(wrap_pyfunction!(take, &module)?)?;
    module.add_function(wrap_pyfunction!(record, &module)?)?;
    parent.add_submodule(&module)
}
