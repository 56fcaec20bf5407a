//! `cargo xtask reproduce`: runs the claims, prints a table and writes the report.

mod chapters;
mod claim;
mod draw;
mod page;
mod plot;
mod scale;

use std::fs;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

pub use claim::{Claim, Finding, figure, largest, smallest};
pub use plot::Plot;

use chapters::CHAPTERS;

use crate::{claims, shell};

/// A claim after its experiment: an entry of `results.json`.
#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    claim: &'static Claim,
    holds: bool,
    seconds: f64,
    #[serde(flatten)]
    finding: Finding,
}

impl Outcome {
    /// An experiment that fails is a claim that does not hold; the others still run.
    fn of(claim: &'static Claim) -> Self {
        let start = Instant::now();
        let finding = (claim.experiment)()
            .unwrap_or_else(|error| Finding::new(format!("The experiment failed: {error:#}.")));
        Self { claim, holds: finding.holds(), seconds: start.elapsed().as_secs_f64(), finding }
    }

    fn verdict(&self) -> &'static str {
        match (self.holds, self.claim.correction) {
            (false, _) => "FAILS",
            (true, None) => "holds",
            (true, Some(_)) => "holds as corrected",
        }
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let Claim { section, claim, .. } = self.claim;
        writeln!(out, "{section:<8} {:<19} {:>7.2}  {claim}", self.verdict(), self.seconds)?;
        if !self.holds {
            writeln!(out, "{:9}{}", "", self.finding.measured)?;
            for check in self.finding.checks.iter().filter(|check| !check.holds) {
                writeln!(out, "{:9}{}: {}", "", check.what, figure(check.measured))?;
            }
        }
        Ok(())
    }
}

/// A filter is the number of a section, or words of the claim.
fn selects(filter: &str, claim: &Claim) -> bool {
    if filter.chars().all(|c| c.is_ascii_digit() || c == '.') {
        format!("{}.", claim.section).starts_with(&format!("{filter}."))
    } else {
        claim.section == filter || claim.claim.to_lowercase().contains(&filter.to_lowercase())
    }
}

pub fn run(filter: Option<&str>) -> Result<()> {
    let all = claims::ALL.iter().copied().flatten();
    let mut chosen: Vec<_> = all.filter(|claim| filter.is_none_or(|f| selects(f, claim))).collect();
    ensure!(!chosen.is_empty(), "no claim matches {:?}", filter.unwrap_or_default());
    chosen.sort_by_key(|claim| (CHAPTERS.iter().position(|c| c.has(claim)), claim.section));

    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?;
    let bar = ProgressBar::new(chosen.len() as u64).with_style(style);
    let out = &mut io::stdout();
    writeln!(out, "{:<8} {:<19} {:>7}  claim", "section", "verdict", "seconds")?;
    bar.enable_steady_tick(Duration::from_millis(250));
    let mut outcomes = Vec::new();
    for claim in chosen {
        bar.set_message(claim.claim);
        let outcome = Outcome::of(claim);
        bar.suspend(|| outcome.print(out))?;
        bar.inc(1);
        outcomes.push(outcome);
    }
    bar.finish_and_clear();

    let folder = shell::root().join("target/reproduce");
    fs::create_dir_all(&folder)?;
    let results = serde_json::json!({ "claims": outcomes });
    fs::write(folder.join("results.json"), serde_json::to_string_pretty(&results)?)?;
    fs::write(folder.join("index.html"), page::render(&outcomes)?)?;

    let held = outcomes.iter().filter(|outcome| outcome.holds).count();
    let report = folder.join("index.html");
    writeln!(out, "\n{held} of {} claims hold: {}", outcomes.len(), report.display())?;
    ensure!(held == outcomes.len(), "a claim does not hold");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all() -> impl Iterator<Item = &'static Claim> {
        claims::ALL.iter().copied().flatten()
    }

    #[test]
    fn every_section_has_a_claim_and_every_claim_a_chapter() {
        for section in CHAPTERS.iter().flat_map(|chapter| chapter.sections) {
            assert!(all().any(|claim| claim.section == *section), "{section} has no claim");
        }
        for claim in all() {
            assert!(CHAPTERS.iter().any(|chapter| chapter.has(claim)), "{}", claim.claim);
        }
    }

    #[test]
    fn the_map_of_the_papers_names_every_claim() {
        let rows =
            include_str!("../../../docs/papers.md").lines().filter(|row| row.contains("` | `"));
        let cells = rows.filter_map(|row| row.split('|').nth(6)).map(str::trim);
        let named: Vec<&str> = cells.flat_map(|cell| cell.split_terminator("; ")).collect();
        for words in &named {
            assert_eq!(all().filter(|claim| selects(words, claim)).count(), 1, "{words}");
        }
        for claim in all() {
            assert!(named.iter().any(|words| selects(words, claim)), "{}", claim.claim);
        }
    }
}
