//! The runs in which an actor stands for Hudi, and the work that it is given.

use drawstring_model::meaning::Isolation;
use fastrand::Rng;

use super::dense::is_dense;
use super::swarm::chance;
use crate::rows::DELETES_HOURS;
use crate::schedule::{
    Actor, Concurrency, HudiZone, Index, Operation, Service, Setup, TIMELINE_ZONE, Way, Write, WriteKind,
};

/// Adds that actor to a `share` of the tables that Hudi could write.
pub(super) fn with_hudi(mut setup: Setup, share: f64) -> Setup {
    let rng = &mut Rng::with_seed(setup.entropy ^ 4).fork();
    let fits = setup.isolation == Isolation::Strict
        && setup.concurrency != Concurrency::SingleWriter
        && !is_dense(&setup)
        && setup.option(DELETES_HOURS).is_none()
        && !matches!(setup.index, Index::HBase { .. });
    if fits && chance(rng, share) {
        let hudi = Actor { name: "hudi".to_owned(), skew_ms: rng.u32(..setup.timing.max_skew_ms), is_hudi: true };
        // The first actor recovers the table, and the last looks back.
        setup.actors.insert(1, hudi);
        setup.stores_nothing = rng.bool();
        if setup.stores_nothing || rng.bool() {
            let zone = &HudiZone::ALL[rng.usize(..HudiZone::ALL.len())];
            setup.options.insert(TIMELINE_ZONE.to_owned(), zone.name.to_owned());
        }
    }
    setup
}

/// Whether Hudi has such an operation.
pub(super) fn is_for_hudi(operation: &Operation) -> bool {
    use Service::*;
    match operation {
        Operation::Write(Write { kind: WriteKind::Reinstate { .. }, .. }) => false,
        Operation::Write(write) => write.way == Way::Direct && !write.erases && write.version.is_none(),
        Operation::Service(service) => matches!(
            service,
            ScheduleCompaction
                | RunCompaction
                | Compact
                | ScheduleLogCompaction
                | RunLogCompaction
                | CompactLogs
                | ScheduleClustering
                | RunClustering
                | Cluster
                | ScheduleClean
                | Clean
                | Archive
                | RollBack
                | Savepoint { .. }
                | DeleteSavepoint
                | Restore
                | RestoreOldest
        ),
        Operation::Read(_) | Operation::Question(_) => false,
    }
}
