"""Usage: coverage.py BUILD LEAST_PERCENT

Reports the line coverage of src/ from the counts that gcov's instrumentation left in BUILD, and
fails if it is under LEAST_PERCENT. BUILD/uncovered.txt gets the lines that never ran.
"""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

# For each file, whether each of its executable lines ran.
Coverage = dict[str, dict[int, bool]]


def read_counts(build: Path) -> Coverage:
    """A header's line counts as run if it ran in any file that includes it."""
    notes = sorted((build / "CMakeFiles" / "engine.dir" / "src").rglob("*.gcno"))
    command = ["gcov", "--json-format", "--stdout", *map(str, notes)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    coverage: Coverage = defaultdict(lambda: defaultdict(bool))
    root = Path(__file__).resolve().parents[1]
    for report in map(json.loads, output.splitlines()):
        for file in report["files"]:
            places = [(base / file["file"]).resolve() for base in (root, build)]
            for path in places:
                if path.is_relative_to(root / "src") and path.exists():
                    lines = coverage[str(path.relative_to(root))]
                    for line in file["lines"]:
                        lines[line["line_number"]] |= line["count"] > 0
    return coverage


def report(name: str, coverage: Coverage) -> float:
    ran = [ran for path in coverage if path.startswith(name) for ran in coverage[path].values()]
    percent = 100 * sum(ran) / len(ran)
    print(f"{name:<12}{percent:6.1f}%  {sum(ran):6} of {len(ran):6} lines")
    return percent


def main(build: Path, least: float) -> None:
    coverage = read_counts(build)
    with (build / "uncovered.txt").open("w") as listing:
        for path, lines in sorted(coverage.items()):
            if missed := sorted(number for number, ran in lines.items() if not ran):
                print(f"{path}:", *missed, file=listing)
    for folder in sorted({Path(path).parts[1] for path in coverage}):
        report(f"src/{folder}/", coverage)
    if report("src/", coverage) < least:
        sys.exit(f"coverage is under {least:g}%; see {build / 'uncovered.txt'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
