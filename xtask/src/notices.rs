//! `cargo xtask notices`: the licences of the crates that are compiled into the wheel.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::shell::{command, root};

const FILE: &str = "crates/python/NOTICES";

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    license: Option<String>,
    repository: Option<String>,
    /// The workspace's own crates have none.
    source: Option<String>,
    manifest_path: PathBuf,
}

pub fn write() -> Result<()> {
    Ok(fs::write(root().join(FILE), notices()?)?)
}

pub fn check() -> Result<()> {
    let is_current = fs::read_to_string(root().join(FILE))? == notices()?;
    ensure!(is_current, "{FILE} is out of date: run `cargo xtask notices`");
    Ok(())
}

fn cargo(arguments: &str) -> Result<String> {
    let output = command(env!("CARGO"), arguments).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Each licence's text once, after the crates that it covers.
fn notices() -> Result<String> {
    let tree = cargo(
        "tree --locked --package python --target all --edges normal,no-proc-macro --prefix none",
    )?;
    let mut texts = BTreeMap::<_, (BTreeSet<String>, String)>::new();
    let metadata: Metadata = serde_json::from_str(&cargo("metadata --locked --format-version 1")?)?;
    for package in metadata.packages.into_iter().filter(|package| package.source.is_some()) {
        let Package { name, version, license, repository, manifest_path, .. } = package;
        if !tree.lines().any(|line| line.split(' ').take(2).eq([&name, &format!("v{version}")])) {
            continue;
        }
        let license = license.unwrap_or_default();
        let mut found = licence_texts(&manifest_path.with_file_name(""), &license)?;
        if found.is_empty() {
            found.push("Their archives hold no licence file: see their repositories.".into());
        }
        for text in found {
            let words = text.split_whitespace().collect::<String>();
            let entry = format!("{name} ({license}) {}", repository.as_deref().unwrap_or_default());
            let entry = entry.trim_end().into();
            texts.entry(words).or_insert((BTreeSet::new(), text)).0.insert(entry);
        }
    }
    let rule = "-".repeat(80);
    let sections = texts.into_values().map(|(crates, text)| {
        format!("\n{rule}\n{}\n\n{}\n", Vec::from_iter(crates).join("\n"), text.trim())
    });
    Ok(format!("The wheel is built with these Rust crates.\n{}", sections.collect::<String>()))
}

/// The licence files in a crate's folder. Where Apache's or MIT's may be chosen, it is MIT's.
fn licence_texts(folder: &Path, license: &str) -> Result<Vec<String>> {
    let has_choice = license.contains("MIT") && !license.contains("AND");
    let mut texts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        let is_licence = ["LICEN", "COPYING", "NOTICE"].iter().any(|stem| name.starts_with(stem));
        if is_licence && entry.path().is_file() && !(has_choice && name.contains("APACHE")) {
            texts.push(fs::read_to_string(entry.path())?.replace('\r', ""));
        }
    }
    texts.sort();
    Ok(texts)
}
