//! Writer traces of version 2: a few scripts, on each form of table.

use drawstring_model::meaning::{Control, KeyScope, MergeMode, TableType};

use super::forms::{self, Draft};
use super::{Plan, Recipe};
use crate::conform::trace::{Action, Class, Operation, OrderingType, Row, Setup, Trace};

/// Above this many partitions, only the first has more than one key.
const FEW_PARTITIONS: usize = 5;

struct Script<'a> {
    draft: &'a Draft,
    values: i64,
    actions: Vec<Action>,
}

impl Script<'_> {
    /// Each row is a partition and a key by position, a rank, and whether it is a record and no delete.
    fn write(&mut self, operation: Operation, rows: impl IntoIterator<Item = (usize, usize, i64, bool)>) {
        let row = |(partition, key, rank, is_record): (usize, usize, i64, bool)| {
            self.values += i64::from(is_record);
            let key = if operation == Operation::DeletePartition { "" } else { &self.draft.keys[key] };
            let rank = Some(rank).filter(|_| is_record || operation == Operation::Upsert);
            Row(self.draft.partitions[partition].clone(), key.into(), rank, is_record.then_some(self.values))
        };
        let rows = rows.into_iter().map(row).collect();
        self.actions.push(Action::Write { txn: None, operation, rows });
    }

    /// All keys but the last, which a later write inserts.
    fn first_rows(&self) -> Vec<(usize, usize, i64, bool)> {
        let (partitions, keys) = (self.draft.partitions.len(), self.draft.keys.len() - 1);
        let keys_in = |partition| if partition > 0 && partitions > FEW_PARTITIONS { 1 } else { keys };
        (0..partitions)
            .flat_map(|partition| (0..keys_in(partition)).map(move |key| (partition, key, 2, true)))
            .collect()
    }

    /// Updates that win, lose and tie; deletes that win and lose; a group that is emptied; a key that returns.
    fn changes(&mut self, services: &[Action]) {
        use Operation::*;
        let (last, new, first) = (self.draft.partitions.len() - 1, self.draft.keys.len() - 1, self.first_rows());
        self.write(Upsert, first.clone());
        let mut updates = vec![(0, 0, 3, true), (0, 0, 1, true), (0, 1, 1, true), (0, 2, 2, true), (0, new, 1, true)];
        updates.extend((1..=last).map(|partition| (partition, 0, 3, true)));
        self.write(Upsert, updates);
        self.write(Upsert, [(0, 1, 3, false), (0, 2, 1, false), (0, new, 2, true)]);
        let emptied = first.into_iter().filter(|row| last > 0 && row.0 == last).map(|row| (last, row.1, 0, false));
        self.write(Delete, emptied.chain([(0, 0, 0, false)]));
        self.actions.extend_from_slice(services);
        self.write(Upsert, [(0, 1, 3, true), (0, new, 3, true)]);
        self.actions.extend_from_slice(services);
    }

    /// Updates against the order of the stored rows, and an older row of a key that has been deleted.
    fn reversals(&mut self) {
        use Operation::*;
        self.write(Upsert, self.first_rows());
        self.write(Upsert, [(0, 2, 3, true), (0, 1, 1, true), (0, 0, 3, true)]);
        self.write(Delete, [(0, 1, 0, false)]);
        self.write(Upsert, [(0, 1, 1, true)]);
    }

    fn replacements(&mut self) {
        use Operation::*;
        let (last, new) = (self.draft.partitions.len() - 1, self.draft.keys.len() - 1);
        self.write(BulkInsert, self.first_rows());
        self.write(Insert, [(0, new, 2, true)]);
        self.write(InsertOverwrite, [(0, 0, 1, true), (0, 1, 1, true)]);
        self.write(Upsert, [(0, 0, 2, true), (0, 2, 1, true)]);
        if last > 0 {
            self.write(DeletePartition, [(0, 0, 0, false)]);
        }
        self.write(InsertOverwriteTable, [(last, 1, 1, true)]);
    }
}

pub(super) fn all() -> Vec<Trace> {
    let (cow, mor) = (TableType::CopyOnWrite, TableType::MergeOnRead);
    let mut traces = Vec::new();
    for (number, draft) in forms::all().into_iter().enumerate() {
        let draft = if draft.form.schemas.is_empty() { draft.schema_from(0) } else { draft };
        let mut add = |suffix: &str, table_type, steps: &dyn Fn(&mut Script)| {
            let mut script = Script { draft: &draft, values: 0, actions: Vec::new() };
            steps(&mut script);
            let setup = Setup {
                table_type,
                merge_mode: MergeMode::EventTime,
                control: Control::Optimistic,
                key_scope: KeyScope::Partition,
                ordering_type: OrderingType::Long,
                metadata_table: draft.has_metadata_table,
            };
            let (plan, form) = (Plan::Script(script.actions), Some(draft.form.clone()));
            traces.push(
                Recipe { class: Class::Writer, setup, plan, form }.trace(format!("typed-{}-{suffix}", draft.name)),
            );
        };
        add("cow", cow, &|script| script.changes(&[]));
        add("mor", mor, &|script| script.changes(&[]));
        add("compacted", mor, &|script| script.changes(&[Action::Compact]));
        if ["scalars", "buckets", "version-6", "version-9"].contains(&draft.name) {
            add("reversed", mor, &|script| script.reversals());
        }
        // Buckets cannot be clustered.
        match (draft.form.options.contains_key("hoodie.index.type"), number % 3) {
            (false, 0) => {
                add("clustered", [cow, mor][number % 2], &|script| script.changes(&[Action::Cluster, Action::Clean]))
            }
            _ => add("replaced", [cow, mor][number % 2], &|script| script.replacements()),
        }
    }
    traces
}
