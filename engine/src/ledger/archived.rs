//! The files that archived commits have loaded, kept beside the history so that pruning it loads nothing twice.
//!
//! No restore can undo an archived commit, so an entry stays true for good.

use std::collections::BTreeMap;

use super::checkpoint::{Checkpoint, Files};
use crate::context::{Context, replace_file};
use crate::env::Object;
use crate::timeline::Instant;
use crate::txn::CHECKPOINT_PREFIX;
use crate::{Error, Result};

const PATH: &str = ".hoodie/drawstring.ingested.json";

/// By the key of each source.
type Sources = BTreeMap<String, Files>;

async fn load(context: &Context) -> Result<(Sources, Option<Object>)> {
    let file = context.env.store.find_object(PATH).await?;
    let sources = file.as_ref().map(|file| serde_json::from_slice(&file.bytes)).transpose();
    Ok((sources.map_err(|error| Error::damaged(error).context(PATH))?.unwrap_or_default(), file))
}

pub(super) async fn files_of(context: &Context, key: &str) -> Result<Option<Files>> {
    Ok(load(context).await?.0.remove(key))
}

pub(super) async fn keys(context: &Context) -> Result<Option<Vec<String>>> {
    let (sources, file) = load(context).await?;
    Ok(file.map(|_| sources.into_keys().collect()))
}

/// For the holder of the lock, before it archives `instants`.
pub(crate) async fn keep_loaded_files(context: &Context, instants: &[Instant]) -> Result<()> {
    let commits: Vec<_> = instants.iter().filter(|instant| instant.is_completed() && instant.is_write()).collect();
    let mut new = Sources::new();
    for (commit, metadata) in commits.iter().zip(context.commit_metadata_of(&commits).await?) {
        for (key, text) in metadata.extra_metadata.iter().filter(|(key, _)| key.starts_with(CHECKPOINT_PREFIX)) {
            new.entry(key.clone()).or_default().extend(Checkpoint::decode(key, commit, text)?.files);
        }
    }
    if !new.is_empty() {
        let (mut sources, file) = load(context).await?;
        new.into_iter().for_each(|(key, files)| sources.entry(key).or_default().extend(files));
        let bytes = serde_json::to_vec(&sources).map_err(Error::invalid)?;
        replace_file(context, PATH, file.as_ref(), bytes.into()).await?;
    }
    Ok(())
}
