//! Runs that spend their time on rows, and not on faults or the metadata table.
//!
//! A run with faults makes about seven commits. A wrong merge, filter or rewrite needs several of the right kinds in a row.

use drawstring_model::meaning::TableType;
use fastrand::Rng;

use super::swarm::chance;
use crate::schedule::{Lock, Setup, Storage};

/// Of the runs without a metadata table.
const SHARE: f64 = 0.55;

pub(super) fn is_dense(setup: &Setup) -> bool {
    !setup.has_metadata_table() && chance(&mut Rng::with_seed(setup.entropy ^ 6).fork(), SHARE)
}

/// Gives such a run the cheapest lock, more often logs and tiny sizes, and no service that would take its backlog away.
pub(super) fn with_density(mut setup: Setup) -> Setup {
    if is_dense(&setup) {
        let rng = &mut Rng::with_seed(setup.entropy ^ 7).fork();
        (setup.lock, setup.storage, setup.timing.is_watched) = (Lock::OperatingSystem, Storage::Disk, false);
        setup.has_tiny_sizes |= rng.bool();
        setup.options.remove("drawstring.services");
        if chance(rng, 0.3) {
            setup.table_type = TableType::MergeOnRead;
        }
    }
    setup
}
