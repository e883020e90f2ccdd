import inspect
import uuid

import agents
import pytest
from servers import Model, Proxy, service

from threadkeep import AsyncThreadkeep, Threadkeep

KEY = "a-key-for-the-python-tests"

agents.set_tracing_disabled(True)


async def done(result):
    """The result of a call to either client, so that one test serves both."""
    return await result if inspect.isawaitable(result) else result


async def listed(pages):
    try:
        return list(pages)
    except TypeError:
        return [item async for item in pages]


def said(*texts):
    """Messages that alternate between the user and the assistant."""
    return [
        {"role": ("user", "assistant")[at % 2], "content": str(text)}
        for at, text in enumerate(texts)
    ]


@pytest.fixture(scope="session")
def url():
    with service(AUTH__KEYS=f"tests:{KEY}") as url:
        yield url


@pytest.fixture
def model():
    with Model() as model:
        yield model


@pytest.fixture
def proxy(url):
    with Proxy(url) as proxy:
        yield proxy


@pytest.fixture(params=[Threadkeep, AsyncThreadkeep])
async def connect(request):
    clients = []

    def connect(url, **options):
        clients.append(request.param(url, **{"api_key": KEY, **options}))
        return clients[-1]

    yield connect
    for client in clients:
        await done(client.close())


@pytest.fixture
def user_id():
    return uuid.uuid4().hex


@pytest.fixture
def user(connect, url, user_id):
    return connect(url).user(user_id)


@pytest.fixture
def chat(user):
    return user.session("main")


@pytest.fixture
def sync_user(url, user_id):
    with Threadkeep(url, api_key=KEY) as client:
        yield client.user(user_id)


@pytest.fixture
async def async_user(url, user_id):
    async with AsyncThreadkeep(url, api_key=KEY) as client:
        yield client.user(user_id)
