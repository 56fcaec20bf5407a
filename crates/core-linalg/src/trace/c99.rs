//! Writes a program as a C function.

use super::instruction::{Instruction, Slot, Sum};
use super::node::{Binary, Entries, Unary, WHOLE_LIMIT};
use super::program::Program;
use super::{TraceError, c};

pub(super) fn source(program: &Program, sizes: &[usize], name: &str) -> Result<String, TraceError> {
    c::check_name(name)?;
    let parameters: String = (0..sizes.len()).map(|i| format!("const double *arg{i}, ")).collect();
    let arguments = sizes.iter().enumerate().map(|(i, &size)| (format!("arg{i}"), size));
    let arrays =
        arguments.chain([("out".into(), program.outputs), ("r".into(), program.registers)]);
    let mut lines: Vec<_> = program.tables.iter().enumerate().map(table).collect();
    lines.push(format!("double r[{}];", program.registers.max(1)));
    let mut slots = Vec::new();
    for (array, size) in arrays {
        lines.push(format!("(void){array};"));
        slots.extend((0..size).map(|i| format!("{array}[{i}]")));
    }
    lines.extend(program.instructions.iter().map(|each| statement(program, &slots, each)));
    let body = lines.join("\n    ");
    Ok(c::source(&[format!("static void {name}({parameters}double *out)\n{{\n    {body}\n}}\n")]))
}

fn table((number, entries): (usize, &Entries)) -> String {
    let literals: Vec<_> = entries.0.iter().map(|&entry| literal(entry)).collect();
    let lines: Vec<_> = literals.chunks(4).map(|line| line.join(", ")).collect();
    format!("static const double table{number}[] = {{{}}};", lines.join(",\n        "))
}

fn is_index(a: &str, length: &str) -> String {
    format!("({a} >= 0.0 && {a} < {length} && {a} == floor({a}))")
}

fn statement(program: &Program, slots: &[String], instruction: &Instruction) -> String {
    let at = |slot: Slot| &slots[slot as usize];
    match *instruction {
        Instruction::Sum(Sum { to, constant, ref linear, ref products, ref triples }) => {
            let product = |factor, slots: &[Slot]| {
                let names: Vec<&str> = slots.iter().map(|&slot| at(slot).as_str()).collect();
                scaled(factor, &format!("({})", names.join(" * ")))
            };
            let mut terms: Vec<_> =
                linear.iter().map(|&(factor, a)| scaled(factor, at(a))).collect();
            terms.extend(products.iter().map(|&(factor, a, b)| product(factor, &[a, b])));
            terms.extend(triples.iter().map(|(factor, slots)| product(*factor, slots)));
            let constant = (constant != 0.0 || terms.is_empty()).then(|| literal(constant));
            format!("{} = {};", at(to), sum(constant.into_iter().chain(terms)))
        }
        // A result may take the place of an operand, so all are computed before any is stored.
        Instruction::Rows { to, ref columns } => {
            let (mut totals, mut stores) = (String::new(), String::new());
            for (row, &to) in to.iter().enumerate() {
                let terms = columns.iter().map(|(factors, a)| scaled(factors[row], at(*a)));
                totals += &format!("const double t{row} = {};\n      ", sum(terms));
                stores += &format!("{} = t{row}; ", at(to));
            }
            format!("{{ {totals}{stores}}}")
        }
        Instruction::Unary { to, op, a } => format!("{} = {};", at(to), unary(op, at(a))),
        Instruction::SinCos { sin, cos, a } => {
            format!("{{ const double a = {}; {} = sin(a); {} = cos(a); }}", at(a), at(sin), at(cos))
        }
        Instruction::Binary { to, op, a, b } => {
            format!("{} = {};", at(to), binary(op, at(a), at(b)))
        }
        Instruction::Take { to, table, a } => {
            let found = is_index(at(a), &literal(program.tables[table as usize].0.len() as f64));
            format!("{} = {found} ? table{table}[(long long){}] : NAN;", at(to), at(a))
        }
        Instruction::Select { to, condition, a, b } => {
            format!("{} = {} != 0.0 ? {} : {};", at(to), at(condition), at(a), at(b))
        }
    }
}

fn scaled(factor: f64, rest: &str) -> String {
    match factor {
        1.0 => rest.into(),
        -1.0 => format!("-{rest}"),
        _ => format!("{} * {rest}", literal(factor)),
    }
}

fn sum(terms: impl Iterator<Item = String>) -> String {
    // C99 promises only 4095 characters a line.
    let lines: Vec<_> =
        terms.collect::<Vec<_>>().chunks(3).map(|terms| terms.join(" + ")).collect();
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
        Binary::Index => format!("{} ? {a} : NAN", is_index(a, b)),
        Binary::And => {
            let whole = [a, b].map(|x| is_index(&format!("fabs({x})"), &literal(WHOLE_LIMIT)));
            format!("{} ? (double)((long long){a} & (long long){b}) : NAN", whole.join(" && "))
        }
    }
}
