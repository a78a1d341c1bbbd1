//! The device, and its failures.
//!
//! wgpu reports errors to a callback, some time after their cause. The first is kept; from then on
//! nothing is submitted, and whatever waits for a result gets that error.

mod buffer;
mod launch;
mod submission;

use std::collections::HashMap;
use std::error::Error as _;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

pub(super) use buffer::words;
pub(super) use launch::Command;
pub(super) use submission::Parcel;
use wgpu::{Buffer, DeviceType};

use crate::backend::{Adapter, RESIDENT_VALUES};
use crate::error::{Error, GpuFailure};

/// The bytes in a value.
const WORD: u64 = 4;

/// One caller's hold on the device.
#[derive(Clone)]
pub(crate) struct Gpu {
    shared: Arc<Shared>,
    /// That this caller wanted too large a buffer, which does the others no harm.
    refusal: Arc<OnceLock<GpuFailure>>,
}

pub(crate) struct Shared {
    pub adapter: Adapter,
    /// The values that one working set should keep within: a chunk's activations, or a film.
    pub room: usize,
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// The limit that was asked for, and the bytes that a buffer can have.
    limit: Option<u64>,
    largest: u64,
    failure: Arc<OnceLock<GpuFailure>>,
    /// By their source.
    pipelines: Mutex<HashMap<String, wgpu::ComputePipeline>>,
    /// Also held while a parcel is read, since the device may not be destroyed then.
    idle_parcels: Mutex<Vec<Buffer>>,
    /// The submissions sent; the device's count of those run, and the launch that adds one to it.
    sent: Mutex<u32>,
    tally: OnceLock<(Buffer, Command)>,
}

/// Nothing here is left half done by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// In bytes.
fn stated_limit() -> Result<Option<u64>, Error> {
    let Some(text) = std::env::var_os("LATENTFEM_GPU_BUFFER_MB") else { return Ok(None) };
    match text.to_string_lossy().parse::<f64>() {
        Ok(megabytes) if megabytes >= 0.001 => Ok(Some((1e6 * megabytes) as u64)),
        _ => Err(Error::GpuLimit(text.to_string_lossy().into())),
    }
}

/// wgpu's own reader of `WGPU_ADAPTER_NAME` panics if no adapter has that name.
async fn adapter() -> Option<wgpu::Adapter> {
    let descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
    let instance = wgpu::Instance::new(descriptor);
    if let Ok(name) = std::env::var("WGPU_ADAPTER_NAME").map(|name| name.to_lowercase()) {
        let all = instance.enumerate_adapters(wgpu::Backends::all()).await;
        return all.into_iter().find(|own| own.get_info().name.to_lowercase().contains(&name));
    }
    let power_preference = wgpu::PowerPreference::HighPerformance;
    let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
    instance.request_adapter(&options).await.ok()
}

/// wgpu gives up a device that has no room to stage a write, and says why only in words.
fn loss(cause: String) -> GpuFailure {
    match cause == wgpu::hal::DeviceError::OutOfMemory.to_string() {
        true => GpuFailure::Memory,
        false => GpuFailure::Lost(cause),
    }
}

impl Deref for Gpu {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Gpu {
    /// Callers share a device, and its compiled kernels, for as long as one holds it and it works.
    pub fn open(limit: Option<u64>) -> Result<Self, Error> {
        static OPEN: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());
        let (limit, mut open) = (limit.or(stated_limit()?), lock(&OPEN));
        open.retain(|shared| shared.upgrade().is_some_and(|shared| shared.failure.get().is_none()));
        if let Some(shared) = open.iter().flat_map(Weak::upgrade).find(|own| own.limit == limit) {
            return Ok(Self { shared, refusal: Arc::default() });
        }
        let shared = Arc::new(pollster::block_on(Shared::open(limit))?);
        open.push(Arc::downgrade(&shared));
        Ok(Self { shared, refusal: Arc::default() })
    }

    fn check(&self) -> Result<(), Error> {
        let failure = self.refusal.get().or(self.failure.get());
        failure.map_or(Ok(()), |failure| Err(failure.clone().into()))
    }
}

impl Shared {
    async fn open(limit: Option<u64>) -> Result<Self, Error> {
        let found = adapter().await.ok_or(Error::NoGpu)?;
        let (info, required_limits) = (found.get_info(), found.limits());
        // The kernels count values in 32 bits.
        let largest = (required_limits.max_storage_buffer_binding_size)
            .min(required_limits.max_buffer_size)
            .min(limit.unwrap_or(u64::MAX))
            .min(WORD << 30);
        let required_features = found.features() & wgpu::Features::MEMORY_DECORATION_COHERENT;
        let descriptor =
            wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
        let (device, queue) = (found.request_device(&descriptor).await)
            .map_err(|error| GpuFailure::Lost(error.to_string()))?;

        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error| {
            on_error.get_or_init(|| match error {
                wgpu::Error::OutOfMemory { .. } => GpuFailure::Memory,
                _ => {
                    let causes = std::iter::successors(error.source(), |&cause| cause.source());
                    GpuFailure::Lost(Vec::from_iter(causes.map(ToString::to_string)).join(": "))
                }
            });
        }));
        device.set_device_lost_callback(move |reason, message| {
            let cause = if message.is_empty() { format!("{reason:?}") } else { message };
            on_loss.get_or_init(|| loss(cause));
        });
        Ok(Self {
            adapter: Adapter {
                name: info.name,
                is_discrete: info.device_type == DeviceType::DiscreteGpu,
                is_software: info.device_type == DeviceType::Cpu,
            },
            room: RESIDENT_VALUES.min((largest / WORD) as usize),
            device,
            queue,
            limit,
            largest,
            failure,
            pipelines: Mutex::default(),
            idle_parcels: Mutex::default(),
            sent: Mutex::default(),
            tally: OnceLock::new(),
        })
    }

    /// Gives the first failure, which is this one if there was none before.
    fn lose(&self, cause: &impl ToString) -> Error {
        self.failure.get_or_init(|| loss(cause.to_string())).clone().into()
    }

    pub fn destroy(&self) {
        let _no_readers = lock(&self.idle_parcels);
        self.device.destroy();
    }
}
