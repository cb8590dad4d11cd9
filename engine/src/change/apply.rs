//! Applying the effects of a transition. That can be repeated, by anyone and at any time.

use bytes::Bytes;
use drawstring_kernel::changes::{Effect, Transition};

use crate::env::lock::Content;
use crate::env::{Env, PutMode, StoreError, all_to_the_end};
use crate::format::file_name::split_path;
use crate::{Error, Result};

const PUT_TRIES: u32 = 3;

/// How far a transition got, if it did not fail for certain.
pub(crate) enum Applied {
    Wholly,
    /// A file that it replaces has other content by now, so the later steps were left out.
    Superseded(Error),
    /// Its last effect may yet take place.
    Perhaps(Error),
}

/// `is_recorded` says that a lease has decided the transition, so that others may be applying it too.
#[crate::boxed]
pub(crate) async fn apply(env: &Env, transition: &Transition<Content>, is_recorded: bool) -> Result<Applied> {
    for (number, step) in transition.steps.iter().enumerate() {
        let effects = step.iter().map(|effect| apply_one(env, effect, is_recorded)).collect();
        match all_to_the_end(env.io_parallelism(), effects).await?.into_iter().find(|it| !matches!(it, Applied::Wholly))
        {
            Some(Applied::Perhaps(error)) if number + 1 < transition.steps.len() => return Err(error),
            Some(end) => return Ok(end),
            None => {}
        }
    }
    Ok(Applied::Wholly)
}

async fn apply_one(env: &Env, effect: &Effect<Content>, is_recorded: bool) -> Result<Applied> {
    match effect {
        Effect::Create { path, content } => put(env, path, &content.0, PutMode::Create, is_recorded).await,
        Effect::Replace { path, version, content } => {
            if env.store.is_local() {
                // Hadoop would reject the new file for the checksum of the old.
                let (folder, name) = split_path(path);
                env.store.delete(&format!("{folder}/.{name}.crc")).await?;
            }
            let condition = version.clone().map_or(PutMode::Create, PutMode::Replace);
            // A file that is first made by a replacement can change later, so its content is always compared.
            put(env, path, &content.0, if is_recorded { condition } else { PutMode::Overwrite }, false).await
        }
        Effect::Delete { path } => Ok(env.store.delete(path).await.map(|()| Applied::Wholly)?),
    }
}

/// Reads back to learn what became of a put that failed. If `is_ours`, a file of that name can only be this one.
async fn put(env: &Env, path: &str, bytes: &Bytes, mode: PutMode, is_ours: bool) -> Result<Applied> {
    let (mut tries, mut first_failure) = (0, None);
    loop {
        let Err(mut failure) = env.store.put(path, bytes.clone(), mode.clone()).await else {
            return Ok(Applied::Wholly);
        };
        let is_refused = matches!(failure, StoreError::Precondition(_));
        if is_refused && is_ours {
            return Ok(Applied::Wholly);
        }
        tries += 1;
        let is_absent = match env.store.find(path).await {
            Ok(Some(found)) if found == bytes && make_durable(env, path, bytes, is_refused).await => {
                env.mark("lost-reply-resolved-by-reading-back");
                return Ok(Applied::Wholly);
            }
            // After an earlier try, other bytes can be a bad read of our own.
            Ok(found) if found.as_ref() != Some(bytes) && is_refused && (tries == 1 || mode != PutMode::Create) => {
                return Ok(Applied::Superseded(Error::conflict(failure)));
            }
            Err(unread) if is_refused => {
                failure = unread;
                false
            }
            found => found == Ok(None),
        };
        // A later try may be refused only because an earlier one has landed.
        let cause: Error = first_failure.get_or_insert(failure).clone().into();
        if tries == PUT_TRIES {
            return if is_absent && env.store.is_local() { Err(cause) } else { Ok(Applied::Perhaps(cause)) };
        }
    }
}

/// On disk a put can fail after the file has its name, while that name is being synced.
async fn make_durable(env: &Env, path: &str, bytes: &Bytes, is_refused: bool) -> bool {
    !env.store.is_local()
        || (is_refused && bytes.is_empty())
        || env.store.put(path, bytes.clone(), PutMode::Overwrite).await.is_ok()
}
