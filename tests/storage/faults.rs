//! What a cloud store makes of answers that a healthy server seldom gives.

use std::time::Duration;

use drawstring::ErrorKind;
use drawstring::env::{PutMode, StoreError, StoreResult};

use crate::mock::{Mock, Reply, status};
use crate::places::Place;

const SERVICES: [fn(&str) -> Place; 3] = [Place::s3, Place::gcs, Place::azure];

async fn put(service: fn(&str) -> Place, mode: PutMode, replies: &[Reply]) -> (StoreResult<String>, Mock) {
    let mock = Mock::replying(replies);
    let store = service(&mock.address).storage("max_retries", 2).connect().store;
    (store.put("file", "content".into(), mode).await, mock)
}

#[tokio::test]
async fn a_refusal_is_reported_only_if_no_request_can_have_landed() {
    for service in SERVICES {
        for mode in [PutMode::Create, PutMode::Replace("7".into())] {
            for (first, may_have_landed) in
                [(Reply::Lost, true), (status(500), true), (status(504), true), (status(429), false)]
            {
                let (outcome, mock) = put(service, mode.clone(), &[first, status(412)]).await;
                assert_eq!(mock.requests().len(), 2);
                assert_eq!(matches!(outcome.unwrap_err(), StoreError::Failed { .. }), may_have_landed);
            }
            let (outcome, _) = put(service, mode, &[status(412)]).await;
            assert_eq!(outcome, Err(StoreError::Precondition("file".into())));
        }
    }
}

#[tokio::test]
async fn a_rival_put_in_flight_on_s3_is_not_taken_for_an_existing_file() {
    let (outcome, _) = put(Place::s3, PutMode::Create, &[status(409), status(200)]).await;
    assert_eq!(outcome.unwrap(), "\"tag\"");
    let (outcome, _) = put(Place::s3, PutMode::Create, &[status(409)]).await;
    assert!(matches!(outcome, Err(StoreError::Failed { .. })), "{outcome:?}");
}

#[tokio::test]
async fn retries_are_bounded() {
    for service in SERVICES {
        let (outcome, mock) = put(service, PutMode::Overwrite, &[status(503)]).await;
        assert!(outcome.unwrap_err().to_string().contains("503"));
        assert_eq!(mock.requests().len(), 3);
    }
}

#[tokio::test]
async fn google_compares_generations() {
    let (outcome, mock) = put(Place::gcs, PutMode::Replace("41".into()), &[status(200)]).await;
    assert_eq!(outcome.unwrap(), "42");
    assert_eq!(mock.requests()[0].headers["x-goog-if-generation-match"], "41");
    assert_eq!(Place::gcs(&mock.address).connect().store.get("file").await.unwrap().version, "42");
}

#[tokio::test]
async fn the_lease_refuses_a_store_that_ignores_either_condition() {
    for honoured in ["if-match", "if-none-match"] {
        let mock =
            Mock::answering(move |_, request| status(if request.headers.contains_key(honoured) { 412 } else { 200 }));
        let error = Place::s3(&mock.address).connect().lock.acquire(Duration::ZERO).await.err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    }
}

#[tokio::test]
async fn a_small_upload_is_one_put() {
    let mock = Mock::replying(&[status(200)]);
    let store = Place::s3(&mock.address).at("s3://tables/t").connect().store;
    let mut upload = store.upload("a b/09%3A30").await.unwrap();
    upload.write("one".into()).await.unwrap();
    upload.write("two".into()).await.unwrap();
    upload.finish().await.unwrap();
    let lines: Vec<_> = mock.requests().into_iter().map(|request| request.line).collect();
    assert_eq!(lines, ["PUT /tables/t/a%20b/09%253A30 HTTP/1.1"]);
}

#[tokio::test]
async fn an_abandoned_upload_is_aborted() {
    let started = "<InitiateMultipartUploadResult><UploadId>seven</UploadId></InitiateMultipartUploadResult>";
    let mock = Mock::replying(&[Reply::Status(200, started.into()), status(200)]);
    let store = Place::s3(&mock.address).at("s3://tables").connect().store;
    let mut upload = store.upload("file").await.unwrap();
    upload.write(vec![0; 9 << 20].into()).await.unwrap();
    drop(upload);
    let aborted = async {
        while !mock.requests().iter().any(|request| request.line.starts_with("DELETE /tables/file?uploadId=seven")) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    assert!(tokio::time::timeout(Duration::from_secs(60), aborted).await.is_ok(), "{:?}", mock.requests());
}

#[tokio::test]
async fn a_listing_spans_its_pages_and_omits_hadoops_folder_marker() {
    let page = |keys: &[&str], rest: &str| {
        let entry = |key| {
            format!(
                "<Contents><Key>{key}</Key><Size>0</Size><LastModified>2024-03-05T06:07:08.5Z</LastModified></Contents>"
            )
        };
        let entries: String = keys.iter().map(entry).collect();
        Reply::Status(200, format!("<ListBucketResult>{entries}{rest}</ListBucketResult>"))
    };
    for service in [Place::s3, Place::gcs] {
        let more = "<NextContinuationToken>more</NextContinuationToken>";
        let mock = Mock::replying(&[page(&["t/f/", "t/f/a"], more), page(&["t/f/b"], "")]);
        let place = service(&mock.address);
        let bucket = place.location.split("/some").next().unwrap().to_owned();
        let listing = place.at(&format!("{bucket}/t")).connect().store.list("f").await.unwrap();
        assert_eq!(listing.files.iter().map(|file| &file.name).collect::<Vec<_>>(), ["a", "b"]);
        assert!(!listing.atomic && mock.requests()[1].line.contains("continuation-token=more"));
    }
}

#[tokio::test]
async fn a_time_in_whole_seconds_never_makes_a_file_look_older() {
    let mock = Mock::replying(&[status(200)]);
    let file = Place::s3(&mock.address).connect().store.head("heartbeat").await.unwrap();
    assert_eq!(file.modified_ms, 1_709_618_828_999);
}

#[tokio::test]
async fn reads_that_nobody_polls_hold_no_other_back() {
    let mock = Mock::replying(&[status(404)]);
    let store = Place::s3(&mock.address).at("s3://lake/t").connect().store;
    let mut forgotten: Vec<_> = (0..120).map(|_| store.get_range("file", 0..1)).collect();
    for read in &mut forgotten {
        assert!(futures::poll!(read).is_pending());
    }
    let another = tokio::time::timeout(Duration::from_secs(60), store.get_range("file", 0..1)).await;
    assert_eq!(another.unwrap(), Err(StoreError::NotFound("file".to_owned())));
}
