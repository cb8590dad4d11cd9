//! No module of the engine imports one that `docs/architecture.md` lists after it, so there is no cycle.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

fn files_below(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files_below(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// The first word of each path that starts at the crate's root.
fn imports(code: &str) -> Vec<String> {
    let code = Regex::new(r"(?m)^\s*//.*$").unwrap().replace_all(code, "");
    let paths = captures(r"\bcrate::(\{[^;]*\}|\w+)", &code);
    paths.iter().flat_map(|path| captures(r"(?:^|[{,]\s*)(\w+)", path)).collect()
}

#[test]
fn modules_import_only_those_beneath_them() {
    let read = |path: &Path| fs::read_to_string(path).unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (page, root) = (read(&source.join("../../docs/architecture.md")), read(&source.join("lib.rs")));
    let table = &captures(r"(?s)\| Module \| Job \|(.*?)\n\n", &page)[0];
    let layers = captures(r"`(\w+)`", &captures(r"(?m)^\|([^|]*)\|", table).concat());
    assert_eq!(BTreeSet::from_iter(layers.clone()), BTreeSet::from_iter(captures(r"mod (\w+);", &root)));

    let mut rank = BTreeMap::new();
    for (position, module) in layers.iter().enumerate() {
        let exported = captures(&format!("pub use {module}::([^;]*);"), &root).concat();
        rank.extend(captures(r"(\w+)", &exported).into_iter().chain([module.clone()]).map(|name| (name, position)));
    }
    let mut upward = Vec::new();
    for (position, module) in layers.iter().enumerate() {
        let folder = Some(source.join(module)).filter(|folder| folder.is_dir());
        for file in files_below(folder.unwrap_or_else(|| source.join(module).with_extension("rs"))) {
            let names = imports(&read(&file)).into_iter().filter(|name| rank.get(name) > Some(&position));
            upward.extend(names.map(|name| format!("{} imports {name}", file.display())));
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}
