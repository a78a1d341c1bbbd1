import matplotlib
import numpy as np
import pandas as pd
import pytest

matplotlib.use("Agg")

COOLING = """
[parameters]
k = "loguniform(0.01, 10)"
tau = "1/k"
[fields.T]
equation = "T_t = -k*(T - 20)"
initial = "80 + noise(5)"
[data.log]
observe.probe = "T + noise()"
"""


@pytest.fixture(scope="session")
def cooling():
    """A cup that cools at the rate 0.3."""
    return COOLING


@pytest.fixture
def log():
    t = np.arange(60) / 4
    noise = np.random.default_rng(5).normal(0, 0.3, len(t))
    return pd.DataFrame({"t": t, "probe": 20 + 62 * np.exp(-0.3 * t) + noise})
