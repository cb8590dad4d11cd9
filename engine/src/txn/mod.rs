//! One commit protocol for writes and services: instants, heartbeats, markers, the lock, conflicts and rollback.

mod attempt;
mod claim;
mod conflict;
mod heartbeat;
mod locked;
mod markers;
mod mutable;
mod output;
mod owner;
pub(crate) mod rollback;
mod validate;

pub(crate) use self::attempt::{Attempt, begin};
pub(crate) use self::claim::Claim;
pub(crate) use self::conflict::{CHECKPOINT_PREFIX, Checks, Concurrent, ConcurrentCheck};
pub(crate) use self::heartbeat::{HEARTBEAT_FOLDER, Heartbeat, SIGNATURE};
pub(crate) use self::locked::Locked;
pub(crate) use self::markers::{MARKER_FOLDER, Markers};
pub(crate) use self::mutable::{PropertiesFile, replace_file};
pub(crate) use self::output::{Output, Ticket};
pub(crate) use self::owner::{Owner, PlanFor, is_for_automatic_runs};
pub use self::validate::Validator;
use crate::context::Context;
use crate::{Error, Result};

impl Context {
    /// Those of `paths` that storage has.
    pub(crate) async fn stored_among<C: FromIterator<String>>(
        &self,
        paths: impl IntoIterator<Item = String>,
    ) -> Result<C> {
        let look = async |path: String| Ok(self.env.store.find_info(&path).await?.map(|_| path));
        let looks: Vec<_> = paths.into_iter().map(look).collect();
        Ok(crate::env::at_once(self.env.io_parallelism(), looks).await?.into_iter().flatten().collect())
    }

    /// Deletes files in any order.
    pub(crate) async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        use futures::{StreamExt, TryStreamExt};
        let deletes: Vec<_> = paths.iter().map(|path| self.env.store.delete(path)).collect();
        futures::stream::iter(deletes).buffered(self.env.io_parallelism()).map_err(Error::from).try_collect().await
    }
}
