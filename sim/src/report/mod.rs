//! Telling a run in plain words, and drawing a run or a stored table as one self-contained HTML page.

mod chart;
mod page;
mod story;

pub use page::table_page;
