//! `drawstring ingest` with a Kafka topic as its source.

use std::sync::Arc;
use std::time::Duration;

use drawstring::{Error, Ingest, Table};
use drawstring_input::{column_of, legal_name};
use drawstring_kafka::{Address, Destination, Loaded, NewTable, Quarantine, Settings, Sink, SinkOptions};
use serde_json::json;

use super::{Args, Op, Reading, is_passing};
use crate::commands::table::TableArgs;
use crate::commands::write::{commit_json, commit_line, warn_if_keyless};
use crate::failure::{Failure, Result};
use crate::output::print_line;

const MEMORY_BUDGET: &str = "drawstring.memory.budget.bytes";
/// The write gets half of the budget. The rest is for two batches, one's rows, and the client's queue.
const BATCHES_IN_BUDGET: usize = 12;
const DELETES_HOURS: &str = "drawstring.deletes.retained.hours";
/// Kafka's default retention, and so about as long as an event can wait to be sent again.
const WEEK_HOURS: u32 = 7 * 24;
const PAYLOAD_CLASS: &str = "hoodie.datasource.write.payload.class";
/// A user who gives one of these has chosen how versions of a row compete.
const MERGE_RULE: [&str; 7] = [
    PAYLOAD_CLASS,
    "hoodie.compaction.payload.class",
    "hoodie.record.merge.mode",
    "hoodie.write.record.merge.mode",
    "hoodie.table.precombine.field",
    "hoodie.table.ordering.fields",
    "hoodie.datasource.write.precombine.field",
];

struct Target<'a> {
    args: &'a Args,
    settings: TableArgs,
    source: String,
    reading: &'a Reading,
    table: &'a mut Option<Table>,
}

impl Args {
    pub(super) async fn keep_consuming(&self, url: &str, reading: &Reading, table: &mut Option<Table>) -> Result<()> {
        // The allocator would keep each freed batch for a second, in which several more arrive and outgrow the budget.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
        let address = Address::parse(url)?;
        let client = Settings::load(self.topic.kafka_config.as_deref())?;
        let client = self.topic.schema_registry.iter().fold(client, |client, url| client.registry(url));
        let (mut settings, budget) = (self.table.clone(), self.table.options()?.memory_budget()?);
        settings.set_from_flag(MEMORY_BUDGET, Some(budget.div_ceil(2)));
        // A message is a whole row, also after its source has dropped a column.
        settings.set_default("hoodie.write.set.null.for.missing.columns", "true");
        let target = Target { args: self, settings, source: address.source(), reading, table };
        let (mut sink, mut commits) = (Sink::new(address, client, self.sink_options(reading, budget), target)?, 0);
        loop {
            match sink.next().await {
                Ok(Some(loaded)) => {
                    self.report_messages(&loaded);
                    commits += 1;
                }
                Ok(None) if commits == 0 && !self.json => return print_line("No new messages."),
                Ok(None) => return Ok(()),
                Err(error) if self.follow && is_passing(&error) => {
                    log::warn!("trying again: {error}");
                    tokio::time::sleep(Duration::from_millis(self.poll_ms)).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn sink_options(&self, reading: &Reading, budget: usize) -> SinkOptions {
        let file = reading.quarantine.clone();
        SinkOptions {
            follow: self.follow,
            interval: Duration::from_millis(self.poll_ms),
            batch_bytes: self.batch_bytes.map_or(budget / BATCHES_IN_BUDGET, |it| it.try_into().unwrap_or(usize::MAX)),
            skips_deleted: self.topic.skip_deleted_offsets,
            ignores_tombstones: self.topic.ignore_tombstones,
            is_transformed: !reading.transforms.is_empty(),
            schema: reading.schema.as_ref().map(|given| given.columns.clone()),
            input: reading.options.clone(),
            quarantine: file.is_open().then(|| Arc::new(move |row, why: &Error| file.add(row, why)) as Quarantine),
        }
    }

    /// Failing to print does not undo a commit, and is no reason to stop loading.
    fn report_messages(&self, Loaded { commit, messages, offsets, lag, .. }: &Loaded) {
        let mut report = commit_json(commit);
        (report["messages"], report["offsets"], report["lag"]) = (json!(messages), json!(offsets), json!(lag));
        let lag = lag.map_or("unknown".to_owned(), |lag| lag.to_string());
        let line = format!("{}; messages: {messages}, lag: {lag}", commit_line(commit));
        _ = print_line(if self.json { report.to_string() } else { line });
    }
}

impl Target<'_> {
    fn start(&mut self, table: Table) -> Ingest {
        self.args.start(self.table.insert(table), &self.source, self.reading)
    }

    /// A table for Debezium's events gets their key and order, unless the user gives others.
    async fn make(&self, new: &NewTable) -> Result<Table> {
        let (layout, mut settings) = (&self.args.layout, self.settings.clone());
        let is_upsert = matches!(settings.operation(self.args.op), None | Some(Op::Upsert));
        let position = new.position.filter(|_| is_upsert).map(str::to_owned);
        let has_rule = layout.has_ordering() || MERGE_RULE.iter().any(|key| settings.given(key).is_some());
        let has_key = settings.given("hoodie.datasource.write.recordkey.field").is_some();
        let key = if position.is_some() && !has_key { new.key.as_slice() } else { &[] };
        let layout = layout.or(key, position.clone().filter(|_| !has_rule).as_slice());
        let needs = layout.target(&settings, None);
        if position.is_some() {
            if needs.key.is_empty() && !has_key {
                return Err(Failure::input("Debezium's messages have no key here; name the table's with --key"));
            }
            settings.set_from_flag(PAYLOAD_CLASS, new.payload_class.filter(|_| !has_rule));
            // A delete may carry only the key, and an update may change a row's partition.
            let is_placed_by_key =
                layout.partitions().iter().all(|it| needs.key.iter().any(|key| key == column_of(it)));
            if !is_placed_by_key && settings.given("hoodie.index.type").is_none() {
                settings.set_from_flag("hoodie.index.type", Some("GLOBAL_BLOOM"));
            }
        }
        if settings.given(DELETES_HOURS).is_none() {
            settings.set_from_flag(DELETES_HOURS, Some(WEEK_HOURS));
        }
        let find = |name: &str| new.columns.iter().find(|column| column.eq_ignore_ascii_case(&legal_name(name)));
        let is_absent =
            |name: &&String| self.reading.transforms.is_empty() && !name.contains('.') && find(name).is_none();
        if let Some(name) = needs.key.iter().chain(&needs.also_needed).find(is_absent) {
            let found = new.columns.join(", ");
            return Err(Failure::input(format!("the messages have no column `{name}`; found {found}")));
        }
        let spelling = |name: &str| find(name).filter(|_| !name.contains('.')).map_or(name, String::as_str).to_owned();
        let schema = self.reading.schema.as_ref().filter(|_| self.reading.transforms.is_empty());
        match layout.create(&settings, spelling, schema).await? {
            Some(table) => Ok(table).inspect(warn_if_keyless),
            None => self.args.layout.open(&self.settings).await,
        }
    }
}

impl Destination for Target<'_> {
    async fn open(&mut self) -> Result<Option<Ingest>, Error> {
        Ok(self.args.layout.find(&self.settings).await?.map(|table| self.start(table)))
    }

    async fn create(&mut self, new: &NewTable) -> Result<Ingest, Error> {
        let table = self.make(new).await?;
        Ok(self.start(table))
    }
}
