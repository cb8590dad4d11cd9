//! The HTML pages, as text and in a browser.

use std::process::Command;
use std::sync::Arc;

use drawstring_model::stored::{Content, DataFile, Group, Kind, Name, Table};
use drawstring_sim::report::table_page;
use drawstring_sim::{Executor, Fidelity};

use crate::{load, repository};

const MARKUP: &str = "<img src=x onerror='document.title=1'>\"&";

/// A schedule of its own, since a renewed hazard schedule need not end in a wrong read.
fn failure_page() -> String {
    let schedule = load(&repository().join("tests/campaign/schedules/lost-update.json"));
    schedule.replay(Executor::default(), Fidelity::Loose).unwrap().page()
}

fn page_with_markup_in_its_names() -> String {
    let group = Group { partition: MARKUP.into(), id: MARKUP.into() };
    let name = Name { group, time: 1, kind: Kind::Base, path: MARKUP.into(), slice: None };
    let files = [(name, DataFile { size: 0, content: Arc::new(Content::Unread) })].into();
    table_page(MARKUP, &Table { files, ..Table::default() })
}

/// The document as headless Chromium builds it. `CHROMIUM` names the program, if it is not `chromium` on the path.
fn document_in_browser(page: &str) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("page.html");
    std::fs::write(&file, page).unwrap();
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
    let output = Command::new(std::env::var_os("CHROMIUM").unwrap_or_else(|| "chromium".into()))
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--dump-dom"])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(format!("file://{}", file.display()))
        .output();
    let Ok(output) = output else {
        assert!(std::env::var_os("DRAWSTRING_REQUIRE_PEERS").is_none(), "Chromium is required, and is missing");
        eprintln!("skipped: Chromium is missing");
        return None;
    };
    assert!(output.status.success(), "{output:?}");
    Some(String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_page_is_self_contained_and_keeps_text_as_text() {
    for page in [failure_page(), page_with_markup_in_its_names()] {
        for forbidden in ["<script", "<img", "<link", "href=", "url(", "http:", "https:"] {
            assert!(!page.contains(forbidden), "{forbidden} in {page}");
        }
    }
    assert!(page_with_markup_in_its_names().contains("&lt;img src=x onerror=&#39;"));
}

#[test]
fn a_browser_shows_lanes_charts_and_the_wrong_read() {
    let Some(document) = document_in_browser(&failure_page()) else { return };
    assert!(
        document.contains(" is broken with no-conflict-check off</h1>") && document.contains(">DURABLE: "),
        "{document}"
    );
    assert!(document.matches("<th>writer-").count() >= 2 && document.contains("<td class=\"step\"><div>begins"));
    assert_eq!(document.matches("</svg></div>").count(), 2);
    assert!(document.contains("<rect class=\"shape write") && document.contains("<rect class=\"slice\""));
    assert!(document.contains("<caption>Expected</caption>") && document.contains("<tr class=\"differs\">"));
}

#[test]
fn a_browser_makes_no_element_of_a_table_s_text() {
    let Some(document) = document_in_browser(&page_with_markup_in_its_names()) else { return };
    assert!(document.contains("<h1>&lt;img src=x") && !document.contains("<img"), "{document}");
}
