import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.utils.estimator_checks import check_estimator

from gptools import models, simulate
from gptools._util.errors import InputError
from gptools._util.parallel import parallel_map
from gptools.models import RRBLUP, Network, NetworkClassifier, load_model, networks, save_model
from gptools.models.networks import training as network_training
from gptools.models.networks.backend import keras, layers
from gptools.models.networks.building import Design, described, saved_layers
from gptools.models.networks.estimators import PAPER_SETTINGS, STANDARD_SETTINGS
from gptools.models.networks.papers import Published
from gptools.models.networks.training import Batch, Schedule, epoch_batches, train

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


def published(settings):
    model = Network(**settings)
    return Published(model.architecture, model.l1, model.l2, model.momentum, model.strided)


def sequential(*makers, shape=lambda n: (n,)):
    return lambda n: keras.Sequential([keras.Input(shape(n)), *(make(n) for make in makers)])


def small_cnn(n):
    return keras.Sequential(
        [
            keras.Input((n,)),
            layers.Reshape((n, 1)),
            layers.Conv1D(3, 24, activation="relu", kernel_initializer="he_normal"),
            layers.Dropout(0.1),
            layers.MaxPooling1D(2),
            layers.Flatten(),
            layers.Dense(n // 10, "relu"),
        ]
    )


def recurrent_with_attention(n):
    markers = keras.Input((n, 3))
    hidden = layers.Bidirectional(layers.GRU(2, return_sequences=True, dropout=0.1))(markers)
    hidden = layers.LayerNormalization()(hidden + layers.MultiHeadAttention(1, 2)(hidden, hidden))
    return keras.Model(markers, layers.Dense(1, "sigmoid")(layers.Flatten()(hidden[:, ::2])))


def reopened(model):
    return type(model).from_saved_settings(json.loads(json.dumps(model.saved_settings())))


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


def test_the_loop_takes_the_steps_of_keras_fit():
    """With penalties, a constraint, weights and decay."""
    function = sequential(
        lambda n: layers.Conv1D(4, 5, activation="relu", kernel_regularizer=keras.regularizers.L1L2(0.01, 0.02)),
        lambda n: layers.Flatten(),
        lambda n: layers.Dense(8, "tanh", activity_regularizer="l2", kernel_constraint=keras.constraints.MaxNorm(1)),
        lambda n: layers.BatchNormalization(momentum=0.9),
        shape=lambda n: (n, 1),
    )
    design, rng = Design.of(function, 53, 1, 1), np.random.default_rng(1)
    start, optimizer = design.start(1, 1.0), Network(learning_rate=0.001, decay=0.1)._optimizer_config()
    samples = Batch(*(values.astype(np.float32) for values in (rng.normal(size=(160, 53)), *rng.random((2, 160)))))
    schedule = Schedule(optimizer, False, 16)
    weights, history = train(design.frozen(), schedule, start, samples, epochs=1, rng=np.random.default_rng(2))

    model = networks.building.with_weights(design, [*start[0], *start[1]])
    rows = epoch_batches(160, 16, np.random.default_rng(2)).ravel()
    model.compile(keras.optimizers.Adamax(keras.optimizers.schedules.InverseTimeDecay(0.001, 1, 0.1)), "mse")
    x, y, weight = (values[rows] for values in samples)
    fit = model.fit(x, y, sample_weight=weight, batch_size=16, shuffle=False, verbose=0)
    assert history["training_loss"][0] == pytest.approx(fit.history["loss"][0], rel=1e-4)
    for variable, ours in zip(model.trainable_variables + model.non_trainable_variables, weights, strict=True):
        if variable.name in ("kernel", "gamma", "moving_variance"):  # A bias before a normalisation moves by rounding.
            np.testing.assert_allclose(ours, variable.numpy(), atol=1e-4)


def test_a_function_is_saved_and_fitted_again_on_other_markers(g, y, tmp_path):
    model = Network(small_cnn, epochs=2, optimizer=keras.optimizers.Adam(0.01))
    assert model.unsavable_reason() is None
    save_model(model.fit(g, y), tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(g), model.predict(g))

    few = g.take(markers=np.arange(20))  # Too few for the convolution
    again = reopened(loaded).fit(few, y)
    assert again.weights_[2].shape == (12 * 3, 4)
    np.testing.assert_array_equal(again.predict(few), model.fit(few, y).predict(few))
    save_model(again, tmp_path / "few")
    np.testing.assert_array_equal(load_model(tmp_path / "few").predict(few), again.predict(few))


def test_a_functional_model_with_channels_serves_three_classes_and_is_explained(g, tmp_path):
    few = g.take(markers=np.arange(8))
    model = NetworkClassifier(recurrent_with_attention, epochs=2, one_hot=True).fit(few, np.arange(400) % 3)
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    logits = loaded.expected_value_ + loaded.explain(few[:5]).sum(axis=1)
    np.testing.assert_allclose(softmax(logits, axis=1), model.predict_proba(few[:5]), atol=1e-6)


def test_a_linear_network_is_explained_by_its_coefficients(g, y):
    model = Network(sequential(lambda n: layers.Dense(1)), epochs=2, max_markers=50).fit(g, y)
    values, x = model.explain(g[:40]), model.inputs(g[:40])
    expected = np.zeros((40, N_MARKERS))
    expected[:, model.seen_] = (x - model.inputs(g[:300]).mean(axis=0)) * model.weights_[0].T * model.target_scale_
    np.testing.assert_allclose(values, expected, atol=1e-4)
    np.testing.assert_allclose(model.expected_value_ + values.sum(axis=1), model.predict(g[:40]), atol=1e-6)


@pytest.mark.parametrize("n_outputs", [1, 4])
@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize(
    "ending",
    [
        list,
        lambda: [layers.Dense(1)],
        lambda: [layers.Dense(1, "sigmoid")],
        lambda: [layers.Dense(3, "softmax")],
        lambda: [layers.Dense(3), layers.Softmax()],
        lambda: [layers.Dense(1), layers.Activation("sigmoid")],
    ],
)
def test_every_ending_gives_one_linear_output_layer(ending, functional, n_outputs):
    def function(n):
        hidden = markers = keras.Input((n,))
        steps = [layers.Dense(5, "relu"), *ending()]
        if not functional:
            return keras.Sequential([markers, *steps])
        for step in steps:
            hidden = step(hidden)
        return keras.Model(markers, hidden)

    found = described(Design.of(function, 10, 1, n_outputs).model).layers[3:]
    assert [(layer.units, layer.activation.__name__) for layer in found] == [(5, "relu"), (n_outputs, "linear")]


def test_initialisers_are_honoured_and_seeded():
    function = sequential(
        lambda n: layers.Dense(200, kernel_initializer="he_normal", bias_initializer=keras.initializers.Constant(2)),
        lambda n: layers.Dropout(0.5),
    )
    first, same, other = (Design.of(function, 50, 1, 1).start(seed, 1.0) for seed in (1, 1, 2))
    assert first[0][0].std() == pytest.approx(np.sqrt(2 / 50), rel=0.03)
    assert (first[0][1] == 2).all()
    for group in (0, 1):  # The kernel, and the state of dropout
        np.testing.assert_array_equal(first[group][0], same[group][0])
        assert not np.array_equal(first[group][0], other[group][0])


@pytest.mark.parametrize("custom", [False, True])
def test_an_edited_function_is_compiled_anew_and_leaves_fitted_models_alone(custom, g, y):
    def make(n):
        fixed = scale
        return layers.Lambda(lambda x: x * fixed) if custom else layers.Rescaling(scale)

    function, scale = sequential(make), 1.0
    before = Network(function, epochs=1).fit(g, y)
    scale = 0.0
    assert np.ptp(Network(function, epochs=1).fit(g, y).predict(g)) == 0
    assert np.ptp(before.predict(g)) > 0
    assert (before.unsavable_reason() is not None) == custom


class Dense(layers.Dense):
    """A custom layer under a built-in name."""


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda n: layers.Lambda(keras.ops.square), "Lambda"),
        (lambda n: Dense(3), "Dense"),
        (lambda n: layers.Dense(3, keras.ops.sin), "function"),
    ],
)
def test_custom_parts_are_found_before_fitting(make, named):
    assert f'uses "{named}"' in Network(sequential(make)).unsavable_reason()


@pytest.mark.parametrize(
    "change",
    [
        {"class_name": "Lambda"},
        {"class_name": "TFSMLayer"},
        {"class_name": "TorchModuleWrapper"},
        {"class_name": "StringLookup"},
        {"module": "json"},
        {"module": None},
        {"registered_name": "Custom>Dense"},
        {"compile_config": {"loss": "mse"}},
        {"config": {"activation": {"module": "builtins", "class_name": "function", "config": "print"}}},
        {"config": {"activation": {"class_name": "__lambda__", "config": {"value": []}}}},
    ],
)
def test_a_saved_config_may_name_only_built_in_parts(change, monkeypatch):
    settings = Network(sequential(lambda n: layers.Dense(3))).saved_settings()
    settings["architecture"]["keras"]["config"]["layers"][1].update(change)
    monkeypatch.delattr(keras.saving, "deserialize_keras_object")
    with pytest.raises(InputError, match="may not"):
        Network.from_saved_settings(settings)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (reopened(Network(sequential(lambda n: layers.Dense(round(n**0.5))))).architecture, "cannot be saved"),
        (sequential(lambda n: layers.Dense(3), shape=lambda n: (n, 2)), r"shape \(300, 2\)"),
        (sequential(lambda n: layers.Dense(3), shape=lambda n: (20,)), r"shape \(20,\)"),
        (lambda n: keras.Sequential([layers.Dense(3)]), "keras.Input"),
    ],
)
def test_layers_that_do_not_suit_the_markers_say_why(function, message, g, y):
    with pytest.raises(InputError, match=message):
        Network(function).fit(g, y)


@pytest.mark.parametrize(("model_settings", "table"), [("standard", STANDARD_SETTINGS), ("paper", PAPER_SETTINGS)])
def test_the_notebook_builds_gmstools_networks(model_settings, table):
    cells = json.loads((Path(__file__).parents[1] / "notebooks/03_select.ipynb").read_text())["cells"]
    names = {name: getattr(models, name) for name in models.__all__} | {"keras": keras, "layers": layers}
    names["parameters"] = SimpleNamespace(model_settings=model_settings, max_markers=77)
    names["settings"] = SimpleNamespace(models=["cnn", "dnn"])
    for source in ("".join(cell["source"]) for cell in cells):
        if any(text in source for text in ("-> keras.Model", "final_models = ")):
            exec(source, names)
    assert list(names["final_models"]) == ["CNN", "DNN"]
    for name, model in names["final_models"].items():
        settings = table[f"gmstool_{name.lower()}"] | {"max_markers": 77}
        assert saved_layers(model.architecture, 240) == saved_layers(published(settings), 240)
        in_layers = {key: getattr(model, key) for key in ("architecture", "l1", "l2", "momentum", "strided")}
        assert model.get_params() == Network(**settings | in_layers).get_params()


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
    design = Design.of(published(PAPER_SETTINGS[architecture]), 240, 1, 1)
    assert described(design.model).count_params() == n_parameters


def test_repeats_share_one_compiled_loop_and_threads_change_nothing(population, g, y, monkeypatch):
    def fit(n):
        return standard("gmstool_cnn", epochs=2, random_state=n).fit(g, y[:n], groups=population.family).predict(g)

    fit(100)
    compiled, sizes = network_training._trainer.cache_info().misses, [150, 222, 300, 299]
    in_turn = list(map(fit, sizes))
    monkeypatch.setenv("GPTOOLS_CORES", "3")
    np.testing.assert_array_equal(list(parallel_map(fit, sizes)), in_turn)
    assert network_training._trainer.cache_info().misses == compiled


def test_the_machines_cores_and_the_users_keras_json_change_nothing(tmp_path):
    """A network large enough for XLA to spread its sums over a pool, which PJRT_NPROC sizes."""
    script = (
        "import os; hasattr(os, 'sched_setaffinity') and os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "import numpy as np; from gptools.models import Network;"
        "x = np.random.default_rng(1).integers(3, size=(64, 3000));"
        "print(Network('gill_cnn', epochs=2).fit(x, x[:, 0]).predict(x).tolist())"
    )
    own = {"backend": "tensorflow", "floatx": "float16", "image_data_format": "channels_first", "epsilon": 0.01}
    (tmp_path / "keras.json").write_text(json.dumps(own))
    environment = os.environ | {"PJRT_NPROC": "16", "KERAS_HOME": str(tmp_path), "KERAS_BACKEND": ""}
    elsewhere = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, check=True)
    x = np.random.default_rng(1).integers(3, size=(64, 3000))
    assert json.loads(elsewhere.stdout) == Network("gill_cnn", epochs=2).fit(x, x[:, 0]).predict(x).tolist()


def test_early_stopping_keeps_the_best_epoch_and_its_samples_stay_unseen(population, g, y, monkeypatch):
    calls = {}

    def spy(name):
        function = getattr(networks.estimators, name)
        monkeypatch.setattr(
            networks.estimators, name, lambda *a, **k: calls.setdefault(name, (a, k, function(*a, **k)))[2]
        )

    for name in ("draw_held_out", "screen_markers"):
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
    scaled, design = kind._scaled, kind._new_design
    monkeypatch.setattr(kind, "_scaled", lambda self, x: np.pad(scaled(self, x), ((0, 0), (0, N_MARKERS - len(x)))))
    monkeypatch.setattr(kind, "_new_design", lambda self: replace(design(self), size=N_MARKERS, n_inputs=N_MARKERS))
    reason = "a weight scales a sample's loss; repeating the sample also changes the batches and the held-out set"
    failing = {"check_sample_weight_equivalence_on_dense_data": reason}
    model = kind(**STANDARD_SETTINGS["gmstool_dnn"] | {"epochs": 5})
    check_estimator(model, expected_failed_checks=failing, on_skip=None)


@pytest.mark.parametrize(
    "setting",
    [
        {"architecture": "rnn"},
        {"epochs": 0},
        {"batch_size": 1},
        {"l1": -1},
        {"optimizer": "adamm"},
        {"l2": 0.1, "architecture": small_cnn},
    ],
)
def test_bad_settings_are_named(g, y, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Network(**setting).fit(g, y)


def test_an_overflowing_loss_is_an_error(g, y):
    with pytest.raises(InputError, match="Standardise"):
        standard(standardise=False).fit(g, y * 1e30)
