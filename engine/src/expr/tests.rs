use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Date32Array, Decimal128Array, FixedSizeBinaryArray, Float64Array, Int32Array,
    Int64Array, RecordBatch, StringArray, StructArray, TimestampMillisecondArray,
};
use arrow::datatypes::{DataType, Field};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::parse::MAX_DEPTH;
use super::{Column, ColumnStats, Filter, Predicate};
use crate::Result;

/// Four rows; the last is null throughout.
fn rows() -> RecordBatch {
    let inner: ArrayRef = Arc::new(Int32Array::from(vec![1, 2, 3, 2]));
    let present = Some(vec![true, true, true, false].into());
    let price = Decimal128Array::from(vec![Some(-725), Some(0), Some(1250), None]);
    let raw = [Some([0_u8, 255]), Some([1, 2]), Some([3, 4]), None].into_iter();
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("n", Arc::new(Int32Array::from(vec![Some(-3), Some(2), Some(3), None]))),
        ("big", Arc::new(Int64Array::from(vec![Some(i64::MAX), Some(i64::MAX - 1), Some(3), None]))),
        ("v", Arc::new(Float64Array::from(vec![Some(-0.0), Some(8.5), Some(-f64::NAN), None]))),
        ("two words", Arc::new(StringArray::from(vec![Some("it's"), Some(""), Some("é%"), None]))),
        ("price", Arc::new(price.with_precision_and_scale(6, 2).unwrap())),
        ("day", Arc::new(Date32Array::from(vec![Some(-1), Some(0), Some(19787), None]))),
        ("at", Arc::new(TimestampMillisecondArray::from(vec![Some(-1), Some(0), Some(1), None]).with_timezone("UTC"))),
        ("flag", Arc::new(BooleanArray::from(vec![Some(true), Some(false), Some(true), None]))),
        ("raw", Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(raw, 2).unwrap())),
        ("s", Arc::new(StructArray::new(vec![Field::new("x", DataType::Int32, false)].into(), vec![inner], present))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn bind(text: &str) -> Result<Predicate> {
    Predicate::bind(&Filter::parse(text)?, &rows().schema())
}

fn matching(predicate: &Predicate, batch: &RecordBatch) -> Vec<usize> {
    let answers = predicate.evaluate(batch).unwrap();
    (0..answers.len()).filter(|&row| answers.is_valid(row) && answers.value(row)).collect()
}

#[test]
fn filters_follow_sql() {
    let cases: &[(&str, &[usize])] = &[
        ("n = 2", &[1]),
        ("N <> 2", &[0, 2]),
        ("2 < n", &[2]),
        ("n>=-3 and n<3", &[0, 1]),
        ("n = 2 OR n = 3 AND flag", &[1, 2]),
        ("NOT (n = 2 OR n = 3)", &[0]),
        ("n = NULL OR NOT n = NULL", &[]),
        ("n IN (3, 2.5, -3)", &[0, 2]),
        ("n NOT IN (3)", &[0, 1]),
        ("n NOT IN (3, NULL)", &[]),
        ("n BETWEEN 2 AND 3 AND TRUE", &[1, 2]),
        ("n NOT BETWEEN 2 AND 3", &[0]),
        ("n IS NULL", &[3]),
        ("n IS NOT NULL", &[0, 1, 2]),
        ("n > 2.5", &[2]),
        ("n >= -2.5", &[1, 2]),
        ("n <> 2.5", &[0, 1, 2]),
        ("n < 1e99 AND n > -1e99", &[0, 1, 2]),
        ("n = 0.02e2", &[1]),
        ("n = big", &[2]),
        ("price > n", &[2]),
        ("big = 9223372036854775806", &[1]),
        ("v = 0", &[0]),
        ("v > 8.5", &[2]),
        ("v IN ('NaN', -0)", &[0, 2]),
        ("\"two words\" = 'it''s'", &[0]),
        ("`two words` LIKE '_\\%'", &[2]),
        ("price = 12.5", &[2]),
        ("price <= -7.249", &[0]),
        ("day = DATE '2024-03-05'", &[2]),
        ("day < '1970-01-01 12:00:00'", &[0, 1]),
        ("at > '1969-12-31T23:59:59.9995'", &[1, 2]),
        ("at = '1970-01-01 02:00:00+02:00'", &[1]),
        ("NOT flag", &[1]),
        ("raw = X'00FF'", &[0]),
        ("s.x = 2", &[1]),
        ("s.x IS NULL", &[3]),
    ];
    for (text, expected) in cases {
        assert_eq!(matching(&bind(text).unwrap(), &rows()), *expected, "{text}");
    }
}

#[test]
fn a_bad_filter_says_what_is_wrong() {
    let too_deep = "(".repeat(100_000);
    let cases = [
        ("", "expected a column or a value at the end"),
        ("n = 1 n", "expected AND, OR or the end at character 7"),
        ("n = 'é", "the quote at character 5 is never closed"),
        ("n = 1; DROP", "unexpected ';'"),
        ("n IN ()", "expected a value"),
        ("1 = 1", "needs a column"),
        ("m = 1", "no column \"m\" among n, big"),
        ("n = book", "text goes in single quotes"),
        ("n = 'x'", "column n has type int, so it cannot be compared with 'x'"),
        ("day = 20240305", "cannot be compared with 20240305"),
        ("n.x = 1", "not a struct"),
        ("n LIKE '1%'", "LIKE needs text"),
        ("n = day", "cannot be compared"),
        (&too_deep, "nests more than 64 deep"),
    ];
    for (text, message) in cases {
        let error = bind(text).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn long_and_deep_filters_within_the_limit_run() {
    let long = vec!["n = 2"; 20_000].join(" OR ");
    let deep = format!("{}n = 2", "NOT ".repeat(MAX_DEPTH));
    for text in [long, deep] {
        assert_eq!(matching(&bind(&text).unwrap(), &rows()), [1]);
    }
}

fn range_of(min: ArrayRef, max: ArrayRef) -> ColumnStats {
    ColumnStats { min: Some(min), max: Some(max), may_hold_null: false, ..ColumnStats::default() }
}

#[test]
fn statistics_prune_only_what_they_rule_out() {
    let int = |value| Arc::new(Int32Array::from(vec![value])) as ArrayRef;
    let float = |value| Arc::new(Float64Array::from(vec![value])) as ArrayRef;
    let stats = |column: &Column| match column.path[0].as_str() {
        "n" => range_of(int(10), int(20)),
        "v" => range_of(float(1.0), float(2.0)),
        "big" => range_of(int(10), int(20)),
        "day" => ColumnStats::all_null(),
        _ => ColumnStats::default(),
    };
    let pruned = ["n = 9", "n > 20", "NOT n <= 20", "n IN (9, 21)", "n IS NULL", "v = 3", "day <> '2024-01-01'"];
    // A NaN may hide from the bounds of `v`, and those of `big` have the wrong type.
    let kept = ["n = 10", "n IN (9, 20)", "n <> 10", "n = 9 OR flag", "v > 3", "v = 'NaN'", "big = 9", "day IS NULL"];
    for text in pruned.iter().chain(&kept) {
        assert_eq!(bind(text).unwrap().may_match(&stats), kept.contains(text), "{text}");
    }
    assert!(bind("v = 8.5").unwrap().may_match(&|_| range_of(float(9.0), float(f64::NAN))));
}

fn any_filter() -> impl Strategy<Value = String> {
    let value = || prop::sample::select(&["-1", "0", "-0.0", "0.5", "1", "2", "'NaN'", "NULL"][..]);
    let op = prop::sample::select(&["=", "<>", "<", "<=", ">", ">="][..]);
    let test = prop_oneof![
        (op, value()).prop_map(|(op, value)| format!("v {op} {value}")),
        (value(), value()).prop_map(|(a, b)| format!("v IN ({a}, {b})")),
        Just("v IS NULL".to_owned()),
    ];
    test.prop_recursive(3, 8, 2, |term| {
        prop_oneof![
            term.clone().prop_map(|term| format!("NOT ({term})")),
            (term.clone(), term.clone()).prop_map(|(a, b)| format!("({a}) AND ({b})")),
            (term.clone(), term).prop_map(|(a, b)| format!("({a}) OR ({b})")),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

    #[test]
    fn pruning_never_loses_a_match(
        text in any_filter(),
        values in prop::collection::vec(prop::option::of(prop::sample::select(&[-1.0, -0.0, 0.0, 1.0, f64::NAN][..])), 1..4),
    ) {
        let numbers = || values.iter().flatten().copied().filter(|value| !value.is_nan());
        let bound = |value: Option<f64>| value.map(|value| Arc::new(Float64Array::from(vec![value])) as ArrayRef);
        let stats = ColumnStats {
            min: bound(numbers().reduce(f64::min)),
            max: bound(numbers().reduce(f64::max)),
            may_hold_null: values.contains(&None),
            may_hold_value: values.iter().any(Option::is_some),
            may_hold_nan: values.iter().flatten().any(|value| value.is_nan()),
        };
        let batch = RecordBatch::try_from_iter([("v", Arc::new(Float64Array::from(values)) as ArrayRef)]).unwrap();
        let predicate = bind(&text).unwrap();
        prop_assert!(matching(&predicate, &batch).is_empty() || predicate.may_match(&|_| stats.clone()));
    }

    #[test]
    fn no_text_makes_the_parser_panic(text in "[nv0-9eé '\"`().,<>=!+-]{0,20}") {
        if let Err(error) = bind(&text) {
            prop_assert!(error.to_string().starts_with("bad filter"));
        }
    }
}
