"""Train a detector: python train.py vocab=200"""

from pathlib import Path

from textdet_torch.cli.experiments import launch

if __name__ == "__main__":
    launch("train", Path(__file__).with_name("conf"))
