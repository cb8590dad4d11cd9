//! The settings that a new table stores.

use std::collections::BTreeMap;

use super::TableConfig;
use crate::Options;
use crate::env::Env;
use crate::options::{
    BUCKET_COUNT, BUCKET_ENGINE, BUCKET_FIELDS, CLEAN_COMMITS, DECLARED, INDEX_TYPE, LOCK_PROVIDER, OwnIndex, SERVICES,
    Sharing, TIMELINE_ZONE, is_retention,
};

/// The shared ones among `options`, and the defaults whose absence would mean that nobody knows.
pub(crate) fn initial_settings(config: &TableConfig, options: &Options, env: &Env) -> BTreeMap<String, String> {
    // Whether services run in the writer's own task or in another is that writer's affair.
    let is_shared = |key: &str, value: &str| {
        Sharing::of(key).is_some() && !value.is_empty() && (key != SERVICES || value.eq_ignore_ascii_case("off"))
    };
    let given = options.iter().filter(|(key, value)| is_shared(key, value));
    let mut values: BTreeMap<_, _> = given.map(|(key, value)| (key.to_owned(), value.trim().to_owned())).collect();
    let has_retention = values.keys().any(|key| is_retention(key));
    let is_global = options.extension::<OwnIndex>().is_some_and(|index| index.is_global);
    let own_zone = env.runtime.zone_name().filter(|_| !config.utc_timeline);
    let defaults = [
        (INDEX_TYPE, Some(if is_global { "GLOBAL_SIMPLE" } else { "BLOOM" })),
        (LOCK_PROVIDER, Some("default")),
        (CLEAN_COMMITS, (!has_retention).then_some("10")),
        (TIMELINE_ZONE, own_zone.as_deref()),
    ];
    for (key, value) in defaults {
        if let Some(value) = value {
            values.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        }
    }
    complete_bucket_settings(config, &mut values);
    values
}

/// States all that decides a key's bucket, so that no run can fill a gap with another value.
pub(crate) fn complete_bucket_settings(config: &TableConfig, values: &mut BTreeMap<String, String>) {
    if values.get(INDEX_TYPE).is_some_and(|index| index.eq_ignore_ascii_case("BUCKET")) {
        for declared in DECLARED.iter().filter(|it| [BUCKET_ENGINE, BUCKET_COUNT].contains(&it.key)) {
            values.entry(declared.key.to_owned()).or_insert_with(|| declared.default.to_owned());
        }
        values.entry(BUCKET_FIELDS.to_owned()).or_insert_with(|| config.key_fields.join(","));
    }
}
