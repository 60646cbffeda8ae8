"""One product or quantiser to time."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """The weight is n x k. Without one, k is the input's width and n the output's."""

    scheme: str
    m: int
    n: int
    k: int
    groups: int = 1
    # Each expert's live rows, out of m. Empty if each has m.
    live_rows: tuple[int, ...] = ()

    @property
    def layer(self) -> tuple[str, int, int, int]:
        """What cases with the same weights share."""
        return self.scheme, self.n, self.k, self.groups

    @property
    def multiplies(self) -> bool:
        return not self.scheme.startswith(("silu-mul", "quant-"))

    @property
    def size(self) -> str:
        return f"{self.n} x {self.k}" + (f", E = {self.groups}" if self.groups > 1 else "")

    def __str__(self) -> str:
        return f"{self.scheme}, M = {self.m}, {self.size}"
