"""Messages given as the objects of an SDK or of LangChain."""

from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from openai.types.responses import ParsedResponseFunctionToolCall, ParsedResponseOutputMessage

from threadkeep.langchain import ThreadkeepChatMessageHistory


def test_what_the_sdk_parsed_for_the_caller_is_not_stored(sync_user):
    call = {"type": "function_call", "call_id": "c", "name": "add", "arguments": '{"a":1}'}
    text = {"type": "output_text", "text": '{"a":1}', "annotations": []}
    reply = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    chat = sync_user.session("main")
    chat.append(
        [
            ParsedResponseFunctionToolCall(**call, parsed_arguments={"a": 1}),
            ParsedResponseOutputMessage(**reply, content=[{**text, "parsed": {"a": 1}}]),
        ]
    )
    assert chat.messages() == [call, {**reply, "content": [text]}]


def test_langchains_messages_keep_their_roles(sync_user):
    chat = sync_user.session("main")
    chat.append([HumanMessage("Hi"), AIMessageChunk("Hel") + AIMessageChunk("lo")])
    assert ThreadkeepChatMessageHistory(chat).messages == [HumanMessage("Hi"), AIMessage("Hello")]
