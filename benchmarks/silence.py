"""How much of its budget the block of memories takes when a request has nothing to do with them.

    python benchmarks/silence.py FOLDER [--embedders multilingual english intfloat/e5-small-v2]

The requests are model-written. A few happen to touch what some conversation is about, and are counted all the same.
"""

import argparse
from pathlib import Path
from statistics import fmean

from conversations import load, print_table
from systems import CachedEmbeddings, holding

from langgraph_memory.language.terms import count_tokens

BUDGET = 1000
OFF_TOPIC = {
    "english": [
        "what is 17 x 23?",
        "What is the capital of Australia?",
        "Translate 'good morning' into French.",
        "How many ounces are in a pound?",
        "Explain how photosynthesis works.",
        "Who wrote Pride and Prejudice?",
        "What is the boiling point of water at sea level?",
        "Write a haiku about a lighthouse.",
        "Convert 72 degrees Fahrenheit to Celsius.",
        "What is the difference between TCP and UDP?",
        "When did the Roman Empire fall?",
        "How far is the Moon from the Earth?",
        "Give me a synonym for 'ubiquitous'.",
        "What is the square root of 144?",
        "Why is the sky blue?",
        "How do I reverse a linked list in C?",
        "Tell me a joke.",
        "What does DNA stand for?",
        "Summarise the causes of the First World War.",
        "How does a diesel engine work?",
        "What's the chemical symbol for gold?",
        "Can you help me solve 3x + 5 = 20?",
        "Is a tomato a fruit or a vegetable?",
        "How do I tie a bowline knot?",
        "List the planets in order.",
        "What is the speed of light?",
        "Define 'entropy'.",
        "How tall is Mount Everest?",
        "Thanks, that's all.",
        "Which language has the most native speakers?",
    ],
    "japanese": [
        "17かける23はいくつですか？",
        "オーストラリアの首都はどこですか？",
        "光合成の仕組みを説明してください。",
        "「おはよう」をフランス語に訳して。",
        "水の沸点は何度ですか？",
        "ローマ帝国が滅んだのはいつですか？",
        "灯台についての俳句を作ってください。",
        "TCPとUDPの違いは何ですか？",
        "空はなぜ青いのですか？",
        "月までの距離を教えてください。",
        "金の元素記号は？",
        "144の平方根を求めて。",
        "太陽系の惑星を順番に挙げてください。",
        "ディーゼルエンジンはどうやって動きますか？",
        "エベレストの高さは？",
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--embedders", nargs="+", default=["default"])
    options = parser.parse_args()
    rows = []
    for embedder in options.embedders:
        with CachedEmbeddings(embedder) as embeddings:
            for name, conversations in load(options.folder, options.sets).items():
                language = "english" if conversations[0]["questions"][0]["question"].isascii() else "japanese"
                with holding("ours", embeddings, *conversations) as system:
                    used = [
                        count_tokens(system.context(conversation["id"], request, BUDGET))
                        for conversation in conversations
                        for request in OFF_TOPIC[language]
                    ]
                rows.append([embedder, name, fmean(used), 100 * used.count(0) / len(used)])
    print_table(["embedder", "data", f"mean tokens of {BUDGET}", "empty blocks, %"], rows)


if __name__ == "__main__":
    main()
