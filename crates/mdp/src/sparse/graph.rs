//! Directed graphs: reversal, search and strong components.

use std::ops::Range;

use core_linalg::progress::Cancelled;

/// The edges out of each node.
#[derive(Clone, Debug)]
pub(crate) struct Graph {
    pub offsets: Vec<u32>,
    pub targets: Vec<u32>,
}

const UNSEEN: u32 = u32::MAX;

impl Graph {
    /// The graph in which `edges(node, add)` calls `add` with each target. Repeats and loops go.
    pub fn new(nodes: usize, mut edges: impl FnMut(usize, &mut Targets)) -> Self {
        let mut targets = Targets { node: 0, last_source: vec![UNSEEN; nodes], all: vec![] };
        let mut offsets = Vec::with_capacity(nodes + 1);
        offsets.push(0);
        for node in 0..nodes {
            (targets.node, targets.last_source[node]) = (node as u32, node as u32);
            edges(node, &mut targets);
            offsets.push(targets.all.len() as u32);
        }
        Self { offsets, targets: targets.all }
    }

    pub fn nodes(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    pub fn targets(&self, node: usize) -> &[u32] {
        &self.targets[self.offsets[node] as usize..self.offsets[node + 1] as usize]
    }

    pub fn reversed(&self) -> Self {
        self.reversed_onto(self.nodes())
    }

    /// The reverse of a graph whose targets are another set, of this many nodes.
    pub fn reversed_onto(&self, nodes: usize) -> Self {
        let mut offsets = vec![0u32; nodes + 2];
        let edges = &self.targets[..self.offsets[self.nodes()] as usize];
        edges.iter().for_each(|&target| offsets[target as usize + 2] += 1);
        (2..nodes + 2).for_each(|node| offsets[node] += offsets[node - 1]);
        offsets.pop();
        let mut targets = vec![0; edges.len()];
        for node in 0..self.nodes() {
            for &target in self.targets(node) {
                let place = &mut offsets[target as usize + 1];
                targets[*place as usize] = node as u32;
                *place += 1;
            }
        }
        Self { offsets, targets }
    }

    /// Appends to `order`, breadth first, the nodes not yet `seen` that `sources` reach.
    pub fn explore(
        &self,
        sources: impl IntoIterator<Item = usize>,
        seen: &mut [bool],
        order: &mut Vec<u32>,
    ) {
        let mut done = order.len();
        let mut visit = |node: usize, order: &mut Vec<u32>| {
            if !std::mem::replace(&mut seen[node], true) {
                order.push(node as u32);
            }
        };
        sources.into_iter().for_each(|node| visit(node, order));
        while let Some(&node) = order.get(done) {
            self.targets(node as usize).iter().for_each(|&target| visit(target as usize, order));
            done += 1;
        }
    }

    /// The nodes that `sources` reach, breadth first, and the first node that they do not.
    pub fn reach(&self, sources: impl IntoIterator<Item = usize>) -> (Vec<u32>, Option<usize>) {
        let (mut seen, mut order) = (vec![false; self.nodes()], vec![]);
        self.explore(sources, &mut seen, &mut order);
        (order, seen.iter().position(|&seen| !seen))
    }

    /// Calls `visit` on each strong component of the nodes that it `includes`, after all those that it leads
    /// to. Within one, a node mostly follows those that it leads to. This is Pearce's form of Tarjan's method.
    #[inline(always)]
    fn try_for_each_component<E>(
        &self,
        includes: impl Fn(usize) -> bool,
        mut visit: impl FnMut(&[u32]) -> Result<(), E>,
    ) -> Result<(), E> {
        const DONE: u32 = u32::MAX;
        // When the earliest open node that each node reaches was entered, or zero if it is unseen.
        let mut earliest: Vec<u32> =
            (0..self.nodes()).map(|node| if includes(node) { 0 } else { DONE }).collect();
        let (mut finished, mut callers, mut clock) = (Vec::<u32>::new(), vec![], 0);
        // Most models number their initial state first, and a search from it finds the fewest back
        // edges.
        for root in 0..self.nodes() {
            if earliest[root] != 0 {
                continue;
            }
            clock += 1;
            earliest[root] = clock;
            let (mut node, mut edges) = (root as u32, self.targets(root));
            let (mut entered, mut least) = (clock, clock);
            loop {
                if let Some(&target) = edges.split_off_first() {
                    let reached = earliest[target as usize];
                    if reached != 0 {
                        least = least.min(reached);
                        continue;
                    }
                    callers.push((node, edges, entered, least));
                    clock += 1;
                    earliest[target as usize] = clock;
                    (node, edges, entered, least) =
                        (target, self.targets(target as usize), clock, clock);
                    continue;
                }
                earliest[node as usize] = least;
                finished.push(node);
                if least == entered {
                    let mut start = finished.len();
                    while start > 0 && earliest[finished[start - 1] as usize] >= entered {
                        start -= 1;
                        earliest[finished[start] as usize] = DONE;
                    }
                    visit(&finished[start..])?;
                    finished.truncate(start);
                }
                let Some(caller) = callers.pop() else { break };
                (node, edges, entered, least) = (caller.0, caller.1, caller.2, least.min(caller.3));
            }
        }
        Ok(())
    }

    /// The `open` nodes, one strong component after another, each after those that it leads to; and where
    /// the components of more than one node lie.
    #[inline(never)]
    pub fn components_in_order(
        &self,
        open: &[bool],
    ) -> Result<(Vec<u32>, Vec<Range<usize>>), Cancelled> {
        let (mut order, mut larger) = (Vec::with_capacity(open.len()), vec![]);
        self.try_for_each_component(
            |node| open[node],
            |members| {
                match *members {
                    [node] => order.push(node),
                    _ => {
                        larger.push(order.len()..order.len() + members.len());
                        order.extend_from_slice(members);
                    }
                }
                crate::report_now_and_then("searching the states", order.len(), open.len())
            },
        )?;
        Ok((order, larger))
    }

    /// Names each node's strong component by one of its members.
    pub fn components(&self) -> Vec<u32> {
        let mut names = vec![0; self.nodes()];
        let Ok(()) = self.try_for_each_component(
            |_| true,
            |members| {
                members.iter().for_each(|&member| names[member as usize] = members[0]);
                Ok::<_, std::convert::Infallible>(())
            },
        );
        names
    }

    /// The strong components, each in ascending order, by their first nodes; and whether each is closed.
    pub fn classes(&self) -> Vec<(Vec<u32>, bool)> {
        let (names, mut classes) = (self.components(), Vec::<(Vec<u32>, bool)>::new());
        let mut places = vec![UNSEEN; names.len()];
        for (node, &name) in names.iter().enumerate() {
            if places[name as usize] == UNSEEN {
                places[name as usize] = classes.len() as u32;
                classes.push((vec![], true));
            }
            let (members, is_closed) = &mut classes[places[name as usize] as usize];
            members.push(node as u32);
            *is_closed &= self.targets(node).iter().all(|&target| names[target as usize] == name);
        }
        classes
    }

    /// The classes that no edge leaves.
    pub fn closed_classes(&self) -> Vec<Vec<u32>> {
        self.classes().into_iter().filter(|class| class.1).map(|class| class.0).collect()
    }
}

/// Collects the edges out of one node after another.
pub(crate) struct Targets {
    node: u32,
    last_source: Vec<u32>,
    all: Vec<u32>,
}

impl Targets {
    #[inline(always)]
    pub fn add(&mut self, target: usize) {
        // Pushing always, and popping a repeat, is quicker than a branch.
        let is_repeat = std::mem::replace(&mut self.last_source[target], self.node) == self.node;
        self.all.push(target as u32);
        self.all.truncate(self.all.len() - usize::from(is_repeat));
    }
}
