//! The kinds of operation that a run draws from. It leaves some out and weights the others unevenly, since an even mix
//! seldom builds the backlogs in which bugs hide.

use drawstring_model::meaning::{Isolation, KeyScope, TableType};
use fastrand::Rng;

use super::dense::is_dense;
use super::swarm::{chance, weighted};
use crate::rows::Shape;
use crate::schedule::{
    Clauses, Concurrency, Condition, Index, Keys, OrderingValues, Read, Service, Setup, Type, WriteKind,
};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Write(WriteKind),
    Ingest(WriteKind),
    Erase,
    Read(Read),
    Service(Service),
}

pub(super) struct Mix {
    /// With weights. The first is the commonest write.
    pub usual: Vec<(u32, Kind)>,
    /// Every service and plain write that fits the table. Any of them may cut in while an instant is pending.
    pub intruders: Vec<Kind>,
}

impl Mix {
    pub fn leave_out(&mut self, is_unfit: impl Fn(&Kind) -> bool) {
        self.usual.retain(|(_, kind)| !is_unfit(kind));
        self.intruders.retain(|kind| !is_unfit(kind));
    }
}

/// How many families of operations a run has.
#[derive(Clone, Copy)]
enum Breadth {
    /// It dwells on a few, so that each combination of them meets often.
    Few,
    Some,
    /// Deep states need several services in turn.
    Most,
}

/// How likely a run is to have some kinds at all, the most that each then weighs, and the kinds.
type Family<'a> = (f64, u32, &'a [Kind]);

pub(super) fn mix(rng: &mut Rng, setup: &Setup) -> Mix {
    use Service::*;
    let when = |holds: bool, probability: f64| if holds { probability } else { 0.0 };
    let (has_keys, has_logs) = (setup.keys != Keys::Keyless, setup.table_type == TableType::MergeOnRead);
    let clustering = if setup.has_ring() { 1.0 } else { when(!matches!(setup.index, Index::Bucket { .. }), 0.3) };
    let is_blocking = setup.concurrency != Concurrency::NonBlocking;
    let (write, read, service) = (Kind::Write, Kind::Read, Kind::Service);
    let savepoints = [service(Savepoint { back: 0 }), service(Restore), service(DeleteSavepoint)];
    // Under a global index the input may name another partition, and an update moves no row.
    let is_local = matches!(setup.index, Index::Simple | Index::Bloom | Index::Bucket { .. });
    let merges = [Clauses::DeleteOrInsert, Clauses::UpdateOrInsert, Clauses::DeleteOrUpdate, Clauses::Mirror];
    let merges = merges.map(|clauses| write(WriteKind::Merge(clauses)));
    let shifts = setup.content.has_shifting_columns;
    // Merging these without their base file is hardest.
    let has_delicate_logs = !is_blocking
        || setup.content.has_omitted_column
        || matches!(setup.content.ordering, OrderingValues::Sparse | OrderingValues::Ints);
    let can_be_ingested = matches!(setup.keys, Keys::NonPartitioned | Keys::Simple | Keys::Complex)
        && !setup.has_virtual_keys()
        && setup.isolation == Isolation::Strict
        // By V4 it would wait for Hudi's pending writes.
        && !(setup.has_hudi() && setup.is_version_6());
    // Rows that are written again get new generated keys, and go to the partition that their columns name.
    let keeps_identities =
        has_keys && !setup.has_virtual_keys() && Shape::new(setup).config.key_scope != KeyScope::GlobalStaying;
    let families: [Family; 37] = [
        (1.0, 24, &[write(if has_keys { WriteKind::Upsert } else { WriteKind::Insert })]),
        (
            when(!setup.has_virtual_keys(), 0.1),
            18,
            &[Kind::Ingest(if has_keys { WriteKind::Upsert } else { WriteKind::Insert })],
        ),
        (when(has_keys, if is_blocking { 0.6 } else { 1.0 }), 9, &[write(WriteKind::Delete)]),
        (0.2, 6, &[write(WriteKind::Insert)]),
        (0.1, 4, &[write(WriteKind::BulkInsert)]),
        (0.12, 3, &[write(WriteKind::DeleteWhere(Condition::OrderingBelow))]),
        (0.12, 3, &[write(WriteKind::DeleteWhere(Condition::ValueBelow))]),
        (if is_blocking { 0.3 } else { 0.1 }, 6, &[write(WriteKind::Overwrite)]),
        (0.08, 3, &[write(WriteKind::OverwriteTable)]),
        (when(setup.keys != Keys::NonPartitioned, 0.2), 3, &[write(WriteKind::DropPartition)]),
        // It changes only commit times.
        (when(is_blocking && !setup.has_virtual_keys(), 0.1), 3, &[write(WriteKind::Update(Condition::ValueBelow))]),
        // A merge would keep the column that no input has.
        (
            when(is_blocking && has_keys && setup.content.shifts_to.is_none(), 0.15),
            3,
            &merges[..if is_local { 4 } else { 1 }],
        ),
        (1.0, 4, &[read(Read::Snapshot)]),
        (when(has_logs, 0.3), 2, &[read(Read::ReadOptimized)]),
        (0.5, 4, &[read(Read::AsOf { back: 0 }), read(Read::Incremental { back: 0, writes: 0 })]),
        (0.4, 8, &[read(Read::Follow)]),
        (when(can_be_ingested, 0.08), 8, &[read(Read::Ingested)]),
        (
            when(has_logs, if shifts { 1.0 } else { 0.7 }),
            4,
            &[service(ScheduleCompaction), service(RunCompaction), service(Compact)],
        ),
        (
            when(has_logs, if has_delicate_logs { 1.0 } else { 0.35 }),
            if has_delicate_logs { 6 } else { 4 },
            &[service(ScheduleLogCompaction), service(RunLogCompaction), service(CompactLogs)],
        ),
        (clustering, 4, &[service(ScheduleClustering), service(RunClustering), service(Cluster)]),
        (when(setup.has_metadata_table(), 0.3), 2, &[service(ToggleIndex)]),
        (when(setup.has_metadata_table() && has_keys, 0.3), 3, &[service(ToggleSecondaryIndex)]),
        (when(setup.has_metadata_table() && has_keys, 0.2), 3, &[service(ToggleColumnIndex)]),
        (0.5, 6, &[service(Clean)]),
        (0.5, 6, &[service(Archive)]),
        (0.4, 3, &[service(RollBack)]),
        (0.15, 3, &[service(RollBackNewest)]),
        (0.25, 4, &[service(ScheduleClean)]),
        (when(setup.has_metadata_table(), 0.15), 2, &[service(CheckMetadata)]),
        // Hudi would go on with the options of its job.
        (when(!setup.has_hudi(), 0.1), 3, &[service(Alter), service(AlterRetention)]),
        // After a drop it makes a second commit, which the judge has no operation for.
        (when(!shifts, 0.08), 2, &[Kind::Erase]),
        (when(setup.isolation == Isolation::Strict, 0.08), 2, &[service(Repair)]),
        (when(setup.content.columns.contains(&Type::Int) && !shifts, 0.4), 2, &[service(WidenColumn)]),
        (when(shifts, 1.0), 3, &[service(ShiftColumns)]),
        (0.1, 2, &[service(RestoreCommit { back: 0 })]),
        (
            when(is_blocking && keeps_identities, if shifts { 0.5 } else { 0.12 }),
            2,
            &[write(WriteKind::Reinstate { back: 0, to: 0 })],
        ),
        (0.3, 3, &savepoints[..rng.usize(2..=3)]),
    ];
    let is_optional = |(probability, ..): &&Family| 0.0 < *probability && *probability < 1.0;
    let is_service = |kinds: &[Kind]| matches!(kinds[0], Kind::Service(_));
    let places = |services: bool| {
        let found = families.iter().enumerate().filter(move |(_, it)| is_optional(it) && is_service(it.2) == services);
        found.map(|(at, _)| at)
    };
    let breadth = weighted(rng, &[(2, Breadth::Few), (1, Breadth::Some), (2, Breadth::Most)]);
    let (services, others) = (rng.usize(2..=3), rng.usize(0..=2));
    let mut dwelt_on = rng.choose_multiple(places(true), services);
    dwelt_on.extend(rng.choose_multiple(places(false), others));
    let upkeep = weighted(rng, &[(1, 1), (2, 2)]);
    let may_intrude = |kind: &Kind| {
        matches!(kind, Kind::Service(_) | Kind::Write(_)) && !matches!(kind, Kind::Write(WriteKind::Merge(_)))
    };
    let fitting = families.iter().filter(|(probability, _, kinds)| *probability > 0.0 && may_intrude(&kinds[0]));
    let mut mix = Mix { usual: Vec::new(), intruders: fitting.flat_map(|family| family.2).copied().collect() };
    let is_dense = is_dense(setup);
    for (at, (probability, most, kinds)) in families.into_iter().enumerate() {
        let rewrites =
            matches!(kinds[0], Kind::Service(ScheduleCompaction | ScheduleLogCompaction | ScheduleClustering));
        let (probability, most) = match breadth {
            _ if is_dense && rewrites => (probability * 2.0, most),
            // Without it the timeline grows, and every step costs more.
            _ if is_dense && matches!(kinds[0], Kind::Service(Archive)) => (1.0, 2),
            Breadth::Few if dwelt_on.contains(&at) => (1.0, 2 * most),
            Breadth::Few if probability < 1.0 => (probability / 4.0, most),
            Breadth::Most => (probability * 2.0, most),
            _ => (probability, most),
        };
        let most = if matches!(kinds[0], Kind::Write(_) | Kind::Ingest(_)) { most } else { most * upkeep };
        if chance(rng, probability) {
            mix.usual.extend(kinds.iter().map(|kind| (rng.u32(most.div_ceil(3)..=most), *kind)));
        }
    }
    mix
}
