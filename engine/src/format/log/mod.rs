//! Log files: a sequence of framed blocks, each with a header and records, deletes or a command.

mod deletes;
mod frame;
mod header;
mod records;

pub use deletes::{Deletes, OrderingValue};
pub use frame::{Block, BlockKind, Entry, MAGIC, PREFIX_LENGTH, scan};
pub use header::{Header, decode_positions, encode_positions};
pub use records::{BlockDecoder, RecordEncoder, Records};
