"""A new credential is a hit, and a setting that only looks like one is a miss."""

import pytest

from maponce._credentials import scrub
from maponce._identity import identify

KEYS = ("k3y-0001-abcdefgh", "k3y-0002-ijklmnop")
CREDENTIALS = {
    "variable": "API_KEY = '$'\ndef f(row): return send(API_KEY)",
    "attribute": "job = Box(); job.hf_token = '$'\ndef f(row): return send(job)",
    "narrowed attribute": "job = Box(); job.api_key = '$'\ndef f(row): return send(job.api_key)",
    "header": "H = {'Authorization': 'Bearer $', 'a': 'b'}\ndef f(row): return send(H)",
    "pairs": "H = [('x-api-key', '$')]\ndef f(row): return send(H)",
    "login": "C = {'db': {'host': 'h', 'password': '$'}}\ndef f(row): return send(C)",
    "address": "URL = 'postgresql://ann:$@db/a'\ndef f(row): return send(URL)",
    "declared secret": (
        "import pydantic\ntoken = pydantic.SecretStr('$')\n"
        "def f(row): return send(token.get_secret_value())"
    ),
    "default": "def f(row, api_key='$'): return send(api_key)",
    "keys in turn": "API_KEYS = ['$', '$2']\ndef f(row): return send(API_KEYS)",
    "literal keyword": "def f(row): return send(api_key='$', n=len(row['a']) + 1, b=[1, row])",
    "literal in a nested function": "def f(row): return (lambda: send(1, api_key='$'))()",
    "literal login": "def f(row): return send(host='h', password='$')",
    "literal header": "def f(row): return send({'Authorization': 'Bearer $'})",
    "issued": "K = 'sk-proj-a1B2c3D4e5F6g7H8-$'\ndef f(row): return send(K)",
    "issued letters": "K = 'hf_QwErTyUiOpAsDfGhJkLzXcVbNm_$'\ndef f(row): return send(K)",
    "literal address": "def f(row): return send('https://host/a?api_key=$')",
}
SETTINGS = {
    "special token": "EOS_TOKEN = '$'\ndef f(row): return send(EOS_TOKEN)",
    "salt": "HASH_SECRET = '$'\ndef f(row): return send(HASH_SECRET)",
    "secret salt": "import pydantic\nsalt = pydantic.SecretStr('$')\ndef f(row): return send(salt)",
    "pattern": "API_KEY = '$[0-9]+'\ndef f(row): return send(API_KEY)",
    "stand-in": "PASSWORD = 'redacted-$'\ndef f(row): return send(PASSWORD)",
    "renaming": "NAMES = {'password': '$'}\ndef f(row): return send(NAMES)",
    "short signature": "URL = 'https://host/a?signature=$'\ndef f(row): return send(URL)",
    "model's name": "MODEL = 'hf_Llama_3_8b_instruct_$'\ndef f(row): return send(MODEL)",
    "pipeline's name": "def f(row): return send('sk-learn-LogisticRegression-v2-$')",
    "sort key": "def f(row): return send(key='$')",
    "replacement": "def f(row): return send(row, password='$')",
    "beside a key": "def f(row): return send(model='$', api_key=row.get('k'))",
    "before a branch": "def f(row): return send(model='$', api_key=row['k'] or 'none')",
    "within a branch": "def f(row): return send(api_key=1, model='$' if row else 'other-model')",
    "host": "URL = 'postgresql://ann:pw@$/a'\ndef f(row): return send(URL)",
    "user": "auth = ('$', 'pw')\ndef f(row): return send(auth)",
    "declared": "API_KEY = '$'\n@transform(depends_on=[API_KEY])\ndef f(row): return send(API_KEY)",
}
HEADER = "from maponce import transform\nclass Box: pass\ndef send(*given, **named): pass\n"


def digests(template):
    found = set()
    for key in KEYS:
        exec(HEADER + template.replace("$", key), script := {"__name__": "__main__"})
        identity = identify(script["f"], {})
        assert identity.failure is None
        found.add((identity.digest, *identity.tree.values()))
    return found


@pytest.mark.parametrize("template", CREDENTIALS.values(), ids=CREDENTIALS)
def test_a_credential_is_in_no_digest(template):
    assert len(digests(template)) == 1


@pytest.mark.parametrize("template", SETTINGS.values(), ids=SETTINGS)
def test_a_setting_is(template):
    assert len(digests(template)) == 2


def test_a_key_that_was_masked_is_kept_out_of_errors():
    headers = {"Authorization": "Bearer only-in-this-test"}
    identify(lambda row: print(headers), {})
    assert scrub("refused only-in-this-test.") == "refused ***."


@pytest.mark.parametrize(
    ("secret", "spelled"),
    [("SECRET_KEY", "SECRET_KEY"), ("os.getenv('APP_SECRET')", '"APP_SECRET"')],
)
def test_a_secret_that_may_make_pseudonyms_is_warned_of_until_it_counts(
    monkeypatch, secret, spelled
):
    def identity(key, options=""):
        monkeypatch.setenv("APP_SECRET", key)
        source = (
            f"import hmac, os\nSECRET_KEY = '{key}'\n@transform({options})\n"
            f"def f(row): return hmac.digest({secret}.encode(), row, 'sha256')"
        )
        exec(HEADER + source, script := {"__name__": "__main__"})
        return identify(script["f"], {})

    advice = f"depends_on=[{spelled}]"
    assert advice in identity(KEYS[0]).doubts()[0]
    first, second = (identity(key, advice) for key in KEYS)
    assert (first.doubts(), first.digest == second.digest) == ([], False)
