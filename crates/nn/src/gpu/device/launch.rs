//! Kernels, each compiled once and bound to its buffers.

use wgpu::Buffer;

use super::{Gpu, lock};

/// Workgroups are numbered along rows of this many, since each side of a grid is limited.
const GRID: usize = 1024;

pub enum Command {
    Launch { pipeline: wgpu::ComputePipeline, buffers: wgpu::BindGroup, workgroups: usize },
    Clear(Buffer),
    Copy { from: Buffer, to: Buffer, len: usize },
}

impl Gpu {
    /// A launch of the kernel whose source is in these parts, with its bindings in order.
    pub fn launch(&self, source: &[&str], buffers: &[&Buffer], workgroups: usize) -> Command {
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

/// Launches that follow each other share one pass.
pub(super) fn record(launches: &[&Command], encoder: &mut wgpu::CommandEncoder) {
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
