//! No secret reaches an error, a log or a table's file.

use std::sync::Mutex;

use drawstring::env::PutMode;
use drawstring::{Operation, Service, Table, TableType};

use crate::ledger::{self, Row};
use crate::mock::{Mock, Reply, Request, status};
use crate::places::{AZURE_KEY, Place, SECRET_KEY};

const TOKEN: &str = "dummy-session-token";
const SAS: &str = "sv=2022-11-02&sp=rwdl&sig=dummy%2Bsignature";
const SECRETS: [&str; 5] = [SECRET_KEY, AZURE_KEY, TOKEN, "dummy%2Bsignature", "dummy+signature"];

fn assert_clean(text: &str) {
    assert!(!SECRETS.iter().any(|secret| text.contains(secret)), "{text}");
}

/// Everything that any crate logs in this process, at any level.
struct Logged(Mutex<String>);

static LOGGED: Logged = Logged(Mutex::new(String::new()));

impl log::Log for Logged {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let line = format!("{}\n", record.args());
        self.0.lock().unwrap().push_str(&line);
    }

    fn flush(&self) {}
}

fn start_logging() {
    _ = log::set_logger(&LOGGED);
    log::set_max_level(log::LevelFilter::Trace);
}

#[tokio::test]
async fn a_server_that_quotes_the_request_gives_nothing_away() {
    start_logging();
    let answers: [fn(usize, &Request) -> Reply; 4] = [
        |_, request| Reply::Status(403, format!("refused: {request:?}")),
        |_, request| Reply::Status(500, format!("<Error><Code>Odd</Code><Message>{request:?}</Message></Error>")),
        |_, request| Reply::Status(200, format!("not what was asked for: {request:?}")),
        |_, _| Reply::Lost,
    ];
    for answer in answers {
        let mock = Mock::answering(answer);
        let places = [
            Place::s3(&mock.address).storage("session_token", TOKEN),
            Place::gcs(&mock.address),
            Place::azure(&mock.address),
            Place::azure_without_key(&mock.address).storage("sas_token", SAS),
        ];
        for place in places.map(|place| place.storage("max_retries", 1)) {
            let store = place.connect().store;
            let put = store.put("file", "x".into(), PutMode::Create).await;
            assert_clean(&format!("{put:?} {:?} {:?}", store.delete("file").await, store.list("").await));
            assert_clean(&format!("{:?}", place.options()));
        }
        let sent = format!("{:?}", mock.requests());
        assert!([TOKEN, SECRET_KEY, "dummy%2Bsignature"].iter().all(|secret| sent.contains(secret)));
    }
    assert_clean(&LOGGED.0.lock().unwrap().clone());
}

#[tokio::test]
async fn only_the_code_and_summary_of_a_refusal_are_shown() {
    let refusal = "<?xml version=\"1.0\"?><Error><Code>ExpiredToken</Code><Message>It has expired.</Message>\
                   <Token-0>fetched-at-run-time</Token-0></Error>";
    let mock = Mock::replying(&[Reply::Status(400, refusal.into())]);
    let error = Place::s3(&mock.address).connect().store.get("file").await.unwrap_err().to_string();
    assert!(error.ends_with("ExpiredToken: It has expired.") && !error.contains("fetched"), "{error}");
}

#[test]
fn a_secret_in_the_wrong_place_is_refused_without_being_repeated() {
    let mock = Mock::replying(&[status(403)]);
    let (address, s3) = (&mock.address, Place::s3(&mock.address));
    let places = [
        s3.clone().at(&format!("s3://user:{SECRET_KEY}@tables/t")),
        s3.clone().at(&format!("s3a://user:with/slash{SECRET_KEY}@tables/t")),
        s3.clone().at(&format!("s3://{SECRET_KEY}@tables/t")),
        s3.clone().at(&format!("https://{address}/tables/t?{SAS}")),
        s3.clone().at(&format!("file://user:{SECRET_KEY}@{address}/t")),
        s3.clone().storage("endpoint", format!("http://user:{SECRET_KEY}@{address}")),
        s3.clone().storage("session_token", format!("{TOKEN}\nmore")),
        Place::azure(address).at(&format!("az://tables/t?{SAS}")),
        Place::azure(address).storage("endpoint", format!("http://{address}/drawstring?{SAS}")),
        Place::azure(address).storage("account_key", format!("{SECRET_KEY}!")),
        Place::gcs(address).storage("service_account", format!("{{\"private_key\": \"{SECRET_KEY}\"}}")),
        Place::gcs(address).storage("service_account_key", format!("\"{SECRET_KEY}\"")),
    ];
    for place in places {
        assert_clean(&format!("{:?}", place.try_connect().err().expect(&place.location)));
    }
    assert!(mock.requests().is_empty());
}

#[tokio::test]
#[ignore = "needs tests/storage/run"]
async fn no_file_of_a_table_holds_a_secret() {
    start_logging();
    for place in [Place::s3(&peer!("S3")), Place::azure(&peer!("AZURE"))] {
        let table = ledger::create(&place.set("hoodie.clean.commits.retained", 1), TableType::CopyOnWrite).await;
        for change in ["first", "second", "third"] {
            ledger::upsert(&table, &[Row::new("key", "shelf", &[change])]).await;
        }
        // The plans of rollbacks and cleans are where the table's location is written down.
        let mut aborted = table.begin().await.unwrap();
        aborted.write(Operation::Upsert, ledger::input(&[Row::new("key", "shelf", &[])])).await.unwrap();
        aborted.abort().await;
        table.run(&Service::Clean).await.unwrap();
        let stored = everything_stored(&table).await;
        assert!(stored.contains(table.env().store.location()));
        assert_clean(&format!("{stored} {table:?}"));
    }
    assert_clean(&LOGGED.0.lock().unwrap().clone());
}

async fn everything_stored(table: &Table) -> String {
    let (store, mut text) = (&table.env().store, String::new());
    for path in store.list_deep("").await.unwrap() {
        text += &String::from_utf8_lossy(&store.get(&path).await.unwrap().bytes);
    }
    text
}

#[tokio::test]
async fn only_a_client_of_ones_own_lends_its_error_as_the_source() {
    use std::error::Error;

    use drawstring::{Options, Table, object_store};

    let mock = Mock::replying(&[crate::mock::status(403)]);
    let place = Place::s3(&mock.address);
    assert!(Table::open(&place.location, place.options()).await.unwrap_err().source().is_none());

    let own = object_store::aws::AmazonS3Builder::new()
        .with_endpoint(format!("http://{}", mock.address))
        .with_allow_http(true)
        .with_bucket_name("tables")
        .with_access_key_id("dummy")
        .with_secret_access_key(crate::places::SECRET_KEY);
    let options = Options::new().object_store(std::sync::Arc::new(own.build().unwrap()));
    let error = Table::open("s3://tables/t", options.clone()).await.unwrap_err();
    assert!(matches!(error.source().unwrap().downcast_ref(), Some(object_store::Error::PermissionDenied { .. })));
    assert!(Table::open("t", options).await.unwrap_err().to_string().contains("SCHEME://BUCKET/PATH"));
}
