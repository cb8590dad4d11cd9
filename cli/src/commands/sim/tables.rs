//! The searches whose result is a table: hazards and enumerations.

use drawstring_sim::{Campaign, Enumeration, HAZARDS, Hazard, Hunt, Misread, OLD_LOG_HAZARDS};
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::{Args, print_text, save, shrunk, status};
use crate::failure::{Result, Status};
use crate::output::{grid, print_json, print_line};

pub(super) fn hazards(args: &Args, campaign: &Campaign, bar: &ProgressBar) -> Result<Status> {
    args.save.iter().try_for_each(std::fs::create_dir_all)?;
    let is_chosen = |hazard: &&Hazard| args.without.is_empty() || args.without.contains(&hazard.rule);
    let announce = |hazard: &&Hazard| bar.set_message(format!("looking for {}", hazard.rule));
    let (mut rows, mut stories) = (Vec::new(), Vec::new());
    for hazard in HAZARDS.iter().filter(is_chosen).inspect(announce) {
        let hunt = hazard.hunt(campaign)?;
        if let (Some(hunt), Some(folder)) = (&hunt, &args.save) {
            save(&hunt.shrunk.schedule, &folder.join(format!("{}.json", hazard.rule)))?;
        }
        stories.extend(hunt.iter().map(|hunt| hunt.shrunk.story()));
        rows.push(hazard_row(hazard, hunt, |record| record.schedule.steps.len()));
    }
    for hazard in OLD_LOG_HAZARDS.iter().filter(is_chosen).inspect(announce) {
        let hunt = hazard.hunt_in_old_logs(campaign)?;
        stories.extend(hunt.iter().map(|hunt| hunt.shrunk.story()));
        rows.push(hazard_row(hazard, hunt, Misread::steps));
    }
    bar.finish_and_clear();
    print_rows(args, &["hazard", "invariant", "seeds", "seconds", "steps", "harmless_with_rule"], &[2, 3, 4], &rows)?;
    if !args.without.is_empty() && !args.json {
        stories.iter().try_for_each(|story| print_text(&format!("\n{story}")))?;
    }
    Ok(status(rows.iter().any(|row| row["harmless_with_rule"] != true)))
}

fn hazard_row<Case>(hazard: &Hazard, hunt: Option<Hunt<Case>>, steps: fn(&Case) -> usize) -> Value {
    let name = hazard.rule.name();
    hunt.map_or(json!({"hazard": name, "invariant": "not found"}), |hunt| {
        json!({
            "hazard": name,
            "invariant": hunt.invariant,
            "seeds": hunt.seeds,
            "seconds": (hunt.elapsed.as_secs_f64() * 10.0).round() / 10.0,
            "steps": steps(&hunt.shrunk),
            "harmless_with_rule": hunt.is_stopped_by_rule,
        })
    })
}

pub(super) fn enumerations(args: &Args, bar: &ProgressBar) -> Result<Status> {
    let (mut rows, mut failure) = (Vec::new(), None);
    for enumeration in Enumeration::standard() {
        bar.set_message(enumeration.name);
        let coverage = enumeration.run(args.executor, &args.without);
        let broken = coverage.failure.as_ref().and_then(|record| record.failure()?.findings.first());
        rows.push(json!({
            "pair": enumeration.name,
            "states": coverage.states,
            "interleavings": format!("{:.1e}", coverage.interleavings as f64),
            "runs": coverage.tally.runs,
            "verdict": broken.map_or("holds".to_owned(), |finding| format!("breaks {}", finding.check.name())),
        }));
        failure = failure.or(coverage.failure);
    }
    let failure = failure.map(|record| shrunk(record, args));
    bar.finish_and_clear();
    print_rows(args, &["pair", "states", "interleavings", "runs", "verdict"], &[1, 2, 3], &rows)?;
    if let Some(record) = &failure {
        args.save.iter().try_for_each(|file| save(&record.schedule, file))?;
        if !args.json {
            print_text(&record.story())?;
        }
    }
    Ok(status(failure.is_some()))
}

fn print_rows(args: &Args, columns: &[&str], numeric: &[usize], rows: &[Value]) -> Result<()> {
    if args.json {
        return print_json(&rows);
    }
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::Bool(holds) => if *holds { "yes" } else { "NO" }.to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let header: Vec<_> = columns.iter().map(|column| column.replace('_', " ")).collect();
    print_line(grid(&header, numeric, rows.iter().map(|row| columns.iter().map(|name| cell(&row[name])).collect())))
}
