//! An estimator's parameters as settings. Each is checked, whether or not the fit will use it.

use std::mem::discriminant;
use std::ops::{Add, Mul};

use core_linalg::check;
use core_linalg::trace::Function;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyString};
use supervised_kernel::{Centers, Family, FeatureMap, FeatureRidge, Kernel, KernelRidge};
use supervised_kernel::{LengthScale, Penalty};

use crate::bridge::{self, InputError, Matrix, OrRaise, Vector};

pub struct Parameters<'py>(pub Bound<'py, PyAny>);

fn numbers(name: &str, value: &Bound<PyAny>) -> PyResult<Vec<f64>> {
    if value.is_none() {
        return Err(InputError::new_err(format!("{name} is None, but must be given")));
    }
    Ok(Vector::new(name, value)?.view().to_vec())
}

fn names(degree: u32, offset: f64, periods: Vec<f64>) -> [(&'static str, Family); 10] {
    [
        ("auto", Family::Auto),
        ("rbf", Family::Gaussian),
        ("gaussian", Family::Gaussian),
        ("matern12", Family::Matern12),
        ("matern32", Family::Matern32),
        ("matern52", Family::Matern52),
        ("laplacian", Family::Laplacian),
        ("polynomial", Family::Polynomial { degree, offset }),
        ("linear", Family::Linear),
        ("periodic", Family::Periodic { periods }),
    ]
}

/// The name of a family that is not a sum.
pub fn name(family: &Family) -> &'static str {
    let same = |entry: &(_, Family)| discriminant(&entry.1) == discriminant(family);
    names(1, 0.0, Vec::new()).into_iter().find(same).map_or("custom", |entry| entry.0)
}

impl Parameters<'_> {
    pub fn kernel_ridge(&self, seed: u64) -> PyResult<KernelRidge> {
        let offset = bridge::number("offset", &self.0.getattr("offset")?)?;
        check::non_negative("offset", offset).or_raise(self.0.py())?;
        let (period, mut periods) = (self.0.getattr("period")?, Vec::new());
        if !period.is_none() {
            periods = numbers("period", &period)?;
            let periodic = Family::Periodic { periods: periods.clone() };
            Kernel::new(periodic, &[1.0]).or_raise(self.0.py())?;
        }
        let kernel = self.family(offset, periods)?;
        let (ridge, intercept, gradient_weight) = self.common()?;
        let (length_scale, centers) = (self.length_scale()?, self.centers()?);
        Ok(KernelRidge { kernel, length_scale, ridge, intercept, centers, gradient_weight, seed })
    }

    /// `traced` is the parameter `features`, if that is a function.
    pub fn feature_ridge(&self, seed: u64, traced: Option<Function>) -> PyResult<FeatureRidge> {
        let count = bridge::count("n_components", &self.0.getattr("n_components")?)?;
        let (kernel, length_scale) = (self.family(1.0, Vec::new())?, self.length_scale()?);
        let words = [
            ("polynomial", FeatureMap::Polynomial { degree: self.degree()? }),
            ("fourier", FeatureMap::Fourier { kernel, length_scale, count }),
        ];
        let features = self.word_or("features", &words, |_| {
            let message = "features must be \"polynomial\", \"fourier\" or a function";
            traced.map(FeatureMap::Traced).ok_or_else(|| InputError::new_err(message))
        })?;
        let (ridge, intercept, gradient_weight) = self.common()?;
        Ok(FeatureRidge { features, ridge, intercept, gradient_weight, seed })
    }

    /// Looks up a parameter that is one of `words`, or else has `convert` read it.
    fn word_or<T: Clone>(
        &self,
        name: &str,
        words: &[(&'static str, T)],
        convert: impl FnOnce(&Bound<PyAny>) -> PyResult<T>,
    ) -> PyResult<T> {
        let value = self.0.getattr(name)?;
        match value.cast::<PyString>() {
            Ok(word) => check::choice(name, &word.to_cow()?, words).or_raise(value.py()),
            Err(_) => convert(&value),
        }
    }

    /// The ridge, the intercept and the gradients' weight, which every estimator has.
    fn common(&self) -> PyResult<(Penalty, bool, Option<f64>)> {
        let ridge = self.word_or("ridge", &[("auto", Penalty::Auto)], |value| {
            Ok(match numbers("ridge", value)?[..] {
                [ridge] => Penalty::Fixed(ridge),
                ref candidates => Penalty::Among(candidates.into()),
            })
        })?;
        let intercept = bridge::flag("fit_intercept", &self.0.getattr("fit_intercept")?)?;
        let given = |value: &Bound<PyAny>| bridge::number("gradient_weight", value).map(Some);
        Ok((ridge, intercept, self.word_or("gradient_weight", &[("auto", None)], given)?))
    }

    fn degree(&self) -> PyResult<u32> {
        let degree = bridge::count("degree", &self.0.getattr("degree")?)?;
        let checked = check::range("degree", degree as f64, degree <= 1000, "at most 1000");
        checked.map(|()| degree as u32).or_raise(self.0.py())
    }

    /// The kernel's family: names joined by `+` and `*`.
    fn family(&self, offset: f64, periods: Vec<f64>) -> PyResult<Family> {
        let names = names(self.degree()?, offset, periods);
        let value = self.0.getattr("kernel")?;
        let text = value.extract::<String>().unwrap_or_else(|_| format!("{value:?}"));
        let named = |name: &str| check::choice("kernel", name.trim(), &names).or_raise(value.py());
        let product = |term: &str| {
            let factors = term.split('*').map(named).collect::<PyResult<Vec<_>>>()?;
            Ok(factors.into_iter().reduce(Mul::mul).unwrap_or_default())
        };
        let terms = text.split('+').map(product).collect::<PyResult<Vec<_>>>()?;
        Ok(terms.into_iter().reduce(Add::add).unwrap_or_default())
    }

    fn length_scale(&self) -> PyResult<LengthScale> {
        let words = [("auto", LengthScale::Auto), ("shared", LengthScale::Shared)];
        self.word_or("length_scale", &words, |value| {
            let scales = numbers("length_scale", value)?;
            Kernel::new(Family::Gaussian, &scales).or_raise(value.py())?;
            Ok(LengthScale::Fixed(scales))
        })
    }

    fn centers(&self) -> PyResult<Centers> {
        self.word_or("centers", &[("auto", Centers::Auto)], |value| {
            if value.is_none() {
                Ok(Centers::All)
            } else if value.len().is_ok() {
                Ok(Centers::Given(Matrix::new("centers", value)?.view().to_owned()))
            } else if value.is_instance_of::<PyBool>() {
                Err(InputError::new_err("centers must be \"auto\", None, a count or rows"))
            } else {
                bridge::count("centers", value).map(Centers::Count)
            }
        })
    }
}
