//! The saved fuzz corpus: seeds that we write, and inputs that once broke a decoder.

use std::fs;
use std::path::{Path, PathBuf};

use drawstring::format::hfile::Codec;
use drawstring::format::history::{Manifest, ManifestEntry};
use drawstring::format::log::{self, Block};
use drawstring::format::properties::{self, PartitionMetadata};
use drawstring::fuzzing::TARGETS;

use crate::samples;

fn folder(target: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/corpus").join(target)
}

/// Turns off the checksums, which would stop a mutated block before its content is read.
fn without_checksums(hfile: &[u8]) -> Vec<u8> {
    let mut file = hfile.to_vec();
    for (offset, magic) in hfile.windows(8).enumerate() {
        if [b"DATABLK*", b"METABLKc", b"IDXROOT2", b"FILEINF2"].iter().any(|known| magic == *known) {
            file[offset + 24] = 0;
        }
    }
    file
}

/// Inputs for a target, by name.
pub fn seeds(target: &str) -> Vec<(String, Vec<u8>)> {
    let (avro, batch) = samples::all_types();
    let data = samples::avro_block(&avro, &batch);
    let unframed = |kind: u8, block: Block| {
        [&[kind], block.header.schema.unwrap().as_bytes(), &[0], &without_checksums(&block.content)].concat()
    };
    let seeds: Vec<(&str, Vec<u8>)> = match target {
        "bloom_filter" => {
            let text = samples::bloom_filter().encode();
            let simple = [&(-1i32).to_be_bytes()[..], &[0, 0, 0, 3, 1, 0, 0, 0, 16, 0x55, 0xaa]].concat();
            vec![("dynamic", text.into()), ("simple", simple)]
        }
        "file_names" => vec![
            ("base", "a-0_1-2-3_20240102030405006.parquet".into()),
            ("cdc", ".a-0_20240102030405006.log.1_1-2-3.cdc".into()),
            ("completed", "20240102030405006_20240102030405007.deltacommit".into()),
            ("history", "1_2_0.parquet".into()),
            ("pending", "20240102030405006.compaction.requested".into()),
            ("time", samples::TIME.into()),
        ],
        "filter" => vec![
            ("numbers", "a AND b IN (1, 2.5) OR NOT (c BETWEEN -1e9 AND 7) OR f <> '0.1' OR d < e".into()),
            ("others", "g < '2024-03-05' AND h >= '2024-03-05 06:07:08+01:00' OR `i` LIKE 'it''s%' OR j = 'ff'".into()),
        ],
        "hfile" => vec![
            ("gzip", without_checksums(&samples::hfile(Codec::Gzip))),
            ("plain", without_checksums(&samples::hfile(Codec::None))),
        ],
        "history" => {
            let files = vec![ManifestEntry { file_name: "1_2_0.parquet".into(), file_len: 9 }];
            vec![("manifest", Manifest { files }.encode()), ("rows", samples::history_file().into())]
        }
        "log_content" => vec![
            ("avro", unframed(1, data)),
            ("deletes", unframed(0, samples::delete_block())),
            ("hfile", unframed(3, samples::hfile_block())),
            ("parquet", unframed(2, samples::parquet_block())),
            ("positions", [b"\0", log::encode_positions([2, 3]).as_bytes(), b"\0.."].concat()),
        ],
        "log_file" => vec![("two-blocks", samples::log_file(&[data, samples::delete_block()]).into())],
        "properties" => vec![
            ("partition", PartitionMetadata::new(samples::TIME, "a/b").encode()),
            ("table", properties::write(&[("hoodie.table.name".into(), " a:é\n😀".into())].into())),
        ],
        "timeline" => {
            let json = [
                ("json", serde_json::to_vec(&samples::commit()).unwrap()),
                ("schemas", samples::SCHEMA_HISTORY.into()),
            ];
            // With another sync marker a file is not known as ours, so its schema gets parsed too.
            let foreign = samples::timeline_files().into_iter().map(|(name, mut file)| {
                for offset in 0..file.len() {
                    if file[offset..].starts_with(b"Drawstring") {
                        file[offset] = b'd';
                    }
                }
                (name, file)
            });
            return foreign.chain(json.map(|(name, file)| (name.to_owned(), file))).collect();
        }
        other => panic!("no seeds for {other}"),
    };
    seeds.into_iter().map(|(name, bytes)| (name.to_owned(), bytes)).collect()
}

/// Set `DRAWSTRING_WRITE_SEEDS` to save the seeds afresh.
#[test]
fn the_saved_corpus_replays() {
    for (name, target) in TARGETS {
        if std::env::var_os("DRAWSTRING_WRITE_SEEDS").is_some() {
            fs::create_dir_all(folder(name)).unwrap();
            for (seed, bytes) in seeds(name) {
                fs::write(folder(name).join(format!("seed-{seed}")), bytes).unwrap();
            }
        }
        let mut replayed = 0;
        for entry in fs::read_dir(folder(name)).unwrap() {
            let path = entry.unwrap().path();
            println!("{}", path.display());
            target(&fs::read(path).unwrap());
            replayed += 1;
        }
        assert!(replayed >= seeds(name).len(), "{name} lacks seeds");
    }
}

#[test]
fn no_cut_or_changed_byte_in_a_seed_panics() {
    let mut random = fastrand::Rng::with_seed(4);
    for (name, target) in TARGETS {
        for (_, seed) in seeds(name) {
            for _ in 0..40 {
                let mut changed = seed.clone();
                changed[random.usize(..seed.len())] = random.u8(..);
                target(&changed);
                target(&seed[..random.usize(..seed.len())]);
            }
        }
    }
}
