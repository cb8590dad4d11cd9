//! The payload classes and merge strategies that ship with Hudi.

use drawstring_kernel::merging::Tie;

use super::merge_rule::{Gaps, MergeMode, Ranking};

const PACKAGE: &str = "org.apache.hudi.common.model.";
pub(super) const LEGACY_PAYLOAD: &str = "hoodie.table.legacy.payload.class";
pub(super) const EVENT_TIME_PAYLOADS: [&str; 2] =
    ["org.apache.hudi.common.model.DefaultHoodieRecordPayload", "org.apache.hudi.common.model.EventTimeAvroPayload"];
pub(super) const COMMIT_TIME_PAYLOAD: &str = "org.apache.hudi.common.model.OverwriteWithLatestAvroPayload";

pub(super) const STRATEGY: &str = "hoodie.record.merge.strategy.id";
pub(super) const OLD_STRATEGY: &str = "hoodie.compaction.record.merger.strategy";
pub(super) const EVENT_TIME_STRATEGY: &str = "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5";
pub(super) const COMMIT_TIME_STRATEGY: &str = "ce9acb64-bde0-424c-9b91-f6ebba25356d";
pub(super) const PAYLOAD_STRATEGY: &str = "00000000-0000-0000-0000-000000000000";
pub(crate) const DEBEZIUM_OPERATION: &str = "_change_operation_type";
pub(super) const DEBEZIUM_UNAVAILABLE: &str = "__debezium_unavailable_value";

/// A payload class that ships with Hudi, other than those that are a merge mode and no more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Payload {
    AwsDms,
    MySqlDebezium,
    PostgresDebezium,
    PartialUpdate,
    OverwriteNonDefaults,
    FirstValue,
}

impl Payload {
    const CLASSES: [(&str, Self); 6] = [
        ("AWSDmsAvroPayload", Self::AwsDms),
        ("debezium.MySqlDebeziumAvroPayload", Self::MySqlDebezium),
        ("debezium.PostgresDebeziumAvroPayload", Self::PostgresDebezium),
        ("PartialUpdateAvroPayload", Self::PartialUpdate),
        ("OverwriteNonDefaultsWithLatestAvroPayload", Self::OverwriteNonDefaults),
        ("FirstValueAvroPayload", Self::FirstValue),
    ];

    pub(super) fn named(class: &str) -> Option<Self> {
        let class = class.strip_prefix(PACKAGE)?;
        Self::CLASSES.iter().find(|(known, _)| *known == class).map(|(_, payload)| *payload)
    }

    /// The full name of the class that differs from `class` only in its package.
    pub(super) fn resembling(class: &str) -> Option<String> {
        let found = Self::CLASSES.iter().find(|(known, _)| known.rsplit('.').next() == class.rsplit('.').next());
        found.map(|(known, _)| format!("{PACKAGE}{known}"))
    }

    pub(super) fn mode(self) -> MergeMode {
        if matches!(self, Self::AwsDms | Self::OverwriteNonDefaults) {
            MergeMode::CommitTime
        } else {
            MergeMode::EventTime
        }
    }

    /// The columns that it orders by, whatever the table's ordering field is.
    pub(super) fn ordering(self) -> Option<&'static str> {
        match self {
            Self::MySqlDebezium => Some("_event_seq"),
            Self::PostgresDebezium => Some("_event_lsn"),
            _ => None,
        }
    }

    /// The ordering fields that version 9 has in their place.
    pub(super) fn ordering_as_fields(self) -> Option<&'static str> {
        if self == Self::MySqlDebezium { Some("_event_bin_file,_event_pos") } else { self.ordering() }
    }

    pub(super) fn ranking(self) -> Ranking {
        let is_binlog_position = self == Self::MySqlDebezium;
        Ranking {
            tie: if is_binlog_position || self == Self::FirstValue { Tie::ToEarlier } else { Tie::ToLater },
            is_binlog_position,
        }
    }

    pub(super) fn gaps(self) -> Option<Gaps> {
        match self {
            Self::PartialUpdate => Some(Gaps::Nulls),
            Self::OverwriteNonDefaults => Some(Gaps::Defaults),
            Self::PostgresDebezium => Some(Gaps::Unavailable(DEBEZIUM_UNAVAILABLE.to_owned())),
            _ => None,
        }
    }

    pub(super) fn delete_marker(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::AwsDms => Some(("Op", "D")),
            Self::MySqlDebezium | Self::PostgresDebezium => Some((DEBEZIUM_OPERATION, "d")),
            _ => None,
        }
    }
}

/// Whether `class` orders by columns of its own, so that a job's ordering field says nothing about the table.
pub(super) fn has_own_ordering(class: &str) -> bool {
    Payload::named(class).is_some_and(|payload| payload.ordering().is_some())
}
