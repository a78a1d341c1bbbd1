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
    let content =
        format!("<office:spreadsheet>{}</office:spreadsheet>", sheets.collect::<String>());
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
