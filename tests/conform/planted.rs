//! Drawstring's adapter with a hazard planted. The command has no such thing, so this test program serves as one.

#[path = "../../cli/src/conform/adapter.rs"]
mod adapter;

use drawstring::env::Env;
use drawstring_sim::{Rule, plant};

const RULE: &str = "PLANTED_RULE";

/// The shell command. Only the replies pass, and not what the test harness prints.
pub fn planted_adapter(rule: Rule) -> String {
    let program = std::env::current_exe().unwrap();
    let arguments = "--exact planted::serve --ignored --nocapture --format terse";
    format!("{RULE}={rule} '{}' {arguments} | grep --line-buffered '^{{'", program.display())
}

#[tokio::test]
#[ignore = "a helper process, and no test"]
async fn serve() {
    let Ok(rule) = std::env::var(RULE) else { return };
    let without = [rule.parse().unwrap()];
    let connect = Box::new(move |path: &str, options: &_| Ok(plant(Env::connect(path, options)?, &without)));
    adapter::serve("strict".to_owned(), connect).await.unwrap();
}
