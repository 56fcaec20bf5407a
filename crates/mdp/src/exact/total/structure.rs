//! Searches of a part's graph, which ignore the sizes of its probabilities.

use core_linalg::progress::{self, Cancelled};

use super::part::{Backward, Pair, Part};

/// The largest closed set that is sought around a state that has lost a pair. Without this local
/// search, a long row of small sets would take a pass over the whole graph for each.
const SMALL_SET: usize = 16;

/// The forward scans with which pruning starts. They often make the reversed graph unnecessary.
const SCANS: usize = 6;

/// The rounds of pruning before the local search starts. Most graphs need no more.
const PLAIN_ROUNDS: usize = 3;

/// Where a search leads.
#[derive(Clone, Copy)]
pub(super) struct Target<'t> {
    pub states: &'t [u32],
    /// Whether an exit will do as well.
    pub or_exit: bool,
}

impl Target<'_> {
    pub const EXIT: Self = Self { states: &[], or_exit: true };
}

/// The maximal end components of the pairs that have no payoff and no exit.
pub(super) struct FreeCycles {
    /// Whether each pair stays within its set for nothing.
    pub staying: Vec<bool>,
    /// Names each state's set by a member.
    pub sets: Vec<u32>,
}

impl Part {
    /// The states from which pairs that are `usable` can lead to `target`, the nearest first.
    pub fn leading_to(&self, target: Target, usable: impl Fn(usize) -> bool) -> Vec<u32> {
        let Backward { entering, owners } = self.backward();
        let (mut seen, mut order) = (vec![false; self.states()], target.states.to_vec());
        order.iter().for_each(|&state| seen[state as usize] = true);
        let mut visit = |pair: usize, order: &mut Vec<u32>| {
            let owner = owners[pair];
            if !seen[owner as usize] && usable(pair) {
                seen[owner as usize] = true;
                order.push(owner);
            }
        };
        let exits = (0..self.pairs()).filter(|&pair| self.pair(pair).exit > 0.0);
        exits.take_while(|_| target.or_exit).for_each(|pair| visit(pair, &mut order));
        let mut done = 0;
        while let Some(&state) = order.get(done) {
            let pairs = entering.targets(state as usize);
            pairs.iter().for_each(|&pair| visit(pair as usize, &mut order));
            done += 1;
        }
        order
    }

    /// Turns `policy` toward `target` wherever `usable` pairs lead there. A state keeps its pair if that
    /// can come nearer, and otherwise takes the one that is likeliest to.
    pub fn attract(&self, target: Target, usable: impl Fn(usize) -> bool, policy: &mut [u32]) {
        self.turn(&self.leading_to(target, &usable), target, usable, policy);
    }

    /// As [`Part::attract`], for the `nearest` of the states that lead there.
    pub fn turn(
        &self,
        nearest: &[u32],
        target: Target,
        usable: impl Fn(usize) -> bool,
        policy: &mut [u32],
    ) {
        let mut is_nearer = vec![false; self.states()];
        for (place, &state) in nearest.iter().enumerate() {
            let state = state as usize;
            if place >= target.states.len() {
                let (held, mut best) = (policy[state] as usize, 0.0);
                for pair in self.choices(state).filter(|&pair| usable(pair)) {
                    let nearer = self.row(pair).entries().filter(|entry| is_nearer[entry.0]);
                    let exit = if target.or_exit { self.pair(pair).exit } else { 0.0 };
                    let chance = nearer.fold(exit, |sum, entry| sum + entry.1);
                    let merit =
                        chance * if pair == held { f64::INFINITY } else { self.pair(pair).scale };
                    if merit > best {
                        (policy[state], best) = (pair as u32, merit);
                    }
                }
            }
            is_nearer[state] = true;
        }
    }

    /// The states that can exit with probability one by `usable` pairs. Only the pairs that stay
    /// among those states remain usable.
    pub fn sure_to_exit(&self, usable: &mut [bool]) -> Result<Vec<bool>, Cancelled> {
        let mut pruning = Pruning::new(self, usable);
        loop {
            pruning.propagate()?;
            let mut is_sure = vec![false; self.states()];
            if !pruning.usable.contains(&true) {
                return Ok(is_sure);
            }
            let reached = self.leading_to(Target::EXIT, |pair| pruning.usable[pair]);
            reached.into_iter().for_each(|state| is_sure[state as usize] = true);
            if !pruning.keep(|state, next| is_sure[next] || !is_sure[state]) {
                return Ok(is_sure);
            }
        }
    }

    /// Gives `None` if there are none.
    pub fn free_cycles(&self) -> Result<Option<FreeCycles>, Cancelled> {
        if !self.kinds.iter().any(Pair::is_free) {
            return Ok(None);
        }
        let mut usable = self.marked(Pair::is_free);
        let mut pruning = Pruning::new(self, &mut usable);
        loop {
            pruning.propagate()?;
            if !pruning.usable.contains(&true) {
                return Ok(None);
            }
            let sets = self.graph_of(|_, pair| pruning.usable[pair]).components();
            if !pruning.keep(|state, next| sets[next] == sets[state]) {
                return Ok(Some(FreeCycles { staying: usable, sets }));
            }
        }
    }
}

/// Drops the pairs that may enter a set of states from which no usable pair leads out.
struct Pruning<'p> {
    part: &'p Part,
    usable: &'p mut [bool],
    /// How many usable pairs each state has.
    left: Vec<u32>,
    /// The states that have just lost their last pair, and those that have lost another.
    stranded: Vec<u32>,
    weakened: Vec<u32>,
    rounds: usize,
}

impl<'p> Pruning<'p> {
    fn new(part: &'p Part, usable: &'p mut [bool]) -> Self {
        let mut left = vec![u32::MAX; part.states()];
        let mut alive: Vec<u32> = (0..part.states() as u32).collect();
        let is_settled = (0..SCANS).any(|_| {
            let before = alive.len();
            alive.retain(|&state| {
                let mut count = 0;
                for pair in part.choices(state as usize) {
                    if usable[pair] {
                        usable[pair] =
                            part.row(pair).next.iter().all(|&next| left[next as usize] > 0);
                        count += u32::from(usable[pair]);
                    }
                }
                left[state as usize] = count;
                count > 0
            });
            alive.is_empty() || alive.len() == before
        });
        let stranded =
            (0..).zip(&left).filter(|at| !is_settled && *at.1 == 0).map(|at| at.0).collect();
        Self { part, usable, left, stranded, weakened: vec![], rounds: 0 }
    }

    #[inline(always)]
    fn drop_pair(&mut self, state: u32, pair: usize) {
        if std::mem::take(&mut self.usable[pair]) {
            self.left[state as usize] -= 1;
            let is_last = self.left[state as usize] == 0;
            if is_last { &mut self.stranded } else { &mut self.weakened }.push(state);
        }
    }

    /// Keeps only the pairs all of whose steps `allows` accepts, and says whether any went.
    fn keep(&mut self, allows: impl Fn(usize, usize) -> bool) -> bool {
        for state in 0..self.left.len() {
            for pair in self.part.choices(state) {
                let steps = || self.part.row(pair).next.iter();
                if self.usable[pair] && !steps().all(|&next| allows(state, next as usize)) {
                    self.drop_pair(state as u32, pair);
                }
            }
        }
        !(self.stranded.is_empty() && self.weakened.is_empty())
    }

    /// Drops the pairs that lead into the sets that have just become closed.
    fn propagate(&mut self) -> Result<(), Cancelled> {
        progress::report("searching the states", self.rounds, None)?;
        self.rounds += 1;
        let mut closed = vec![];
        loop {
            if let Some(state) = self.stranded.pop() {
                self.cut_off(&[state]);
            } else if let Some(state) = self.weakened.pop_if(|_| self.rounds > PLAIN_ROUNDS) {
                if self.find_closed_set(state, &mut closed) {
                    self.cut_off(&closed);
                }
            } else {
                self.weakened.clear();
                return Ok(());
            }
        }
    }

    #[inline(always)]
    fn cut_off(&mut self, closed: &[u32]) {
        let Backward { entering, owners } = self.part.backward();
        for &pair in closed.iter().flat_map(|&state| entering.targets(state as usize)) {
            if !closed.contains(&owners[pair as usize]) {
                self.drop_pair(owners[pair as usize], pair as usize);
            }
        }
    }

    /// Lists the states that usable pairs reach from `state`, and says whether they are few and
    /// have no exit.
    fn find_closed_set(&self, state: u32, closed: &mut Vec<u32>) -> bool {
        closed.clear();
        closed.push(state);
        let mut done = 0;
        while let Some(&state) = closed.get(done) {
            for pair in self.part.choices(state as usize).filter(|&pair| self.usable[pair]) {
                let row = self.part.row(pair);
                for next in row.next.iter().take(SMALL_SET + 1) {
                    closed.extend((!closed.contains(next)).then_some(next));
                }
                if self.part.pair(pair).exit > 0.0 || closed.len().max(row.len()) > SMALL_SET {
                    return false;
                }
            }
            done += 1;
        }
        true
    }
}
