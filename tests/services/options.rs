use drawstring::TableType::MergeOnRead;
use drawstring::{ErrorKind, Table};

use crate::support::{Fixture, assert_mentions, options, spec};

#[tokio::test]
async fn wrong_options_are_refused_by_name() {
    let fixture =
        Fixture::new(MergeOnRead, &[("hoodie.index.type", "BUCKET"), ("hoodie.bucket.index.num.buckets", "4")]).await;
    for (key, value, kind) in [
        ("hoodie.no.such.option", "1", ErrorKind::Unsupported),
        ("hoodie.keep.min.commits", "many", ErrorKind::InvalidInput),
        ("hoodie.clean.commits.retained", "0", ErrorKind::InvalidInput),
        ("hoodie.clean.policy", "KEEP_ALL", ErrorKind::InvalidInput),
        ("hoodie.table.type", "COPY_ON_WRITE", ErrorKind::InvalidInput),
        ("hoodie.bucket.index.num.buckets", "8", ErrorKind::InvalidInput),
        ("hoodie.index.type", "BLOOM", ErrorKind::InvalidInput),
    ] {
        let error = Table::open(fixture.path().to_str().unwrap(), options(&[(key, value)])).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_mentions(&error, key);
    }
}

#[tokio::test]
async fn a_table_that_lost_its_properties_is_not_created_anew() {
    let fixture = Fixture::new(MergeOnRead, &[]).await;
    fixture.versions(0..1).await;
    let location = fixture.path().to_str().unwrap().to_owned();
    let create = async || Table::create(&location, &spec(MergeOnRead), options(&[])).await.unwrap_err().kind();
    assert_eq!(create().await, ErrorKind::TableExists);
    std::fs::remove_file(fixture.path().join(".hoodie/hoodie.properties")).unwrap();
    assert_eq!(create().await, ErrorKind::Damaged);
}

#[test]
fn every_option_is_documented() {
    let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap();
    let manual: String = pages.filter_map(|page| std::fs::read_to_string(page.unwrap().path()).ok()).collect();
    let source = include_str!("../../engine/src/options/settings.rs");
    let declarations = source.split("\nsettings! {").nth(1).unwrap().split("\n}").next().unwrap();
    let keys = declarations.split('"').filter(|text| text.starts_with("hoodie.") || text.starts_with("drawstring."));
    let missing: Vec<_> = keys.filter(|key| !manual.contains(&format!("`{key}`"))).collect();
    assert_eq!(missing, [""; 0]);
}
