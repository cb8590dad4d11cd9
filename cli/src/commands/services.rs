//! The commands that run a table service: `compact`, `cluster`, `clean`, `archive`, `savepoint`, `restore`, `rollback`.

use clap::ValueEnum;
use drawstring::{Service, ServiceReport};
use serde_json::json;

use super::table::TableArgs;
use crate::failure::{Failure, Result, Status};
use crate::output::{print_json, print_line, print_records};
use crate::terminal::{self, printable};

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    pub table: TableArgs,
    /// Show what a run would do, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// For the services that publish a plan before they act.
#[derive(clap::Args, Default)]
struct Steps {
    /// Publish a plan, for this or another engine to execute later
    #[arg(long, conflicts_with_all = ["execute_only", "dry_run"])]
    schedule_only: bool,
    /// Execute the pending plans, and make no new one
    #[arg(long, conflicts_with = "dry_run")]
    execute_only: bool,
}

#[derive(clap::Args)]
pub struct Compact {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    steps: Steps,
    /// Merge each slice's logs into one log, and leave its base file alone
    #[arg(long)]
    logs: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Layout {
    /// By the first column, then by the second
    Linear,
    /// Along a Z curve, which serves filters on any of the columns
    #[value(alias = "zorder")]
    ZOrder,
    /// Along a Hilbert curve, which keeps near values closer still
    Hilbert,
}

#[derive(clap::Args)]
pub struct Cluster {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    steps: Steps,
    /// Sort the new files by these columns
    #[arg(long, value_name = "C,..")]
    sort_by: Option<String>,
    /// How to combine several sort columns [default: linear]
    #[arg(long, requires = "sort_by")]
    layout: Option<Layout>,
}

#[derive(clap::Args)]
pub struct Clean {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    steps: Steps,
    /// Keep what the last N commits need [default: the table's retention]
    #[arg(long, value_name = "N", group = "policy")]
    keep_commits: Option<u32>,
    /// Keep N slices of each file group
    #[arg(long, value_name = "N", group = "policy")]
    keep_versions: Option<u32>,
    /// Keep what the commits of the last N hours need
    #[arg(long, value_name = "N", group = "policy")]
    keep_hours: Option<u32>,
}

#[derive(Clone, Copy, ValueEnum)]
enum SavepointAction {
    /// Keep a commit's files from being cleaned
    Create,
    /// Show the savepoints
    List,
    /// Let a savepoint's files be cleaned again
    Delete,
}

#[derive(clap::Args)]
pub struct Savepoint {
    #[command(flatten)]
    common: Common,
    /// What to do
    action: SavepointAction,
    /// A commit's requested time [default for create: the newest]
    #[arg(required_if_eq("action", "delete"))]
    instant: Option<String>,
    /// A note to store with a new savepoint
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
}

#[derive(clap::Args)]
pub struct Restore {
    #[command(flatten)]
    common: Common,
    /// A commit's requested time, or a date and time. Every later commit is undone
    instant: String,
}

#[derive(clap::Args)]
pub struct Rollback {
    #[command(flatten)]
    common: Common,
    /// A pending instant [default: every write and clustering whose process is known to be dead]
    instant: Option<String>,
}

pub async fn compact(args: Compact) -> Result<Status> {
    args.common.run(if args.logs { Service::LogCompaction } else { Service::Compaction }, args.steps).await
}

pub async fn cluster(mut args: Cluster) -> Result<Status> {
    let layout = args.layout.and_then(|layout| layout.to_possible_value());
    args.common.table.set_from_flag("hoodie.clustering.plan.strategy.sort.columns", args.sort_by);
    args.common.table.set_from_flag("hoodie.layout.optimize.strategy", layout.as_ref().map(|it| it.get_name()));
    args.common.run(Service::Clustering, args.steps).await
}

pub async fn clean(mut args: Clean) -> Result<Status> {
    for (policy, key, kept) in [
        ("KEEP_LATEST_COMMITS", "hoodie.clean.commits.retained", args.keep_commits),
        ("KEEP_LATEST_FILE_VERSIONS", "hoodie.clean.fileversions.retained", args.keep_versions),
        ("KEEP_LATEST_BY_HOURS", "hoodie.clean.hours.retained", args.keep_hours),
    ] {
        args.common.table.set_from_flag("hoodie.clean.policy", kept.map(|_| policy));
        args.common.table.set_from_flag(key, kept);
    }
    args.common.run(Service::Clean, args.steps).await
}

pub async fn archive(args: Common) -> Result<Status> {
    args.run(Service::Archive, Steps::default()).await
}

pub async fn savepoint(args: Savepoint) -> Result<Status> {
    let service = match (args.action, args.instant) {
        (SavepointAction::Create, instant) => Service::Savepoint { instant, comment: args.comment.unwrap_or_default() },
        (SavepointAction::Delete, instant) => Service::DeleteSavepoint(instant.unwrap_or_default()),
        (SavepointAction::List, Some(_)) => return Err(Failure::input("`list` takes no instant")),
        (SavepointAction::List, None) => {
            let savepoints = args.common.table.open().await?.savepoints().await?;
            let records: Vec<_> =
                savepoints.iter().map(|it| json!({"instant": it.instant, "comment": it.comment})).collect();
            return print_records(&records, args.common.json, "The table has no savepoints.").map(|()| Status::Fine);
        }
    };
    args.common.run(service, Steps::default()).await
}

pub async fn restore(args: Restore) -> Result<Status> {
    args.common.run(Service::Restore(args.instant), Steps::default()).await
}

pub async fn rollback(args: Rollback) -> Result<Status> {
    args.common.run(Service::Rollback(args.instant), Steps::default()).await
}

/// A service's name, and what it does to the files and to the instants of its report.
fn wording(service: &Service) -> (&'static str, &'static str, &'static str) {
    match service {
        Service::Compaction => ("compaction", "merged", ""),
        Service::LogCompaction => ("log compaction", "merged", ""),
        Service::Clustering => ("clustering", "rewritten", ""),
        Service::Clean => ("clean", "deleted", "rolled back"),
        Service::Archive => ("archival", "", "archived"),
        Service::Savepoint { .. } => ("savepoint", "protected", ""),
        Service::DeleteSavepoint(_) => ("removal of savepoint", "released", ""),
        Service::Restore(_) => ("restore", "deleted", "undone"),
        _ => ("rollback", "deleted", "rolled back"),
    }
}

impl Common {
    async fn run(&self, service: Service, steps: Steps) -> Result<Status> {
        let table = self.table.open().await?;
        let (name, ..) = wording(&service);
        let work = async {
            match (&service, &steps) {
                (Service::Restore(target), _) if self.dry_run => table.preview_restore(target).await.map(|it| vec![it]),
                (Service::Restore(target), _) => table.restore(target).await.map(|it| vec![it]),
                _ if self.dry_run => table.preview(&service).await.map(Vec::from_iter),
                (_, Steps { schedule_only: true, .. }) => table.schedule(&service).await.map(Vec::from_iter),
                (_, Steps { execute_only: true, .. }) => table.execute(&service).await,
                _ => table.run(&service).await,
            }
        };
        let reports = terminal::while_showing(name, work).await?;
        if self.json {
            let record = |it: &ServiceReport| json!({"instant": it.instant, "completed": it.completion, "files": it.files, "instants": it.instants});
            print_json(&reports.iter().map(record).collect::<Vec<_>>())?;
        } else if reports.is_empty() {
            print_line(format!("{name}: nothing to do"))?;
        } else {
            reports.iter().try_for_each(|report| self.print(&service, report, steps.schedule_only))?;
        }
        Ok(Status::Fine)
    }

    fn print(&self, service: &Service, report: &ServiceReport, is_scheduled: bool) -> Result<()> {
        let (name, files_were, instants_were) = wording(service);
        let tense = if self.dry_run {
            "would be "
        } else if is_scheduled {
            "to be "
        } else {
            ""
        };
        let counts = [(report.instants.len(), "instant", instants_were), (report.files.len(), "file", files_were)];
        let phrase = |(count, noun, verb)| format!("{count} {noun}{} {tense}{verb}", if count == 1 { "" } else { "s" });
        let effects: Vec<_> = counts.into_iter().filter(|(count, ..)| *count > 0).map(phrase).collect();
        let instant = report.instant.as_ref().map(|time| format!(" {time}")).unwrap_or_default();
        print_line(format!(
            "{name}{instant}: {}",
            if effects.is_empty() { "no files".into() } else { effects.join(", ") }
        ))?;
        let mut listed = report.instants.iter().chain(&report.files).filter(|_| self.dry_run);
        listed.try_for_each(|item| print_line(format!("  {}", printable(item))))
    }
}
