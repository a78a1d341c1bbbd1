use std::io::{Cursor, Write};

use latentfem_data::{TableOptions, read_table};

use crate::times::stamps;
use crate::{Folder, assert_refused, column, read, zipped};

/// An OpenDocument workbook. Cells that parse as numbers, dates or times are stored as such.
fn workbook(sheets: &[(&str, &[&[&str]])]) -> Vec<u8> {
    let cell = |text: &&str| match *text {
        _ if text.parse::<f64>().is_ok() => format!(r#""float" office:value="{text}">"#),
        _ if text.starts_with("20") => format!(r#""date" office:date-value="{text}">"#),
        _ if text.starts_with("PT") => format!(r#""time" office:time-value="{text}">"#),
        _ => format!(r#""string"><text:p>{text}</text:p>"#),
    };
    let row = |row: &&[&str]| {
        let cells = row
            .iter()
            .map(|c| format!("<table:table-cell office:value-type={}</table:table-cell>", cell(c)));
        format!("<table:table-row>{}</table:table-row>", cells.collect::<String>())
    };
    let sheets = sheets.iter().map(|(name, rows)| {
        let rows: String = rows.iter().map(row).collect();
        format!(r#"<table:table table:name="{name}">{rows}</table:table>"#)
    });
    open_document(&sheets.collect::<String>())
}

fn open_document(sheets: &str) -> Vec<u8> {
    let content = format!("<office:spreadsheet>{sheets}</office:spreadsheet>");
    zipped(&[
        ("mimetype", b"application/vnd.oasis.opendocument.spreadsheet"),
        ("META-INF/manifest.xml", b"<manifest:manifest/>"),
        ("content.xml", content.as_bytes()),
    ])
}

#[test]
fn workbooks_are_read_like_text() {
    let log: &[&[&str]] = &[
        &["A title"],
        &["Date", "Time", "y"],
        &["2024-01-02", "PT23H00M00S", "1.234"],
        &["2024-01-03", "PT01H00M00S", "2"],
    ];
    let (folder, notes): (_, &[&[&str]]) = (Folder::new(), &[&["Rig", "7"]]);
    let one = folder.write("one.ods", workbook(&[("Notes", notes), ("Log", log)]));
    let table = read_table(one, &TableOptions::default()).unwrap();
    assert_eq!((column(&table, "y"), table.line(0)), (vec![1.234, 2.0], 3));
    assert_eq!(stamps(&table).unwrap(), [1704236400.0, 1704243600.0]);

    let two = folder.write("two.ods", workbook(&[("A", log), ("B", &log[..3]), ("C", log)]));
    assert_refused(read_table(&two, &TableOptions::default()), &["`sheet`", "A", "C"]);
    let sheet = |name: &str| TableOptions { sheet: Some(name.into()), ..Default::default() };
    assert_eq!(read_table(&two, &sheet("b")).unwrap().rows(), 1);
    assert_refused(read_table(&two, &sheet("D")), &["no sheet `D`"]);
}

/// An Excel workbook of numbers at such places as `B3`. Column A is formatted as times of day.
fn excel(cells: &[(&str, f64)]) -> Vec<u8> {
    let cell = |(place, value): &(&str, f64)| {
        let style = u8::from(place.starts_with('A'));
        format!(r#"<row><c r="{place}" s="{style}"><v>{value}</v></c></row>"#)
    };
    let cells: String = cells.iter().map(cell).collect();
    let link = |kind: &str, target: &str| {
        let kind =
            format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(
            r#"<Relationships><Relationship Id="a" Type="{kind}" Target="{target}"/></Relationships>"#
        )
    };
    zipped(&[
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml").as_bytes()),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/a.xml").as_bytes()),
        (
            "xl/workbook.xml",
            br#"<workbook><sheets><sheet name="Log" r:id="a"/></sheets></workbook>"#,
        ),
        (
            "xl/styles.xml",
            br#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="21"/></cellXfs></styleSheet>"#,
        ),
        (
            "xl/worksheets/a.xml",
            format!("<worksheet><sheetData>{cells}</sheetData></worksheet>").as_bytes(),
        ),
    ])
}

#[test]
fn times_of_day_in_a_sheet_run_on_past_midnight() {
    let cells = [("A3", 0.5), ("B3", 7.0), ("A4", 1.25), ("B4", 8.0), ("A5", 3.0), ("B5", 9.0)];
    let table = read(excel(&cells)).unwrap();
    assert_eq!(stamps(&table).unwrap(), [43200.0, 108000.0, 259200.0]);
    assert_eq!((column(&table, "2"), table.line(0)), (vec![7.0, 8.0, 9.0], 3));
}

#[test]
fn a_cell_far_from_the_table_is_named() {
    let far = excel(&[("B1", 1.0), ("B2", 2.0), ("CA1000000", 3.0)]);
    assert_refused(read(far), &["`Log`", "row 1000000 and column 79"]);
    assert_refused(read(zipped(&[("log.csv", b"1,2\n")])), &["Unzip"]);
}

#[test]
fn an_ods_file_is_measured_before_it_is_laid_out() {
    let blanks = |count| format!(r#"<table:table-cell table:number-columns-repeated="{count}"/>"#);
    let rows = |count, cells: &str| {
        format!(
            r#"<table:table-row table:number-rows-repeated="{count}">{cells}</table:table-row>"#
        )
    };
    let seven = r#"<table:table-cell office:value-type="float" office:value="7"/>"#;
    let sheet = |gap, last: &str| {
        let (top, gap) = (rows(2, &(seven.to_owned() + &blanks(1023))), rows(gap, &blanks(1024)));
        let last = rows(1, &(blanks(98) + last));
        format!(r#"<table:table table:name="Log">{top}{gap}{last}</table:table>"#)
    };
    // A spreadsheet writes out the blanks that it has formatted, down to its last row.
    assert_eq!(column(&read(open_document(&sheet(999_997, ""))).unwrap(), "1"), [7.0; 2]);
    let far = open_document(&sheet(999_997, seven));
    assert_refused(read(far), &["`Log`", "row 1000000 and column 99"]);
    assert_refused(read(open_document(&sheet(30_000, seven).repeat(2))), &["nearly blank"]);
}

/// A workbook of Excel 97, with numbers at (row, column).
fn old_excel(cells: &[(u16, u16, f64)]) -> Vec<u8> {
    let record = |kind: u16, body: &[u8]| {
        [&kind.to_le_bytes()[..], &(body.len() as u16).to_le_bytes(), body].concat()
    };
    let begin = |part: u8| record(0x809, &[&[0, 6, part, 0][..], &[0; 12]].concat());
    let number = |&(row, column, value): &(u16, u16, f64)| {
        let place = [row, column, 0].map(u16::to_le_bytes);
        record(0x203, &[place.as_flattened(), &value.to_le_bytes()].concat())
    };
    // The sheet starts at byte 39, after the three records of the book.
    let (sheet, end) = (record(0x85, b"\x27\0\0\0\0\0\x03\0Log"), record(0xa, &[]));
    let cells = cells.iter().flat_map(number).collect();
    let stream = [begin(5), sheet, end.clone(), begin(0x10), cells, end].concat();
    let mut file = cfb::CompoundFile::create(Cursor::new(vec![])).unwrap();
    file.create_stream("Workbook").unwrap().write_all(&stream).unwrap();
    file.into_inner().into_inner()
}

#[test]
fn an_xls_file_is_not_laid_out_to_a_far_cell() {
    let cells = [(0, 0, 1.5), (1, 0, 2.5), (65535, 255, 3.0)];
    assert_eq!(column(&read(old_excel(&cells[..2])).unwrap(), "1"), [1.5, 2.5]);
    assert_refused(read(old_excel(&cells)), &["16777216 cells", "far from the table"]);
}
