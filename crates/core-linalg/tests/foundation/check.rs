use core_linalg::check::{self, Fault};
use faer::{MatRef, mat};

#[test]
fn a_bad_entry_is_placed_whatever_the_layout() {
    let entries = [0.0, 0.0, 0.0, f64::INFINITY, 0.0, 0.0];
    let place = |a| match check::finite("a", a).unwrap_err().fault {
        Fault::NotFinite { place, .. } => place,
        other => panic!("{other}"),
    };
    assert_eq!(place(MatRef::from_row_major_slice(&entries, 2, 3)), [1, 0]);
    assert_eq!(place(MatRef::from_column_major_slice(&entries, 2, 3)), [1, 1]);
    assert_eq!(place(MatRef::from_row_major_slice(&entries, 2, 3).reverse_cols()), [1, 2]);
}

#[test]
fn only_asymmetry_of_rounding_size_passes() {
    let passes = |large: f64, lower: f64, upper: f64| {
        let a = mat![[large, 0.0, 0.0], [0.0, 1.0, upper], [0.0, lower, 1.0]];
        check::symmetric("a", a.as_ref(), 3).is_ok()
    };
    assert!(passes(1.0, 0.3, 0.3f64.next_up()));
    assert!(passes(1.0, 0.3f32.into(), 0.3f32.next_up().into()));
    assert!(!passes(1.0, 0.3, 0.300_000_01));
    assert!(!passes(1e10, 0.3, 0.31));
}

#[test]
fn absurd_sizes_are_refused() {
    assert!(check::memory("work", 1e8).is_ok());
    for bytes in [2.0 * core_linalg::memory::limit(), f64::INFINITY, f64::NAN] {
        assert!(check::memory("work", bytes).is_err());
    }
}
