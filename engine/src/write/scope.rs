//! Writes whose keys are stored in other partitions than they name, where that may not be meant.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::AsArray;

use super::Operation;
use super::deciding::Deciding;
use super::plan::locator;
use super::stage::Staged;
use super::tombstones::marked_rows;
use crate::files::layout::FileLayout;
use crate::index::{Found, KeyTable};
use crate::keys::DEFAULT_PARTITION;
use crate::options::{INDEX_TYPE, command_line};
use crate::rows::precedence::Precedence;
use crate::spool::Chunk;
use crate::takeover::Question;
use crate::view::{FileSlice, Partitions, Snapshot};
use crate::{Error, Index, Result, metadata};

/// A search of more file groups than this is worth a word on how to spare it.
const QUIET_GROUPS: usize = 100;

/// Refuses a write that brings a stored key to another partition, since only then does the answer matter.
pub(super) async fn check_no_key_moves(snapshot: &Snapshot, staged: &Staged, layout: &FileLayout) -> Result<()> {
    let context = &snapshot.context;
    let is_known =
        context.setting(INDEX_TYPE).is_some() || context.options.extension::<std::sync::Arc<dyn Index>>().is_some();
    let meets_keys = matches!(staged.operation, Operation::Upsert | Operation::Delete) && !staged.keying.is_keyless();
    if is_known || !meets_keys || staged.is_global || context.config.partition_fields.is_empty() {
        return Ok(());
    }
    let has_record_index =
        context.config.get("hoodie.table.metadata.partitions").is_some_and(|all| all.contains("record_index"));
    if context.config.is_untouched_by_hudi() && !has_record_index {
        return Ok(());
    }
    let ask = |reason: String| {
        let choices = "INDEX is SIMPLE if a key is unique only in its partition, as by default in Spark; GLOBAL_SIMPLE if \
                       its row moves with its partition value, as by default in Flink; or RECORD_INDEX if the row stays";
        Question::new(format!("{reason}. {choices}"), [(INDEX_TYPE, "INDEX")]).refusal(context)
    };
    let slices = all_slices(snapshot).await?;
    if slices.len() > QUIET_GROUPS && staged.scopes.values().any(|chunks| !chunks.is_empty()) {
        let reason = "the table does not say which index it has, so each write searches all of it";
        context.findings.warn_once(ask(reason.into()));
    }
    match find_move(snapshot, staged, layout, &staged.scopes, &slices).await? {
        Some(moved) => Err(ask(format!("{moved}, and the table does not say which index its writers use"))),
        None => Ok(()),
    }
}

/// Change capture often sends a delete with only its key. It would miss its row in silence.
pub(super) async fn check_deletes_have_partitions(
    snapshot: &Snapshot,
    staged: &Staged,
    layout: &FileLayout,
) -> Result<()> {
    let (context, mut deletes) = (&snapshot.context, staged.scopes.clone());
    deletes.retain(|partition, _| partition.contains(DEFAULT_PARTITION));
    if deletes.is_empty() || !context.can_mark_deletes(&layout.rows) {
        return Ok(());
    }
    let (marks, spool) = (staged.precedence(context).marks, staged.spool.clone());
    let choose = move || {
        for chunks in deletes.values_mut() {
            *chunks = marked_rows(&spool, chunks, &marks)?;
        }
        deletes.retain(|_, chunks| !chunks.is_empty());
        Ok(deletes)
    };
    let deletes = context.env.compute(choose).await?;
    if deletes.is_empty() {
        return Ok(());
    }
    find_move(snapshot, staged, layout, &deletes, &all_slices(snapshot).await?).await?.map_or(Ok(()), |moved| {
        Err(Error::invalid(format!(
            "{moved}, in a delete without a partition value. Give deletes that value, or if a key is unique in the whole \
             table, run `{} --set {INDEX_TYPE}=GLOBAL_SIMPLE`",
            command_line("alter", context.env.store.location())
        )))
    })
}

async fn all_slices(snapshot: &Snapshot) -> Result<Vec<FileSlice>> {
    let groups = metadata::listed_view(snapshot, Partitions::All).await?.groups;
    snapshot.readable(groups.into_iter().filter_map(|group| group.current).collect()).await
}

/// [`first_move`] among the rows of `scopes`, a range of keys at a time.
async fn find_move(
    snapshot: &Snapshot,
    staged: &Staged,
    layout: &FileLayout,
    scopes: &BTreeMap<String, Vec<Chunk>>,
    slices: &[FileSlice],
) -> Result<Option<String>> {
    let (context, chunks): (_, Vec<_>) = (&snapshot.context, scopes.values().flatten().cloned().collect());
    if chunks.is_empty() || slices.is_empty() {
        return Ok(None);
    }
    let (deciding, budget) = (Deciding { precedence: Precedence::default(), has_paths: false }, context.task_budget());
    let locator = locator(snapshot, staged, layout, &deciding.precedence).await?;
    let (spool, columns) = (staged.spool.clone(), deciding.clone());
    for range in context.env.compute(move || columns.ranges(&spool, chunks, budget, budget / 2)).await? {
        if range.is_empty() {
            continue;
        }
        let (deciding, scopes) = (deciding.clone(), scopes.clone());
        let query = context.env.compute(move || deciding.load(&range, None, budget / 2)).await?.query;
        let found = locator.locate(&query, &slices.iter().collect::<Vec<_>>()).await?;
        if let Some(moved) = context.env.compute(move || first_move(&scopes, &query.keys, &found)).await? {
            return Ok(Some(moved));
        }
    }
    Ok(None)
}

/// Describes the first staged row whose key was `found` in other partitions only.
fn first_move(scopes: &BTreeMap<String, Vec<Chunk>>, keys: &KeyTable, found: &[Found]) -> Result<Option<String>> {
    let mut stored_in: BTreeMap<u32, BTreeSet<&String>> = BTreeMap::new();
    for group in found {
        group.live.iter().for_each(|stored| _ = stored_in.entry(stored.row).or_default().insert(&group.partition));
    }
    for (partition, chunk) in scopes.iter().flat_map(|(name, chunks)| chunks.iter().map(move |it| (name, it))) {
        for (_, row) in keys.find_all(chunk.load()?.column(0).as_string()) {
            if let Some(other) = stored_in.get(&row).filter(|it| !it.contains(partition)).and_then(|it| it.first()) {
                let key = keys.key(row);
                return Ok(Some(format!(
                    "key {key:?} is stored in partition {other:?} and now comes for {partition:?}"
                )));
            }
        }
    }
    Ok(None)
}
