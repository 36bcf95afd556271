"""Ten backward passes in stages, as students write them, and the slips that are planted in each.

A slip is (the step at fault, the right code, the code in its place). All are model-labelled.
"""

import inspect
import linecache
import textwrap
from dataclasses import dataclass

import numpy as np

import tinygrad_edu as tg

LABELS = np.array([0, 2, 1, 1, 2])
LAYERS = {}


@dataclass
class Layer:
    define: object  # returns (forward, backward), or one function that gives (loss, gradient)
    shapes: list
    slips: tuple

    def check(self, old="", new="", seed=0):
        source = textwrap.dedent(inspect.getsource(self.define))
        source = source[source.index("def ") :]
        assert not old or source.count(old) == 1
        source, name, names = source.replace(old, new), f"<{old} as {new}>", dict(globals())
        linecache.cache[name] = len(source), None, source.splitlines(True), name
        exec(compile(source, name, "exec"), names)
        made, rng = names[self.define.__name__](), np.random.default_rng(seed)
        f, options = (made, {"grad": True}) if callable(made) else (made[0], {"backward": made[1]})
        args = [rng.normal(size=shape) for shape in self.shapes]
        return tg.gradcheck(f, *args, **options, raise_exception=False)


def layer(shapes, *slips):
    return lambda define: LAYERS.setdefault(define.__name__, Layer(define, shapes, slips))


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


@layer(
    [(4, 2, 2), (4, 4), 4],
    ("flat", "dout @ w.T", "dout @ w"),
    ("x", "dflat.reshape(x.shape)", "dflat.T.reshape(x.shape)"),
    ("w", "flat.T @ dout", "dout.T @ flat"),
    ("w", "flat.T @ dout", "flat.T @ dout / len(x)"),
    ("b", "dout.sum(axis=0)", "dout.sum(axis=1)"),
    ("b", "dout.sum(axis=0)", "dout.mean(axis=0)"),
    ("b", "dout.sum(axis=0)", "dout * 1"),
)
def affine():
    def forward(x, w, b):
        flat = x.reshape(len(x), -1)
        return flat @ w + b, (x, flat, w)

    def backward(dout, cache):
        x, flat, w = cache
        dflat = dout @ w.T
        dx = dflat.reshape(x.shape)
        dw = flat.T @ dout
        db = dout.sum(axis=0)
        return dx, dw, db

    return forward, backward


@layer(
    [(5, 4), (4, 4)],
    ("z", "dh * (z > 0)", "dh * (z < 0)"),
    ("z", "dh * (z > 0)", "dh * (dh > 0)"),
    ("z", "dh * (z > 0)", "dh * h"),
    ("z", "dh * (z > 0)", "dh * (h >= 0)"),
    ("z", "dh * (z > 0)", "1.0 * (z > 0)"),
    ("h", "dout @ w.T", "dout @ w"),
    ("w", "x.T @ dz + h.T @ dout", "x.T @ dz"),
)
def relu():
    def forward(x, w):
        z = x @ w
        h = np.maximum(0, z)
        return h @ w, (x, w, z, h)

    def backward(dout, cache):
        x, w, z, h = cache
        dh = dout @ w.T
        dz = dh * (z > 0)
        dw = x.T @ dz + h.T @ dout
        dx = dz @ w.T
        return dx, dw

    return forward, backward


@layer(
    [(5, 4), (4, 3)],
    ("scores", "dscores[rows, LABELS] -= 1", "dscores[rows, LABELS] += 1"),
    ("scores", "dscores[rows, LABELS] -= 1", "dscores[:, LABELS] -= 1"),
    ("scores", "dscores = probs.copy()", "dscores = exps.copy()"),
    ("w", "dw += 0.2 * w", "dw += 0.1 * w"),
    ("w", "dw += 0.2 * w", "dw -= 0.2 * w"),
    ("w", "x.T @ dscores / n", "x.T @ dscores"),
    ("x", "dscores @ w.T / n", "dscores @ w.T"),
)
def softmax():
    def loss_and_gradient(x, w):  # it divides by n late
        n, rows = len(x), np.arange(len(x))
        scores = x @ w
        exps = np.exp(scores - scores.max(axis=1, keepdims=True))
        probs = exps / exps.sum(axis=1, keepdims=True)
        loss = -np.log(probs[rows, LABELS]).mean() + 0.1 * np.sum(w * w)

        dscores = probs.copy()
        dscores[rows, LABELS] -= 1
        dw = x.T @ dscores / n
        dw += 0.2 * w
        dx = dscores @ w.T / n
        return loss, (dx, dw)

    return loss_and_gradient


@layer(
    [(5, 4), (4, 3)],
    ("gaps", "(margins > 0) / n", "(margins > 0) * 1.0"),
    ("gaps", "(margins > 0) / n", "(gaps > 1) / n"),
    ("gaps", "(margins > 0) / n", "margins / n"),
    ("correct", "-dgaps.sum(axis=1)", "dgaps.sum(axis=1)"),
    ("correct", "-dgaps.sum(axis=1)", "-dgaps.max(axis=1)"),
    ("scores", "dscores[rows, LABELS] += dcorrect", "dscores[rows, LABELS] += 0"),
    ("w", "x.T @ dscores + 0.2 * w", "x.T @ dscores"),
)
def svm():
    def loss_and_gradient(x, w):
        n, rows = len(x), np.arange(len(x))
        scores = x @ w
        correct = scores[rows, LABELS]
        gaps = scores - correct[:, None] + 1
        margins = np.maximum(0, gaps)
        margins[rows, LABELS] = 0
        loss = margins.sum() / n + 0.1 * np.sum(w**2)

        dgaps = (margins > 0) / n
        dcorrect = -dgaps.sum(axis=1)
        dscores = dgaps.copy()
        dscores[rows, LABELS] += dcorrect
        dw = x.T @ dscores + 0.2 * w
        return loss, (dscores @ w.T, dw)

    return loss_and_gradient


@layer(
    [(5, 3), 3, 3],
    ("xhat", "dxhat = dout * gamma", "dxhat = dout * 1"),
    ("gamma", "(dout * xhat).sum(0)", "(dout * xmu).sum(0)"),
    ("std", "-(dxhat * xmu).sum(0)", "(dxhat * xmu).sum(0)"),
    ("std", "-(dxhat * xmu).sum(0)", "-(dxhat * xmu)"),
    ("std", "/ std**2", "/ std"),
    ("var", "0.5 * dstd / std", "dstd / std"),
    ("xmu", "dxmu += 2 * xmu * dvar / n", "dxmu = 2 * xmu * dvar / n"),
    ("xmu", "2 * xmu * dvar / n", "2 * xmu * dvar / (n - 1)"),
    ("mu", "-dxmu.sum(0)", "dxmu.sum(0)"),
    ("x", "dxmu + dmu / n", "dxmu + dmu"),
)
def batch_norm():
    def forward(x, gamma, beta):
        mu = x.mean(0)
        xmu = x - mu
        var = (xmu**2).mean(0)
        std = np.sqrt(var + 1e-5)
        xhat = xmu / std
        return gamma * xhat + beta, (xmu, std, xhat, gamma)

    def backward(dout, cache):
        xmu, std, xhat, gamma = cache
        n = len(dout)
        dbeta = dout.sum(0)
        dgamma = (dout * xhat).sum(0)
        dxhat = dout * gamma
        dstd = -(dxhat * xmu).sum(0) / std**2
        dvar = 0.5 * dstd / std
        dxmu = dxhat / std
        dxmu += 2 * xmu * dvar / n
        dmu = -dxmu.sum(0)
        dx = dxmu + dmu / n
        return dx, dgamma, dbeta

    return forward, backward


@layer(
    [(4, 4), 4],
    ("gain", "(dout * normed).sum(axis=0)", "(dout * normed).sum(axis=1)"),
    ("normed", "d_normed = dout * gain", "d_normed = dout * gain[:, None]"),
    ("rstd", "(d_normed * centred).sum(axis=1", "(d_normed * centred).sum(axis=0"),
    ("var", "rstd**3", "rstd**1.5"),
    ("var", "-0.5 * d_rstd", "0.5 * d_rstd"),
    ("centred", "d_var * 2 * centred / width", "d_var * centred / width"),
    ("x", "d_centred.mean(axis=1", "d_centred.mean(axis=0"),
)
def layer_norm():
    class LayerNorm:
        def forward(self, x, gain):
            self.gain = gain
            self.centred = x - x.mean(axis=1, keepdims=True)
            var = np.mean(self.centred**2, axis=1, keepdims=True)
            self.rstd = (var + 1e-5) ** -0.5
            self.normed = self.centred * self.rstd
            return self.normed * gain

        def backward(self, dout):
            gain, centred, rstd, normed = self.gain, self.centred, self.rstd, self.normed
            width = dout.shape[1]
            self.d_gain = (dout * normed).sum(axis=0)
            d_normed = dout * gain
            d_rstd = (d_normed * centred).sum(axis=1, keepdims=True)
            d_var = -0.5 * d_rstd * rstd**3
            d_centred = d_normed * rstd + d_var * 2 * centred / width
            d_x = d_centred - d_centred.mean(axis=1, keepdims=True)
            return d_x, self.d_gain

    norm = LayerNorm()
    return norm.forward, norm.backward


@layer(
    [(5, 4)],
    ("kept", "dkept = dout / p", "dkept = dout * 1"),
    ("kept", "dkept = dout / p", "dkept = dout / (1 - p)"),
    ("h", "dkept * mask", "dkept * 1"),
    ("h", "dkept * mask", "dkept * ~mask"),
    ("x", "(1 - h**2)", "(1 - np.tanh(h) ** 2)"),
)
def dropout():
    def forward(x, p=0.7):
        mask = np.random.default_rng(0).random(x.shape) < p
        h = np.tanh(x)
        kept = h * mask
        return kept / p, (h, mask, p)

    def backward(dout, cache):
        h, mask, p = cache
        dkept = dout / p
        dh = dkept * mask
        dx = dh * (1 - h**2)
        return dx

    return forward, backward


@layer(
    [(2, 3, 3), (2, 2, 3, 3), 2],
    ("padded", "dpadded[:, i : i + 3, j : j + 3] +=", "dpadded[:, i : i + 3, j : j + 3] ="),
    ("padded", "w[k] * dout[k, i, j]", "w[k, :, ::-1, ::-1] * dout[k, i, j]"),
    ("padded", "w[k] * dout[k, i, j]", "w[k] * dout[k, j, i]"),
    ("x", "dx = dpadded[:, 1:-1, 1:-1]", "dx = dpadded[:, :-2, :-2]"),
    ("w", "dw[k] +=", "dw[k] ="),
    ("b", "dout.sum(axis=(1, 2))", "dout[:, 0, 0]"),
)
def convolution():
    def forward(x, w, b):
        padded = np.pad(x, ((0, 0), (1, 1), (1, 1)))
        out = np.zeros_like(x)
        for k, i, j in np.ndindex(out.shape):
            out[k, i, j] = np.sum(padded[:, i : i + 3, j : j + 3] * w[k]) + b[k]
        return out, (padded, w)

    def backward(dout, cache):
        padded, w = cache
        dpadded, dw = np.zeros_like(padded), np.zeros_like(w)
        for k, i, j in np.ndindex(dout.shape):
            dpadded[:, i : i + 3, j : j + 3] += w[k] * dout[k, i, j]
            dw[k] += padded[:, i : i + 3, j : j + 3] * dout[k, i, j]
        db = dout.sum(axis=(1, 2))
        dx = dpadded[:, 1:-1, 1:-1]
        return dx, dw, db

    return forward, backward


@layer(
    [(4, 4)],
    ("windows", "dwindows = mask * dout[..., None]", "dwindows = np.ones(4) / 4 * dout[..., None]"),
    ("windows", "dwindows = mask * dout[..., None]", "dwindows = mask * 1.0"),
    ("windows", "windows == out[..., None]", "windows == windows.max()"),
    ("windows", "mask * dout[..., None]", "mask * windows * dout[..., None]"),
    ("x", "dwindows.reshape(2, 2, 2, 2).swapaxes(1, 2)", "dwindows"),
)
def max_pooling():
    def forward(x):
        windows = x.reshape(2, 2, 2, 2).swapaxes(1, 2).reshape(2, 2, 4)
        out = windows.max(axis=2)
        return out, (windows, out)

    def backward(dout, cache):
        windows, out = cache
        mask = windows == out[..., None]
        dwindows = mask * dout[..., None]
        dx = dwindows.reshape(2, 2, 2, 2).swapaxes(1, 2).reshape(4, 4)
        return dx

    return forward, backward


@layer(
    [(2, 2), (2, 2), (2, 8)],
    ("c", "dc = dnext_c + dh * o", "dc = dh * o"),
    ("c", "(1 - np.tanh(c) ** 2)", "(1 - c**2)"),
    ("o", "do = dh * np.tanh(c)", "do = dh * c"),
    ("f", "df = dc * prev_c", "df = dc * c"),
    ("i", "di = dc * g", "di = dnext_c * g"),
    ("prev_c", "dprev_c = dc * f", "dprev_c = dc * 1"),
    ("a", "dg * (1 - g**2)", "dg * g * (1 - g)"),
    ("a", "[di * i * (1 - i), df * f * (1 - f),", "[df * f * (1 - f), di * i * (1 - i),"),
    ("w", "dw = x.T @ da", "dw = x @ da"),
)
def lstm_step():
    def forward(x, prev_c, w):
        a = x @ w
        i, f, o, g = sigmoid(a[:, :2]), sigmoid(a[:, 2:4]), sigmoid(a[:, 4:6]), np.tanh(a[:, 6:])
        c = f * prev_c + i * g
        return o * np.tanh(c), c, (x, prev_c, w, i, f, o, g, c)

    def backward(dh, dnext_c, cache):
        x, prev_c, w, i, f, o, g, c = cache
        do = dh * np.tanh(c)
        dc = dnext_c + dh * o * (1 - np.tanh(c) ** 2)
        df = dc * prev_c
        di = dc * g
        dg = dc * i
        dprev_c = dc * f
        da = np.hstack([di * i * (1 - i), df * f * (1 - f), do * o * (1 - o), dg * (1 - g**2)])
        dw = x.T @ da
        dx = da @ w.T
        return dx, dprev_c, dw

    return forward, backward


SLIPS = [(name, *slip) for name, staged in LAYERS.items() for slip in staged.slips]

if __name__ == "__main__":
    found = [
        (step, LAYERS[name].check(old, new, seed).first_wrong)
        for name, step, old, new in SLIPS
        for seed in range(3)
    ]
    named, unnamed = sum(a == b for a, b in found), sum(b is None for _, b in found)
    print(f"Of {len(found)}: {named} named, {len(found) - named - unnamed} named wrongly.")
