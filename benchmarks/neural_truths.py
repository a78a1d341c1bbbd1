"""Independent solutions of the neural engine's test problems, by classical methods."""

import functools

import numpy as np
from arrays import Array
from scipy.integrate import cumulative_trapezoid
from scipy.stats import norm

TIMES = np.linspace(0, 1, 21)


def seepage(x: Array) -> tuple[Array, Array]:
    """The pressure and van Genuchten's conductivity, where -K u_x = 1 and u(10) = -10."""
    u, m = np.linspace(-10, -1, 10_000), 1 - 1 / 1.885
    saturation = (1 + (-u / 10) ** 1.885) ** -m
    k = 10 * np.sqrt(saturation) * (1 - (1 - saturation ** (1 / m)) ** m) ** 2
    distance = cumulative_trapezoid(k, u, initial=0)
    return np.interp(10 - x, distance, u), np.interp(10 - x, distance, k)


def burgers_start(x: Array, eps: Array) -> Array:
    delta = eps * np.exp(-3 * np.abs(x))
    return delta - np.sin(np.pi * (x + 2 * delta))


def burgers(eps: Array, times: Array, cells: int) -> tuple[Array, Array]:
    """The nodes, and u by eps, time and node: central differences and Heun's method."""
    x, viscosity = np.linspace(-1, 1, cells + 1), 0.01 / np.pi
    u, dx = burgers_start(x, eps[:, None]), 2 / cells
    u[:, [0, -1]] = 0

    def rate(u: Array) -> Array:
        flux = (u[:, 1:] ** 2 + u[:, :-1] ** 2) / 4 - viscosity * np.diff(u) / dx
        return np.pad(-np.diff(flux) / dx, ((0, 0), (1, 1)))

    states = []
    for span in np.diff(times, prepend=0):
        steps = int(np.ceil(span / (0.45 * dx**2 / viscosity)))
        for _ in range(steps):
            guess = u + span / steps * rate(u)
            u = (u + guess + span / steps * rate(guess)) / 2
        states.append(u)
    return x, np.stack(states, 1)


@functools.cache
def burgers_draws(count: int, stride: int) -> tuple[Array, Array]:
    """Stratified Monte Carlo: a solution for each of so many equally likely values of eps."""
    eps = 0.1 * norm.ppf((np.arange(count) + 0.5) / count)
    parts = [burgers(part, TIMES, 400 * stride) for part in np.array_split(eps, count // 10)]
    return parts[0][0][::stride], np.concatenate([u[:, :, ::stride] for _, u in parts])


def wall(x: Array, count: int, seed: int) -> Array:
    """Draws of T, where (k T')' = -1 and T = 0 at both ends, by quadrature."""
    m, (a, b) = np.arange(1, 13)[:, None], np.random.default_rng(seed).normal(size=(2, count, 12))
    resistance = np.exp(-0.25 * (a @ (np.sin(np.pi * m * x) / m) + b @ (np.cos(np.pi * m * x) / m)))
    first, second = (cumulative_trapezoid(resistance * w, x, initial=0) for w in (1, x))
    return first * second[:, -1:] / first[:, -1:] - second


def bayesian_network(x: Array, y: Array, places: Array, count: int, seed: int) -> dict[str, Array]:
    """Draws by NumPyro's NUTS of the two precisions, and of the network at the places."""
    import jax
    import numpyro
    from numpyro import distributions, infer

    def model() -> None:
        weights, noise = (
            numpyro.sample(name, distributions.Gamma(5, 5)) for name in ("lambda", "gamma")
        )
        unit = numpyro.sample("unit", distributions.Normal(0, 1).expand([37])) / weights**0.5

        def g(x: Array) -> Array:
            return jax.numpy.tanh(x[:, None] * unit[:12] + unit[12:24]) @ unit[24:36] + unit[36]

        numpyro.deterministic("g", g(places))
        numpyro.sample("y", distributions.Normal(g(x), noise**-0.5), obs=y)

    kernel = infer.NUTS(model, target_accept_prob=0.9)
    sampler = infer.MCMC(kernel, num_warmup=count // 3, num_samples=count, progress_bar=False)
    sampler.run(jax.random.key(seed))
    return {name: np.asarray(draws) for name, draws in sampler.get_samples().items()}
