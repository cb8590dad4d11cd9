//! JSON without a schema, which gets the types that it would get in a file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use drawstring::{Error, Result};
use drawstring_input::{Input, InputFormat, InputOptions, Target, find_sources};
use futures::TryStreamExt;
use futures::executor::block_on;

use super::{Item, Stop};
use crate::{invalid, unavailable};

const SOURCE_NAME: &str = "the messages";

/// Without a name, so that a kill leaves nothing behind.
#[cfg(target_os = "linux")]
fn scratch() -> io::Result<(File, impl AsRef<Path>)> {
    let file = tempfile::tempfile()?;
    let path = PathBuf::from(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file)));
    Ok((file, path))
}

#[cfg(not(target_os = "linux"))]
fn scratch() -> io::Result<(File, impl AsRef<Path>)> {
    tempfile::NamedTempFile::new().map(tempfile::NamedTempFile::into_parts)
}

/// One item a line. They are valid JSON, in which a line break can only be a space.
fn write_lines(file: &File, items: &[Item<'_>]) -> io::Result<()> {
    let mut file = BufWriter::with_capacity(1 << 16, file);
    for item in items {
        item.body.split(|byte| b"\r\n".contains(byte)).try_for_each(|part| file.write_all(part))?;
        file.write_all(b"\n")?;
    }
    file.flush()
}

/// The item whose line an error names, with the rest of the error.
fn blamed(error: &Error, items: usize) -> Option<(usize, String)> {
    let text = error.to_string();
    let rest = text.split_once(SOURCE_NAME)?.1.strip_prefix(": line ")?;
    let (line, reason) = rest.split_once([',', ':'])?;
    let place = line.parse::<usize>().ok()?.checked_sub(1).filter(|place| *place < items)?;
    Some((place, reason.trim_start().to_owned()))
}

/// One row for each item, in the `known` columns and any new ones.
pub fn rows(items: &[Item<'_>], known: Option<SchemaRef>, options: &InputOptions) -> Result<RecordBatch, Stop> {
    let scratch = scratch().and_then(|(file, path)| write_lines(&file, items).map(|()| (file, path)));
    let (_file, path) = scratch.map_err(|error| unavailable(error).context("a scratch file"))?;
    let options = InputOptions { input_format: Some(InputFormat::Jsonl), ..options.clone() };
    let mut sources = find_sources(&[PathBuf::from(path.as_ref())], &options)?;
    sources.iter_mut().for_each(|source| SOURCE_NAME.clone_into(&mut source.name));
    let stop = |error: Error| blamed(&error, items.len()).map_or(Stop::Failed(error), |it| Stop::Faults(vec![it]));
    let input = Input::survey(&sources, &options, &Target { schema: known, is_sample: true, ..Target::default() })
        .map_err(stop)?;
    if input.schema().fields().is_empty() {
        return Err(Stop::all(items, "it has no fields"));
    }
    let read = |input: &Input| block_on(input.stream().try_collect::<Vec<_>>());
    let first_error = match read(&input) {
        Ok(batches) => return Ok(concat_batches(input.schema(), &batches).map_err(invalid)?),
        Err(error) => error,
    };
    // A quarantine finds all misfits in one pass, but slows every row.
    let faults = Arc::new(Mutex::new(Vec::new()));
    let (found, count) = (faults.clone(), items.len());
    let guarded = input.quarantine(move |_, error| {
        found.lock().unwrap_or_else(PoisonError::into_inner).push(blamed(error, count).ok_or_else(|| error.clone())?);
        Ok(())
    });
    _ = read(&guarded);
    Stop::unless_none(std::mem::take(&mut *faults.lock().unwrap_or_else(PoisonError::into_inner)))?;
    Err(stop(first_error))
}
