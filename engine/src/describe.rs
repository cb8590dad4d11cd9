//! What a table is, holds and is set to.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::context::Context;
use crate::keys::BuiltinKeys;
use crate::locked::Owner;
use crate::options::{DECLARED, INDEX_TYPE, Sharing, TIMELINE_ZONE, is_retention};
use crate::view::{Partitions, Snapshot};
use crate::{Result, Table, metadata, services, takeover};

/// A table as [`Table::describe`] finds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Description {
    /// The table's name.
    pub name: String,
    /// Its absolute path or URL.
    pub location: String,
    /// `COPY_ON_WRITE` or `MERGE_ON_READ`.
    pub table_type: String,
    /// Hudi's table version.
    pub version: u32,
    /// The columns that identify a record.
    pub key: Vec<String>,
    /// The columns that name a record's folder.
    pub partition_by: Vec<String>,
    /// The columns that order the versions of a record.
    pub ordering: Vec<String>,
    /// What becomes of two versions of a record, in words.
    pub merge_rule: String,
    /// The folder that the table was bootstrapped from, which must be kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The data columns; `None` until the table has a schema.
    #[serde(skip)]
    pub schema: Option<arrow::datatypes::SchemaRef>,
    /// Partitions that have a current file.
    pub partitions: u64,
    /// Current file groups.
    pub file_groups: u64,
    /// The size of their base files.
    pub base_bytes: u64,
    /// The logs that a query merges.
    pub log_files: u64,
    /// Their size.
    pub log_bytes: u64,
    /// The size of older and replaced files that are still stored.
    pub older_bytes: u64,
    /// Commits on the active timeline.
    pub active_commits: u64,
    /// The instants that have not ended.
    pub pending: Vec<PendingWork>,
    /// Every setting that a table can store.
    pub settings: Vec<Setting>,
    /// What needs attention, each with what to do about it.
    pub notices: Vec<String>,
}

/// An instant that has not ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PendingWork {
    /// Its requested time.
    pub instant: String,
    /// Such as `deltacommit` or `compaction`.
    pub action: String,
    /// `running`, `failed`, `waiting` for someone to run it, or `unknown` if its writer keeps no heartbeat.
    pub status: String,
}

/// The value in force of one setting.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// The option's name.
    pub key: String,
    /// Empty if it has none.
    pub value: String,
    /// Where the value came from.
    pub origin: Origin,
}

/// Where a setting's value came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Origin {
    /// An option of this handle.
    Option,
    /// The table stores it, since its creation or an alteration.
    Stored,
    /// A line of `hoodie.properties`.
    Properties,
    /// The table's files show it.
    Inferred,
    /// Nobody has chosen a value.
    Default,
    /// The table's other writers have a value that it does not record. Work that depends on it is refused.
    Unknown,
}

impl Table {
    /// The table's layout, schema, sizes, pending work and settings. It changes nothing.
    #[crate::boxed]
    pub async fn describe(&self) -> Result<Description> {
        let context = &self.current().await?;
        let (config, snapshot) = (&context.config, Snapshot::latest(context).await?);
        let clock = takeover::find_clock(context).await?;
        let groups = metadata::listed_view(&snapshot, Partitions::All).await?.groups;
        let current: Vec<_> = groups.iter().filter_map(|group| group.current.as_ref()).collect();
        let stored = groups.iter().flat_map(|group| group.files()).filter(|it| it.present);
        let stored_bytes: u64 = stored.map(|file| file.size).sum();
        let logs = || current.iter().flat_map(|slice| &slice.logs);
        let mut pending = Vec::new();
        for (instant, owner) in context.pending_owners(&snapshot.loaded).await? {
            let status = match owner {
                Owner::Alive { .. } => "running",
                Owner::Dead => "failed",
                Owner::Unwatched => "unknown",
                Owner::Nobody => "waiting",
            };
            let (action, status) = (instant.action.to_string(), status.to_owned());
            pending.push(PendingWork { instant: instant.time.into(), action, status });
        }
        Ok(Description {
            name: config.name.clone(),
            location: context.env.store.location().to_owned(),
            table_type: config.table_type.name().to_owned(),
            version: config.version,
            key: config.key_fields.clone(),
            partition_by: config.partition_fields.clone(),
            ordering: config.ordering_fields.clone(),
            merge_rule: config.rule.to_string(),
            source: config.bootstrap_folder().map(str::to_owned),
            schema: crate::read::data_schema(&snapshot).await?,
            partitions: current.iter().map(|slice| &slice.partition).collect::<BTreeSet<_>>().len() as u64,
            file_groups: current.len() as u64,
            base_bytes: current.iter().flat_map(|slice| &slice.base).map(|base| base.size).sum(),
            log_files: logs().count() as u64,
            log_bytes: logs().map(|log| log.size).sum(),
            older_bytes: stored_bytes.saturating_sub(current.iter().map(|slice| slice.size()).sum()),
            active_commits: snapshot.timeline.commits().count() as u64,
            pending,
            settings: settings(context, clock.is_open()),
            notices: [notices(&snapshot, clock).await?, services::slowness(context, &current)].concat(),
        })
    }
}

fn settings(context: &Context, lacks_zone: bool) -> Vec<Setting> {
    let ours = context.stored.file.values().unwrap_or_default();
    let declared = DECLARED.iter().map(|declared| (declared.key, declared.default));
    let zones = context.options.iter().filter(|(key, _)| key.ends_with(".timezone"));
    let setting = |(key, default): (&str, &str)| {
        let (value, origin) = match context.options.get(key) {
            Some(value) if context.given.get(key).is_some() => (value.to_owned(), Origin::Option),
            Some(value) if ours.contains_key(key) => (value.to_owned(), Origin::Stored),
            Some(value) => (value.to_owned(), Origin::Properties),
            None if key == TIMELINE_ZONE && context.config.utc_timeline => ("UTC".to_owned(), Origin::Properties),
            None if key == TIMELINE_ZONE && !lacks_zone => (context.clock_name(), Origin::Inferred),
            None if key == TIMELINE_ZONE
                || (key == INDEX_TYPE && !context.config.is_untouched_by_hudi())
                || (is_retention(key) && !context.has_retention()) =>
            {
                (String::new(), Origin::Unknown)
            }
            None => (default.to_owned(), Origin::Default),
        };
        Setting { key: key.to_owned(), value, origin }
    };
    declared.chain(zones).filter(|(key, _)| Sharing::of(key).is_some()).map(setting).collect()
}

async fn notices(snapshot: &Snapshot, clock: takeover::Question) -> Result<Vec<String>> {
    let context = &snapshot.context;
    if let Err(error) = context.check_writable() {
        return Ok(vec![error.to_string()]);
    }
    let open = clock.and(takeover::find_buckets(snapshot).await?).and(takeover::find_retention(context));
    let open = open.and(takeover::find_merge_rule(context, "a write may depend on the merge rule"));
    let mut notices = Vec::from_iter(open.settled(context).err().map(|error| error.to_string()));
    let keys = BuiltinKeys::new(&|key| context.setting(key).map(str::to_owned));
    notices.extend(keys.err().map(|error| format!("for a write, {error}")));
    notices.extend(takeover::timeline_ahead(context, &snapshot.loaded));
    notices.extend(services::overdue(snapshot).await?);
    Ok(notices)
}
