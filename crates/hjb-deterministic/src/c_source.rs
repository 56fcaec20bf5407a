//! Pieces of generated C.

use crate::Error;

/// Requires a C identifier, so that a name can never be read as code.
pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if word && name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return Ok(());
    }
    Err(Error::Unsupported(format!("the name {name:?} is not a C identifier")))
}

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
