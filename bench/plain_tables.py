"""Three tables of ordinary rows, without vectors: a shop's orders, texts and a server's log.

Each begins with its key `id`, which counts up from 0, and has filters that pass about 1% of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench import real_data
from bench.real_data import Numbers

START_SECONDS = 1_735_689_600  # 2025-01-01.
COUNTRIES = "US DE GB FR CA IT ES NL AU SE PL BE CH AT DK NO IE FI PT NZ CZ JP MX BR GR"
SERVICES = "gateway catalogue search cart checkout payments accounts shipping reviews mail"


@dataclass
class PlainTable:
    name: str
    rows: pa.Table
    filters: Sequence[str]


class Draws:
    """Random columns of one length."""

    def __init__(self, count: int) -> None:
        self.count, self.rng = count, np.random.default_rng(1)

    def ranks(self, choices: int) -> Numbers:
        """By Zipf's law: rank n is drawn 1/n as often as the first."""
        weights = 1 / np.arange(1, choices + 1)
        return self.rng.choice(choices, self.count, p=weights / weights.sum())

    def skewed(self, values: Sequence[Any]) -> pa.Array:
        return pa.array(values).take(self.ranks(len(values)))

    def weighted(self, shares: dict[Any, float]) -> pa.Array:
        places = self.rng.choice(len(shares), self.count, p=list(shares.values()))
        return pa.array(list(shares)).take(places)

    def numerals(self, below: int) -> pa.Array:
        return pa.array(self.rng.integers(1, below, self.count)).cast(pa.string())

    def sometimes(self, values: Any, share: float) -> pa.Array:
        return pc.if_else(self.rng.random(self.count) < share, values, None)

    def arrivals(self, mean_gap_seconds: float) -> pa.Array:
        seconds = START_SECONDS + self.rng.exponential(mean_gap_seconds, self.count).cumsum()
        return pa.array((seconds * 1e6).astype(np.int64), pa.timestamp("us"))


def _joined(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _one_percent(rows: pa.Table, column: str) -> str:
    """A range of the column from its 90th percentile on."""
    low, high = np.quantile(rows[column].to_numpy(), [0.9, 0.91], method="lower")
    return f"{column} >= {low} AND {column} < {high}"


def _keyed(columns: dict[str, Any]) -> pa.Table:
    rows = pa.table(columns)
    return rows.add_column(0, pa.field("id", pa.int64(), False), [np.arange(len(rows))])


def orders(count: int) -> PlainTable:
    draw, glosses = Draws(count), real_data.glosses()
    rng = draw.rng
    words = sorted({word.title() for gloss in glosses[:5_000] for word in gloss.split()})
    names = rng.permutation([word for word in words if word.isalpha()]).tolist()
    products, customers = draw.ranks(20_000), count // 5
    prices = (np.floor(rng.lognormal(3, 1, 20_000)) + 0.99)[products]
    quantities = rng.geometric(0.6, count).astype(np.int32)
    ordered = draw.arrivals(30)
    days = ordered.cast(pa.date32()).cast(pa.int32()).to_numpy() + rng.geometric(0.4, count)
    street = draw.skewed([" Street", " Road", " Avenue", " Lane", " Way", " Close"])
    rows = _keyed(
        {
            "customer": rng.permutation(customers)[draw.ranks(customers)],
            "sku": pa.array(f"SKU-{n:08X}" for n in rng.integers(1 << 32, size=20_000)).take(
                products
            ),
            "quantity": quantities,
            "price": prices,
            "total": np.round(prices * quantities * rng.uniform(1, 1.25, count), 2),
            "discount": draw.sometimes(draw.skewed([0.1, 0.05, 0.2, 0.15, 0.5]), 0.15),
            "status": draw.weighted(
                {"delivered": 0.86, "shipped": 0.06, "cancelled": 0.04, "returned": 0.04}
            ),
            "payment": draw.skewed(["card", "wallet", "invoice", "bank transfer", "gift card"]),
            "country": draw.skewed(COUNTRIES.split()),
            "address": _joined(draw.numerals(300), " ", draw.skewed(names), street),
            "gift": rng.random(count) < 0.05,
            "ordered_at": ordered,
            "shipped_on": draw.sometimes(pa.array(days.astype(np.int32), pa.date32()), 0.95),
            "note": draw.sometimes(pa.array(glosses).take(np.arange(count) % len(glosses)), 0.03),
        }
    )
    return PlainTable("orders", rows, [_one_percent(rows, "total"), "country = 'GR'"])


def texts(share: float) -> PlainTable:
    """That share of GCIDE's entries, in random order."""
    entries = real_data.dictionary_entries()
    chosen = np.random.default_rng(1).permutation(len(entries))[: round(share * len(entries))]
    bodies = [" ".join(entries[place].split()) for place in chosen]
    rows = _keyed(
        {
            "title": [body.partition(" \\")[0][:40] for body in bodies],
            "length": np.array([len(body) for body in bodies], np.int32),
            "body": bodies,
        }
    )
    return PlainTable("texts", rows, [_one_percent(rows, "length"), "body LIKE '%iron%'"])


def log(count: int) -> PlainTable:
    draw = Draws(count)
    rng, services = draw.rng, SERVICES.split()
    service, item = draw.skewed(services), draw.numerals(1_000_000)
    status = draw.weighted({200: 0.88, 304: 0.05, 404: 0.03, 201: 0.02, 401: 0.01, 500: 0.01})
    milliseconds = np.round(rng.lognormal(3, 1, count), 2)
    took = pa.array(milliseconds).cast(pa.string())
    events = ["served item ", "cache miss for item ", "read from a replica: item ", "stored item "]
    agents = [
        f"Mozilla/5.0 ({system}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{release}.0.0.0"
        for release in range(131, 101, -1)
        for system in ("Windows NT 10.0; Win64; x64", "Linux; Android 10; K", "X11; Linux x86_64")
    ]
    clients = [".".join(map(str, parts)) for parts in rng.integers(1, 255, (50_000, 4))]
    traces = np.frombuffer(rng.bytes(16 * count).hex().encode(), "S32")
    rows = _keyed(
        {
            "at": draw.arrivals(0.01),
            "level": pc.if_else(
                pc.equal(status, 500), "ERROR", pc.if_else(pc.less(status, 400), "INFO", "WARN")
            ),
            "service": service,
            "host": _joined(service, "-", draw.numerals(13), ".eu-west-1.internal"),
            "client": draw.skewed(clients),
            "method": draw.weighted({"GET": 0.85, "POST": 0.1, "PUT": 0.03, "DELETE": 0.02}),
            "path": _joined("/api/v2/", service, "/items/", item),
            "status": status.cast(pa.int32()),
            "bytes": rng.lognormal(8, 1.5, count).astype(np.int64),
            "milliseconds": milliseconds,
            "trace": pa.array(traces).cast(pa.string()),
            "agent": draw.skewed(agents),
            "message": _joined(draw.skewed(events), item, " in ", took, " ms"),
        }
    )
    return PlainTable("log", rows, [_one_percent(rows, "bytes"), "level = 'ERROR'"])
