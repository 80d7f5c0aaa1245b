"""Writes the made-up data of the examples. Usage: make_example_data.py [FOLDER], by default configs/."""

import sys
from pathlib import Path

import numpy as np

# The mean red, green, blue and infrared of each kind of ground, and its share of the pixels.
COVERS = {"field": ([130, 140, 80, 150], 0.6), "forest": ([70, 110, 65, 175], 0.3), "water": ([55, 85, 115, 70], 0.1)}


def write_signals(folder: Path) -> None:
    """Rising chirps under a bell, each with a phase and an amplitude of its own."""
    random = np.random.RandomState(0)  # The legacy generator's streams never change.
    t = np.linspace(0, 1, 100)
    phase = random.uniform(0, 2 * np.pi, (256, 1))
    amplitude = random.uniform(0.7, 1.3, (256, 1))
    signals = amplitude * np.exp(-(((t - 0.5) / 0.3) ** 2)) * np.sin(2 * np.pi * (3 * t + 7 * t * t) + phase)
    np.save(folder / "signals.npy", signals[..., None].astype(np.float16))


def write_tiles(folder: Path) -> None:
    """Pixels of aerial pictures, a file for each picture. Water is rare, which is when a Jaccard loss helps."""
    random = np.random.RandomState(1)
    (folder / "tiles").mkdir(exist_ok=True)
    for tile in range(1, 13):
        lines = ["red,green,blue,infrared,cover"]
        for cover in random.choice(list(COVERS), 64, p=[share for _, share in COVERS.values()]):
            bands = random.normal(COVERS[cover][0], 20).clip(0, 255)
            lines.append(",".join([*(f"{band:.0f}" for band in bands), cover]))
        (folder / f"tiles/tile-{tile:02}.csv").write_text("\n".join(lines) + "\n")


def write_reviews(folder: Path) -> None:
    """Sentences as word ids, padded with 0. "not" turns a word around and "but" overrules, so order matters."""
    random = np.random.RandomState(2)
    things = ["film", "plot", "cast", "music", "ending", "book"]
    opinions = [["bad", "dull", "awful", "weak", "silly"], ["good", "great", "lovely", "clever", "moving"]]
    adverbs = ["very", "really", "quite"]
    words = ["", "the", "was", "not", "but", *things, *adverbs, *opinions[0], *opinions[1]]

    def clause(liked: int) -> list[str]:
        negated = int(random.rand() < 0.35)
        adverb = [random.choice(adverbs)] * int(random.rand() < 0.4)
        return [random.choice(things), "was", *["not"] * negated, *adverb, random.choice(opinions[liked ^ negated])]

    length = 12
    lines = [",".join([*(f"word{i + 1}" for i in range(length)), "text", "liked"])]
    for liked in random.randint(2, size=600):
        sentence = ["the", *([*clause(1 - liked), "but"] if random.rand() < 0.6 else []), *clause(liked)]
        ids = [words.index(word) for word in sentence] + [0] * (length - len(sentence))
        lines.append(",".join([*map(str, ids), " ".join(sentence), str(liked)]))
    (folder / "reviews.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    destination = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "configs"
    write_signals(destination)
    write_tiles(destination)
    write_reviews(destination)
