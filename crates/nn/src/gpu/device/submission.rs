//! Work that is sent to the device, and its results on their way back.
//!
//! Metal reports no failed submission, so the device counts those that it has run, and each result
//! carries the count.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use wgpu::{Buffer, BufferUsages};

use super::launch::record;
use super::{Command, Gpu, WORD, lock};
use crate::Error;

/// How often a wait looks for an interrupt. DirectX rounds what is left of it down to milliseconds.
const GLANCE: Duration = Duration::from_millis(10);
const ON_THE_CORE: &str = "every native back end is built on the core";

/// The results of a submission, on their way back.
pub struct Parcel {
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

impl Gpu {
    /// Starts the commands, and then the return of the `wanted` values, one range after another.
    pub fn submit<'a>(
        &self,
        commands: impl IntoIterator<Item = &'a Command>,
        wanted: &[(&Buffer, Range<usize>)],
    ) -> Parcel {
        let len = wanted.iter().map(|(_, range)| range.len()).sum();
        let (gpu, buffer) = (self.clone(), self.parcel_buffer(len + 1));
        let mut parcel = Parcel { gpu, buffer, len, serial: 0, submission: None, is_mapped: false };
        let (tally, count) = self.tally.get_or_init(|| {
            let tally = self.zeros(1);
            let count = self.launch(&[include_str!("../shaders/tally.wgsl")], &[&tally], 1);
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

    pub fn read(&self, buffer: &Buffer, len: usize) -> Result<Vec<f32>, Error> {
        self.submit([], &[(buffer, 0..len)]).open()
    }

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
    assert!(matches!(gpu.read(&buffer, 1), Err(Error::Gpu(crate::GpuFailure::Lost(_)))));
}

#[test]
fn a_wait_can_be_interrupted_and_leaves_the_device_working() {
    let (gpu, interrupt) = (Gpu::open(None).unwrap(), latentfem_interrupt::Interrupt::default());
    let buffer = gpu.holding(&[1.5f32]);
    interrupt.raise();
    assert!(interrupt.run(None, || gpu.read(&buffer, 1)).is_none());
    assert_eq!(gpu.read(&buffer, 1).unwrap(), [1.5]);
}
