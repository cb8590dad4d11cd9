//! The orders example of the README, and the write operations on it.

use serde_json::{Value, json};

use crate::support::{Scratch, column, text};

/// Writes both example files, and gives the two reports.
pub fn orders(flags: &str) -> (Scratch, Value, Value) {
    let scratch = Scratch::new();
    scratch.save("first.csv", include_str!("../../examples/orders/first.csv"));
    scratch.save("second.csv", include_str!("../../examples/orders/second.csv"));
    let first = scratch.report(&format!("write orders first.csv --key id {flags}"));
    let second = scratch.report("write orders second.csv");
    (scratch, first, second)
}

#[test]
fn every_query_has_its_answer_on_both_table_types() {
    let order = |id, item, price| json!({"id": id, "item": item, "price": price});
    let (pen, book, notebook) = (order(2, "pen", 3.5), order(1, "book", 45.8), order(3, "notebook", 12.0));
    for table_type in ["cow", "mor"] {
        let (scratch, first, second) = orders(&format!("--type {table_type}"));
        assert_eq!([&second["inserted"], &second["updated"], &second["deleted"]], [1, 1, 0]);
        assert_eq!(scratch.rows("orders"), json!([book, pen, notebook]));
        let commit_times = column(&scratch.rows("orders --meta"), "_hoodie_commit_time");
        assert_eq!(commit_times, json!([second["instant"], first["instant"], second["instant"]]));
        let as_of = scratch.rows(&format!("orders --as-of {}", text(&first["instant"])));
        assert_eq!(as_of, json!([order(1, "book", 39.9), pen]));
        assert_eq!(scratch.rows(&format!("orders --since {}", text(&first["completed"]))), json!([book, notebook]));
        assert_eq!(scratch.run("read orders --count").text(), "3\n");
        assert_eq!(scratch.rows("orders --columns item --where price>40"), json!([{"item": "book"}]));
        scratch.run("check orders").succeeds();
    }
}

#[test]
fn one_copy_on_write_file_group_holds_two_slices() {
    let (scratch, first, second) = orders("");
    let slices = scratch.report("files orders");
    assert_eq!(column(&slices, "base_time"), json!([first["instant"], second["instant"]]));
    assert_eq!(slices[0]["file_id"], slices[1]["file_id"]);
    assert_eq!(column(&scratch.report("files orders --current"), "base_time"), json!([second["instant"]]));
    assert_eq!(scratch.timeline("orders"), ["commit completed"; 2]);

    let base_file = scratch.report(&format!("inspect orders/{}", text(&slices[1]["base_file"])));
    assert_eq!(base_file["file_id"], slices[1]["file_id"]);
}

#[test]
fn a_write_ends_with_its_instant_and_counts() {
    let (scratch, ..) = orders("");
    let said = scratch.feed("write orders -", "id,item,price\n2,pen,4\n4,ink,9\n5,pad,2\n").text();
    let instant = scratch.report("timeline orders")[2]["requested"].clone();
    assert_eq!(said, format!("committed {}: 2 inserted, 1 updated, 0 deleted\n", text(&instant)));
}

#[test]
fn each_operation_has_its_effect() {
    let (scratch, ..) = orders("--partition-by item");
    let ids = || column(&scratch.rows("orders"), "id");
    scratch.feed("write orders - --op insert", "id,item,price\n4,pen,1\n").succeeds();
    scratch.feed("write orders - --op bulk-insert", "id,item,price\n5,ink,1\n6,ink,70\n").succeeds();
    assert_eq!(ids(), json!([1, 2, 3, 4, 5, 6]));
    scratch.feed("write orders - --op delete", "id,item\n1,book\n").succeeds();
    assert_eq!(scratch.report("write orders --op delete --where price>50")["deleted"], 1);
    assert_eq!(ids(), json!([2, 3, 4, 5]));
    scratch.feed("write orders - --op insert-overwrite", "id,item,price\n7,pen,1\n").succeeds();
    scratch.run("drop-partition orders ink --dry-run").succeeds();
    assert_eq!(ids(), json!([3, 5, 7]));
    scratch.run("drop-partition orders ink").succeeds();
    assert_eq!(ids(), json!([3, 7]));
    scratch.feed("write orders - --op insert-overwrite-table", "id,item,price\n8,pad,1\n").succeeds();
    assert_eq!(ids(), json!([8]));
}
