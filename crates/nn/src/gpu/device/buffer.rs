//! Arrays on the device.

use bytemuck::{Pod, cast_slice};
use wgpu::{Buffer, BufferUsages};

use super::{Gpu, WORD};
use crate::GpuFailure;

/// The bytes that stand in for a buffer that is too large: enough to bind to any kernel.
const STAND_IN: u64 = 256;

impl Gpu {
    pub(super) fn buffer(&self, len: usize, usage: BufferUsages) -> Buffer {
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

    pub fn zeros(&self, len: usize) -> Buffer {
        self.buffer(len, BufferUsages::STORAGE | BufferUsages::COPY_SRC)
    }

    pub fn holding<T: Pod>(&self, values: &[T]) -> Buffer {
        let buffer = self.zeros(size_of_val(values) / WORD as usize);
        self.write(&buffer, 0, values);
        buffer
    }

    /// The fields of a kernel's uniform, in order.
    pub fn job(&self, fields: &[usize]) -> Buffer {
        let buffer = self.buffer(fields.len(), BufferUsages::UNIFORM);
        self.write(&buffer, 0, &words(fields));
        buffer
    }

    /// Takes effect after all that has been submitted.
    pub fn write<T: Pod>(&self, buffer: &Buffer, start: usize, values: &[T]) {
        if self.check().is_ok() {
            self.queue.write_buffer(buffer, WORD * start as u64, cast_slice(values));
        }
    }
}

pub fn words(values: &[usize]) -> Vec<u32> {
    values.iter().map(|&value| value as u32).collect()
}
