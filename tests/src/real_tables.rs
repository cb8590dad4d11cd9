//! Tables that Apache Hudi wrote, each with the recorded answers to some queries. They are kept beside the project.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use drawstring::format::schema::META_COLUMNS;
use drawstring::{Read, Table};
use serde_json::Value;
use tempfile::TempDir;

/// The names of all tables. Without the tables there are none, unless `DRAWSTRING_REQUIRE_PEERS` makes that a failure.
pub fn names() -> Vec<String> {
    let paths = fs::read_dir(folder()).into_iter().flatten().map(|entry| entry.unwrap().path());
    let archives = paths.filter(|path| path.extension().is_some_and(|extension| extension == "zip"));
    let mut names: Vec<_> = archives.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned()).collect();
    names.sort();
    if names.is_empty() {
        assert!(std::env::var_os("DRAWSTRING_REQUIRE_PEERS").is_none(), "no tables in {}", folder().display());
        eprintln!("skipped: no tables in {}", folder().display());
    }
    names
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/tables")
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
    /// `None` if the tables are missing.
    pub fn unpack(name: &str) -> Option<Self> {
        if names().is_empty() {
            return None;
        }
        let copy = TempDir::new().unwrap();
        let archive = File::open(folder().join(format!("{name}.zip"))).unwrap();
        zip::ZipArchive::new(archive).unwrap().extract(copy.path()).unwrap();
        let recorded: Vec<Value> =
            serde_json::from_slice(&fs::read(folder().join(format!("{name}.json"))).unwrap()).unwrap();
        let answer = |recorded: Value| Answer {
            query: recorded["query"].clone(),
            expected: recorded["rows"]
                .as_array()
                .cloned()
                .ok_or_else(|| recorded["error"].as_str().unwrap().to_owned()),
        };
        Some(Self { name: name.to_owned(), answers: recorded.into_iter().map(answer).collect(), copy })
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
