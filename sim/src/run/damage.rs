//! The end of some runs: a data file is damaged, work may go on, and the operator repairs the table.

use drawstring::ErrorKind;
use drawstring::env::{PutMode, join};
use drawstring_model::Invariant;
use drawstring_model::meaning::{Isolation, Query};

use super::{Going, Run};
use crate::check::Check;
use crate::client::{Job, Outcome};
use crate::schedule::Service;
use crate::world::Request;

const SET_ASIDE: &str = ".hoodie/.drawstring/set-aside";

impl Run {
    pub(super) async fn damage_and_repair(&mut self) -> Going {
        let mut rng = fastrand::Rng::with_seed(self.setup.entropy ^ 3).fork();
        // A schedule that is written out has no entropy.
        if self.setup.entropy == 0 || self.setup.isolation != Isolation::Strict || !self.without.is_empty() {
            return Ok(());
        }
        let (kind, choice) = (rng.u8(..6), rng.usize(..));
        let is_aimed = kind > 2;
        let damaged = match kind {
            // Nothing but the metadata table shows the loss of an old log, and a compaction would make it final.
            _ if is_aimed => self.judge.log_of_archived_commit(),
            0 => self.judge.file_to_damage(choice),
            _ => None,
        };
        let Some(damaged) = damaged else { return Ok(()) };
        let path = damaged.path.to_string();
        let rest = self
            .files
            .get(&path)
            .filter(|_| rng.bool() && !is_aimed)
            .map(|bytes| bytes.slice(..rng.usize(..bytes.len())));
        let request = match rest.clone() {
            Some(bytes) => Request::Put { path: path.clone(), bytes, mode: PutMode::Overwrite },
            None => Request::Delete { path: path.clone() },
        };
        let whole = self.operate(Job::Query(Query::Snapshot)).await?;
        _ = self.files.serve(&request, self.world.get().now_ms);
        // A handle would still have the file in its cache.
        self.restart(self.actors().end);
        let services = [Service::Compact, Service::Cluster, Service::ScheduleCompaction, Service::ScheduleClustering];
        let rewrites = services.get(rng.usize(..if is_aimed { 2 } else { 5 })).copied();
        if let Some(service) = rewrites.filter(|_| rest.is_some() || self.judge.must_miss(&damaged)) {
            self.operate(Job::Service(service, None)).await?;
            let read = self.operate(Job::Query(Query::Snapshot)).await?;
            self.judge.read_with_damage(&damaged, service, whole, read)?;
        }
        let outcomes = [
            self.operate(Job::Service(Service::Repair, None)).await?,
            self.operate(Job::Query(Query::Snapshot)).await?,
            self.operate(Job::Service(Service::CheckMetadata, None)).await?,
        ];
        self.judge.salvaged(&damaged, outcomes)?;
        for service in [Service::RunCompaction, Service::RunClustering] {
            if let Outcome::Failed(error) = self.operate(Job::Service(service, None)).await?
                && error.kind() == ErrorKind::Damaged
            {
                return Err(Check::Progress.fails(format!("after a repair, {service} cannot be run: {error}")));
            }
        }
        if self.files.get(&join(SET_ASIDE, &path)) != rest.as_ref() {
            return Err(Check::Holds(Invariant::Durable).fails(format!("a repair did not set {path} aside")));
        }
        Ok(())
    }

    pub(super) async fn operate(&mut self, job: Job) -> Going<Outcome> {
        self.members[self.actors().end].client.start(job);
        self.serve_operator().await
    }
}
