//! Which format a message has.

use std::sync::Arc;

use drawstring::Result;

use super::members::Members;

pub const NO_REGISTRY: &str = "a message that starts with a schema's id needs --schema-registry URL";
pub const UNKNOWN_SCHEMA: &str = "the registry has no schema";

/// A schema of the registry.
#[derive(Clone)]
pub enum Registered {
    Avro(Arc<str>),
    Json,
    Other(String),
}

pub trait Schemas: Send + Sync {
    /// May block. `None` if the registry lacks the id.
    fn find(&self, id: u32) -> Result<Option<Registered>>;
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format<'a> {
    Json,
    /// Debezium's, in JSON without a schema.
    Envelope,
    /// Kafka Connect's JSON, which brings this schema.
    Connect(&'a str),
    /// The schema's id comes first to settle comparisons.
    Avro(u32, Arc<str>),
}

/// A format with the bytes that are in it, nothing for a null, or the reason why the message is bad.
pub type Found<'a> = Result<Option<(Format<'a>, &'a [u8])>, String>;

pub fn of_value<'a>(bytes: &'a [u8], schemas: Option<&dyn Schemas>) -> Result<Found<'a>> {
    // Confluent's framing: a zero, and the id in four bytes.
    let [0, a, b, c, d, body @ ..] = bytes else { return Ok(of_json(bytes)) };
    let id = u32::from_be_bytes([*a, *b, *c, *d]);
    let Some(schemas) = schemas else { return Ok(Err(NO_REGISTRY.to_owned())) };
    Ok(match schemas.find(id)? {
        Some(Registered::Avro(schema)) => Ok(Some((Format::Avro(id, schema), body))),
        Some(Registered::Json) => of_json(body),
        Some(Registered::Other(kind)) => Err(format!("its schema is {kind}, and only Avro and JSON can be read")),
        None => Err(format!("{UNKNOWN_SCHEMA} {id}")),
    })
}

fn of_json(bytes: &[u8]) -> Found<'_> {
    let members = Members::parse(bytes)?;
    if members.0.len() != 2 || !members.has("schema") || !members.has("payload") {
        return Ok(Some((of_object(&members), bytes)));
    }
    let is_connects = |schema: &str| {
        let is_typed = |schema: Members<'_>| schema.has("type") && (schema.has("optional") || schema.has("fields"));
        schema.starts_with(r#"{"type":"struct","#) || Members::parse(schema.as_bytes()).is_ok_and(is_typed)
    };
    Ok(match (members.get("schema"), members.get("payload").map(str::as_bytes)) {
        (Some(schema), _) if !is_connects(schema) => Some((Format::Json, bytes)),
        (_, None) => None,
        (Some(schema), Some(payload)) => Some((Format::Connect(schema), payload)),
        (None, Some(payload)) => Some((of_object(&Members::parse(payload)?), payload)),
    })
}

fn of_object(members: &Members<'_>) -> Format<'static> {
    let starts = |name, first| members.get(name).is_some_and(|value| value.starts_with(first));
    let is_envelope = starts("op", '"') && starts("source", '{') && (members.has("before") || members.has("after"));
    if is_envelope { Format::Envelope } else { Format::Json }
}
