//! Tables that Apache Hudi wrote, each with the recorded answers to some queries.
//!
//! A few are in `tests/tables`. A larger set may lie beside the project, and is then tested too.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use drawstring::format::schema::META_COLUMNS;
use drawstring::{Read, Table};
use serde_json::Value;
use tempfile::TempDir;

const FOLDERS: [&str; 2] = ["tables", "../../shared/tables"];

/// The files with this extension in a subfolder of either set.
pub fn files(subfolder: &str, extension: &str) -> Vec<PathBuf> {
    let folders = FOLDERS.map(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join(subfolder));
    let entries = folders.into_iter().flat_map(fs::read_dir).flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    assert!(!paths.is_empty(), "no real tables have a .{extension} file");
    paths
}

/// The names of all tables.
pub fn names() -> Vec<String> {
    files("", "zip").iter().map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned()).collect()
}

/// A private copy of one table.
pub struct RealTable {
    pub name: String,
    pub answers: Vec<Answer>,
    copy: TempDir,
}

/// A query with its rows, or with the reason why it must be refused.
pub struct Answer {
    pub query: Value,
    pub expected: Result<Vec<Value>, String>,
}

impl RealTable {
    pub fn unpack(name: &str) -> Self {
        let path = files("", "zip").into_iter().find(|path| path.ends_with(format!("{name}.zip"))).expect(name);
        let copy = TempDir::new().unwrap();
        let archive = File::open(&path).unwrap();
        zip::ZipArchive::new(archive).unwrap().extract(copy.path()).unwrap();
        let recorded: Vec<Value> = serde_json::from_slice(&fs::read(path.with_extension("json")).unwrap()).unwrap();
        let answer = |recorded: Value| Answer {
            query: recorded["query"].clone(),
            expected: recorded["rows"]
                .as_array()
                .cloned()
                .ok_or_else(|| recorded["error"].as_str().unwrap().to_owned()),
        };
        Self { name: name.to_owned(), answers: recorded.into_iter().map(answer).collect(), copy }
    }

    pub fn path(&self) -> PathBuf {
        self.copy.path().join(&self.name)
    }

    pub fn location(&self) -> String {
        self.path().to_str().unwrap().to_owned()
    }
}

impl Answer {
    /// The recorded query, with meta columns.
    pub fn read(&self, table: &Table) -> Read {
        let flags = self.query.as_object().unwrap();
        flags.iter().fold(table.read().with_meta_columns(), |read, (flag, value)| {
            match (flag.as_str(), value.as_str()) {
                ("as_of", Some(time)) => read.as_of(time),
                ("since", Some(time)) => read.since(time),
                ("until", Some(time)) => read.until(time),
                ("read_optimized", _) => read.read_optimized(),
                ("cdc", _) => read.cdc(),
                _ => panic!("unknown flag {flag}"),
            }
        })
    }
}

/// `row` without what the recorded answers leave out: two of the meta columns, and those that a table does not fill.
pub fn as_recorded(mut row: Value) -> Value {
    let is_left_out = |name: &str, value: &Value| {
        ["_hoodie_commit_seqno", "_hoodie_file_name"].contains(&name)
            || (META_COLUMNS.contains(&name) && value.is_null())
    };
    row.as_object_mut().unwrap().retain(|name, value| !is_left_out(name, value));
    row
}
