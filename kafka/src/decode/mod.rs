//! Messages as rows. Each is told by its own bytes, so a topic may mix formats and versions of a schema.

mod avro;
mod combine;
mod connect;
mod debezium;
mod format;
mod json;
mod logical;
mod members;
mod samples;
mod shape;
mod tombstones;
mod unavailable;

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use drawstring::{Error, Result};
use drawstring_input::InputOptions;

pub use self::avro::with_references;
use self::debezium::Connector;
use self::format::{Format, NO_REGISTRY, UNKNOWN_SCHEMA};
pub use self::format::{Registered, Schemas};
pub use self::shape::Shape;
use crate::invalid;
use crate::messages::Messages;

/// Takes the number of a bad message, and the reason. Its error ends the decoding.
pub type Reject<'a> = dyn FnMut(usize, String) -> Result<()> + 'a;

/// What one commit does.
pub struct Decoded {
    /// The keys that tombstones delete before the rows are written.
    pub gone: Vec<RecordBatch>,
    /// In the order of their messages.
    pub rows: Vec<RecordBatch>,
    /// The message of each of those rows.
    pub messages: Vec<usize>,
}

/// The rows of some messages, and the numbers of those without a value.
pub struct Values {
    groups: Vec<Group>,
    tombstones: Vec<usize>,
}

/// What the first messages say about the table that is made for them.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct NewTable {
    /// The names of the rows' columns.
    pub columns: Vec<String>,
    /// For Debezium's events, the column of their position in the database's log.
    pub position: Option<&'static str>,
    /// For Debezium's events, the fields of the messages' key.
    pub key: Vec<String>,
    /// The payload class that the events need, if any.
    pub payload_class: Option<&'static str>,
}

/// The part of a message that holds its row or key.
#[derive(Clone, Copy)]
struct Item<'a> {
    message: usize,
    body: &'a [u8],
}

/// The rows of messages of one format.
struct Group {
    /// The message of each row, in ascending order.
    messages: Vec<usize>,
    rows: RecordBatch,
    connector: Option<Connector>,
}

/// Why items gave no rows.
enum Stop {
    /// These are bad, by their places among the items. Others may be too.
    Faults(Vec<(usize, String)>),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Stop {
    fn unless_none(faults: impl IntoIterator<Item = (usize, String)>) -> Result<(), Self> {
        let faults = Vec::from_iter(faults);
        if faults.is_empty() { Ok(()) } else { Err(Self::Faults(faults)) }
    }

    fn all(items: &[Item<'_>], reason: impl ToString) -> Self {
        Self::Faults((0..items.len()).map(|place| (place, reason.to_string())).collect())
    }
}

type Sorted<'a> = BTreeMap<Format<'a>, Vec<Item<'a>>>;

pub struct Decoder {
    schemas: Option<Box<dyn Schemas>>,
    input: InputOptions,
}

impl Decoder {
    pub fn new(schemas: Option<Box<dyn Schemas>>, input: InputOptions) -> Self {
        // A message is a whole row, so what it leaves out is null.
        let input = InputOptions { null_missing_columns: true, ..input };
        Self { schemas, input }
    }

    /// All steps, for rows that are not transformed.
    pub fn decode(&self, messages: &Messages, shape: &Shape, reject: &mut Reject<'_>) -> Result<Decoded> {
        let (values, mut shape) = (self.values(messages, shape, reject)?, shape.clone());
        shape.learn_keys(&self.samples(messages, &values, &shape)?);
        self.finish(messages, values, &shape, reject)
    }

    pub fn finish(
        &self,
        messages: &Messages,
        values: Values,
        shape: &Shape,
        reject: &mut Reject<'_>,
    ) -> Result<Decoded> {
        let Values { mut groups, tombstones } = values;
        let gone = self.apply_tombstones(messages, tombstones, &mut groups, shape, reject)?;
        let mut messages = Vec::from_iter(groups.iter().flat_map(|group| group.messages.iter().copied()));
        messages.sort();
        Ok(Decoded { gone, rows: combine::in_order(groups).map_err(invalid)?, messages })
    }

    /// `None` if no message has a row.
    pub fn new_table(&self, messages: &Messages, shape: &Shape) -> Result<Option<NewTable>> {
        let Values { groups, .. } = self.values(messages, shape, &mut |_, _| Ok(()))?;
        let names = |group: &Group| Vec::from_iter(group.rows.schema_ref().fields().iter().map(|it| it.name().clone()));
        let mut new = NewTable { columns: groups.iter().flat_map(names).collect(), ..NewTable::default() };
        if let Some((connector, message)) = groups.iter().find_map(|it| Some((it.connector?, *it.messages.first()?))) {
            let key = self.keys(messages, &[message], &Shape::default(), &mut |_, _| Ok(()))?;
            new.key = key.iter().flat_map(names).collect();
            (new.position, new.payload_class) = (Some(connector.position_column()), connector.payload_class());
        }
        Ok((!groups.is_empty()).then_some(new))
    }

    pub fn values(&self, messages: &Messages, shape: &Shape, reject: &mut Reject<'_>) -> Result<Values> {
        let (mut sorted, mut tombstones, mut faults) = (Sorted::new(), Vec::new(), Vec::new());
        for message in 0..messages.len() {
            let value = messages.get(message).value;
            match value.map_or(Ok(Ok(None)), |bytes| format::of_value(bytes, self.schemas.as_deref()))? {
                Ok(Some((format, body))) => sorted.entry(format).or_default().push(Item { message, body }),
                Ok(None) => tombstones.push(message),
                Err(reason) => faults.push((message, reason)),
            }
        }
        // A forgotten or wrong registry must not send a whole topic to the quarantine.
        let is_registrys = |(_, reason): &(usize, String)| reason == NO_REGISTRY || reason.starts_with(UNKNOWN_SCHEMA);
        if let Some((_, reason)) = faults.first().filter(|_| sorted.is_empty() && faults.iter().all(is_registrys)) {
            return Err(invalid(reason));
        }
        faults.into_iter().try_for_each(|(message, reason)| reject(message, reason))?;
        Ok(Values { groups: self.groups(sorted, shape, reject)?, tombstones })
    }

    /// Starts again without the bad items, so that they leave no column behind.
    fn groups(&self, sorted: Sorted<'_>, shape: &Shape, reject: &mut Reject<'_>) -> Result<Vec<Group>> {
        let mut groups = Vec::new();
        for (format, mut items) in sorted {
            while !items.is_empty() {
                let faults = match self.group(&format, &items, shape) {
                    Ok(group) => {
                        groups.push(group);
                        break;
                    }
                    Err(Stop::Failed(error)) => return Err(error),
                    Err(Stop::Faults(faults)) => BTreeMap::from_iter(faults),
                };
                faults.iter().try_for_each(|(place, reason)| reject(items[*place].message, reason.clone()))?;
                let mut places = 0..;
                items.retain(|_| places.next().is_some_and(|place| !faults.contains_key(&place)));
            }
        }
        Ok(groups)
    }

    fn group(&self, format: &Format<'_>, items: &[Item<'_>], shape: &Shape) -> Result<Group, Stop> {
        let (rows, origins) = match format {
            Format::Json => (json::rows(items, shape.for_json(), &self.input)?, None),
            Format::Envelope => {
                let (images, origins) = debezium::open_json(items)?;
                let columns = shape.for_json().map(|schema| debezium::without_own_columns(&schema));
                (json::rows(&images, columns, &self.input)?, Some(origins))
            }
            Format::Avro(_, schema) => avro::rows(schema, items, shape, &self.input)?,
            Format::Connect(schema) => connect::rows(schema, items, shape, &self.input)?,
        };
        let connector = origins.as_ref().map(debezium::Origins::connector);
        let rows = match origins {
            Some(origins) => unavailable::checked(origins.added_to(&rows, shape).map_err(invalid)?, shape)?,
            None => rows,
        };
        Stop::unless_none(shape.gaps_in(&rows))?;
        Ok(Group { messages: items.iter().map(|item| item.message).collect(), rows, connector })
    }
}

#[cfg(test)]
mod tests;
