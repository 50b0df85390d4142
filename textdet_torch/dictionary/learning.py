"""Learn the encoder from patches of text, without labels (thesis 5.1.1)."""

import torch
from torch import Tensor

from textdet_torch.dictionary.encoder import PATCH, DictionaryEncoder
from textdet_torch.dictionary.spherical_kmeans import spherical_kmeans
from textdet_torch.dictionary.whitening import fit_zca, normalise_contrast

_PATCHES_AN_ENTRY = 300
_MIN_PATCHES = 60_000


def learn_dictionary(encoder: DictionaryEncoder, windows: Tensor, seed: int) -> None:
    """Fit the whitening and the entries to random 8x8 patches of (n, H, W) grey windows."""
    generator = torch.Generator().manual_seed(seed)
    every_patch = windows.unfold(1, PATCH, 1).unfold(2, PATCH, 1)
    count = max(_MIN_PATCHES, _PATCHES_AN_ENTRY * encoder.vocab)
    chosen = [torch.randint(size, (count,), generator=generator) for size in every_patch.shape[:3]]
    patches = normalise_contrast(every_patch[tuple(chosen)].flatten(1).to(encoder.dictionary))
    mean, whitening = fit_zca(patches)
    encoder.whitening_mean.copy_(mean)
    encoder.whitening.copy_(whitening)
    encoder.dictionary.copy_(
        spherical_kmeans((patches - mean) @ whitening, encoder.vocab, generator)
    )
