"""Is this small engine enough for a GPT, and for a real one's weights?

python gpt.py               learns a nursery rhyme, letter by letter, and recites it
python gpt.py distilgpt2    downloads 350 MB (pip install huggingface_hub tokenizers)
"""

import sys

import numpy as np
from safetensors.numpy import load_file

import tinygrad_edu as tg
from tinygrad_edu import nn, optim

DISTILGPT2 = "distilbert/distilgpt2"  # by Hugging Face, under the Apache 2.0 licence
RHYME = """Hickory dickory dock, the mouse ran up the clock.
The clock struck one, and down he run. Hickory dickory dock!"""


class Block(nn.Module):
    """Tokens look at earlier tokens, then each thinks alone. The names are GPT-2's."""

    def __init__(self, width, heads, **options):
        def linear(inputs, outputs):
            return nn.Linear(inputs * width, outputs * width, **options)

        self.heads = heads
        self.ln_1, self.ln_2 = (nn.LayerNorm(width, dtype=options["dtype"]) for _ in range(2))
        self.attn = {"c_attn": linear(1, 3), "c_proj": linear(1, 1)}
        self.mlp = {"c_fc": linear(1, 4), "c_proj": linear(4, 1)}

    def forward(self, x):
        qkv = self.attn["c_attn"](self.ln_1(x)).reshape(*x.shape[:2], 3, self.heads, -1)
        q, k, v = qkv.transpose(2, 0, 3, 1, 4)  # each (batch, heads, time, width / heads)
        seen = nn.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.attn["c_proj"](seen.swapaxes(1, 2).reshape(x.shape))
        return x + self.mlp["c_proj"](nn.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh"))


class GPT(nn.Module):
    """From token ids (batch, time) to logits (batch, time, vocabulary) for each next token."""

    def __init__(self, vocabulary, context, width, heads, layers, dtype=np.float32, rng=0):
        options = {"dtype": dtype, "rng": np.random.default_rng(rng)}
        options["init"] = lambda rng, shape: rng.normal(0, 0.02, shape)
        self.wte = nn.Embedding(vocabulary, width, **options)
        self.wpe = nn.Embedding(context, width, **options)
        self.h = nn.Sequential(*(Block(width, heads, **options) for _ in range(layers)))
        self.ln_f = nn.LayerNorm(width, dtype=dtype)

    def forward(self, ids):
        x = self.wte(ids) + self.wpe(np.arange(ids.shape[1]))
        return self.ln_f(self.h(x)) @ self.wte.weight.T  # one table reads tokens and writes them

    @tg.no_grad()
    def generate(self, prompt, count):
        ids = list(prompt)
        for _ in range(count):
            ids.append(int(self(np.array([ids[-len(self.wpe.weight) :]]))[0, -1].argmax()))
        return ids


def step(model, optimizer, ids):
    """One step towards predicting each of `ids` (batch, time) from those before it."""
    optimizer.zero_grad()
    loss = nn.cross_entropy(model(ids[:, :-1]), ids[:, 1:])
    loss.backward()
    optim.clip_grad_norm(optimizer.params, 1.0)
    optimizer.step()
    return loss.item()


def recite(text, steps=400, context=32):
    """Train on `text`, and continue it from its first `context` letters."""
    letters, ids = np.unique(list(text), return_inverse=True)
    model, rng = GPT(len(letters), context, width=48, heads=4, layers=2), np.random.default_rng(0)
    optimizer = optim.AdamW(model.parameters())
    for i in range(steps):
        optimizer.lr = 0.005 * (1 - i / steps)
        starts = rng.integers(len(ids) - context, size=(16, 1))
        step(model, optimizer, ids[starts + np.arange(context + 1)])
    return "".join(letters[model.generate(ids[:context], len(ids) - context)])


def distilgpt2():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model, state = GPT(50257, context=1024, width=768, heads=12, layers=6), {}
    for name, array in load_file(hf_hub_download(DISTILGPT2, "model.safetensors")).items():
        if not name.endswith(".attn.bias"):  # a stored causal mask, which we do not need
            # GPT-2 keeps the matrices of its blocks as (in, out).
            state[name.removeprefix("transformer.")] = array.T if ".h." in name else array
    model.load_state_dict(state)
    return model, Tokenizer.from_file(hf_hub_download(DISTILGPT2, "tokenizer.json"))


if __name__ == "__main__":
    if sys.argv[1:] == ["distilgpt2"]:
        model, tokenizer = distilgpt2()
        print(tokenizer.decode(model.generate(tokenizer.encode("A neural network is").ids, 20)))
        optimizer, ids = (
            optim.SGD(model.parameters(), 0.01),
            np.array([tokenizer.encode(RHYME).ids]),
        )
        before, after = (step(model, optimizer, ids) for _ in range(2))
        print(f"Loss on the rhyme: {before:.3f}; after one step, {after:.3f} (expected lower)")
    else:
        print(f"Recited:\n{recite(RHYME)}\n\nExpected:\n{RHYME}")
