//! A damaged table gives the right answer or an error, and never a panic.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use drawstring::format::file_name::{FileKind, FileName};
use drawstring::format::instant::InstantName;
use drawstring::{ErrorKind, Result, State};
use drawstring_tests::json::canonical;
use drawstring_tests::real_tables::{Answer, RealTable};

use crate::forge::{Forge, encode, named};
use crate::real::ask;
use crate::support::{column, open, rows};

/// Between them they have every kind of file, in each table version.
const TABLES: [&str; 11] = [
    "v6_cow_clustered",
    "v6_mor_bucket_index",
    "v6_mor_nonpartitioned_rollback",
    "v8_cow_cdc_data_before_after",
    "v8_cow_cleaned_and_archived",
    "v8_cow_columns_renamed_and_dropped",
    "v8_cow_restored",
    "v8_mor_log_compaction",
    "v8_mor_logs_older_than_timeline",
    "v8_mor_pending_compaction",
    "v9_mor_nonpartitioned_rollback",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Damage {
    Deleted,
    Emptied,
    Halved,
    LastByteCut,
    /// One byte in sixteen of the second half is changed.
    Garbled,
}

impl Damage {
    const LOSSES: [Self; 4] = [Self::Deleted, Self::Emptied, Self::Halved, Self::LastByteCut];

    /// Runs `check` while the file is damaged, unless this damage would not change it.
    async fn during(self, path: &Path, check: impl AsyncFnOnce()) {
        let whole = fs::read(path).unwrap();
        let mut left = whole.clone();
        match self {
            Self::Deleted => fs::remove_file(path).unwrap(),
            _ if whole.is_empty() => return,
            Self::Emptied => left.clear(),
            Self::Halved => left.truncate(whole.len() / 2),
            Self::LastByteCut => left.truncate(whole.len() - 1),
            Self::Garbled => left[whole.len() / 2..].iter_mut().step_by(16).for_each(|byte| *byte ^= 0x55),
        }
        if self != Self::Deleted {
            fs::write(path, left).unwrap();
        }
        check().await;
        fs::write(path, whole).unwrap();
    }
}

/// Paths relative to `root`, apart from Hadoop's checksums and the metadata table.
fn files_below(root: &Path, folder: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(root.join(folder)).unwrap().map(|entry| entry.unwrap()) {
        let path = drawstring::env::join(folder, entry.file_name().to_str().unwrap());
        if entry.file_type().unwrap().is_file() {
            paths.extend(Some(path).filter(|path| !path.ends_with(".crc")));
        } else if path != ".hoodie/metadata" {
            paths.extend(files_below(root, &path));
        }
    }
    paths.sort();
    paths
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

/// Whether a commit on the active timeline names the file.
fn is_named_by_a_commit(table: &RealTable, path: &str) -> bool {
    let is_completed =
        |file: &String| InstantName::parse(name_of(file)).is_some_and(|name| name.state == State::Completed);
    let commits =
        files_below(&table.path(), ".hoodie").into_iter().filter(|file| is_completed(file) && file.ends_with("commit"));
    let mut contents = commits.map(|file| fs::read(table.path().join(file)).unwrap());
    contents.any(|content| content.windows(path.len()).any(|window| window == path.as_bytes()))
}

fn is_right(found: &Result<Vec<String>>, answer: &Answer) -> bool {
    matches!((found, &answer.expected), (Ok(found), Ok(expected)) if *found == canonical(expected.clone()))
}

#[tokio::test]
#[cfg_attr(not(outside_tables), ignore = "needs the larger set of real tables")]
async fn losing_committed_data_gives_the_right_answer_or_an_error_that_names_the_file() {
    let mut errors = 0;
    for table in TABLES.into_iter().map(RealTable::unpack) {
        let is_data = |path: &String| FileName::parse(name_of(path)).is_some() && is_named_by_a_commit(&table, path);
        for path in files_below(&table.path(), "").into_iter().filter(is_data) {
            for (turn, damage) in Damage::LOSSES.into_iter().enumerate() {
                // Every query meets one kind of loss in each file.
                let answers = table.answers.iter().skip(turn).step_by(Damage::LOSSES.len());
                let check = async || {
                    for answer in answers.filter(|answer| answer.expected.is_ok()) {
                        let found = ask(&table, answer, &[]).await;
                        let names_it = found
                            .as_ref()
                            .is_err_and(|e| e.kind() == ErrorKind::Damaged && e.to_string().contains(&path));
                        errors += usize::from(names_it);
                        assert!(
                            names_it || is_right(&found, answer),
                            "{} {path} {damage:?} {}: {found:?}",
                            table.name,
                            answer.query
                        );
                    }
                };
                damage.during(&table.path().join(&path), check).await;
            }
        }
        assert!(errors > 0);
    }
}

/// The kind of file at `path`, in the words of docs/reading.md.
fn kind_of(path: &str) -> String {
    let name = name_of(path);
    match (InstantName::parse(name), FileName::parse(name)) {
        (Some(instant), _) if instant.action.writes_files() && instant.state == State::Completed => {
            "completed commit".to_owned()
        }
        (Some(instant), _) => format!("{} {}", instant.state, instant.action),
        (_, Some(FileName { kind: FileKind::Log { .. }, .. })) => "log".to_owned(),
        (_, Some(_)) => "base file".to_owned(),
        _ if path.contains("/history/") => "history".to_owned(),
        _ => name
            .rsplit_once('.')
            .filter(|(stem, _)| !stem.is_empty())
            .map_or(name, |(_, extension)| extension)
            .to_owned(),
    }
}

#[tokio::test]
#[cfg_attr(not(outside_tables), ignore = "needs the larger set of real tables")]
async fn only_the_documented_damage_changes_a_snapshot_without_an_error() {
    let mut silent = BTreeSet::new();
    let tables: Vec<_> = TABLES.into_iter().map(RealTable::unpack).collect();
    for table in &tables {
        // The newest timeline file of each kind stands for the others.
        let mut kinds = BTreeSet::new();
        let mut paths = files_below(&table.path(), "");
        paths.reverse();
        paths.retain(|path| InstantName::parse(name_of(path)).is_none() || kinds.insert(kind_of(path)));
        for path in paths {
            let is_data = FileName::parse(name_of(&path)).is_some();
            let is_active_data = is_data && is_named_by_a_commit(table, &path);
            let losses = Damage::LOSSES.into_iter().filter(|_| !is_active_data);
            // Data files have no checksums, so a changed byte in a value is just another value.
            let is_judged = |damage| damage != Damage::Garbled || !is_data;
            for damage in losses.chain([Damage::Garbled]) {
                let check = async || {
                    let found = ask(table, &table.answers[0], &[]).await;
                    if found.is_ok() && !is_right(&found, &table.answers[0]) && is_judged(damage) {
                        let age = if is_data { " of an archived commit" } else { "" };
                        silent.insert(format!("{}{age}: {damage:?}", kind_of(&path)));
                    }
                    if damage == Damage::Garbled {
                        drop(ask(table, table.answers.last().unwrap(), &[]).await);
                    }
                };
                damage.during(&table.path().join(&path), check).await;
            }
        }
    }
    let documented =
        ["base file of an archived commit: Deleted", "completed commit: Deleted", "log of an archived commit: Deleted"];
    assert!(silent.iter().eq(documented), "{silent:#?}");
}

#[tokio::test]
async fn what_leaves_no_trace_is_a_legal_table() {
    let mut forge = Forge::new(6, &[]);
    let loaded = forge.commit_bases(&[("", named(&[(1, 5, "base")]))]);
    let mut write = forge.begin();
    let block = encode(&[write.records(&named(&[(2, 1, "logged")]))]);
    let log = forge.add_log(&mut write, &block);
    let logged = forge.complete(write);
    let mut empty = forge.begin();
    empty.set_schema(&named(&[]));
    forge.complete(empty);
    [loaded, logged].iter().for_each(|archived| forge.forget(archived));

    // Version 6 does not keep the sizes of archived logs, so a cut one looks like a failed write.
    let cut = async || assert_eq!(column(forge.open(&[]).await.read(), "name").await, "base");
    Damage::Halved.during(&forge.path(&log), cut).await;

    // The checksum of the properties covers only the table's name.
    forge.commit_records(&named(&[(1, 1, "late")]));
    assert_eq!(column(forge.open(&[]).await.read(), "name").await, "base logged");
    let properties = forge.path(".hoodie/hoodie.properties");
    fs::write(&properties, fs::read_to_string(&properties).unwrap().replace("hoodie.table.precombine.field=ts", ""))
        .unwrap();
    assert_eq!(column(forge.open(&[]).await.read(), "name").await, "late logged");
}

#[tokio::test]
async fn damage_inside_a_committed_block_is_reported_with_its_offset() {
    for version in [6, 8] {
        let mut forge = Forge::new(version, &[]);
        forge.commit_bases(&[("", named(&[(1, 1, "a")]))]);
        let mut write = forge.begin();
        let blocks = [write.records(&named(&[(1, 2, "b")])), write.records(&named(&[(1, 3, "c")]))];
        let (whole, second) = (encode(&blocks), encode(&blocks[..1]).len());
        let path = forge.add_log(&mut write, &whole);
        forge.complete(write);
        let table = forge.open(&[]).await;

        let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
        for damaged in [flipped(second + 13), flipped(second + 21), flipped(whole.len() - 1), whole[..second].to_vec()]
        {
            fs::write(forge.path(&path), damaged).unwrap();
            let error = rows(table.read()).await.unwrap_err();
            let message = error.to_string();
            assert!(error.kind() == ErrorKind::Damaged && message.contains(&path), "{message}");
            assert!(message.contains(&format!("offset {second}")), "{message}");
        }
    }
}

#[tokio::test]
async fn empty_files_are_judged_by_what_they_should_hold() {
    let mut forge = Forge::new(8, &[]);
    forge.commit_bases(&[("", named(&[(1, 1, "a")]))]);
    for action in ["clean", "rollback"] {
        let time = forge.tick();
        forge.append(&format!(".hoodie/timeline/{time}.{action}.requested"), b"");
    }
    let properties = forge.path(".hoodie/hoodie.properties");
    let backup = forge.path(".hoodie/hoodie.properties.backup");
    fs::rename(&properties, &backup).unwrap();
    fs::write(&properties, b"").unwrap();
    assert_eq!(column(forge.open(&[]).await.read(), "name").await, "a");
    assert!(backup.exists());

    let commit = files_below(&forge.path(""), ".hoodie/timeline")
        .into_iter()
        .find(|path| path.ends_with("deltacommit"))
        .unwrap();
    fs::write(forge.path(&commit), b"").unwrap();
    let error = rows(open(forge.path("").to_str().unwrap(), &[]).await.unwrap().read()).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Damaged && error.to_string().contains(name_of(&commit)), "{error}");
}

#[tokio::test]
async fn a_few_torn_bytes_in_a_shared_log_do_not_hide_the_block_before_them() {
    let mut forge = Forge::new(6, &[]);
    forge.commit_bases(&[("", named(&[(0, 0, "")]))]);
    for length in 1..=14 {
        forge.commit_records(&named(&[(length as i32, 0, "")]));
        let mut failed = forge.begin();
        let bytes = encode(&[failed.records(&named(&[(99, 0, "")]))]);
        forge.add_log(&mut failed, &bytes[..length]);
    }
    assert_eq!(forge.open(&[]).await.read().count().await.unwrap(), 15);
}
