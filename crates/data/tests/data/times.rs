use latentfem_data::{Error, Table, TableOptions, Times};

use crate::{assert_near, assert_refused, read, read_with};

/// 2024-03-25 14:30:00 UTC.
const MOMENT: f64 = 1711377000.0;

pub fn stamps(table: &Table) -> Result<Vec<f64>, Error> {
    match table.times(table.time_column().expect("a time column"))? {
        Times::Stamps(seconds) => Ok(seconds),
        numbers => panic!("{numbers:?}"),
    }
}

fn formatted(file: &str, format: &str) -> Result<Vec<f64>, Error> {
    stamps(&read_with(
        file,
        &TableOptions { date_format: Some(format.into()), ..Default::default() },
    )?)
}

#[test]
fn the_usual_spellings_give_one_moment() {
    let spellings = [
        "2024-03-25 14:30",
        "2024-03-25T14:30:00Z",
        "2024-03-25T15:30:00.000+01:00",
        "2024-03-25 09:00:00 -0530",
        "2024-03-25T15:30+01:00[Europe/Paris]",
        "2024/3/25 2:30 pm",
        "25/03/2024 14:30:00",
        "3/25/2024 02:30:00 PM",
        "03/25/24 2:30 p.m.",
        "25.03.24 15:30 CET",
        "25-Mar-2024 14:30",
        "March 25th, 2024 at 2:30PM",
        "Mon, 25 Mar 2024 15:30:00 GMT+1",
        "Mon Mar 25 14:30:00 UTC 2024",
        "20240325T143000",
        "14:30 25.03.2024",
    ];
    for spelling in spellings {
        let table = read(format!("when;y\n{spelling};1\n;2\n")).unwrap();
        assert_eq!(stamps(&table).unwrap()[0], MOMENT, "{spelling}");
        assert!(stamps(&table).unwrap()[1].is_nan());
    }
}

#[test]
fn the_parts_of_a_time_may_lie_apart() {
    let files = [
        "Date,Time,y\n25/03/2024,14:30,1\n",
        "clock,y,day\n2:30:00 PM,1,2024-03-25\n",
        "Date Time y\n2024-03-25 02:30:00 PM 1\n",
        "stamp y\n2024-03-25 14:30:00 1\n",
        "\"Time, GMT+01:00\",y\n2024-03-25 15:30,1\n",
        "Date,y\n45376.6041666667,1\n",
        "Date GMT+01:00,y\n45376.6458333333,1\n",
    ];
    for file in files {
        assert_eq!(stamps(&read(file).unwrap()).unwrap(), [MOMENT], "{file:?}");
    }
}

#[test]
fn times_of_day_run_across_midnight() {
    let table = read("t,y\n11:59:59.5 PM,1\n12:00:01 AM,2\n12:00 PM,3\n0:00,4\n").unwrap();
    assert_near(&stamps(&table).unwrap(), &[86399.5, 86401.0, 129600.0, 172800.0], 0.0);
}

#[test]
fn quarters_and_durations_are_times() {
    let quarters = read("t,y\n1970q1,1\n1970-Q2,2\n").unwrap();
    assert_eq!(stamps(&quarters).unwrap(), [0.0, 90.0 * 86400.0]);
    let durations = read("t,y\n0 days 00:00:01,1\n2 days 00:01:00,2\n").unwrap();
    assert_eq!(stamps(&durations).unwrap(), [1.0, 172860.0]);
}

#[test]
fn ambiguous_dates_are_asked_about() {
    // Even steps would suggest day first.
    let file = "t,y\n01/02/2024 1:00 PM,1\n02/02/2024 1:00 PM,2\n03/02/2024 1:00 PM,3\n";
    let formats = "\"%d/%m/%Y %I:%M %p\" or \"%m/%d/%Y %I:%M %p\"";
    assert_refused(stamps(&read(file).unwrap()), &["line 2", "date_format", formats]);
    assert_eq!(formatted(file, "%d/%m/%Y %I:%M %p").unwrap()[1], 1706878800.0);
    assert_eq!(formatted(file, "%m/%d/%Y %I:%M %p").unwrap()[0], 1704200400.0);
    assert_refused(formatted(file, "%Y-%m-%d"), &["line 2", "`date_format`"]);

    let settled = read(format!("{file}13/02/2024 1:00 PM,4\n")).unwrap();
    assert_eq!(stamps(&settled).unwrap()[1], 1706878800.0);
    assert_eq!(stamps(&read("t,y\n02/02/2024,1\n").unwrap()).unwrap(), [1706832000.0]);
    let mixed = read("t,y\n13/02/2024,1\n02/14/2024,2\n").unwrap();
    assert_refused(stamps(&mixed), &["line 3", "02/14/2024"]);
    assert_refused(stamps(&read("timestamp,y\n45376.5,1\n").unwrap()), &["\"excel\""]);
}

#[test]
fn date_format_covers_joined_columns_and_plain_digits() {
    let apart = "Date,Time,y\n25/03/24,14:30,1\n";
    for (file, format) in [
        (apart, "%d/%m/%y %H:%M"),
        (apart, "%d/%m/%y"),
        ("when,y\n202403251430,1\n", "%Y%m%d%H%M"),
        ("when,y\n2024-085 15h30 +0100,1\n", "%Y-%j %Hh%M %z"),
        ("time,y\n1711377000,1\n", "%s"),
        ("timestamp,y\n45376.6041666667,1\n", "excel"),
    ] {
        assert_eq!(formatted(file, format).unwrap(), [MOMENT], "{format}");
    }
}

#[test]
fn the_time_column_is_the_only_likely_one() {
    let found = |header: &str| read(format!("{header}\n1,2\n3,4\n")).unwrap().time_column();
    assert_eq!(["T,Time [s]", "T,t (s)", "t_air,elapsed_ms"].map(found), [Some(1); 3]);
    assert_eq!(["T,lifetime", "time,time2 time"].map(found), [None; 2]);
    assert_eq!(read("t,y\n0.5,1\n").unwrap().times(0).unwrap(), Times::Numbers(vec![0.5]));
}

#[test]
fn clocks_without_dates_keep_their_order() {
    let times =
        |cells: &str| stamps(&read(format!("t\n{}\n", cells.replace(' ', "\n"))).unwrap()).unwrap();
    assert_eq!(times("0:02 0:01 23:59 23:58"), [86520.0, 86460.0, 86340.0, 86280.0]);
    assert_eq!(times("59:59.0 59:59.5 00:00.0"), [3599.0, 3599.5, 3600.0]);
    assert_eq!(times("0:00:00 30:00:00 0:00:00"), [0.0, 108000.0, 0.0]);
}

#[test]
fn day_counts_under_a_bare_header_are_asked_about() {
    let times = |file: &str| read(file).unwrap().times(0);
    assert_refused(times("time,y\n45362.9166666667,1\n45363.125,2\n"), &["line 2", "\"excel\""]);
    for file in [
        "time,y\n45362.9,1\n45363,2\n",
        "t,y\n45362.9666666667,1\n45363,2\n",
        "time (d),y\n45362.9166666667,1\n45363,2\n",
    ] {
        assert!(matches!(times(file), Ok(Times::Numbers(times)) if times[1] == 45363.0));
    }
}

fn on_a_night(date: &str, clocks: &str, zone: Option<&str>) -> Result<Vec<f64>, Error> {
    let rows: String = clocks.split(' ').map(|clock| format!("{date} {clock},1\n")).collect();
    let options = TableOptions { timezone: zone.map(Into::into), ..Default::default() };
    stamps(&read_with(format!("time,y\n{rows}"), &options)?)
}

#[test]
fn a_change_of_the_clocks_is_asked_about_and_then_undone() {
    // Midnight UTC on each date, and the hours since then.
    let (spring, autumn) = (("2024-03-31", 1711843200.0), ("2024-10-27", 1729987200.0));
    let berlin = "Europe/Berlin";
    for ((date, midnight), zone, clocks, hours) in [
        (spring, berlin, "0:30 1:00 1:30 3:00 3:30", &[-0.5, 0.0, 0.5, 1.0, 1.5][..]),
        (autumn, berlin, "1:30 2:00 2:30 2:00 2:30 3:00", &[-0.5, 0.0, 0.5, 1.0, 1.5, 2.0]),
        (autumn, berlin, "3:00 2:30 2:00 2:30 2:00 1:30", &[2.0, 1.5, 1.0, 0.5, 0.0, -0.5]),
        (autumn, berlin, "1:00 2:00 2:00 3:00", &[-1.0, 0.0, 1.0, 2.0]),
        (
            autumn,
            berlin,
            "1:00 1:00 2:00 2:00 2:00 2:00 3:00 3:00",
            &[-1.0, -1.0, 0.0, 0.0, 1.0, 1.0, 2.0, 2.0],
        ),
        (
            ("2024-11-03", 1730592000.0),
            "america/chicago",
            "0:00 1:00 1:00 2:00",
            &[5.0, 6.0, 7.0, 8.0],
        ),
    ] {
        assert_refused(on_a_night(date, clocks, None), &["line", date, "`timezone`"]);
        let expected = Vec::from_iter(hours.iter().map(|hours| midnight + 3600.0 * hours));
        assert_eq!(on_a_night(date, clocks, Some(zone)).unwrap(), expected, "{clocks}");
        assert_eq!(on_a_night(date, clocks, Some("UTC")).unwrap().len(), hours.len());
    }
}

#[test]
fn a_clock_that_keeps_no_summer_time_is_left_alone() {
    let even = "0:00 1:00 2:00 3:00 4:00 5:00";
    for (date, clocks) in
        [("2024-03-31", even), ("2024-10-27", even), ("2024-03-24", "0:00 1:00 3:00 4:00 5:00")]
    {
        let times = on_a_night(date, clocks, None).unwrap();
        assert_eq!(times[times.len() - 1] - times[0], 5.0 * 3600.0);
    }
    assert_refused(on_a_night("2024-03-31", even, Some("Europe/Berlin")), &["line 4", "skip"]);
    assert_refused(on_a_night("2024-03-31", even, Some("Berlin")), &["no `timezone`"]);
}
