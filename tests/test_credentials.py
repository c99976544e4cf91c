"""What is taken for a credential, and how it is kept out of text."""

import pytest

from maponce._credentials import is_credential, mask_urls, remember, scrub

CREDENTIALS = """OPENAI_API_KEY api_key _api_key apiKey x-api-key X-Goog-Api-Key Authorization
    Proxy-Authorization HF_TOKEN HUGGING_FACE_HUB_TOKEN GITHUB_TOKEN AWS_SECRET_ACCESS_KEY
    AWS_ACCESS_KEY_ID AWS_SESSION_TOKEN client_secret DB_PASSWORD PGPASSWORD ANTHROPIC_AUTH_TOKEN
    Ocp-Apim-Subscription-Key X-Amz-Security-Token""".split()  # noqa: SIM905
SETTINGS = """EOS_TOKEN PAD_TOKEN token max_tokens SORT_KEY key TOKENIZERS_PARALLELISM secretary
    PASSWORD_LENGTH API_KEY_FILE AWS_SECRET_NAME HASH_SECRET HMAC_SECRET_KEY use_auth_token
    OPENAI_BASE_URL PWD SECRET_WORD GAME_SECRET_WORD""".split()  # noqa: SIM905


def test_the_test_of_a_name_is_narrow():
    assert [name for name in CREDENTIALS + SETTINGS if is_credential(name)] == CREDENTIALS


@pytest.mark.parametrize(
    ("url", "masked"),
    [
        ("postgresql://ann:p@ss@db:5432/a", "postgresql://ann:***@db:5432/a"),
        ("https://0123456789abcdefghij@host/a", "https://***@host/a"),
        ("http://host/v1?model=a&api_key=k#b", "http://host/v1?model=a&api_key=***#b"),
        ("http://host/a?X-Amz-Signature=0f&b=1", "http://host/a?X-Amz-Signature=***&b=1"),
        ("http://host:80/@ann?key=city&token=the", None),
        ("abfs://container@account/a", None),
    ],
)
def test_a_url_keeps_its_address(url, masked):
    assert mask_urls(f"GET '{url}' failed") == f"GET '{masked or url}' failed"


def test_scrub_masks_known_values_and_usual_shapes_and_nothing_else(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "from-the-environment")
    remember("from-a-client")
    assert scrub("from-the-environment, from-a-client") == "***, ***"
    assert scrub("sent Bearer abc.def-123 twice") == "sent Bearer *** twice"
    assert scrub("{'x-api-key': 'abcdefgh', 'n': 1}") == "{'x-api-key': '***', 'n': 1}"
    plain = "ValueError: Basic arithmetic failed for eos_token=<|endoftext|> on row 3."
    assert scrub(plain) == plain
