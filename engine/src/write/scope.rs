//! Writing to a table that does not say whether a key is unique in its partition or in the whole table.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::AsArray;

use super::Operation;
use super::deciding::Deciding;
use super::plan::locator;
use super::stage::Staged;
use crate::files::layout::FileLayout;
use crate::index::{Found, KeyTable};
use crate::options::INDEX_TYPE;
use crate::rows::precedence::Precedence;
use crate::spool::Chunk;
use crate::takeover::Question;
use crate::view::{Partitions, Snapshot};
use crate::{Index, Result, metadata};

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
    let groups = metadata::listed_view(snapshot, Partitions::All).await?.groups;
    let slices = snapshot.readable(groups.into_iter().filter_map(|group| group.current).collect()).await?;
    let chunks: Vec<_> = staged.scopes.values().flatten().cloned().collect();
    if chunks.is_empty() || slices.is_empty() {
        return Ok(());
    }
    if slices.len() > QUIET_GROUPS {
        let reason = "the table does not say which index it has, so each write searches all of it";
        context.findings.warn_once(ask(reason.into()));
    }
    let (deciding, budget) = (Deciding { precedence: Precedence::default(), has_paths: false }, context.task_budget());
    let locator = locator(snapshot, staged, layout, &deciding.precedence).await?;
    let (spool, columns) = (staged.spool.clone(), deciding.clone());
    for range in context.env.compute(move || columns.ranges(&spool, chunks, budget, budget / 2)).await? {
        if range.is_empty() {
            continue;
        }
        let (deciding, scopes) = (deciding.clone(), staged.scopes.clone());
        let query = context.env.compute(move || deciding.load(&range, None, budget / 2)).await?.query;
        let found = locator.locate(&query, &slices.iter().collect::<Vec<_>>()).await?;
        if let Some(moved) = context.env.compute(move || first_move(&scopes, &query.keys, &found)).await? {
            return Err(ask(format!("{moved}, and the table does not say which index its writers use")));
        }
    }
    Ok(())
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
