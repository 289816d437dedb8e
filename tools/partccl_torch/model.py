"""A decoder-only transformer, and tokens to train it on."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    vocabulary: int
    length: int


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width = shape.width
        self.head_width = width // shape.heads
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, states: Tensor) -> Tensor:
        normed = self.attention_norm(states)
        # Under tensor parallelism a rank has only some of the heads.
        query, key, value = (
            project(normed).unflatten(-1, (-1, self.head_width)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        states = states + self.mix(attended.transpose(1, 2).flatten(2))
        return states + self.down(functional.gelu(self.up(self.feed_norm(states))))


class Transformer(nn.Module):
    """Gives each sequence's loss in predicting its next tokens."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.embedding = nn.Embedding(shape.vocabulary, shape.width)
        self.positions = nn.Parameter(torch.randn(shape.length, shape.width))
        self.blocks = nn.Sequential(*(Block(shape) for _ in range(shape.layers)))
        self.norm = nn.LayerNorm(shape.width)
        self.head = nn.Linear(shape.width, shape.vocabulary)

    def forward(self, tokens: Tensor) -> Tensor:
        states = self.blocks(self.embedding(tokens[:, :-1]) + self.positions)
        logits, targets = self.head(self.norm(states)), tokens[:, 1:]
        losses = functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
        return losses.view_as(targets).mean(1)


def seeded_model(shape: Shape, seed: int = 0) -> Transformer:
    torch.default_generator.manual_seed(seed)
    return Transformer(shape)


def seeded_tokens(shape: Shape, sequences: int) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.randint(shape.vocabulary, (sequences, shape.length + 1), generator=generator)
