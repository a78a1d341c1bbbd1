"""Clips of bumps that travel at speed 4 round a ring, seen from the side (wave_side)."""

from pathlib import Path

import numpy as np
from arrays import Array, write_table

SPEED = 4
PLACES = 3 * np.arange(32) / 32
TIMES = 0.01 * np.arange(40)


def bumps(centres: Array, widths: Array | float = 0.1, heights: Array | float = 1.0) -> Array:
    """A bump for each centre, shaped clip, time, place."""
    centre, width, height = (np.reshape(part, (-1, 1, 1)) for part in (centres, widths, heights))
    distance = (PLACES - SPEED * TIMES[:, None] - centre + 1.5) % 3 - 1.5
    return height * np.exp(-(distance**2) / width)


def two_bumps(random: np.random.Generator, clips: int) -> Array:
    first = random.uniform(0, 3, clips)
    centres = first, first + random.uniform(1, 2, clips)
    one, other = (
        bumps(centre, random.uniform(0.05, 0.2, clips), random.uniform(0.3, 0.9, clips))
        for centre in centres
    )
    return one + other


def side_view(field: Array) -> Array:
    heights = (31.5 - np.arange(32)) / 32
    return np.uint8(255) * (field[:, :, None, :] > heights[:, None])


def spoiled(frames: Array, wall: Array, random: np.random.Generator) -> Array:
    """Before a wall, with pixel noise of sd 0.2, and with a quarter of the frames missing."""
    grey = np.clip(np.where(frames, 0.9, wall) + random.normal(0, 0.2, frames.shape), 0, 1)
    grey[random.random(frames.shape[:2]) < 0.25] = np.nan
    return grey


def write_starts(folder: Path, centres: Array) -> None:
    write_table(folder / "starts.csv", "run,m", np.arange(len(centres)), centres)
