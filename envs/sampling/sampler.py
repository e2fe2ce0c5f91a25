"""The half of a problem that draws its steps. A sampler needs no model of what it draws."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from gtdsweep.core.sparse import Features

Steps = dict[str, Features]  # the arrays of a `Transitions`, by field


class Sampler(Protocol):
    """Workers receive a sampler as a pickle, and draw their own steps from it."""

    @property
    def gamma(self) -> float: ...

    @property
    def independent_steps(self) -> bool:
        """Whether each step starts afresh, and not from the successor of the step before."""

    @property
    def active(self) -> int | None:
        """The most non-zeros in a row of features, if its steps hold them as a `csr_array`."""

    def walk(self, seed: int, lengths: Iterable[int], second_sample: bool) -> Iterator[Steps]:
        """Yield the seed's trajectory in chunks of the given lengths, which must not change its steps."""


class SamplerWrapper:
    """The base of a sampler that changes the steps of another."""

    def __init__(self, inner: Sampler) -> None:
        self.inner = inner
        self.gamma, self.independent_steps, self.active = inner.gamma, inner.independent_steps, inner.active
