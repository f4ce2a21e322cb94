"""Tools by which an agent uses its memory. The user comes from the run, so the model cannot choose one."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any

import orjson
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.prebuilt import ToolRuntime

from langgraph_memory.capture.turns import Recorder
from langgraph_memory.errors import MissingUserError, NotFoundError, UsageError
from langgraph_memory.graph.runs import TurnStep
from langgraph_memory.graph.turn import TurnRunner
from langgraph_memory.models.messages import ANNOTATION_KEY
from langgraph_memory.prompt.references import references_to
from langgraph_memory.prompt.thread import ThreadView
from langgraph_memory.records import MESSAGE
from langgraph_memory.scopes import Kind, check_kind
from langgraph_memory.search.block import Line, render
from langgraph_memory.search.retriever import Retriever
from langgraph_memory.storage.rows import Row, stable_id
from langgraph_memory.support.twins import twin
from langgraph_memory.writing.editor import Editor
from langgraph_memory.writing.lessons import lesson_row
from langgraph_memory.writing.writer import new_row

Runtime = ToolRuntime[Any, Any]
Result = tuple[str, dict[str, Any]]
"""A tool's text for the model, and its artifact."""
MemoryId = Annotated[str, "The memory's id, from memory_search."]

_HITS = 8
_HIT_LENGTH = 500
_PAGE_LENGTH = 2000
_MAX_QUERY_LENGTH = 2000


def _result(text: str, references: Sequence[Any] = ()) -> Result:
    """The annotation tells `remember` not to store the result, and later prompts which memories it shows."""
    return text, {ANNOTATION_KEY: {"made": True, "memories": list(references)}}


def _provenance(view: ThreadView) -> dict[str, Any]:
    """The columns that link a memory to the message that it came from, so that forgetting reaches both."""
    sources = [view.record_id(view.question)] if view.question else []
    return {"sources": orjson.dumps(sources).decode(), "cause": "agent"}


def _as_tool(function: Callable[..., Result]) -> BaseTool:
    """A tool that tells the model about a bad argument, so that it can try again."""

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Result:
        try:
            return function(*args, **kwargs)
        except MissingUserError:  # This is the developer's mistake, which the model cannot mend.
            raise
        except UsageError as error:
            raise ToolException(str(error)) from error

    return StructuredTool.from_function(run, twin(run), response_format="content_and_artifact", handle_tool_error=True)


def make_tools(
    turns: TurnRunner,
    recorder: Recorder,
    editor: Editor,
    retriever: Retriever,
    mask: Callable[[str], str],
    *,
    cite: bool,
) -> list[BaseTool]:
    def step_of(runtime: Runtime) -> TurnStep:
        return turns.steps.open(runtime.state, runtime.config, is_tool=True)

    def view_to_read(runtime: Runtime) -> ThreadView:
        view = step_of(runtime).view
        if not view.mode.shows_memories:
            raise UsageError("Memories are not available in this turn. Go on without them.")
        return view

    def view_to_write(runtime: Runtime, text: str) -> ThreadView:
        view = step_of(runtime).view
        if view.is_private_turn:
            raise UsageError("Nothing is saved in this turn, because it is private. Go on without saving.")
        if recorder.private_turns(view).are_given_away_by(text):
            raise UsageError(
                "This was not saved, because it may give a private turn away. Leave out what was said there."
            )
        return view

    def show(view: ThreadView, lines: list[Line], footer: str = "") -> Result:
        block = render(lines, view.zone, cite=cite, ids=True) or "Nothing found."
        return _result(block + footer, references_to(view.reach, lines, view.zone))

    def save_once(view: ThreadView, row: Row) -> Result:
        """The id comes from the content, so a retry or a replay of the turn saves nothing twice."""
        key = stable_id("saved", row.namespace, row.sources, row.text)
        if editor.find(view.reach, key) is None:
            editor.add(view.reach, row._replace(key=key, id=key))
        return _result(f"Saved as {key}.")

    def memory_search(query: Annotated[str, "What to look for, in the user's language."], runtime: Runtime) -> Result:
        """Search the user's long-term memory and their teams' knowledge. Each hit has an id."""
        view = view_to_read(runtime)
        hits = retriever.search(
            view.reach,
            query[:_MAX_QUERY_LENGTH],
            limit=_HITS,
            where=lambda row: not row.is_tool_output_outside(view.thread_id),
        ).hits
        return show(view, [hit.line._replace(stop=min(hit.stop, hit.start + _HIT_LENGTH)) for hit in hits])

    def memory_fetch(id: MemoryId, runtime: Runtime, page: Annotated[int, "For a long text: 1, 2, 3…"] = 1) -> Result:
        """Read a memory, a document or a stored tool result in full, a page at a time."""
        view = step_of(runtime).view
        row = editor.find_live(view.reach, id)
        if row and not (row.form == MESSAGE and row.thread_id == view.thread_id):
            view = view_to_read(runtime)
        if row is None or row.is_tool_output_outside(view.thread_id):
            raise NotFoundError(f"There is no memory {id!r}.")
        pages = math.ceil(len(row.text) / _PAGE_LENGTH)
        if not 1 <= page <= pages:
            raise UsageError(f"This memory has pages 1 to {pages}.")
        start = (page - 1) * _PAGE_LENGTH
        line = Line(row, start, min(start + _PAGE_LENGTH, len(row.text)), row.valid_to is not None)
        return show(view, [line], f"\nPage {page} of {pages}.")

    def memory_save(
        text: Annotated[str, "One self-contained statement."], runtime: Runtime, kind: Kind = "factual"
    ) -> Result:
        """Save something for later conversations: factual (about the user), episodic (an event) or semantic."""
        view = view_to_write(runtime, text)
        return save_once(
            view, new_row(view.scope.across_threads, mask(text), kind=check_kind(kind), **_provenance(view))
        )

    def memory_update(id: MemoryId, text: Annotated[str, "The whole new text."], runtime: Runtime) -> Result:
        """Replace a memory that has changed or was wrong."""
        view = view_to_write(runtime, text)
        row = editor.find_changeable(view.reach, id, live=True)
        editor.revise(view.reach, row, mask(text), **_provenance(view))
        return _result("Updated.")

    def memory_forget(id: MemoryId, runtime: Runtime) -> Result:
        """Forget a memory, when the user asks for that. Do not repeat its content afterwards."""
        step = step_of(runtime)
        step.report_forgotten(editor.forget(step.view.reach, id))
        return _result("Forgotten.")

    def memory_set_plan(
        plan: Annotated[str, "All steps, with those done marked. Empty when finished."], runtime: Runtime
    ) -> Result:
        """Set or revise your plan for a task of several steps. It is shown to you at the end of each step."""
        editor.set_plan(view_to_write(runtime, plan).reach, mask(plan).strip())
        return _result("The plan is set." if plan.strip() else "The plan has ended.")

    def memory_record_lesson(
        task: Annotated[str, "The kind of task."],
        lesson: Annotated[str, "What was tried, and how it went."],
        worked: bool,
        runtime: Runtime,
    ) -> Result:
        """Record an approach that worked or failed, so that a similar task can learn from it."""
        view = view_to_write(runtime, f"{task}\n{lesson}")
        return save_once(view, lesson_row(view.scope, mask(task), mask(lesson), worked=worked, **_provenance(view)))

    functions = (
        memory_search,
        memory_fetch,
        memory_save,
        memory_update,
        memory_forget,
        memory_set_plan,
        memory_record_lesson,
    )
    return [_as_tool(function) for function in functions]
