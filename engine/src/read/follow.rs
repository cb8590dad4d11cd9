//! A streaming read: one incremental query after another.

use std::time::Duration;

use super::{BatchStream, Read};
use crate::Result;
use crate::timeline::InstantTime;
use crate::view::Snapshot;

/// Waits for commits and delivers each exactly once, in order of completion. See [`Read::follow`].
///
/// ```no_run
/// # use futures::TryStreamExt;
/// # async fn run(read: drawstring::Read, saved: String) -> drawstring::Result<()> {
/// let mut follow = read.since(saved).follow(std::time::Duration::from_secs(1))?;
/// while let Some(mut changes) = follow.next().await? {
///     while let Some(batch) = changes.try_next().await? {
///         println!("{} rows", batch.num_rows());
///     }
///     println!("resume from {:?}", changes.checkpoint());
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Follow {
    /// The next query, with `since` at the last checkpoint.
    pub(super) read: Read,
    pub(super) interval: Duration,
}

impl Follow {
    /// Waits until something has been committed since the last call, and returns the rows that it changed.
    ///
    /// It gives `None` once a commit has completed at or after [`Read::until`]. After an error from this call, calling
    /// again loses nothing. After an error from a stream, follow anew from the checkpoint of the stream before it.
    pub async fn next(&mut self) -> Result<Option<BatchStream>> {
        loop {
            let snapshot = Snapshot::latest(&self.read.context).await?;
            let newest = snapshot.timeline.checkpoint();
            let since = self.read.since.as_deref().map(InstantTime::of);
            if newest > since {
                let changes = Read { pinned: Some(snapshot), ..self.read.clone() }.run().await?;
                if changes.checkpoint > since {
                    self.read.since = changes.checkpoint.map(Into::into);
                    return Ok(Some(changes));
                }
            }
            if self.read.until.as_deref().is_some_and(|until| newest >= InstantTime::parse(until)) {
                return Ok(None);
            }
            self.read.context.env.runtime.sleep(self.interval).await;
        }
    }
}
