//! A finished trace: its evaluation and its saved form.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Expr;
use super::batch::{Batch, Layout, Workspace};
use super::graph::{self, MAX_OPERATIONS, Recording};
use super::node::{Binary, Entries, Id, Node};
use super::program::Program;
use super::{TraceError, c99, point};
use crate::save::{Format, SaveError};

const FORMAT: Format = Format { kind: "traced-function", version: 1 };

/// A recorded function from several vectors to one. Clones share their storage.
#[derive(Clone)]
pub struct Function(Arc<(Definition, OnceLock<Program>)>);

/// What is saved. The first nodes are the entries of the arguments, in order.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Definition {
    pub arguments: Vec<usize>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Id>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<Entries>,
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
        let (mut nodes, outputs) = graph::with(|graph| graph.extract(&symbols.concat(), &outputs))?;
        let tables = graph::with(|graph| graph.extract_tables(&mut nodes));
        Ok(Self::new(Definition { arguments: sizes.to_vec(), nodes, outputs, tables }))
    }

    fn new(definition: Definition) -> Self {
        Self(Arc::new((definition, OnceLock::new())))
    }

    #[inline]
    pub(super) fn definition(&self) -> &Definition {
        &self.0.0
    }

    /// It is compiled on first use, since most functions are only called by other traces.
    #[inline]
    pub(super) fn program(&self) -> &Program {
        let Definition { arguments, nodes, outputs, tables } = self.definition();
        self.0.1.get_or_init(|| Program::new(arguments.iter().sum(), nodes, outputs, tables))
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
        self.program().operations
    }

    /// The time of an evaluation at a single point, in operations of compiled code.
    pub fn point_cost(&self) -> usize {
        let program = self.program();
        program.loops().map_or(super::loops::unrolled_cost(program.operations), |loops| loops.cost)
    }

    /// Applies this to symbols or constants, as part of the function that is being traced.
    pub fn call(&self, arguments: &[&[Expr]]) -> Vec<Expr> {
        self.call_with(arguments, |_, value| value)
    }

    /// A call in which `visit` sees the value of each operation, and may give another.
    pub(super) fn call_with(
        &self,
        arguments: &[&[Expr]],
        mut visit: impl FnMut(usize, Expr) -> Expr,
    ) -> Vec<Expr> {
        let Definition { arguments: sizes, nodes, outputs, tables } = self.definition();
        let given: Vec<_> = arguments.iter().map(|argument| argument.len()).collect();
        if given != *sizes {
            let cause = format!("arguments of lengths {given:?} where {sizes:?} are needed");
            return graph::misuse(cause, outputs.len());
        }
        let mut values = arguments.concat();
        for node in &nodes[values.len()..] {
            let at = |id: Id| values[id as usize];
            let value = match *node {
                Node::Input(id) => at(id),
                Node::Constant(value) => value.get().into(),
                Node::Scale(factor, a) => factor.get() * at(a),
                Node::Add(a, b) => at(a) + at(b),
                Node::Mul(a, b) => at(a) * at(b),
                Node::Unary(op, a) => at(a).unary(op),
                // A division that was recorded with a constant divisor is meant to be exact.
                Node::Binary(Binary::Div, a, b) => match nodes[b as usize] {
                    Node::Constant(_) => at(a).quotient(at(b)),
                    _ => at(a) / at(b),
                },
                Node::Binary(Binary::Pow, a, b) => at(a).powf(at(b)),
                Node::Binary(op, a, b) => at(a).binary(op, at(b)),
                Node::Select(condition, a, b) => at(condition).select(at(a), at(b)),
                Node::Take(table, a) => at(a).look_up(&tables[table as usize]),
            };
            values.push(visit(values.len(), value));
        }
        outputs.iter().map(|&id| values[id as usize]).collect()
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
    #[inline]
    pub fn eval(&self, workspace: &mut Workspace, arguments: &[&[f64]], out: &mut [f64]) {
        self.eval_block(workspace, 1, arguments, out);
    }

    /// Evaluates `count` samples in SIMD lanes. Entry `i` of sample `s` is at `i * count + s`, in
    /// the arguments and in `out`. An argument that holds a single point is shared by all samples.
    ///
    /// # Panics
    /// If a slice has the wrong length.
    #[inline]
    pub fn eval_block(
        &self,
        workspace: &mut Workspace,
        count: usize,
        arguments: &[&[f64]],
        out: &mut [f64],
    ) {
        self.run(workspace, [count, 1], Layout::Components, arguments, out);
    }

    /// Like [`eval_block`](Self::eval_block), with the entries of each sample next to each other.
    pub fn eval_rows(
        &self,
        workspace: &mut Workspace,
        count: usize,
        arguments: &[&[f64]],
        out: &mut [f64],
    ) {
        self.run(workspace, [count, 1], Layout::Rows, arguments, out);
    }

    /// Applies this `steps` times to `count` samples, feeding each result back as the first argument.
    ///
    /// Blocks are laid out as for [`eval_block`](Self::eval_block). The first argument is the start,
    /// and each other holds a block or a shared point for every step.
    ///
    /// # Panics
    /// If a slice has the wrong length, there are no steps, or the result cannot be fed back.
    pub fn iterate(
        &self,
        workspace: &mut Workspace,
        count: usize,
        steps: usize,
        arguments: &[&[f64]],
        out: &mut [f64],
    ) {
        let feeds_back = self.arguments().first() == Some(&self.outputs());
        assert!(steps > 0 && feeds_back, "{self:?} cannot be applied {steps} times");
        self.run(workspace, [count, steps], Layout::Components, arguments, out);
    }

    /// Compiles this for single points now, and not in the middle of a loop that cannot wait.
    /// Returns false if that would gain nothing, or the system grants no executable memory.
    #[cfg(feature = "jit")]
    pub fn compile(&self) -> bool {
        super::native::compile(self.program(), self.arguments())
    }

    /// Says that so many evaluations at single points will follow. If they repay compiling, none of
    /// them is then interpreted.
    #[cfg_attr(not(feature = "jit"), allow(unused_variables))]
    pub fn expect_points(&self, count: usize) {
        #[cfg(feature = "jit")]
        super::native::count(self.program(), self.arguments(), count);
    }

    #[inline]
    fn run(
        &self,
        workspace: &mut Workspace,
        [count, steps]: [usize; 2],
        layout: Layout,
        arguments: &[&[f64]],
        out: &mut [f64],
    ) {
        #[cfg(feature = "jit")]
        if count == 1 && super::native::run(self.program(), self.arguments(), arguments, steps, out)
        {
            return;
        }
        self.interpret(workspace, [count, steps], layout, arguments, out);
    }

    fn interpret(
        &self,
        workspace: &mut Workspace,
        [count, steps]: [usize; 2],
        layout: Layout,
        arguments: &[&[f64]],
        out: &mut [f64],
    ) {
        let sizes = self.arguments();
        let holds_all = |data: &[f64], size: usize| size.checked_mul(count) == Some(data.len());
        let fits = |(argument, (data, &size)): (usize, (&&[f64], &usize))| {
            let size = if argument == 0 { size } else { size.saturating_mul(steps) };
            data.len() == size || holds_all(data, size)
        };
        assert!(
            arguments.len() == sizes.len()
                && arguments.iter().zip(sizes).enumerate().all(fits)
                && holds_all(out, self.outputs()),
            "the slices do not hold {count} samples of {self:?}"
        );
        let (program, batch) = (self.program(), Batch { count, steps, layout, sizes, arguments });
        match count {
            0 => {}
            1 => point::run(program, batch, workspace, out),
            _ => batch.run(&program.listing(), workspace, out),
        }
    }

    /// C99 source for `static void name(const double *arg0, ..., double *out)`. `out` must not
    /// overlap an argument. It does not compile under `-ffast-math`, or with a narrow `double`.
    pub fn to_c(&self, name: &str) -> Result<String, TraceError> {
        c99::source(self.program(), self.arguments(), name)
    }
}

#[allow(clippy::needless_question_mark, reason = "the macro converts errors for other crates")]
impl Function {
    crate::saved!(FORMAT, SaveError);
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
            if let Node::Take(table, _) = node
                && self.tables.get(table as usize).is_none_or(|entries| entries.0.is_empty())
            {
                return Err("it lacks a table that it reads");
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
        Ok(Self::new(definition))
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
