//! A client's settings: the service's usual environment variables, overridden by `drawstring.storage.*` options.

use std::str::FromStr;
use std::sync::Arc;

use object_store::RetryConfig;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};

use super::Secrets;
use super::credentials::Chain;
use crate::env::location::is_name;
use crate::options::STORAGE_PREFIX;
use crate::{Error, Options, Result};

const MAX_RETRIES: &str = "max_retries";
const PROFILE: &str = "profile";

/// `K` is the client's type for the name of a setting.
pub(in crate::env) struct Config<K> {
    /// From a profile or the environment. Later entries win, and those of `given` over all of these.
    ambient: Vec<(K, String)>,
    given: Vec<(K, String)>,
    pub retry: RetryConfig,
    pub secrets: Secrets,
    /// For AWS, unless keys are given.
    chain: Option<Arc<Chain>>,
}

impl<K: FromStr + AsRef<str> + PartialEq> Config<K> {
    pub(super) fn gather(variable_prefix: &str, options: &Options) -> Result<Self> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.to_str().filter(|name| name.starts_with(variable_prefix))?;
            Some((name.to_ascii_lowercase().parse().ok()?, value.to_str()?.trim().to_owned()))
        });
        let ambient: Vec<(K, String)> = variables.filter(|(_, value)| !value.is_empty()).collect();
        let (mut given, mut retry) = (Vec::new(), RetryConfig::default());
        for (option, value) in options.iter() {
            match option.strip_prefix(STORAGE_PREFIX) {
                None => {}
                Some(MAX_RETRIES) => {
                    let wrong = |_| Error::invalid(format!("option {option} must be a whole number"));
                    retry.max_retries = value.trim().parse().map_err(wrong)?;
                }
                Some(PROFILE) if variable_prefix == "AWS_" => {}
                Some(name) => {
                    let unknown = |_| Error::unsupported(format!("option {option} is not one that this store has"));
                    given.push((name.parse().map_err(unknown)?, value.trim().to_owned()));
                }
            }
        }
        let named = || ambient.iter().chain(&given).map(|(key, value)| (key.as_ref(), value.as_str()));
        named().try_for_each(|(name, value)| check(name, value))?;
        Ok(Self { secrets: Secrets::among(named()), ambient, given, retry, chain: None })
    }

    pub(super) fn settings(&self) -> impl DoubleEndedIterator<Item = &(K, String)> {
        self.ambient.iter().chain(&self.given)
    }

    pub fn get(&self, key: &K) -> Option<&str> {
        self.settings().rfind(|(other, _)| other == key).map(|(_, value)| value.as_str())
    }

    /// Drops the environment's values for `keys` if an option gives any of `chosen`.
    pub(super) fn prefer_options(&mut self, chosen: &[K], keys: &[K]) {
        if self.given.iter().any(|(key, _)| chosen.contains(key)) {
            self.ambient.retain(|(key, _)| !keys.contains(key));
        }
    }

    /// Naming an `http://` endpoint is consent to use it, unless `allow_http` says otherwise.
    pub(super) fn allow_http_for(&mut self, endpoints: &[K], allow_http: K) {
        if endpoints.iter().filter_map(|key| self.get(key)).any(|url| url.starts_with("http://")) {
            self.ambient.insert(0, (allow_http, true.to_string()));
        }
    }

    pub fn refused(&self, error: &object_store::Error) -> Error {
        Error::invalid(format!("the storage settings are wrong: {}", self.secrets.hide(&error.to_string())))
    }
}

impl Config<AmazonS3ConfigKey> {
    pub fn for_aws(options: &Options) -> Result<Self> {
        use AmazonS3ConfigKey::{AccessKeyId, Client, Endpoint, S3Endpoint, SecretAccessKey, Token};
        let mut config = Self::gather("AWS_", options)?;
        config.prefer_options(&[AccessKeyId], &[Token]);
        config.prefer_options(&[Endpoint], &[S3Endpoint]);
        let profile = options.get(&format!("{STORAGE_PREFIX}{PROFILE}"));
        if profile.is_some() || config.get(&AccessKeyId).or(config.get(&SecretAccessKey)).is_none() {
            config.follow_profile(profile)?;
        }
        config.allow_http_for(&[Endpoint, S3Endpoint], Client(object_store::ClientConfigKey::AllowHttp));
        Ok(config)
    }

    /// A profile's keys are for its own region and endpoint, unless the user names others.
    fn follow_profile(&mut self, name: Option<&str>) -> Result<()> {
        use AmazonS3ConfigKey::{DefaultRegion, Endpoint};
        let chain = Chain::new(self.settings().map(|(key, value)| (key.as_ref(), value.as_str())), name)?;
        for (key, value) in [(DefaultRegion, chain.profile.region()), (Endpoint, chain.profile.endpoint_url())] {
            if let Some(value) = value {
                check(key.as_ref(), value)?;
                self.ambient.insert(0, (key, value.to_owned()));
            }
        }
        self.chain = Some(Arc::new(chain));
        Ok(())
    }

    pub fn builder(&self) -> AmazonS3Builder {
        // Not every compatible store has the bulk request, and files are deleted one at a time anyway.
        let builder = AmazonS3Builder::new().with_retry(self.retry.clone()).with_disable_bulk_delete(true);
        let builder = self.chain.iter().fold(builder, |builder, chain| builder.with_credentials(chain.clone()));
        self.settings().fold(builder, |builder, (key, value)| builder.with_config(*key, value))
    }
}

/// The client panics on a value that cannot stand in a URL or a header.
fn check(name: &str, value: &str) -> Result<()> {
    let is_document = name.ends_with("service_account_key") || name.ends_with("certificate");
    if ["endpoint", "endpoint_url_s3", "endpoint_url_sts", "base_url"].iter().any(|end| name.ends_with(end))
        && !name.contains("use_")
    {
        check_endpoint(&format!("storage setting {name}"), value)
    } else if (name.ends_with("region") || name.ends_with("account_name")) && !is_name(value, "-_.") {
        Err(Error::invalid(format!("storage setting {name} must be a name of letters, digits and hyphens")))
    } else if !is_document && value.contains(char::is_control) {
        Err(Error::invalid(format!("storage setting {name} holds a line break or another control character")))
    } else {
        Ok(())
    }
}

pub(in crate::env) fn check_endpoint(name: &str, value: &str) -> Result<()> {
    let address = value.strip_prefix("https://").or_else(|| value.strip_prefix("http://"));
    if address.is_some_and(|address| is_name(address, "-._~:/[]%")) && url::Url::parse(value).is_ok() {
        return Ok(());
    }
    Err(Error::invalid(format!("{name} must be an http:// or https:// URL without credentials or a query")))
}
