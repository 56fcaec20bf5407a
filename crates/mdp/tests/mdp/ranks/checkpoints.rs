//! A solve goes on from its checkpoints, and loses none that is whole.

use std::fs;
use std::path::Path;
use std::time::Duration;

use mdp::ranks::on_threads;
use mdp::{Checkpoints, Error, Method, Solver};

use super::{Table, same};
use crate::support::distance;

/// The values and the sweeps of value iteration, which saves at each sweep.
fn run(
    folder: &Path,
    weights: &[usize],
    discount: f64,
    max_sweeps: usize,
) -> Result<(Vec<f64>, usize), String> {
    let solver = Solver { method: Method::ValueIteration, max_sweeps, ..Solver::default() };
    let checkpoints = Checkpoints { folder: folder.into(), every: Duration::ZERO };
    let solve = |ranks: &_| {
        let model = Table::queue(40).split(ranks, weights)?;
        let found = solver.solve_resumable(&model, discount, None, Some(&checkpoints))?;
        Ok((model.gather(&found.values)?, found.sweeps))
    };
    same(on_threads(weights.len(), |ranks| solve(ranks).map_err(|error: Error| error.to_string())))
}

fn names(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_solve_resumes_on_other_ranks_from_the_newest_whole_checkpoint() {
    let fresh = tempfile::tempdir().unwrap();
    let (truth, sweeps) = run(fresh.path(), &[1], 0.4, 1000).unwrap();
    // Checkpoint N holds the values after N - 1 sweeps.
    let spoilers: [(fn(&Path), _); 5] = [
        (|_| {}, 5),
        (|folder| fs::remove_file(folder.join("6.index")).unwrap(), 4),
        (|folder| fs::remove_file(folder.join("6-0.values")).unwrap(), 4),
        (|folder| cut(&folder.join("6-1.values")), 4),
        (|folder| cut(&folder.join("6.index")), 4),
    ];
    for ((spoil, kept), weights) in
        spoilers.into_iter().zip([&[1][..], &[3, 0, 1, 2]].into_iter().cycle())
    {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("notes"), "").unwrap();
        assert!(run(folder.path(), &[1, 2], 0.4, 6).unwrap_err().contains("raise max_sweeps"));
        let expected =
            ["5-0.values", "5-1.values", "5.index", "6-0.values", "6-1.values", "6.index", "notes"];
        assert_eq!(names(folder.path()), expected);
        spoil(folder.path());
        let (values, rest) = run(folder.path(), weights, 0.4, 1000).unwrap();
        assert_eq!(kept + rest, sweeps);
        assert!(distance(&values, &truth) <= 1e-12);
    }
}

fn cut(file: &Path) {
    let bytes = fs::read(file).unwrap();
    fs::write(file, &bytes[..bytes.len() - 9]).unwrap();
}

#[test]
fn checkpoints_that_cannot_be_used_are_left_as_they_are() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    run(folder, &[1, 1], 0.4, 2).unwrap_err();
    let saved = names(folder);
    assert!(
        run(folder, &[1, 1, 1], 0.5, 9)
            .unwrap_err()
            .contains("are of a discount of 0.4 on 40 states")
    );
    ["1-1.values", "2-1.values"].iter().for_each(|name| cut(&folder.join(name)));
    let cause = run(folder, &[1, 1], 0.4, 9).unwrap_err();
    assert!(
        cause.starts_with("on rank 1: no checkpoint in") && cause.contains("the file is damaged")
    );
    assert_eq!(names(folder), saved);
    assert!(run(&folder.join("1.index"), &[1, 1], 0.4, 9).unwrap_err().contains("1.index"));
}

#[test]
fn the_default_methods_resume_too() {
    let (folder, solver) = (tempfile::tempdir().unwrap(), Solver::default());
    let in_folder = |name| Checkpoints { folder: folder.path().join(name), every: Duration::ZERO };
    let (queue, maze) = (Table::queue(40).whole(), Table::maze(5).whole());
    let sweeps = || {
        [
            solver
                .solve_average_resumable(&queue, None, Some(&in_folder("average")))
                .unwrap()
                .sweeps,
            solver
                .solve_resumable(&queue, 0.99, None, Some(&in_folder("discounted")))
                .unwrap()
                .sweeps,
            solver.solve_resumable(&maze, 1.0, None, Some(&in_folder("total"))).unwrap().sweeps,
        ]
    };
    assert!(sweeps().iter().all(|&first| first > 2));
    assert_eq!(sweeps(), [1; 3]);
}
