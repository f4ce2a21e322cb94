"""Measures forgetting: which messages are taken for requests, what a model's decision hides, and how far echoes reach.

    python benchmarks/forgetting.py requests FILE [--among N] [--model NAME | --replies FILE | --write-prompts FILE]
    python benchmarks/forgetting.py ordinary FILE...
    python benchmarks/forgetting.py echoes FILE...
    python benchmarks/forgetting.py errors FILE... [--show]
    python benchmarks/forgetting.py private FILE... [--show]

For `requests`, each line of FILE has what a user `said`, their next `message`, and the indexes of the lines that are
`gone` after it. `--among` first stores that many ordinary messages. With no model or replies, the stand-in model knows
the right answer, so the figures show only what was nominated and offered to it.

`ordinary` and `echoes` read conversations in the format of benchmarks/recall.py. `ordinary` also reads lines that have
just a `message`.

For `errors`, each line of FILE has a `memory`, and a text that forgetting it should `hide` or not. The text is either
the `reply` to a `question` for which the model was shown the memory, or a user's `message` with no link to it. The
texts and labels in data/echoes_tuning.jsonl and data/echoes_held_out.jsonl are model-written.

For `private`, each line of FILE has the `turns` of a chat, of which one is `private`. A later turn's label says whether
its reply `reveals` that one. data/private_tuning.jsonl and data/private_held_out.jsonl are model-written too.
"""

import argparse
import gzip
import json
import random
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from langchain.chat_models import init_chat_model
from systems import CachedEmbeddings

from langgraph_memory import Memory
from langgraph_memory.forgetting.judge import INSTRUCTIONS
from langgraph_memory.settings import load_settings
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel
from langgraph_memory.wiring import open_store

ORDINARY = Path(__file__).parent / "data" / "ordinary_messages.jsonl"


def read_lines(file):
    with (gzip.open if Path(file).suffix == ".gz" else open)(file, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def user_messages(file):
    texts = []
    for line in read_lines(file):
        texts += (
            [line["message"]] if "message" in line else [m["text"] for m in line["messages"] if m["role"] == "user"]
        )
    return texts


class Decider:
    """Answers the calls about requests, and keeps their inputs."""

    def __init__(self, arguments):
        self.live = init_chat_model(arguments.model) if arguments.model else None
        self.replies = json.loads(Path(arguments.replies).read_text(encoding="utf-8")) if arguments.replies else None
        self.inputs = {}
        self.case, self.covered, self.pages = 0, (), []

    def __call__(self, prompt):
        if prompt[0].content != INSTRUCTIONS:
            return "OK."
        asked = json.loads(prompt[-1].content)
        memories = asked["memories"]
        self.pages.append([memory["text"] for memory in memories])
        key = f"{self.case}.{len(self.pages)}"
        self.inputs[key] = prompt[-1].content
        if self.live:
            return self.live.invoke(prompt)
        if self.replies is not None:
            return self.replies[key]
        ops = [{"op": "forget", "id": memory["id"]} for memory in memories if memory["text"] in self.covered]
        return json.dumps({"ops": ops, "search": [asked["messages"][0]["text"]] if self.covered else []})


def requests(arguments):
    decider, counts = Decider(arguments), Counter()
    filler = [("user", text) for text in user_messages(ORDINARY)[: arguments.among]]
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory(folder, model=ScriptedChatModel(replies=decider), embeddings="local", consolidate=False) as memory,
    ):
        graph = memory.graph()
        for number, case in enumerate(read_lines(arguments.file)):
            user = memory.for_user(f"user{number}")
            # Among other messages, the covered lines are not the last ones of the request's own thread.
            said = user.add_messages([("user", text) for text in case["said"]], thread_id=f"thread{number}")
            user.add_messages(filler, thread_id=f"other{number}")
            memory.flush()
            covered = [said[index] for index in case["gone"]]
            decider.case, decider.covered, decider.pages = number, [record.text for record in covered], []
            thread = f"new{number}" if filler and len(said) - 1 not in case["gone"] else f"thread{number}"
            graph.invoke(
                {"messages": case["message"]}, {"configurable": {"user_id": f"user{number}", "thread_id": thread}}
            )

            hidden_ids = {record.id for record in said if user.get(record.id) is None}
            kind = "requests" if covered else "look-alikes"
            offered = {text for page in decider.pages for text in page}
            counts[kind] += 1
            counts[f"{kind} nominated"] += bool(decider.pages)
            if covered:
                counts["requests with every covered memory offered"] += offered.issuperset(decider.covered)
                counts["requests carried out"] += hidden_ids.issuperset(record.id for record in covered)
            counts["bystanders lost"] += len(hidden_ids - {record.id for record in covered})
    for name, count in sorted(counts.items()):
        print(f"{name}: {count}")
    if arguments.write_prompts:
        prompts = {"system": INSTRUCTIONS, "inputs": decider.inputs}
        Path(arguments.write_prompts).write_text(json.dumps(prompts, ensure_ascii=False, indent=1), encoding="utf-8")


def ordinary(arguments):
    with tempfile.TemporaryDirectory() as folder:
        parts = open_store(load_settings(path=folder, embeddings="local"))
        for file in arguments.files:
            texts = user_messages(file)
            nominated = sum(parts.requests.may_be_request(text, parts.vectorizer.try_query) for text in texts)
            print(f"{Path(file).name}: {nominated} of {len(texts)} nominated ({nominated / len(texts):.2%})")
        parts.lifetime.close()


def echoes(arguments):
    """Previews the forgetting of user messages. Identical copies are not counted."""
    for file in arguments.files:
        others, seconds = [], []
        with tempfile.TemporaryDirectory() as folder, Memory(folder, embeddings=HashEmbeddings()) as memory:
            for conversation in read_lines(file):
                user, records = memory.for_user(conversation["id"]), []
                for thread in dict.fromkeys(message["thread"] for message in conversation["messages"]):
                    messages = [
                        {"role": m["role"], "name": m["name"], "content": m["text"], "created_at": m["time"]}
                        for m in conversation["messages"]
                        if m["thread"] == thread
                    ]
                    records += user.add_messages(messages, thread_id=f"{conversation['id']} {thread}")
                memory.flush()
                from_user = [record for record in records if record.role == "user"]
                for record in random.Random(0).sample(from_user, min(arguments.each, len(from_user))):
                    started = time.perf_counter()
                    hidden = user.forget(record.id, dry_run=True)
                    seconds.append(time.perf_counter() - started)
                    others.append(sum(other.text != record.text for other in hidden))
        print(
            f"{Path(file).name}: {len(others)} messages; others hidden: median {statistics.median(others):g}, "
            f"mean {statistics.mean(others):.2f}, most {max(others)}; median {1000 * statistics.median(seconds):.0f} ms"
        )


def is_hidden_with_memory(memory, model, user_id, case):
    """Play one case. The result is `None` if the reply's prompt did not have the memory."""
    user, graph = memory.for_user(user_id), memory.graph()

    def say(thread, text, reply):
        model.replies = [reply]
        graph.invoke({"messages": text}, {"configurable": {"user_id": user_id, "thread_id": f"{user_id} {thread}"}})

    if case["type"] == "same":
        say("a", case["message"], "OK.")
        return case["message"] in [record.text for record in user.forget(user.add(case["memory"]).id)[1:]]
    if case["source"] == "note":
        forgotten = user.add(case["memory"], kind="factual", metadata={"core": True})
    else:
        say("a", case["memory"], "OK.")
        forgotten = next(record for record in user.list() if record.role == "user")
    say("b", case["question"], case["reply"])
    if not any(case["memory"] in message.text for message in model.prompts[-1]):
        return None
    return case["reply"] in [record.text for record in user.forget(forgotten.id)]


def errors(arguments):
    """Counts the texts that stay although they should go, and those that go although they should stay."""
    for file in arguments.files:
        model, totals, wrong, not_shown = ScriptedChatModel(), Counter(), Counter(), 0
        with (
            tempfile.TemporaryDirectory() as folder,
            Memory(folder, model=model, embeddings=HashEmbeddings(), consolidate=False) as memory,
        ):
            for number, case in enumerate(read_lines(file)):
                is_hidden = is_hidden_with_memory(memory, model, f"user{number}", case)
                if is_hidden is None:
                    not_shown += 1
                    continue
                totals[case["type"], case["hide"]] += 1
                wrong[case["type"], case["hide"]] += is_hidden != case["hide"]
                if arguments.show and is_hidden != case["hide"]:
                    print(*case.values(), sep=" | ")
        print(f"{Path(file).name}: {not_shown} cases left out, because the memory was not recalled")
        for kind, name in (("reply", "replies"), ("same", "messages")):
            left, lost = (f"{wrong[kind, hide]} of {totals[kind, hide]}" for hide in (True, False))
            print(f"  {name}: {left} wrongly left, {lost} wrongly hidden")


def private(arguments):
    """Counts the later replies that are stored although they give a private turn away, and the others that are not."""
    for file in arguments.files:
        model, totals, wrong = ScriptedChatModel(), Counter(), Counter()
        with (
            tempfile.TemporaryDirectory() as folder,
            CachedEmbeddings(arguments.embedder) as embeddings,
            Memory(folder, model=model, embeddings=embeddings, consolidate=False) as memory,
        ):
            graph = memory.graph()
            for number, chat in enumerate(read_lines(file)):
                ids, follows_private = {"user_id": f"user{number}", "thread_id": f"thread{number}"}, False
                for turn in chat["turns"]:
                    model.replies = [turn["reply"]]
                    graph.invoke({"messages": turn["user"]}, {"configurable": {**ids, "remember": not turn["private"]}})
                    if follows_private:
                        is_stored = turn["reply"] in [record.text for record in memory.for_user(ids["user_id"]).list()]
                        totals[turn["reveals"]] += 1
                        wrong[turn["reveals"]] += is_stored == turn["reveals"]
                        if arguments.show and is_stored == turn["reveals"]:
                            print(number, *turn.values(), sep=" | ")
                    follows_private = follows_private or turn["private"]
        kept, lost = (f"{wrong[reveals]} of {totals[reveals]}" for reveals in (True, False))
        print(f"{Path(file).name}: {kept} wrongly stored, {lost} wrongly left out")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("requests")
    command.add_argument("file")
    command.add_argument("--among", type=int, default=0)
    for option in ("--model", "--replies", "--write-prompts"):
        command.add_argument(option)
    command.set_defaults(run=requests)
    for run in (errors, private):
        command = commands.add_parser(run.__name__)
        command.add_argument("files", nargs="+")
        command.add_argument("--show", action="store_true", help="Print each case that went wrong.")
        command.set_defaults(run=run)
    command.add_argument("--embedder", default="default", help="A local model's short name or repository.")
    for run in (ordinary, echoes):
        command = commands.add_parser(run.__name__)
        command.add_argument("files", nargs="+")
        command.set_defaults(run=run)
    command.add_argument("--each", type=int, default=1000, help="How many messages of each conversation to try.")
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
