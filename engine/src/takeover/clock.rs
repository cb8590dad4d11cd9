//! The clock of a `LOCAL` timeline, which is that of a JVM whose zone the table does not name.
//!
//! An instant that is ahead of that clock hides the JVM's next writes. One that is behind does no such harm, since it
//! still follows the timeline's newest. So where the zones that fit differ, only the lowest offset is ever taken.

use chrono::FixedOffset;

use super::Question;
use crate::context::Context;
use crate::format::instant::InstantName;
use crate::format::properties::zone_offset;
use crate::options::TIMELINE_ZONE;
use crate::timeline::{InstantTime, State, Timeline};
use crate::zone::Zone;
use crate::{Error, Result};

/// A timeline that is further ahead than this is not so by the skew of clocks.
const AHEAD_MS: i64 = 10 * 60_000;
/// Files that are no younger than this beside a copied `hoodie.properties` were copied with it.
const COPYING_MS: i64 = 3_600_000;

/// A moment at which a writer's offset is known.
struct Sighting {
    epoch_ms: i64,
    offset: i32,
    zone_name: Option<String>,
}

/// Newest first: from when storage got the files of instants, and from the comment in the properties.
async fn sightings(context: &Context) -> Result<Vec<Sighting>> {
    let (store, config, mut sightings) = (&context.env.store, &context.config, Vec::new());
    if !config.utc_timeline {
        let mut copied_until = i64::MIN;
        if let Some(saved) = &config.saved_at
            && let Some(file) = store.find_info(crate::format::properties::PROPERTIES_PATH).await?
            && zone_offset(saved.epoch_ms, file.modified_ms) != Some(0)
        {
            copied_until = file.modified_ms + COPYING_MS;
        }
        let files = store.list(&config.timeline_folder).await?.files;
        let time_of_put = |name: InstantName| match config.has_old_timeline() {
            true => (name.state == State::Requested).then_some(name.time),
            false => name.completion,
        };
        let completed = files
            .iter()
            .filter(|file| file.modified_ms > copied_until)
            .filter_map(|file| Some((time_of_put(InstantName::parse(&file.name)?)?.wall_ms()?, file.modified_ms)));
        let mut completed: Vec<_> = completed.collect();
        completed.sort_unstable_by(|a, b| b.cmp(a));
        let sight = |&(wall_ms, epoch_ms): &(i64, i64)| {
            Some(Sighting { epoch_ms, offset: zone_offset(wall_ms, epoch_ms)?, zone_name: None })
        };
        sightings.extend(completed.iter().filter_map(sight));
        // The times of a copy fit a zone here and there by chance.
        if sightings.len() * 2 <= completed.len() {
            sightings.clear();
        }
    }
    let saved = config.saved_at.iter();
    sightings.extend(saved.map(|it| Sighting {
        epoch_ms: it.epoch_ms,
        offset: it.offset,
        zone_name: Some(it.zone_name.clone()),
    }));
    Ok(sightings)
}

/// Those that fit the newest sighting, narrowed by the older ones as far as those agree: a job can move.
fn zones_that_fit(sightings: &[Sighting]) -> Vec<Zone> {
    let mut zones: Vec<_> = Zone::all().collect();
    for (age, Sighting { epoch_ms, offset, zone_name }) in sightings.iter().enumerate() {
        let fitting: Vec<_> = zones.iter().copied().filter(|zone| zone.offset_at(*epoch_ms) == *offset).collect();
        if fitting.is_empty() {
            return if age == 0 { Vec::from_iter(FixedOffset::east_opt(*offset).map(Zone::Fixed)) } else { zones };
        }
        let is_named = |zone: &Zone| zone_name.as_ref().is_some_and(|name| zone.is_called(name, *epoch_ms));
        zones = if fitting.iter().any(is_named) { fitting.into_iter().filter(is_named).collect() } else { fitting };
    }
    zones
}

/// The zones that the JVM of the table's other writers may be in. All of them, if nothing tells.
pub(super) async fn zones_of_jvm(context: &Context) -> Result<Vec<Zone>> {
    match context.settings.timeline_zone.filter(|_| !context.config.utc_timeline) {
        Some(zone) => Ok(vec![zone]),
        None => Ok(zones_that_fit(&sightings(context).await?)),
    }
}

/// Sets the context's clock, or says what must be known first.
pub(crate) async fn find_clock(context: &Context) -> Result<Question> {
    if context.config.utc_timeline || context.settings.timeline_zone.is_some() || context.is_yet_to_be_created() {
        return Ok(Question::default());
    }
    let (runtime, sightings) = (&context.env.runtime, sightings(context).await?);
    let (now, zones) = (runtime.now_ms(), zones_that_fit(&sightings));
    let offsets = || zones.iter().map(|zone| zone.offset_at(now));
    let (lowest, own) = (offsets().min().unwrap_or_default(), runtime.utc_offset(now));
    let offset = match sightings.first() {
        None => context.active_timeline().await?.all().is_empty().then_some(own),
        Some(_) if offsets().all(|offset| offset == lowest) => Some(lowest),
        // Some of the zones have put their clocks forward since, and none back.
        Some(last) if lowest >= last.offset => Some(lowest),
        // Two processes that both keep UTC do so on purpose, and not because one is in the Azores.
        Some(last) if runtime.utc_offset(last.epoch_ms) == last.offset => (own == lowest || own == 0).then_some(own),
        Some(_) => None,
    };
    context.findings.found().clock_offset = offset;
    let reason = match sightings.first() {
        _ if offset.is_some() => return Ok(Question::default()),
        Some(last) => {
            format!("it was at {} when it was last written, but clocks have changed since", name_of(last.offset))
        }
        None => "its files do not show which".to_owned(),
    };
    let reason = format!("the timeline is in the time ZONE of its writers' JVM, such as UTC or Asia/Tokyo: {reason}");
    Ok(Question::new(reason, [(TIMELINE_ZONE, "ZONE")]))
}

fn name_of(offset: i32) -> String {
    FixedOffset::east_opt(offset).map(|offset| Zone::Fixed(offset).to_string()).unwrap_or_default()
}

impl Context {
    pub(crate) fn clock_name(&self) -> String {
        self.findings.clock_offset().map(name_of).unwrap_or_default()
    }
}

/// Refuses a zone that is ahead of the newest commit's. One that is behind does no harm, and the writers may have moved.
pub(crate) async fn check_zone(context: &Context) -> Result<()> {
    let Some(zone) = context.settings.timeline_zone.filter(|_| !context.config.utc_timeline) else { return Ok(()) };
    let sightings = sightings(context).await?;
    let Some(last) = sightings.first().filter(|last| zone.offset_at(last.epoch_ms) != last.offset) else {
        return Ok(());
    };
    let mismatch = format!("{TIMELINE_ZONE} is {zone}, but the table was last written at {}", name_of(last.offset));
    if last.zone_name.is_none() && zone.offset_at(last.epoch_ms) > last.offset {
        let advice = "which would hide that writer's next commits; if it has moved, let it commit once first";
        return Err(Error::invalid(format!("{mismatch}, {advice}")));
    }
    log::warn!("{mismatch}");
    Ok(())
}

/// Says so if a writer has left an instant in the future. Ours follow it, and Hudi's do not.
pub(crate) fn timeline_ahead(context: &Context, timeline: &Timeline) -> Option<String> {
    let is_ahead = |time: &InstantTime| time.wall_ms().is_some_and(|time| time > context.wall_clock_ms() + AHEAD_MS);
    let first = timeline.all().iter().map(|instant| instant.time).find(is_ahead)?;
    Some(format!(
        "instant {first} is in the future, so a writer of the table keeps another time zone than its timeline. What \
         Spark or Flink writes before that time may stay invisible"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const JULY: i64 = 1_752_000_000_000;
    const JANUARY: i64 = 1_768_000_000_000;

    fn offsets_in_january(sightings: &[(i64, i32, Option<&str>)]) -> Vec<i32> {
        let sighting = |&(epoch_ms, hours, name): &(i64, i32, Option<&str>)| Sighting {
            epoch_ms,
            offset: hours * 3600,
            zone_name: name.map(str::to_owned),
        };
        let zones = zones_that_fit(&sightings.iter().map(sighting).collect::<Vec<_>>());
        let offsets = zones.iter().map(|zone| zone.offset_at(JANUARY) / 3600);
        Vec::from_iter(offsets.collect::<std::collections::BTreeSet<_>>())
    }

    #[test]
    fn a_summer_offset_alone_does_not_tell_the_winters() {
        assert_eq!(offsets_in_january(&[(JULY, -7, None)]), [-8, -7]);
        assert_eq!(offsets_in_january(&[(JULY, -7, Some("PDT"))]), [-8]);
        assert_eq!(offsets_in_january(&[(JULY, -7, Some("MST"))]), [-7]);
        assert_eq!(offsets_in_january(&[(JULY, 9, None), (JULY - 1, -7, Some("PDT"))]), [9]);
    }
}
