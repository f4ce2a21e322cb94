"""Answer accuracy, for people who have a key: a model answers from `context()`, and then judges by the labelled answer.

It makes two calls a question, and about one more for every 20 messages that are consolidated.
"""

import argparse
import tempfile
from itertools import groupby
from pathlib import Path
from statistics import fmean

from conversations import load, print_table

from langgraph_memory import Memory

ANSWER = "{context}\n\nAnswer in a few words, from these memories alone.\nQuestion: {question}"
JUDGE = "Question: {question}\nRight answer: {answer}\nGiven answer: {given}\nDo they agree? Reply YES or NO."


def verdicts(conversation, options):
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory(folder, model=options.model, consolidate=not options.raw) as memory,
    ):
        if memory.model is None:
            raise SystemExit("This benchmark needs a chat model: set GOOGLE_API_KEY, or pass --model.")
        user = memory.for_user("u")
        for thread, turns in groupby(conversation["messages"], lambda message: message["thread"]):
            said = [
                {"role": t["role"], "name": t["name"], "content": t["text"], "created_at": t["time"]} for t in turns
            ]
            user.add_messages(said, thread_id=str(thread))
        if failures := memory.flush():
            raise SystemExit(f"Background work failed: {failures[0].error}")
        for question in conversation["questions"][: options.questions]:
            context = user.context(question["question"], budget=options.budget)
            given = memory.model.invoke(ANSWER.format(context=context, **question)).text
            yield memory.model.invoke(JUDGE.format(given=given, **question)).text.strip().upper().startswith("YES")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--model", help="a LangChain model string; the default is Gemini")
    parser.add_argument("--budget", type=int, default=1000)
    parser.add_argument("--questions", type=int, help="at most so many of each conversation")
    parser.add_argument("--raw", action="store_true", help="recall from the turns alone, with no consolidation")
    options = parser.parse_args()
    rows = []
    for name, conversations in load(options.data, options.sets).items():
        right = [verdict for conversation in conversations for verdict in verdicts(conversation, options)]
        rows.append([name, len(right), 100 * fmean(right)])
    print_table(["set", "questions", "judged right, %"], rows)


if __name__ == "__main__":
    main()
