"""What does a real ResNet-18 look at, when it names a photograph?

python resnet.py [picture.png]

The weights are timm/resnet18.a1_in1k (Ross Wightman, Apache 2.0), trained on ImageNet: 47 MB, which
huggingface_hub downloads. The photographs come with scikit-learn, and are by the Flickr users
danielbuechele (the pagoda) and vultilion (the flower), under CC BY 2.0. They are cropped here.
ImageNet has no class for a pagoda or a dahlia, so the net can only say what they resemble.
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from huggingface_hub import hf_hub_download
from sklearn.datasets import load_sample_images

import tinygrad_edu as tg
from tinygrad_edu import nn

WEIGHTS, NAMES = (
    ("timm/resnet18.a1_in1k", "model.safetensors"),
    ("microsoft/resnet-18", "config.json"),
)
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def conv_and_norm(inputs, outputs, size, stride):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False, dtype=np.float32)
    return conv, nn.BatchNorm2d(outputs, dtype=np.float32)


class Block(nn.Module):
    """Two convolutions, and a short cut around them."""

    def __init__(self, inputs, outputs):
        stride = outputs // inputs  # twice the channels, at half the height and width
        self.conv1, self.bn1 = conv_and_norm(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = conv_and_norm(outputs, outputs, 3, 1)
        shrink = conv_and_norm(inputs, outputs, 1, stride) if stride > 1 else ()
        self.downsample = nn.Sequential(*shrink)

    def forward(self, x):
        y = self.bn2(self.conv2(nn.relu(self.bn1(self.conv1(x)))))
        return nn.relu(y + self.downsample(x))


class ResNet18(nn.Module):
    def __init__(self):
        self.conv1, self.bn1 = conv_and_norm(3, 64, 7, 2)
        self.pool = nn.MaxPool2d(3, 2, padding=1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(width // 2, 64), width), Block(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000, dtype=np.float32)

    def votes(self, photos):
        """Each region's logits (n, 7, 7, 1000), for photos (n, 224, 224, 3) from 0 to 1."""
        x = ((photos - MEAN) / STD).transpose(0, 3, 1, 2)
        x = self.pool(nn.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.transpose(0, 2, 3, 1))

    def forward(self, photos):
        return self.votes(photos).mean(axis=(1, 2))  # fc is linear, so the mean may follow it


def pretrained():
    model = ResNet18().eval()
    tg.load_weights(model, hf_hub_download(*WEIGHTS))
    return model


def sample_photos():
    """The middle of each, at half size."""
    photos = np.float32(load_sample_images().images)[:, :, 96:544] / 255
    photos = np.pad(photos, [(0, 0), (10, 11), (0, 0), (0, 0)], "edge")
    return nn.AvgPool2d(2)(photos.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)


def look(model, photos):
    """The logits, and the gradient of each photo's greatest logit at its pixels."""
    pixels = tg.Value(photos)
    logits = model(pixels)
    logits.max(axis=1).sum().backward()
    return logits.data, pixels.grad


if __name__ == "__main__":
    model, photos = pretrained(), sample_photos()
    names = json.loads(Path(hf_hub_download(*NAMES)).read_bytes())["id2label"]
    figure, rows = plt.subplots(2, 3, figsize=(7.5, 5.4), layout="constrained")
    for axes, photo, votes, logits, gradient in zip(
        rows, photos, model.votes(photos).data, *look(model, photos)
    ):
        best, strength = logits.argmax(), np.abs(gradient).sum(axis=-1)
        print(title := f"{names[str(best)].split(',')[0]}, {nn.softmax(logits)[best]:.0%}")
        axes[0].imshow(photo)
        axes[1].imshow(strength, cmap="magma", vmax=np.quantile(strength, 0.99))
        axes[2].imshow(votes[..., best], cmap="magma")
        for ax, text in zip(axes, [title, "gradient at each pixel", "vote of each region"]):
            ax.set(title=text, xticks=[], yticks=[])
    figure.savefig(path := sys.argv[1] if sys.argv[1:] else "resnet.png", dpi=80)
    print(f"Saved {path} (expected: the strongest votes come from the building and the flower)")
