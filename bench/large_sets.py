"""A million text embeddings and ten million SIFT descriptors, made from Debian's packages.

Each set is made once, which takes a few minutes, and is kept under build/. No query is among the
rows.
"""

import importlib.util
import random
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bench.harness import PREPARED
from bench.real_data import Vectors, read_dictionary

QUERIES = 1_000
USED_QUERIES = 500
MILLION = 1_000_000
TEXT_ROWS, SIFT_ROWS = MILLION, 10 * MILLION

LANGUAGES = ("eng-deu", "deu-eng", "hun-eng", "epo-eng", "pol-eng")
DICTIONARIES = ("dict-gcide", "dict-wn", *(f"dict-freedict-{pair}" for pair in LANGUAGES))
# Pronunciations, tags and labels, which most entries of one dictionary would have in common.
BOILERPLATE = re.compile(r"<.*?>|\\.*?\\| /.*?/|\[1913 Webster]|\b(see|Synonyms?):|[{}]")

WALLPAPERS = (
    "lomiri-wallpapers-16.04",
    "mate-backgrounds",
    "plasma-workspace-wallpapers",
    "ukui-wallpapers",
)
# Patches of one picture overlap, so a query from a picture that gave rows would be too easy.
HELD_OUT = re.compile("Bridge_by|BytheWater|Dragonfly|FallenLeaf|LadyBird|picosdeeuropa")
TILE_PIXELS, STEP_PIXELS, MARGIN_PIXELS = 512, 5, 12

Descriptors = NDArray[np.uint8]


@dataclass
class LargeSet:
    name: str
    metric: str
    vectors: Vectors
    queries: Vectors
    texts: pa.Array | None = None
    query_texts: Sequence[str] = ()

    @property
    def label(self) -> str:
        """Begins the names of the files that are kept for it."""
        return f"{self.name}-{len(self.vectors)}"


def _unpacked(package: str) -> Path:
    """The package's files, without installing it."""
    folder = PREPARED / "packages" / package
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            download = ["apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root", package]
            subprocess.run(download, cwd=work, check=True)
            (archive,) = Path(work).glob("*.deb")
            subprocess.run(["dpkg-deb", "--extract", archive, "files"], cwd=work, check=True)
            Path(work, "files").rename(folder)
    return folder


def _save(path: Path, rows: NDArray[np.generic]) -> None:
    partial = path.with_suffix(".partial.npy")
    np.save(partial, rows)
    partial.rename(path)


# ---- Text ----


def _entries() -> Iterator[str]:
    entries: list[bytes] = []
    for package in DICTIONARIES:
        entries += read_dictionary(next(_unpacked(package).rglob("*.index")))
    for place in np.random.default_rng(1).permutation(len(entries)):
        if words := BOILERPLATE.sub(" ", entries[place].decode(errors="ignore")).split():
            yield " ".join(words)


def _embedded_entries() -> Iterator[tuple[str, Vectors]]:
    """WordLlama's embedding is the mean of a vector for each token. Its wheel has the weights."""
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    package = importlib.util.find_spec("wordllama")
    assert package and package.origin
    model = Path(package.origin).parent
    (weights,) = load_file(model / "weights" / "l2_supercat_256.safetensors").values()
    weights = weights.astype(np.float32)
    config = model / "tokenizers" / "l2_supercat_tokenizer_config.json"
    tokenizer = Tokenizer.from_file(str(config)).compile()
    seen = set()
    for text in _entries():
        tokens = np.sort(tokenizer.encode(text[:1_000], add_special_tokens=False).ids)
        if (bag := tokens.tobytes()) not in seen:
            seen.add(bag)
            total = weights[tokens].sum(axis=0)
            yield text, total / np.linalg.norm(total)


def text_set(rows: int) -> LargeSet:
    """Dictionary entries in random order, with 256-dimensional embeddings of length 1."""
    vector_path, text_path = PREPARED / "entries.npy", PREPARED / "entries.txt"
    if not vector_path.exists():
        print("  (embedding dictionary entries; they are kept for later runs)", flush=True)
        texts, made = zip(*islice(_embedded_entries(), QUERIES + TEXT_ROWS), strict=True)
        text_path.write_text("\n".join(texts), "utf-8")
        _save(vector_path, np.stack(made))
    vectors, lines = np.load(vector_path, "r"), text_path.read_text("utf-8").split("\n")
    part = slice(QUERIES, QUERIES + rows)
    queries, bodies = np.array(vectors[:USED_QUERIES]), pa.array(lines[part])
    return LargeSet("text", "cosine", np.array(vectors[part]), queries, bodies, lines[:QUERIES])


# ---- SIFT ----


def _pictures() -> list[Path]:
    """A wallpaper comes in several sizes, of which this takes the largest."""
    by_name = {}
    files = [path for package in WALLPAPERS for path in _unpacked(package).rglob("*.[jp][pn]g")]
    for path in sorted(files, key=lambda path: (path.lstat().st_size, path)):
        if path.lstat().st_size > 100_000 and path.stem != "screenshot":
            in_theme = re.search("([^/]+)/contents/", str(path))
            by_name[in_theme[1] if in_theme else re.sub(r"_\d+x\d+$", "", path.stem)] = path
    return sorted(by_name.values())


def _tile_descriptors(picture: Path) -> list[Descriptors]:
    """Descriptors on a grid, where the picture is not flat, at each of its halved sizes."""
    import cv2

    cv2.setNumThreads(1)
    sift, grey = cv2.SIFT.create(), cv2.imread(str(picture), cv2.IMREAD_GRAYSCALE)
    assert grey is not None
    tiles = []
    while min(grey.shape) >= TILE_PIXELS // 2:
        for top in range(0, grey.shape[0] - 64, TILE_PIXELS):
            for left in range(0, grey.shape[1] - 64, TILE_PIXELS):
                tile = grey[top : top + TILE_PIXELS, left : left + TILE_PIXELS]
                shades = tile.astype(np.float32)
                spread = cv2.sqrBoxFilter(shades, -1, (16, 16)) - cv2.blur(shades, (16, 16)) ** 2
                grid = slice(MARGIN_PIXELS, -MARGIN_PIXELS, STEP_PIXELS)
                places = np.argwhere(spread[grid, grid] > 1.5**2) * STEP_PIXELS + MARGIN_PIXELS
                if points := [cv2.KeyPoint(x, y, 2.67, 0) for y, x in places.tolist()]:
                    tiles.append(np.asarray(sift.compute(tile, points)[1], np.uint8))
        grey = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return tiles


def _describe(pictures: list[Path]) -> Descriptors:
    """Distinct rows. Those of a tile stay together, so the stream comes in clusters."""
    with ProcessPoolExecutor() as processes:
        tiles = [tile for some in processes.map(_tile_descriptors, pictures) for tile in some]
    rows = np.concatenate([tiles[at] for at in np.random.default_rng(1).permutation(len(tiles))])
    weights = np.random.default_rng(2).integers(1 << 63, size=32, dtype=np.uint64)
    hashes = np.einsum("ij,j->i", rows.view(np.uint32), weights)
    return rows[np.sort(np.unique(hashes, return_index=True)[1])]


def sift_set(rows: int) -> LargeSet:
    """128-dimensional descriptors of wallpapers' patches, as float32."""
    path = PREPARED / "sift.npy"
    if not path.exists():
        print("  (describing wallpapers; the descriptors are kept for later runs)", flush=True)
        pictures = _pictures()
        held_out = [picture for picture in pictures if HELD_OUT.search(str(picture))]
        queries = np.random.default_rng(1).permutation(_describe(held_out))[:QUERIES]
        others = _describe([picture for picture in pictures if picture not in held_out])
        _save(path, np.concatenate([queries, others[:SIFT_ROWS]]))
    vectors = np.array(np.load(path, "r")[: QUERIES + rows], np.float32)
    return LargeSet("SIFT", "l2", vectors[QUERIES:], vectors[:USED_QUERIES])


SETS = {"text": text_set, "SIFT": sift_set}


def word_runs(data: LargeSet, length: int) -> list[str]:
    """A run of neighbouring words for each query, from the texts that are not among the rows.

    A word that the text has had already is skipped, since engines weigh repeats differently.
    """
    texts = [list(dict.fromkeys(re.findall(r"[^\W_]+", text.lower()))) for text in data.query_texts]
    draw = random.Random(length)
    runs = []
    for words in draw.choices([text for text in texts if len(text) >= length], k=USED_QUERIES):
        start = draw.randrange(len(words) - length + 1)
        runs.append(" ".join(words[start : start + length]))
    return runs
