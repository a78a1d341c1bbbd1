//! The encoder and the decoder, between frames and latent values in the field's own units.

use latentfem_data::Frames;
use latentfem_nn::{Network, Processor};
use serde::{Deserialize, Serialize};

use super::Design;
use super::bend::Bend;
use super::pixels::{Pixels, Scene, squared_error};
use crate::error::Result;
use crate::options::Random;

/// The networks' own values are of order one: latent = centre + spread × theirs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Scale {
    pub centre: f64,
    /// It may be negative.
    pub spread: f64,
}

impl Scale {
    /// A latent value in the networks' units.
    pub fn inner(self, value: f64) -> f64 {
        (value - self.centre) / self.spread
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Coder {
    pub design: Design,
    pub scene: Scene,
    /// One for each argument of `decode`.
    pub scales: Vec<Scale>,
    /// The same, in the networks' units, or none.
    #[serde(default)]
    pub bends: Vec<Bend>,
    /// The encoder, then the decoder. Their weights have a file of their own.
    #[serde(skip)]
    pub networks: Vec<Network>,
    #[serde(skip)]
    pub processor: Processor,
}

const NAMES: [&str; 2] = ["encoder", "decoder"];

impl Coder {
    pub fn new(
        design: Design,
        frames: &Frames,
        scales: Vec<Scale>,
        random: &mut Random,
    ) -> Result<Self> {
        let scene = Pixels::new(&design, frames).scene();
        let (bends, networks, processor) = Default::default();
        let mut coder = Self { design, scene, scales, bends, networks, processor };
        coder.build(random)?;
        Ok(coder)
    }

    fn build(&mut self, random: &mut Random) -> Result<()> {
        let design = &self.design;
        self.networks = vec![
            Network::new(design.frame(), &design.encoder, random)?,
            Network::new(design.code(), &design.decoder, random)?,
        ];
        Ok(())
    }

    pub fn weights(&self) -> Result<Vec<u8>> {
        Ok(latentfem_nn::save(&Vec::from_iter(NAMES.into_iter().zip(&self.networks)))?)
    }

    pub fn load(&mut self, weights: &[u8]) -> Result<()> {
        self.build(&mut rand::SeedableRng::seed_from_u64(0))?;
        let mut networks = self.networks.iter_mut().zip(NAMES);
        Ok(networks.try_for_each(|(network, name)| network.load(weights, name))?)
    }

    pub fn pixels<'a>(&'a self, frames: &'a Frames) -> Pixels<'a> {
        Pixels { meters: &self.scene.meters, ..Pixels::new(&self.design, frames) }
    }

    /// Writes the encoder's input for the frame at an index of `list`.
    pub fn input<'a>(
        &'a self,
        frames: &'a Frames,
        list: &'a [usize],
    ) -> impl Fn(usize, &mut [f32]) + Sync + Copy {
        move |index, values| {
            self.pixels(frames).fill(list[index], values);
            self.scene.standardise(values);
        }
    }

    /// The scale of each value of any number of codes.
    pub fn each_scale(&self) -> impl Iterator<Item = Scale> {
        self.scales.iter().copied().cycle()
    }

    pub fn is_straightened(&self) -> bool {
        !self.bends.is_empty()
    }

    /// The bend of the value at an index of any number of codes.
    fn bend(&self, index: usize) -> Option<&Bend> {
        self.bends.get(index % self.scales.len())
    }

    /// The (mean, log variance) of each value, from the encoder's outputs.
    pub fn moments<'a>(&self, outputs: &'a [f32]) -> impl Iterator<Item = (f32, f32)> + use<'a> {
        let group = self.design.code().channels;
        outputs
            .chunks(2 * group)
            .flat_map(move |place| place.iter().copied().zip(place[group..].iter().copied()))
    }

    /// The mean code of each of these frames.
    pub fn encode(&self, frames: &Frames, list: &[usize]) -> Result<Vec<f64>> {
        let outputs =
            self.processor.forward(&self.networks[0], list.len(), &self.input(frames, list))?;
        let means = self.moments(&outputs).map(|(mean, _)| f64::from(mean)).enumerate();
        let means =
            means.map(|(at, mean)| self.bend(at).map_or(mean, |own| own.straightened(mean)));
        let codes = means.zip(self.each_scale());
        Ok(codes.map(|(mean, scale)| scale.centre + scale.spread * mean).collect())
    }

    /// The root mean square error of a film's pixels, once encoded and decoded.
    pub fn misfit(&self, frames: &Frames) -> Result<f64> {
        let pixels = self.pixels(frames);
        let sample = pixels.sample();
        let pairs = sample.iter().zip(self.decode(&self.encode(frames, &sample)?)?);
        let errors = pairs.map(|(&frame, rebuilt)| squared_error(&pixels.frame(frame), &rebuilt));
        Ok(crate::linalg::mean(errors).sqrt())
    }

    /// The expected frame for each of these codes, in the networks' layout.
    pub fn decode(&self, codes: &[f64]) -> Result<Vec<Vec<f32>>> {
        let (latent, decoder) = (self.design.latent(), &self.networks[1]);
        let outputs = self.processor.forward(decoder, codes.len() / latent, &|index, input| {
            for ((at, value), scale) in input.iter_mut().enumerate().zip(self.each_scale()) {
                let own = scale.inner(codes[index * latent + at]);
                *value = self.bend(at).map_or(own, |bend| bend.bent(own)) as f32;
            }
        })?;
        let picture =
            |outputs| self.design.likelihood.picture(outputs, self.design.frame().channels);
        Ok(outputs.chunks(decoder.output().len()).map(picture).collect())
    }
}
