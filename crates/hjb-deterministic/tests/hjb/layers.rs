//! The crate's modules form layers, and none imports one above it.

use std::fs;
use std::path::Path;

/// From the lowest up. `error` is in none: it holds each method's last iterate, and each returns it.
const LAYERS: &str = "batch c_source model theorem riccati hamiltonian problem local plan law evidence methods survey";

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The code under a path, without its comments.
fn code(path: &Path) -> String {
    let Ok(entries) = fs::read_dir(path) else {
        let text = fs::read_to_string(path.with_extension("rs")).unwrap_or_default();
        return text.lines().filter_map(|line| line.split("//").next()).collect();
    };
    entries.map(|entry| code(&entry.unwrap().path())).collect()
}

#[test]
fn no_module_imports_a_higher_one() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (root, layers) = (code(&source.join("lib")), Vec::from_iter(words(LAYERS)));
    for declared in root.split(';').filter_map(|item| item.split_once("mod ")) {
        assert!(
            declared.1 == "error" || layers.contains(&declared.1),
            "{} has no layer",
            declared.1
        );
    }
    // The layer of a module, or of a name that the root exports from one.
    let layer = |name: &str| {
        let mut exports = root.split(';').filter_map(|item| item.strip_prefix("pub use "));
        let export = exports.find(|export| words(export).skip(1).any(|word| word == name));
        let module = if layers.contains(&name) { name } else { words(export?).next()? };
        layers.iter().position(|&each| each == module)
    };
    for (own, module) in layers.iter().enumerate() {
        for path in code(&source.join(module)).split("crate::").skip(1) {
            let list = path.strip_prefix('{').and_then(|rest| rest.split('}').next());
            let items = list.map_or(vec![path], |list| list.split(',').collect());
            for name in items.into_iter().filter_map(|item| words(item).next()) {
                assert!(layer(name).is_none_or(|other| other <= own), "{module} imports {name}");
            }
        }
    }
}
