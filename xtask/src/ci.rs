//! `cargo xtask ci`: every check, with the quick ones first.

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};

use crate::shell::{self, command, root};
use crate::{notices, reproduce};

/// The suites that also run without SIMD: those of `core-linalg`, which implements the lanes, and the
/// quick ones of other crates. The rest would add two minutes, and do run at two other widths.
const SCALAR_SUITES: [&str; 7] =
    ["foundation", "numerics", "ridge", "trace", "hjb", "plan", "riccati"];

/// Tests that spend their time in the wheel's solvers, which are the same on any Python.
const SOLVER_TESTS: [&str; 3] = ["feedback_plants", "noise", "sgd_accuracy"];

pub fn run() -> Result<()> {
    let cargo = |arguments| command(env!("CARGO"), arguments);
    shell::run(&mut cargo("fmt --all --check"))?;
    notices::check()?;
    shell::run(&mut cargo("clippy --locked --workspace --all-targets -- -D warnings"))?;
    shell::run(cargo("doc --locked --workspace --no-deps").env("RUSTDOCFLAGS", "-D warnings"))?;
    shell::run(&mut cargo("test --locked"))?;
    // Altered files test the loaders, which are the same on any instruction set, and take long.
    let skipped = ["--", "--skip", "hostile::files", "--skip", "an_altered_law"];
    shell::run(cargo("test --locked --quiet --tests").args(skipped).env("COVALUE_SIMD", "avx2"))?;
    let suites = SCALAR_SUITES.iter().flat_map(|suite| ["--test", suite]);
    let mut scalar = cargo("test --locked --quiet");
    shell::run(scalar.args(suites).args(skipped).env("COVALUE_SIMD", "scalar"))?;

    let interpreter = shell::virtual_environment(&root().join("target/venv"))?;
    let python = |arguments| command(&interpreter, arguments);
    let (package, built) = (root().join("crates/python"), tempfile::tempdir()?);
    shell::run(python("-m pip wheel --quiet --no-deps ./crates/python -w").arg(built.path()))?;
    let wheel = fs::read_dir(&built)?.next().context("pip built no wheel")??.path();
    install(&interpreter, &wheel, "[dev]")?;
    shell::run(&mut python("-m ruff check"))?;
    shell::run(&mut python("-m ruff format --check"))?;
    shell::run(python("-m mypy").current_dir(&package))?;

    thread::scope(|scope| {
        let newest = scope.spawn(|| test_on_the_newest_python(&wheel, &package));
        let mut pytest = python("-m pytest --quiet");
        shell::run(pytest.current_dir(&package).env("OPENBLAS_NUM_THREADS", "1"))?;
        reproduce::run(None)?;
        newest.join().expect("its failures are errors")
    })
}

/// Installs the wheel with an `extra`, over any earlier build of the same version.
fn install(interpreter: &Path, wheel: &Path, extra: &str) -> Result<()> {
    let mut requirement = OsString::from(wheel);
    requirement.push(extra);
    shell::run(&mut command(interpreter, "-m pip uninstall --quiet --yes covalue"))?;
    shell::run(command(interpreter, "-m pip install --quiet --prefer-binary").arg(requirement))
}

/// The Python tests again, on the newest Python that micromamba finds and its newest NumPy.
fn test_on_the_newest_python(wheel: &Path, package: &Path) -> Result<()> {
    if command("micromamba", "--version")
        .output()
        .is_err_and(|e| e.kind() == io::ErrorKind::NotFound)
    {
        eprintln!("NOT RUN: the tests on the newest Python, which need micromamba");
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let prefix = folder.path().join("python");
    let create = "create --quiet --yes --channel conda-forge python pip --prefix";
    shell::run(command("micromamba", create).arg(&prefix))?;
    let interpreter = prefix.join(if cfg!(windows) { "python" } else { "bin/python" });
    install(&interpreter, wheel, "[test]")?;
    let versions =
        "import sys, numpy; print('Python', sys.version, 'with NumPy', numpy.__version__)";
    shell::run(command(&interpreter, "-c").arg(versions))?;

    // Other checks run meanwhile, so the output is held back, and BLAS gets no threads to spin.
    let mut pytest = command(&interpreter, "-m pytest --quiet -p no:cacheprovider");
    pytest.args(SOLVER_TESTS.map(|name| format!("--ignore=tests/test_{name}.py")));
    let outcome = pytest.current_dir(package).env("OPENBLAS_NUM_THREADS", "1").output()?;
    eprintln!(
        "$ {pytest:?}\n{}",
        String::from_utf8_lossy(&[outcome.stdout, outcome.stderr].concat())
    );
    ensure!(outcome.status.success(), "the tests failed on the newest Python: {}", outcome.status);
    Ok(())
}
