//! Seeing through the client's retries.
//!
//! The client repeats a put after a lost reply or a server error. If the first request landed, the second is refused
//! like any other loser's, though a refusal must mean that the put had no effect. So each request is watched here.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use http::header::CONNECTION;
use http::{HeaderValue, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

use super::listing::{ListingRequest, checked_page};
use crate::env::lock::PROBE_PATH;

/// How long the pool may take to notice that a server has closed a connection.
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// Travels with a put, and is raised if one of its requests has landed, or may yet, without saying so.
#[derive(Clone, Default)]
pub(super) struct Doubt(Arc<AtomicBool>);

impl Doubt {
    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Debug)]
pub(super) struct WatchingConnector {
    /// S3 answers 409 while a rival put is in flight, which may still fail. The client would report an existing file.
    pub conflict_means_busy: bool,
}

impl HttpConnector for WatchingConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Watching {
            pooled: ReqwestConnector::default().connect(options)?,
            unpooled: OnceLock::new(),
            options: options.clone(),
            last_refusal: Mutex::default(),
            conflict_means_busy: self.conflict_means_busy,
        }))
    }
}

#[derive(Debug)]
struct Watching {
    pooled: HttpClient,
    unpooled: OnceLock<Option<HttpClient>>,
    options: ClientOptions,
    last_refusal: Mutex<Option<Instant>>,
    conflict_means_busy: bool,
}

impl Watching {
    fn last_refusal(&self) -> MutexGuard<'_, Option<Instant>> {
        self.last_refusal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// MinIO closes a connection after refusing a put, without saying so. A put sent on it would end in doubt.
    fn client_for_put(&self) -> &HttpClient {
        if self.last_refusal().is_none_or(|time| time.elapsed() > CLOSING_TIME) {
            return &self.pooled;
        }
        let connect = || ReqwestConnector::default().connect(&self.options.clone().with_pool_max_idle_per_host(0)).ok();
        self.unpooled.get_or_init(connect).as_ref().unwrap_or(&self.pooled)
    }

    async fn put(&self, mut request: HttpRequest, doubt: &Doubt) -> Result<HttpResponse, HttpError> {
        // Every process has a probe refused, and should not pay for that with a new connection for each put.
        let is_probe = request.uri().path().ends_with(PROBE_PATH);
        if is_probe {
            request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let mut outcome = self.client_for_put().execute(request).await;
        let is_clear = match &outcome {
            Ok(response) => !response.status().is_server_error() && response.status() != StatusCode::REQUEST_TIMEOUT,
            Err(error) => error.kind() == HttpErrorKind::Connect,
        };
        doubt.0.fetch_or(!is_clear, Ordering::Relaxed);
        if let Ok(response) = &mut outcome
            && response.status().is_client_error()
        {
            if !is_probe {
                *self.last_refusal() = Some(Instant::now());
            }
            if self.conflict_means_busy && response.status() == StatusCode::CONFLICT {
                *response.status_mut() = StatusCode::TOO_MANY_REQUESTS;
            }
        }
        outcome
    }
}

#[async_trait]
impl HttpService for Watching {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_listing = request.extensions().get::<ListingRequest>().is_some();
        let outcome = match request.extensions().get::<Doubt>().cloned() {
            Some(doubt) => self.put(request, &doubt).await,
            None => self.pooled.execute(request).await,
        };
        // The client gives up on some kinds of broken connection. With doubt tracked, any request can be repeated.
        let passing = |error| HttpError::new_boxed(HttpErrorKind::Request, root_cause(&error).into());
        let response = outcome.map_err(passing)?;
        if !is_listing || !response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let page = checked_page(&body.bytes().await.map_err(passing)?);
        let page = page.map_err(|cause| HttpError::new_boxed(HttpErrorKind::Decode, cause.into()))?;
        Ok(HttpResponse::from_parts(head, page.into()))
    }
}

/// Such as "Connection refused". The layers above it say only that a request failed.
pub(in crate::env) fn root_cause(error: &HttpError) -> String {
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    chain.last().unwrap_or(error).to_string()
}
