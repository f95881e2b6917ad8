"""Azure, Bedrock and Vertex: each request beside the one that the vendor's SDK sends to the same host."""

import json
import re
import time

import anthropic
import openai
import pytest
from azure import identity
from azure.core.credentials import AccessToken
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google import genai

from luff.errors import ModelUnavailableError, UsageError
from luff.providers.catalogue import Catalogue
from luff.providers.clouds import places
from luff.testing import Fail

AUTH = ("authorization", "api-key", "x-api-key", "x-goog-api-key", "x-goog-user-project", "anthropic-version")


def essence(request):
    return request.path, request.query, {name: request.headers.get(name) for name in AUTH}, request.body


@pytest.fixture(autouse=True)
def environ(monkeypatch, tmp_path):
    """Sets variables. No test reads the developer's own credentials."""

    def environ(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    environ(
        AWS_CONFIG_FILE=tmp_path / "aws", AWS_SHARED_CREDENTIALS_FILE=tmp_path / "none", BOTO_CONFIG=tmp_path / "none"
    )
    environ(GOOGLE_APPLICATION_CREDENTIALS=tmp_path / "google.json")
    return environ


@pytest.fixture(autouse=True)
def entra(monkeypatch):
    """Stands for Microsoft's sign-in, and notes the scopes that are asked for."""
    scopes = []

    class Credential:
        def __enter__(self):
            return self

        def __exit__(self, *exception):
            pass

        def get_token(self, scope):
            scopes.append(scope)
            return AccessToken(f"entra-{len(scopes)}", int(time.time()) + 3600)

    monkeypatch.setattr(identity, "DefaultAzureCredential", Credential)
    return scopes


@pytest.fixture
def google(front, environ, tmp_path):
    def google(steps, api):
        host = front(steps, api, pages={"/token": {"access_token": "google-token", "expires_in": 3600}})
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        account = {"type": "service_account", "client_email": "a@example.invalid", "private_key": key.decode()}
        account |= {"token_uri": f"{host.url}/token", "project_id": "proj"}
        (tmp_path / "google.json").write_text(json.dumps(account))
        environ(GOOGLE_CLOUD_PROJECT="proj", GOOGLE_CLOUD_LOCATION="us-east5", GOOGLE_VERTEX_BASE_URL=host.url)
        return host

    return google


async def test_azure_with_a_key(start, front, environ):
    host = front(["one", "two"], "openai-responses")
    environ(AZURE_OPENAI_ENDPOINT=host.url + "/", AZURE_OPENAI_API_KEY="azure-key")
    await (await start("azure:gpt-6.2-sol")).session.run("go")
    async with openai.AsyncAzureOpenAI(base_url=f"{host.url}/openai/v1", api_version="v1") as client:
        await (await client.responses.create(**host.posts[0].body)).close()
    host.posts[1].query = ""  # This client insists on a version, which the v1 route does not need.
    assert essence(host.posts[0]) == essence(host.posts[1]) and "reasoning" in host.posts[0].body


async def test_claude_on_azure(start, front, environ):
    host = front(["one", "two"], "anthropic")
    environ(AZURE_OPENAI_ENDPOINT=host.url, AZURE_OPENAI_API_KEY="azure-key")
    await (await start("azure:claude-opus-5-6")).session.run("go")
    async with anthropic.AsyncAnthropicFoundry(base_url=f"{host.url}/anthropic/", api_key="azure-key") as client:
        await (await client.messages.create(**host.posts[0].body)).close()
    assert essence(host.posts[0]) == essence(host.posts[1])


async def test_azure_signs_in_and_does_so_again_when_the_token_is_refused(start, front, environ, entra):
    host = front([Fail(401, "expired"), "done"], "openai-responses")
    environ(AZURE_OPENAI_ENDPOINT=host.url)
    assert (await (await start("azure:gpt-6-luna")).session.run("go")).answer == "done"
    assert [each.headers["authorization"] for each in host.posts] == ["Bearer entra-1", "Bearer entra-2"]
    assert entra == ["https://cognitiveservices.azure.com/.default"] * 2


async def test_bedrock_with_a_key(start, front, environ):
    host = front(["one", "two"], "anthropic")
    environ(ANTHROPIC_BEDROCK_MANTLE_BASE_URL=f"{host.url}/anthropic", AWS_BEARER_TOKEN_BEDROCK="bedrock-key")
    await (await start("bedrock:anthropic.claude-opus-5-6")).session.run("go")
    async with anthropic.AsyncAnthropicBedrockMantle() as client:
        await (await client.messages.create(**host.posts[0].body)).close()
    assert essence(host.posts[0]) == essence(host.posts[1]) and host.posts[0].body["thinking"]["type"] == "adaptive"


async def test_bedrock_signs_what_it_sends(start, front, environ):
    host = front(["one", "two"], "anthropic")
    environ(ANTHROPIC_BEDROCK_MANTLE_BASE_URL=f"{host.url}/anthropic", AWS_REGION="eu-west-1")
    environ(AWS_ACCESS_KEY_ID="AKIDTEST", AWS_SECRET_ACCESS_KEY="aws-secret", AWS_SESSION_TOKEN="aws-session")
    rig = await start("bedrock:anthropic.claude-opus-5-6")
    await rig.session.run("go")
    async with anthropic.AsyncAnthropicBedrockMantle() as client:
        await (await client.messages.create(**host.posts[0].body)).close()
    verifier = SigV4Auth(Credentials("AKIDTEST", "aws-secret", "aws-session"), "bedrock-mantle", "eu-west-1")
    for sent in host.posts:
        names, signature = re.search(r"SignedHeaders=(\S+), Signature=(\w+)", sent.headers["authorization"]).groups()
        request = AWSRequest("POST", host.url + sent.path, {it: sent.headers[it] for it in names.split(";")}, sent.raw)
        request.context["timestamp"] = sent.headers["x-amz-date"]
        text = verifier.string_to_sign(request, verifier.canonical_request(request))
        assert verifier.signature(text, request) == signature and sent.path == "/anthropic/v1/messages"
        assert sent.headers["x-amz-security-token"] == "aws-session"
    assert "AWS_SECRET_ACCESS_KEY" in rig.agent.models.catalogue.secret_variables()


async def test_claude_on_vertex(start, google):
    host = google(["one", "two"], "anthropic")
    rig = await start("vertex:claude-opus-4-6@default")
    assert (await rig.session.run("go")).answer == "one"
    ours = host.posts[-1]
    fields = {name: value for name, value in ours.body.items() if name != "anthropic_version"}
    place = {"region": "us-east5", "project_id": "proj", "base_url": f"{host.url}/v1"}
    async with anthropic.AsyncAnthropicVertex(access_token="google-token", **place) as client:
        await (await client.messages.create(model="claude-opus-4-6@default", **fields)).close()
    assert essence(ours) == essence(host.posts[-1]) and "thinking" in fields


async def test_gemini_on_vertex(start, google):
    from google.oauth2.credentials import Credentials as Token

    host = google(["one", "two"], "gemini")
    assert (await (await start("vertex:gemini-4-carbon")).session.run("go")).answer == "one"
    ours, place = host.posts[-1], {"project": "proj", "location": "us-east5", "http_options": {"base_url": host.url}}
    with genai.Client(vertexai=True, credentials=Token("google-token"), **place) as client:
        list(client.models.generate_content_stream(model="gemini-4-carbon", contents="go"))
    theirs = host.posts[-1]
    assert (
        essence(ours)[:3] == essence(theirs)[:3]
        and ours.body["contents"][0].keys() == theirs.body["contents"][0].keys()
    )


@pytest.mark.parametrize("region", ["global", "us", "eu", "europe-west1"])
def test_vertexs_hosts_are_the_sdks(region):
    target = Catalogue({}, {"GOOGLE_CLOUD_PROJECT": "p", "CLOUD_ML_REGION": region}).target("vertex:claude-haiku-5-5")
    with anthropic.AnthropicVertex(region=region, project_id="p", access_token="t") as client:
        assert target.base_url == f"{client.base_url}projects/p/locations/{region}/publishers/anthropic"
    assert (target.window, target.working_window) == (1_000_000, 100_000)


def test_bedrocks_host_is_the_sdks_and_may_come_from_the_profile(tmp_path):
    (tmp_path / "aws").write_text("[default]\nregion = ap-south-1\n")
    target = Catalogue({}, {"AWS_CONFIG_FILE": str(tmp_path / "aws")}).target("bedrock:anthropic.claude-opus-5-6")
    with anthropic.AnthropicBedrockMantle(api_key="k") as client:
        assert f"{target.base_url}/" == client.base_url


@pytest.mark.parametrize(
    ("name", "words"),
    [("bedrock:anthropic.claude-opus-5-6", "aws sso login"), ("vertex:gemini-4-carbon", "gcloud auth")],
)
async def test_without_credentials_the_error_says_how_to_sign_in(start, front, environ, name, words):
    host = front([])
    environ(ANTHROPIC_BEDROCK_MANTLE_BASE_URL=host.url, GOOGLE_VERTEX_BASE_URL=host.url)
    environ(AWS_REGION="us-east-1", GOOGLE_CLOUD_PROJECT="proj")
    rig = await start(name)
    await rig.session.send("go")
    assert await rig.outcomes() == [("failed", "auth")] and host.seen == []
    assert words in (await rig.journal("model.failed"))[0].reason


@pytest.mark.parametrize(
    ("name", "variables", "words"),
    [
        ("azure:m", {}, "AZURE_OPENAI_ENDPOINT"),
        ("bedrock:m", {}, "AWS_REGION"),
        ("bedrock:m", {"AWS_REGION": "example.invalid/"}, "AWS_REGION must be a name"),
        ("bedrock:m", {"AWS_REGION": "us-east-1"}, r"AWS_BEARER_TOKEN_BEDROCK, or the extra `bedrock`.*\[bedrock\]"),
        ("vertex:m", {}, "GOOGLE_CLOUD_PROJECT"),
    ],
)
def test_what_is_missing_is_named(monkeypatch, name, variables, words):
    monkeypatch.setattr(places, "has_library", lambda cloud: False)
    with pytest.raises((ModelUnavailableError, UsageError), match=words):
        Catalogue({}, variables).target(name)


def test_a_clouds_credentials_do_not_make_auto_pick_it_or_get_hidden_unused():
    names = "AWS_BEARER_TOKEN_BEDROCK AWS_SECRET_ACCESS_KEY AZURE_OPENAI_API_KEY GOOGLE_APPLICATION_CREDENTIALS"
    catalogue = Catalogue({}, dict.fromkeys(names.split(), "set"))
    assert catalogue.first_with_key() is None and "AWS_SECRET_ACCESS_KEY" not in catalogue.secret_variables()
