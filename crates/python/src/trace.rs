//! Symbols and traced functions, for `covalue._trace`.

use std::cell::Cell;

use core_linalg::check;
use core_linalg::trace::{self, Expr, Function, Table, TraceError, Workspace};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyFloat, PyTuple};

use crate::bridge::{OrRaise, Vector, add_functions, exit};

pyo3::import_exception!(covalue._recording, Untraceable);

thread_local! {
    /// Whether arithmetic is being recorded as it is written, with the same roundings.
    static IS_LITERAL: Cell<bool> = const { Cell::new(false) };
}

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

    #[getter]
    fn outputs(&self) -> usize {
        self.0.outputs()
    }

    fn dependencies(&self) -> Vec<Vec<Vec<usize>>> {
        (0..self.0.arguments().len()).map(|argument| self.0.dependencies(argument)).collect()
    }

    fn compile(&self) -> bool {
        self.0.compile()
    }

    /// The result for a sequence of symbols and numbers in each argument.
    fn call<'py>(
        &self,
        py: Python<'py>,
        arguments: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let arguments: Vec<_> = arguments.iter().map(operands).collect::<PyResult<_>>()?;
        let views: Vec<_> = arguments.iter().map(Vec::as_slice).collect();
        results(py, self.0.call(&views).into_iter())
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
        check::memory("the result", 8.0 * count as f64 * self.0.outputs() as f64).or_raise(py)?;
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

fn refusal(cause: TraceError) -> PyErr {
    Untraceable::new_err(cause.to_string())
}

/// Like `operand`, for a branch of `where`, which may be NaN.
fn side(value: &Bound<PyAny>) -> PyResult<Expr> {
    value.cast::<PyFloat>().map_or_else(|_| operand(value), |float| Ok(float.value().into()))
}

/// A float where the result is known, and a symbol otherwise.
fn result(py: Python, expr: Expr) -> PyResult<Bound<PyAny>> {
    static SYMBOL: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    trace::status().map_err(refusal)?;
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
    /// One that simplification may merge with its neighbours, and its literal form.
    Arithmetic([fn(Expr, Expr) -> Expr; 2]),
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
            // Dividing by one keeps the value, and stops simplification from merging across it.
            Operation::Arithmetic([_, literal]) if IS_LITERAL.get() => {
                literal(at(0)?, at(1)?).quotient(1.0)
            }
            Operation::Arithmetic([function, _]) => function(at(0)?, at(1)?),
            Operation::Select => {
                at(0)?.select(side(&given.get_item(1)?)?, side(&given.get_item(2)?)?)
            }
        };
        result(given.py(), value)
    }
}

/// The rules, by their names in NumPy and SciPy.
#[pyfunction]
fn rules() -> Vec<(&'static str, Rule)> {
    use Operation::{Arithmetic, Binary, Select, Unary};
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
        ("add", Arithmetic([|a, b| a + b; 2])),
        ("subtract", Arithmetic([|a, b| a - b; 2])),
        ("multiply", Arithmetic([|a, b| a * b; 2])),
        ("divide", Arithmetic([|a, b| a / b, Expr::quotient])),
        ("common_bits", Binary(Expr::bit_and)),
        ("fmod", Binary(|a, b| a % b)),
        ("power", Arithmetic([Expr::powf; 2])),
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

struct Failure(PyErr);

impl From<TraceError> for Failure {
    fn from(cause: TraceError) -> Self {
        Self(refusal(cause))
    }
}

/// Records `body`, which takes a list of symbols for each size and returns symbols and numbers.
#[pyfunction]
fn record(sizes: Vec<usize>, body: &Bound<PyAny>, is_literal: bool) -> PyResult<PyFunction> {
    let (_call, outer) = (exit::Call::begin()?, IS_LITERAL.replace(is_literal));
    let traced = Function::try_trace(&sizes, |arguments| {
        let outputs = || {
            let symbols = arguments.iter().map(|each| results(body.py(), each.iter().copied()));
            operands(&body.call1((symbols.collect::<PyResult<Vec<_>>>()?,))?)
        };
        outputs().map_err(Failure)
    });
    IS_LITERAL.set(outer);
    traced.map(PyFunction).map_err(|failure| failure.0)
}

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    // Pickle looks for a class in an importable module, which a submodule is not.
    parent.add_class::<PyFunction>()?;
    let module = PyModule::new(parent.py(), "trace")?;
    module.add("MAX_OPERATIONS", trace::MAX_OPERATIONS)?;
    module.add_class::<PyExpr>()?;
    module.add_class::<Rule>()?;
    add_functions!(&module, rules, products, take, record);
    parent.add_submodule(&module)
}
