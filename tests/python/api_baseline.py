"""What programs built against upwell.h rely on. Run it to record additions in tests/stored/api.txt.

Each line of that file is "KIND NAME: FACT". Sizes and offsets are those of 64-bit Linux.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HEADER = ROOT / "include" / "upwell.h"
BASELINE = ROOT / "tests" / "stored" / "api.txt"

NAME = r"\b(\w+)(?=(?:\[\w*\])?$)"
PROGRAM = '#include <stdio.h>\n#include "upwell.h"\nint main(void) {{\n{}\n}}\n'


def tidy(text):
    return re.sub(r"\s+", " ", text).strip()


def without_names(parameters):
    types = [
        each if each == "void" else re.sub(NAME, "", each).strip()
        for each in map(tidy, parameters.split(","))
    ]
    return f"({', '.join(types)})"


def members(body, prefix=""):
    """The path and type of each member, those of inner structs and unions included."""
    while body := body.strip():
        if inner := re.match(r"(?:struct|union) \{", body):
            depth, end = 1, inner.end()
            while depth:
                depth += {"{": 1, "}": -1}.get(body[end], 0)
                end += 1
            name, rest = body[end:].split(";", 1)
            yield from members(body[inner.end() : end - 1], f"{prefix}{name.strip()}.")
            body = rest
            continue
        declaration, body = body.split(";", 1)
        if pointer := re.fullmatch(r"(.*)\(\*(\w+)\)\((.*)\)", declaration):
            yield prefix + pointer[2], f"{pointer[1]}(*){without_names(pointer[3])}"
            continue
        first, *others = declaration.split(",")
        base = re.sub(r"[*\s]*(?:const\s*\*\s*)*\w+(\[\w*\])?$", "", first)
        for whole in [first, *(f"{base} {other.strip()}" for other in others)]:
            yield prefix + re.search(NAME, whole)[1], re.sub(NAME, "", whole).strip()


def facts_of(header):
    """The facts, by "KIND NAME". The compiler works out the numbers."""
    text = re.sub(r"/\*.*?\*/", " ", header.read_text(), flags=re.DOTALL)
    lines = []

    def say(subject, fact, *numbers):
        values = "".join(f", (long long)({number})" for number in numbers)
        lines.append(f'printf("{subject}: {fact}\\n"{values});')

    for name in re.findall(r"^#define (UPW_\w+) +[(\d]", text, re.MULTILINE):
        say(f"{'limit' if '_MAX_' in name else 'constant'} {name}", "%lld", name)
    text = tidy(re.sub(r"^#.*", "", text, flags=re.MULTILINE))
    text = text.replace("UPW_CALL ", "UPW_API upw_status ")
    for name, body in re.findall(r"typedef enum (\w+) \{(.*?)\}", text):
        for value in re.findall(r"(?:^|,)\s*(\w+)", body):
            say(f"enum {name}.{value}", "%lld", value)
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\} \1;", text):
        say(f"struct {name}", "%lld", f"sizeof({name})")
        for member, kind in members(body):
            place = f"offsetof({name}, {member})", f"sizeof((({name} *)0)->{member})"
            say(f"member {name}.{member}", f"at %lld, %lld bytes, {kind}", *place)
    pattern = r"(?:UPW_API|typedef) ([\w *]+?)\b(upw_\w+)\((.*?)\);"
    for result, name, parameters in re.findall(pattern, text):
        say(f"function {name}", result + without_names(parameters))
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "facts"
        command = ["cc", "-x", "c", "-", "-I", header.parent, "-o", program]
        subprocess.run(command, input=PROGRAM.format("\n".join(lines)), text=True, check=True)
        return parse(subprocess.run([program], capture_output=True, text=True, check=True).stdout)


def parse(text):
    return dict(line.split(": ", 1) for line in text.splitlines())


def place_of(member):
    """Its offset and its size."""
    return [int(number) for number in re.findall(r"\d+", member)[:2]]


def breaks(old, new):
    """How `new` would break a program that was built against `old`."""
    found = []
    for subject, was in old.items():
        kind, name = subject.split()
        may_grow = kind == "limit" or f"member {name}.struct_size" in old
        now = new.get(subject)
        if now != was and not (now and may_grow and int(now) > int(was)):
            found.append(f"{subject} was {was}, and is {now or 'gone'}")
    for subject in new.keys() - old.keys():
        kind, name = subject.split()
        size = old.get(f"struct {name.split('.')[0]}")
        # An old program's padding holds anything, so a new member cannot lie there. It may be
        # another alternative of a union.
        siblings = [
            fact for other, fact in old.items() if other.startswith(subject.split(".")[0] + ".")
        ]
        if kind != "member" or place_of(new[subject]) in map(place_of, siblings):
            continue
        if size and place_of(new[subject])[0] < int(size):
            found.append(f"{subject} lies within the {size} bytes that its struct had")
    return found


def main():
    facts = facts_of(HEADER)
    if BASELINE.exists() and (found := breaks(parse(BASELINE.read_text()), facts)):
        sys.exit("\n".join(found))
    BASELINE.write_text("".join(f"{subject}: {fact}\n" for subject, fact in facts.items()))


if __name__ == "__main__":
    main()
