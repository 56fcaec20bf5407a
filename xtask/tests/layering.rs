//! A user who takes one crate compiles no other method, and nothing of the tools or of Python.

use std::process::Command;

const METHODS: [&str; 5] =
    ["deep-control", "hjb-deterministic", "mdp", "sgd-meanfield", "supervised-kernel"];
const TOOLS: [&str; 9] =
    ["benches", "clap", "criterion", "indicatif", "numpy", "plotters", "pyo3", "python", "xtask"];

/// Everything that building or testing `package` compiles.
fn dependencies(package: &str) -> Vec<String> {
    let arguments = "tree --locked --all-features --edges normal,build,dev --prefix none --package";
    let output =
        Command::new(env!("CARGO")).args(arguments.split(' ')).arg(package).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = String::from_utf8(output.stdout).unwrap();
    lines.lines().skip(1).filter_map(|line| line.split(' ').next().map(String::from)).collect()
}

#[test]
fn a_method_crate_depends_on_the_core_and_on_no_other_member() {
    for package in METHODS.into_iter().chain(["core-linalg"]) {
        let found = dependencies(package);
        assert_eq!(found.contains(&"core-linalg".into()), package != "core-linalg", "{package}");
        for banned in METHODS.into_iter().chain(TOOLS) {
            assert!(!found.contains(&banned.into()), "{package} depends on {banned}");
        }
    }
}

#[test]
fn every_crate_has_a_layer() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../crates")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(METHODS.contains(&&*name) || name == "core-linalg" || name == "python", "{name}");
    }
}
