"""The claim of each example in examples/architectures/, on a small setting."""

import os
import subprocess
import sys

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tests.helpers import ROOT, absent, example, peer
from tinygrad_edu import nn, optim


def test_a_new_op_and_layer_pass_gradcheck_and_then_learn():
    lesson = example("architectures/new_layer.py")
    model = lesson["network"]()
    frequencies = model[1].frequency.data.copy()
    assert [report.verdict for report in lesson["check"](model)] == ["right", "right"]
    assert lesson["train"](model) < 0.01
    assert np.all(model[1].frequency.data != frequencies)


@pytest.mark.parametrize(
    ("count", "tested", "least"),
    [(1280, 500, 0.65), pytest.param(60_000, 10_000, 0.88, marks=pytest.mark.slow)],
)
def test_the_conv_net_names_clothes_that_it_has_not_seen(count, tested, least):
    lesson = example("architectures/fashion_mnist.py")
    if not os.path.isdir(lesson["FOLDER"]):
        absent("Fashion-MNIST is not installed: apt install dataset-fashion-mnist")
    model = lesson["conv_net"]()
    lesson["train"](model, *(x[:count] for x in lesson["load"]("train")))
    assert lesson["accuracy"](model, *(x[:tested] for x in lesson["load"]("t10k"))) >= least


def test_the_conv_net_says_where_to_get_its_data(tmp_path):
    script = ROOT / "examples/architectures/fashion_mnist.py"
    result = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True)
    assert result.returncode == 1
    assert tmp_path.name in result.stderr and "apt install" in result.stderr


def test_an_lstm_remembers_what_a_plain_cell_cannot():
    lesson = example("architectures/lstm_memory.py")
    accuracy = lesson["accuracy_after_training"]
    assert accuracy(lesson["LSTM"], length=60, steps=80) > 0.9
    # The median, since a plain cell now and then starts from lucky weights.
    assert np.median([accuracy(lesson["Plain"], 60, 80, seed) for seed in range(3)]) < 0.5


def test_the_physics_informed_net_finds_the_exact_solution():
    lesson = example("architectures/physics_informed.py")
    t = np.linspace(0, lesson["END"], 101)[:, None]
    assert_allclose(lesson["solve"](steps=1000)(t).data, lesson["exact"](t), atol=0.02)


def test_the_gpt_learns_a_text_whose_next_letter_depends_on_earlier_ones():
    text = "tick tock, tick tack, stop."
    assert example("architectures/gpt.py")["recite"](text, steps=150, context=12) == text


@pytest.mark.slow
def test_the_gpt_with_distilgpt2s_weights_is_the_model_of_transformers():
    torch, transformers = peer("torch"), peer("transformers")
    lesson = example("architectures/gpt.py")
    model, tokenizer = lesson["distilgpt2"]()
    # In float64, since its float32 gradients carry more rounding error than this test allows.
    theirs = transformers.GPT2LMHeadModel.from_pretrained(lesson["DISTILGPT2"]).double().eval()
    ids = np.array([tokenizer.encode(lesson["RHYME"]).ids])

    def assert_same(ours, expected, tolerance=1e-4):
        assert ours.dtype == np.float32
        assert_allclose(ours, expected, rtol=0, atol=tolerance * np.abs(expected).max())

    logits, expected = model(ids), theirs(torch.tensor(ids)).logits
    assert_same(logits.data, expected.detach().numpy(), tolerance=1e-5)

    nn.cross_entropy(logits[:, :-1], ids[:, 1:]).backward()
    loss = torch.nn.functional.cross_entropy(expected[0, :-1], torch.tensor(ids[0, 1:]))
    loss.backward()
    grads = {name: p.grad.numpy() for name, p in theirs.transformer.named_parameters()}
    for name, p in model.named_parameters():
        assert_same(p.grad.T if name.startswith("h.") else p.grad, grads.pop(name))
    assert not grads

    prompt = tokenizer.encode("A neural network is").ids
    continued = theirs.generate(torch.tensor([prompt]), max_new_tokens=10, do_sample=False)
    assert model.generate(prompt, 10) == continued[0].tolist()

    optimizer = optim.SGD(model.parameters(), lr=0.01)
    before, after = (lesson["step"](model, optimizer, ids) for _ in range(2))
    assert after < before == pytest.approx(loss.item(), rel=1e-5)


@pytest.mark.parametrize(
    ("updates", "share"), [(300, 0.8), pytest.param(2000, 0.5, marks=pytest.mark.slow)]
)
def test_meta_learning_finds_weights_that_one_step_fits_to_a_new_wave(updates, share):
    lesson = example("architectures/meta_learning.py")
    plain, meta = (lesson["error_on_new_waves"](lesson["train"](n, updates), 1) for n in (0, 1))
    assert meta < share * plain


def test_the_meta_gradient_runs_through_the_inner_gradient():
    lesson, net = example("architectures/meta_learning.py"), nn.MLP([1, 3, 1], rng=0)
    task = lesson["wave"](np.random.default_rng(0))
    tg.gradcheck(lambda: lesson["error_after"](2, net, *task), wrt=net.parameters())


def pytorchs_resnet(weights, photos):
    torch = peer("torch")
    functional = torch.nn.functional

    def layer(x, conv, norm, stride):
        kernel = weights[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        names = "running_mean", "running_var", "weight", "bias"
        return functional.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))

    x = (photos - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    x = functional.max_pool2d(layer(x.permute(0, 3, 1, 2), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{i}.{j}" for i in range(1, 5) for j in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = layer(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1).relu()
        if shrinks:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (x + layer(y, f"{block}.conv2", f"{block}.bn2", 1)).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


@pytest.mark.slow
def test_the_pretrained_resnet_has_pytorchs_logits_and_input_gradient():
    torch, hub = peer("torch"), peer("huggingface_hub")
    lesson = example("architectures/resnet.py")
    model, photos = lesson["pretrained"](), lesson["sample_photos"]()
    weights = peer("safetensors.torch").load_file(hub.hf_hub_download(*lesson["WEIGHTS"]))
    pixels = torch.tensor(photos, requires_grad=True)
    expected = pytorchs_resnet(weights, pixels)
    expected.amax(1).sum().backward()

    logits, gradient = lesson["look"](model, photos)
    assert logits.dtype == np.float32
    assert_allclose(logits, expected.detach(), atol=1e-4)
    # By length, since rounding may tip a relu or a maximum the other way at a few pixels.
    assert np.linalg.norm(gradient - pixels.grad.numpy()) < 0.01 * np.linalg.norm(gradient)

    votes = model.votes(photos).data
    pagoda, flower = (v[..., best] for v, best in zip(votes, logits.argmax(axis=1)))
    assert pagoda.max() == pagoda[1:6, :4].max() and flower.max() == flower[1:6, 1:6].max()


def swept(n_jobs):
    results = example("architectures/sweep.py")["sweep"](seeds=[0, 1], epochs=5, n_jobs=n_jobs)
    assert len({loss for loss, _ in results.values()}) == 8
    return {run: (loss, model.state_dict()) for run, (loss, model) in results.items()}


def test_a_sweep_in_worker_processes_gives_the_results_of_one_process():
    assert_equal(swept(n_jobs=2), swept(n_jobs=1))


@pytest.mark.slow
def test_a_sweep_on_a_dask_cluster_gives_the_results_of_one_process():
    expected, dask = swept(n_jobs=1), peer("dask.distributed")
    with dask.Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        with dask.get_task_stream(client) as tasks, joblib.parallel_config(backend="dask"):
            assert_equal(swept(n_jobs=-1), expected)
        assert tasks.data
