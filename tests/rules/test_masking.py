import base64
import json
import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltap.privacy.masking import mask_fields, mask_json, mask_text
from modeltap.privacy.secret_shapes import _ANCHORS
from tests.support.corpus import corpus

MASK = "[masked]"
RANDOM = random.Random(1)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(RANDOM.choices(alphabet, k=length))


def encode(value, **options):
    return json.dumps(value, **options).encode()


HEX = "0123456789abcdef"
PEM_LINES = [base64.b64encode(RANDOM.randbytes(48)).decode() for _ in range(20)]
PEM = "\n".join(
    ["-----BEGIN RSA PRIVATE KEY-----", *PEM_LINES, "Qw==", "-----END RSA PRIVATE KEY-----"]
)
KEYS = {
    "openai": f"sk-{noise(48)}",
    "openai project": f"sk-proj-{noise(70)}_{noise(40)}-{noise(44)}",
    "anthropic": f"sk-ant-api03-{noise(40)}-{noise(52)}AA",
    "openrouter": f"sk-or-v1-{noise(64, HEX)}",
    "deepseek": f"sk-{noise(32, HEX)}",
    "cerebras": f"csk-{noise(48).lower()}",
    "groq": f"gsk_{noise(52)}",
    "xai": f"xai-{noise(80)}",
    "hugging face": f"hf_{noise(34)}",
    "replicate": f"r8_{noise(37)}",
    "npm": f"npm_{noise(36)}",
    "nvidia": f"nvapi-{noise(30)}_{noise(33)}",
    "langsmith": f"lsv2_pt_{noise(32, HEX)}_{noise(10, HEX)}",
    "google": f"AIza{noise(20)}-{noise(14)}",
    "google oauth": f"ya29.{noise(400)}",
    "aws": f"AKIA{noise(16, string.ascii_uppercase)}",
    "bedrock": f"bedrock-api-key-{noise(900)}==",
    "github": f"ghp_{noise(36)}",
    "github fine-grained": f"github_pat_{noise(22)}_{noise(59)}",
    "gitlab": f"glpat-{noise(20)}",
    "slack": f"xoxb-{noise(12, string.digits)}-{noise(13, string.digits)}-{noise(24)}",
    "stripe": f"sk_live_{noise(24)}",
    "stripe restricted": f"rk_live_{noise(99)}",
    "jwt": f"eyJ{noise(33)}.eyJ{noise(700)}.{noise(20)}-{noise(22)}",
    "pem": PEM,
}
PLACES = [
    "{}",
    "my key is {}.",
    "line\n{}\nline",
    "\t{}\r",
    "密钥是{}请保密",
    "丌{}",  # its escape ends in a letter that begins another prefix
    "😀{}😀",
    'KEY="{}"',
    "${{KEY:-{}}}",
    "\n-{}\n+",
    "_{} ",
    "\x1b[32m{}\x1b[0m",
    "https://example.com/?q=1&k={}&z=2",
    "token%3D{}%26",
    "C:\\keys\\\n{}",
]
ENCODINGS = {
    "ascii": encode,
    "utf-8": lambda value: encode(value, ensure_ascii=False),
    "escaped slashes": lambda value: encode(value).replace(b"/", b"\\/"),
    "escaped signs": lambda value: (
        encode(value).replace(b"-", b"\\u002d").replace(b"+", b"\\u002B")
    ),
}


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_a_key_is_masked_wherever_it_stands(key):
    for place in PLACES:
        text, masked = place.format(key), place.format(MASK)
        assert mask_text(text) == masked
        for encoding in ENCODINGS.values():
            assert json.loads(mask_json(encoding({"content": [text]}))) == {"content": [masked]}
        arguments = json.loads(mask_json(encode(json.dumps({"command": text}))))
        assert json.loads(arguments) == {"command": masked}


@pytest.mark.parametrize(
    ("place", "secret"),
    [
        ("curl -H 'Authorization: Bearer {}' x", noise(32)),
        ("Send bearer {}.", "mF_9.B5f-4.1JqM/x+y="),
        ("Authorization: Basic {}\n", "dXNlcjpodW50ZXIyMg=="),
        ("postgres://app:{}@db.internal:5432/shop", "hunter2"),
        ("redis://:{}@[::1]", "p@ss#w%2Frd"),
        ("https://me:{}@host/a@b", "пароль"),
        ("AWS_SECRET_ACCESS_KEY={}\n", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY" + noise(10)),
        ("aws_session_token = {}", noise(600) + "=="),
        ('{{"apiKey": "{}"}}', noise(32, HEX)),
        ("api-key: {}", noise(32, HEX)),
        ("MISTRAL_API_KEY='{}'", noise(32)),
        ("client_secret={}&grant_type=x", "a1b2c3d4-0000-4000-8000-1234567890ab"),
        ("AccountName=a;AccountKey={};Suffix=b", noise(86) + "=="),
        ("https://hooks.slack.com/services/{}", f"T0{noise(9)}/B0{noise(9)}/{noise(24)}"),
    ],
)
def test_a_secret_is_known_by_what_stands_before_it(place, secret):
    text, masked = place.format(secret), place.format(MASK)
    assert mask_text(text) == masked
    for encoding in ENCODINGS.values():
        assert json.loads(mask_json(encoding(text))) == masked
    assert json.loads(json.loads(mask_json(encode(json.dumps(text))))) == masked


@pytest.mark.parametrize(
    "label",
    [
        *("API key: ", "API KEY: ", "Client secret: ", "Access token: ", "**API key:** `"),
        *("AZURE_OPENAI_KEY=", "JWT_SECRET=", "SLACK_SIGNING_SECRET=", "NEXTAUTH_SECRET="),
        *("GITHUB_TOKEN=", "webhookSecret: '", 'os.environ["MISTRAL_API_KEY"] = "'),
        *('api_key: str = "', 'api_key: Optional[str] = "', 'apiKey: string = "', 'apiKey := "'),
        *("'api_key' => '", "api_key\t= ", "Authorization: Token ", "Authorization: Api-Key "),
        '{"Authorization": "Token ',
    ],
)
def test_a_name_tells_however_it_is_given_its_value(label):
    text, masked = label + noise(32, HEX), label + MASK
    assert mask_text(text) == masked
    for data in (encode(text), encode(text).replace(b">", b"\\u003e")):  # as Go writes it
        assert json.loads(mask_json(data)) == masked
    assert json.loads(json.loads(mask_json(encode(json.dumps(text))))) == masked


@pytest.mark.parametrize(
    "label",
    [
        *("CACHE_KEY=", "idempotency_key: ", "Idempotency-Key: ", "Primary key: ", "PUBLIC_KEY="),
        *("'page_token' => '", "NEXT_PAGE_TOKEN=", "Page token: ", 'cache_key: str = "'),
        *("Error: Token ", "API key: see id=", "imagePullSecret: ", "SECRET_ID=", "API key:\n"),
    ],
)
def test_an_id_is_left_alone(label):
    data = encode(label + noise(32, HEX))
    assert mask_json(data) is data


@pytest.mark.parametrize("label", ["MISTRAL_API_KEY=", "Bearer "])
def test_random_keys_without_a_prefix_are_all_found(label):
    missed = [key for key in (noise(32) for _ in range(3000)) if key in mask_text(label + key)]
    assert missed == []


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"{number:6}\t{line}\n" for number, line in enumerate(PEM.splitlines())),
        "".join(f'    "{line}\\n"\n' for line in PEM.splitlines()),
        PEM[:700],
        PEM.replace("\n", "\r\n"),
        PEM.replace("-\n", "-\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00FF\n\n", 1),
        PEM.replace("\n", "\n" + " " * 40),
    ],
    ids=["numbered", "quoted", "cut off", "crlf", "encrypted", "indented"],
)
def test_private_keys_as_tools_print_them(text):
    masked = mask_json(encode(text)).decode()
    assert not [line for line in PEM_LINES if line[:16] in masked]


@pytest.mark.parametrize(
    "text",
    [
        "a task-oriented-dialogue-system-benchmark-2024 and risk-ASSESSMENT-for-the-whole-team",
        "sk-learn-tutorial-for-beginners-part-2",
        f"call_{noise(24)} toolu_01{noise(22)} {noise(40, HEX)}",
        "the bearer of-bad-news-and-other-stories",
        "Authorization: Bearer YOUR_ACCESS_TOKEN_2 or Bearer ${TOKEN} or Bearer <token>",
        "Topics: Basic JavaScript, then: Basic Understanding",
        "api_key = settings.openai_api_key_v2, access_token=get_oauth2_access_token()",
        "apiKey: process.env.AUTH0_CLIENT_KEY, accessToken = this.getOAuth2AccessToken()",
        f"next_page_token={noise(40)} cache_key={noise(32, HEX)}",
        "postgres://user:${PASSWORD}@db https://example.com:8080/a@b http://host:80?to=a@b.c",
        "def sign(private_key: PKCS7PrivateKeyTypes, signing_key: MLDSA44Ed25519PrivateKey)",
        "ssh://git@github.com:22/a/b.git",
        'if pem.startswith("-----BEGIN PRIVATE KEY-----"): load(pem)',
        f"-----BEGIN CERTIFICATE-----\n{PEM_LINES[0]}\n-----END CERTIFICATE-----",
        f"\npm_{noise(36)} ASIAN hf_hub_download",
        "\ud83d alone, <b>\x00</b> & é",
    ],
)
def test_ordinary_text_is_left_alone(text):
    data = encode({"text": text})
    assert mask_json(data) is data
    assert mask_text(text) is text


def test_recorded_exchanges_are_left_alone():
    for exchange in corpus():
        assert mask_json(exchange.request_body) is exchange.request_body, exchange.id


@pytest.mark.parametrize("encoder", [base64.b64encode, base64.urlsafe_b64encode])
def test_media_is_left_alone(encoder):
    blob = encoder(RANDOM.randbytes(3_000_000)).decode()
    inside = f"{blob[:4000]}/{KEYS['aws']}+{KEYS['google']}/{blob[:9]}"
    data = encode(
        [blob, f"data:image/png;base64,{inside}", *(blob[i : i + 700] for i in range(999))]
    )
    assert mask_json(data) is data


@pytest.mark.parametrize("field", ["signature", "thoughtSignature", "encrypted_content"])
def test_signatures_are_left_alone_but_not_text_of_that_name(field):
    data = encode({field: KEYS["openai"]})
    assert mask_json(data) is data
    assert json.loads(mask_json(encode({field: f"f({KEYS['openai']})"}))) == {field: f"f({MASK})"}


def test_keys_side_by_side_or_after_a_long_path():
    path = "https://example.com/" + "segment/" * 20
    assert mask_text(f"{path}{KEYS['openai']}/{KEYS['google']}") == f"{path}{MASK}/{MASK}"
    assert mask_text(f"{KEYS['google oauth']}/{KEYS['aws']}") == f"{MASK}/{MASK}"


def test_all_other_bytes_stay():
    template = '{ "n": 1.50e3, "a": "\\u00e9", "b": "\\ud83d %s" }'
    assert mask_json((template % KEYS["aws"]).encode()) == (template % MASK).encode()


def test_the_anchors_are_few_enough_for_the_fast_search():
    assert len(_ANCHORS) <= 64


def test_a_key_across_the_scanner_window():
    for padding in range(65_520, 65_540):
        assert mask_text(" " * padding + KEYS["github fine-grained"]).lstrip() == MASK


@pytest.mark.parametrize("secret", ["correct horse", 'a/b+c="d\\é', "123456789", "nonsense-9"])
def test_the_calls_own_credentials_are_masked_in_any_shape(secret):
    credentials = [f"Bearer {secret}".encode()]
    value = {"error": f"bad key:x{secret}x", "n": 123456789, "text": "\nonsense-9"}
    for encoding in ENCODINGS.values():
        masked = json.loads(mask_json(encoding(value), credentials))
        assert masked == {**value, "error": f"bad key:x{MASK}x"}


def test_a_credential_is_masked_as_a_url_or_an_encoder_spells_it():
    assert mask_text("?key=a%2Fb%2Bcdefgh", [b"a/b+cdefgh"]) == f"?key={MASK}"
    assert mask_json(b'"a\\u0026b-cdefgh"', [b"a&b-cdefgh"]) == encode(MASK)
    assert mask_text("key a/b+cdefgh", [b"a%2Fb%2Bcdefgh"]) == f"key {MASK}"


@pytest.mark.parametrize("dummy", ["", "x", "test", "none", "ollama", "anything", "placeholder"])
def test_dummy_credentials_are_ignored(dummy):
    data = encode(f"this is {dummy}")
    assert mask_json(data, [dummy.encode(), f"Bearer {dummy}".encode()]) is data


PIECES = [*KEYS.values(), MASK, "Bearer ", "api_key=", "x://u:", "@h", "own-secret", noise(64)]
TEXTS = st.lists(
    st.sampled_from(PIECES) | st.text('\\"/-_.+= n\né%', max_size=3) | st.text(), max_size=7
).map("".join)


@given(TEXTS, st.sampled_from(list(ENCODINGS)))
def test_json_is_masked_as_its_text_is_and_only_once(text, encoding):
    credentials = [b"own-secret"]
    masked = mask_json(ENCODINGS[encoding]([text]), credentials)
    assert json.loads(masked) == [mask_text(text, credentials)]
    assert mask_json(masked, credentials) is masked


def mcp(secret):
    return {
        "mcp_servers": [
            {"url": f"https://mcp.example.com/sse?apiKey={secret}&v=2", "name": "a"},
            {"url": f"https://{secret}@example.com/", "authorization_token": secret},
        ],
        "tools": [{"authorization": secret, "headers": {"X-Custom": secret}}],
        "api_key": secret,
        "aws_secret_access_key": secret,
        "vertex_credentials": {"private_key_id": secret},
        "extra_headers": {"Helicone-Auth": secret},
        "data_sources": [{"parameters": {"authentication": {"key": secret}}}],
        "retrieval": {"apiKeyConfig": {"apiKeyString": secret}},
        "max_tokens": 5,
        "prompt_cache_key": "user-1",
        "eos_token": "</s>",
        "filters": {"type": "eq", "key": "region", "value": "eu"},
    }


def test_credential_fields_are_masked():
    masked = mask_fields(encode(mcp("hunter2")))
    assert json.loads(masked) == mcp(MASK)
    assert mask_fields(masked) is masked


def test_each_credential_field_is_masked_on_its_own():
    for name, value in mcp("hunter2").items():
        assert json.loads(mask_fields(encode({name: value}))) == {name: mcp(MASK)[name]}
    assert json.loads(mask_fields(b'{"api_\\u006bey" : "hunter2"}')) == {"api_key": MASK}


def test_a_key_in_an_mcp_servers_path_is_masked():
    url = "https://mcp.example.com/api/mcp/s/{}/mcp"
    for key in noise(40) + "==", "a1b2c3d4-0000-4000-8000-1234567890ab":
        masked = mask_fields(encode([{"server_url": url.format(key)}]))
        assert json.loads(masked) == [{"server_url": url.format(MASK)}]


def test_a_schemas_properties_are_not_credentials():
    properties = {
        "api_key": {"type": "string"},
        "headers": {"type": "object", "description": "HTTP headers"},
        "url": {"type": "string", "default": "https://example.com/?key=1"},
    }
    schema = {"properties": properties, "required": ["api_key", "headers"]}
    data = encode([{"input_schema": schema}, {"function": {"parameters": schema}}])
    assert mask_fields(data) is data


def test_a_reply_loses_echoed_credentials_but_keeps_what_the_model_wrote():
    output = [{"input": {"url": f"https://example.com/{noise(30)}", "token": "BTC"}}]
    reply = {"output": output, "tools": [{"headers": {"X-Key": "hunter2"}}]}
    assert json.loads(mask_fields(encode(reply))) == {
        "output": output,
        "tools": [{"headers": {"X-Key": MASK}}],
    }
