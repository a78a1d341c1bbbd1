//! The problem's video, with the time of each frame.

use std::path::Path;
use std::sync::Arc;

use latentfem_data::{Clip, FrameOptions, Frames, locate};
use latentfem_fem::{Locator, Mesh};
use latentfem_lang::schema::{DataTable, ProblemFile};
use latentfem_lang::{Axis, Observation, Problem};
use serde::{Deserialize, Serialize};

use super::Site;
use crate::error::{Fault, Result};

/// The usual side of a frame whose every pixel, or block of pixels, is a reading.
const SIDE: usize = 32;

pub(crate) struct Film {
    pub table: String,
    /// Its index among the problem's observations.
    pub observation: usize,
    pub frames: Frames,
    /// For each clip.
    pub times: Vec<Vec<f64>>,
    /// The height and width of the part in view, before it was scaled.
    source_size: [usize; 2],
    /// Of a mesh that need not fill the picture.
    outline: Option<Locator>,
}

/// How a film was scaled, so that another can be made to match.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Framing {
    pub size: [usize; 2],
    pub colours: usize,
    pub range: [f64; 2],
}

/// Which part of a video its table asks for.
pub(crate) fn cropping(spec: &DataTable, folder: &Path) -> FrameOptions {
    let mask = spec.mask.as_ref().map(|mask| locate(folder, mask));
    FrameOptions {
        crop: spec.crop,
        corners: spec.corners,
        mask,
        array: spec.array.clone(),
        ..FrameOptions::default()
    }
}

impl Film {
    pub(super) fn read(
        file: &ProblemFile,
        problem: &Problem,
        stated: &crate::Problem,
        framing: Option<&Framing>,
        mesh: Option<&Arc<Mesh>>,
    ) -> Result<Option<Self>> {
        let observations = problem.observations.iter().enumerate();
        let is_filmed = |own: &Observation| {
            let spec = file.data.get(&own.table).filter(|_| own.column == "frames");
            own.decoded || spec.is_some() && stated.data(&own.table, file).holds_frames()
        };
        let mut videos = observations.filter(|(_, observation)| is_filmed(observation));
        let Some((index, observation)) = videos.next() else { return Ok(None) };
        let Some(spec) = file.data.get(&observation.table).filter(|spec| !spec.observe.is_empty())
        else {
            return Ok(None);
        };
        if videos.next().is_some() || spec.observe.len() > 1 || observation.column != "frames" {
            return Err(Fault::OneVideo.at(&observation.place));
        }
        let at_file = |fault: Fault| fault.at_key(&["data", &observation.table, "file"]);
        if problem.axes.len() > 2 || problem.axes.is_empty() && !observation.decoded {
            let remedy =
                "a picture spans one or two axes of [domain]; with none, write `decode(...)`";
            return Err(Fault::Unsuited(remedy).at(&observation.place));
        }
        let is_map = observation.decoded && problem.axes.len() == 2;
        let usual = cropping(spec, stated.folder());
        let options = FrameOptions {
            timed: problem.is_timed(),
            size: framing
                .map(|framing| framing.size)
                .or(spec.size.map(|size| size.map(|side| side.0)))
                .or(is_map.then_some([SIDE; 2])),
            max_side: if observation.decoded { usual.max_side } else { SIDE },
            precise: !observation.decoded,
            range: framing.map(|framing| framing.range),
            ..usual
        };
        let frames = stated
            .data(&observation.table, file)
            .frames(&options)
            .map_err(|error| at_file(error.into()))?;

        if !observation.decoded && frames.channels > 1 {
            let remedy = "these frames are in colour, so their pixels are no readings; export the camera's own values, or write `decode(...)`";
            return Err(at_file(Fault::Unsuited(remedy)));
        }
        let times = |clip: &Clip| {
            let counted = |dt: f64| (0..clip.frames.len()).map(|frame| frame as f64 * dt).collect();
            match (spec.dt, &clip.times) {
                _ if !options.timed => Ok(counted(0.0)),
                (Some(dt), _) => Ok(counted(dt.0)),
                (None, Some(times)) => Ok(times.clone()),
                (None, None) if problem.discrete => Ok(counted(1.0)),
                (None, None) => Err(at_file(Fault::NoFrameTimes)),
            }
        };
        let times = frames.clips.iter().map(times).collect::<Result<_>>()?;
        let source_size = spec.crop.map_or(frames.source_size, |crop| [crop[3], crop[2]]);
        Ok(Some(Self {
            table: observation.table.clone(),
            observation: index,
            frames,
            times,
            source_size,
            outline: mesh.cloned().map(Locator::new),
        }))
    }

    pub fn framing(&self) -> Framing {
        let Frames { height, width, channels, range, .. } = self.frames;
        Framing { size: [height, width], colours: channels, range }
    }

    /// The centres of a grid of tiles over the picture, by rows from the top. On a periodic axis it
    /// is the source's first pixel that lies at the low end.
    pub fn sites(&self, axes: &[Axis], [rows, columns]: [usize; 2]) -> Vec<Site> {
        let along = |axis: usize, tile: usize, tiles: usize| {
            let Axis { low, high, periodic, .. } = *axes.get(axis)?;
            let shift = if periodic { 0.5 / self.source_size[1 - axis] as f64 } else { 0.0 };
            Some(low + ((tile as f64 + 0.5) / tiles as f64 - shift) * (high - low))
        };
        let site = |tile: usize| {
            [along(0, tile % columns, columns), along(1, rows - 1 - tile / columns, rows), None]
        };
        (0..rows * columns).map(site).collect()
    }

    pub fn is_on_the_mesh(&self, site: Site) -> bool {
        self.outline
            .as_ref()
            .is_none_or(|outline| outline.holds(site.map(Option::unwrap_or_default)))
    }

    /// A frame's pixels in the source's own units, and NaN where they are hidden.
    pub(super) fn values(&self, frame: usize) -> impl Iterator<Item = f64> + use<> {
        let Frames { height, width, range: [low, high], .. } = self.frames;
        let mut levels = vec![0.0; height * width];
        self.frames.fill(frame, &mut levels);
        levels.into_iter().map(move |level| low + f64::from(level) * (high - low))
    }

    pub(super) fn clip_names(&self) -> Vec<String> {
        self.frames.clips.iter().map(|clip| clip.name.clone()).collect()
    }
}
