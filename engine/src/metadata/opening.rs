//! The requests that open the metadata table, sent all at once.
//!
//! Each depends on the reply before it only for names, and those seldom change. So they go by the last catalog seen.

use std::collections::BTreeSet;

use futures::future::{OptionFuture, join, try_join3};

use super::catalog::{Catalog, Definitions, FILES};
use super::inner::Inner;
use super::unless_storage_failed;
use crate::Result;
use crate::context::Context;
use crate::timeline::{Action, Timeline};
use crate::view::{Listed, Partitions, list_storage};

/// How much of the metadata table to list ahead of need.
#[derive(Clone, Copy)]
pub(crate) enum Ahead<'a> {
    Nothing,
    These(&'a [&'a str]),
    /// Every partition, and the definitions of the indexes.
    All,
}

#[derive(Clone)]
pub(crate) struct Opening {
    pub catalog: Catalog,
    pub(super) listings: Option<Listings>,
}

/// They need not be of one moment, unless the lock is held.
#[derive(Clone)]
pub(super) struct Listings {
    pub timeline: Timeline,
    pub folders: Listed,
    pub definitions: Option<Definitions>,
}

impl Opening {
    pub(crate) async fn load(context: &Context, ahead: Ahead<'_>) -> Result<Self> {
        let expected = Catalog::last_seen(context);
        let (catalog, listings) = join(Catalog::load(context), Listings::load(context, &expected, ahead)).await;
        let (catalog, listings) = (catalog?, unless_storage_failed(listings)?.flatten());
        Ok(Self { listings: listings.filter(|_| catalog.says_the_same_as(&expected)), catalog })
    }

    /// Without the lock the metadata table must be listed after the `table`'s timeline, or show that it might have been.
    pub(super) fn unless_behind(mut self, table: &Timeline) -> Self {
        let is_undoing = table.pending().any(|one| matches!(one.action, Action::Rollback | Action::Restore));
        let newest = table.all().iter().max_by_key(|one| one.completion).filter(|one| one.action != Action::Savepoint);
        self.listings.take_if(|Listings { timeline, .. }| {
            let mirror = newest.and_then(|newest| timeline.find(newest.time, Action::DeltaCommit));
            is_undoing || mirror.is_none_or(|mirror| !mirror.is_completed())
        });
        self
    }

    pub(crate) async fn timeline(&self, context: &Context) -> Result<Timeline> {
        match &self.listings {
            Some(listings) => Ok(listings.timeline.clone()),
            None => Inner::of(context, &self.catalog)?.timeline().await,
        }
    }

    pub(crate) async fn definitions(&self, context: &Context) -> Result<Definitions> {
        match self.listings.as_ref().and_then(|listings| listings.definitions.clone()) {
            Some(definitions) => Ok(definitions),
            None => self.catalog.definitions(&context.env).await,
        }
    }
}

impl Listings {
    async fn load(context: &Context, catalog: &Catalog, ahead: Ahead<'_>) -> Result<Option<Self>> {
        let names: BTreeSet<String> = match ahead {
            Ahead::Nothing => BTreeSet::new(),
            Ahead::These(names) => names.iter().filter(|name| catalog.has(name)).map(ToString::to_string).collect(),
            Ahead::All => catalog.ready.iter().cloned().collect(),
        };
        // On local disk a request keeps nobody waiting.
        if names.is_empty() || !catalog.has(FILES) || context.env.store.is_local() {
            return Ok(None);
        }
        let inner = Inner::of(context, catalog)?;
        let definitions = OptionFuture::from(matches!(ahead, Ahead::All).then(|| catalog.definitions(&context.env)));
        let folders = list_storage(&inner.context, Partitions::These(&names));
        let (timeline, folders, definitions) =
            try_join3(inner.timeline(), folders, async { definitions.await.transpose() }).await?;
        Ok(Some(Self { timeline, folders, definitions }))
    }
}
