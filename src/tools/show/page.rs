//! Headings, paragraphs and tables, written once and rendered for a terminal or as HTML.
//!
//! All text is escaped here, so callers pass it as it is.

use unicode_width::UnicodeWidthStr;

use crate::record::Stats;
use crate::support::text::{html_safe, number, terminal_safe};

const WIDTH: usize = 100;
/// As many as fit on a phone.
const NARROW_COLUMNS: usize = 3;

/// The first column is aligned left, and the others right.
#[derive(Debug)]
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut table = Self { rows: Vec::new() };
        table.row(header);
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        self.rows.push(cells.into_iter().map(|cell| terminal_safe(&cell.into())).collect());
    }

    fn text(&self) -> String {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let widths: Vec<usize> = (0..columns).map(|column| self.column_width(column)).collect();
        let mut text = String::new();
        for row in &self.rows {
            let mut line = String::new();
            for (column, cell) in row.iter().enumerate() {
                let padding = " ".repeat(widths[column] - cell.width());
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
        for row in rows {
            html += "<tr>";
            for (title, cell) in header.iter().zip(row) {
                html += &format!("<td data-title=\"{}\">{}</td>", html_safe(title), html_safe(cell));
            }
            html += "</tr>\n";
        }
        html + "</table></div>\n"
    }
}

#[derive(Debug)]
enum Block {
    Heading(String),
    Paragraph(String),
    List(Vec<String>),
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

    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Paragraph(text.into()));
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = String>) {
        let items: Vec<String> = items.into_iter().collect();
        if !items.is_empty() {
            self.blocks.push(Block::List(items));
        }
    }

    pub fn table(&mut self, table: Table) {
        self.blocks.push(Block::Table(table));
    }

    pub fn figure(&mut self, html: String) {
        self.blocks.push(Block::Figure(html));
    }

    pub fn text(&self) -> String {
        let blocks = self.blocks.iter().filter_map(|block| match block {
            Block::Heading(text) => {
                let text = terminal_safe(text);
                Some(format!("{text}\n{}\n", "=".repeat(text.width().min(WIDTH))))
            }
            Block::Paragraph(text) => Some(wrap(&terminal_safe(text), "")),
            Block::List(items) => {
                Some(items.iter().map(|item| wrap(&format!("- {}", terminal_safe(item)), "  ")).collect())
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
            Block::Paragraph(text) => format!("<p>{}</p>\n", html_safe(text)),
            Block::List(items) => {
                format!(
                    "<ul>{}</ul>\n",
                    items.iter().map(|item| format!("<li>{}", html_safe(item))).collect::<String>()
                )
            }
            Block::Table(table) => table.html(),
            Block::Figure(html) => html.clone(),
        });
        blocks.collect()
    }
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
    let values = [stats.p50, stats.p90, stats.p95, stats.p99, stats.mean, stats.max].map(number);
    table.row([name.into(), stats.count.to_string()].into_iter().chain(values));
}
