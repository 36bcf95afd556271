import json
import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from safetensors.numpy import save_file

import tinygrad_edu as tg
from tests.helpers import peer
from tinygrad_edu import Value, nn

IMAGES = np.random.default_rng(0).normal(size=(5, 1, 4, 4))


def network(nn=nn):
    """The same lines build it in either library."""
    return nn.Sequential(
        nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.BatchNorm1d(8), nn.Linear(8, 3)
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "größe 1.safetensors"


@pytest.fixture
def saved(path):
    model = network()
    model(IMAGES)  # moves the running statistics
    tg.save_weights(model, path)
    return model.eval()


def assert_refused(path, message):
    model = network()
    before = model.state_dict()
    with pytest.raises(ValueError, match=message) as error:
        tg.load_weights(model, path)
    assert path.name in str(error.value)
    assert_equal(model.state_dict(), before)


def test_weights_and_running_statistics_come_back_exactly_and_training_can_go_on(saved, path):
    model = network()
    tg.load_weights(model, str(path))
    assert_equal(model.state_dict(), saved.state_dict())
    model(IMAGES)
    assert model[3].num_batches_tracked == 2


def test_the_file_is_laid_out_as_the_manual_says(path):
    model = nn.Module()
    model.scale, model.table = Value(2.0), np.arange(6, dtype=np.int32).reshape(2, 3).T
    tg.save_weights(model, path)
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    assert json.loads(data[8:start]) == {
        "__metadata__": {"format": "pt"},
        "scale": {"dtype": "F64", "shape": [], "data_offsets": [0, 8]},
        "table": {"dtype": "I32", "shape": [3, 2], "data_offsets": [8, 32]},
    }
    assert np.frombuffer(data[start + 8 :], "<i4").tolist() == [0, 3, 1, 4, 2, 5]


def test_pytorch_predicts_the_same_from_our_file(saved, path):
    torch = peer("torch")
    theirs = network(torch.nn).double().eval()
    theirs.load_state_dict(peer("safetensors.torch").load_file(path))
    assert_allclose(theirs(torch.tensor(IMAGES)).detach(), saved(IMAGES).data, atol=1e-12)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_we_predict_the_same_from_pytorchs_file_and_stay_float64(path, dtype):
    torch = peer("torch")
    theirs, model = network(torch.nn), network().eval()
    theirs(torch.tensor(IMAGES).float())
    peer("safetensors.torch").save_model(theirs.to(getattr(torch, dtype)), path)
    tg.load_weights(model, path)
    assert {p.dtype for p in model.parameters()} == {np.dtype(np.float64)}
    expected = theirs.double().eval()(torch.tensor(IMAGES)).detach()
    assert_allclose(model(IMAGES).data, expected, atol=1e-12)


def test_tied_weights_pass_both_ways(path):
    torch, files = peer("torch"), peer("safetensors.torch")
    ours, theirs = (x.Sequential(x.Embedding(5, 2), x.Linear(2, 5)) for x in (nn, torch.nn))
    for model in (ours, theirs):
        model[1].weight = model[0].weight
    files.save_model(theirs, path)  # which keeps one of the two names
    tg.load_weights(ours, path)
    assert_array_equal(ours[1].weight.data, theirs[1].weight.detach())
    ours[0].weight.data = 7
    tg.save_weights(ours, path)
    theirs.load_state_dict(files.load_file(path))
    assert (theirs[1].weight == 7).all()


@pytest.mark.parametrize("kept", [0, 4, 8, 100, -1])
def test_a_truncated_file_is_refused(saved, path, kept):
    path.write_bytes(path.read_bytes()[:kept])
    assert_refused(path, "truncated")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"4.bias": None}, r"Missing: \['4.bias'\]"),
        ({"5.bias": np.zeros(3)}, r"Unexpected: \['5.bias'\]"),
        ({"4.weight": np.zeros((8, 3))}, r"'4.weight' has shape \(8, 3\).*\(3, 8\)"),
        ({"4.bias": np.zeros(3, np.complex64)}, "C64|not safetensors"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_by_name(saved, path, change, message):
    save_file({k: x for k, x in (saved.state_dict() | change).items() if x is not None}, path)
    assert_refused(path, message)


def test_a_pickle_is_refused_and_not_run(path, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path.write_bytes(pickle.dumps(MakesAFolder()))
    assert_refused(path, "torch.save")
    assert not (tmp_path / "ran").exists()


def test_empty_arrays_and_mixed_dtypes_come_back(path):
    def holder(fill):
        module = nn.Module()
        dtypes = ["?", "f2", "f8", "i1", "u4"]
        module.arrays = [np.full(shape, fill, d) for d in dtypes for shape in ((0, 2), (), 3)]
        return module

    tg.save_weights(holder(1), path)
    tg.load_weights(model := holder(0), path)
    assert_equal(model.state_dict(), holder(1).state_dict())


def test_a_loaded_model_does_not_depend_on_the_file(saved, path):
    model = network()
    tg.load_weights(model, path)
    with open(path, "r+b") as file:
        file.write(bytes(path.stat().st_size))
    np.testing.assert_equal(model.state_dict(), saved.state_dict())


def test_a_failed_save_leaves_the_old_file_whole_and_no_litter(saved, path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        tg.save_weights(network(), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("function", [tg.save_weights, tg.load_weights])
def test_a_missing_folder_and_swapped_arguments_are_named(function, tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        function(network(), tmp_path / "nowhere" / "model.safetensors")
    with pytest.raises(TypeError, match="Pass a Module and a path"):
        function(tmp_path / "model.safetensors", network())
