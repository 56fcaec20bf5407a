//! The ways in which a saved file can be bad.

use std::fmt::Display;

use ciborium::Value;

use super::{patience_for, watch};
use crate::save;

/// Cuts and flips a saved file, and then alters each of its fields under a fresh checksum.
///
/// `load` should also use what it loads. A file without our header is only cut and flipped.
///
/// # Panics
///
/// If `load` panics, or accepts a file that was cut or flipped.
pub fn files<T, E: Display>(good: &[u8], load: impl Fn(&[u8]) -> Result<T, E>) {
    let patience = patience_for(|| load(good));
    let loads = |bytes: &[u8]| watch(patience, || load(bytes).is_ok()).0;
    let stride = good.len().div_ceil(200);
    for place in (0..good.len()).filter(|place| *place < 64 || place % stride == 0) {
        assert_eq!(loads(&good[..place]), Some(false), "cut at byte {place}");
        let mut flipped = good.to_vec();
        flipped[place] ^= 1 << (place % 8);
        assert_eq!(loads(&flipped), Some(false), "flipped in byte {place}");
    }

    let Ok((header, body)) = save::split(good) else { return };
    let fields = ciborium::from_reader(body).expect("the good file loads");
    let mut faults = Vec::new();
    alter(&fields, "", &mut |change, altered| {
        let bytes = save::seal(header.kind, header.version, &altered).expect("any value is saved");
        if loads(&bytes).is_none() {
            faults.push(format!("panicked with {change:.160}"));
        }
    });
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Calls `visit` on each copy of `value` that has one field altered.
fn alter(value: &Value, path: &str, visit: &mut dyn FnMut(String, Value)) {
    let replacements: Vec<Value> = match value {
        Value::Integer(n) => {
            let next = u64::try_from(*n).unwrap_or(0).wrapping_add(1);
            [0, next, u32::MAX.into(), u64::MAX].map(Value::from).into()
        }
        Value::Float(x) => [f64::NAN, f64::INFINITY, 0.0, -x, 1e300].map(Value::from).into(),
        Value::Bool(flag) => vec![Value::from(!flag)],
        Value::Bytes(bytes) => resized(bytes).map(Value::Bytes).collect(),
        Value::Array(items) => resized(items).map(Value::Array).collect(),
        _ => Vec::new(),
    };
    for replacement in replacements.into_iter().chain([Value::Null]) {
        visit(format!("{path} = {replacement:?}"), replacement);
    }
    match value {
        // The ends and the middle of a long list stand for the rest.
        Value::Array(items) => {
            let n = items.len();
            for i in (0..n).filter(|&i| n <= 6 || [0, n / 2, n - 1].contains(&i)) {
                alter(&items[i], &format!("{path}[{i}]"), &mut |change, item| {
                    let mut items = items.clone();
                    items[i] = item;
                    visit(change, Value::Array(items));
                });
            }
        }
        Value::Map(entries) => {
            for (i, (key, entry)) in entries.iter().enumerate() {
                let path = format!("{path}.{}", key.as_text().unwrap_or("?"));
                alter(entry, &path, &mut |change, entry| {
                    let mut entries = entries.clone();
                    entries[i].1 = entry;
                    visit(change, Value::Map(entries));
                });
            }
        }
        _ => {}
    }
}

/// A list emptied, shortened and lengthened.
fn resized<T: Clone>(items: &[T]) -> impl Iterator<Item = Vec<T>> {
    let resize = |(last, rest): (&T, &[T])| {
        [Vec::new(), rest.to_vec(), [items, std::slice::from_ref(last)].concat()]
    };
    items.split_last().map(resize).into_iter().flatten()
}
