//! Finds the rows of dense matrices among a program's sums.
//!
//! A sum loads an operand for each multiplication. Rows that are taken together share those loads,
//! and give the processor independent totals to work on.

use super::HashMap;
use super::instruction::{Column, Instruction, ROWS, Slot, Sum};

/// Rows must share this many operands to pay for their extra instruction.
const FEWEST_COLUMNS: usize = 10;

/// Moves the terms that several sums have in common into [`Instruction::Rows`]. Its results are new
/// values, which are numbered from `values` on.
pub(super) fn share_columns(mut program: Vec<Instruction>, values: &mut usize) -> Vec<Instruction> {
    let mut shared = Vec::new();
    for mut rows in groups(&mut program, *values) {
        let columns = common_columns(&rows.each_ref().map(|row| &*row.1));
        if columns.len() < FEWEST_COLUMNS {
            continue;
        }
        let to = std::array::from_fn(|row| (*values + row) as Slot);
        *values += ROWS;
        for ((_, sum), total) in rows.iter_mut().zip(to) {
            let mut moved = columns.iter().map(|column| column.1).peekable();
            let rest = sum.linear.iter().filter(|term| moved.next_if_eq(&term.1).is_none());
            sum.linear = rest.copied().chain([(1.0, total)]).collect();
        }
        shared.push((rows[0].0, Instruction::Rows { to, columns: columns.into() }));
    }
    shared.sort_unstable_by_key(|&(place, _)| std::cmp::Reverse(place));
    let mut merged = Vec::with_capacity(program.len() + shared.len());
    for (place, instruction) in program.into_iter().enumerate() {
        merged.extend(shared.pop_if(|first| first.0 == place).map(|first| first.1));
        merged.push(instruction);
    }
    merged
}

/// Long sums with their places, grouped by the first of their operands that others read too.
fn groups(program: &mut [Instruction], values: usize) -> Vec<[(usize, &mut Sum); ROWS]> {
    let long =
        program.iter_mut().enumerate().filter_map(|(place, instruction)| match instruction {
            Instruction::Sum(sum) if sum.linear.len() >= FEWEST_COLUMNS => Some((place, sum)),
            _ => None,
        });
    let (long, mut readers): (Vec<_>, _) = (long.collect(), vec![0; values]);
    long.iter().flat_map(|row| &row.1.linear).for_each(|term| readers[term.1 as usize] += 1);
    let (mut open, mut full) = (HashMap::<_, Vec<_>>::default(), Vec::new());
    for row in long {
        let key = row.1.linear.iter().map(|term| term.1).find(|&a| readers[a as usize] >= ROWS);
        let group = open.entry(key).or_default();
        group.push(row);
        if group.len() == ROWS {
            full.extend(std::mem::take(group).try_into());
        }
    }
    full
}

/// The operands that every row has. A row's terms are sorted by operand.
fn common_columns(rows: &[&Sum; ROWS]) -> Vec<Column> {
    let mut terms = rows.map(|row| row.linear.iter().peekable());
    let column = |&(_, a): &(f64, Slot)| {
        let found = terms.each_mut().map(|terms| {
            while terms.next_if(|term| term.1 < a).is_some() {}
            terms.next_if(|term| term.1 == a).map(|term| term.0)
        });
        found.iter().all(Option::is_some).then(|| (found.map(Option::unwrap_or_default), a))
    };
    rows[0].linear.iter().filter_map(column).collect()
}
