//! Video through the `ffmpeg` program: pixels on its output, timestamps and faults in its log.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Picture;
use super::source::{Event, Sink};
use super::view::View;
use crate::array::{Element, Kind};
use crate::error::{Error, Result};
use crate::{files, limits};

/// Timestamps are logged in these parts of a second.
const TICKS: f64 = 1e9;
/// Filters that write two whole lines a frame, whatever the log level: `frame:0 pts:0 ...` and
/// `seen=1`. The lines of `showinfo` come in pieces, between which other threads write.
const STAMPS: &str =
    r"metadata=add:key=seen:value=1,metadata=print:key=seen:file='pipe\:2':direct=1";

pub(super) struct Video {
    pub path: PathBuf,
    /// Height and width, after the rotation that the file asks for.
    pub size: [usize; 2],
    /// The pixel format to ask for.
    format: String,
    call: Call,
}

/// The options that depend on ffmpeg's version and on the file.
#[derive(Clone, Copy)]
struct Call {
    /// What keeps every frame once, which ffmpeg 5.1 renamed.
    passthrough: &'static str,
    /// Whether to say that a `%d` in the name stands for no series. Only pictures take that option.
    literal: bool,
}

impl Video {
    /// Decodes the first frame for its size and depth.
    pub fn probe(path: &Path) -> Result<Self> {
        // An AVI file cut between two frames passes ffmpeg, but it opens with its length.
        if let [b'R', b'I', b'F', b'F', a, b, c, d] = files::head(path, 8)?[..]
            && (files::length(path)?..u32::MAX.into())
                .contains(&u32::from_le_bytes([a, b, c, d]).into())
        {
            return Err(Error::damaged(path, "it is shorter than its header says"));
        }
        let describe = |call| {
            let options = "-loglevel level+info -map_metadata -1 -frames:v 1 -f null";
            let (mut frame, mut reason) = (String::new(), None);
            let listen = |line: &str| match line
                .split_once("[error] ")
                .or_else(|| line.split_once("[fatal] "))
            {
                Some((_, text)) => drop(reason.get_or_insert(text.to_owned())),
                None if line.contains(" pts_time:") => frame = line.to_owned(),
                None => {}
            };
            let succeeded = run(path, call, "showinfo", options, listen, |_| Ok(()))?;
            let failure = || fault(path, reason.as_deref().unwrap_or("it failed"));
            succeeded.then_some(frame).ok_or_else(failure)
        };
        let mut call =
            Call { passthrough: "-fps_mode", literal: path.to_string_lossy().contains('%') };
        let frame = loop {
            let described = describe(call);
            let lacks = |option: &str| matches!(&described, Err(Error::Video { reason, .. }) if reason.contains(option));
            if call.passthrough == "-fps_mode" && lacks("fps_mode") {
                call.passthrough = "-vsync";
            } else if call.literal && lacks("pattern_type") {
                call.literal = false;
            } else {
                break described?;
            }
        };
        let size = field(&frame, " s:").and_then(|size| size.split_once('x'));
        let size =
            size.and_then(|(width, height)| Some([height.parse().ok()?, width.parse().ok()?]));
        let size = size.ok_or_else(|| fault(path, "no frames"))?;
        let format = output_format(field(&frame, " fmt:").unwrap_or_default());
        Ok(Self { path: path.into(), size, format, call })
    }

    /// Whether samples come in two bytes.
    pub fn is_deep(&self) -> bool {
        self.format != "rgb24"
    }

    pub fn stream(&self, view: &View, sink: Sink) -> Result<()> {
        let ([left, top, width, height], size @ [rows, columns]) = (view.crop, view.scaled);
        let (format, depth) = (&self.format, 1 + usize::from(self.is_deep()));
        let channels = if format.starts_with("gray") { 1 } else { 3 };
        // The last step spaces the frames evenly, so that none clashes with another on output.
        let filters = format!(
            "crop={width}:{height}:{left}:{top}:exact=1,\
             scale={columns}:{rows}:flags=area+accurate_rnd+full_chroma_int,format={format},\
             settb=1/{TICKS},{STAMPS},setpts=N/TB"
        );
        let options = format!("-loglevel error -enc_time_base 1:1 -pix_fmt {format} -f rawvideo");
        let (mut ticks, mut reason, mut count) = (Vec::new(), None, 0);
        let listen = |line: &str| match field(line, " pts:") {
            Some(tick) if line.contains("frame:") => ticks.push(tick.parse::<i64>().ok()),
            _ if line == "seen=1" => {}
            _ => drop(reason.get_or_insert(line.rsplit("] ").next().unwrap_or(line).to_owned())),
        };
        let succeeded = run(&self.path, self.call, &filters, &options, listen, |pixels| {
            let element = Element::native(Kind::Unsigned, depth);
            let mut bytes = vec![0; rows * columns * channels * depth];
            while pixels.read_exact(&mut bytes).is_ok() {
                let picture = Picture { size, channels, element, bytes: &bytes };
                sink(Event::Scaled(picture, self.size))?;
                count += 1;
            }
            Ok(())
        })?;
        if reason.is_some() || !succeeded || count != ticks.len() {
            return Err(fault(&self.path, reason.as_deref().unwrap_or("frames were lost")));
        }
        // A bare stream may have no timestamps, or no usable ones.
        match ticks.into_iter().collect::<Option<Vec<i64>>>() {
            Some(ticks) if ticks.is_sorted_by(|a, b| a < b) => {
                let since_first = |tick: &i64| tick.abs_diff(ticks[0]) as f64 / TICKS;
                sink(Event::Times(ticks.iter().map(since_first).collect()))
            }
            _ => Ok(()),
        }
    }
}

/// Deep grey, as thermal cameras record, keeps its own counts. Colour of over ten bits gets 16.
fn output_format(own: &str) -> String {
    match own.strip_suffix("le").or_else(|| own.strip_suffix("be")).unwrap_or("") {
        grey @ ("gray10" | "gray12" | "gray14" | "gray16") => grey,
        other if ["12", "14", "16", "32", "48", "64"].iter().any(|bits| other.ends_with(bits)) => {
            "rgb48"
        }
        _ => "rgb24",
    }
    .to_owned()
}

fn fault(path: &Path, reason: &str) -> Error {
    Error::Video { file: path.into(), reason: reason.trim_end_matches('.').to_owned() }
}

/// Runs ffmpeg, handing its log to `listen` and its output to `consume`. True if it succeeded.
fn run(
    path: &Path,
    call: Call,
    filters: &str,
    options: &str,
    mut listen: impl FnMut(&str) + Send,
    consume: impl FnOnce(&mut dyn Read) -> Result<()>,
) -> Result<bool> {
    // With the protocol spelled out, no file name can pass for an option or an address.
    let mut input = OsString::from("file:");
    input.push(path);
    let mut child = Command::new("ffmpeg")
        .args(["-nostdin", "-hide_banner", "-nostats", "-xerror", "-protocol_whitelist", "file"])
        .args(["-max_pixels", &(limits::LARGEST_PICTURE / 4).to_string()])
        .args(["-pattern_type", "none"].iter().filter(|_| call.literal))
        .arg("-i")
        .arg(input)
        .args(["-map", "0:V:0", call.passthrough, "passthrough", "-vf", filters])
        .args(options.split(' '))
        .arg("pipe:1")
        .env("AV_LOG_FORCE_NOCOLOR", "1")
        .env_remove("FFREPORT")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|cause| Error::NoFfmpeg { file: path.into(), cause })?;
    let (pixels, log) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
    let consumed = std::thread::scope(|scope| {
        scope.spawn(|| {
            let lines = BufReader::new(log).split(b'\n').map_while(|line| line.ok());
            lines.for_each(|line| listen(String::from_utf8_lossy(&line).trim_end()));
        });
        // Owned here, the pipe closes on an interrupt, which ends the program and its log.
        let mut pixels = pixels;
        // If it cannot be stopped, it has ended by itself.
        consume(&mut pixels).inspect_err(|_| drop(child.kill()))
    });
    let succeeded = child.wait().is_ok_and(|status| status.success());
    consumed.map(|()| succeeded)
}

/// The word after a key.
fn field<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_once(key)?.1.split_whitespace().next()
}
