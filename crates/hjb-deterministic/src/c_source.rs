//! Pieces of generated C.

pub(crate) use core_linalg::trace::c::{check_name, source};

/// Numbers with commas between them, which C reads back exactly.
pub(crate) fn list(values: &[f64]) -> String {
    let number = |&value: &f64| match value {
        f64::INFINITY => "HUGE_VAL".into(),
        f64::NEG_INFINITY => "-HUGE_VAL".into(),
        _ => format!("{value:e}"),
    };
    let line = |values: &[f64]| values.iter().map(number).collect::<Vec<_>>().join(", ");
    values.chunks(6).map(line).collect::<Vec<_>>().join(",\n        ")
}

/// The template, with each `$FIELD$` replaced.
pub(crate) fn fill(template: &str, fields: &[(&str, String)]) -> String {
    let field = |piece: &str| fields.iter().find(|field| field.0 == piece);
    template.split('$').map(|piece| field(piece).map_or(piece, |field| &field.1)).collect()
}
