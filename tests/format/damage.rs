//! Damaged bytes give an error that names the cause, in time and memory that follow the input's size.

use drawstring::format::hfile::{Codec, HFile};
use drawstring::format::log::{self, Block, BlockKind, Header};
use drawstring::format::payload::{CleanerPlan, CommitMetadata, Payload};
use drawstring::format::schema::{arrow_to_avro, avro_to_arrow};
use drawstring::{ErrorKind, Result, inspect};

use crate::samples;

#[track_caller]
fn assert_refused<T>(result: Result<T>, cause: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(cause), "{message}");
}

fn record_of(kind: &str) -> String {
    format!(r#"{{"type":"record","name":"r","fields":[{{"name":"f","type":{kind}}}]}}"#)
}

#[test]
fn a_torn_block_of_any_length_spares_the_blocks_after_it() {
    let block = samples::delete_block();
    let whole = samples::log_file(std::slice::from_ref(&block));
    for torn in 1..whole.len() {
        let entries: Vec<_> = log::scan([&whole, &whole[..torn], &whole].concat().into()).collect();
        let spans: Vec<_> = entries.iter().map(|entry| (entry.offset, entry.block.as_ref().ok())).collect();
        assert_eq!(spans, [(0, Some(&block)), (whole.len(), None), (whole.len() + torn, Some(&block))]);
    }
}

#[test]
fn every_truncated_payload_is_an_error_naming_the_file() {
    for (name, file) in samples::timeline_files() {
        for length in (1..file.len()).rev().take(60).chain([1, 4, 200]) {
            let error = inspect(&name, file[..length].to_vec().into()).unwrap_err();
            assert!(error.kind() == ErrorKind::Damaged && error.to_string().starts_with(&name), "{error}");
        }
    }
    assert_refused(CommitMetadata::decode(b""), "empty");
}

#[test]
fn a_payload_of_another_kind_is_not_read_as_an_empty_one() {
    assert_refused(CleanerPlan::decode(&samples::commit().encode().unwrap()), "HoodieCommitMetadata");
}

#[test]
fn counts_beyond_the_input_are_refused() {
    let block = |kind, avro: &str, content: &[u8]| Block {
        kind,
        header: Header::new("1", avro),
        content: content.to_vec().into(),
    };
    assert_refused(
        block(BlockKind::Avro, samples::KEY_SCHEMA, b"\0\0\0\x03\x7f\xff\xff\xff").records(None, 1),
        "cannot fit",
    );
    assert_refused(
        block(BlockKind::Delete, "", b"\0\0\0\x03\0\0\0\x05\xfe\xff\xff\xff\x0f").deletes(),
        "sequence size",
    );
    assert_refused(log::decode_positions(&log::encode_positions(0..100_000), 2), "100000 for 2 records");
}

#[test]
fn kryo_deletes_are_refused_by_name() {
    let block = Block { content: b"\0\0\0\x02\0\0\0\0"[..].into(), ..samples::delete_block() };
    assert_eq!(block.deletes().unwrap_err().kind(), ErrorKind::Unsupported);
    assert_refused(block.deletes(), "Kryo");
}

#[test]
fn schemas_that_would_multiply_the_input_are_refused() {
    assert_refused(avro_to_arrow(&record_of(r#"{"type":"array","items":"null"}"#)), "take no bytes");
    assert_refused(avro_to_arrow(&record_of(r#"["null","r"]"#)), "contains itself");
    assert_refused(avro_to_arrow(&record_of(r#"{"type":"fixed","name":"f","size":2000000000}"#)), "fixed's size");
    let deep = (0..30).fold(r#""int""#.to_owned(), |inner, _| format!(r#"{{"type":"array","items":{inner}}}"#));
    assert_refused(avro_to_arrow(&record_of(&deep)), "nested more than 24");
    let doubling = (1..20).fold(r#"{"type":"fixed","name":"t0","size":1}"#.to_owned(), |inner, level| {
        let fields = format!(r#"{{"name":"a","type":{inner}}},{{"name":"b","type":"t{}"}}"#, level - 1);
        format!(r#"{{"type":"record","name":"t{level}","fields":[{fields}]}}"#)
    });
    assert_refused(avro_to_arrow(&doubling), "expand too far");
}

#[test]
fn columns_that_hudi_cannot_store_are_named() {
    use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
    let one = |name: &str, kind| arrow_to_avro(&Schema::new(vec![Field::new(name, kind, true)]), "t");
    assert_refused(one("unit price", DataType::Int32), "\"unit price\"");
    assert_refused(one("wait", DataType::Duration(TimeUnit::Second)), "column wait");
    assert_refused(avro_to_arrow(&record_of(r#"["int","string"]"#)), "column f");
}

#[test]
fn a_changed_byte_in_an_hfile_block_fails_its_checksum() {
    let mut file = samples::hfile(Codec::None).to_vec();
    file[45] ^= 1;
    let file = file.into();
    assert_refused(HFile::open(&file).unwrap().all_cells(&file), "offset 0: a block's checksum is wrong");
}
