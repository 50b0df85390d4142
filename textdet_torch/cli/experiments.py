"""What ``train`` and ``evaluate`` share: Hydra."""

import importlib
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from textdet_torch.cli.errors import one_line_errors
from textdet_torch.errors import TextDetError
from textdet_torch.runtime.own_process import set_up_own_process

_PATH_KEYS = ("checkpoint", "init", "detections", "data.root", "model.fonts")

OmegaConf.register_new_resolver("if_set", lambda value, yes, no: yes if value else no, replace=True)


def launch(command: str, config_folder: Path) -> None:
    """Run ``"train"`` or ``"evaluate"`` with the overrides in ``sys.argv``."""
    sweeping = not {"-m", "--multirun"}.isdisjoint(sys.argv)
    sys.argv[1:] = [_quoted(argument, sweeping) for argument in sys.argv[1:]]
    set_up_own_process()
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
    key, equals, value = ("overwrite=true" if argument == "--overwrite" else argument).partition(
        "="
    )
    if key.lstrip("+") not in _PATH_KEYS or value in ("", "null") or value[0] in "'\"":
        return key + equals + value
    paths = value.split(",") if sweeping and not os.path.exists(value) else [value]
    return f"{key}=" + ",".join(QuotedString(path, Quote.single).with_quotes() for path in paths)
