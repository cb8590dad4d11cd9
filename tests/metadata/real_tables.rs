//! Metadata tables that Apache Hudi wrote.

use drawstring::{Filter, Operation, Options, Table};
use drawstring_tests::counting::CountingStore;
use drawstring_tests::real_tables::{RealTable, names};
use futures::TryStreamExt;

use crate::support::{input, text};
use crate::{assert_agrees, matching, plain};

async fn with_metadata_table(name: &str) -> Option<(RealTable, Table)> {
    let real = RealTable::unpack(name).filter(|_| !name.contains("lance"))?;
    let table = Table::open(&real.location(), Options::new()).await.unwrap();
    (!table.indexes().await.unwrap().is_empty()).then_some((real, table))
}

#[tokio::test]
async fn listings_and_look_ups_equal_those_from_storage() {
    let mut differences = Vec::new();
    for name in names() {
        let Some((real, table)) = with_metadata_table(&name).await else { continue };
        differences.extend(table.check_metadata().await.unwrap().into_iter().map(|line| format!("{name}: {line}")));
        let ((counted, store), plain) =
            (CountingStore::open(&real.location(), Options::new()).await, plain(&real.location()).await);
        let indexes = table.indexes().await.unwrap();
        let secondary =
            indexes.iter().filter(|index| index.name.starts_with("secondary")).flat_map(|index| &index.columns);
        let mut columns: Vec<_> =
            table.key_fields().iter().chain(table.ordering_fields()).chain(secondary).cloned().collect();
        if name.ends_with("all_types") || name == "v9_cow_txns_simple_meta" {
            let all = plain.read().with_meta_columns().stream().await.unwrap().schema();
            columns = all.fields().iter().map(|field| field.name().clone()).collect();
        }
        for column in &columns {
            let Some(value) = text(plain.read().columns([column])).await.into_iter().find(|value| value != "null")
            else {
                continue;
            };
            let filter = format!("`{column}` = '{}'", value.replace('\'', "''"));
            if plain.read().filter(Filter::parse(&filter).unwrap()).count().await.is_ok() {
                assert_eq!(
                    matching(counted.read(), &filter).await,
                    matching(plain.read(), &filter).await,
                    "{name}: {filter}"
                );
            }
        }
        let listed = store.take().into_iter().find(|(kind, path)| *kind == "list" && !path.starts_with(".hoodie"));
        assert!(listed.is_none() || name.starts_with("v6"), "{name} listed {listed:?}");
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[tokio::test]
async fn our_commits_and_compactions_keep_hudis_partitions_right() {
    for name in
        ["v8_mor_every_index", "v8_mor_all_types", "v8_mor_trips_8i3u1d", "v8_cow_restored", "v9_mor_txns_simple_meta"]
    {
        let Some((real, _)) = with_metadata_table(name).await else { continue };
        let options = Options::new().set("hoodie.metadata.compact.max.delta.commits", 2);
        let table = Table::open(&real.location(), options).await.unwrap();
        let rows: Vec<_> = table.read().stream().await.unwrap().try_collect().await.unwrap();
        let first = rows.iter().find(|batch| batch.num_rows() > 0).unwrap().slice(0, 1);
        for operation in [Operation::Delete, Operation::Upsert, Operation::Upsert] {
            table.write(operation, input([first.clone()])).await.unwrap();
            assert_agrees(&table, (name, operation)).await;
        }
    }
}
