"""The networks of GMStool (Jeong, Kim and Kim 2020) and of Gill et al. (2022)."""

from dataclasses import dataclass

from gptools.models.networks.backend import keras, layers

SHORTEST_SEQUENCE = 48


@dataclass(frozen=True)
class Published:
    """The function that `name` stands for, with the arguments of `Network` that change its layers."""

    name: str
    l1: float
    l2: float
    momentum: float
    strided: bool

    def __call__(self, n_markers: int) -> keras.Model:
        if self.name.endswith("cnn") and n_markers < SHORTEST_SEQUENCE:
            raise ValueError(f"The convolutions need {SHORTEST_SEQUENCE} inputs.")
        return getattr(self, self.name)(n_markers)

    def gmstool_dnn(self, n_markers: int) -> keras.Model:
        start = {"kernel_initializer": "orthogonal"}
        return keras.Sequential([
            keras.Input((n_markers,)),
            layers.Dense(256, "relu", kernel_regularizer=self._penalty(), **start), layers.Dropout(0.03),
            layers.Dense(128, "relu", kernel_regularizer=self._penalty(2 / 3), **start), layers.Dropout(0.02),
            layers.Dense(64, "relu", **start), layers.Dropout(0.01),
            layers.Dense(32, "relu", **start), layers.BatchNormalization(momentum=self.momentum),
            layers.Dense(16, **start), layers.Dense(1, **start),
        ])  # fmt: skip

    def gmstool_cnn(self, n_markers: int) -> keras.Model:
        start = {"kernel_initializer": "orthogonal"}
        steps = (4, 3, 2) if self.strided else (1, 1, 1)
        return keras.Sequential([
            keras.Input((n_markers, 1)),
            layers.Conv1D(32, 14, steps[0], "same", activation="relu", kernel_regularizer=self._penalty(), **start),
            layers.Dropout(0.2),
            layers.Conv1D(16, 10, steps[1], "same", **start), layers.Dropout(0.1),
            layers.Conv1D(8, 8, steps[2], "same", **start),
            layers.MaxPooling1D(2), layers.BatchNormalization(momentum=self.momentum), layers.Flatten(),
            layers.Dense(64, **start), layers.Dense(32, **start), layers.Dense(16, **start),
            layers.BatchNormalization(momentum=self.momentum), layers.Dense(1, **start),
        ])  # fmt: skip

    def gill_dnn(self, n_markers: int) -> keras.Model:
        return keras.Sequential([
            keras.Input((n_markers,)),
            layers.Dense(200, "relu", kernel_regularizer=self._penalty()), layers.Dropout(0.03),
            layers.Dense(100, "relu"), layers.Dropout(0.02),
            layers.Dense(64, "relu"), layers.Dropout(0.01),
            layers.Dense(32, "relu"), layers.Dense(16, "relu"),
            layers.BatchNormalization(momentum=self.momentum), layers.Dense(1),
        ])  # fmt: skip

    def gill_cnn(self, n_markers: int) -> keras.Model:
        steps, padding = ((4, 3, 2), "same") if self.strided else ((1, 1, 1), "valid")
        return keras.Sequential([
            keras.Input((n_markers, 1)),
            layers.Conv1D(12, 14, steps[0], padding, activation="relu", kernel_regularizer=self._penalty()),
            layers.Dropout(0.2),
            layers.Conv1D(10, 10, steps[1], padding, activation="relu"), layers.Dropout(0.1),
            layers.Conv1D(8, 8, steps[2], padding, activation="relu"),
            layers.MaxPooling1D(2), layers.BatchNormalization(momentum=self.momentum), layers.Flatten(),
            layers.Dense(48, "relu"), layers.Dense(32, "relu"), layers.Dense(16, "relu"),
            layers.BatchNormalization(momentum=self.momentum), layers.Dense(1),
        ])  # fmt: skip

    def _penalty(self, share: float = 1) -> keras.Regularizer | None:
        return keras.regularizers.L1L2(share * self.l1, share * self.l2) if self.l1 or self.l2 else None
