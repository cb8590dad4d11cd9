//! Q6: an incremental reader must learn that a restore has undone what it has read.

use crate::format::payload::{InstantInfo, Payload, RestoreMetadata, RestorePlan};
use crate::timeline::{Action, History, Instant, InstantTime};
use crate::view::Snapshot;
use crate::{Error, ErrorKind, Result};

/// `completed` has the instants that completed after `since`.
pub(super) async fn refuse_if_undone(latest: &Snapshot, completed: &[Instant], since: InstantTime) -> Result<()> {
    let restores = completed.iter().chain(latest.loaded.pending()).filter(|one| one.action == Action::Restore);
    for restore in restores.filter(|restore| restore.time > since) {
        // A plan that was still pending changed no row.
        let was_read = |undone: &InstantInfo| {
            undone.time() <= since && !Action::parse(&undone.action).is_some_and(Action::reorganises)
        };
        if let Some(undone) = undone_by(latest, restore).await?.iter().find(|undone| was_read(undone)) {
            latest.context.env.mark("follower-told-of-restore");
            let message = format!(
                "the restore at {} has undone the commit at {}, so rows that were read up to {since} may be gone; discard \
                 them, and start from `earliest`",
                restore.time, undone.commit_time
            );
            return Err(Error::new(ErrorKind::Cleaned, message));
        }
    }
    Ok(())
}

async fn undone_by(latest: &Snapshot, restore: &Instant) -> Result<Vec<InstantInfo>> {
    if let Some(plan) = latest.context.plan::<RestorePlan>(restore).await? {
        return Ok(plan.instants_to_rollback.clone());
    }
    let archived = History::rows(&latest.context, Some(&[restore.time]), true).await?;
    let metadata = archived.iter().find_map(|row| row.metadata.as_ref()).map(|bytes| RestoreMetadata::decode(bytes));
    Ok(metadata.transpose()?.unwrap_or_default().restore_instant_info)
}
