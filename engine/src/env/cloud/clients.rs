//! Building each service's client.

use std::sync::Arc;

use object_store::ClientConfigKey::AllowHttp;
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};

use super::config::Config;
use super::transport::WatchingConnector;
use super::{Client, Secrets};
use crate::env::location::{BucketUrl, Service};
use crate::{Error, Options, Result};

type Built = Result<(Arc<dyn Client>, Secrets)>;

pub(super) fn build(url: &BucketUrl, options: &Options) -> Built {
    match url.service {
        Service::S3 | Service::S3Compatible => s3(url, options),
        Service::Gcs => gcs(url, options),
        Service::Azure => azure(url, options),
    }
}

fn s3(url: &BucketUrl, options: &Options) -> Built {
    let config = Config::for_aws(options)?;
    let endpoint = config.get(&AmazonS3ConfigKey::S3Endpoint).or(config.get(&AmazonS3ConfigKey::Endpoint));
    if url.service == Service::S3Compatible && endpoint.is_none() {
        return Err(Error::invalid(format!(
            "a table on {}:// needs drawstring.storage.endpoint or AWS_ENDPOINT_URL",
            url.scheme
        )));
    }
    let builder = config.builder().with_bucket_name(&url.authority);
    let client = builder.with_http_connector(WatchingConnector { conflict_means_busy: true }).build();
    Ok((Arc::new(client.map_err(|error| config.refused(&error))?), config.secrets))
}

fn gcs(url: &BucketUrl, options: &Options) -> Built {
    use GoogleConfigKey::{ApplicationCredentials, BaseUrl, BearerToken, ServiceAccount, ServiceAccountKey};
    let mut config = Config::gather("GOOGLE_", options)?;
    let credentials = [ApplicationCredentials, BearerToken, ServiceAccount, ServiceAccountKey];
    config.prefer_options(&credentials, &credentials);
    config.allow_http_for(&[BaseUrl], GoogleConfigKey::Client(AllowHttp));
    let builder = GoogleCloudStorageBuilder::new().with_retry(config.retry.clone());
    let builder = config.settings.iter().fold(builder, |builder, (key, value)| builder.with_config(*key, value));
    let builder = builder.with_bucket_name(&url.authority);
    let client = builder.with_http_connector(WatchingConnector { conflict_means_busy: false }).build();
    Ok((Arc::new(client.map_err(|error| config.refused(&error))?), config.secrets))
}

fn azure(url: &BucketUrl, options: &Options) -> Built {
    use AzureConfigKey::{AccessKey, ClientSecret, Endpoint, FederatedTokenFile, SasKey, Token};
    let mut config = Config::gather("AZURE_", options)?;
    let credentials = [AccessKey, ClientSecret, FederatedTokenFile, SasKey, Token];
    config.prefer_options(&credentials, &credentials);
    config.allow_http_for(&[Endpoint], AzureConfigKey::Client(AllowHttp));
    let mut builder = MicrosoftAzureBuilder::new().with_retry(config.retry.clone());
    if let Ok(endpoint) = std::env::var("IDENTITY_ENDPOINT") {
        builder = builder.with_msi_endpoint(endpoint);
    }
    let builder = config.settings.iter().fold(builder, |builder, (key, value)| builder.with_config(*key, value));
    let builder = builder.with_url(format!("az://{}", url.authority));
    let client = builder.with_http_connector(WatchingConnector { conflict_means_busy: false }).build();
    Ok((Arc::new(client.map_err(|error| config.refused(&error))?), config.secrets))
}
