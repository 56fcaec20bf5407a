//! `cargo xtask install`: installs the last commit in each way that a user would, outside the
//! checkout, and runs a real solve.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::shell::{self, command, root};

/// Each method crate, and an example of it that serves as a user's `main.rs`.
const PROGRAMS: [(&str, &str); 5] = [
    ("deep-control", "pendulum"),
    ("hjb-deterministic", "aircraft"),
    ("mdp", "inventory"),
    ("sgd-meanfield", "best_schedule"),
    ("supervised-kernel", "engine_map"),
];

const SOLVE: &str =
    "import covalue as cv; assert abs(cv.riccati.care(1, 1, 0, 1).X - 2).max() < 1e-12";

pub fn run() -> Result<()> {
    let outside = tempfile::tempdir()?;
    let url = format!("file://{}", root().display());
    python(outside.path(), &url)?;

    let unpacked =
        |name: &str| outside.path().join(format!("{name}-{}", env!("CARGO_PKG_VERSION")));
    let crates = || PROGRAMS.iter().map(|program| program.0).chain(["core-linalg"]);
    let mut package = command(env!("CARGO"), "package --no-verify");
    shell::run(package.args(crates().flat_map(|name| ["--package", name])))?;
    for name in crates() {
        let archive = format!("target/package/{name}-{}.crate", env!("CARGO_PKG_VERSION"));
        shell::run(command("tar", "-xzf").arg(archive).arg("-C").arg(outside.path()))?;
    }
    let core = format!("[patch.crates-io]\ncore-linalg.path = {:?}", unpacked("core-linalg"));
    for (name, example) in PROGRAMS {
        for source in [format!("git = {url:?}"), format!("path = {:?}\n{core}", unpacked(name))] {
            program(&outside.path().join("user"), name, example, &source)?;
        }
    }
    Ok(())
}

/// Runs an example as a new project whose only dependency is its crate.
fn program(folder: &Path, name: &str, example: &str, source: &str) -> Result<()> {
    fs::create_dir_all(folder.join("src"))?;
    fs::copy(
        root().join(format!("crates/{name}/examples/{example}.rs")),
        folder.join("src/main.rs"),
    )?;
    let header = "[package]\nname = \"user\"\nedition = \"2024\"\n[profile.dev]\nopt-level = 1\ndebug = false";
    fs::write(folder.join("Cargo.toml"), format!("{header}\n[dependencies]\n{name}.{source}\n"))?;
    let mut cargo = command(env!("CARGO"), "run --quiet");
    shell::run(cargo.current_dir(folder).env("CARGO_TARGET_DIR", root().join("target")))
}

/// Installs a wheel, a source distribution and the git URL, each in a clean environment.
fn python(outside: &Path, url: &str) -> Result<()> {
    let (builder, built) =
        (shell::virtual_environment(&outside.join("builder"))?, outside.join("built"));
    shell::run(&mut command(&builder, "-m pip install --quiet build"))?;
    shell::run(command(&builder, "-m build --wheel --sdist crates/python --outdir").arg(&built))?;
    let mut sources = vec![format!("git+{url}#subdirectory=crates/python").into()];
    for file in fs::read_dir(built)? {
        sources.push(file?.path().into_os_string());
    }
    for (index, source) in sources.iter().enumerate() {
        let python = shell::virtual_environment(&outside.join(format!("python-{index}")))?;
        let mut pip = command(&python, "-m pip install --quiet --no-cache-dir");
        shell::run(pip.arg(source).env("CARGO_TARGET_DIR", root().join("target")))?;
        shell::run(command(&python, "-c").arg(SOLVE).current_dir(outside))?;
    }
    Ok(())
}
