//! The report's pictures: footage beside what the fit makes of it.

use std::ops::Range;

use latentfem_report::{
    Animation, Block, Chart, Panel, Picture, Section, Series, Strip, Take, number, spread,
};

use super::readings::Reel;
use super::{Footage, Trained, holdout};
use crate::error::Result;
use crate::input::{Record, Study};
use crate::output::{CLIPS_KEPT, Fields, Findings, Predicted, Predictions, Request, run_name};

const COLUMNS: usize = 8;
/// The frames in an animation.
const LONGEST: usize = 240;
/// The frames of a clip on the slider, and those of all its clips.
const FRAMES: [usize; 2] = [120, 240];
const MOST_CLIPS: usize = 4;

/// The stops of a record that have latent values, with the estimate of those values.
struct Estimate<'a> {
    record: &'a Record,
    stops: Vec<usize>,
    codes: Vec<Vec<f64>>,
    /// The time of the clip's last frame. The record may go on.
    end: f64,
}

impl<'a> Estimate<'a> {
    fn new(study: &Study, run: &'a Predicted) -> Self {
        let (channels, record) = (Reel::channels_of(study), &run.record);
        let code = |stop| {
            let is_latent = |&index: &usize| channels.contains(&(record.channels[index] as usize));
            let latent = record.at(stop).filter(is_latent).take(channels.len());
            let code = Vec::from_iter(latent.map(|index| run.means[index]));
            (code.len() == channels.len()).then_some((stop, code))
        };
        let (stops, codes) = (0..record.times.len()).filter_map(code).unzip();
        Self { record, stops, codes, end: study.evidence.records[record.run].end() }
    }

    fn time(&self, index: usize) -> f64 {
        self.record.times[self.stops[index]]
    }

    fn at(&self, time: f64) -> &[f64] {
        let index = self.stops.partition_point(|&stop| self.record.times[stop] < time);
        &self.codes[index.min(self.codes.len() - 1)]
    }

    /// The indices of the forecast if there is one, and else of the clip's beginning.
    fn highlight(&self) -> Range<usize> {
        let known = self.stops.partition_point(|&stop| self.record.times[stop] <= self.end);
        if known > 0 && self.stops.len() - known < 3 {
            0..known.min(LONGEST)
        } else {
            known..self.stops.len()
        }
    }
}

/// Some frames of a clip, with what the fit makes of them.
struct Comparison {
    times: Vec<f64>,
    /// The footage, the estimate, and the one on the other.
    rows: [(&'static str, Vec<Picture>); 3],
}

impl Trained {
    /// The report's sections, and the decoded field as a GIF.
    pub fn illustrate(
        &self,
        request: &Request,
        fields: &Fields,
        predictions: &Predictions,
    ) -> Result<(Findings, Option<Vec<u8>>)> {
        let study = request.study;
        let reel = study.film.as_ref().map(|film| Reel::find(study, film));
        let footage = study.film.as_ref().zip(reel.as_ref()).map(|(film, reel)| Footage {
            study,
            film,
            reel,
        });
        let checks = [self.held_out_section(), self.training_section()];
        if !study.is_timed() {
            let footage =
                Vec::from_iter(footage.map(|footage| self.stills(footage, fields)).transpose()?);
            return Ok((Findings { footage, checks: checks.into() }, None));
        }
        let kept = predictions.runs.iter().take(CLIPS_KEPT);
        let run =
            kept.clone().rev().max_by_key(|run| run.record.times.len()).expect("there is a clip");
        let estimate = Estimate::new(study, run);
        let frames = self.highlight(&estimate, LONGEST)?.1;
        let animation = Animation { frames, seconds_per_frame: 0.06 };
        let gif = (!animation.frames.is_empty()).then(|| animation.gif()).transpose()?;

        let strip = footage.map(|footage| self.strip(footage, request, &estimate)).transpose()?;
        let mut blocks = Vec::from_iter(strip.flatten().map(Block::Strip));
        blocks.extend(self.latent_paths(
            &run.record,
            &run.means,
            &run.sds,
            Reel::channels_of(study),
        ));
        let text = format!(
            "{}. Pale blue marks what is missing or not forecast. Good pictures alone do not prove that the field is right: the held-out frames below are the test.",
            run_name(study, run.record.run)
        );
        let frames = Section { heading: "Frames against fit".into(), text, blocks };
        let clips = Vec::from_iter(kept.take(MOST_CLIPS).map(|run| Estimate::new(study, run)));
        let footage = vec![self.players(study, footage, &clips)?];
        Ok((Findings { footage, checks: [frames].into_iter().chain(checks).collect() }, gif))
    }

    fn decoded(&self, codes: &[f64]) -> Result<Vec<Picture>> {
        Ok(self.coder.decode(codes)?.iter().map(|frame| self.coder.design.picture(frame)).collect())
    }

    /// The times and the decoded frames of an estimate's highlight.
    fn highlight(&self, estimate: &Estimate, most: usize) -> Result<(Vec<f64>, Vec<Picture>)> {
        let all = estimate.highlight();
        let shown = all.clone().step_by(all.len().div_ceil(most).max(1));
        let codes = Vec::from_iter(shown.clone().flat_map(|index| &estimate.codes[index]).copied());
        Ok((shown.map(|index| estimate.time(index)).collect(), self.decoded(&codes)?))
    }

    /// `shots` are stops with their frames.
    fn compare(
        &self,
        footage: Footage,
        estimate: &Estimate,
        shots: &[(usize, usize)],
    ) -> Result<Comparison> {
        let (record, design) =
            (&footage.study.evidence.records[estimate.record.run], &self.coder.design);
        let pixels = self.coder.pixels(&footage.film.frames);
        let frames = Vec::from_iter(shots.iter().map(|shot| design.picture(&pixels.frame(shot.1))));
        let times = Vec::from_iter(shots.iter().map(|shot| record.times[shot.0]));
        let codes = Vec::from_iter(times.iter().flat_map(|&time| estimate.at(time)).copied());
        let (estimates, mean) = (self.decoded(&codes)?, design.picture(&self.coder.scene.mean));
        let overlays = frames.iter().zip(&estimates).map(|(frame, own)| overlay(frame, own, &mean));
        let overlaid = ("Overlaid, in orange", overlays.collect());
        Ok(Comparison { times, rows: [("Footage", frames), ("Estimate", estimates), overlaid] })
    }

    /// The clips beside their reconstructions, and the forecasts.
    fn players(
        &self,
        study: &Study,
        footage: Option<Footage>,
        clips: &[Estimate],
    ) -> Result<Section> {
        let most = FRAMES[0].min(FRAMES[1] / clips.len());
        let take = |clip: &Estimate, times: Vec<f64>, panels| {
            let (name, still) = (run_name(study, clip.record.run), times.len() / 2);
            Take { name, times, still, forecast: Some(clip.end), panels }
        };
        let mut players = [vec![], vec![]];
        for clip in clips {
            if let Some((footage, shots)) =
                footage.zip(footage.and_then(|own| first_shots(own, clip)))
            {
                let shots =
                    Vec::from_iter(shots.iter().copied().step_by(shots.len().div_ceil(most)));
                let Comparison { times, rows } = self.compare(footage, clip, &shots)?;
                let panels = rows.map(|(title, own)| Panel::Pictures(title.into(), own));
                players[0].push(take(clip, times, panels.into()));
            }
            let title = match clip.highlight().next() {
                Some(first) if clip.time(first) > clip.end => "The forecast, decoded",
                Some(_) if footage.is_none() => "The estimate, decoded",
                _ => continue,
            };
            let (times, frames) = self.highlight(clip, most)?;
            players[1].push(take(clip, times, vec![Panel::Pictures(title.into(), frames)]));
        }
        let blocks =
            players.into_iter().filter(|takes| !takes.is_empty()).map(Block::Player).collect();
        let is_long = |clip: &Estimate| {
            footage.is_some_and(|own| own.reel.shots[clip.record.run].len() > LONGEST)
        };
        let text = clips
            .iter()
            .any(is_long)
            .then(|| format!("The slider covers a clip's first {LONGEST} frames."));
        Ok(Section { heading: "Video".into(), text: text.unwrap_or_default(), blocks })
    }

    /// A few frames, beside what the model makes of them when it is shown all, some or none.
    fn strip(
        &self,
        footage: Footage,
        request: &Request,
        estimate: &Estimate,
    ) -> Result<Option<Strip>> {
        let Some(shots) = first_shots(footage, estimate) else { return Ok(None) };
        let (shown, stops) = (spread(shots.len(), COLUMNS), shots[shots.len() - 1].0 + 1);
        let opening = footage.study.evidence.records[estimate.record.run].stretch(0..stops);
        let (unknowns, latent) = (&request.posterior.estimate, self.coder.design.latent());
        let blank = self.coder.design.picture(&vec![f32::NAN; self.coder.scene.mean.len()]);
        let forecast = |unread| -> Result<Vec<Picture>> {
            let means =
                holdout::forecast(footage, &opening, [unread; 2], unknowns, request.resolution)?
                    .means;
            let read = shots.len().saturating_sub(means.len() / latent);
            let picture = |shot: &usize| match shot.checked_sub(read) {
                Some(ahead) => Ok(self.decoded(&means[ahead * latent..][..latent])?.remove(0)),
                None => Ok(blank.clone()),
            };
            shown.iter().map(picture).collect()
        };
        let Comparison { times, rows } = self.compare(
            footage,
            estimate,
            &Vec::from_iter(shown.iter().map(|&shot| shots[shot])),
        )?;
        let ahead =
            [("From the first quarter", forecast(stops / 4)?), ("Physics alone", forecast(0)?)];
        Ok(Some(Strip {
            title: "Frames beside their reconstructions".into(),
            columns: times.iter().map(|&time| format!("t = {}", number(time, 3))).collect(),
            rows: rows.into_iter().chain(ahead).map(|(label, own)| (label.into(), own)).collect(),
        }))
    }

    /// Reconstructions, and the decoder over the plane of the first two latent values.
    fn stills(&self, footage: Footage, fields: &Fields) -> Result<Section> {
        const SIDE: usize = 9;
        let (coder, frames) = (&self.coder, &footage.film.frames);
        let list: Vec<usize> = (frames.len().saturating_sub(COLUMNS)..frames.len()).collect();
        let originals = list
            .iter()
            .map(|&frame| coder.design.picture(&coder.pixels(frames).frame(frame)))
            .collect();
        let rows = vec![
            ("Picture".into(), originals),
            ("Reconstruction".into(), self.decoded(&coder.encode(frames, &list)?)?),
        ];
        let mut blocks =
            vec![Block::Strip(Strip { title: "The last pictures".into(), columns: vec![], rows })];
        if coder.design.sites.len() == 1 {
            let level = |index: usize| 4.0 * index as f64 / (SIDE - 1) as f64 - 2.0;
            let code = |at: [usize; 2]| {
                coder.scales.iter().enumerate().map(move |(value, scale)| {
                    scale.centre + scale.spread * at.get(value).map_or(0.0, |&index| level(index))
                })
            };
            let row = |y: usize| {
                let codes = Vec::from_iter((0..SIDE).flat_map(|x| code([x, y])));
                Ok((number(level(y), 2), self.decoded(&codes)?))
            };
            let (columns, height) = (
                (0..SIDE).map(|x| number(level(x), 2)).collect(),
                if coder.design.depth > 1 { SIDE } else { 1 },
            );
            let title = "The latent manifold: the first two values, in standard deviations".into();
            blocks.push(Block::Strip(Strip {
                title,
                columns,
                rows: (0..height).rev().map(row).collect::<Result<_>>()?,
            }));
        }
        if coder.design.sites.len() == 1 && fields.width > 1 {
            let value = |index: usize| {
                fields.layer("mean").iter().take(1000).map(|run| run[index]).collect()
            };
            let (labels, dots) =
                (["first value", "second value"], Series::dots("", value(0), value(1)));
            blocks.push(Block::Chart(Chart::new("Where the pictures lie", labels, vec![dots])));
        }
        Ok(Section { heading: "Pictures".into(), text: String::new(), blocks })
    }
}

/// The stops and frames at the beginning of a clip, if it has any.
fn first_shots<'a>(footage: Footage<'a>, clip: &Estimate) -> Option<&'a [(usize, usize)]> {
    footage.reel.shots[clip.record.run].chunks(LONGEST).next().filter(|_| !clip.codes.is_empty())
}

/// The frame in grey, tinted orange along the edges of what moves in the estimate.
fn overlay(frame: &Picture, estimate: &Picture, mean: &Picture) -> Picture {
    const ORANGE: [f32; 3] = [1.0, 0.45, 0.0];
    let Picture { height, width, channels, .. } = *frame;
    let moving: Vec<f32> =
        estimate.pixels.iter().zip(&mean.pixels).map(|(value, mean)| value - mean).collect();
    let edge = |pixel: usize| {
        let neighbours =
            [(!pixel.is_multiple_of(width)).then(|| pixel - 1), pixel.checked_sub(width)]
                .into_iter()
                .flatten();
        let jumps = neighbours.flat_map(|other| {
            (0..channels).map(move |colour| (pixel * channels + colour, other * channels + colour))
        });
        jumps.fold(0.0, |edge, (here, there)| {
            (moving[here] - moving[there])
                .abs()
                .min((estimate.pixels[here] - estimate.pixels[there]).abs())
                .max(edge)
        })
    };
    let edges: Vec<f32> = (0..height * width).map(edge).collect();
    let strongest = edges.iter().fold(1e-3, |strongest, edge| edge.max(strongest));
    let tinted = frame.pixels.chunks(channels).zip(edges).flat_map(|(pixel, edge)| {
        let (grey, tint) = (
            pixel.iter().sum::<f32>() / channels as f32,
            (3.0 * edge / strongest - 0.6).clamp(0.0, 1.0),
        );
        ORANGE.map(|orange| tint * orange + (1.0 - tint) * if grey.is_nan() { 0.5 } else { grey })
    });
    Picture { height, width, channels: 3, pixels: tinted.collect() }
}
