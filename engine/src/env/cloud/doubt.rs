//! Seeing through the client's retries.
//!
//! The client repeats a put after a lost reply or a server error. If the first request landed, the second is refused
//! like any other loser's, though a refusal must mean that the put had no effect. So each request is watched here.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

const REQUEST_TIMEOUT: u16 = 408;
const CONFLICT: u16 = 409;
const TOO_MANY_REQUESTS: u16 = 429;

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
        let inner = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Watching { inner, conflict_means_busy: self.conflict_means_busy }))
    }
}

#[derive(Debug)]
struct Watching {
    inner: HttpClient,
    conflict_means_busy: bool,
}

#[async_trait]
impl HttpService for Watching {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Some(doubt) = request.extensions().get::<Doubt>().cloned() else {
            return self.inner.execute(request).await;
        };
        let mut outcome = self.inner.execute(request).await;
        let is_clear = match &outcome {
            Ok(response) => !response.status().is_server_error() && response.status() != REQUEST_TIMEOUT,
            Err(error) => error.kind() == HttpErrorKind::Connect,
        };
        doubt.0.fetch_or(!is_clear, Ordering::Relaxed);
        if let (Ok(response), Ok(busy)) = (&mut outcome, TOO_MANY_REQUESTS.try_into())
            && self.conflict_means_busy
            && response.status() == CONFLICT
        {
            *response.status_mut() = busy;
        }
        outcome
    }
}
