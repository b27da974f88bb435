"""How a hybrid search fuses its two lists of hits into `_relevance_score`."""

from dataclasses import dataclass

from upwell._options import refuse
from upwell.errors import InvalidError


@dataclass(frozen=True)
class RRFReranker:
    """Sums 1 / (K + rank)."""

    K: int = 60
    return_score: str = "relevance"

    def _fields(self) -> tuple[float, float, float]:
        refuse(return_score=self.return_score != "relevance")
        if self.K <= 0:
            raise InvalidError("K must be greater than 0")
        return (self.K, 0, 0)


@dataclass(frozen=True)
class LinearCombinationReranker:
    """Scales both scores to 0..1, and gives the vector's this weight and the text's the rest."""

    weight: float = 0.7
    fill: float = 1.0
    return_score: str = "relevance"

    def _fields(self) -> tuple[float, float, float]:
        refuse(fill=self.fill != 1, return_score=self.return_score != "relevance")
        if not 0 <= self.weight <= 1:
            raise InvalidError("weight must be between 0 and 1")
        return (0, self.weight, 1 - self.weight)
