//! Judging the repair of a damaged file.

use std::collections::BTreeSet;

use drawstring::ErrorKind;
use drawstring::format::schema::FILE_NAME;
use drawstring_model::stored::{Name, Reader};
use drawstring_model::{Invariant, Row, Time, invariant};

use super::{Check, Judge};
use crate::client::{Outcome, Reading};
use crate::rows::Cells;
use crate::run::Going;
use crate::schedule::Service;

impl Judge {
    /// The files that a query needs, but none beside stray files or pending plans, which a repair would also take up.
    fn damageable(&self) -> Vec<&Name> {
        let is_at_rest = self.stray.is_none() && !self.has_repeats && self.table.timeline.pending().next().is_none();
        self.table.slices(Reader::Named, Time::MAX).values().flat_map(|it| it.files()).filter(|_| is_at_rest).collect()
    }

    pub fn file_to_damage(&self, choice: usize) -> Option<Name> {
        let files = self.damageable();
        files.get(choice % files.len().max(1)).copied().cloned()
    }

    pub fn log_of_archived_commit(&self) -> Option<Name> {
        let is_archived = |file: &Name| self.table.timeline.get(file.time).is_some_and(|it| it.is_archived);
        self.damageable().into_iter().find(|file| file.is_log() && is_archived(file) && self.must_miss(file)).cloned()
    }

    /// Whether a query must notice that the file is gone. Only the metadata table knows those of archived commits.
    pub fn must_miss(&self, file: &Name) -> bool {
        self.setup.has_metadata_table() || self.table.timeline.get(file.time).is_some_and(|it| !it.is_archived)
    }

    /// A service that went on without the file would leave a sound table with wrong rows.
    pub fn read_with_damage(&mut self, damaged: &Name, service: Service, whole: Outcome, read: Outcome) -> Going {
        let unfiled = |row: &Cells| Cells::from_iter(row.clone().into_iter().filter(|(name, _)| name != FILE_NAME));
        let rows_of = |outcome: &Outcome| match outcome {
            Outcome::Answered(Reading { rows: Ok(rows), .. }) => Some(BTreeSet::from_iter(rows.iter().map(unfiled))),
            _ => None,
        };
        match &read {
            Outcome::Failed(error) if error.kind() == ErrorKind::Damaged => Ok(()),
            _ if rows_of(&read).is_some() && rows_of(&read) == rows_of(&whole) => Ok(()),
            _ => {
                let detail = format!("with {damaged} damaged, and after {service}, a read {read}; before, it {whole}");
                self.fail(Invariant::Durable.broken(detail), None)
            }
        }
    }

    /// `outcomes` are those of the repair, of a read, and of a check of the metadata table.
    pub fn salvaged(&mut self, damaged: &Name, outcomes: [Outcome; 3]) -> Going {
        let rows = match &outcomes {
            [Outcome::Done, Outcome::Answered(Reading { rows: Ok(rows), .. }), Outcome::Differences(found)]
                if found.is_empty() =>
            {
                self.model_rows(rows)
            }
            [repair, read, check] => {
                let detail = format!("with {damaged} damaged, a repair {repair}, a read {read}, and a check {check}");
                return Err(Check::Explained.fails(detail));
            }
        };
        let left = match self.table.salvaged(damaged) {
            Ok(left) => self.stamped(left),
            Err(violation) => return self.fail(violation, None),
        };
        // A row that had moved is there twice if its delete is lost. The repair then writes one of the two again.
        let scope = self.shape.config.key_scope;
        let repeated = invariant::repeated(left.iter().map(|row| &row.id), scope);
        let is_repeated = |row: &&Row| repeated.contains(&scope.identity(&row.id));
        let ((copies, others), (kept, read)): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) =
            (left.iter().partition(is_repeated), rows.iter().partition(is_repeated));
        let keys: BTreeSet<_> = kept.iter().map(|row| scope.identity(&row.id)).collect();
        let is_one_of_each = keys == repeated && (kept.len() == keys.len() || !self.shape.has_meta_columns);
        if read == others && is_one_of_each && kept.iter().all(|row| copies.iter().any(|it| it.payload == row.payload))
        {
            return Ok(());
        }
        let show = |rows: &[Row]| rows.iter().map(Row::to_string).collect::<Vec<_>>().join(", ");
        let detail = format!("without {damaged}, a repair left [{}] in place of [{}]", show(&rows), show(&left));
        self.fail(Invariant::Durable.broken(detail), None)
    }
}
