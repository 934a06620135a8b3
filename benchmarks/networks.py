"""Repeated network fits on rice height, against building a new Keras model and calling `fit` for each.

Both get the same splits, inputs, layers, optimizer, batch size and epochs, under the standard settings. Times are
CPU seconds and include all compilation. Keras runs on one thread too, with the same random number generator.
"""

import os

import numpy as np
from harness import cpu_timed, shared, show

import gptools
from gptools._numerics.folds import draw_held_out
from gptools.models import RRBLUP, Network
from gptools.models.networks.backend import keras, numerics
from gptools.models.networks.estimators import STANDARD_SETTINGS, VALIDATION_SHARE

REPEATS, N_MARKERS = 10, 900


@numerics()
def plain_keras(twin, g, y, test):
    """Train as the fitted `twin` was trained, keeping the best epoch, and predict `test`."""
    keras.utils.set_random_seed(twin.random_state)
    x, target = twin.inputs(g.select(samples=y.index)), (y.to_numpy() - twin.target_centre_) / twin.target_scale_
    held = draw_held_out(len(y), VALIDATION_SHARE, seed=twin.random_state)
    model, epochs = keras.models.clone_model(twin.to_keras()), len(twin.history_)
    rate = keras.optimizers.schedules.InverseTimeDecay(twin.learning_rate, 1, twin.decay)
    model.compile(keras.optimizers.Adamax(rate), "mse")
    model.fit(
        x[~held],
        target[~held],
        validation_data=(x[held], target[held]),
        batch_size=twin.batch_size,
        epochs=epochs,
        callbacks=[keras.callbacks.EarlyStopping(patience=epochs, restore_best_weights=True)],
        verbose=0,
    )
    return model.predict(twin.inputs(test), verbose=0)[:, 0]


def compare(architecture, g, splits, test, truth):
    def ours():
        models = [Network(**STANDARD_SETTINGS[architecture], random_state=i).fit(g, y) for i, y in enumerate(splits)]
        return models, [model.predict(test) for model in models]

    seconds, (models, predictions) = cpu_timed(ours)
    peer_seconds, peer = cpu_timed(lambda: [plain_keras(m, g, y, test) for m, y in zip(models, splits, strict=True)])
    return {
        "network": architecture,
        "mean_epochs": np.mean([len(model.history_) for model in models]),
        "seconds": seconds,
        "keras_seconds": peer_seconds,
        "ratio": peer_seconds / seconds,
        "test_r": mean_r(predictions, truth),
        "keras_test_r": mean_r(peer, truth),
        "rrb_test_r": mean_r([RRBLUP().fit(g, y).predict(test) for y in splits], truth),
    }


def mean_r(predictions, truth):
    return np.mean([np.corrcoef(one, truth)[0, 1] for one in predictions])


def main():
    os.environ.update(GPTOOLS_CORES="1")
    g = gptools.read_genotypes(shared() / "data/rice/rice.bed")
    height = gptools.read_phenotypes(shared() / "data/rice/phenotypes.txt", "NSFTVID")["Plant height"].dropna()
    height = height[g.samples.intersection(height.index, sort=False)]
    in_test = draw_held_out(len(height), 0.2)
    y, truth = height[~in_test], height[in_test]
    g = g.select(markers=gptools.gwas.mlm(g, y).nsmallest(N_MARKERS, "p")["marker"])
    splits = [y[~draw_held_out(len(y), 0.2, seed=100 + repeat)] for repeat in range(REPEATS)]
    show([compare(name, g, splits, g.select(samples=truth.index), truth) for name in ("gmstool_dnn", "gmstool_cnn")])


if __name__ == "__main__":
    main()
