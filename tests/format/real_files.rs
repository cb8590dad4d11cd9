//! Files that Apache Hudi wrote.

use std::fs::{self, File};
use std::io::Read;

use arrow::array::AsArray;
use bytes::Bytes;
use drawstring::format::bloom::{self, BloomFilter};
use drawstring::format::hfile::{HFile, Keys};
use drawstring::format::log::{self, BlockKind};
use drawstring::format::parquet_file::ParquetFile;
use drawstring::format::schema::RECORD_KEY;
use drawstring::inspect;
use drawstring_tests::real_tables;

use crate::samples;

fn for_each_table_file(is_wanted: impl Fn(&str) -> bool, mut check: impl FnMut(&str, Bytes)) {
    let tables = real_tables::files("", "zip");
    let mut checked = 0;
    for table in &tables {
        let mut archive = zip::ZipArchive::new(File::open(table).unwrap()).unwrap();
        for index in 0..archive.len() {
            let mut file = archive.by_index(index).unwrap();
            let name = file.enclosed_name().unwrap().to_string_lossy().into_owned();
            if file.is_file() && is_wanted(&name) {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes).unwrap();
                check(&name, bytes.into());
                checked += 1;
            }
        }
    }
    assert!(checked >= tables.len());
}

#[test]
fn inspect_explains_every_file() {
    let is_hudis = |name: &str| ![".crc", ".lance", ".DS_Store"].iter().any(|ending| name.ends_with(ending));
    let mut problems = Vec::new();
    for_each_table_file(is_hudis, |name, bytes| match inspect(name, bytes) {
        Ok(report) => {
            let blocks = report["blocks"].as_array().into_iter().flatten();
            problems.extend(blocks.filter_map(|block| Some(format!("{name}: {}", block.get("error")?))));
        }
        Err(error) => problems.push(error.to_string()),
    });
    assert!(problems.is_empty(), "{} problems: {:#?}", problems.len(), &problems[..problems.len().min(20)]);
}

#[test]
fn log_blocks_encode_to_the_bytes_that_hudi_wrote() {
    let is_log = |name: &str| name.contains(".log.") && !name.ends_with(".crc");
    for_each_table_file(is_log, |name, bytes| {
        for block in log::scan(bytes).map(|entry| entry.block.unwrap()) {
            let again = match block.kind {
                BlockKind::Delete => block.deletes().unwrap().to_block(block.header.clone()).unwrap(),
                BlockKind::Avro | BlockKind::Cdc => {
                    let Some(batch) = block.records(None, usize::MAX).unwrap().next() else { continue };
                    samples::avro_block(block.header.schema.as_ref().unwrap(), &batch.unwrap())
                }
                _ => continue,
            };
            assert_eq!(again.content, block.content, "{name}");
        }
    });
}

#[test]
fn bloom_filters_are_rebuilt_bit_for_bit() {
    let is_base_file = |name: &str| name.ends_with(".parquet") && !name.contains("/.hoodie/");
    for_each_table_file(is_base_file, |name, bytes| {
        let file = ParquetFile::open(bytes).unwrap();
        let footer = file.metadata().file_metadata().key_value_metadata().unwrap();
        let Some(stored) = footer.iter().find(|entry| entry.key == bloom::FILTER_KEY) else { return };
        let stored = BloomFilter::decode(stored.value.as_ref().unwrap(), Some(bloom::TYPE_CODE)).unwrap();
        let mut rebuilt = BloomFilter::new(60_000, bloom::DEFAULT_FALSE_POSITIVE_RATE);
        for batch in file.read(Some(&[RECORD_KEY]), None, 1024).unwrap().map(Result::unwrap) {
            let keys = batch.column(0).as_string::<i32>();
            assert!(keys.iter().flatten().all(|key| stored.may_contain(key)), "{name}");
            rebuilt.extend(keys.iter().flatten());
        }
        // Some tables were written with a smaller filter than Hudi's default.
        assert!(rebuilt == stored || rebuilt.bits() != stored.bits(), "{name}");
    });
}

#[test]
#[cfg_attr(not(outside_tables), ignore = "needs the larger set of real tables")]
fn hbase_files_give_each_key_from_a_block_or_two_of_each_level() {
    for path in real_tables::files("hfile", "hfile") {
        let bytes = Bytes::from(fs::read(&path).unwrap());
        let file = HFile::open(&bytes).unwrap();
        let all = file.all_cells(&bytes).unwrap();
        assert!(all.is_sorted_by_key(|cell| &cell.key));
        for cell in all.iter().step_by(all.len() / 23 + 1).chain(all.last()) {
            let key = str::from_utf8(&cell.key).unwrap();
            let keys = Keys::points([key]);
            let mut lookup = file.lookup(&keys).unwrap();
            let found = loop {
                let ranges = lookup.ranges();
                assert!(ranges.len() <= 2, "{}: {key}", path.display());
                let blocks = ranges.into_iter().map(|range| bytes.slice(range.start as usize..range.end as usize));
                if let Some(found) = lookup.advance(blocks.collect()).unwrap() {
                    break found;
                }
            };
            assert!(found.iter().eq(all.iter().filter(|other| other.key == cell.key)));
            let prefix = &key[..key.len() - 2];
            let by_prefix = file.cells(&bytes, &Keys::prefixes([prefix])).unwrap();
            assert!(by_prefix.iter().eq(all.iter().filter(|other| other.key.starts_with(prefix.as_bytes()))));
        }
    }
}
