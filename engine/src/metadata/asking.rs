//! Opening the metadata table for a snapshot in few round trips, and doing without it where it cannot answer.

use std::sync::{Arc, Mutex, PoisonError};

use futures::future::{join, try_join, try_join_all};

use super::catalog::{COLUMN_STATS, FILES};
use super::{Ahead, Opening, Reader};
use crate::context::Context;
use crate::format::file_name::BaseFormat;
use crate::timeline::Timeline;
use crate::view::Snapshot;
use crate::{ErrorKind, Result};

/// The reader of a handle's newest snapshot. It serves for as long as the timeline and the properties stay as they are.
#[derive(Default)]
struct Kept(Mutex<Option<Arc<Reader>>>);

fn with_kept<T>(context: &Context, act: impl FnOnce(&mut Option<Arc<Reader>>) -> T) -> Result<T> {
    let kept = context.cache.derived_from(&[], || Ok(Kept::default()))?;
    Ok(act(&mut kept.0.lock().unwrap_or_else(PoisonError::into_inner)))
}

fn is_usable(context: &Context) -> bool {
    context.settings.metadata_enable
        && context.config.version >= 6
        && context.config.base_format != BaseFormat::HFile
        && !context.is_yet_to_be_created()
}

/// In version 6 Hudi's readers do not ask it by default, and what Hudi writes there does not keep up with logs that grow.
fn is_kept_by_hudi(context: &Context, timeline: &Timeline) -> bool {
    context.config.has_old_timeline()
        && timeline.commits().chain(timeline.all().last()).any(|one| one.lacks_completion_time())
}

/// For work that is done ahead of need. Whoever needs it meets any other error again, and knows what that means.
pub(crate) fn unless_storage_failed<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Storage => Err(error),
        other => Ok(other.ok()),
    }
}

impl Snapshot {
    /// [`Self::latest`], with all that finding its files will need fetched side by side. `partitions` are those of the
    /// metadata table that will be asked.
    #[crate::boxed]
    pub(crate) async fn prepared<'a>(context: &'a Arc<Context>, partitions: &'a [&'a str]) -> Result<Self> {
        let kept = with_kept(context, |kept| kept.clone())?.filter(|reader| !reader.is_locked);
        let opening = async {
            match is_usable(context) {
                true if kept.is_some() => unless_storage_failed(Opening::load(context, Ahead::Nothing).await),
                true => unless_storage_failed(Opening::load(context, Ahead::These(partitions)).await),
                false => Ok(None),
            }
        };
        let (timeline, opening) = try_join(context.active_timeline(), opening).await?;
        let opening = opening.filter(|it| it.catalog.has(FILES) && !is_kept_by_hudi(context, &timeline));
        let opening = opening.map(|opening| opening.unless_behind(&timeline));
        let kept = kept.filter(|reader| {
            *reader.state == timeline
                && opening.as_ref().is_some_and(|now| now.catalog.stamp() == reader.catalog.stamp())
        });
        let state = kept.as_ref().map_or_else(|| Arc::new(timeline), |reader| reader.state.clone());
        let snapshot = Self::of(context, state.clone()).await?;
        let reader = async {
            let reader = match (kept, opening) {
                (Some(reader), _) => reader,
                (None, Some(opening)) => Arc::new(Reader::new(context, state, opening, false).await?),
                (None, None) => return Ok(None),
            };
            reader.prepare(partitions).await.map(|()| Some(reader))
        };
        let commits: Vec<_> = snapshot.timeline.commits().collect();
        let (reader, fetched) = join(reader, context.commit_metadata_of(&commits)).await;
        unless_storage_failed(fetched)?;
        let reader = unless_storage_failed(reader)?.flatten();
        with_kept(context, |kept| *kept = reader)?;
        Ok(snapshot)
    }

    /// Fetches what the commit of a write will ask of the statistics. That meets any failure again.
    #[crate::boxed]
    pub(crate) async fn fetch_statistics(&self) {
        let kept = with_kept(&self.context, |kept| kept.clone()).ok().flatten();
        if let Some(reader) = kept.filter(|_| !self.context.env.store.is_file_system()) {
            _ = reader.open_files(&[COLUMN_STATS]).await;
        }
    }

    /// The table for the holder of the lock, who has read `opening` under it too.
    pub(crate) async fn locked(context: &Arc<Context>, timeline: Timeline, opening: Option<&Opening>) -> Result<Self> {
        let mut snapshot = Self::of(context, timeline).await?;
        snapshot.is_locked = true;
        if let Some(opening) = opening.filter(|opening| opening.listings.is_some()) {
            let reader = Reader::new(context, snapshot.loaded.clone(), opening.clone(), true).await;
            let reader = unless_storage_failed(reader)?.map(Arc::new);
            with_kept(context, |kept| *kept = reader)?;
        }
        Ok(snapshot)
    }
}

impl Reader {
    async fn prepare(&self, partitions: &[&str]) -> Result<()> {
        if partitions == [FILES] && self.was_listed_ahead(FILES) {
            // Its files and the confirmation can wait for the question, and be fetched beside whatever else that needs.
            return self.groups(FILES).await.map(drop);
        }
        self.groups_of(self.ready_among(partitions)).await?;
        try_join(self.open_files(partitions), self.confirm()).await.map(drop)
    }

    fn ready_among(&self, partitions: &[&str]) -> Vec<String> {
        partitions.iter().filter(|name| self.catalog.has(name)).map(|name| (*name).to_owned()).collect()
    }

    /// Fetches the indexes of the files of `partitions`, ahead of a look-up.
    pub(crate) async fn open_files(&self, partitions: &[&str]) -> Result<()> {
        let groups = self.groups_of(self.ready_among(partitions)).await?;
        // On local disk a file that is opened when it is needed keeps nobody waiting.
        let is_distant = !self.inner.context.env.store.is_local();
        let groups = groups.iter().flat_map(|groups| groups.iter()).filter(|_| is_distant);
        let files: Vec<_> = groups.map(|group| self.inner.open_all(&group.files)).collect();
        try_join_all(files).await.map(drop)
    }
}

/// What `question` finds out. `None` if there is no metadata table to ask: one that is damaged, or changes while it is
/// read, costs a query time and nothing else.
pub(super) async fn ask<T, F: Future<Output = Result<Option<T>>>>(
    snapshot: &Snapshot,
    question: impl Fn(Arc<Reader>) -> F,
) -> Result<Option<T>> {
    let context = &snapshot.context;
    if !is_usable(context) || is_kept_by_hudi(context, &snapshot.loaded) || snapshot.tentative.is_some() {
        return Ok(None);
    }
    let confirmed = |reader: Arc<Reader>| {
        let answer = Box::pin(question(reader.clone()));
        async move {
            let early = async { if reader.was_listed_ahead(FILES) { reader.confirm().await } else { Ok(()) } };
            let (Some(answer), ()) = try_join(answer, early).await? else { return Ok(None) };
            reader.confirm().await.map(|()| Some(answer))
        }
    };
    let is_its_own =
        |reader: &Arc<Reader>| Arc::ptr_eq(&reader.state, &snapshot.loaded) && reader.is_locked == snapshot.is_locked;
    if let Some(reader) = with_kept(context, |kept| kept.clone())?.filter(is_its_own) {
        if let Some(answer) = unless_storage_failed(confirmed(reader).await)? {
            return Ok(answer);
        }
        // It may only have grown old.
        with_kept(context, |kept| kept.take_if(|reader| is_its_own(reader)))?;
    }
    let answer = match Reader::open(snapshot).await {
        Ok(Some(reader)) => confirmed(Arc::new(reader)).await,
        other => other.map(|_| None),
    };
    match answer {
        Err(error) if error.kind() != ErrorKind::Storage => {
            context.env.mark("metadata-table-passed-over");
            if error.kind() != ErrorKind::Conflict {
                context.env.tolerate("listing storage in place of the metadata table", &error);
            }
            Ok(None)
        }
        answer => answer,
    }
}
