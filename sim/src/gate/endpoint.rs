//! The store as S3 on loopback. Each process has a port of its own, and each of its requests waits for the scheduler.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use drawstring::env::PutMode;
use futures::TryStreamExt;
use futures::channel::oneshot;
use hyper_util::rt::TokioIo;
use md5::{Digest, Md5};
use s3s::dto::{self, ETag, ETagCondition, Timestamp};
use s3s::{S3, S3Request, S3Response, S3Result, s3_error};

use super::Event;
use crate::world::{Files, Request};

/// The access key and the secret of every process.
pub(super) const KEY: &str = "gate";

/// A request at the gate. It is answered with the table's files as they are once it has had its effect.
pub(super) struct Arrival {
    /// The first folder of its key. The request's path is the rest.
    pub table: String,
    pub request: Request,
    pub reply: oneshot::Sender<S3Result<Arc<Files>>>,
}

/// Clients compare it with the MD5 of what they sent.
pub(super) fn etag(bytes: &[u8]) -> String {
    Md5::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Starts to serve one process, and gives the port.
pub(super) fn listen(runtime: &tokio::runtime::Runtime, actor: usize, events: Sender<Event>) -> std::io::Result<u16> {
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let port = listener.local_addr()?.port();
    let mut builder = s3s::service::S3ServiceBuilder::new(Endpoint { actor, events });
    builder.set_auth(s3s::auth::SimpleAuth::from_single(KEY, KEY));
    let service = builder.build();
    runtime.spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            _ = socket.set_nodelay(true);
            let http = hyper::server::conn::http1::Builder::new();
            tokio::spawn(http.serve_connection(TokioIo::new(socket), service.clone()));
        }
    });
    Ok(port)
}

struct Endpoint {
    actor: usize,
    events: Sender<Event>,
}

struct Object {
    bytes: Bytes,
    etag: Option<ETag>,
    size: Option<i64>,
    modified: Option<Timestamp>,
}

impl Object {
    fn find(files: &Files, path: &str) -> S3Result<Self> {
        let (bytes, modified_ms) = files.dated(path).ok_or_else(|| s3_error!(NoSuchKey))?;
        let modified = Some((UNIX_EPOCH + Duration::from_millis(modified_ms.unsigned_abs())).into());
        Ok(Self {
            etag: Some(ETag::Strong(etag(bytes))),
            size: Some(bytes.len() as i64),
            bytes: bytes.clone(),
            modified,
        })
    }
}

fn split(key: &str) -> (&str, &str) {
    key.split_once('/').unwrap_or(("", key))
}

impl Endpoint {
    async fn pass(&self, key: &str, request: impl FnOnce(String) -> Request) -> S3Result<Arc<Files>> {
        let ((table, path), (reply, answer)) = (split(key), oneshot::channel());
        let arrival = Arrival { table: table.to_owned(), request: request(path.to_owned()), reply };
        _ = self.events.send(Event::Request(self.actor, arrival));
        answer.await.map_err(|_| s3_error!(AccessDenied, "the run is over"))?
    }

    async fn object(&self, key: &str, request: impl FnOnce(String) -> Request) -> S3Result<Object> {
        Object::find(&*self.pass(key, request).await?, split(key).1)
    }
}

#[async_trait]
impl S3 for Endpoint {
    async fn head_bucket(&self, _: S3Request<dto::HeadBucketInput>) -> S3Result<S3Response<dto::HeadBucketOutput>> {
        Ok(S3Response::new(Default::default()))
    }

    async fn head_object(&self, it: S3Request<dto::HeadObjectInput>) -> S3Result<S3Response<dto::HeadObjectOutput>> {
        let Object { etag, size, modified, .. } = self.object(&it.input.key, |path| Request::Head { path }).await?;
        let head =
            dto::HeadObjectOutput { e_tag: etag, content_length: size, last_modified: modified, ..Default::default() };
        Ok(S3Response::new(head))
    }

    async fn get_object(&self, it: S3Request<dto::GetObjectInput>) -> S3Result<S3Response<dto::GetObjectOutput>> {
        let dto::GetObjectInput { key, range, if_match, .. } = it.input;
        let object = self.object(&key, |path| Request::Get { path, range: None }).await?;
        if if_match.and_then(ETagCondition::into_etag).is_some_and(|wanted| Some(wanted) != object.etag) {
            return Err(s3_error!(PreconditionFailed));
        }
        let size = object.bytes.len() as u64;
        let range = range.map(|range| range.check(size)).transpose()?;
        let content_range = range.as_ref().map(|range| format!("bytes {}-{}/{size}", range.start, range.end - 1));
        let range = range.unwrap_or(0..size);
        let bytes = object.bytes.slice(range.start as usize..range.end as usize);
        Ok(S3Response::new(dto::GetObjectOutput {
            content_length: Some(bytes.len() as i64),
            body: Some(s3s::Body::from(bytes).into()),
            content_range,
            e_tag: object.etag,
            last_modified: object.modified,
            ..Default::default()
        }))
    }

    async fn put_object(&self, it: S3Request<dto::PutObjectInput>) -> S3Result<S3Response<dto::PutObjectOutput>> {
        let dto::PutObjectInput { key, body, if_match, if_none_match, .. } = it.input;
        let chunks: Vec<Bytes> = match body {
            Some(body) => body.try_collect().await.map_err(|_| s3_error!(IncompleteBody))?,
            None => Vec::new(),
        };
        let mode = match (if_match.and_then(ETagCondition::into_etag), if_none_match) {
            (Some(etag), _) => PutMode::Replace(etag.into_value()),
            (None, Some(_)) => PutMode::Create,
            (None, None) => PutMode::Overwrite,
        };
        let object = self.object(&key, |path| Request::Put { path, bytes: chunks.concat().into(), mode }).await?;
        Ok(S3Response::new(dto::PutObjectOutput { e_tag: object.etag, ..Default::default() }))
    }

    async fn copy_object(&self, it: S3Request<dto::CopyObjectInput>) -> S3Result<S3Response<dto::CopyObjectOutput>> {
        let dto::CopySource::Bucket { key, .. } = &it.input.copy_source else { return Err(s3_error!(NotImplemented)) };
        let Object { bytes, .. } = self.object(key, |path| Request::Get { path, range: None }).await?;
        let copy = self.object(&it.input.key, |path| Request::Put { path, bytes, mode: PutMode::Overwrite }).await?;
        let result = dto::CopyObjectResult { e_tag: copy.etag, last_modified: copy.modified, ..Default::default() };
        Ok(S3Response::new(dto::CopyObjectOutput { copy_object_result: Some(result), ..Default::default() }))
    }

    async fn delete_object(
        &self,
        it: S3Request<dto::DeleteObjectInput>,
    ) -> S3Result<S3Response<dto::DeleteObjectOutput>> {
        self.pass(&it.input.key, |path| Request::Delete { path }).await?;
        Ok(S3Response::new(Default::default()))
    }

    /// S3 does not delete several keys atomically, so each is a request of its own.
    async fn delete_objects(
        &self,
        it: S3Request<dto::DeleteObjectsInput>,
    ) -> S3Result<S3Response<dto::DeleteObjectsOutput>> {
        let mut deleted = Vec::new();
        for object in it.input.delete.objects {
            self.pass(&object.key, |path| Request::Delete { path }).await?;
            deleted.push(dto::DeletedObject { key: Some(object.key), ..Default::default() });
        }
        Ok(S3Response::new(dto::DeleteObjectsOutput { deleted: Some(deleted), ..Default::default() }))
    }

    async fn list_objects_v2(
        &self,
        it: S3Request<dto::ListObjectsV2Input>,
    ) -> S3Result<S3Response<dto::ListObjectsV2Output>> {
        let dto::ListObjectsV2Input { prefix, delimiter, max_keys, continuation_token, start_after, .. } = it.input;
        let (prefix, after) = (prefix.unwrap_or_default(), continuation_token.or(start_after));
        let (delimiter, most) = (delimiter.filter(|it| !it.is_empty()), max_keys.unwrap_or(1000).clamp(1, 1000));
        let listing = |path: String| Request::List {
            path: path.trim_end_matches('/').to_owned(),
            after: after.clone(),
            is_flat: delimiter.is_none(),
        };
        let (files, (table, start)) = (self.pass(&prefix, listing).await?, split(&prefix));
        // Each entry, and whether it stands for a folder.
        let entry = |path: &str| {
            let end = delimiter.as_ref().and_then(|it| Some(start.len() + path[start.len()..].find(it)? + it.len()));
            (format!("{table}/{}", &path[..end.unwrap_or(path.len())]), end.is_some())
        };
        let entries = files.iter().filter(|(path, _)| path.starts_with(start)).map(|(path, _)| entry(path));
        let entries: BTreeSet<_> = entries.filter(|(key, _)| Some(key) > after.as_ref()).collect();
        let is_truncated = entries.len() > most as usize;
        let (mut contents, mut folders, mut last) = (Vec::new(), Vec::new(), None);
        for (key, is_folder) in entries.into_iter().take(most as usize) {
            last = Some(key.clone());
            if is_folder {
                folders.push(dto::CommonPrefix { prefix: Some(key) });
            } else {
                let Object { etag: e_tag, size, modified: last_modified, .. } = Object::find(&files, split(&key).1)?;
                contents.push(dto::Object { key: Some(key), e_tag, size, last_modified, ..Default::default() });
            }
        }
        Ok(S3Response::new(dto::ListObjectsV2Output {
            name: Some(it.input.bucket),
            prefix: Some(prefix),
            max_keys: Some(most),
            key_count: Some((contents.len() + folders.len()) as i32),
            is_truncated: Some(is_truncated),
            next_continuation_token: last.filter(|_| is_truncated),
            contents: Some(contents),
            common_prefixes: Some(folders),
            delimiter,
            ..Default::default()
        }))
    }
}
