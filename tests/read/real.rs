//! Tables that Apache Hudi wrote give the answers that Apache Hudi gives.

use drawstring::{ErrorKind, Filter, Result};
use drawstring_tests::json::canonical;
use drawstring_tests::real_tables::{self, Answer, RealTable, as_recorded};
use serde_json::{Value, json};

use crate::support::{HUDI_ISOLATION, NO_MEMORY, NO_PRUNING, open, rows, sorted};

pub async fn ask(table: &RealTable, answer: &Answer, options: &[(&str, &str)]) -> Result<Vec<String>> {
    let found = rows(answer.read(&open(&table.location(), options).await?)).await?;
    Ok(canonical(found.into_iter().map(as_recorded)))
}

fn tables() -> impl Iterator<Item = RealTable> {
    real_tables::names().into_iter().map(|name| RealTable::unpack(&name))
}

/// Hudi's answers to these have records that lost to an older row when they arrived, and so never were the table's.
const WITH_LATE_RECORDS: [(&str, &str); 3] = [
    ("v8_mor_event_time_order", r#"{"since":"20261225040403168"}"#),
    ("v8_mor_event_time_order", r#"{"since":"20261225040406671"}"#),
    ("v8_mor_event_time_order", r#"{"since":"20261225040403168","until":"20261225040404034"}"#),
];

async fn drop_late_records(table: &RealTable, answer: &Answer, recorded: &mut Vec<String>) {
    let query = answer.query.get("until").map_or(json!({}), |until| json!({"as_of": until}));
    let snapshot = ask(table, &Answer { query, expected: Ok(Vec::new()) }, &[]).await.unwrap();
    let count = recorded.len();
    recorded.retain(|row| snapshot.contains(row));
    assert!(recorded.len() < count, "{} has no late record", answer.query);
}

#[tokio::test]
async fn every_recorded_query_gives_its_rows() {
    let (mut asked, mut wrong) = (0, Vec::new());
    for table in tables() {
        let spills = table.name.contains("_mor_").then_some(&[NO_MEMORY][..]);
        for options in [&[][..], &[HUDI_ISOLATION]].into_iter().chain(spills) {
            for answer in table.answers.iter().step_by(if options.is_empty() { 1 } else { 3 }) {
                asked += usize::from(options.is_empty());
                let found = ask(&table, answer, options).await;
                let mut expected = answer.expected.clone().map(canonical);
                if let Ok(rows) = &mut expected
                    && WITH_LATE_RECORDS.contains(&(&table.name, &answer.query.to_string()))
                {
                    drop_late_records(&table, answer, rows).await;
                }
                let is_right = match (&found, &expected) {
                    (Ok(found), Ok(expected)) => found == expected,
                    (Err(error), Err(reason)) if reason == "cleaned" => error.kind() == ErrorKind::Cleaned,
                    (Err(error), Err(_)) => error.kind() == ErrorKind::Unsupported,
                    _ => false,
                };
                if !is_right {
                    let (name, query) = (&table.name, &answer.query);
                    wrong.push(format!("{name} {query} {options:?}\n   found {found:?}\nexpected {expected:?}"));
                }
            }
        }
    }
    println!("{asked} queries");
    assert!(wrong.is_empty(), "{} wrong answers:\n{}", wrong.len(), wrong.join("\n"));
}

/// How many rows of each table lend their values to filters.
const ROWS_SAMPLED: usize = 3;

/// Filters built from the values of one row, for each column that a literal can be compared with.
fn filters_from(row: &Value) -> Vec<(String, String, Value)> {
    let literal = |value: &Value| match value {
        Value::String(text) => Some(format!("'{}'", text.replace('\'', "''"))),
        Value::Number(_) | Value::Bool(_) | Value::Null => Some(value.to_string()),
        _ => None,
    };
    let columns = row.as_object().unwrap().iter();
    columns.filter_map(|(name, value)| Some((name.clone(), literal(value)?, value.clone()))).collect()
}

#[tokio::test]
async fn pruning_and_projection_never_change_an_answer() {
    let mut random = fastrand::Rng::with_seed(4);
    for table in tables() {
        let Ok(all) = &table.answers[0].expected else { continue };
        let Some(sample) = all.first() else { continue };
        let pruning = open(&table.location(), &[]).await.unwrap();
        let scanning = open(&table.location(), &[NO_PRUNING]).await.unwrap();
        let mut filters: Vec<_> =
            random.choose_multiple(all, ROWS_SAMPLED).into_iter().flat_map(filters_from).collect();
        filters.sort_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));
        filters.dedup();
        for (column, literal, value) in filters {
            let is_equal = if value.is_null() { format!("{column} IS NULL") } else { format!("{column} = {literal}") };
            let same = all.iter().filter(|row| row[&column] == value).count() as u64;
            let count = pruning.read().filter(Filter::parse(&is_equal).unwrap()).count().await.unwrap();
            assert_eq!(count, same, "{}: {is_equal}", table.name);

            let op = random.choice(["<", "<=", ">", ">=", "<>"]).unwrap();
            let filter = Filter::parse(&format!("{column} {op} {literal}")).unwrap();
            let shown = random.choice(sample.as_object().unwrap().keys().collect::<Vec<_>>()).unwrap();
            let pruned = sorted(pruning.read().filter(filter.clone()).columns([shown])).await.unwrap();
            let scanned = rows(scanning.read().with_meta_columns().filter(filter.clone())).await.unwrap();
            let scanned = scanned.iter().map(|row| serde_json::json!({shown: row[shown]}));
            assert_eq!(pruned, canonical(scanned), "{}: {shown} where {filter}", table.name);
        }
    }
}
