use std::io::{Cursor, Write};

use latentfem_data::{Table, TableOptions, read_table};

use crate::{Folder, assert_near, assert_refused, column, read, read_with};

const NAN: f64 = f64::NAN;

#[test]
fn every_layout_gives_the_same_readings() {
    let files = [
        "t,y\n0,1.5\n1,-2.25\n2,3\n",
        "t,y\r\n0,1.5\r\n1,-2.25\r\n2,3",
        "t,y\r0,1.5\r1,-2.25\r2,3\r",
        "\u{feff}\"t\",\"y\"\n\"0\",\"1.5\"\n\"1\", \"-2.25\"\n\"2\",\"3\"\n",
        "t;y\n0;1,5\n1;-2,25\n2;3\n",
        "sep=;\nt;y;\n0;1,5;\n1;−2,25;\n2;3;\n",
        "t,y\n0,\"1,5\"\n1,\"-2,25\"\n2,3\n",
        "t\ty\n0\t1,5\n1\t-2,25\n2\t3\n",
        "t y\n0 1,5\n1 -2,25\n2 3\n",
        "| t | y |\n|---|---|\n| 0 | 1.5 |\n| 1 | -2.25 |\n| 2 | 3 |\n",
        "  Run 4 of 7\n\n t     y\n---  -----\n 0   1.5D0\n 1  -2.25\n 2   +3.\n3 rows written\n",
        "# made by hand\n# t y\n0 1.5\n# 9 9\n1 -2.25\n2 3 and a remark\n",
        "Rate,100\nGain,2\nTime step,1\nStation,North\nt,y\ns,degC\n0,1.5\n1,-2.25\n2,3\n",
        "\"TOA5\",\"st\",\"CR\",\"12\"\nt,y\nTS,C\n,Avg\n0,1.5\n1,-2.25\n2,3\n",
        "A 5\" pipe\n\"unclosed title\nt,y\n\n0,1.5\n,\n1,-2.25\n2,3\n\nTotal,2.25\nEnd of file\n",
        "Started,10:00\nt,y\n[s],[m]\n0,1.5\nStarted,11:00\nt,y\n[s],[m]\n1,-2.25\npaused\n2,3\n",
        "t,note,y\n0,\"a, \"\"b\"\"\nc\",1.5\n1,7;8;9,-2.25\n2,,3\n",
        "#,t,y,event\n1,0,1.5\n2,1,-2.25,Logged\n3,2,3\n",
        ",t,y\n0,0,1.5\n1,1,-2.25\n2,2,3\n",
        "site,t,y\na,0,1.5\na,1,-2.25\nmean,2,3\nTotal,,2.25\n",
        "Axis\tTime\nStart\t0\nStep\t1\nEnd\t2\nt\ty\tComment\n0\t1,5\n1\t-2,25\n2\t3\n",
        "t,y\n0,1.5\0\npaused\n1,-2.25\n2,3\n",
        "t  water level  y\n0  1  1.5\n1  1  -2.25\n2  1  3\n",
    ];
    for file in files {
        let table = read(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        assert_eq!(table.time_column(), table.find("t"), "{file:?}");
        assert_eq!(column(&table, "t"), [0.0, 1.0, 2.0], "{file:?}");
        assert_eq!(column(&table, " Y "), [1.5, -2.25, 3.0], "{file:?}");
    }
}

#[test]
fn columns_are_named_by_header_or_number() {
    let headers = |file: &str| read(file).unwrap().headers().join("|");
    assert_eq!(headers("1,2\n3,4\n"), "1|2");
    assert_eq!(headers("My report\n\n1.5\t2\n3\t4\n"), "1|2");
    assert_eq!(headers("time,0.1,0.2\n0,5,6\n1,7,8\n"), "time|0.1|0.2");
    assert_eq!(headers("Time [s] Level (m above sea)\n0 1\n1 2\n"), "Time [s]|Level (m above sea)");
    assert_eq!(headers("x,T,T,\"two\nlines\"\n0,1,2,3\n"), "x|T|T (2)|two lines");
    assert_eq!(headers("x,y\nseconds,volts\n0,1\n1,2\n"), "x|y");
    assert_eq!(column(&read("level\n1,5\n2,25\n").unwrap(), "level"), [1.5, 2.25]);
    let table = Table::from_columns("made", vec![("t".into(), vec![1.0]), ("T".into(), vec![])]);
    assert_eq!([table.find("T"), table.find("t "), table.time_column()], [Some(1), None, Some(0)]);
}

#[test]
fn encodings_are_decoded() {
    let text = "t,Temp °C\n0,1\n1,2\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin: Vec<u8> = text.chars().map(|letter| letter as u8).collect();
    for bytes in [utf16, latin] {
        assert_eq!(column(&read(bytes).unwrap(), "Temp °C"), [1.0, 2.0]);
    }
}

#[test]
fn missing_readings_keep_their_rows() {
    let table = read("t,y\n0,\n1,NaN\n2,n/a\n3,#N/A\n4,-\n5,null\n6,7\n").unwrap();
    assert_near(&column(&table, "y"), &[NAN, NAN, NAN, NAN, NAN, NAN, 7.0], 0.0);
    // With no time column, a row's position is its time.
    for file in ["x,y\nNA,NA\n3,1\n,\n1,2\n,\n", "y\n\"\"\n1\n\n2\n\n"] {
        assert_near(&column(&read(file).unwrap(), "y"), &[NAN, 1.0, NAN, 2.0], 0.0);
    }
}

#[test]
fn grouped_thousands_are_read_only_where_unambiguous() {
    let values = |file: &str| column(&read(file).unwrap(), "y");
    assert_eq!(values("x;y\n0,5;1.234\n1;2.000\n"), [1234.0, 2000.0]);
    assert_eq!(values("x;y\n0.5;1.234\n1;2.000\n"), [1.234, 2.0]);
    assert_eq!(values("x,y\n0,\"1,234.5\"\n1,\"2,000\"\n"), [1234.5, 2000.0]);
    assert_eq!(values("x;y\n0;1 234,5\n1;2'000\n"), [1234.5, 2000.0]);
    let unclear = "x;y\n0;1,234\n1;2,000\n";
    assert_refused(read(unclear).unwrap().numbers(1), &["line 2", "`1,234`", "decimal"]);
    let stated = TableOptions { decimal: Some(','), ..Default::default() };
    assert_eq!(column(&read_with(unclear, &stated).unwrap(), "y"), [1.234, 2.0]);
    assert_eq!(column(&read_with("1,5\n2,5\n", &stated).unwrap(), "1"), [1.5, 2.5]);
    assert_refused(read("x;y\n0;1,5\n1;2.5\n").unwrap().numbers(1), &["line 3", "decimal"]);
}

#[test]
fn a_bad_cell_is_named_only_when_its_column_is_used() {
    let table = read("title\r\rt,y,z\r0,1,2\r1,oops,3\r2,4,5\r").unwrap();
    assert_eq!((column(&table, "z"), table.line(1)), (vec![2.0, 3.0, 5.0], 5));
    assert_refused(table.numbers(1), &["log.csv, line 5, column `y`: `oops`", "blank"]);
    for (file, line) in [("t,y\n~0,1\n1,2\n2,3\n", "line 2"), ("t,y\n0,1\nx,2\n2,3\n", "line 3")] {
        assert_refused(read(file).unwrap().numbers(0), &[line]);
    }
}

#[test]
fn broken_files_are_refused() {
    assert_refused(read("t,y,z\n0,1,2\n1,3,4\n2,5"), &["line 4", "truncated"]);
    assert_refused(read("t,y\n\"0\",\"1\"\n\"1\",\"3"), &["line 3", "truncated"]);
    assert_refused(
        read(format!("t,y\n{}1,2.2", "0,1.125\n".repeat(30))),
        &["line 32", "truncated"],
    );
    assert_refused(read("t,y\n0,1\n1,2,5\n2,3\n"), &["line 3", "3 values"]);
    assert_refused(read("t y z\n0 1 2\n1 3\n2 4 5\n"), &["line 3", "2 values"]);
    assert_refused(read("Logged on 2024-01-02\nt,y\n"), &["no rows"]);
    assert_refused(read(""), &["no rows"]);
    assert_refused(read([0; 99]), &["binary"]);
    assert_refused(read_table("absent.csv", &TableOptions::default()), &["absent.csv", "path"]);
}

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
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in [
        ("mimetype", "application/vnd.oasis.opendocument.spreadsheet".to_owned()),
        ("META-INF/manifest.xml", "<manifest:manifest/>".to_owned()),
        (
            "content.xml",
            format!("<office:spreadsheet>{}</office:spreadsheet>", sheets.collect::<String>()),
        ),
    ] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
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
    assert_eq!(crate::times::stamps(&table).unwrap(), [1704236400.0, 1704243600.0]);

    let two = folder.write("two.ods", workbook(&[("A", log), ("B", &log[..3]), ("C", log)]));
    assert_refused(read_table(&two, &TableOptions::default()), &["`sheet`", "A", "C"]);
    let sheet = |name: &str| TableOptions { sheet: Some(name.into()), ..Default::default() };
    assert_eq!(read_table(&two, &sheet("b")).unwrap().rows(), 1);
    assert_refused(read_table(&two, &sheet("D")), &["no sheet `D`"]);
}
