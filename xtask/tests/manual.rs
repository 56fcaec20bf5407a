//! The manual points at things that exist.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all =
        paths.flat_map(|path| if path.is_dir() { files(&path, extension) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

fn anchor(heading: &str) -> String {
    let kept = heading.trim_start_matches('#').trim().chars();
    kept.filter(|c| c.is_alphanumeric() || " -".contains(*c))
        .collect::<String>()
        .to_lowercase()
        .replace(' ', "-")
}

#[test]
fn every_link_has_its_page_and_heading() {
    for page in files(&root().join("docs"), "md").into_iter().chain([root().join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split("```").step_by(2).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let target = fs::read(target).unwrap_or_else(|_| panic!("{page:?}: {link}"));
            let target = String::from_utf8_lossy(&target);
            let found = target.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            assert!(heading.is_empty() || found, "{page:?}: {link}");
        }
    }
}

#[test]
fn the_map_of_the_papers_names_real_items_and_tests() {
    let sources = files(&root().join("crates"), "rs");
    let sources: String = sources.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let map = fs::read_to_string(root().join("docs/papers.md")).unwrap();
    let rows = map.lines().filter(|row| row.contains("` | `")).map(|row| row.split('|').collect());
    let rows: Vec<Vec<&str>> = rows.filter(|cells: &Vec<_>| cells.len() == 8).collect();
    assert!(!rows.is_empty());
    for cells in rows {
        let names = |column: usize| cells[column].split('`').skip(1).step_by(2);
        for item in names(3) {
            let is_defined = |kind| sources.contains(&format!("pub {kind} {item}"));
            assert!(["struct", "enum", "fn"].into_iter().any(is_defined), "there is no {item}");
        }
        for test in names(5) {
            assert!(sources.contains(&format!("fn {test}(")), "there is no test {test}");
        }
    }
}
