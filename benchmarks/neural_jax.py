"""The baseline: the adversarial recipe on Burgers' equation in JAX.

Prints the milliseconds of one round: a step of the discriminator and five of the generator.
"""

import argparse
import itertools
import json
import time
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

READINGS, VISCOSITY, ENTROPY_WEIGHT, RATE = 150, 0.01 / jnp.pi, 1.5, 1e-4
Layers = list[tuple[Array, Array]]


def glorot(key: Array, hidden_layers: int) -> Layers:
    shapes = list(itertools.pairwise([3, *[50] * hidden_layers, 1]))
    draws = map(jax.nn.initializers.glorot_normal(), jax.random.split(key, len(shapes)), shapes)
    return [(matrix, jnp.zeros(matrix.shape[1])) for matrix in draws]


def perceptron(layers: Layers, *columns: Array) -> Array:
    values = jnp.column_stack(columns)
    for index, (matrix, biases) in enumerate(layers):
        values = (jnp.tanh(values) if index else values) @ matrix + biases
    return values[:, 0]


def burgers(generator: Layers, x: Array, t: Array, z: Array) -> Array:
    u, ones = partial(perceptron, generator), jnp.ones_like(x)

    def with_slope(x: Array) -> Any:
        return jax.jvp(lambda x: u(x, t, z), [x], [ones])

    (value, u_x), (_, u_xx) = jax.jvp(with_slope, [x], [ones])
    _, u_t = jax.jvp(lambda t: u(x, t, z), [t], [ones])
    return jnp.asarray(u_t + value * u_x - VISCOSITY * u_xx)


def adam(state: Any, gradient: Any) -> Any:
    weights, means, squares, step = state
    means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradient)
    squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradient)
    rate = RATE * jnp.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    weights = jax.tree.map(lambda w, m, v: w - rate * m / (v**0.5 + 1e-8), weights, means, squares)
    return weights, means, squares, step + 1


def untrained(weights: Any) -> Any:
    zeros = jax.tree.map(jnp.zeros_like, weights)
    return weights, zeros, zeros, jnp.ones(())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=20)
    arguments = parser.parse_args()
    keys = jax.random.split(jax.random.key(0), 5)
    x, t, readings = jax.random.uniform(keys[0], (3, READINGS))
    inside = jax.random.uniform(keys[1], (2, arguments.points))

    @jax.jit
    def play(makers: Any, judge: Any, number: int) -> Any:
        latents = jax.random.normal(jax.random.key(number), (READINGS + arguments.points,))
        z, z_inside = latents[:READINGS], latents[READINGS:]

        def judge_loss(discriminator: Layers) -> Array:
            made = perceptron(discriminator, perceptron(makers[0][0], x, t, z), x, t)
            read = perceptron(discriminator, readings, x, t)
            return (jax.nn.softplus(-made) + jax.nn.softplus(read)).mean()

        def makers_loss(networks: tuple[Layers, Layers]) -> Array:
            generator, encoder = networks
            made = perceptron(generator, x, t, z)
            recovery = (ENTROPY_WEIGHT - 1) * (perceptron(encoder, made, x, t) - z) ** 2
            physics = burgers(generator, inside[0], inside[1], z_inside) ** 2
            return (perceptron(judge[0], made, x, t) + recovery).mean() + physics.mean()

        judge = adam(judge, jax.grad(judge_loss)(judge[0]))
        for _ in range(5):
            makers = adam(makers, jax.grad(makers_loss)(makers[0]))
        return makers, judge

    state = untrained((glorot(keys[2], 4), glorot(keys[3], 4))), untrained(glorot(keys[4], 3))
    # The first rounds compile it. In the baseline's favour, the others do not wait for each other.
    for rounds in (2, arguments.rounds):
        began = time.perf_counter()
        for number in range(rounds):
            state = play(*state, number)
        jax.block_until_ready(state)
    milliseconds = 1e3 * (time.perf_counter() - began) / arguments.rounds
    device = jax.devices()[0]
    where = {"device": device.device_kind, "platform": device.platform}
    print(json.dumps({"ms_per_iteration": milliseconds, **where}))


if __name__ == "__main__":
    main()
