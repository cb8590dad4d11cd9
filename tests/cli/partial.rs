//! `drawstring write --partial`

use crate::support::Scratch;

fn with_people() -> Scratch {
    let scratch = Scratch::new();
    scratch.put("t --key id", "id,name,city 1,Ann,Oslo 2,Bo,Rome").succeeds();
    scratch
}

#[test]
fn it_changes_the_columns_of_the_header() {
    let scratch = with_people();
    scratch.put("t", "id,city 1,Lima").ends(2, &["write --partial"]);
    scratch.put("t --partial", "ID,city 1,Lima 2, 3,Bern").succeeds();
    assert_eq!(scratch.csv("t"), "1,Ann,Lima 2,Bo, 3,,Bern");
}

#[test]
fn rows_and_files_with_other_columns_are_refused() {
    let scratch = with_people();
    scratch.save("mixed.jsonl", "{\"id\":1,\"city\":\"Lima\"}\n{\"id\":2,\"name\":\"Cy\"}\n");
    scratch.run("write t mixed.jsonl --partial").ends(2, &["line 2 has column name"]);
    scratch.save("a.csv", "id,name,city\n1,Al,Lima\n");
    scratch.save("b.csv", "id,name\n2,Cy\n");
    scratch.run("write t a.csv b.csv --partial").ends(2, &["b.csv", "lacks column city"]);
    assert_eq!(scratch.csv("t"), "1,Ann,Oslo 2,Bo,Rome");
}

#[test]
fn a_schema_history_does_not_begin_over_logged_partial_updates() {
    let scratch = Scratch::new();
    scratch.feed("write t - --key id --ordering ts --type mor", "id,ts,item,shop\n1,1,pen,a\n").succeeds();
    scratch.feed("write t - --partial", "id,ts,item\n1,2,ink\n").succeeds();
    scratch.run("alter t --rename-column item=name").ends(2, &["partial updates", "drawstring compact"]);
    scratch.run("compact t").succeeds();
    scratch.run("alter t --rename-column item=name").succeeds();
    assert_eq!(scratch.run("read t --format csv").text().trim(), "id,ts,name,shop\n1,2,ink,a");
}
