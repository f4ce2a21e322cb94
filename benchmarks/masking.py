"""Counts the messages that masking changes in conversations that hold no real secret, and times it.

    python benchmarks/masking.py FOLDER [--show]

FOLDER holds `*.jsonl.gz` files with one conversation a line: `{"messages": [{"role": ..., "text": ...}]}`.
"""

import argparse
import gzip
import json
import statistics
import time
from pathlib import Path

from langgraph_memory.models.masking import mask_personal, mask_secrets

HOSTILE = (
    *("a", "1", "4111 ", "4111111111111112 ", "sk-", "eyJ", "://a:", "a@", "a.", "+1 ", "pwd=", "pin ", "password is "),
    *("password for ", "password: '", "パスワードは", "pwd=abc123 ", "-----BEGIN PRIVATE KEY-----", "token=a", " "),
)
CUES = " password is my pass :// @ bearer private key 123 a_b"


def read(file: Path) -> list[dict[str, str]]:
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        return [message for line in lines for message in json.loads(line)["messages"]]


def seconds(text: str) -> float:
    start = time.perf_counter()
    mask_secrets(text)
    return time.perf_counter() - start


def show(text: str, masked: str) -> None:
    """Print the first thing that was masked, with the text around it."""
    start = next(index for index, pair in enumerate(zip(text, masked, strict=False)) if pair[0] != pair[1])
    print(f"    {text[max(0, start - 40) : start]!r} >> {text[start : start + 40]!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--show", action="store_true", help="print what mask_secrets changed")
    options = parser.parse_args()

    for file in sorted(options.folder.glob("*.jsonl.gz")):
        messages = read(file)
        texts = [message["text"] for message in messages]
        changed = [message for message in messages if mask_secrets(message["text"]) != message["text"]]
        print(
            f"{file.name}: {len(texts):,} messages, median {statistics.median(map(len, texts)):.0f} characters "
            f"in {statistics.median(map(seconds, texts)) * 1e6:.1f} µs; mask_secrets changes {len(changed)} "
            f"({sum(message['role'] == 'user' for message in changed)} by users), "
            f"mask_personal {sum(mask_personal(text) != text for text in texts)}"
        )
        for message in changed if options.show else ():
            show(message["text"], mask_secrets(message["text"]))

    for size in (200_000, 2_000_000):
        worst, unit = max((seconds(unit * (size // len(unit)) + CUES), unit) for unit in HOSTILE)
        print(f"slowest hostile text of {size:,} characters: {worst:.2f} s ({unit!r} repeated)")


if __name__ == "__main__":
    main()
