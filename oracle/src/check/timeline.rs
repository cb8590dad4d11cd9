//! Findings about instants that need more than the model: ages, markers, names.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{SystemTime, UNIX_EPOCH};

use drawstring::Result;
use drawstring::env::join;
use drawstring::format::file_name::split_path;
use drawstring::format::instant::InstantName;
use drawstring_model::Time;
use drawstring_model::meaning::TableType;
use drawstring_model::stored::{Action, Group, Instant, Kind, Name, Reader, State};

use super::{Audit, Cause, Finding};
use crate::lift::{PROPERTIES, time_of};

const HEARTBEATS: &str = ".hoodie/.heartbeat";
const MINUTE_MS: i64 = 60_000;
/// A lone writer keeps no heartbeat, so it gets far longer than a heartbeat's two minutes.
const STUCK_AFTER_MS: i64 = 60 * MINUTE_MS;
/// A plan may wait for a service that runs once a day.
const PLAN_STUCK_AFTER_MS: i64 = 25 * 60 * MINUTE_MS;

fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

impl Audit<'_> {
    /// The paths of an instant's files on the active timeline.
    pub(super) fn files_of_instant(&self, time: Time) -> impl Iterator<Item = &str> {
        let is_its = move |path: &&str| {
            InstantName::parse(split_path(path).1).is_some_and(|name| time_of(&name.time) == Some(time))
        };
        self.fetched.contents.keys().map(String::as_str).filter(is_its)
    }

    pub(super) async fn check_timeline(&mut self) -> Result<()> {
        let mut findings = self.stuck_instants().await?;
        findings.extend(self.leftover_markers().await?);
        findings.extend(self.unmarked_files().await?);
        findings.extend(self.groups_in_two_plans());
        if self.settings.is_from_backup {
            let message = "hoodie.properties is missing or damaged, and only its backup can be read";
            findings.push(Finding::new(Cause::PropertiesInBackup, message).in_files([PROPERTIES]));
        }
        let logs: Vec<_> = self.table.slices(Reader::Named, Time::MAX).into_values().flat_map(|s| s.logs).collect();
        if self.table.config.table_type == TableType::CopyOnWrite && !logs.is_empty() {
            let message = "the table says that it is copy-on-write, so readers ignore its committed logs";
            findings.push(Finding::new(Cause::WrongTableType, message).in_files([PROPERTIES]).in_files(logs));
        }
        self.report.findings.extend(findings);
        Ok(())
    }

    async fn stuck_instants(&self) -> Result<Vec<Finding>> {
        let (heartbeats, now_ms) = (self.store.list(HEARTBEATS).await?.files, now_ms());
        let stuck = |instant: &Instant| {
            let files: Vec<&str> = self.files_of_instant(instant.requested).collect();
            let beats = heartbeats.iter().filter(|file| time_of(&file.name) == Some(instant.requested));
            let signs = files.iter().filter_map(|path| self.fetched.metadata.get(*path)).chain(beats);
            let idle_ms = now_ms.saturating_sub(signs.map(|file| file.modified_ms).max()?);
            let is_waiting = instant.action.has_plan() && instant.state == State::Requested;
            (idle_ms > if is_waiting { PLAN_STUCK_AFTER_MS } else { STUCK_AFTER_MS }).then(|| {
                let message = format!("{instant} has shown no sign of life for {} minutes", idle_ms / MINUTE_MS);
                Finding::new(Cause::StuckInstant, message).at([instant.requested]).in_files(files)
            })
        };
        Ok(self.table.timeline.pending().filter_map(stuck).collect())
    }

    async fn leftover_markers(&self) -> Result<Vec<Finding>> {
        let (mut findings, folders) = (Vec::new(), self.store.list(".hoodie/.temp").await?.folders);
        // A writer of ours, whose heartbeat is signed, keeps it until it removes its markers.
        let mut live = self.store.list(HEARTBEATS).await?.files;
        live.retain(|beat| beat.size > 0 && now_ms() - beat.modified_ms < 2 * MINUTE_MS);
        for name in folders.into_iter().filter(|name| live.iter().all(|beat| beat.name != *name)) {
            let (folder, Some(time)) = (format!(".hoodie/.temp/{name}"), time_of(&name)) else { continue };
            let is_pending = self.table.timeline.get(time).is_some_and(Instant::is_pending);
            if !is_pending && !self.store.list_deep(&folder).await?.is_empty() {
                let message = format!("the markers of {name} were left behind");
                findings.push(Finding::new(Cause::LeftoverMarkers, message).at([time]).in_files([folder]));
            }
        }
        Ok(findings)
    }

    /// The files of pending writes that a rollback by markers would leave.
    async fn unmarked_files(&self) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for write in self.table.timeline.pending().filter(|instant| instant.action == Action::Write) {
            let folder = format!(".hoodie/.temp/{:017}", write.requested);
            let mut markers = BTreeSet::new();
            for file in self.store.list_deep(&folder).await? {
                if file.starts_with("MARKERS") {
                    let lines = self.store.find(&join(&folder, &file)).await?.unwrap_or_default();
                    markers.extend(String::from_utf8_lossy(&lines).lines().map(str::to_owned));
                }
                markers.insert(file);
            }
            let is_marked = |name: &&Name| {
                let kinds = ["CREATE", if name.kind == Kind::Base { "MERGE" } else { "APPEND" }];
                kinds.iter().any(|kind| markers.contains(&format!("{name}.marker.{kind}")))
            };
            let own = self.table.files.keys().filter(|name| name.time == write.requested && name.kind != Kind::Changes);
            let unmarked: Vec<&Name> = own.filter(|name| !is_marked(name)).collect();
            if !unmarked.is_empty() && self.table.timeline.rollbacks_of(write.requested).next().is_none() {
                let finding = Finding::new(Cause::UnmarkedFile, format!("{write} has files that no marker announces"));
                findings.push(finding.at([write.requested]).in_files(unmarked));
            }
        }
        Ok(findings)
    }

    fn groups_in_two_plans(&self) -> Vec<Finding> {
        let mut planned: BTreeMap<&Group, &Instant> = BTreeMap::new();
        let mut findings = Vec::new();
        let rewrites = |plan: &&Instant| plan.action.has_plan() && plan.action != Action::LogCompaction;
        for plan in self.table.timeline.pending().filter(rewrites) {
            for name in plan.files() {
                if let Some(other) = planned.insert(&name.group, plan).filter(|other| other.requested != plan.requested)
                {
                    let message = format!("{other} and {plan} both rewrite {}", name.group);
                    let finding = Finding::new(Cause::GroupInTwoPlans, message).at([other.requested, plan.requested]);
                    findings.push(finding.in_files(self.files_of_instant(plan.requested)));
                }
            }
        }
        findings
    }
}
