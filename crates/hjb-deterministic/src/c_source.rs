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

/// The text as one C comment. Characters that could end or open a comment, join lines, begin a
/// trigraph or reorder the display are escaped.
pub(crate) fn as_comment(text: &str) -> String {
    let spell = |c: char| match c {
        '*' | '?' | '\\' => c.escape_unicode().to_string(),
        '"' | '\'' => c.into(),
        _ => c.escape_debug().to_string(),
    };
    format!("/* {} */\n", text.chars().map(spell).collect::<String>())
}

/// The template, with each `$FIELD$` replaced.
pub(crate) fn fill(template: &str, fields: &[(&str, String)]) -> String {
    let field = |piece: &str| fields.iter().find(|field| field.0 == piece);
    template.split('$').map(|piece| field(piece).map_or(piece, |field| &field.1)).collect()
}

/// A [`source`] in which every number is a `float`, for processors that have no other kind.
pub(crate) fn in_single_precision(text: &str) -> String {
    // Drop the end of the prelude, which checks the width of `double`.
    let prelude = source(&[""]);
    let (for_any, _) = prelude.split_once("#if DBL_").unwrap_or_default();
    let (head, mut rest) = text.split_once(&prelude).unwrap_or(("", text));
    let mut single = [head, for_any, "\n"].concat();
    while let Some(first) = rest.chars().next() {
        let (is_number, mut last) = (first.is_ascii_digit(), ' ');
        let mut goes_on = |c: char| {
            let is_exponent = is_number && std::mem::replace(&mut last, c) == 'e';
            c.is_ascii_alphanumeric() || c == '_' || (is_number && c == '.') || is_exponent
        };
        let length = match rest.strip_prefix("/*") {
            Some(comment) => comment.find("*/").map_or(rest.len(), |end| end + 4),
            None => rest.find(|c| !goes_on(c)).unwrap_or(rest.len()).max(first.len_utf8()),
        };
        let (token, after) = rest.split_at(length);
        let is_call = after.starts_with('(')
            && first.is_ascii_alphabetic()
            && !["isinf", "isnan"].contains(&token);
        match token.parse::<f32>() {
            Ok(number) if is_number && token.contains(['.', 'e']) => {
                single += &format!("{:e}f", number.min(f32::MAX));
            }
            _ if token == "double" => single += "float",
            _ if token == "HUGE_VAL" => single += "HUGE_VALF",
            _ if token.starts_with("DBL_") => single += &token.replace("DBL_", "FLT_"),
            // `check_name` refuses the maths library's names, so it tells which have a `float`
            // form.
            _ if is_call
                && [token, &format!("{token}f")].iter().all(|name| check_name(name).is_err()) =>
            {
                single += &format!("{token}f");
            }
            _ => single += token,
        }
        rest = after;
    }
    single
}

/// About the bytes of machine code in any law, and for each operation of a traced function.
const FIXED_CODE: usize = 2000;
const CODE_PER_OPERATION: usize = 8;

/// About the bytes of machine code of a law whose traced functions have so many operations.
pub fn code_size(operations: usize) -> usize {
    FIXED_CODE + CODE_PER_OPERATION * operations
}
