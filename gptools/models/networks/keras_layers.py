"""Two Keras layers, computed in ways that XLA runs much faster on a CPU."""

import math
from typing import TYPE_CHECKING, Any

import jax
from jax import numpy as jnp

from gptools.models.networks.layers import load_keras

if TYPE_CHECKING:
    import keras
else:
    keras = load_keras()  # A plain import would look for TensorFlow.

_computed = jax.lax.optimization_barrier  # XLA may not merge what makes a value with what uses it.


class Conv1D(keras.layers.Conv1D):
    """The same convolution, as products of the input's windows with the kernel. A GPU keeps Keras's own."""

    def call(self, inputs: Any) -> Any:
        if jax.default_backend() != "cpu":
            return super().call(inputs)
        (size, channels, filters), (stride,), (batch, length, _) = self.kernel.shape, self.strides, inputs.shape
        n_outputs = self.compute_output_shape(inputs.shape)[1]
        # A window serves `group` outputs, and is a few consecutive rows of `step` positions each.
        group = max(1, 4 // stride)
        step, n_windows = group * stride, -(-n_outputs // group)
        taps = -(-(size + step - stride) // step)
        before = max(0, (n_outputs - 1) * stride + size - length) // 2
        padded = jnp.pad(inputs, ((0, 0), (before, (taps + 1) * step), (0, 0)))
        rows = padded[:, : (n_windows + taps - 1) * step].reshape(batch, -1, step * channels)
        windows = jnp.concatenate([rows[:, tap : tap + n_windows] for tap in range(taps)], axis=2)
        shifted = [
            jnp.pad(self.kernel.value, ((offset, taps * step - size - offset), (0, 0), (0, 0)))
            for offset in range(0, step, stride)
        ]
        kernel = jnp.concatenate(shifted, axis=2).reshape(taps * step * channels, -1)
        outputs = _product(windows.reshape(-1, len(kernel)), kernel).reshape(batch, -1, filters)
        return self.activation(outputs[:, :n_outputs] + self.bias.value)


@jax.custom_vjp
def _product(tall: Any, small: Any) -> Any:
    return tall @ small


def _product_gradients(factors: tuple[Any, Any], gradient: Any) -> tuple[Any, Any]:
    tall, small = factors
    # Left to fold the transposition into the product, XLA takes a slower routine for it.
    return gradient @ small.T, _computed(_computed(gradient.T) @ tall).T


_product.defvjp(lambda tall, small: (tall @ small, (tall, small)), _product_gradients)


class Dropout(keras.layers.Dropout):
    """Dropout whose mask comes from MurmurHash3's finaliser, which costs a fraction of JAX's own generator."""

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not training:
            return inputs
        stream, count = self.seed_generator.next()
        position = jnp.arange(math.prod(inputs.shape), dtype=jnp.uint32).reshape(inputs.shape)
        bits = _mix(position * jnp.uint32(0x9E3779B9) + _mix(stream ^ _mix(count)))
        return inputs * jnp.where(bits >= jnp.uint32(self.rate * 2**32), 1 / (1 - self.rate), 0)


def _mix(bits: Any) -> Any:
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
