//! Where the networks are computed.

use std::str::FromStr;

use clap::ValueEnum;

/// Where the networks are computed. The filters and the elements always run on the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Device {
    /// A real GPU if there is one and the networks are large enough to gain by it
    #[default]
    Auto,
    /// The CPU
    Cpu,
    /// A GPU, even one that is emulated in software
    Gpu,
}

impl FromStr for Device {
    type Err = crate::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        ValueEnum::from_str(name, false).map_err(|_| crate::Error::NoDevice(name.into()))
    }
}
