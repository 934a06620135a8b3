"""Keras on JAX, whatever the user's `keras.json` says. Notebooks import `keras` and `layers` from here."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from gptools._util.errors import InputError

# Keras reads these when it is imported, and JAX when it first computes. XLA cuts a convolution's sums to suit its
# pool of threads (PJRT_NPROC), so with a pool of one the results do not follow the machine.
os.environ.update(KERAS_BACKEND="jax", KERAS_NNX_ENABLED="false", PJRT_NPROC="1")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Several traits may share one GPU.

import jax
import keras
from keras import layers

__all__ = ["compiled", "keras", "layers", "numerics"]

if keras.config.backend() != "jax":
    raise InputError(
        f"Keras is already running on {keras.config.backend()}, and the networks need JAX. Restart Python, and "
        "import Keras with: from gptools.models.networks.backend import keras, layers"
    )
keras.config.set_floatx("float32")
keras.config.set_epsilon(1e-7)
keras.config.set_image_data_format("channels_last")
jax.config.update("jax_cpu_enable_async_dispatch", False)  # Each fit computes in its own thread, beside the others.

_CPU_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",  # It would cut the loops to suit this machine.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # With the next: hand no work to the pool,
    "xla_cpu_experimental_ynn_fusion_type": "",  # where fits would wait for each other.
    "xla_backend_optimization_level": 1,  # With the next two: as fast to run, and quicker to compile.
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_llvm_disable_expensive_passes": True,
}


@contextmanager
def numerics() -> Iterator[None]:
    """Random numbers from Philox, which compiles several times faster than JAX's default; full precision on a GPU."""
    with jax.default_prng_impl("philox4x32"), jax.default_matmul_precision("highest"):
        yield


def compiled(function: Callable[..., Any], *examples: Any, overwrite: tuple[int, ...] = ()) -> Callable[..., Any]:
    """`function`, compiled for arguments like `examples`. Nothing is traced later, so threads can share it.

    Its results may reuse the memory of the arguments at the positions `overwrite`.
    """
    with numerics():
        return jax.jit(function, donate_argnums=overwrite).lower(*examples).compile(_known_options())


@cache
def _known_options() -> dict[str, Any]:
    """XLA's options come and go with its releases."""
    nothing, known = jax.jit(lambda: ()).lower(), {}
    for name, value in _CPU_OPTIONS.items() if jax.default_backend() == "cpu" else ():
        with suppress(jax.errors.JaxRuntimeError):
            nothing.compile({name: value})
            known[name] = value
    return known
