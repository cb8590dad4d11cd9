//! Checks of what a write would leave.

use std::sync::Arc;

use async_trait::async_trait;
use drawstring::{Error, ErrorKind, Operation, Read, Result, Validator};

use crate::support::*;

#[derive(Debug)]
struct AtMost(usize);

#[async_trait]
impl Validator for AtMost {
    async fn validate(&self, before: Read, after: Read) -> Result<()> {
        let (before, after) = (sorted_text(before.columns(["v"])).await, sorted_text(after.columns(["v"])).await);
        if after.len() <= self.0 {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Rejected, format!("{before:?} to {after:?}")))
        }
    }
}

#[tokio::test]
async fn a_validator_sees_the_write_merged_in_and_its_failure_leaves_nothing() {
    for table_type in BOTH_TYPES {
        let fixture = Fixture::of(&spec(table_type), options(&[]).validator(Arc::new(AtMost(2)))).await;
        fixture.upsert(&[("a", "p", 5, "first"), ("b", "p", 5, "first")]).await;
        let (rows, files) = (fixture.rows().await, fixture.data_files());
        let change = batch(&[("a", "p", 4, "late"), ("b", "p", 6, "newer"), ("c", "q", 1, "new")]);
        let error = fixture.table.write(Operation::Upsert, input([change])).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Rejected);
        assert_eq!(error.to_string(), r#"["first", "first"] to ["first", "new", "newer"]"#);
        assert_eq!((fixture.rows().await, fixture.data_files()), (rows, files));
    }
}

#[tokio::test]
async fn two_writes_that_each_pass_alone_do_not_pass_together() {
    let fixture = Fixture::of(&spec(BOTH_TYPES[0]), options(&[]).validator(Arc::new(AtMost(2)))).await;
    fixture.upsert(&[("a", "p", 1, "x")]).await;
    let mut slow = fixture.table.begin().await.unwrap();
    slow.write(Operation::Upsert, input([batch(&[("b", "q", 1, "slow")])])).await.unwrap();
    fixture.upsert(&[("c", "r", 1, "quick")]).await;
    assert_eq!(slow.commit().await.unwrap_err().to_string(), r#"["quick", "x"] to ["quick", "slow", "x"]"#);
}
