"""The reply that `respond` gives when there is no chat model: it says so, and quotes what was recalled."""

import shlex
from collections.abc import Sequence

from langgraph_memory.language.patterns import no_model_reply
from langgraph_memory.prompt.thread import ThreadView
from langgraph_memory.search.block import render
from langgraph_memory.search.ranking import Hit
from langgraph_memory.settings import Settings
from langgraph_memory.storage.rows import Row

_QUOTED_LENGTH = 120


def quoting_reply(
    view: ThreadView, hits: Sequence[Hit], likely_to_forget: Sequence[Row] | None, settings: Settings
) -> str:
    """`likely_to_forget` is `None` unless the question may be a request to forget."""
    sentences = no_model_reply(view.question_text)
    block = render([hit.line for hit in hits], view.zone, cite=settings.grounded)
    memory_lines = block.splitlines()[1:-1]  # The first and the last line are the fence.
    lines = [sentences.no_model, sentences.recalled if memory_lines else sentences.nothing_recalled, *memory_lines]
    if likely_to_forget is not None:
        lines += ["", sentences.cannot_forget]
    if likely_to_forget:
        lines.append(sentences.forget_commands)
        for row in likely_to_forget:
            lines += [f"- {' '.join(row.text[:_QUOTED_LENGTH].split())}", f"  {_forget_command(row, settings)}"]
    return "\n".join(lines)


def _forget_command(row: Row, settings: Settings) -> str:
    options = {"--user": row.scope.user_id, "--tenant": row.scope.tenant_id}
    if "path" in settings.model_fields_set:
        options["--path"] = str(settings.path.expanduser().absolute())
    words = ["langgraph-memory", "forget"]
    for option, value in options.items():
        if value:
            words += [option, value]
    return shlex.join([*words, "--", row.id] if row.id.startswith("-") else [*words, row.id])
