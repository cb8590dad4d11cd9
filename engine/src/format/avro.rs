//! Avro values as serde structs: bare datums, one-record container files, and builders for their schemas.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_avro_fast::Schema;
use serde_avro_fast::de::read::SliceRead;
use serde_avro_fast::de::{DeserializerConfig, DeserializerState};
use serde_avro_fast::ser::SerializerConfig;
use serde_bytes::Bytes as ByteSlice;
use serde_json::{Value, json};

use super::cursor::utf8;
use super::schema::AvroType;
use crate::{Error, Result};

const CONTAINER_MAGIC: &[u8] = b"Obj\x01";
/// Avro asks for a random marker only to split large files. A fixed one makes equal values give equal bytes.
const SYNC_MARKER: &[u8; 16] = b"Drawstring\xd5\x7a\x1c\x93\xe8\x46";

static CONTAINER_HEADER: LazyLock<Schema> = LazyLock::new(|| {
    let sync = json!({"type": "fixed", "name": "Sync", "size": 16});
    compile(&record("Header", [("metadata", map("bytes".into())), ("sync", sync)]))
});
static CONTAINER_BLOCK: LazyLock<Schema> = LazyLock::new(|| {
    let sync = json!({"type": "fixed", "name": "Sync", "size": 16});
    compile(&record("Block", [("count", long()), ("data", "bytes".into()), ("sync", sync)]))
});

#[derive(Serialize, Deserialize)]
struct ContainerHeader<'a> {
    #[serde(borrow)]
    metadata: BTreeMap<&'a str, &'a ByteSlice>,
    sync: &'a ByteSlice,
}

#[derive(Serialize, Deserialize)]
struct ContainerBlock<'a> {
    count: i64,
    #[serde(borrow)]
    data: &'a ByteSlice,
    sync: &'a ByteSlice,
}

/// Compiles one of our own schemas.
pub(crate) fn compile(schema: &Value) -> Schema {
    schema.to_string().parse().expect("the built-in Avro schemas are valid")
}

/// Compiles a schema found in a file, if decoding with it takes time and memory in proportion to the data.
pub(crate) fn compile_foreign(text: &str) -> Result<Schema> {
    AvroType::parse(text)?;
    let bad = |error: &dyn std::fmt::Display| Error::damaged(format!("bad Avro schema: {error}"));
    let mut json = serde_json::from_str(text).map_err(|error| bad(&error))?;
    remove_logical_types(&mut json);
    json.to_string().parse().map_err(|error| bad(&error))
}

/// The library reads decimals into 96 bits, too few for Hudi's. Without their logical types they come as bytes.
fn remove_logical_types(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(remove_logical_types),
        Value::Object(members) => {
            members.remove("logicalType");
            members.values_mut().for_each(remove_logical_types);
        }
        _ => {}
    }
}

/// Appends one bare datum.
pub(crate) fn encode_datum<T: Serialize>(value: &T, schema: &Schema, out: &mut Vec<u8>) -> Result<()> {
    match serde_avro_fast::to_datum(value, out, &mut SerializerConfig::new(schema)) {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::invalid(format!("cannot encode as Avro: {error}"))),
    }
}

/// Decodes a bare datum that fills `bytes`.
pub(crate) fn decode_datum<'a, T: Deserialize<'a>>(bytes: &'a [u8], schema: &Schema) -> Result<T> {
    match decode_prefix(bytes, schema)? {
        (value, []) => Ok(value),
        (_, rest) => Err(Error::damaged(format!("{} stray bytes follow an Avro record", rest.len()))),
    }
}

fn decode_prefix<'a, T: Deserialize<'a>>(bytes: &'a [u8], schema: &Schema) -> Result<(T, &'a [u8])> {
    let mut config = DeserializerConfig::new(schema);
    config.max_seq_size = bytes.len();
    let mut state = DeserializerState::with_config(SliceRead::new(bytes), config);
    let value =
        T::deserialize(state.deserializer()).map_err(|error| Error::damaged(format!("bad Avro data: {error}")))?;
    let left = state.into_reader().fill_buf().map_or(0, <[u8]>::len);
    Ok((value, &bytes[bytes.len() - left..]))
}

/// A kind of container file that holds one record.
pub(crate) struct Container {
    schema: Schema,
    /// Everything before the first block, as we write it.
    header: Vec<u8>,
}

impl Container {
    pub(crate) fn new(schema: &Value) -> Self {
        let text = schema.to_string();
        let metadata = BTreeMap::from([("avro.schema", ByteSlice::new(text.as_bytes()))]);
        let mut header = CONTAINER_MAGIC.to_vec();
        encode_datum(&ContainerHeader { metadata, sync: ByteSlice::new(SYNC_MARKER) }, &CONTAINER_HEADER, &mut header)
            .expect("the header matches its schema");
        Self { schema: compile(schema), header }
    }

    pub(crate) fn encode<T: Serialize>(&self, value: &T) -> Result<Vec<u8>> {
        let mut data = Vec::with_capacity(1024);
        encode_datum(value, &self.schema, &mut data)?;
        let mut file = Vec::with_capacity(self.header.len() + data.len() + 32);
        file.extend_from_slice(&self.header);
        let block = ContainerBlock { count: 1, data: ByteSlice::new(&data), sync: ByteSlice::new(SYNC_MARKER) };
        encode_datum(&block, &CONTAINER_BLOCK, &mut file)?;
        Ok(file)
    }

    /// Decodes `file` without parsing its schema, if we wrote it.
    pub(crate) fn decode_own<T: DeserializeOwned>(&self, file: &[u8]) -> Option<Result<T>> {
        file.strip_prefix(self.header.as_slice()).map(|body| decode_block(body, SYNC_MARKER, &self.schema))
    }
}

/// Decodes the record of a container file with the file's own schema, whose full name `accept` must pass.
pub(crate) fn decode_container<T: DeserializeOwned>(file: &[u8], accept: impl Fn(&str) -> bool) -> Result<T> {
    let (header, body) = split_container(file)?;
    if let Some(codec) = header.metadata.get("avro.codec").filter(|codec| codec[..] != *b"null") {
        return Err(Error::unsupported(format!("Avro codec {:?}", String::from_utf8_lossy(codec))));
    }
    let text = header.metadata.get("avro.schema").ok_or_else(|| Error::damaged("the Avro header has no schema"))?;
    let text = utf8(text, "the Avro schema")?;
    let schema = compile_foreign(text)?;
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    let name = serde_json::from_str::<Named>(text).map(|named| named.name).unwrap_or_default();
    if !accept(name.rsplit('.').next().unwrap_or_default()) {
        return Err(Error::damaged(format!("the file holds the wrong kind of record, {name:?}")));
    }
    decode_block(body, header.sync, &schema)
}

/// Fails unless `file` is a container that ends where its one block does.
pub(crate) fn check_container(file: &[u8]) -> Result<()> {
    let (header, body) = split_container(file)?;
    only_record(body, header.sync).map(drop)
}

fn split_container(file: &[u8]) -> Result<(ContainerHeader<'_>, &[u8])> {
    let Some(rest) = file.strip_prefix(CONTAINER_MAGIC) else {
        return Err(Error::damaged(if file.is_empty() { "the file is empty" } else { "not an Avro container file" }));
    };
    decode_prefix(rest, &CONTAINER_HEADER)
}

fn decode_block<T: DeserializeOwned>(body: &[u8], sync: &[u8], schema: &Schema) -> Result<T> {
    decode_datum(only_record(body, sync)?, schema)
}

fn only_record<'a>(body: &'a [u8], sync: &[u8]) -> Result<&'a [u8]> {
    let block: ContainerBlock<'_> = decode_datum(body, &CONTAINER_BLOCK)?;
    if block.sync[..] != *sync {
        return Err(Error::damaged("the Avro sync marker differs from the header's"));
    }
    if block.count != 1 {
        return Err(Error::damaged(format!("expected one Avro record, found {}", block.count)));
    }
    Ok(block.data)
}

/// For `deserialize_with`: reads null as the type's default.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// A record in Hudi's namespace. A field whose union starts with null defaults to null.
pub(crate) fn record<'a>(name: &str, fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let field = |(name, kind): (&str, Value)| match kind[0] == "null" {
        true => json!({"name": name, "type": kind, "default": null}),
        false => json!({"name": name, "type": kind}),
    };
    let fields: Vec<Value> = fields.into_iter().map(field).collect();
    json!({"type": "record", "name": name, "namespace": "org.apache.hudi.avro.model", "fields": fields})
}

pub(crate) fn nullable(kind: Value) -> Value {
    json!(["null", kind])
}

pub(crate) fn string() -> Value {
    json!({"type": "string", "avro.java.string": "String"})
}

pub(crate) fn boolean() -> Value {
    "boolean".into()
}

pub(crate) fn int() -> Value {
    "int".into()
}

pub(crate) fn long() -> Value {
    "long".into()
}

pub(crate) fn array(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

pub(crate) fn map(values: Value) -> Value {
    json!({"type": "map", "values": values, "avro.java.string": "String"})
}
