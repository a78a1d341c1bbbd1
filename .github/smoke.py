"""Check that a build of the program finds known constants, with each of its engines."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TRUTHS = [("wave", "c", 4.0), ("rod", "D", 9.7e-5), ("plate", "k_steel", 45.0)]

program = shutil.which(sys.argv[1]) or sys.exit(f"{sys.argv[1]} was not found")
with tempfile.TemporaryDirectory() as folder:
    # Each run replaces the last, which tries the moves that systems treat differently.
    out = Path(folder, "run")
    subprocess.run([program, "example", "ode-exact", "--out", out], check=True)
    for example, name, truth in TRUTHS:
        subprocess.run([program, "example", example, "--out", out, "--force"], check=True)
        summary = json.loads((out / "summary.json").read_text("utf-8"))
        estimate = summary["parameters"][name]["estimate"]
        if abs(estimate / truth - 1) > 0.03:
            sys.exit(f"{example}: {name} is {estimate}, and should be {truth}")
