//! HFile, HBase's sorted file of keys and values, which the metadata table uses for base files and log blocks.
//!
//! The reader does no I/O. [`Trailer`] and [`Lookup`] say which byte ranges they need, and the caller fetches them.

mod block;
mod keys;
mod reader;
mod records;
mod trailer;
mod writer;

pub use keys::Keys;
pub use reader::{Cell, HFile, Lookup};
pub use records::HFileRecords;
pub use trailer::{Codec, TRAILER_LENGTH, Trailer};
pub use writer::HFileWriter;

/// The file info entry with the Avro schema of the values.
pub const SCHEMA_INFO: &str = "schema";
/// The file info entry with the least key of a base file.
pub const MIN_KEY_INFO: &str = "minRecordKey";
/// The file info entry with the greatest key of a base file.
pub const MAX_KEY_INFO: &str = "maxRecordKey";
/// The file info entry with the type code of [`BLOOM_FILTER_BLOCK`].
pub const BLOOM_TYPE_INFO: &str = "bloomFilterTypeCode";
/// The meta block with a base file's bloom filter.
pub const BLOOM_FILTER_BLOCK: &str = "bloomFilter";

/// The file info entry with the whole key of the last cell.
const LAST_KEY_INFO: &str = "hfile.LASTKEY";
/// The file info entry that, when it is 1, announces a version number after each cell.
const CELL_VERSION_INFO: &str = "KEY_VALUE_VERSION";
const INFO_MAGIC: &[u8] = b"PBUF";

#[derive(prost::Message)]
struct InfoMessage {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<InfoEntry>,
}

#[derive(prost::Message)]
struct InfoEntry {
    #[prost(bytes = "vec", required, tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", required, tag = "2")]
    value: Vec<u8>,
}
