//! One test for each cause, named after it.

use std::fs;
use std::time::{Duration, SystemTime};

use drawstring::TableType::{CopyOnWrite, MergeOnRead};
use drawstring::format::payload::{CommitMetadata, CompactionPlan, InstantInfo, Payload, RollbackPlan};
use drawstring::{Operation, Service};
use drawstring_oracle::check::Cause;

use crate::fixture::{Fixture, check_at};

const PROPERTIES: &str = ".hoodie/hoodie.properties";
const TIMELINE: &str = ".hoodie/timeline";
const FUTURE: &str = "29990101000000000";

fn shifted(time: &str, by: i64) -> String {
    (time.parse::<i64>().unwrap() + by).to_string()
}

#[test]
fn every_cause_is_planted_and_documented() {
    let (tests, manual) =
        (concat!(include_str!("damage.rs"), include_str!("claims.rs")), include_str!("../../docs/check.md"));
    for cause in Cause::ALL {
        assert!(tests.contains(&format!("async fn {}(", cause.name().replace('-', "_"))), "{cause:?} has no test");
        assert!(
            manual.contains(&format!("| `{}` | {} |", cause.name(), cause.rule())),
            "{cause:?} is not in the manual"
        );
    }
}

#[tokio::test]
async fn damaged_properties() {
    let (table, _) = Fixture::written(CopyOnWrite).await;
    table.replace_text(PROPERTIES, "hoodie.table.name=t", "hoodie.table.name=u");
    assert!(table.expect(Cause::DamagedProperties, PROPERTIES).await.message.contains("checksum"));
    table.remove(PROPERTIES);
    assert!(table.expect(Cause::DamagedProperties, PROPERTIES).await.message.contains("missing"));
}

#[tokio::test]
async fn properties_in_backup() {
    let (table, _) = Fixture::written(CopyOnWrite).await;
    table.rename(PROPERTIES, ".properties", ".properties.backup");
    table.expect(Cause::PropertiesInBackup, PROPERTIES).await;
    assert_eq!(table.check().await.rows, Some(2));
}

#[tokio::test]
async fn wrong_property() {
    let (table, _) = Fixture::written(CopyOnWrite).await;
    table.replace_text(PROPERTIES, "layout.version=2", "layout.version=1");
    assert!(table.expect(Cause::WrongProperty, PROPERTIES).await.message.contains("timeline layout 1"));
}

#[tokio::test]
async fn wrong_partition_metadata() {
    let (table, _) = Fixture::written(CopyOnWrite).await;
    table.replace_text("p/.hoodie_partition_metadata", "partitionDepth=1", "partitionDepth=2");
    table.expect(Cause::WrongPartitionMetadata, "p/.hoodie_partition_metadata").await;
}

#[tokio::test]
async fn unmarked_file() {
    let (table, _) = Fixture::written(CopyOnWrite).await;
    let _writer = table.pending(&["a"]).await;
    assert_eq!(table.check().await.findings.len(), 0);
    let time = table.table.timeline().await.unwrap().pop().unwrap().time;
    let file = table.find("p", &[&time]);
    fs::remove_dir_all(table.path(".hoodie/.temp")).unwrap();
    table.expect(Cause::UnmarkedFile, &file).await;
}

#[tokio::test]
async fn missing_partition_metadata() {
    let (table, _) = Fixture::written(CopyOnWrite).await;
    table.remove("p/.hoodie_partition_metadata");
    table.expect(Cause::MissingPartitionMetadata, "p/.hoodie_partition_metadata").await;
}

#[tokio::test]
async fn unreadable_instant() {
    let (table, [_, second, _]) = Fixture::written(CopyOnWrite).await;
    let file = table.completed_file(&second);
    for length in [100, 0] {
        table.edit(&file, |bytes| bytes.truncate(length));
        table.expect(Cause::UnreadableInstant, &file).await;
    }
}

async fn with_pending_compaction() -> (Fixture, String) {
    let (table, _) = Fixture::written(MergeOnRead).await;
    table.table.schedule(&Service::Compaction).await.unwrap().unwrap();
    let plan = table.find(TIMELINE, &["compaction.requested"]);
    (table, plan)
}

#[tokio::test]
async fn unreadable_plan() {
    let (table, plan) = with_pending_compaction().await;
    table.put(&plan, "");
    table.expect(Cause::UnreadablePlan, &plan).await;
}

#[tokio::test]
async fn log_left_out_of_plan() {
    let (table, plan) = with_pending_compaction().await;
    let mut log = String::new();
    table.edit_payload(&plan, |plan: &mut CompactionPlan| log = plan.operations[0].delta_file_paths.remove(0));
    table.expect(Cause::LogLeftOutOfPlan, &format!("p/{log}")).await;
}

#[tokio::test]
async fn group_in_two_plans() {
    let (table, plan) = with_pending_compaction().await;
    let second = table.copy(&plan, &plan[TIMELINE.len() + 1..][..17], FUTURE);
    table.expect(Cause::GroupInTwoPlans, &second).await;
}

#[tokio::test]
async fn completed_twice() {
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    let second = table.copy(&table.completed_file(&last), &last.completion, FUTURE);
    table.expect(Cause::CompletedTwice, &second).await;
}

#[tokio::test]
async fn wrong_table_type() {
    let (table, [.., last]) = Fixture::written(MergeOnRead).await;
    table.replace_text(PROPERTIES, "MERGE_ON_READ", "COPY_ON_WRITE");
    table.expect(Cause::WrongTableType, &table.file_of(&last)).await;
}

#[tokio::test]
async fn damaged_history() {
    let (table, _) = Fixture::archived().await;
    let file = table.find(".hoodie/timeline/history", &[".parquet"]);
    table.edit(&file, |bytes| bytes.truncate(50));
    table.expect(Cause::DamagedHistory, &file).await;
}

#[tokio::test]
async fn pruned_history() {
    let (table, _) = Fixture::archived().await;
    let file = table.find(".hoodie/timeline/history", &[".parquet"]);
    table.remove(&file);
    table.expect(Cause::PrunedHistory, &file).await;
    assert_eq!(table.check().await.findings.len(), 1, "the files of the lost commits are not strays");
}

#[tokio::test]
async fn shared_requested_time() {
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    let other = format!("{TIMELINE}/{}.clean.requested", last.instant);
    table.put(&other, "");
    table.expect(Cause::SharedRequestedTime, &other).await;
}

#[tokio::test]
async fn completed_before_requested() {
    let (table, [first, ..]) = Fixture::written(CopyOnWrite).await;
    let file = table.rename(&table.completed_file(&first), &first.completion, "20010101000000000");
    table.expect(Cause::CompletedBeforeRequested, &file).await;
}

#[tokio::test]
async fn shared_completion_time() {
    let (table, [_, second, last]) = Fixture::written(CopyOnWrite).await;
    let file = table.rename(&table.completed_file(&second), &second.completion, &last.completion);
    table.expect(Cause::SharedCompletionTime, &file).await;
}

#[tokio::test]
async fn missing_file() {
    let (table, [first, _, last]) = Fixture::written(CopyOnWrite).await;
    for (commit, need) in [(first, "time travel"), (last, "the latest snapshot")] {
        let file = table.file_of(&commit);
        table.remove(&file);
        assert!(table.expect(Cause::MissingFile, &file).await.message.contains(need));
    }
}

#[tokio::test]
async fn truncated_file() {
    let (table, [.., last]) = Fixture::written(MergeOnRead).await;
    table.edit(&table.file_of(&last), Vec::clear);
    table.expect(Cause::TruncatedFile, &table.file_of(&last)).await;
    assert!(!check_at(&table.path(""), true).await.is_healthy(), "sizes need no data");
}

#[tokio::test]
async fn unreadable_file() {
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    table.edit(&table.file_of(&last), |bytes| bytes[4..60].fill(0xff));
    table.expect(Cause::UnreadableFile, &table.file_of(&last)).await;
    assert!(check_at(&table.path(""), true).await.is_healthy(), "a quick check opens no data file");
}

#[tokio::test]
async fn torn_block() {
    let (table, [.., last]) = Fixture::written(MergeOnRead).await;
    table.edit(&table.file_of(&last), |bytes| *bytes.last_mut().unwrap() ^= 1);
    assert!(table.expect(Cause::TornBlock, &table.file_of(&last)).await.message.contains("offset 0"));
}

#[tokio::test]
async fn stray_file() {
    let (table, [first, ..]) = Fixture::written(CopyOnWrite).await;
    let file = table.file_of(&first);
    let stray = table.copy(&file, &file[2..10], "00000000");
    table.expect(Cause::StrayFile, &stray).await;
}

#[tokio::test]
async fn orphan_file() {
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    let orphan = table.copy(&table.file_of(&last), &last.instant, FUTURE);
    table.expect(Cause::OrphanFile, &orphan).await;
    assert!(table.check().await.is_healthy());
}

#[tokio::test]
async fn uncommitted_rows() {
    let (table, [_, second, last]) = Fixture::written(CopyOnWrite).await;
    table.remove(&table.completed_file(&second));
    table.expect(Cause::UncommittedRows, &table.file_of(&last)).await;
}

#[tokio::test]
async fn overlapping_commits() {
    let (table, [_, second, last]) = Fixture::written(MergeOnRead).await;
    table.rename(&table.completed_file(&second), &second.completion, FUTURE);
    table.expect(Cause::OverlappingCommits, &table.file_of(&last)).await;
}

#[tokio::test]
async fn stale_rewrite() {
    let (table, [first, second, last]) = Fixture::written(CopyOnWrite).await;
    table.edit_payload(&table.completed_file(&last), |commit: &mut CommitMetadata| {
        commit.partition_to_write_stats.get_mut("p").unwrap()[0].prev_commit = first.instant;
    });
    table.expect(Cause::StaleRewrite, &table.file_of(&second)).await;
}

#[tokio::test]
async fn write_to_replaced_group() {
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    table.write(Operation::InsertOverwrite, &["c"]).await;
    table.rename(&table.completed_file(&last), &last.completion, FUTURE);
    table.expect(Cause::WriteToReplacedGroup, &table.file_of(&last)).await;
}

#[tokio::test]
async fn commit_rolled_back() {
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    let target = InstantInfo { commit_time: last.instant.clone(), action: "commit".into() };
    let plan = RollbackPlan { instant_to_rollback: Some(target), ..RollbackPlan::default() };
    table.put(&format!("{TIMELINE}/{FUTURE}.rollback.requested"), plan.encode().unwrap());
    table.expect(Cause::CommitRolledBack, &table.completed_file(&last)).await;
}

#[tokio::test]
async fn stuck_instant() {
    let (table, _) = Fixture::written(CopyOnWrite).await;
    let pending = format!("{TIMELINE}/{FUTURE}.inflight");
    table.put(&pending, "");
    let two_hours_ago = SystemTime::now() - Duration::from_secs(7200);
    fs::File::options().write(true).open(table.path(&pending)).unwrap().set_modified(two_hours_ago).unwrap();
    table.expect(Cause::StuckInstant, &pending).await;
    table.put(&format!(".hoodie/.heartbeat/{FUTURE}"), "");
    assert_eq!(table.check().await.findings, []);
}

#[tokio::test]
async fn leftover_markers() {
    let (table, [.., last]) = Fixture::written(CopyOnWrite).await;
    let folder = format!(".hoodie/.temp/{}", last.instant);
    table.put(&format!("{folder}/{}.marker.MERGE", table.file_of(&last)), "");
    table.expect(Cause::LeftoverMarkers, &folder).await;
    table.put(&format!(".hoodie/.heartbeat/{}", last.instant), "signed");
    assert_eq!(table.check().await.findings, []);
}

#[tokio::test]
async fn pending_before_timeline() {
    let (table, commits) = Fixture::archived().await;
    let (last, time) = (commits.last().unwrap(), shifted(&commits[0].instant, 1));
    table.put(&format!("{TIMELINE}/{time}.inflight"), "");
    let debris = table.copy(&table.file_of(last), &last.instant, &time);
    table.expect(Cause::PendingBeforeTimeline, &debris).await;
}

#[tokio::test]
async fn no_active_commit() {
    let (table, _) = Fixture::archived().await;
    let files = std::fs::read_dir(table.path(TIMELINE)).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.is_file()).for_each(|path| std::fs::remove_file(path).unwrap());
    assert!(table.check().await.findings.iter().any(|finding| finding.cause == Cause::NoActiveCommit));
    let error = table.table.read().count().await.unwrap_err();
    assert!(error.kind() == drawstring::ErrorKind::Damaged && error.to_string().contains("has lost the commits after"));
}

#[tokio::test]
async fn undone_commit_returns() {
    let (table, [_, saved, last]) = Fixture::written(CopyOnWrite).await;
    let file = table.completed_file(&last);
    let content = fs::read(table.path(&file)).unwrap();
    table.run(Service::Savepoint { instant: Some(saved.instant.clone()), comment: String::new() }).await;
    table.run(Service::Restore(saved.instant)).await;
    table.put(&file, &content);
    table.expect(Cause::UndoneCommitReturns, &file).await;
    let pending = |state| format!("{TIMELINE}/{}.{state}", last.instant);
    table.put(&pending("commit.requested"), "");
    table.expect(Cause::UndoneCommitReturns, &file).await;
    table.table.run(&Service::Archive).await.unwrap();
    assert_eq!(table.check().await.findings.len(), 0);

    // With all its files, it is a commit that the restore failed to remove.
    table.put(&file, &content);
    table.put(&pending("commit.requested"), "");
    table.put(&pending("inflight"), "");
    assert!(table.check().await.findings.iter().any(|finding| finding.cause == Cause::MissingFile));
}

#[tokio::test]
async fn replaced_group_returns() {
    let (table, _) = Fixture::archived().await;
    let returned = table.copy(&table.find(".hoodie/.aux/replaced", &[]), ".hoodie/.aux/replaced", "p");
    table.expect(Cause::ReplacedGroupReturns, &returned).await;
}

#[tokio::test]
async fn duplicate_key() {
    let table = Fixture::with(CopyOnWrite, &[("drawstring.isolation", "hudi")]).await;
    let (first, second) = (table.pending(&["a"]).await, table.pending(&["a"]).await);
    for commit in [first.commit().await.unwrap(), second.commit().await.unwrap()] {
        assert!(table.expect(Cause::DuplicateKey, &table.file_of(&commit)).await.message.contains("p/a"));
    }
}

#[tokio::test]
async fn inserted_duplicate() {
    let (table, _) = Fixture::written(CopyOnWrite).await;
    let insert = table.write(Operation::BulkInsert, &["a"]).await;
    table.expect(Cause::InsertedDuplicate, &table.file_of(&insert)).await;
    assert!(table.check().await.is_healthy());
}

async fn with_metadata_table() -> (Fixture, drawstring::Commit) {
    let table = Fixture::with(CopyOnWrite, &[("hoodie.metadata.enable", "true")]).await;
    table.upsert(&["a"]).await;
    table.upsert(&["a"]).await;
    let last = table.upsert(&["b"]).await;
    assert_eq!(table.check().await.findings, []);
    (table, last)
}

#[tokio::test]
async fn metadata_table_behind() {
    let (table, last) = with_metadata_table().await;
    table.remove(&table.find(".hoodie/metadata/.hoodie/timeline", &[&format!("{}_", last.instant)]));
    table.expect(Cause::MetadataTableBehind, &table.completed_file(&last)).await;
}

#[tokio::test]
async fn metadata_table_disagrees() {
    let (table, last) = with_metadata_table().await;
    table.edit(&table.find(".hoodie/metadata/files", &[&last.instant]), Vec::clear);
    table.expect(Cause::MetadataTableDisagrees, &table.file_of(&last)).await;
}
