//! Hudi's union of one-field records, which holds the ordering value of a delete and the bounds of column statistics.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::Value;

use super::avro::{boolean, int, long, record, string};
use crate::{Error, Result};

/// The scale of every wrapped decimal.
pub(crate) const DECIMAL_SCALE: i8 = 15;

/// A branch of the union other than null.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Wrapper<'a> {
    #[serde(rename = "org.apache.hudi.avro.model.BooleanWrapper")]
    Boolean { value: bool },
    #[serde(rename = "org.apache.hudi.avro.model.IntWrapper")]
    Int { value: i32 },
    #[serde(rename = "org.apache.hudi.avro.model.LongWrapper")]
    Long { value: i64 },
    #[serde(rename = "org.apache.hudi.avro.model.FloatWrapper")]
    Float { value: f32 },
    #[serde(rename = "org.apache.hudi.avro.model.DoubleWrapper")]
    Double { value: f64 },
    #[serde(rename = "org.apache.hudi.avro.model.BytesWrapper")]
    Bytes { value: ByteBuf },
    #[serde(rename = "org.apache.hudi.avro.model.StringWrapper")]
    String { value: &'a str },
    #[serde(rename = "org.apache.hudi.avro.model.DateWrapper")]
    Date { value: i32 },
    #[serde(rename = "org.apache.hudi.avro.model.DecimalWrapper")]
    Decimal { value: ByteBuf },
    #[serde(rename = "org.apache.hudi.avro.model.TimeMicrosWrapper")]
    TimeMicros { value: i64 },
    #[serde(rename = "org.apache.hudi.avro.model.TimestampMicrosWrapper")]
    TimestampMicros { value: i64 },
    #[serde(rename = "org.apache.hudi.avro.model.LocalDateWrapper")]
    LocalDate { value: i32 },
    #[serde(rename = "org.apache.hudi.avro.model.ArrayWrapper")]
    Array {
        #[serde(borrow, rename = "wrappedValues")]
        values: Option<Vec<Option<Wrapper<'a>>>>,
    },
}

/// Branches 0 to 11, which every use of the union shares. Decimals are plain bytes, to be read unscaled.
pub(crate) fn branches() -> Vec<Value> {
    let wrappers = [
        ("Boolean", boolean()),
        ("Int", int()),
        ("Long", long()),
        ("Float", "float".into()),
        ("Double", "double".into()),
        ("Bytes", "bytes".into()),
        ("String", string()),
        ("Date", int()),
        ("Decimal", "bytes".into()),
        ("TimeMicros", long()),
        ("TimestampMicros", long()),
    ];
    ["null".into()].into_iter().chain(wrappers.map(|(name, kind)| branch(name, kind))).collect()
}

/// The record `<name>Wrapper`.
pub(crate) fn branch(name: &str, kind: Value) -> Value {
    record(&format!("{name}Wrapper"), [("value", kind)])
}

/// `branches` as references, for a second use in one schema.
pub(crate) fn references(branches: &[Value]) -> Vec<Value> {
    branches.iter().map(|branch| branch.get("name").unwrap_or(branch).clone()).collect()
}

/// Reads big-endian two's complement.
pub(crate) fn unscaled_from_bytes(bytes: &[u8]) -> Result<i128> {
    let start = 16usize.checked_sub(bytes.len()).ok_or_else(|| Error::damaged("a decimal is wider than 16 bytes"))?;
    let mut wide = [if bytes.first().is_some_and(|byte| byte & 0x80 != 0) { 0xff } else { 0 }; 16];
    wide[start..].copy_from_slice(bytes);
    Ok(i128::from_be_bytes(wide))
}

/// The shortest big-endian two's complement.
pub(crate) fn unscaled_to_bytes(unscaled: i128) -> Vec<u8> {
    let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
    unscaled.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
}

/// `unscaled` at another scale, if that is exact and fits.
pub(crate) fn rescale(unscaled: i128, from: i8, to: i8) -> Option<i128> {
    let factor = 10i128.checked_pow(from.abs_diff(to).into())?;
    if to >= from { unscaled.checked_mul(factor) } else { (unscaled % factor == 0).then(|| unscaled / factor) }
}
