//! Table services and concurrent writers, through the public API on local disk.

mod alter;
mod archive;
mod benchmarks;
mod clean;
mod clustering;
mod columns;
mod compaction;
mod concurrency;
mod everyday;
mod options;
mod restore;
mod rollback;
#[allow(dead_code)]
#[path = "../write/support.rs"]
mod support;
mod upgrade;

use drawstring::{Action, Operation, Service, ServiceReport, State, Table, Transaction};
use support::{Fixture, Row, batch, input};

impl Fixture {
    async fn run(&self, service: Service) -> Vec<ServiceReport> {
        self.table.run(&service).await.unwrap()
    }

    /// A transaction that has written its files and not committed.
    async fn pending(&self, rows: &[Row<'_>]) -> Transaction {
        pending(&self.table, Operation::Upsert, rows).await
    }

    /// Upserts key `a` once for each of `versions`, and returns the requested times.
    async fn versions(&self, versions: std::ops::Range<i64>) -> Vec<String> {
        let mut times = Vec::new();
        for version in versions {
            times.push(self.upsert(&[("a", "p", version, "x")]).await.instant);
        }
        times
    }

    async fn count(&self, action: Action, state: State) -> usize {
        let timeline = self.table.timeline().await.unwrap();
        timeline.iter().filter(|instant| instant.action == action && instant.state == state).count()
    }

    /// Ends every heartbeat, as the passing of time would for a dead process.
    fn expire_heartbeats(&self) {
        for file in std::fs::read_dir(self.path().join(".hoodie/.heartbeat")).unwrap() {
            std::fs::File::open(file.unwrap().path()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
    }

    async fn assert_healthy(&self) {
        let report = drawstring_oracle::check(self.table.env().store.as_ref(), &Default::default()).await.unwrap();
        assert!(report.findings.is_empty(), "{report:#?}");
    }
}

async fn pending(table: &Table, operation: Operation, rows: &[Row<'_>]) -> Transaction {
    let mut transaction = table.begin().await.unwrap();
    transaction.write(operation, input([batch(rows)])).await.unwrap();
    transaction
}
