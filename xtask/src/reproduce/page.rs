//! The report as one page that needs no other file.

use std::fmt::Write;

use anyhow::Result;
use html_escape::encode_text as escape;

use super::chapters::CHAPTERS;
use super::claim::Check;
use super::{Outcome, figure};

const TEMPLATE: &str = include_str!("page.html");

/// A table of cells that are already HTML.
fn table(header: &[impl AsRef<str>], rows: impl Iterator<Item = Vec<String>>) -> String {
    let head: String = header.iter().map(|name| format!("<th>{}", escape(name))).collect();
    let body: String = rows.map(|cells| format!("<tr><td>{}", cells.join("<td>"))).collect();
    format!("<div class=table><table><tr>{head}{body}</table></div>\n")
}

fn badge(holds: bool, text: &str) -> String {
    format!("<span class={}>{text}</span>", if holds { "holds" } else { "fails" })
}

fn check_row(check: &Check) -> Vec<String> {
    let limits = [("at least", check.at_least), ("at most", check.at_most)];
    let limits = limits.iter().filter_map(|&(side, at)| Some(format!("{side} {}", figure(at?))));
    vec![
        escape(&check.what).into(),
        figure(check.measured),
        limits.collect::<Vec<_>>().join(", "),
        badge(check.holds, if check.holds { "met" } else { "not met" }),
    ]
}

fn section(page: &mut String, index: usize, outcome: &Outcome) -> Result<()> {
    let Outcome { claim, finding, .. } = outcome;
    let (name, title) = (escape(claim.section), escape(claim.claim));
    writeln!(page, "<section id=claim-{index}><h3><small>{name}</small> {title}</h3><dl>")?;
    writeln!(page, "<dt>The paper<dd>{}", escape(claim.paper))?;
    if let Some(correction) = claim.correction {
        writeln!(page, "<dt>Correction<dd>{}", escape(correction))?;
    }
    writeln!(page, "<dt>We measure<dd>{}", escape(&finding.measured))?;
    writeln!(page, "<dt>Verdict<dd>{}</dl>", badge(outcome.holds, outcome.verdict()))?;
    *page += &table(&["Check", "Measured", "Required", ""], finding.checks.iter().map(check_row));
    for shown in &finding.tables {
        let rows =
            shown.rows.iter().map(|row| row.iter().map(|cell| escape(cell).into()).collect());
        *page += &table(&shown.header, rows);
    }
    for plot in &finding.plots {
        writeln!(page, "<figure>{}</figure>", plot.svg()?)?;
    }
    Ok(writeln!(page, "</section>")?)
}

pub(super) fn render(outcomes: &[Outcome]) -> Result<String> {
    let held = outcomes.iter().filter(|outcome| outcome.holds).count();
    let corrected = outcomes.iter().filter(|o| o.holds && o.claim.correction.is_some()).count();
    let summary = format!("{held} of {} claims hold, {corrected} as corrected.", outcomes.len());
    let (mut contents, mut body) = (Vec::new(), String::new());
    for chapter in &CHAPTERS {
        let members = outcomes.iter().enumerate().filter(|(_, o)| chapter.has(o.claim));
        for (place, (index, outcome)) in members.enumerate() {
            if place == 0 {
                let (title, story) = (escape(chapter.title), escape(chapter.story));
                writeln!(body, "<h2>{title}</h2>\n<p>{story}</p>")?;
                contents.push(vec![String::new(), format!("<b>{title}</b>"), String::new()]);
            }
            contents.push(vec![
                escape(outcome.claim.section).into(),
                format!("<a href=#claim-{index}>{}</a>", escape(outcome.claim.claim)),
                badge(outcome.holds, outcome.verdict()),
            ]);
            section(&mut body, index, outcome)?;
        }
    }
    let contents = table(&["Section", "Claim", "Verdict"], contents.into_iter());
    let page = format!("<p><strong>{summary}</strong></p>\n{contents}{body}");
    Ok(TEMPLATE.replace("<!-- claims -->", &page))
}
