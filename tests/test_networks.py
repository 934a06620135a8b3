import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

from gptools import simulate
from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map
from gptools.models import RRBLUP, Network, NetworkClassifier, load_model, networks, save_model
from gptools.models.networks import training as network_training
from gptools.models.networks.estimators import PAPER_SETTINGS, STANDARD_SETTINGS
from gptools.models.networks.layers import Design, keras_model, load_keras, starting_kernel
from gptools.models.networks.training import Samples, Schedule, epoch_batches, keras_loss, keras_optimizer, train

# Each new design or schedule is compiled, so the tests share as few as they can.
N_MARKERS = 300


@pytest.fixture(scope="module")
def population():
    return simulate.population(n_samples=400, n_markers=N_MARKERS)


@pytest.fixture(scope="module")
def g(population):
    return population.genotypes[np.random.default_rng(1).permutation(400)]


@pytest.fixture(scope="module")
def trait(g):
    return simulate.trait(g, h2=0.7)


@pytest.fixture(scope="module")
def y(trait):
    return trait.phenotype[:300]


def standard(architecture="gmstool_dnn", **changes):
    return Network(**STANDARD_SETTINGS[architecture] | changes)


@pytest.mark.parametrize("architecture", ["gmstool_dnn", "gmstool_cnn"])
def test_networks_learn_and_are_saved_whole(architecture, g, y, trait, tmp_path):
    model, new = standard(architecture).fit(g, y), g[300:]
    predictions, truth = model.predict(new), trait.phenotype[300:]
    assert np.corrcoef(predictions, truth)[0, 1] > 0.8 * np.corrcoef(RRBLUP().fit(g, y).predict(new), truth)[0, 1]
    save_model(model, tmp_path / "model")
    np.testing.assert_array_equal(load_model(tmp_path / "model").predict(new), predictions)
    np.testing.assert_allclose(model.predict(new[41:42]), predictions[41], atol=1e-5)
    in_keras = model.to_keras().predict(model.inputs(new), batch_size=100, verbose=0)[:, 0]
    np.testing.assert_allclose(model.target_centre_ + model.target_scale_ * in_keras, predictions, atol=1e-4)


def test_the_loop_takes_the_steps_of_keras_fit(monkeypatch):
    """Gill's unstrided CNN, with penalties, weights and decay. Dropout is off, as the two draw other masks."""
    keras, rng = load_keras(), np.random.default_rng(1)
    monkeypatch.setattr("gptools.models.networks.layers._Parts.dropout", lambda *_: keras.layers.Identity())
    design, schedule = Design("gill_cnn", 53, 0, 0.01, 0.02, 0.9, False), Schedule(0.001, 0.1, 16)
    samples = Samples(*(values.astype(np.float32) for values in (rng.normal(size=(160, 53)), *rng.random((2, 160)))))
    weights, history = train(design, schedule, samples, epochs=1, rng=np.random.default_rng(2))

    model, rng = keras_model(design), np.random.default_rng(2)
    for variable in model.trainable_variables:
        if variable.name == "kernel":
            variable.assign(starting_kernel(variable.shape, False, rng))
    rows = epoch_batches(160, 16, rng).ravel()
    model.compile(keras_optimizer(schedule), keras_loss(design))
    x, y, weight = (values[rows] for values in samples)
    fit = model.fit(x, y, sample_weight=weight, batch_size=16, shuffle=False, verbose=0)
    assert history["training_loss"][0] == pytest.approx(fit.history["loss"][0], rel=1e-4)
    for variable, ours in zip(model.trainable_variables + model.non_trainable_variables, weights, strict=True):
        if variable.name in ("kernel", "gamma", "moving_variance"):  # A bias before a normalisation moves by rounding.
            np.testing.assert_allclose(ours, variable.numpy(), atol=1e-4)


def test_dropout_drops_its_share_independently():
    load_keras()
    from gptools.models.networks.keras_layers import Dropout

    layer, ones = Dropout(0.2, seed=1), np.ones((200, 500), np.float32)
    first, second = (np.asarray(layer(ones, training=True)) for _ in range(2))
    assert first.mean() == pytest.approx(1, abs=0.01)
    for other in (second, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
        assert np.mean((first == 0) & (other == 0)) == pytest.approx(0.04, abs=0.003)


@pytest.mark.parametrize(
    ("architecture", "n_parameters"),
    [  # Worked out by hand for 240 inputs, layer by layer; a normalisation has four for each channel.
        ("gmstool_dnn", 241 * 256 + 257 * 128 + 129 * 64 + 65 * 32 + 4 * 32 + 33 * 16 + 17),
        ("gmstool_cnn", 15 * 32 + 321 * 16 + 129 * 8 + 4 * 8 + (5 * 8 + 1) * 64 + 65 * 32 + 33 * 16 + 4 * 16 + 17),
        ("gill_dnn", 241 * 200 + 201 * 100 + 101 * 64 + 65 * 32 + 33 * 16 + 4 * 16 + 17),
        ("gill_cnn", 15 * 12 + 121 * 10 + 81 * 8 + 4 * 8 + (105 * 8 + 1) * 48 + 49 * 32 + 33 * 16 + 4 * 16 + 17),
    ],
)
def test_the_papers_layers(architecture, n_parameters):
    paper = Network(**PAPER_SETTINGS[architecture])
    design = Design(architecture, 240, 0, paper.l1, paper.l2, paper.momentum, paper.strided)
    assert keras_model(design, for_loop=True).count_params() == n_parameters


def test_repeats_share_one_compiled_loop_and_threads_change_nothing(population, g, y, monkeypatch):
    def fit(n):
        return standard("gmstool_cnn", epochs=2, random_state=n).fit(g, y[:n], groups=population.family).predict(g)

    fit(100)
    compiled, sizes = network_training._trainer.cache_info().misses, [150, 222, 300, 299]
    in_turn = list(map(fit, sizes))
    monkeypatch.setenv("GPTOOLS_CORES", "3")
    np.testing.assert_array_equal(list(parallel_map(fit, sizes)), in_turn)
    assert network_training._trainer.cache_info().misses == compiled


def test_the_machines_cores_and_jaxs_cache_change_nothing(tmp_path):
    """A network large enough for XLA to spread its sums over a pool, which PJRT_NPROC sizes."""
    script = (
        "import numpy as np; from gptools.models import Network;"
        "x = np.random.default_rng(1).integers(3, size=(64, 3000));"
        "print(Network('gill_cnn', epochs=2).fit(x, x[:, 0]).predict(x).tolist())"
    )
    environment = os.environ | {"PJRT_NPROC": str(os.cpu_count() + 14), "JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
    elsewhere = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, check=True)
    x = np.random.default_rng(1).integers(3, size=(64, 3000))
    assert json.loads(elsewhere.stdout) == Network("gill_cnn", epochs=2).fit(x, x[:, 0]).predict(x).tolist()


def test_early_stopping_keeps_the_best_epoch_and_its_samples_stay_unseen(population, g, y, monkeypatch):
    calls = {}

    def spy(name):
        function = getattr(networks, name)
        monkeypatch.setattr(
            networks.estimators, name, lambda *a, **k: calls.setdefault(name, (a, k, function(*a, **k)))[2]
        )

    for name in ("draw_held_out", "screen_markers", "train"):
        spy(name)
    model = standard(epochs=200, patience=3).fit(g, y, groups=population.family)
    held, families = calls["draw_held_out"][2], population.family[y.index]
    assert set(families[held]).isdisjoint(families[~held])
    assert calls["screen_markers"][0][0].genotypes.samples.equals(g.samples[:300][~held])
    losses = model.history_.set_index("epoch")["validation_loss"]
    assert losses.idxmin() == len(losses) - 3
    penalty = model.l2 * (np.square(model.weights_[0]).sum() + 2 / 3 * np.square(model.weights_[2]).sum())
    error = np.mean(np.square(model.predict(g[:300][held]) - y[held])) / model.target_scale_**2
    assert error + penalty == pytest.approx(losses.min(), rel=1e-4)


def test_the_order_of_the_markers_and_the_unit_of_the_trait_do_not_matter(g, y):
    shuffled = g.take(markers=np.random.default_rng(1).permutation(N_MARKERS))
    model = standard("gmstool_cnn", epochs=2).fit(shuffled, y * 1024)
    assert shuffled.markers.index[model.seen_].equals(g.markers.index)
    np.testing.assert_allclose(
        model.predict(g) / 1024, standard("gmstool_cnn", epochs=2).fit(g, y).predict(g), atol=1e-3
    )


def test_weights_count(g, y, trait):
    wrong = np.arange(300) % 2 == 0
    model = standard().fit(g, y.mask(wrong, -y), np.where(wrong, 1e-4, 1))
    assert np.corrcoef(model.predict(g[300:]), trait.genetic_value[300:])[0, 1] > 0.5


def test_classes_from_a_handful_of_one_hot_markers(g, tmp_path):
    few = g.take(markers=np.argsort(np.abs(g.means - 1))[:3])
    colour = pd.Series(
        np.array(["white", "pink", "red"])[few.to_numpy()[:, :2].sum(axis=1).astype(int) // 2], g.samples
    )
    model = NetworkClassifier(**PAPER_SETTINGS["gill_cnn"] | {"epochs": 20, "batches": 10, "momentum": 0.8})
    save_model(model.fit(few, colour[:300]), tmp_path / "model")
    assert (load_model(tmp_path / "model").predict(few[300:]) == colour[300:]).all()
    assert model.history_["validation_loss"].isna().all()


@pytest.mark.parametrize("kind", [Network, NetworkClassifier])
def test_estimator_checks(kind, monkeypatch):
    """The checks use a dozen widths. Zeros bring them all to one, which spares a compilation for each."""
    scaled, design = kind._scaled, kind._design
    monkeypatch.setattr(kind, "_scaled", lambda self, x: np.pad(scaled(self, x), ((0, 0), (0, N_MARKERS - len(x)))))
    monkeypatch.setattr(kind, "_design", lambda self: Design(**vars(design(self)) | {"n_inputs": N_MARKERS}))
    reason = "a weight scales a sample's loss; repeating the sample also changes the batches and the held-out set"
    failing = {"check_sample_weight_equivalence_on_dense_data": reason}
    model = kind(**STANDARD_SETTINGS["gmstool_dnn"] | {"epochs": 5})
    check_estimator(model, expected_failed_checks=failing, on_skip=None)


@pytest.mark.parametrize("setting", [{"architecture": "rnn"}, {"epochs": 0}, {"batch_size": 1}, {"l1": -1}])
def test_bad_settings_are_named(g, y, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Network(**setting).fit(g, y)


def test_an_overflowing_loss_is_an_error(g, y):
    with pytest.raises(InputError, match="Standardise"):
        standard(standardise=False).fit(g, y * 1e30)
