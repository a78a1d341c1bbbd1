use latentfem_data::{TableOptions, locate, read_table, read_text};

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
        "\u{feff}\"t\",y\n0,1.5\n\u{feff}\"t\",y\n1,-2.25\n2,3\n",
        "Started,10:00\nt,y\n0,1.5\nStarted,11:00\nt,y\n1,-2.25\n2,3\n",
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
    let table = read("t,T\n1,\n").unwrap();
    assert_eq!([table.find("T"), table.find("t "), table.time_column()], [Some(1), None, Some(0)]);
}

#[test]
fn a_word_in_the_first_row_does_not_drop_it() {
    let rest = "1,0.2,20.4\n2,0.3,20.2\n3,0.4,20.6\n";
    for separator in [",", ";", "\t", " "] {
        let read = |first: &str| read(format!("{first}\n{rest}").replace(',', separator));
        for first in ["start,0.1,20.3", "# log\nOK,0.1,20.3", "0,0.1,20.3,start"] {
            let found = column(&read(first).unwrap(), "3");
            assert_eq!(found, [20.3, 20.4, 20.2, 20.6], "{first:?} {separator:?}");
        }
        for first in ["start,0,0.1,20.3", "about 0,0.1,20.3", "start,0,NaN,20.3", "start,0.1,20.3"]
        {
            assert_refused(read(first).and_then(|table| table.numbers(0)), &["line 1"]);
        }
        assert_refused(read("t,x,y\nstart,0,0.1,20.3"), &["line 2", "4 values"]);
        for above in ["Run,4,of,7", "Serial,4711,815,99", "t,x,y\ndepth,0.1,20"] {
            assert_eq!(read(above).unwrap().rows(), 3, "{above:?} {separator:?}");
        }
    }
    let dated = read("ok,2024-01-02 10:00,5\n1,2024-01-02 11:00,6\n2,2024-01-02 12:00,4\n");
    assert_eq!(column(&dated.unwrap(), "3"), [5.0, 6.0, 4.0]);

    // Numbers head the columns if they are asked for, or stand beside a name for the time.
    let asked = TableOptions { wanted: vec!["0.1".into()], ..Default::default() };
    assert_eq!(read_with(format!("x,0.1,20.3\n{rest}"), &asked).unwrap().headers()[1], "0.1");
    for header in ["t,0.1,20.3", "t,0.1,0.2,20.3"] {
        assert_eq!(read(format!("{header}\n{rest}")).unwrap().headers()[1], "0.1");
    }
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
    let table = read("t;y\n0;#REF!\n1;#WERT!\n2;#NAME?\n3;Infinity\n4;7\n").unwrap();
    assert_near(&column(&table, "y"), &[NAN, NAN, NAN, NAN, 7.0], 0.0);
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

#[test]
fn names_that_lost_their_letters_are_never_confused() {
    let table = read(b"run,H\xf6he,H\xe4he,y\nS\xfcd,1,2,3\nS\xf6d,4,5,6\n").unwrap();
    assert_eq!((table.find("Höhe"), column(&table, "y")), (None, vec![3.0, 6.0]));
    assert_refused(table.labels(0), &["line 2", "CSV UTF-8"]);
    let table = read(b"Gr\xf6\xdfe,Temp\xe9rature (\xb0C)\n1,2\n").unwrap();
    assert_eq!([table.find("Größe"), table.find("température (°C)")], [Some(0), Some(1)]);

    let header = b"T\xe4,x\xb2,T (S\xfcd),t\xe5s,t (\xb5s),Q [W/m\xb2]";
    let table = read([header, &b"\n1,2,3,4,5,6\n"[..]].concat()).unwrap();
    for other in ["Tö", "Tα", "T?", "T", "x³", "T (Söd)"] {
        assert_eq!(table.find(other), None, "{other}");
    }
    assert_eq!([table.time_column(), table.find("Q [W/m²]")], [Some(4), Some(5)]);
    assert_eq!(read("Tä\n1\n").unwrap().find("T\u{fffd}"), None);
}

#[test]
fn a_name_is_found_however_it_was_typed() {
    let table =
        read("Air Pressure Avg,T （℃）,s_1_12,run\n1,2,3,Chloe\u{301}\n4,5,6,Chloé\n").unwrap();
    let found = ["AirPressure_avg", "t (°C)", "S1 12", "s_11_2"].map(|name| table.find(name));
    assert_eq!(found, [Some(0), Some(1), Some(2), None]);
    assert_eq!(table.labels(3).unwrap(), ["Chloé"; 2]);
}

#[test]
fn overlapping_downloads_count_once() {
    let rows = |hours: &[u8]| -> String {
        hours.iter().map(|hour| format!("2024-01-02 {hour}:00,{hour}\n")).collect()
    };
    let table =
        read(format!("time,y\n{}time,y\n{}", rows(&[1, 1, 2, 3]), rows(&[2, 3, 4]))).unwrap();
    assert_eq!((column(&table, "y"), table.line(4)), (vec![1.0, 1.0, 2.0, 3.0, 4.0], 9));
}

#[test]
fn joined_logs_may_not_share_their_times() {
    let check = |second: &str| {
        let table = read(format!("t,y\n2,5\n3,6\nt,y\n{second}")).unwrap();
        table.check_restarts(0, &column(&table, "t"))
    };
    assert_refused(check("2,7\n3,8\n"), &["line 5", "`run` column"]);
    for second in ["3,7\n4,8\n", "0,7\n1,8\n", ""] {
        check(second).unwrap();
    }
}

#[test]
fn a_path_written_on_windows_is_followed() {
    let folder = Folder::new();
    folder.write("Logs/rod.csv", "found");
    let open = |path: &str| read_text(&locate(folder.0.path(), path.as_ref()));
    for path in [r"Logs\rod.csv", r".\logs\ROD.CSV", "logs/Rod.csv"] {
        assert_eq!(open(path).unwrap(), "found");
    }
    assert_refused(open("Logs\rod.csv"), &["single quotes"]);
    assert_refused(open("Logs/bar.csv"), &["bar.csv", "Check the path"]);
}
