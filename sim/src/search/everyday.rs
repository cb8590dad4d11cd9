//! What some setups get on top: a plainer or stricter schema, columns that are renamed and dropped, and a memory of deletes.

use drawstring_model::meaning::{Isolation, KeyScope};
use fastrand::Rng;

use super::dense::is_dense;
use super::swarm::{chance, weighted};
use crate::rows::{DELETES_HOURS, Merging, Shape};
use crate::schedule::{FILLS_COLUMNS, Keys, PartitionValues, Setup, Type};

pub(super) fn with_users_schema(mut setup: Setup) -> Setup {
    let rng = &mut Rng::with_seed(setup.entropy ^ 5).fork();
    let needs_mark = Merging::of(&setup).marker.is_some() || setup.option(DELETES_HOURS).is_some();
    setup.content.lacks_delete_mark = chance(rng, 0.25) && !needs_mark;
    setup.content.has_required_columns = chance(rng, 0.3);
    // Under that option wider input is meant to change the schema.
    setup.content.is_declared = chance(rng, 0.4) && !setup.is_on("drawstring.schema.widen");
    setup.content.reuses_file_names = setup.keys != Keys::Keyless && setup.entropy & 4 == 0;
    // A row that stays takes the value of its path, which is then null.
    if setup.content.partitions == PartitionValues::Empty
        && Shape::new(&setup).config.key_scope == KeyScope::GlobalStaying
    {
        setup.content.partitions = PartitionValues::Awkward;
    }
    // A schedule has this on unless it says otherwise.
    if chance(rng, 0.6) && setup.content.shifts_to.is_none() {
        setup.options.insert(FILLS_COLUMNS.to_owned(), "false".to_owned());
    }
    setup
}

pub(super) fn with_shifting_columns(mut setup: Setup) -> Setup {
    // The model follows gaps by the names of their columns.
    let fits = !Merging::of(&setup).blends();
    let rng = &mut Rng::with_seed(setup.entropy ^ 1).fork();
    setup.content.has_shifting_columns = fits && chance(rng, if is_dense(&setup) { 0.4 } else { 0.2 });
    let types = [(2, Type::Text), (1, Type::Int), (1, Type::Long), (1, Type::Double), (1, Type::Decimal(12, 2))];
    setup.content.shifts_to = (setup.content.has_shifting_columns && chance(rng, 0.6)).then(|| weighted(rng, &types));
    setup.content.frees_name = setup.content.shifts_to.is_some() && chance(rng, 0.4);
    setup
}

pub(super) fn with_remembered_deletes(mut setup: Setup) -> Setup {
    let fits =
        Merging::of(&setup).mode.is_ordered() && setup.keys != Keys::Keyless && setup.isolation == Isolation::Strict;
    if fits && chance(&mut Rng::with_seed(setup.entropy ^ 2).fork(), 0.3) {
        // No run lasts so long.
        setup.options.insert(DELETES_HOURS.to_owned(), "10000".to_owned());
    }
    setup
}
