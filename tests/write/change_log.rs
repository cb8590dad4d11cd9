//! Change data capture.

use drawstring::Operation;

use crate::support::*;

#[tokio::test]
async fn every_logging_mode_yields_the_same_changes() {
    for table_type in BOTH_TYPES {
        for mode in ["OP_KEY_ONLY", "DATA_BEFORE", "DATA_BEFORE_AFTER"] {
            let settings = [("hoodie.table.cdc.enabled", "true"), ("hoodie.table.cdc.supplemental.logging.mode", mode)];
            let fixture = Fixture::new(table_type, &settings).await;
            let mut last = fixture.upsert(&[("a", "p", 5, "x"), ("b", "p", 5, "x")]).await;
            let image = |id: &str, ts: i64, v: &str| format!("{{id: {id}, part: p, ts: {ts}, v: {v}}}");
            let steps: [(Operation, &[Row<'_>], Vec<String>); 5] = [
                (
                    Operation::Upsert,
                    &[("a", "p", 6, "y"), ("c", "p", 6, "y")],
                    vec![
                        format!("i null {}", image("c", 6, "y")),
                        format!("u {} {}", image("a", 5, "x"), image("a", 6, "y")),
                    ],
                ),
                (Operation::Upsert, &[("a", "p", 1, "late")], vec![]),
                (
                    Operation::Upsert,
                    &[("c", "p", 7, "z")],
                    vec![format!("u {} {}", image("c", 6, "y"), image("c", 7, "z"))],
                ),
                (Operation::Delete, &[("b", "p", 0, "?")], vec![format!("d {} null", image("b", 5, "x"))]),
                // On merge-on-read this rewrites a slice with logs, so the old base file is no source of images.
                (
                    Operation::Upsert,
                    &[("b", "p", 1, "back"), ("c", "p", 8, "w")],
                    vec![
                        format!("i null {}", image("b", 1, "back")),
                        format!("u {} {}", image("c", 7, "z"), image("c", 8, "w")),
                    ],
                ),
            ];
            for (operation, rows, expected) in steps {
                let commit = fixture.write(operation, batch(rows)).await;
                let changes = fixture.table.read().cdc().since(&last.completion).columns(["op", "before", "after"]);
                assert_eq!(sorted_text(changes).await, expected, "{table_type:?} {mode} {rows:?}");
                last = commit;
            }
        }
    }
}
