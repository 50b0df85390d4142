"""Everything beside the weights that decides a word model's answers. Its file holds all of it."""

from dataclasses import dataclass, field

from textdet_torch.dictionary.encoder import check_vocab
from textdet_torch.errors import require


@dataclass(frozen=True)
class Architecture:
    """The layers above the encoder. Triples are for strides 4, 8 and 16.

    Attributes:
        stem: The widths that the codes and the tones are brought to.
        down: How many layers follow each stride's first, on the way down.
        up: How many layers strides 4 and 8 have on the way back up.
        residual: Whether those layers come in pairs, with their input added to their output.
        ceiling: If not 0, no activation passes it, so that eight bits can hold one.
        head: What the output channels mean; see ``head.py``.
    """

    stem: tuple[int, int] = (32, 16)
    widths: tuple[int, int, int] = (32, 96, 128)
    down: tuple[int, int, int] = (2, 2, 6)
    up: tuple[int, int] = (2, 2)
    residual: bool = True
    ceiling: float = 6.0
    head: str = "centres"

    def __post_init__(self) -> None:
        widths, depths = (*self.stem, *self.widths), (*self.down, *self.up)
        require(all(1 <= width <= 1024 for width in widths), "widths must be from 1 to 1024")
        require(all(0 <= depth <= 32 for depth in depths), "depths must be from 0 to 32")
        weights = sum(
            9 * w * w * (d + u + 1)
            for w, d, u in zip(self.widths, self.down, (*self.up, 0), strict=True)
        )
        require(weights <= 30_000_000, "the network would have over 30 million weights")
        require(self.ceiling >= 0, "the ceiling must not be negative")
        require(self.head in ("centres", "sides"), f"there is no head {self.head}")


@dataclass(frozen=True)
class Heights:
    """Which text a level of the pyramid answers for, in its own pixels.

    Words from ``least`` to ``most`` get an outline, and the level nearest ``best`` is trusted most.
    Text under ``finer`` is looked at again one level down, and under ``enlarge`` at twice its size.
    """

    least: float = 6.0
    best: float = 22.0
    most: float = 36.0
    finer: float = 15.0
    enlarge: float = 6.5

    def __post_init__(self) -> None:
        require(1 <= self.least <= self.best <= self.most, "heights must rise from least to most")


@dataclass(frozen=True)
class Search:
    """Levels from ``whole_from`` up are scanned whole, the others where these logits are passed."""

    whole_from: int = 1
    finer_logit: float = -2.5
    enlarge_logit: float = 0.0

    def __post_init__(self) -> None:
        require(0 <= self.whole_from <= 8, "whole_from must be from 0 to 8")


@dataclass(frozen=True)
class Decoding:
    """How cells become words.

    Attributes:
        core_logit, link_logit: What a cell, and a link between two, must pass.
        overlap: Pieces are one word if each reaches this far into the other, in word heights.
        peak_share, mean_share: A score is the sigmoid of these shares of the core's logits.
        company: Added to that logit in an image that is full of text.
        padding: Added all around an outline, in word heights.
        bend: How far a word must bulge or taper, in its heights, to get more than a rectangle.
        slack: How far a word may rise, in its heights, and still lie parallel to the others.
        lean: A page is upside down if its words face right by less than this, on average.
        least_shrunken: On a shrunken level, lower words are guesses, and the level below decides.
    """

    core_logit: float = -0.4
    link_logit: float = 0.0
    overlap: float = 0.05
    peak_share: float = 0.6
    mean_share: float = 0.05
    company: float = 0.9
    padding: float = 0.035
    bend: float = 0.12
    slack: float = 0.25
    lean: float = 0.3
    least_shrunken: float = 8.4


@dataclass(frozen=True)
class WordSettings:
    """``threshold`` is the least score of a word."""

    vocab: int = 32
    threshold: float = 0.7
    architecture: Architecture = field(default_factory=Architecture)
    heights: Heights = field(default_factory=Heights)
    search: Search = field(default_factory=Search)
    decoding: Decoding = field(default_factory=Decoding)

    def __post_init__(self) -> None:
        check_vocab(self.vocab)
