use std::fs::File;
use std::io::Write;

use flate2::{Compression, write::ZlibEncoder};
use latentfem_data::{NpzWriter, Table, TableOptions, read_npz, read_table, sha256, write_npy};

use crate::times::stamps;
use crate::{Folder, assert_near, assert_refused, column, doubles, npy, read};

#[test]
fn written_arrays_come_back() {
    let path = Folder::new();
    let arrays = vec![
        ("scalar".to_owned(), vec![], vec![2.5]),
        ("t".to_owned(), vec![20000], (0..20000).map(f64::from).collect()),
        ("u".to_owned(), vec![20000, 2], (0..40000).map(f64::from).collect()),
    ];
    let mut writer = NpzWriter::new(File::create(path.path("a.npz")).unwrap());
    for (name, shape, values) in &arrays {
        writer.add(name, shape, values.iter().copied()).unwrap();
    }
    writer.finish().unwrap();
    assert_eq!(read_npz(path.path("a.npz")).unwrap(), arrays);
    let table = read_table(path.path("a.npz"), &TableOptions::default()).unwrap();
    assert_eq!(table.headers(), ["t", "u.1", "u.2"]);
    assert_eq!(column(&table, "u.2")[..2], [1.0, 3.0]);

    let mut damaged = std::fs::read(path.path("a.npz")).unwrap();
    damaged[5000] ^= 1;
    assert_refused(read_npz(path.write("b.npz", damaged)), &["b.npz", "damaged"]);

    let mut bytes = Vec::new();
    write_npy(&mut bytes, &[2, 2], &[1, 2, 3, 4]).unwrap();
    assert_eq!((bytes.len() % 64, column(&read(&bytes).unwrap(), "2")), (4, vec![2.0, 4.0]));
    assert!(write_npy(Vec::new(), &[3], &[1]).is_err());
}

#[test]
fn numpy_types_and_orders_are_read() {
    let second = |bytes| column(&read(bytes).unwrap(), "2");
    assert_eq!(second(npy("'<f8'", true, "(2, 3)", &doubles((0..6).map(f64::from)))), [2.0, 3.0]);
    assert_eq!(second(npy("'>i2'", false, "(1, 2)", &[0, 0, 0xff, 0xfe])), [-2.0]);
    assert_eq!(second(npy("'<f2'", false, "(1, 2)", &[0, 0, 0, 0x3e])), [1.5]);

    let descr = "[('when', '<M8[ms]'), ('site', '<U1'), ('ok', '|b1')]";
    let record = [&1500i64.to_le_bytes()[..], &[0xe9, 0, 0, 0], &[1]].concat();
    let table = read(npy(descr, false, "(2,)", &record.repeat(2))).unwrap();
    assert_eq!((stamps(&table).unwrap(), column(&table, "ok")), (vec![1.5; 2], vec![1.0; 2]));
    assert_eq!(table.labels(1).unwrap(), ["é", "é"]);
}

#[test]
fn a_record_keeps_its_fields_apart_whatever_their_names() {
    let descr = r#"[('t', '|u1'), ('', '|V7'), ("it's", '<f8')]"#;
    let record = |t, value: f64| [[t; 8], value.to_le_bytes()].concat();
    let table =
        read(npy(descr, false, "(2,)", &[record(1, 0.5), record(2, 1.5)].concat())).unwrap();
    assert_eq!(table.headers(), ["t", "it's"]);
    assert_eq!([column(&table, "t"), column(&table, "it's")], [[1.0, 2.0], [0.5, 1.5]]);
}

#[test]
fn numpy_times_come_in_any_unit() {
    for (unit, days) in [("Y", 730.0), ("M", 59.0), ("W", 14.0), ("12h", 1.0)] {
        let file = npy(&format!("'<M8[{unit}]'"), false, "(1,)", &2i64.to_le_bytes());
        assert_eq!(stamps(&read(file).unwrap()).unwrap(), [days * 86400.0], "{unit}");
    }
}

#[test]
fn impossible_arrays_are_refused() {
    for shape in ["(1000000000000,)", "(4294967296, 4294967296, 2)", "(2,)"] {
        assert_refused(read(npy("'<f8'", false, shape, &[0; 8])), &["cut short"]);
    }
    assert_refused(read(npy("'<c16'", false, "(1,)", &[0; 16])), &["<c16", "astype"]);
    assert_refused(read(npy("'|u1'", false, "(2, 2, 2)", &[0; 8])), &["[2, 2, 2]", "matrix"]);
}

fn mat_element(code: u32, body: &[u8]) -> Vec<u8> {
    let padding = vec![0; if code == 15 { 0 } else { body.len().next_multiple_of(8) - body.len() }];
    [&code.to_le_bytes()[..], &(body.len() as u32).to_le_bytes(), body, &padding].concat()
}

fn mat_matrix(class: u8, name: &str, sides: [u8; 2], contents: &[u8]) -> Vec<u8> {
    let flags = mat_element(6, &[class, 0, 0, 0, 0, 0, 0, 0]);
    let sides = mat_element(5, &[sides[0], 0, 0, 0, sides[1], 0, 0, 0]);
    mat_element(14, &[&flags, &sides, &mat_element(1, name.as_bytes()), contents].concat())
}

#[test]
fn matlab_variables_are_columns() {
    let header = |version: &[u8]| [format!("{:124}", "MATLAB").as_bytes(), version, b"IM"].concat();
    // MATLAB stores whole doubles in a smaller type, and up to four bytes inside the tag.
    let t = mat_matrix(6, "t", [1, 3], &[2, 0, 3, 0, 0, 1, 2, 0]);
    let y = mat_matrix(6, "", [3, 2], &mat_element(9, &doubles((0..6).map(f64::from))));
    let z = mat_matrix(6, "", [3, 1], &mat_element(9, &doubles([7.0, 8.0, 9.0])));
    let fields = [&[5, 0, 4, 0, 2, 0, 0, 0][..], &mat_element(1, b"y\0z\0"), &y, &z].concat();
    let mut packed = ZlibEncoder::new(Vec::new(), Compression::default());
    packed.write_all(&mat_matrix(2, "log", [1, 1], &fields)).unwrap();
    let file = [header(&[0, 1]), mat_element(15, &packed.finish().unwrap()), t].concat();

    let table = read(&file).unwrap();
    assert_eq!(column(&table, "t"), [0.0, 1.0, 2.0]);
    assert_eq!(column(&table, "log.y.2"), [3.0, 4.0, 5.0]);
    assert_eq!(column(&table, "log.z"), [7.0, 8.0, 9.0]);
    assert_refused(read(&file[..file.len() - 4]), &["cut short"]);
    assert_refused(read(header(&[0, 2])), &["7.3", "'-v7'"]);
}

/// A classic NetCDF file: `time(time)`, and `T(time, z)` packed in shorts.
fn netcdf(units: &str) -> Table {
    let words =
        |words: &[u32]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<u8>>();
    let text = |text: &str| {
        let padded = format!("{text:\0<0$}", text.len().next_multiple_of(4));
        [words(&[text.len() as u32]), padded.into_bytes()].concat()
    };
    let double =
        |name, value: f64| [text(name), words(&[6, 1]), value.to_be_bytes().into()].concat();
    let header = |start: u32| {
        [
            b"CDF\x01".to_vec(),
            [words(&[0, 10, 2]), text("time"), words(&[2]), text("z"), words(&[2, 0, 0, 11, 2])]
                .concat(),
            [text("time"), words(&[1, 0, 12, 1]), text("units"), words(&[2])].concat(),
            [text(units), words(&[4, 8, start])].concat(),
            [
                text("T"),
                words(&[2, 0, 1, 12, 3]),
                double("scale_factor", 0.5),
                double("add_offset", 10.0),
            ]
            .concat(),
            [text("_FillValue"), words(&[3, 1, 9 << 16, 3, 8, start + 8])].concat(),
        ]
        .concat()
    };
    read([header(header(0).len() as u32), words(&[0, 1]), vec![0, 1, 0, 2, 0, 9, 0, 4]].concat())
        .unwrap()
}

#[test]
fn netcdf_is_unpacked_onto_its_grid() {
    let table = netcdf("hours since 1970-1-2 00:00:00");
    assert_eq!(stamps(&table).unwrap(), [86400.0, 86400.0, 90000.0, 90000.0]);
    assert_near(&column(&table, "T"), &[10.5, 11.0, f64::NAN, 12.0], 0.0);
}

#[test]
fn netcdf_origins_follow_the_conventions() {
    // The Julian day numbers of 1 January in the years 1 (Julian) and 1970.
    let first_year = (1721424.0 - 2440588.0) * 86400.0;
    for (origin, seconds) in [
        ("1-1-1 00:00:0.0", first_year),
        ("1970-01-01 03:00:00 2:00", 3600.0),
        ("1970-01-01T00:00:00-06:00", 21600.0),
        ("1970-01-01 06", 21600.0),
        ("1970-01-02", 86400.0),
    ] {
        assert_eq!(
            stamps(&netcdf(&format!("days since {origin}"))).unwrap()[0],
            seconds,
            "{origin}"
        );
    }
}

#[test]
fn a_folder_hashes_as_its_files_in_natural_order() {
    let folder = Folder::new();
    for (name, text) in [("set/10", "c"), ("set/09", "b"), ("set/2", "a"), ("whole", "abc")] {
        folder.write(name, text);
    }
    let abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(["whole", "set"].map(|name| sha256(folder.path(name)).unwrap()), [abc; 2]);
}
