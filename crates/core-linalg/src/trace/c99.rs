//! Writes a program as a C function.

use super::TraceError;
use super::node::{Binary, Unary};
use super::program::{Instruction, Program, Sum};

const RESERVED: &str = "auto break case char const continue default do double else enum extern \
    float for goto if inline int long main register restrict return short signed sizeof static \
    struct switch typedef union unsigned void volatile while \
    acos acosh asin asinh atan atan2 atanh cbrt cos cosh exp expm1 fabs floor fmax log log1p pow \
    sin sinh sqrt tan tanh INFINITY NAN";

pub(super) fn source(
    program: &Program,
    arguments: usize,
    name: &str,
) -> Result<String, TraceError> {
    let is_identifier = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !RESERVED.split(' ').any(|word| word == name);
    if !is_identifier {
        return Err(TraceError::NotAnIdentifier(name.into()));
    }
    let parameters: String = (0..arguments).map(|i| format!("const double *arg{i}, ")).collect();
    let mut lines = vec![format!("double r[{}];", program.registers.max(1))];
    lines.extend((0..arguments).map(|i| format!("(void)arg{i};")));
    lines.push("(void)r, (void)out;".into());
    lines.extend(program.instructions.iter().map(|instruction| statement(program, instruction)));
    Ok(format!(
        "static void {name}({parameters}double *out)\n{{\n    {}\n}}\n",
        lines.join("\n    ")
    ))
}

fn statement(program: &Program, instruction: &Instruction) -> String {
    match *instruction {
        Instruction::Load { to, argument, entry, .. } => {
            format!("r[{to}] = arg{argument}[{entry}];")
        }
        Instruction::Store { from, output, .. } => format!("out[{output}] = r[{from}];"),
        Instruction::Sum { to, ref sum } => format!("r[{to}] = {};", polynomial(program, sum)),
        Instruction::Unary { to, op, a } => format!("r[{to}] = {};", unary(op, &format!("r[{a}]"))),
        Instruction::SinCos { sin, cos, a } => {
            format!("{{ const double a = r[{a}]; r[{sin}] = sin(a); r[{cos}] = cos(a); }}")
        }
        Instruction::Binary { to, op, a, b } => {
            format!("r[{to}] = {};", binary(op, &format!("r[{a}]"), &format!("r[{b}]")))
        }
        Instruction::Select { to, condition, a, b } => {
            format!("r[{to}] = r[{condition}] != 0.0 ? r[{a}] : r[{b}];")
        }
    }
}

fn polynomial(program: &Program, sum: &Sum) -> String {
    let (linear, products) = program.terms(sum);
    let scaled = |factor: f64, rest: String| match factor {
        1.0 => rest,
        -1.0 => format!("-{rest}"),
        _ => format!("{} * {rest}", literal(factor)),
    };
    let mut terms = Vec::new();
    if sum.constant != 0.0 || linear.len() + products.len() == 0 {
        terms.push(literal(sum.constant));
    }
    terms.extend(linear.iter().map(|t| scaled(t.factor, format!("r[{}]", t.a))));
    terms.extend(products.iter().map(|t| scaled(t.factor, format!("(r[{}] * r[{}])", t.a, t.b))));
    // C99 promises only 4095 characters a line.
    let lines: Vec<_> = terms.chunks(3).map(|terms| terms.join(" + ")).collect();
    lines.join("\n        + ").replace("+ -", "- ")
}

fn literal(value: f64) -> String {
    match value {
        f64::INFINITY => "INFINITY".into(),
        f64::NEG_INFINITY => "-INFINITY".into(),
        _ if value.is_nan() => "NAN".into(),
        _ => format!("{value:?}"),
    }
}

fn unary(op: Unary, a: &str) -> String {
    let function = match op {
        Unary::Sign => return format!("{a} > 0.0 ? 1.0 : {a} < 0.0 ? -1.0 : {a}"),
        Unary::Sigmoid => return format!("1.0 / (1.0 + exp(-{a}))"),
        Unary::Softplus => return format!("fmax({a}, 0.0) + log1p(exp(-fabs({a})))"),
        Unary::Abs => "fabs".into(),
        Unary::Ln => "log".into(),
        Unary::Ln1p => "log1p".into(),
        // The others have their names from C.
        _ => format!("{op:?}").to_lowercase(),
    };
    format!("{function}({a})")
}

fn binary(op: Binary, a: &str, b: &str) -> String {
    match op {
        Binary::Div => format!("{a} / {b}"),
        Binary::Pow => format!("pow({a}, {b})"),
        Binary::Atan2 => format!("atan2({a}, {b})"),
        Binary::Min => format!("({a} < {b} || isnan({a})) ? {a} : {b}"),
        Binary::Max => format!("({a} > {b} || isnan({a})) ? {a} : {b}"),
        Binary::Less => format!("{a} < {b}"),
        Binary::LessOrEqual => format!("{a} <= {b}"),
        Binary::Equal => format!("{a} == {b}"),
    }
}
