//! A run's encoder and decoder, for use on their own.

use std::path::Path;

use latentfem_data::{Data, FrameOptions};
use latentfem_lang::schema::ProblemFile;

use super::Trained;
use crate::error::{Error, Fault, Result};
use crate::input::cropping;
use crate::{Array, SavedRun, Warning};

impl SavedRun {
    fn networks(&self) -> Result<&Trained> {
        let fault =
            Fault::Unsuited("this run has no encoder or decoder; fit a video with `decode(...)`");
        self.trained.as_ref().ok_or_else(|| fault.at_key(&["data"]))
    }

    /// The arguments of `decode`, as the encoder reads them from each frame: `[run,] frame, value`.
    /// The frames are cropped and scaled as in the fit. It warns if they are unlike the fit's.
    pub fn encode(&self, video: &Data) -> Result<(Array, Option<Warning>)> {
        let (trained, file) = (self.networks()?, ProblemFile::from_table(self.table()?)?);
        let filmed = file.data.values().find(|table| table.observe.contains_key("frames"));
        let framing = trained.framing();
        let frames = video.frames(&FrameOptions {
            timed: !file.fields.is_empty(),
            size: Some(framing.size),
            range: Some(framing.range),
            ..filmed.map(|spec| cropping(spec, Path::new(""))).unwrap_or_default()
        })?;
        let (latent, clips) = (trained.coder.design.latent(), &frames.clips);
        let mut values = trained.coder.encode(&frames, &Vec::from_iter(0..frames.len()))?;
        for (_, code) in
            values.chunks_mut(latent).enumerate().filter(|own| frames.is_missing(own.0))
        {
            code.fill(f64::NAN);
        }
        let length = clips[0].frames.len();
        let is_even = frames.has_run_axis
            && !file.fields.is_empty()
            && clips.iter().all(|clip| clip.frames.len() == length);
        let shape =
            if is_even { vec![clips.len(), length, latent] } else { vec![frames.len(), latent] };
        Ok((Array { shape, values }, trained.doubt(&frames)?))
    }

    /// The expected frame, `row, column [, colour]` in the video's units, for each of these values.
    pub fn decode(&self, codes: &Array) -> Result<Array> {
        let coder = &self.networks()?.coder;
        let (latent, framing) = (coder.design.latent(), &coder.design.framing);
        let Some((_, leading)) =
            codes.shape.split_last().filter(|own| *own.0 == latent && codes.is_whole())
        else {
            let fault =
                format!("have the shape {:?}; give them a last axis of {latent}", codes.shape);
            return Err(Error::Matrix { name: "the codes", fault });
        };
        let colours = Vec::from_iter((framing.colours > 1).then_some(framing.colours));
        let shape = [leading, &framing.size, &colours].concat();
        crate::resolution::check_memory(
            32.0 * shape.iter().map(|&side| side as f64).product::<f64>(),
        )?;
        let [low, high] = framing.range;
        let pictures = coder
            .decode(&codes.values)?
            .into_iter()
            .zip(codes.values.chunks(latent))
            .flat_map(|(frame, code)| {
                let low = if code.iter().all(|value| value.is_finite()) { low } else { f64::NAN };
                coder
                    .design
                    .picture(&frame)
                    .pixels
                    .into_iter()
                    .map(move |level| low + f64::from(level) * (high - low))
            });
        Ok(Array { shape, values: pictures.collect() })
    }
}
