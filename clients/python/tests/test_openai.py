"""The Conversations API, through the official client with its response validation on."""

import time

import openai
import pytest
from conftest import KEY, said


def connect(url, user_id, key=KEY):
    base_url = f"{url}/v1/users/{user_id}/openai"
    return openai.OpenAI(base_url=base_url, api_key=key, _strict_response_validation=True)


@pytest.fixture
def conversations(url, user_id):
    with connect(url, user_id) as client:
        yield client.conversations


def texts(items):
    return [item.content[0].text for item in items]


def test_all_eight_operations(conversations):
    created = conversations.create(items=said("Hi"), metadata={"topic": "demo", "old": "x"})
    assert abs(created.created_at - time.time()) < 60
    assert conversations.retrieve(created.id) == created
    updated = conversations.update(created.id, metadata={"topic": "weather"})
    assert updated.metadata == {"topic": "weather"}

    call = {"type": "function_call", "call_id": "c1", "name": "get_weather", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c1", "output": "18"}
    reply = {"role": "assistant", "content": "18 C."}
    added = conversations.items.create(created.id, items=[call, result, reply])
    assert [item.type for item in added.data] == [
        "function_call",
        "function_call_output",
        "message",
    ]
    *newest_first, question = conversations.items.list(created.id)
    assert newest_first == added.data[::-1]
    assert (question.content[0].type, added.data[2].content[0].type) == (
        "input_text",
        "output_text",
    )

    include = ["message.input_image.image_url", "reasoning.encrypted_content"]
    found = conversations.items.retrieve(question.id, conversation_id=created.id, include=include)
    assert found == question
    assert conversations.items.delete(question.id, conversation_id=created.id) == updated
    assert list(conversations.items.list(created.id, order="asc")) == added.data

    deleted = conversations.delete(created.id)
    assert (deleted.id, deleted.deleted) == (created.id, True)
    with pytest.raises(openai.NotFoundError):
        conversations.retrieve(created.id)


@pytest.mark.parametrize("limit", [openai.omit, 7, 250, 100_000])
def test_items_page_in_both_orders(conversations, limit):
    numbers = [str(at) for at in range(130)]
    created = conversations.create(items=said(*numbers))
    assert texts(conversations.items.list(created.id, limit=limit, order="asc")) == numbers
    assert texts(conversations.items.list(created.id, limit=limit)) == numbers[::-1]


def test_errors_reach_the_client_as_its_own(conversations, url, user_id):
    with pytest.raises(openai.NotFoundError) as missing:
        conversations.items.list("absent")
    assert (missing.value.code, missing.value.type) == (
        "session_not_found",
        "invalid_request_error",
    )
    with pytest.raises(openai.BadRequestError, match="order"):
        conversations.items.list("absent", order="sideways")
    with pytest.raises(openai.AuthenticationError) as refused:
        connect(url, user_id, "wrong").conversations.create()
    assert "API key" in refused.value.body["message"]


def test_a_conversation_is_a_session_of_its_user_alone(conversations, sync_user, url):
    created = conversations.create(items=said("Hi", "Hello"))
    assert sync_user.session(created.id).context()["messages"] == said("Hi", "Hello")
    sync_user.session("native").append(said("a", "b"))
    assert texts(conversations.items.list("native", order="asc")) == ["a", "b"]
    with pytest.raises(openai.NotFoundError):
        connect(url, "someone-else").conversations.retrieve(created.id)
