//! A history depends on its schedule alone.

use std::collections::BTreeSet;
use std::process::Command;

use drawstring_sim::schedule::{Schedule, Step};
use drawstring_sim::{Campaign, Error, Executor, Fidelity};

use crate::{hazard_schedule, seeds};

fn digests(executor: Executor, count: u64) -> Vec<u64> {
    let campaign = Campaign { executor, ..Campaign::new(seeds(count)) };
    campaign.seeds.clone().map(|seed| campaign.run_seed(seed).digest()).collect()
}

#[test]
fn a_seed_gives_the_same_history_and_bytes_on_every_executor() {
    let first = digests(Executor::default(), 8);
    assert_eq!(first.iter().collect::<BTreeSet<_>>().len(), 8, "seeds must differ");
    for executor in Executor::ALL {
        assert_eq!(digests(*executor, 8), first, "on {}", executor.name());
    }
}

#[test]
fn a_seed_gives_the_same_history_in_a_new_process() {
    const IS_CHILD: &str = "DRAWSTRING_PRINT_DIGESTS";
    let line = format!("digests: {:?}", digests(Executor::default(), 3));
    if std::env::var_os(IS_CHILD).is_some() {
        return println!("{line}");
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args(["history_in_a_new_process", "--nocapture"]).env(IS_CHILD, "1").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains(&line), "{output:?}");
}

#[test]
fn a_saved_schedule_replays_its_history() {
    for seed in seeds(8) {
        let record = Campaign::new(0..0).run_seed(seed);
        let saved = Schedule::from_json(&record.schedule.to_json()).unwrap();
        let replayed = saved.replay(Executor::default(), Fidelity::Exact).unwrap();
        assert_eq!((replayed.digest(), replayed.schedule), (record.digest(), record.schedule), "seed {seed}");
    }
}

#[test]
fn a_schedule_that_cannot_be_followed_says_where() {
    let mut schedule = hazard_schedule("no-conflict-check");
    let stop = schedule.steps.iter_mut().enumerate().find_map(|(index, step)| match step {
        Step::Run { through: Some(point), .. } => Some((index, point)),
        _ => None,
    });
    let (index, point) = stop.unwrap();
    point.time = 999;
    let error = schedule.replay(Executor::default(), Fidelity::Exact).unwrap_err();
    assert!(matches!(&error, Error::Astray(why) if why.starts_with(&format!("step {}:", index + 1))), "{error}");
}

#[test]
fn a_malformed_schedule_is_refused() {
    let json = hazard_schedule("no-conflict-check").to_json();
    let mut with_empty_pages = hazard_schedule("no-conflict-check");
    with_empty_pages.setup.page_size = Some(0);
    let refusal = |text: &str| Schedule::from_json(text).unwrap_err().to_string();
    assert!(refusal(&json.replace("\"version\": 1", "\"version\": 2")).contains("version 2"));
    assert!(refusal(&with_empty_pages.to_json()).contains("empty pages"));
    assert!(refusal(&json[..json.len() / 2]).contains("not a schedule"));
    let unknown_rule = Schedule::from_json(&json.replace("no-conflict-check", "no-such-rule")).unwrap();
    assert!(
        unknown_rule.replay(Executor::default(), Fidelity::Exact).unwrap_err().to_string().contains("no-such-rule")
    );
}
