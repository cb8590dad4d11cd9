//! Schedules in the words of the conformance adapters.

use drawstring::format::schema::{PARTITION_PATH, RECORD_KEY};
use drawstring::{Error, ErrorKind};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::{Outcome, Reading};
use crate::rows::{Cell, Cells, ORDERING, Shape, VALUE};
use crate::schedule::{InputRow, Operation, Read, Service, Setup, Write, WriteKind};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Reply {
    rows: Option<Vec<(String, String, i64, i64)>>,
    conflict: Option<String>,
    error: Option<String>,
    pub unsupported: Option<String>,
    pub name: Option<String>,
    pub capabilities: Vec<String>,
}

impl Reply {
    pub fn outcome(self) -> Outcome {
        let cells = |(part, key, ord, val): (String, String, i64, i64)| {
            let texts = [(PARTITION_PATH, part.clone()), ("part", part), (RECORD_KEY, key.clone()), ("key", key)];
            let numbers = [(ORDERING, ord), (VALUE, val)].map(|(name, it)| (name, Cell::Number(it.into())));
            let cells = texts.map(|(name, it)| (name, Cell::Text(it))).into_iter().chain(numbers);
            cells.map(|(name, cell)| (name.to_owned(), cell)).collect::<Cells>()
        };
        match (self.conflict, self.error, self.rows) {
            (Some(why), ..) => Outcome::Failed(Error::new(ErrorKind::Conflict, why)),
            (_, Some(why), _) => Outcome::Failed(Error::new(ErrorKind::UnknownOutcome, why)),
            (.., Some(rows)) => {
                let rows = Ok(rows.into_iter().map(cells).collect());
                Outcome::Answered(Reading { rows, checkpoint: None, names: Vec::new() })
            }
            _ => Outcome::Done,
        }
    }
}

/// `verb` is `create` for the first process, and `open` for each other.
pub(super) fn introduction(verb: &str, setup: &Setup) -> Value {
    let config = Shape::new(setup).config;
    let table = json!({
        "type": config.table_type,
        "merge_mode": config.merge_mode,
        "control": config.control,
        "key_scope": config.key_scope,
        "ordering_type": "long",
        "metadata_table": setup.has_metadata_table(),
    });
    let columns =
        [("part", "string"), ("key", "string"), ("ord", "long"), ("val", "long"), ("_hoodie_is_deleted", "boolean")];
    let fields = columns.map(|(name, kind)| json!({"name": name, "type": ["null", kind], "default": null}));
    let schema = json!({"type": "record", "name": "trace_record", "namespace": "hoodie.trace", "fields": fields});
    let mut options = json!(setup.options);
    options["hoodie.write.lock.provider"] = json!("org.apache.hudi.client.transaction.lock.StorageBasedLockProvider");
    options["hoodie.write.lock.storage.validity.timeout.secs"] = json!((setup.timing.lease_ms / 1000).to_string());
    options["hoodie.write.lock.storage.renew.interval.secs"] = json!("1");
    options["hoodie.client.heartbeat.interval_in_ms"] = json!(setup.timing.heartbeat_ms.to_string());
    json!({"do": verb, "table": table, "schema": schema.to_string(), "options": options})
}

/// The capability that an operation needs and its request, if the protocol has one.
pub(super) fn request(operation: &Operation) -> Option<(&'static str, Value)> {
    let service = |capability, name: &str| Some((capability, json!({"do": name})));
    match operation {
        Operation::Write(write) if *write == Write::new(write.kind, write.rows.clone()) => {
            let name = match write.kind {
                WriteKind::Upsert => "upsert",
                WriteKind::Insert => "insert",
                WriteKind::BulkInsert => "bulk_insert",
                WriteKind::Delete => "delete",
                WriteKind::Overwrite => "insert_overwrite",
                WriteKind::OverwriteTable => "insert_overwrite_table",
                WriteKind::DropPartition => "delete_partition",
                _ => return None,
            };
            let row = |row: &InputRow| {
                let (ord, val) = (write.kind.has_rows().then_some(row.ordering), (!row.deleted).then_some(row.value));
                json!([format!("p{}", row.partition), format!("k{}", row.key), ord, ord.and(val)])
            };
            Some((name, json!({"do": "write", "operation": name, "rows": Vec::from_iter(write.rows.iter().map(row))})))
        }
        Operation::Read(Read::Snapshot) => Some(("snapshot", json!({"do": "read", "query": {}}))),
        Operation::Service(Service::ScheduleCompaction) => service("compaction", "schedule_compaction"),
        Operation::Service(Service::Compact) => service("compaction", "compact"),
        Operation::Service(Service::CompactLogs) => service("log_compaction", "compact_logs"),
        Operation::Service(Service::Cluster) => service("clustering", "cluster"),
        Operation::Service(Service::Clean) => service("clean", "clean"),
        Operation::Service(Service::Archive) => service("archive", "archive"),
        _ => None,
    }
}
