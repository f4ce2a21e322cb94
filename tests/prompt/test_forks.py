"""A process can be forked while another thread is using the prompt's caches."""

import os
import signal
import threading
import time

import pytest
from langchain_core.messages import HumanMessage

from langgraph_memory.models.messages import UNKNOWN_RECIPIENT
from langgraph_memory.prompt import abridging, thinking

USES = {
    "abridging": (abridging._spans_to_keep.cache_lock, lambda: abridging._spans_to_keep("Bees. " * 500, "bees", 100)),
    "thinking": (thinking._lock, lambda: thinking.note_handed_out([HumanMessage("Hi")], UNKNOWN_RECIPIENT)),
}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("cache", USES)
def test_a_child_does_not_inherit_a_held_lock(cache):
    lock, use = USES[cache]
    is_held = threading.Event()

    def hold():
        with lock:
            is_held.set()
            time.sleep(0.3)

    holder = threading.Thread(target=hold)
    holder.start()
    is_held.wait()
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(10)
            use()
            os._exit(0)
        finally:
            os._exit(1)
    holder.join()
    assert os.waitpid(child, 0)[1] == 0
    use()
