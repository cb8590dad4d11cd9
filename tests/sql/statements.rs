//! Queries, inserts, time travel and transforms.

use drawstring::{ErrorKind, Options, Transform};
use drawstring_sql::SqlTransform;
use futures::StreamExt;

use crate::{lines, orders, run};

#[tokio::test]
async fn an_insert_upserts_and_time_travel_sees_what_was_before() {
    let (_folder, table, session) = orders(Options::new()).await;
    assert_eq!(run(&session, "INSERT INTO orders VALUES (1, 'a', 2.5), (2, 'b', NULL)").await.unwrap(), ["2"]);
    let first = table.timeline().await.unwrap().remove(0).time;
    run(&session, "INSERT INTO orders SELECT id, shop, price * 2 FROM ORDERS WHERE id = 1").await.unwrap();
    assert_eq!(run(&session, "SELECT * FROM orders").await.unwrap(), ["1 a 5.0", "2 b null"]);
    assert_eq!(run(&session, "SELECT count(*) FROM orders").await.unwrap(), ["2"]);
    for clause in [format!("TIMESTAMP AS OF '{first}'"), format!("for system_time as of {first}")] {
        let both =
            format!("SELECT old.price, orders.price FROM orders {clause} old JOIN orders USING (id) WHERE old.id = 1");
        assert_eq!(run(&session, &both).await.unwrap(), ["2.5 5.0"]);
    }
    assert_eq!(run(&session, "SELECT 'orders TIMESTAMP AS OF 1'").await.unwrap(), ["orders TIMESTAMP AS OF 1"]);
    run(&session, "INSERT OVERWRITE orders VALUES (3, 'c', 1)").await.unwrap();
    assert_eq!(run(&session, "SELECT id FROM orders").await.unwrap(), ["3"]);
}

#[tokio::test]
async fn an_insert_that_follows_from_a_read_conflicts_with_a_later_change() {
    let (_folder, _, session) = orders(Options::new()).await;
    run(&session, "INSERT INTO orders VALUES (1, 'a', 1)").await.unwrap();
    let (_, unread) = session.run("INSERT INTO orders SELECT id, shop, price + 1 FROM orders").await.unwrap();
    run(&session, "INSERT INTO orders VALUES (1, 'a', 10)").await.unwrap();
    assert_eq!(lines(unread).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(run(&session, "SELECT price FROM orders").await.unwrap(), ["10.0"]);
}

#[tokio::test]
async fn a_filter_and_a_projection_spare_a_damaged_file() {
    let (folder, table, session) = orders(Options::new()).await;
    run(&session, "INSERT INTO orders VALUES (1, 'a', 1), (2, 'b', 50)").await.unwrap();
    let damaged = table.file_groups(None).await.unwrap().remove(1).current.unwrap().base.unwrap();
    std::fs::write(folder.path().join(damaged.path), vec![0; damaged.size as usize]).unwrap();
    for condition in ["shop = 'a'", "id < 2", "NOT (id >= 2 OR shop IN ('b', 'c'))", "price BETWEEN 0.5 AND 2"] {
        let sql = format!("SELECT id FROM orders WHERE {condition}");
        assert_eq!(run(&session, &sql).await.unwrap(), ["1"]);
        assert_eq!(run(&session.clone().push_down(false), &sql).await.unwrap_err().kind(), ErrorKind::Damaged);
    }
    let plan = run(&session, "EXPLAIN SELECT price FROM orders").await.unwrap().concat();
    assert!(plan.contains("projection=[price]"), "{plan}");
}

#[tokio::test]
async fn a_wrong_statement_names_its_fault() {
    let (_folder, _, session) = orders(Options::new()).await;
    for (sql, words) in [
        ("SELECT cost FROM orders", "cost"),
        ("SELECT * FROM sales", "sales"),
        ("SELECT 1; SELECT 2", "exactly one"),
        ("SELECT * FROM orders TIMESTAMP AS OF 'yesterday'", "yesterday"),
        ("INSERT INTO orders TIMESTAMP AS OF '2020-01-01' VALUES (1, 'a', 1)", "cannot be written"),
        ("DROP TABLE orders", "DDL"),
        ("DELETE FROM sales", "sales"),
    ] {
        let error = run(&session, sql).await.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words), "{sql}: {error}");
    }
}

#[tokio::test]
async fn a_transform_is_a_query_on_its_rows_and_nothing_more() {
    let (_folder, table, session) = orders(Options::new()).await;
    run(&session, "INSERT INTO orders VALUES (1, 'a', 1.5), (2, 'b', 50)").await.unwrap();
    let apply = async |sql| lines(SqlTransform::new(sql).apply(table.read().stream().await?.boxed()).await?).await;
    assert_eq!(apply("SELECT '<SRC>', price * 100 FROM <SRC> WHERE id = 1").await.unwrap(), ["<SRC> 150.0"]);
    assert!(apply("INSERT INTO <SRC> SELECT * FROM <SRC>").await.unwrap_err().to_string().contains("DML"));
}
