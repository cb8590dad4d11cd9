//! Metadata tables that Apache Hudi wrote.

use drawstring::{Filter, Operation, Options, Table};
use drawstring_tests::counting::CountingStore;
use drawstring_tests::real_tables::{RealTable, names};
use futures::TryStreamExt;

use crate::support::{input, text};
use crate::{assert_agrees, matching, plain};

async fn with_metadata_table(name: &str) -> Option<(RealTable, Table)> {
    let real = (!name.contains("lance")).then(|| RealTable::unpack(name))?;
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
    let flawed = std::iter::once("v6_mor_shops").chain(WITH_A_KEY_LEFT_OUT);
    let expected: Vec<_> = flawed.map(|name| format!("{name}: record_index: key \"6\" is in a")).collect();
    assert_eq!(Vec::from_iter(differences.iter().filter_map(|line| line.split('/').next())), expected);
}

/// Hudi deleted the key 6 of these and wrote it again, and its record index lacks it. So did Hudi 0.15 in version 6.
const WITH_A_KEY_LEFT_OUT: [&str; 2] = ["v8_mor_shops", "v9_mor_shops"];

#[tokio::test]
async fn a_key_that_hudi_left_out_of_its_record_index_is_found_and_not_doubled() {
    for name in WITH_A_KEY_LEFT_OUT {
        for index in ["GLOBAL_SIMPLE", "RECORD_INDEX"] {
            let real = RealTable::unpack(name);
            let table = Table::open(&real.location(), Options::new().set("hoodie.index.type", index)).await.unwrap();
            let six = table.read().filter(Filter::column("id").eq(6));
            let rows: Vec<_> = six.clone().stream().await.unwrap().try_collect().await.unwrap();
            let commit = table.write(Operation::Upsert, input(rows)).await.unwrap();
            assert_eq!((commit.updated, table.read().count().await.unwrap()), (1, 10), "{name}, {index}");
        }
    }
}

#[tokio::test]
#[cfg_attr(not(outside_tables), ignore = "needs the larger set of real tables")]
async fn our_commits_and_compactions_keep_hudis_partitions_right() {
    for name in ["v8_mor_every_index", "v8_mor_trips_8i3u1d", "v8_cow_restored", "v9_mor_txns_simple_meta"] {
        let (real, _) = with_metadata_table(name).await.unwrap();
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
