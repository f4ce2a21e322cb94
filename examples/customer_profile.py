"""A support agent keeps a typed customer profile through a change of plan: python examples/customer_profile.py

With GOOGLE_API_KEY set, Gemini answers and extracts. With no key, scripted stand-ins do both.
"""

import json
import os
from typing import Literal
from uuid import uuid4

from langchain.agents import create_agent
from pydantic import BaseModel, Field

from langgraph_memory import Memory
from langgraph_memory.testing import ScriptedChatModel


class Customer(BaseModel):
    name: str | None = None
    plan: Literal["free", "pro", "team"] | None = Field(None, description="The plan that they pay for now.")
    devices: list[str] = []


# Each message, with the changes that the stand-in extractor reports for it.
CONVERSATION = {
    "Hi, I'm Mara. I'm on the free plan, and use the app on my Pixel 9.": {
        "name": "Mara",
        "plan": "free",
        "devices": ["Pixel 9"],
    },
    "I upgraded to Pro today, and set it up on my iPad too.": {"plan": "pro", "devices": ["Pixel 9", "iPad"]},
    "How do I turn on sync?": {},
}


def scripted_extraction(prompt):
    profile = [
        {"field": field, "value": value, "sources": [message["id"]]}
        for message in json.loads(prompt[-1].text)["messages"]
        for field, value in CONVERSATION.get(message["text"], {}).items()
    ]
    return json.dumps({"ops": [], "profile": profile})


stand_ins = {
    "model": ScriptedChatModel(replies=["(No model is set, so this is a scripted reply.)"]),
    "extractor": ScriptedChatModel(replies=scripted_extraction),
}

with Memory(
    "./memory",
    profile_schema=Customer,
    extraction_instructions="Track the plan and the devices. Never keep anything about health.",
    **({} if os.environ.get("GOOGLE_API_KEY") else stand_ins),
) as memory:
    agent = create_agent(memory.model, middleware=[memory.middleware()], checkpointer=memory.checkpointer)
    user_id = f"mara-{uuid4().hex[:8]}"  # a new customer each time that this runs
    customer = memory.for_user(user_id)

    for message in CONVERSATION:
        config = {"configurable": {"user_id": user_id, "thread_id": str(uuid4())}}  # a new thread each time
        state = agent.invoke({"messages": message}, config)
        memory.flush()  # An app need not wait: the profile is updated in the background.
        print(f"> {message}\n{state['messages'][-1].text}\n{customer.typed_profile()!r}\n")

    for note in customer.list(filter={"profile_field": "plan"}):
        for event in customer.history(note.id):
            print(f"{event.text}, from: {customer.get(event.sources[0]).text}")

    print(f"\nA new thread opens with:\n{customer.context('Hello')}")
