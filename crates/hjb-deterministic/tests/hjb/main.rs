//! Nonlinear problems, the survey's iterations and the grid solver.

mod economies;
mod grid;
mod hamiltonian;
mod hostile;
mod iteration;
mod layers;
mod plants;
mod problem;
mod regulator;
mod splitting;
mod statement;
mod theorem;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance,
        "{found} is not within {tolerance} of {expected}"
    );
}

/// The rows that a C program prints, each as its numbers.
fn run_c(definitions: &str, body: &str) -> Vec<Vec<f64>> {
    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (folder.path().join("main.c"), folder.path().join("main"));
    let text = format!(
        "#include <math.h>\n#include <stdio.h>\n{definitions}\nint main(void) {{ {body} return 0; }}"
    );
    std::fs::write(&source, text).unwrap();
    let mut compiler = std::process::Command::new("cc");
    compiler
        .args(["-std=c99", "-pedantic", "-Wall", "-Werror", "-o"])
        .args([&program, &source])
        .arg("-lm");
    let compiled = compiler.output().unwrap();
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    let output =
        String::from_utf8(std::process::Command::new(program).output().unwrap().stdout).unwrap();
    output.lines().map(|line| line.split(' ').map(|word| word.parse().unwrap()).collect()).collect()
}
