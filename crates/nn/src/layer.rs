//! The description of a network: shapes and layers.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Error;

/// The most values that a frame may hold at any layer.
pub(crate) const MAX_VALUES: usize = 1 << 24;
const MAX_TAPS: usize = 1 << 12;
/// The most weights in a layer, and the most entries in a table of its offsets.
const MAX_TABLE: usize = 1 << 26;

/// The size of one frame. Value `(y, x, c)` is at `(y * width + x) * channels + c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Shape {
    pub fn len(&self) -> usize {
        product(&[self.height, self.width, self.channels])
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn flat(channels: usize) -> Self {
        Self { height: 1, width: 1, channels }
    }

    pub(crate) fn sides(&self) -> [usize; 2] {
        [self.height, self.width]
    }

    pub(crate) fn pixels(&self) -> usize {
        self.height * self.width
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} x {} x {}", self.height, self.width, self.channels)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Identity,
    Relu,
}

/// What a convolution sees beyond the edge of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Padding {
    /// Nothing: the kernel stays inside.
    Valid,
    /// Zeros. Each side of the output is the input's over the stride, rounded up.
    Same,
    /// As `Same`, but periodic along the width.
    Wrap,
}

/// One step of a network. Pairs are `[height, width]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// Flattens its input and gives 1 x 1 x `outputs`.
    Dense { outputs: usize, activation: Activation },
    Conv {
        channels: usize,
        kernel: [usize; 2],
        stride: [usize; 2],
        padding: Padding,
        activation: Activation,
    },
    /// The kernels cover `(input - 1) * stride + kernel` pixels. A larger `size`, by less than the
    /// stride, pads the far edge; a smaller one crops both edges, as the transpose of `Same` does.
    ConvTranspose {
        channels: usize,
        kernel: [usize; 2],
        stride: [usize; 2],
        size: [usize; 2],
        activation: Activation,
    },
    /// The same values under another shape.
    Reshape(Shape),
    /// The expected position under each channel's spatial softmax, as `x0, y0, x1, y1, ...`.
    /// The first and last pixels of a side lie at -1 and 1.
    Keypoints,
    /// A learned bias for every position and channel, starting at zero.
    Offset,
}

impl Layer {
    /// The shape that this layer, number `layer` of its network, makes of `input`.
    pub(crate) fn output(&self, layer: usize, input: Shape) -> Result<Shape, Error> {
        let check = |sizes: &[usize], limit| match product(sizes) {
            0 => Err(Error::Empty { layer }),
            size if size > limit => Err(Error::TooLarge { layer, input }),
            _ => Ok(()),
        };
        let check_window = |kernel: [usize; 2], stride: [usize; 2], channels| {
            check(&stride, MAX_VALUES)?;
            check(&kernel, MAX_TAPS)?;
            let taps = kernel[0] * kernel[1];
            check(&[taps, input.pixels()], MAX_TABLE)?;
            // Each way that the kernel overhangs the edge has a table of its own.
            check(&[taps, taps.min(input.pixels()), input.channels.max(channels)], MAX_TABLE)?;
            check(&[taps, input.channels, channels], MAX_TABLE)
        };
        let sides = input.sides();
        let output = match *self {
            Self::Dense { outputs, .. } => {
                check(&[input.len(), outputs], MAX_TABLE)?;
                Shape::flat(outputs)
            }
            Self::Conv { channels, kernel, stride, padding, .. } => {
                check_window(kernel, stride, channels)?;
                let reach = if padding == Padding::Valid { kernel } else { [1, 1] };
                if (0..2).any(|i| reach[i] > sides[i]) {
                    return Err(Error::Kernel { layer, input });
                }
                let [height, width] = [0, 1].map(|i| (sides[i] - reach[i]) / stride[i] + 1);
                Shape { height, width, channels }
            }
            Self::ConvTranspose { channels, kernel, stride, size, .. } => {
                check_window(kernel, stride, channels)?;
                if (0..2).any(|i| size[i] >= sides[i] * stride[i] + kernel[i]) {
                    return Err(Error::Size { layer, input });
                }
                Shape { height: size[0], width: size[1], channels }
            }
            Self::Reshape(output) if output.len() != input.len() => {
                return Err(Error::Reshape { layer, input, output });
            }
            Self::Reshape(output) => output,
            Self::Keypoints => Shape::flat(2 * input.channels),
            Self::Offset => input,
        };
        check(&[output.len()], MAX_VALUES)?;
        Ok(output)
    }
}

fn product(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
}
