//! A finished trace: its structure, its evaluation, and its saved form.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::block::{self, Batch, Layout};
use super::expr::Expr;
use super::graph::{self, Cone, MAX_OPERATIONS, Recording};
use super::node::{Binary, Id, Node};
use super::program::Program;
use super::{TraceError, c99, point};
use crate::simd::{self, Aligned};

/// A recorded function from several vectors to one. Clones share their storage.
#[derive(Clone)]
pub struct Function(Arc<(Definition, Program)>);

/// What is saved. The first nodes are the entries of the arguments, in order.
#[derive(PartialEq, Serialize, Deserialize)]
struct Definition {
    arguments: Vec<usize>,
    nodes: Vec<Node>,
    outputs: Vec<Id>,
}

/// Scratch memory for evaluation. It grows on first use, and serves any function.
#[derive(Debug, Clone, Default)]
pub struct Workspace {
    places: Vec<usize>,
    numbers: Aligned<f64>,
}

impl Workspace {
    /// Room for `registers` of `width` numbers.
    #[inline]
    fn with_room(&mut self, registers: usize, width: usize) -> (&mut [usize], &mut [f64]) {
        if self.places.len() < registers {
            self.places.resize(registers, 0);
        }
        self.numbers.resize(registers * width);
        (&mut self.places[..registers], &mut self.numbers)
    }
}

impl Function {
    /// Records `body`, which receives a slice of symbols for each of the argument `sizes`.
    pub fn trace<const N: usize, Outputs: IntoIterator<Item = Expr>>(
        sizes: [usize; N],
        body: impl FnOnce([&[Expr]; N]) -> Outputs,
    ) -> Result<Self, TraceError> {
        Self::try_trace(&sizes, |all| {
            Ok(body(std::array::from_fn(|i| all[i])).into_iter().collect())
        })
    }

    /// Like [`trace`](Self::trace), for a body that can fail, or any number of arguments.
    pub fn try_trace<E: From<TraceError>>(
        sizes: &[usize],
        body: impl FnOnce(&[&[Expr]]) -> Result<Vec<Expr>, E>,
    ) -> Result<Self, E> {
        total(sizes).filter(|&inputs| inputs <= MAX_OPERATIONS).ok_or(TraceError::TooLarge)?;
        let _recording = Recording::start();
        let symbols: Vec<_> = sizes.iter().map(|&size| graph::inputs(size)).collect();
        let outputs = body(&symbols.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        let (nodes, outputs) = graph::with(|graph| graph.extract(&symbols.concat(), &outputs))?;
        Ok(Self::compile(Definition { arguments: sizes.to_vec(), nodes, outputs }))
    }

    fn compile(definition: Definition) -> Self {
        let program = Program::new(&definition.arguments, &definition.nodes, &definition.outputs);
        Self(Arc::new((definition, program)))
    }

    #[inline]
    fn definition(&self) -> &Definition {
        &self.0.0
    }

    #[inline]
    fn program(&self) -> &Program {
        &self.0.1
    }

    /// The length of each argument.
    #[inline]
    pub fn arguments(&self) -> &[usize] {
        &self.definition().arguments
    }

    /// The length of the result.
    #[inline]
    pub fn outputs(&self) -> usize {
        self.definition().outputs.len()
    }

    /// Roughly the floating-point operations in one evaluation.
    pub fn operations(&self) -> usize {
        self.program().operations()
    }

    /// Applies this to symbols or constants, as part of the function that is being traced.
    pub fn call(&self, arguments: &[&[Expr]]) -> Vec<Expr> {
        let Definition { arguments: sizes, nodes, outputs } = self.definition();
        let given: Vec<_> = arguments.iter().map(|argument| argument.len()).collect();
        if given != *sizes {
            let cause = format!("arguments of lengths {given:?} where {sizes:?} are needed");
            return graph::misuse(cause, outputs.len());
        }
        let mut values = arguments.concat();
        for node in &nodes[values.len()..] {
            let at = |id: Id| values[id as usize];
            values.push(match *node {
                Node::Input(id) => at(id),
                Node::Constant(value) => value.get().into(),
                Node::Scale(factor, a) => factor.get() * at(a),
                Node::Add(a, b) => at(a) + at(b),
                Node::Mul(a, b) => at(a) * at(b),
                Node::Unary(op, a) => at(a).unary(op),
                Node::Binary(Binary::Div, a, b) => at(a) / at(b),
                Node::Binary(Binary::Pow, a, b) => at(a).powf(at(b)),
                Node::Binary(op, a, b) => at(a).binary(op, at(b)),
                Node::Select(condition, a, b) => at(condition).select(at(a), at(b)),
            });
        }
        outputs.iter().map(|&id| values[id as usize]).collect()
    }

    /// The degree of the outputs as polynomials in one argument, whatever their coefficients are:
    /// 0 if they ignore it, 1 if they are affine in it, `None` if they are not written as polynomials.
    pub fn degree(&self, argument: usize) -> Option<u32> {
        let Definition { nodes, outputs, .. } = self.definition();
        let entries = self.entries(argument);
        let mut degrees: Vec<Option<u32>> = Vec::with_capacity(nodes.len());
        for node in nodes {
            let of = |id: Id| degrees[id as usize];
            let larger = |a, b| Some(of(a)?.max(of(b)?));
            degrees.push(match *node {
                Node::Input(id) => Some(entries.contains(&(id as usize)).into()),
                Node::Scale(_, a) => of(a),
                Node::Add(a, b) => larger(a, b),
                Node::Mul(a, b) => of(a).zip(of(b)).and_then(|(a, b)| a.checked_add(b)),
                Node::Binary(Binary::Div, a, b) if of(b) == Some(0) => of(a),
                Node::Select(condition, a, b) if of(condition) == Some(0) => larger(a, b),
                _ => node.operands().all(|operand| of(operand) == Some(0)).then_some(0),
            });
        }
        outputs.iter().try_fold(0, |most, &id| Some(degrees[id as usize]?.max(most)))
    }

    /// For each output, the entries of one argument that it depends on, in increasing order.
    pub fn dependencies(&self, argument: usize) -> Vec<Vec<usize>> {
        let Definition { nodes, outputs, .. } = self.definition();
        let (entries, mut cone) = (self.entries(argument), Cone::new(nodes));
        let read_by = |&output: &Id| {
            let ids = cone.of(&[output]).into_iter().map(|id| id as usize);
            let mut read: Vec<_> =
                ids.filter(|id| entries.contains(id)).map(|id| id - entries.start).collect();
            read.sort_unstable();
            read
        };
        outputs.iter().map(read_by).collect()
    }

    /// For each output, its value if it is a constant.
    pub fn constants(&self) -> Vec<Option<f64>> {
        let Definition { nodes, outputs, .. } = self.definition();
        let constant = |&id: &Id| match nodes[id as usize] {
            Node::Constant(value) => Some(value.get()),
            _ => None,
        };
        outputs.iter().map(constant).collect()
    }

    /// The nodes that are an argument's entries. There are none past the last argument.
    fn entries(&self, argument: usize) -> std::ops::Range<usize> {
        let before = |count: usize| self.arguments().iter().take(count).sum();
        before(argument)..before(argument.saturating_add(1))
    }

    /// The value at one point, in a new vector. Panics as [`eval`](Self::eval) does.
    pub fn at(&self, arguments: &[&[f64]]) -> Vec<f64> {
        let mut out = vec![0.0; self.outputs()];
        self.eval(&mut Workspace::default(), arguments, &mut out);
        out
    }

    /// Writes the value at one point into `out`.
    ///
    /// # Panics
    /// If a slice has the wrong length.
    pub fn eval(&self, workspace: &mut Workspace, arguments: &[&[f64]], out: &mut [f64]) {
        self.assert_lengths(1, arguments, out);
        point::run(
            self.program(),
            workspace.with_room(self.program().registers, 1).1,
            arguments,
            out,
        );
    }

    /// Evaluates `count` samples in SIMD lanes. Entry `i` of sample `s` is at `i * count + s`, in
    /// the arguments and in `out`. An argument that holds a single point is shared by all samples.
    ///
    /// # Panics
    /// If a slice has the wrong length.
    pub fn eval_block(
        &self,
        workspace: &mut Workspace,
        count: usize,
        arguments: &[&[f64]],
        out: &mut [f64],
    ) {
        self.eval_many(workspace, count, Layout::Components, arguments, out);
    }

    /// Like [`eval_block`](Self::eval_block), with the entries of each sample next to each other.
    pub fn eval_rows(
        &self,
        workspace: &mut Workspace,
        count: usize,
        arguments: &[&[f64]],
        out: &mut [f64],
    ) {
        self.eval_many(workspace, count, Layout::Rows, arguments, out);
    }

    fn eval_many(
        &self,
        workspace: &mut Workspace,
        count: usize,
        layout: Layout,
        arguments: &[&[f64]],
        out: &mut [f64],
    ) {
        if count == 1 {
            return self.eval(workspace, arguments, out);
        }
        self.assert_lengths(count, arguments, out);
        let (program, sizes, outputs) = (self.program(), self.arguments(), self.outputs());
        let registers = workspace.with_room(program.registers, block::strip(program));
        let batch = Batch { count, layout, sizes, arguments, outputs, out };
        simd::dispatch!(|simd| block::run(simd, program, registers, batch));
    }

    #[inline]
    fn assert_lengths(&self, count: usize, arguments: &[&[f64]], out: &[f64]) {
        let sizes = self.arguments();
        let holds_all = |data: &[f64], size: usize| size.checked_mul(count) == Some(data.len());
        let fits = |(data, &size): (&&[f64], &usize)| data.len() == size || holds_all(data, size);
        assert!(
            arguments.len() == sizes.len()
                && arguments.iter().zip(sizes).all(fits)
                && holds_all(out, self.outputs()),
            "the slices do not hold {count} samples of {self:?}"
        );
    }

    /// C99 source for `static void name(const double *arg0, ..., double *out)`. It needs `<math.h>`,
    /// and `out` must not overlap an argument.
    pub fn to_c(&self, name: &str) -> Result<String, TraceError> {
        c99::source(self.program(), self.arguments().len(), name)
    }
}

fn total(sizes: &[usize]) -> Option<usize> {
    sizes.iter().try_fold(0usize, |sum, &size| sum.checked_add(size))
}

impl Definition {
    fn validate(&self) -> Result<(), &'static str> {
        let count = self.nodes.len();
        let inputs = total(&self.arguments).filter(|&inputs| inputs <= count);
        let inputs = inputs.ok_or("it has fewer nodes than inputs")?;
        if count > MAX_OPERATIONS {
            return Err("it has too many nodes");
        }
        for (id, &node) in (0..).zip(&self.nodes) {
            let in_place = match node {
                Node::Input(own) => own == id && (id as usize) < inputs,
                _ => id as usize >= inputs && node.operands().all(|operand| operand < id),
            };
            if !in_place {
                return Err("its nodes are out of order");
            }
        }
        match self.outputs.iter().all(|&id| (id as usize) < count) {
            true => Ok(()),
            false => Err("an output is not one of its nodes"),
        }
    }
}

impl Serialize for Function {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.definition().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Function {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let definition = Definition::deserialize(deserializer)?;
        definition.validate().map_err(|why| serde::de::Error::custom(TraceError::Damaged(why)))?;
        Ok(Self::compile(definition))
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.definition() == other.definition()
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({:?} -> {})", self.arguments(), self.outputs())
    }
}
