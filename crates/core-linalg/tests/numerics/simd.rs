use core_linalg::simd::{self, Aligned, Lanes, Real, Simd, pulp};

/// Every binade, the usual range densely, the edges of each function, and the special values.
fn arguments() -> Vec<f64> {
    let binades = (-4300..4096).map(|k| (f64::from(k) / 4.0 + 0.013).exp2());
    let usual = (0..8000).map(|k| f64::from(k) * 0.00137);
    let edges = (0..8000).map(|k| f64::from(k) * 0.0941);
    let zeros = (1..2000).map(|k| f64::from(k) * std::f64::consts::FRAC_PI_2);
    let special = [
        0.0,
        1.0,
        1.0 - 1e-12,
        709.78,
        710.47,
        88.72,
        89.41,
        5e-324,
        f64::MAX,
        f32::MAX.into(),
        f64::INFINITY,
        f64::NAN,
    ];
    binades.chain(usual).chain(edges).chain(zeros).chain(special).flat_map(|x| [x, -x]).collect()
}

fn compare<T: Real>(name: &str, inputs: &[T], outputs: &[T], exact: fn(f64) -> f64) {
    let least = if size_of::<T>() == 8 { 5e-324 } else { 1.5e-45 };
    for (x, found) in inputs.iter().zip(outputs) {
        let (found, expected) = (found.to_f64(), T::of(exact(x.to_f64())).to_f64());
        let close = (found - expected).abs() <= 3.0 * T::EPSILON * expected.abs() + least;
        let same = found == expected || close && expected.is_finite();
        let right = same && found.is_sign_negative() == expected.is_sign_negative();
        assert!(
            right || found.is_nan() && expected.is_nan(),
            "{name}({x:?}) = {found:e}, not {expected:e}"
        );
    }
}

fn check<S: Simd, T: Real>(simd: S) {
    let inputs: Vec<T> = arguments().into_iter().map(T::of).collect();
    let mut outputs = inputs.clone();
    macro_rules! check {
        ($($name:ident: $exact:ident),*) => {$(
            outputs.copy_from_slice(&inputs);
            simd.vectorize(#[inline(always)] || {
                simd::map(simd, &mut outputs, #[inline(always)] |x| x.$name())
            });
            compare(stringify!($name), &inputs, &outputs, f64::$exact);
        )*};
    }
    check! {
        exp: exp, exp_m1: exp_m1, ln: ln, ln_1p: ln_1p, sin: sin, cos: cos,
        tanh: tanh, sinh: sinh, cosh: cosh, round: round_ties_even, abs: abs
    }
    let count = Lanes::<S, T>::COUNT;
    let integers: Vec<T> = (0..256).map(|k| T::of(f64::from(k * k))).collect();
    let registers: [_; 16] = std::array::from_fn(|k| Lanes::load(simd, &integers[k * count..]));
    assert_eq!(Lanes::sums(registers), registers.map(Lanes::sum));
    let mut row = [T::ZERO; 16];
    for (i, register) in Lanes::transposed(registers).iter().take(count).enumerate() {
        register.store(&mut row);
        assert!((0..count).all(|j| row[j] == integers[j * count + i]));
    }
    let (nan, one) = (Lanes::splat(simd, T::of(f64::NAN)), Lanes::splat(simd, T::ONE));
    assert!(nan.min(one).sum().to_f64().is_nan() && nan.max(one).sum().to_f64().is_nan());
}

#[test]
fn functions_match_std_on_every_instruction_set() {
    fn both(simd: impl Simd) {
        check::<_, f64>(simd);
        check::<_, f32>(simd);
    }
    both(pulp::Scalar::new());
    #[cfg(target_arch = "x86_64")]
    {
        pulp::x86::V3::try_new().into_iter().for_each(both);
        pulp::x86::V4::try_new().into_iter().for_each(both);
    }
    #[cfg(target_arch = "aarch64")]
    pulp::aarch64::Neon::try_new().into_iter().for_each(both);
}

#[test]
fn slices_of_every_length_are_covered() {
    for len in 0..70 {
        let x: Vec<f64> = (0..len).map(f64::from).collect();
        let mut y = Aligned::from(&x[..]);
        assert_eq!(y.as_ptr().addr() % 64, 0);
        simd::axpy(&mut y, 2.0, &x);
        assert_eq!(simd::dot(&x, &y), x.iter().map(|x| 3.0 * x * x).sum::<f64>());
        y.copy_from_slice(&x);
        simd::sin(&mut y);
        compare("sin", &x, &y, f64::sin);
    }
}
