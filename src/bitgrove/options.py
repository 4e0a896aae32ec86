"""What a user may choose about compilation. No choice changes an answer."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bitgrove.errors import FileError, MissingFileError, OptionError

STRATEGIES = ("auto", "sliced", "hybrid", "lanes", "walk")
MIN_BLOCK_ROWS, MAX_BLOCK_ROWS = 32, 1 << 16


@dataclass(frozen=True, kw_only=True)
class Options:
    """Every default is chosen from the model, the batch and the machine.

    `cpu` names the CPU to generate code for, such as "haswell". `strategy` is how rows go through
    trees, and `block_rows`, a power of two, how many go together. `gathers` says whether to load
    scattered values with one instruction. `passes` maps "PASS.OPTION" to a value, or is the path
    of a TOML or JSON file that does.
    """

    cpu: str | None = None
    strategy: str = "auto"
    block_rows: int | None = None
    gathers: bool | None = None
    passes: Mapping[str, Any] | str | os.PathLike[str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not isinstance(self.cpu, str | None):
            raise OptionError(f"cpu must be a name or None, not {self.cpu!r}")
        if self.strategy not in STRATEGIES:
            raise OptionError(f"unknown strategy {self.strategy!r}; use {', '.join(STRATEGIES)}")
        if self.block_rows is not None and not _is_block_size(self.block_rows):
            raise OptionError(
                f"block_rows must be a power of two from {MIN_BLOCK_ROWS} to {MAX_BLOCK_ROWS}, "
                f"not {self.block_rows!r}"
            )
        if not isinstance(self.gathers, bool | None):
            raise OptionError(f"gathers must be True, False or None, not {self.gathers!r}")
        passes = self.passes
        if isinstance(passes, str | os.PathLike):
            passes = _read_settings(Path(passes))
        if not isinstance(passes, Mapping):
            raise OptionError(f"passes must be a mapping or the path of a file, not {passes!r}")
        object.__setattr__(self, "passes", _flatten(passes))


def pass_settings(options: Options) -> Mapping[str, Any]:
    assert isinstance(options.passes, Mapping)
    return options.passes


def _is_block_size(rows: object) -> bool:
    return type(rows) is int and MIN_BLOCK_ROWS <= rows <= MAX_BLOCK_ROWS and rows.bit_count() == 1


def _read_settings(path: Path) -> Any:
    import tomllib

    try:
        text = path.read_text(encoding="utf-8-sig")
        return json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except FileNotFoundError:
        raise MissingFileError(f"there is no pass configuration file {path}") from None
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise OptionError(f"{path} is neither TOML nor JSON: {error}") from None


def _flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A table named after a pass holds that pass's options."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{option}": setting for option, setting in value.items()}
        else:
            flat[key] = value
    return flat
