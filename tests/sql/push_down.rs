//! Seeded random filters give the same rows with push-down and without. `DRAWSTRING_SEED` picks other filters.

use std::sync::Arc;

use drawstring::arrow::array::{Array, ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use drawstring::arrow::compute::concat_batches;
use drawstring::arrow::datatypes::DataType;
use drawstring::arrow::util::display::array_value_to_string;
use drawstring::{Operation, Options, Table};
use drawstring_sql::Session;
use drawstring_tests::real_tables::{self, RealTable};
use fastrand::Rng;
use futures::{TryStreamExt, stream};

use crate::{orders, run};

const FILTERS_PER_TABLE: usize = 12;

fn seeded() -> Rng {
    Rng::with_seed(std::env::var("DRAWSTRING_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

/// One of a column's own values, so that comparisons fall on their edges.
fn literal(random: &mut Rng, column: &ArrayRef) -> String {
    let row = random.usize(..column.len());
    let text = array_value_to_string(column, row).unwrap();
    match column.data_type() {
        _ if column.is_null(row) => "NULL".to_owned(),
        DataType::Binary | DataType::FixedSizeBinary(_) => format!("X'{text}'"),
        DataType::Int32 | DataType::Int64 if random.u8(..8) == 0 => format!("{text}.5"),
        other => format!("arrow_cast('{}', '{other}')", text.replace('\'', "''")),
    }
}

fn condition(random: &mut Rng, rows: &RecordBatch, depth: u32) -> String {
    if depth > 0 && random.bool() {
        let [left, right] = [(); 2].map(|()| condition(random, rows, depth - 1));
        return format!("{}({left} {} {right})", ["", "", "NOT "][random.usize(..3)], ["AND", "OR"][random.usize(..2)]);
    }
    let index = random.usize(..rows.num_columns());
    let (name, column) = (format!("\"{}\"", rows.schema_ref().field(index).name()), rows.column(index));
    let not = if random.bool() { "NOT " } else { "" };
    match if column.data_type().is_nested() { 0 } else { random.usize(..10) } {
        0 => format!("{name} IS {not}NULL"),
        1 => format!("{name} {not}IN ({})", [(); 4].map(|()| literal(random, column)).join(", ")),
        2 => format!("{name} {not}BETWEEN {} AND {}", literal(random, column), literal(random, column)),
        3 => format!("{} < {name}", literal(random, column)),
        op => format!("{not}{name} {} {}", ["=", "<>", "<", "<=", ">", ">="][op - 4], literal(random, column)),
    }
}

/// Returns how many filters passed some rows but not all.
async fn compare(random: &mut Rng, table: Table, filters: usize) -> usize {
    let batches = table.read().stream().await.unwrap();
    let rows = concat_batches(&batches.schema(), &batches.try_collect::<Vec<_>>().await.unwrap()).unwrap();
    let (name, session, mut selective) = (table.name().to_owned(), Session::new().table("t", table), 0);
    assert_eq!(run(&session, "SELECT count(*) FROM t").await.unwrap(), [rows.num_rows().to_string()]);
    for _ in 0..if rows.num_rows() > 0 { filters } else { 0 } {
        let sql = format!("SELECT * FROM t WHERE {}", condition(random, &rows, 2));
        let expected =
            run(&session.clone().push_down(false), &sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        assert_eq!(
            run(&session, &sql).await.map_err(|error| error.to_string()).as_ref(),
            Ok(&expected),
            "{name}: {sql}"
        );
        selective += usize::from((1..rows.num_rows()).contains(&expected.len()));
    }
    selective
}

#[tokio::test(flavor = "multi_thread")]
async fn on_every_real_table() {
    let (mut random, names, mut selective) = (seeded(), real_tables::names(), 0);
    for name in &names {
        let real = RealTable::unpack(name);
        let is_refused =
            |answer: &real_tables::Answer| answer.query == serde_json::json!({}) && answer.expected.is_err();
        match Table::open(&real.location(), Options::new()).await {
            Ok(table) if table.read().count().await.is_ok() => {
                selective += compare(&mut random, table, FILTERS_PER_TABLE).await
            }
            _ => assert!(real.answers.iter().any(is_refused), "{name} cannot be read"),
        }
    }
    println!("{selective} filters on {} tables chose some rows and not others", names.len());
    assert!(selective >= names.len() * FILTERS_PER_TABLE / 4);
}

#[tokio::test]
async fn on_floats_that_engines_order_differently_and_on_text_that_needs_quoting() {
    let (_folder, table, _) = orders(Options::new().set("hoodie.datasource.write.partitionpath.urlencode", true)).await;
    let prices = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, -1.5, 1e-300, 0.1];
    let shops = ["it's", "x' OR 'a'='a", "\"", "a b"];
    let rows = RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..9)) as ArrayRef),
        ("shop", Arc::new(StringArray::from_iter_values((0..9).map(|row| shops[row % 4])))),
        ("price", Arc::new(prices.map(Some).into_iter().chain([None]).collect::<Float64Array>())),
    ]);
    table.write(Operation::Upsert, stream::iter([Ok(rows.unwrap())])).await.unwrap();
    assert!(compare(&mut seeded(), table, 200).await > 50);
}
