//! What a page is made of. Every string is plain text, never markup.

/// One self-contained HTML page.
#[derive(Clone, Debug, Default)]
pub struct Page {
    pub title: String,
    /// The answer in plain words.
    pub lead: String,
    pub notices: Vec<Notice>,
    pub sections: Vec<Section>,
}

#[derive(Clone, Debug, Default)]
pub struct Notice {
    pub level: Level,
    pub text: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    Good,
    #[default]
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

/// Charts, maps and animations sit two across where there is room; the rest take the full width.
#[derive(Clone, Debug)]
pub enum Block {
    Table(Table),
    Code(String),
    Chart(Chart),
    Map(Map),
    Movie(Movie),
    Strip(Strip),
    Animation(Animation),
}

/// Columns of numbers are aligned right.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct Chart {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    pub log_y: bool,
    /// Drawn in order, above all the bands.
    pub series: Vec<Series>,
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
    /// Ascending, possibly uneven.
    pub x: Vec<f64>,
    /// Ascending, possibly uneven.
    pub y: Vec<f64>,
    /// `y` by `x`, row-major. NaN is blank.
    pub values: Vec<f64>,
    pub scale: Scale,
    /// Whether both axes are lengths, so that shapes are kept, unless it is very long or tall.
    pub is_plane: bool,
}

/// A map that changes, on one colour scale. A bar along its top shows how far it has run.
#[derive(Clone, Debug, Default)]
pub struct Movie {
    /// Its values are those of each frame in turn.
    pub map: Map,
    pub seconds_per_frame: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scale {
    #[default]
    Sequential,
    /// Blue below zero, red above.
    Diverging,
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

#[derive(Clone, Debug, Default)]
pub struct Animation {
    pub title: String,
    pub frames: Vec<Picture>,
    pub seconds_per_frame: f64,
}
