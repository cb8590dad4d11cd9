//! What a write does under the lock if other writes have committed since its snapshot.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::new_keys::NewKeys;
use super::table_schema::write_history_file;
use super::{late, nesting, read_set};
use crate::expr::Filter;
use crate::timeline::InstantTime;
use crate::txn::{Concurrent, ConcurrentCheck};
use crate::view::{Snapshot, TableSchema};
use crate::{Error, Result};

pub(super) struct LastChecks {
    pub snapshot: Snapshot,
    pub time: InstantTime,
    /// One for each write of the transaction.
    pub new_keys: Vec<NewKeys>,
    /// The filters of its queries, if it is serializable.
    pub asked: Vec<Filter>,
    /// The partitions of the deletes that it has the table remember. The empty name stands for all.
    pub deletes_in: BTreeSet<String>,
    /// The schema with field ids, if the table has a schema history.
    pub with_ids: Option<String>,
}

impl LastChecks {
    pub fn new(snapshot: Snapshot, time: InstantTime) -> Self {
        Self { snapshot, time, new_keys: Vec::new(), asked: Vec::new(), deletes_in: BTreeSet::new(), with_ids: None }
    }

    /// A delete that found no row has left nothing in a file group that the row of a concurrent write could meet.
    fn check_deletes_missed_nothing(&self, writes: &[Concurrent]) -> Result<()> {
        // Without blocking every delete is logged, but a plain one before it takes its place, and lets later records in.
        let is_blind = self.snapshot.context.control().is_non_blocking;
        let rivals = writes.iter().filter(|(other, _)| !is_blind || other.time > self.time);
        let mut theirs = rivals.flat_map(|(_, metadata)| metadata.partition_to_write_stats.keys());
        match theirs.find(|name| self.deletes_in.contains(*name) || self.deletes_in.contains("")) {
            Some(_) => Err(Error::conflict("a concurrent write may have added a key that this one deletes")),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl ConcurrentCheck for LastChecks {
    async fn check(&self, now: &Snapshot, writes: &[Concurrent]) -> Result<()> {
        self.check_deletes_missed_nothing(writes)?;
        let written = self.new_keys.iter().flat_map(|write| &write.written);
        let partitions = written.map(|file| file.stat.partition_path.as_str()).collect();
        nesting::check_beside(&self.snapshot, &partitions, writes).await?;
        for new_keys in &self.new_keys {
            new_keys.check(&self.snapshot, now, writes).await?;
            late::check(&now.context, &new_keys.staged, writes).await?;
        }
        read_set::check(&self.asked, &self.snapshot, now, writes).await?;
        // Our copy of the schema history may come to be the newest, and must have the versions that those added.
        let theirs = || writes.iter().rev().find_map(|(_, metadata)| TableSchema::of(metadata)?.with_ids);
        match self.with_ids.clone().or_else(theirs) {
            Some(with_ids) => write_history_file(now, self.time, &with_ids).await,
            None => Ok(()),
        }
    }
}
