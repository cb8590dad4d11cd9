//! `UPDATE`, `DELETE`, `MERGE INTO` and `INSERT … PARTITION`, on both table types.

use drawstring::{ErrorKind, Options, Table, TableSpec, TableType};
use drawstring_sql::Session;
use tempfile::TempDir;

use crate::{ORDERS, lines, run};

const TYPES: [TableType; 2] = [TableType::CopyOnWrite, TableType::MergeOnRead];
const FIRST_ROWS: &str = "(1, 'a', 10), (2, 'a', 20), (3, 'b', 30), (4, 'b', NULL)";
const UNCHANGED: &str = "1 a 10.0, 2 a 20.0, 3 b 30.0, 4 b null";

/// A table that the session calls both `t` and `same`.
struct Fixture {
    folder: TempDir,
    table: Table,
    session: Session,
}

impl Fixture {
    async fn new(spec: TableSpec, options: Options, rows: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let table = Table::create(folder.path().to_str().unwrap(), &spec, options).await.unwrap();
        let session = Session::new().table("t", table.clone()).table("same", table.clone());
        run(&session, &format!("INSERT INTO t VALUES {rows}")).await.unwrap();
        Self { folder, table, session }
    }

    async fn orders(kind: TableType) -> Self {
        Self::new(spec(kind).key(["id"]), Options::new(), FIRST_ROWS).await
    }

    async fn run(&self, sql: &str) -> String {
        run(&self.session, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}")).join(", ")
    }

    /// The statement gives `counts` and leaves `rows`, in at most one commit.
    async fn check(&self, sql: &str, counts: &str, rows: &str) {
        let before = self.table.timeline().await.unwrap().len();
        let found = [self.run(sql).await, self.run("SELECT * FROM t").await];
        assert_eq!(found, [counts, rows], "{sql} on {:?}", self.table.table_type());
        assert!(self.table.timeline().await.unwrap().len() <= before + 1, "{sql}");
    }

    async fn refuses(&self, sql: &str, words: &str) {
        let before = self.run("SELECT * FROM t").await;
        let error = run(&self.session, sql).await.expect_err(sql);
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words), "{sql}: {error}");
        assert_eq!(self.run("SELECT * FROM t").await, before, "{sql}");
    }
}

fn spec(kind: TableType) -> TableSpec {
    TableSpec::new("orders").table_type(kind).partition_by(["shop"]).avro_schema(ORDERS)
}

/// Each statement starts from the first rows.
async fn check_each(cases: &[(&str, &str, &str)]) {
    for kind in TYPES {
        for (sql, counts, rows) in cases {
            Fixture::orders(kind).await.check(sql, counts, rows).await;
        }
    }
}

#[tokio::test]
async fn an_update_changes_the_rows_for_which_its_condition_is_true() {
    check_each(&[
        ("UPDATE t SET price = price * 2 WHERE price > 10", "2", "1 a 10.0, 2 a 40.0, 3 b 60.0, 4 b null"),
        ("UPDATE T o SET o.Price = coalesce(o.price, id)", "4", "1 a 10.0, 2 a 20.0, 3 b 30.0, 4 b 4.0"),
        (
            "UPDATE t SET price = NULL WHERE upper(shop) = 'A' AND id % 2 = 0",
            "1",
            "1 a 10.0, 2 a null, 3 b 30.0, 4 b null",
        ),
        ("UPDATE t SET price = 6 / (id - 1) WHERE id IN (3, 4)", "2", "1 a 10.0, 2 a 20.0, 3 b 3.0, 4 b 2.0"),
        (
            "UPDATE t SET price = (SELECT max(price) FROM t) WHERE price IS NULL",
            "1",
            "1 a 10.0, 2 a 20.0, 3 b 30.0, 4 b 30.0",
        ),
        ("UPDATE t SET price = 0 WHERE id = 9", "0", UNCHANGED),
        ("UPDATE t SET price = 0 WHERE NULL", "0", UNCHANGED),
    ])
    .await;
}

#[tokio::test]
async fn a_delete_removes_the_rows_for_which_its_condition_is_true() {
    check_each(&[
        ("DELETE FROM t WHERE NOT price < 20", "2", "1 a 10.0, 4 b null"),
        ("DELETE FROM t AS o WHERE o.shop = 'b' AND id + 1 = 4", "1", "1 a 10.0, 2 a 20.0, 4 b null"),
        ("DELETE FROM t WHERE id IN (SELECT min(id) FROM t GROUP BY shop)", "2", "2 a 20.0, 4 b null"),
        ("DELETE FROM t WHERE price NOT IN (SELECT price FROM t WHERE shop = 'b')", "0", UNCHANGED),
        ("DELETE FROM t WHERE price NOT IN (SELECT price FROM t WHERE id = 9)", "4", ""),
        ("DELETE FROM t WHERE EXISTS (SELECT * FROM t WHERE id = 9)", "0", UNCHANGED),
        ("DELETE FROM t", "4", ""),
    ])
    .await;
}

#[tokio::test]
async fn a_merge_gives_each_row_to_the_first_clause_that_holds() {
    check_each(&[
        (
            "MERGE INTO t USING (VALUES (1.5, 'a', 1), (5.5, 'c', 5)) s(price, shop, id) ON t.id = s.id
             WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
            "1 1 0",
            "1 a 1.5, 2 a 20.0, 3 b 30.0, 4 b null, 5 c 5.5",
        ),
        (
            "MERGE INTO t AS o USING (VALUES (1, 0), (3, 5), (6, 7), (7, 0)) AS s(k, n) ON s.k = o.id
             WHEN MATCHED AND n = 0 THEN DELETE
             WHEN MATCHED THEN UPDATE SET price = o.price + s.n
             WHEN NOT MATCHED AND n > 0 THEN INSERT (id, shop) VALUES (k, 'new' || n)
             WHEN NOT MATCHED BY SOURCE AND price IS NULL THEN DELETE
             WHEN NOT MATCHED BY SOURCE THEN UPDATE SET price = -price",
            "1 2 2",
            "2 a -20.0, 3 b 35.0, 6 new7 null",
        ),
        (
            "MERGE INTO t USING (VALUES (1, 'a'), (1, 'b')) s(id, shop) ON t.id = s.id AND t.shop = s.shop
             WHEN MATCHED THEN UPDATE SET price = 0 WHEN NOT MATCHED THEN INSERT VALUES (id, shop, 1)",
            "1 1 0",
            "1 a 0.0, 1 b 1.0, 2 a 20.0, 3 b 30.0, 4 b null",
        ),
        (
            "MERGE INTO t USING same s ON t.id = s.id + 1 WHEN MATCHED THEN UPDATE SET price = s.price",
            "0 3 0",
            "1 a 10.0, 2 a 10.0, 3 b 20.0, 4 b 30.0",
        ),
        (
            "MERGE INTO t USING (VALUES (1), (3), (NULL)) s(id) ON t.id = s.id AND t.shop = 'b' WHEN MATCHED THEN DELETE",
            "0 0 1",
            "1 a 10.0, 2 a 20.0, 4 b null",
        ),
        (
            "MERGE INTO t USING (SELECT 1 AS id WHERE false) s ON t.id = s.id
             WHEN MATCHED THEN UPDATE SET price = s.id WHEN NOT MATCHED BY SOURCE AND shop = 'a' THEN DELETE",
            "0 0 2",
            "3 b 30.0, 4 b null",
        ),
        (
            "MERGE INTO t USING (SELECT 1 AS id, 'b' AS shop, NULL AS price) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *",
            "0 0 0",
            UNCHANGED,
        ),
    ])
    .await;
}

#[tokio::test]
async fn a_merge_without_partition_columns_meets_a_key_in_every_partition() {
    for kind in TYPES {
        let it = Fixture::new(spec(kind).key(["id"]), Options::new(), "(1, 'a', 1), (1, 'b', 2), (2, 'b', 3)").await;
        let sql =
            "MERGE INTO t USING (SELECT 1 AS id) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET price = price + 10";
        it.check(sql, "0 2 0", "1 a 11.0, 1 b 12.0, 2 b 3.0").await;
    }
}

#[tokio::test]
async fn edits_of_many_rows_agree_under_every_index_and_layout() {
    let settings = [
        ("hoodie.index.type", "SIMPLE"),
        ("hoodie.index.type", "BLOOM"),
        ("hoodie.index.type", "BUCKET"),
        ("hoodie.index.type", "RECORD_INDEX"),
        ("hoodie.populate.meta.fields", "false"),
        ("hoodie.datasource.write.drop.partition.columns", "true"),
    ];
    let numbers =
        |from, to| format!("SELECT value AS id, 's' || (value % 2) AS shop, 1 AS price FROM range({from}, {to})");
    for (setting, kind) in settings.into_iter().flat_map(|setting| TYPES.map(|kind| (setting, kind))) {
        let it = Fixture::new(spec(kind).key(["id"]), Options::from_iter([setting]), "(0, 's0', 1)").await;
        it.run(&format!("INSERT INTO t (id, shop, price) {}", numbers(1, 10_000))).await;
        let merge = format!(
            "MERGE INTO t USING ({}) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET price = t.price + s.price
             WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE AND id < 10 THEN DELETE",
            numbers(1000, 11_000)
        );
        let found = [
            it.run(&merge).await,
            it.run("UPDATE t SET price = price * 10 WHERE shop = 's1' AND id >= 10000").await,
            it.run("DELETE FROM t WHERE id IN (SELECT value FROM range(0, 2000))").await,
            it.run("SELECT count(*), sum(price) FROM t").await,
        ];
        assert_eq!(found, ["1000 9000 10", "500", "1990", "9000 21500.0"], "{setting:?} on {kind:?}");
    }
}

#[tokio::test]
async fn a_merge_fails_where_a_key_matches_and_its_condition_does_not() {
    let global = Options::from_iter([("hoodie.index.type", "GLOBAL_SIMPLE")]);
    let it = Fixture::new(spec(TableType::CopyOnWrite).key(["id"]), global, FIRST_ROWS).await;
    let sql = "MERGE INTO t USING (SELECT 1 AS id) s ON t.id = s.id AND t.shop = 'b' WHEN MATCHED THEN DELETE";
    it.refuses(sql, "fails ON").await;
}

#[tokio::test]
async fn an_overwrite_replaces_just_its_partitions() {
    check_each(&[
        ("INSERT OVERWRITE t PARTITION (shop = 'a') VALUES (7, 1)", "1", "3 b 30.0, 4 b null, 7 a 1.0"),
        ("INSERT OVERWRITE TABLE t PARTITION (shop = 'a') (price, id) SELECT 1, 7", "1", "3 b 30.0, 4 b null, 7 a 1.0"),
        (
            "INSERT OVERWRITE t PARTITION (shop) VALUES (7, 1, 'b'), (8, 2, 'c')",
            "2",
            "1 a 10.0, 2 a 20.0, 7 b 1.0, 8 c 2.0",
        ),
        (
            "INSERT OVERWRITE t PARTITION (shop = 'b') (SELECT id, 0 FROM t WHERE id = 3)",
            "1",
            "1 a 10.0, 2 a 20.0, 3 b 0.0",
        ),
        ("INSERT OVERWRITE t PARTITION (shop = 'a') SELECT 1, 2 WHERE false", "0", "3 b 30.0, 4 b null"),
        ("INSERT OVERWRITE t PARTITION (shop) SELECT 1, 2, 'a' WHERE false", "0", UNCHANGED),
        ("INSERT INTO t PARTITION (shop = 'b') VALUES (4, 1)", "1", "1 a 10.0, 2 a 20.0, 3 b 30.0, 4 b 1.0"),
    ])
    .await;
}

#[tokio::test]
async fn an_overwrite_can_fix_one_partition_column_and_leave_another_open() {
    for kind in TYPES {
        let spec = spec(kind).key(["price"]).partition_by(["shop", "id"]);
        let it = Fixture::new(spec, Options::new(), "(1, 'a', 1), (2, 'a', 2), (1, 'b', 3)").await;
        it.check("INSERT OVERWRITE t PARTITION (shop = 'a', id) VALUES (9, 1)", "1", "1 a 9.0, 1 b 3.0, 2 a 2.0").await;
    }
}

#[tokio::test]
async fn values_take_the_types_of_their_columns_whatever_the_ordering() {
    let schema = r#"{"type": "record", "name": "r", "fields": [
        {"name": "id", "type": "int"}, {"name": "source", "type": "string"}, {"name": "version", "type": "long"},
        {"name": "cost", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
        {"name": "Seen", "type": ["null", {"type": "long", "logicalType": "timestamp-micros"}]},
        {"name": "day", "type": {"type": "int", "logicalType": "date"}}]}"#;
    for kind in TYPES {
        let spec = TableSpec::new("r").table_type(kind).key(["id"]).partition_by(["day"]).ordering("version");
        let rows = "(1, 'x', 5, 1.25, NULL, '2024-03-05'), (2, 'y', 5, 2, NULL, '2024-03-05')";
        let it = Fixture::new(spec.avro_schema(schema), Options::new(), rows).await;
        it.run("UPDATE t SET cost = cost * 1.111, seen = now(), version = 1 WHERE source = 'x'").await;
        assert_eq!(it.run(r#"SELECT cost, version FROM t WHERE "Seen" <= now()"#).await, "1.39 1");
        let sql = "MERGE INTO t USING (SELECT 1 AS id, TIMESTAMP '2024-01-02 03:04:05.123456789' AS at, 'z'::text AS target) s
            ON t.id = s.id AND t.day = '2024-03-05' WHEN MATCHED THEN UPDATE SET seen = s.at, source = source || target
            WHEN NOT MATCHED BY SOURCE AND source = 'y' THEN DELETE";
        it.check(sql, "0 1 1", "1 xz 1 1.39 2024-01-02T03:04:05.123456Z 2024-03-05").await;
        it.refuses("UPDATE t SET version = 1.5", "version").await;
        it.check("INSERT OVERWRITE t PARTITION (day = '2024-03-05') SELECT 1, 'x', 2, 3, NULL WHERE false", "0", "")
            .await;
    }
}

#[tokio::test]
async fn a_table_without_a_key_takes_updates_and_deletes() {
    for kind in TYPES {
        let it = Fixture::new(spec(kind), Options::new(), "(1, 'a', 1), (1, 'a', 2), (2, 'b', 3)").await;
        it.check("UPDATE t SET id = 5 WHERE price = 2", "1", "1 a 1.0, 2 b 3.0, 5 a 2.0").await;
        it.check("DELETE FROM t WHERE id < (SELECT max(id) FROM t)", "2", "5 a 2.0").await;
        it.refuses("MERGE INTO t USING same s ON t.id = s.id WHEN MATCHED THEN DELETE", "has none").await;
    }
}

#[tokio::test]
async fn a_statement_spares_the_file_groups_that_it_is_not_about() {
    for kind in TYPES {
        let it = Fixture::orders(kind).await;
        let damaged = it.table.file_groups(None).await.unwrap().remove(1).current.unwrap().base.unwrap();
        std::fs::write(it.folder.path().join(damaged.path), vec![0; damaged.size as usize]).unwrap();
        it.run("UPDATE t SET price = price + 1 WHERE shop = 'a' AND id % 2 = 1").await;
        it.run("DELETE FROM t WHERE id IN (SELECT 2)").await;
        it.run(
            "MERGE INTO t USING (SELECT 0 AS id, 'a' AS shop, 5 AS price) s ON t.id = s.id AND t.shop = s.shop
             WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE AND shop = 'a' THEN UPDATE SET price = price * 2",
        )
        .await;
        assert_eq!(it.run("SELECT * FROM t WHERE shop = 'a'").await, "0 a 5.0, 1 a 22.0");
    }
}

#[tokio::test]
async fn no_statement_loses_a_concurrent_update() {
    let add = "WHEN MATCHED THEN UPDATE SET price";
    for kind in TYPES {
        for (sql, price) in [
            ("UPDATE t SET price = price + 1".to_owned(), Some("101.0")),
            (format!("MERGE INTO t USING (SELECT 1 AS id) s ON t.id = s.id {add} = price + 1"), Some("101.0")),
            (format!("MERGE INTO t USING same s ON t.id = s.id {add} = s.price + 1"), None),
            ("UPDATE t SET price = (SELECT price + 1 FROM t WHERE id = 1) WHERE id = 1".to_owned(), None),
            ("DELETE FROM t WHERE id IN (SELECT id FROM t WHERE price < 50)".to_owned(), None),
            ("INSERT OVERWRITE t PARTITION (shop) SELECT id, price + 1, shop FROM t".to_owned(), None),
            ("INSERT INTO t SELECT id, shop, price + 1 FROM same".to_owned(), None),
        ] {
            let it = Fixture::orders(kind).await;
            let (_, unread) = it.session.run(&sql).await.unwrap();
            it.run("UPDATE t SET price = 100 WHERE id = 1").await;
            let failure = lines(unread).await.err().map(|error| error.kind());
            assert_eq!(failure, price.is_none().then_some(ErrorKind::Conflict), "{sql}");
            assert_eq!(it.run("SELECT price FROM t WHERE id = 1").await, price.unwrap_or("100.0"), "{sql}");
        }
    }
}

#[tokio::test]
async fn an_insert_that_reads_its_table_conflicts_under_non_blocking_control_too() {
    let options =
        [("hoodie.write.concurrency.mode", "NON_BLOCKING_CONCURRENCY_CONTROL"), ("hoodie.index.type", "BUCKET")];
    let it = Fixture::new(spec(TableType::MergeOnRead).key(["id"]), Options::from_iter(options), FIRST_ROWS).await;
    let (_, unread) = it.session.run("INSERT INTO t PARTITION (shop) SELECT id, price + 1, shop FROM t").await.unwrap();
    it.run("INSERT INTO t VALUES (1, 'a', 100)").await;
    assert_eq!(lines(unread).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(run(&it.session, "DELETE FROM t").await.unwrap_err().kind(), ErrorKind::Unsupported);
}

#[tokio::test]
async fn a_merge_needs_every_column_of_the_key() {
    for kind in TYPES {
        let it = Fixture::new(spec(kind).key(["id", "shop"]), Options::new(), FIRST_ROWS).await;
        let merge =
            |on| format!("MERGE INTO t USING (VALUES (1, 'a'), (3, 'a')) s(k, p) ON {on} WHEN MATCHED THEN DELETE");
        it.refuses(&merge("id = k"), "record key (id, shop)").await;
        it.check(&merge("shop = p AND id = k"), "0 0 1", "2 a 20.0, 3 b 30.0, 4 b null").await;
    }
}

#[tokio::test]
async fn what_is_not_supported_is_refused_by_name() {
    let it = Fixture::orders(TableType::CopyOnWrite).await;
    for (sql, words) in [
        ("UPDATE t SET id = id + 10", "key"),
        ("UPDATE t SET shop = 'c'", "partition"),
        ("UPDATE t SET cost = 1", "`cost`"),
        ("UPDATE t SET price = 1, price = 2", "twice"),
        ("UPDATE t SET price = 1 / (id - 4)", "zero"),
        ("UPDATE t SET price = max(price)", "aggregate"),
        ("UPDATE t SET price = (SELECT price FROM t)", "more than one row"),
        ("UPDATE t SET price = 1 FROM same", "FROM"),
        ("UPDATE t TIMESTAMP AS OF '2020-01-01' SET price = 1", "cannot be written"),
        ("DELETE FROM t WHERE id", "true or false"),
        ("DELETE FROM t LIMIT 1", "LIMIT"),
        ("DELETE FROM t USING same", "USING"),
        ("DELETE FROM t WHERE EXISTS (SELECT 1 FROM same WHERE same.id = t.id + 1)", "correlated"),
        ("DELETE FROM t WHERE price > ALL (SELECT same.price FROM same WHERE same.id < t.id)", "ALL"),
        ("WITH s AS (SELECT 1) DELETE FROM t", "WITH"),
        ("EXPLAIN ANALYZE DELETE FROM t", "DELETE"),
        ("INSERT OVERWRITE t PARTITION (id = 1) VALUES ('a', 1)", "(shop)"),
        ("INSERT OVERWRITE t PARTITION (shop = 'a') (id, shop) VALUES (1, 'b')", "cannot be listed"),
        ("INSERT OVERWRITE t PARTITION (shop = 'a') VALUES (NULL, 1)", "null"),
    ] {
        it.refuses(sql, words).await;
    }
    for (rest, words) in [
        ("t.price = s.n WHEN MATCHED THEN DELETE", "record key (id)"),
        ("t.id > s.id WHEN MATCHED THEN DELETE", "record key (id)"),
        ("t.id = s.id AND s.n > 1 WHEN MATCHED THEN DELETE", "record key (id)"),
        ("t.id = t.id WHEN MATCHED THEN DELETE", "record key (id)"),
        ("t.shop = 'a' WHEN MATCHED THEN DELETE", "lacks `id`"),
        ("t.id = s.n WHEN MATCHED THEN DELETE", "CAST"),
        ("t.id = s.id * 0 + 1 WHEN MATCHED THEN UPDATE SET price = n", "\"1\""),
        ("t.id = s.id WHEN MATCHED THEN UPDATE SET *", "`shop`"),
        ("t.id = s.id WHEN MATCHED THEN DO NOTHING", "DO NOTHING"),
        ("t.id = s.id WHEN NOT MATCHED THEN INSERT (id, shop) VALUES (s.id, t.shop)", "t.shop"),
        ("t.id = s.id WHEN NOT MATCHED THEN INSERT (id, shop) VALUES (1, 'a')", "which the table has"),
        ("t.id = s.id WHEN NOT MATCHED BY SOURCE THEN UPDATE SET price = s.n", "s.n"),
    ] {
        it.refuses(&format!("MERGE INTO t USING (VALUES (1, 1.5), (9, 2.5)) s(id, n) ON {rest}"), words).await;
    }
}

#[tokio::test]
async fn a_subquery_is_held_to_the_memory_budget() {
    let options = Options::new().set("drawstring.memory.budget.bytes", 3 * 1024);
    let table = Fixture::new(spec(TableType::CopyOnWrite).key(["id"]), options, FIRST_ROWS).await;
    table.refuses("DELETE FROM t WHERE id IN (SELECT id FROM same)", "more than the 3 values").await;
    table.check("DELETE FROM t WHERE id IN (SELECT id FROM same WHERE id < 4)", "3", "4 b null").await;
}
