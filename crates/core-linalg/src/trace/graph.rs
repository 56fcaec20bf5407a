//! The graph that a thread records into while it traces.
//!
//! It is ambient so that [`Expr`] can be `Copy` and free of lifetimes. Nested traces share it, and
//! the outermost one clears it. A symbol carries the epoch of its graph, so one that is kept past
//! its trace, or sent to another thread, is recognised.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use super::node::{Bits, Entries, Id, Node};
use super::symbol::{Expr, Value};
use super::{HashMap, TraceError};
use crate::memory;

/// The most operations that a trace may record, derivatives included: about 1 GB of memory.
pub const MAX_OPERATIONS: usize = 1 << 24;

/// The memory that an operation takes while it is recorded and compiled, its symbol included.
const BYTES_PER_OPERATION: f64 = 128.0;

/// No graph has this epoch. Arithmetic on a stray symbol gives another, and the trace then fails.
const STRAY: Expr = Expr(Value::Symbol { epoch: u64::MAX, id: 0 });

#[derive(Default)]
pub(super) struct Graph {
    /// Zero when nothing is being traced.
    epoch: u64,
    nodes: Vec<Node>,
    /// For each node, the first one whose newest operand it is, or else zero. Most have no second, so
    /// this spares most look-ups in `known`, which in a large graph miss the cache.
    heirs: Vec<Id>,
    /// The nodes that are not heirs.
    known: HashMap<Node, Id>,
    /// Each table's number.
    tables: HashMap<Entries, u32>,
    /// The number of nodes for which memory has been granted.
    room: usize,
    fault: Option<TraceError>,
}

thread_local! {
    static GRAPH: RefCell<Graph> = RefCell::default();
}

pub(super) fn with<T>(job: impl FnOnce(&mut Graph) -> T) -> T {
    GRAPH.with_borrow_mut(job)
}

/// Records the node that `make` builds on these operands, unless the graph has it already.
pub(super) fn record<const N: usize>(
    operands: [Expr; N],
    make: impl FnOnce([Id; N]) -> Node,
) -> Expr {
    with(|graph| {
        let mut ids = [0; N];
        for (id, operand) in ids.iter_mut().zip(operands) {
            *id = graph.place(operand)?;
        }
        graph.intern(make(ids)).map(|id| graph.expr(id))
    })
    .unwrap_or(STRAY)
}

/// The error, if any, that this thread's trace already has and will end with.
pub fn status() -> Result<(), TraceError> {
    with(|graph| graph.fault.clone().map_or(Ok(()), Err))
}

/// New independent variables.
pub(super) fn inputs(count: usize) -> Vec<Expr> {
    with(|graph| (0..count).map(|_| graph.input()).collect())
}

/// Makes the current trace fail, and returns `count` placeholders for the results.
pub(super) fn misuse(cause: String, count: usize) -> Vec<Expr> {
    with(|graph| {
        if graph.epoch != 0 {
            graph.fault.get_or_insert(TraceError::Misuse(cause));
        }
    });
    vec![STRAY; count]
}

impl Graph {
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn expr(&self, id: Id) -> Expr {
        match self.nodes[id as usize] {
            Node::Constant(value) => value.get().into(),
            _ => Expr(Value::Symbol { epoch: self.epoch, id }),
        }
    }

    /// The place of a symbol of this graph.
    pub fn id(&self, expr: Expr) -> Option<Id> {
        match expr.0 {
            Value::Symbol { epoch, id } if epoch == self.epoch => Some(id),
            _ => None,
        }
    }

    /// The number of the table with these entries.
    pub fn table(&mut self, entries: &Entries) -> u32 {
        let next = self.tables.len() as u32;
        if self.has_room() { *self.tables.entry(entries.clone()).or_insert(next) } else { next }
    }

    /// The tables that `nodes` read, which then know them by their places in the result.
    pub fn extract_tables(&self, nodes: &mut [Node]) -> Vec<Entries> {
        let all: HashMap<_, _> = self.tables.iter().map(|(entries, old)| (*old, entries)).collect();
        let (mut read, mut new) = (Vec::new(), HashMap::default());
        for node in nodes {
            if let Node::Take(table, _) = node {
                *table = *new.entry(*table).or_insert_with(|| {
                    read.push(all[table].clone());
                    read.len() as u32 - 1
                });
            }
        }
        read
    }

    /// Like `id`, but gives a constant a place too.
    fn place(&mut self, expr: Expr) -> Option<Id> {
        match expr.0 {
            Value::Constant(value) => self.intern(Node::Constant(Bits::of(value))),
            Value::Symbol { .. } => self.id(expr),
        }
    }

    fn intern(&mut self, node: Node) -> Option<Id> {
        let (has_room, next) = (self.has_room(), self.nodes.len() as Id);
        let id = match node.operands().max().map(|newest| &mut self.heirs[newest as usize]) {
            Some(&mut heir) if heir != 0 && self.nodes[heir as usize] == node => heir,
            _ if !has_room => return self.known.get(&node).copied(),
            Some(heir @ 0) => {
                *heir = next;
                next
            }
            _ => *self.known.entry(node).or_insert(next),
        };
        if id == next {
            self.push(node);
        }
        Some(id)
    }

    fn input(&mut self) -> Expr {
        let id = self.nodes.len() as Id;
        if !self.has_room() {
            return STRAY;
        }
        self.push(Node::Input(id));
        self.expr(id)
    }

    fn push(&mut self, node: Node) {
        self.nodes.push(node);
        self.heirs.push(0);
    }

    fn has_room(&mut self) -> bool {
        self.nodes.len() < self.room || self.grow()
    }

    #[cold]
    fn grow(&mut self) -> bool {
        if self.epoch == 0 || self.fault.is_some() {
            return false;
        }
        let doubled = (2 * self.room).max(1);
        if doubled > MAX_OPERATIONS {
            self.fault = Some(TraceError::TooLarge);
        } else if memory::has_room(BYTES_PER_OPERATION * doubled as f64) {
            self.room = doubled;
        } else {
            self.fault = Some(TraceError::OutOfMemory);
        }
        self.fault.is_none()
    }

    /// The inputs, then the nodes that the outputs need, renumbered; and the outputs' new places.
    pub fn extract(
        &mut self,
        inputs: &[Expr],
        outputs: &[Expr],
    ) -> Result<(Vec<Node>, Vec<Id>), TraceError> {
        let mut places = |exprs: &[Expr]| -> Option<Vec<Id>> {
            exprs.iter().map(|&expr| self.place(expr)).collect()
        };
        let ends = places(inputs).zip(places(outputs));
        if let Some(fault) = self.fault.clone() {
            return Err(fault);
        }
        let (inputs, outputs) = ends.ok_or(TraceError::ForeignSymbol)?;

        let mut is_needed = vec![false; self.nodes.len()];
        outputs.iter().for_each(|&id| is_needed[id as usize] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if is_needed[id] {
                node.operands().for_each(|operand| is_needed[operand as usize] = true);
            }
        }
        let needed = (0..self.nodes.len() as Id).filter(|&id| is_needed[id as usize]);
        let mut new = vec![None; self.nodes.len()];
        let mut nodes = Vec::with_capacity(inputs.len() + needed.clone().count());
        for (rank, id) in inputs.iter().copied().chain(needed).enumerate() {
            let node = self.nodes[id as usize];
            if new[id as usize].is_some() {
                continue;
            }
            if rank >= inputs.len() && matches!(node, Node::Input(_)) {
                return Err(TraceError::ForeignSymbol);
            }
            new[id as usize] = Some(nodes.len() as Id);
            nodes.push(node.renumbered(|old| new[old as usize].expect("operands come first")));
        }
        Ok((nodes, outputs.iter().filter_map(|&id| new[id as usize]).collect()))
    }
}

/// Keeps this thread's graph open, and clears it at the end of the outermost trace.
pub(super) struct Recording {
    outermost: bool,
}

impl Recording {
    pub fn start() -> Self {
        static EPOCHS: AtomicU64 = AtomicU64::new(1);
        with(|graph| {
            let outermost = graph.epoch == 0;
            if outermost {
                graph.epoch = EPOCHS.fetch_add(1, Ordering::Relaxed);
            }
            Self { outermost }
        })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if self.outermost {
            with(|graph| *graph = Graph::default());
        }
    }
}

/// Finds the nodes that given ones depend on, in time proportional to their number.
pub(super) struct Cone<'a> {
    nodes: &'a [Node],
    seen: Vec<bool>,
}

impl<'a> Cone<'a> {
    pub fn new(nodes: &'a [Node]) -> Self {
        Self { nodes, seen: vec![false; nodes.len()] }
    }

    /// The roots and all their ancestors, in no order.
    pub fn of(&mut self, roots: &[Id]) -> Vec<Id> {
        let (mut found, mut pending) = (Vec::new(), roots.to_vec());
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut self.seen[id as usize], true) {
                found.push(id);
                pending.extend(self.nodes[id as usize].operands());
            }
        }
        found.iter().for_each(|&id| self.seen[id as usize] = false);
        found
    }
}
