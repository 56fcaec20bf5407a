//! Cuts a sweep into tasks, by the sizes alone.

use std::ops::Range;

use super::structure::Structure;

/// The expectations that a piece may hold, so that several pieces fit in a task.
const EXPECTATIONS: usize = 1 << 12;

/// The least and the most states in a piece, unless they share their expectations.
const LANES: [usize; 2] = [32, 512];

/// The states that share their expectations in a piece, unless there are more actions than this.
const SHARING: usize = 2048;

/// The expectations that a task may hold, which is what fits in the second-level cache.
const TASK: usize = 1 << 15;

/// Pieces are bundled only while that leaves this many tasks for the threads to share.
const LEAST_TASKS: usize = 8;

/// A run of states in the order of a sweep.
#[derive(Clone)]
pub(super) struct Piece {
    pub states: Range<usize>,
    /// The rows that they read.
    pub rows: Range<usize>,
    /// The part of what is carried that they need.
    pub window: Range<usize>,
}

/// Pieces that read the same values, and so have their expectations taken together.
pub(super) struct Task {
    pub rows: Range<usize>,
    pub window: Range<usize>,
    pieces: Vec<usize>,
}

impl Task {
    /// A piece's part of the task's `expectations`.
    pub fn part<'e, T>(&self, piece: &Piece, expectations: &'e [T]) -> &'e [T] {
        let width = self.window.len();
        &expectations[(piece.rows.start - self.rows.start) * width..][..piece.rows.len() * width]
    }
}

pub(super) struct Schedule {
    /// In the order of the states.
    pieces: Vec<Piece>,
    tasks: Vec<Task>,
}

/// Each piece of a task, with a slot for each of its states.
pub(super) type Shares<'p, 's, T> = Vec<(&'p Piece, &'s mut [T])>;

impl Schedule {
    pub fn new(structure: &Structure) -> Self {
        let (pieces, mut tasks) = (structure.pieces(), Vec::<Task>::new());
        let mut order: Vec<usize> = (0..pieces.len()).collect();
        order.sort_by_key(|&place| pieces[place].window.start);
        for place in order {
            let Piece { rows, window, .. } = pieces[place].clone();
            let has_room = |task: &&mut Task| {
                task.window == window
                    && (rows.end - task.rows.start) * window.len() <= TASK
                    && task.pieces.len() < pieces.len() / LEAST_TASKS
            };
            match tasks.last_mut().filter(has_room) {
                Some(task) => {
                    task.rows.end = rows.end;
                    task.pieces.push(place);
                }
                None => tasks.push(Task { rows, window, pieces: vec![place] }),
            }
        }
        Self { pieces, tasks }
    }

    /// Each task with its parts of `slots`, which are in the order of a sweep.
    pub fn share_out<'s, T>(&self, mut slots: &'s mut [T]) -> Vec<(&Task, Shares<'_, 's, T>)> {
        let cut = |piece: &Piece| slots.split_off_mut(..piece.states.len());
        let mut parts: Vec<_> = self.pieces.iter().map(cut).collect();
        let mut share = |&place: &usize| Some((&self.pieces[place], parts[place].take()?));
        self.tasks
            .iter()
            .map(|task| (task, task.pieces.iter().filter_map(&mut share).collect()))
            .collect()
    }
}

impl Structure {
    fn pieces(&self) -> Vec<Piece> {
        let (states, shared) = (self.order.count(), self.ignored_states);
        let (per_core, distinct) =
            (self.carried_states * shared, self.core_actions * self.carried_actions);
        // A power of two keeps the windows aligned.
        let groups =
            1 << (EXPECTATIONS / distinct).clamp(LANES[0], LANES[1]).div_ceil(shared).ilog2();
        let (within, length) = match groups / self.carried_states {
            _ if groups == 1 => (shared, SHARING.max(distinct)),
            0 => (per_core, groups * shared),
            cores => (states, cores * per_core),
        };
        let piece = |states: Range<usize>| {
            let [first, last] = [states.start, states.end - 1];
            let carried = first % per_core / shared..last % per_core / shared + 1;
            Piece {
                rows: first / per_core * self.core_actions
                    ..(last / per_core + 1) * self.core_actions,
                window: carried.start * self.carried_actions..carried.end * self.carried_actions,
                states,
            }
        };
        let cut = |base| {
            (0..within).step_by(length).map(move |at| base + at..base + within.min(at + length))
        };
        (0..states).step_by(within.max(1)).flat_map(cut).map(piece).collect()
    }

    /// Writes where the expectations of each state of a piece start, among those of the piece.
    pub fn write_starts(&self, piece: &Piece, starts: &mut Vec<u32>) {
        let (width, step) = (piece.window.len(), self.carried_actions as u32);
        let (groups, shared) = (width as u32 / step, self.ignored_states.min(piece.states.len()));
        starts.clear();
        for core in (0..piece.rows.len() * width).step_by(self.core_actions * width) {
            let groups = (0..groups).map(|group| core as u32 + group * step);
            match shared {
                1 => starts.extend(groups),
                _ => groups.for_each(|start| starts.resize(starts.len() + shared, start)),
            }
        }
    }

    /// Where an action's expectation lies, from that start.
    #[inline(always)]
    pub fn offset(&self, piece: &Piece, action: usize) -> usize {
        let [core, carried] = self.action_parts[action];
        core as usize * piece.window.len() + carried as usize
    }
}
