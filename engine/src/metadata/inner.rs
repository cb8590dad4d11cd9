//! The metadata table as a table: its context, and its file groups as one snapshot of the outer table needs them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use drawstring_kernel::mirror;
use futures::future::try_join;
use tokio::sync::OnceCell;

use super::catalog::{Catalog, Definitions, FILES, RECORD_INDEX};
use super::opening::{Ahead, Listings, Opening};
use super::record::{Codec, Record};
use super::source;
use super::{FOLDER, keys};
use crate::config::TableConfig;
use crate::context::{Cache, Context};
use crate::env::{Env, Subfolder, at_once};
use crate::format::hfile::Keys;
use crate::format::payload::CommitMetadata;
use crate::format::properties::{self, PROPERTIES_PATH};
use crate::options::{Isolation, Settings};
use crate::timeline::{Action, Instant, InstantTime, State, Timeline};
use crate::view::{DataFile, FileGroup, FileSlice, Listed, Partitions, Snapshot, View, list_storage};
use crate::{Error, Options, Result};

/// The operation of a deltacommit that builds partitions.
pub(crate) const BUILD: &str = "BULK_INSERT";
/// The key under which a build records the newest completion time that it covers.
pub(crate) const COVERS: &str = "drawstring.covers";

/// The key under which a deltacommit vouches that no key has been in two file groups since the record index was built.
/// Hudi does not check this, so one commit of its own ends the chain.
pub(crate) const KEYS_CHECKED: &str = "drawstring.keys.checked";

/// Hudi 1.1 adds `_PREPPED`.
pub(crate) fn is_build(metadata: &CommitMetadata) -> bool {
    metadata.operation_type.as_deref().is_some_and(|operation| operation.starts_with(BUILD))
}

pub(crate) struct Inner {
    pub context: Arc<Context>,
    pub(super) foreign_codecs: Mutex<Vec<Arc<Codec>>>,
}

impl Inner {
    /// Nothing is kept across a change of the catalog, since a rebuilt table may reuse instant times.
    pub(crate) fn of(outer: &Context, catalog: &Catalog) -> Result<Arc<Self>> {
        outer.cache.derived_from(&catalog.stamp(), || Self::new(outer))
    }

    fn new(outer: &Context) -> Result<Self> {
        let context = Context {
            env: Env { store: Arc::new(Subfolder::new(outer.env.store.clone(), FOLDER)), ..outer.env.clone() },
            folder: FOLDER,
            config: TableConfig::from_properties(inner_properties(&outer.config))?,
            settings: Settings { isolation: Isolation::Strict, ..outer.settings.clone() },
            given: Options::new(),
            options: Options::new(),
            stored: Default::default(),
            findings: outer.findings.clone(),
            cache: Cache::new(&outer.env),
            disk_cache: None,
            background: Default::default(),
        };
        Ok(Self { context: Arc::new(context), foreign_codecs: Mutex::default() })
    }

    pub(crate) async fn timeline(&self) -> Result<Timeline> {
        let mut timeline = self.context.active_timeline().await?;
        mirror::set_aside_returned(&mut timeline);
        Ok(timeline)
    }
}

/// The properties of a table's metadata table follow from its own, so they are written and never read.
fn inner_properties(outer: &TableConfig) -> BTreeMap<String, String> {
    let (name, version) = (format!("{}_metadata", outer.name), outer.version.to_string());
    let checksum = properties::checksum("", &name).to_string();
    let entries = [
        ("table.name", name.as_str()),
        ("table.checksum", &checksum),
        ("table.type", "MERGE_ON_READ"),
        ("table.version", &version),
        ("table.initial.version", outer.get("hoodie.table.initial.version").unwrap_or(&version)),
        ("table.base.file.format", "HFILE"),
        ("table.recordkey.fields", "key"),
        ("table.keygenerator.type", "HOODIE_TABLE_METADATA"),
        ("table.timeline.timezone", if outer.utc_timeline { "UTC" } else { "LOCAL" }),
        ("timeline.layout.version", "2"),
        ("timeline.path", "timeline"),
        ("timeline.history.path", "history"),
        ("archivelog.folder", "history"),
        ("populate.meta.fields", "false"),
        ("datasource.write.drop.partition.columns", "false"),
        ("record.merge.mode", "CUSTOM"),
        ("record.merge.strategy.id", "00000000-0000-0000-0000-000000000000"),
        ("compaction.payload.class", "org.apache.hudi.metadata.HoodieMetadataPayload"),
    ];
    let mut all: BTreeMap<_, _> = entries.into();
    if outer.has_old_timeline() {
        let later = ["table.initial.", "table.keygenerator.", "timeline.", "record.merge."];
        all.retain(|key, _| !later.iter().any(|start| key.starts_with(start)));
        all.extend([
            ("table.keygenerator.class", "org.apache.hudi.metadata.HoodieTableMetadataKeyGenerator"),
            ("timeline.layout.version", "1"),
            ("archivelog.folder", "archived"),
        ]);
    }
    all.into_iter().map(|(key, value)| (format!("hoodie.{key}"), value.to_owned())).collect()
}

/// One file group of the metadata table.
#[derive(Clone, Default)]
pub(crate) struct Group {
    pub file_id: String,
    /// What a look-up reads: the base file, then logs in order of completion.
    pub files: Vec<DataFile>,
    /// Stored files that no look-up, even one that began before the last compaction, still needs.
    pub obsolete: Vec<String>,
    /// The slice that the next log joins.
    pub slice: Option<FileSlice>,
}

impl Group {
    /// Those of a partitioned record index that are for one of the table's partitions.
    pub(crate) fn of_partition<'a>(all: &'a [Self], partition: &str) -> &'a [Self] {
        let prefix = keys::record_group_prefix(partition);
        let rest = &all[all.partition_point(|group| group.file_id < prefix)..];
        &rest[..rest.partition_point(|group| group.file_id.starts_with(&prefix))]
    }

    pub(crate) fn size(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }
}

/// The metadata table as it describes one state of the outer table.
pub(crate) struct Reader {
    pub(crate) catalog: Catalog,
    pub(crate) inner: Arc<Inner>,
    outer: Env,
    pub(super) state: Arc<Timeline>,
    /// Without the deltacommits whose outer instants had not completed in that state.
    pub(super) snapshot: Snapshot,
    /// False once later commits have been folded in. What is keyed by file is still right, and nothing else.
    pub(crate) is_exact: bool,
    listed_ahead: Listed,
    groups: futures::lock::Mutex<BTreeMap<String, Arc<Vec<Group>>>>,
    definitions: OnceCell<Definitions>,
    /// So that questions about many partitions at once open the files of the statistics once.
    pub(super) opened_statistics: OnceCell<()>,
    /// How many times it has read what a build or a drop can change, and after how many it has last confirmed.
    looks: AtomicUsize,
    confirmed_looks: AtomicUsize,
    pub(super) is_locked: bool,
}

impl Reader {
    /// `None` if the table has no metadata table.
    pub(crate) async fn open(outer: &Snapshot) -> Result<Option<Self>> {
        let opening = Opening::load(&outer.context, Ahead::Nothing).await?;
        if !opening.catalog.has(FILES) {
            return Ok(None);
        }
        Self::new(&outer.context, outer.loaded.clone(), opening, outer.is_locked).await.map(Some)
    }

    pub(crate) async fn new(outer: &Context, state: Arc<Timeline>, opening: Opening, is_locked: bool) -> Result<Self> {
        let Opening { catalog, listings } = opening;
        let inner = Inner::of(outer, &catalog)?;
        let Listings { timeline, folders: listed_ahead, definitions } = match listings {
            Some(listings) => listings,
            None => Listings { timeline: inner.timeline().await?, folders: Listed::new(), definitions: None },
        };
        if timeline.commits().next().is_none() {
            if !is_locked {
                confirm_unchanged(&outer.env, &catalog).await?;
            }
            let message = format!("{FOLDER} has no commit, though hoodie.properties lists partitions of it");
            return Err(Error::damaged(message));
        }
        let newest = state.newest_time().unwrap_or_default();
        let mut is_exact = true;
        let mut unfinished = Vec::new();
        for commit in timeline.commits().filter(|one| one.action == Action::DeltaCommit) {
            let is_mirror = state.writer_of(commit.time).is_some() || state.find(commit.time, Action::Clean).is_some();
            if !is_mirror && !is_locked && commit.completed_after(newest) {
                let metadata = inner.context.commit_metadata(commit).await?;
                if is_build(&metadata) {
                    is_exact &=
                        metadata.extra_metadata.get(COVERS).is_some_and(|covers| InstantTime::of(covers) <= newest);
                    continue;
                }
            }
            if !mirror::counts(outer.protocol(), &state, commit.time, is_locked) {
                unfinished.push(commit.clone());
            }
        }
        let compacted = mirror::last_compaction(&timeline);
        if compacted > newest {
            let is_later = |one: &Instant| one.action != Action::DeltaCommit && one.time > newest;
            let may_have_archived = timeline.commits().any(is_later) && timeline.start() > state.start();
            is_exact &= !may_have_archived && unfinished.iter().all(|commit| commit.completed_after(compacted));
        }
        // Our cleaning leaves no plan for the view to consult; `groups_in` has a check of its own.
        let mut snapshot = Snapshot::of(&inner.context, timeline).await?;
        snapshot.is_locked = true;
        for commit in unfinished {
            Arc::make_mut(&mut snapshot.timeline).insert(Instant::pending(commit.time, commit.action, State::Inflight));
        }
        let (outer, looks, (groups, confirmed_looks)) = (outer.env.clone(), 1.into(), Default::default());
        Ok(Self {
            catalog,
            inner,
            outer,
            state,
            snapshot,
            is_exact,
            listed_ahead,
            groups,
            definitions: OnceCell::new_with(definitions),
            opened_statistics: OnceCell::new(),
            looks,
            confirmed_looks,
            is_locked,
        })
    }

    /// The metadata table's own timeline, as it was loaded.
    pub(crate) fn timeline(&self) -> &Timeline {
        self.snapshot.loaded.as_ref()
    }

    /// Whether nothing can complete under `time` any more, going by the outer table.
    pub(crate) fn has_ended(&self, time: InstantTime) -> bool {
        self.state.has_ended(time)
    }

    /// See [`KEYS_CHECKED`].
    pub(crate) async fn has_checked_keys(&self) -> Result<bool> {
        let deltacommits = self.snapshot.timeline.commits().filter(|one| one.action == Action::DeltaCommit);
        match deltacommits.max_by_key(|one| one.completion).filter(|_| self.catalog.has(RECORD_INDEX)) {
            Some(last) => Ok(self.inner.context.commit_metadata(last).await?.extra_metadata.contains_key(KEYS_CHECKED)),
            None => Ok(false),
        }
    }

    pub(super) fn was_listed_ahead(&self, partition: &str) -> bool {
        self.listed_ahead.contains_key(partition)
    }

    /// The file groups of a partition, in order of id. Only a partitioned record index may have none.
    pub(crate) async fn groups(&self, partition: &str) -> Result<Arc<Vec<Group>>> {
        Ok(self.groups_of(vec![partition.to_owned()]).await?.remove(0))
    }

    /// The same for every partition that is ready.
    pub(crate) async fn all_groups(&self) -> Result<Vec<Arc<Vec<Group>>>> {
        self.groups_of(self.catalog.ready.iter().cloned().collect()).await
    }

    /// The same for several partitions, whose folders are listed at once.
    #[crate::boxed]
    pub(crate) async fn groups_of(&self, partitions: Vec<String>) -> Result<Vec<Arc<Vec<Group>>>> {
        let mut known = self.groups.lock().await;
        let unknown: Vec<_> = partitions.iter().filter(|name| !known.contains_key(*name)).cloned().collect();
        if !unknown.is_empty() {
            let (context, commits) = (&self.inner.context, Vec::from_iter(self.snapshot.timeline.commits()));
            let unlisted = BTreeSet::from_iter(unknown.iter().filter(|it| !self.was_listed_ahead(it)).cloned());
            let listing = list_storage(context, Partitions::These(&unlisted));
            let (mut listed, _) = try_join(listing, context.commit_metadata_of(&commits)).await?;
            self.looks.fetch_add(usize::from(!unlisted.is_empty()), Ordering::SeqCst);
            for name in unknown {
                let own = listed.remove(&name).or_else(|| self.listed_ahead.get(&name).cloned());
                let own = own.map(|folder| (name.clone(), folder)).into_iter().collect();
                let view = self.snapshot.assemble(own, Partitions::These(&[name.clone()].into())).await?;
                let groups = self.groups_in(&name, &view).await?;
                known.insert(name, Arc::new(groups));
            }
        }
        Ok(partitions.iter().map(|name| known[name].clone()).collect())
    }

    pub(crate) async fn definitions(&self) -> Result<&Definitions> {
        let load = async || {
            self.catalog.definitions(&self.outer).await.inspect(|_| _ = self.looks.fetch_add(1, Ordering::SeqCst))
        };
        self.definitions.get_or_try_init(load).await
    }

    async fn groups_in(&self, partition: &str, view: &View) -> Result<Vec<Group>> {
        let newest = self.snapshot.loaded.newest_time().unwrap_or_default();
        let mut groups = BTreeMap::new();
        let (built, ours_built_at) = self.last_build(partition).await?;
        // A compaction that a rebuild has overtaken can store a file for a group that the partition no longer has.
        let is_stray = |file: &DataFile| file.completion.is_none() && Some(file.time()) < ours_built_at;
        for group in view.groups.iter().filter(|group| !group.files().all(is_stray)) {
            let current = self.current_files(group, built)?;
            groups.extend((!current.files.is_empty()).then_some((&group.file_id, current)));
        }
        let has_start = |group: &Group| {
            group.files[0].name.is_base() || view.others.iter().any(|other| other.name.file_id == group.file_id)
        };
        let headless = groups.values().find(|group| !has_start(group) && !self.inner.context.config.has_old_timeline());
        if let Some(Group { file_id, .. }) = headless {
            return Err(Error::damaged(format!("{FOLDER}/{partition}: the first file of group {file_id} is missing")));
        }
        for other in &view.others {
            // A commit stores the first file of a new group before its instant, and may never get further.
            let is_unpublished =
                async || Ok::<_, Error>(self.inner.timeline().await?.newest_time() < Some(other.name.time));
            let is_alone = other.name.is_base() && !groups.contains_key(&other.name.file_id);
            if is_alone && (other.name.time <= newest || is_unpublished().await?) {
                continue;
            }
            // Hudi keeps an empty group countable by a log that no commit names.
            let group = groups
                .entry(&other.name.file_id)
                .or_insert_with(|| Group { file_id: other.name.file_id.clone(), ..Group::default() });
            let base = group.files.first().filter(|file| file.name.is_base());
            if base.is_none() && other.name.is_base() && other.name.time > newest {
                return Err(Error::conflict(format!("{FOLDER}/{partition} was compacted while it was being read")));
            }
            if base.is_some_and(|base| other.name.time <= base.time()) && self.has_ended(other.name.time) {
                group.obsolete.push(other.path());
            }
        }
        if groups.is_empty() && !(partition == RECORD_INDEX && self.definitions().await?.has_partitioned_keys()) {
            let message = format!("{FOLDER}/{partition} has no files, though hoodie.properties lists it");
            return Err(Error::damaged(message));
        }
        Ok(groups.into_values().collect())
    }

    /// When the partition's last build completed, and when the last of ours was requested, among the active commits.
    /// Hudi's build of an empty partition names no file.
    async fn last_build(&self, partition: &str) -> Result<(Option<InstantTime>, Option<InstantTime>)> {
        let commits: Vec<_> = self.snapshot.timeline.commits().collect();
        let metadata = self.inner.context.commit_metadata_of(&commits).await?;
        let (mut completed, mut requested) = (None, None);
        for (commit, wrote) in commits.iter().zip(metadata).filter(|(_, wrote)| is_build(wrote)) {
            let is_named = wrote.partition_to_write_stats.contains_key(partition);
            completed =
                completed.max(commit.completion.filter(|_| is_named || wrote.partition_to_write_stats.is_empty()));
            requested = requested.max((is_named && wrote.extra_metadata.contains_key(COVERS)).then_some(commit.time));
        }
        Ok((completed, requested))
    }

    /// Commits also name files that are gone with good reason: those from before `built`, and compacted ones.
    fn current_files(&self, group: &FileGroup, built: Option<InstantTime>) -> Result<Group> {
        let mut current = Group { file_id: group.file_id.clone(), slice: group.current.clone(), ..Group::default() };
        let by_name = self.inner.context.config.has_old_timeline();
        let present = || group.files().filter(|file| file.present);
        let mut bases: Vec<_> = present().filter(|file| file.name.is_base()).collect();
        let (base, previous) = (bases.pop(), bases.pop());
        let follows = |file: &DataFile, base: Option<&DataFile>| {
            let place = file.completion.filter(|_| !by_name).unwrap_or(file.name.slice_time());
            base.is_none_or(|base| place >= base.time())
        };
        let is_needed = |file: &DataFile| follows(file, base) && file.completion >= built;
        if let Some(missing) = group.files().find(|file| !file.present && is_needed(file)) {
            return Err(Error::damaged(format!("{FOLDER}/{} is missing", missing.path)));
        }
        let mut logs: Vec<_> = present().filter(|file| !file.name.is_base() && follows(file, base)).collect();
        logs.sort_by_key(|log| log.completion.filter(|_| !by_name));
        current.files = base.into_iter().chain(logs).cloned().collect();
        let is_obsolete = |file: &&DataFile| match previous {
            Some(previous) if file.name.is_base() => file.time() < previous.time(),
            _ => !follows(file, previous),
        };
        current.obsolete = present().filter(is_obsolete).map(|file| file.path.clone()).collect();
        Ok(current)
    }

    /// The records with exactly these keys. Only the groups that the keys hash to are read.
    pub(crate) async fn get(&self, partition: &str, keys: &[impl AsRef<str>]) -> Result<Vec<(String, Record)>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        self.get_among(&self.groups(partition).await?, keys).await
    }

    /// The same where only `groups`, of which there is at least one, share the keys.
    pub(crate) async fn get_among(&self, groups: &[Group], keys: &[impl AsRef<str>]) -> Result<Vec<(String, Record)>> {
        let mut sharded = vec![Vec::new(); groups.len()];
        keys.iter().map(AsRef::as_ref).for_each(|key| sharded[keys::group_of(key, groups.len())].push(key));
        let asked = groups.iter().zip(sharded).filter(|(_, keys)| !keys.is_empty());
        let asked: Vec<_> = asked.map(|(group, keys)| (group, Keys::points(keys))).collect();
        let look_ups: Vec<_> = asked.iter().map(|(group, keys)| self.records(group, keys)).collect();
        let width = self.inner.context.width(self.outer.parallelism(), groups.iter().map(Group::size));
        Ok(at_once(width, look_ups).await?.into_iter().flatten().collect())
    }

    /// The records with `keys`, from every group.
    pub(crate) async fn scan(&self, partition: &str, keys: &Keys<'_>) -> Result<Vec<(String, Record)>> {
        let mut records = Vec::new();
        for group in self.groups(partition).await?.iter() {
            records.extend(self.records(group, keys).await?);
        }
        Ok(records)
    }

    pub(crate) async fn records(&self, group: &Group, keys: &Keys<'_>) -> Result<Vec<(String, Record)>> {
        let versions = self.versions(group, keys).await?;
        let mut records = Vec::new();
        for versions in versions.chunk_by(|a, b| a.key == b.key) {
            let merged = source::merge(versions)
                .map_err(|error| error.context(format_args!("{FOLDER}, group {}", group.file_id)))?;
            records.extend(merged.map(|record| (String::from_utf8_lossy(&versions[0].key).into_owned(), record)));
        }
        Ok(records)
    }

    /// Fails if a partition was dropped or rebuilt while it was being read, which can look like an empty one.
    pub(crate) async fn confirm(&self) -> Result<()> {
        let looks = self.looks.load(Ordering::SeqCst);
        if self.is_locked || self.confirmed_looks.load(Ordering::SeqCst) >= looks {
            return Ok(());
        }
        confirm_unchanged(&self.outer, &self.catalog).await?;
        self.confirmed_looks.fetch_max(looks, Ordering::SeqCst);
        Ok(())
    }
}

async fn confirm_unchanged(outer: &Env, catalog: &Catalog) -> Result<()> {
    if outer.store.find(PROPERTIES_PATH).await?.unwrap_or_default() != catalog.stamp() {
        return Err(Error::conflict("the metadata table's partitions changed while it was being read"));
    }
    Ok(())
}
