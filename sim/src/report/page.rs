//! The HTML page. It has no script and fetches nothing, and all text in it goes through [`escape`].

use std::collections::BTreeSet;
use std::fmt::Write;

use drawstring_model::Row;
use drawstring_model::meaning::Answer;
use drawstring_model::stored::{Name, Table};

use super::chart::Charts;
use super::story::{Line, Nicknames};
use crate::run::Record;

pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

struct Page {
    html: String,
    names: Nicknames,
}

/// A stored table's timeline and file groups, with what is wrong with it.
pub fn table_page(title: &str, table: &Table) -> String {
    let (instants, files) = (table.timeline.iter().count(), table.files.len());
    let mut page = Page::new(title, &format!("{instants} instants and {files} data files."), Nicknames::default());
    let violations = table.violations();
    violations.iter().for_each(|violation| page.verdict(&violation.to_string(), true));
    if violations.is_empty() {
        page.verdict("The timeline and the files break no invariant.", false);
    }
    page.charts(table, &BTreeSet::new());
    page.finish()
}

impl Record {
    /// The run with a lane for each actor, the table that it left, and any wrong read beside the right one.
    pub fn page(&self) -> String {
        let check = self.failure().and_then(|failure| failure.findings.first()).map(|finding| finding.check.name());
        let mut title = check.map_or("A run without a failure".to_owned(), |check| format!("{check} is broken"));
        if !self.schedule.without.is_empty() {
            _ = write!(title, " with {} off", self.schedule.without.join(" and "));
        }
        let mut page = Page::new(&title, &format!("Table: {}.", self.schedule.setup), Nicknames::of(self));
        self.verdicts().iter().for_each(|verdict| page.verdict(verdict, check.is_some()));
        page.lanes(&self.lines());
        if let Some(read) = self.failure().and_then(|failure| failure.read.as_ref()) {
            page.html.push_str("<h2>The wrong read</h2><div class=beside>");
            page.answer("Observed", &read.observed, &read.expected);
            page.answer("Expected", &read.expected, &read.observed);
            page.html.push_str("</div>");
        }
        page.charts(&self.table, &self.deleted);
        page.finish()
    }
}

impl Page {
    fn new(title: &str, subtitle: &str, names: Nicknames) -> Self {
        let (title, subtitle, style) = (escape(title), escape(subtitle), include_str!("page.css"));
        let html = format!(
            "<!doctype html>\n<html lang=en><meta charset=utf-8>\
             <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\
             <meta name=viewport content=\"width=device-width\"><title>{title}</title>\n<style>\n{style}</style>\n\
             <h1>{title}</h1><p>{subtitle}</p>\n"
        );
        Self { html, names }
    }

    fn text(&self, text: impl ToString) -> String {
        escape(&self.names.apply(text))
    }

    fn verdict(&mut self, text: &str, is_bad: bool) {
        let (class, text) = (if is_bad { "verdict bad" } else { "verdict" }, self.text(text));
        _ = writeln!(self.html, "<div class=\"{class}\">{text}</div>");
    }

    fn lanes(&mut self, lines: &[Line]) {
        let actors: BTreeSet<&String> = lines.iter().flat_map(|line| &line.actor).collect();
        let heads: String = actors.iter().map(|actor| format!("<th>{}", escape(actor))).collect();
        _ = writeln!(self.html, "<h2>Steps</h2><table class=lanes><tr><th>{heads}");
        for (number, line) in (1..).zip(lines) {
            let (class, text) = (if line.is_fault { "fault" } else { "step" }, self.text(&line.text));
            let cell = |actor: &&String| match line.actor.as_ref() == Some(actor) {
                true => format!("<td class={class}><div>{text}</div>"),
                false => "<td>".to_owned(),
            };
            let cells = match line.actor {
                Some(_) => actors.iter().map(cell).collect(),
                None => format!("<td class=time colspan={}>{text}", actors.len()),
            };
            _ = writeln!(self.html, "<tr><td>{number}{cells}");
        }
        self.html.push_str("</table>");
    }

    /// Rows that `other` has fewer copies of stand out.
    fn answer(&mut self, caption: &str, answer: &Answer, other: &Answer) {
        _ = write!(self.html, "<table><caption>{caption}</caption><tr><th>Row<th>Value<th>Ordering<th>Written at");
        let copies = |answer: &Answer, row: &Row| answer.iter().flatten().filter(|copy| *copy == row).count();
        for row in answer.iter().flatten() {
            let class = if copies(answer, row) > copies(other, row) { " class=differs" } else { "" };
            let cells = [self.text(&row.id), self.text(&row.payload), self.text(&row.ordering), self.text(row.written)];
            _ = writeln!(self.html, "<tr{class}><td>{}", cells.join("<td>"));
        }
        match answer {
            Ok(rows) if rows.is_empty() => self.html.push_str("<tr><td colspan=4>no rows"),
            Ok(_) => {}
            Err(refusal) => _ = write!(self.html, "<tr class=differs><td colspan=4>the error {refusal:?}"),
        }
        self.html.push_str("</table>");
    }

    fn charts(&mut self, table: &Table, deleted: &BTreeSet<Name>) {
        let charts = Charts::new(table, deleted, &self.names);
        let (timeline, groups) = (charts.timeline(), charts.file_groups());
        _ = write!(
            self.html,
            "<h2>Timeline</h2><p>A bar runs from an instant's request to its completion. Dashed ones are pending, and \
             faint ones archived.{}</p><div class=chart>{timeline}</div>\n\
             <h2>File groups</h2><p>Squares are base files and circles are logs, boxed by slice. Dashed ones are not \
             committed, faint ones are deleted, and × marks a replacement.</p><div class=chart>{groups}</div>\n",
            charts.omissions()
        );
    }

    fn finish(self) -> String {
        self.html + "</html>\n"
    }
}
