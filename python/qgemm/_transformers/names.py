"""A checkpoint's names in a model, by Transformers' own table of conversions."""

from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import (
    Concatenate,
    MergeModulelist,
    WeightConverter,
    WeightRenaming,
    rename_source_key,
)


class Names:
    """Of the model as it is now."""

    def __init__(self, model: PreTrainedModel, conversions: Sequence[Any] | None = None) -> None:
        """By default with all of the model's conversions."""
        if conversions is None:
            conversions = get_model_conversion_mapping(model)
        self.conversions = conversions
        self._renamings = [each for each in conversions if isinstance(each, WeightRenaming)]
        self._converters = [each for each in conversions if isinstance(each, WeightConverter)]
        self._prefix = model.base_model_prefix
        self._modules = dict(model.named_modules(remove_duplicate=False))
        self.tensors = model.state_dict()

    def locate(self, stored: str) -> str | None:
        """The model's name for a stored module, which may have gained or lost a head around it."""
        prefix = f"{self._prefix}."
        renamed = self.apply_renamings(f"{stored}.weight").rpartition(".")[0]
        choices = renamed, renamed.removeprefix(prefix), prefix + renamed, stored
        return next((each for each in choices if each in self._modules), None)

    def apply_renamings(self, key: str) -> str:
        """As the loader has it when it looks for a converter."""
        renamed: str = rename_source_key(key, self._renamings, [])[0]
        return renamed

    def convert(self, key: str) -> tuple[str, Any, str]:
        """The model's name, any converter on the way, and the pattern of that which matched."""
        where = self._prefix, self.tensors
        name, pattern = rename_source_key(key, self._renamings, self._converters, *where)
        if name not in self.tensors and key in self.tensors:
            return key, None, ""
        matching = (each for each in self._converters if pattern in each.source_patterns)
        return name, next(matching, None), pattern

    def rename(self, key: str) -> tuple[str, int | None]:
        """As `Rename` says."""
        name, converter, pattern = self.convert(key)
        if converter is None:
            return name, 0
        first, *others = converter.operations
        is_stacked = isinstance(first, MergeModulelist) and first.dim == 0
        is_joined = all(isinstance(each, Concatenate) and each.dim == 1 for each in others)
        return name, converter.source_patterns.index(pattern) if is_stacked and is_joined else None
