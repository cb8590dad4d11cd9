//! Finds the input files, and tells their format and encoding.

use std::fs::{self, File};
use std::io::{self, BufReader, Cursor, IsTerminal, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use percent_encoding::percent_decode_str;

use super::options::{InputFormat, InputOptions};
use crate::{Error, Result, invalid};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const HEAD_BYTES: u64 = 512;
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// UTF-8, as far as the file keeps its promise.
pub type Text = BufReader<Box<dyn Read + Send>>;

#[derive(Clone, Debug)]
enum Content {
    Path(PathBuf),
    /// A copy of a pipe, which can be read only once while inference needs two passes.
    Spooled(Arc<File>),
}

/// One input file.
#[derive(Clone, Debug)]
pub struct Source {
    /// What messages call it.
    pub name: String,
    pub format: InputFormat,
    /// Columns that folders like `year=2024` give to all of its rows.
    pub folder_values: Vec<(String, String)>,
    content: Content,
    encoding: Option<&'static Encoding>,
}

pub fn unreadable(error: impl std::fmt::Display) -> Error {
    invalid(format!("cannot be read: {error}"))
}

/// Resolves the command's arguments into files: `-` is stdin, and a folder is all that is in it.
pub fn find_sources(paths: &[PathBuf], options: &InputOptions) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths {
        let name = path.display().to_string();
        let in_path = |error| unreadable(error).context(&name);
        if name == "-" {
            if io::stdin().is_terminal() {
                log::warn!("reading rows from the terminal; end them with Ctrl-D");
            }
            sources.push(Source::new("stdin", spool(io::stdin().lock())?, options)?);
        } else if fs::metadata(path).map_err(in_path)?.is_dir() {
            let entries = entries_of(path, options, true)?;
            if entries.is_empty() {
                return Err(invalid(format!("{name}: the folder holds no CSV, TSV, JSON, Parquet or Arrow file")));
            }
            sources.extend(entries.iter().map(|entry| entry.source(options)).collect::<Result<Vec<_>>>()?);
        } else if path.is_file() {
            sources.push(Source::new(&name, Content::Path(path.clone()), options)?);
        } else {
            sources.push(Source::new(&name, spool(File::open(path).map_err(in_path)?)?, options)?);
        }
    }
    Ok(sources)
}

fn spool(mut pipe: impl Read) -> Result<Content> {
    let copy = tempfile::tempfile().and_then(|mut file| io::copy(&mut pipe, &mut file).map(|_| file));
    Ok(Content::Spooled(Arc::new(
        copy.map_err(|error| Error::new(drawstring::ErrorKind::Storage, error).context("copying piped input to disk"))?,
    )))
}

/// A file in a folder, not opened yet.
#[derive(Clone)]
pub struct Entry {
    pub path: PathBuf,
    folder_values: Vec<(String, String)>,
}

impl Entry {
    pub fn source(&self, options: &InputOptions) -> Result<Source> {
        let source = Source::new(&self.path.display().to_string(), Content::Path(self.path.clone()), options)?;
        Ok(Source { folder_values: self.folder_values.clone(), ..source })
    }
}

/// The input files at any depth, in order of path. With `warns` it says which others it leaves out.
pub fn entries_of(folder: &Path, options: &InputOptions, warns: bool) -> Result<Vec<Entry>> {
    walk(folder, &[], options, warns)
}

fn walk(folder: &Path, values: &[(String, String)], options: &InputOptions, warns: bool) -> Result<Vec<Entry>> {
    if folder.join(".hoodie").exists() {
        let advice = "is a Hudi table, whose files include old versions; export it with `drawstring read --output`";
        return Err(invalid(format!("{} {advice}", folder.display())));
    }
    let has_iceberg_metadata = fs::read_dir(folder.join("metadata")).is_ok_and(|mut files| {
        files.any(|file| file.is_ok_and(|it| it.path().to_string_lossy().ends_with(".metadata.json")))
    });
    let formats = [("a Delta", folder.join("_delta_log").exists()), ("an Iceberg", has_iceberg_metadata)];
    if let Some((format, _)) = formats.iter().find(|(_, is_found)| *is_found) {
        let advice = "table, whose files include deleted rows; export its rows to Parquet first";
        return Err(invalid(format!("{} is {format} {advice}", folder.display())));
    }
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| unreadable(error).context(folder.display()))?;
    paths.sort_by_cached_key(|path| (!is_full_load(path), path.clone()));
    let mut found = Vec::new();
    for path in paths {
        let (name, file_name) = (path.display().to_string(), path.file_name().unwrap_or_default().to_string_lossy());
        // Hidden files, Spark's `_SUCCESS` and `_temporary`, and the lock files of spreadsheets.
        if file_name.starts_with(['.', '~']) || file_name.starts_with('_') && !file_name.contains(['=', '.']) {
            continue;
        }
        if path.is_dir() && !path.is_symlink() {
            let values: Vec<_> = values.iter().cloned().chain(folder_value(&file_name)).collect();
            found.extend(walk(&path, &values, options, warns)?);
        } else if path.is_file() && (options.input_format.is_some() || format_by_extension(&name).is_some()) {
            found.push(Entry { path, folder_values: values.to_vec() });
        } else if warns {
            log::warn!("{name}: left out, as it is not a file with a known extension (see --input-format)");
        }
    }
    Ok(found)
}

/// AWS DMS names its full load `LOAD00000001.parquet`, and the changes after it by their time.
fn is_full_load(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let number = name.strip_prefix("LOAD").and_then(|rest| rest.split('.').next());
    number.is_some_and(|number| number.len() == 8 && number.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

fn folder_value(folder: &str) -> Option<(String, String)> {
    let (name, value) = folder.split_once('=')?;
    let value = if value == NULL_FOLDER { "".into() } else { percent_decode_str(value).decode_utf8_lossy() };
    Some((name.to_owned(), value.into_owned()))
}

fn format_by_extension(name: &str) -> Option<InputFormat> {
    let name = name.to_ascii_lowercase();
    Some(match name.trim_end_matches(".gz").rsplit_once('.')?.1 {
        "csv" => InputFormat::Csv,
        "tsv" | "tab" => InputFormat::Tsv,
        "json" => InputFormat::Json,
        "jsonl" | "ndjson" => InputFormat::Jsonl,
        "parquet" | "pq" => InputFormat::Parquet,
        "arrow" | "arrows" | "feather" | "ipc" => InputFormat::Arrow,
        _ => return None,
    })
}

fn head(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(HEAD_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

impl Source {
    fn new(name: &str, content: Content, options: &InputOptions) -> Result<Self> {
        let (format, encoding) = (InputFormat::Csv, options.encoding);
        let mut source = Self { name: name.to_owned(), format, folder_values: Vec::new(), content, encoding };
        source.format = match options.input_format {
            Some(format) => format,
            None => source.detect_format().map_err(|failure| failure.context(name))?,
        };
        Ok(source)
    }

    fn detect_format(&self) -> Result<InputFormat> {
        let refuse = |kind, advice| Err(invalid(format!("this is {kind}; {advice}")));
        match head(self.open()?)?.as_slice() {
            [b'P', b'A', b'R', b'1', 0x15, ..] => return Ok(InputFormat::Parquet),
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => {
                return Ok(InputFormat::Arrow);
            }
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                return refuse("a workbook or a ZIP archive", "save the sheet as CSV, or unpack the archive");
            }
            [0x28, 0xb5, 0x2f, 0xfd, ..]
            | [0xfd, b'7', b'z', b'X', b'Z', ..]
            | [b'B', b'Z', b'h', _, b'1', b'A', ..] => {
                return refuse("compressed other than with gzip", "unpack it into a pipe, and give - as the input");
            }
            [b'O', b'b', b'j', 1, ..] => return refuse("an Avro file", "convert it to Parquet or JSON Lines"),
            _ => {}
        }
        let text = head(self.open_text()?)?;
        let mut visible = text.iter().filter(|byte| !byte.is_ascii_whitespace());
        let is_json = matches!((visible.next(), visible.next()), (Some(b'{' | b'['), Some(b'"' | b'{' | b'}' | b']')));
        Ok(if is_json { InputFormat::Json } else { format_by_extension(&self.name).unwrap_or(InputFormat::Csv) })
    }

    /// The bytes from their start. Readers of one source take turns, as they may share a position.
    pub fn open(&self) -> Result<File> {
        match &self.content {
            Content::Path(path) => File::open(path),
            Content::Spooled(file) => file.try_clone().and_then(|mut file| file.rewind().map(|()| file)),
        }
        .map_err(unreadable)
    }

    /// The text from its start: unpacked, transcoded, and without a byte-order mark.
    pub fn open_text(&self) -> Result<Text> {
        let is_packed = head(self.open()?)?.starts_with(GZIP_MAGIC);
        let mut bytes: Box<dyn Read + Send> =
            if is_packed { Box::new(MultiGzDecoder::new(self.open()?)) } else { Box::new(self.open()?) };
        let start = head(&mut bytes)?;
        let encoding = match start.as_slice() {
            [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
                return Err(invalid("this is UTF-32; save it as UTF-8 or UTF-16"));
            }
            _ if Encoding::for_bom(&start).is_some() => None,
            _ if self.encoding.is_some() => self.encoding,
            [1..=0xff, 0, 1..=0xff, 0, ..] => Some(UTF_16LE),
            [0, 1..=0xff, 0, 1..=0xff, ..] => Some(UTF_16BE),
            _ => None,
        };
        // UTF-8 passes through untouched, so that the parsers can name the line of an invalid byte.
        let decoder = DecodeReaderBytesBuilder::new()
            .encoding(encoding.filter(|&encoding| encoding != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(Cursor::new(start).chain(bytes));
        Ok(BufReader::with_capacity(64 << 10, Box::new(decoder)))
    }
}

pub fn not_utf8(line: u64) -> Error {
    let advice = "name its encoding, for example --encoding windows-1252";
    invalid(format!("line {line}: the text is not UTF-8; {advice}"))
}
