//! `drawstring bootstrap`

use std::fs;

use crate::pandas::frame;
use crate::support::Scratch;

/// Saves CSV rows as the Parquet file `path`.
fn save_parquet(scratch: &Scratch, path: &str, rows: &str) {
    scratch.put("staging", rows).succeeds();
    scratch.save(path, &scratch.run("read staging --format parquet").succeeds().0.stdout);
    fs::remove_dir_all(scratch.path("staging")).unwrap();
}

fn with_source() -> Scratch {
    let scratch = Scratch::new();
    save_parquet(&scratch, "source/year=2024/city=New%20York/a.parquet", "id,name 1,Ann 2,Bo");
    save_parquet(&scratch, "source/year=2025/city=Oslo/b.parquet", "id,name 3,Cy");
    scratch.save("source/_SUCCESS", "");
    scratch
}

#[test]
fn the_table_has_the_rows_of_the_folder_and_takes_writes() {
    for (kind, version) in [("cow", 8), ("mor", 8), ("mor", 6), ("cow", 9)] {
        let scratch = with_source();
        let (source, line) = (scratch.data_files("source"), format!("bootstrap t source --key id --type {kind}"));
        assert_eq!(scratch.report(&format!("{line} --set hoodie.table.version={version}"))["inserted"], 3);
        assert_eq!(scratch.csv("t"), "1,Ann,2024,New York 2,Bo,2024,New York 3,Cy,2025,Oslo");
        let has_a_name =
            |file: &String| fs::read(scratch.path(&format!("t/{file}"))).unwrap().windows(3).any(|it| it == b"Ann");
        assert!(!scratch.data_files("t").iter().any(has_a_name));
        for id in 3..40 {
            scratch.put("t", &format!("id,name,year,city 3,v{id},2025,Oslo")).succeeds();
        }
        assert_eq!(scratch.csv("t"), "1,Ann,2024,New York 2,Bo,2024,New York 3,v39,2025,Oslo");
        scratch.run("check t").succeeds();
        scratch.run(&line).ends(2, &[]);
        assert_eq!(scratch.data_files("source"), source);
    }
}

fn assert_violation(scratch: &Scratch, part: &str) {
    let checked = scratch.run("check t").0;
    assert_eq!((checked.status.code(), String::from_utf8_lossy(&checked.stdout).contains(part)), (Some(1), true));
}

#[test]
fn a_source_that_was_saved_again_or_moved_is_damage() {
    for kind in ["cow", "mor"] {
        let scratch = Scratch::new();
        let save = |ids: [i64; 3]| scratch.save("source/a.parquet", frame(&[("id", &ids), ("n", &[5, 6, 7])], "[]"));
        save([1, 2, 3]);
        scratch.run(&format!("bootstrap t source --key id --type {kind}")).succeeds();
        assert!(scratch.report("describe t")["source"].as_str().unwrap().ends_with("source"));
        save([3, 2, 1]);
        scratch.run("write t --op delete --where n=7").ends(4, &["a.parquet has changed"]);
        scratch.put("t", "id,n 1,8").ends(4, &["a.parquet has changed"]);
        assert_violation(&scratch, "a.parquet has changed");
        fs::remove_file(scratch.path("source/a.parquet")).unwrap();
        assert_violation(&scratch, "a.parquet is gone");
    }
}

#[test]
fn folders_of_times_and_booleans_take_later_rows_as_people_spell_them() {
    let scratch = Scratch::new();
    save_parquet(&scratch, "source/day=2024-01-01%2000%3A00%3A00.000000/paid=true/a.parquet", "id,n 1,1");
    scratch.run("bootstrap t source --key id").succeeds();
    scratch.put("t", "id,n,day,paid 1,2,2024-01-01,True").succeeds();
    assert_eq!(scratch.csv("t --columns id,n"), "1,2");
}

#[test]
fn one_that_was_interrupted_takes_no_write_and_can_be_run_again() {
    let scratch = with_source();
    scratch.run("bootstrap t source --key id --set hoodie.metadata.enable=false").succeeds();
    // What a kill before the commit leaves: skeletons with their markers, and no instant.
    let skeletons: Vec<_> = scratch.data_files("t").into_iter().filter(|path| path.ends_with(".parquet")).collect();
    skeletons.iter().for_each(|path| scratch.save(&format!("t/.hoodie/.temp/00000000000001/{path}.marker.CREATE"), ""));
    fs::remove_dir_all(scratch.path("t/.hoodie/timeline")).unwrap();

    scratch.put("t", "id,name,year,city 4,Di,2025,Oslo").ends(2, &["run `drawstring bootstrap` again"]);
    scratch.run("bootstrap t source --key id").succeeds();
    assert_eq!(scratch.csv("t --columns id"), "1 2 3");
    assert!(skeletons.iter().all(|path| !scratch.data_files("t").contains(path)));
    scratch.run("check t").succeeds();
}

#[test]
fn a_folder_that_does_not_fit_leaves_no_table() {
    let scratch = with_source();
    save_parquet(&scratch, "flat/a.parquet", "id,city 1,Oslo ,Rome");
    scratch.run("bootstrap t flat --key id").ends(2, &["a.parquet", "id"]);
    scratch.run("bootstrap t flat --partition-by city").ends(2, &["a.parquet has rows of several partitions"]);
    scratch.run("bootstrap t nowhere").ends(2, &["no folder of Parquet files"]);
    scratch.run("bootstrap source/t source").ends(2, &["neither in the other"]);
    save_parquet(&scratch, "source/year=2025/c.parquet", "id,name 4,Di");
    scratch.run("bootstrap t source").ends(2, &["name different columns"]);
    assert!(!scratch.path("t").exists());
}
