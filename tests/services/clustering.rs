use drawstring::TableType::CopyOnWrite;
use drawstring::{Action, ErrorKind, Service, State, TableType};

use crate::support::{BOTH_TYPES, Fixture, Settings, assert_mentions, options, text};

const SORT: &str = "hoodie.clustering.plan.strategy.sort.columns";

async fn three_small_groups(table_type: TableType, settings: Settings<'_>) -> Fixture {
    let fixture = Fixture::new(table_type, &[settings, &[("hoodie.parquet.small.file.limit", "0")]].concat()).await;
    for row in [("a", "p", 3, "x"), ("b", "p", 1, "x"), ("c", "p", 2, "x"), ("c", "p", 2, "y")] {
        fixture.upsert(&[row]).await;
    }
    assert_eq!(fixture.slices().await.len(), 3);
    fixture
}

#[tokio::test]
async fn small_groups_become_one_sorted_group_with_their_commit_times() {
    for table_type in BOTH_TYPES {
        let fixture = three_small_groups(table_type, &[(SORT, "ts")]).await;
        let before = fixture.columns(&["id", "v", "_hoodie_commit_time"]).await;
        assert_eq!(fixture.run(Service::Clustering).await.len(), 1);
        assert_eq!(fixture.slices().await.len(), 1);
        assert_eq!(text(fixture.table.read().columns(["id"])).await, ["b", "c", "a"]);
        assert_eq!(fixture.columns(&["id", "v", "_hoodie_commit_time"]).await, before);
        fixture.assert_healthy().await;
    }
}

#[tokio::test]
async fn an_update_to_a_group_being_clustered_is_rejected() {
    let fixture = three_small_groups(CopyOnWrite, &[]).await;
    let update = fixture.pending(&[("a", "p", 9, "new")]).await;
    fixture.table.schedule(&Service::Clustering).await.unwrap().unwrap();
    let error = update.commit().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);
    assert_mentions(&error, "clustering");
    assert_eq!(fixture.table.execute(&Service::Clustering).await.unwrap().len(), 1);
    assert_eq!(fixture.rows().await, ["a p 3 x", "b p 1 x", "c p 2 y"]);
}

#[tokio::test]
async fn an_update_may_roll_the_clustering_back() {
    let fixture = three_small_groups(CopyOnWrite, &[("hoodie.clustering.updates.strategy", "allow")]).await;
    fixture.table.schedule(&Service::Clustering).await.unwrap().unwrap();
    fixture.upsert(&[("a", "p", 9, "new")]).await;
    assert_eq!(fixture.count(Action::Clustering, State::Requested).await, 0);
    assert_eq!(fixture.table.execute(&Service::Clustering).await.unwrap(), []);
    assert_eq!(fixture.rows().await, ["a p 9 new", "b p 1 x", "c p 2 y"]);
}

#[tokio::test]
async fn a_plan_that_could_not_run_is_never_published() {
    let fixture = three_small_groups(CopyOnWrite, &[]).await;
    let table = fixture.reopen(options(&[(SORT, "nope")])).await;
    assert_mentions(&table.schedule(&Service::Clustering).await.unwrap_err(), "`nope`");
    assert_eq!(fixture.count(Action::Clustering, State::Requested).await, 0);
}
