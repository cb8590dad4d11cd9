//! The properties by which each table version states a merge rule.

use std::collections::BTreeMap;

use super::merge_rule::{Gaps, MergeMode, mode_and_payload};
use super::payload::{
    COMMIT_TIME_PAYLOAD, COMMIT_TIME_STRATEGY, DEBEZIUM_UNAVAILABLE, EVENT_TIME_PAYLOADS, EVENT_TIME_STRATEGY,
    LEGACY_PAYLOAD, OLD_STRATEGY, PAYLOAD_STRATEGY, Payload, STRATEGY, has_own_ordering,
};
use super::{Properties, TableConfig};
use crate::options::property::{
    DELETE_FIELD, DELETE_MARKER, MERGE_MODE, ORDERING, PARTIAL_UPDATE_MODE, PAYLOAD, UNAVAILABLE_VALUE,
};
use crate::{Error, Options, Result};

/// Completes a new table's properties with those that Hudi stores for its payload class or merge mode.
pub(super) fn complete(all: &mut BTreeMap<&str, String>, version: u32, options: &Options) -> Result<()> {
    if let Some(merger) = options.own_merger() {
        all.entry(PAYLOAD).or_insert_with(|| merger.name().to_owned());
    }
    match (all.get(PARTIAL_UPDATE_MODE).map(String::as_str), all.contains_key(UNAVAILABLE_VALUE)) {
        (Some(_), _) if version < 9 => {
            return Err(Error::invalid(format!("{PARTIAL_UPDATE_MODE} needs table version 9")));
        }
        (None | Some("IGNORE_DEFAULTS"), false) | (Some("FILL_UNAVAILABLE"), true) => {}
        _ => {
            return Err(Error::invalid(format!(
                "{PARTIAL_UPDATE_MODE} is IGNORE_DEFAULTS, or FILL_UNAVAILABLE together with {UNAVAILABLE_VALUE}"
            )));
        }
    }
    let Some(class) = all.get(PAYLOAD).cloned() else { return complete_mode(all, version) };
    let payload = Payload::named(&class);
    let mode = if payload.is_some_and(|it| it.mode() == MergeMode::EventTime) {
        "EVENT_TIME_ORDERING"
    } else {
        "COMMIT_TIME_ORDERING"
    };
    if let Some(stated) = all.get(MERGE_MODE).filter(|stated| !["CUSTOM", mode].contains(&stated.as_str())) {
        return Err(Error::invalid(format!("the payload {class} does not merge by {stated}")));
    }
    if let Some(fields) = payload.and_then(|it| if version >= 9 { it.ordering_as_fields() } else { it.ordering() })
        && (version >= 9 || !all.contains_key(ORDERING))
    {
        all.insert(ORDERING, fields.to_owned());
    }
    let Some(payload) = payload.filter(|_| version >= 9) else {
        all.extend([(MERGE_MODE, "CUSTOM"), (STRATEGY, PAYLOAD_STRATEGY)].map(|(key, value)| (key, value.to_owned())));
        return Ok(());
    };
    if payload == Payload::FirstValue {
        return Err(Error::invalid(format!("the releases of Hudi that read table version 9 lack {class}")));
    }
    // Version 9 spells the class out as properties.
    all.remove(PAYLOAD);
    let mut spelled = vec![(MERGE_MODE, mode), (LEGACY_PAYLOAD, &class)];
    spelled.extend(
        payload.delete_marker().into_iter().flat_map(|(column, text)| [(DELETE_FIELD, column), (DELETE_MARKER, text)]),
    );
    match payload.gaps() {
        Some(Gaps::Unavailable(_)) => {
            spelled.extend([(PARTIAL_UPDATE_MODE, "FILL_UNAVAILABLE"), (UNAVAILABLE_VALUE, DEBEZIUM_UNAVAILABLE)]);
        }
        Some(Gaps::Nulls | Gaps::Defaults) => spelled.push((PARTIAL_UPDATE_MODE, "IGNORE_DEFAULTS")),
        None => {}
    }
    all.extend(spelled.into_iter().map(|(key, value)| (key, value.to_owned())));
    Ok(())
}

/// Gives the properties of `table` the form that its rule has in another `version`.
pub(super) fn restate(all: &mut BTreeMap<&str, String>, table: &TableConfig, version: u32) -> Result<()> {
    let (rule, given) = (&table.rule, Properties(&table.properties));
    let legacy = given.get(LEGACY_PAYLOAD).filter(|class| Payload::named(class).is_some());
    let class = given.get(PAYLOAD).filter(|_| rule.is_custom() || mode_and_payload(&given).1.is_some()).or(legacy);
    if matches!(&rule.mode, MergeMode::Custom(name) if Some(name.as_str()) != class) {
        return rule.check_known(&Options::new());
    }
    all.retain(|key, _| ![MERGE_MODE, STRATEGY, OLD_STRATEGY, PAYLOAD, LEGACY_PAYLOAD].contains(key));
    if legacy.is_some() {
        let has_own_ordering = legacy.is_some_and(has_own_ordering);
        all.retain(|key, _| {
            !([PARTIAL_UPDATE_MODE, UNAVAILABLE_VALUE].contains(key) || (has_own_ordering && *key == ORDERING))
        });
    } else if let (None, Some((column, texts)), 9) = (class, &rule.delete_marker, version) {
        all.extend([(DELETE_FIELD, column.clone()), (DELETE_MARKER, texts.concat())]);
    }
    let mode = if rule.ordering.is_empty() { "COMMIT_TIME_ORDERING" } else { "EVENT_TIME_ORDERING" };
    all.extend(
        [class.map_or((MERGE_MODE, mode), |class| (PAYLOAD, class))].map(|(key, value)| (key, value.to_owned())),
    );
    complete(all, version, &Options::new())?;
    if version == 6 {
        all.retain(|key, _| ![MERGE_MODE, STRATEGY].contains(key));
        all.insert(OLD_STRATEGY, EVENT_TIME_STRATEGY.to_owned());
    }
    Ok(())
}

fn complete_mode(all: &mut BTreeMap<&str, String>, version: u32) -> Result<()> {
    let has_ordering = all.contains_key(ORDERING);
    let default_mode = if has_ordering { "EVENT_TIME_ORDERING" } else { "COMMIT_TIME_ORDERING" };
    let (strategy, payload) = match all.entry(MERGE_MODE).or_insert_with(|| default_mode.to_owned()).as_str() {
        "EVENT_TIME_ORDERING" if has_ordering => (EVENT_TIME_STRATEGY, EVENT_TIME_PAYLOADS[0]),
        "EVENT_TIME_ORDERING" => return Err(Error::invalid("EVENT_TIME_ORDERING needs an ordering field")),
        "COMMIT_TIME_ORDERING" => (COMMIT_TIME_STRATEGY, COMMIT_TIME_PAYLOAD),
        other => {
            return Err(Error::unsupported(format!("{MERGE_MODE} {other} is not supported without a payload class")));
        }
    };
    if version < 9 {
        all.extend([(STRATEGY, strategy.to_owned()), (PAYLOAD, payload.to_owned())]);
    }
    Ok(())
}
