//! What a new holder of the lock must know, and make sure of, before it changes anything.

use futures::future::{OptionFuture, try_join4};

use super::{Heartbeat, owner};
use crate::change::{Applied, apply};
use crate::config::SettingsFile;
use crate::config::TableConfig;
use crate::context::Context;
use crate::env::LockHold;
use crate::metadata::{Ahead, Opening, unless_storage_failed};
use crate::options::Sharing;
use crate::timeline::{InstantTime, Timeline};
use crate::{Error, Reason, Result, takeover};

/// What the lock is taken for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Publishing the instant of a write.
    Write,
    /// Any other new piece of work.
    Begin,
    /// Going on with the instant at this time.
    Continue(InstantTime),
    /// Taking back what can never commit, which harms no other writer.
    Undo,
    Alter,
}

impl Purpose {
    fn minds_rivals(self) -> bool {
        !matches!(self, Self::Undo | Self::Alter)
    }
}

pub(super) fn altered() -> Error {
    Error::conflict_for(Reason::Altered, "the table's settings were altered meanwhile")
}

pub(super) struct Look {
    pub settings: SettingsFile,
    pub timeline: Timeline,
    /// For work that is likely to need the metadata table, where asking later would mean waiting again.
    pub opening: Option<Opening>,
    /// Pending instants that need no question of their own, which on an object store would keep all writers waiting.
    alive: Vec<InstantTime>,
}

impl Look {
    pub(super) async fn take(context: &Context, purpose: Purpose) -> Result<Self> {
        let opens = matches!(purpose, Purpose::Begin | Purpose::Continue(_)) && !context.env.store.is_local();
        let opening = OptionFuture::from(opens.then(|| Opening::load(context, Ahead::All)));
        let opening = async { opening.await.map_or(Ok(None), unless_storage_failed) };
        let lists = purpose.minds_rivals() && !context.env.store.is_file_system();
        let alive = async { if lists { Heartbeat::live_ones_of_ours(context).await } else { Ok(Vec::new()) } };
        let (settings, timeline, opening, alive) =
            try_join4(SettingsFile::load(&context.env), context.active_timeline(), opening, alive).await?;
        Ok(Self { settings, timeline, opening, alive })
    }

    /// `early` was taken beside the request for the lock, and after its last holder had given it up.
    pub(super) async fn around(
        context: &Context,
        hold: &mut dyn LockHold,
        purpose: Purpose,
        mut early: Option<Result<Self>>,
    ) -> Result<Self> {
        if let Some(record) = hold.unfinished().await {
            early = None;
            if record.stands(&context.active_timeline().await?) {
                context.env.mark("change-finished-by-next-holder");
                if let Applied::Perhaps(error) = apply(&context.env, &record.transition, true).await? {
                    return Err(error);
                }
            }
            hold.settle().await;
        }
        let look = match early {
            Some(look) => look.inspect(|_| context.env.mark("looked-while-taking-the-lock"))?,
            None => Self::take(context, purpose).await?,
        };
        look.check(context, purpose).await.map(|()| look)
    }

    pub(super) async fn check(&self, context: &Context, purpose: Purpose) -> Result<()> {
        let Self { settings, timeline, .. } = self;
        if !settings.is_same_as(&context.stored.file) {
            let cdc = context.config.check_version(&context.env).await?.cdc;
            let now = context.under(TableConfig { cdc, ..context.config.clone() }, settings.clone())?;
            now.check_writable()?;
            let is_misplaced = purpose != Purpose::Undo && now.differs_from(context, Sharing::Placement);
            if is_misplaced || now.differs_from(context, Sharing::Coordination) {
                context.env.mark("altered-under-writer");
                return Err(altered());
            }
        }
        if purpose != Purpose::Alter {
            takeover::find_clock(context).await?.settled(context)?;
        }
        if purpose.minds_rivals() {
            let is_ours = |time: InstantTime| purpose == Purpose::Continue(time) || self.alive.contains(&time);
            owner::refuse_to_race(context, timeline, is_ours).await?;
            takeover::timeline_ahead(context, timeline).into_iter().for_each(|it| context.findings.warn_once(it));
        }
        Ok(())
    }
}
