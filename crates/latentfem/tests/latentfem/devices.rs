//! Fits on a GPU against those on the CPU. With no GPU these need a software driver, and fail
//! without one.

use std::time::Duration;

use latentfem::{Device, Options, Problem, examples};
use latentfem_nn::Processor;

use crate::support::{Folder, assert_close, warned};

const TIGHT: [(&str, &str); 1] = [("LATENTFEM_GPU_BUFFER_MB", "0.001")];
const ODE: &str = "
    domain.x = [-1, 1]
    fields.u = { equation = 'u_xx - u^2*u_x = sin(3*x)', boundary.all = 'u = noise(0.1)' }
    method.engine = 'neural'
    method.neural = { optimiser = 'adam', hidden = [17, 13], collocation = 19, samples = 16 }
";

/// A folder whose `problem.toml` trains on one clip for so many steps.
fn clip(steps: usize) -> Folder {
    let folder = Folder::new();
    examples::find("wave-one-clip").unwrap().write(&folder.path(""), &Options::default()).unwrap();
    let text = std::fs::read_to_string(folder.path("problem.toml")).unwrap();
    let settings = format!("cells = 16\nvideo.epochs = {steps}");
    folder.write("problem.toml", text.replace("cells = 32", &settings));
    folder
}

/// Fits through the library, which leaves its checkpoint behind as an interrupted command does.
fn fit(folder: &Folder, device: Device) -> Result<latentfem::Outcome, latentfem::Error> {
    let checkpoint = Some(folder.path("resumed.checkpoint"));
    let problem = Problem::open(folder.path("problem.toml"))?;
    latentfem::fit(&problem, &Options { device, checkpoint, ..Options::default() })
}

#[track_caller]
fn assert_alike(folder: &Folder, [run, other]: [&str; 2], tolerance: f64) {
    for name in ["u_mean", "u_sd"] {
        assert_close(&folder.array(run, name), &folder.array(other, name), tolerance);
    }
}

/// The device in a run's summary, after checking its warning of an emulated one.
fn device(folder: &Folder, run: &str) -> String {
    let summary = folder.summary(run);
    let is_emulated = summary["adapter"].as_str().is_some_and(|name| name.contains("llvmpipe"));
    assert_eq!(summary["warnings"].to_string().contains("software-gpu"), is_emulated);
    summary["device"].as_str().unwrap().into()
}

/// A checkpoint from the CPU outlives a GPU that is too small, and ends on one that is not.
fn resume_on_a_gpu(folder: &Folder) {
    const COMMAND: &str = "fit problem.toml --device gpu --out resumed";
    fit(folder, Device::Cpu).unwrap();
    let kept = std::fs::read(folder.path("resumed.checkpoint")).unwrap();
    let exit = folder.run_with(&TIGHT, COMMAND);
    assert!(exit.status == 1 && exit.stderr.contains("out of memory"), "{exit:?}");
    assert!(std::fs::read(folder.path("resumed.checkpoint")).unwrap() == kept);
    folder.succeed(COMMAND);
    folder.succeed("fit problem.toml --out whole");
    assert_eq!([device(folder, "resumed"), device(folder, "whole")], ["gpu", "cpu"]);
    assert_alike(folder, ["resumed", "whole"], 1e-4);
}

#[test]
fn a_video_is_fitted_and_read_on_either_device() {
    let folder = clip(24);
    resume_on_a_gpu(&folder);
    folder.succeed("predict resumed problem.toml --device cpu --out on-cpu");
    folder.succeed("predict whole problem.toml --device gpu --out on-gpu");
    assert_eq!([device(&folder, "on-gpu"), device(&folder, "on-cpu")], ["gpu", "cpu"]);
    assert_alike(&folder, ["on-gpu", "on-cpu"], 1e-4);
}

#[test]
fn the_adversarial_recipe_runs_on_either_device() {
    let folder = Folder::new();
    folder.write("problem.toml", ODE.replace("samples", "iterations = 53, samples"));
    resume_on_a_gpu(&folder);
    folder.succeed("predict resumed --out again");
    assert_eq!(device(&folder, "again"), "cpu");

    for (name, rounds) in [("cpu", 1), ("cpu", 4), ("gpu", 4)] {
        let rest = format!("--set method.neural.iterations={rounds} --out {name}{rounds}");
        folder.succeed(&format!("fit problem.toml --device {name} {rest}"));
    }
    let gain = |run: &str| {
        let pairs = folder.array(run, "u_mean").into_iter().zip(folder.array("cpu1", "u_mean"));
        Vec::from_iter(pairs.map(|(after, before)| after - before))
    };
    assert_close(&gain("gpu4"), &gain("cpu4"), 1e-3);
}

#[test]
fn a_gpu_that_is_lost_leaves_a_checkpoint_for_the_cpu() {
    // The fit shares the device that is open here.
    let (folder, gpu) = (clip(150), Processor::gpu(None).unwrap());
    let error = std::thread::scope(|scope| {
        let fitting = scope.spawn(|| fit(&folder, Device::Gpu).err());
        while !folder.path("resumed.checkpoint").exists() && !fitting.is_finished() {
            std::thread::sleep(Duration::from_millis(2));
        }
        gpu.close();
        fitting.join().unwrap().expect("the fit is cut short")
    });
    assert!(error.exit_status() == 1 && error.to_string().contains("stopped working"), "{error}");
    assert!(folder.run("fit problem.toml --out resumed").stderr.contains("from the checkpoint"));
    folder.succeed("fit problem.toml --out whole");
    assert_alike(&folder, ["resumed", "whole"], 1e-3);
}

#[test]
fn work_that_needs_double_precision_stays_on_the_cpu_and_says_so() {
    let folder = Folder::new();
    let text = "domain.t = [0, 1]\nfields.u = { equation = 'u_t = -u', initial = 1 }\n";
    for text in [text, &format!("{text}method.engine = 'neural'")] {
        folder.write("p.toml", text).succeed("simulate p.toml --device gpu --out run --force");
        let (summary, on_cpu) = (folder.summary("run"), folder.simulate(text));
        assert!(summary["device"] == "cpu" && summary["warnings"][0]["code"] == "gpu-unused");
        assert_eq!(folder.array("run", "u_mean"), on_cpu.array("u_mean").unwrap().values);
        assert!(warned(&on_cpu, "gpu-unused").is_empty());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_gpu_that_is_missing_is_refused_with_the_remedy() {
    let folder = Folder::new();
    folder.write("p.toml", ODE);
    for (environment, words) in [
        (
            &[("VK_DRIVER_FILES", "none.json"), ("VK_ICD_FILENAMES", "none.json")][..],
            "--device cpu",
        ),
        (&[("WGPU_BACKEND", "metal")], "WGPU_BACKEND"),
        (&[("WGPU_ADAPTER_NAME", "no such card")], "WGPU_ADAPTER_NAME"),
        (&[("LATENTFEM_GPU_BUFFER_MB", "plenty")], "number of megabytes"),
    ] {
        let exit = folder.run_with(environment, "fit p.toml --device gpu --out run");
        assert!(exit.status == 2 && exit.stderr.contains(words), "{exit:?}");
    }
}
