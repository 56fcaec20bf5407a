//! Writes a program's instructions in Cranelift's own.

use std::ptr;

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F64, F64X2};
use cranelift_codegen::ir::{
    AbiParam, BlockArg, Function, InstBuilder, MemFlagsData, Signature, StackSlotData,
    StackSlotKind, Type, Value,
};
use cranelift_codegen::isa::TargetFrontendConfig;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use crate::trace::instruction::{Column, Instruction, ROWS, Slot, Sum};
use crate::trace::node::{Binary, Entries, Unary};
use crate::trace::program::Program;

const NUMBER: usize = size_of::<f64>();
const TRUSTED: MemFlagsData = MemFlagsData::trusted();
const UNALIGNED: MemFlagsData = MemFlagsData::new().with_notrap();

/// Fills `function` with an [`Entry`](super::Entry), and returns the constants that it must be given.
pub(super) fn function(
    function: &mut Function,
    target: TargetFrontendConfig,
    program: &Program,
    sizes: &[usize],
) -> Vec<f64> {
    let (pointer, mut context) = (target.pointer_type(), FunctionBuilderContext::new());
    function.signature.params = vec![AbiParam::new(pointer); 4];
    let mut code = FunctionBuilder::new(function, &mut context);
    let [start, step, end] = [(); 3].map(|()| code.create_block());
    code.append_block_params_for_function_params(start);
    code.switch_to_block(start);
    let [addresses, table, out, steps] = [0, 1, 2, 3].map(|i| code.block_params(start)[i]);

    // From step to step go the count, the arguments' addresses, and any state that is fed back.
    let state = sizes.first().copied().filter(|&size| size == program.outputs).unwrap_or(0);
    let mut carried = vec![steps];
    for k in 0..sizes.len() {
        carried.push(code.ins().load(
            pointer,
            TRUSTED,
            addresses,
            k as i32 * pointer.bytes() as i32,
        ));
    }
    for i in 0..state {
        carried.push(code.ins().load(F64, TRUSTED, carried[1], (i * NUMBER) as i32));
    }
    code.ins().jump(step, &passed(&carried));
    for (i, value) in carried.iter_mut().enumerate() {
        *value = code.append_block_param(step, if i <= sizes.len() { pointer } else { F64 });
    }
    code.switch_to_block(step);

    let places = sizes.iter().zip(&carried[1..]);
    let inputs = places.flat_map(|(&size, &at)| (0..size).map(move |i| (at, i))).collect();
    let mut slots = vec![None; program.listing().slots()];
    slots.iter_mut().zip(&carried[1 + sizes.len()..]).for_each(|(slot, &x)| *slot = Some(x));
    let mut emitter =
        Emitter { code, pointer, program, inputs, slots, out, table, constants: Vec::new() };
    program.instructions.iter().for_each(|instruction| emitter.instruction(instruction));

    let Emitter { mut code, slots, constants, .. } = emitter;
    let strides = sizes.iter().enumerate().map(|(k, size)| (k.min(1) * size * NUMBER) as i64);
    for (value, stride) in carried.iter_mut().zip([-1].into_iter().chain(strides)) {
        let stride = code.ins().iconst(pointer, stride);
        *value = code.ins().iadd(*value, stride);
    }
    carried.truncate(1 + sizes.len());
    carried.extend(slots[program.inputs..][..state].iter().flatten());
    code.ins().brif(carried[0], step, &passed(&carried), end, &[]);
    code.switch_to_block(end);
    code.ins().return_(&[]);
    code.seal_all_blocks();
    code.finalize(target);
    constants
}

fn passed(values: &[Value]) -> Vec<BlockArg> {
    values.iter().copied().map(BlockArg::Value).collect()
}

struct Emitter<'a> {
    code: FunctionBuilder<'a>,
    pointer: Type,
    program: &'a Program,
    /// For each input, its argument's address and its place there.
    inputs: Vec<(Value, usize)>,
    /// What each slot now holds. An input is loaded where it is read.
    slots: Vec<Option<Value>>,
    out: Value,
    /// The address of the `constants`. A load is part of the instruction that uses it, and so is free.
    table: Value,
    constants: Vec<f64>,
}

impl Emitter<'_> {
    fn instruction(&mut self, instruction: &Instruction) {
        let (to, value) = match instruction {
            Instruction::Sum(sum) => (sum.to, self.sum(sum)),
            Instruction::Rows { to, columns } => return self.rows(to, columns),
            Instruction::Unary { to, op, a } => (*to, self.unary(op, *a)),
            Instruction::Binary { to, op, a, b } => (*to, self.binary(op, *a, *b)),
            &Instruction::SinCos { sin, cos, a } => {
                let room = StackSlotData::new(StackSlotKind::ExplicitSlot, NUMBER as u32, 3);
                let (room, a) = (self.code.create_sized_stack_slot(room), self.read(a));
                let address = self.code.ins().stack_addr(self.pointer, room, 0);
                let sine = self.call(sin_cos as *const (), address, &[a]);
                self.write(sin, sine);
                (cos, self.load(address, 0))
            }
            &Instruction::Take { to, table, a } => {
                let (entries, a) =
                    (self.address(&self.program.tables[table as usize]), self.read(a));
                (to, self.call(take as *const (), entries, &[a]))
            }
            &Instruction::Select { to, condition, a, b } => {
                let [condition, a, b] = [condition, a, b].map(|slot| self.read(slot));
                let zero = self.constant(0.0);
                (to, self.choose(FloatCC::NotEqual, [condition, zero], [a, b]))
            }
        };
        self.write(to, value);
    }

    /// Factors of ±1 and a constant of −0 are left out, which changes no bit.
    fn sum(&mut self, sum: &Sum) -> Value {
        let is_nothing = sum.constant.to_bits() == (-0f64).to_bits();
        let mut total = (!is_nothing).then(|| self.constant(sum.constant));
        let linear = sum.linear.iter().map(|&(factor, a)| (factor, vec![a]));
        let products = sum.products.iter().map(|&(factor, a, b)| (factor, vec![a, b]));
        let triples = sum.triples.iter().map(|(factor, all)| (*factor, all.to_vec()));
        for (factor, operands) in linear.chain(products).chain(triples) {
            let subtracts = factor == -1.0 && total.is_some();
            let mut term = self.read(operands[0]);
            for &operand in &operands[1..] {
                let operand = self.read(operand);
                term = self.code.ins().fmul(term, operand);
            }
            if factor != 1.0 && !subtracts {
                let factor = self.constant(factor);
                term = self.code.ins().fmul(term, factor);
            }
            total = Some(match total {
                Some(total) if subtracts => self.code.ins().fsub(total, term),
                Some(total) => self.code.ins().fadd(total, term),
                None => term,
            });
        }
        total.unwrap_or_else(|| self.constant(sum.constant))
    }

    /// The rows go in pairs, the widest vectors that Cranelift has.
    fn rows(&mut self, to: &[Slot; ROWS], columns: &[Column]) {
        let zero = self.constant(0.0);
        let mut totals = [self.code.ins().splat(F64X2, zero); ROWS / 2];
        for (factors, a) in columns {
            let a = self.read(*a);
            let a = self.code.ins().splat(F64X2, a);
            for (total, pair) in totals.iter_mut().zip(factors.chunks(2)) {
                let place = (self.constants.len() * NUMBER) as i32;
                self.constants.extend(pair);
                let pair = self.code.ins().load(F64X2, UNALIGNED, self.table, place);
                let term = self.code.ins().fmul(a, pair);
                *total = self.code.ins().fadd(*total, term);
            }
        }
        for (row, &to) in to.iter().enumerate() {
            let total = self.code.ins().extractlane(totals[row / 2], row as u8 % 2);
            self.write(to, total);
        }
    }

    fn unary(&mut self, op: &Unary, a: Slot) -> Value {
        let a = self.read(a);
        match op {
            Unary::Abs => self.code.ins().fabs(a),
            Unary::Sqrt => self.code.ins().sqrt(a),
            _ => {
                let op = self.address(op);
                self.call(unary as *const (), op, &[a])
            }
        }
    }

    fn binary(&mut self, op: &Binary, a: Slot, b: Slot) -> Value {
        let [a, b] = [a, b].map(|slot| self.read(slot));
        let relation = match op {
            Binary::Div => return self.code.ins().fdiv(a, b),
            Binary::Min | Binary::Less => FloatCC::LessThan,
            Binary::Max => FloatCC::GreaterThan,
            Binary::LessOrEqual => FloatCC::LessThanOrEqual,
            Binary::Equal => FloatCC::Equal,
            _ => {
                let op = self.address(op);
                return self.call(binary as *const (), op, &[a, b]);
            }
        };
        let choices = match op {
            Binary::Min | Binary::Max => [a, self.choose(FloatCC::Unordered, [a, a], [a, b])],
            _ => [1.0, 0.0].map(|truth| self.constant(truth)),
        };
        self.choose(relation, [a, b], choices)
    }

    fn choose(&mut self, relation: FloatCC, [a, b]: [Value; 2], [yes, no]: [Value; 2]) -> Value {
        let holds = self.code.ins().fcmp(relation, a, b);
        self.code.ins().select(holds, yes, no)
    }

    /// Calls one of the functions at the end of this file.
    fn call(&mut self, callee: *const (), first: Value, numbers: &[Value]) -> Value {
        let mut signature = Signature::new(self.code.func.signature.call_conv);
        signature.params.push(AbiParam::new(self.pointer));
        signature.params.extend(numbers.iter().map(|_| AbiParam::new(F64)));
        signature.returns.push(AbiParam::new(F64));
        let signature = self.code.import_signature(signature);
        let callee = self.code.ins().iconst(self.pointer, callee.expose_provenance() as i64);
        let call = self.code.ins().call_indirect(signature, callee, &[&[first], numbers].concat());
        self.code.inst_results(call)[0]
    }

    fn address<T>(&mut self, of: &T) -> Value {
        self.code.ins().iconst(self.pointer, ptr::from_ref(of).expose_provenance() as i64)
    }

    fn constant(&mut self, value: f64) -> Value {
        self.constants.push(value);
        self.load(self.table, self.constants.len() - 1)
    }

    fn load(&mut self, address: Value, place: usize) -> Value {
        self.code.ins().load(F64, TRUSTED, address, (place * NUMBER) as i32)
    }

    fn read(&mut self, slot: Slot) -> Value {
        self.slots[slot as usize].unwrap_or_else(|| {
            let (address, place) = self.inputs[slot as usize];
            self.load(address, place)
        })
    }

    fn write(&mut self, slot: Slot, value: Value) {
        self.slots[slot as usize] = Some(value);
        let output = (slot as usize).wrapping_sub(self.program.inputs);
        if output < self.program.outputs {
            self.code.ins().store(TRUSTED, value, self.out, (output * NUMBER) as i32);
        }
    }
}

extern "C" fn unary(op: &Unary, a: f64) -> f64 {
    op.apply(a)
}

extern "C" fn binary(op: &Binary, a: f64, b: f64) -> f64 {
    op.apply(a, b)
}

extern "C" fn take(entries: &Entries, place: f64) -> f64 {
    entries.at(place)
}

extern "C" fn sin_cos(cos: &mut std::mem::MaybeUninit<f64>, a: f64) -> f64 {
    let values = a.sin_cos();
    cos.write(values.1);
    values.0
}
