"""The JSON of the message objects that providers' SDKs and LangChain hand out."""

import sys
from typing import Any


def to_json(value: Any) -> Any:
    # LangChain is optional, and none of its messages can exist before it is imported.
    langchain = sys.modules.get("langchain_core.messages")
    if langchain and isinstance(value, langchain.BaseMessage):
        # A streamed reply arrives as the sum of its chunks, which is still typed as a chunk.
        whole = langchain.message_chunk_to_message(value)
        return {"type": whole.type, "data": whole.model_dump(mode="json")}
    if hasattr(value, "model_dump"):
        # This is how OpenAI's and Anthropic's SDKs write a reply when it is sent back. They
        # exclude the fields that they added to it themselves, which the provider would refuse.
        added = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=added)
    raise TypeError(f"a {type(value).__name__} cannot be stored: it is not JSON")
