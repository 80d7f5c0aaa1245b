"""`diff --align` between a real Keras script and its PyTorch port."""

from pathlib import Path

MODEL = """\
import keras
import numpy as np
from keras import layers

random = np.random.default_rng(0)
keras.utils.set_random_seed(0)
image = keras.Input((6, 4, 3))
h = layers.BatchNormalization()(layers.Conv2D(2, 3, padding="same")(image))
h = layers.Reshape((6, 8))(layers.ReLU()(h))
h = layers.LayerNormalization(name="norm")(layers.MultiHeadAttention(2, 4)(h, h))
h = layers.GRU(8, return_sequences=True)(layers.LSTM(8, return_sequences=True)(h))
h = layers.Dense(8, activation="tanh", name="hidden")(layers.Dropout(0.2)(layers.Flatten()(h)))
model = keras.Model(image, layers.Dense(8, activation="softmax")(h))
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(random.normal(size=(12, 6, 4, 3)), random.integers(0, 8, 12), batch_size=5)
"""

PORT = """\
import torch
from torch import nn

torch.manual_seed(0)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.bn = nn.Conv2d(3, 2, 3, padding=1), nn.BatchNorm2d(2, eps=1e-3, momentum=0.01)
        self.attention, self.ln = nn.MultiheadAttention(8, 2), nn.LayerNorm(8, eps=1e-3)
        self.lstm, self.gru = nn.LSTM(8, 8), nn.GRU(8, 8)
        self.drop, self.fc1, self.fc2 = nn.Dropout(0.2), nn.Linear(48, 8), nn.Linear(8, 8)

    def forward(self, x):
        h = self.bn(self.conv(x)).relu().permute(2, 0, 3, 1).flatten(2)
        h = self.ln(self.attention(h, h, h)[0])
        h = self.gru(self.lstm(h)[0])[0].transpose(0, 1).flatten(1)
        return self.fc2(torch.tanh(self.fc1(self.drop(h))))

net = Net()
optimizer = torch.optim.Adam(net.parameters(), eps=1e-7)
for x, y in zip(torch.randn(12, 3, 6, 4).split(5), torch.randint(0, 8, (12,)).split(5)):
    optimizer.zero_grad()
    nn.functional.cross_entropy(net(x), y).backward()
    optimizer.step()
"""


def test_a_port_agrees_until_one_thing_is_changed(tapdbg, monkeypatch, tensorflow_python, torch_python):
    Path("model.py").write_text(MODEL)
    monkeypatch.setenv("TAPDBG_PYTHON", str(tensorflow_python))
    tapdbg("capture", "model.py", "-o", "model")
    Path("port.py").write_text(PORT)
    monkeypatch.setenv("TAPDBG_PYTHON", str(torch_python))
    tapdbg("capture", "port.py", "-o", "port")
    for sides in [("model", "port"), ("port", "model")]:
        records = tapdbg("diff", *sides, "--align").records
        assert all(record["a"] and record["b"] for record in records if record["type"] == "pair")
        assert {record["compared"] for record in records if record["type"] == "summary"} == {3}

    Path("port.py").write_text(PORT.replace("nn.LayerNorm(8, eps=1e-3)", "nn.LayerNorm(8)"))
    first = tapdbg("diff", "model", "port.py", "--align", status=1).records[0]
    assert (first["name"], first["in_b"]["name"]) == ("norm", "ln")
    assert first["in_a"]["code"] == {"file": "model.py", "line": 10}
    assert first["in_b"]["code"] == {"file": "port.py", "line": 16}
