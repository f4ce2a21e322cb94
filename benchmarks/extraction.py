"""Model calls and input tokens that 100 turns cost in the background, beside mem0 and LangMem.

The model only counts: it finds no facts, so no system's prompt grows by what it has stored. Ours is given a summary
of full length. The schema of the reply is not part of the prompt, and is counted in a line of its own, because only
some providers charge for it. The peers need `pip install mem0ai fastembed spacy langmem`.
"""

import argparse
import json
import tempfile
from pathlib import Path

from conversations import load, print_table
from langgraph.store.memory import InMemoryStore
from pydantic import Field
from systems import CachedEmbeddings, holding

from langgraph_memory import Memory
from langgraph_memory.extraction.reply import reply_schema
from langgraph_memory.language.terms import count_tokens
from langgraph_memory.testing import ScriptedChatModel

TURNS = 100


class CountingModel(ScriptedChatModel):
    sizes: list[int] = Field(default_factory=list)

    def _generate(self, messages, stop=None, run_manager=None, **options):
        tools = json.dumps(options["tools"]) if options.get("tools") else ""
        self.sizes.append(count_tokens(tools) + sum(count_tokens(message.text) for message in messages))
        return super()._generate(messages)


def ours(turns, embeddings, burst):
    model = CountingModel(replies=[json.dumps({"ops": [], "summary": "words " * 120})])
    with tempfile.TemporaryDirectory() as folder, Memory(folder, model=model, embeddings=embeddings) as memory:
        for number, turn in enumerate(turns, 1):
            memory.for_user("u").add_messages(turn, thread_id="t")
            if number % burst == 0 and (failures := memory.flush()):
                raise RuntimeError(failures)
    return model.sizes


def mem0(turns, embeddings):
    model = CountingModel(replies=['{"memory": []}'])
    with holding("mem0", embeddings) as system:
        system._memory.llm.generate_response = lambda messages, **_: model.invoke(messages).text
        for turn in turns:
            system._memory.add(turn, user_id="u")
    return model.sizes


def langmem(turns, embeddings):
    from langmem import create_memory_store_manager

    model, store = CountingModel(), InMemoryStore(index={"embed": embeddings, "dims": 384})
    manager = create_memory_store_manager(model, namespace=("memories", "u"), store=store)
    for turn in turns:
        manager.invoke({"messages": turn})
    return model.sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", default="locomo")
    parser.add_argument("--without-mem0", action="store_true")
    options = parser.parse_args()
    texts = [message["text"] for message in load(options.data, [options.set])[options.set][0]["messages"]][: 2 * TURNS]
    turns = [
        [{"role": "user", "content": said}, {"role": "assistant", "content": reply}]
        for said, reply in zip(texts[::2], texts[1::2], strict=False)
    ]
    with CachedEmbeddings() as embeddings:
        runs = {
            "ours, a pause after each turn": ours(turns, embeddings, burst=1),
            "ours, five quick turns at a time": ours(turns, embeddings, burst=5),
            "LangMem, after each turn": langmem(turns, embeddings),
        }
        if not options.without_mem0:
            runs["mem0"] = mem0(turns, embeddings)
    schema_tokens = count_tokens(json.dumps(reply_schema(None), separators=(",", ":")))
    runs["the schema of our reply, a pause after each turn"] = [schema_tokens] * len(
        runs["ours, a pause after each turn"]
    )
    print_table(
        [f"{len(turns)} turns", "calls", "input tokens"], [[name, len(s), f"{sum(s):,}"] for name, s in runs.items()]
    )


if __name__ == "__main__":
    main()
