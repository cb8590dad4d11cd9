//! The slices that file groups had at each moment of a change query's range, from one view of the table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use drawstring_kernel::queries::slice_until;

use super::carry::Carry;
use super::output::Output;
use super::schema::ReadSchema;
use super::slice::SliceReader;
use crate::format::schema::{COMMIT_SEQNO, COMMIT_TIME, RECORD_KEY};
use crate::timeline::{GroupId, InstantTime};
use crate::view::{FileGroup, FileSlice, Partitions, Snapshot};
use crate::{Result, metadata};

/// A slice, with a reader of its rows as [`super::diff::Diff`] takes them.
pub(super) type Rows = (SliceReader, FileSlice);

pub(super) struct PastSlices {
    snapshot: Snapshot,
    groups: BTreeMap<GroupId, FileGroup>,
    reader: SliceReader,
}

impl PastSlices {
    /// For any time from `since` on.
    pub(super) async fn since(
        latest: &Snapshot,
        since: InstantTime,
        partitions: &BTreeSet<String>,
        table: &Arc<ReadSchema>,
    ) -> Result<Self> {
        let mut slices = Self::of(latest.reaching_back(since).await?, partitions, table).await?;
        slices.reader.carry = Some(Carry::within(latest.context.settings.memory_budget / 4));
        Ok(slices)
    }

    /// For the time of `snapshot` alone.
    pub(super) async fn of(snapshot: Snapshot, partitions: &BTreeSet<String>, table: &Arc<ReadSchema>) -> Result<Self> {
        let groups = metadata::listed_view(&snapshot, Partitions::These(partitions)).await?.groups;
        let meta = [COMMIT_TIME, RECORD_KEY, COMMIT_SEQNO].map(|name| Arc::new(Field::new(name, DataType::Utf8, true)));
        let columns: Vec<_> = meta.into_iter().chain(table.data_fields().iter().cloned()).collect();
        let output = Output::new(&Schema::empty(), columns, None);
        let reader = SliceReader::with_output(&snapshot, table.clone(), output).await?;
        Ok(Self { snapshot, groups: groups.into_iter().map(|group| (group.id(), group)).collect(), reader })
    }

    /// What each of `groups` had at a completion time.
    pub(super) async fn at(&self, groups: &BTreeSet<GroupId>, time: InstantTime) -> Result<BTreeMap<GroupId, Rows>> {
        let Snapshot { context, timeline, .. } = &self.snapshot;
        let slice_of = |group: &FileGroup| match group.replaced_by.and_then(|by| timeline.writer_of(by)) {
            _ if context.config.may_share_logs() => group.current.clone(),
            Some(replacement) if !replacement.completed_after(time) => None,
            _ => slice_until(context.protocol(), group, time),
        };
        let slices = groups.iter().filter_map(|id| slice_of(self.groups.get(id)?)).collect();
        let slices = self.snapshot.readable(slices).await?;
        Ok(slices.into_iter().map(|slice| (slice.group_id(), (self.reader.clone(), slice))).collect())
    }
}
