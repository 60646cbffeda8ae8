"""Our modules' tensors, made inside Transformers' loader.

The loader then places them, offloads them and shows its progress, as it does for any other.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Size, Tensor
from transformers.core_model_loading import WeightConverter

# Each reads a stored tensor, onto the device and into the type of the unit's anchor.
Readers = Mapping[str, Callable[[], Tensor]]


@dataclass
class Unit:
    """A module whose tensors are made together, from several stored ones."""

    name: str
    # The key in it that all of those are sent to.
    anchor: str
    # Its tensors, by their keys in it.
    make: Callable[[Readers], Mapping[str, Tensor]]
    # The stored shape and the model's, if they differ and the anchor is to be initialised anew.
    mismatch: tuple[Size, Size] | None = None


class UnitConverter(WeightConverter):  # type: ignore[misc]
    """It looks keys up, where a pattern for each layer would take quadratic time."""

    def __init__(self, units: Mapping[str, Unit], is_on_host: bool) -> None:
        """`units` are by each stored key after the model's renamings, and by their anchors."""
        super().__init__("qgemm", "qgemm", [None], force_cpu=is_on_host)
        self._units = units
        self._readers: dict[str, Callable[[], Tensor]] = {}

    def __deepcopy__(self, memo: object) -> "UnitConverter":
        """The loader makes a copy for each key."""
        return UnitConverter(self._units, self.force_cpu)

    def rename_source_key(self, source_key: str) -> tuple[str, str | None]:
        unit = self._units.get(source_key)
        return (f"{unit.name}.{unit.anchor}", "qgemm") if unit else (source_key, None)

    def add_tensor(self, target: str, source: str, _: str, read: Callable[[], Tensor]) -> None:
        self._readers[source] = read

    def convert(self, target: str, loading_info: Any, **_: object) -> dict[str, Tensor]:  # noqa: ANN401
        unit = self._units[target]
        loading_info.missing_keys.discard(target)
        if unit.mismatch:
            loading_info.mismatched_keys.add((target, *unit.mismatch))
        return {f"{unit.name}.{key}": each for key, each in unit.make(self._readers).items()}
