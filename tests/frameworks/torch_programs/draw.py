"""Where a program gets its shapes, arguments and tensors, and the list of programs."""

import math
import random

import torch
from torch import nn

aten = torch.ops.aten
PROGRAMS = {}


class Draw(random.Random):
    def __new__(cls, seed, recorder):
        return super().__new__(cls, seed)

    def __init__(self, seed, recorder):
        super().__init__(seed)
        torch.manual_seed(self.getrandbits(32))
        self.paused, self.tensors = recorder.paused, recorder.tensors
        self.weights = []  # Their gradients are compared.
        self.buffers = []  # Their new values are.
        self.shape = self.sizes(self.randint(2, 4))

    def pick(self, *choices):
        return self.choice(choices)

    def flag(self):
        return self.random() < 0.5

    def sizes(self, count, low=2, high=4):
        return [self.randint(low, high) for _ in range(count)]

    def dim(self):
        return self.randrange(-len(self.shape), len(self.shape))

    def dims(self):
        return self.sample(range(-len(self.shape), 0), self.randint(1, len(self.shape)))

    def weight(self, make):
        with self.paused():
            self.weights.append(nn.Parameter(make()))
        return self.weights[-1]

    def x(self, *shape, low=-2.0, high=2.0):
        return self.weight(lambda: torch.empty(shape or self.shape).uniform_(low, high))

    def positive(self, *shape):
        return self.x(*shape, low=0.2)

    def tied(self, *shape, among=(-3, -1, -0.5, 0, 0, 0.5, 1, 3, 6)):
        """Full of equal values, zeros, and the bounds of activations."""
        return self.weight(
            lambda: torch.tensor(among, dtype=torch.float32)[torch.randint(len(among), shape or self.shape)]
        )

    def odd(self):
        return self.tied(among=(-math.inf, -1, 0, 2, math.inf, math.nan))

    def other(self):
        """A second operand, which broadcasts."""
        return self.tied(*[self.pick(size, size, 1) for size in self.shape[self.randint(0, 1) :]])

    def data(self, make):
        with self.paused():
            return make()

    def ids(self, end, *shape, low=0):
        return self.data(lambda: torch.randint(low, end, shape or self.shape))

    def distinct(self, end, *shape):
        """No two along the last axis are equal."""
        return self.data(lambda: torch.rand(*shape[:-1], end).argsort(-1)[..., : shape[-1]].clone())

    def mask(self, *shape):
        def make():
            mask = torch.rand(shape or self.shape) < 0.5
            mask.view(-1)[0] = True
            return mask

        return self.data(make)

    def images(self, rank=2, channels=2, tied=False):
        return (self.tied if tied else self.x)(2, channels, *self.sizes(rank, 5, 8 - rank // 2))

    def matrices(self):
        return self.x(*self.pick([], [2]), 3, 3) + 5 * torch.eye(3)

    def module(self, kind, *args, **kwargs):
        with self.paused():
            module = kind(*args, **kwargs)
            for weight in module.parameters():
                weight.data.uniform_(-1, 1)
            for buffer in module.buffers():
                self.tensors.make_variable(buffer, trained=False)
        self.weights += module.parameters()
        self.buffers += module.buffers()
        return module

    def reduction(self):
        return self.pick("none", "mean", "sum")


def each(names, program, space=torch):
    """One program for several functions that take the same arguments."""
    for name in names.split():
        label = f"{name}#{sum(key.startswith(f'{name}#') for key in PROGRAMS)}"
        PROGRAMS[label] = lambda r, name=name: program(r, getattr(space, name))


def programs(**named):
    PROGRAMS.update(named)
