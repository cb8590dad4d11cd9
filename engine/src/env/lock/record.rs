//! A decided change as the lease holds it.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use drawstring_kernel::changes::{Effect, Transition};
use drawstring_kernel::fencing::{self, Lease};
use serde::{Deserialize, Serialize};

use super::LEASE_PATH;
use crate::{Error, Result};

pub type Record = fencing::Record<Content>;

/// The bytes of a file. In JSON they are base64.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Content(pub Bytes);

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<Content> for String {
    fn from(content: Content) -> Self {
        BASE64_STANDARD.encode(content.0)
    }
}

impl TryFrom<String> for Content {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self::from)
    }
}

/// Release 0.1.0 recorded the creation of one file. It cannot parse a whole change, and so never takes one over.
#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Change(Record),
    File { path: String, base64: Content },
}

pub(crate) fn decode_lease(bytes: &[u8]) -> Result<Lease<Record>> {
    let damaged = |cause: &dyn std::fmt::Display| Error::damaged(format!("{LEASE_PATH} is not a lease: {cause}"));
    let Lease { expired, valid_until, owner, sequence, decided, silence_ms } =
        serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
    let decided = decided.map(|stored| match stored {
        Stored::Change(record) => record,
        Stored::File { path, base64 } => {
            let mut transition = Transition::default();
            transition.create(path, base64);
            Record { transition, newest: None, seen: None, needs: None }
        }
    });
    let is_foreign = |path: &&str| !path.starts_with(".hoodie/") || path.contains("/../");
    let effects = decided.iter().flat_map(|record| record.transition.effects());
    if let Some(path) = effects.map(Effect::path).find(is_foreign) {
        return Err(damaged(&format_args!("it records a change to {path}, which is outside .hoodie")));
    }
    Ok(Lease { expired, valid_until, owner, sequence, decided, silence_ms })
}
