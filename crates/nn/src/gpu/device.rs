//! The device: its buffers, its launches, and its failures.
//!
//! wgpu reports errors to a callback, some time after their cause. The first is kept; from then on
//! nothing is submitted, and whatever waits for a result gets that error. Metal reports no
//! failed submission, so the device counts those that it has run, and each result carries the count.

use std::collections::HashMap;
use std::error::Error as _;
use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use bytemuck::{Pod, cast_slice};
use wgpu::{Buffer, BufferUsages, DeviceType};

use crate::backend::{Adapter, RESIDENT_VALUES};
use crate::error::{Error, GpuFailure};

/// The bytes in a value.
const WORD: u64 = 4;
/// Workgroups are numbered along rows of this many, since each side of a grid is limited.
const GRID: usize = 1024;
/// How often a wait looks for an interrupt. DirectX rounds what is left of it down to milliseconds.
const GLANCE: Duration = Duration::from_millis(10);
/// The bytes that stand in for a buffer that is too large: enough to bind to any kernel.
const STAND_IN: u64 = 256;
const ON_THE_CORE: &str = "every native back end is built on the core";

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

pub(super) enum Command {
    Launch { pipeline: wgpu::ComputePipeline, buffers: wgpu::BindGroup, workgroups: usize },
    Clear(Buffer),
    Copy { from: Buffer, to: Buffer, len: usize },
}

/// The results of a submission, on their way back.
pub(super) struct Parcel {
    gpu: Gpu,
    /// The values, and then the device's tally.
    buffer: Buffer,
    len: usize,
    /// What the tally should be, and wgpu's number for the submission.
    serial: u32,
    submission: Option<u64>,
    /// A wait that is cut short leaves the buffer unfit for another parcel.
    is_mapped: bool,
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

    /// Starts the commands, and then the return of the `wanted` values, one range after another.
    pub(super) fn submit<'a>(
        &self,
        commands: impl IntoIterator<Item = &'a Command>,
        wanted: &[(&Buffer, Range<usize>)],
    ) -> Parcel {
        let len = wanted.iter().map(|(_, range)| range.len()).sum();
        let (gpu, buffer) = (self.clone(), self.parcel_buffer(len + 1));
        let mut parcel = Parcel { gpu, buffer, len, serial: 0, submission: None, is_mapped: false };
        let (tally, count) = self.tally.get_or_init(|| {
            let tally = self.zeros(1);
            let count = self.launch(&[include_str!("shaders/tally.wgsl")], &[&tally], 1);
            (tally, count)
        });
        if self.check().is_err() {
            return parcel;
        }
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let is_launch = |command: &Command| matches!(command, Command::Launch { .. });
        let mut commands: Vec<&Command> = commands.into_iter().collect();
        commands.push(count);
        for run in commands.chunk_by(|a, b| is_launch(a) && is_launch(b)) {
            match run[0] {
                Command::Launch { .. } => record(run, &mut encoder),
                Command::Clear(buffer) => encoder.clear_buffer(buffer, 0, None),
                Command::Copy { from, to, len } => {
                    encoder.copy_buffer_to_buffer(from, 0, to, 0, WORD * *len as u64);
                }
            }
        }
        let mut end = 0;
        for (from, range) in wanted {
            let [start, size] = [range.start, range.len()].map(|values| WORD * values as u64);
            encoder.copy_buffer_to_buffer(from, start, &parcel.buffer, end, size);
            end += size;
        }
        encoder.copy_buffer_to_buffer(tally, 0, &parcel.buffer, end, WORD);
        let (recorded, mut sent) = (encoder.finish(), lock(&self.sent));
        *sent = sent.wrapping_add(1);
        parcel.serial = *sent;
        // Only the core gives the number that its `poll` takes.
        let queue = self.queue.as_core().expect(ON_THE_CORE);
        parcel.submission = queue.submit(&[recorded.as_core().expect(ON_THE_CORE)]);
        parcel
    }

    pub(super) fn read(&self, buffer: &Buffer, len: usize) -> Result<Vec<f32>, Error> {
        self.submit([], &[(buffer, 0..len)]).open()
    }
}

fn record(launches: &[&Command], encoder: &mut wgpu::CommandEncoder) {
    let mut pass = encoder.begin_compute_pass(&Default::default());
    for launch in launches {
        if let Command::Launch { pipeline, buffers, workgroups } = launch {
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, buffers, &[]);
            pass.dispatch_workgroups(
                GRID.min(*workgroups) as u32,
                workgroups.div_ceil(GRID) as u32,
                1,
            );
        }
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

impl Gpu {
    /// Waits a little for a submission, and runs the callbacks of what is done.
    fn poll(&self, submission_index: Option<u64>) -> Result<(), Error> {
        latentfem_interrupt::poll();
        // Unlike `self.device.poll`, this does not panic when the device is lost.
        let core = self.device.as_core().expect(ON_THE_CORE);
        match core.poll(wgpu::wgt::PollType::Wait { submission_index, timeout: Some(GLANCE) }) {
            Err(error) if error.to_poll_error().is_none() => Err(self.lose(&error)),
            _ => self.check(),
        }
    }

    fn buffer(&self, len: usize, usage: BufferUsages) -> Buffer {
        let mut size = (WORD * len.max(1) as u64).next_multiple_of(16);
        if WORD * len as u64 > self.largest {
            self.refusal.get_or_init(|| GpuFailure::Buffer { needed: size, largest: self.largest });
            size = STAND_IN;
        }
        let usage = usage | BufferUsages::COPY_DST;
        let descriptor =
            wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.device.create_buffer(&descriptor)
    }

    fn parcel_buffer(&self, len: usize) -> Buffer {
        let mut idle = lock(&self.idle_parcels);
        let fits = (0..idle.len()).filter(|&i| idle[i].size() >= WORD * len as u64);
        match fits.min_by_key(|&i| idle[i].size()) {
            Some(smallest) => idle.swap_remove(smallest),
            None => {
                let ample = len.next_power_of_two().min(self.room).max(len);
                self.buffer(ample, BufferUsages::MAP_READ)
            }
        }
    }

    pub(super) fn zeros(&self, len: usize) -> Buffer {
        self.buffer(len, BufferUsages::STORAGE | BufferUsages::COPY_SRC)
    }

    pub(super) fn holding<T: Pod>(&self, values: &[T]) -> Buffer {
        let buffer = self.zeros(size_of_val(values) / WORD as usize);
        self.write(&buffer, 0, values);
        buffer
    }

    /// The fields of a kernel's uniform, in order.
    pub(super) fn job(&self, fields: &[usize]) -> Buffer {
        let buffer = self.buffer(fields.len(), BufferUsages::UNIFORM);
        self.write(&buffer, 0, &words(fields));
        buffer
    }

    /// Takes effect after all that has been submitted.
    pub(super) fn write<T: Pod>(&self, buffer: &Buffer, start: usize, values: &[T]) {
        if self.check().is_ok() {
            self.queue.write_buffer(buffer, WORD * start as u64, cast_slice(values));
        }
    }

    /// A launch of the kernel whose source is in these parts, with its bindings in order.
    pub(super) fn launch(
        &self,
        source: &[&str],
        buffers: &[&Buffer],
        workgroups: usize,
    ) -> Command {
        let numbering =
            format!("fn number(id: vec3u) -> u32 {{ return id.x + {GRID}u * id.y; }}\n");
        let pipeline = lock(&self.pipelines)
            .entry(numbering + &source.concat())
            .or_insert_with_key(|source| self.compile(source))
            .clone();
        let entries = Vec::from_iter((0..).zip(buffers).map(|(binding, buffer)| {
            wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() }
        }));
        let layout = &pipeline.get_bind_group_layout(0);
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
        Command::Launch {
            buffers: self.device.create_bind_group(&descriptor),
            pipeline,
            workgroups,
        }
    }

    fn compile(&self, source: &str) -> wgpu::ComputePipeline {
        let source = wgpu::ShaderSource::Wgsl(
            match self.device.features().contains(wgpu::Features::MEMORY_DECORATION_COHERENT) {
                true => source.into(),
                false => source.replace("@coherent", "").into(),
            },
        );
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &self
                .device
                .create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            // Every kernel writes its workgroup's memory before reading it.
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        })
    }
}

pub(super) fn words(values: &[usize]) -> Vec<u32> {
    values.iter().map(|&value| value as u32).collect()
}

impl Parcel {
    /// Waits for the values.
    pub fn open(mut self) -> Result<Vec<f32>, Error> {
        let gpu = &self.gpu;
        gpu.check()?;
        let mapped = Arc::new(OnceLock::new());
        let answer = mapped.clone();
        self.is_mapped = true;
        self.buffer.map_async(wgpu::MapMode::Read, .., move |result| drop(answer.set(result)));
        while mapped.get().is_none() {
            gpu.poll(self.submission)?;
        }
        let _reading = lock(&gpu.idle_parcels);
        mapped.wait().as_ref().map_err(|error| gpu.lose(error))?;
        let view = self.buffer.get_mapped_range(..).map_err(|error| gpu.lose(&error))?;
        let (values, rest) = view.split_at(WORD as usize * self.len);
        if !rest.starts_with(&self.serial.to_ne_bytes()) {
            return Err(gpu.lose(&"it skipped some of its work"));
        }
        let values = bytemuck::pod_collect_to_vec(values);
        drop(view);
        self.buffer.unmap();
        self.is_mapped = false;
        gpu.check().map(|()| values)
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        if !self.is_mapped {
            lock(&self.gpu.idle_parcels).push(self.buffer.clone());
        }
    }
}

#[test]
fn a_submission_that_never_ran_is_noticed() {
    let gpu = Gpu::open(Some(1_000_002)).unwrap();
    let buffer = gpu.holding(&[1.5f32]);
    assert_eq!(gpu.read(&buffer, 1).unwrap(), [1.5]);
    *lock(&gpu.sent) += 1;
    assert!(matches!(gpu.read(&buffer, 1), Err(Error::Gpu(GpuFailure::Lost(_)))));
}

#[test]
fn a_wait_can_be_interrupted_and_leaves_the_device_working() {
    let (gpu, interrupt) = (Gpu::open(None).unwrap(), latentfem_interrupt::Interrupt::default());
    let buffer = gpu.holding(&[1.5f32]);
    interrupt.raise();
    assert!(interrupt.run(None, || gpu.read(&buffer, 1)).is_none());
    assert_eq!(gpu.read(&buffer, 1).unwrap(), [1.5]);
}
