"""Made-up products, and their searches worked out without the engine."""

import math
import random
from collections import Counter

SCHEMA = "id int64, version int64 not null, price int32, title string, emb vector(4)"
WORDS = ["shoe", "hat", "coat", "wool", "silk", "warm", "thin", "long", "boot", "belt"]


def product(key, version):
    chance = random.Random(f"{key} {version}")
    return {
        "id": key,
        "version": version,
        "price": chance.choice([None, *range(20)]),
        "title": " ".join(chance.choices(WORDS, range(1, 11), k=chance.randint(1, 8))),
        "emb": [chance.randrange(64) / 64 for _ in range(4)],
    }


def distances(model, vector):
    return {
        key: sum((a - b) ** 2 for a, b in zip(row["emb"], vector, strict=True))
        for key, row in model.items()
    }


def scores(model, words):
    """BM25, with k1 = 1.2 and b = 0.75."""
    titles = {key: row["title"].split() for key, row in model.items()}
    average = sum(map(len, titles.values())) / len(titles)
    found = Counter()
    for word in words.split():
        counts = {key: title.count(word) for key, title in titles.items() if word in title}
        idf = math.log(1 + (len(titles) - len(counts) + 0.5) / (len(counts) + 0.5))
        for key, count in counts.items():
            damping = 1.2 * (0.25 + 0.75 * len(titles[key]) / average)
            found[key] += idf * count * 2.2 / (count + damping)
    return found
