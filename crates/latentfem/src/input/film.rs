//! The problem's video, with the time of each frame.

use std::path::Path;

use latentfem_data::{Clip, FrameOptions, Frames, read_frames};
use latentfem_lang::Problem;
use latentfem_lang::schema::ProblemFile;
use serde::{Deserialize, Serialize};

use crate::error::{Fault, Result};

pub(crate) struct Film {
    pub table: String,
    /// Its index among the problem's observations.
    pub observation: usize,
    pub frames: Frames,
    /// For each clip.
    pub times: Vec<Vec<f64>>,
    /// The width of the part in view, before it was scaled.
    pub source_columns: usize,
}

/// How a film was scaled, so that another can be made to match.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Framing {
    pub size: [usize; 2],
    pub colours: usize,
    pub range: [f64; 2],
}

impl Film {
    pub(super) fn read(
        file: &ProblemFile,
        problem: &Problem,
        folder: &Path,
        framing: Option<&Framing>,
    ) -> Result<Option<Self>> {
        let observations = problem.observations.iter().enumerate();
        let mut videos = observations.filter(|(_, observation)| observation.decoded);
        let Some((index, observation)) = videos.next() else { return Ok(None) };
        let Some(spec) = file.data.get(&observation.table).filter(|spec| !spec.observe.is_empty())
        else {
            return Ok(None);
        };
        if videos.next().is_some() || spec.observe.len() > 1 || observation.column != "frames" {
            return Err(Fault::OneVideo.at(&observation.place));
        }
        let at_file = |fault: Fault| fault.at_key(&["data", &observation.table, "file"]);
        let options = FrameOptions {
            timed: problem.is_timed(),
            size: framing
                .map(|framing| framing.size)
                .or(spec.size.map(|size| size.map(|side| side.0))),
            crop: spec.crop,
            corners: spec.corners,
            mask: spec.mask.as_ref().map(|mask| folder.join(mask)),
            array: spec.array.clone(),
            range: framing.map(|framing| framing.range),
            ..FrameOptions::default()
        };
        let frames = read_frames(folder.join(&spec.file), &options)
            .map_err(|error| at_file(error.into()))?;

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
        let source_columns = spec.crop.map_or(frames.source_size[1], |crop| crop[2]);
        Ok(Some(Self {
            table: observation.table.clone(),
            observation: index,
            frames,
            times,
            source_columns,
        }))
    }

    pub fn framing(&self) -> Framing {
        let Frames { height, width, channels, range, .. } = self.frames;
        Framing { size: [height, width], colours: channels, range }
    }

    pub(super) fn clip_names(&self) -> Vec<String> {
        self.frames.clips.iter().map(|clip| clip.name.clone()).collect()
    }
}
