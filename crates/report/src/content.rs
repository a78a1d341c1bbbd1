//! What a page is made of. Every string is plain text, never markup, but for [`MathMl`].

use crate::Clock;

/// One self-contained HTML page.
#[derive(Clone, Debug, Default)]
pub struct Page {
    pub title: String,
    /// What was done, in plain words.
    pub lead: String,
    pub answers: Vec<Answer>,
    /// Whether to trust the answers.
    pub verdict: Notice,
    pub notices: Vec<Notice>,
    pub sections: Vec<Section>,
    pub clock: Option<Clock>,
}

/// `<math>` elements, between which a line may break. Their maker has escaped the text in them.
#[derive(Clone, Debug, Default)]
pub struct MathMl(pub String);

/// A number in large type. An exponent, as in `9.7e-5`, is shown as a power of ten.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub name: MathMl,
    /// The same as plain text.
    pub label: String,
    pub value: String,
    /// Such as its interval.
    pub note: String,
}

#[derive(Clone, Debug, Default)]
pub struct Notice {
    pub level: Level,
    pub heading: String,
    pub text: String,
}

/// Each has a sign as well as a colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    Good,
    #[default]
    Unknown,
    Caution,
    Bad,
}

#[derive(Clone, Debug, Default)]
pub struct Section {
    pub heading: String,
    /// Line breaks are kept.
    pub text: String,
    pub blocks: Vec<Block>,
}

/// Charts and maps sit two across where there is room; the rest take the full width.
#[derive(Clone, Debug)]
pub enum Block {
    Text(String),
    Code(String),
    Table(Table),
    Notices(Vec<Notice>),
    Equations(Equations),
    Chart(Chart),
    Map(Map),
    Strip(Strip),
    /// Figures that move with a slider, and a choice among the takes.
    Player(Vec<Take>),
}

/// Columns of numbers are aligned right.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct Equations {
    /// In large type.
    pub main: Vec<MathMl>,
    /// What goes with them, in labelled groups.
    pub groups: Vec<(String, Vec<MathMl>)>,
}

#[derive(Clone, Debug, Default)]
pub struct Chart {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    pub log_y: bool,
    /// The x beyond which the plot is shaded and labelled as a forecast.
    pub forecast: Option<f64>,
    /// Drawn in order, above all the bands.
    pub series: Vec<Series>,
}

impl Chart {
    pub fn new(title: impl Into<String>, [x, y]: [&str; 2], series: Vec<Series>) -> Self {
        Self {
            title: title.into(),
            x_label: x.into(),
            y_label: y.into(),
            series,
            ..Self::default()
        }
    }
}

/// NaN breaks a line or a band. Long series are thinned, keeping their extremes.
#[derive(Clone, Debug, Default)]
pub struct Series {
    /// Empty keeps the series out of the legend.
    pub label: String,
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    /// Low and high.
    pub band: Option<[Vec<f64>; 2]>,
    pub style: Style,
    /// Blue, orange, green, vermilion, purple, sky blue, olive, and round again; or [`DARK_GREY`].
    pub colour: usize,
}

impl Series {
    /// Measured values, as grey dots.
    pub fn dots(label: &str, x: Vec<f64>, y: Vec<f64>) -> Self {
        Self { label: label.into(), x, y, band: None, style: Style::Dots, colour: DARK_GREY }
    }
}

/// The colour for measured data. No count of series reaches it.
pub const DARK_GREY: usize = usize::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Line,
    Dashed,
    Dots,
}

/// A heat map of values at the nodes of a grid, with `y` upwards.
#[derive(Clone, Debug, Default)]
pub struct Map {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    /// Of the colour bar.
    pub z_label: String,
    /// Possibly uneven.
    pub x: Vec<f64>,
    /// Possibly uneven.
    pub y: Vec<f64>,
    /// `y` by `x`, row-major. NaN is blank.
    pub values: Vec<f64>,
    pub scale: Scale,
    /// Whether both axes are lengths, so that shapes are kept, unless it is very long or tall.
    pub is_plane: bool,
    /// Places that are ringed, such as those of sensors.
    pub marks: Vec<[f64; 2]>,
}

/// All can be read with any common colour blindness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scale {
    /// Viridis.
    #[default]
    Sequential,
    /// Blue below zero, red above.
    Diverging,
    /// From pale at zero to purple. It saturates where a few huge values would hide the rest.
    Spread,
}

/// A picture whose pixels do not fit its shape is shown as hidden.
#[derive(Clone, Debug, Default)]
pub struct Picture {
    pub height: usize,
    pub width: usize,
    /// 1 or 3.
    pub channels: usize,
    /// In [0, 1], by row from the top, channels last. NaN is hidden, and shown in a neutral tint.
    pub pixels: Vec<f32>,
}

/// Rows of pictures, such as frames above their reconstructions.
#[derive(Clone, Debug, Default)]
pub struct Strip {
    pub title: String,
    /// Captions; may be empty.
    pub columns: Vec<String>,
    /// Each row's label and pictures.
    pub rows: Vec<(String, Vec<Picture>)>,
}

/// What a player shows of one run.
#[derive(Clone, Debug, Default)]
pub struct Take {
    /// Choosing a take also chooses those of its name in the page's other players.
    pub name: String,
    /// Of the frames, ascending. With fewer than two there is no slider.
    pub times: Vec<f64>,
    /// The frame that shows at first, and so in print and without scripts.
    pub still: usize,
    /// The time after which frames are labelled as a forecast.
    pub forecast: Option<f64>,
    pub panels: Vec<Panel>,
}

/// A figure with a frame for each time, or with one for all. The first frame gives the labels.
#[derive(Clone, Debug)]
pub enum Panel {
    /// On the same axes.
    Charts(Vec<Chart>),
    /// On the same colour scale.
    Maps(Vec<Map>),
    /// A map whose `y` is time, with a line at the slider's.
    History(Map),
    /// With their title.
    Pictures(String, Vec<Picture>),
}

/// Frames for a GIF file.
#[derive(Clone, Debug, Default)]
pub struct Animation {
    pub frames: Vec<Picture>,
    pub seconds_per_frame: f64,
}
