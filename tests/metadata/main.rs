//! The metadata table: that it follows the data, survives failures, and saves work without changing an answer.

mod failures;
mod indexes;
mod planning;
mod real_tables;
#[allow(dead_code)]
#[path = "../write/support.rs"]
mod support;
mod workloads;

use drawstring::{Filter, Options, Read, Table};

const EVERY_INDEX: [(&str, &str); 2] =
    [("hoodie.metadata.record.index.enable", "true"), ("hoodie.metadata.index.bloom.filter.enable", "true")];

async fn assert_agrees(table: &Table, context: impl std::fmt::Debug) {
    assert_eq!(table.check_metadata().await.unwrap(), [""; 0], "{context:?}");
}

/// A handle that lists storage and skips nothing.
async fn plain(location: &str) -> Table {
    let options = Options::new().set("hoodie.metadata.enable", false).set("hoodie.enable.data.skipping", false);
    Table::open(location, options).await.unwrap()
}

async fn matching(read: Read, filter: &str) -> Vec<String> {
    support::sorted_text(read.filter(Filter::parse(filter).unwrap())).await
}

fn secondary(column: &str) -> drawstring::MetadataIndex {
    drawstring::MetadataIndex::Secondary { name: column.into(), column: column.into() }
}
