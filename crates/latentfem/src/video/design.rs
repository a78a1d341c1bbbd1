//! Which networks suit a problem and its film, and where their latent values lie.

use latentfem_lang::schema::{self, Element, Network};
use latentfem_lang::{Expr, Kinds, Prior, Symbol};
use latentfem_nn::Activation::{self, Identity, Relu};
use latentfem_nn::{Layer, Likelihood, Padding, Shape};
use serde::{Deserialize, Serialize};

use super::anchors::read_by;
use crate::error::{Fault, Result};
use crate::input::{Film, Framing, Study};
use crate::output::Grid;

/// The mesh of the published model.
const DENSE_CELLS: usize = 32;
const MOST_CELLS: usize = 64;
const CHANNELS: usize = 32;
const KEYPOINTS: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Design {
    pub network: Network,
    pub likelihood: Likelihood,
    pub framing: Framing,
    /// The places at which the arguments of `decode` are read. With no space there is one.
    pub sites: Vec<Option<f64>>,
    span: Option<[f64; 2]>,
    /// The same along a second axis, if there is one.
    #[serde(default)]
    pub ordinates: Vec<f64>,
    #[serde(default)]
    rise: Option<[f64; 2]>,
    /// The arguments of `decode`. A code holds this many values for each site in turn.
    pub depth: usize,
    pub cells: usize,
    /// They are saved with the weights, so that a run outlives a change of these defaults.
    pub encoder: Vec<Layer>,
    pub decoder: Vec<Layer>,
}

impl Design {
    pub fn new(study: &Study, film: &Film) -> Result<Self> {
        let (problem, settings, framing) = (study.problem(), &study.method().video, film.framing());
        let values = &problem.observations[film.observation].values;
        let [span, rise] = spans(study, film);
        let axis = problem.axes.first().filter(|_| span.is_some());
        if read_by(problem, &problem.observations[film.observation]).is_empty() {
            let fault = Fault::Unsuited(
                "this reads no field; give `decode` what the frames show, as in decode(u)",
            );
            return Err(fault.at(&problem.observations[film.observation].place));
        }
        let network = settings.network.unwrap_or(match axis {
            Some(_) => Network::Mesh,
            None if study.is_timed() && values.len() <= KEYPOINTS / 2 => Network::Objects,
            None => Network::Cnn,
        });
        if network == Network::Mesh && axis.is_none()
            || network == Network::Objects && axis.is_some()
        {
            let remedy = "`mesh` is for a field in space and `objects` for an equation with none; \
                          leave this key out";
            return Err(Fault::Unsuited(remedy).at_key(&["method", "video", "network"]));
        }
        let likelihood = match (settings.likelihood, network) {
            (None | Some(schema::Likelihood::Squared), Network::Linear) => Likelihood::Linear,
            (None | Some(schema::Likelihood::Bernoulli), _) => Likelihood::Bernoulli,
            (Some(schema::Likelihood::Squared), _) => Likelihood::Squared,
            (Some(schema::Likelihood::Gaussian), _) => Likelihood::Gaussian,
        };
        let (is_map, tile) = (rise.is_some(), tile(framing, rise.is_some()));
        let tiles = [0, 1].map(|side| framing.size[side] / tile[side]);
        let usual = match network {
            _ if is_map => tiles[0].max(tiles[1]).clamp(8, MOST_CELLS),
            // Elements of a higher order have two states for each cell.
            Network::Mesh if study.system().element != Element::Linear => {
                (tiles[1] / 2).clamp(24, MOST_CELLS)
            }
            Network::Mesh => tiles[1].clamp(8, MOST_CELLS),
            _ => DENSE_CELLS,
        };
        let cells = study.method().cells.map_or(usual, |cells| cells.0);
        let (sites, ordinates) = match axis {
            None => (vec![None], vec![]),
            Some(_) if is_map || network == Network::Mesh => {
                let sites = film.sites(&problem.axes, tiles);
                (
                    sites.iter().map(|site| site[0]).collect(),
                    sites.iter().flat_map(|site| site[1]).collect(),
                )
            }
            Some(_) => (
                Grid::default()
                    .places(study, cells)
                    .points
                    .iter()
                    .map(|node| Some(node[0]))
                    .collect(),
                vec![],
            ),
        };
        let (depth, encoder, decoder) = (values.len(), vec![], vec![]);
        let design = Self {
            network,
            likelihood,
            framing,
            sites,
            span,
            ordinates,
            rise,
            depth,
            cells,
            encoder,
            decoder,
        };
        let (encoder, decoder) = match network {
            Network::Mesh => design.mesh(axis.is_some_and(|axis| axis.periodic)),
            Network::Objects => design.objects(),
            Network::Cnn => design.cnn(),
            Network::Mlp => design.dense(&[1024], &[32]),
            Network::Linear => design.dense(&[], &[]),
        };
        Ok(Self { encoder, decoder, ..design })
    }

    /// The same networks on another study, whose domain the picture's width spans in turn.
    pub fn placed(&self, study: &Study, film: &Film) -> Result<Self> {
        let observation = &study.problem().observations[film.observation];
        let (old, new) = ([self.span, self.rise], spans(study, film));
        let describe = |depth, spans: [Option<_>; 2]| {
            let kinds = ["number(s)", "field(s) in space", "field(s) on a plane"];
            format!("`decode` of {depth} {}", kinds[spans.iter().flatten().count()])
        };
        let [trained, given] = [describe(self.depth, old), describe(observation.values.len(), new)];
        if trained != given {
            return Err(Fault::Differs { trained, given }.at(&observation.place));
        }
        let moved = |axis: usize, at: f64| match old[axis].zip(new[axis]) {
            Some((old, new)) if old != new => {
                new[0] + (at - old[0]) / (old[1] - old[0]) * (new[1] - new[0])
            }
            _ => at,
        };
        let sites = self.sites.iter().map(|x| x.map(|x| moved(0, x))).collect();
        let ordinates = self.ordinates.iter().map(|&y| moved(1, y)).collect();
        Ok(Self { sites, ordinates, span: new[0], rise: new[1], ..self.clone() })
    }

    /// The height and width of the pixels that make one place, where the networks have places.
    pub(super) fn tile(&self) -> [usize; 2] {
        if self.network == Network::Mesh { tile(self.framing, self.rise.is_some()) } else { [1, 1] }
    }

    /// Whether the networks use the picture's geometry, so that their first features already
    /// follow the field.
    pub fn is_geometric(&self) -> bool {
        matches!(self.network, Network::Mesh | Network::Objects)
    }

    /// Whether the pixels' loss is weighed against the physics, and not taken as written.
    pub fn is_balanced(study: &Study, film: &Film) -> bool {
        let problem = study.problem();
        let values = problem.observations[film.observation].values.iter();
        let mut symbols = values.filter(|value| value.has(Kinds::UNKNOWN)).flat_map(Expr::symbols);
        let is_level = |symbol| matches!(symbol, Symbol::Unknown(i) if problem.unknowns[i].prior == Prior::NoiseLevel);
        study.method().video.likelihood.is_none() && symbols.any(is_level)
    }

    /// The values in one frame's code.
    pub fn latent(&self) -> usize {
        self.sites.len() * self.depth
    }

    /// A frame as the networks see it. Along a mesh, each tile is a place with many channels.
    pub fn frame(&self) -> Shape {
        let (Framing { size: [height, width], colours, .. }, [tall, wide]) =
            (self.framing, self.tile());
        Shape { height: height / tall, width: width / wide, channels: tall * wide * colours }
    }

    /// The decoder's input. The encoder gives, for each place, the means and then the log variances.
    pub fn code(&self) -> Shape {
        match self.network {
            Network::Mesh => Shape { channels: self.depth, ..self.frame() },
            _ => Shape { height: 1, width: 1, channels: self.latent() },
        }
    }

    pub fn describe(&self) -> String {
        let [network, likelihood] =
            [format!("{:?}", self.network), format!("{:?}", self.likelihood)]
                .map(|name| name.to_lowercase());
        format!(
            "video: {network} networks, {likelihood} pixel loss, {} latent values",
            self.latent()
        )
    }

    fn outputs(&self) -> Shape {
        Shape {
            channels: self.frame().channels * self.likelihood.outputs_per_value(),
            ..self.frame()
        }
    }

    /// The encoder reads each tile alone and all alike, so it cannot learn the shapes that it
    /// was shown, nor where they were. The decoder's offsets take up the background, and its
    /// first kernel is widened if the film calls for it.
    fn mesh(&self, periodic: bool) -> (Vec<Layer>, Vec<Layer>) {
        let padding = if periodic { Padding::Wrap } else { Padding::Same };
        let along = |channels, taps, activation| conv(channels, [1, taps], 1, padding, activation);

        let encoder = vec![
            along(CHANNELS, 1, Relu),
            along(CHANNELS, 1, Relu),
            along(2 * self.depth, 1, Identity),
        ];
        let decoder = vec![
            along(CHANNELS, 1, Relu),
            along(CHANNELS, 1, Relu),
            along(self.outputs().channels, 1, Identity),
            Layer::Offset,
        ];
        (encoder, decoder)
    }

    /// Keypoints move in proportion to an object, which a filter's response does not.
    fn objects(&self) -> (Vec<Layer>, Vec<Layer>) {
        let encoder = vec![
            conv(16, [3, 3], 2, Padding::Same, Relu),
            conv(KEYPOINTS, [3, 3], 1, Padding::Same, Identity),
            Layer::Keypoints,
            dense(2 * self.latent(), Identity),
        ];
        (encoder, self.dense(&[], &[64, 64]).1)
    }

    /// Three strided convolutions each way, or as many as a small frame has room for.
    fn cnn(&self) -> (Vec<Layer>, Vec<Layer>) {
        let halve = |size: &[usize; 2]| {
            size.iter().all(|&side| side >= 3).then(|| size.map(|side| (side - 1) / 2))
        };
        let mut sizes: Vec<_> =
            std::iter::successors(Some(self.framing.size), halve).take(4).collect();
        let [height, width] = sizes.pop().expect("the frame has a size");
        let seed = Shape { height, width, channels: CHANNELS };
        let mut encoder = vec![conv(CHANNELS, [3, 3], 2, Padding::Valid, Relu); sizes.len()];
        encoder.push(dense(2 * self.latent(), Identity));
        let mut decoder = vec![dense(seed.len(), Identity), Layer::Reshape(seed)];
        decoder.extend(sizes.into_iter().rev().map(|size| Layer::ConvTranspose {
            channels: CHANNELS,
            kernel: [3, 3],
            stride: [2, 2],
            size,
            activation: Relu,
        }));
        decoder.push(conv(self.outputs().channels, [1, 1], 1, Padding::Valid, Identity));
        (encoder, decoder)
    }

    fn dense(&self, encoder: &[usize], decoder: &[usize]) -> (Vec<Layer>, Vec<Layer>) {
        let layers = |hidden: &[usize], outputs| -> Vec<Layer> {
            hidden
                .iter()
                .map(|&width| dense(width, Relu))
                .chain([dense(outputs, Identity)])
                .collect()
        };
        let mut decoder = layers(decoder, self.outputs().len());
        decoder.push(Layer::Reshape(self.outputs()));
        (layers(encoder, 2 * self.latent()), decoder)
    }
}

/// Over a line a tile is a column. Over a plane it is a block of four pixels, if those fit.
fn tile(Framing { size: [height, width], .. }: Framing, is_map: bool) -> [usize; 2] {
    if is_map { [2 - (height | width) % 2; 2] } else { [height, 1] }
}

/// The ends of the first two axes, if what is decoded varies in space.
fn spans(study: &Study, film: &Film) -> [Option<[f64; 2]>; 2] {
    let problem = study.problem();
    let roams = |symbol: Symbol| match symbol {
        Symbol::Field(read) => read.site.is_none() && !problem.field_of(read.component).random,
        other => matches!(other, Symbol::Axis(_)),
    };
    let mut symbols = problem.observations[film.observation].values.iter().flat_map(Expr::symbols);
    let varies = symbols.any(roams);
    [0, 1].map(|axis| problem.axes.get(axis).filter(|_| varies).map(|axis| [axis.low, axis.high]))
}

fn dense(outputs: usize, activation: Activation) -> Layer {
    Layer::Dense { outputs, activation }
}

fn conv(
    channels: usize,
    kernel: [usize; 2],
    stride: usize,
    padding: Padding,
    activation: Activation,
) -> Layer {
    Layer::Conv { channels, kernel, stride: [stride; 2], padding, activation }
}
