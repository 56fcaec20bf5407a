//! A matrix as one slice.

use std::borrow::Cow;

use faer::MatRef;

/// The entries of `a`, row after row: borrowed if they are stored so, and copied otherwise.
#[allow(unsafe_code, reason = "faer lends a row or a column as a slice, but not a matrix")]
pub fn row_major(a: MatRef<'_, f64>) -> Cow<'_, [f64]> {
    let (rows, columns) = a.shape();
    let packed = (columns == 1 || a.col_stride() == 1)
        && (rows == 1 || usize::try_from(a.row_stride()) == Ok(columns));
    if packed && rows * columns > 0 {
        // SAFETY: with these strides the entries, which `a` lends for its lifetime, are exactly
        // the `rows * columns` numbers that start at its pointer.
        return Cow::Borrowed(unsafe { std::slice::from_raw_parts(a.as_ptr(), rows * columns) });
    }
    let mut entries = Vec::with_capacity(rows * columns);
    a.row_iter().for_each(|row| entries.extend(row.iter()));
    Cow::Owned(entries)
}
