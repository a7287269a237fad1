//! Headings, paragraphs and tables, written once and rendered for a terminal or as HTML.
//!
//! All text is escaped here, so callers pass it as it is.

use std::collections::BTreeMap;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::record::Stats;
use crate::support::text::{UNKNOWN, html_safe, number, terminal_safe};

const WIDTH: usize = 100;
/// A wider table has its names cut, though never below the next.
const TABLE_WIDTH: usize = 120;
const NAME_WIDTH: usize = 20;
/// A cell with nothing to say.
pub const BLANK: &str = "-";
/// As many as fit on a phone.
const NARROW_COLUMNS: usize = 3;

/// What a verdict means to its reader. HTML gives it a colour.
#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Tone {
    Good,
    Unsure,
    Bad,
}

/// The first column is aligned left, and the others right.
#[derive(Debug)]
pub struct Table {
    rows: Vec<Vec<String>>,
    /// By the row's index.
    tones: BTreeMap<usize, Tone>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut table = Self { rows: Vec::new(), tones: BTreeMap::new() };
        table.row(header);
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        self.rows.push(cells.into_iter().map(|cell| terminal_safe(&cell.into())).collect());
    }

    pub fn tone_last_row(&mut self, tone: Tone) {
        self.tones.insert(self.rows.len() - 1, tone);
    }

    /// Drops each column in which no row has anything to say.
    pub fn without_empty_columns(mut self) -> Self {
        for column in (1..self.rows[0].len()).rev() {
            if self.rows[1..].iter().filter_map(|row| row.get(column)).all(|cell| cell == BLANK || cell == UNKNOWN) {
                self.rows.iter_mut().filter(|row| column < row.len()).for_each(|row| drop(row.remove(column)));
            }
        }
        self
    }

    pub fn fits_a_screen(&self) -> bool {
        self.text().lines().all(|line| line.width() <= TABLE_WIDTH)
    }

    fn text(&self) -> String {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let mut widths: Vec<usize> = (0..columns).map(|column| self.column_width(column)).collect();
        if let Some((names, others)) = widths.split_first_mut() {
            let taken = others.iter().sum::<usize>() + 2 * columns;
            *names = TABLE_WIDTH.saturating_sub(taken).max(NAME_WIDTH).min(*names);
        }
        let mut text = String::new();
        for row in &self.rows {
            let mut line = String::new();
            for (column, cell) in row.iter().enumerate() {
                let cell = fitted(cell, widths[column]);
                let padding = " ".repeat(widths[column].saturating_sub(cell.width()));
                line += &if column == 0 { format!("  {cell}{padding}") } else { format!("  {padding}{cell}") };
            }
            text += line.trim_end();
            text += "\n";
        }
        text
    }

    fn column_width(&self, column: usize) -> usize {
        self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0)
    }

    fn html(&self) -> String {
        let Some((header, rows)) = self.rows.split_first() else { return String::new() };
        let class = if header.len() > NARROW_COLUMNS { "wide" } else { "narrow" };
        let mut html = format!("<div class=\"table\"><table class=\"{class}\">\n<tr>");
        html.extend(header.iter().map(|title| format!("<th>{}</th>", html_safe(title))));
        html += "</tr>\n";
        for (index, row) in (1..).zip(rows) {
            html += &self.tones.get(&index).map_or("<tr>".into(), |tone| format!("<tr class=\"{tone}\">"));
            for (title, cell) in header.iter().zip(row) {
                let class = if cell == BLANK { " class=\"blank\"" } else { "" };
                html += &format!("<td{class} data-title=\"{}\">{}</td>", html_safe(title), html_safe(cell));
            }
            html += "</tr>\n";
        }
        html + "</table></div>\n"
    }
}

/// Names often differ only at their ends, so it is the middle that goes.
fn fitted(name: &str, width: usize) -> String {
    if name.width() <= width {
        return name.into();
    }
    let take = |characters: &mut dyn Iterator<Item = char>, mut room: usize| -> Vec<char> {
        let fits = |character: &char| {
            let left = room.checked_sub(character.width().unwrap_or(0));
            room = left.unwrap_or(0);
            left.is_some()
        };
        characters.take_while(fits).collect()
    };
    let start = take(&mut name.chars(), width / 2);
    let end = take(&mut name.chars().rev(), (width - 1) / 2);
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}

#[derive(Debug)]
enum Block {
    Heading(String),
    Verdict(Tone, String),
    Paragraph(String),
    List(Vec<String>),
    NumberedList(Vec<String>),
    Table(Table),
    /// Our own markup, which a terminal leaves out.
    Figure(String),
}

#[derive(Debug, Default)]
pub struct Page {
    blocks: Vec<Block>,
}

impl Page {
    pub fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    /// A heading that says how something came out.
    pub fn verdict(&mut self, tone: Tone, text: impl Into<String>) {
        self.blocks.push(Block::Verdict(tone, text.into()));
    }

    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Paragraph(text.into()));
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = String>) {
        let items: Vec<String> = items.into_iter().collect();
        if !items.is_empty() {
            self.blocks.push(Block::List(items));
        }
    }

    pub fn numbered_list(&mut self, items: Vec<String>) {
        if !items.is_empty() {
            self.blocks.push(Block::NumberedList(items));
        }
    }

    /// One with no rows is left out.
    pub fn table(&mut self, table: Table) {
        if table.rows.len() > 1 {
            self.blocks.push(Block::Table(table));
        }
    }

    pub fn figure(&mut self, html: String) {
        self.blocks.push(Block::Figure(html));
    }

    pub fn text(&self) -> String {
        let blocks = self.blocks.iter().filter_map(|block| match block {
            Block::Heading(text) | Block::Verdict(_, text) => {
                let text = terminal_safe(text);
                Some(format!("{text}\n{}\n", "=".repeat(text.width().min(WIDTH))))
            }
            Block::Paragraph(text) => Some(wrap(&terminal_safe(text), "")),
            Block::List(items) => {
                Some(items.iter().map(|item| wrap(&format!("- {}", terminal_safe(item)), "  ")).collect())
            }
            Block::NumberedList(items) => {
                let item =
                    |(number, item): (usize, &String)| wrap(&format!("{number}. {}", terminal_safe(item)), "   ");
                Some((1..).zip(items).map(item).collect())
            }
            Block::Table(table) => Some(table.text()),
            Block::Figure(_) => None,
        });
        blocks.collect::<Vec<_>>().join("\n")
    }

    /// The content of a `<body>`.
    pub fn html(&self) -> String {
        let blocks = self.blocks.iter().map(|block| match block {
            Block::Heading(text) => format!("<h2>{}</h2>\n", html_safe(text)),
            Block::Verdict(tone, text) => format!("<h2 class=\"{tone}\">{}</h2>\n", html_safe(text)),
            Block::Paragraph(text) => format!("<p>{}</p>\n", prose(text)),
            Block::List(items) => format!("<ul>{}</ul>\n", list_items(items)),
            Block::NumberedList(items) => format!("<ol>{}</ol>\n", list_items(items)),
            Block::Table(table) => table.html(),
            Block::Figure(html) => html.clone(),
        });
        blocks.collect()
    }
}

fn list_items(items: &[String]) -> String {
    items.iter().map(|item| format!("<li>{}", prose(item))).collect()
}

/// A command or a flag in backticks becomes code. Other backticks are someone else's, and stay.
fn prose(text: &str) -> String {
    let safe = html_safe(text);
    let (mut html, mut rest) = (String::new(), safe.as_str());
    while let Some((before, after)) = rest.split_once('`') {
        html += before;
        match after.split_once('`').filter(|(code, _)| code.starts_with("--") || code.starts_with("streamgauge ")) {
            Some((code, beyond)) => {
                html += &format!("<code>{code}</code>");
                rest = beyond;
            }
            None => {
                html += "`";
                rest = after;
            }
        }
    }
    html + rest
}

/// How many lines of a terminal this takes as an item of a list.
pub fn lines_of(item: &str) -> usize {
    wrap(&format!("1. {}", terminal_safe(item)), "   ").lines().count()
}

fn wrap(text: &str, indent: &str) -> String {
    let mut wrapped = String::new();
    let mut column = 0;
    for word in text.split(' ') {
        if column > 0 && column + 1 + word.width() > WIDTH {
            wrapped += "\n";
            wrapped += indent;
            column = indent.len();
        } else if column > 0 {
            wrapped += " ";
            column += 1;
        }
        wrapped += word;
        column += word.width();
    }
    wrapped + "\n"
}

pub fn stats_table(title: &str) -> Table {
    Table::new([title, "samples", "p50", "p90", "p95", "p99", "mean", "max"])
}

pub fn stats_row(table: &mut Table, name: &str, stats: &Stats) {
    if stats.count == 0 {
        return;
    }
    let values = [stats.p50, stats.p90, stats.p95, stats.p99, stats.mean, stats.max].map(number);
    table.row([name.into(), stats.count.to_string()].into_iter().chain(values));
}
