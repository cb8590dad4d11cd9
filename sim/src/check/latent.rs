//! What is wrong with stored files although every row is right. It would take a later write, or another engine, to show.

use drawstring_model::meaning::{KeyScope, TableType};
use drawstring_model::stored::Reader;
use drawstring_model::{Invariant, Time, Violation};
use drawstring_oracle::check::Cause;

use super::{Check, Judge};
use crate::client::Outcome;
use crate::run::Going;
use crate::schedule::{Index, Keys};

impl Judge {
    /// M5: the logs hold off just those late records that the model does.
    pub(super) fn wrong_tombstone(&self, as_of: Time) -> Option<Violation> {
        let config = self.shape.config;
        if config.table_type == TableType::CopyOnWrite || !config.merge_mode.is_ordered() {
            return None;
        }
        let stored = config.barriers(self.table.versions(Reader::Named, as_of).ok()?);
        let expected = config.barriers(self.history.versions());
        let id = stored.keys().chain(expected.keys()).find(|id| stored.get(id) != expected.get(id))?;
        let [stored, expected] = [&stored, &expected].map(|all| all.get(id).map_or("none".into(), ToString::to_string));
        Some(Invariant::Model.broken(format!(
            "the delete that holds off late records of {id} is {stored} on storage, and {expected} in the model"
        )))
    }

    /// Hudi looks for a key only in the bucket that Java's hash gives. Composite keys are left to the tests with Spark.
    fn wrong_bucket(&self) -> Option<Violation> {
        let Index::Bucket { buckets } = self.setup.index else { return None };
        let has_own_counts = self.setup.option("hoodie.bucket.index.partition.expressions").is_some();
        if self.setup.has_ring() || has_own_counts || self.setup.keys == Keys::Complex {
            return None;
        }
        self.table.slices(Reader::Named, Time::MAX).into_iter().find_map(|(group, slice)| {
            let keys = self.table.base_rows(&slice).ok()?.iter().map(|row| row.id.key.to_string());
            let hash =
                |key: &str| key.encode_utf16().fold(0_i32, |it, unit| it.wrapping_mul(31).wrapping_add(unit.into()));
            // It is that of a list which holds the key.
            let bucket = |key: &str| (hash(key).wrapping_add(31) & i32::MAX) % i32::from(buckets);
            let is_astray = |key: &String| !group.id.to_string().starts_with(&format!("{:08}", bucket(key)));
            let key = keys.filter(|key| !key.contains([':', ','])).find(is_astray)?;
            Some(
                Invariant::Unique
                    .broken(format!("{key} lies in {group}, and Hudi would add it to bucket {}", bucket(&key))),
            )
        })
    }

    /// `check` reads footers, blocks and statistics with code of its own. It must find nothing in a table at rest.
    pub fn inspected(&mut self, outcome: Outcome) -> Going {
        self.wrong_bucket().map_or(Ok(()), |violation| self.fail(violation, self.stray))?;
        let findings = match outcome {
            Outcome::Inspected(findings) => findings,
            other => return Err(Check::Explained.fails(format!("`check` {other}"))),
        };
        let is_expected = |cause| match cause {
            Cause::PrunedHistory => !self.pruned.is_empty(),
            // After a rewrite nothing shows that an insert made them.
            Cause::InsertedDuplicate | Cause::DuplicateKey => self.has_repeats,
            Cause::MisfiledRow => self.shape.config.key_scope == KeyScope::GlobalStaying,
            // The judge knows their causes, and has looked at them.
            Cause::OrphanFile | Cause::LeftoverMarkers => true,
            _ => false,
        };
        let is_foreign = |files: &[String]| !files.is_empty() && files.iter().all(|path| self.is_foreign(path));
        let Some(found) = findings.iter().find(|it| !is_expected(it.cause) && !is_foreign(&it.files)) else {
            return Ok(());
        };
        self.fail(Check::Sound.finding(format!("`check` finds {:?}: {}", found.cause, found.message)), self.stray)
    }
}
