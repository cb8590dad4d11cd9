//! The names of base files and logs.

use std::fmt;

use super::{InstantTime, is_digits};

/// The file that makes a folder a partition. Some tables add the base format's extension.
pub const PARTITION_METADATA: &str = ".hoodie_partition_metadata";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BaseFormat {
    Parquet,
    HFile,
    Orc,
    Lance,
}

impl BaseFormat {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::HFile => "hfile",
            Self::Orc => "orc",
            Self::Lance => "lance",
        }
    }

    /// Reads an extension, or the value of `hoodie.table.base.file.format`.
    pub fn parse(name: &str) -> Option<Self> {
        [Self::Parquet, Self::HFile, Self::Orc, Self::Lance]
            .into_iter()
            .find(|format| format.extension().eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Base(BaseFormat),
    Log {
        version: u32,
    },
    /// Change records beside a rewritten base file. Never merged as data.
    Cdc {
        version: u32,
    },
}

/// What a new log's name says of its place in its file group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogPlace {
    /// The base time of its slice, in table version 6.
    pub slice: Option<InstantTime>,
    pub version: u32,
}

/// V2: a write token that says which instant wrote the file. Hudi wants three numbers, and takes any.
pub fn dated_token(time: InstantTime, rest: &str) -> String {
    let (date, clock) = time.split_at_checked(8).unwrap_or((&time, "0"));
    format!("{date}-{clock}-{rest}")
}

/// The inverse of [`dated_token`]. No engine has the ten million tasks that it takes to write such a token by chance.
pub fn token_date(token: &str) -> Option<(InstantTime, &str)> {
    let (date, rest) = token.split_once('-').filter(|(date, _)| date.len() == 8)?;
    let (clock, rest) = rest.split_once('-')?;
    Some((InstantTime::parse(&format!("{date}{clock}")).filter(|time| time.wall_ms().is_some())?, rest))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileName {
    pub file_id: String,
    /// The instant that wrote the file; for a log that Hudi wrote in table version 6, the base time of its slice.
    pub time: InstantTime,
    /// For a log that Drawstring wrote in that version, the base time of its slice. Its write token then gives `time`.
    pub slice: Option<InstantTime>,
    /// Tells apart the tasks and attempts of one instant. Very old logs have none.
    pub write_token: String,
    pub kind: FileKind,
}

impl FileName {
    /// `None` for a file that holds no data.
    pub fn parse(name: &str) -> Option<Self> {
        let (file_id, time, write_token, kind) = match name.strip_prefix('.') {
            Some(log) => {
                let (head, tail) = log.rsplit_once(".log.")?;
                let (file_id, time) = head.rsplit_once('_')?;
                let change_records = tail.strip_suffix(".cdc");
                let tail = change_records.unwrap_or(tail);
                let (version, token) = match tail.split_once('_') {
                    Some((version, token)) => (version, Some(token).filter(|token| is_token(token))?),
                    None => (tail, ""),
                };
                let version = Some(version).filter(|digits| is_digits(digits))?.parse().ok()?;
                let kind = if change_records.is_some() { FileKind::Cdc { version } } else { FileKind::Log { version } };
                (file_id, time, token, kind)
            }
            None => {
                let (stem, extension) = name.rsplit_once('.')?;
                let (head, time) = stem.rsplit_once('_')?;
                let (file_id, token) = head.rsplit_once('_').filter(|(_, token)| is_token(token))?;
                let format = BaseFormat::parse(extension).filter(|format| format.extension() == extension)?;
                (file_id, time, token, FileKind::Base(format))
            }
        };
        let time = InstantTime::parse(time).filter(|_| !file_id.is_empty())?;
        let writer = token_date(write_token).filter(|_| matches!(kind, FileKind::Log { .. }));
        let (time, slice) = writer.map_or((time, None), |(writer, _)| (writer, Some(time)));
        Some(Self { file_id: file_id.to_owned(), time, slice, write_token: write_token.to_owned(), kind })
    }

    /// The time that Hudi reads in the name.
    pub fn slice_time(&self) -> InstantTime {
        self.slice.unwrap_or(self.time)
    }

    /// The same for the last part of a path.
    pub fn in_path(path: &str) -> Option<Self> {
        Self::parse(split_path(path).1)
    }

    pub fn is_base(&self) -> bool {
        matches!(self.kind, FileKind::Base(_))
    }
}

fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { file_id, write_token, kind, .. }, time) = (self, self.slice_time());
        let separator = if write_token.is_empty() { "" } else { "_" };
        match kind {
            FileKind::Base(format) => write!(f, "{file_id}_{write_token}_{time}.{}", format.extension()),
            FileKind::Log { version } => write!(f, ".{file_id}_{time}.log.{version}{separator}{write_token}"),
            FileKind::Cdc { version } => write!(f, ".{file_id}_{time}.log.{version}{separator}{write_token}.cdc"),
        }
    }
}

/// Splits a relative path into its partition and its file name.
pub fn split_path(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Follows the eight digits of a bucket in the ids that non-blocking control gives, which every writer must arrive at.
pub const FIXED_BUCKET_PART: &str = "-0000-0000-0000-000000000000";

pub fn is_fixed_bucket_id(file_id: &str) -> bool {
    file_id.get(8..).is_some_and(|rest| rest.starts_with(FIXED_BUCKET_PART))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_survive_a_round_trip() {
        for (name, kind) in [
            ("a-0_1-2-3_20240102030405006.parquet", FileKind::Base(BaseFormat::Parquet)),
            (".a-0_20240102030405006.log.12_1-2-3", FileKind::Log { version: 12 }),
            (".a-0_20240102030405006.log.1", FileKind::Log { version: 1 }),
            (".a-0_20240102030405006.log.1_1-2-3.cdc", FileKind::Cdc { version: 1 }),
        ] {
            let parsed = FileName::parse(name).unwrap();
            assert_eq!(
                (parsed.file_id.as_str(), parsed.time.as_str(), parsed.kind),
                ("a-0", "20240102030405006", kind)
            );
            assert_eq!(parsed.to_string(), name);
        }
    }

    #[test]
    fn a_dated_token_names_the_writer_of_a_log() {
        let (slice, writer) = (InstantTime::of("20240102030405006"), InstantTime::of("20240102030405007"));
        let name = format!(".a-0_{slice}.log.2_{}", dated_token(writer, "42"));
        let parsed = FileName::parse(&name).unwrap();
        assert_eq!((parsed.time, parsed.slice, parsed.to_string()), (writer, Some(slice), name));
    }

    #[test]
    fn lookalikes_are_not_data() {
        for name in
            ["..a_1.log.1_0-0-0.crc", ".a_0-0-0_1.parquet.crc", PARTITION_METADATA, "part-0.parquet", "_SUCCESS"]
        {
            assert_eq!(FileName::parse(name), None, "{name}");
        }
    }
}
