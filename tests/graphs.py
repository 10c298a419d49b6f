"""Seeded random PyTorch models, written in all the ways that people write them."""

from dataclasses import replace
from math import prod
from random import Random

import torch
from torch import nn
from torch.nn import functional as F

from polyplus.engine import Engine

# Few lanes, so that it builds fast, and every option.
ROOMY = Engine(1, 4, 4, 1, 4, act_bits=8, weight_bits=4, stored_bits=8, acc_bits=22, sum_bits=30)
ROOMY = replace(ROOMY, tile_rows=4096, model_words=1 << 17, signed=True, leaky=True, gather=True)


class Lambda(nn.Module):
    """Calls `function(x, *parts)`."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


class Graph(nn.Module):
    """Each step is a function of the list of tensors so far, and adds one to it."""

    def __init__(self):
        super().__init__()
        self.parts, self.steps = nn.ModuleList(), []

    def forward(self, x):
        tensors = [x]
        for step in self.steps:
            tensors.append(step(self, tensors))
        return tensors[-1]


class Builder:
    def __init__(self, seed):
        self.rng, self.model = Random(seed), Graph().eval()
        self.pick = self.rng.choice
        self.axes = self.pick([1, 2, 2])
        sides = [self.rng.randint(3, 9 if self.axes == 2 else 20) for _ in range(self.axes)]
        x = self.pick([torch.rand, torch.randn])(96, self.pick([1, 2, 3, 5]), *sides)
        self.tensors = [x * self.pick([1, 1, 0.01, 300])]
        if self.pick([True, False, False, False]):
            self.tensors = [self.x.movedim(1, -1).contiguous()]
            self.then(lambda x: x.movedim(-1, 1))
        if self.pick([True, False]):
            mean, std = self.x.mean() + self.by_channel(self.x.std()), self.x.std()
            self.then(lambda x: (x - mean) / std)

    @property
    def x(self):
        return self.tensors[-1]

    def by_channel(self, scale):
        return torch.randn(self.x.shape[1], *[1] * self.axes) * scale / 2

    def sizes(self, *options):
        return tuple(self.pick(options) for _ in range(self.axes))

    def named(self, home, name):
        return getattr(home, name.format(self.axes))

    def step(self, step):
        """Keeps a step that PyTorch accepts and that leaves some signal to compare."""
        try:
            y = step(self.model, [each.clone() for each in self.tensors])
        except RuntimeError:
            return
        if y.isfinite().all() and y.std(0).mean() > 0.05 * y.abs().mean() and y[0].numel() <= 700:
            self.model.steps.append(step)
            self.tensors.append(y)

    def then(self, function):
        if isinstance(function, nn.Module):
            n = len(self.model.parts)
            self.model.parts.append(function.eval())
            self.step(lambda model, tensors: model.parts[n](tensors[-1]))
        else:
            self.step(lambda model, tensors: function(tensors[-1]))

    def conv(self):
        channels = self.x.shape[1]
        groups = self.pick([1, 1, *(n for n in range(1, channels + 1) if channels % n == 0)])
        filters = groups * self.rng.randint(1, max(1, 7 // groups))
        kernel, dilation = self.sizes(1, 2, 3, 3, 4), self.sizes(1, 1, 1, 2)
        stride, padding = self.sizes(1, 1, 2, 3), self.sizes(0, 1, 2)
        if self.pick([True, False]):
            stride, padding = 1, "same"
        conv = self.named(nn, "Conv{}d")
        self.then(conv(channels, filters, kernel, stride, padding, dilation, groups, self.coin()))

    def coin(self):
        return self.pick([True, False])

    def twice(self):
        conv = self.named(nn, "Conv{}d")(self.x.shape[1], self.x.shape[1], 3, padding=1)
        self.then(nn.Sequential(conv, nn.ReLU(), conv))

    def batch_norm(self):
        x, channels = self.x, self.x.shape[1]
        kind = nn.BatchNorm2d if x.ndim == 4 else nn.BatchNorm1d
        norm = kind(
            channels, eps=self.pick([1e-5, 1e-3, 0.5]), affine=self.pick([True, True, False])
        )
        values = x.transpose(0, 1).flatten(1)
        norm.running_mean = values.mean(1) + torch.randn(channels) * values.std(1) / 3
        norm.running_var = values.var(1) * (0.5 + torch.rand(channels))
        if norm.affine:
            norm.weight.data = torch.tensor(
                [self.pick([1, 0.5, 3, -1, -2, 0.0]) for _ in values]
            ).float()
            norm.bias.data = torch.randn(channels) / 2
        self.then(norm)

    def activation(self):
        gain = 4 / float(self.x.std())
        options = [nn.ReLU(), nn.ReLU(inplace=True), F.relu, torch.relu, lambda x: x.relu()]
        options += [nn.ReLU6(), lambda x: F.relu6(x * gain), lambda x: (x * gain).clamp(-2, 3)]
        options += [nn.LeakyReLU(), nn.LeakyReLU(0.2), lambda x: F.leaky_relu(x, 0.1)]
        self.then(self.pick(options))

    def max_pool(self):
        arguments = self.sizes(1, 2, 3), self.pick([None, self.sizes(1, 2, 3)]), self.sizes(0, 0, 1)
        dilation = self.pick([1, 1, 1, self.sizes(1, 2)])
        self.then(self.named(nn, "MaxPool{}d")(*arguments, dilation, ceil_mode=self.coin()))

    def avg_pool(self):
        arguments = [self.sizes(2, 3), self.sizes(1, 2, 3), self.sizes(0, 0, 1)]
        arguments += [self.coin(), self.coin(), self.pick([None, None, 5])][: self.axes + 1]
        pool = self.named(F, "avg_pool{}d")
        self.then(lambda x: pool(x, *arguments))

    def adaptive_pool(self):
        kind = self.pick(["AdaptiveAvgPool{}d", "AdaptiveMaxPool{}d"])
        self.then(self.named(nn, kind)(self.sizes(1, 2, 3)))

    def other(self):
        sides, offset = self.sizes(0, 1, 2) + self.sizes(0, 1), self.by_channel(self.x.std())
        options = [nn.Dropout(), nn.Identity(), lambda x: F.pad(x, sides), lambda x: offset - 2 * x]
        options.append(lambda x: x.flatten(1).reshape(x.shape).contiguous())
        self.then(self.pick(options))

    def join(self):
        """With any earlier tensor of the size, or with a new branch."""
        start, channels = len(self.tensors) - 1, self.x.shape[1]
        self.then(self.named(nn, "Conv{}d")(channels, channels, 3, padding=1, bias=self.coin()))
        if self.coin():
            self.pick([self.batch_norm, self.activation])()
        alike = [
            n
            for n in range(self.first, len(self.tensors))
            if self.tensors[n].shape[2:] == self.x.shape[2:]
        ]
        if self.coin():
            others = [start, *self.rng.choices(alike, k=self.pick([0, 0, 1]))]
            self.step(lambda _, tensors: torch.cat([*(tensors[n] for n in others), tensors[-1]], 1))
        else:
            n = self.pick([n for n in alike if self.tensors[n].shape == self.x.shape])
            alpha = self.pick([1, 1, 1, -1, 0.05, 30])
            self.step(lambda _, tensors: torch.add(tensors[-1], tensors[n], alpha=alpha))

    def head(self):
        axes = tuple(range(2, self.x.ndim))
        options = [nn.Flatten(), lambda x: x.view(x.size(0), -1), lambda x: torch.flatten(x, 1)]
        options += [lambda x: x.movedim(1, -1).reshape(len(x), -1), lambda x: x.mean(axes)]
        options += [lambda x: x.amax(axes), lambda x: x.flatten(2).max(-1).values]
        self.then(self.pick(options))
        if self.x.ndim > 2:
            self.then(nn.Flatten())
        if self.x.shape[1] <= 32 and self.coin():
            self.batch_norm()
        for last in self.pick([[True], [False, True]]):
            self.then(nn.Linear(prod(self.x.shape[1:]), self.rng.randint(1, 7), self.coin()))
            if not last:
                self.activation()
        if self.x.abs().max() < 5 and self.pick([True, False, False]):
            self.then(self.pick([nn.Softmax(1), lambda x: F.log_softmax(x, -1)]))

    def build(self):
        self.first = len(self.tensors) - 1
        kinds = [self.conv] * 3 + [self.activation, self.join, self.max_pool] * 2
        kinds += [self.batch_norm, self.avg_pool, self.adaptive_pool, self.twice, self.other]
        for _ in range(self.rng.randint(1, 6)):
            self.pick(kinds)()
        if self.pick([True, True, False]):
            self.head()
        return self.model, self.tensors[0]


@torch.no_grad()
def random_model(seed):
    """A model in eval mode, and a batch of 96 inputs."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return Builder(seed).build()
