"""Whole programs. Each entry of PROGRAMS gives a JAX function and its arguments."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Program = tuple[Callable[..., Any], list[Any]]


def noise(*shapes: tuple[int, ...]) -> list[Any]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def cross_entropy() -> Program:
    def loss(logits: Array, labels: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    return jax.value_and_grad(loss), [*noise((1024, 2000)), np.arange(1024, dtype=np.int32)]


def gated_block() -> Program:
    def block(x: Array, gate: Array, up: Array, down: Array) -> Array:
        normed = x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) / 16
        return x + (jax.nn.silu(normed @ gate) * (normed @ up)) @ down

    return block, noise((256, 256), (256, 768), (256, 768), (768, 256))


def gaussian_kernel() -> Program:
    def smooth(x: Array, y: Array, weights: Array) -> Array:
        return jnp.exp(-((x[:, None] - y[None]) ** 2).sum(-1)) @ weights

    return smooth, noise((2000, 4), (1500, 4), (1500,))


def recurrence() -> Program:
    def run(weights: Array, inputs: Array) -> Array:
        def step(state: Array, x: Array) -> tuple[Array, Array]:
            state = jnp.tanh(weights @ state / 16 + x)
            return state, state

        return jax.lax.scan(step, jnp.zeros_like(inputs[0]), inputs)[1]

    return run, noise((64, 64), (2000, 64))


PROGRAMS = [cross_entropy, gated_block, gaussian_kernel, recurrence]
