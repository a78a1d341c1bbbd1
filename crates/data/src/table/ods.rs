//! The size of an OpenDocument workbook. Its reader lays out every sheet in full as it opens the
//! file and takes no limit, so the sheets are measured first.

use std::io::BufRead;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::limits;

/// The sheet, row and column of the cell with which the workbook becomes too blank to lay out.
/// What is wrong with the XML is left for the reader to say.
pub(super) fn far_cell(content: impl BufRead) -> Option<(String, u64, u64)> {
    let (mut reader, mut buffer) = (Reader::from_reader(content), Vec::new());
    reader.config_mut().check_end_names = false;
    let (mut sheet, mut row, mut column, mut width) = (String::new(), 0u64, 0u64, 0u64);
    // The cells that are written out, and the area of the earlier sheets and of this one.
    let (mut written, mut earlier, mut area) = (0, 0u64, 0u64);
    loop {
        buffer.clear();
        let tag = match reader.read_event_into(&mut buffer).ok()? {
            Event::Start(tag) | Event::Empty(tag) => tag,
            Event::Eof => return None,
            _ => continue,
        };
        let repeats = |key| attribute(&tag, key).and_then(|count| count.parse().ok()).unwrap_or(1);
        match tag.name().0 {
            "table:table" => {
                sheet = attribute(&tag, "table:name").unwrap_or_default();
                (earlier, area, row, width) = (earlier + area, 0, 0, 0);
            }
            "table:table-row" => {
                (row, column) = (row.saturating_add(repeats("table:number-rows-repeated")), 0);
            }
            "table:table-cell" | "table:covered-table-cell" => {
                column = column.saturating_add(repeats("table:number-columns-repeated"));
                if is_filled(&tag) {
                    (written, width) = (written + 1, width.max(column));
                    area = row.saturating_mul(width);
                    if earlier.saturating_add(area) > limits::most_laid_out(written) as u64 {
                        return Some((sheet, row, width));
                    }
                }
            }
            _ => {}
        }
    }
}

fn attribute(tag: &BytesStart, key: &str) -> Option<String> {
    Some(tag.try_get_attribute(key).ok()??.value.into_owned())
}

fn is_filled(cell: &BytesStart) -> bool {
    let is_content = |key: &str| key.starts_with("office:") || key == "table:formula";
    cell.attributes().with_checks(false).flatten().any(|own| is_content(own.key.0))
}
