//! Where the networks are computed.

use std::str::FromStr;

use clap::ValueEnum;
use latentfem_nn::{Error, Processor};

use crate::{Options, Outcome, Summary, Warning};

/// The multiply-adds in a step, and in all, from which `auto` takes a GPU. A smaller step would
/// not repay the waits for its results, nor a smaller job the compiling of its kernels.
const LEAST_WORK: [f64; 2] = [1e9, 2e12];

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

impl Device {
    /// Refuses, before any work, a GPU that is asked for and missing. It stays open while held.
    pub(crate) fn claim(self) -> Result<Processor, Error> {
        self.choose(0.0, 0)
    }

    /// For so many steps, of so many multiply-adds each. No clock has a say, so that a seed
    /// gives the same numbers each time.
    pub(crate) fn choose(self, step: f64, steps: usize) -> Result<Processor, Error> {
        self.choose_by(step, steps, || Processor::gpu(None))
    }

    fn choose_by(
        self,
        step: f64,
        steps: usize,
        open: impl FnOnce() -> Result<Processor, Error>,
    ) -> Result<Processor, Error> {
        match self {
            Self::Gpu => open(),
            Self::Auto if step >= LEAST_WORK[0] && step * steps as f64 >= LEAST_WORK[1] => {
                let is_card = |gpu: &Processor| gpu.adapter().is_some_and(|own| own.is_discrete);
                Ok(open().ok().filter(is_card).unwrap_or_default())
            }
            Self::Auto | Self::Cpu => Ok(Processor::default()),
        }
    }
}

impl Options {
    /// Does a command's work. If a GPU that nobody asked for fails, the CPU does it again, from
    /// the checkpoint if there is one.
    pub(crate) fn on_device(
        &self,
        work: impl Fn(&Self) -> Result<Outcome, crate::Error>,
    ) -> Result<Outcome, crate::Error> {
        let _gpu = self.device.claim()?;
        match work(self) {
            Err(crate::Error::Network(Error::Gpu(failure))) if self.device == Device::Auto => {
                let mut outcome = work(&Self { device: Device::Cpu, ..self.clone() })?;
                let message = format!("the CPU took over, because {failure}");
                outcome.warn(Warning::new("gpu-failed", message));
                Ok(outcome)
            }
            result => result,
        }
    }
}

impl Summary {
    /// Records where the networks ran, and warns if that is not what was asked for.
    pub(crate) fn note_device(&mut self, asked: Device, used: &Processor) {
        if let Some(adapter) = used.adapter() {
            (self.device, self.adapter) = ("gpu", Some(adapter.name.clone()));
            self.warnings.extend(adapter.is_software.then(|| {
                let message = format!(
                    "{} only emulates a GPU, and is far slower than the CPU; install the GPU's own driver",
                    adapter.name
                );
                Warning::new("software-gpu", message)
            }));
        } else if asked == Device::Gpu {
            let message = "all of this ran on the CPU; a GPU takes only a video's networks and the adversarial recipe, since the filters and Gauss-Newton need double precision";
            self.warnings.push(Warning::new("gpu-unused", message));
        }
    }
}

#[test]
fn auto_looks_for_a_gpu_only_for_large_work() {
    for (step, steps, looks) in [(1e8, 1_000_000, false), (1e10, 10, false), (1e10, 1000, true)] {
        let mut looked = false;
        let chosen = Device::Auto.choose_by(step, steps, || {
            looked = true;
            Err(Error::NoGpu)
        });
        assert!(chosen.unwrap().adapter().is_none() && looked == looks, "{steps} of {step}");
    }
}

#[test]
fn the_cpu_takes_over_only_from_a_gpu_that_auto_chose() {
    let text = "domain.t = [0, 1]\nfields.u = { equation = 'u_t = -u', initial = 1 }";
    let problem = crate::Problem::from_text(text, ".");
    let full = || Err(Error::Gpu(latentfem_nn::GpuFailure::Memory).into());
    let work = |options: &Options| match options.device {
        Device::Cpu => crate::simulate(&problem, options),
        _ => full(),
    };
    let outcome = Options::default().on_device(work).unwrap();
    assert!(outcome.html().unwrap().contains("The CPU took over"));
    let warning = outcome.summary.warnings.last().unwrap();
    assert!(warning.code == "gpu-failed" && warning.message.contains("out of memory"));
    assert!(Options::default().on_device(|_| full()).is_err());
    assert!(Options { device: Device::Gpu, ..Options::default() }.on_device(work).is_err());
}

#[test]
#[cfg(feature = "gpu")]
fn auto_takes_only_a_card() {
    let gpu = Device::Gpu.claim().unwrap();
    let chosen = Device::Auto.choose(1e12, 1000).unwrap();
    assert_eq!(chosen.adapter().is_some(), gpu.adapter().unwrap().is_discrete);
}
