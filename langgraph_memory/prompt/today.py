"""The line that tells the model the user's date. Each turn keeps its own, so that later prompts begin the same."""

from langchain_core.messages import BaseMessage

from langgraph_memory.models.messages import annotation_of, is_ours
from langgraph_memory.prompt.thread import ThreadView
from langgraph_memory.support.clock import to_date

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
"""`strftime` would follow the process's locale, and so could give other bytes in another process."""


def date_line(day: int | None) -> str:
    if day is None:
        return ""
    date = to_date(day)
    return f"[Today: {date} {_WEEKDAYS[date.weekday()]}]"


def annotated_day(message: BaseMessage) -> int | None:
    """The user's day when `recall` first saw their message, if it has."""
    day = annotation_of(message).get("day")
    return day if isinstance(day, int) else None


def day_to_show(view: ThreadView, message: BaseMessage) -> int | None:
    """The day that stands before a message in the user's role. A question that `recall` has not seen is of today."""
    if is_ours(message):  # It comes from a prompt that we built, and so has its date in its text.
        return None
    day = annotated_day(message)
    return view.today if day is None and message is view.question else day
