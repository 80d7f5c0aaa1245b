"""The networks in PyTorch. As a script it trains the one named, with channels first and attention written out."""

import math
import sys
from itertools import pairwise

import torch
from networks import CLASSES, NETWORKS, WORDS
from torch import nn


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.out = nn.LSTM(32, 128, batch_first=True), nn.Linear(128, CLASSES)

    def forward(self, x):
        states, _ = self.lstm(x)
        return self.out(states[:, -1])


class Encoder(nn.Module):
    """What nn.TransformerEncoderLayer computes."""

    def __init__(self, width, heads, hidden):
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.feed = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x):
        batch, time, width = x.shape
        q, k, v = (f(x).view(batch, time, self.heads, -1).transpose(1, 2) for f in (self.query, self.key, self.value))
        shares = torch.softmax(q @ k.transpose(-2, -1) / math.sqrt(width // self.heads), dim=-1)
        x = self.norm1(x + self.mix((shares @ v).transpose(1, 2).contiguous().view(batch, time, width)))
        return self.norm2(x + self.feed(x))


class Attention(nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.words, self.encoder, self.out = nn.Embedding(WORDS, 128), encoder, nn.Linear(128, CLASSES)

    def forward(self, tokens):
        return self.out(self.encoder(self.words(tokens)).mean(1))


def cnn():
    layers = []
    for inputs, filters in pairwise([1, 32, 64]):
        layers += [nn.Conv2d(inputs, filters, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(1600, CLASSES))


def deep_cnn():
    layers = []
    for (inputs, filters), stride in zip(pairwise([3, 32, 32, 64, 64, 128]), [1, 1, 2, 1, 2], strict=True):
        layers += [nn.Conv2d(inputs, filters, 3, stride, 1, bias=False), nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, CLASSES))


def model_of(name, written_out):
    if name != "attention":
        return {"cnn": cnn, "deep-cnn": deep_cnn, "lstm": Recurrent}[name]()
    if written_out:
        return Attention(Encoder(128, 4, 256))
    return Attention(nn.TransformerEncoderLayer(128, 4, 256, 0.0, "gelu", batch_first=True))


def rows_of(name):
    """Images have their channels second, and are stored with them last."""
    x, y = map(torch.from_numpy, NETWORKS[name].rows())
    return x.permute(0, 3, 1, 2) if x.ndim == 4 else x, y.long()


def train(model, optimizer, x, y, batch):
    for rows in torch.randperm(len(x)).view(-1, batch):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x[rows]), y[rows])
        loss.backward()
        optimizer.step()


def main(name):
    model = model_of(name, written_out=True)
    x, y = rows_of(name)
    train(model, torch.optim.Adam(model.parameters()), x.contiguous(), y, NETWORKS[name].batch)


if __name__ == "__main__":
    torch.manual_seed(0)
    main(sys.argv[1])
