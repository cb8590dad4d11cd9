//! Values that DataFusion's own rules would change.

use drawstring::arrow::array::{ArrayRef, Int64Array, NullArray, RecordBatch};
use drawstring::{Operation, Options, Table, TableSpec};
use drawstring_sql::Session;
use tempfile::TempDir;

use crate::run;

const MONEY: &str = r#"{"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}"#;

/// A table `t` with the key `id`, and a column `x` of this Avro type.
async fn with_column(kind: &str) -> (TempDir, Session) {
    let fields = format!(r#"[{{"name": "id", "type": "long"}}, {{"name": "x", "type": ["null", {kind}]}}]"#);
    let schema = format!(r#"{{"type": "record", "name": "t", "fields": {fields}}}"#);
    let (folder, spec) = (TempDir::new().unwrap(), TableSpec::new("t").key(["id"]).avro_schema(schema));
    let table = Table::create(folder.path().to_str().unwrap(), &spec, Options::new()).await.unwrap();
    (folder, Session::new().table("t", table))
}

async fn expect(session: &Session, steps: &[(&str, &str)]) {
    for (sql, expected) in steps {
        let got = run(session, sql).await.map_or_else(|error| format!("error: {error}"), |lines| lines.join(", "));
        let is_right = expected
            .strip_prefix("error: ")
            .map_or(got == *expected, |words| got.starts_with("error: ") && got.contains(words));
        assert!(is_right, "{sql}: {got}");
    }
}

#[tokio::test]
async fn a_written_fraction_is_a_decimal_beside_a_decimal() {
    let (_folder, session) = with_column(MONEY).await;
    let steps = [
        ("INSERT INTO t VALUES (1, 16.74), (2, 1.15), (3, 123456789012345678.91), (4, 1.005)", "4"),
        ("SELECT x FROM t", "1.01, 1.15, 123456789012345678.91, 16.74"),
        ("SELECT id FROM t WHERE x = 16.74", "1"),
        ("SELECT id FROM t WHERE x IN (16.74, 1.15, -0.1, 2)", "1, 2"),
        ("SELECT id FROM t WHERE x BETWEEN 1.15 AND 16.74", "1, 2"),
        ("SELECT id FROM (SELECT id, coalesce(x, 0.5) * 1.1 AS y FROM t WHERE id < 3) WHERE y = 1.265", "2"),
        ("SELECT id FROM t WHERE x = CAST('16.74' AS DOUBLE)", "1"),
        ("SELECT sum(x * 1.5) FROM t WHERE id < 3 GROUP BY x > 0.5 HAVING sum(x) = 17.89", "26.835"),
        ("UPDATE t SET x = x * 1.1 WHERE id = 2", "1"),
        ("DELETE FROM t WHERE x > 16.74", "1"),
        ("SELECT x FROM t", "1.01, 1.27, 16.74"),
        ("SELECT 1.0 / 3", "0.3333333333333333"),
    ];
    expect(&session, &steps).await;
}

#[tokio::test]
async fn a_double_stays_one() {
    let (_folder, session) = with_column(r#""double""#).await;
    let steps = [
        ("INSERT INTO t VALUES (1, 0.10000000000000001), (2, 1e300), (3, CAST('NaN' AS DOUBLE))", "3"),
        ("SELECT id FROM t WHERE x = 0.1", "1"),
        ("SELECT id FROM t WHERE x = 0.10000000000000001", "1"),
    ];
    expect(&session, &steps).await;
}

#[tokio::test]
async fn an_integer_is_neither_cut_nor_wrapped() {
    let (_folder, session) = with_column(r#""int""#).await;
    let steps = [
        ("INSERT INTO t VALUES (2, 2000000000), (3.0, '7')", "2"),
        ("INSERT INTO t VALUES (2.7, 1)", "error: cannot hold 2.7"),
        ("INSERT INTO t VALUES (4, 3000000000)", "error: cannot hold"),
        ("INSERT INTO t VALUES (4)", "error: each of (id, x)"),
        ("UPDATE t SET x = x + x", "error: verflow"),
        ("INSERT INTO t SELECT id * 9223372036854775807, x FROM t", "error: verflow"),
        ("SELECT id + 1, x - 1 FROM t WHERE id = 1 + 1", "3 1999999999"),
    ];
    expect(&session, &steps).await;
}

#[tokio::test]
async fn a_time_may_lie_beyond_the_range_of_nanoseconds() {
    let (_folder, session) = with_column(r#"{"type": "long", "logicalType": "timestamp-micros"}"#).await;
    let steps = [
        ("INSERT INTO t VALUES (1, '9999-12-31 00:00:00'), (2, NULL)", "2"),
        ("SELECT id FROM t WHERE x = '9999-12-31 00:00:00'", "1"),
        ("SELECT id FROM t WHERE x >= TIMESTAMP '9999-12-31 00:00:00'", "1"),
        ("UPDATE t SET x = coalesce(x, now())", "2"),
        ("SELECT id FROM t WHERE x > now()", "1"),
    ];
    expect(&session, &steps).await;
}

#[tokio::test]
async fn a_field_that_a_struct_lacks_is_refused() {
    let point = r#"{"type": "record", "name": "point", "fields": [{"name": "a", "type": ["null", "long"]}]}"#;
    let (_folder, session) = with_column(point).await;
    let steps = [
        ("INSERT INTO t VALUES (1, {a: 1})", "1"),
        ("INSERT INTO t VALUES (2, {a: 1, z: 3})", "error: no field `z`"),
        ("UPDATE t SET x = {a: 1, z: 3}", "error: no field `z`"),
    ];
    expect(&session, &steps).await;
}

#[tokio::test]
async fn a_column_without_a_type_takes_that_of_its_first_value() {
    for sql in ["INSERT INTO t VALUES (1, 1)", "UPDATE t SET x = coalesce(x, 0) + 1"] {
        let (folder, spec) = (TempDir::new().unwrap(), TableSpec::new("t").key(["id"]));
        let table = Table::create(folder.path().to_str().unwrap(), &spec, Options::new()).await.unwrap();
        let columns: [ArrayRef; 2] =
            [std::sync::Arc::new(Int64Array::from(vec![1])), std::sync::Arc::new(NullArray::new(1))];
        let rows = RecordBatch::try_from_iter_with_nullable(
            ["id", "x"].into_iter().zip(columns).map(|(name, it)| (name, it, true)),
        )
        .unwrap();
        table.write(Operation::Upsert, futures::stream::iter([Ok(rows)])).await.unwrap();
        expect(&Session::new().table("t", table), &[(sql, "1"), ("SELECT arrow_typeof(x), x FROM t", "Int64 1")]).await;
    }
}

#[tokio::test]
async fn a_constant_time_keeps_its_nanoseconds() {
    let (_folder, session) = with_column(r#"{"type": "long", "logicalType": "timestamp-micros"}"#).await;
    let steps = [
        ("INSERT INTO t VALUES (1, TIMESTAMP '2024-01-01 00:00:00.000001')", "1"),
        ("SELECT id FROM t WHERE x < TIMESTAMP '2024-01-01 00:00:00.0000015'", "1"),
        ("SELECT id FROM t WHERE x < '2024-01-01 00:00:00.0000015'", "1"),
        ("SELECT id FROM t WHERE x = TIMESTAMP '2024-01-01 00:00:00.000001000'", "1"),
        ("SELECT count(*) FROM t WHERE x = TIMESTAMP '2024-01-01 00:00:00.0000015'", "0"),
        ("SELECT count(*) FROM t WHERE x >= '2024-01-01 00:00:00.0000015'", "0"),
    ];
    expect(&session, &steps).await;
}

#[tokio::test]
async fn a_sum_of_integers_is_right_or_fails() {
    let (_folder, session) = with_column(r#""long""#).await;
    let steps = [
        ("INSERT INTO t VALUES (1, 9223372036854775807), (2, 1), (3, -5)", "3"),
        ("SELECT sum(x), arrow_typeof(sum(x)), sum(DISTINCT id) FROM t", "9223372036854775803 Int64 6"),
        ("SELECT sum(x) FROM t WHERE id < 3", "error: out of range"),
        ("SELECT id > 1, sum(x) FROM t GROUP BY ROLLUP (id > 1) HAVING sum(x) < 0", "true -4"),
        ("SELECT sum(x) OVER (ORDER BY id) FROM t", "error: out of range"),
        ("SELECT sum(x) OVER (ORDER BY id DESC) FROM t", "-4, -5, 9223372036854775803"),
        ("SELECT id FROM t AS a WHERE x = (SELECT sum(x) FROM t WHERE id = a.id AND id > 1)", "2, 3"),
    ];
    expect(&session, &steps).await;
}

#[tokio::test]
async fn neither_a_sum_of_long_decimals_nor_a_negation_wraps_around() {
    let kind = r#"{"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 18}"#;
    let (_folder, session) = with_column(kind).await;
    let steps = [
        ("INSERT INTO t VALUES (1, '90000000000000000000'), (-9223372036854775808, '90000000000000000000')", "2"),
        ("SELECT sum(x) FROM t WHERE id = 1", "90000000000000000000.000000000000000000"),
        ("SELECT sum(x) FROM t", "error: "),
        ("SELECT -id FROM t WHERE id = 1", "-1"),
        ("SELECT -id FROM t", "error: overflow"),
    ];
    expect(&session, &steps).await;
}

#[tokio::test]
async fn a_double_that_has_left_a_window_leaves_nothing_behind() {
    let (_folder, session) = with_column(r#""double""#).await;
    let steps = [
        ("INSERT INTO t VALUES (1, 1e18), (2, CAST('NaN' AS DOUBLE)), (3, 2), (4, 4), (5, NULL), (6, NULL)", "6"),
        (
            "SELECT * FROM (SELECT id, sum(x) OVER w, avg(x) OVER w, var_pop(x) OVER w, max(x) OVER w FROM t \
             WINDOW w AS (ORDER BY id ROWS 1 PRECEDING)) WHERE id IN (4, 5)",
            "4 6.0 3.0 1.0 4.0, 5 4.0 4.0 0.0 4.0",
        ),
        ("SELECT id FROM t QUALIFY sum(x) OVER (ORDER BY id ROWS 1 PRECEDING) IS NULL", "6"),
        ("SELECT id FROM t QUALIFY sum(x) FILTER (WHERE id > 2) OVER (ORDER BY id ROWS 2 PRECEDING) = 6", "4, 5"),
    ];
    expect(&session, &steps).await;
}
