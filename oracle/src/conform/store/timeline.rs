//! Timeline files and the history.

use std::collections::BTreeMap;

use drawstring::Result;
use drawstring::format::history::{self, HistoryRow, Manifest, ManifestEntry};
use drawstring::format::instant::{Action, InstantName, InstantTime, State};
use drawstring::format::payload::*;
use drawstring_model::Time;
use drawstring_model::meaning::TableType;

use super::{Builder, bad_trace, instant_time};
use crate::conform::trace::{Feature, File, Instant, InstantKind, InstantState};

const TIMELINE: &str = ".hoodie/timeline";
const CLEAN_POLICY: &str = "KEEP_LATEST_COMMITS";

impl<'a> Builder<'a> {
    pub(super) fn add_timeline(&mut self) -> Result<()> {
        let (mut archived, is_old) = (Vec::new(), self.has(Feature::Version6));
        let folder = if is_old { ".hoodie" } else { TIMELINE };
        let typed = |time| InstantTime::from(instant_time(time));
        for instant in &self.stored.timeline {
            let (time, action, completion) =
                (typed(instant.t), self.action(instant), instant.c.filter(|_| !is_old).map(typed));
            let (plan, outcome) = self.payloads(instant)?;
            let mut put = |name: InstantName, bytes: &[u8]| self.files.insert(format!("{folder}/{name}"), bytes.into());
            let is_archived = matches!(instant.state, InstantState::HalfArchived | InstantState::Archived);
            if !is_archived && action != Action::Savepoint {
                put(InstantName::pending(time, action, State::Requested), &plan);
            }
            if !is_archived && instant.state != InstantState::Requested {
                put(
                    InstantName::pending(time, action, State::Inflight),
                    if action == Action::Clean { &plan } else { &[] },
                );
            }
            if matches!(instant.state, InstantState::Completed | InstantState::HalfArchived) {
                put(InstantName::completed(time, completion, action), &outcome);
            }
            archived.extend((is_archived && !is_old).then(|| HistoryRow {
                instant_time: time,
                completion_time: completion.unwrap_or_default(),
                action: action.completes_as().name().into(),
                metadata: Some(outcome.into()),
                plan: (!plan.is_empty()).then(|| plan.into()),
            }));
        }
        self.add_history(&archived)
    }

    fn add_history(&mut self, rows: &[HistoryRow]) -> Result<()> {
        let Some((first, last)) = rows.first().zip(rows.last()) else { return Ok(()) };
        let (file_name, bytes) =
            (format!("{}_{}_0.parquet", first.instant_time, last.instant_time), history::encode_rows(rows)?);
        let manifest =
            Manifest { files: vec![ManifestEntry { file_name: file_name.clone(), file_len: bytes.len() as u64 }] };
        let files = [
            (file_name, bytes),
            (history::manifest_name(1), manifest.encode()),
            (history::VERSION_FILE.into(), history::encode_version(1)),
        ];
        self.files.extend(files.map(|(name, bytes)| (format!("{TIMELINE}/history/{name}"), bytes)));
        Ok(())
    }

    fn write_action(&self) -> Action {
        if self.setup.table_type == TableType::CopyOnWrite { Action::Commit } else { Action::DeltaCommit }
    }

    fn action(&self, instant: &Instant) -> Action {
        match instant.action {
            InstantKind::Write if instant.replaced.is_empty() => self.write_action(),
            InstantKind::Write => Action::ReplaceCommit,
            InstantKind::Compaction => Action::Compaction,
            InstantKind::LogCompaction => Action::LogCompaction,
            InstantKind::Clustering => Action::Clustering,
            InstantKind::Clean => Action::Clean,
            InstantKind::Rollback => Action::Rollback,
            InstantKind::Savepoint => Action::Savepoint,
            InstantKind::Restore => Action::Restore,
        }
    }

    fn info(&self, time: Time) -> InstantInfo {
        let instant = self.stored.timeline.iter().find(|instant| instant.t == time);
        let action = instant.map_or(self.write_action(), |instant| self.action(instant));
        InstantInfo { commit_time: instant_time(time), action: action.name().into() }
    }

    fn files_at(&self, positions: &[usize]) -> Result<Vec<&'a File>> {
        let file = |position: &usize| {
            self.stored.files.get(*position).ok_or_else(|| bad_trace(format!("there is no file {position}")))
        };
        positions.iter().map(file).collect()
    }

    fn absolute(&self, file: &File) -> String {
        format!("{}/{}", self.location, self.path(file))
    }

    fn in_partition<T>(&self, value: T) -> BTreeMap<String, T> {
        [(self.folder.clone(), value)].into()
    }

    /// The requested file and the completed one.
    fn payloads(&self, instant: &Instant) -> Result<(Vec<u8>, Vec<u8>)> {
        let (named, time, target) =
            (self.files_at(&instant.names)?, instant_time(instant.t), self.info(instant.target.unwrap_or(0)));
        let names = || named.iter().map(|file| self.name(file)).collect::<Vec<_>>();
        let (plan, outcome) = match instant.action {
            InstantKind::Write if instant.replaced.is_empty() => (Ok(Vec::new()), self.commit(instant, "UPSERT")),
            InstantKind::Write => {
                (RequestedReplaceMetadata::default().encode(), self.commit(instant, "INSERT_OVERWRITE"))
            }
            InstantKind::Compaction => (self.compaction_plan(&named).encode(), self.commit(instant, "COMPACT")),
            InstantKind::LogCompaction => (self.compaction_plan(&named).encode(), self.commit(instant, "LOG_COMPACT")),
            InstantKind::Clustering => (self.clustering_plan(&named).encode(), self.commit(instant, "CLUSTER")),
            InstantKind::Clean => return self.clean(time, target, &named),
            InstantKind::Rollback => {
                let plan =
                    RollbackPlan { instant_to_rollback: Some(target.clone()), version: Some(1), ..Default::default() };
                let (commits_rollback, instants_rollback) = (vec![target.commit_time.clone()], vec![target]);
                let outcome = RollbackMetadata {
                    start_rollback_time: time,
                    commits_rollback,
                    instants_rollback,
                    version: Some(1),
                    ..Default::default()
                };
                (plan.encode(), outcome.encode())
            }
            InstantKind::Savepoint => {
                let kept =
                    SavepointPartitionMetadata { partition_path: self.folder.clone(), savepoint_data_file: names() };
                (
                    Ok(Vec::new()),
                    SavepointMetadata {
                        partition_metadata: self.in_partition(kept),
                        version: Some(1),
                        ..Default::default()
                    }
                    .encode(),
                )
            }
            InstantKind::Restore => {
                let plan = RestorePlan {
                    savepoint_to_restore_timestamp: Some(target.commit_time),
                    version: Some(2),
                    ..Default::default()
                };
                (
                    plan.encode(),
                    RestoreMetadata { start_restore_time: time, version: Some(1), ..Default::default() }.encode(),
                )
            }
        };
        Ok((plan?, outcome?))
    }

    fn commit(&self, instant: &Instant, operation: &str) -> Result<Vec<u8>> {
        let stat = |(file, position): (&File, &usize)| {
            let span = &self.spans[*position];
            WriteStat {
                file_id: self.file_id(file.group),
                path: self.path(file),
                partition_path: self.folder.clone(),
                prev_commit: match file.previous {
                    _ if file.log => instant_time(self.name_time(file)),
                    0 => "null".into(),
                    previous => instant_time(previous),
                },
                num_writes: file.rows.len() as i64,
                num_inserts: if file.log || file.previous > 0 { 0 } else { file.rows.len() as i64 },
                total_write_bytes: span.len() as i64,
                file_size_in_bytes: span.end as i64,
                log_offset: span.start as i64,
                log_version: file.log.into(),
                log_files: file.log.then(|| self.name(file)).into_iter().collect(),
                base_file: file.log.then(String::new),
                ..Default::default()
            }
        };
        let stats: Vec<WriteStat> = self.files_at(&instant.wrote)?.into_iter().zip(&instant.wrote).map(stat).collect();
        let commit = CommitMetadata {
            partition_to_write_stats: if stats.is_empty() { BTreeMap::new() } else { self.in_partition(stats) },
            partition_to_replace_file_ids: self
                .in_partition(instant.replaced.iter().map(|group| self.file_id(*group)).collect()),
            compacted: instant.action == InstantKind::Compaction,
            extra_metadata: self.schema_metadata(instant.t)?,
            operation_type: Some(operation.into()),
            version: None,
        };
        if self.has(Feature::Version6) {
            let mut json = serde_json::json!(commit);
            json["partitionToReplaceFileIds"] = serde_json::json!(commit.partition_to_replace_file_ids);
            Ok(format!("{json:#}").into_bytes())
        } else if self.action(instant).completes_as() == Action::ReplaceCommit {
            commit.encode_replace()
        } else {
            commit.encode()
        }
    }

    fn compaction_plan(&self, inputs: &[&File]) -> CompactionPlan {
        let operation = |slice: &[&File]| CompactionOperation {
            base_instant_time: Some(instant_time(slice[0].t)),
            data_file_path: slice.iter().find(|file| !file.log).map(|file| self.name(file)),
            delta_file_paths: slice.iter().filter(|file| file.log).map(|file| self.name(file)).collect(),
            file_id: Some(self.file_id(slice[0].group)),
            partition_path: Some(self.folder.clone()),
            ..Default::default()
        };
        CompactionPlan {
            operations: inputs.chunk_by(|a, b| a.group == b.group).map(operation).collect(),
            version: Some(2),
            ..Default::default()
        }
    }

    fn clustering_plan(&self, inputs: &[&File]) -> RequestedReplaceMetadata {
        let slice = |slice: &[&File]| SliceInfo {
            data_file_path: slice.iter().find(|file| !file.log).map(|file| self.absolute(file)),
            delta_file_paths: slice.iter().filter(|file| file.log).map(|file| self.absolute(file)).collect(),
            file_id: Some(self.file_id(slice[0].group)),
            partition_path: Some(self.folder.clone()),
            bootstrap_file_path: Some(String::new()),
            version: Some(1),
        };
        let slices = inputs.chunk_by(|a, b| a.group == b.group).map(slice).collect();
        let group = ClusteringGroup { slices, num_output_file_groups: 1, version: Some(1), ..Default::default() };
        let plan = ClusteringPlan { input_groups: vec![group], version: Some(1), ..Default::default() };
        RequestedReplaceMetadata {
            operation_type: Some("CLUSTER".into()),
            clustering_plan: Some(plan),
            version: Some(1),
            ..Default::default()
        }
    }

    fn clean(&self, time: String, boundary: InstantInfo, doomed: &[&File]) -> Result<(Vec<u8>, Vec<u8>)> {
        let InstantInfo { commit_time: timestamp, action } = boundary;
        let names: Vec<String> = doomed.iter().map(|file| self.name(file)).collect();
        let cleaned = CleanPartitionMetadata {
            partition_path: self.folder.clone(),
            policy: CLEAN_POLICY.into(),
            delete_path_patterns: names.clone(),
            success_delete_files: names,
            ..Default::default()
        };
        let outcome = CleanMetadata {
            start_clean_time: time,
            total_files_deleted: doomed.len() as i32,
            earliest_commit_to_retain: timestamp.clone(),
            partition_metadata: self.in_partition(cleaned),
            version: Some(2),
            ..Default::default()
        };
        let info = |file: &&File| CleanFileInfo { file_path: Some(self.absolute(file)), is_bootstrap_base_file: false };
        let plan = CleanerPlan {
            earliest_instant_to_retain: Some(ActionInstant { timestamp, action, state: "COMPLETED".into() }),
            policy: CLEAN_POLICY.into(),
            file_paths_to_be_deleted_per_partition: self.in_partition(doomed.iter().map(info).collect()),
            version: Some(2),
            ..Default::default()
        };
        Ok((plan.encode()?, outcome.encode()?))
    }
}
