//! Loading files exactly once, and transforms.

use std::sync::Arc;

use arrow::array::{Int64Array, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Field;
use drawstring::TableType::CopyOnWrite;
use drawstring::{ErrorKind, Flatten, Ingest, Operation, Rows, Service, SourceFile, Transform};
use futures::{StreamExt, TryStreamExt};

use crate::support::*;

/// A file holds one row, whose key is its name.
fn read(files: &[SourceFile]) -> Rows {
    input([batch(&files.iter().map(|file| (file.name.as_str(), "p", 0, "x")).collect::<Vec<_>>())]).boxed()
}

/// The names that one commit loads.
async fn load(ingest: &mut Ingest, names: &[impl AsRef<str>]) -> Vec<String> {
    let files: Vec<_> = names.iter().map(|name| SourceFile::new(name.as_ref(), 10)).collect();
    let loaded = ingest.load(&files, read).await.unwrap();
    loaded.into_iter().flat_map(|loaded| loaded.files).map(|file| file.name).collect()
}

#[tokio::test]
async fn a_checkpoint_outlives_archival_and_belongs_to_one_source() {
    let tiny = [
        ("drawstring.services", "inline"),
        ("drawstring.ingest.full.checkpoint.commits", "3"),
        ("hoodie.metadata.enable", "false"),
        ("hoodie.clean.commits.retained", "1"),
        ("hoodie.keep.min.commits", "2"),
        ("hoodie.keep.max.commits", "3"),
    ];
    let (fixture, mut names) = (Fixture::new(CopyOnWrite, &tiny).await, Vec::new());
    for number in 0..5 {
        names.push(format!("f{number}"));
        assert_eq!(load(&mut fixture.table.ingest("in"), &names).await, names[number..]);
    }
    for version in 0..6 {
        fixture.upsert(&[("other", "p", version, "y")]).await;
    }
    let history = fixture.table.history().await.unwrap();
    assert!(history.iter().filter(|it| it.archived && it.action == drawstring::Action::Commit).count() >= 5);
    assert_eq!(load(&mut fixture.table.ingest("in"), &names).await, [""; 0]);
    assert_eq!(load(&mut fixture.table.ingest("elsewhere"), &names).await, names);
}

#[tokio::test]
async fn a_commit_takes_no_more_than_its_bytes_and_a_name_once() {
    let fixture = Fixture::new(CopyOnWrite, &[]).await;
    let (mut ingest, names) = (fixture.table.ingest("in").batch_bytes(25), ["a", "a", "b", "c"]);
    assert_eq!(load(&mut ingest, &names).await, ["a", "b"]);
    assert_eq!(load(&mut ingest.batch_bytes(1), &names).await, ["c"]);
}

#[tokio::test]
async fn a_restore_makes_the_files_after_its_savepoint_new_again() {
    let fixture = Fixture::new(CopyOnWrite, &[]).await;
    let mut ingest = fixture.table.ingest("in").operation(Operation::Insert);
    load(&mut ingest, &["a"]).await;
    let saved = fixture.table.run(&Service::Savepoint { instant: None, comment: String::new() }).await.unwrap();
    load(&mut ingest, &["a", "b"]).await;
    fixture.table.run(&Service::Restore(saved[0].instant.clone().unwrap())).await.unwrap();
    assert_eq!(load(&mut ingest, &["a", "b"]).await, ["b"]);
    assert_eq!(fixture.columns(&["id"]).await, ["a", "b"]);
}

#[tokio::test]
async fn rivals_for_one_source_load_each_file_once() {
    let fixture = Fixture::new(CopyOnWrite, &[]).await;
    let rival = async || load(&mut fixture.table.ingest("in").operation(Operation::BulkInsert), &["a", "b"]).await;
    assert_eq!(futures::future::join_all([rival(), rival(), rival()]).await.concat(), ["a", "b"]);
    assert_eq!(fixture.columns(&["id"]).await, ["a", "b"]);
}

#[tokio::test]
async fn flattening_keeps_the_nulls_of_a_struct_and_refuses_a_name_twice() {
    let parent = |name: &str, child: arrow::array::ArrayRef, nulls| {
        array(StructArray::new(
            [Arc::new(Field::new(name, child.data_type().clone(), false))].into(),
            vec![child],
            nulls,
        ))
    };
    let inner = parent("c", array(Int64Array::from(vec![1, 2])), None);
    let nested = ("a", parent("b", inner, Some(NullBuffer::from(vec![true, false]))));
    let flatten = async |rows| Flatten::new().apply(input([rows]).boxed()).await?.try_collect::<Vec<_>>().await;
    let expected = batch_of([("a_b_c", array(Int64Array::from(vec![Some(1), None])))]);
    assert_eq!(flatten(batch_of([nested.clone()])).await.unwrap(), [expected]);
    let error = flatten(batch_of([nested, ("a_b_c", texts(["x", "y"]))])).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_mentions(&error, "a_b_c");
}
