//! DynamoDB's JSON protocol, over the object store's signer, credentials and HTTP client.

use std::sync::Arc;
use std::time::Duration;

use object_store::ClientOptions;
use object_store::aws::{AmazonS3ConfigKey, AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, ReqwestConnector};
use serde_json::Value;

use crate::env::cloud::{Config, Secrets, check_endpoint, root_cause};
use crate::env::location::{Location, Service, is_name};
use crate::env::lock::Site;
use crate::env::{Runtime, back_off};
use crate::{Error, Options, Result};

const LONGEST_BACK_OFF: Duration = Duration::from_secs(2);

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// One table of DynamoDB.
pub(super) struct DynamoDb {
    http: HttpClient,
    credentials: AwsCredentialProvider,
    endpoint: String,
    region: String,
    table: String,
    max_retries: usize,
    secrets: Secrets,
    runtime: Arc<dyn Runtime>,
}

pub(super) enum Failure {
    /// The condition did not hold, or what was to be created exists.
    Refused(Error),
    NoTable(Error),
    /// Worth another try.
    Passing(Error),
    Lasting(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::Refused(error) | Failure::NoTable(error) | Failure::Passing(error) | Failure::Lasting(error)) =
            failure;
        error
    }
}

impl DynamoDb {
    pub fn new(site: &Site<'_>) -> Result<Self> {
        use AmazonS3ConfigKey::{DefaultRegion, Region};
        // On another cloud the storage options are that cloud's.
        let elsewhere = matches!(&site.place.location, Location::Bucket(url) if url.service != Service::S3);
        let config = if elsewhere { Config::for_aws(&Options::new()) } else { Config::for_aws(site.options) }?;
        let settings = &site.settings;
        let region = settings.dynamodb_region.as_deref().or(config.get(&Region)).or(config.get(&DefaultRegion));
        let region = region.unwrap_or("us-east-1").to_owned();
        if !is_name(&region, "-") {
            return Err(Error::invalid("hoodie.write.lock.dynamodb.region must be a name such as us-east-1"));
        }
        let endpoint = match &settings.dynamodb_endpoint {
            Some(endpoint) if endpoint.contains("://") => endpoint.clone(),
            Some(host) => format!("https://{host}"),
            None => format!("https://dynamodb.{region}.amazonaws.com"),
        };
        check_endpoint("hoodie.write.lock.dynamodb.endpoint_url", &endpoint)?;
        // Only a whole S3 client knows the chain of credentials. It sends no request about this bucket.
        let s3 = config.builder().with_bucket_name("unused").build().map_err(|error| config.refused(&error))?;
        let http = ReqwestConnector::default().connect(&ClientOptions::new().with_allow_http(true));
        Ok(Self {
            http: http.map_err(|error| config.refused(&error))?,
            credentials: s3.credentials().clone(),
            endpoint,
            region,
            table: settings.dynamodb_table.clone(),
            max_retries: config.retry.max_retries,
            secrets: config.secrets,
            runtime: site.place.runtime.clone(),
        })
    }

    /// May send the request several times.
    pub async fn call(&self, operation: &str, mut request: Value) -> Result<Value, Failure> {
        request["TableName"] = self.table.as_str().into();
        let mut retries = 0;
        loop {
            match self.call_once(operation, &request).await {
                Err(Failure::Passing(_)) if retries < self.max_retries => retries += 1,
                outcome => return outcome,
            }
            back_off(self.runtime.as_ref(), retries as u32, LONGEST_BACK_OFF).await;
        }
    }

    async fn call_once(&self, operation: &str, request: &Value) -> Result<Value, Failure> {
        let error = |cause: String| {
            let cause = self.secrets.hide(&cause);
            Error::storage(format!("{operation} on DynamoDB table {} at {}: {cause}", self.table, self.endpoint))
        };
        let signed = self.sign(operation, request).await.map_err(|cause| Failure::Lasting(error(cause.to_string())))?;
        let unanswered = |cause| Failure::Passing(error(root_cause(&cause)));
        let response = self.http.execute(signed).await.map_err(unanswered)?;
        let status = response.status();
        let body = serde_json::from_slice::<Value>(&response.into_body().bytes().await.map_err(unanswered)?);
        if status.is_success() {
            return body.map_err(|cause| Failure::Lasting(error(format!("the answer is not JSON: {cause}"))));
        }
        let body = body.unwrap_or_default();
        let code = body["__type"].as_str().and_then(|name| name.rsplit('#').next()).unwrap_or_default();
        let message = body["message"].as_str().or(body["Message"].as_str()).unwrap_or_default();
        let error = error(format!("{status} {code} {message}"));
        Err(match code {
            "ConditionalCheckFailedException" | "ResourceInUseException" => Failure::Refused(error),
            "ResourceNotFoundException" => Failure::NoTable(error),
            "ThrottlingException" | "ProvisionedThroughputExceededException" | "RequestLimitExceeded" => {
                Failure::Passing(error)
            }
            _ if status.is_server_error() => Failure::Passing(error),
            _ => Failure::Lasting(error),
        })
    }

    async fn sign(&self, operation: &str, body: &Value) -> Result<HttpRequest, AnyError> {
        let mut request = HttpRequest::new(body.to_string().into());
        *request.method_mut() = "POST".parse()?;
        *request.uri_mut() = self.endpoint.parse()?;
        request.headers_mut().insert("content-type", "application/x-amz-json-1.0".parse()?);
        request.headers_mut().insert("x-amz-target", format!("DynamoDB_20120810.{operation}").parse()?);
        let credential = self.credentials.get_credential().await?;
        AwsAuthorizer::new(&credential, "dynamodb", &self.region).try_authorize(&mut request, None)?;
        Ok(request)
    }
}
