"""Fills corpus/ from the project's examples and saved runs, and with a small mesh and arrays."""

import gzip
import re
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
CRATES = HERE.parent / "crates"
PROBLEMS = [path.read_bytes() for path in sorted(CRATES.glob("*/src/examples/problems/*.toml"))]


def formulas() -> Iterator[bytes]:
    """Each after the byte that picks its place: an equation's, or those of values."""
    tests = [path.read_bytes() for path in CRATES.glob("lang/tests/language/*.rs")]
    for text in sorted(set(re.findall(rb'"([^"\n]{1,200})"', b"\n".join(PROBLEMS + tests)))):
        yield from (bytes([place]) + text for place in ([2, 5] if b" = " in text else [0, 4, 6]))


def arrays() -> Iterator[bytes]:
    for code, size in {8: 1, 9: 1, 11: 2, 12: 4, 13: 4, 14: 8}.items():
        for shape in [12], [6, 2], [2, 2, 3], [1, 2, 2, 3], [1, 1, 3, 4, 1]:
            head = struct.pack(f">4B{len(shape)}I", 0, 0, code, len(shape), *shape)
            whole = head + bytes(range(12 * size))
            yield from (whole, gzip.compress(whole))


def runs() -> Iterator[bytes]:
    names = ["state.msgpack", "readings.msgpack", "weights.safetensors"]
    for folder in sorted(CRATES.glob("latentfem/tests/saved/*/*")):
        yield b"@@@@".join(path.read_bytes() for name in names if (path := folder / name).exists())


def write(target: str, seeds: Iterable[bytes]) -> None:
    folder = HERE / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds):
        (folder / f"seed-{index}").write_bytes(seed)


write("formula", formulas())
write("problem", PROBLEMS)
write("gmsh", (path.read_bytes() for path in sorted(CRATES.glob("fem/tests/meshes/*.msh"))))
write("idx", arrays())
write("run", runs())
