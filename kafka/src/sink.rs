//! From batch to commit, and back to the table's offsets whenever anything goes wrong.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use drawstring::{Commit, ErrorKind, Ingest, Result};
use drawstring_input::InputOptions;

use crate::client::Topic;
use crate::decode::{Decoded, Decoder, NewTable, Schemas, Shape};
use crate::intake::{Intake, Quarantine, blocking};
use crate::offsets::{Bounds, Offsets, Progress};
use crate::reader::{Batch, Limits, Reader};
use crate::registry::Registry;
use crate::{Address, Settings};

/// Arrow's offsets have 31 bits, and a batch may become one array.
const BATCH_BYTES_MAX: usize = 1 << 30;
/// What a value takes in Arrow even if the message leaves it out.
const CELL_BYTES: usize = 4;
/// Without `follow`, batches are full unless the brokers are this slow.
const BACKLOG_LINGER: Duration = Duration::from_secs(5);

/// How a [`Sink`] reads.
#[derive(Clone)]
pub struct SinkOptions {
    /// Whether to go on for ever, or only up to the end that the topic has at the start.
    pub follow: bool,
    /// The least time between two commits that are not full.
    pub interval: Duration,
    /// The size of a full commit's messages. Two such batches are in memory.
    pub batch_bytes: usize,
    /// Whether offsets that Kafka has deleted are a warning, and not an error.
    pub skips_deleted: bool,
    /// Whether a message without a value deletes nothing.
    pub ignores_tombstones: bool,
    /// Whether the [`Ingest`] has transforms, so that messages need not have the table's columns.
    pub is_transformed: bool,
    /// The types of JSON's columns, in place of the table's.
    pub schema: Option<SchemaRef>,
    /// How JSON's values are typed.
    pub input: InputOptions,
    /// Without it a bad message is an error.
    pub quarantine: Option<Quarantine>,
}

/// The table, which need not exist before the first message.
pub trait Destination {
    /// `None` if there is no table yet.
    fn open(&mut self) -> impl Future<Output = Result<Option<Ingest>>>;
    /// Makes the table, or opens the one that another process has just made.
    fn create(&mut self, new: &NewTable) -> impl Future<Output = Result<Ingest>>;
}

/// One commit of a [`Sink`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The write.
    pub commit: Commit,
    /// How many messages it took, those that were set aside included.
    pub messages: usize,
    /// The next offset of each partition.
    pub offsets: BTreeMap<i32, i64>,
    /// How many offsets the topic has beyond those. `None` if the brokers did not say.
    pub lag: Option<u64>,
}

/// Loads a topic exactly once, however often it is killed and however many run at once.
pub struct Sink<D> {
    topic: Arc<Topic>,
    decoder: Arc<Decoder>,
    options: SinkOptions,
    destination: D,
    ingest: Option<Ingest>,
    goal: Option<Offsets>,
    limits: Limits,
    run: Option<Run>,
}

/// Reading that began at the table's offsets, and has not failed since.
struct Run {
    reader: Reader,
    /// The table's position, as it was read or last written.
    stored: Option<String>,
    /// The offsets before the next batch.
    offsets: Offsets,
}

enum Turn {
    Loaded(Loaded),
    Again,
    Done,
}

impl<D: Destination> Sink<D> {
    /// Must be called within a Tokio runtime.
    pub fn new(address: Address, settings: Settings, options: SinkOptions, destination: D) -> Result<Self> {
        let registry = Registry::of(&settings)?.map(|registry| Box::new(registry) as Box<dyn Schemas>);
        let decoder = Arc::new(Decoder::new(registry, options.input.clone()));
        let linger = if options.follow { options.interval } else { BACKLOG_LINGER };
        let limits = Limits { bytes: options.batch_bytes.clamp(1, BATCH_BYTES_MAX), messages: usize::MAX, linger };
        let topic = Arc::new(Topic::new(address, settings)?);
        Ok(Self { topic, decoder, options, destination, ingest: None, goal: None, limits, run: None })
    }

    /// Waits for the next commit. `None` when all is loaded, which never happens under `follow`.
    ///
    /// It is safe to call this again after any error, an unknown outcome included.
    pub async fn next(&mut self) -> Result<Option<Loaded>> {
        loop {
            match self.turn().await {
                Ok(Turn::Loaded(loaded)) => return Ok(Some(loaded)),
                Ok(Turn::Done) => return Ok(None),
                Ok(Turn::Again) => {}
                Err(error) if error.kind() == ErrorKind::TableExists => self.ingest = None,
                Err(error) => return Err(error),
            }
        }
    }

    /// The run is put back only if the table is known to be where it is.
    async fn turn(&mut self) -> Result<Turn> {
        let mut run = match self.run.take() {
            Some(run) => run,
            None => self.start().await?,
        };
        let batch = match run.reader.next(self.limits).await {
            Ok(batch) => batch,
            // Offsets that have been deleted meanwhile are the likely cause, and a new start names them.
            Err(error) => return self.start().await.and(Err(error)),
        };
        if batch.reached == run.offsets {
            return self.rest(run, batch).await;
        }
        let (Batch { messages, reached, .. }, began) = (batch, Instant::now());
        let count = messages.len();
        let (decoder, quarantine) = (self.decoder.clone(), self.options.quarantine.clone());
        let intake = Intake { decoder, topic: self.topic.address.topic.clone(), messages: messages.into(), quarantine };
        let mut decoded = self.decode(&intake).await?;
        // Only a transform can still find a message bad.
        let intake = Some(intake).filter(|_| self.options.is_transformed);
        let Some(ingest) = &mut self.ingest else {
            self.run = Some(Run { offsets: reached, ..run });
            return Ok(Turn::Again);
        };
        let (from, position) = (run.stored.as_deref(), reached.text(&self.topic.address.topic));
        let mut advanced = ingest.advance(from, &position, &decoded.gone, &decoded.rows).await;
        if let Some(intake) = intake
            && advanced.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidInput)
            && intake.screen(ingest, &mut decoded).await?
        {
            advanced = ingest.advance(from, &position, &decoded.gone, &decoded.rows).await;
        }
        drop(decoded);
        let Some(commit) = advanced? else {
            drop(run);
            return self.stand_by(began.elapsed()).await;
        };
        (run.stored, run.offsets) = (Some(position), reached.clone());
        let bounds = self.bounds().await.ok();
        self.run = bounds.as_ref().is_some_and(|bounds| reached.covers(bounds)).then_some(run);
        let lag = bounds.map(|bounds| reached.lag(&bounds));
        Ok(Turn::Loaded(Loaded { commit, messages: count, offsets: reached.0, lag }))
    }

    async fn start(&mut self) -> Result<Run> {
        // In this order, the table is never ahead of the topic because a rival was quick.
        let stored = self.position().await?;
        let bounds = self.bounds().await?;
        let name = &self.topic.address.topic;
        let offsets = stored.as_deref().map(|text| Offsets::parse(name, text)).transpose()?;
        let start = Offsets::resume(offsets.as_ref(), &bounds, self.options.skips_deleted);
        let start = start.map_err(|error| error.context(format!("topic {name}")))?;
        let goal = (!self.options.follow).then(|| &*self.goal.get_or_insert_with(|| Offsets::ends(&bounds)));
        let reader = Reader::start(self.topic.clone(), Progress::new(start.clone(), goal), self.limits)?;
        Ok(Run { reader, stored, offsets: offsets.unwrap_or(start) })
    }

    /// With no messages, looks for new partitions, a restore, and offsets that have been archived.
    async fn rest(&mut self, run: Run, batch: Batch) -> Result<Turn> {
        let bounds = self.bounds().await?;
        if self.position().await? != run.stored || !batch.reached.covers(&bounds) {
            return Ok(Turn::Again);
        }
        let renewed = match &mut self.ingest {
            Some(ingest) => ingest.renew_position().await?,
            None => None,
        };
        self.run = Some(run);
        let lag = Some(batch.reached.lag(&bounds));
        Ok(match renewed {
            Some(commit) => Turn::Loaded(Loaded { commit, messages: 0, offsets: batch.reached.0, lag }),
            None if batch.is_last => Turn::Done,
            None => Turn::Again,
        })
    }

    /// Another process has committed these messages. To race it would only double the work, so this waits until the
    /// table's offsets stand still, or have reached the goal.
    async fn stand_by(&mut self, attempt: Duration) -> Result<Turn> {
        let mut seen = self.position().await?;
        loop {
            tokio::time::sleep(2 * (self.options.interval + attempt)).await;
            let now = self.position().await?;
            let offsets = now.as_deref().and_then(|text| Offsets::parse(&self.topic.address.topic, text).ok());
            let is_done =
                offsets.zip(self.goal.as_ref()).is_some_and(|(it, goal)| Progress::new(it, Some(goal)).is_finished());
            if now == seen || is_done {
                return Ok(Turn::Again);
            }
            seen = now;
        }
    }

    async fn position(&mut self) -> Result<Option<String>> {
        if self.ingest.is_none() {
            self.ingest = self.destination.open().await?;
        }
        match &mut self.ingest {
            Some(ingest) => ingest.position().await,
            None => Ok(None),
        }
    }

    async fn bounds(&self) -> Result<Bounds> {
        let topic = self.topic.clone();
        blocking(move || topic.bounds()).await
    }

    /// Makes the table first, if there is none and a message has a row.
    async fn decode(&mut self, intake: &Intake) -> Result<Decoded> {
        let SinkOptions { schema, is_transformed, ignores_tombstones, .. } = self.options.clone();
        let mut shape = Shape { given: schema, is_transformed, ignores_tombstones, ..Shape::default() };
        if self.ingest.is_none() {
            let (decoder, messages, shape) = (self.decoder.clone(), intake.messages.clone(), shape.clone());
            if let Some(new) = blocking(move || decoder.new_table(&messages, &shape)).await? {
                self.ingest = Some(self.destination.create(&new).await?);
            }
        }
        if let Some(ingest) = &self.ingest {
            shape = shape.of(ingest).await?;
            let cells = shape.stored.as_ref().map_or(0, |schema| schema.flattened_fields().len());
            self.limits.messages = (self.limits.bytes / CELL_BYTES / cells.max(1)).max(1);
        }
        intake.decode(self.ingest.as_mut(), shape).await
    }
}
