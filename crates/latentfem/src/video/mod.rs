//! Video: a learned encoder turns each frame into readings of the state-space model, and a decoder
//! turns the field back into frames. `docs/video.md` has the method.

mod aim;
mod alone;
mod anchors;
mod bend;
mod calibrate;
mod charts;
mod coder;
mod cost;
mod design;
mod elbo;
mod excerpt;
mod gauge;
mod holdout;
mod known;
mod lessons;
mod modes;
mod orient;
mod pictures;
mod pixels;
mod readings;
mod refine;
mod schedule;
mod series;
mod settle;
mod start;
mod train;
mod walker;
mod windows;

pub(crate) use anchors::what_scale_affects;
use calibrate::Calibration;
use coder::Coder;
pub(crate) use design::Design;
use holdout::HeldOut;
use pixels::Pixels;

use readings::Reel;
use serde::{Deserialize, Serialize};
use serde_json::json;
use train::History;

use crate::error::{Fault, Result};
use crate::infer::{Coordinates, Inference};
use crate::input::{Film, Framing, Study};
use crate::options::Purpose;
use crate::output::{CLIPS_KEPT, Fields, Timer};
use crate::progress::Stage;
use crate::resolution::{Resolution, check_memory};
use crate::{Options, Warning};

/// Whether it is the level or length of a noise in the equations, and not in the readings.
fn is_model_noise(unknown: &latentfem_lang::Unknown) -> bool {
    unknown.prior.is_noise() && unknown.place.key[0] == "fields"
}

/// A study with its film, and with a reading for each latent value.
#[derive(Clone, Copy)]
struct Footage<'a> {
    study: &'a Study,
    film: &'a Film,
    reel: &'a Reel,
}

/// The unknowns as they stand.
struct Guess {
    /// A size for each unknown that is a noise level.
    levels: Vec<f64>,
    coordinates: Coordinates,
    point: Vec<f64>,
    resolution: Resolution,
}

impl Guess {
    fn values(&self) -> Vec<f64> {
        self.coordinates.values(&self.point)
    }
}

/// The networks of a fit, and what was found out about them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trained {
    coder: Coder,
    errors: Vec<calibrate::FieldError>,
    history: History,
    /// How well the training frames are reconstructed.
    misfit: f64,
    held_out: Option<HeldOut>,
}

/// Trains on the study's film, and adds the encoder's readings to its evidence.
pub(crate) fn fit(
    study: &mut Study,
    options: &Options,
    timer: &mut Timer,
) -> Result<(Inference, Trained)> {
    let mut film = study.film.take().expect("the study has a film");
    let fitted = fit_film(study, &film, options, timer);
    if study.is_timed() {
        // The fields need the room, and the report shows none of the other clips.
        film.frames.keep_clips(CLIPS_KEPT);
    }
    study.film = Some(film);
    fitted
}

fn fit_film(
    study: &mut Study,
    film: &Film,
    options: &Options,
    timer: &mut Timer,
) -> Result<(Inference, Trained)> {
    let design = Design::new(study, film)?;
    check_memory(40.0 * (film.frames.len() * design.latent()) as f64)?;
    let reel = &Reel::attach(&mut study.evidence, film, &design);
    let records = &study.evidence.records;
    reel.check(film, 2)?;
    if Pixels::new(&design, &film.frames).is_still() {
        let fault =
            Fault::Unsuited("nothing moves in these frames; check the file, the crop and the mask");
        return Err(fault.at_key(&["data", &film.table, "file"]));
    }
    let first = Resolution::first(study, records, design.cells);
    check_memory(first.memory(study, records, 0, true))?;
    let (resolution, unstable) =
        first.stabilised(study, &records[0], &Coordinates::typical(study.problem()))?;

    let stage = Stage::new(options, "finding a start", None);
    let footage = Footage { study, film, reel };
    let expectation = start::expectation(footage, resolution, design.depth)?;
    let coder = &mut Coder::new(
        design,
        &film.frames,
        expectation.scales,
        &mut options.random(Purpose::Weights, 0),
    )?;
    let guess = &mut start::start(footage, coder, resolution, options)?;
    drop(stage);
    timer.lap("start");
    let training = train::train(footage, coder, guess, options)?;
    known::straighten(footage, coder, guess)?;
    timer.lap("train");

    let _stage = Stage::new(options, "fitting", None);
    let is_anchored = expectation.is_shaped
        || anchors::is_sensed(study.problem(), &study.problem().observations[film.observation]);
    let (posterior, resolution) = settle::settle(footage, coder, guess, is_anchored, options)?;
    reel.encode(&mut study.evidence.records, coder, film)?;
    timer.lap("infer");
    let (footage, unknowns) = (Footage { study, film, reel }, &posterior.estimate);
    let calibration = match study.system().evolves() {
        true => calibrate::encoder_error(footage, coder, unknowns, resolution)?,
        false => Calibration::default(),
    };
    let (misread, Calibration { errors, start_error }) = (calibration.doubt(), calibration);
    let held_out = holdout::check(footage, coder, unknowns, resolution)?;
    timer.lap("check");

    let trained = Trained {
        coder: coder.clone(),
        errors,
        history: training.history,
        misfit: coder.misfit(&film.frames)?,
        held_out,
    };
    let warnings = unstable.into_iter().chain(misread);
    let warnings = warnings.chain(trained.warnings(study, is_anchored)).collect();
    let [train, test] = training.elbos;
    let checks = [
        (
            "training",
            json!({ "epochs": trained.history.epochs.last(), "frames_per_second": training.frames_per_second, "first_elbo": trained.history.train.first(), "train_elbo": train, "test_elbo": test }),
        ),
        ("held_out_frames", json!(trained.held_out)),
        ("encoder_error", json!(trained.errors)),
        ("start_error", json!(start_error)),
    ];
    let checks = checks.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    Ok((Inference { posterior, resolution, checks, warnings }, trained))
}

impl Trained {
    pub fn framing(&self) -> &Framing {
        &self.coder.design.framing
    }

    pub fn weights(&self) -> Result<Vec<u8>> {
        self.coder.weights()
    }

    pub fn load(&mut self, weights: &[u8]) -> Result<()> {
        self.coder.load(weights)
    }

    /// Chooses the processor for reading the study's film, if it has one.
    pub fn place(&mut self, study: &Study, options: &Options) -> Result<()> {
        let frames = study.film.as_ref().map_or(0, |film| film.frames.len());
        let work = frames as f64 * cost::spared_reading(&self.coder);
        self.coder.processor = options.device.choose(work, 1)?;
        Ok(())
    }

    /// Lets go of the processor that the networks ran on.
    pub fn release(&mut self) -> latentfem_nn::Processor {
        std::mem::take(&mut self.coder.processor)
    }

    /// Adds the encoder's readings of the study's film to its evidence.
    pub fn encode(&self, study: &mut Study) -> Result<Option<Warning>> {
        let film = study.film.as_ref().expect("the study has a film");
        let design = self.coder.design.placed(study, film)?;
        let reel = Reel::attach(&mut study.evidence, film, &design);
        reel.check(film, 1)?;
        reel.encode(&mut study.evidence.records, &self.coder, film)?;
        self.doubt(&film.frames)
    }

    /// That frames are unlike those of the training.
    fn doubt(&self, frames: &latentfem_data::Frames) -> Result<Option<Warning>> {
        let misfit = self.coder.misfit(frames)?;
        Ok((misfit > 2.0 * self.misfit + 0.01).then(|| {
            let message = format!(
                "these frames are reconstructed with an error of {misfit:.3}, against {:.3} in training, so the field and its bands may be wrong; film with the same camera, light and background, or fit anew",
                self.misfit
            );
            Warning::new("unfamiliar-footage", message)
        }))
    }

    /// Adds the encoder's own error to the fields' bands and draws.
    pub fn widen(&self, fields: &mut Fields, options: &Options) {
        let random = &mut options.random(Purpose::Posterior, 1);
        self.errors.iter().for_each(|error| error.widen(fields, random));
    }

    fn warnings(&self, study: &Study, is_anchored: bool) -> Vec<Warning> {
        let mut warnings = vec![];
        if !is_anchored && study.system().evolves() {
            let left = match study.problem().axes.is_empty() {
                true => "its sign and its scale",
                false => {
                    "its sign, its scale and its offset, and under advection any change of its values that keeps their order"
                }
            };
            let unless = if study.system().is_linear() {
                ""
            } else {
                ", unless the equation's non-linear terms fix them"
            };
            let message = format!(
                "nothing anchors the field, so the video leaves undetermined {left}{unless}; the field and its bands are right only up to that, while speeds and periods are not affected. A known start or a point sensor fixes it"
            );
            warnings.push(Warning::new("unanchored", message));
        }
        if self.held_out.is_none() && study.is_timed() && study.method().checks != Some(false) {
            let message = "the clips are too short to hold frames out, so nothing checks the fit; film for longer";
            warnings.push(Warning::new("short-footage", message));
        }
        if let Some(held_out) = self.held_out.as_ref().filter(|check| check.is_poor()) {
            let message = format!(
                "the forecast of {} held-out frames is hardly better than a still picture, so the equation may not describe this video; check the priors' ranges and the frames' times, or crop to the motion",
                held_out.frames
            );
            warnings.push(Warning::new("poor-forecast", message));
        }
        warnings
    }
}
