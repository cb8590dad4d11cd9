//! Traces with names: the shortest schedule of a hazard, or the smallest table that shows a fault of some release.
//! A scenario gives only steps. Their outcomes are the model's.

mod scripts;
mod story;
mod tables;

use drawstring_model::meaning::{Control, KeyScope, MergeMode, TableType};

use crate::conform::trace::{OrderingType, Setup, Trace};

const COW: Setup = Setup {
    table_type: TableType::CopyOnWrite,
    merge_mode: MergeMode::EventTime,
    control: Control::Optimistic,
    key_scope: KeyScope::Partition,
    ordering_type: OrderingType::Int,
    metadata_table: false,
};
const MOR: Setup = Setup { table_type: TableType::MergeOnRead, ..COW };
const NON_BLOCKING: Setup = Setup { control: Control::NonBlocking, ..MOR };
const LONG_ORDERING: Setup = Setup { ordering_type: OrderingType::Long, ..MOR };

pub(super) fn all() -> Vec<Trace> {
    [tables::pending_work(), tables::history(), tables::merging(), tables::features()]
        .into_iter()
        .chain([scripts::one_writer(), scripts::races(), scripts::writers_and_services()])
        .flatten()
        .collect()
}
