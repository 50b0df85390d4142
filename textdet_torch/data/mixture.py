"""The public sets that the shipped model learns from and that the scoreboard runs on."""

from dataclasses import replace
from pathlib import Path

from textdet_torch.data.datasets import Dataset, icdar2003, icdar2013, text_free
from textdet_torch.data.folder import folder
from textdet_torch.data.sample import split_by_image, without

# How often each set's images are drawn, and the share of them that is held out for validation.
_USE = {
    "icdar2013": (1.0, 0.2),
    "icdar2015": (1.3, 0.1),
    "total-text": (1.0, 0.1),
    "funsd": (1.6, 0.12),
    "au-mstr": (0.8, 0.16),
    "msra-td500": (1.2, 0.2),
    "born-digital": (0.25, 0.05),
    "backgrounds": (1.5, 0.2),
}


def public_sets(root: Path) -> dict[str, Dataset]:
    """Each set under ``root``, with a fixed validation split. No test image is in another split."""
    old, new = icdar2003(root / "icdar2003"), icdar2013(root / "icdar2013")
    # ICDAR 2013 annotated many of the same photographs again, more carefully.
    sets = {
        "icdar2013": replace(
            new, train=new.train + without(old.train, (s.digest for s in new.train))
        ),
        "born-digital": icdar2013(root / "born-digital", challenge=1),
        "backgrounds": text_free(root / "backgrounds"),
    }
    sets |= {name: folder(root / name, None, 0, 0) for name in _USE if name not in sets}
    tested = [sample.digest for each in (old, *sets.values()) for sample in each.test]
    for name, (weight, held_share) in _USE.items():
        train, validation = split_by_image(without(sets[name].train, tested), held_share, seed=0)
        train = [replace(s, weight=weight, whole_lines=name == "msra-td500") for s in train]
        sets[name] = Dataset(name, train, sets[name].test, validation)
    return sets


def mixture(root: Path) -> Dataset:
    """All of :func:`public_sets`. It validates on those of words, and tests on ICDAR 2013."""
    sets = public_sets(root)
    train = [sample for each in sets.values() for sample in each.train]
    validation = [s for name, each in sets.items() if name != "msra-td500" for s in each.validation]
    return Dataset("mixture", train, sets["icdar2013"].test, validation)
