//! The arguments that every command on a table shares.

use drawstring::{Options, Table};

use crate::failure::Result;

#[derive(clap::Args)]
pub struct TableArgs {
    /// A path or a URL
    #[arg(value_name = "TABLE")]
    pub location: String,
    /// Set an option, such as hoodie.index.type=BUCKET
    #[arg(long, value_name = "KEY=VALUE", display_order = 800)]
    set: Vec<String>,
}

/// Reads the values of `--set`.
pub fn parse_options(pairs: &[String]) -> Result<Options> {
    // The text is not repeated, as it may be a secret that lost its key.
    let malformed = || crate::failure::Failure::input("--set takes KEY=VALUE");
    super::sql::options(pairs.iter().map(|pair| pair.split_once('=').ok_or_else(malformed)).collect::<Result<_>>()?)
}

impl TableArgs {
    pub fn options(&self) -> Result<Options> {
        parse_options(&self.set)
    }

    /// Gives an option a value, unless the user does.
    pub fn set_default(&mut self, key: &str, value: &str) {
        self.set.insert(0, format!("{key}={value}"));
    }

    pub fn is_on(&self, key: &str) -> bool {
        let given = self.set.iter().rev().find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
        given.is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Gives an option the value of a flag that stands for it, if the flag was given.
    pub fn set_from_flag(&mut self, key: &str, value: Option<impl std::fmt::Display>) {
        self.set.extend(value.map(|value| format!("{key}={value}")));
    }

    pub async fn open(&self) -> Result<Table> {
        Ok(Table::open(&self.location, self.options()?).await?)
    }
}
