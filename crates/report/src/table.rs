//! Tables, with short rows padded and columns of numbers marked.

use minijinja::{Value, context};

use crate::Table;
use crate::detail::Detail;

impl Table {
    pub(crate) fn view(&self, detail: Detail) -> Value {
        let rows = detail.first(&self.rows);
        let width = rows.iter().chain([&self.header]).map(|row| detail.first(row).len());
        let width = width.max().unwrap_or_default();
        let numeric = Vec::from_fn(width, |column| self.is_numeric(column));
        let cells = |row: &Vec<String>| -> Value {
            let text = |column: usize| row.get(column).map_or("", String::as_str);
            (0..width).map(|i| context! { text => text(i), numeric => numeric[i] }).collect()
        };
        context! {
            kind => "table",
            header => if self.header.is_empty() { Value::from(false) } else { cells(&self.header) },
            rows => rows.iter().map(cells).collect::<Value>(),
            more => self.rows.len() - rows.len(),
        }
    }

    /// Most of the filled cells are numbers; the rest may say "fixed" or the like.
    fn is_numeric(&self, column: usize) -> bool {
        let cells = self.rows.iter().filter_map(|row| row.get(column));
        let filled = cells.filter(|cell| cell.chars().any(char::is_alphanumeric));
        filled.map(|cell| if is_quantity(cell) { 1 } else { -1 }).sum::<i64>() > 0
    }
}

/// A number with at most two more words: `4.01`, `95%`, `3.2 s`, `3.9 to 4.1`, `[1, 2]`.
fn is_quantity(cell: &str) -> bool {
    let mut words = cell.trim_start_matches(['±', '−', '<', '>', '≈', '[', ' ']).split_whitespace();
    let first = words.next().unwrap_or_default().replace([',', '%'], "");
    first.parse::<f64>().is_ok() && words.count() <= 2
}
