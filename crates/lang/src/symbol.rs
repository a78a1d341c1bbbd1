//! What a formula can depend on.

use std::ops::BitOr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Symbol {
    Axis(usize),
    Time,
    /// The index of the run.
    Run,
    /// A component of the outward normal.
    Normal(usize),
    /// One inside the region of this index in `Problem::regions`, and zero elsewhere.
    Region(usize),
    /// An end of the stretch of an axis that a quadrature point stands for. Axis 3 is time.
    Span {
        axis: usize,
        high: bool,
    },
    /// The distance between nodes along an axis.
    Spacing(usize),
    /// An index into `Problem::unknowns`.
    Unknown(usize),
    Field(Derivative),
    /// An index into `Problem::fluxes`.
    Flux(usize),
    /// Unit noise with the kernel `Problem::noises[source]`. Elements are independent; `None`
    /// is a noise that has not yet been given a shape.
    Noise {
        source: usize,
        element: Option<usize>,
    },
}

/// A component of a field, differentiated. In discrete time, `time` counts steps ahead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Derivative {
    pub component: usize,
    pub time: u8,
    pub space: [u8; 3],
    /// An index into `Problem::sites` where the formula fixes the place.
    pub site: Option<usize>,
}

impl Derivative {
    /// The order in space, over all axes.
    pub fn order(self) -> u8 {
        self.space.into_iter().fold(0, u8::saturating_add)
    }
}

/// The sorts of symbol that a formula holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kinds(u8);

impl Kinds {
    pub(crate) const NONE: Self = Self(0);
    pub const SPACE: Self = Self(1);
    pub const TIME: Self = Self(2);
    pub const RUN: Self = Self(4);
    pub const NORMAL: Self = Self(8);
    pub const UNKNOWN: Self = Self(16);
    pub const FIELD: Self = Self(32);
    pub const NOISE: Self = Self(64);
    pub const ANY: Self = Self(127);
    /// No symbol, but a call of `step`.
    pub const JUMP: Self = Self(128);

    pub(crate) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn except(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOr for Kinds {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Symbol {
    pub(crate) fn kind(self) -> Kinds {
        match self {
            Self::Axis(_) | Self::Region(_) | Self::Span { .. } | Self::Spacing(_) => Kinds::SPACE,
            Self::Time => Kinds::TIME,
            Self::Run => Kinds::RUN,
            Self::Normal(_) => Kinds::NORMAL,
            Self::Unknown(_) => Kinds::UNKNOWN,
            Self::Field(_) | Self::Flux(_) => Kinds::FIELD,
            Self::Noise { .. } => Kinds::NOISE,
        }
    }
}
