"""Keras configs as plain JSON. Only what is listed here may be named in one, so opening one runs no foreign code."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from gptools._util.errors import InputError

if TYPE_CHECKING:
    import keras

_ALLOWED = {
    None: "__tuple__ __slice__ __ellipsis__ __numpy__ __keras_tensor__",
    "keras": "Sequential DTypePolicy",
    "keras.src.models.functional": "Functional",
    "keras.layers": """
        InputLayer Dense EinsumDense Embedding Identity Masking Rescaling ActivityRegularization
        Activation ELU LeakyReLU PReLU ReLU Softmax
        Conv1D Conv2D Conv1DTranspose Conv2DTranspose DepthwiseConv1D DepthwiseConv2D SeparableConv1D SeparableConv2D
        AveragePooling1D AveragePooling2D GlobalAveragePooling1D GlobalAveragePooling2D
        MaxPooling1D MaxPooling2D GlobalMaxPooling1D GlobalMaxPooling2D
        AdaptiveAveragePooling1D AdaptiveAveragePooling2D AdaptiveMaxPooling1D AdaptiveMaxPooling2D
        Dropout AlphaDropout GaussianDropout GaussianNoise SpatialDropout1D SpatialDropout2D
        BatchNormalization GroupNormalization LayerNormalization Normalization RMSNormalization
        SpectralNormalization UnitNormalization
        RNN SimpleRNN SimpleRNNCell GRU GRUCell LSTM LSTMCell ConvLSTM1D StackedRNNCells Bidirectional TimeDistributed
        Attention AdditiveAttention GroupQueryAttention GroupedQueryAttention MultiHeadAttention
        Add Average Concatenate Dot Maximum Minimum Multiply Subtract
        Flatten Permute RepeatVector Reshape Cropping1D Cropping2D UpSampling1D UpSampling2D ZeroPadding1D ZeroPadding2D
    """,
    "keras.src.ops.numpy": """
        Absolute Add Concatenate Divide Exp ExpandDims GetItem Log Matmul Max Mean Min Multiply Negative Power
        Reshape Sqrt Square Squeeze Stack Subtract Sum Tanh Transpose TrueDivide
    """,
    "keras.src.ops.nn": "Elu Gelu LeakyRelu Relu Selu Sigmoid Silu Softmax Softplus",
    "keras.initializers": """
        Constant Ones Zeros Identity IdentityInitializer Orthogonal RandomNormal RandomUniform TruncatedNormal
        GlorotNormal GlorotUniform HeNormal HeUniform LecunNormal LecunUniform VarianceScaling
    """,
    "keras.regularizers": "L1 L2 L1L2 OrthogonalRegularizer",
    "keras.constraints": "MaxNorm MinMaxNorm NonNeg UnitNorm",
    "keras.optimizers": "Adadelta Adafactor Adagrad Adam AdamW Adamax Ftrl Lamb Lion Muon Nadam RMSprop SGD",
    "keras.optimizers.schedules": """
        CosineDecay CosineDecayRestarts ExponentialDecay InverseTimeDecay PiecewiseConstantDecay PolynomialDecay
    """,
}
_NAMES = [(module, name) for module, names in _ALLOWED.items() for name in names.split()]
_PER_MARKER = "times_n_markers"
PROBE_SIZES = (2520, 5040)
"""Numbers of markers with many divisors, at which a function is tried."""


def check_config(config: Any) -> None:
    """Raise InputError if the config names anything but Keras's own parts. Keras looks up a bare string safely."""
    if isinstance(config, dict):
        module, name = config.get("module"), config.get("class_name")
        listed = (module, name) in _NAMES and config.get("registered_name") in (None, name)
        if config.keys() & {"module", "class_name", "registered_name"} and not listed:
            raise InputError(
                f'The network uses "{name}" from "{module or "outside Keras"}", which a saved model may not name, as '
                "it could run code. Use Keras's built-in layers, initialisers, regularisers and activations."
            )
        if config.get("compile_config"):
            raise InputError("A saved network may not hold a compiled model.")
        if name == "Normalization" and config["config"].get("mean") is None:
            raise InputError("A Normalization layer can be saved only if it is given its mean and variance.")
        config = list(config.values())
    for item in config if isinstance(config, list | tuple) else ():
        check_config(item)


def to_config(value: Any) -> dict[str, Any]:
    """A Keras model or optimizer as checked JSON values, without the shapes that Keras works out again."""
    from gptools.models.networks.backend import keras

    def trimmed(entry: dict[str, Any]) -> dict[str, Any]:
        if "keras_history" in entry:
            return entry | {"shape": []}
        return {key: item for key, item in entry.items() if key not in ("build_config", "compile_config")}

    try:
        whole = keras.saving.serialize_keras_object(value)
        config = json.loads(json.dumps(whole), object_hook=trimmed)
    except (NotImplementedError, TypeError, ValueError) as error:
        raise InputError(f"Keras cannot describe a custom part of the network: {error}") from error
    check_config(config)
    return config


def from_config(config: dict[str, Any]) -> Any:
    """The Keras model or optimizer that a config describes."""
    from gptools.models.networks.backend import keras

    check_config(config)
    value = keras.saving.deserialize_keras_object(config, safe_mode=True)
    if isinstance(value, keras.Sequential):
        value.build(tuple(config["config"]["layers"][0]["config"]["batch_shape"]))
    return value


@dataclass(frozen=True, repr=False)
class SavedLayers:
    """Stands in for a Keras function. Equal layers compare equal, whatever the function was called."""

    template: str
    """The config as JSON text. A size that follows the markers is {"times_n_markers": [numerator, denominator]}."""
    fewest: int = 0
    """The fewest markers that the function took."""
    only: int | None = None
    """The one number of markers for which the template holds, if it does not hold for all."""

    @classmethod
    def of(cls, config_at: Callable[[int], dict[str, Any]], n_markers: int, *, fewest: int = 0) -> SavedLayers:
        """Learn how a function's config follows the number of markers, by trying other numbers."""
        config = config_at(n_markers)
        try:
            template = _template([config, *map(config_at, PROBE_SIZES)], [n_markers, *PROBE_SIZES])
        except Exception:  # Whatever the function does with other numbers, it has worked with this one.
            return cls(json.dumps(config), only=n_markers)
        return cls(json.dumps(template), fewest)

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> SavedLayers:
        check_config(saved["keras"])
        return cls(json.dumps(saved["keras"]), saved["fewest"], saved["only"])

    def saved(self) -> dict[str, Any]:
        return {"keras": json.loads(self.template), "fewest": self.fewest, "only": self.only}

    def __call__(self, n_markers: int) -> keras.Model:
        if n_markers < self.fewest or self.only not in (None, n_markers):
            raise ValueError(
                f"It was saved for {self.only or self.fewest} inputs, and its layers depend on their number in a way "
                "that cannot be saved. Let each size be fixed, n_markers, or a share such as n_markers // 4."
            )

        def sized(entry: dict[str, Any]) -> Any:
            return int(n_markers * Fraction(*entry[_PER_MARKER])) if _PER_MARKER in entry else entry

        return from_config(json.loads(self.template, object_hook=sized))

    def __repr__(self) -> str:
        return "SavedLayers(...)"


def _template(configs: list[Any], sizes: list[int]) -> Any:
    """One config for all `sizes`. It raises an error unless every difference is in proportion to the size."""
    last = configs[-1]
    if all(config == last for config in configs):
        return last
    if isinstance(last, dict) and all(config.keys() == last.keys() for config in configs):
        return {key: _template([config[key] for config in configs], sizes) for key in last}
    if isinstance(last, list):
        return [_template(list(items), sizes) for items in zip(*configs, strict=True)]
    share = Fraction(last, sizes[-1])
    if configs != [int(size * share) for size in sizes]:
        raise ValueError("A size is not in proportion to the markers.")
    return {_PER_MARKER: [share.numerator, share.denominator]}
