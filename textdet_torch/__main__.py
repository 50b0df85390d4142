"""``python -m textdet_torch`` is the ``textdet`` command."""

from textdet_torch.cli.main import main

if __name__ == "__main__":
    main()
