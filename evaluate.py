"""Score a detector: python evaluate.py scales=mser"""

from pathlib import Path

from textdet_torch.cli.experiments import launch

if __name__ == "__main__":
    launch("evaluate", Path(__file__).with_name("conf"))
