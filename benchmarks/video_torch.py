"""The baseline: one training step of the published statFEM-KVAE in PyTorch. Prints frames a second.

The model is fixed, so the filter's gains are worked out once, before the clock starts.
"""

import argparse
import statistics
import time
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

FRAMES, CELLS, CHANNELS = 40, 32, 32


def single(matrix: Any) -> Tensor:
    return torch.tensor(matrix, dtype=torch.float32)


def filter_matrices() -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
    """The transition, and each frame's innovation precision and gain, for row vectors."""
    h, dt, speed, identity = 3 / CELLS, 0.01, 4, np.eye(CELLS)
    ahead = np.roll(identity, 1, axis=1)
    mass = h * (ahead + 4 * identity + ahead.T) / 6
    half_step = dt * speed * (ahead - ahead.T) / 4
    solve = np.linalg.inv(mass + half_step)
    transition, noise = solve @ (mass - half_step), 0.05**2 * h * dt * solve @ solve.T
    covariance, updates = 2e-4 * identity, []
    for _ in range(FRAMES):
        precision = np.linalg.inv(covariance + 0.03 * identity)
        gain = precision @ covariance
        updates.append((single(precision), single(gain)))
        covariance = transition @ (covariance - covariance @ gain) @ transition.T + noise
    return single(transition.T), updates


def networks() -> tuple[nn.Sequential, nn.Sequential]:
    down: list[nn.Module] = []
    up: list[nn.Module] = [nn.Linear(CELLS, 9 * CHANNELS), nn.Unflatten(1, (CHANNELS, 3, 3))]
    for layer in range(3):
        down += [nn.Conv2d(CHANNELS if layer else 1, CHANNELS, 3, stride=2), nn.ReLU(inplace=True)]
        spread = nn.ConvTranspose2d(CHANNELS, CHANNELS, 3, stride=2, output_padding=layer // 2)
        up += [spread, nn.ReLU(inplace=True)]
    return (
        nn.Sequential(*down, nn.Flatten(), nn.Linear(9 * CHANNELS, 2 * CELLS)),
        nn.Sequential(*up, nn.Conv2d(CHANNELS, 1, 1)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--chunk", type=int, default=160, help="frames through the networks at once"
    )
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--graph", action="store_true", help="the filter too, in a CUDA graph")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--clips", type=int, default=32, help="in a step")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    clips = arguments.clips
    torch.set_num_threads(2)
    if arguments.device != "cpu":
        torch.set_default_device(arguments.device)
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.benchmark = True
    both: Any = nn.ModuleList(networks())
    encoder, decoder = both.to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(both.parameters(), lr=8e-4, fused=True)
    transition, updates = filter_matrices()
    footage = torch.rand(clips * FRAMES, 1, 32, 32).round()
    starts = torch.rand(clips, CELLS)

    def autoencode(frames: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(frames.device.type, torch.bfloat16, enabled=arguments.bf16):
            centre, log_sd = encoder(frames).float().split(CELLS, dim=1)
            code = torch.addcmul(centre, log_sd.exp(), torch.randn_like(centre))
            picture = torch.sigmoid(decoder(code).float())
        return code, nn.functional.mse_loss(picture, frames, reduction="sum") - log_sd.sum()

    forward: Any = torch.compile(autoencode) if arguments.compile else autoencode

    def batch_loss() -> Tensor:
        parts = [forward(frames) for frames in footage.split(arguments.chunk)]
        codes = torch.cat([code for code, _ in parts]).unflatten(0, (clips, FRAMES))
        loss, state = torch.stack([part for _, part in parts]).sum(), starts
        for code, (precision, gain) in zip(codes.unbind(1), updates, strict=True):
            innovation = code - state
            loss = loss + 0.5 * (innovation @ precision * innovation).sum()
            state = torch.addmm(state, innovation, gain) @ transition
        return loss

    whole: Any = batch_loss
    if arguments.graph:
        whole = torch.compile(batch_loss, mode="reduce-overhead")
    # The first steps compile it, and record its graphs.
    seconds, unscored = [], 4 if arguments.graph else 2
    for _ in range(unscored + 6):
        began = time.perf_counter()
        optimiser.zero_grad()
        loss = whole()
        loss.backward()
        optimiser.step()
        loss.item()  # Waits for a GPU.
        seconds.append(time.perf_counter() - began)
    print(len(footage) / statistics.median(seconds[unscored:]))


if __name__ == "__main__":
    main()
