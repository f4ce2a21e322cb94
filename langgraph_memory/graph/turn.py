"""The work of a turn: recalling, preparing the model call, and storing. The nodes and the middleware share it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import cache, partial
from typing import Any, NamedTuple

from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    SystemMessage,
)
from langchain_core.runnables.config import get_callback_manager_for_config

from langgraph_memory.capture.branches import IsOnBranch
from langgraph_memory.capture.recalls import entries_of
from langgraph_memory.capture.turns import Recorder
from langgraph_memory.forgetting.candidates import may_ask_about
from langgraph_memory.forgetting.requests import ForgetRequests, Outcome
from langgraph_memory.graph.ancestry import Ancestry
from langgraph_memory.graph.cache import AnswerCache, CacheSlot, space_versions
from langgraph_memory.graph.no_model import quoting_reply
from langgraph_memory.graph.runs import (
    StepOpener,
    TurnStep,
    describe_row,
)
from langgraph_memory.models.chat import without_tools
from langgraph_memory.models.messages import (
    UNKNOWN_RECIPIENT,
    Recipient,
    annotated,
    annotation_of,
    asked_at,
    has_signed_thinking,
    is_ours,
    recipient_of,
    role_of,
    surround,
    usage_of,
)
from langgraph_memory.models.providers import call_options, shortest_cached_prompt
from langgraph_memory.prompt import grounding
from langgraph_memory.prompt.recall import Recalled, Recaller
from langgraph_memory.prompt.references import references_to
from langgraph_memory.prompt.thinking import digest_of
from langgraph_memory.prompt.unmanaged import with_memories_only
from langgraph_memory.prompt.window import Prompt, Window, as_system, fit_window
from langgraph_memory.search.ranking import Hit
from langgraph_memory.search.retriever import Embed
from langgraph_memory.settings import Settings
from langgraph_memory.storage.rows import new_id, stable_id
from langgraph_memory.storage.threads import Threads
from langgraph_memory.support import clock
from langgraph_memory.support.limits import MAX_TEXT, as_query, check_size
from langgraph_memory.support.twins import in_thread
from langgraph_memory.writing.editor import may_change

Update = dict[str, Any]
GetModel = Callable[[], BaseChatModel]
"""Returns a model. It is called only when the model is needed, since loading an SDK takes a second."""
_FINGERPRINT = "for"
"""In a question's annotation: a digest of the thread, the id and the text for which the memories were recalled."""


class AgentRequest(NamedTuple):
    """What `create_agent` is about to send, which other middleware may have made different from its state."""

    messages: Sequence[BaseMessage]
    options: object
    """Whatever else shapes the answer, such as the tools' names."""
    is_managed: bool
    """If not, the messages get their memories, and are otherwise left alone."""


class TurnRunner:
    """Does the work of turns for all users. It reads through `prompt/`, and then saves what that has decided.

    A request to forget goes to the `extractor` if there is one, and otherwise to the model that answers the turn. Where
    a node of the user's own answers, that is taken to be `given_model`, the one that they passed to `Memory`.
    `lifetime` is held so that the store stays open for as long as a node, a tool or the middleware is in use.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        steps: StepOpener,
        threads: Threads,
        recaller: Recaller,
        recorder: Recorder,
        cache: AnswerCache | None,
        requests: ForgetRequests,
        embed: Embed,
        extractor: GetModel | None,
        given_model: GetModel | None,
        lifetime: object,
    ) -> None:
        self._settings = settings
        self.steps = steps
        self._threads = threads
        self._recaller = recaller
        self._recorder = recorder
        self._cache = cache
        self._requests = requests
        self._embed = embed
        self._extractor = extractor
        self._given_model = given_model
        self._lifetime = lifetime

    def recall_for(
        self, step: TurnStep, model: Any = None, messages: Sequence[BaseMessage] | None = None
    ) -> tuple[TurnStep, list[dict[str, Any]] | None]:
        """The step with its question annotated, and what was recalled. That is `None` if nothing had to be done.

        `model` is the one that will answer, if that is known yet. `messages` are those that it will be sent, if they
        may differ from the state's: what only the state still shows has to be recalled again.
        """
        step = self._follow_branch(step)
        view, question = step.view, step.view.question
        if question is None or not view.is_from_user(question):
            return step, None
        check_size("The message", len(view.question_text), MAX_TEXT)
        fingerprint = stable_id(view.thread_id, question.id, view.question_text)[:6]
        if annotation_of(question).get(_FINGERPRINT) == fingerprint:  # A retry or a resume must show the same memories.
            return step, None

        annotation: dict[str, Any] = {_FINGERPRINT: fingerprint, "at": clock.now(), "made": is_ours(question)}
        annotation["private"] = view.is_private_turn
        annotation["day"] = clock.day_of(annotation["at"], view.zone)
        embed = cache(self._embed)
        step = self._queue_if_request(step, embed)
        if self._extractor or model:  # Otherwise the requests wait for the step that knows which model answers.
            step = self.settle_requests(step, model and (lambda: without_tools(model)))
        hits: list[Hit] = []
        if view.mode.shows_memories:
            if self._cache and not any(role_of(message) == "user" for message in view.messages[: view.question_index]):
                annotation["versions"] = space_versions(step.view)
            hits, annotation["opening"] = self._search(step, embed, messages)
            step.turn.unsaved_recall = entries_of(view.reach, hits, opens_thread=annotation["opening"])
            annotation["memories"] = references_to(view.reach, [hit.line for hit in hits], view.zone)
        recalled = [_describe_hit(hit, view.zone) for hit in hits]
        step.announce(recalled=recalled)
        if step.run.thread != step.view.thread:  # Fitting the window in `_search` saved a new thread state.
            step = self.steps.reopen(step)
        annotation = {key: value for key, value in annotation.items() if value}
        return step.annotate(question, annotation), recalled

    def _search(self, step: TurnStep, embed: Embed, messages: Sequence[BaseMessage] | None) -> Recalled:
        """Find the question's memories. If the run has callbacks, they see this as a retriever's run."""
        window = self.window(step, self._settings.system_prompt, messages=messages, before_recall=True)
        earlier = (each for each in window.steps if each.block.shown)
        step.turn.earlier_memories = {each.id: annotation_of(each.messages[0])["memories"] for each in earlier}
        callbacks = step.config.get("callbacks")
        if not getattr(callbacks, "handlers", callbacks):
            return self._recaller.for_turn(step.view, window, embed)
        manager = get_callback_manager_for_config(step.config)
        trace = manager.on_retriever_start(None, step.view.question_text, name="memories")
        try:
            recalled = self._recaller.for_turn(step.view, window, embed)
        except Exception as error:
            trace.on_retriever_error(error)
            raise
        described = (_describe_hit(hit, step.view.zone) for hit in recalled.hits)
        trace.on_retriever_end([Document(each.pop("text"), id=each["id"], metadata=each) for each in described])
        return recalled

    def settle_requests(self, step: TurnStep, answering_model: GetModel | None = None) -> TurnStep:
        """Settle the user's open requests to forget, once in a turn, and return the step as things then stand."""
        if step.turn.has_settled or step.view.mode.is_delegated:
            return step
        step.turn.has_settled = True
        question = step.view.question
        if question is not None and not asked_at(question):  # The graph has no `recall`.
            step = self._queue_if_request(step, self._embed)
        view = step.view
        if view.space is None:
            return step
        get_model = self._extractor or answering_model or self._given_model
        question_id = view.record_id(question) if question else None
        if step.turn.unstored_request:
            outcome, hidden = self._requests.settle_unstored(step.turn.unstored_request, get_model)
        else:
            outcome, hidden = self._requests.settle(view.space.id, question_id, get_model)
        step.turn.outcome = outcome
        if not hidden:
            return step
        step.report_forgotten([row for row in hidden if may_change(view.reach, row) and may_ask_about(view.scope, row)])
        return self.steps.reopen(step)

    def prepare_call(self, step: TurnStep, answering_model: GetModel | None) -> TurnStep:
        """Do what comes before a model is asked. From here on, the user's message is kept whatever happens."""
        step = self.settle_requests(self._follow_branch(step), answering_model)
        self.record_question(step)
        step.turn.has_asked_model = True
        return step

    def begin_call(
        self,
        step: TurnStep,
        system: str | SystemMessage | None = None,
        model: Any = None,
        *,
        recipient: Recipient | None = None,
        request: AgentRequest | None = None,
    ) -> "ModelCall":
        """Build the prompt for a model."""
        started = time.monotonic()
        step = self.prepare_call(step, model and (lambda: without_tools(model)))
        system = self._settings.system_prompt if system is None else system
        if self._settings.grounded:
            system = surround(as_system(system), after=grounding.RULE)
        recipient = recipient or recipient_of(model)
        compacted = False
        if request and not request.is_managed:
            view = step.view.with_messages(request.messages)
            prompt = with_memories_only(view, system, step.turn.outcome, recipient)
        else:
            window = self.window(step, system, recipient, messages=request.messages if request else None)
            prompt, compacted = window.prompt(), window.compacted
        slot, view = None, step.view
        is_ordinary_turn = view.mode.shows_memories and view.may_record and not step.turn.outcome
        if self._cache and is_ordinary_turn and not self._recorder.private_turns(view).exist:
            slot = self._cache.for_call(step.view, prompt, _describe_model(model, request and request.options))
        return ModelCall(step, prompt, slot, started, compacted=compacted, grounded=self._settings.grounded)

    def window(
        self,
        step: TurnStep,
        system: str | SystemMessage,
        recipient: Recipient = UNKNOWN_RECIPIENT,
        *,
        messages: Sequence[BaseMessage] | None = None,
        before_recall: bool = False,
    ) -> Window:
        """Fit the thread, or other `messages` in its place, into the prompt. What leaves the prompt is stored."""
        outcome = step.turn.outcome and step.turn.outcome.value
        limit = self._settings.context_limit
        recipient = recipient._replace(shortest_cached=shortest_cached_prompt(self._settings.model))
        fit = partial(fit_window, outcome=outcome, before_recall=before_recall, recipient=recipient)
        view = step.view if messages is None else step.view.with_messages(messages)
        window = fit(view, system, limit)
        if window.evicts and self._recorder.record_turn(step.view, step.turn.stored_texts) and window.awaits_ids:
            window = fit(self.steps.reopen(step).view.with_messages(view.messages), system, limit)
        if view.thread and not view.mode.is_delegated and window.state != view.state:
            step.run.thread = self._threads.save_state(view.thread, window.state)
        return window

    def answer_without_model(self, call: "ModelCall") -> "Answer":
        """A reply that quotes what was recalled. It is neither remembered nor shown to a later model."""
        view, likely = call.step.view, None
        if call.step.turn.outcome is Outcome.NO_MODEL and view.space and view.question:
            likely = self._requests.likely_memories(view.space.id, view.record_id(view.question))
        has_recalled = view.mode.shows_memories and view.question and asked_at(view.question)
        hits = self._recaller.to_quote(view, self._embed) if has_recalled else []
        reply = AIMessage(quoting_reply(view, hits, likely, self._settings), id=new_id())
        return call.answer(reply, [], quotes=[_describe_hit(hit, view.zone) for hit in hits], quoted=True)

    def record_question(self, step: TurnStep) -> None:
        """Store the user's message, unless this run has done so and it is unchanged."""
        turn, view = step.turn, step.view
        if view.question is None or not view.mode.records or turn.has_asked_model:
            return
        said = hash((view.question.id, view.question_text))
        if turn.stored_as != said:
            row = self._recorder.record_question(view, turn.stored_texts, turn.stored_row, turn.unsaved_recall)
            turn.unsaved_recall = None
            turn.stored_row, turn.stored_as = row and row._replace(text=""), said

    def record(self, step: TurnStep) -> None:
        """Store the turn with its replies."""
        step = self.settle_requests(self._follow_branch(step))
        if step.turn.stored_as is not None:
            self.record_question(step)
        has_question = step.turn.stored_as is not None and step.view.question_index is not None
        recall, step.turn.unsaved_recall = step.turn.unsaved_recall, None
        rows = self._recorder.record_turn(
            step.view, step.turn.stored_texts, has_ended=True, has_question=has_question, recall=recall
        )
        step.announce(remembered=[describe_row(row) for row in rows if row.state == "current"])

    def _follow_branch(self, step: TurnStep) -> TurnStep:
        view = step.view
        if step.turn.has_followed_branch or not view.mode.records or view.mode.is_private:
            return step
        step.turn.has_followed_branch = True

        def read_ancestry() -> IsOnBranch | None:
            ancestry = Ancestry.of_run(step.config, view.scope.thread_id)
            return ancestry.is_on_branch if ancestry else None

        if not self._recorder.follow_branch(view, read_ancestry, is_nested=bool(step.place.graph)):
            return step
        step.run.entered_as = None  # The thread's state has changed too.
        return self.steps.reopen(step)

    def _queue_if_request(self, step: TurnStep, embed: Embed) -> TurnStep:
        """If the question may be a request to forget, store and queue it now, so that nothing can lose it."""
        view, turn = step.view, step.turn
        if turn.has_nominated or view.mode.is_delegated or view.question is None or not view.is_speech(view.question):
            return step
        turn.has_nominated = True
        if not self._requests.may_be_request(as_query(view.question_text), embed):
            return step
        self.record_question(step)
        if turn.stored_row:
            self._requests.queue(turn.stored_row)
        else:
            turn.unstored_request = self._recorder.unstored_row(view)
        return self.steps.reopen(step)


class Answer(NamedTuple):
    """A reply as it goes into the graph's state, and the turn's report."""

    reply: AIMessage
    report: dict[str, Any]


@dataclass(frozen=True)
class ModelCall:
    """One call of the chat model: its prompt, the answers that need no call, and what follows the reply."""

    step: TurnStep
    prompt: Prompt
    cache: CacheSlot | None
    started: float
    compacted: bool
    grounded: bool
    """If true, the reply is checked before anyone sees it, so its tokens must not be streamed."""

    def model_options(self) -> dict[str, Any]:
        """The keyword arguments that the model's provider needs, such as the one that switches its cache on."""
        prompt = self.prompt
        is_known = prompt.recipient.provider is not None
        return call_options(prompt.recipient, prompt.messages, prompt.tokens["total"]) if is_known else {}

    def cached_answer(self) -> Answer | None:
        cached = self.cache.find() if self.cache else None
        if cached is None:
            return None
        return self.answer(AIMessage(cached.answer, id=new_id()), cached.citations, cache_hit=True)

    def finish(self, reply: AIMessage) -> Answer:
        """Check the reply's citations and cache it, where those are switched on."""
        citations: list[str] = []
        if self.grounded:
            reply, citations = grounding.ground(reply, self.prompt.shown, self.step.view.question_text)
        if self.cache:
            self.cache.save(reply, citations)
        return self.answer(reply, citations)

    async def afinish(self, reply: AIMessage) -> Answer:
        return await in_thread(self.finish, reply) if self.cache else self.finish(reply)

    def answer(
        self, reply: AIMessage, citations: list[str], *, quotes: list[dict[str, Any]] | None = None, **flags: bool
    ) -> Answer:
        """Annotate a reply, and report on the call. `quotes` are the memories in a reply that no model wrote."""
        annotation: dict[str, Any] = {"latency_ms": round(1000 * (time.monotonic() - self.started)), **flags}
        if self.grounded:
            annotation["citations"] = citations
        report = {"tokens": self.prompt.tokens, "compacted": self.compacted, **usage_of(reply), **annotation}
        if self.step.turn.forgotten:
            report["forgotten"] = list(self.step.turn.forgotten)
        if quotes is not None:
            report["quotes"] = quotes
        self.step.announce(report=report)
        if has_signed_thinking(reply):
            annotation["prompt"] = digest_of(self.prompt.messages, self.prompt.recipient)
        return Answer(annotated(reply, **annotation), report)


def _describe_model(model: object, options: object) -> str:
    name = getattr(model, "model", None) or getattr(model, "model_name", None) or type(model).__name__
    return f"{name} {getattr(model, 'kwargs', None)} {options}"


def _describe_hit(hit: Hit, zone: tzinfo) -> dict[str, Any]:
    row = hit.row
    return {
        "id": row.id,
        "text": row.text[hit.start : hit.stop],
        "kind": row.kind,
        "date": str(clock.to_date(row.day(zone))),
        "speaker": row.name or row.role or row.author,
        "outdated": hit.line.outdated,
        "score": round(float(hit.score), 3),
        "why": {signal: round(float(part), 3) for signal, part in (hit.why or {}).items()},
    }
