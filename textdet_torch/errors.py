"""Faults that the user can put right."""


class TextDetError(ValueError):
    """Bad input or a bad setting. The message is one line that names the cause."""


class ImageError(TextDetError):
    """An image that cannot be read whole."""


def require(condition: object, message: str) -> None:
    """Raise :class:`TextDetError` with ``message`` unless ``condition`` holds."""
    if not condition:
        raise TextDetError(message)


def install_hint(*packages: str) -> str:
    """How to get optional packages, in or outside a checkout."""
    return f"another package: pip install {' '.join(packages)}"
