//! Look-ups in tables, and arithmetic on whole numbers.

use core_linalg::trace::{Function, Table, TraceError, Workspace, gradient};

use crate::assert_close;

const NAN: f64 = f64::NAN;
const INDICES: [f64; 14] =
    [0.0, -0.0, 1.0, 2.0, 3.0, 5.0, 6.0, -1.0, 0.5, 1.0 + f64::EPSILON, -1e-300, 1e19, 1e300, NAN];

fn entries() -> Vec<f64> {
    vec![10.0, 11.0, f64::NEG_INFINITY, 13.0, 14.0, 15.0]
}

fn lookups() -> Function {
    let [flat, matrix] = [&[6][..], &[2, 3]].map(|shape| Table::new(shape, &entries()).unwrap());
    Function::trace([2], |[s]| {
        [flat.take(&s[..1]), matrix.take(s), matrix.take(&[1.0.into(), s[1]])]
    })
    .unwrap()
}

#[test]
fn an_index_gives_its_entry_or_nan() {
    let index = |i: f64, length: usize| (0..length).find(|&k| k as f64 == i);
    let entry = |place: Option<usize>| place.map_or(NAN, |place| entries()[place]);
    let (mut rows, mut expected) = (Vec::new(), Vec::new());
    for (i, j) in INDICES.into_iter().flat_map(|i| INDICES.map(|j| (i, j))) {
        let both = index(i, 2).zip(index(j, 3)).map(|(i, j)| 3 * i + j);
        let all = [index(i, 6), both, index(j, 3).map(|j| 3 + j)].map(entry);
        assert_close(&lookups().at(&[&[i, j]]), &all, 0.0);
        rows.extend([i, j]);
        expected.extend(all);
    }
    let mut found = vec![0.0; expected.len()];
    lookups().eval_rows(&mut Workspace::default(), rows.len() / 2, &[&rows], &mut found);
    assert_close(&found, &expected, 0.0);
}

#[test]
fn tables_survive_calls_derivatives_and_saving() {
    let other = Table::new(&[2], &[2.0, 3.0]).unwrap();
    let f = Function::trace([2], |[s]| {
        let y = other.take(&s[..1]) * lookups().call(&[s])[1] * s[1];
        [y, gradient(y, s)[0], gradient(y, s)[1]]
    });
    let loaded = Function::from_bytes(&f.unwrap().to_bytes().unwrap()).unwrap();
    assert_eq!(loaded.at(&[&[1.0, 2.0]]), [90.0, 0.0, 45.0]);

    let lacking = r#"{"arguments":[1],"nodes":[{"Input":0},{"Take":[0,0]}],"outputs":[1]}"#;
    assert!(serde_json::from_str::<Function>(lacking).unwrap_err().to_string().contains("table"));
}

#[test]
fn a_table_must_fit_its_shape_and_its_indices() {
    assert!(Table::new(&[2, 2], &entries()).is_err() && Table::new(&[0], &[]).is_err());
    let table = Table::new(&[2, 3], &entries()).unwrap();
    assert!(matches!(Function::trace([1], |[s]| [table.take(s)]), Err(TraceError::Misuse(_))));
    assert_eq!(table.take(&[1.0, 1.0]).as_constant(), Some(14.0));
}

#[test]
fn whole_numbers_stay_whole_through_a_call() {
    // 49 times its reciprocal is less than one.
    let f = Function::trace([1], |[s]| [s[0].rem_euclid(49.0), s[0].bit_and(-4.0)]).unwrap();
    let called = Function::trace([1], |[s]| f.call(&[s])).unwrap();
    for s in -100..100i64 {
        assert_eq!(called.at(&[&[s as f64]]), [s.rem_euclid(49) as f64, (s & -4) as f64]);
    }
    assert!(f.at(&[&[0.5]])[1].is_nan());
}
