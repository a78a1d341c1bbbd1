"""The smoother on given matrices, against one dense Gaussian; the matrices, against a textbook."""

import pickle
from dataclasses import replace

import latentfem as lf
import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

ROWS = 7


def random_case(seed, varying=False):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(1, 5), rng.integers(1, 4)
    steps, rows = ((ROWS - 1,), (ROWS,)) if varying else ((), ())

    def covariance(side, *leading):
        root = rng.normal(size=(*leading, side, side + 1))
        return root @ np.swapaxes(root, -1, -2) + 0.1 * np.eye(side)

    model = lf.LinearModel(
        transition=rng.normal(size=(*steps, n, n)) / 2,
        transition_covariance=covariance(n, *steps),
        observation=rng.normal(size=(*rows, p, n)),
        observation_covariance=covariance(p, *rows) * (np.eye(p) if seed % 2 else 1),
        initial_mean=rng.normal(size=n),
        initial_covariance=covariance(n),
        forcing=rng.normal(size=(*steps, n)) if seed % 3 else None,
        mass=np.eye(n) + rng.normal(size=(*steps, n, n)) / 10 if seed % 4 > 1 else None,
    )
    readings = rng.normal(size=(ROWS, p))
    readings[1:][rng.random((ROWS - 1, p)) < 0.3] = np.nan
    return model, readings


def oracle(model, readings):
    """The mean and covariance at each row, and the log likelihood."""
    (rows, p), n = readings.shape, len(model.initial_mean)

    def each(array, count, *shape):
        return np.broadcast_to(array, (count, *shape))

    masses = each(np.eye(n) if model.mass is None else model.mass, rows - 1, n, n)
    law = block_diag(np.eye(n), *masses)
    law[n:, :-n] -= block_diag(*each(model.transition, rows - 1, n, n))
    forcing = each(0 if model.forcing is None else model.forcing, rows - 1, n)
    noise = block_diag(model.initial_covariance, *each(model.transition_covariance, rows - 1, n, n))
    inverse, seen = np.linalg.inv(law), ~np.isnan(readings.ravel())
    mean, prior = inverse @ np.append(model.initial_mean, forcing), inverse @ noise @ inverse.T
    h, y = block_diag(*each(model.observation, rows, p, n))[seen], readings.ravel()[seen]
    spread = (
        h @ prior @ h.T + block_diag(*each(model.observation_covariance, rows, p, p))[seen][:, seen]
    )
    gain = np.linalg.solve(spread, h @ prior).T
    blocks = (prior - gain @ h @ prior).reshape(rows, n, rows, n)
    smoothed = (mean + gain @ (y - h @ mean)).reshape(rows, n)
    return smoothed, np.einsum("titj->tij", blocks), multivariate_normal(h @ mean, spread).logpdf(y)


def close(expected):
    return pytest.approx(expected, rel=1e-7, abs=1e-8)


@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_the_smoother_and_its_gradient(seed, varying):
    model, readings = random_case(seed, varying)
    mean, covariance, log_likelihood = oracle(model, readings)
    found = model.smooth(readings, covariances=True)
    assert found.mean == close(mean)
    assert found.covariance == close(covariance)
    assert found.variance == close(np.einsum("tii->ti", covariance))
    value, slopes = model.gradient(readings)
    assert [found.log_likelihood, value, model.log_likelihood(readings)] == close(
        [log_likelihood] * 3
    )
    rng = np.random.default_rng(seed)
    for name, slope in slopes.items():
        move = 1e-6 * rng.normal(size=slope.shape)
        if name.endswith("covariance"):
            move = move + np.swapaxes(move, -1, -2)
        up, down = (
            oracle(replace(model, **{name: getattr(model, name) + side * move}), readings)[2]
            for side in (1, -1)
        )
        assert np.sum(slope * move) == pytest.approx((up - down) / 2, rel=1e-4, abs=1e-11), name


@pytest.mark.parametrize("seed", range(12))
def test_the_filter_row_by_row(seed):
    model, readings = random_case(seed)
    whole, stepped, split = model.filter(readings), lf.KalmanFilter(model), lf.KalmanFilter(model)
    for row, values in enumerate(readings):
        so_far = np.where(np.arange(ROWS)[:, None] <= row, readings, np.nan)
        mean, covariance, log_likelihood = oracle(model, so_far)
        with pytest.raises(lf.InputError, match="readings"):
            stepped.step([*values, 1.0])
        assert stepped.step(values) == close(mean[row])
        split.update(np.ma.masked_invalid(values))
        split.switch(model)
        stepped = pickle.loads(pickle.dumps(stepped))
        assert whole.mean[row] == close(mean[row])
        for own in (stepped, split):
            assert own.covariance == close(covariance[row])
            assert own.log_likelihood == close(log_likelihood)
        split.predict()


def test_a_filter_switches_and_pickles_after_exact_readings():
    for seed in range(20):
        model, readings = random_case(seed)
        first = np.eye(len(model.initial_mean))[0] * (0.3 + seed)
        model = replace(model, observation=first, observation_covariance=0)
        plain, moved = lf.KalmanFilter(model), lf.KalmanFilter(model)
        for value in readings[:, 0]:
            assert moved.step(value) == close(plain.step(value))
            moved.switch(model)
            moved = pickle.loads(pickle.dumps(moved))


def test_arrays_may_lie_in_memory_in_any_way():
    model, readings = random_case(2)
    packed = np.zeros(len(readings), [("flag", "u1"), ("y", "f8", readings.shape[1:])])
    packed["y"] = readings
    for own in (packed["y"], np.asfortranarray(readings), readings.astype(">f8")):
        assert model.log_likelihood(own) == model.log_likelihood(readings)


def test_covariances_hold_in_any_units():
    model, readings = random_case(1)
    units = 10.0 ** (9 * np.arange(len(model.initial_mean)))
    both = np.outer(units, units)
    assert len(units) > 1
    scaled = replace(
        model,
        transition=model.transition * units[:, None] / units,
        transition_covariance=model.transition_covariance * both,
        observation=model.observation / units,
        initial_covariance=model.initial_covariance * both,
    )
    assert scaled.smooth(readings, covariances=True).covariance / both == close(
        oracle(model, readings)[1]
    )


def test_a_law_that_changes_has_no_one_step():
    with pytest.raises(lf.InputError, match="no t in them"):
        lf.matrices(HEAT, set={"fields.u.equation": "u_t = u_xx + t"}).linear_model(1, 1)


def test_two_updates_of_one_row_have_independent_errors():
    model, _ = random_case(0)
    own, readings = lf.KalmanFilter(model), np.ones(len(model.observation))
    own.update(readings)
    own.update(readings)
    halved = replace(model, observation_covariance=model.observation_covariance / 2)
    assert own.mean == close(halved.filter([readings]).mean[0])


def test_runs_may_miss_different_readings_and_a_number_stands_for_a_diagonal():
    model, readings = random_case(5)
    n = len(model.initial_mean)
    runs = np.stack([readings, np.nan_to_num(readings), 2 * readings])
    short, long = (replace(model, transition_covariance=q) for q in (0.5, 0.5 * np.eye(n)))
    assert short.smooth(runs).mean == close(np.array([oracle(long, run)[0] for run in runs]))
    each = sum(long.gradient(run)[1]["transition_covariance"] for run in runs)
    assert short.gradient(runs)[1]["transition_covariance"] == close(np.trace(each))


@pytest.mark.parametrize(
    "change",
    [
        {"transition": np.eye(3)},
        {"transition": np.ones((2, 2, 2))},
        {"transition": [[1, np.nan], [0, 1]]},
        {"transition_covariance": [[1, 2], [2, 1]]},
        {"transition_covariance": [[1, 0.5], [0, 1]]},
        {"observation_covariance": -1},
        {"initial_mean": []},
        {"forcing": [1, 2, 3]},
    ],
)
def test_a_wrong_matrix_is_named(change):
    model = lf.LinearModel(
        transition=1,
        transition_covariance=1,
        observation=[1, 0],
        observation_covariance=1,
        initial_mean=[0, 0],
        initial_covariance=1,
    )
    with pytest.raises(lf.InputError, match=next(iter(change))):
        replace(model, **change).smooth(np.zeros(5))


HEAT = {
    "domain": {"x": [0, 2]},
    "fields": {
        "u": {
            "equation": "u_t = 3*u_xx + 5 + noise(0.1, length=0.5)",
            "initial": "x + noise(0.2, length=1)",
            "boundary": {"xmin": "u_n = 0", "xmax": "u = 2"},
        }
    },
    "method": {"cells": 8, "dt": 0.01, "scheme": "implicit-euler"},
}


def test_the_matrices_are_the_textbooks():
    found, h = lf.matrices(HEAT), 0.25
    # In the order of the nodes, and at one inside.
    to_nodes = found.fields["u"].toarray()
    mass, stiffness, noise = (
        to_nodes @ own @ to_nodes.T for own in (found.mass, found.stiffness, found.covariance)
    )
    assert mass[4, 2:7] == close(h / 6 * np.array([0, 1, 4, 1, 0]))
    assert stiffness[4, 2:7] == close(3 / h * np.array([0, -1, 2, -1, 0]))
    assert (to_nodes @ found.load)[4] == close(5 * h)
    assert not mass[8].any()
    x, inside = found.places["x"], slice(0, 7)
    kernel = 0.01 * np.exp(-((x[:, None] - x) ** 2) / 0.5)
    assert noise[inside, inside] == pytest.approx(
        (np.outer(mass.sum(axis=1), mass.sum(axis=1)) * kernel)[inside, inside], rel=1e-6
    )
    assert (found.mass.to_scipy().toarray() == found.mass.toarray()).all()


def test_the_matrices_in_the_smoother_give_what_fit_gives():
    readings = np.random.default_rng(0).normal(1.2, 0.05, 20)
    field = HEAT["fields"]["u"] | {"boundary": {"all": "u_n = 0"}}
    problem = HEAT | {"fields": {"u": field}}
    found = lf.matrices(problem)
    to_nodes = found.fields["u"].toarray()
    smoothed = found.linear_model(to_nodes[4], 0.05**2).smooth(readings)
    table = {"dt": 0.01, "observe": {"y": "u(x=1) + noise(0.05)"}}
    fitted = lf.fit(problem | {"data": {"log": table}}, {"log": {"y": readings}})
    assert smoothed.mean @ to_nodes.T == close(fitted["u_mean"])
    assert smoothed.log_likelihood == close(fitted.log_likelihood)


@pytest.mark.parametrize(
    ("equation", "message"), [("u_t = u_xx + u^2", "linear"), ("u_t = u_xx + noise()", "value")]
)
def test_matrices_need_a_linear_equation_of_numbers(equation, message):
    with pytest.raises(lf.InputError, match=message):
        lf.matrices(HEAT, set={"fields.u.equation": equation})
