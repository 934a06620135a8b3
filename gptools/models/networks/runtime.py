"""Compile a JAX function once, and run it from any thread on one core, or on the GPU.

XLA cuts its sums to suit the size of its thread pool, so results on its usual CPU client follow the machine's
cores. Here each running fit borrows a client with a pool of one, and the cores serve whole fits instead.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

_POOL_SIZE_VARIABLE = "PJRT_NPROC"
_CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,  # As fast to run as the default, and a third quicker to compile.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",  # It would cut the loops to suit this machine.
    "xla_cpu_use_fusion_emitters": False,  # These three take off another third.
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_llvm_disable_expensive_passes": True,
}

_lock = threading.Lock()
_idle_devices: list[Any] = []


class Compiled:
    """A function compiled for arguments like `examples`. Nothing is traced later, so threads can share it."""

    def __init__(self, function: Callable[..., Any], *examples: Any) -> None:
        import jax
        from jax.experimental.serialize_executable import serialize

        with jax.default_matmul_precision("highest"):  # A GPU would otherwise round its products to 10 bits.
            self._traced = jax.jit(function).trace(*examples)
        self._loaded: dict[Any, Callable[..., Any]] = {}
        # Code that comes from JAX's cache on disk cannot be serialised again; there each client loads it itself.
        copied = jax.default_backend() == "cpu" and not jax.config.values["jax_compilation_cache_dir"]
        self._code = serialize(self._traced.lower().compile(_cpu_options())) if copied else None

    def on(self, device: Any) -> Callable[..., Any]:
        """The function as it runs on a device from `borrowed_device`."""
        client = device and device.client
        if client not in self._loaded:
            with _lock:
                self._loaded[client] = self._loaded.get(client) or self._load(device)
        return self._loaded[client]

    def _load(self, device: Any) -> Callable[..., Any]:
        import jax
        from jax.experimental.serialize_executable import deserialize_and_load

        if self._code:
            code, inputs, outputs = self._code
            return deserialize_and_load(code, inputs, outputs, backend=device.client, execution_devices=[device])
        with jax.default_device(device):
            return self._traced.lower().compile(device and _cpu_options())


@cache
def _cpu_options() -> dict[str, Any]:
    """Those that this XLA knows. Its options come and go with its releases."""
    import jax

    nothing, known = jax.jit(lambda: ()).lower(), {}
    for name, value in _CPU_OPTIONS.items():
        with suppress(jax.errors.JaxRuntimeError):
            nothing.compile({name: value})
            known[name] = value
    return known


@contextmanager
def borrowed_device() -> Iterator[Any]:
    """A one-thread CPU device that nobody else is using; None, which is JAX's default device, where there is a GPU."""
    import jax

    if jax.default_backend() != "cpu":
        yield None
        return
    with _lock:
        device = _idle_devices.pop() if _idle_devices else _one_thread_device()
    try:
        yield device
    finally:
        _idle_devices.append(device)


def _one_thread_device() -> Any:
    from jaxlib.xla_client import make_cpu_client

    before = os.environ.get(_POOL_SIZE_VARIABLE)
    os.environ[_POOL_SIZE_VARIABLE] = "1"  # The only way that XLA offers.
    try:
        client: Any = make_cpu_client(asynchronous=False, num_devices=1)
        return client.devices()[0]
    finally:
        del os.environ[_POOL_SIZE_VARIABLE]
        os.environ.update({_POOL_SIZE_VARIABLE: before} if before else {})
