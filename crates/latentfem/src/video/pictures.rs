//! The video's part of the report.

use latentfem_report::{
    Animation, Block, Chart, DARK_GREY, Picture, Section, Series, Strip, Style, Table, number,
};

use super::readings::Reel;
use super::{Footage, Trained, holdout};
use crate::error::Result;
use crate::input::Record;
use crate::output::{CLIPS_KEPT, Fields, Predictions, Request, band};

const COLUMNS: usize = 8;
/// The frames in an animation.
const LONGEST: usize = 240;

/// The stops of a record that have latent values, with the estimate of those values.
struct Estimate {
    stops: Vec<usize>,
    codes: Vec<Vec<f64>>,
}

impl Trained {
    /// The report's sections, and the decoded field as a GIF.
    pub fn illustrate(
        &self,
        request: &Request,
        fields: &Fields,
        predictions: &Predictions,
    ) -> Result<(Vec<Section>, Option<Vec<u8>>)> {
        let study = request.study;
        let reel = study.film.as_ref().map(|film| Reel::find(study, film));
        let footage = study.film.as_ref().zip(reel.as_ref()).map(|(film, reel)| Footage {
            study,
            film,
            reel,
        });
        let (mut sections, mut gif) = (vec![], None);
        if study.is_timed() {
            let channels = Reel::channels_of(study);

            let longest = predictions
                .runs
                .iter()
                .take(CLIPS_KEPT)
                .map(|run| &run.record)
                .rev()
                .max_by_key(|record| record.times.len())
                .map_or(0, |record| record.run);
            let (run, mut estimate) =
                (&predictions.runs[longest], Estimate { stops: vec![], codes: vec![] });
            for stop in 0..run.record.times.len() {
                let latent = run
                    .record
                    .at(stop)
                    .filter(|&index| channels.contains(&(run.record.channels[index] as usize)));
                let code: Vec<f64> =
                    latent.take(channels.len()).map(|index| run.means[index]).collect();
                if code.len() == channels.len() {
                    estimate.stops.push(stop);
                    estimate.codes.push(code);
                }
            }
            let animation =
                self.animation(&run.record, &estimate, study.evidence.records[longest].end())?;
            gif = (!animation.frames.is_empty()).then(|| animation.gif()).transpose()?;
            let mut blocks = footage.map_or(Ok(vec![]), |footage| {
                self.beside_footage(footage, request, &run.record, &estimate)
            })?;
            blocks.extend(gif.is_some().then_some(Block::Animation(animation)));
            blocks.extend(self.latent_paths(&run.record, &run.means, &run.sds, channels));
            let text = "The field is decoded back into frames. Good pictures alone do not prove that it is right: see the check below.";
            sections.push(Section { heading: "Video".into(), text: text.into(), blocks });
        } else if let Some(footage) = footage {
            sections.push(self.stills(footage, fields)?);
        }
        sections.extend([self.held_out_section(), self.training_section()]);
        Ok((sections, gif))
    }

    fn decoded(&self, codes: &[f64]) -> Result<Vec<Picture>> {
        Ok(self.coder.decode(codes)?.iter().map(|frame| self.coder.design.picture(frame)).collect())
    }

    /// The forecast if there is one, and else the clip's beginning.
    fn animation(
        &self,
        record: &Record,
        estimate: &Estimate,
        last_reading: f64,
    ) -> Result<Animation> {
        let known = estimate.stops.partition_point(|&stop| record.times[stop] <= last_reading);
        let (title, codes) = match &estimate.codes[known..] {
            [] | [_] | [_, _] if known > 0 => {
                ("The estimate, decoded", &estimate.codes[..known.min(LONGEST)])
            }
            ahead => ("The forecast, decoded", ahead),
        };
        let codes: Vec<f64> =
            codes.iter().step_by(codes.len().div_ceil(LONGEST).max(1)).flatten().copied().collect();
        Ok(Animation {
            title: title.into(),
            frames: self.decoded(&codes)?,
            seconds_per_frame: 0.06,
        })
    }

    fn beside_footage(
        &self,
        footage: Footage,
        request: &Request,
        extended: &Record,
        estimate: &Estimate,
    ) -> Result<Vec<Block>> {
        let (record, design) = (&footage.study.evidence.records[extended.run], &self.coder.design);
        let shots = footage.reel.shots[extended.run].chunks(LONGEST).next().unwrap_or_default();
        let Some(&(last, _)) = shots.last() else { return Ok(vec![]) };
        let frames = shots
            .iter()
            .map(|shot| design.picture(&self.coder.pixels(&footage.film.frames).frame(shot.1)));
        let code = |&(stop, _): &(usize, usize)| {
            let index =
                estimate.stops.partition_point(|&other| extended.times[other] < record.times[stop]);
            estimate.codes[index.min(estimate.codes.len() - 1)].clone()
        };
        let (frames, estimates) =
            (Vec::from_iter(frames), self.decoded(&Vec::from_iter(shots.iter().flat_map(code)))?);
        let mean = design.picture(&self.coder.scene.mean);
        let overlays: Vec<_> = frames
            .iter()
            .zip(&estimates)
            .map(|(frame, estimate)| overlay(frame, estimate, &mean))
            .collect();
        let opening = record.stretch(0..last + 1);
        let forecast = |unread| {
            holdout::forecast(
                footage,
                &opening,
                [unread; 2],
                &request.posterior.estimate,
                request.resolution,
            )
        };
        let mut generated = self.decoded(&forecast((last + 1) / 4)?.means)?;
        let blank = Picture { pixels: vec![], ..mean };
        generated.splice(0..0, vec![blank; shots.len().saturating_sub(generated.len())]);
        let physics = self.decoded(&forecast(0)?.means)?;

        let count = COLUMNS.min(shots.len());
        let shown: Vec<usize> =
            (0..count).map(|column| column * (shots.len() - 1) / (count - 1).max(1)).collect();
        let row = |(label, pictures): (&str, &Vec<Picture>)| {
            (label.into(), shown.iter().map(|&index| pictures[index].clone()).collect())
        };
        let rows = [
            ("Footage", &frames),
            ("Estimate", &estimates),
            ("Overlaid", &overlays),
            ("From the first quarter", &generated),
            ("Physics alone", &physics),
        ];
        let columns = shown
            .iter()
            .map(|&index| format!("t = {}", number(record.times[shots[index].0], 3)))
            .collect();
        let strip = Strip {
            title: "Frames beside their reconstructions".into(),
            columns,
            rows: rows.map(row).into(),
        };
        let title = "The estimate's outline on the footage".into();
        Ok(vec![
            Block::Strip(strip),
            Block::Animation(Animation { title, frames: overlays, seconds_per_frame: 0.06 }),
        ])
    }

    /// With no space, each latent value over time.
    fn latent_paths(
        &self,
        record: &Record,
        means: &[f64],
        sds: &[f64],
        channels: std::ops::Range<usize>,
    ) -> Vec<Block> {
        let path = |(value, channel): (usize, usize)| {
            let readings =
                record.readings().enumerate().filter(|(_, reading)| reading.1 == channel);
            let points: Vec<_> = readings
                .map(|(index, (stop, _, read))| {
                    [record.times[stop], read, means[index], sds[index]]
                })
                .collect();
            let [t, read, means, sds] =
                [0, 1, 2, 3].map(|part| Vec::from_iter(points.iter().map(|point| point[part])));
            let dots = Series {
                label: "encoded frames".into(),
                x: t.clone(),
                y: read,
                band: None,
                style: Style::Dots,
                colour: DARK_GREY,
            };
            let series = vec![dots, band("estimate", t, means, &sds, 0)];
            Block::Chart(Chart {
                title: format!("Latent value {value}"),
                x_label: "t".into(),
                series,
                ..Chart::default()
            })
        };
        channels
            .enumerate()
            .take(if self.coder.design.sites.len() == 1 { 4 } else { 0 })
            .map(path)
            .collect()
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
            let series =
                vec![Series { x: value(0), y: value(1), style: Style::Dots, ..Series::default() }];
            blocks.push(Block::Chart(Chart {
                title: "Where the pictures lie".into(),
                x_label: "first value".into(),
                y_label: "second value".into(),
                log_y: false,
                series,
            }));
        }
        Ok(Section { heading: "Pictures".into(), text: String::new(), blocks })
    }

    fn held_out_section(&self) -> Section {
        let Some(check) = &self.held_out else { return Section::default() };
        let rows = [
            ("The forecast", check.forecast),
            ("The physics alone", check.physics_only),
            ("The last frame seen", check.persistence),
            ("The mean frame", check.mean_frame),
            ("Each frame's own reconstruction", check.reconstruction),
        ];
        let rows = rows.map(|(name, error)| vec![name.into(), number(error, 3)]).into();
        let text = format!(
            "In the fit, {} frames were kept from the networks and from the filter, and forecast. {:.0}% of their latent values lay inside the 95% band.",
            check.frames,
            100.0 * check.coverage
        );
        let header = vec!["Guess".into(), "RMS error of the pixels, black to white being 1".into()];
        Section {
            heading: "Held-out frames".into(),
            text,
            blocks: vec![Block::Table(Table { header, rows })],
        }
    }

    fn training_section(&self) -> Section {
        // The first rounds are so far off that they would flatten the rest.
        let (history, first) = (&self.history, self.history.epochs.len() / 20);
        let line = |(colour, (label, values)): (usize, (&str, &Vec<f64>))| Series {
            label: label.into(),
            x: history.epochs[first..].to_vec(),
            y: values[first..].to_vec(),
            colour,
            ..Series::default()
        };
        let lines =
            [("training frames", &history.train), ("held-out frames", &history.test)].into_iter();
        let series = lines
            .filter(|line| line.1.iter().any(|value| value.is_finite()))
            .enumerate()
            .map(line)
            .collect();
        let chart = Chart {
            title: "Evidence lower bound".into(),
            x_label: "epoch".into(),
            y_label: "nats a frame".into(),
            log_y: false,
            series,
        };
        Section {
            heading: "Training".into(),
            text: self.coder.design.describe(),
            blocks: vec![Block::Chart(chart)],
        }
    }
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
