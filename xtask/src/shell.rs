//! Other programs, and the folders that they work in.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The workspace's folder.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

/// `program` with the words of `arguments`, to be run in the workspace's folder.
pub fn command(program: impl AsRef<OsStr>, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).current_dir(root());
    command
}

/// Shows a command and runs it.
pub fn run(command: &mut Command) -> Result<()> {
    eprintln!("$ {command:?}");
    let status = command.status().with_context(|| format!("could not start {command:?}"))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}

/// Makes a virtual environment, and returns its interpreter.
pub fn virtual_environment(folder: &Path) -> Result<PathBuf> {
    run(command(if cfg!(windows) { "python" } else { "python3" }, "-m venv").arg(folder))?;
    Ok(folder.join(if cfg!(windows) { "Scripts/python" } else { "bin/python" }))
}
