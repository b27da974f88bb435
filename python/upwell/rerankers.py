"""How a hybrid search fuses its two lists of hits into `_relevance_score`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RRFReranker:
    """Sums 1 / (K + rank)."""

    K: int = 60
    return_score: str = "relevance"


@dataclass(frozen=True)
class LinearCombinationReranker:
    """Scales both scores to 0..1, and gives the vector's this weight and the text's the rest."""

    weight: float = 0.7
    fill: float = 1.0
    return_score: str = "relevance"
