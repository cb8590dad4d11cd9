//! Whether a group's changes can go to a log, and in what form (M6).

use std::sync::Arc;

use arrow::datatypes::{Fields, Schema};
use drawstring_kernel::merging::{Layers, LogForm, log_form};
use futures::TryStreamExt;

use super::avro_text::avro_text;
use super::deciding::Deciding;
use super::route::Load;
use super::stage::Staged;
use super::tasks::Runner;
use crate::Result;
use crate::context::Context;
use crate::files::FileLayout;
use crate::index::match_rows;
use crate::options::Concurrency;
use crate::options::property::MERGE_MODE;
use crate::rows::Source;
use crate::rows::ranges::windows;
use crate::spool::Chunk;
use crate::view::{DataFile, FileSlice};

/// Whether anything speaks against logging `load` whole without a look at `slice`.
pub(super) fn needs_a_look(context: &Context, staged: &Staged, slice: &FileSlice, load: &Load) -> bool {
    let may_have_layers =
        context.config.rule.gaps.is_some() || slice.logs.iter().any(|log| may_be_partial(context, log));
    let can_be_late =
        context.settings.concurrency != Concurrency::NonBlocking && !context.config.rule.ordering.is_empty();
    spark_misses_deletes(context, staged)
        || (!load.updates.is_empty() && (staged.omits_columns() || (may_have_layers && can_be_late)))
}

/// Hudi's reader takes a virtual key of one field to be the bare value, and so finds no row for a key that names the field.
fn spark_misses_deletes(context: &Context, staged: &Staged) -> bool {
    !context.config.populate_meta_fields
        && context.settings.concurrency != Concurrency::NonBlocking
        && staged.keying.names_single_field()
}

pub(crate) fn may_be_partial(context: &Context, log: &DataFile) -> bool {
    !context.config.has_old_timeline() && log.written.is_none_or(|written| written.may_be_partial)
}

impl Runner<'_> {
    pub(super) async fn form_of(&self, source: &Source, slice: &FileSlice, load: &Load) -> Result<LogForm> {
        let (context, is_partial) = (&self.files.context, self.staged.omits_columns());
        if (is_partial && !self.fits_partial_block(source, load).await?)
            || (spark_misses_deletes(context, self.staged) && !self.deletes_nothing(load).await?)
        {
            return Ok(LogForm::None);
        }
        let is_ordered = !self.precedence.fields.is_empty();
        let logged = if is_ordered { source.reader.partial_blocks(slice).await? } else { Vec::new() };
        let layers = Layers {
            is_partial,
            fills_gaps: context.config.rule.gaps.is_some() || logged.contains(&true),
            may_hide_loser: logged.contains(&false),
        };
        let is_late = is_ordered && layers.matter() && self.has_late_update(source, slice, load).await?;
        Ok(log_form(layers, is_late))
    }

    /// Hudi reads a partial block only under its two merge modes, and only as updates of rows by their stored keys.
    async fn fits_partial_block(&self, source: &Source, load: &Load) -> Result<bool> {
        let config = &self.files.context.config;
        // Hudi 1.0 fails on one under commit-time ordering.
        let is_known = |mode| mode == "EVENT_TIME_ORDERING" || (mode == "COMMIT_TIME_ORDERING" && config.version >= 9);
        let fits = !config.has_old_timeline()
            && config.get(MERGE_MODE).is_some_and(is_known)
            && !config.rule.blends()
            && config.rule.delete_marker.is_none()
            && config.cdc.is_none()
            && config.populate_meta_fields
            && self.precedence.fields == config.rule.ordering
            && [&load.inserts, &load.tombstones].iter().all(|chunks| chunks.is_empty())
            && source.snapshot.schema().await?.is_some_and(|schema| schema.with_ids.is_none());
        Ok(fits && self.deletes_nothing(load).await?)
    }

    async fn deletes_nothing(&self, load: &Load) -> Result<bool> {
        let (updates, marks) = (load.updates.clone(), self.precedence.marks.clone());
        let deletes_none = move || {
            updates.iter().try_fold(true, |none, chunk| Ok(none && marks.deleted_rows(&chunk.load()?)?.is_none()))
        };
        Ok(load.deletes.is_empty() && self.files.context.env.compute(deletes_none).await?)
    }

    async fn has_late_update(&self, source: &Source, slice: &FileSlice, load: &Load) -> Result<bool> {
        let (context, rows) = (&self.files.context, &self.layout.rows);
        let source = self.staged.keying.source(&source.snapshot, rows, &self.precedence.with_key(rows)).await?;
        let (deciding, budget) =
            (Deciding { precedence: self.precedence.clone(), has_paths: false }, context.task_budget());
        for window in windows(&load.updates, budget).map(<[Chunk]>::to_vec).collect::<Vec<_>>() {
            let deciding = deciding.clone();
            let query = context.env.compute(move || deciding.load(&window, None, budget / 2)).await?.query;
            let mut stored = source.rows(slice);
            while let Some(batch) = stored.try_next().await? {
                let (query, precedence) = (query.clone(), self.precedence.clone());
                let met = context.env.compute(move || match_rows(&query, &batch, &precedence)).await?;
                if met.iter().any(|stored| !stored.is_beaten) {
                    context.env.mark("late-record-forces-rewrite");
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The layout of a log that has only the columns of the input.
    pub(super) fn partial_layout(&self) -> Result<Arc<FileLayout>> {
        let (context, whole) = (&self.files.context, &self.layout.avro);
        context.env.mark("partial-update-logged");
        let columns = context.columns_of(whole)?;
        let given: Fields = columns.fields().iter().filter(|it| !self.staged.given.omits(it.name())).cloned().collect();
        FileLayout::partial(context, &avro_text(&Schema::new(given), Some(whole), &context.config.name)?)
    }
}
