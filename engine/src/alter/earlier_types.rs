//! Readers convert a file's values straight to the newest type. As text, those that skip a type would come out different.

use std::collections::{BTreeMap, BTreeSet};

use crate::format::schema_history::{Leaf, VersionedSchema};
use crate::timeline::InstantTime;
use crate::view::{FileSlice, Partitions, Snapshot, TableSchema};
use crate::{Error, Result};

/// The slices that must be rewritten in the present types before the table's schema becomes `next`.
pub(super) async fn slices_left_behind(snapshot: &Snapshot, next: &VersionedSchema) -> Result<Vec<FileSlice>> {
    let Some(recorded) = snapshot.schema().await? else { return Ok(Vec::new()) };
    let current = recorded.versioned()?;
    let (mut printed, next) = (current.leaves(), next.leaves());
    let successor = |leaf: &Leaf| next.iter().find(|new| new.id == leaf.id && new.kind() != leaf.kind());
    printed.retain(|leaf| successor(leaf).is_some_and(|new| ["string", "binary"].contains(&new.kind())));
    let skips_text = |leaf: &&Leaf| leaf.kind() != "string" && successor(leaf).is_some_and(|it| it.kind() == "binary");
    if let Some(Leaf { path, .. }) = printed.iter().find(skips_text) {
        return Err(Error::invalid(format!("column `{path}` must become string in one change, and binary in another")));
    }
    // An integer can only have been a shorter one.
    printed.retain(|leaf| !["int", "long"].contains(&leaf.kind()));
    if printed.is_empty() {
        return Ok(Vec::new());
    }
    // Before the history began, a column was known by its name.
    let first = snapshot.schema_history().await?.last().unwrap_or(&current).leaves();
    let first_ids: BTreeMap<_, _> = first.iter().map(|leaf| (&leaf.path, leaf.id)).collect();
    let is_behind = |schema: &TableSchema| {
        let id = |old: &Leaf| if schema.with_ids.is_some() { old.id } else { *first_ids.get(&old.path)? };
        let differs = |old: &Leaf| printed.iter().any(|leaf| leaf.id == id(old) && !prints_alike(old, leaf));
        Ok::<_, Error>(schema.versioned()?.leaves().iter().any(differs))
    };

    let mut slices = snapshot.slices(Partitions::All).await?;
    let times: BTreeSet<InstantTime> = slices.iter().flat_map(FileSlice::files).map(|file| file.time()).collect();
    let whole = snapshot.with_history().await?;
    let commits = Vec::from_iter(whole.commits().filter(|commit| times.contains(&commit.time)));
    // Nothing vouches for the files of a pruned commit.
    let mut up_to_date = BTreeSet::new();
    for (commit, metadata) in commits.iter().zip(snapshot.context.commit_metadata_of(&commits).await?) {
        if !TableSchema::of(&metadata).as_ref().map_or(Ok(false), is_behind)? {
            up_to_date.insert(commit.time);
        }
    }
    slices.retain(|slice| slice.files().any(|file| !up_to_date.contains(&file.time())));
    Ok(slices)
}

fn prints_alike(stored: &Leaf, present: &Leaf) -> bool {
    let scale = |leaf: &Leaf| Some(leaf.kind().strip_prefix("decimal(")?.split_once(',')?.1.to_owned());
    match (stored.kind(), present.kind()) {
        ("float", "double") => true,
        (old, new) => old == new || scale(stored).is_some_and(|old| Some(old) == scale(present)),
    }
}
