//! Self-contained HTML pages of tables and figures, which ask for nothing from outside.
//! One small script moves the sliders; without it, and in print, each shows a still.
//!
//! ```
//! use latentfem_report::{Block, Chart, Page, Section, Series};
//!
//! let series = Series { x: vec![0.0, 1.0], y: vec![20.0, 25.0], ..Series::default() };
//! let chart = Chart { series: vec![series], ..Chart::default() };
//! let section = Section { blocks: vec![Block::Chart(chart)], ..Section::default() };
//! let page = Page { title: "A heated rod".into(), sections: vec![section], ..Page::default() };
//! assert!(page.render()?.contains("<h1>A heated rod</h1>"));
//! # Ok::<(), latentfem_report::Error>(())
//! ```

mod animation;
mod axis;
mod chart;
mod clock;
mod content;
mod detail;
mod map;
mod number;
mod page;
mod picture;
mod player;
mod table;
mod thin;

pub use clock::Clock;
pub use content::*;
pub use detail::spread;
pub use number::number;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the animation has no frames; give it at least one")]
    NoFrames,
    #[error("frames of {width} by {height} pixels pass a GIF's limit of 65535 a side; shrink them")]
    FramesTooLarge { width: u32, height: u32 },
    #[error("cannot encode an animation: {0}")]
    Gif(#[from] gif::EncodingError),
    #[error("cannot encode a picture: {0}")]
    Picture(#[from] image::ImageError),
    #[error("cannot encode a map: {0}")]
    Map(#[from] png::EncodingError),
    #[error("cannot lay out the page: {0}")]
    Template(#[from] minijinja::Error),
}
