"""What ``train`` and ``evaluate`` share: Hydra, and turning its configs into typed calls."""

import importlib
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from textdet_torch.cli.main import one_line_errors
from textdet_torch.errors import TextDetError

T = TypeVar("T")

OUTPUTS = Path("outputs")
NEWEST = OUTPUTS / "newest-model.txt"
_PATH_KEYS = ("checkpoint", "init", "detections", "data.root", "model.fonts")
_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false"}

OmegaConf.register_new_resolver("if_set", lambda value, yes, no: yes if value else no, replace=True)


def launch(command: str, config_folder: Path) -> None:
    """Run ``"train"`` or ``"evaluate"`` with the overrides in ``sys.argv``."""
    sweeping = not {"-m", "--multirun"}.isdisjoint(sys.argv)
    sys.argv[1:] = [_quoted(argument, sweeping) for argument in sys.argv[1:]]
    # Hydra then hands its errors to us instead of printing several lines.
    os.environ["HYDRA_FULL_ERROR"] = "1"

    def task(config: DictConfig) -> None:
        logging.getLogger().handlers[0].setFormatter(logging.Formatter("%(message)s"))
        with _config_errors():  # Here too, or Hydra would add a line of its own.
            settings = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
            module = importlib.import_module(f"textdet_torch.cli.{command}")
            module.run(settings, Path(HydraConfig.get().runtime.output_dir))

    task.__module__ = "__main__"  # Makes Hydra read config_path as a folder, not as a package.
    with _config_errors():
        hydra.main(str(config_folder.resolve()), command, version_base="1.3")(task)()


@contextmanager
def _config_errors() -> Iterator[None]:
    with one_line_errors():
        try:
            yield
        except MissingMandatoryValue as error:
            raise TextDetError(f"{error.full_key} is needed: add {error.full_key}=...") from error
        except (HydraException, OmegaConfBaseException) as error:
            raise TextDetError(_first_lines(str(error))) from error


def _first_lines(message: str) -> str:
    cause, _, options = message.partition("Available options")
    choices = [line.strip() for line in options.splitlines() if line.startswith("\t")]
    choices = [choice for choice in choices if not choice.startswith("provider=")]
    return cause.strip().partition("\n")[0] + (
        f"; choose from {', '.join(choices)}" * bool(choices)
    )


def _quoted(argument: str, sweeping: bool) -> str:
    """Quote a path, since Hydra's grammar rejects ``é``, ``(`` and ``~`` and rounds ``2024.10``."""
    key, _, value = argument.partition("=")
    if key.lstrip("+") not in _PATH_KEYS or value in ("", "null") or value[0] in "'\"":
        return argument
    paths = value.split(",") if sweeping and not os.path.exists(value) else [value]
    return f"{key}=" + ",".join(QuotedString(path, Quote.single).with_quotes() for path in paths)


def call_typed(function: Callable[..., T], values: Mapping[str, Any], prefix: str = "") -> T:
    """Call a function or dataclass with config values, checked against its annotations."""
    hints = get_type_hints(function)
    arguments = {}
    for key, value in values.items():
        if key not in hints:
            raise TextDetError(f"{prefix}{key} is not a setting here")
        kinds = get_args(hints[key]) or (hints[key],)
        if value is not None and Path in kinds:
            value = Path(str(value)).expanduser()
        elif type(value) is int and float in kinds:
            value = float(value)
        elif type(value) not in kinds:
            name = key if key == "vocab" else prefix + key
            raise TextDetError(f"{name} must be {_TYPE_NAMES.get(kinds[0], 'a name')}, not {value}")
        arguments[key] = value
    return function(**arguments)
