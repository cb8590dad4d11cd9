//! Connections to the brokers, and what they hold of the topic.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use drawstring::{Error, Result};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::types::RDKafkaConfRes;
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use crate::offsets::Bounds;
use crate::{Address, Settings, invalid, unavailable};

/// The first tries are short, so that a refused password is reported at once.
const TRY_SECONDS: [u64; 4] = [1, 2, 4, 8];

const DEFAULTS: [(&str, &str); 7] = [
    ("client.id", "drawstring"),
    // The library wants one, though no group is joined and no offset is stored in Kafka.
    ("group.id", "drawstring"),
    ("check.crcs", "true"),
    ("queued.max.messages.kbytes", "8192"),
    ("queued.min.messages", "20000"),
    ("fetch.queue.backoff.ms", "10"),
    ("reconnect.backoff.max.ms", "2000"),
];

/// What exactly-once rests on, whatever the user's settings say.
const FIXED: [(&str, &str); 5] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
    ("auto.offset.reset", "error"),
    ("allow.auto.create.topics", "false"),
];

/// Keeps the library's last complaint, since its errors are bare codes.
#[derive(Default)]
pub struct Complaint(Mutex<Option<(Option<RDKafkaErrorCode>, String)>>);

impl ClientContext for Complaint {
    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, Authentication, SSL};
        let (code, mut kept) = (error.rdkafka_error_code(), self.0.lock().unwrap_or_else(PoisonError::into_inner));
        // A refusal says more than the closed connection that follows it.
        if code != Some(AllBrokersDown) && !matches!(*kept, Some((Some(Authentication | SSL), _))) {
            *kept = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Complaint {}

impl Complaint {
    pub fn take(&self) -> Option<(Option<RDKafkaErrorCode>, String)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

pub type Client = BaseConsumer<Complaint>;

pub struct Topic {
    pub address: Address,
    pub settings: Settings,
    /// Apart from the reader's, on whose connections a question would wait behind a fetch.
    client: Client,
    /// Until then a refusal is taken for the user's mistake. Afterwards a broker may just be starting.
    has_answered: AtomicBool,
}

pub fn connect(address: &Address, settings: &Settings, isolation: &str) -> Result<Client> {
    let mut config = ClientConfig::new();
    let ours = [("bootstrap.servers", address.brokers.as_str()), ("isolation.level", isolation)];
    for (key, value) in DEFAULTS.into_iter().chain(settings.for_brokers()).chain(FIXED).chain(ours) {
        config.set(key, value);
    }
    // Other names for two of ours.
    config.remove("metadata.broker.list").remove("topic.auto.offset.reset");
    config.create_with_context(Complaint::default()).map_err(|error| match error {
        KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, _, key, _) => {
            invalid(format!("{key} is not a property of librdkafka, the Kafka client"))
        }
        KafkaError::ClientConfig(_, why, key, value) => invalid(format!(
            "the Kafka property {key}: {}",
            if value.is_empty() { why } else { why.replace(&value, "***") }
        )),
        error => invalid(settings.redact(&error.to_string())),
    })
}

impl Topic {
    pub fn new(address: Address, settings: Settings) -> Result<Self> {
        // Streamer may have read past an open transaction, and that is not past the end.
        let client = connect(&address, &settings, "read_uncommitted")?;
        Ok(Self { address, settings, client, has_answered: AtomicBool::new(false) })
    }

    pub fn failure(&self, why: &str, is_lasting: bool) -> Error {
        let Address { brokers, topic } = &self.address;
        let message = format!("topic {topic} at {brokers}: {}", self.settings.redact(why));
        if is_lasting { invalid(message) } else { unavailable(message) }
    }

    /// Blocks until the brokers have answered.
    pub fn bounds(&self) -> Result<Bounds> {
        use RDKafkaErrorCode::*;
        let mut why = None;
        for seconds in TRY_SECONDS {
            let asked = self.ask(Duration::from_secs(seconds));
            // With no time at all, a poll would end at the first of the library's log lines.
            while self.client.poll(Duration::from_millis(if asked.is_ok() { 1 } else { 50 })).is_some() {}
            let complaint = self.client.context().take();
            let (code, reason) = match asked {
                Ok(bounds) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    return Ok(bounds);
                }
                Err(error) => match error.rdkafka_error_code() {
                    code @ Some(UnknownTopicOrPartition) => (code, "there is no such topic".to_owned()),
                    code @ Some(TopicAuthorizationFailed) => (code, "this user may not read it".to_owned()),
                    code => complaint.unwrap_or_else(|| (code, why.take().unwrap_or_else(|| error.to_string()))),
                },
            };
            let is_refusal =
                matches!(code, Some(UnknownTopicOrPartition | TopicAuthorizationFailed | Authentication | SSL));
            if is_refusal && !self.has_answered.load(Ordering::Relaxed) {
                return Err(self.failure(&reason, true));
            }
            why = Some(reason);
            std::thread::sleep(Duration::from_millis(100 * seconds));
        }
        let is_unknown = !self.has_answered.load(Ordering::Relaxed);
        let advice = if is_unknown { "; check the address, and whether the broker wants TLS or SASL" } else { "" };
        Err(self.failure(&(why.unwrap_or_default() + advice), false))
    }

    fn ask(&self, timeout: Duration) -> KafkaResult<Bounds> {
        let name = &self.address.topic;
        let metadata = self.client.fetch_metadata(Some(name), timeout)?;
        let topic = metadata.topics().first().ok_or(KafkaError::MetadataFetch(RDKafkaErrorCode::UnknownTopic))?;
        if let Some(error) = topic.error() {
            return Err(KafkaError::MetadataFetch(error.into()));
        }
        // The times -2 and -1 stand for a partition's start and end.
        let offsets_at = |time| {
            let mut list = TopicPartitionList::new();
            topic.partitions().iter().try_for_each(|it| list.add_partition_offset(name, it.id(), time))?;
            self.client.offsets_for_times(list, timeout)
        };
        let (starts, ends) = (offsets_at(Offset::Beginning)?, offsets_at(Offset::End)?);
        let offset_in = |list: &TopicPartitionList, partition| {
            let found = list.find_partition(name, partition).map(|it| it.error().map(|()| it.offset())).transpose()?;
            match found {
                Some(Offset::Offset(offset)) => Ok(offset),
                _ => Err(KafkaError::MetadataFetch(RDKafkaErrorCode::LeaderNotAvailable)),
            }
        };
        let partitions = topic.partitions().iter().map(|partition| partition.id());
        partitions.map(|it| Ok((it, offset_in(&starts, it)?..offset_in(&ends, it)?))).collect()
    }
}
