//! The row that says which table an HBase index belongs to, and how far it has been checked against that.
//!
//! Its cells are not those of an entry, so a record can have the same key.

use std::collections::BTreeSet;

use super::{COMMIT, HBaseIndex, entries};
use crate::env::{HBaseRows, HBaseScan};
use crate::options::{HBASE_TABLE, alter_line};
use crate::timeline::{InstantTime, Timeline};
use crate::view::{Partitions, Snapshot};
use crate::{Error, Result};

pub(super) const ROW: &str = "_drawstring";
const OWNER: &str = "drawstring_table";
const CHECKED: &str = "drawstring_checked";
const MENDED: &str = "drawstring_mended";
const PUTTING: &str = "drawstring_putting";

/// So many entries tell whose index it is.
const SAMPLE_ROWS: usize = 100;

/// A late put turns it back, which only costs a second check.
#[derive(Clone, Default)]
pub(crate) struct Head {
    /// The index agrees with the instants up to this requested time, apart from those that were `pending`.
    pub(super) newest: Option<InstantTime>,
    pub(super) pending: BTreeSet<InstantTime>,
    /// The checkpoint at which entries were last filled in. Keys that were gone by then have got none.
    pub(super) mended: Option<InstantTime>,
    /// The commit of ours that has since begun to put entries.
    pub(super) putting: Option<InstantTime>,
}

impl Head {
    /// The head once the index agrees with all that has completed.
    pub fn at(&self, timeline: &Timeline) -> Self {
        let pending = timeline.pending().map(|one| one.time).filter(|time| timeline.is_open(*time)).collect();
        Self { newest: timeline.all().last().map(|last| last.time), pending, mended: self.mended, putting: None }
    }

    pub fn mended_at(&self, timeline: &Timeline) -> Self {
        Self { mended: timeline.checkpoint(), ..self.at(timeline) }
    }

    pub fn putting(self, commit: InstantTime) -> Self {
        Self { putting: Some(commit), ..self }
    }

    /// Whether the index has been checked against the completed instant at `time`.
    pub fn covers(&self, time: InstantTime) -> bool {
        Some(time) <= self.newest && !self.pending.contains(&time)
    }

    /// Whether it was written for an earlier table in the same place.
    fn precedes(&self, timeline: &Timeline) -> bool {
        let is_older =
            |newest| !self.pending.contains(&newest) && timeline.all().first().is_none_or(|first| newest < first.time);
        timeline.commits().next().is_none() && self.newest.is_some_and(is_older)
    }
}

impl HBaseIndex {
    /// `None` if no table has claimed the index. Fails if another has.
    pub(super) async fn head(&self) -> Result<Option<Head>> {
        if self.table.exists().await? { self.head_among(&self.table.get(&[ROW]).await?) } else { Ok(None) }
    }

    pub(super) fn head_among(&self, rows: &HBaseRows) -> Result<Option<Head>> {
        let cell = |name: &str| rows.get(ROW).and_then(|cells| cells.get(name));
        let Some(owner) = cell(OWNER) else { return Ok(None) };
        let store = &self.context.env.store;
        let folder = |path: &str| std::fs::canonicalize(path).ok().filter(|_| store.is_local());
        if owner != store.location() && folder(owner).is_none_or(|it| Some(it) != folder(store.location())) {
            return Err(self.taken(&format!("is the index of the table at {owner}")));
        }
        let times = |name| cell(name).into_iter().flat_map(|text| text.split(' ')).filter_map(InstantTime::parse);
        let (newest, pending) = (times(CHECKED).next(), times(CHECKED).skip(1).collect());
        Ok(Some(Head { newest, pending, mended: times(MENDED).next(), putting: times(PUTTING).next() }))
    }

    pub async fn store_head(&self, head: &Head) -> Result<()> {
        let checked: Vec<_> = head.newest.iter().chain(&head.pending).map(InstantTime::as_str).collect();
        let text = |time: Option<InstantTime>| time.map(String::from).unwrap_or_default();
        let cells = [(CHECKED, checked.join(" ")), (MENDED, text(head.mended)), (PUTTING, text(head.putting))];
        self.table.put(&[(ROW.to_owned(), cells.map(|(name, value)| (name.to_owned(), value)).into())].into()).await
    }

    /// The head, once the index is this table's. HBase's table is created if there is none.
    pub async fn claim(&self, snapshot: &Snapshot) -> Result<Head> {
        match self.head().await? {
            Some(head) if !head.precedes(&snapshot.loaded) => return Ok(head),
            _ if self.table.exists().await? => self.refuse_entries_of_others(snapshot).await?,
            _ => self.table.create().await?,
        }
        self.store_head(&Head::default()).await?;
        self.table.put_if_absent(ROW, OWNER, self.context.env.store.location()).await?;
        // A server that does not read keys in Base64 finds no row at all.
        self.head()
            .await?
            .ok_or_else(|| Error::storage("HBase does not return a row just put; it must be 2.6 or later"))
    }

    /// Hudi leaves no owner's name, but no two tables share a file id.
    async fn refuse_entries_of_others(&self, snapshot: &Snapshot) -> Result<()> {
        let scan = HBaseScan { cell: COMMIT, containing: &[], since_ms: 0, after: None, limit: SAMPLE_ROWS };
        let mut sample = HBaseRows::new();
        for key in self.table.scan(scan).await?.keys() {
            sample.extend(self.table.get(&[key]).await?);
        }
        let named: BTreeSet<_> = entries(sample).into_values().filter_map(|entry| entry.group).collect();
        if named.is_empty() {
            return Ok(());
        }
        let view = snapshot.view(Partitions::All).await?;
        match view.groups.iter().map(|group| group.id()).chain(view.replaced.clone()).any(|id| named.contains(&id)) {
            true => Ok(()),
            false => Err(self.taken("has entries for file groups that are not this table's")),
        }
    }

    fn taken(&self, why: &str) -> Error {
        Error::invalid(format!(
            "the HBase table {} {why}. Give this table one of its own, with a new NAME:\n  {}",
            self.context.settings.hbase_table.as_deref().unwrap_or_default(),
            alter_line(self.context.env.store.location(), [(HBASE_TABLE, "NAME")].into_iter())
        ))
    }
}
