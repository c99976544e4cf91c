"""Real clients of a web service: settings count, keys and use do not, and workers get them."""

import os

import echo_server
import pytest
from fresh import Interpreter, Lab
from kit import calls, records, run, write_rows

KEYS = ("k3y-0001-abcdefgh", "k3y-0002-ijklmnop")
CHAT = "client.chat.completions.create(model='m', messages=[]).choices[0].message.content"
S3 = "'eu-west-1', endpoint_url='URL/$', aws_access_key_id='KEY', aws_secret_access_key='KEY'"
# Each is what makes the client, with `$` for a setting, and what the function does with it.
CLIENTS = {
    "openai address": ("client = openai.OpenAI(base_url='URL/$', api_key='KEY')", CHAT),
    "openai header": (
        "client = openai.OpenAI(base_url='URL', api_key='KEY', default_headers={'x-variant': '$'})",
        CHAT,
    ),
    "httpx": (
        "client = httpx.Client(base_url='URL', params={'v': '$'}, auth=('ann', 'KEY'))",
        "client.get('/').json()['text']",
    ),
    "requests": (
        "client = requests.Session()\n"
        "client.headers.update({'x-variant': '$', 'Authorization': 'Bearer KEY'})",
        "client.get('URL').json()['text']",
    ),
    "cookie": (
        "client = requests.Session(); client.cookies.set('session', 'KEY')\n"
        "client.cookies.set('author', '$', domain='.shop.test')",
        "client.get('URL').ok and client.cookies['author']",
    ),
    "urllib3": (
        "client = urllib3.PoolManager(headers={'x-variant': '$', 'x-api-key': 'KEY'})",
        "client.request('GET', 'URL').json()['text']",
    ),
    "http.client": (
        "client = http.client.HTTPConnection('URL'[7:]); PATH = '/$'",
        "client.request('GET', PATH) or json.load(client.getresponse())['text']",
    ),
    "boto3 client": (
        f"client = boto3.client('s3', {S3}); client.box = 'box'",
        "json.load(client.get_object(Bucket=client.box, Key='k')['Body'])['text']",
    ),
    "boto3 resource": (
        f"box = boto3.resource('s3', {S3}).Bucket('box')",
        "json.load(box.Object('k').get()['Body'])['text']",
    ),
    "tenacity": (
        "ask = tenacity.retry(wait=tenacity.wait_random(0, 1))(lambda: '$')",
        "ask()",
    ),
}
IMPORTS = "import boto3, http.client, httpx, json, openai, requests, tenacity, urllib3\n"
clients = pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)


@pytest.fixture(scope="module")
def url():
    with echo_server.running() as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield address


@pytest.fixture(scope="module")
def interpreters(url):
    preload = ["boto3", "httpx", "openai.resources.chat", "requests", "tenacity"]
    pair = [Interpreter(seed, preload=preload) for seed in (1, 2)]
    yield pair
    for interpreter in pair:
        interpreter.close()


@pytest.fixture
def lab(interpreters, tmp_path):
    return Lab(interpreters, tmp_path)


def program(client, url):
    return f"{IMPORTS}{client[0]}\ndef f(row): return {client[1]}\n".replace("URL", url)


@clients
def test_another_setting_is_a_miss_but_another_key_and_earlier_use_are_not(lab, url, client):
    first, second = (program(client, url).replace("KEY", key) for key in KEYS)
    original, _ = lab.check_edit(first, "a", "b")
    assert (original.random, original.drew_random) == (False, None)
    assert lab.run(second.replace("$", "a") + "f({})").tree == original.tree


def test_a_rate_limit_counts_only_where_it_is_read(lab):
    limiter = "import aiolimiter\nlimiter = aiolimiter.AsyncLimiter($)\ndef f(row): return limiter"
    lab.check_harmless(f"{limiter} is not None", "5", "6")
    lab.check_edit(f"{limiter}.max_rate", "5", "6")


def test_no_key_reaches_the_cache_even_in_an_error(url, cache):
    write_rows(records(3))
    script = f"""
    import openai
    client = openai.OpenAI(base_url="{url}", api_key=sys.argv[1])
    def ask(row):
        saw(row["id"])
        if row["id"] == 1:
            raise ValueError(f"refused {{client.api_key}} and {{os.environ['OTHER_API_KEY']}}")
        return {{"out": {CHAT}, "size": len(os.environ["OTHER_API_KEY"])}}
    print(len(load().map(ask, on_error="skip")))
    """
    for key in KEYS:
        assert run(script, key, OTHER_API_KEY=key[::-1]) == 2
    assert calls() == [0, 1, 1, 2]
    stored = b"".join(path.read_bytes() for path in cache.rglob("*") if path.is_file())
    assert b"refused *** and ***" in stored
    assert not any(os.fsencode(form) in stored for key in KEYS for form in (key, key[::-1]))


@pytest.mark.parametrize("name", ["openai address", "requests"])
def test_forked_workers_make_connections_of_their_own(url, name):
    write_rows(records(30))
    make = CLIENTS[name][0].replace("URL", url)
    ask = {"requests": f"client.get('{url}').json()['port']"}.get(
        name, "client.chat.completions.create(model='m', messages=[]).port"
    )
    script = (
        f"import {name.split()[0]}\n{make}\ndef f(row): return {{'port': {ask}}}\n"
        "print(json.dumps(f({})['port'] in load().map(f, num_proc=2)['port']))"
    )
    assert run(script) is False


ASYNC_CLIENTS = {
    "httpx": ("httpx.AsyncClient(base_url=URL)", "(await client.get(path)).json()"),
    "aiohttp": ("aiohttp.ClientSession(URL)", "await (await client.get(path)).json()"),
}


@pytest.mark.parametrize("name", ASYNC_CLIENTS)
def test_an_async_client_serves_maps_and_the_script_s_own_loop_in_turn(url, name):
    write_rows(records(3))
    make, ask = ASYNC_CLIENTS[name]
    script = f"""
    import asyncio, warnings, {name}
    warnings.simplefilter("error", maponce.exceptions.MaponceWarning)
    URL, gate = "{url}", asyncio.Semaphore(1)
    async def f(row):
        path = f"/{{row['id']}}"
        async with gate:
            return {{"said": ({ask})["text"]}}
    async def main():
        global client
        client, said = {make}, []
        for workers in (None, 2):
            said.append([each["said"] for each in await asyncio.gather(*map(f, load()))])
            said.append(load().map(f, num_proc=workers, load_from_cache_file=False)["said"][:])
        print(json.dumps(said))
    asyncio.run(main())
    """
    assert run(script) == [[f"/{n} None None" for n in range(3)]] * 4
