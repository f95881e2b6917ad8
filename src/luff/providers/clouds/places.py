"""Where a cloud serves a model, and in which format. The addresses are those that the official SDKs use."""

import functools
import re
import urllib.parse
from collections.abc import Mapping
from importlib import util

from msgspec import Struct

from luff.errors import ModelUnavailableError, UsageError
from luff.providers.target import Cloud
from luff.settings.schema import ProviderSettings

_LIBRARIES: dict[Cloud, tuple[str, ...]] = {
    "azure": ("azure.identity",),
    "bedrock": ("botocore",),
    "vertex": ("google.auth", "requests"),
}


class Place(Struct, frozen=True):
    api: str
    base_url: str
    region: str | None = None


def place_of(
    cloud: Cloud, model: str, url: str | None, declared: ProviderSettings, environ: Mapping[str, str]
) -> Place:
    """`url` is the user's own base URL, if there is one."""
    is_claude = makers_name(model).startswith("claude-")
    if cloud == "azure":
        return _on_azure(declared.api or ("anthropic" if is_claude else "openai-responses"), url)
    if cloud == "bedrock":
        return _on_bedrock(url, declared, environ)
    return _on_vertex(declared.api or ("anthropic" if is_claude else "gemini"), url, declared, environ)


def makers_name(model: str) -> str:
    """`us.anthropic.claude-opus-4-6-v1:0` and `claude-opus-4-6@default` are both `claude-opus-4-6`."""
    return re.sub(r"^(\w+\.)?anthropic\.|@.*|-v\d+(:\d+)?$", "", model)


def has_library(cloud: Cloud) -> bool:
    try:
        return all(util.find_spec(module) for module in _LIBRARIES[cloud])
    except ModuleNotFoundError:  # The package above it is missing too.
        return False


def _on_azure(api: str, url: str | None) -> Place:
    if not url:
        raise ModelUnavailableError(
            "Azure needs your resource's address, such as https://NAME.openai.azure.com. "
            "Set AZURE_OPENAI_ENDPOINT or providers.azure.baseUrl."
        )
    parts = urllib.parse.urlsplit(url)
    if parts.path.rstrip("/") in ("", "/openai/v1", "/anthropic"):
        parts = parts._replace(path="/anthropic" if api == "anthropic" else "/openai/v1")
    return Place(api, parts.geturl())


def _on_bedrock(url: str | None, declared: ProviderSettings, environ: Mapping[str, str]) -> Place:
    region = _name(declared.region, "providers.bedrock.region", environ, "AWS_REGION", "AWS_DEFAULT_REGION")
    region = region or _region_of_profile(environ.get("AWS_PROFILE"), environ.get("AWS_CONFIG_FILE"))
    if not (region or url):
        raise ModelUnavailableError("Bedrock needs a region. Set AWS_REGION or providers.bedrock.region.")
    return Place(declared.api or "anthropic", url or f"https://bedrock-mantle.{region}.api.aws/anthropic", region)


@functools.cache
def _region_of_profile(profile: str | None, file: str | None) -> str | None:
    if not has_library("bedrock"):
        return None
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    session = Session(profile=profile)
    if file:
        session.set_config_variable("config_file", file)
    try:
        return _name(session.get_config_variable("region"), "The region of your AWS profile", {})
    except BotoCoreError as error:
        raise ModelUnavailableError(f"Bedrock cannot read your AWS profile: {error}.") from None


def _on_vertex(api: str, url: str | None, declared: ProviderSettings, environ: Mapping[str, str]) -> Place:
    if api not in ("anthropic", "gemini"):
        raise UsageError('providers.vertex.api must be "anthropic" or "gemini". Without it, the model\'s name decides.')
    projects, regions = ["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"], ["GOOGLE_CLOUD_LOCATION"]
    if api == "anthropic":
        projects, regions = projects[::-1], ["CLOUD_ML_REGION", *regions]
    if not (project := _name(declared.project, "providers.vertex.project", environ, *projects)):
        raise ModelUnavailableError("Vertex needs a project. Set GOOGLE_CLOUD_PROJECT or providers.vertex.project.")
    region = _name(declared.region, "providers.vertex.region", environ, *regions) or "global"
    if region == "global":
        host = "aiplatform.googleapis.com"
    elif region in ("us", "eu"):
        host = f"aiplatform.{region}.rep.googleapis.com"
    else:
        host = f"{region}-aiplatform.googleapis.com"
    parts = urllib.parse.urlsplit(url or f"https://{host}")
    version, publisher = ("v1", "anthropic") if api == "anthropic" else ("v1beta1", "google")
    root = parts.path.rstrip("/").removesuffix("/v1")
    path = f"{root}/{version}/projects/{project}/locations/{region}/publishers/{publisher}"
    return Place(api, parts._replace(path=path).geturl(), region)


def _name(value: str | None, setting: str, environ: Mapping[str, str], *variables: str) -> str | None:
    """The setting, or else the first of the variables. It becomes part of an address, so it must be a plain name."""
    for found, source in [(value, setting), *((environ.get(name, "").strip(), name) for name in variables)]:
        if found and not re.fullmatch(r"([a-z0-9.-]+:)?[a-z0-9-]+" if "project" in setting else r"[a-z0-9-]+", found):
            raise UsageError(f"{source} must be a name of lower-case letters, digits and hyphens, and is {found!r}.")
        if found:
            return found
    return None
