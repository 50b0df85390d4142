"""Hydra configs, installed as textdet_torch.conf."""
