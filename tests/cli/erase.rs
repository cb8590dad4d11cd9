//! An erased value is in no byte of the table.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use parquet::file::reader::SerializedFileReader;

use crate::support::Scratch;

const SECRET: &str = "zz.secret";

/// A file's bytes, each gzip stream in them, and its rows if it is Parquet.
fn contents(path: &Path) -> Vec<Vec<u8>> {
    let bytes = fs::read(path).unwrap();
    let inflated = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"\x1f\x8b\x08")).map(|at| {
        let mut plain = Vec::new();
        _ = flate2::read::GzDecoder::new(&bytes[at..]).read_to_end(&mut plain);
        plain
    });
    let rows = SerializedFileReader::new(File::open(path).unwrap()).into_iter().flatten();
    let rows = rows.flat_map(|row| row.unwrap().into_columns()).map(|(_, value)| match value {
        parquet::record::Field::Bytes(bytes) => bytes.data().to_vec(),
        other => other.to_string().into_bytes(),
    });
    inflated.chain(rows).chain([bytes.clone()]).collect()
}

fn holders(folder: &Path) -> Vec<PathBuf> {
    let has_it = |bytes: &Vec<u8>| bytes.windows(SECRET.len()).any(|part| part == SECRET.as_bytes());
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = |path: PathBuf| match path.is_dir() {
        true => holders(&path),
        false => Vec::from_iter(contents(&path).iter().any(has_it).then_some(path)),
    };
    paths.flat_map(found).collect()
}

#[test]
fn no_file_holds_an_erased_key_or_value() {
    let indexed = "--set hoodie.table.cdc.enabled=true --set hoodie.index.type=RECORD_INDEX --partition-by p";
    let archiving =
        "--set hoodie.clean.commits.retained=1 --set hoodie.keep.min.commits=2 --set hoodie.keep.max.commits=3";
    for kind in ["cow", "mor"] {
        for settings in ["", indexed, "--set hoodie.table.version=6", archiving] {
            let scratch = Scratch::new();
            let rows = format!("id,p,v a,x,one {SECRET},x,{SECRET}1 b,y,two");
            scratch.put(&format!("t --key id --type {kind} {settings}"), &rows).succeeds();
            for version in 2..if settings == archiving { 7 } else { 3 } {
                scratch.put("t", &format!("id,p,v {SECRET},x,{SECRET}{version}")).succeeds();
            }
            assert!(holders(&scratch.path("t")).len() > 1);
            let report = scratch.run_with("erase t --json --where", &[&format!("id = '{SECRET}'")]).json();
            assert_eq!(report["rows"], 1);
            assert_eq!(holders(&scratch.path("t")), Vec::<PathBuf>::new(), "{kind} {settings}");
            assert_eq!(scratch.csv("t"), "a,x,one b,y,two");
            scratch.run("check t").succeeds();
        }
    }
}

#[test]
fn it_names_what_stands_in_the_way() {
    let scratch = Scratch::new();
    scratch.put("t --key id --partition-by p", "id,p 1,x 2,y").succeeds();
    let saved = scratch.report("savepoint t create")[0]["instant"].as_str().unwrap().to_owned();
    scratch.run("erase t --where id=1").ends(2, &["savepoint", &saved]);
    assert_eq!(scratch.csv("t"), "1,x 2,y");
    scratch.run(&format!("savepoint t delete {saved}")).succeeds();
    scratch.run("erase t --where id=1").ends(1, &[]);
    assert_eq!(scratch.csv("t"), "2,y");
}

#[test]
fn a_dropped_column_and_an_earlier_delete_are_not_overlooked() {
    for kind in ["cow", "mor"] {
        let scratch = Scratch::new();
        scratch
            .put(&format!("t --key id --partition-by p --type {kind}"), &format!("id,p,v 1,x,{SECRET} 2,y,b"))
            .succeeds();
        scratch.run("alter t --drop-column v").succeeds();
        scratch.run("erase t --where id=9").succeeds();
        assert_eq!(holders(&scratch.path("t")), Vec::<PathBuf>::new());
        scratch.run("write t --op delete --where id=2").succeeds();
        scratch.run("erase t --where id=2").ends(1, &[]);
        assert_eq!(scratch.csv("t"), "1,x");
    }
}
