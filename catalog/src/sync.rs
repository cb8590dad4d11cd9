//! Bringing a catalog into step with a table.
//!
//! Writers sync side by side, and Hive has no conditional update, so a slow one can undo a quick one's work. Each therefore
//! looks at the table again after it has written, and repeats the sync for whatever has changed since its own last look.
//! An entry's marker is written last, so a sync that stops halfway is done again.

use std::time::Duration;

use crate::entry::FOLDER_KEY;
use crate::folders::Keys;
use crate::plan::Plan;
use crate::{Changes, Column, Entry, Error, Look, Metastore, Result, Shape, Source, location};

const ROUNDS: u32 = 8;
/// Later rounds do not write only to move a marker, or a busy table would keep a sync going.
const ROUNDS_THAT_MARK: u32 = 2;
const PAUSE: Duration = Duration::from_millis(40);
/// The further names of a merge-on-read table, and whether each shows base files alone.
const SUFFIXES: [(&str, bool); 2] = [("_ro", true), ("_rt", false)];

/// What a sync did under one name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Synced {
    pub name: String,
    pub created: bool,
    /// Whether the columns or the input format changed.
    pub altered: bool,
    pub partitions_added: usize,
    pub partitions_dropped: usize,
}

/// The path or URL of the Hudi table that has this name; `None` if no table has it.
pub async fn locate(metastore: &impl Metastore, name: &str) -> Result<Option<String>> {
    match metastore.table(name).await? {
        Some((entry, _)) if !entry.is_hudi() => Err(Error::Refused(format!("{name} is not listed as a Hudi table"))),
        found => Ok(found.map(|(entry, _)| location::plain(entry.table_location()).to_owned())),
    }
}

/// Lists the table under `name`. With `full` it compares every partition, whatever the catalog's marker says.
pub async fn sync<M: Metastore>(metastore: &M, name: &str, source: &dyn Source, full: bool) -> Result<Vec<Synced>> {
    let first = source.look().await?;
    let further = SUFFIXES.iter().filter(|_| first.shape().is_merge_on_read);
    for stem in further.clone().filter_map(|(suffix, _)| name.strip_suffix(suffix)) {
        if metastore.table(stem).await?.is_some_and(|(entry, _)| is_same_table(&entry, first.shape())) {
            return Err(Error::Refused(format!("{name} is one of this table's three names; sync to {stem}")));
        }
    }
    let names = [("", false)].iter().chain(further).map(|(suffix, base_only)| (format!("{name}{suffix}"), *base_only));
    let reports = names.map(|(name, base_only)| (Synced { name, ..Synced::default() }, base_only)).collect();
    let mut run = Run { metastore, source, full, reports, acted_on: Vec::new() };
    for round in 1..=ROUNDS {
        match run.round(round <= ROUNDS_THAT_MARK).await {
            Ok(false) => break,
            Ok(true) if run.acted_on.last() == Some(source.look().await?.shape()) => break,
            Ok(true) => {}
            Err(Error::Contended(_)) if round < ROUNDS => tokio::time::sleep(PAUSE * round).await,
            Err(error) => return Err(error),
        }
    }
    Ok(run.reports.into_iter().map(|(report, _)| report).collect())
}

struct Run<'a, M> {
    metastore: &'a M,
    source: &'a dyn Source,
    full: bool,
    /// For each name, with whether it shows base files alone.
    reports: Vec<(Synced, bool)>,
    /// What earlier rounds saw. They may have written that over something newer.
    acted_on: Vec<Shape>,
}

impl<M: Metastore> Run<'_, M> {
    /// Says whether it wrote anything, or an earlier round may have.
    async fn round(&mut self, marks: bool) -> Result<bool> {
        // The catalog is read first, so that no marker in it is later than the look.
        let mut found = Vec::new();
        for (report, _) in &self.reports {
            found.push(self.metastore.table(&report.name).await?);
        }
        let look = self.source.look().await?;
        for (entry, _) in found.iter().flatten() {
            check_is_same_table(entry, look.shape())?;
        }
        self.acted_on.push(look.shape().clone());
        let (mut wrote, mut all_folders) = (false, None);
        for (found, (report, base_only)) in found.into_iter().zip(&mut self.reports) {
            // Hudi has an option to give the plain name to the base files.
            let is_chosen = found.as_ref().is_some_and(|(entry, _)| !entry.is_ours() && entry.is_read_optimized());
            let base_only = look.shape().is_merge_on_read && (*base_only || is_chosen);
            let earlier = &self.acted_on[..self.acted_on.len() - 1];
            let (metastore, look, all_folders) = (self.metastore, look.as_ref(), &mut all_folders);
            let mut step = Step { metastore, look, earlier, base_only, marks, all_folders, report };
            wrote |= step.run(found, self.full).await?;
        }
        Ok(wrote)
    }
}

fn is_same_table(entry: &Entry, shape: &Shape) -> bool {
    entry.is_hudi() && location::identity(entry.table_location()) == location::identity(&shape.location)
}

fn check_is_same_table(entry: &Entry, shape: &Shape) -> Result<()> {
    let what = match entry.is_hudi() {
        _ if is_same_table(entry, shape) => return Ok(()),
        true => format!("the Hudi table at {}, and this one is at {}", entry.table_location(), shape.location),
        false => "something that is not a Hudi table".to_owned(),
    };
    Err(Error::Refused(format!("the name {} belongs to {what}; choose another, or drop that one first", entry.name)))
}

/// One round for one name.
struct Step<'a, M> {
    metastore: &'a M,
    look: &'a dyn Look,
    earlier: &'a [Shape],
    base_only: bool,
    marks: bool,
    all_folders: &'a mut Option<Changes>,
    report: &'a mut Synced,
}

impl<M: Metastore> Step<'_, M> {
    async fn run(&mut self, found: Option<(Entry, M::Stored)>, full: bool) -> Result<bool> {
        let Some((listed, stored)) = found else { return self.create().await };
        if !full && let Some((entry, plan)) = self.plan_changes(&listed).await? {
            return self.apply(&listed, stored, entry, plan).await;
        }
        let shape = self.look.shape();
        let folders = self.folders().await?;
        let keys = if listed.is_ours() { Keys::fitting(shape, folders.keys()) } else { their_keys(&listed, shape)? };
        let entry = self.entry(&listed, keys)?;
        if !shape.is_merge_on_read && entry.input_format != listed.input_format {
            self.drop_further_names().await?;
        }
        if !has_same_keys(&entry, &listed) {
            // No catalog can change the partition keys of a table.
            self.metastore.drop_table(&listed.name).await?;
            return self.create().await;
        }
        let partitions = if entry.keys.is_empty() { Vec::new() } else { self.metastore.all_partitions(&entry).await? };
        let plan = Plan::new(shape, &entry, keys, &folders, partitions, true)?;
        self.apply(&listed, stored, entry, plan).await
    }

    fn entry(&self, listed: &Entry, keys: Keys) -> Result<Entry> {
        let entry = listed.showing(self.look.shape(), keys, self.base_only)?;
        Ok(if listed.is_ours() { entry } else { Entry { keys: listed.keys.clone(), ..entry } })
    }

    async fn folders(&mut self) -> Result<Changes> {
        if self.all_folders.is_none() && !self.look.shape().partitioning.columns.is_empty() {
            *self.all_folders = Some(self.look.folders().await?.into_iter().map(|folder| (folder, true)).collect());
        }
        Ok(self.all_folders.clone().unwrap_or_default())
    }

    /// `None` if every partition has to be compared.
    async fn plan_changes(&self, listed: &Entry) -> Result<Option<(Entry, Plan)>> {
        let (shape, mut changes) = (self.look.shape(), Changes::new());
        if self.earlier.iter().any(|earlier| earlier.columns != shape.columns) {
            return Ok(None);
        }
        for marker in self.earlier.iter().map(|earlier| earlier.marker.clone()).chain([listed.marker()]) {
            let Some(marker) = marker else { return Ok(None) };
            let Some(since) = self.look.changes_since(&marker).await? else { return Ok(None) };
            changes.extend(since.into_iter().filter(|_| !shape.partitioning.columns.is_empty()));
        }
        let keys = match &listed.keys[..] {
            _ if !listed.is_ours() => their_keys(listed, shape)?,
            [key] if key.name == FOLDER_KEY => Keys::Folder,
            _ => Keys::fitting(shape, changes.iter().filter(|(_, is_live)| **is_live).map(|(folder, _)| folder)),
        };
        let entry = self.entry(listed, keys)?;
        if entry.layout() != listed.layout() || !has_same_keys(&entry, listed) {
            return Ok(None);
        }
        let mut values: Vec<_> = changes.keys().flat_map(|folder| keys.spellings(shape, folder)).collect();
        values.sort();
        values.dedup();
        let plan = Plan::new(shape, &entry, keys, &changes, self.metastore.partitions(&entry, &values).await?, false)?;
        // Another's entry may have the folder under values that we do not think of.
        let may_be_listed = keys == Keys::Hudis && !plan.add.is_empty();
        Ok((!plan.displaces && !may_be_listed).then_some((entry, plan)))
    }

    async fn create(&mut self) -> Result<bool> {
        let (shape, folders) = (self.look.shape(), self.folders().await?);
        let keys = Keys::fitting(shape, folders.keys());
        let entry = self.entry(&Entry::new(&self.report.name, &shape.location), keys)?;
        let plan = Plan::new(shape, &entry, keys, &folders, Vec::new(), true)?;
        self.metastore.create_table(&entry).await?;
        self.report.created = true;
        let gone = || Error::Contended(format!("{} was dropped as soon as it was created", entry.name));
        let (listed, stored) = self.metastore.table(&entry.name).await?.ok_or_else(gone)?;
        check_is_same_table(&listed, shape)?;
        self.apply(&listed, stored, self.entry(&listed, keys)?, plan).await.map(|_| true)
    }

    /// Those that a merge-on-read table at the same location has left behind.
    async fn drop_further_names(&self) -> Result<()> {
        for name in SUFFIXES.map(|(suffix, _)| format!("{}{suffix}", self.report.name)) {
            let found = self.metastore.table(&name).await?;
            if found.is_some_and(|(entry, _)| entry.is_ours() && is_same_table(&entry, self.look.shape())) {
                self.metastore.drop_table(&name).await?;
            }
        }
        Ok(())
    }

    async fn apply(&mut self, listed: &Entry, stored: M::Stored, entry: Entry, plan: Plan) -> Result<bool> {
        if plan.is_empty() && entry == *listed && !self.marks && listed.marker().is_some() {
            return Ok(false);
        }
        // Drops come first, since a new partition may take the values of one.
        self.metastore.drop_partitions(&entry, &plan.drop).await?;
        self.report.partitions_dropped += plan.drop.len();
        self.metastore.add_partitions(&entry, &plan.add).await?;
        self.report.partitions_added += plan.add.len();
        self.metastore.update_partitions(&entry, &plan.update).await?;
        let entry = entry.with_marker(self.look.shape().marker.as_ref());
        if entry != *listed {
            self.metastore.update_table(stored, &entry).await?;
            self.report.altered |= entry.layout() != listed.layout();
        }
        Ok(entry != *listed || !plan.is_empty())
    }
}

fn has_same_keys(one: &Entry, other: &Entry) -> bool {
    one.keys.iter().map(Column::identity).eq(other.keys.iter().map(Column::identity))
}

/// For an entry that someone else created for this table. It keeps its partition keys.
fn their_keys(listed: &Entry, shape: &Shape) -> Result<Keys> {
    let names: Vec<_> = listed.keys.iter().map(|key| key.name.to_lowercase()).collect();
    let columns: Vec<_> = shape.partitioning.columns.iter().map(|name| name.to_lowercase()).collect();
    if names != columns {
        return Err(Error::Refused(format!(
            "{} is listed with the partition keys {names:?}, and the table has {columns:?}; drop it from the catalog, or \
             choose another name",
            listed.name
        )));
    }
    Ok(if Keys::fitting(shape, []) == Keys::Columns { Keys::Columns } else { Keys::Hudis })
}
