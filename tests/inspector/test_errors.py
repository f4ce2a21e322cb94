"""What the inspector says about the library's errors, in each language, in Chromium."""

import re
from dataclasses import replace
from unittest.mock import Mock

import pytest

from langgraph_memory import ModelError, errors
from langgraph_memory.inspector.api import Inspector
from langgraph_memory.models.failures import TruncatedError
from langgraph_memory.records import Failure

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect

CLASSES = [each for each in vars(errors).values() if isinstance(each, type)]
DETAIL = "The detail has {0} in it."


def alerts_for(raised, memory, visit, monkeypatch, locale):
    """For each error, the text of a page whose first call raises it."""
    page, texts = visit(Inspector(memory).server(), locale=locale), []
    page.wait_for_url(lambda url: "secret" not in url)
    for error in raised:
        monkeypatch.setattr(memory, "scopes", Mock(side_effect=error))
        page.reload()
        texts.append(page.locator("main").get_by_role("alert").inner_text())
    return texts


def test_each_class_of_error_has_its_own_japanese(memory, visit, monkeypatch):
    """The English detail follows. A subclass that the page does not know gets its parent's words."""
    raised = [each("It", "ui") if each is errors.MissingExtraError else each(DETAIL) for each in CLASSES]
    raised.append(TruncatedError(DETAIL))
    texts = alerts_for(raised, memory, visit, monkeypatch, "ja-JP")
    summaries = {
        type(error): text.removesuffix(f"（詳細: {error}）") for error, text in zip(raised, texts, strict=True)
    }
    assert [summary for summary in summaries.values() if not re.fullmatch("[^A-Za-z]+。", summary)] == []
    assert len(set(summaries.values())) == len(CLASSES)
    assert summaries[TruncatedError] == summaries[ModelError]


def test_english_has_the_errors_own_sentence(memory, visit, monkeypatch):
    assert alerts_for([ModelError(DETAIL)], memory, visit, monkeypatch, "en-US") == [DETAIL]


def test_failed_jobs_in_japanese(memory, aiko, visit, monkeypatch):
    failed = [
        Failure("extract", aiko.scope.space, "HTTP 429.", 1, False, True),
        Failure("index", "", "OSError", 1, True),
    ]
    status = replace(memory.status(), failed=failed)
    monkeypatch.setattr(memory, "status", lambda: status)
    page = visit(Inspector(memory).server(), locale="ja-JP")
    page.get_by_text("キュー", exact=True).click()
    expect(page.locator("table")).to_contain_text("モデルの利用上限に達しました。（詳細: HTTP 429.）")
    expect(page.locator("table")).to_contain_text("ジョブが失敗しました。（詳細: OSError）")
