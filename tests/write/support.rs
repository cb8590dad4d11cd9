//! Small tables in temporary folders, and rows as text.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use drawstring::{Commit, Error, FileSlice, Operation, Options, Read, Result, Table, TableSpec, TableType};
use futures::{Stream, TryStreamExt, stream};
use tempfile::TempDir;

pub const BOTH_TYPES: [TableType; 2] = [TableType::CopyOnWrite, TableType::MergeOnRead];
pub const NON_BLOCKING: Settings<'_> = &[
    ("hoodie.write.concurrency.mode", "NON_BLOCKING_CONCURRENCY_CONTROL"),
    ("hoodie.index.type", "BUCKET"),
    ("hoodie.bucket.index.num.buckets", "1"),
];

/// Key, partition, ordering value, payload. The payload `-` marks a row as deleted.
pub type Row<'a> = (&'a str, &'a str, i64, &'a str);
pub type Settings<'a> = &'a [(&'a str, &'a str)];

pub struct Fixture {
    pub table: Table,
    folder: TempDir,
}

/// Keyed by `id`, partitioned by `part`, ordered by `ts`.
pub fn spec(table_type: TableType) -> TableSpec {
    TableSpec::new("t").table_type(table_type).key(["id"]).partition_by(["part"]).ordering("ts")
}

/// Services are off, so that tests see the files that writes make.
pub fn options(settings: Settings<'_>) -> Options {
    [("drawstring.services", "off")].iter().chain(settings).copied().collect()
}

impl Fixture {
    pub async fn new(table_type: TableType, settings: Settings<'_>) -> Self {
        Self::of(&spec(table_type), options(settings)).await
    }

    pub async fn of(spec: &TableSpec, options: Options) -> Self {
        // Memory, where there is such a folder, spares thousands of waits for the disk.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let table = Table::create(folder.path().join("t").to_str().unwrap(), spec, options).await.unwrap();
        Self { table, folder }
    }

    pub fn path(&self) -> std::path::PathBuf {
        self.folder.path().join("t")
    }

    pub async fn reopen(&self, options: Options) -> Table {
        Table::open(self.path().to_str().unwrap(), options).await.unwrap()
    }

    pub async fn write(&self, operation: Operation, batch: RecordBatch) -> Commit {
        self.table.write(operation, input([batch])).await.unwrap()
    }

    pub async fn upsert(&self, rows: &[Row<'_>]) -> Commit {
        self.write(Operation::Upsert, batch(rows)).await
    }

    /// The error of a write that must be refused and must leave no trace.
    pub async fn refusal(&self, operation: Operation, batch: RecordBatch) -> Error {
        let before = files_under(self.folder.path());
        let error = self.table.write(operation, input([batch])).await.unwrap_err();
        assert_eq!(files_under(self.folder.path()), before, "{error}");
        error
    }

    /// The rows as `id part ts v`, sorted.
    pub async fn rows(&self) -> Vec<String> {
        self.columns(&["id", "part", "ts", "v"]).await
    }

    pub async fn columns(&self, names: &[&str]) -> Vec<String> {
        sorted_text(self.table.read().columns(names.iter().copied())).await
    }

    pub async fn slices(&self) -> Vec<FileSlice> {
        let groups = self.table.file_groups(None).await.unwrap();
        groups.into_iter().filter(|group| group.replaced_by.is_none()).filter_map(|group| group.current).collect()
    }

    pub fn data_files(&self) -> Vec<String> {
        let mut paths = files_under(&self.path());
        paths.retain(|path| !path.contains(".hoodie"));
        paths
    }
}

pub fn input(batches: impl IntoIterator<Item = RecordBatch>) -> impl Stream<Item = Result<RecordBatch>> + Send {
    stream::iter(batches.into_iter().map(Ok).collect::<Vec<_>>())
}

pub fn batch(rows: &[Row<'_>]) -> RecordBatch {
    let mut columns = vec![
        ("id", texts(rows.iter().map(|row| row.0))),
        ("part", texts(rows.iter().map(|row| row.1))),
        ("ts", array(Int64Array::from_iter_values(rows.iter().map(|row| row.2)))),
        ("v", texts(rows.iter().map(|row| row.3))),
    ];
    if rows.iter().any(|row| row.3 == "-") {
        columns.push(("_hoodie_is_deleted", array(rows.iter().map(|row| row.3 == "-").collect::<BooleanArray>())));
    }
    batch_of(columns)
}

/// Every column may be null.
pub fn batch_of<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, column)| (name, column, true))).unwrap()
}

pub fn array(values: impl arrow::array::Array + 'static) -> ArrayRef {
    Arc::new(values)
}

pub fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    array(StringArray::from_iter_values(values.into_iter().collect::<Vec<_>>()))
}

pub fn counts(commit: &Commit) -> (u64, u64, u64) {
    (commit.inserted, commit.updated, commit.deleted)
}

/// Each row's values with spaces between them, in the order read.
pub async fn text(query: Read) -> Vec<String> {
    let batches: Vec<RecordBatch> = query.stream().await.unwrap().try_collect().await.unwrap();
    let style = FormatOptions::new().with_null("null");
    let mut lines = Vec::new();
    for batch in &batches {
        let columns: Vec<_> =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &style).unwrap()).collect();
        let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join(" ");
        lines.extend((0..batch.num_rows()).map(line));
    }
    lines
}

pub async fn sorted_text(query: Read) -> Vec<String> {
    let mut lines = text(query).await;
    lines.sort();
    lines
}

fn files_under(folder: &Path) -> Vec<String> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name().into_string().unwrap())).unwrap();
        match path.is_dir() {
            true => paths.extend(files_under(&path).into_iter().map(|below| format!("{name}/{below}"))),
            false => paths.push(name),
        }
    }
    paths.sort();
    paths
}

#[track_caller]
pub fn assert_mentions(error: &Error, words: &str) {
    assert!(error.to_string().contains(words), "{error}");
}

pub fn footer(path: &Path) -> parquet::file::metadata::ParquetMetaData {
    parquet::file::metadata::ParquetMetaDataReader::new().parse_and_finish(&std::fs::File::open(path).unwrap()).unwrap()
}

pub fn footer_value(path: &Path, key: &str) -> Option<String> {
    footer(path).file_metadata().key_value_metadata()?.iter().find(|entry| entry.key == key)?.value.clone()
}
