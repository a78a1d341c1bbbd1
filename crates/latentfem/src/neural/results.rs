//! Fields, predictions and intervals from a solution's draws.

use indexmap::IndexMap;
use latentfem_lang::{Batch, Derivative, Expr, Kinds, Point, Quantity, Symbol, Unknown};
use latentfem_pinn::{Draws, Solution, Uncertainty};

use super::{Setting, Trained, aliases, verdict};
use crate::error::Result;
use crate::infer::{Inference, Posterior};
use crate::input::Study;
use crate::linalg::{mean, quantiles, variance};
use crate::output::{
    Fields, Findings, Grid, Interval, Layer, Places, Predicted, Predictions, Timer, page,
};
use crate::progress::Stage;
use crate::{Options, Outcome, SavedRun, Summary, Warning};

/// By the number of axes: the cells along each, and the steps in time, where none are asked for.
const CELLS: [usize; 4] = [0, 256, 64, 24];
const STEPS: [usize; 4] = [1000, 100, 20, 10];
const LAYERS: [&str; 5] = ["mean", "sd", "low", "median", "high"];

pub(super) struct Results {
    fields: Fields,
    predictions: Option<Predictions>,
    posterior: Posterior,
    functions: IndexMap<String, Interval>,
    of_constants: Vec<Warning>,
}

/// The places and times of the results. Unless others are asked for, the places are even, and the
/// times are the data's if those are neither few nor many and fill the span.
pub(super) fn grid(study: &Study, asked: Grid, span: Option<[f64; 2]>) -> (Places, Vec<f64>) {
    let axes = &study.problem().axes;
    let places = asked.places.unwrap_or_else(|| {
        Places::grid(axes.iter().map(|axis| Places::along(axis, CELLS[axes.len()])).collect())
    });
    let Some([start, end]) = span else { return (places, vec![0.0]) };
    let (steps, own) = (STEPS[axes.len()], &study.evidence.records[0].times);
    let is_own = (10..=10 * steps).contains(&own.len()) && own.last() == Some(&end);
    let even =
        || (0..=steps).map(|step| start + (end - start) * step as f64 / steps as f64).collect();
    (places, asked.t.or(is_own.then(|| own.clone())).unwrap_or_else(even))
}

impl Setting<'_> {
    /// The bytes that the results take.
    pub(super) fn memory(&self, options: &Options) -> f64 {
        let task = self.task(options);
        let values = (self.places.points.len() * task.problem.components.len() * task.runs) as f64;
        8.0 * values * self.times.len() as f64 * (LAYERS.len() + options.draws) as f64
            + 4e4 * task.samples as f64
    }

    fn fields(&self, draws: &Draws, runs: usize, kept: usize) -> Fields {
        /// The places that are worked out at a go.
        const BLOCK: usize = 1 << 14;
        let (problem, times) = (self.study.problem(), &self.times);
        let mut fields = Fields::new(self.study, self.places.clone());
        fields.has_runs &= runs == self.study.evidence.records.len();
        let named = if draws.count() == 1 { 2 } else { LAYERS.len() };
        let mut layers: Vec<Layer> =
            vec![vec![vec![0.0; times.len() * fields.width]; runs]; named + kept];
        let reduce = |values: &mut [f64]| {
            let moments = [mean(values.iter().copied()), variance(values.iter().copied()).sqrt()];
            let points = quantiles(values.to_vec(), [0.025, 0.5, 0.975]);
            let statistics = moments.into_iter().chain(points).take(named);
            Vec::from_iter(statistics.chain(values.iter().copied().cycle().take(kept)))
        };
        for (field, layout) in problem.fields.iter().zip(&fields.layouts) {
            let (places, size) = (fields.places.of(field), field.components.len());
            let count = places.len() * times.len();
            let at = |index: usize| -> (Point, f64) {
                (places[index % places.len()], times[index / places.len()])
            };
            for (run, component) in
                (0..runs).flat_map(|run| field.components.clone().map(move |own| (run, own)))
            {
                let formula =
                    Symbol::Field(Derivative { component, ..Derivative::default() }).into();
                let first = layout.columns.start + component - field.components.start;
                for block in (0..count).step_by(BLOCK).map(|start| start..count.min(start + BLOCK))
                {
                    for (index, found) in
                        block.clone().zip(draws.at(&formula, run, block.map(at), reduce))
                    {
                        let column = index / places.len() * fields.width
                            + first
                            + index % places.len() * size;
                        layers
                            .iter_mut()
                            .zip(found)
                            .for_each(|(layer, value)| layer[run][column] = value);
                    }
                }
            }
        }
        fields.draws = layers.split_off(named);
        fields.layers = LAYERS.into_iter().zip(layers).collect();
        fields.times = vec![times.clone(); runs];
        fields
    }

    fn predictions(&self, draws: &Draws) -> Result<Predictions> {
        let (mut predictions, mut expected) =
            (Predictions::new(self.study), draws.expect(&self.all)?.into_iter());
        for record in &self.study.evidence.records {
            let own = expected.by_ref().take(record.values.len());
            let (means, (sds, latents)): (_, (_, Vec<_>)) =
                own.map(|own| (own.mean, (own.sd, own.latents))).unzip();
            predictions.runs.push(Predicted { record: record.clone(), means, sds });
            predictions.latents.extend(latents);
        }
        Ok(predictions)
    }
}

fn posterior(study: &Study, draws: &Draws) -> Posterior {
    let (estimate, columns): (_, Vec<_>) =
        (0..study.problem().unknowns.len()).map(|index| draws.unknown(index)).unzip();
    let bounds = |column: &Vec<f64>| {
        Some(quantiles(column.clone(), [0.025, 0.975])).filter(|[low, high]| low < high)
    };
    let sample = (0..draws.count())
        .map(|draw| columns.iter().map(|column| column[draw]).collect())
        .collect();
    Posterior {
        estimate,
        intervals: columns.iter().map(bounds).collect(),
        scenarios: vec![],
        sample,
    }
}

/// An entry such as K(u), over the values that its one field takes.
fn function(
    quantity: &Quantity,
    study: &Study,
    fields: &Fields,
    posterior: &Posterior,
) -> Option<Interval> {
    const CELLS: usize = 100;
    let (problem, [formula]) = (study.problem(), &quantity.values[..]) else { return None };
    let others =
        formula.symbols().into_iter().filter(|symbol| !matches!(symbol, Symbol::Unknown(_)));
    let [Symbol::Field(own)] = Vec::from_iter(others)[..] else { return None };
    let field = problem.field_of(own.component);
    let layout = fields
        .layouts
        .iter()
        .find(|layout| layout.name == field.name && own.order() + own.time == 0)?;
    let rows = fields.layer("mean").iter().flat_map(|run| run.chunks(fields.width));
    let skipped = own.component - field.components.start;
    let reached = Vec::from_iter(rows.flat_map(|row| {
        row[layout.columns.clone()].iter().copied().skip(skipped).step_by(field.components.len())
    }));
    let [low, high] = quantiles(reached, [0.0, 1.0]);
    let values =
        Vec::from_iter((0..=CELLS).map(|cell| low + (high - low) * cell as f64 / CELLS as f64));
    let (scratch, mut layers) = (&mut vec![], [(); 3].map(|()| vec![]));
    for &value in &values {
        let formula = formula.substitute(Kinds::FIELD, &mut |_| Some(Expr::from(value)));
        let fill = |symbol, column: &mut [f64]| {
            let Symbol::Unknown(index) = symbol else { unreachable!("only unknowns are left") };
            column.iter_mut().zip(&posterior.sample).for_each(|(own, draw)| *own = draw[index]);
        };
        let batch = Batch::new([&formula]);
        let drawn = batch.evaluate(posterior.sample.len(), scratch, fill).next()?;
        let [low, high] = quantiles(drawn.to_vec(), [0.025, 0.975]);
        let estimate = formula.given(&posterior.estimate).number().unwrap_or(f64::NAN);
        layers.iter_mut().zip([estimate, low, high]).for_each(|(layer, own)| layer.push(own));
    }
    let of = Some(problem.components[own.component].name.clone());
    Some(Interval { of, at: Some(values), ..Interval::of(layers) })
}

impl Results {
    pub fn new(setting: &Setting, solution: &Solution, options: &Options) -> Result<Self> {
        let (_stage, study) = (Stage::new(options, "drawing", None), setting.study);
        crate::resolution::check_memory(setting.memory(options))?;
        let draws = &solution.draws(&setting.task(options))?;
        let (fields, posterior) =
            (setting.fields(draws, solution.runs(), options.draws), posterior(study, draws));
        let named =
            |own: &Quantity| Some((own.name.clone(), function(own, study, &fields, &posterior)?));
        let functions = study.problem().functions.iter().filter_map(named).collect();
        let predictions =
            (!setting.all.is_empty()).then(|| setting.predictions(draws)).transpose()?;
        Ok(Self { fields, predictions, posterior, functions, of_constants: vec![] })
    }

    /// Finds what the readings of a fit leave open of the constants.
    pub fn judge(&mut self, study: &Study, solution: &Solution, options: &Options) {
        if solution.uncertainty == Uncertainty::Posterior {
            let alias = aliases::allow_for(study, &mut self.posterior, options);
            self.of_constants = verdict::of_constants(study, solution, &self.posterior, alias);
        }
    }

    /// Takes that from the fit, whose readings may not be at hand.
    pub fn recall(&mut self, run: &SavedRun) {
        let is_carried = |own: &&Warning| verdict::OF_CONSTANTS.contains(&&own.code[..]);
        self.of_constants = run.warnings.iter().filter(is_carried).cloned().collect();
        self.posterior = run.posterior.clone();
    }

    pub fn outcome(
        self,
        command: &'static str,
        study: Study,
        (solution, sampler, used): Trained,
        mut timer: Timer,
        options: &Options,
    ) -> Outcome {
        let Self { fields, predictions, posterior, functions, of_constants } = self;
        timer.lap("draw");
        let (mut checks, mut warnings) = verdict::checks(&solution, predictions.as_ref());
        warnings.extend(of_constants);
        if let Some(sampler) = sampler {
            warnings.extend(sampler.warning("method.neural.samples"));
            checks.insert("sampler".into(), serde_json::json!(sampler));
        }
        let inference = Inference { posterior, resolution: Default::default(), checks, warnings };
        let mut summary = Summary::new(command, &study, &inference, timer, options);
        // Only the readings' own noise has a level to find.
        let is_found = |unknown: &Unknown| {
            unknown.place.key[0] == "data" && solution.uncertainty == Uncertainty::Posterior
        };
        for unknown in
            study.problem().unknowns.iter().filter(|own| own.prior.is_noise() && !is_found(own))
        {
            summary.parameters.shift_remove(&unknown.name);
        }
        summary.parameters.extend(functions);
        summary.note_device(options.device, &used);
        let findings =
            Findings { footage: vec![], checks: vec![verdict::section(&solution, &summary)] };
        let lead = verdict::lead(solution.uncertainty);
        let page = page(&study, &summary, &fields, predictions.as_ref(), lead, findings);
        let run = (command != "simulate")
            .then(|| SavedRun::new(study, inference, None, vec![]).with_networks(solution));
        Outcome { summary, fields, predictions, page, animation: None, run }
    }
}
