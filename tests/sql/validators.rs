//! Hudi's three forms, given by Hudi's options.

use drawstring::{ErrorKind, Result};
use drawstring_sql::SqlValidator;

use crate::{orders, run};

/// How each insert ends under the validator, and the prices that are left.
async fn outcomes(form: &str, queries: &str, inserts: [&str; 2]) -> ([Result<()>; 2], Vec<String>) {
    let key = format!("hoodie.precommit.validators.{form}.sql.queries");
    let (_folder, _, session) = orders(SqlValidator::options([(key.as_str(), queries)]).unwrap()).await;
    let insert = async |row| run(&session, &format!("INSERT INTO orders VALUES ({row})")).await.map(drop);
    ([insert(inserts[0]).await, insert(inserts[1]).await], run(&session, "SELECT price FROM orders").await.unwrap())
}

#[tokio::test]
async fn each_form_passes_one_write_and_rejects_the_next() {
    for (form, queries, second, words) in [
        ("equality", "SELECT id FROM <TABLE_NAME> WHERE price < 0", "2, 'a', -1", "gave 0 rows, and now gives 2"),
        ("inequality", "SELECT sum(price) FROM <TABLE_NAME>", "2, 'b', 0", "still gives 3.0"),
        (
            "single.value",
            "SELECT max(nullif(shop, ';#')) FROM <TABLE_NAME>#a; SELECT count(*) FROM <TABLE_NAME> WHERE price IS NULL#0",
            "1, 'a', NULL",
            "gives 1, not 0",
        ),
    ] {
        let ([first, second], left) = outcomes(form, queries, ["1, 'a', 3", second]).await;
        first.unwrap();
        let error = second.unwrap_err();
        assert!(error.kind() == ErrorKind::Rejected && error.to_string().contains(words), "{error}");
        assert_eq!(left, ["3.0"]);
    }
}

#[tokio::test]
async fn a_validator_that_cannot_run_commits_nothing() {
    let ([first, _], left) = outcomes("equality", "SELECT cost FROM <TABLE_NAME>", ["1, 'a', 3"; 2]).await;
    assert!(first.unwrap_err().to_string().contains("cost") && left.is_empty());
    let refusal = |key, value| SqlValidator::options([(key, value)]).unwrap_err().to_string();
    assert!(refusal("hoodie.precommit.validators", "com.example.Check").contains("com.example.Check"));
    assert!(refusal("hoodie.precommit.validators.single.value.sql.queries", "SELECT 1").contains("#VALUE"));
}
