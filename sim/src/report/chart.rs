//! A table's timeline and file groups as SVG. Time runs left to right, one column for each time on the timeline.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use drawstring_model::Time;
use drawstring_model::stored::{Action, Group, Instant, Kind, Name, Reader, Table};

use super::page::escape;
use super::story::Nicknames;

const MOST_TIMES: usize = 400;
const MOST_GROUPS: usize = 200;
const COLUMN: usize = 34;
const ROW: usize = 26;
const LABEL_CHARACTERS: usize = 44;
const CHARACTER_WIDTH: usize = 7;

pub(super) struct Charts<'a> {
    table: &'a Table,
    deleted: &'a BTreeSet<Name>,
    names: &'a Nicknames,
    /// The newest times, ascending.
    times: Vec<Time>,
    /// The groups that were written last.
    groups: BTreeMap<&'a Group, Vec<&'a Name>>,
    omitted: (usize, usize),
    /// The room for row labels.
    margin: usize,
}

impl<'a> Charts<'a> {
    pub fn new(table: &'a Table, deleted: &'a BTreeSet<Name>, names: &'a Nicknames) -> Self {
        let ends = table.timeline.iter().flat_map(|instant| [Some(instant.requested), instant.completed()]).flatten();
        let mut times = Vec::from_iter(ends.chain(table.files.keys().map(|name| name.time)).collect::<BTreeSet<_>>());
        let mut groups: BTreeMap<&Group, Vec<&Name>> = BTreeMap::new();
        for name in table.files.keys().filter(|name| name.kind != Kind::Changes) {
            groups.entry(&name.group).or_default().push(name);
        }
        let omitted = (times.len().saturating_sub(MOST_TIMES), groups.len().saturating_sub(MOST_GROUPS));
        times.drain(..omitted.0);
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, files)| files.last().map(|name| name.time));
        let groups: BTreeMap<_, _> = groups.into_iter().skip(omitted.1).collect();
        let longest = groups.keys().map(|group| names.apply(group).chars().count()).max().unwrap_or(0);
        let margin = longest.clamp(14, LABEL_CHARACTERS) * CHARACTER_WIDTH + COLUMN;
        Self { table, deleted, names, times, groups, omitted, margin }
    }

    pub fn omissions(&self) -> String {
        match self.omitted {
            (0, 0) => String::new(),
            (times, groups) => format!(" The oldest {times} times and {groups} file groups are left out."),
        }
    }

    /// Instants of one kind share rows, as far as they do not overlap.
    pub fn timeline(&self) -> String {
        let end = |instant: &Instant| instant.completed().unwrap_or(Time::MAX);
        let mut rows: Vec<Vec<&Instant>> = Vec::new();
        for instant in self.table.timeline.iter().filter(|instant| self.times.first() <= Some(&end(instant))) {
            let fits = |last: &&Instant| last.action == instant.action && end(last) < instant.requested;
            match rows.iter_mut().find(|row| row.last().is_some_and(fits)) {
                Some(row) => row.push(instant),
                None => rows.push(vec![instant]),
            }
        }
        rows.sort_by_key(|row| row[0].action);
        let bar = |instant: &&Instant| {
            let (left, right) = (self.x(instant.requested), self.x(end(instant)));
            let class = format!("{} {}", self.class(instant.requested), if instant.is_archived { "gone" } else { "" });
            let (width, title) = (right.saturating_sub(left) + 12, self.title(instant));
            let class = if instant.action == Action::Savepoint { "shape upkeep" } else { &class };
            format!(
                "<rect class=\"{class}\" x=\"{}\" y=\"-7\" width=\"{width}\" height=\"14\" rx=\"7\">{title}</rect>",
                left - 6
            )
        };
        self.svg(rows.iter().map(|row| (row[0].action.to_string(), row.iter().map(bar).collect())).collect())
    }

    pub fn file_groups(&self) -> String {
        let replaced = self.table.replaced(Reader::Named);
        let row = |(group, files): (&&Group, &Vec<&Name>)| {
            let mut shapes = self.slices(files);
            files.iter().for_each(|name| shapes.push_str(&self.file(name)));
            if let Some(time) = replaced.get(*group) {
                _ = write!(
                    shapes,
                    "<text class=\"replaced\" x=\"{}\" y=\"4\" text-anchor=\"middle\">×</text>",
                    self.x(*time)
                );
            }
            (self.names.apply(group), shapes)
        };
        self.svg(self.groups.iter().map(row).collect())
    }

    /// A log is drawn at the time that decides its slice.
    fn place(&self, name: &Name) -> Time {
        if name.is_log() && self.is_committed(name.time) { self.table.log_place(name) } else { name.time }
    }

    fn slices(&self, files: &[&Name]) -> String {
        let mut committed: Vec<&Name> = files.iter().copied().filter(|name| self.is_committed(name.time)).collect();
        committed.sort_by_key(|name| (self.place(name), name.is_log()));
        let outline = |slice: &[&Name]| {
            let (left, right) = (self.x(self.place(slice[0])), self.x(self.place(slice[slice.len() - 1])));
            format!(
                "<rect class=\"slice\" x=\"{}\" y=\"-11\" width=\"{}\" height=\"22\" rx=\"4\"/>",
                left - 12,
                right - left + 24
            )
        };
        committed.chunk_by(|_, next| next.is_log()).map(outline).collect()
    }

    fn file(&self, name: &Name) -> String {
        let (x, title) = (self.x(self.place(name)), self.title(name));
        let class = format!("{} {}", self.class(name.time), if self.deleted.contains(name) { "gone" } else { "" });
        if name.is_log() {
            format!("<circle class=\"{class}\" cx=\"{x}\" r=\"5\">{title}</circle>")
        } else {
            format!("<rect class=\"{class}\" x=\"{}\" y=\"-7\" width=\"14\" height=\"14\">{title}</rect>", x - 7)
        }
    }

    fn is_committed(&self, time: Time) -> bool {
        let is_forgotten = || self.table.is_version_6 && Some(time) < self.table.timeline.first_active();
        self.table.timeline.get(time).map_or_else(is_forgotten, |instant| !instant.is_pending())
    }

    fn class(&self, time: Time) -> String {
        let hue = match self.table.timeline.get(time).map_or(Action::Write, |instant| instant.action) {
            Action::Write => "write",
            Action::Compaction | Action::LogCompaction | Action::Clustering => "service",
            Action::Rollback | Action::Restore => "undo",
            Action::Clean | Action::Indexing | Action::Savepoint => "upkeep",
        };
        format!("shape {hue}{}", if self.is_committed(time) { "" } else { " pending" })
    }

    fn title(&self, text: impl ToString) -> String {
        format!("<title>{}</title>", escape(&self.names.apply(text)))
    }

    fn x(&self, time: Time) -> usize {
        self.margin + COLUMN * self.times.partition_point(|earlier| *earlier < time)
    }

    /// Puts labelled rows, each drawn about `y = 0`, under an axis.
    fn svg(&self, rows: Vec<(String, String)>) -> String {
        let ticks: Vec<String> = self.times.iter().map(|time| self.names.apply(time)).collect();
        let is_slanted = ticks.iter().any(|tick| tick.len() > 4);
        let (top, turn, anchor) = if is_slanted { (110, -55, "start") } else { (20, 0, "middle") };
        let (width, height) = (self.x(Time::MAX) + 3 * COLUMN, top + ROW * rows.len() + 4);
        let mut svg = format!("<svg role=\"img\" width=\"{width}\" height=\"{height}\">");
        for (time, tick) in self.times.iter().zip(ticks) {
            let x = self.x(*time);
            _ = write!(
                svg,
                "<path class=\"grid\" d=\"M{x} {top}V{height}\"/><text class=\"tick\" text-anchor=\"{anchor}\" \
                 transform=\"translate({x} {}) rotate({turn})\">{}</text>",
                top - 6,
                escape(&tick)
            );
        }
        for (index, (label, shapes)) in rows.into_iter().enumerate() {
            let (y, short) = (top + ROW * index + ROW / 2, label.chars().take(LABEL_CHARACTERS).collect::<String>());
            let (short, label) = (escape(&short), escape(&label));
            _ = writeln!(
                svg,
                "<g transform=\"translate(0 {y})\"><text y=\"4\">{short}<title>{label}</title></text>{shapes}</g>"
            );
        }
        svg + "</svg>"
    }
}
