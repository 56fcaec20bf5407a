//! Directed graphs: reversal, search and strong components.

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
        self.targets.iter().for_each(|&target| offsets[target as usize + 2] += 1);
        (2..nodes + 2).for_each(|node| offsets[node] += offsets[node - 1]);
        offsets.pop();
        let mut targets = vec![0; self.targets.len()];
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

    /// Names each node's strong component by one of its members (Tarjan's method).
    pub fn components(&self) -> Vec<u32> {
        let nodes = self.nodes();
        let (mut entered, mut component) = (vec![UNSEEN; nodes], vec![UNSEEN; nodes]);
        let (mut open, mut clock) = (vec![], 0);
        // Each call holds its node, its next edge, and the earliest open node that it reaches.
        let mut calls: Vec<(usize, usize, u32)> = vec![];
        for root in 0..nodes {
            let mut entering = (entered[root] == UNSEEN).then_some(root);
            loop {
                if let Some(node) = entering.take() {
                    entered[node] = clock;
                    calls.push((node, 0, clock));
                    open.push(node);
                    clock += 1;
                }
                let Some((node, edge, earliest)) = calls.last_mut() else { break };
                if let Some(&target) = self.targets(*node).get(*edge) {
                    *edge += 1;
                    match entered[target as usize] {
                        UNSEEN => entering = Some(target as usize),
                        _ if component[target as usize] != UNSEEN => {}
                        time => *earliest = time.min(*earliest),
                    }
                    continue;
                }
                let (node, earliest) = (*node, *earliest);
                calls.pop();
                if earliest == entered[node] {
                    while let Some(member) = open.pop_if(|member| entered[*member] >= earliest) {
                        component[member] = node as u32;
                    }
                } else if let Some(caller) = calls.last_mut() {
                    caller.2 = caller.2.min(earliest);
                }
            }
        }
        component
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
        // Taking it back, if it is a repeat, is quicker than a branch.
        let is_repeat = std::mem::replace(&mut self.last_source[target], self.node) == self.node;
        self.all.push(target as u32);
        self.all.truncate(self.all.len() - usize::from(is_repeat));
    }
}
