//! Video through the `ffmpeg` program: pixels on its output, timestamps and faults in its log.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::Picture;
use super::source::{Event, Sink};
use super::view::View;
use crate::array::{Element, Kind};
use crate::error::{Error, Result};

/// Timestamps are logged in these parts of a second.
const TICKS: f64 = 1e9;

pub(super) struct Video {
    pub path: PathBuf,
    /// Height and width, after the rotation that the file asks for.
    pub size: [usize; 2],
    /// Whether samples have more than ten bits.
    pub deep: bool,
    /// The option that keeps every frame once, which ffmpeg 5.1 renamed.
    passthrough: &'static str,
}

#[derive(Default)]
struct Log {
    ticks: Vec<Option<i64>>,
    /// The first frame's description.
    first: String,
    fault: Option<String>,
}

impl Video {
    /// Decodes the first frame for its size and depth.
    pub fn probe(path: &Path) -> Result<Self> {
        let attempt = |passthrough| {
            let output = ["-frames:v", "1", "-f", "null"];
            run(path, passthrough, "showinfo", &output, |_| Ok(())).map(|log| (passthrough, log))
        };
        let (passthrough, log) = match attempt("-fps_mode") {
            Err(Error::Video { reason, .. }) if reason.contains("fps_mode") => attempt("-vsync"),
            other => other,
        }?;
        let size = field(&log.first, " s:").and_then(|size| size.split_once('x'));
        let size =
            size.and_then(|(width, height)| Some([height.parse().ok()?, width.parse().ok()?]));
        let size = size.ok_or_else(|| fault(path, "no frames"))?;
        let format = field(&log.first, " fmt:").unwrap_or_default();
        let bits =
            format.strip_suffix("le").or_else(|| format.strip_suffix("be")).unwrap_or_default();
        let deep = ["12", "14", "16", "32", "48", "64"].iter().any(|depth| bits.ends_with(depth));
        Ok(Self { path: path.into(), size, deep, passthrough })
    }

    pub fn stream(&self, view: &View, sink: Sink) -> Result<()> {
        let ([left, top, width, height], size) = (view.crop, view.scaled);
        let (format, depth) = if self.deep { ("rgb48", 2) } else { ("rgb24", 1) };
        // The last step spaces the frames evenly, so that none clashes with another on output.
        let filters = format!(
            "crop={width}:{height}:{left}:{top}:exact=1,\
             scale={}:{}:flags=area+accurate_rnd+full_chroma_int,format={format},\
             settb=1/{TICKS},showinfo=checksum=0,setpts=N/TB",
            size[1], size[0]
        );
        let output = ["-enc_time_base", "1:1", "-pix_fmt", format, "-f", "rawvideo"];
        let element = Element::native(Kind::Unsigned, depth);
        let mut count = 0;
        let log = run(&self.path, self.passthrough, &filters, &output, |pixels| {
            let mut bytes = vec![0; size[0] * size[1] * 3 * depth];
            while pixels.read_exact(&mut bytes).is_ok() {
                sink(Event::Scaled(
                    Picture { size, channels: 3, element, bytes: &bytes },
                    self.size,
                ))?;
                count += 1;
            }
            Ok(())
        })?;
        if count != log.ticks.len() {
            return Err(fault(
                &self.path,
                format!("{count} of {} frames arrived", log.ticks.len()),
            ));
        }
        // A bare stream may have no timestamps, or no usable ones.
        match log.ticks.into_iter().collect::<Option<Vec<i64>>>() {
            Some(ticks) if ticks.is_sorted_by(|a, b| a < b) => sink(Event::Times(
                ticks.iter().map(|tick| (tick - ticks[0]) as f64 / TICKS).collect(),
            )),
            _ => Ok(()),
        }
    }
}

fn fault(path: &Path, reason: impl Into<String>) -> Error {
    Error::Video { file: path.into(), reason: reason.into() }
}

fn start(path: &Path, passthrough: &str, filters: &str, output: &[&str]) -> Result<Child> {
    // With the protocol spelled out, no file name can pass for an option or an address.
    let mut input = OsString::from("file:");
    input.push(path);
    Command::new("ffmpeg")
        .args(["-nostdin", "-hide_banner", "-nostats", "-loglevel", "repeat+level+info", "-xerror"])
        .args(["-protocol_whitelist", "file", "-i"])
        .arg(input)
        .args(["-map", "0:V:0", passthrough, "passthrough", "-vf", filters])
        .args(output)
        .arg("pipe:1")
        .env("AV_LOG_FORCE_NOCOLOR", "1")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|cause| Error::NoFfmpeg { file: path.into(), cause })
}

fn run(
    path: &Path,
    passthrough: &str,
    filters: &str,
    output: &[&str],
    consume: impl FnOnce(&mut dyn Read) -> Result<()>,
) -> Result<Log> {
    let mut child = start(path, passthrough, filters, output)?;
    let (mut pixels, messages) = child.stdout.take().zip(child.stderr.take()).expect("piped");
    let (consumed, log) = std::thread::scope(|scope| {
        let log = scope.spawn(|| Log::read(messages));
        let consumed = consume(&mut pixels);
        if consumed.is_err() {
            // It may have ended by itself, which is as good.
            child.kill().ok();
        }
        (consumed, log.join().expect("reading the log does not panic"))
    });
    let status = child.wait().map_err(|error| fault(path, error.to_string()))?;
    consumed?;
    match log.fault {
        Some(reason) => Err(fault(path, reason)),
        None if !status.success() => Err(fault(path, status.to_string())),
        None => Ok(log),
    }
}

impl Log {
    /// Lines read `[who @ address] [level] text`, where the first part is optional.
    fn read(messages: impl Read) -> Self {
        let mut log = Self::default();
        for line in BufReader::new(messages).split(b'\n').map_while(|line| line.ok()) {
            let line = String::from_utf8_lossy(&line);
            let mut text = line.trim_end();
            while let Some((tag, rest)) = text.strip_prefix('[').and_then(|t| t.split_once("] ")) {
                text = rest;
                if matches!(tag, "error" | "fatal" | "panic") {
                    log.fault.get_or_insert_with(|| text.to_owned());
                }
                if !tag.contains(" @ ") {
                    break;
                }
            }
            if line.starts_with("[Parsed_showinfo") && text.starts_with("n:") {
                log.ticks.push(field(text, " pts:").and_then(|ticks| ticks.parse().ok()));
                if log.first.is_empty() {
                    log.first = text.to_owned();
                }
            }
        }
        log
    }
}

/// The word after a key.
fn field<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_once(key)?.1.split_whitespace().next()
}
