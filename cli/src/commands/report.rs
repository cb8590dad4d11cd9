//! `drawstring report`

use std::path::{Path, PathBuf};

use drawstring::{Options, Table};
use drawstring_sim::{Executor, Fidelity};

use super::block_on;
use super::sim::read_schedule;
use crate::failure::{Failure, Result, Status};

#[derive(clap::Args)]
pub struct Args {
    /// A table's path or URL, or a schedule that `sim` saved
    #[arg(value_name = "TABLE|FAILURE")]
    subject: String,
    /// The page to write
    #[arg(long, short, value_name = "FILE.html")]
    output: PathBuf,
}

pub fn run(args: Args) -> Result<Status> {
    let page = if Path::new(&args.subject).is_file() {
        log::set_max_level(log::LevelFilter::Off);
        read_schedule(args.subject.as_ref())?.replay(Executor::default(), Fidelity::Exact)?.page()
    } else {
        block_on(async {
            let table = Table::open(&args.subject, Options::new()).await?;
            let stored = drawstring_oracle::lift(table.env().store.as_ref(), None).await?;
            Ok(drawstring_sim::report::table_page(&format!("Table {}", table.name()), &stored))
        })?
    };
    std::fs::write(&args.output, page).map_err(|error| Failure::input(error).context(args.output.display()))?;
    Ok(Status::Fine)
}
