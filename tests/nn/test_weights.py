import json
import os
import pickle
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from safetensors.numpy import save_file

import tinygrad_edu as tg
from tests.helpers import absent, peer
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
    model.gain = np.float32(0.5)
    tg.save_weights(model, path)
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    extras = '{"scalars": {"gain": ["float32", 0.5]}, "columns": {}, "targets": {}}'
    checked = [extras.encode(), b"scale float64 []", data[start : start + 8]]
    checked += [b"table int32 [3, 2]", data[start + 8 :]]
    assert header == {
        "__metadata__": {
            "format": "pt",
            "tinygrad_edu.version": "1",
            "tinygrad_edu.extras": extras,
            "tinygrad_edu.checksum": f"{zlib.crc32(b''.join(checked)):08x}",
        },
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


def holding(x):
    module = nn.Module()
    module.held = x
    return module


def test_pytorchs_strict_load_takes_a_file_with_scalars_columns_and_a_closure(path):
    torch = peer("torch")
    layer = nn.Linear(2, 1)
    layer.scale, layer.input_columns, layer.again = np.sqrt(2), ("a", "b"), lambda x: layer(x)
    tg.save_weights(layer, path)
    theirs = torch.nn.Linear(2, 1).double()
    theirs.load_state_dict(peer("safetensors.torch").load_file(path), strict=True)
    assert_array_equal(theirs.weight.detach(), layer.weight.data)


def test_no_changed_byte_gives_another_model(path):
    def build(k):
        return holding({"w": Value([k, 2 * k]), "n": np.int32([k]), "s": np.float64(k)})

    tg.save_weights(build(1), path)
    whole, refusals = path.read_bytes(), 0
    for i in range(len(whole)):
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :])
        try:
            tg.load_weights(model := build(3), path)
            assert_equal(model.state_dict(), build(1).state_dict())
        except ValueError:
            refusals += 1
            assert_equal(model.state_dict(), build(3).state_dict())
    assert refusals > 0.9 * len(whole)


def test_a_zeroed_tail_and_a_later_format_are_named(saved, path):
    whole = path.read_bytes()
    path.write_bytes(whole[:-100] + bytes(100))
    assert_refused(path, "damaged: its checksum")
    path.write_bytes(whole.replace(b'version":"1"', b'version":"2"'))
    assert_refused(path, "format 2.*Upgrade")


@pytest.mark.parametrize("extra", [np.float64(1), Value(1.0).detach()])
def test_a_new_file_may_lack_nothing(path, extra):
    tg.save_weights(holding(None), path)
    with pytest.raises(ValueError, match=r"Missing: \['held'\]"):
        tg.load_weights(holding(extra), path)


@pytest.mark.parametrize(
    "x", [np.float32(0.1), np.float64("-inf"), np.uint64(2**64 - 1), np.True_, np.float16("nan")]
)
@pytest.mark.parametrize("start", [lambda x: type(x)(0), lambda x: 0.0, lambda x: None])
def test_a_numpy_scalar_comes_back_exactly_also_where_a_python_number_stands(path, x, start):
    tg.save_weights(holding(x), path)
    tg.load_weights(model := holding(start(x)), path)
    assert repr(model.held) == repr(x) and type(model.held) is type(x)


@pytest.mark.parametrize(
    "number, dtype",
    [
        *[(0.75, int), (300, np.int8), (-1, np.uint64), (1e30, int), (np.nan, int), (2, bool)],
        *[(2**53 + 1, float), (2**24 + 1, np.float32), (2.0**63, int), (1e10, np.float16)],
    ],
)
def test_no_number_is_changed_to_fit_a_dtype(number, dtype):
    model = holding(np.zeros(2, dtype))
    with pytest.raises(ValueError, match="'held' holds numbers that do not fit"):
        model.load_state_dict({"held": np.array([1, number])})
    model.load_state_dict({"held": np.array([1.0, 0.0])})
    assert_array_equal(model.held, np.array([1, 0], dtype), strict=True)


def test_loading_writes_into_none_of_the_users_arrays_and_keeps_none():
    mine, given = np.zeros(3), np.ones(2)
    model = holding((mine[:2], Value([0, 0])))
    taken = model.held[1].data
    model.load_state_dict({"held.0": given, "held.1": given})
    given[...] = 5
    model.held[1].data[...] = 1
    assert not mine.any() and not taken.any()
    assert_equal(model.state_dict(), {"held.0": [1, 1], "held.1": [1, 1]})


def test_no_file_stays_mapped_even_while_an_error_is_held(saved, path):
    if not (maps := Path("/proc/self/maps")).exists():
        absent("only Linux lists a process's mapped files")
    tg.load_weights(network(), path)
    with pytest.raises(ValueError) as held:
        tg.load_weights(nn.Linear(1, 1), path)
    assert held.value.__context__ and str(path.parent).encode() not in maps.read_bytes()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX users")
def test_a_read_only_file_is_not_overwritten():
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        path, model = Path(folder, "kept"), network()
        tg.save_weights(model, path)
        before = path.read_bytes()
        path.parent.chmod(0o777)
        path.chmod(0o444)
        os.seteuid(user or 65534)  # no file is read-only to root
        try:
            with pytest.raises(PermissionError, match="kept"):
                tg.save_weights(nn.Linear(1, 1), path)
        finally:
            os.seteuid(user)
        assert path.read_bytes() == before


def test_a_scalar_that_was_set_after_building_is_set_by_loading(path):
    model = nn.Sequential(nn.ReLU())
    model[0].largest = np.float64(3)
    tg.save_weights(model, path)
    tg.load_weights(fresh := nn.Sequential(nn.ReLU()), path)
    assert fresh[0].largest == 3
    with pytest.raises(ValueError, match=r"Unexpected: \['0.forward'\]"):
        fresh.load_state_dict({"0.forward": np.float64(1)})
