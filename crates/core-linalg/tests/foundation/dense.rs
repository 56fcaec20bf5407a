use core_linalg::dense::{self, Cholesky, FactorError, Lu, Svd, SymmetricEigen, product};
use core_linalg::random::Stream;
use faer::{Accum, Mat, MatRef, mat};

fn gaussian(rows: usize, columns: usize) -> Mat<f64> {
    let mut stream = Stream::new(rows as u64, columns as u64);
    Mat::from_fn(rows, columns, |_, _| stream.normal())
}

fn near(found: MatRef<f64>, expected: MatRef<f64>) -> bool {
    (found - expected).norm_l2() <= 1e-10 * expected.norm_l2()
}

#[test]
fn tiled_products_equal_the_definition() {
    let (a, b) = (gaussian(803, 9), gaussian(9, 803));
    let expected = Mat::from_fn(803, 803, |i, j| (0..9).map(|k| a[(i, k)] * b[(k, j)]).sum());
    assert!(near(product(a.as_ref(), b.as_ref()).as_ref(), expected.as_ref()));
    let mut lower = Mat::full(803, 803, 1.0);
    dense::multiply_lower(lower.as_mut(), Accum::Add, a.as_ref(), b.as_ref(), 2.0);
    let expected = Mat::from_fn(803, 803, |i, j| 1.0 + 2.0 * expected[(i, j)] * f64::from(i >= j));
    assert!(near(lower.as_ref(), expected.as_ref()));
}

#[test]
fn factors_solve_their_systems() {
    for n in [1, 7, 301, 401] {
        let (a, x) = (gaussian(n, n + 50), gaussian(n, 300));
        let (gram, square) = (product(a.as_ref(), a.transpose()), a.subcols(0, n));
        let solved =
            Cholesky::new(gram.clone()).unwrap().solve(product(gram.as_ref(), x.as_ref()).as_ref());
        assert!(near(solved.as_ref(), x.as_ref()));
        let solved =
            Lu::new(square.to_owned()).unwrap().solve(product(square, x.as_ref()).as_ref());
        assert!(near(solved.as_ref(), x.as_ref()));
    }
}

#[test]
fn a_large_factor_reads_one_triangle_in_either_precision_and_any_units() {
    let (n, a) = (401, gaussian(401, 800));
    let gram = product(a.as_ref(), a.transpose());
    let unit = |i: usize| 10f64.powi(i as i32 % 21 - 10);
    let entry = |i, j| if i < j { f64::NAN } else { gram[(i, j)] * unit(i) * unit(j) };
    let double = Cholesky::new(Mat::from_fn(n, n, entry)).unwrap();
    let single = Cholesky::new(Mat::from_fn(n, n, |i, j| entry(i, j) as f32)).unwrap();
    let lower = Mat::from_fn(n, n, |i, j| double.lower()[(i, j)] / unit(i));
    assert!(near(product(lower.as_ref(), lower.transpose()).as_ref(), gram.as_ref()));
    let rounded = Mat::from_fn(n, n, |i, j| f64::from(single.lower()[(i, j)]) / unit(i));
    assert!((rounded - &lower).norm_l2() < 1e-5 * lower.norm_l2());
}

#[test]
fn spectra_rebuild_their_matrix_at_any_scale() {
    for scale in [1e-200, 1.0, 1e200] {
        let a = gaussian(40, 12) * scale;
        let rebuild = |left: &Mat<f64>, values: &[f64], right: &Mat<f64>| {
            let scaled = Mat::from_fn(left.nrows(), left.ncols(), |i, j| left[(i, j)] * values[j]);
            product(scaled.as_ref(), right.transpose())
        };
        let Svd { u, values, v } = Svd::new(a.as_ref()).unwrap();
        assert!(near(rebuild(&u, &values, &v).as_ref(), a.as_ref()));
        let symmetric = a.subrows(0, 12) + a.subrows(0, 12).transpose();
        let SymmetricEigen { values, vectors } = SymmetricEigen::new(symmetric.as_ref()).unwrap();
        assert!(near(rebuild(&vectors, &values, &vectors).as_ref(), symmetric.as_ref()));
    }
}

#[test]
fn bad_matrices_are_errors() {
    let poisoned = mat![[1.0, f64::NAN], [f64::NAN, 1.0]];
    assert_eq!(Lu::new(mat![[1.0, 2.0], [2.0, 4.0]]).unwrap_err(), FactorError::Singular);
    assert_eq!(Lu::new(poisoned.clone()).unwrap_err(), FactorError::NotFinite);
    assert_eq!(SymmetricEigen::new(poisoned.as_ref()).unwrap_err(), FactorError::NotFinite);
    assert!(
        Cholesky::new(poisoned).is_err() && Cholesky::new(mat![[1.0, 2.0], [2.0, 1.0]]).is_err()
    );
    for (place, bad) in [((399, 3), f64::NAN), ((200, 200), -1.0), ((399, 398), 2.0)] {
        let mut large = Mat::identity(400, 400);
        large[place] = bad;
        assert!(Cholesky::new(large).is_err());
    }
}
