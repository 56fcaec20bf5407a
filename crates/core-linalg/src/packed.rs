//! A matrix as one slice.

use std::borrow::Cow;

use faer::MatRef;

/// The entries of `a`, row after row, if they are stored so.
#[allow(unsafe_code, reason = "faer lends a row or a column as a slice, but not a matrix")]
pub(crate) fn packed_rows(a: MatRef<'_, f64>) -> Option<&[f64]> {
    let (rows, columns) = a.shape();
    let packed = (columns == 1 || a.col_stride() == 1)
        && (rows == 1 || usize::try_from(a.row_stride()) == Ok(columns));
    // SAFETY: with these strides the entries, which `a` lends for its lifetime, are exactly
    // the `rows * columns` numbers that start at its pointer.
    (packed && rows * columns > 0)
        .then(|| unsafe { std::slice::from_raw_parts(a.as_ptr(), rows * columns) })
}

/// The entries of `a`, row after row: borrowed if they are stored so, and copied otherwise.
pub fn row_major(a: MatRef<'_, f64>) -> Cow<'_, [f64]> {
    packed_rows(a).map(Cow::Borrowed).unwrap_or_else(|| {
        let mut entries = Vec::with_capacity(a.nrows() * a.ncols());
        a.row_iter().for_each(|row| entries.extend(row.iter()));
        Cow::Owned(entries)
    })
}
