//! Version 6 appends every write to a shared log, failed ones too. Whatever is in it, only commits show.

use std::collections::BTreeMap;

use drawstring::format::log::OrderingValue;
use drawstring::rules::Rule;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestError, TestRunner};

use crate::forge::{Forge, encode, named};
use crate::support::{rows, without_rule};

#[derive(Clone, Debug)]
enum Step {
    Upsert(i32),
    Delete(i32),
    /// A write that appends two blocks and never commits. With an index, it dies after that many bytes.
    Fail(i32, Option<Index>),
    /// Rolls back the oldest failed write, however much has been appended since.
    RollBack,
    /// Archives every commit but the newest, if no write is pending.
    Archive,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        3 => (0..4).prop_map(Step::Upsert),
        1 => (0..4).prop_map(Step::Delete),
        2 => (0..4, any::<Option<Index>>()).prop_map(|(id, cut)| Step::Fail(id, cut)),
        2 => Just(Step::RollBack),
        2 => Just(Step::Archive),
    ];
    vec(step, 1..12)
}

/// The table, and the `ts` that each key must have.
fn play(steps: &[Step]) -> (Forge, BTreeMap<i64, i64>) {
    let mut forge = Forge::new(6, &[]);
    let mut commits = vec![forge.commit_bases(&[("", named(&[(0, 0, "")]))])];
    let (mut expected, mut failed) = (BTreeMap::from([(0, 0)]), Vec::new());
    for (ts, step) in (1..).zip(steps) {
        // The magic inside a value must not pass for the start of a block.
        let record = |id| named(&[(id, ts, "#HUDI#")]);
        match *step {
            Step::Upsert(id) => {
                commits.push(forge.commit_records(&record(id)));
                expected.insert(id.into(), ts);
            }
            Step::Delete(id) => {
                commits.push(forge.commit_log(|write| vec![write.deletes(&[(id, OrderingValue::Plain)])]));
                expected.remove(&id.into());
            }
            Step::Fail(id, cut) => {
                let mut write = forge.begin();
                let bytes = encode(&[write.records(&record(id)), write.deletes(&[(0, OrderingValue::Plain)])]);
                forge.add_log(&mut write, &bytes[..cut.map_or(bytes.len(), |cut| cut.index(bytes.len()))]);
                failed.push(write.time);
            }
            Step::RollBack if !failed.is_empty() => {
                let (target, mut rollback) = (failed.remove(0), forge.begin());
                let command = encode(&[rollback.rollback(&target)]);
                forge.add_log(&mut rollback, &command);
                [target, rollback.time].iter().for_each(|time| forge.forget(time));
            }
            Step::Archive if failed.is_empty() && commits.len() > 1 => {
                // A delete records no schema here, so the table would lose it.
                commits.push(forge.commit_records(&record(4)));
                expected.insert(4, ts);
                commits.drain(..commits.len() - 1).for_each(|time| forge.forget(&time));
            }
            Step::RollBack | Step::Archive => {}
        }
    }
    (forge, expected)
}

fn search(without: Option<Rule>) -> Result<(), TestError<Vec<Step>>> {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let config =
        ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..<_>::default() };
    TestRunner::new(config).run(&steps(), |steps| {
        let (forge, expected) = play(&steps);
        let found = runtime.block_on(async {
            let table = forge.open(&[]).await;
            match without {
                Some(rule) => rows(without_rule(&table, rule).await.read()).await,
                None => rows(table.read()).await,
            }
        })?;
        let found = found.iter().map(|row| (row["id"].as_i64().unwrap(), row["ts"].as_i64().unwrap()));
        prop_assert_eq!(found.collect::<BTreeMap<_, _>>(), expected, "wrong rows");
        Ok(())
    })
}

#[test]
fn only_committed_blocks_show() {
    search(None).unwrap();
}

#[test]
fn the_search_finds_each_hazard_when_its_rule_is_off() {
    for rule in [Rule::RollbackBlockNotApplied, Rule::TornBlockSwallowsGoodBlock] {
        let outcome = search(Some(rule));
        let found_it = matches!(&outcome, Err(TestError::Fail(reason, _)) if reason.message().contains("wrong rows"));
        assert!(found_it, "{}: {outcome:?}", rule.name());
    }
}

#[tokio::test]
async fn a_few_torn_bytes_do_not_hide_the_block_before_them() {
    let mut forge = Forge::new(6, &[]);
    forge.commit_bases(&[("", named(&[(0, 0, "")]))]);
    for length in 1..=14 {
        forge.commit_records(&named(&[(length as i32, 0, "")]));
        let mut failed = forge.begin();
        let bytes = encode(&[failed.records(&named(&[(99, 0, "")]))]);
        forge.add_log(&mut failed, &bytes[..length]);
    }
    assert_eq!(forge.open(&[]).await.read().count().await.unwrap(), 15);
}
