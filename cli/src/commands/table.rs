//! The arguments that every command on a table shares.

use drawstring::{Options, Table};

use crate::failure::Result;

#[derive(Clone, clap::Args)]
pub struct TableArgs {
    /// A path, a URL, or a name in a catalog
    #[arg(value_name = "TABLE")]
    pub location: String,
    /// Set an option for this run, such as hoodie.index.type=BUCKET. A new table stores those that writers share
    #[arg(long, value_name = "KEY=VALUE", display_order = 800)]
    set: Vec<String>,
    #[arg(skip)]
    defaults: Vec<(&'static str, &'static str)>,
}

pub fn split_pair(pair: &str) -> Result<(&str, &str)> {
    // The text is not repeated, as it may be a secret that lost its key.
    pair.split_once('=').ok_or_else(|| crate::failure::Failure::input("--set takes KEY=VALUE"))
}

/// Reads the values of `--set`.
pub fn parse_options(pairs: &[String]) -> Result<Options> {
    super::sql::options(pairs.iter().map(|pair| split_pair(pair)).collect::<Result<_>>()?)
}

impl TableArgs {
    pub fn options(&self) -> Result<Options> {
        let with_default = |options: Options, (key, value): &(&str, &str)| options.unless_stored(*key, value);
        let options = self.defaults.iter().fold(parse_options(&self.set)?, with_default);
        // Opening the table reports an option that is wrong.
        options.memory_budget().into_iter().for_each(crate::memory::trim_above);
        Ok(options)
    }

    /// Those that say how to reach the store.
    pub fn storage_options(&self) -> Result<Options> {
        parse_options(&Vec::from_iter(self.set.iter().filter(|pair| pair.starts_with("drawstring.storage.")).cloned()))
    }

    /// Gives an option a value, unless the user or the table does.
    pub fn set_default(&mut self, key: &'static str, value: &'static str) {
        self.defaults.push((key, value));
    }

    pub fn given(&self, key: &str) -> Option<&str> {
        self.set.iter().rev().find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.given(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The value of `--op`, or else the operation that a Spark job's options name.
    pub fn operation<T: clap::ValueEnum>(&self, flag: Option<T>) -> Option<T> {
        flag.or_else(|| T::from_str(&self.given("hoodie.datasource.write.operation")?.replace('_', "-"), true).ok())
    }

    /// Gives an option the value of a flag that stands for it, if the flag was given.
    pub fn set_from_flag(&mut self, key: &str, value: Option<impl std::fmt::Display>) {
        self.set.extend(value.map(|value| format!("{key}={value}")));
    }

    pub async fn open(&self) -> Result<Table> {
        Ok(Table::open(&self.location, self.options()?).await?)
    }
}
